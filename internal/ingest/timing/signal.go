// Package timing announces shots as a timing system tells of them, through process variables or MQTT messages.
package timing

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
)

// Spec says where a machine's shots are told of.
type Spec struct {
	// Topic is that of the machine's shots.
	Topic  *topology.Topic
	Number Signal
	// Moments has a signal for some of the start, the trigger and the end, by name. Without one for the start, a new number starts its shot.
	Moments map[string]Signal
}

// Signal is a process variable or an MQTT topic, or a member of the JSON object that it carries.
type Signal struct {
	From, Member string
	// Is, if set, has the values that mark a moment when the signal changes to one of them. Otherwise every update does.
	Is []string
}

// Sources returns the name of each source once.
func (s *Spec) Sources() []string {
	if s == nil {
		return nil
	}
	names := []string{s.Number.From}
	for _, each := range s.Moments {
		names = append(names, each.From)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Update is what a source has said.
type Update struct {
	From, Text string
	// At is the source's own time, or 0. Arrival stands in for that, unless the update is Old.
	At, Arrival int64
	// Old marks the present value that a source sends to each new client. It may have been heard before.
	Old bool
}

// members returns those of an update that is a JSON object, and takes the update's time from the one named time.
func (u *Update) members() (members map[string]json.RawMessage, err error) {
	if !strings.HasPrefix(strings.TrimSpace(u.Text), "{") {
		return nil, nil
	} else if err := json.Unmarshal([]byte(u.Text), &members); err != nil {
		return nil, fmt.Errorf("%s is no valid JSON: %w", u.From, err)
	}
	if text := plain(string(members[topology.TimeColumn])); text != "" {
		if u.At, err = block.ParseTime(text); err != nil {
			return nil, fmt.Errorf("%s: %w", u.From, err)
		}
	}
	return members, nil
}

// valueOf returns what an update says of a signal, and reports whether it says anything.
func (s *Signal) valueOf(u *Update, members map[string]json.RawMessage) (string, bool) {
	if s.From != u.From {
		return "", false
	} else if s.Member == "" {
		return plain(u.Text), true
	}
	value, given := members[s.Member]
	return plain(string(value)), given
}

// plain spells a value one way, whether it came as text or as a number.
func plain(text string) string {
	text = strings.Trim(text, " \t\r\n\x00")
	var unquoted string
	if json.Unmarshal([]byte(text), &unquoted) == nil { // null gives no text
		return unquoted
	}
	return strings.TrimSuffix(text, ".0")
}
