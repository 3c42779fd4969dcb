package query

import (
	"cmp"
	"io"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/wire/tabular"
)

// Write streams the result in a format, series by series in time order. If it fails partway, what it has written ends in a way
// that the format's readers refuse.
func (r *Result) Write(out io.Writer, format tabular.Format) error {
	if r.tallies != nil {
		return r.writeStats(out, format)
	}
	r.outbox = newOutbox(out, r.engine.Scratch.NewBuffer(memory.Reads), r.overdue)
	r.output = r.newOutput(format.NewWriter(r.outbox, r.Layout()))
	var err error
	if r.plotsAhead {
		err = r.sendPlot()
	} else {
		err = r.eachSeries(r.stream)
	}
	if err == nil {
		err = r.output.close()
	}
	r.output = nil
	r.endWork()
	if err = cmp.Or(err, r.freeMemory()); err != nil {
		format.BreakOff(r.outbox)
	}
	return cmp.Or(r.outbox.close(), err)
}

// EachBlock is Write for a caller in the daemon. A block lasts until visit returns.
func (r *Result) EachBlock(visit func(*block.Block) error) error {
	defer r.endWork()
	return r.eachSeries(func(pieces *pieceReader, plan *thinPlan) error { return r.merge(pieces, plan, visit) })
}
