package query

import (
	"math"
	"slices"
	"sort"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/wire/parquet"
)

// pagesOfRun returns the pages of a piece's whole run, or none if that is not in pages.
func (r *Result) pagesOfRun(p *piece) ([]parquet.StoredPage, error) {
	if p.held != nil || !p.stored.Counts || p.run.Rows < block.LongRun {
		return nil, nil
	}
	if pages, known := p.file.pages[p.run.Group]; known {
		return pages, nil
	}
	file, err := r.files.reader(p.file)
	if err != nil {
		return nil, err
	}
	pages, err := file.Pages(p.run.Group)
	if err != nil {
		return nil, err
	} else if p.file.pages == nil {
		p.file.pages = map[int][]parquet.StoredPage{}
	}
	p.file.pages[p.run.Group] = pages
	return pages, nil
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
	from, to := p.rowsIn(p.run.EvenTimes())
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
	default:
		if b, err = r.files.group(p.file, p.run.Group); err == nil {
			b, err = p.run.Cut(b)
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
	file, err := r.files.reader(p.file)
	if err != nil || len(pages) == 0 {
		return block.New(p.stored, p.run.Series), err
	}
	last, field := &pages[len(pages)-1], p.stored.Fields[0]
	b := p.run.EvenTimes().Slice(pages[0].Row, last.Row+last.Rows)
	counts, err := file.AppendCounts(slices.Grow(r.spareCounts[:0], b.Rows*field.Type.Size()), pages)
	r.spareCounts, p.unpacked = nil, counts
	b.Schema, b.Columns = p.stored, []block.Column{{Field: field, Data: counts}}
	return b, err
}

// measure returns a piece's first time, last time and row count. It reads samples only for a part of a run that is not in pages.
func (r *Result) measure(p *piece) (first, last int64, rows int, err error) {
	if p.run != nil && p.from == p.run.First+p.shift && p.to == p.run.Last+p.shift {
		return p.from, p.to, p.run.Rows, nil
	}
	var b *block.Block
	pages, err := r.pagesOfRun(p)
	if pages != nil {
		b = p.narrow(p.run.EvenTimes())
	} else if err == nil {
		b, err = r.cut(p)
	}
	if err != nil || b.Rows == 0 {
		return 0, 0, 0, err
	}
	return b.Time(0), b.Time(b.Rows - 1), b.Rows, nil
}

// load returns the samples of a piece under the series that the result gives them. Counts are still counts.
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
	return b, nil
}
