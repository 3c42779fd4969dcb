package ingest

import (
	"cmp"
	"math"
	"net/url"
	"slices"
	"strconv"

	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/sheet"
)

// Topic returns the topic that a sender named, if feeds may write to it.
func (b *Batch) Topic(name string) (*topology.Topic, *deadletter.Refusal) {
	topic := b.rules.Topology.Lookup(name)
	switch {
	case topic == nil:
		return nil, b.undeclared(name)
	case b.Permit != nil && b.forbid(b.Permit(topic)):
		return nil, deadletter.Refuse(deadletter.NotWritable, "%v", b.forbidden)
	case !topic.Fed():
		return nil, deadletter.Refuse(deadletter.NotWritable, "%s is a %s topic, which no sample feed may write to", topic.Name, kindOf(topic))
	}
	return topic, nil
}

// EventTopic returns the topic of a type of event, if senders may write to it.
func (b *Batch) EventTopic(eventType string) (*topology.Topic, *deadletter.Refusal) {
	topic, cleaned := b.rules.Topology.Lookup(eventType), b.rules.Topology.Lookup(topology.Clean(eventType))
	switch {
	case topic == nil && cleaned != nil:
		return nil, deadletter.Refuse(deadletter.UndeclaredTopic, "the type %.256q is not declared, and cleans to the same name as %q: send that type, or declare the topic under this one",
			eventType, cleaned.Declared())
	case topic == nil:
		return nil, deadletter.Refuse(deadletter.UndeclaredTopic, "the type %.256q is not declared: add `%.256q: {class: event}` under topics%s", eventType, eventType, b.nearEvent(eventType))
	case b.Permit != nil && b.forbid(b.Permit(topic)):
		return nil, deadletter.Refuse(deadletter.NotWritable, "%v", b.forbidden)
	case topic.Class != topology.Event || topic.Derived:
		return nil, deadletter.Refuse(deadletter.NotWritable, "%s is a %s topic, which takes no events from senders", topic.Name, kindOf(topic))
	}
	return topic, nil
}

func (b *Batch) nearEvent(eventType string) string {
	if !b.offersHints() {
		return ""
	}
	var names []string
	for _, topic := range b.rules.Topology.Topics() {
		if topic.Class == topology.Event && !topic.Derived {
			names = append(names, topic.Declared())
		}
	}
	return hint(eventType, names)
}

// Forbidden returns why the batch writes nothing more, or nil.
func (b *Batch) Forbidden() error { return b.forbidden }

func (b *Batch) forbid(reason error) bool {
	b.forbidden = cmp.Or(b.forbidden, reason)
	return reason != nil
}

// undeclared remembers its last answer, because looking for a near name is slow and such lines come in floods.
func (b *Batch) undeclared(name string) *deadletter.Refusal {
	if b.undeclaredRefusal != nil && b.undeclaredName == name {
		return b.undeclaredRefusal
	}
	err := topology.NoSuchTopic(name)
	if b.offersHints() {
		_, err = b.rules.Topology.Find(name)
	}
	b.undeclaredName = name
	b.undeclaredRefusal = deadletter.Refuse(deadletter.UndeclaredTopic, "%v (declare it under topics, or among a topic's aliases)", err)
	return b.undeclaredRefusal
}

// offersHints is false in a flood of refusals, where looking for a near name each time would take most of the work.
func (b *Batch) offersHints() bool { return b.ownLetters < mostRefusals }

// TopicOfRefused is Topic for input that is refused whatever it names. It returns nil if its letter has no topic.
func (b *Batch) TopicOfRefused(name string) (topic *topology.Topic) {
	if b.rules.Topology.Lookup(name) != nil {
		topic, _ = b.Topic(name)
	}
	return topic
}

func kindOf(topic *topology.Topic) string {
	if topic.Derived {
		return "built-in"
	}
	return string(topic.Class)
}

// Identity collects the values that say which series a sample is of.
type Identity struct {
	Topic *topology.Topic
	block.Series
	// Scaled is set once the sender has given a slope or an intercept, and hasUnit once it has given a unit.
	Scaled, hasUnit bool
	// ofChannel is set if the sender asked for the slope of the series' channel, whatever else it gave.
	ofChannel bool
}

