package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// NewTopic is a topic to create.
type NewTopic struct {
	Name                    string
	Partitions, Replication int
	Config                  map[string]string
}

// Create makes topics in one request, and returns each one's outcome.
func (c *Cluster) Create(ctx context.Context, topics []NewTopic) map[string]error {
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
