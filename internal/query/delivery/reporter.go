package delivery

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/ingestd/ingestd/internal/archive/notes"
	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/base/metrics"
	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
)

const (
	// longestWait is how long a report waits for a shot to settle.
	longestWait = 2 * time.Second
	// stillOpen stands for the time to settle of a shot that has not ended.
	stillOpen time.Duration = math.MaxInt64
)

// Reporter judges shots. It is safe for concurrent use.
type Reporter struct {
	// Tally and Shots are those of a query.Engine.
	Tally     func(ctx context.Context, q query.Query, byFeed bool) ([]*query.Tally, query.Doubts, error)
	Shots     func(ctx context.Context, machine string) (*shot.Timeline, error)
	Topology  func() *topology.Topology
	Notes     *notes.Book
	Bookmarks jsonfile.Folder
	Metrics   *metrics.Metrics
	// Accepted counts the samples that the daemon has taken, and the corrections that it knows.
	Accepted func() int64
	// Settling is how long after a shot's end its last samples may still be on their way.
	Settling time.Duration

	surveying sync.Mutex
	mu        sync.Mutex
	last      map[string]*judged // by machine
}

// Visible says which topics a caller may read.
type Visible func(*topology.Topic) bool

func everything(*topology.Topic) bool { return true }

// topicsOf returns the topics that a machine's shots have samples in.
func (r *Reporter) topicsOf(machine string) (topics []*topology.Topic) {
	for _, topic := range r.Topology().Topics() {
		if topic.Fed() && topic.Tiered() && topic.Machine() == machine {
			topics = append(topics, topic)
		}
	}
	return topics
}

// Report judges a shot, or the latest one for "last". If that has only just ended and lacks something, it waits a moment for that.
func (r *Reporter) Report(ctx context.Context, machine, id string, visible Visible) (*Report, error) {
	j, err := r.judge(ctx, machine, id, visible)
	if err == nil && j.awaited && j.unsettled <= longestWait && sleep.For(ctx, j.unsettled) {
		j, err = r.judge(ctx, machine, j.ID, visible)
	}
	if err != nil {
		return nil, err
	}
	if j.endedLast {
		r.cached(machine, j.ID)
		r.remember(machine, j)
	}
	return &j.Report, nil
}

// unsettledFor returns how long the samples of a shot may still take to arrive.
func unsettledFor(s shot.Shot, window shot.Span, settling time.Duration) time.Duration {
	end, now := window.To, time.Now().UnixNano()
	switch {
	case s.Zero() == nil:
		return 0
	case end > now:
		return stillOpen
	case end < now-int64(settling):
		return 0
	}
	return settling - time.Duration(now-end)
}

func (r *Reporter) judge(ctx context.Context, machine, id string, visible Visible) (*judgement, error) {
	timeline, olderShots := r.Shots(ctx, machine)
	if _, _, known := timeline.Find(id); !known && id == "last" && timeline.Len() > 0 {
		id = timeline.Last().ID
	}
	announced, window, known := timeline.Find(id)
	announced.ID = id
	j := newJudgement(announced, window, r.Settling)
	j.endedLast = id == lastEnded(timeline)
	var earlier []shot.Shot
	var surveyErr error
	if known {
		earlier = shotsBefore(timeline, id)
	}
	if len(earlier) == lookBack {
		surveyErr = r.survey(ctx, machine, timeline, earlier[0].ID)
	}
	if surveyErr != nil && !errors.Is(surveyErr, errNotSurveyed) {
		return nil, surveyErr
	}
	allKnown := surveyErr == nil && (olderShots == nil || len(earlier) == lookBack)
	var counted []*topicCount
	for _, topic := range r.topicsOf(machine) {
		if !visible(topic) {
			j.HiddenTopics = append(j.HiddenTopics, topic.Name)
			continue
		}
		count, err := r.count(ctx, topic, timeline, id, earlier)
		if err != nil {
			return nil, err
		}
		counted, allKnown = append(counted, count), allKnown && count.allKnown
		j.Corrections = append(j.Corrections, count.Corrections...)
	}
	slices.Sort(j.Corrections)
	if !allKnown {
		j.cannotSee(errNotSurveyed.Error())
	}
	j.weigh(readExpectations(r.Notes, r.Topology(), machine), counted)
	if !known && len(j.Series) == 0 && j.unseen == "" {
		return nil, query.UnknownShot(machine, id, timeline)
	}
	return j, nil
}

// shotsBefore returns the few shots before a known one, earliest first.
func shotsBefore(timeline *shot.Timeline, id string) (shots []shot.Shot) {
	for s := range timeline.Backward(id) {
		if shots = append(shots, s); len(shots) > lookBack {
			break
		}
	}
	slices.Reverse(shots)
	return shots[:len(shots)-1]
}

// topicCount is what one topic has in a shot, and had in the shots before.
type topicCount struct {
	topic   *topology.Topic
	tallies []*query.Tally
	query.Doubts
	earlier  []showing
	allKnown bool
}

func (r *Reporter) count(ctx context.Context, topic *topology.Topic, timeline *shot.Timeline, id string, earlier []shot.Shot) (c *topicCount, err error) {
	c = &topicCount{topic: topic}
	if c.tallies, c.Doubts, err = r.tally(ctx, topic, []string{id}); err != nil {
		return nil, err
	}
	c.earlier, c.allKnown, err = r.showings(ctx, topic, timeline, earlier)
	return c, err
}

// MarkGone notes that a machine's later shots do not expect a feed or some series, until those come back.
// It returns what the latest shot says of them, and refuses a name that matches none of that shot's faults.
func (r *Reporter) MarkGone(ctx context.Context, gone Gone, by, why string, may Visible) ([]Fault, error) {
	if gone.Feed == "" && gone.Topic == "" {
		return nil, fmt.Errorf("%w: name the feed or the topic of what is gone", query.ErrInvalid)
	}
	j, err := r.judge(ctx, gone.Machine, "last", may)
	if err != nil {
		return nil, err
	}
	if gone.Topic == "" && len(j.HiddenTopics) > 0 {
		return nil, fmt.Errorf("%w: the feed may deliver to topics that are not yours, so name the topic too", query.ErrInvalid)
	}
	var matched []Fault
	for _, each := range j.absent {
		if gone.matches(each.Feed, each.id) {
			matched = append(matched, each.Fault)
		}
	}
	if len(matched) == 0 {
		return nil, fmt.Errorf("%w: nothing of that name is missing from shot %s, the latest of %s: see `ingestd shot show %[3]s last`", query.ErrNotFound, j.ID, gone.Machine)
	}
	if err := r.Notes.Add(notes.New(notes.Gone, time.Now().UnixNano(), by, why, gone)); err != nil {
		return nil, err
	}
	_ = r.Notes.Exchange(ctx) // the daemon tries again, and reports what goes wrong
	return matched, nil
}
