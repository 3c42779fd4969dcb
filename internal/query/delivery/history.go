package delivery

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/ingestd/ingestd/internal/archive/loss"
	"github.com/ingestd/ingestd/internal/archive/notes"
	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
)

const (
	// lookBack is how many earlier shots a report counts. Of those before them, notes remember which series they had.
	lookBack = 8
	// mostSurveyed is how many of those older shots one report looks through, if none has before.
	mostSurveyed = 256
	// surveyor stands for the daemon in such notes, so that two daemons make the same note.
	surveyor = "delivery"
)

// errNotSurveyed says that some older shots have not been looked through yet.
var errNotSurveyed = errors.New("the series of the earlier shots are not all known yet, so one that has died may go unnoticed")

// timeOf returns the moment by which a shot is set against the notes.
func timeOf(s shot.Shot) int64 {
	if s.Zero() != nil {
		return s.Zero().At
	}
	return s.End.At
}

func idsOf(shots []shot.Shot) (ids []string) {
	for _, s := range shots {
		ids = append(ids, s.ID)
	}
	return ids
}

// tally counts a topic's samples in some shots. A shot that is unknown has none.
func (r *Reporter) tally(ctx context.Context, topic *topology.Topic, ids []string) ([]*query.Tally, query.Doubts, error) {
	tallies, doubts, err := r.Tally(ctx, query.Query{Topic: topic, Shots: ids, AllowPartial: true}, true)
	if errors.Is(err, query.ErrNotFound) {
		return nil, doubts, nil
	}
	// A name that no shot has may have been read as a range.
	return slices.DeleteFunc(tallies, func(t *query.Tally) bool { return !slices.Contains(ids, t.Shot) }), doubts, err
}

// showing is what one series had in one earlier shot.
type showing struct {
	sighting
	// span is the time that its samples cover, and length is that of the shot.
	span, length float64
}

// showings returns what a topic of measurements had in some shots, earliest first. They are not complete while some samples are out of reach.
func (r *Reporter) showings(ctx context.Context, topic *topology.Topic, timeline *shot.Timeline, shots []shot.Shot) (found []showing, complete bool, err error) {
	if len(shots) == 0 || topic.Class != topology.Measurement {
		return nil, true, nil
	}
	tallies, doubts, err := r.tally(ctx, topic, idsOf(shots))
	if half := len(shots) / 2; errors.Is(err, query.ErrTooMany) && half > 0 {
		found, complete, err = r.showings(ctx, topic, timeline, shots[:half])
		rest, restComplete, restErr := r.showings(ctx, topic, timeline, shots[half:])
		return append(found, rest...), complete && restComplete, cmp.Or(err, restErr)
	}
	byShot := map[string][]*query.Tally{}
	for _, t := range tallies {
		byShot[t.Shot] = append(byShot[t.Shot], t)
	}
	for _, s := range shots {
		_, window, _ := timeline.Find(s.ID)
		places := map[seriesID]int{}
		for _, t := range byShot[s.ID] {
			id := idOf(topic, t.Name)
			if _, known := places[id]; !known { // several feeds or units add up
				places[id] = len(found)
				found = append(found, showing{sighting: sighting{id, t.Feed, s.ID, timeOf(s), 0}, length: lengthOf(window)})
			}
			each := &found[places[id]]
			each.count += t.Count
			each.span = max(each.span, (float64(t.Last)-float64(t.First))*float64(t.Count)/float64(max(t.Count-1, 1)))
		}
	}
	return found, !slices.ContainsFunc(doubts.Lacks, func(l loss.Lack) bool { return l.Cause == loss.Pending }), err
}

// lengthOf returns that of a shot's window, or 0 if it has no end.
func lengthOf(window shot.Span) float64 {
	if window.To == math.MaxInt64 {
		return 0
	}
	return float64(window.To) - float64(window.From)
}

// surveyed is how far a machine's shots have been looked through for new series.
type surveyed struct {
	// Through is the start of the last such shot.
	Through int64 `json:"through_ns"`
}

// survey makes a note of each series that is new in one of the shots before another, so that no report has to count those shots again.
func (r *Reporter) survey(ctx context.Context, machine string, timeline *shot.Timeline, before string) error {
	r.surveying.Lock()
	defer r.surveying.Unlock()
	bookmark, progress := "surveyed."+machine, surveyed{math.MinInt64}
	if err := r.Bookmarks.Load(bookmark, &progress); err != nil {
		return err
	}
	var left []shot.Shot
	for s := range timeline.After(progress.Through) {
		if len(left) > mostSurveyed || !timeline.Precedes(s.ID, before) {
			break
		}
		left = append(left, s)
	}
	now := left[:min(len(left), mostSurveyed)]
	if len(now) == 0 {
		return nil
	}
	byShot := map[string][]sighting{}
	for _, topic := range r.topicsOf(machine) {
		found, complete, err := r.showings(ctx, topic, timeline, now)
		if err != nil {
			return err
		}
		if !complete {
			return errNotSurveyed
		}
		for _, each := range found {
			byShot[each.shot] = append(byShot[each.shot], each.sighting)
		}
	}
	expected := readExpectations(r.Notes, r.Topology(), machine)
	for _, s := range now {
		known := expected.seenBy(timeOf(s), nil)
		fresh := slices.DeleteFunc(byShot[s.ID], func(each sighting) bool { return known[each.seriesID].shot != "" })
		if len(fresh) == 0 {
			continue
		}
		if err := r.Notes.Add(notes.New(notes.Expected, timeOf(s), surveyor, "", expectedBody{Shot: s.ID, Seen: fresh})); err != nil {
			return err
		}
		expected.sightings = append(expected.sightings, fresh...)
	}
	if err := r.Bookmarks.Save(bookmark, surveyed{now[len(now)-1].Place()}); err != nil {
		return err
	}
	if len(now) < len(left) {
		return errNotSurveyed
	}
	return nil
}
