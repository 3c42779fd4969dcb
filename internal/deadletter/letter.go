// Package deadletter keeps input that could not be used, with the reason, and finds it again.
package deadletter

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

// Reason is the kind of a refusal. It labels a metric, so the set is fixed.
type Reason string

// The reasons.
const (
	Syntax          Reason = "syntax"
	Fragment        Reason = "fragment"
	Misaligned      Reason = "misaligned"
	Late            Reason = "late"
	TooLarge        Reason = "too_large"
	TooManySeries   Reason = "too_many_series"
	UndeclaredTopic Reason = "undeclared_topic"
	UndeclaredTag   Reason = "undeclared_tag"
	UndeclaredField Reason = "undeclared_field"
	NotWritable     Reason = "not_writable"
	MissingKey      Reason = "missing_key"
	MissingFields   Reason = "missing_fields"
	WrongType       Reason = "wrong_type"
	BadQuality      Reason = "bad_quality"
	NoOpenShot      Reason = "no_open_shot"
	Stale           Reason = "stale"
	Future          Reason = "future"
	Foreign         Reason = "foreign"
	Undecodable     Reason = "undecodable"
	Undeliverable   Reason = "undeliverable"
)

// Refusal is why some input became a dead letter.
type Refusal struct {
	Reason Reason
	Detail string
}

// Refuse returns a refusal whose detail says what to do about it.
func Refuse(reason Reason, format string, args ...any) *Refusal {
	const longestDetail = 1000
	detail := fmt.Sprintf(format, args...)
	if len(detail) > longestDetail {
		detail = detail[:longestDetail] + "..."
	}
	return &Refusal{reason, strings.ToValidUTF8(detail, "\uFFFD")}
}

func (r *Refusal) Error() string { return r.Detail }

// Letter is one refused input.
type Letter struct {
	// Topic is the topic that the input was for, or "" if none is known.
	Topic string
	Key   string
	Value []byte
	Refusal
	record.Origin
	// Stored lists the fields of the input that were kept, which a replay must leave out.
	Stored []string
	// Part counts from 1 where the input is too large for one record.
	Part int
	// Shared counts the inputs, one a line, of a letter that has several. Its Detail is that of the first.
	Shared int
}

// Inputs is the count of refused inputs that start in the letter.
func (l *Letter) Inputs() int {
	if l.Part > 1 {
		return 0
	}
	return max(l.Shared, 1)
}

// Headers of a dead letter.
const (
	reasonHeader    = "reason"
	detailHeader    = "detail"
	feedHeader      = "feed"
	timeHeader      = "time"
	senderHeader    = "sender"
	formatHeader    = "format"
	precisionHeader = "precision"
	targetHeader    = "target"
	fieldHeader     = "field"
	tagsHeader      = "tags"
	versionHeader   = "version"
	storedHeader    = "stored_fields"
	partHeader      = "part"
	inputsHeader    = "inputs"
)

func (l *Letter) headers() map[string]string {
	headers := map[string]string{
		reasonHeader: string(l.Reason),
		detailHeader: l.Detail,
		feedHeader:   l.Feed,
		timeHeader:   block.FormatTime(l.Arrival),
	}
	for name, value := range map[string]string{
		senderHeader: l.Sender, formatHeader: l.Format, targetHeader: l.Target, fieldHeader: l.Field, tagsHeader: l.Tags, versionHeader: l.Version,
	} {
		if value != "" {
			headers[name] = value
		}
	}
	if l.Precision != 0 {
		headers[precisionHeader] = time.Duration(l.Precision).String()
	}
	if len(l.Stored) > 0 {
		stored, _ := json.Marshal(l.Stored) // strings always marshal
		headers[storedHeader] = string(stored)
	}
	if l.Part > 0 {
		headers[partHeader] = strconv.Itoa(l.Part)
	}
	if l.Shared > 1 {
		headers[inputsHeader] = strconv.Itoa(l.Shared)
	}
	return headers
}

// fromRecord reads a letter of a topic. What it cannot make sense of stays at its zero value.
func fromRecord(topic string, r *kgo.Record) *Letter {
	l := &Letter{Topic: topic, Key: string(r.Key), Value: r.Value}
	l.Reason, l.Detail = Reason(record.Header(r, reasonHeader)), record.Header(r, detailHeader)
	l.Feed, l.Format, l.Target = record.Header(r, feedHeader), record.Header(r, formatHeader), record.Header(r, targetHeader)
	l.Field, l.Tags, l.Sender = record.Header(r, fieldHeader), record.Header(r, tagsHeader), record.Header(r, senderHeader)
	l.Version = record.Header(r, versionHeader)
	l.Arrival, _ = block.ParseTime(record.Header(r, timeHeader))
	l.Part, _ = strconv.Atoi(record.Header(r, partHeader))
	l.Shared, _ = strconv.Atoi(record.Header(r, inputsHeader))
	precision, _ := time.ParseDuration(record.Header(r, precisionHeader))
	l.Precision = int64(precision)
	_ = json.Unmarshal([]byte(record.Header(r, storedHeader)), &l.Stored)
	return l
}

// Replayable reports whether the letter is whole inputs, in a format that a feed can read again. Lines of bad syntax
// that share a letter are not: an open quote in one could join it to the next, and so make a sample that nobody sent.
func (l *Letter) Replayable() bool {
	return l.Part == 0 && l.Reason != Fragment && (l.Shared <= 1 || l.Reason != Syntax) && slices.Contains(record.Formats, l.Format)
}

// OfRecord returns the letter for a record in Kafka that a stage could not use.
func OfRecord(r *kgo.Record, reason Reason, cause error) *Letter {
	return &Letter{
		Topic: r.Topic, Key: string(r.Key), Value: r.Value,
		Refusal: *Refuse(reason, "offset %d of partition %d: %v", r.Offset, r.Partition, cause),
		Origin:  record.Origin{Feed: "kafka", Arrival: r.Timestamp.UnixNano()},
	}
}
