package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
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
	pool    clientPool
	firsts  firstRecords
	// throttledUntil is when a quota lets this client fetch again, in nanoseconds since 1970.
	throttledUntil atomic.Int64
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
func (c *Cluster) Close() {
	c.client.Close()
	c.pool.close()
}

// Overview is what a cluster says of itself.
type Overview struct {
	Embedded bool
	Brokers  int
	Topics   map[string]TopicOverview
}

// TopicOverview is a topic's count of partitions, and the fewest replicas that one of them has, or why those are not known.
type TopicOverview struct {
	Partitions, Replicas int
	Err                  error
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
		found := TopicOverview{Partitions: len(topic.Partitions), Err: topicError(topic.ErrorCode)}
		for _, partition := range topic.Partitions {
			found.Replicas = min(cmp.Or(found.Replicas, math.MaxInt), len(partition.Replicas))
		}
		if topic.Topic != nil {
			overview.Topics[*topic.Topic] = found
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

// retrying repeats a request whose connection turns out to have died while idle.
type retrying struct{ broker *kgo.Broker }

func (r retrying) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	return r.broker.RetriableRequest(ctx, request)
}

// Configs returns some settings of the named topics, or all for nil. With an error, it still returns the topics that could be described.
func (c *Cluster) Configs(ctx context.Context, settings []string, topics ...string) (configs map[string]map[string]string, err error) {
	configs = map[string]map[string]string{}
	for some := range slices.Chunk(topics, mostTopicsAsked) {
		described, failure := c.askConfigs(ctx, settings, some)
		if failure != nil {
			return configs, failure
		}
		for _, topic := range described.Resources {
			if topic.ErrorCode != 0 {
				err = kerr.ErrorForCode(topic.ErrorCode)
				continue
			}
			configs[topic.ResourceName] = map[string]string{}
			for _, setting := range topic.Configs {
				configs[topic.ResourceName][setting.Name] = *cmp.Or(setting.Value, new(""))
			}
		}
	}
	return configs, err
}

func (c *Cluster) askConfigs(ctx context.Context, settings, topics []string) (*kmsg.DescribeConfigsResponse, error) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	for _, topic := range topics {
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: settings,
		})
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return request.RequestWith(ctx, c.client)
}

// BatchLimit returns the size of the largest batch to send to a topic, or the guess if Kafka does not say.
func (c *Cluster) BatchLimit(ctx context.Context, topic string, guess int) int {
	const setting = "max.message.bytes"
	configs, _ := c.Configs(ctx, []string{setting}, topic) // a producer may lack the right to ask
	if limit, err := strconv.Atoi(configs[topic][setting]); err == nil {
		return min(limit, DefaultBatchLimit)
	}
	return guess
}
