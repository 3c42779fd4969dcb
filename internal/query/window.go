package query

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"

	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/shot"
)

// lastShot stands for the shot that started last, unless a shot has that name.
const lastShot = "last"

// windowBytes is the memory of a window.
const windowBytes = 256

// window is what a query selects of one shot. A query that names no shot has one window, with no shot.
type window struct {
	shot string
	// rank is the window's place in the result.
	rank      int
	announced bool
	// span is the shot's own times, and zero the time that its t counts from. Either may be unknown.
	span block.Span
	zero *shot.Moment
	// bounds is the times that the query's From, To, T0 and T1 allow.
	bounds block.Span
	// hasSamples is set once the result has a sample in this window.
	hasSamples bool
}

// windows holds the windows of a query, indexed by shot and by time.
type windows struct {
	list   []*window
	byShot map[string]*window
	// byStart has the windows with a span, sorted by start. reach[i] is the latest end among byStart[:i+1].
	byStart []*window
	reach   []int64
}

func newWindows(q *Query, timeline *shot.Timeline) (windows, error) {
	ids, err := expandShots(q, timeline)
	if err != nil {
		return windows{}, err
	}
	if len(q.Shots) == 0 {
		ids = []string{""}
	}
	all := windows{byShot: map[string]*window{}}
	for rank, id := range ids {
		w, err := newWindow(q, timeline, id)
		if err != nil {
			return all, err
		}
		w.rank, all.byShot[id] = rank, w
		all.list = append(all.list, w)
		if w.span.Set {
			all.byStart = append(all.byStart, w)
		}
	}
	slices.SortFunc(all.byStart, func(a, b *window) int { return cmp.Compare(a.span.First, b.span.First) })
	furthest := int64(math.MinInt64)
	for _, w := range all.byStart {
		furthest = max(furthest, w.span.Last)
		all.reach = append(all.reach, furthest)
	}
	return all, nil
}

func newWindow(q *Query, timeline *shot.Timeline, id string) (*window, error) {
	announced, span, known := timeline.Find(id)
	w := &window{shot: id, announced: known, span: span.Times(), zero: announced.Zero()}
	if q.NeedsTrigger() && w.zero == nil {
		if !known {
			return nil, UnknownShot(q.Topic.Machine(), id, timeline)
		}
		return nil, fmt.Errorf("%w: shot %s has no trigger and no start to count from: announce one, or use from and to instead of t0 and t1", ErrInvalid, id)
	}
	w.bounds = q.Bounds(w.zero)
	return w, nil
}

// overlapping returns the windows of the shots that may share a time with a span.
func (all *windows) overlapping(span block.Span) []*window {
	from := sort.Search(len(all.reach), func(i int) bool { return all.reach[i] >= span.First })
	to := sort.Search(len(all.byStart), func(i int) bool { return all.byStart[i].span.First > span.Last })
	return all.byStart[from:max(from, to)]
}

// expandShots returns the ids that a query's shots stand for, each once and in the order asked for.
func expandShots(q *Query, timeline *shot.Timeline) ([]string, error) {
	var ids []string
	for _, asked := range q.Shots {
		first, last, isRange := strings.Cut(asked, "..")
		if _, _, known := timeline.Find(asked); known || !isRange && asked != lastShot {
			ids = append(ids, asked)
			continue
		}
		if !isRange {
			first, last = lastShot, lastShot
		}
		from, to := KnownID(first, timeline), KnownID(last, timeline)
		switch {
		case from == "" && to == "": // it may be a name that only samples give
			ids = append(ids, asked)
		case from == "" || to == "":
			return nil, fmt.Errorf("%w: both ends of the range %.256q must be announced shots of %s", ErrNotFound, asked, q.Topic.Machine())
		case timeline.Precedes(to, from):
			return nil, fmt.Errorf("%w: shot %s started after shot %s, so write the range the other way round", ErrInvalid, first, last)
		default:
			for each := range timeline.Forward(from) {
				if ids = append(ids, each.ID); each.ID == to {
					break
				}
			}
		}
		if len(ids) > 2*timeline.Len()+len(q.Shots) { // ranges that overlap
			ids = withoutRepeats(ids)
		}
	}
	return withoutRepeats(ids), nil
}

// KnownID returns the id of the announced shot that a name stands for, or "".
func KnownID(name string, timeline *shot.Timeline) string {
	s, _, known := timeline.Find(name)
	if !known && name == lastShot {
		return timeline.Last().ID
	}
	return s.ID
}

// UnknownShot returns the error for a shot that was never announced, and that no sample names.
func UnknownShot(machine, id string, timeline *shot.Timeline) error {
	const mostCompared = 2000
	var ids []string
	for known := range timeline.Backward("") {
		if ids = append(ids, known.ID); len(ids) == mostCompared {
			break
		}
	}
	return fmt.Errorf("%w: %s has no shot %.256q, and no selected sample names it%s", ErrNotFound, machine, id, suggest.Hint(id, ids))
}
