package kafka

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ingestd/ingestd/internal/base/sleep"
)

const (
	// DefaultBatchLimit is Kafka's default max.message.bytes.
	DefaultBatchLimit = 1048588

	requestTimeout = 10 * time.Second
)

// ErrNoTopic means that the cluster has no topic of that name.
var ErrNoTopic = errors.New("the topic does not exist in Kafka")

// Absent reports whether an error may mean that the topic does not exist. A cluster with ACLs gives the same error for a
// missing topic and a forbidden one.
func Absent(err error) bool {
	return errors.Is(err, ErrNoTopic) || errors.Is(err, kerr.TopicAuthorizationFailed)
}

// Cluster inspects and reads a cluster. It is safe for concurrent use.
type Cluster struct {
	Admin   *kadm.Client
	options Options
	client  *kgo.Client
}

// Connect returns a cluster. It needs no broker to be up.
func Connect(options Options) (*Cluster, error) {
	client, err := options.newClient()
	if err != nil {
		return nil, err
	}
	return &Cluster{Admin: kadm.NewClient(client), options: options, client: client}, nil
}

// Close ends every request.
func (c *Cluster) Close() { c.client.Close() }

// Overview is what a cluster says of itself.
type Overview struct {
	Embedded bool
	Brokers  int
	Topics   map[string]TopicOverview
}

// TopicOverview is a topic's partition count, or why it is not known.
type TopicOverview struct {
	Partitions int
	Err        error
}

// Existing returns the topics that were found.
func (o Overview) Existing() (names []string) {
	for name, found := range o.Topics {
		if found.Err == nil {
			names = append(names, name)
		}
	}
	return names
}

// Overview asks the cluster about itself and the named topics.
func (c *Cluster) Overview(ctx context.Context, topics ...string) (Overview, error) {
	response, err := c.metadata(ctx, topics)
	if err != nil {
		return Overview{}, err
	}
	overview := Overview{
		Embedded: isEmbedded(clusterID(response)),
		Brokers:  len(response.Brokers),
		Topics:   map[string]TopicOverview{},
	}
	for _, topic := range response.Topics {
		if topic.Topic != nil {
			overview.Topics[*topic.Topic] = TopicOverview{len(topic.Partitions), topicError(topic.ErrorCode)}
		}
	}
	return overview, nil
}

// ID returns the id that the brokers give for their cluster, whether or not that is the one in use.
func (c *Cluster) ID(ctx context.Context) (string, error) {
	response, err := c.askMetadata(ctx, nil)
	if err != nil {
		return "", err
	}
	return clusterID(response), nil
}

func clusterID(response *kmsg.MetadataResponse) string { return *cmp.Or(response.ClusterID, new("")) }

// metadata asks for topics' metadata and checks the cluster's id. It precedes all other work with a topic, so a change of
// cluster is noticed here.
func (c *Cluster) metadata(ctx context.Context, topics []string) (*kmsg.MetadataResponse, error) {
	response, err := c.askMetadata(ctx, topics)
	if err != nil {
		return nil, err
	}
	return response, c.options.Identity.check(clusterID(response))
}

// askMetadata bypasses the client's cache, which would hide a recreated topic.
func (c *Cluster) askMetadata(ctx context.Context, topics []string) (*kmsg.MetadataResponse, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = make([]kmsg.MetadataRequestTopic, len(topics))
	for i := range topics {
		request.Topics[i].Topic = &topics[i]
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return nil, fmt.Errorf("no answer from Kafka: %w", err)
	}
	return response, nil
}

func topicError(code int16) error {
	if code == kerr.UnknownTopicOrPartition.Code {
		return ErrNoTopic
	}
	return kerr.ErrorForCode(code)
}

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

// Partitions returns every partition of a topic, by index. It waits a moment for a broker that has only just been made a leader.
func (c *Cluster) Partitions(ctx context.Context, topic string) ([]Partition, error) {
	const mostTries, pause = 20, 100 * time.Millisecond
	for try := 1; ; try++ {
		partitions, err := c.askPartitions(ctx, topic)
		settling := errors.Is(err, kerr.NotLeaderForPartition) || errors.Is(err, kerr.OffsetNotAvailable)
		if !settling || try == mostTries || !sleep.For(ctx, pause) {
			return partitions, err
		}
	}
}

