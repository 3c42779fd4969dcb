// Package topology holds the names, classes and schemas of topics. It does no I/O.
package topology

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/base/suggest"
)

// Fields of a machine's shots topic.
const (
	ShotStart   = "start"
	ShotTrigger = "trigger"
	ShotEnd     = "end"
	// ShotEndImplied is true where the end was not announced, and is the start of the next shot.
	ShotEndImplied = "end_implied"
)

// Topic is one Kafka topic with its policy. It does not change once it is in a Topology.
type Topic struct {
	Name  string
	Class Class
	Schema
	// Original is an event's name as it was declared, if that had to be cleaned. Naming is its convention, if any.
	Original, Naming string
	Aliases          []string
	Ignore           []string
	Partitions       int
	Retention        time.Duration
	TierAfter        time.Duration // 0: never tiered
	Linger           time.Duration
	// Body, if set, is what each proposal, command or event's data must fit.
	Body *BodySchema
	// IgnoresShotEnds keeps the end of a shot from tiering the topic, which would leave a slow one with a small file for each.
	IgnoresShotEnds bool
	// Derived marks the topics of shots, dead letters and ingestd's own events, which no config declares.
	Derived bool
	// Parent is the topic whose dead letters this one holds.
	Parent *Topic
	// Former is the topic under each alias that could have been its name once. What was stored under those is a part of it.
	Former []*Topic
}

// Machine is the first segment of the name, or "" for a topic of no machine.
func (t *Topic) Machine() string {
	if t.Class == Event || t.Class == DeadLetter {
		return ""
	}
	machine, _, _ := strings.Cut(t.Name, ".")
	return machine
}

// Declared is the name that the config gives.
func (t *Topic) Declared() string { return cmp.Or(t.Original, t.Name) }

// Tiered reports whether the topic's samples go to Parquet.
func (t *Topic) Tiered() bool { return t.TierAfter > 0 }

// TieredAtShotEnd reports whether the end of a shot of its machine sends the topic's samples to Parquet.
func (t *Topic) TieredAtShotEnd() bool { return t.Tiered() && t.Machine() != "" && !t.IgnoresShotEnds }

// WithFormer returns the topic under each of its former names, and then under its own.
func (t *Topic) WithFormer() []*Topic { return append(slices.Clip(t.Former), t) }

// Fed reports whether sample feeds may write to the topic.
func (t *Topic) Fed() bool { return t.Class.HasSamples() && !t.Derived }

// Identifies reports whether a column says which series a sample is of, and is no field.
func (t *Topic) Identifies(name string) bool {
	switch name {
	case t.Key, ShotColumn, ShotInferredColumn:
		return true
	case UnitColumn:
		return t.Class == Measurement && t.HasUnit() && !slices.Contains(t.Ignore, name)
	case SlopeColumn, InterceptColumn:
		if t.Counts {
			return true
		}
	}
	return slices.Contains(t.Labels, name)
}

// Topology is a set of topics. It is safe for concurrent use once the last Add has returned.
type Topology struct {
	topics    []*Topic
	byName    map[string]*Topic // aliases too
	byKafka   map[string]*Topic
	machines  []string
	ownPrefix string
}

// New returns a topology with nothing declared.
func New() *Topology {
	t := &Topology{byName: map[string]*Topic{}, byKafka: map[string]*Topic{}}
	t.index(deadLetterTopic(Unrouted, nil))
	return t
}

// Add declares a topic, and with it its dead-letter topic and its machine's shots.
func (t *Topology) Add(topic *Topic) error {
	for _, alias := range topic.Aliases {
		if ValidateName(alias, topic.Class) == nil {
			former := *topic
			former.Name, former.Aliases, former.Former = alias, nil, nil
			topic.Former = append(topic.Former, &former)
		}
	}
	added := []*Topic{topic}
	if machine := topic.Machine(); machine != "" && !slices.Contains(t.machines, machine) {
		t.machines = append(t.machines, machine)
		added = append(added, ShotsTopic(machine))
	}
	for _, parent := range added {
		for _, each := range []*Topic{parent, deadLetterTopic(DeadLetterName(parent.Name), parent)} {
			if err := t.checkFree(each); err != nil {
				return err
			}
			t.index(each)
		}
	}
	return nil
}

func (t *Topology) checkFree(topic *Topic) error {
	if other := t.byName[topic.Name]; other != nil && other.Name == topic.Name && other.Declared() != topic.Declared() {
		return fmt.Errorf("%q and %q both clean to %q, so each would get the other's events: rename one", other.Declared(), topic.Declared(), topic.Name)
	}
	for _, name := range append([]string{topic.Name, topic.Declared()}, topic.Aliases...) {
		if other, taken := t.byName[name]; taken {
			return fmt.Errorf("the name %q is already taken by %s", name, other.Name)
		}
	}
	if other, taken := t.byKafka[kafkaIdentity(topic.Name)]; taken {
		return fmt.Errorf("%s and %s collide, because Kafka takes . and _ for the same", other.Declared(), topic.Declared())
	}
	return nil
}

