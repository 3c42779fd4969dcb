package item

import (
	"slices"

	"github.com/ingestd/ingestd/internal/topology"
)

// Mark is what a source says of a value's worth, such as an alarm. It goes to the label or the field that is named Column, if the topic has one.
type Mark struct {
	Column, Name string
	// Number is for a numeric field. A higher one is worse.
	Number uint8
}

// Keeps reports whether a topic has a place for the marks of a column.
func Keeps(topic *topology.Topic, column string) bool {
	return topic.FieldIndex(column) >= 0 || slices.Contains(topic.Labels, column)
}

// sharedMarks has the keys of state topics in which several fields share one mark, by topic and key.
type sharedMarks map[[2]string]*sharedMark

// sharedMark must be the worst of a key's fields, or a good value would vouch for its neighbours. A nil one is not shared.
type sharedMark struct {
	// byField has the marks at the places of their fields in the topic.
	byField []Mark
	// written is the mark of the key's latest update, and at is its time.
	written Mark
	at      int64
}

// note takes the mark of an item's latest reading, and returns that of its key.
func (all sharedMarks) note(of *Item, mark Mark) *sharedMark {
	const valueAndMark = 2
	topic := of.Topic
	if topic.Class != topology.State || len(topic.Fields) <= valueAndMark || topic.FieldIndex(mark.Column) < 0 {
		return nil
	}
	name := [2]string{topic.Name, of.Key}
	if all[name] == nil {
		all[name] = &sharedMark{byField: make([]Mark, len(topic.Fields))}
	}
	all[name].byField[topic.FieldIndex(of.Field.Name)] = mark
	return all[name]
}

func (s *sharedMark) worstOr(own Mark) (worst Mark) {
	if s == nil {
		return own
	}
	for _, mark := range s.byField {
		if worst.Column == "" || mark.Number > worst.Number {
			worst = mark
		}
	}
	return worst
}

// wrote notes an update with the worst mark. One that is older than the state leaves the state's mark as it is.
func (s *sharedMark) wrote(at int64) {
	if s != nil && at >= s.at {
		s.written, s.at = s.worstOr(Mark{}), at
	}
}
