package tiering

import (
	"cmp"
	"context"
	"time"

	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/topology"
)

const (
	roundEvery = time.Second
	// Asking Kafka about a topic costs this share of the time between two looks, so that idle topics cost a fixed share of a core.
	lookPerTopic = 7500 * time.Microsecond
	// Dead letters, and topics under names that are no longer in use, are looked at this seldom at most.
	quietLook = 15 * time.Second
)

// visit is why a topic gets a pass.
type visit struct {
	topic *topology.Topic
	// flush has every record tiered, whatever its age.
	flush bool
	// shotOver is set if Kafka had all samples of a finished shot before the topic was listed.
	shotOver bool
	// listed is the topic as Kafka had it when the round began, if it was asked then.
	listed *kafka.Listing
}

// round gives a pass to each topic that may need one. It asks Kafka about all of them together, and that is all that most cost.
func (t *Tierer) round(ctx context.Context) {
	t.share(ctx)
	visits := t.planVisits(ctx)
	names := make([]string, len(visits))
	for i := range visits {
		names[i] = visits[i].topic.Name
	}
	for i, listed := range t.Cluster.List(ctx, names) {
		if visits[i].listed = &listed; t.KafkaReady() {
			_ = t.pass(ctx, visits[i]) // it has reported any error
		}
	}
	release, err := t.takeTurn(ctx)
	if err != nil {
		return
	}
	defer release()
	for _, machine := range t.Topology().Machines() {
		t.Health.Report("events of the shots of "+machine, t.tellOfShots(machine))
	}
}

func (t *Tierer) planVisits(ctx context.Context) (visits []visit) {
	release, err := t.takeTurn(ctx)
	if err != nil {
		return nil
	}
	defer release()
	now, topics, shotEnds := time.Now(), t.Topics(), map[string]int64{}
	for _, machine := range t.Topology().Machines() {
		shotEnds[machine] = t.lastShotEnd(machine)
	}
	for _, topic := range topics {
		state, declared := t.stateOf(topic), t.declared(topic)
		v := visit{topic: topic, flush: t.renamed(topic)}
		v.shotOver = declared && topic.TieredAtShotEnd() && t.shotOver(ctx, topic, &state.shots, shotEnds[topic.Machine()])
		// A first record must be noticed well before it is due.
		pause := min(lookPerTopic*time.Duration(len(topics)), topic.TierAfter/4)
		if topic.Class == topology.DeadLetter || !declared {
			pause = max(pause, quietLook)
		} else if state.lively || state.due() {
			pause = 0
		}
		if v.shotOver || now.Sub(state.visited) >= pause-roundEvery/2 {
			state.visited, visits = now, append(visits, v)
		}
	}
	return visits
}

// topicState is what the tierer remembers of a topic.
type topicState struct {
	partitions map[int32]*partition
	shots      shotWatch
	visited    time.Time
	// lively is set if the last pass found new records, or failed.
	lively bool
}

func (t *Tierer) stateOf(topic *topology.Topic) *topicState {
	state := t.topics[topic.Name]
	if state == nil {
		var told int64
		if topic.TieredAtShotEnd() && t.declared(topic) {
			told, _ = t.told(topic.Machine()) // tellOfShots reports it
		}
		state = &topicState{partitions: map[int32]*partition{}, shots: shotWatch{tiered: cmp.Or(told, t.started.UnixNano())}}
		t.topics[topic.Name] = state
	}
	return state
}

func (s *topicState) due() bool {
	for _, p := range s.partitions {
		if p.due() {
			return true
		}
	}
	return false
}
