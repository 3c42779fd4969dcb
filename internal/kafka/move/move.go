// Package move copies the records of some topics from one cluster to another, partition for partition.
//
// It keeps no notes. What a destination holds must be the start of what the source holds, and the copy goes on from
// there. So a copy that was broken off can be run again, and no record is ever written twice. In a topic that machines
// share, the records of others are passed over.
package move

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/kafka/provision"
	"github.com/ingestd/ingestd/internal/topology"
)

// ErrOtherRecords means that the destination holds something else than an earlier copy of the source.
var ErrOtherRecords = errors.New("the destination has records that are no copy of the source's")

// Move is one copy. Nothing may write to its topics meanwhile, in either cluster.
type Move struct {
	From, To *kafka.Cluster
	Topics   []*topology.Topic
	// Replication is that of new topics; 0 means three, or as many brokers as there are.
	Replication int
}

// Copied counts the records of one topic.
type Copied struct {
	Topic   string `json:"topic"`
	Records int64  `json:"records"`
	Present int64  `json:"already_there"`
}

// Begin checks that the source is the cluster of a daemon's identity, and returns the destination's id.
// A daemon of a release that kept no identity gets the source's, which keeps it off the destination until the copy is whole.
func (m *Move) Begin(ctx context.Context, identity *kafka.Identity) (destination string, err error) {
	source, err := m.From.ID(ctx)
	if err != nil {
		return "", fmt.Errorf("the old cluster: %w", err)
	}
	if destination, err = m.To.ID(ctx); err != nil {
		return "", fmt.Errorf("the new cluster: %w", err)
	}
	switch inUse := identity.ID(); {
	case source == destination:
		return "", fmt.Errorf("the old and the new brokers are the same cluster, %s, so there is nothing to copy", source)
	case inUse == "":
		return destination, identity.Set(source)
	case inUse != source && inUse != destination:
		return "", fmt.Errorf("the daemon has been using the cluster %s, and the source is %s: name the right one with --from", inUse, source)
	}
	return destination, nil
}

// Run copies each topic that the source has, and reads the copy back. It writes nothing before it has checked every topic.
func (m *Move) Run(ctx context.Context) (copied []Copied, err error) {
	var topics []*topicCopy
	for _, topic := range m.Topics {
		each := &topicCopy{Move: m, topic: topic}
		if err := each.survey(ctx); err != nil {
			return nil, fmt.Errorf("%s: %w", topic.Name, err)
		}
		if each.source != nil {
			topics = append(topics, each)
		}
	}
	if err := m.createMissing(ctx, topics); err != nil {
		return nil, err
	}
	for _, each := range topics {
		counts, err := each.run(ctx)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", each.topic.Name, err)
		}
		copied = append(copied, counts)
	}
	for _, each := range topics {
		if err := each.checkSourceUnchanged(ctx); err != nil {
			return nil, fmt.Errorf("%s: %w", each.topic.Name, err)
		}
	}
	return copied, nil
}