func (c *Cluster) askPartitions(ctx context.Context, topic string) ([]Partition, error) {
	partitions, err := c.leaders(ctx, topic)
	if err != nil {
		return nil, err
	}
	const earliest, latest = -2, -1
	if err := c.listOffsets(ctx, partitions, earliest, func(p *Partition, offset int64) { p.Start = offset }); err != nil {
		return nil, err
	}
	if err := c.listOffsets(ctx, partitions, latest, func(p *Partition, offset int64) { p.End = offset }); err != nil {
		return nil, err
	}
	if c.options.Saw != nil {
		c.options.Saw(partitions)
	}
	return partitions, nil
}

// leaders is Partitions without their offsets.
func (c *Cluster) leaders(ctx context.Context, topic string) ([]Partition, error) {
	response, err := c.metadata(ctx, []string{topic})
	if err != nil {
		return nil, err
	}
	if len(response.Topics) != 1 {
		return nil, ErrNoTopic
	}
	described := response.Topics[0]
	if err := topicError(described.ErrorCode); err != nil {
		return nil, err
	}
	partitions := make([]Partition, len(described.Partitions))
	for _, each := range described.Partitions {
		if each.Leader < 0 || int(each.Partition) >= len(partitions) {
			return nil, fmt.Errorf("partition %d has no leader in %s: check that the brokers with its replicas are up", each.Partition, topic)
		}
		partitions[each.Partition] = Partition{Topic: topic, Index: each.Partition, topicID: described.TopicID, leader: each.Leader}
	}
	return partitions, nil
}

// OffsetsAt returns, for each partition, the first offset published at or after a time, or its end.
func (c *Cluster) OffsetsAt(ctx context.Context, partitions []Partition, at time.Time) ([]int64, error) {
	offsets := make([]int64, len(partitions))
	return offsets, c.listOffsets(ctx, partitions, at.UnixMilli(), func(p *Partition, offset int64) {
		if offsets[p.Index] = offset; offset < 0 {
			offsets[p.Index] = p.End
		}
	})
}

// OffsetAt is OffsetsAt for one partition.
func (c *Cluster) OffsetAt(ctx context.Context, partition *Partition, at time.Time) (int64, error) {
	found := partition.End
	err := c.listOffsets(ctx, []Partition{*partition}, at.UnixMilli(), func(_ *Partition, offset int64) {
		if offset >= 0 {
			found = offset
		}
	})
	return found, err
}

func (c *Cluster) listOffsets(ctx context.Context, partitions []Partition, timestamp int64, set func(*Partition, int64)) error {
	byLeader := map[int32][]kmsg.ListOffsetsRequestTopicPartition{}
	for _, partition := range partitions {
		wanted := kmsg.NewListOffsetsRequestTopicPartition()
		wanted.Partition, wanted.Timestamp = partition.Index, timestamp
		byLeader[partition.leader] = append(byLeader[partition.leader], wanted)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for leader, wanted := range byLeader {
		request := kmsg.NewPtrListOffsetsRequest()
		request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: partitions[0].Topic, Partitions: wanted}}
		response, err := request.RequestWith(ctx, retrying{c.client.Broker(int(leader))})
		if err != nil {
			return fmt.Errorf("no answer from Kafka: %w", err)
		}
		if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != len(wanted) {
			return errors.New("the broker listed other partitions than were asked for")
		}
		for _, listed := range response.Topics[0].Partitions {
			if err := kerr.ErrorForCode(listed.ErrorCode); err != nil {
				return fmt.Errorf("partition %d: %w", listed.Partition, err)
			}
			set(&partitions[listed.Partition-partitions[0].Index], listed.Offset)
		}
	}
	return nil
}

// retrying repeats a request whose connection turns out to have died while idle.
type retrying struct{ broker *kgo.Broker }

func (r retrying) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	return r.broker.RetriableRequest(ctx, request)
}

// Configs returns the settings of the named topics. With an error, it still returns the topics that could be described.
func (c *Cluster) Configs(ctx context.Context, topics ...string) (map[string]map[string]string, error) {
	if len(topics) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	described, err := c.Admin.DescribeTopicConfigs(ctx, topics...)
	configs := map[string]map[string]string{}
	for _, topic := range described {
		if topic.Err != nil {
			err = topic.Err
			continue
		}
		configs[topic.Name] = map[string]string{}
		for _, setting := range topic.Configs {
			configs[topic.Name][setting.Key] = setting.MaybeValue()
		}
	}
	return configs, err
}

// BatchLimit returns the size of the largest batch to send to a topic, or the guess if Kafka does not say.
func (c *Cluster) BatchLimit(ctx context.Context, topic string, guess int) int {
	configs, _ := c.Configs(ctx, topic) // a producer may lack the right to ask
	if limit, err := strconv.Atoi(configs[topic]["max.message.bytes"]); err == nil {
		return min(limit, DefaultBatchLimit)
	}
	return guess
}
