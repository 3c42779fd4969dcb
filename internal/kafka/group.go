package kafka

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const sessionTimeout = 10 * time.Second

// Member shares out the partitions of some topics with the others of a consumer group. It reads no records.
type Member struct {
	client *kgo.Client
	Topics []string

	mu       sync.Mutex
	assigned map[string][]int32 // nil while it is not in the group
}

// Join joins a consumer group in the background. The caller must Leave.
func (c *Cluster) Join(group string, topics []string) (m *Member, err error) {
	m = &Member{Topics: topics}
	change := func(apply func(map[string][]int32)) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, client *kgo.Client, partitions map[string][]int32) {
			client.PauseFetchTopics(topics...)
			m.mu.Lock()
			defer m.mu.Unlock()
			apply(partitions)
		}
	}
	m.client, err = c.options.newClient(
		kgo.ConsumerGroup(group), kgo.ConsumeTopics(topics...), kgo.DisableAutoCommit(), kgo.Balancers(kgo.RoundRobinBalancer()),
		kgo.SessionTimeout(sessionTimeout), kgo.HeartbeatInterval(time.Second), kgo.RebalanceTimeout(sessionTimeout),
		kgo.OnPartitionsAssigned(change(func(partitions map[string][]int32) {
			m.assigned = map[string][]int32{}
			for topic, indexes := range partitions {
				m.assigned[topic] = slices.Clone(indexes)
			}
		})),
		kgo.OnPartitionsRevoked(change(func(map[string][]int32) { m.assigned = nil })),
		kgo.OnPartitionsLost(change(func(map[string][]int32) { m.assigned = nil })),
	)
	return m, err
}

// Owns reports whether a partition is this member's. A member that is not in the group owns every partition.
func (m *Member) Owns(topic string, partition int32) bool {
	if m == nil {
		return true
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.assigned == nil || slices.Contains(m.assigned[topic], partition)
}

// Show commits an offset, only so that Kafka's tools can show the lag. It may fail unnoticed.
func (m *Member) Show(ctx context.Context, topic string, partition int32, next int64) {
	if m == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	m.client.CommitOffsetsSync(ctx, map[string]map[int32]kgo.EpochOffset{topic: {partition: {Epoch: -1, Offset: next}}}, nil)
}

// Leave leaves the group, and waits at most a second for Kafka.
func (m *Member) Leave() {
	if m == nil {
		return
	}
	left := make(chan struct{})
	go func() {
		m.client.Close()
		close(left)
	}()
	select {
	case <-left:
	case <-time.After(time.Second):
	}
}
