// Package sheet reads the tables that people and instruments save, as samples of one topic.
//
// Each format first becomes a Grid of text. A Reader then works out what the columns are, and
// refuses what it would have to guess, with the flag of `ingestd send` that settles it.
package sheet

import (
	"errors"
	"fmt"
	"io"
	"slices"
)

// Limits of a table.
const (
	MaxRowBytes = 4 << 20
	MaxColumns  = 16_384
	// How a file is written is learned from its first rows.
	sampleRows, sampleBytes = 5000, 1 << 20
)

// Cell is one value. Without text and without quotes it is absent.
type Cell struct {
	Text   []byte
	Quoted bool
}

// Row is one row, which lasts until the next is read.
type Row struct {
	Cells []Cell
	// Number is its line in a file of text, or else its place, from 1.
	Number int
	// Raw is its line, where it has one.
	Raw []byte
	// fault is why a line could not be cut into cells.
	fault error
}

// Place says where the row is, for a message.
func (r *Row) Place() string {
	if r.Raw != nil {
		return fmt.Sprintf("line %d", r.Number)
	}
	return fmt.Sprintf("row %d", r.Number)
}

func (r *Row) cell(column int) Cell {
	if column < len(r.Cells) {
		return r.Cells[column]
	}
	return Cell{}
}

func (r *Row) filled() (count int) {
	for _, cell := range r.Cells {
		if len(cell.Text) > 0 {
			count++
		}
	}
	return count
}

// blank reports whether the row has nothing but marks of no reading.
func (r *Row) blank() bool {
	return !slices.ContainsFunc(r.Cells, func(cell Cell) bool { return !isMissing(cell.Text) })
}

// rowCopier copies rows into memory that they share, since a sample has thousands.
type rowCopier struct {
	text  []byte
	cells []Cell
}

func (c *rowCopier) copyText(text []byte) []byte {
	if cap(c.text)-len(c.text) < len(text) {
		c.text = make([]byte, 0, max(len(text), 16<<10))
	}
	c.text = append(c.text, text...)
	return slices.Clip(c.text[len(c.text)-len(text):])
}

func (c *rowCopier) copyRow(row *Row) *Row {
	if cap(c.cells)-len(c.cells) < len(row.Cells) {
		c.cells = make([]Cell, 0, max(len(row.Cells), 512))
	}
	for _, cell := range row.Cells {
		c.cells = append(c.cells, Cell{c.copyText(cell.Text), cell.Quoted})
	}
	return &Row{slices.Clip(c.cells[len(c.cells)-len(row.Cells):]), row.Number, c.copyText(row.Raw), row.fault}
}

// rows returns the next row, or io.EOF.
type rows func() (*Row, error)

// Grid is a file's columns and rows.
type Grid struct {
	// Names is empty for a file with no header. Units may be.
	Names, Units []string
	// Notes says how the file was understood.
	Notes []string
	// typed is set for formats that tell text from numbers, and have one way to write those.
	typed     bool
	separator byte
	// splitter is set for delimited text.
	splitter *splitter
	// zoneless marks the columns of timestamps that name no zone, and are written as UTC.
	zoneless map[int]bool
	// describing has the rows between the header and the data, and statements what they and the preamble say of the times.
	describing []*Row
	statements []statement
	// doubted is a line that was taken for no data, though nothing shows what else it is.
	doubted  int
	sample   []*Row
	rest     rows
	replayed int
}

// takeSample reads ahead, and leaves those rows to be read again.
func (g *Grid) takeSample(source rows) error {
	g.rest = source
	var copier rowCopier
	for size := 0; len(g.sample) < sampleRows && size < sampleBytes; {
		row, err := source()
		if errors.Is(err, io.EOF) {
			g.rest = func() (*Row, error) { return nil, io.EOF }
			break
		} else if err != nil {
			return err
		}
		g.sample = append(g.sample, copier.copyRow(row))
		for _, cell := range row.Cells {
			size += 1 + len(cell.Text)
		}
	}
	return nil
}

func (g *Grid) next() (*Row, error) {
	if g.replayed < len(g.sample) {
		g.replayed++
		return g.sample[g.replayed-1], nil
	}
	return g.rest()
}

// unitOf returns the unit that a column has apart from its heading, or "".
func (g *Grid) unitOf(column int) string {
	if column < len(g.Units) && !isMissing([]byte(g.Units[column])) {
		return g.Units[column]
	}
	return ""
}

func (g *Grid) width() int {
	width := len(g.Names)
	for _, row := range g.sample {
		width = max(width, len(row.Cells))
	}
	return width
}

// readings returns the sampled cells of a column that have a value.
func (g *Grid) readings(column int) (texts [][]byte) {
	texts = make([][]byte, 0, len(g.sample))
	for _, row := range g.sample {
		if text := row.cell(column).Text; !isMissing(text) {
			texts = append(texts, text)
		}
	}
	return texts
}
