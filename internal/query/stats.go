package query

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/base/pack"
	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/query/moments"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/parquet"
)

// The statistics, as their columns are named. The first three can come from the extremes of pages, which are then not read.
var statistics = []string{"count", "min", "max", "mean", "rms", "missing"}

// Stats says what to work out for each shot and series. What is left empty is all.
type Stats struct{ Fields, Statistics []string }

func (s *Stats) needsSums() bool {
	return slices.Contains(s.Statistics, "mean") || slices.Contains(s.Statistics, "rms")
}

// Stats is Plan for a result that has a row for each shot, series and field, in place of the samples.
func (e *Engine) Stats(ctx context.Context, q Query, stats Stats) (*Result, error) {
	for _, name := range stats.Statistics {
		if !slices.Contains(statistics, name) {
			return nil, fmt.Errorf("%w: there is no statistic %.64q%s", ErrInvalid, name, suggest.Hint(name, statistics))
		}
	}
	if stats.Statistics = withoutRepeats(stats.Statistics); len(stats.Statistics) == 0 {
		stats.Statistics = statistics
	}
	if q.Points > 0 || q.Previous || q.Resample.Step != 0 || q.Compact != SpelledOut {
		return nil, fmt.Errorf("%w: stats are of the samples themselves, so leave out points, previous, resample and compact", ErrInvalid)
	}
	r, err := e.tally(ctx, q, tallies{stats: &stats})
	if err != nil {
		return nil, err
	}
	if err := stats.check(r.Topic.Name, r.layout); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (s *Stats) check(topic string, layout *topology.Schema) error {
	var numbers []string
	for _, field := range layout.Fields {
		if field.Type != topology.String {
			numbers = append(numbers, field.Name)
		}
	}
	if len(numbers) == 0 {
		return fmt.Errorf("%w: %s holds only text, which has no statistics", ErrInvalid, topic)
	}
	for _, name := range s.Fields {
		if !slices.Contains(numbers, name) {
			return fmt.Errorf("%w: %s has no field of numbers that is named %.64q%s", ErrInvalid, topic, name, suggest.Hint(name, numbers))
		}
	}
	return nil
}

// summary is one row of a result of Stats.
type summary struct {
	name              coldindex.SeriesName
	shot, field, unit string
	moments.Moments
}

func (s *summary) pack() []byte {
	var w pack.Writer
	w.Texts(string(s.name), s.shot, s.field, s.unit)
	s.Pack(&w)
	return w
}

func unpackSummary(r pack.Reader) summary {
	return summary{coldindex.SeriesName(r.Text()), r.Text(), r.Text(), r.Text(), moments.Unpack(&r)}
}

// sumUp adds a piece to the rows of its shot and series.
func (r *Result) sumUp(p *piece) error {
	fields, found, err := r.momentsOf(p)
	if found == nil {
		return err
	}
	p.window.hasSamples = true
	r.noteColumns(p)
	scaling := r.scalingOf(p)
	for i, field := range fields {
		if !r.tallies.stats.wants(&field) {
			continue
		}
		for _, c := range scaling {
			if scale := c.Change.Scale; scale.Field == field.Name {
				found[i].Scale(scale.Gain, scale.Offset)
			}
		}
		row := summary{p.id().name, p.series.Shot, field.Name, field.Unit, found[i]}
		if p.stored.HasUnit() {
			row.unit = p.series.Unit
		}
		key := r.placeOf(p, &row)
		if known := r.tallies.Get(key); known != nil {
			row.Include(unpackSummary(known).Moments)
		}
		err = cmp.Or(err, r.tallies.Put(key, row.pack()))
	}
	return err
}

func (s *Stats) wants(field *topology.Field) bool {
	return field.Type != topology.String && (len(s.Fields) == 0 || slices.Contains(s.Fields, field.Name))
}

// placeOf returns the key that a row is sorted by. Shots that were not asked for come in the order of their starts.
func (r *Result) placeOf(p *piece, row *summary) string {
	var key pack.Key
	if len(r.Shots) == 0 {
		announced, _, _ := r.timeline.Find(row.shot)
		key.Ints(announced.Place())
		key.Texts(row.shot)
	}
	p.rank.pack(&key)
	key.Texts(string(row.name))
	key.Ints(int64(slices.Index(r.tallies.stats.Fields, row.field)), int64(r.Topic.FieldIndex(row.field)))
	key.Texts(row.field, row.unit)
	return string(key)
}

// momentsOf returns those of each field of a piece as it was recorded, or none if the piece has no rows.
func (r *Result) momentsOf(p *piece) (fields []topology.Field, found []moments.Moments, err error) {
	fields = r.presented(p.stored).Fields
	found = make([]moments.Moments, len(fields))
	parts, rows := []*piece{p}, 0
	if pages, err := r.pagesOfRun(p); err != nil {
		return nil, nil, err
	} else if pages != nil && !r.tallies.stats.needsSums() {
		found[0], parts = extremesOfPages(p, p.among(pages))
		rows = int(found[0].Count)
	}
	for _, part := range parts {
		b, err := r.cut(part)
		if err != nil {
			return nil, nil, err
		}
		for i := range b.Columns {
			if r.tallies.stats.wants(&fields[i]) {
				found[i].Include(moments.Of(&b.Columns[i]))
			}
		}
		if rows += b.Rows; part.unpacked != nil {
			r.spareCounts = part.unpacked
		}
	}
	if rows == 0 {
		return nil, nil, nil
	} else if p.stored.Counts && !r.Raw {
		found[0].Scale(p.series.Slope, p.series.Intercept)
	}
	return fields, found, nil
}

// extremesOfPages returns the count and the extremes of the pages that lie wholly in a piece, and the parts of it that are left.
func extremesOfPages(p *piece, pages []parquet.StoredPage) (whole moments.Moments, left []*piece) {
	times, own := p.run.evenTimes(), block.SpanOf(p.from, p.to)
	for _, page := range pages {
		span := block.SpanOf(times.Time(page.Row), times.Time(page.Row+page.Rows-1)).Moved(p.shift)
		if shared := span.Within(own); shared == span {
			whole.Include(moments.Moments{Count: int64(page.Rows), Min: float64(page.Least), Max: float64(page.Greatest)})
		} else {
			part := *p
			part.from, part.to = shared.First, shared.Last
			left = append(left, &part)
		}
	}
	return whole, left
}
