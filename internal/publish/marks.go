package publish

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
)

// marksPerGrace sets how far apart the kept marks are, and so how much is read again after a lost tail.
const marksPerGrace = 16

// mark says that the log up to a position was in Kafka once each partition had its tail. It never changes.
type mark struct {
	Position spool.Position         `json:"position"`
	Time     time.Time              `json:"time"`
	Tails    map[int32]record.Place `json:"tails,omitempty"`
}

func (m mark) holds(ctx context.Context, cluster *kafka.Cluster, partitions []kafka.Partition) (bool, error) {
	for index, tail := range m.Tails {
		if index < 0 || int(index) >= len(partitions) {
			return false, nil
		}
		if held, err := tail.Holds(ctx, cluster, &partitions[index]); err != nil || !held {
			return false, err
		}
	}
	return true, nil
}

// routing is how many partitions entries are spread over. An entry for a partition
// beyond that is folded into one that exists. Since tiering knows numbers by
// partition, the count cannot shrink, nor grow once an entry is folded, while
// the log keeps anything that might be sent again.
type routing struct {
	Partitions int  `json:"partitions"`
	Folded     bool `json:"folded,omitempty"`
}

// note is what the spool's checkpoint holds for the publisher.
type note struct {
	routing
	Marks []mark `json:"marks"`
}

// marks is the publisher's checkpoint: a few marks across the grace period, the last at the confirmed position.
type marks struct {
	log     *spool.Log
	routing routing
	mu      sync.Mutex
	list    []mark
}

func loadMarks(log *spool.Log) *marks {
	var saved note
	if err := json.Unmarshal(log.Note(), &saved); err != nil || len(saved.Marks) == 0 {
		saved = note{Marks: []mark{{Position: log.Confirmed(), Time: time.Now()}}}
	}
	return &marks{log: log, routing: saved.routing, list: saved.Marks}
}

func (m *marks) route(r routing) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.routing = r
	m.setLocked(m.list)
}

func (m *marks) all() []mark {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.list)
}

func (m *marks) head() mark {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.list[len(m.list)-1]
}

// advance confirms the log up to a new head.
func (m *marks) advance(head mark, grace time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	list := m.list
	if last := len(list) - 1; last > 0 && list[last].Time.Sub(list[last-1].Time) < grace/marksPerGrace {
		list = list[:last]
	}
	m.setLocked(append(list, head))
}

// expire forgets the marks up to a verified position that are past their grace, and returns the position before which nothing is needed.
func (m *marks) expire(grace time.Duration, verified spool.Position) spool.Position {
	m.mu.Lock()
	defer m.mu.Unlock()
	young := slices.IndexFunc(m.list, func(each mark) bool { return time.Since(each.Time) < grace || each.Position > verified })
	if young < 0 {
		young = len(m.list)
	}
	if young == 0 {
		return 0
	} else if young > 1 {
		m.setLocked(m.list[young-1:])
	}
	return m.list[0].Position
}

func (m *marks) set(list []mark) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.setLocked(list)
}

func (m *marks) setLocked(list []mark) {
	m.list = list
	encoded, _ := json.Marshal(note{m.routing, list}) // it holds only text, numbers and times of this era
	m.log.Confirm(list[len(list)-1].Position, encoded)
}
