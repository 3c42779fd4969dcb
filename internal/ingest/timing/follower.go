package timing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
)

const (
	// A number may be set this long after the start or the trigger that it belongs to.
	numberLag = time.Second
	// A moment that has waited this long for a number is a problem.
	patience    = 5 * time.Second
	mostWaiting = 16
)

// Follower turns the updates of a timing system into announcements. It is safe for concurrent use. A nil one does nothing.
type Follower struct {
	spec   *Spec
	feed   string
	intake *ingest.Intake

	mu     sync.Mutex
	number number
	// marking has, by moment, whether its signal now has one of the values that mark it.
	marking map[string]bool
	// waiting has the moments that could not be announced yet, in order, and failure why the first could not.
	waiting []moment
	failure error
	// garbled is why the latest update could not be read.
	garbled error
}

// number is the shot number that the timing system shows, and when that was set, or 0.
type number struct {
	ID string `json:"id"`
	At int64  `json:"at_ns"`
	// Old is set if the follower did not see it change.
	Old bool `json:"-"`
}

type moment struct {
	name  string
	at    int64
	old   bool
	heard time.Time
}

// NewFollower returns nil for a nil spec.
func NewFollower(spec *Spec, c ingest.FeedContext) *Follower {
	if spec == nil {
		return nil
	}
	return &Follower{spec: spec, feed: c.Name, intake: c.Intake, marking: map[string]bool{}}
}

func (f *Follower) bookmark() string { return "shot-number." + f.feed }

// Recall takes up the number that was last heard, for a source that need not repeat it to a client that returns.
func (f *Follower) Recall() {
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.garbled = f.intake.Bookmarks.Load(f.bookmark(), &f.number)
}

// Lose says that a source is away. If that has the number, moments wait until it is back.
func (f *Follower) Lose(from string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if from == f.spec.Number.From {
		f.number = number{}
	}
}

// Hear takes an update, and returns once what it tells is announced, or waits for a number.
func (f *Follower) Hear(ctx context.Context, u Update) {
	f.mu.Lock()
	defer f.mu.Unlock()
	members, err := u.members()
	if f.garbled = err; err != nil {
		return
	} else if !u.Old {
		u.At = cmp.Or(u.At, u.Arrival)
	}
	if id, told := f.spec.Number.valueOf(&u, members); told && id != "" && id != f.number.ID {
		f.number = number{id, u.At, u.Old}
		f.garbled = f.intake.Bookmarks.Save(f.bookmark(), f.number)
		if _, hasOwn := f.spec.Moments[topology.ShotStart]; !hasOwn {
			f.await(topology.ShotStart, &u)
		}
	}
	for _, name := range []string{topology.ShotStart, topology.ShotTrigger, topology.ShotEnd} {
		signal, given := f.spec.Moments[name]
		if value, told := signal.valueOf(&u, members); given && told {
			marks := slices.ContainsFunc(signal.Is, func(each string) bool { return strings.EqualFold(plain(each), value) })
			if len(signal.Is) == 0 || marks && (!f.marking[name] || u.Old) {
				f.await(name, &u)
			}
			f.marking[name] = marks
		}
	}
	f.settle(ctx)
}

// await queues a moment, unless its time would have to be made up.
func (f *Follower) await(name string, u *Update) {
	if u.At != 0 {
		f.waiting = append(f.waiting[max(len(f.waiting)+1-mostWaiting, 0):], moment{name, u.At, u.Old, time.Now()})
		slices.SortStableFunc(f.waiting, func(a, b moment) int { return cmp.Compare(a.at, b.at) })
	}
}

// Problem tries the waiting moments again, and returns what is wrong, or nil.
func (f *Follower) Problem(ctx context.Context) error {
	if f == nil {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.settle(ctx); len(f.waiting) > 0 && time.Since(f.waiting[0].heard) > patience {
		return fmt.Errorf("the %s at %s has no shot: %w", f.waiting[0].name, block.FormatTime(f.waiting[0].at), f.failure)
	}
	return f.garbled
}

func (f *Follower) settle(ctx context.Context) {
	for ; len(f.waiting) > 0; f.waiting = f.waiting[1:] {
		next := f.waiting[0]
		id, err := f.shotOf(&next)
		if err == nil && id != "" {
			var news shot.Announcement
			*map[string]**int64{topology.ShotStart: &news.Start, topology.ShotTrigger: &news.Trigger, topology.ShotEnd: &news.End}[next.name] = &next.at
			err = f.intake.Announce(ctx, f.spec.Topic, id, news)
		}
		if errors.Is(err, shot.ErrInvalid) {
			f.garbled = err
		} else if f.failure = err; err != nil {
			return
		}
	}
}

// shotOf returns the shot that lacks a moment, or "" if none does. It fails if that cannot be told yet. It may move an end that was missed.
func (f *Follower) shotOf(m *moment) (string, error) {
	if f.number.ID == "" {
		return "", fmt.Errorf("%s has given no number", f.spec.Number.From)
	}
	timeline := f.intake.Timeline(f.spec.Topic.Machine())
	open := timeline.Announced(timeline.At(m.at).Shot)
	numbered := timeline.Announced(f.number.ID)
	switch known := numbered.Moment(m.name); {
	case m.name == topology.ShotEnd && (open.ID == "" || open.End != nil && !open.End.Implied):
		return "", nil
	case m.name == topology.ShotEnd:
		// If the number moved on unseen, this may be the end of a later shot, whose samples are not this one's.
		if open.ID != f.number.ID && f.number.Old && open.Place() < f.number.At && f.number.At < m.at {
			m.at = f.number.At
		}
		return open.ID, nil
	case m.at < f.number.At-int64(numberLag): // it is from before this number
		if m.name == topology.ShotTrigger && open.Trigger == nil && m.old {
			return open.ID, nil
		} else if !m.old && (open.Moment(m.name) == nil || open.Moment(m.name).At != m.at) {
			slog.Error("a moment came under no number of its own, and its shot must be announced by hand", "feed", f.feed, "moment", m.name, "at", block.FormatTime(m.at))
		}
		return "", nil
	case known != nil && (known.At == m.at || m.old || m.name == topology.ShotTrigger && open.ID == numbered.ID): // a shot keeps its first trigger
		return "", nil
	case known != nil || numbered.End != nil && numbered.End.At <= m.at:
		return "", fmt.Errorf("%s still shows %.64s, which has been used", f.spec.Number.From, f.number.ID)
	}
	return f.number.ID, nil
}
