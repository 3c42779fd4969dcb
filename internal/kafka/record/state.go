package record

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/kafka"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
)

// StateHeader holds what the flat value cannot: the types, and when each field was last set.
const StateHeader = "ingestd-state"

// State holds the known fields of one key: all of them in a record, and only some in an update.
type State struct {
	Key          string           `json:"-"`
	Schema       *topology.Schema `json:"schema"`
	Shot         string           `json:"shot_id,omitempty"`
	ShotInferred bool             `json:"shot_inferred,omitempty"`
	// Version is set only in a row of the history that was sent to replace others.
	Version string `json:"version,omitempty"`
	// Times and Values have an entry for each known field.
	Times  map[string]int64           `json:"times"`
	Values map[string]json.RawMessage `json:"values,omitempty"`
}

// NewState returns a state with no field known.
func NewState(schema *topology.Schema, key string) *State {
	return &State{Key: key, Schema: schema, Times: map[string]int64{}, Values: map[string]json.RawMessage{}}
}

// Set gives a field its value, as a cell, and its time.
func (s *State) Set(field *topology.Field, cell []byte, at int64) {
	s.Times[field.Name], s.Values[field.Name] = at, block.AppendCellJSON(nil, field, cell)
}

// Time is the time of the newest field.
func (s *State) Time() int64 {
	newest := int64(-1 << 63)
	for _, at := range s.Times {
		newest = max(newest, at)
	}
	return newest
}

// JSON returns the state as one flat object: the time, the key, and every known field.
func (s *State) JSON() []byte {
	quote := func(dst []byte, text string) []byte {
		dst, _ = jsontext.AppendQuote(dst, text) // names and keys are valid UTF-8
		return dst
	}
	member := func(dst []byte, name string) []byte { return append(quote(append(dst, ','), name), ':') }
	object := quote([]byte(`{"time":`), block.FormatTime(s.Time()))
	object = quote(member(object, s.Schema.Key), s.Key)
	for _, field := range s.Schema.Fields {
		if value, known := s.Values[field.Name]; known {
			object = append(member(object, field.Name), value...)
		}
	}
	return append(object, '}')
}

// Record returns the state as a record with that stamp.
func (s *State) Record(stamp Stamp) *kgo.Record {
	described := *s
	described.Values = nil
	header, _ := json.Marshal(&described) // it holds only text and numbers
	return &kgo.Record{
		Key:     []byte(s.Key),
		Value:   s.JSON(),
		Headers: append(stamp.Headers(JSON), kgo.RecordHeader{Key: StateHeader, Value: header}),
	}
}

// LooksLikeState is a quick check, for readers that pass over many records of a key and decode only the last.
func LooksLikeState(r *kgo.Record) bool {
	return json.Valid([]byte(Header(r, StateHeader))) && jsontext.Value(r.Value).Kind() == '{' && json.Valid(r.Value)
}

// DecodeState reads a record that Record wrote.
func DecodeState(r *kgo.Record) (*State, error) {
	s := &State{Key: string(r.Key)}
	if err := json.Unmarshal([]byte(Header(r, StateHeader)), s); err != nil {
		return nil, fmt.Errorf("header %s: %w", StateHeader, err)
	}
	var object map[string]json.RawMessage
	if err := errors.Join(s.validate(StateHeader), json.Unmarshal(r.Value, &object)); err != nil {
		return nil, err
	}
	s.Values = make(map[string]json.RawMessage, len(s.Times))
	for name := range s.Times {
		if s.Values[name] = object[name]; object[name] == nil || s.Schema.FieldIndex(name) < 0 {
			return nil, fmt.Errorf("the field %.64q has a time, but no value or no type", name)
		}
	}
	return s, nil
}

func (s *State) validate(header string) error {
	if s.Schema == nil || len(s.Times) == 0 || len(s.Schema.Labels) > 0 || s.Schema.Counts {
		return fmt.Errorf("header %s describes no state", header)
	}
	return s.Schema.Validate()
}

// Describe adds the state's row to an extent.
func (s *State) Describe(extent *block.Extent) {
	extent.Add(s.Schema, &block.Series{Key: s.Key, Shot: s.Shot, ShotInferred: s.ShotInferred}, s.Time(), s.Time())
}

// Block returns the state as one sample.
func (s *State) Block() (*block.Block, error) {
	b := block.New(s.Schema, block.Series{Key: s.Key, Shot: s.Shot, ShotInferred: s.ShotInferred, Version: s.Version})
	b.Rows, b.Times = 1, []int64{s.Time()}
	if s.Schema.HasUnit() {
		b.Unit = s.Schema.Fields[0].Unit
	}
	for i := range b.Columns {
		column := &b.Columns[i]
		value, known := s.Values[column.Name]
		if !known {
			column.AppendNull()
			continue
		}
		cell, err := block.AppendFromJSON(nil, &column.Field, jsontext.Value(value))
		if err != nil {
			return nil, fmt.Errorf("field %s: %w", column.Name, err)
		}
		column.AppendCell(cell)
	}
	return b, nil
}

// Update is the meta of a state update in the spool.
type Update struct {
	*State
	// Origin is where the update came from, should it turn out to be a dead letter.
	Origin Origin `json:"origin"`
	// Restates marks the state that a replacement leaves its key in. It adds no row, since the history has those already.
	Restates bool `json:"restates,omitempty"`
}

// Draft returns the update as an entry for a topic's log, with the sender's own bytes.
func (u *Update) Draft(topic *topology.Topic, original []byte) *spool.Draft {
	meta, _ := json.Marshal(u) // its values are JSON already
	return &spool.Draft{
		Kind: spool.StateUpdate, Partition: kafka.PartitionOf(u.Key, topic.Partitions), Samples: 1,
		Key: u.Key, Meta: meta, Value: original, Describe: u.Describe,
	}
}
