package correction

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/ingestd/ingestd/internal/block"
)

// String says what the change does, in a few words.
func (c *Change) String() string {
	switch {
	case c.Scale != nil && c.Scale.Offset == 0:
		return fmt.Sprintf("%s times %v", c.Scale.Field, c.Scale.Gain)
	case c.Scale != nil:
		return fmt.Sprintf("%s times %v, plus %v", c.Scale.Field, c.Scale.Gain, c.Scale.Offset)
	case c.Swap != nil:
		return "swap " + strings.Join(c.Swap, " and ")
	case c.Shift != 0:
		return "shift by " + time.Duration(c.Shift).String()
	case c.ToShot != "":
		return "move to shot " + c.ToShot
	case c.Undo != 0:
		return "undo " + c.Undo.String()
	case c.Replace != nil:
		return fmt.Sprintf("new version of %d series", len(c.Replace.Series))
	case c.Retire != nil:
		return fmt.Sprintf("retire %s from before %s", english.Plural(c.Retire.FileCount(), "file", ""), block.FormatTime(c.Retire.Before))
	}
	return "bad samples"
}

// String says what is selected, and names only the first few of many shots or keys.
func (s *Selection) String() string {
	var parts []string
	list := func(what string, names []string) {
		const mostNamed = 4
		if len(names) == 0 {
			return
		}
		text := what + " " + strings.Join(names[:min(len(names), mostNamed)], ", ")
		if len(names) > mostNamed {
			text += fmt.Sprintf(" and %d more", len(names)-mostNamed)
		}
		parts = append(parts, text)
	}
	bound := func(what string, at *int64, format func(int64) string) {
		if at != nil {
			parts = append(parts, what+" "+format(*at))
		}
	}
	duration := func(t int64) string { return time.Duration(t).String() }
	list("shot", s.Shots)
	list("key", slices.Concat(s.Keys, s.Patterns))
	for _, name := range slices.Sorted(maps.Keys(s.Labels)) {
		list(name, s.Labels[name])
	}
	bound("from", s.From, block.FormatTime)
	bound("to", s.To, block.FormatTime)
	bound("t0", s.T0, duration)
	bound("t1", s.T1, duration)
	return cmp.Or(strings.Join(parts, "; "), "all samples")
}

// Listed is a correction as the routes and an export's manifest show it.
type Listed struct {
	ID    ID     `json:"id,omitempty"`
	Time  string `json:"time,omitempty"`
	By    string `json:"by"`
	Why   string `json:"why"`
	Topic string `json:"topic"`
	// What says in words what Selection and Change hold.
	What      string    `json:"what"`
	Selection Selection `json:"selection"`
	Change    Change    `json:"change"`
	UndoneBy  ID        `json:"undone_by,omitempty"`
}

// Listed returns the correction as the routes show it. One that has not been recorded has no id and no time.
func (c *Correction) Listed() Listed {
	listed := Listed{ID: c.ID, By: c.By, Why: c.Why, Topic: c.Topic, What: c.Change.String(), Selection: c.Selection, Change: c.Change}
	if c.ID != 0 {
		listed.Time = block.FormatTime(c.At)
	}
	if c.Change.Undo == 0 && c.Change.Retire == nil {
		listed.What += ": " + c.Selection.String()
	}
	return listed
}

// JoinIDs lists some ids with commas.
func JoinIDs(ids []ID) string {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = id.String()
	}
	return strings.Join(texts, ",")
}
