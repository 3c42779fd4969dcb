// Package linefeed takes in line protocol, from a request's body or from a stream.
package linefeed

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/lineproto"
)

// reader turns lines into a batch's samples.
type reader struct {
	batch  *ingest.Batch
	parser lineproto.Parser
	last   *prediction
	value  block.Scalar
	era    int
}

func newReader(intake *ingest.Intake, feed string, precision time.Duration) reader {
	return reader{batch: intake.NewBatch(record.Origin{Feed: feed, Format: record.LineProtocolFormat, Precision: int64(precision)})}
}

func (r *reader) arrive(at time.Time) {
	r.batch.Arrive(at)
	r.checkPredictions()
	r.parser.Now, r.parser.Precision = at.UnixNano(), r.batch.Origin.Precision
}

// ReadBody adds every line of a whole body, whose last one needs no newline.
func ReadBody(ctx context.Context, batch *ingest.Batch, body []byte, arrival time.Time) error {
	const linesPerCheck = 16
	r := reader{batch: batch}
	r.arrive(arrival)
	body = bytes.TrimRight(body, "\x00") // with which a client in C may end its text
	for batch.Item = 1; len(body) > 0; batch.Item++ {
		body = body[r.addFirst(body):]
		if batch.Item%linesPerCheck == 0 {
			if err := batch.OfferIfLarge(ctx); err != nil {
				return err
			}
			r.checkPredictions()
		}
	}
	return nil
}

// addFirst adds the first line of a body, and returns its length.
func (r *reader) addFirst(body []byte) int {
	if length := r.addExpected(body); length > 0 {
		return length
	}
	line, _ := lineproto.NextLine(body, false)
	r.add(line)
	return min(len(line)+1, len(body))
}

func (r *reader) add(line []byte) {
	if len(line) > r.batch.Limits().LineSize {
		r.batch.Refuse(r.topicOf(line), "", line, r.tooLong())
		return
	}
	head, tail := lineproto.Cut(line)
	series := r.batch.Recall(head)
	if series != nil && r.parser.ParseTail(tail) {
		r.follow(series, head)
	} else if series = r.parse(line, head); series == nil {
		return
	}
	sample := r.batch.Start(series)
	sample.Untimed = r.parser.Untimed
	for i := range r.parser.Fields {
		sample.Set(r.parser.Fields[i].Name, &r.parser.Fields[i].Value)
	}
	sample.Finish(r.parser.Time, line)
}

// parse reads a whole line and returns its series, or nil if it is blank or refused.
func (r *reader) parse(line, head []byte) *ingest.Series {
	if lineproto.Blank(line) {
		return nil
	}
	if err := r.parser.Parse(line); err != nil {
		refusal := noFields
		if errors.Is(err, lineproto.ErrNoPrecision) {
			refusal = deadletter.Refuse(deadletter.WrongType, "%v", err)
		} else if !errors.Is(err, lineproto.ErrNoFields) {
			refusal = badSyntax(err)
		}
		r.batch.Refuse(r.parsedTopic(), "", line, refusal)
		return nil
	}
	topic, refusal := r.batch.Topic(string(r.parser.Measurement))
	if refusal != nil {
		r.batch.Refuse(nil, "", line, refusal)
		return nil
	}
	id := ingest.NewIdentity(topic)
	var series *ingest.Series
	if refusal = r.identify(&id); refusal == nil {
		series, refusal = r.batch.Series(&id)
	}
	if refusal != nil {
		r.batch.Refuse(topic, id.Key, line, refusal)
		return nil
	}
	if head != nil && !topic.Counts { // where the fields can change the series
		r.batch.Remember(head, series)
	}
	return series
}

func badSyntax(err error) *deadletter.Refusal {
	return deadletter.Refuse(deadletter.Syntax, "not line protocol: %v", err)
}

// noFields is worded once, since such lines come in floods.
var noFields = badSyntax(lineproto.ErrNoFields)

// scaleNames say how counts are read, and may come as fields as well as tags.
var scaleNames = []string{topology.SlopeColumn, topology.InterceptColumn, topology.UnitColumn}

func (r *reader) identify(id *ingest.Identity) (refusal *deadletter.Refusal) {
	set := func(name, value []byte) {
		if refused := id.Set(string(name), string(value)); refusal == nil {
			refusal = refused
		}
	}
	for _, tag := range r.parser.Tags {
		set(tag.Name, tag.Value)
	}
	fields := r.parser.Fields[:0]
	for _, field := range r.parser.Fields {
		if id.Topic.Counts && slices.Contains(scaleNames, string(field.Name)) {
			set(field.Name, field.Value.Text)
		} else {
			fields = append(fields, field)
		}
	}
	r.parser.Fields = fields
	return refusal
}

// topicOf returns the topic that a line starts with, whatever is wrong with the rest, or nil.
func (r *reader) topicOf(line []byte) *topology.Topic {
	const longestHead = 1024
	_ = r.parser.Parse(line[:min(len(line), longestHead)])
	return r.parsedTopic()
}

func (r *reader) parsedTopic() *topology.Topic {
	return r.batch.TopicOfRefused(string(r.parser.Measurement))
}

func (r *reader) tooLong() *deadletter.Refusal {
	return deadletter.Refuse(deadletter.TooLarge, "the line is longer than %d bytes: send shorter lines, or raise limits.line_size", r.batch.Limits().LineSize)
}
