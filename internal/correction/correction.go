// Package correction is what can be said of samples after they were stored, and how a read applies that. It does no I/O.
//
// Stored samples never change. A correction is a small fact of its own, and corrections apply in the order in which they
// were made: each selects among the samples as the earlier ones left them.
package correction

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/shot"
	"github.com/ingestd/ingestd/internal/topology"
)

// ID is a correction's place among those of its machine, counted from 1.
type ID int64

// String spells an id so that it is not taken for a shot.
func (id ID) String() string { return "c" + strconv.FormatInt(int64(id), 10) }

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) error {
	number, err := strconv.ParseUint(strings.TrimPrefix(string(text), "c"), 10, 63)
	if *id = ID(number); err != nil || number == 0 {
		return fmt.Errorf("%.64q is not the id of a correction, such as c17", text)
	}
	return nil
}

// Correction is one fact. It does not change once it is in a Log.
type Correction struct {
	// The journal keeps these beside the rest.
	ID      ID     `json:"-"`
	At      int64  `json:"-"`
	By, Why string `json:"-"`

	// Topic is the name that the topic had then.
	Topic     string    `json:"topic"`
	Selection Selection `json:"selection,omitzero"`
	Change    Change    `json:"change"`
}

// Selection is the samples that a correction is about. What is left unset selects everything.
type Selection struct {
	// Shots are followed as they are amended.
	Shots []string `json:"shots,omitempty"`
	// A key is selected if it is among Keys, which are sorted, or fits one of the Patterns.
	Keys     []string            `json:"keys,omitempty"`
	Patterns []string            `json:"patterns,omitempty"`
	Labels   map[string][]string `json:"labels,omitempty"`
	Window
	// Bursts, if set, has bursts of no shot that the correction settles. They are then no evidence of which shot another
	// burst belongs to, and no other burst is selected, even one that so moves into the window.
	Bursts []shot.BurstID `json:"bursts,omitempty"`
}

// HasSeries reports whether the keys and the labels select a series.
func (s *Selection) HasSeries(key string, labels map[string]string) bool {
	return s.hasKey(key) && s.hasLabels(func(name string) string { return labels[name] })
}

func (s *Selection) hasKey(key string) bool {
	_, listed := slices.BinarySearch(s.Keys, key)
	return listed || len(s.Keys)+len(s.Patterns) == 0 ||
		slices.ContainsFunc(s.Patterns, func(pattern string) bool { return topology.KeyMatches(pattern, key) })
}

func (s *Selection) hasLabels(labelOf func(name string) string) bool {
	for name, values := range s.Labels {
		if !slices.Contains(values, labelOf(name)) {
			return false
		}
	}
	return true
}

// Window bounds times. From and T0 are included, and To and T1 are not.
type Window struct {
	From *int64 `json:"from_ns,omitempty"`
	To   *int64 `json:"to_ns,omitempty"`
	// T0 and T1 count from each shot's trigger.
	T0 *int64 `json:"t0_ns,omitempty"`
	T1 *int64 `json:"t1_ns,omitempty"`
}

// NeedsTrigger reports whether the window counts from one.
func (w *Window) NeedsTrigger() bool { return w.T0 != nil || w.T1 != nil }

// Bounds returns the times that the window allows in a shot whose t counts from zero. That may be nil.
func (w *Window) Bounds(zero *shot.Moment) block.Span {
	if w.NeedsTrigger() && zero == nil {
		return block.Span{}
	}
	from, to := int64(math.MinInt64), int64(math.MaxInt64)
	if w.From != nil {
		from = *w.From
	}
	if w.To != nil {
		to = block.Later(*w.To, -1)
	}
	if w.T0 != nil {
		from = max(from, block.Later(zero.At, *w.T0))
	}
	if w.T1 != nil {
		to = min(to, block.Later(zero.At, *w.T1-1))
	}
	return block.SpanOf(from, to)
}

