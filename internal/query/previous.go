package query

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/ingestd/ingestd/internal/archive/coldfile"
	"github.com/ingestd/ingestd/internal/archive/coldindex"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

const (
	// orderOfPrevious puts a previous sample before any other.
	orderOfPrevious = -1
	// previousBytes is the memory of a previous sample, beside its fields.
	previousBytes = 1 << 10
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
	found := &piece{series: p.series, stored: stored, window: p.window, rank: p.rank, from: at, to: at, held: last, order: orderOfPrevious, applied: p.applied}
	pinned := previousBytes + int64(last.Size())
	if last.Size() > topology.OrdinarySampleBytes {
		pinned, err = previousBytes, r.spillPiece(found, last)
	}
	if r.previous[id] == nil {
		err = cmp.Or(err, r.pin(pinned))
	}
	r.previous[id] = found
	return err
}

// choosePrevious adds the samples that have been found to the result.
func (r *Result) choosePrevious() error {
	for _, p := range r.previous {
		if p.held != nil {
			if err := r.spillPiece(p, p.held); err != nil {
				return err
			}
		}
		if err := r.choose(p); err != nil {
			return err
		}
	}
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
	floor := r.oldestPrevious(partition, w)
	promising := func(extent *block.Extent) bool {
		return r.liesBefore(extent, w, floor) && r.mayImprove(extent, partition, w)
	}
	for entry := range partition.TouchingBackward(promising) {
		if err := r.visitFile(entry, 0, func(f *visitedFile) error { return r.offerFile(f, w) }); err != nil {
			return err
		}
		floor = r.oldestPrevious(partition, w)
	}
	return partition.SeriesErr()
}

// mayImprove is false if an extent's own keys all have later samples already. Without it, one series that began late or died
// early would have each window visit every file.
func (r *Result) mayImprove(extent *block.Extent, partition *coldindex.Partition, w *window) bool {
	if extent.Keys.Many || len(extent.Keys.List) == 0 || r.Topic.ShotKeyed() || extent.Keys.Any(r.isSwappedIn) {
		return true
	}
	last := r.placedSpan(extent).Last
	for _, key := range extent.Keys.List {
		for name := range partition.SeriesOf(key) {
			if _, wanted := r.rankLabels(name.Label); wanted && r.keys.wants(key) && r.lastBefore(seriesID{w.rank, name}) < last {
				return true
			}
		}
	}
	return false
}

// oldestPrevious returns the time before which no sample of a partition's wanted series can be the previous one.
func (r *Result) oldestPrevious(partition *coldindex.Partition, w *window) int64 {
	oldest := int64(math.MaxInt64)
	for name := range r.wantedSeries(partition) {
		for shown := range r.namesOf(name) {
			if oldest = min(oldest, r.lastBefore(seriesID{w.rank, shown})); oldest == math.MinInt64 {
				return oldest
			}
		}
	}
	return oldest
}

// namesOf yields the names that the samples of a stored series may have in the result.
func (r *Result) namesOf(name coldindex.SeriesName) iter.Seq[coldindex.SeriesName] {
	return func(yield func(coldindex.SeriesName) bool) {
		if r.origins != nil && r.Topic.ShotKeyed() {
			yield("") // any key at all, so also one of which no sample has been found
			return
		} else if !r.isSwappedIn(name.Key()) {
			yield(name)
			return
		}
		for key := range r.origins.Keys {
			if r.keys.wants(key) && !yield(name.WithKey(key)) {
				return
			}
		}
	}
}

// liesBefore reports whether an extent may have a sample between some time and the start of a window.
func (r *Result) liesBefore(extent *block.Extent, w *window, after int64) bool {
	span := r.placedSpan(extent)
	if r.Topic.ShotKeyed() && r.origins == nil && w.shot != "" && !extent.ByTime && len(extent.Bursts) == 0 && !extent.Shots.Has(w.shot) {
		return false
	}
	return span.Set && span.Last > after && span.First < w.start(false) && r.wantsSomeKey(extent)
}

func (r *Result) offerFile(f *visitedFile, w *window) error {
	return r.eachRun(f, true, func(found *stored, run *coldfile.Run) (err error) {
		r.eachBefore(found, w, func(p piece) {
			if p.run = runIn(f.source, run); err == nil {
				err = r.offerPrevious(&p, false)
			}
		})
		return err
	})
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
		if len(keys) == 0 || extent.Keys.Any(r.isSwappedIn) || slices.ContainsFunc(extent.Keys.List, func(key string) bool { return r.keys.wants(key) && !keys[key] }) {
			oldest = math.MinInt64
		}
		return r.liesBefore(extent, w, oldest)
	})
}
