package tablefeed

import (
	"slices"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/ingest"
)

// turn is a series in a table whose series take turns, row by row. Mostly they do so in the same order each time.
type turn struct {
	series *ingest.Series
	// tags has the series' cell of each tag, which is nil for a null.
	tags [][]byte
	// next is the series that last came after it.
	next *turn
}

// addInTurn adds rows for as long as each is of the series that is expected next, and reports whether there was one.
func (r *rows) addInTurn(ready []*block.Column) bool {
	if ready == nil {
		return false
	}
	from, first, times := r.row, r.turn, block.View[int64](r.times.Data)
	for r.turn != nil && r.turn.next != nil && r.row < r.table.Rows {
		next := r.turn.next
		for i, tag := range r.tags {
			if null := tag.Null(r.row); null != (next.tags[i] == nil) || !null && string(tag.Cell(r.row)) != string(next.tags[i]) {
				return r.row > from
			}
		}
		if !r.batch.AddRow(next.series, times[r.row], ready, r.row) {
			break
		}
		if r.turn, r.row = next, r.row+1; r.turn == first {
			r.addRounds(ready, r.row-from)
			first = nil
		}
	}
	return r.row > from
}

// addRounds follows a round of so many rows, in which each series had its turn. For as long as
// further rounds are like that one, it adds them a series at a time, which is several times as fast.
func (r *rows) addRounds(ready []*block.Column, round int) {
	const mostAtOnce, leastWorthwhile = 64, 4
	times := block.View[int64](r.times.Data)
	for r.table.Rows-r.row >= leastWorthwhile*round {
		end := r.row + round*min((r.table.Rows-r.row)/round, mostAtOnce)
		if slices.ContainsFunc(r.tags, func(tag *block.Column) bool { return !tag.Repeats(r.row, end, round) }) {
			return
		}
		earliest, latest := slices.Min(times[r.row:end]), slices.Max(times[r.row:end])
		for each, place := r.turn.next, 0; place < round; each, place = each.next, place+1 {
			if !r.batch.TakesRows(each.series, earliest, latest) {
				return
			}
		}
		for each, place := r.turn.next, 0; place < round; each, place = each.next, place+1 {
			r.batch.AddEvery(each.series, times, ready, r.row+place, end, round)
		}
		r.row = end
	}
}

// noteTurn remembers that the current series came after the last one. A series that has a run of rows takes no turn.
func (r *rows) noteTurn(runEnd int) {
	if r.series == nil || runEnd > r.row+1 {
		r.turn = nil
		return
	}
	current := r.turns[r.series]
	if current == nil {
		current = &turn{series: r.series, tags: make([][]byte, len(r.tags))}
		for i, tag := range r.tags {
			if !tag.Null(r.row) {
				current.tags[i] = append([]byte{}, tag.Cell(r.row)...)
			}
		}
		r.turns[r.series] = current
	}
	if r.turn != nil {
		r.turn.next = current
	}
	r.turn = current
}