func (t *Topology) index(topic *Topic) {
	t.topics = append(t.topics, topic)
	t.byName[topic.Name], t.byName[topic.Declared()] = topic, topic
	t.byKafka[kafkaIdentity(topic.Name)] = topic
	for _, alias := range topic.Aliases {
		t.byName[alias] = topic
	}
}

// Topics returns every topic, derived ones included. The caller must not change the slice.
func (t *Topology) Topics() []*Topic { return t.topics }

// Machines returns the machines in the order of their first topic.
func (t *Topology) Machines() []string { return t.machines }

// Lookup returns the topic with that name or alias, or nil.
func (t *Topology) Lookup(name string) *Topic { return t.byName[name] }

// Stores returns the topic that the records and files under a name are part of, or nil. Unlike Lookup, it knows the
// dead-letter topics of former names.
func (t *Topology) Stores(name string) *Topic {
	if parent, _ := DeadLetterParent(name); t.byName[name] == nil && t.byName[parent] != nil {
		name = DeadLetterName(t.byName[parent].Name)
	}
	return t.byName[name]
}

// Find is Lookup with an error that offers the nearest name.
func (t *Topology) Find(name string) (*Topic, error) {
	if topic := t.byName[name]; topic != nil {
		return topic, nil
	}
	var names []string
	for _, topic := range t.topics {
		if !topic.Derived {
			names = append(append(names, topic.Name), topic.Aliases...)
		}
	}
	if nearest := suggest.Nearest(name, names); nearest != "" {
		return nil, fmt.Errorf("%w; did you mean %q?", NoSuchTopic(name), nearest)
	}
	return nil, NoSuchTopic(name)
}

// NoSuchTopic is the error of Find, without the search for a near name.
func NoSuchTopic(name string) error { return fmt.Errorf("no topic is named %.256q", name) }

// Shots returns the topic that holds a machine's shots.
func (t *Topology) Shots(machine string) (*Topic, error) {
	if !slices.Contains(t.machines, machine) {
		return nil, fmt.Errorf("no machine is named %.256q%s", machine, suggest.Hint(machine, t.machines))
	}
	return t.byName[ShotsName(machine)], nil
}

// SetLetterRetention sets how long Kafka keeps dead letters, once every topic has been added. Their tiering stays well ahead of that.
func (t *Topology) SetLetterRetention(retention time.Duration) {
	for _, topic := range t.topics {
		if topic.Class != DeadLetter {
			continue
		}
		for _, each := range topic.WithFormer() {
			each.Retention, each.TierAfter = retention, min(each.TierAfter, retention/4)
		}
	}
}

func deadLetterTopic(name string, parent *Topic) *Topic {
	topic := DeadLetter.Defaults(name)
	topic.Derived, topic.Parent = true, parent
	if parent == nil {
		return topic
	}
	if parent.Class.Permanent() { // the gate audits what it refuses, and writes no letters
		topic.TierAfter = 0
	}
	for _, former := range parent.Former {
		topic.Former = append(topic.Former, deadLetterTopic(DeadLetterName(former.Name), former))
	}
	return topic
}

// Undeclared returns a stand-in for a topic that has samples or dead letters left, and that no config declares any more.
func Undeclared(name string) *Topic {
	if _, letters := DeadLetterParent(name); letters {
		return deadLetterTopic(name, nil)
	}
	topic := Measurement.Defaults(name)
	topic.TierAfter, topic.Derived = time.Hour, true
	topic.Schema = Schema{Key: "key", Fields: []Field{{Name: ValueColumn, Type: Float64}}} // records bring their own
	return topic
}

// Stored returns every topic under every name that it may have records or files under.
func (t *Topology) Stored() (topics []*Topic) {
	topics = make([]*Topic, 0, len(t.topics))
	for _, topic := range t.topics {
		topics = append(append(topics, topic.Former...), topic)
	}
	return topics
}

// StoredAs returns the one of Stored that has a name, or nil.
func (t *Topology) StoredAs(name string) *Topic {
	if current := t.Stores(name); current != nil {
		for _, topic := range current.WithFormer() {
			if topic.Name == name {
				return topic
			}
		}
	}
	return nil
}

// IsShots reports whether the topic holds a machine's shots.
func (t *Topic) IsShots() bool { return t.Class == State && t.Derived }

// ShotsTopic returns the topic of a machine's shots, as every topology has it.
func ShotsTopic(machine string) *Topic {
	return &Topic{
		Name: ShotsName(machine), Class: State, Partitions: 1, TierAfter: time.Hour, Derived: true,
		Schema: Schema{Key: ShotColumn, Fields: []Field{
			{Name: ShotStart, Type: Timestamp},
			{Name: ShotTrigger, Type: Timestamp},
			{Name: ShotEnd, Type: Timestamp},
			{Name: ShotEndImplied, Type: Bool},
		}},
	}
}
