package query

import (
	"cmp"
	"io"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/wire/tabular"
)

// Write streams the result in a format, series by series in time order. If it fails partway, what it has written ends in a way
// that the format's readers refuse.
func (r *Result) Write(out io.Writer, format tabular.Format) error {
	r.outbox = newOutbox(out, r.engine.Scratch.NewBuffer(memory.Reads), r.overdue)
	r.output = r.newOutput(format.NewWriter(r.outbox, r.Layout()))
	err := r.eachSeries(r.stream)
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
