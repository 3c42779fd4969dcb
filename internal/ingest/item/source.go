package item

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/sheet"
)

// Source is an item whose readings go to one writer. It keeps what that would otherwise look up for each of them.
type Source struct {
	*Item
	last *ingest.LastMessage
	// series is that of the readings with this unit and this name of a mark, or nil.
	series     *ingest.Series
	unit, mark string
}

// lastIn goes by the item's name and by where it goes, since a new place has yet to get its value.
func (s *Source) lastIn(latest *ingest.Latest) *ingest.LastMessage {
	if s.last == nil {
		s.last = latest.Of(strings.Join(append([]string{s.Name, s.Topic.Name, s.Field.Name, s.Key}, s.Labels...), " "))
	}
	return s.last
}

func (s *Source) identity(unit string, mark Mark) *ingest.Identity {
	id := ingest.NewIdentity(s.Topic)
	id.Key = s.Key
	copy(id.Labels, s.Labels)
	if s.Topic.Identifies(topology.UnitColumn) {
		id.Unit = cmp.Or(unit, id.Unit)
	}
	// A value in volts is no count, so the slope of a channel with the same key must not apply to it.
	id.Scaled = sheet.PhysicalUnit(unit)
	if at := slices.Index(s.Topic.Labels, mark.Column); at >= 0 {
		id.Labels[at] = mark.Name
	}
	return &id
}

// takesAsItIs reports whether some cells are a whole sample of a measurement, and need no conversion. Most are.
func (s *Source) takesAsItIs(cells []block.Column) bool {
	fields := s.Topic.Fields
	return len(cells) == 1 && len(fields) == 1 && s.Topic.Class == topology.Measurement &&
		cells[0].Name == fields[0].Name && cells[0].SameType(&fields[0]) && fields[0].Width() > 0 && !cells[0].HasNulls()
}
