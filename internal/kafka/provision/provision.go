// Package provision brings a cluster to a config. A daemon only creates the topics that are missing and
// reports those that differ; an administrator's plan also changes topics, ACLs and schemas.
package provision

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ingestd/ingestd/internal/base/health"
	"github.com/ingestd/ingestd/internal/base/sleep"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/topology"
)

const (
	pingEvery   = time.Second
	reviewEvery = 15 * time.Second
	// With thousands of topics, reviews are further apart. A publisher that misses its topic asks for one at once.
	reviewPerTopic = 15 * time.Millisecond
	pingTimeout    = 5 * time.Second
)

// Provisioner watches over a cluster.
type Provisioner struct {
	Cluster  *kafka.Cluster
	Topology func() *topology.Topology
	Health   *health.Board
	// Replication is the replication factor of new topics; 0 means three, or as many brokers as there are.
	Replication int
	// Created is called with the topics that the provisioner has created.
	Created func([]*topology.Topic)

	up, embedded, reviewed, poked atomic.Bool
}

// Up reports whether Kafka answered the last check.
func (p *Provisioner) Up() bool { return p.up.Load() }

// Ready reports whether Kafka is up, and the topics have been looked at since it came up.
func (p *Provisioner) Ready() bool { return p.reviewed.Load() }

// Embedded reports whether the cluster is the embedded broker, supervised or alone.
func (p *Provisioner) Embedded() bool { return p.embedded.Load() }

// Poke asks for a review of the topics soon.
func (p *Provisioner) Poke() { p.poked.Store(true) }

// Run checks the cluster until ctx ends.
func (p *Provisioner) Run(ctx context.Context) {
	var nextReview time.Time
	for {
		err := p.ping(ctx)
		if err == nil && (p.poked.Swap(false) || !time.Now().Before(nextReview)) {
			var settled bool
			nextReview = time.Time{}
			if settled, err = p.review(ctx); settled {
				nextReview = time.Now().Add(max(reviewEvery, reviewPerTopic*time.Duration(len(p.Topology().Topics()))))
			}
		}
		if ctx.Err() != nil {
			return
		}
		if errors.Is(err, kafka.ErrOtherCluster) {
			nextReview, err = time.Time{}, fmt.Errorf("%w; samples wait in the spool meanwhile", err)
		} else if err != nil {
			nextReview, err = time.Time{}, fmt.Errorf("%w; samples wait in the spool, so bring it back before that fills", err)
		}
		p.Health.Report(health.Kafka, err)
		p.reviewed.Store(err == nil)
		if !sleep.For(ctx, pingEvery) {
			return
		}
	}
}

func (p *Provisioner) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	overview, err := p.Cluster.Overview(ctx)
	if p.up.Store(err == nil); err == nil {
		p.embedded.Store(overview.Embedded)
	}
	return err
}

// review creates the missing topics and reports those that differ. Settled means that no topic needs another try.
func (p *Provisioner) review(ctx context.Context) (settled bool, err error) {
	topics := p.Topology().Topics()
	overview, err := p.Cluster.Overview(ctx, namesOf(topics)...)
	if err != nil {
		return false, err
	}
	configs, _ := p.Cluster.Configs(ctx, settingsOf(topics), overview.Existing()...) // without the right to ask, there is nothing to compare
	missing := slices.DeleteFunc(slices.Clone(topics), func(topic *topology.Topic) bool {
		found := overview.Topics[topic.Name]
		if found.Err == nil {
			found.Err = differences(topic, found, replicasOn(overview, p.Replication), configs[topic.Name])
		} else if errors.Is(found.Err, kafka.ErrNoTopic) {
			return false
		}
		p.Health.Report("topic "+topic.Name, found.Err)
		return true
	})
	return p.create(ctx, missing, overview), nil
}

func (p *Provisioner) create(ctx context.Context, topics []*topology.Topic, cluster kafka.Overview) (done bool) {
	if len(topics) == 0 {
		return true
	}
	specs := make([]kafka.NewTopic, len(topics))
	for i, topic := range topics {
		specs[i] = SpecOf(topic, p.Replication, cluster)
	}
	done = true
	var created []*topology.Topic
	outcomes := p.Cluster.Create(ctx, specs)
	for _, topic := range topics {
		err := outcomes[topic.Name]
		if err == nil {
			created = append(created, topic)
		} else if done = false; errors.Is(err, kerr.TopicAlreadyExists) {
			err = nil // another daemon was quicker, and the next review compares its work
		} else {
			err = fmt.Errorf("it is missing, and could not be created (see `ingestd topology apply`): %w", err)
		}
		if ctx.Err() == nil {
			p.Health.Report("topic "+topic.Name, err)
		}
	}
	if len(created) > 0 {
		p.Created(created)
		slog.Info("created topics", "count", len(created), "replication", specs[0].Replication)
	}
	return done
}

// settingsOf returns the names of the settings in Kafka that any of the topics has a value for.
func settingsOf(topics []*topology.Topic) []string {
	settings := map[string]string{inSyncSetting: ""}
	for _, topic := range topics {
		maps.Copy(settings, topic.KafkaConfig())
	}
	return slices.Collect(maps.Keys(settings))
}

// differences compares only the settings that the broker describes.
func differences(topic *topology.Topic, existing kafka.TopicOverview, replicas int, config map[string]string) error {
	var found []string
	if existing.Partitions != topic.Partitions {
		found = append(found, fmt.Sprintf("it has %d partitions, not %d", existing.Partitions, topic.Partitions))
	}
	if few := fewReplicas(existing, replicas); few != "" {
		found = append(found, few)
	}
	if least := lackingInSync(existing, replicas, config); least != "" {
		found = append(found, fmt.Sprintf("%s is %s, not %s", inSyncSetting, config[inSyncSetting], least))
	}
	policy := topic.KafkaConfig()
	for _, name := range slices.Sorted(maps.Keys(policy)) {
		if actual, described := config[name]; described && !topic.Tolerates(name, actual) {
			found = append(found, fmt.Sprintf("%s is %s, not %s", name, actual, policy[name]))
		}
	}
	if len(found) == 0 {
		return nil
	}
	return fmt.Errorf("it differs from the config and was left as it is: %s; see `ingestd topology plan`", strings.Join(found, "; "))
}
