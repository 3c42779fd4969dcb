package kafka

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingestd/ingestd/internal/base/sleep"
)

// mostTopicsAsked bounds the size of a request, and of its answer.
const mostTopicsAsked = 500

// Partition is one partition as it was at one moment.
type Partition struct {
	Topic string
	Index int32
	// Start is the first offset that is kept, and End the one after the last record.
	Start, End int64
	topicID    [16]byte
	leader     int32
}

// TopicID tells a topic from an earlier one of the same name, as Kafka's tools print it.
func (p *Partition) TopicID() string { return base64.RawURLEncoding.EncodeToString(p.topicID[:]) }

// Listing is every partition of a topic, by index, or why they are not known.
type Listing struct {
	Partitions []Partition
	Err        error
}

// Partitions returns every partition of a topic, by index. It waits a moment for a broker that has only just been made a leader.
func (c *Cluster) Partitions(ctx context.Context, topic string) ([]Partition, error) {
	const mostTries, pause = 20, 100 * time.Millisecond
	for try := 1; ; try++ {
		listed := c.List(ctx, []string{topic})[0]
		settling := errors.Is(listed.Err, kerr.NotLeaderForPartition) || errors.Is(listed.Err, kerr.OffsetNotAvailable)
		if !settling || try == mostTries || !sleep.For(ctx, pause) {
			return listed.Partitions, listed.Err
		}
	}
}

// List returns a listing for each of some topics. Hundreds of them take no more requests than one.
func (c *Cluster) List(ctx context.Context, topics []string) (all []Listing) {
	const earliest, latest = -2, -1
	for some := range slices.Chunk(topics, mostTopicsAsked) {
		listings := c.listLeaders(ctx, some)
		c.listOffsets(ctx, listings, earliest, func(p *Partition, offset int64) { p.Start = offset })
		c.listOffsets(ctx, listings, latest, func(p *Partition, offset int64) { p.End = offset })
		for _, listed := range listings {
			if listed.Err != nil {
				listed.Partitions = nil
			} else if c.options.Saw != nil {
				c.options.Saw(listed.Partitions)
			}
			all = append(all, listed)
		}
	}
	return all
}

// listLeaders is List without the offsets.
func (c *Cluster) listLeaders(ctx context.Context, topics []string) []Listing {
	response, err := c.metadata(ctx, topics)
	found := map[string]Listing{}
	if err == nil {
		for _, described := range response.Topics {
			found[*cmp.Or(described.Topic, new(""))] = leadersOf(&described)
		}
	}
	listings := make([]Listing, len(topics))
	for i, topic := range topics {
		var described bool
		if listings[i], described = found[topic]; !described {
			listings[i].Err = cmp.Or(err, ErrNoTopic)
		}
	}
	return listings
}

func leadersOf(described *kmsg.MetadataResponseTopic) Listing {
	if err := topicError(described.ErrorCode); err != nil || described.Topic == nil {
		return Listing{Err: cmp.Or(err, ErrNoTopic)}
	}
	topic, partitions := *described.Topic, make([]Partition, len(described.Partitions))
	for _, each := range described.Partitions {
		if each.Leader < 0 || int(each.Partition) >= len(partitions) {
			return Listing{Err: fmt.Errorf("partition %d has no leader in %s: check that the brokers with its replicas are up", each.Partition, topic)}
		}
		partitions[each.Partition] = Partition{Topic: topic, Index: each.Partition, topicID: described.TopicID, leader: each.Leader}
	}
	return Listing{Partitions: partitions}
}

// OffsetsAt returns, for each partition, the first offset published at or after a time, or its end.
func (c *Cluster) OffsetsAt(ctx context.Context, partitions []Partition, at time.Time) ([]int64, error) {
	offsets, listings := make([]int64, len(partitions)), []Listing{{Partitions: partitions}}
	c.listOffsets(ctx, listings, at.UnixMilli(), func(p *Partition, offset int64) {
		if offset < 0 {
			offset = p.End
		}
		offsets[p.Index-partitions[0].Index] = offset
	})
	return offsets, listings[0].Err
}

// OffsetAt is OffsetsAt for one partition.
func (c *Cluster) OffsetAt(ctx context.Context, partition *Partition, at time.Time) (int64, error) {
	offsets, err := c.OffsetsAt(ctx, []Partition{*partition}, at)
	return offsets[0], err
}

// listOffsets asks each leader once, for the listings that have no error yet. It gives them any error that it meets.
func (c *Cluster) listOffsets(ctx context.Context, listings []Listing, timestamp int64, set func(*Partition, int64)) {
	byLeader, byTopic := map[int32][]kmsg.ListOffsetsRequestTopic{}, map[string]*Listing{}
	for i := range listings {
		if listings[i].Err != nil {
			continue
		}
		for _, partition := range listings[i].Partitions {
			topics := byLeader[partition.leader]
			if len(topics) == 0 || topics[len(topics)-1].Topic != partition.Topic {
				topics = append(topics, kmsg.ListOffsetsRequestTopic{Topic: partition.Topic})
				byLeader[partition.leader], byTopic[partition.Topic] = topics, &listings[i]
			}
			wanted, last := kmsg.NewListOffsetsRequestTopicPartition(), &topics[len(topics)-1]
			wanted.Partition, wanted.Timestamp = partition.Index, timestamp
			last.Partitions = append(last.Partitions, wanted)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for leader, topics := range byLeader {
		answers, err := c.askOffsets(ctx, leader, topics)
		for _, asked := range topics {
			listing := byTopic[asked.Topic]
			if listing.Err = cmp.Or(listing.Err, err); listing.Err == nil {
				listing.Err = takeOffsets(listing.Partitions, len(asked.Partitions), answers[asked.Topic], set)
			}
		}
	}
}

type offsetAnswers = []kmsg.ListOffsetsResponseTopicPartition

func (c *Cluster) askOffsets(ctx context.Context, leader int32, topics []kmsg.ListOffsetsRequestTopic) (map[string]offsetAnswers, error) {
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = topics
	response, err := request.RequestWith(ctx, retrying{c.client.Broker(int(leader))})
	if err != nil {
		return nil, fmt.Errorf("no answer from Kafka: %w", err)
	}
	answers := make(map[string]offsetAnswers, len(topics))
	for _, topic := range response.Topics {
		answers[topic.Topic] = topic.Partitions
	}
	return answers, nil
}

var errOtherPartitions = errors.New("the broker listed other partitions than were asked for")

func takeOffsets(partitions []Partition, asked int, answers offsetAnswers, set func(*Partition, int64)) error {
	if len(answers) != asked {
		return errOtherPartitions
	}
	for _, answer := range answers {
		at := int(answer.Partition - partitions[0].Index)
		if at < 0 || at >= len(partitions) {
			return errOtherPartitions
		} else if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
			return fmt.Errorf("partition %d: %w", answer.Partition, err)
		}
		set(&partitions[at], answer.Offset)
	}
	return nil
}
