package provision

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/topology"
)

// SpecOf returns a topic as it is created. A replication of 0 means three, or as many brokers as there are.
func SpecOf(topic *topology.Topic, replication int, cluster kafka.Overview) kafka.NewTopic {
	replication = replicasOn(cluster, replication)
	config := topic.KafkaConfig()
	config["max.message.bytes"] = strconv.Itoa(kafka.DefaultBatchLimit)
	config[inSyncSetting] = strconv.Itoa(majorityOf(replication))
	return kafka.NewTopic{Name: topic.Name, Partitions: topic.Partitions, Replication: replication, Config: config}
}

// inSyncSetting is how many replicas must have a record before Kafka confirms it.
const inSyncSetting = "min.insync.replicas"

func majorityOf(replicas int) int { return replicas/2 + 1 }

func replicasOn(cluster kafka.Overview, replication int) int {
	if replication == 0 || cluster.Embedded {
		return min(3, cluster.Brokers)
	}
	return replication
}

// fewReplicas says how a topic is less safe than one that the config would create, or returns "".
func fewReplicas(found kafka.TopicOverview, wanted int) string {
	if found.Replicas >= wanted {
		return ""
	}
	return fmt.Sprintf("it has a replication factor of %d, not %d: add replicas with Kafka's kafka-reassign-partitions, or lower kafka.replication", found.Replicas, wanted)
}

// lackingInSync returns what a topic's min.insync.replicas must be raised to, or "". More than it has replicas would stop all writes.
func lackingInSync(found kafka.TopicOverview, wanted int, config map[string]string) string {
	actual, err := strconv.Atoi(config[inSyncSetting])
	if least := min(majorityOf(wanted), found.Replicas); err == nil && actual < least {
		return strconv.Itoa(least)
	}
	return ""
}

func (p *Planner) planTopics(ctx context.Context, cluster kafka.Overview) (plan Plan, err error) {
	configs, err := p.Cluster.Configs(ctx, nil, cluster.Existing()...)
	if err != nil {
		return nil, fmt.Errorf("read the topics' settings, which takes an administrator (see --user): %w", err)
	}
	for _, topic := range p.Topology.Topics() {
		subject := "topic " + topic.Name
		switch found := cluster.Topics[topic.Name]; {
		case errors.Is(found.Err, kafka.ErrNoTopic):
			spec := SpecOf(topic, p.Replication, cluster)
			detail := fmt.Sprintf("%s; partitions %d, replicas %d", topic.Policy(), spec.Partitions, spec.Replication)
			plan = append(plan, Step{Add, subject, detail, topic, func(ctx context.Context) error {
				return p.Cluster.Create(ctx, []kafka.NewTopic{spec})[topic.Name]
			}})
		case found.Err != nil:
			return nil, fmt.Errorf("%s, which takes an administrator (see --user): %w", subject, found.Err)
		case found.Partitions != topic.Partitions:
			plan = append(plan, Step{Kind: Refused, Subject: subject, Detail: fmt.Sprintf(
				"it has %d partitions and the config says %d. Another count would move keys, which breaks their order: keep the count, or declare a new topic",
				found.Partitions, topic.Partitions)})
		default:
			wanted, replicas := topic.KafkaConfig(), replicasOn(cluster, p.Replication)
			if least := lackingInSync(found, replicas, configs[topic.Name]); least != "" {
				wanted[inSyncSetting] = least
			}
			if detail := fewReplicas(found, replicas); detail != "" {
				plan = append(plan, Step{Kind: Unmended, Subject: subject, Detail: detail})
			}
			steps, err := p.planSettings(ctx, topic, wanted, configs[topic.Name])
			if err != nil {
				return nil, fmt.Errorf("%s: %w", subject, err)
			}
			plan = append(plan, steps...)
		}
	}
	return plan, nil
}

func (p *Planner) planSettings(ctx context.Context, topic *topology.Topic, wanted, actual map[string]string) (Plan, error) {
	var changes []kadm.AlterConfig
	var details []string
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if value, described := actual[name]; described && value != wanted[name] {
			changes, details = append(changes, kadm.AlterConfig{Name: name, Value: new(wanted[name])}), append(details, fmt.Sprintf("%s %s -> %s", name, value, wanted[name]))
		}
	}
	if len(changes) == 0 {
		return nil, nil
	}
	step := Step{Kind: Alter, Subject: "topic " + topic.Name, Detail: strings.Join(details, "; "), Topic: topic}
	loss, err := p.lossFrom(ctx, topic, actual)
	if loss != "" {
		step.Kind, step.Detail = Refused, step.Detail+": "+loss
		return Plan{step}, err
	}
	step.apply = func(ctx context.Context) error {
		answers, err := p.Cluster.Admin.AlterTopicConfigs(ctx, changes, topic.Name)
		if err != nil {
			return err
		}
		return answers[0].Err
	}
	return Plan{step}, err
}

// lossFrom says what a topic would lose by going from its actual settings to its policy, or "" for nothing.
func (p *Planner) lossFrom(ctx context.Context, topic *topology.Topic, actual map[string]string) (string, error) {
	kept, _ := strconv.ParseInt(actual["retention.ms"], 10, 64) // Kafka has checked it
	shortens := topic.Class.Expires() && (kept < 0 || kept > topic.Retention.Milliseconds())
	compacted := strings.Contains(actual["cleanup.policy"], "compact")
	startsCompacting, startsExpiring := topic.Class == topology.State && !compacted, topic.Class.Expires() && !strings.Contains(actual["cleanup.policy"], "delete")
	if shortens && topology.ChainName(topic.Name) {
		return "it holds a chain, which is kept for ever", nil
	} else if !shortens && !startsCompacting && !startsExpiring {
		return "", nil
	}
	partitions, err := p.Cluster.Partitions(ctx, topic.Name)
	if err != nil {
		return "", err
	}
	young, err := p.Cluster.OffsetsAt(ctx, partitions, time.Now().Add(-topic.Retention))
	var records, old int64
	for i, partition := range partitions {
		records, old = records+partition.End-partition.Start, old+young[i]-partition.Start
	}
	switch {
	case startsCompacting && records > 0:
		return fmt.Sprintf("compaction would drop all but the last of each key, of %d records: declare a new topic", records), err
	case startsExpiring && records > 0:
		return "the latest state of its keys would expire: declare a new topic", err
	case shortens && old > 0 && !p.AllowExpiry:
		return fmt.Sprintf("%d records would expire at once: once they are tiered or not needed, add --allow-expiry", old), err
	}
	return "", err
}
