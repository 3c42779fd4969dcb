package resample

import (
	"slices"

	"github.com/ingestd/ingestd/internal/block"
)

// neighbours is how many intervals on each side of one tell whether it is a hole.
const neighbours = 4

// SamplesKept is how many samples the linear method keeps between blocks.
const SamplesKept = 2*neighbours + 2

// interpolator gives each step the value on the straight line between the samples around its start.
type interpolator struct {
	rows
	// samples has those that are still needed, and series has that of each.
	samples *block.Block
	series  []*block.Series
	// row is the sample whose interval to the next is being worked through, and next is the earliest time that may have no row yet.
	row  int
	next int64
	line []float64
}

func (p *interpolator) Add(b *block.Block) error {
	if spent := p.row - neighbours; spent > 0 {
		kept := block.Empty(p.samples.Schema)
		kept.Append(p.samples.Slice(spent, p.samples.Rows))
		p.samples, p.series, p.row = kept, slices.Delete(p.series, 0, spent), neighbours
	}
	added := *b
	added.Schema, added.Columns = p.samples.Schema, p.columnsOf(b)
	p.samples.Append(&added)
	p.series = append(p.series, slices.Repeat([]*block.Series{new(b.Series)}, b.Rows)...)
	return nil
}

func (p *interpolator) Write() (more bool, err error) {
	times, ready := p.samples.Times, p.samples.Rows
	if !p.ended {
		ready -= neighbours + 1
	}
	for ; p.row < ready; p.row++ {
		end := block.Later(times[p.row], 1) // of the times that this sample gives rows for
		if p.row+1 < len(times) {
			end = times[p.row+1]
		}
		if end <= p.next {
			continue
		}
		if p.next = p.firstStep(max(times[p.row], p.next)); p.next < end && p.row+1 < len(times) && p.isHole() {
			end = times[p.row] + 1
		}
		for ; p.next < end; p.next = block.Later(p.next, p.Step) {
			if p.full() {
				return true, p.flush()
			} else if err := p.addRow(); err != nil {
				return false, err
			}
		}
	}
	return false, p.flush()
}

// firstStep returns the first start of a step at or after a time.
func (p *interpolator) firstStep(at int64) int64 {
	if start := p.stepOf(p.series[p.row], at); start < at {
		return block.Later(start, p.Step)
	}
	return at
}

// isHole reports whether samples are missing after the current one, going by the series' rate or else by the intervals nearby.
func (p *interpolator) isHole() bool {
	const missingOne, irregular, alike, enough = 1.5, 10, 1.1, 4
	times, before, after := p.samples.Times, p.series[p.row], p.series[p.row+1]
	interval := func(row int) float64 { return float64(uint64(times[row+1] - times[row])) }
	if before.Unit != after.Unit {
		return true
	} else if before.Rate > 0 && after.Rate > 0 {
		return interval(p.row) > missingOne*1e9/min(before.Rate, after.Rate)
	}
	nearby := make([]float64, 0, 2*neighbours)
	for row := max(p.row-neighbours, 0); row <= p.row+neighbours && row+1 < len(times); row++ {
		if row != p.row && interval(row) > 0 {
			nearby = append(nearby, interval(row))
		}
	}
	if len(nearby) == 0 {
		return false
	}
	slices.Sort(nearby)
	usual := nearby[(len(nearby)-1)/2]
	if regular := len(nearby) >= enough && nearby[len(nearby)*3/4-1] <= alike*nearby[0]; regular {
		return interval(p.row) > missingOne*usual
	}
	return interval(p.row) > irregular*usual
}

func (p *interpolator) addRow() error {
	err, times := p.begin(p.series[p.row], p.next), p.samples.Times
	for i := range p.made.Columns {
		column, source := &p.made.Columns[i], &p.samples.Columns[i]
		switch {
		case p.next == times[p.row] || !p.computes(&column.Field):
			column.AppendRow(source, p.row)
		case source.Null(p.row) || source.Null(p.row+1) || len(source.Cell(p.row)) != len(source.Cell(p.row+1)):
			column.AppendNull()
		default:
			share := float64(uint64(p.next-times[p.row])) / float64(uint64(times[p.row+1]-times[p.row]))
			p.line = append(p.line[:0], block.View[float64](source.Cell(p.row))...)
			for element, to := range block.View[float64](source.Cell(p.row + 1)) {
				if from := p.line[element]; from != to { // the difference of two infinities is NaN
					p.line[element] = from + float64(share*(to-from))
				}
			}
			column.AppendCell(block.Bytes(p.line))
		}
	}
	return err
}
