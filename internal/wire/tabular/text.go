package tabular

import (
	"bytes"
	"cmp"
	"io"
	"regexp"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

const textBufferSize = 64 << 10

// textWriter writes a line a row: each cell after its column's prefix, then the ending.
type textWriter struct {
	out        io.Writer
	buffer     []byte
	prefixes   [][]byte
	ending     string
	arrayQuote string // around the JSON of an array
	appendCell func(column *block.Column, dst []byte, row int) []byte
}

// NewJSONLines returns the writer of the format jsonl.
func NewJSONLines(out io.Writer, layout *block.Table) Writer {
	w := &textWriter{out: out, ending: "}\n", appendCell: (*block.Column).AppendJSON}
	opening := "{"
	for _, column := range layout.Columns {
		prefix, _ := jsontext.AppendQuote([]byte(opening), column.Name) // invalid UTF-8 is replaced
		w.prefixes, opening = append(w.prefixes, append(prefix, ':')), ","
	}
	return w
}

func newCSV(out io.Writer, layout *block.Table) Writer {
	w := &textWriter{out: out, ending: "\n", arrayQuote: `"`, appendCell: appendCSVCell}
	separator := ""
	for _, column := range layout.Columns {
		w.buffer = appendCSVText(append(w.buffer, separator...), []byte(column.Name))
		w.prefixes, separator = append(w.prefixes, []byte(separator)), ","
	}
	w.buffer = append(w.buffer, w.ending...)
	return w
}

func (w *textWriter) Write(table *block.Table) error {
	constants := make([][]byte, len(table.Columns))
	for i := range table.Columns {
		if column := &table.Columns[i]; column.Constant {
			constants[i] = w.appendCell(column, nil, 0)
		}
	}
	for row := range table.Rows {
		for i := range table.Columns {
			w.buffer = append(w.buffer, w.prefixes[i]...)
			if column := &table.Columns[i]; column.Constant {
				w.buffer = append(w.buffer, constants[i]...)
			} else if len(column.Shape) > 0 && !column.Null(row) && len(column.Cell(row)) > textBufferSize {
				if err := w.writeLongArray(column, row); err != nil {
					return err
				}
			} else {
				w.buffer = w.appendCell(column, w.buffer, row)
			}
		}
		w.buffer = append(w.buffer, w.ending...)
		if len(w.buffer) >= textBufferSize {
			if err := w.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

// writeLongArray writes an array in pieces, since its text takes several times its own memory.
func (w *textWriter) writeLongArray(column *block.Column, row int) (err error) {
	w.buffer = append(w.buffer, w.arrayQuote...)
	drain := func(text []byte) []byte {
		if w.arrayQuote != "" {
			w.buffer = append(w.buffer, bytes.ReplaceAll(text, []byte(`"`), []byte(`""`))...)
		} else {
			w.buffer = append(w.buffer, text...)
		}
		err = cmp.Or(err, w.flush())
		return text[:0]
	}
	drain(block.StreamCellJSON(nil, &column.Field, column.Cell(row), drain))
	w.buffer = append(w.buffer, w.arrayQuote...)
	return err
}

func (w *textWriter) flush() error {
	_, err := w.out.Write(w.buffer)
	w.buffer = w.buffer[:0]
	return err
}

func (w *textWriter) Rest() { w.buffer = bytes.Clone(w.buffer) }

func (w *textWriter) Close() error { return w.flush() }

func appendCSVCell(column *block.Column, dst []byte, row int) []byte {
	switch {
	case column.Null(row):
		return dst
	case len(column.Shape) > 0:
		return appendCSVText(dst, column.AppendJSON(nil, row))
	case column.Type == topology.String:
		return appendCSVText(dst, column.Cell(row))
	default:
		return block.AppendCellText(dst, column.Type, column.Cell(row))
	}
}

var signedNumber = regexp.MustCompile(`^[-+][0-9]+(\.[0-9]+)?$`)

// appendCSVText quotes empty text, which encoding/csv would make look like a null,
// and puts an apostrophe before text that a spreadsheet would run as a formula.
func appendCSVText(dst, text []byte) []byte {
	if len(text) > 0 && bytes.ContainsAny(text[:1], "=+-@\t\r") && !signedNumber.Match(text) {
		text = append([]byte{'\''}, text...)
	}
	if len(text) > 0 && !bytes.ContainsAny(text, "\",;\t\r\n") {
		return append(dst, text...)
	}
	dst = append(dst, '"')
	dst = append(dst, bytes.ReplaceAll(text, []byte(`"`), []byte(`""`))...)
	return append(dst, '"')
}
