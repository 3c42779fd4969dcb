package shot

import (
	"bytes"
	"cmp"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
)

// A shot is stored as state: its moments are fields, and each field's time is that of its announcement.

func (s *Shot) moments() map[string]**Moment {
	return map[string]**Moment{topology.ShotStart: &s.Start, topology.ShotTrigger: &s.Trigger, topology.ShotEnd: &s.End}
}

// Moment returns the start, the trigger or the end, by its name as a field.
func (s *Shot) Moment(name string) *Moment {
	switch name {
	case topology.ShotStart:
		return s.Start
	case topology.ShotTrigger:
		return s.Trigger
	}
	return s.End
}

func (s *Shot) update(topic *topology.Topic) *record.Update {
	state := record.NewState(&topic.Schema, s.ID)
	state.Shot = s.ID
	for name, moment := range s.moments() {
		if *moment != nil {
			state.Set(&topic.Fields[topic.FieldIndex(name)], block.Bytes([]int64{(*moment).At}), (*moment).Announced)
		}
	}
	if s.End != nil {
		implied := block.Bool(topology.ShotEndImplied, s.End.Implied)
		state.Set(&implied.Field, implied.Data, s.End.Announced)
	}
	return &record.Update{State: state, Origin: record.Origin{Feed: "shots", Arrival: s.announced()}}
}

// fromRow reads one row of a shots topic. Announced gives a moment's own time of announcement, where that is known.
func fromRow(b *block.Block, row int, announced map[string]int64) Shot {
	s := Shot{ID: b.Key}
	for name, moment := range s.moments() {
		column := b.Column(topology.Field{Name: name, Type: topology.Timestamp})
		if column.Type == topology.Timestamp && len(column.Shape) == 0 && !column.Null(row) {
			*moment = &Moment{At: block.View[int64](column.Cell(row))[0], Announced: cmp.Or(announced[name], b.Time(row))}
		}
	}
	if implied := b.Column(topology.Field{Name: topology.ShotEndImplied, Type: topology.Bool}); s.End != nil {
		s.End.Implied = bytes.Equal(implied.Cell(row), []byte{1})
	}
	return s
}

// FromRecords reads the latest records of a shots topic. A record that is not a shot is skipped, and tiering makes it a dead
// letter.
func FromRecords(records []*kgo.Record) (shots []Shot) {
	for _, r := range records {
		state, err := record.DecodeState(r)
		if err != nil {
			continue
		}
		if b, err := state.Block(); err == nil {
			shots = append(shots, fromRow(b, 0, state.Times))
		}
	}
	return shots
}

// FromHistory reads the announcements in a block of a shots topic.
func FromHistory(b *block.Block) (shots []Shot) {
	for row := range b.Rows {
		shots = append(shots, fromRow(b, row, nil))
	}
	return shots
}

// TimelineOf returns the shots that some announcements add up to.
func TimelineOf(announcements []Shot) *Timeline {
	timeline, _ := noShots.with(announcements)
	return timeline
}
