package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// NewTopic is a topic to create.
type NewTopic struct {
	Name                    string
	Partitions, Replication int
	Config                  map[string]string
}

// Create makes topics, however many there are, and returns each one's outcome.
func (c *Cluster) Create(ctx context.Context, topics []NewTopic) map[string]error {
	// Kafka refuses a request that takes more than 10,000 records of its metadata: one for each topic, partition and setting.
	// Far fewer keep each answer within its time.
	const mostRecords = 2000
	outcomes, first, records := map[string]error{}, 0, 0
	for i, topic := range topics {
		if records += 1 + topic.Partitions + len(topic.Config); records >= mostRecords || i == len(topics)-1 {
			maps.Copy(outcomes, c.createAtOnce(ctx, topics[first:i+1]))
			first, records = i+1, 0
		}
	}
	return outcomes
}

func (c *Cluster) createAtOnce(ctx context.Context, topics []NewTopic) map[string]error {
	request := kmsg.NewPtrCreateTopicsRequest()
	request.TimeoutMillis = int32(requestTimeout.Milliseconds())
	for _, topic := range topics {
		wanted := kmsg.CreateTopicsRequestTopic{
			Topic: topic.Name, NumPartitions: int32(topic.Partitions), ReplicationFactor: int16(topic.Replication),
		}
		for name, value := range topic.Config {
			wanted.Configs = append(wanted.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
		}
		request.Topics = append(request.Topics, wanted)
	}
	response, err := request.RequestWith(ctx, c.client)
	outcomes := map[string]error{}
	for _, topic := range topics {
		outcomes[topic.Name] = cmp.Or(err, errors.New("no answer from Kafka"))
	}
	if err != nil {
		return outcomes
	}
	for _, answer := range response.Topics {
		outcomes[answer.Topic] = kerr.ErrorForCode(answer.ErrorCode)
		if answer.ErrorCode != 0 && answer.ErrorMessage != nil {
			outcomes[answer.Topic] = fmt.Errorf("%w %s", outcomes[answer.Topic], *answer.ErrorMessage)
		}
	}
	return outcomes
}
