package shot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
)

// remembered is how many shots a machine's bookmark holds, for a start while Kafka is away.
const remembered = 1000

var noShots = NewTimeline(nil)

// ErrInvalid marks an announcement that makes no sense.
var ErrInvalid = errors.New("invalid shot")

// Registry holds the timeline of each machine. It is safe for concurrent use.
type Registry struct {
	Spool     *spool.Spool
	Bookmarks jsonfile.Folder
	// Changed, if set, is called with the moments that an announcement to this daemon has set.
	Changed func(machine string, change Shot)

	changing  sync.Mutex
	timelines sync.Map // by machine
}

// Timeline returns a machine's shots as they are known now.
func (r *Registry) Timeline(machine string) *Timeline {
	if timeline, ok := r.timelines.Load(machine); ok {
		return timeline.(*Timeline)
	}
	return noShots
}

func bookmarkOf(machine string) string { return "shots." + machine }

// Recall loads the shots that this daemon knew when it last ran.
func (r *Registry) Recall(machine string) error {
	var shots []Shot
	if err := r.Bookmarks.Load(bookmarkOf(machine), &shots); err != nil {
		return err
	}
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
	known := r.Timeline(machine).byID
	merged := known
	for _, heard := range shots {
		if s := merged[heard.ID].merge(heard); s != merged[heard.ID] {
			if !changed {
				merged, changed = make(map[string]Shot, len(known)+1), true
				maps.Copy(merged, known)
			}
			merged[s.ID] = s
		}
	}
	if changed {
		r.timelines.Store(machine, NewTimeline(merged))
	}
	return changed
}

func (r *Registry) remember(machine string) error {
	shots := slices.Clone(r.Timeline(machine).shots)
	slices.SortFunc(shots, func(a, b Shot) int { return cmp.Compare(b.announced(), a.announced()) })
	return r.Bookmarks.Save(bookmarkOf(machine), shots[:min(len(shots), remembered)])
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

// Repeat announces again each shot of which this daemon knows more than its topic does, after Kafka has lost records.
func (r *Registry) Repeat(ctx context.Context, topic *topology.Topic, inTopic []Shot) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	stored := TimelineOf(inTopic).byID
	var lacking []Shot
	for id, known := range r.Timeline(topic.Machine()).byID {
		if stored[id].merge(known) != stored[id] {
			lacking = append(lacking, known)
		}
	}
	return r.store(ctx, topic, lacking)
}
