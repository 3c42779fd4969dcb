package sheet

import (
	"slices"
	"sort"

	"github.com/ingestd/ingestd/internal/block"
)

// Chunk is the samples of some rows of a file: one table, or one a channel. None is empty.
type Chunk []*Table

// Samples counts those of every table.
func (c Chunk) Samples() (samples int) {
	for _, t := range c {
		samples += t.Rows
	}
	return samples
}

// LastNumber is that of its last row in the file.
func (c Chunk) LastNumber() (last int) {
	for _, t := range c {
		last = max(last, t.Numbers[t.Rows-1])
	}
	return last
}

// NumberOf returns the row in the file of a sample, which is counted from 1 through all of the tables. It is 0 if there is none.
func (c Chunk) NumberOf(sample int) int {
	for _, t := range c {
		if sample >= 1 && sample <= t.Rows {
			return t.Numbers[sample-1]
		}
		sample -= t.Rows
	}
	return 0
}

// Filled returns the tables without the columns that are empty in all of them.
func (c Chunk) Filled() []block.Table {
	tables := make([]block.Table, len(c))
	for column := range c[0].Columns {
		if slices.ContainsFunc(c, func(t *Table) bool { return t.hasValues(column) }) {
			for i, t := range c {
				tables[i].Rows, tables[i].Columns = t.Rows, append(tables[i].Columns, t.Columns[column])
			}
		}
	}
	return tables
}

func (t *Table) hasValues(column int) bool {
	nulls := t.Columns[column].Nulls
	return len(nulls) < t.Rows || slices.Contains(nulls, false)
}

// Cut splits the chunk after the row of the file that brings it to so many samples. Both parts share its memory.
func (c Chunk) Cut(samples int) (head, rest Chunk) {
	last := sort.Search(c.LastNumber(), func(number int) bool {
		reached := 0
		for _, t := range c {
			reached += t.rowsUpTo(number)
		}
		return reached >= samples
	})
	for _, t := range c {
		head, rest = head.with(t, 0, t.rowsUpTo(last)), rest.with(t, t.rowsUpTo(last), t.Rows)
	}
	return head, rest
}

func (t *Table) rowsUpTo(number int) int { return sort.SearchInts(t.Numbers, number+1) }

func (c Chunk) with(t *Table, from, to int) Chunk {
	if from == to {
		return c
	}
	part := &Table{Table: block.Table{Rows: to - from}, Numbers: t.Numbers[from:to]}
	for i := range t.Columns {
		part.Columns = append(part.Columns, t.Columns[i].Slice(from, to))
	}
	return append(c, part)
}
