package ingest

import (
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/sheet"
)

// A row without a time gets that of its arrival. One that has its time under another name must not.

// MayBeTime reports whether a name that the topic does not know is one that times go by.
func MayBeTime(topic *topology.Topic, name string) bool {
	return topic.FieldIndex(name) < 0 && !topic.Identifies(name) && !slices.Contains(topic.Ignore, name) && (name == "ts" || sheet.NamesTime(name))
}

// ReadTime reads the time of a row. Under another name than time, it must be a date beyond doubt.
func (b *Batch) ReadTime(name, text string) (int64, *deadletter.Refusal) {
	const year1973 = 1e17
	at, err := block.ParseTimeIn(text, time.Duration(b.Origin.Precision))
	switch {
	case err != nil && at != 0:
		return 0, deadletter.Refuse(deadletter.WrongType, "%s: %v: declare the unit as the parameter time-unit, or as a subscription's precision", name, err)
	case err != nil:
		return 0, deadletter.Refuse(deadletter.WrongType, "%s: %v", name, err)
	case name != topology.TimeColumn && at < year1973:
		return 0, unclearTime(name)
	}
	return at, nil
}

func unclearTime(name string) *deadletter.Refusal {
	return deadletter.Refuse(deadletter.UndeclaredField, "%.64q seems to be the sample's time, and is not read as one: send a date as time, or declare this name under fields or ignore", name)
}

func (s *Sample) noteDated(name []byte) {
	if slices.Contains(s.undeclared, string(name)) {
		s.dated = string(name)
	}
}

// checkArrivalTime refuses a sample that would take the time of its arrival, although it has a date, or something that is named as a time.
func (s *Sample) checkArrivalTime(at int64) *deadletter.Refusal {
	if at != s.batch.Origin.Arrival && !s.Untimed {
		return nil
	}
	for _, name := range s.undeclared {
		if name == s.dated || MayBeTime(s.series.Topic(), name) {
			return unclearTime(name)
		}
	}
	return nil
}
