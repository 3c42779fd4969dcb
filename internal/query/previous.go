package query

import (
	"math"
	"slices"

	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/block"
)

// lastBefore returns the time of the sample that has been found before a series' window.
func (r *Result) lastBefore(id seriesID) int64 {
	if found := r.previous[id]; found != nil {
		return found.from
	}
	return math.MinInt64
}

// offerPrevious keeps the last sample of a piece, unless a later sample is known. Newer means that the piece was stored
// after those offered so far, so it wins a tie.
func (r *Result) offerPrevious(p *piece, newer bool) error {
	id, stored := p.id(), p.stored
	beats := func(at int64) bool { return at > r.lastBefore(id) || newer && at == r.lastBefore(id) }
	if !beats(p.to) {
		return nil
	}
	b, err := r.cut(p)
	if err != nil || b.Rows == 0 || !beats(b.Time(b.Rows-1)) {
		return err
	}
	last := block.New(stored, p.series)
	last.Append(b.Slice(b.Rows-1, b.Rows))
	at := last.Times[0]
	r.previous[id] = &piece{series: p.series, schema: r.presented(stored), stored: stored, window: p.window, rank: p.rank, from: at, to: at, held: last, order: -1}
	return nil
}

func (r *Result) addPrevious(p *part) error {
	if !r.Previous || p.snapshot.Away != nil {
		return nil //nolint:nilerr // suspectStore judges a store that is away
	}
	for _, w := range r.windows.list {
		for i := range p.snapshot.Partitions {
			if err := r.searchBack(&p.snapshot.Partitions[i], w); err != nil {
				return err
			}
		}
	}
	return nil
}

// searchBack goes back through a partition's files, and skips those older than the samples already found for every series.
func (r *Result) searchBack(partition *coldindex.Partition, w *window) error {
	wanted := slices.DeleteFunc(slices.Clone(partition.Series), func(name coldindex.SeriesName) bool { return !r.wantsSeries(name) })
	oldestFound := func() (oldest int64) {
		oldest = math.MaxInt64
		for _, name := range wanted {
			oldest = min(oldest, r.lastBefore(seriesID{w.rank, name}))
		}
		return oldest
	}
	floor := oldestFound()
	for _, file := range slices.Backward(partition.Files) {
		if !r.liesBefore(&file.Extent, w, floor) {
			continue
		}
		from := &source{entry: file}
		if err := r.noteUnreadable(from, 0, r.offerFile(from, w)); err != nil {
			return err
		}
		floor = oldestFound()
	}
	return nil
}

// liesBefore reports whether an extent may have a sample between some time and the start of a window.
func (r *Result) liesBefore(extent *block.Extent, w *window, after int64) bool {
	span := r.placedSpan(extent)
	if r.Topic.ShotKeyed() && w.shot != "" && !extent.ByTime && len(extent.Bursts) == 0 && !extent.Shots.Has(w.shot) {
		return false
	}
	return span.Set && span.Last > after && span.First < w.start(false) && r.wantsSomeKey(extent)
}

func (r *Result) offerFile(from *source, w *window) error {
	schema, runs, err := r.files.contents(from)
	for _, run := range slices.Backward(runs) {
		if found, wanted := r.locate(schema, run.Series, run.First, run.Last); wanted {
			r.eachBefore(&found, w, func(p piece) {
				if err == nil {
					p.schema, p.file, p.run = schema, from, &run
					err = r.offerPrevious(&p, false)
				}
			})
		}
	}
	return err
}

// mayHavePrevious reports whether an unread extent may hold a sample that precedes a window and is later than the sample
// found so far.
func (r *Result) mayHavePrevious(extent *block.Extent) bool {
	return r.Previous && slices.ContainsFunc(r.windows.list, func(w *window) bool {
		oldest, keys := int64(math.MaxInt64), map[string]bool{}
		for id, found := range r.previous {
			if id.window == w.rank && extent.Keys.Has(id.name.Key()) {
				oldest, keys[id.name.Key()] = min(oldest, found.from), true
			}
		}
		if len(keys) == 0 || slices.ContainsFunc(extent.Keys.List, func(key string) bool { return r.keys.wants(key) && !keys[key] }) {
			oldest = math.MinInt64
		}
		return r.liesBefore(extent, w, oldest)
	})
}
