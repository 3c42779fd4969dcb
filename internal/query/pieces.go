package query

import (
	"math"
	"slices"
	"sort"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/base/pack"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/wire/parquet"
)

// A run that is in no file is in the spill, as a block or as pages.
const inSpill, inSpilledPages = -1, -2

// storedRun is where the samples of a piece are.
type storedRun struct {
	// source is a file's place among the result's sources, inSpill or inSpilledPages.
	source int
	// group is a row group of the file, in which the run starts at offset, or the number of a run of spilled pages.
	group, offset, rows int
	first, last         int64
	spilled             spilled
}

func runIn(source int, run *coldfile.Run) storedRun {
	return storedRun{source: source, group: run.Group, offset: run.Offset, rows: run.Rows, first: run.First, last: run.Last}
}

func (s *storedRun) inFile() *coldfile.Run {
	return &coldfile.Run{Group: s.group, Offset: s.offset, Rows: s.rows, First: s.first, Last: s.last}
}

// evenTimes is for a run that is in pages.
func (s *storedRun) evenTimes() *block.Block { return s.inFile().EvenTimes() }

func (s *storedRun) pack(w *pack.Writer) {
	w.Ints(int64(s.source), int64(s.group), int64(s.offset), int64(s.rows), s.first, s.last)
	s.spilled.pack(w)
}

func unpackRun(r *pack.Reader) storedRun {
	return storedRun{r.Int(), r.Int(), r.Int(), r.Int(), r.Int64(), r.Int64(), unpackSpilled(r)}
}

// pagesOfRun returns the pages of a piece's whole run, or none if that is not in pages.
func (r *Result) pagesOfRun(p *piece) ([]parquet.StoredPage, error) {
	switch {
	case p.held != nil || p.run.source == inSpill || !p.stored.Counts || p.run.rows < block.LongRun:
		return nil, nil
	case p.run.source == inSpilledPages:
		return r.spill.pagedRuns[p.run.group], nil
	}
	file, err := r.open(p.run.source)
	if err != nil {
		return nil, err
	}
	return file.pagesOf(p.run.group)
}

// rowsIn returns the rows of some stored samples that belong to the piece.
func (p *piece) rowsIn(b *block.Block) (from, to int) {
	if last := p.to - p.shift; last < math.MaxInt64 {
		return b.Search(p.from - p.shift), b.Search(last + 1)
	}
	return b.Search(p.from - p.shift), b.Rows
}

// among returns those of its run's pages that have rows of the piece.
func (p *piece) among(pages []parquet.StoredPage) []parquet.StoredPage {
	from, to := p.rowsIn(p.run.evenTimes())
	if from == to {
		return nil
	}
	pages = pages[:sort.Search(len(pages), func(i int) bool { return pages[i].Row >= to })]
	return pages[sort.Search(len(pages), func(i int) bool { return pages[i].Row+pages[i].Rows > from }):]
}

// cut returns the samples of a piece, with their stored values at the times that the result gives them.
func (r *Result) cut(p *piece) (*block.Block, error) {
	pages, err := r.pagesOfRun(p)
	b := p.held
	switch {
	case err != nil || b != nil:
	case pages != nil:
		b, err = r.unpack(p, p.among(pages))
		p.memory = int64(cap(p.unpacked))
	case p.run.source == inSpill:
		if b, p.following, err = r.spill.block(p.run.spilled, p.stored); err == nil {
			p.memory = int64(b.Size())
		}
	default:
		if b, err = r.group(p.run.source, p.run.group); err == nil {
			p.memory = int64(b.Size())
			b, err = p.run.inFile().Cut(b)
		}
	}
	if err != nil {
		return nil, err
	}
	return p.narrow(b), nil
}

func (p *piece) narrow(b *block.Block) *block.Block {
	b = b.Slice(p.rowsIn(b))
	b.Shift(p.shift)
	return b
}

// unpack returns the samples of consecutive pages of a piece's run.
func (r *Result) unpack(p *piece, pages []parquet.StoredPage) (*block.Block, error) {
	if len(pages) == 0 {
		return block.Empty(p.stored), nil
	}
	last, field := &pages[len(pages)-1], p.stored.Fields[0]
	b := p.run.evenTimes().Slice(pages[0].Row, last.Row+last.Rows)
	counts, err := r.appendCounts(slices.Grow(r.spareCounts[:0], b.Rows*field.Type.Size()), p, pages)
	r.spareCounts, p.unpacked = nil, counts
	b.Schema, b.Columns = p.stored, []block.Column{{Field: field, Data: counts}}
	return b, err
}

func (r *Result) appendCounts(dst []byte, p *piece, pages []parquet.StoredPage) ([]byte, error) {
	if p.run.source == inSpilledPages {
		return r.spill.appendCounts(dst, pages, p.stored.Fields[0].Type)
	}
	file, err := r.open(p.run.source)
	if err != nil {
		return nil, err
	}
	return file.AppendCounts(dst, pages)
}

// measure returns a piece's first time, last time and row count. It reads samples only for a part of a run that is not in pages.
func (r *Result) measure(p *piece) (first, last int64, rows int, err error) {
	if p.held == nil && p.from == p.run.first+p.shift && p.to == p.run.last+p.shift {
		return p.from, p.to, p.run.rows, nil
	}
	var b *block.Block
	pages, err := r.pagesOfRun(p)
	if pages != nil {
		b = p.narrow(p.run.evenTimes())
	} else if err == nil {
		b, err = r.cut(p)
	}
	if err != nil || b.Rows == 0 {
		return 0, 0, 0, err
	}
	return b.Time(0), b.Time(b.Rows - 1), b.Rows, nil
}

// load returns the samples of a piece under the series that the result gives them. Counts are still counts, unless a correction scales them.
func (r *Result) load(p *piece) (*block.Block, error) {
	b, err := r.cut(p)
	if err != nil {
		return nil, err
	}
	schema := *p.stored
	schema.Labels = r.layout.Labels // the series has its labels in that order by now
	b.Schema, b.Series = &schema, p.series
	if r.Compact != SpelledOut && p.window.shot != "" { // a previous sample goes with the shot that its t counts from
		b.Shot = p.window.shot
	}
	if len(r.scaled) > 0 {
		r.scale(b, p)
	}
	return b, nil
}
