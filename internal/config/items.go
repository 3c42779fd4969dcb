package config

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ingestd/ingestd/internal/base/suggest"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/ingest/item"
	"github.com/ingestd/ingestd/internal/topology"
)

// itemReader reads the items of one feed, such as its PVs.
type itemReader struct {
	*feedReader
	// kind is what an item is called, and mark the column that says what its values are worth.
	kind, mark string
	// feedTopic is for the items that name none.
	feedTopic *topology.Topic
	// lines has the line of each name and each field of a series so far.
	lines map[string]int
}

// readAll reads each item of a list until one has a problem, since the others would mostly say the same.
func (r *itemReader) readAll(n *node, list string, read func(*node) (valid bool)) {
	r.lines = map[string]int{}
	items := n.child(list).items()
	if len(items) == 0 {
		n.at(list).fail("name at least one %s", r.kind)
	}
	for _, each := range items {
		if !read(each) {
			return
		}
	}
}

// readItem reads where an item's values go, with the settings that are its kind's own. The first of the required ones can stand for the whole item.
func (r *itemReader) readItem(n *node, into *item.Item, own settings, required ...string) (valid bool) {
	before, field, topic := len(n.document.problems), "", r.feedTopic
	if n.kind == scalar && len(required) == 1 {
		own[required[0]](n)
	} else {
		maps.Copy(own, settings{"topic": r.topic(&topic), "key": text(&into.Key), "labels": later, "field": text(&field)})
		n.read(own, required...)
	}
	if topic == nil || !topic.Fed() {
		if len(r.broken) == 0 && len(n.document.problems) == before {
			n.fail("give a topic of measurements or state, here or on the feed")
		}
		return false
	}
	into.Topic, into.Labels = topic, readLabels(n, topic)
	if !topic.ShotKeyed() {
		into.Key = cmp.Or(into.Key, into.Name)
	}
	fields := slices.DeleteFunc(topic.FieldNames(), func(name string) bool { return name == r.mark })
	if field == "" && len(fields) == 1 {
		field = fields[0]
	}
	if field = cmp.Or(field, topology.ValueColumn); slices.Contains(fields, field) {
		into.Field = &topic.Fields[topic.FieldIndex(field)]
	} else {
		n.at("field").fail("%s has no field %q%s", topic.Name, field, suggest.Hint(field, fields))
	}
	return len(n.document.problems) == before && r.isNew(n, into)
}

func (r *itemReader) isNew(n *node, read *item.Item) bool {
	for _, identity := range []string{read.Name, ingest.ChannelName(read.Topic, &block.Series{Key: read.Key, Labels: read.Labels}) + read.Field.Name} {
		if line, repeated := r.lines[identity]; repeated && identity != "" {
			n.fail("the %s on line %d has the same name, or the same key, labels and field", r.kind, line)
			return false
		}
		r.lines[identity] = n.line
	}
	return true
}
