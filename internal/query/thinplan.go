package query

import (
	"cmp"
	"math"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/parquet"
)

// MaxPoints is the most that a query can thin a series to.
const MaxPoints = 10_000_000

// thinPlan is how one series is thinned. It has no thinner if the series has few enough samples.
type thinPlan struct {
	thinner *thinner
	// previousApart is set if the first piece is a previous sample, and is not for the thinner. It may lie far before the window.
	previousApart bool
}

// planThinning measures the next series of a reader.
func (r *Result) planThinning(pieces *pieceReader) (*thinPlan, error) {
	plan, points := &thinPlan{}, r.Points
	if points == 0 || !pieces.nextSeries() {
		return plan, nil
	}
	p := pieces.next()
	if plan.previousApart = p.order == orderOfPrevious && points > 1; plan.previousApart {
		p, points = pieces.next(), points-1
	}
	span, total := block.Span{}, 0
	for ; p != nil; p = pieces.next() {
		first, last, rows, err := r.measure(p)
		if err = cmp.Or(err, r.giveWay()); err != nil {
			return nil, err
		} else if total += rows; rows > 0 {
			span.Cover(block.SpanOf(first, last))
		}
	}
	if total > points {
		plan.thinner = newThinner(r.layout, span, total, points)
	}
	return plan, nil
}

// neededParts returns those of a piece that may hold a sample to send.
func (r *Result) neededParts(p *piece, plan *thinPlan) ([]*piece, error) {
	if plan.thinner == nil {
		return []*piece{p}, nil
	}
	pages, err := r.pagesOfRun(p)
	if pages == nil {
		return []*piece{p}, err
	}
	return plan.thinner.neededParts(p, p.among(pages)), nil
}

func newThinner(layout *topology.Schema, span block.Span, total, points int) *thinner {
	t := &thinner{sides: min(points, 2), span: span, left: total}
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

// neededParts returns the parts of a piece that may hold a sample to keep. Of the pages that lie inside one stretch, only
// the first with the greatest count and the first with the least can.
func (t *thinner) neededParts(p *piece, pages []parquet.StoredPage) (parts []*piece) {
	times, spans := p.run.evenTimes(), make([]block.Span, len(pages))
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
			t.left -= pages[i].Rows
		case i > 0 && needed[i-1]:
			parts[len(parts)-1].to = span.Last
		default:
			parts = append(parts, new(*p))
			parts[len(parts)-1].from, parts[len(parts)-1].to = span.First, span.Last
		}
	}
	return parts
}
