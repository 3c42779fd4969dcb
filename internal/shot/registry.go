package shot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
)

// A machine's bookmarks hold its latest shots, for a start while Kafka is away.
// The short one has the changes since the long one was written, so that an announcement has little to write.
const longBookmark, shortBookmark = 1000, 32

// ErrInvalid marks an announcement that makes no sense.
var ErrInvalid = errors.New("invalid shot")

// Registry holds the timeline of each machine. It is safe for concurrent use.
type Registry struct {
	Spool     *spool.Spool
	Bookmarks jsonfile.Folder
	// Changed, if set, is called with the moments that an announcement to this daemon has set.
	Changed func(machine string, change Shot)

	Memory *memory.Budget

	timelines sync.Map // by machine
	changing  sync.Mutex
	machines  map[string]*changes
}

// changes is what has happened to a machine's shots.
type changes struct {
	// untaken has the shots that changed since TakeChanged was called.
	untaken map[string]bool
	// unsaved has those that changed since the long bookmark was written. It is nil until this run has done that.
	unsaved map[string]bool
	hold    *memory.Hold
}

// Timeline returns a machine's shots as they are known now.
func (r *Registry) Timeline(machine string) *Timeline {
	if timeline, ok := r.timelines.Load(machine); ok {
		return timeline.(*Timeline)
	}
	return noShots
}

func longBookmarkOf(machine string) string  { return "shots." + machine }
func shortBookmarkOf(machine string) string { return "latest-shots." + machine }

// Recall loads the shots that this daemon knew when it last ran.
func (r *Registry) Recall(machine string) error {
	var shots, latest []Shot
	if err := errors.Join(r.Bookmarks.Load(longBookmarkOf(machine), &shots), r.Bookmarks.Load(shortBookmarkOf(machine), &latest)); err != nil {
		return err
	}
	shots = append(shots, latest...)
	r.changing.Lock()
	defer r.changing.Unlock()
	r.merge(machine, shots)
	return nil
}

// Learn takes in shots from Kafka or from the cold store.
func (r *Registry) Learn(machine string, shots []Shot) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	if !r.merge(machine, shots) {
		return nil
	}
	return r.remember(machine)
}

func (r *Registry) merge(machine string, shots []Shot) (changed bool) {
	timeline, ids := r.Timeline(machine).with(shots)
	if len(ids) == 0 {
		return false
	}
	r.timelines.Store(machine, timeline)
	if r.machines == nil {
		r.machines = map[string]*changes{}
	}
	if r.machines[machine] == nil {
		r.machines[machine] = &changes{untaken: map[string]bool{}, hold: r.Memory.Lasting(memory.Index)}
	}
	c := r.machines[machine]
	for _, id := range ids {
		if c.untaken[id] = true; c.unsaved != nil {
			c.unsaved[id] = true
		}
	}
	c.hold.Resize(entryBytes * int64(timeline.Len()))
	return true
}

// TakeChanged returns the shots of a machine that have changed since it was last called.
func (r *Registry) TakeChanged(machine string) (ids map[string]bool) {
	r.changing.Lock()
	defer r.changing.Unlock()
	if c := r.machines[machine]; c != nil && len(c.untaken) > 0 {
		ids, c.untaken = c.untaken, map[string]bool{}
	}
	return ids
}

func (r *Registry) remember(machine string) error {
	timeline, c := r.Timeline(machine), r.machines[machine]
	if c.unsaved != nil && len(c.unsaved) <= shortBookmark {
		var shots []Shot
		for id := range c.unsaved {
			shots = append(shots, timeline.Announced(id))
		}
		return r.Bookmarks.Save(shortBookmarkOf(machine), shots)
	}
	err := r.Bookmarks.Save(longBookmarkOf(machine), timeline.lastAnnounced(longBookmark))
	if err == nil {
		c.unsaved = map[string]bool{}
	}
	return err
}

// Announce durably records an announcement in a machine's shots topic. Starting a shot ends the open one.
func (r *Registry) Announce(ctx context.Context, topic *topology.Topic, id string, news Announcement) error {
	if id == "" || len(id) > topology.MaxTextBytes || !utf8.ValidString(id) {
		return fmt.Errorf("%w: an id must be UTF-8 text of 1 to %d bytes", ErrInvalid, topology.MaxTextBytes)
	}
	if cmp.Or(news.Start, news.Trigger, news.End) == nil {
		return fmt.Errorf("%w: give at least one of start, trigger and end", ErrInvalid)
	}
	r.changing.Lock()
	defer r.changing.Unlock()
	changes, err := r.Timeline(topic.Machine()).changes(id, news, time.Now().UnixNano())
	if err != nil || len(changes) == 0 {
		return err
	}
	if err := r.store(ctx, topic, changes); err != nil {
		return err
	}
	r.merge(topic.Machine(), changes)
	for i := 0; r.Changed != nil && i < len(changes); i++ {
		r.Changed(topic.Machine(), changes[i])
	}
	return r.remember(topic.Machine())
}

func (r *Registry) store(ctx context.Context, topic *topology.Topic, shots []Shot) error {
	batch := &spool.Batch{Log: r.Spool.Log(topic.Name)}
	for _, s := range shots {
		update := s.update(topic)
		if err := batch.Add(update.Draft(topic, update.JSON())); err != nil {
			return err
		}
	}
	if err := r.Spool.Append(batch); err != nil {
		return err
	}
	// The announcement will be published whether or not the caller waits, so it must take effect here too.
	return batch.Log.WaitSynced(context.WithoutCancel(ctx), batch.Log.Written())
}

// Repeat announces some known shots again, after Kafka has lost records.
func (r *Registry) Repeat(ctx context.Context, topic *topology.Topic, ids []string) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	var shots []Shot
	for _, id := range ids {
		shots = append(shots, r.Timeline(topic.Machine()).Announced(id))
	}
	return r.store(ctx, topic, shots)
}
