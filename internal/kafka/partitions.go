package kafka

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"sync"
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
	// Away is why its leader could not be asked, and then the offsets are not known. Only Reachable returns such a partition.
	Away    error
	topicID [16]byte
	leader  int32
}

// TopicID tells a topic from an earlier one of the same name, as Kafka's tools print it.
func (p *Partition) TopicID() string { return base64.RawURLEncoding.EncodeToString(p.topicID[:]) }

// Listing is every partition of a topic, by index, or why they are not known.
type Listing struct {
	Partitions []Partition
	Err        error
}

// ErrPartlyAway marks work that is done but for the partitions that are away.
var ErrPartlyAway = errors.New("a part of the topic waits")

// FirstAway returns why some of the partitions could not be asked, or nil.
func FirstAway(partitions []Partition) error {
	for i := range partitions {
		if partitions[i].Away != nil {
			return partitions[i].Away
		}
	}
	return nil
}

// Partitions returns every partition of a topic, by index, or fails if one cannot be asked.
func (c *Cluster) Partitions(ctx context.Context, topic string) ([]Partition, error) {
	partitions, err := c.Reachable(ctx, topic)
	if err = cmp.Or(err, FirstAway(partitions)); err != nil {
		return nil, err
	}
	return partitions, nil
}

// Reachable is like Partitions, for a caller that can go on while some of them are away. It waits a moment for a broker that
// has only just been made a leader.
func (c *Cluster) Reachable(ctx context.Context, topic string) ([]Partition, error) {
	const mostTries, pause = 20, 100 * time.Millisecond
	for try := 1; ; try++ {
		listed := c.list(ctx, []string{topic})[0]
		away := FirstAway(listed.Partitions)
		settling := errors.Is(away, kerr.NotLeaderForPartition) || errors.Is(away, kerr.OffsetNotAvailable)
		if settling && try < mostTries && sleep.For(ctx, pause) {
			continue
		} else if !slices.ContainsFunc(listed.Partitions, func(p Partition) bool { return p.Away == nil }) {
			return nil, cmp.Or(listed.Err, away)
		}
		return listed.Partitions, nil
	}
}

// List returns a listing for each of some topics, as Partitions would. Hundreds of them take no more requests than one.
func (c *Cluster) List(ctx context.Context, topics []string) (all []Listing) {
	for some := range slices.Chunk(topics, mostTopicsAsked) {
		for _, listed := range c.list(ctx, some) {
			if away := FirstAway(listed.Partitions); away != nil {
				listed = Listing{Err: away}
			}
			all = append(all, listed)
		}
	}
	return all
}

func (c *Cluster) list(ctx context.Context, topics []string) []Listing {
	const earliest, latest = -2, -1
	listings := c.listLeaders(ctx, topics)
	c.listOffsets(ctx, listings, earliest, func(p *Partition, offset int64) { p.Start = offset })
	c.listOffsets(ctx, listings, latest, func(p *Partition, offset int64) { p.End = offset })
	for _, listed := range listings {
		for i := range listed.Partitions {
			if p := &listed.Partitions[i]; p.Away != nil {
				p.Start, p.End = 0, 0
			} else if c.options.Saw != nil {
				c.options.Saw(p)
			}
		}
	}
	return listings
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
		if each.Partition < 0 || int(each.Partition) >= len(partitions) {
			return Listing{Err: errOtherPartitions}
		}
		partitions[each.Partition] = Partition{Topic: topic, Index: each.Partition, topicID: described.TopicID, leader: each.Leader}
		if each.Leader < 0 {
			partitions[each.Partition].Away = fmt.Errorf("partition %d has no leader in %s: check that the brokers with its replicas are up", each.Partition, topic)
		}
	}
	return Listing{Partitions: partitions}
}

// OffsetsAt returns, for each partition, the first offset published at or after a time, or its end.
func (c *Cluster) OffsetsAt(ctx context.Context, partitions []Partition, at time.Time) ([]int64, error) {
	offsets, listings := make([]int64, len(partitions)), []Listing{{Partitions: slices.Clone(partitions)}}
	c.listOffsets(ctx, listings, at.UnixMilli(), func(p *Partition, offset int64) {
		if offset < 0 {
			offset = p.End
		}
		offsets[p.Index-partitions[0].Index] = offset
	})
	return offsets, FirstAway(listings[0].Partitions)
}

// OffsetAt is OffsetsAt for one partition.
func (c *Cluster) OffsetAt(ctx context.Context, partition *Partition, at time.Time) (int64, error) {
	offsets, err := c.OffsetsAt(ctx, []Partition{*partition}, at)
	return offsets[0], err
}

// listOffsets asks each leader once, for the partitions that are not away. Those that it gets no offset for then are.
func (c *Cluster) listOffsets(ctx context.Context, listings []Listing, timestamp int64, set func(*Partition, int64)) {
	byLeader := map[int32][]*Partition{}
	for _, listed := range listings {
		for i := range listed.Partitions {
			if p := &listed.Partitions[i]; p.Away == nil {
				byLeader[p.leader] = append(byLeader[p.leader], p)
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var asking sync.WaitGroup // side by side, so that a leader that hangs leaves the others their time
	for _, led := range byLeader {
		asking.Go(func() {
			answers, err := c.askOffsets(ctx, led, timestamp)
			for _, p := range led {
				switch answer, answered := answers[partitionName{p.Topic, p.Index}]; {
				case !answered:
					p.Away = cmp.Or(err, errOtherPartitions)
				case answer.ErrorCode != 0:
					p.Away = fmt.Errorf("partition %d: %w", p.Index, kerr.ErrorForCode(answer.ErrorCode))
				default:
					set(p, answer.Offset)
				}
			}
		})
	}
	asking.Wait()
}

type partitionName struct {
	topic string
	index int32
}

type offsetAnswers = map[partitionName]kmsg.ListOffsetsResponseTopicPartition

// askOffsets takes partitions of one leader, topic by topic.
func (c *Cluster) askOffsets(ctx context.Context, partitions []*Partition, timestamp int64) (offsetAnswers, error) {
	request := kmsg.NewPtrListOffsetsRequest()
	for i, p := range partitions {
		if i == 0 || partitions[i-1].Topic != p.Topic {
			request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: p.Topic})
		}
		wanted, last := kmsg.NewListOffsetsRequestTopicPartition(), &request.Topics[len(request.Topics)-1]
		wanted.Partition, wanted.Timestamp = p.Index, timestamp
		last.Partitions = append(last.Partitions, wanted)
	}
	response, err := request.RequestWith(ctx, retrying{c.client.Broker(int(partitions[0].leader))})
	if err != nil {
		return nil, fmt.Errorf("no answer from Kafka: %w", err)
	}
	answers := make(offsetAnswers, len(partitions))
	for _, topic := range response.Topics {
		for _, answer := range topic.Partitions {
			answers[partitionName{topic.Topic, answer.Partition}] = answer
		}
	}
	return answers, nil
}

var errOtherPartitions = errors.New("the broker listed other partitions than were asked for")
