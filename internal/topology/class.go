package topology

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/ingestd/ingestd/internal/base/suggest"
)

// Class decides a topic's retention, compaction and tiering.
type Class string

// The classes. DeadLetter is given to the dlq topics and cannot be declared.
const (
	Measurement Class = "measurement"
	State       Class = "state"
	Proposal    Class = "proposal"
	Command     Class = "command"
	Audit       Class = "audit"
	Event       Class = "event"
	DeadLetter  Class = "dead_letter"
)

const (
	day = 24 * time.Hour
	// DefaultLetterRetention is how long Kafka keeps dead letters unless the config says otherwise.
	DefaultLetterRetention = 30 * day
)

// LetterSchema is the columns that dead letters have in Parquet. The input is text where it is UTF-8, and otherwise base64.
var LetterSchema = Schema{Key: "queue", Fields: []Field{
	{Name: "source", Type: String}, {Name: "seq", Type: Uint64}, {Name: "headers", Type: String},
	{Name: "key", Type: String}, {Name: "input", Type: String}, {Name: "input_base64", Type: String},
}}

// ParseClass returns the declarable class of that name.
func ParseClass(name string) (Class, error) {
	var names []string
	for _, class := range []Class{Measurement, State, Proposal, Command, Audit, Event} {
		if name == string(class) {
			return class, nil
		}
		names = append(names, string(class))
	}
	return "", fmt.Errorf("unknown class %q%s", name, suggest.Hint(name, names))
}

// HasSamples reports whether topics of the class hold typed samples.
func (c Class) HasSamples() bool { return c == Measurement || c == State }

// Permanent reports whether topics of the class are kept for ever, in one partition.
func (c Class) Permanent() bool { return c == Command || c == Audit }

// Expires reports whether Kafka deletes the class's records by age.
func (c Class) Expires() bool { return c != State && !c.Permanent() }

// Defaults returns a topic of the class with every setting at its default.
func (c Class) Defaults(name string) *Topic {
	t := &Topic{Name: name, Class: c, Partitions: 4}
	switch c {
	case Measurement:
		t.Retention, t.TierAfter = 3*day, 4*time.Hour
	case Proposal, Event:
		t.Retention = 30 * day
	case Command, Audit:
		t.Partitions = 1
	case DeadLetter:
		t.Partitions, t.Retention, t.TierAfter, t.Schema = 1, DefaultLetterRetention, 4*time.Hour, LetterSchema
	case State:
	}
	return t
}

// KafkaConfig returns the topic settings that carry the policy.
func (t *Topic) KafkaConfig() map[string]string {
	config := map[string]string{
		"cleanup.policy":  "delete",
		"retention.ms":    "-1",
		"retention.bytes": "-1",
		// A wrong clock on one producer must neither expire records early nor get them refused.
		"message.timestamp.type": "LogAppendTime",
	}
	if t.Class.Expires() {
		config["retention.ms"] = milliseconds(t.Retention)
	}
	if t.Class == Event {
		// Kafka drops whole segments, so a busy topic would keep even five minutes' events for a week.
		config["segment.ms"] = milliseconds(min(t.Retention, 7*day))
	}
	if t.Class == State {
		config["cleanup.policy"] = "compact"
		// Compaction skips the open segment, which would otherwise stay open for a week.
		config["segment.ms"] = milliseconds(time.Hour)
		config["min.compaction.lag.ms"] = milliseconds(t.HistoryKept())
	}
	return config
}

// Tolerates reports whether the value that an existing Kafka topic has for a setting of KafkaConfig still meets the policy.
func (t *Topic) Tolerates(setting, value string) bool {
	switch setting {
	case "segment.ms", "message.timestamp.type": // ingestd's own records carry the time of publishing either way
		return true
	case "retention.ms", "retention.bytes":
		return t.Class == State || value == t.KafkaConfig()[setting]
	case "min.compaction.lag.ms":
		lag, _ := strconv.ParseInt(value, 10, 64)
		return lag >= t.HistoryKept().Milliseconds()
	default:
		return value == t.KafkaConfig()[setting]
	}
}

// HistoryKept is how long Kafka is sure to keep a record, which is how long tiering has to take it.
func (t *Topic) HistoryKept() time.Duration {
	if t.Class == State {
		return 6 * t.TierAfter
	}
	return t.Retention
}

// Kept says in words how long Kafka keeps the topic's records.
func (t *Topic) Kept() string {
	switch {
	case t.Class == State:
		return "compacted"
	case t.Class.Permanent():
		return "kept for ever"
	}
	return "kept " + FormatDuration(t.Retention)
}

// Policy says in words what happens to the topic's records.
func (t *Topic) Policy() string {
	policy := t.Kept()
	switch {
	case !t.Tiered():
		return policy
	case t.Class == State:
		return policy + ", history in Parquet within " + FormatDuration(t.TierAfter)
	default:
		return policy + ", in Parquet within " + FormatDuration(t.TierAfter)
	}
}

// FormatDuration writes d as a config would, 72h rather than 72h0m0s.
func FormatDuration(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

func milliseconds(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