// Change is what a correction does. Exactly one of its fields is set.
type Change struct {
	Scale *Scale `json:"scale,omitempty"`
	// Swap has two keys, which had each other's samples.
	Swap   []string `json:"swap,omitempty"`
	Shift  int64    `json:"shift_ns,omitempty"`
	ToShot string   `json:"to_shot,omitempty"`
	Bad    bool     `json:"bad,omitempty"`
	// Undo is an earlier correction, which from now on counts as never made.
	Undo    ID           `json:"undo,omitempty"`
	Replace *Replacement `json:"replace,omitempty"`
	Retire  *Retirement  `json:"retire,omitempty"`
}

// Count is how many of the change's fields are set.
func (c *Change) Count() (count int) {
	for _, set := range []bool{c.Scale != nil, c.Swap != nil, c.Shift != 0, c.ToShot != "", c.Bad, c.Undo != 0, c.Replace != nil, c.Retire != nil} {
		if set {
			count++
		}
	}
	return count
}

// moves reports whether the change gives samples another key, time or shot.
func (c *Change) moves() bool { return c.Swap != nil || c.Shift != 0 || c.ToShot != "" }

// otherKey returns the one that a key is swapped with.
func (c *Change) otherKey(key string) string {
	if key == c.Swap[0] {
		return c.Swap[1]
	}
	return c.Swap[0]
}

// Scale makes each value of a field that value times Gain, plus Offset.
type Scale struct {
	Field  string  `json:"field"`
	Gain   float64 `json:"gain"`
	Offset float64 `json:"offset"`
}

// Of returns what becomes of a value.
func (s *Scale) Of(value float64) float64 { return block.ScaleOne(value, s.Gain, s.Offset) }

// Replacement makes the samples of a version stand for those that some series had in their shots.
type Replacement struct {
	Version string `json:"version"`
	// Series is sorted by shot and key.
	Series []Replaced `json:"series"`
	// Ends has, by folder, where each partition's files ended. Samples in later ones came after the replacement, and are added to it.
	Ends map[string]End `json:"ends"`
	// Lost names the losses that its shots had already, which so have nothing of the version.
	Lost sequence.Set `json:"lost,omitempty"`
}

// End is how many files a partition had, and the checksum of the last. That shows if a restored store has given their numbers to others.
type End struct {
	Files int64  `json:"files"`
	Sum   string `json:"sum,omitempty"`
}

// Replaced is one series of one shot that a version holds.
type Replaced struct {
	Shot   string            `json:"shot_id"`
	Key    string            `json:"key"`
	Labels map[string]string `json:"labels,omitempty"`
	// Samples is its count in the version. Recorded is the count that it had as recorded, and is 0 if this is its first version, or -1 if that is not known.
	Samples  int64 `json:"samples"`
	Recorded int64 `json:"recorded"`
}

// Compare is the order of a replacement's series.
func (r Replaced) Compare(other Replaced) int {
	return cmp.Or(cmp.Compare(r.Shot, other.Shot), cmp.Compare(r.Key, other.Key))
}

// find returns the entry of a fragment's series in a shot, or nil.
func (r *Replacement) find(shot string, f *Fragment) *Replaced {
	wanted := Replaced{Shot: shot, Key: f.Series.Key}
	if f.Schema.ShotKeyed() { // where shots overlap, a sample lies in more than the one that is its key
		wanted.Key = shot
	}
	at, _ := slices.BinarySearchFunc(r.Series, wanted, Replaced.Compare)
	for ; at < len(r.Series) && r.Series[at].Compare(wanted) == 0; at++ {
		if f.hasLabels(r.Series[at].Labels) {
			return &r.Series[at]
		}
	}
	return nil
}

// Retirement records that whole cold files were deleted on purpose.
type Retirement struct {
	Before int64 `json:"before_ns"`
	// Files has their numbers, by folder.
	Files   sequence.Set `json:"files"`
	Samples int64        `json:"samples"`
	Bytes   int64        `json:"bytes"`
	// Extent is where the samples lay. It lists every shot that they name, in order, and has no bursts.
	Extent block.Extent `json:"extent"`
}

// FileCount is how many files were deleted.
func (r *Retirement) FileCount() (count int) {
	for _, ranges := range r.Files {
		for _, numbers := range ranges {
			count += int(numbers.Len())
		}
	}
	return count
}
