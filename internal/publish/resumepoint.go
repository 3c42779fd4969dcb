package publish

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
)

// pointsPerGrace sets how far apart the kept resume points are, and so how much is read again after a loss.
const pointsPerGrace = 16

// resumePoint says that Kafka has the log up to a position for as long as it has certain records. It never changes.
type resumePoint struct {
	Position spool.Position `json:"position"`
	Time     time.Time      `json:"time"`
	// LastRecords has the last record that was published to each partition.
	LastRecords map[int32]record.Place `json:"tails,omitempty"`
	// Survivors has the record that each partition ended with after a loss. A second loss
	// would go unnoticed without them, in a partition that has had nothing published since.
	Survivors map[int32]record.Place `json:"survivors,omitempty"`
}

// heldBy reports whether a topic's partitions still have the point's records. One that is away counts as having them.
func (p resumePoint) heldBy(ctx context.Context, cluster *kafka.Cluster, partitions []kafka.Partition) (bool, error) {
	for _, places := range []map[int32]record.Place{p.LastRecords, p.Survivors} {
		places = maps.Clone(places)
		maps.DeleteFunc(places, func(index int32, _ record.Place) bool {
			return int(index) < len(partitions) && partitions[index].Away != nil
		})
		if held, err := record.AllHold(ctx, cluster, partitions, places); err != nil || !held {
			return false, err
		}
	}
	return true, nil
}

// routing is how many partitions entries are spread over. An entry for a partition
// beyond that is remapped to one that exists. Since tiering knows numbers by
// partition, the count cannot shrink, nor grow once an entry is remapped, while
// the log keeps anything that might be sent again.
type routing struct {
	Partitions int  `json:"partitions"`
	Remapped   bool `json:"folded,omitempty"`
}

// checkpoint is what the spool's checkpoint holds for the publisher.
type checkpoint struct {
	routing
	Points []resumePoint `json:"marks"`
}

// resumePoints is a few points across the grace period. The newest is at the log's confirmed position.
type resumePoints struct {
	log     *spool.Log
	routing routing
	mu      sync.Mutex
	list    []resumePoint
}

func loadResumePoints(log *spool.Log) *resumePoints {
	var saved checkpoint
	if err := json.Unmarshal(log.Note(), &saved); err != nil || len(saved.Points) == 0 {
		saved = checkpoint{Points: []resumePoint{{Position: log.Confirmed(), Time: time.Now()}}}
	}
	return &resumePoints{log: log, routing: saved.routing, list: saved.Points}
}

// LastPublished returns the last record of a log that Kafka confirmed in each partition.
func LastPublished(log *spool.Log) map[int32]record.Place {
	return loadResumePoints(log).newest().LastRecords
}

func (p *resumePoints) setRouting(r routing) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.routing = r
	p.setLocked(p.list)
}

func (p *resumePoints) all() []resumePoint {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.list)
}

func (p *resumePoints) newest() resumePoint {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.list[len(p.list)-1]
}

// advance confirms the log up to a new point.
func (p *resumePoints) advance(newest resumePoint, grace time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	list := p.list
	if last := len(list) - 1; last > 0 && list[last].Time.Sub(list[last-1].Time) < grace/pointsPerGrace {
		list = list[:last]
	}
	p.setLocked(append(list, newest))
}

// expire forgets the points up to a verified position that are past their grace. It returns the position before which nothing is needed.
func (p *resumePoints) expire(grace time.Duration, verified spool.Position) spool.Position {
	p.mu.Lock()
	defer p.mu.Unlock()
	young := slices.IndexFunc(p.list, func(each resumePoint) bool { return time.Since(each.Time) < grace || each.Position > verified })
	if young < 0 {
		young = len(p.list)
	}
	if young == 0 {
		return 0
	} else if young > 1 {
		p.setLocked(p.list[young-1:])
	}
	return p.list[0].Position
}

func (p *resumePoints) set(list []resumePoint) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.setLocked(list)
}

func (p *resumePoints) setLocked(list []resumePoint) {
	p.list = list
	encoded, _ := json.Marshal(checkpoint{p.routing, list}) // it holds only text, numbers and times of this era
	p.log.Confirm(list[len(list)-1].Position, encoded)
}
