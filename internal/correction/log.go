package correction

import (
	"cmp"
	"errors"
	"iter"
	"slices"
	"sort"
	"sync"

	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
)

// Log is a machine's corrections, in the order in which they were made. It is safe for concurrent use.
type Log struct {
	mu      sync.Mutex
	all     []*Correction
	byTopic map[string][]*Correction
	undone  map[ID]ID
	// retirements is by topic.
	retirements map[string][]*Correction
	// retired has the numbers of their files, by folder.
	retired sequence.Set
	plans   map[planName]*Plan
}

// planName tells apart the plans that are kept: for each topic, that of the usual read and that of the latest other one.
type planName struct {
	topic string
	usual bool
}

// Add appends a correction, whose id must be the next.
func (l *Log) Add(c *Correction) error {
	if change := &c.Change; change.Count() != 1 || change.Swap != nil && len(change.Swap) != 2 || change.Undo >= c.ID {
		return errors.New("it holds no change that this ingestd knows")
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byTopic == nil {
		l.byTopic, l.undone, l.retirements, l.plans = map[string][]*Correction{}, map[ID]ID{}, map[string][]*Correction{}, map[planName]*Plan{}
	}
	l.all, l.byTopic[c.Topic] = append(l.all, c), append(l.byTopic[c.Topic], c)
	if c.Change.Undo != 0 {
		l.undone[c.Change.Undo] = c.ID
	} else if c.Change.Retire != nil {
		l.retirements[c.Topic] = append(l.retirements[c.Topic], c)
		retired := sequence.Set{} // callers hold the old one
		retired.Include(l.retired)
		retired.Include(c.Change.Retire.Files)
		l.retired = retired
	}
	return nil
}

// Reset empties the log.
func (l *Log) Reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.all, l.byTopic, l.undone, l.retirements, l.retired, l.plans = nil, nil, nil, nil, nil, nil
}

// All returns every correction. The caller must not change the slice.
func (l *Log) All() []*Correction {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clip(l.all)
}

// Listed yields every correction as the routes show it.
func (l *Log) Listed() iter.Seq[Listed] {
	return func(yield func(Listed) bool) {
		for _, c := range l.All() {
			listed := c.Listed()
			if listed.UndoneBy = l.UndoneBy(c.ID); !yield(listed) {
				return
			}
		}
	}
}

// UndoneBy returns the correction that took another back, or 0.
func (l *Log) UndoneBy(id ID) ID {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.undone[id]
}

// Of returns the corrections of a topic under any of some names, in order. The caller must not change the slice.
func (l *Log) Of(names []string) []*Correction {
	l.mu.Lock()
	defer l.mu.Unlock()
	return gather(l.byTopic, names)
}

// Retirements is Of for those that deleted files.
func (l *Log) Retirements(names []string) []*Correction {
	l.mu.Lock()
	defer l.mu.Unlock()
	return gather(l.retirements, names)
}

// Retired returns the numbers of the files that were deleted on purpose, by folder. The caller must not change them.
func (l *Log) Retired() sequence.Set {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.retired
}

func gather(byTopic map[string][]*Correction, names []string) (found []*Correction) {
	for _, name := range names {
		if more := byTopic[name]; len(found) == 0 {
			found = slices.Clip(more)
		} else if len(more) > 0 {
			found = slices.SortedFunc(slices.Values(slices.Concat(found, more)), func(a, b *Correction) int { return cmp.Compare(a.ID, b.ID) })
		}
	}
	return found
}

// View says which corrections a read applies. The zero value is all of them.
type View struct {
	// AsOf leaves out those that were made after it.
	AsOf *int64
	// AsRecorded leaves out all, and gives each series in its first version.
	AsRecorded bool
}

// Plan returns a topic's corrections, ready to be applied. Names has all that the topic has had. The plan is nil if there are none.
func (l *Log) Plan(topic *topology.Topic, names []string, view View, timeline *shot.Timeline) *Plan {
	l.mu.Lock()
	defer l.mu.Unlock()
	made := gather(l.byTopic, names)
	if view.AsOf != nil {
		made = made[:sort.Search(len(made), func(i int) bool { return made[i].At > *view.AsOf })]
	}
	if len(made) == 0 {
		return nil
	}
	name, basis := planName{topic.Name, view == View{}}, basis{len(made), made[len(made)-1], view.AsRecorded, topic.ShotKeyed(), timeline}
	if known := l.plans[name]; known == nil || known.basis != basis {
		l.plans[name] = newPlan(basis, made)
	}
	return l.plans[name]
}