// NewIdentity returns the identity of a topic's sample before anything is set.
func NewIdentity(topic *topology.Topic) Identity {
	id := Identity{Topic: topic, Series: block.Series{Labels: make([]string, len(topic.Labels))}}
	if topic.HasUnit() {
		id.Unit = topic.Fields[0].Unit
	}
	if topic.Counts {
		id.Slope = 1
	}
	return id
}

// Set takes one tag.
func (id *Identity) Set(name, value string) *deadletter.Refusal {
	topic := id.Topic
	switch {
	case slices.Contains(topic.Ignore, name):
	case topic.FieldIndex(name) >= 0:
		return deadletter.Refuse(deadletter.UndeclaredTag, "%s is a field of %s, and came as a tag", name, topic.Name)
	case !topic.Identifies(name):
		return deadletter.Refuse(deadletter.UndeclaredTag, "%s has no tag %.256q: declare it under labels, or under ignore%s",
			topic.Name, name, hint(name, append([]string{topic.Key, topology.ShotColumn}, topic.Labels...)))
	case len(value) > topology.MaxTextBytes:
		return deadletter.Refuse(deadletter.TooLarge, "%s has %d bytes, above the limit of %d for a key or label", name, len(value), topology.MaxTextBytes)
	case name == topic.Key:
		id.Key = value
	case slices.Contains(topic.Labels, name):
		id.Labels[slices.Index(topic.Labels, name)] = value
	case name == topology.ShotColumn:
		id.Shot = value
	case name == topology.ShotInferredColumn:
		id.ShotInferred = value == "true"
	case name == topology.UnitColumn:
		id.Unit, id.hasUnit = value, true
	case name == topology.SlopeColumn && value == sheet.ChannelSlope:
		id.ofChannel = true
	default:
		return id.setScale(name, value)
	}
	return nil
}

// KeyTag stands for the key among an origin's tags, whatever its name.
const KeyTag = ""

// setTags takes those of an origin, which win over a sample's own.
func (id *Identity) setTags(query string) (refusal *deadletter.Refusal) {
	if query == "" {
		return nil
	}
	tags, _ := url.ParseQuery(query) // ingestd wrote it
	for name, values := range tags {
		refusal = cmp.Or(refusal, id.Set(cmp.Or(name, id.Topic.Key), values[0]))
	}
	return refusal
}

func (id *Identity) setScale(name, value string) *deadletter.Refusal {
	number, err := strconv.ParseFloat(value, 64)
	if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
		return deadletter.Refuse(deadletter.WrongType, "%s is %.64q, not a finite number", name, value)
	}
	id.Scaled = true
	if name == topology.SlopeColumn {
		id.Slope = number
	} else {
		id.Intercept = number
	}
	return nil
}

// takeChannelScale gives counts that came without a scale that of their frames channel, if they have one.
func (id *Identity) takeChannelScale(channels map[string]block.Series) *deadletter.Refusal {
	if !id.Topic.Counts || id.Scaled && !id.ofChannel {
		return nil
	}
	channel, known := channels[ChannelName(id.Topic, &id.Series)]
	if !known {
		return nil
	}
	switch sameUnit := sheet.SameUnit(id.Unit, channel.Unit); {
	case !id.hasUnit, sameUnit && id.ofChannel:
	case id.ofChannel:
		return deadletter.Refuse(deadletter.WrongType,
			"the counts of %.256q stand for %.32q, and its channel's slope gives %.32q: send them with their own slope", id.Key, id.Unit, channel.Unit)
	case sameUnit && (channel.Slope != 1 || channel.Intercept != 0):
		return deadletter.Refuse(deadletter.WrongType,
			"%s takes counts, and those of %.256q with a unit and no slope could be raw counts or values in %.32q: add the slope %q for raw counts, or the slope 1 for values (`ingestd send` takes the output of `read --raw` as it is)",
			id.Topic.Name, id.Key, id.Unit, sheet.ChannelSlope)
	default:
		return nil
	}
	id.Slope, id.Intercept, id.Unit = channel.Slope, channel.Intercept, channel.Unit
	return nil
}

func hint(name string, valid []string) string {
	if suggest.Nearest(name, valid) == "" {
		return ""
	}
	return suggest.Hint(name, valid)
}
