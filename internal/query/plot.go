package query

import (
	"cmp"
	"errors"
	"reflect"

	"golang.org/x/sync/errgroup"

	"github.com/ingestd/ingestd/internal/block"
)

// A plot is small beside its samples, so it is made whole before its first row is sent. Its pages are then checked as they
// are decoded, and need not be read twice. One that outgrows a turn is verified first and streamed, as any other result is.

var errLargePlot = errors.New("the plot is too large to keep")

// plotter thins each long block on another core, while the next is decoded.
type plotter struct {
	result   *Result
	thinning errgroup.Group
	// The rest belongs to that core until switchTo. Lent is the memory of the block that it works on.
	thinner *thinner
	lent    []byte
	kept    []*block.Block
	// open is the last of those, if more may be added to it.
	open          *block.Block
	bytes, pinned int64
}

// plotAhead makes a plot that has pages which are not verified yet. If that fails, the next attempt finds out what is lacking.
func (r *Result) plotAhead() error {
	if !r.plotsAhead {
		return nil
	}
	p := &plotter{result: r}
	err := cmp.Or(r.eachSeries(p.addSeries), p.switchTo(nil))
	if r.plot = p.kept; err != nil && r.ctx.Err() == nil {
		r.learned.verifyAll = true
		return errAgain
	}
	return err
}

func (p *plotter) addSeries(pieces *pieceReader, plan *thinPlan) error {
	thin := func(b *block.Block) error { return p.thin(plan.thinner, b) }
	return p.result.thinSeries(pieces, plan, thin, func(b *block.Block) error { return cmp.Or(p.switchTo(nil), p.keep(b)) })
}

func (p *plotter) thin(t *thinner, b *block.Block) error {
	const worthACore = 100_000
	if err := p.switchTo(t); err != nil {
		return err
	}
	last := t.count(b)
	if b.Rows >= worthACore {
		p.lent = p.result.merger.takeCounts(b)
	}
	if p.lent == nil {
		return t.add(b, last)
	}
	p.thinning.Go(func() error { return t.add(b, last) })
	return nil
}

// switchTo waits for the other core, and ends the series before unless it has the same thinner.
func (p *plotter) switchTo(t *thinner) error {
	err := p.thinning.Wait()
	if p.lent != nil {
		p.result.spareCounts, p.lent = p.lent, nil
	}
	if err == nil && p.thinner != nil && p.thinner != t {
		err = p.thinner.endStretch()
	}
	if p.thinner = t; t != nil {
		t.out = p.keep
	}
	more := p.bytes - p.pinned
	p.pinned = p.bytes
	return cmp.Or(err, p.result.pin(more))
}

// keep copies a block, onto the end of the one before if it can. A long one that is evenly spaced stays apart, and so keeps its rate.
func (p *plotter) keep(b *block.Block) error {
	const blockBytes, timeBytes, roomToGrow = 1 << 10, 8, 2
	apart := b.Period() > 0 && b.Rows >= block.LongRun
	size := b.Size()
	if !apart && b.Even() {
		size += timeBytes * b.Rows
	}
	joins := !apart && p.open != nil && reflect.DeepEqual(p.open.Series, b.Series) && reflect.DeepEqual(p.open.Schema, b.Schema)
	if p.bytes += roomToGrow * int64(size); !joins {
		p.bytes += blockBytes
	}
	if p.bytes > p.result.budget().Step() {
		return errLargePlot
	}
	if !joins {
		p.open = block.New(b.Schema, b.Series)
		p.kept = append(p.kept, p.open)
	}
	if p.open.Extend(b); apart {
		p.open = nil
	}
	return nil
}

// sendPlot writes the blocks that plotAhead has kept.
func (r *Result) sendPlot() error {
	for _, b := range r.plot {
		if err := cmp.Or(r.output.add(b), r.giveWay()); err != nil {
			return err
		}
	}
	return nil
}
