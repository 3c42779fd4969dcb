// Package tabular writes tables in the formats that `ingestd read` offers.
package tabular

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/wire/parquet"
)

// Writer takes tables of one layout.
type Writer interface {
	Write(*block.Table) error
	// Rest frees the memory that only makes the next Write quicker.
	Rest()
	Close() error
}

// Format is one way to write tables.
type Format struct {
	ContentType string
	NewWriter   func(out io.Writer, layout *block.Table) Writer
	// broken starts a row or a message that never ends.
	broken string
}

// BreakOff ends a result that could not be finished, so that no reader of the format takes it for a whole one.
func (f Format) BreakOff(out io.Writer) {
	_, _ = io.WriteString(out, f.broken+"ingestd: THE READ BROKE OFF HERE, AND THE RESULT IS INCOMPLETE") // the reader may be gone
}

var formats = map[string]Format{
	"csv":   {"text/csv; charset=utf-8", newCSV, "\n" + strings.Repeat(",", 256) + `"`},
	"jsonl": {"application/jsonl", NewJSONLines, "\n{\""},
	"arrow": {"application/vnd.apache.arrow.stream", func(out io.Writer, layout *block.Table) Writer {
		return block.NewDescribedWriter(out, layout.Fields(), layout.Metadata)
	}, "\xff\xff\xff\xff\x00\x00\x10\x00"},
	"parquet": {"application/vnd.apache.parquet", func(out io.Writer, layout *block.Table) Writer {
		return parquetWriter{parquet.NewWriter(out, layout), layout.Metadata}
	}, ""},
}

// Find returns the format of that name. A compact one does not spell out constant columns.
func Find(name string, compact bool) (Format, error) {
	format, known := formats[name]
	switch {
	case !known:
		return format, fmt.Errorf("unknown format %.64q%s", name, suggest.Hint(name, slices.Sorted(maps.Keys(formats))))
	case compact && name != "arrow":
		return format, errors.New("compact needs format=arrow")
	case compact:
		format.NewWriter = func(out io.Writer, layout *block.Table) Writer { return block.NewCompactWriter(out, layout) }
	}
	return format, nil
}

type parquetWriter struct {
	*parquet.Writer
	metadata map[string]string
}

func (w parquetWriter) Close() error { return w.Writer.Close(w.metadata) }
