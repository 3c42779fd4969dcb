package query

import (
	"io"

	"github.com/ingestd/ingestd/internal/wire/tabular"
)

// Write streams the result in a format. If it fails partway, what it has written ends in a way that the format's readers refuse.
func (r *Result) Write(out io.Writer, format tabular.Format) error {
	writer := format.NewWriter(out, r.Layout())
	if err := r.Each(writer.Write); err != nil {
		format.BreakOff(out)
		return err
	}
	return writer.Close()
}
