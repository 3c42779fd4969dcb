package mqttfeed

import (
	"maps"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/block"
)

// A broker queues messages for a client that is away, as part of its session. If it has lost the session, it has lost those too.

// continuity is what a feed must remember to say what a lost session has cost.
type continuity struct {
	// Heard is when the last message came, or when the session began.
	Heard int64 `json:"heard_ns"`
	// Topics has those that the feed has written to.
	Topics map[string]bool `json:"topics"`

	saved   time.Time
	changed bool
}

func (f *Feed) continuityBookmark() string { return "session." + f.name }

// loadContinuity comes before connecting, since only the first answer of a broker tells that it had lost the session.
func (f *Feed) loadContinuity() error {
	if f.continuity.Topics != nil {
		return nil
	}
	saved := continuity{Topics: map[string]bool{}}
	err := f.intake.Bookmarks.Load(f.continuityBookmark(), &saved)
	if err == nil {
		f.continuity = saved
	}
	return err
}

// checkSession records a gap if the feed has had a session, and the broker has none, or one that was never subscribed.
func (f *Feed) checkSession(kept bool) error {
	c := &f.continuity
	if kept && c.Heard != 0 && !f.unsubscribed.Load() {
		return nil
	}
	f.unsubscribed.Store(true)
	now := time.Now().UnixNano()
	if c.Heard != 0 {
		topics := maps.Clone(c.Topics)
		for _, each := range f.Subscriptions {
			topics[each.Topic] = true
		}
		if err := f.intake.NoteUnsent(f.name, slices.Collect(maps.Keys(topics)), block.Anywhere(min(c.Heard+1, now), now)); err != nil {
			return err
		}
	}
	c.Heard, c.changed = now, true
	return f.saveContinuity(0)
}

// heard notes a message that is in the batch.
func (f *Feed) heard(arrival time.Time) {
	f.continuity.Heard, f.continuity.changed = arrival.UnixNano(), true
	for topic := range f.batch.Topics() {
		if !f.continuity.Topics[topic.Name] {
			f.continuity.Topics[topic.Name], f.continuity.saved = true, time.Time{}
		}
	}
}

// saveContinuity saves any news, unless it did so within some time. After a crash, a gap so begins a little early.
func (f *Feed) saveContinuity(within time.Duration) error {
	c := &f.continuity
	if !c.changed || time.Since(c.saved) < within {
		return nil
	}
	err := f.intake.Bookmarks.Save(f.continuityBookmark(), c)
	c.saved, c.changed = time.Now(), err != nil
	return err
}
