package publish

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/record"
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

// marks is the publisher's checkpoint: a few marks across the grace period, the last at the confirmed position.
type marks struct {
	log  *spool.Log
	mu   sync.Mutex
	list []mark
}

func loadMarks(log *spool.Log) *marks {
	m := &marks{log: log}
	if err := json.Unmarshal(log.Note(), &m.list); err != nil || len(m.list) == 0 {
		m.list = []mark{{Position: log.Confirmed(), Time: time.Now()}}
	}
	return m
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
	list := m.all()
	if last := len(list) - 1; last > 0 && list[last].Time.Sub(list[last-1].Time) < grace/marksPerGrace {
		list = list[:last]
	}
	m.set(append(list, head))
}

// expire forgets the marks that are past their grace, and returns the position before which nothing is needed.
func (m *marks) expire(grace time.Duration) spool.Position {
	list := m.all()
	young := slices.IndexFunc(list, func(each mark) bool { return time.Since(each.Time) < grace })
	if young < 0 {
		young = len(list)
	}
	if young == 0 {
		return 0
	} else if young > 1 {
		m.set(list[young-1:])
	}
	return list[young-1].Position
}

func (m *marks) set(list []mark) {
	m.mu.Lock()
	m.list = list
	m.mu.Unlock()
	note, _ := json.Marshal(list) // it holds only text, numbers and times of this era
	m.log.Confirm(list[len(list)-1].Position, note)
}
