package timing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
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

var momentNames = []string{topology.ShotStart, topology.ShotTrigger, topology.ShotEnd}

// Follower turns the updates of a timing system into announcements. It is safe for concurrent use. A nil one does nothing.
type Follower struct {
	spec   *Spec
	feed   string
	intake *ingest.Intake

	mu     sync.Mutex
	number number
	// marking has, by moment, whether its signal now has one of the values that mark it.
	marking map[string]bool
	// counts has, by moment, the last value of a signal whose every update marks it.
	counts map[string]string
	// latest is the time of the latest update that was no present value.
	latest int64
	// waiting has the moments that could not be announced yet, in order, and failure why the first could not.
	waiting []moment
	failure error
	// garbled is why the latest update could not be read.
	garbled error
	// invalid has the sources that say so of their own values.
	invalid map[string]bool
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
	f := &Follower{spec: spec, feed: c.Name, intake: c.Intake, marking: map[string]bool{}, counts: map[string]string{}, invalid: map[string]bool{}}
	f.garbled = f.intake.Bookmarks.Load(f.countsBookmark(), &f.counts)
	return f
}

func (f *Follower) bookmark() string       { return "shot-number." + f.feed }
func (f *Follower) countsBookmark() string { return "shot-counts." + f.feed }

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

// Doubt says that a source calls its own value invalid. That is a problem until it is heard again.
func (f *Follower) Doubt(from string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.invalid[from] = true
}

// Unset says that a source has had no value yet, so that its first is known to be new whenever it is heard.
func (f *Follower) Unset(from string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for name, signal := range f.spec.Moments {
		if signal.From == from && len(signal.Is) == 0 {
			f.count(name, "", true)
		}
	}
}

// Hear takes an update, and returns once what it tells is announced, or waits for a number.
func (f *Follower) Hear(ctx context.Context, u Update) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.invalid, u.From)
	members, err := u.members()
	if f.garbled = err; err != nil {
		return
	} else if !u.Old {
		u.At = cmp.Or(u.At, u.Arrival)
		f.latest = max(f.latest, u.At)
	}
	id, told := f.spec.Number.valueOf(&u, members)
	renumbered := told && id != "" && id != f.number.ID
	if renumbered {
		f.renumber(id, u)
	}
	for _, name := range momentNames {
		signal, given := f.spec.Moments[name]
		value, told := signal.valueOf(&u, members)
		if !given || !told {
			continue
		}
		marks := slices.ContainsFunc(signal.Is, func(each string) bool { return strings.EqualFold(plain(each), value) })
		if len(signal.Is) == 0 && f.count(name, value, u.Old) || marks && (!f.marking[name] || u.Old || renumbered) {
			f.await(name, &u)
		}
		f.marking[name] = marks
	}
	f.settle(ctx)
}

func (f *Follower) renumber(id string, u Update) {
	f.number = number{id, u.At, u.Old}
	f.garbled = f.intake.Bookmarks.Save(f.bookmark(), f.number)
	if _, hasOwn := f.spec.Moments[topology.ShotStart]; hasOwn {
		return
	}
	for _, m := range f.waiting { // a shot starts no later than the trigger that came just before its number
		if m.name == topology.ShotTrigger && m.at >= f.number.At-int64(numberLag) {
			u.At = min(u.At, m.at)
		}
	}
	f.await(topology.ShotStart, &u)
}

// count reports whether an update of a signal without values of its own marks its moment. An IOC that boots gives its
// records new times, so a present value does only if it has moved on from the last one that was heard.
func (f *Follower) count(name, value string, old bool) bool {
	last, known := f.counts[name]
	if known && value == last {
		return !old
	}
	f.counts[name] = value
	f.garbled = cmp.Or(f.garbled, f.intake.Bookmarks.Save(f.countsBookmark(), f.counts))
	now, nowErr := strconv.ParseFloat(value, 64)
	before, beforeErr := strconv.ParseFloat(last, 64)
	wasReset := value == "" || value == "0" || nowErr == nil && beforeErr == nil && now < before
	return !old || known && !wasReset
}

// await queues a moment, unless its time would have to be made up.
func (f *Follower) await(name string, u *Update) {
	if u.At != 0 {
		f.waiting = append(f.waiting[max(len(f.waiting)+1-mostWaiting, 0):], moment{name, u.At, u.Old, time.Now()})
		slices.SortStableFunc(f.waiting, func(a, b moment) int {
			return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(slices.Index(momentNames, a.name), slices.Index(momentNames, b.name)))
		})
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
	} else if len(f.invalid) > 0 {
		return fmt.Errorf("%s is in an INVALID alarm, so what it tells of shots is passed over", slices.Sorted(maps.Keys(f.invalid))[0])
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

// mayYetBeNumbered reports whether a further trigger may be the first of a shot whose number is yet to be set.
func (f *Follower) mayYetBeNumbered(m *moment) bool {
	ended := slices.ContainsFunc(f.waiting, func(later moment) bool { return later.name == topology.ShotEnd })
	return !ended && time.Since(m.heard) < 2*numberLag && f.latest-m.at <= int64(numberLag)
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
	case known != nil && (known.At == m.at || m.old):
		return "", nil
	case known != nil && m.name == topology.ShotTrigger && open.ID == numbered.ID: // a shot keeps its first trigger
		if f.mayYetBeNumbered(m) {
			return "", errors.New("its number may be about to come")
		}
		return "", nil
	case known != nil || numbered.End != nil && numbered.End.At <= m.at:
		return "", fmt.Errorf("%s still shows %.64s, which has been used", f.spec.Number.From, f.number.ID)
	}
	return f.number.ID, nil
}