// createMissing gives each new topic the source's count of partitions, so that every key stays in its partition.
func (m *Move) createMissing(ctx context.Context, topics []*topicCopy) error {
	cluster, err := m.To.Overview(ctx)
	if err != nil {
		return err
	}
	var missing []kafka.NewTopic
	for _, each := range topics {
		if each.destination == nil {
			spec := provision.SpecOf(each.topic, m.Replication, cluster)
			spec.Partitions = len(each.source)
			missing = append(missing, spec)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	outcomes := m.To.Create(ctx, missing)
	for _, spec := range missing {
		if err := outcomes[spec.Name]; err != nil {
			return fmt.Errorf("%s could not be created at the destination, which may take an administrator (see --user): %w", spec.Name, err)
		}
	}
	return nil
}

// LeftBehind returns the source's other topics, but for Kafka's own.
func (m *Move) LeftBehind(ctx context.Context) ([]string, error) {
	all, err := m.From.Admin.ListTopics(ctx)
	return slices.DeleteFunc(all.Names(), m.Has), err
}

// Has reports whether a topic is among those to copy.
func (m *Move) Has(name string) bool {
	return slices.ContainsFunc(m.Topics, func(topic *topology.Topic) bool { return topic.Name == name })
}

// topicCopy is the work on one topic. Source and destination are nil where the topic does not exist.
type topicCopy struct {
	*Move
	topic               *topology.Topic
	source, destination []kafka.Partition
	// progress has an entry for each partition of the source.
	progress []progress
}

// shared reports whether the topic belongs to no machine, as those of events and of unrouted dead letters do.
// The daemons of other machines may have been writing to it at the destination.
func (c *topicCopy) shared() bool {
	if c.topic.Class == topology.DeadLetter && c.topic.Parent != nil {
		return c.topic.Parent.Machine() == ""
	}
	return c.topic.Machine() == ""
}

// survey finds out how far an earlier copy came.
func (c *topicCopy) survey(ctx context.Context) (err error) {
	if c.source, err = c.From.Partitions(ctx, c.topic.Name); errors.Is(err, kafka.ErrNoTopic) {
		return nil
	} else if err != nil {
		return fmt.Errorf("at the source: %w", err)
	}
	if c.destination, err = c.To.Partitions(ctx, c.topic.Name); errors.Is(err, kafka.ErrNoTopic) {
		c.progress = make([]progress, len(c.source))
		return nil
	} else if err != nil {
		return fmt.Errorf("at the destination: %w", err)
	}
	if len(c.destination) < len(c.source) {
		return fmt.Errorf("it has %d partitions at the source and only %d at the destination: add the others there", len(c.source), len(c.destination))
	}
	return c.compare(ctx)
}

func (c *topicCopy) compare(ctx context.Context) (err error) {
	c.progress = make([]progress, len(c.source))
	for i := range c.destination {
		if i < len(c.source) {
			c.progress[i], err = c.comparePartition(ctx, &c.source[i], &c.destination[i])
		} else if c.destination[i].Start < c.destination[i].End && !c.shared() {
			err = ErrOtherRecords
		}
		if errors.Is(err, ErrOtherRecords) {
			return fmt.Errorf("%w, in partition %d; if nobody needs them, delete the topic at the destination and copy again", err, i)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (c *topicCopy) run(ctx context.Context) (Copied, error) {
	counts := Copied{Topic: c.topic.Name}
	if err := c.awaitDestination(ctx); err != nil {
		return counts, err
	}
	for i := range c.source {
		sent, err := c.copyPartition(ctx, &c.source[i], c.progress[i].next)
		if err != nil {
			return counts, fmt.Errorf("the copy of partition %d broke off, and goes on from there when it is run again: %w", i, err)
		}
		counts.Records += sent
		counts.Present += c.progress[i].records
	}
	if counts.Records == 0 {
		return counts, nil
	}
	return counts, c.readBack(ctx)
}

// awaitDestination waits for a new topic's leaders, which brokers learn of a moment after it is created.
func (c *topicCopy) awaitDestination(ctx context.Context) (err error) {
	const patience = 30 * time.Second
	for deadline := time.Now().Add(patience); c.destination == nil; {
		c.destination, err = c.To.Partitions(ctx, c.topic.Name)
		if err != nil && (time.Now().After(deadline) || !sleep.For(ctx, 100*time.Millisecond)) {
			return fmt.Errorf("it was created at the destination, but does not answer there: %w", err)
		}
	}
	return nil
}

func (c *topicCopy) readBack(ctx context.Context) (err error) {
	if c.destination, err = c.To.Partitions(ctx, c.topic.Name); err != nil {
		return err
	}
	if err := c.compare(ctx); err != nil {
		return err
	}
	for i := range c.source {
		if c.progress[i].next < c.source[i].End {
			return fmt.Errorf("the destination lost records of partition %d that it had confirmed: check it, and copy again", i)
		}
	}
	return nil
}

func (c *topicCopy) checkSourceUnchanged(ctx context.Context) error {
	now, err := c.From.Partitions(ctx, c.topic.Name)
	if err == nil && !slices.EqualFunc(now, c.source, func(a, b kafka.Partition) bool { return a.End == b.End }) {
		return errors.New("it got new records during the copy: stop every daemon and client that writes to the source, and copy again")
	}
	return err
}
