package block

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/ingestd/ingestd/internal/topology"
)

// Keys of a record's metadata, beside those named after columns.
const (
	keyNameKey    = "key_name"
	labelNamesKey = "label_names"
	labelPrefix   = "label."
	startKey      = "start_ns"
	rateKey       = "rate_hz"
	inferredKey   = "rate_inferred"
	triggerKey    = "trigger_ns"
	burstKey      = "burst"
	timingKey     = "timing"
	feedKey       = "feed"
	versionKey    = "version"
)

var errNoValidTimes = fmt.Errorf("%s and %s give no valid times", startKey, rateKey)

// Metadata is the text in which a record says whose samples it holds, and when they were taken if they are evenly spaced.
type Metadata []MetadataEntry

// MetadataEntry is one value. Its name is the prefix followed by the key, which spares a writer joining them.
type MetadataEntry struct{ Prefix, Key, Value string }

// Get returns the value of an entry that has no prefix, or "".
func (m Metadata) Get(key string) string {
	for i := range m {
		if m[i].Key == key {
			return m[i].Value
		}
	}
	return ""
}

// AppendMetadata appends all that the block knows of its series, but for the key's text and the unit.
func (b *Block) AppendMetadata(entries Metadata) Metadata {
	set := func(prefix, key, value string) {
		if value != "" {
			entries = append(entries, MetadataEntry{prefix, key, value})
		}
	}
	set("", keyNameKey, b.Schema.Key)
	if slices.Contains(b.Labels, "") { // or a label that was not given would have no column
		names, _ := json.Marshal(b.Schema.Labels) // strings always marshal
		set("", labelNamesKey, string(names))
	}
	for i, label := range b.Labels {
		set(labelPrefix, b.Schema.Labels[i], label)
	}
	set("", topology.ShotColumn, b.Shot)
	if b.ShotInferred {
		set("", topology.ShotInferredColumn, "true")
	}
	if b.Schema.Counts {
		set("", topology.SlopeColumn, strconv.FormatFloat(b.Slope, 'g', -1, 64))
		set("", topology.InterceptColumn, strconv.FormatFloat(b.Intercept, 'g', -1, 64))
	}
	set("", feedKey, b.Feed)
	if b.Trigger != 0 {
		set("", triggerKey, strconv.FormatInt(b.Trigger, 10))
	}
	set("", burstKey, b.Burst.text())
	set("", timingKey, b.Timing)
	set("", versionKey, b.Version)
	if b.Even() {
		set("", startKey, strconv.FormatInt(b.StartNS, 10))
		set("", rateKey, strconv.FormatFloat(b.RateHz, 'f', -1, 64))
		if b.RateInferred {
			set("", inferredKey, "true")
		}
	}
	return entries
}

// ReadMetadata undoes AppendMetadata, for a block whose schema has its fields.
func (b *Block) ReadMetadata(m Metadata) error {
	var errs []error
	if slices.ContainsFunc(m, func(entry MetadataEntry) bool { return !utf8.ValidString(entry.Key) || !utf8.ValidString(entry.Value) }) {
		return errors.New("its metadata is not UTF-8 text")
	}
	number := func(key string) float64 {
		value, err := strconv.ParseFloat(m.Get(key), 64)
		if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
			errs = append(errs, fmt.Errorf("%s is %q, not a finite number", key, m.Get(key)))
		}
		return value
	}
	b.Schema.Key = cmp.Or(m.Get(keyNameKey), b.Schema.Key)
	if names := m.Get(labelNamesKey); names != "" {
		errs = append(errs, json.Unmarshal([]byte(names), &b.Schema.Labels))
	}
	for _, entry := range m {
		if name, ok := strings.CutPrefix(entry.Key, labelPrefix); ok && !slices.Contains(b.Schema.Labels, name) {
			b.Schema.Labels = append(b.Schema.Labels, name)
		}
	}
	for _, name := range b.Schema.Labels {
		b.Labels = append(b.Labels, m.Get(labelPrefix+name))
	}
	b.Shot, b.ShotInferred = m.Get(topology.ShotColumn), m.Get(topology.ShotInferredColumn) == "true"
	b.Schema.Counts = m.Get(topology.SlopeColumn) != ""
	if b.Schema.Counts {
		b.Slope, b.Intercept = number(topology.SlopeColumn), number(topology.InterceptColumn)
	}
	b.Feed, b.Timing, b.Version = m.Get(feedKey), m.Get(timingKey), m.Get(versionKey)
	if burst := m.Get(burstKey); burst != "" {
		evidence := new(Burst)
		b.Burst, errs = evidence, append(errs, json.Unmarshal([]byte(burst), evidence))
	}
	if trigger := m.Get(triggerKey); trigger != "" {
		var err error
		b.Trigger, err = strconv.ParseInt(trigger, 10, 64)
		errs = append(errs, err)
	}
	if m.Get(rateKey) != "" {
		start, err := strconv.ParseInt(m.Get(startKey), 10, 64)
		b.StartNS, b.RateHz, b.RateInferred = start, number(rateKey), m.Get(inferredKey) == "true"
		if err != nil || b.RateHz < MinRateHz || b.RateHz > MaxRateHz {
			errs = append(errs, errNoValidTimes)
		}
	}
	return errors.Join(append(errs, b.Schema.Validate())...)
}

// CheckTimes checks that the samples of a block from outside have one kind of times, and that those do not overflow.
func (b *Block) CheckTimes(hasTimeColumn bool) error {
	if b.Even() == hasTimeColumn {
		return errors.New("a block has either a time column or a start and a rate")
	} else if b.Even() && b.Time(b.Rows-1) < b.StartNS {
		return errNoValidTimes
	}
	return nil
}
