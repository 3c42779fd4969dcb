package sheet

import (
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

// Cut splits the chunk after the row of the file that brings it to so many samples. Both parts share its memory.
func (c Chunk) Cut(samples int) (head, rest Chunk) {
	last := 0
	for _, t := range c {
		last = max(last, t.Numbers[t.Rows-1])
	}
	last = sort.Search(last, func(number int) bool {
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
