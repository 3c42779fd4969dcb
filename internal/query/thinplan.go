package query

import (
	"math"
	"slices"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/parquet"
)

// MaxPoints is the most that a query can thin a series to.
const MaxPoints = 10_000_000

// planThinning divides the pieces of one series into those that are sent whole, and the parts of the others that a thinner
// has to see. There is no thinner if the series has few enough samples.
func (r *Result) planThinning(pieces []piece) (whole, thinned []piece, t *thinner, err error) {
	points, rest := r.Points, pieces
	if isPrevious := pieces[0].order < 0; isPrevious && points > 1 { // the previous sample may lie far before the window, so it is not thinned
		whole, rest, points = pieces[:1], pieces[1:], points-1
	}
	span, total := block.Span{}, 0
	for i := 0; points > 0 && i < len(rest); i++ {
		first, last, rows, err := r.measure(&rest[i])
		if err != nil {
			return nil, nil, nil, err
		} else if total += rows; rows > 0 {
			span.Cover(block.SpanOf(first, last))
		}
	}
	if total <= points {
		return pieces, nil, nil, nil
	}
	t = newThinner(r.layout, span, total, points)
	for i := range rest {
		pages, err := r.pagesOfRun(&rest[i])
		if err != nil {
			return nil, nil, nil, err
		} else if pages == nil {
			thinned = append(thinned, rest[i])
		} else {
			thinned = t.appendNeeded(thinned, &rest[i], rest[i].among(pages))
		}
	}
	slices.SortStableFunc(thinned, comparePieces)
	return whole, thinned, t, nil
}

func newThinner(layout *topology.Schema, span block.Span, total, points int) *thinner {
	t := &thinner{sides: min(points, 2), span: span, total: total}
	for _, field := range layout.Fields {
		if len(field.Shape) == 0 && field.Type != topology.String && (len(t.fields)+1)*t.sides <= points {
			t.fields = append(t.fields, field.Name)
		}
	}
	each := max(len(t.fields)*t.sides, 1)
	if t.ends = points >= each+2; t.ends {
		points -= 2
	}
	t.width, t.picks = uint64(span.Last-span.First)/uint64(points/each)+1, make([]pick, len(t.fields)*t.sides+3)
	return t
}

// appendNeeded appends the parts of a piece that may hold a sample to keep. Of the pages that lie inside one stretch, only
// the first with the greatest count and the first with the least can.
func (t *thinner) appendNeeded(parts []piece, p *piece, pages []parquet.StoredPage) []piece {
	times, spans := p.run.EvenTimes(), make([]block.Span, len(pages))
	needed := make([]bool, len(pages))
	highest, lowest, stretch := 0, 0, uint64(math.MaxUint64)
	for i, page := range pages {
		span := block.SpanOf(times.Time(page.Row), times.Time(page.Row+page.Rows-1)).Moved(p.shift)
		spans[i] = span.Within(block.SpanOf(p.from, p.to))
		isEnd := span.First <= t.span.First || span.Last >= t.span.Last
		if isEnd || span != spans[i] || t.stretchOf(span.First) != t.stretchOf(span.Last) {
			needed[i] = true
			continue
		}
		if t.stretchOf(span.First) != stretch {
			highest, lowest, stretch = i, i, t.stretchOf(span.First)
		}
		needed[highest], needed[lowest] = false, false
		if page.Greatest > pages[highest].Greatest {
			highest = i
		}
		if page.Least < pages[lowest].Least {
			lowest = i
		}
		needed[highest], needed[lowest] = true, true
	}
	for i, span := range spans {
		switch {
		case !needed[i]:
			t.total -= pages[i].Rows
		case i > 0 && needed[i-1]:
			parts[len(parts)-1].to = span.Last
		default:
			parts = append(parts, *p)
			parts[len(parts)-1].from, parts[len(parts)-1].to = span.First, span.Last
		}
	}
	return parts
}
