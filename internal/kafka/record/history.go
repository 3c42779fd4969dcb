package record

import (
	"encoding/json"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/spool"
)

// A state record's value is always the key's current state, and usually that is also its row in the history. When it is not,
// historyHeader holds the row: an older update as it was sent, or NoRow.
const historyHeader = "ingestd-history"

// NoRow is the history header of a record that only repeats the current state.
const NoRow = "null"

// History returns the row that a record carries beside the state, or "" if the state is its row.
func History(r *kgo.Record) string { return Header(r, historyHeader) }

// AsHistory returns an update in the form that SetHistory takes.
func (s *State) AsHistory() string {
	encoded, _ := json.Marshal(s) // its values are JSON already
	return string(encoded)
}

// SetHistory gives a state record a history row that differs from its state. It does nothing if the row is "".
func SetHistory(r *kgo.Record, row string) {
	if row == "" {
		return
	}
	DeclareSecondVersion(r)
	r.Headers = append(r.Headers, kgo.RecordHeader{Key: historyHeader, Value: []byte(row)})
}

// historyRow returns the sample that a state record adds to the history, or nil.
func historyRow(r *kgo.Record) (*block.Block, error) {
	row := History(r)
	if row == NoRow || row == "" && r.Value == nil {
		return nil, nil
	}
	if row == "" {
		state, err := DecodeState(r)
		if err != nil {
			return nil, err
		}
		return state.Block()
	}
	update := &State{Key: string(r.Key)}
	if err := json.Unmarshal([]byte(row), update); err != nil {
		return nil, fmt.Errorf("header %s: %w", historyHeader, err)
	}
	if err := update.validate(historyHeader); err != nil {
		return nil, err
	}
	return update.Block()
}

// DescribeEntry adds the samples of a spool's entry to an extent, and reports whether it is an entry of samples.
func DescribeEntry(entry *spool.Entry, extent *block.Extent) bool {
	update := Update{State: &State{Key: string(entry.Key)}}
	switch entry.Kind {
	case spool.Block, spool.Counts:
		if c, err := DecodeEntry(entry); err == nil {
			extent.AddBlock(c.Block)
			return true
		}
	case spool.StateUpdate:
		if json.Unmarshal(entry.Meta, &update) == nil && update.Schema != nil {
			update.Describe(extent)
			return true
		}
	case spool.StateDelete:
		extent.Keys.Add(update.Key)
		return true
	default:
		return false
	}
	*extent = block.Everything()
	return true
}
