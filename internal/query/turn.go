package query

import (
	"context"
	"errors"
	"time"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/base/sleep"
)

const (
	// A read that has had its turn for so long lets others have theirs.
	timeSlice = 200 * time.Millisecond
	// restingBytes is the memory of any read between its turns.
	restingBytes = 1 << 20
)

// ErrTooMany refuses a query that would have to keep more in memory than the budget has.
var ErrTooMany = errors.New("the query covers more series, shots or files at once than limits.memory has room for: ask for fewer, or raise that limit")

// turn is a read's share of the budget. A read works in a turn, and between turns keeps only what is pinned.
type turn struct {
	working *memory.Hold
	pinned  *memory.Hold
	// pinnedBytes runs ahead of the hold, which grows in steps.
	pinnedBytes int64
	// since is when the turn began, and reported when the query was last told of its progress.
	since, reported time.Time
}

func (r *Result) budget() *memory.Budget { return r.engine.Scratch.Budget }

// begin waits for the read's first turn, and for the memory that it keeps between turns.
func (r *Result) begin() error {
	const askEvery = 250 * time.Millisecond
	if r.turn.working != nil {
		return nil
	}
	ctx, cancel := memory.WithPatience(r.ctx)
	defer cancel()
	for {
		if err := r.takeTurn(ctx); err != nil || r.turn.pinned.Claim(restingBytes+r.turn.pinnedBytes) {
			return err
		}
		r.turn.working.Release()
		if r.turn.working = nil; !sleep.For(ctx, askEvery) {
			return context.Cause(ctx)
		}
	}
}

func (r *Result) takeTurn(ctx context.Context) (err error) {
	r.turn.working, err = r.budget().Reserve(ctx, memory.Reads, r.turnSize())
	if err == nil && r.budget().Contended() { // a flood of short reads would take the cores from a pulse
		r.awaitCalm()
	}
	r.turn.since = time.Now()
	return err
}

// pin accounts for memory that the read keeps until it is closed.
func (r *Result) pin(bytes int64) error {
	t := &r.turn
	if t.pinnedBytes += bytes; t.pinnedBytes <= t.pinned.Size() {
		return nil
	} else if restingBytes+t.pinnedBytes > r.budget().LargestClaim() {
		return ErrTooMany
	} else if !t.pinned.Claim(restingBytes + t.pinnedBytes) {
		return memory.ErrBusy
	}
	return nil
}

// overdue reports whether others should have the read's turn.
func (r *Result) overdue() bool {
	return time.Since(r.turn.since) > timeSlice && r.budget().Contended()
}

// giveWay is called between the steps of a long read. It lets digitizers and other reads go first, and waits for a caller that has fallen behind.
func (r *Result) giveWay() error {
	if r.outbox.overflows() {
		return r.rest(r.outbox.drain)
	} else if time.Since(r.turn.since) <= timeSlice {
		return nil
	}
	if r.Progress != nil && r.outbox == nil && time.Since(r.turn.reported) > timeSlice {
		r.Progress(len(r.sources))
		r.turn.reported = time.Now()
	}
	r.awaitCalm()
	if r.budget().Contended() && !r.budget().Crowded() { // each read that has begun pins some memory
		return r.rest(func() error { return nil })
	}
	return context.Cause(r.ctx)
}

// awaitCalm pauses a daemon's read while a digitizer needs the cores.
func (r *Result) awaitCalm() {
	if r.engine.Running != nil {
		r.engine.Spool.AwaitCalm(r.ctx)
	}
}

// rest frees the read's memory and its turn while it waits for something, and then waits for another turn.
func (r *Result) rest(wait func() error) error {
	if err := r.freeMemory(); err != nil {
		return err
	}
	r.turn.working.Release()
	if err := wait(); err != nil {
		return err
	}
	return r.takeTurn(r.ctx)
}

func (r *Result) freeMemory() error {
	if r.budget() == nil {
		return nil
	}
	r.files.close()
	r.spareCounts = nil
	r.merger.parkAll()
	return errors.Join(r.restartGatherer(nil), r.output.rest(), r.spill.evict(), r.pieces.evict(), r.outbox.evict())
}
