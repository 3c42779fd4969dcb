package sheet

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// A logger that restarts writes its header again, perhaps with other columns. Rows under it must never be read by the old one.

// laterHeaders is what is known of the headers after the first.
type laterHeaders struct {
	// places has the first header's columns by heading.
	places map[string][]int
	// order has each column's place under the latest header. It is nil while that is its own.
	order []int
	// line is that of the latest with the same headings, and foreign that of one with other headings or units.
	line, foreign int
	row           Row
}

func cellText(cell Cell) string { return strings.TrimSpace(string(cell.Text)) }

// uncommented returns a row without the # before the first heading. Such a row is a header, whether or not its other headings are the same.
func (r *Reader) uncommented(row *Row) *Row {
	first, names := row.cell(0).Text, r.grid.Names
	if len(first) == 0 || first[0] != '#' || len(names) < 2 || string(first) == names[0] {
		return row
	}
	bare := &Row{Cells: slices.Clone(row.Cells), Number: row.Number}
	if bare.Cells[0].Text = bytes.TrimSpace(first[1:]); r.grid.separator == ' ' && len(first) == 1 {
		bare.Cells = bare.Cells[1:]
	}
	if !slices.Contains(names, cellText(bare.cell(0))) || len(bare.cell(0).Text) == 0 || bare.filled() < 2 || r.grid.separator == ' ' && len(bare.Cells) != len(names) {
		return row
	}
	r.noteForeignHeader(row) // until takeHeader finds that it is the same
	return bare
}

// takeHeader reports whether a row is the header again, in any order, or what described its columns.
func (r *Reader) takeHeader(row *Row) bool {
	h, names := &r.later, r.grid.Names
	if h.places == nil {
		h.places = map[string][]int{}
		for at, name := range names {
			h.places[name] = append(h.places[name], at)
		}
	}
	if h.line > 0 && row.Number < h.line+tallestHeading && r.describesAgain(r.inOrder(row)) {
		return true
	} else if len(names) < 2 || h.places[string(row.cell(0).Text)] == nil || h.places[string(row.cell(1).Text)] == nil || row.filled() == 0 {
		return false
	}
	order, taken := make([]int, len(names)), map[string]int{}
	for at := range max(len(row.Cells), len(names)) {
		name := cellText(row.cell(at))
		if places := h.places[name]; taken[name] < len(places) {
			order[places[taken[name]]] = at
			taken[name]++
		} else if name != "" || at < len(names) {
			return false
		}
	}
	if h.line, h.order = row.Number, order; slices.IsSorted(order) {
		h.order = nil
	} else {
		r.grid.splitter.takeLines = nil
	}
	return true
}

// describesAgain reports whether a row is one of those under the first header. Other words there may be other units.
func (r *Reader) describesAgain(row *Row) bool {
	for _, first := range r.grid.describing {
		if !slices.ContainsFunc(r.columns, func(c *column) bool { return cellText(row.cell(c.index)) != cellText(first.cell(c.index)) }) {
			return true
		}
	}
	hasUnit := func(c *column) bool {
		return c.field != nil && c.field.Type.Numeric() && isUnit(cellText(row.cell(c.index)))
	}
	if slices.ContainsFunc(r.columns, hasUnit) {
		r.noteForeignHeader(row)
	}
	return false
}

// inOrder returns a row with its cells where the first header has them.
func (r *Reader) inOrder(row *Row) *Row {
	h := &r.later
	if h.order == nil {
		return row
	}
	h.row = Row{Cells: h.row.Cells[:0], Number: row.Number, Raw: row.Raw, fault: row.fault}
	for _, at := range h.order {
		h.row.Cells = append(h.row.Cells, row.cell(at))
	}
	h.row.Cells = append(h.row.Cells, row.Cells[min(len(h.order), len(row.Cells)):]...)
	return &h.row
}

// mayBeHeader reports whether a row that could not be read has one of the headings, or nothing but different words.
func (r *Reader) mayBeHeader(row *Row) bool {
	if r.grid.typed || row.filled() < 2 {
		return false
	}
	words, hasHeading := map[string]bool{}, false
	for _, cell := range row.Cells {
		if isDate(cell.Text) {
			return false
		} else if !isMissing(cell.Text) && !isNumber(cell.Text) {
			words[string(cell.Text)], hasHeading = true, hasHeading || r.later.places[string(cell.Text)] != nil
		}
	}
	return hasHeading || len(words) >= max(row.filled(), len(r.where(func(c *column) bool { return c.heading != "" })))
}

func (r *Reader) noteForeignHeader(row *Row) {
	r.later.foreign, r.grid.splitter.takeLines = row.Number, nil
}

// checkHeader refuses to go on under another header. One that no row follows is only a bad row.
func (r *Reader) checkHeader() error {
	if r.later.foreign > r.later.line {
		return &LayoutError{fmt.Errorf("line %d is a header with other columns or units than the first: send what follows it as a file of its own", r.later.foreign)}
	}
	return nil
}
