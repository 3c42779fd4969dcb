package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Follower reads partitions from their ends on, over connections of its own, since it waits on the brokers.
type Follower struct{ client *kgo.Client }

// Follow returns a follower that sees whatever is published to some topics from now on. The caller must close it. The map
// gives each topic's count of partitions, for a topic that does not exist yet.
func (c *Cluster) Follow(ctx context.Context, topics map[string]int) (*Follower, error) {
	ends := map[string]map[int32]kgo.Offset{}
	for topic, count := range topics {
		partitions, err := c.Partitions(ctx, topic)
		if errors.Is(err, ErrNoTopic) {
			partitions = make([]Partition, count)
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", topic, err)
		}
		ends[topic] = map[int32]kgo.Offset{}
		for index, partition := range partitions {
			ends[topic][int32(index)] = kgo.NewOffset().At(partition.End)
		}
	}
	client, err := c.options.newClient(kgo.ConsumePartitions(ends), kgo.ConsumeResetOffset(kgo.NoResetOffset()), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxBytes(2*fetchSize), kgo.MaxConcurrentFetches(3), kgo.FetchMaxWait(250*time.Millisecond))
	return &Follower{client}, err
}

// Next waits for records, or returns none once ctx ends. It fails if records were deleted before they were read.
func (f *Follower) Next(ctx context.Context) ([]*kgo.Record, error) {
	fetches := f.client.PollFetches(ctx)
	for _, failed := range fetches.Errors() {
		if failed.Topic != "" && !errors.Is(failed.Err, kerr.UnknownTopicOrPartition) {
			return nil, fmt.Errorf("%s could not be followed without a gap: %w", failed.Topic, failed.Err)
		}
	}
	return fetches.Records(), nil
}

// Close frees the connections.
func (f *Follower) Close() { f.client.Close() }
