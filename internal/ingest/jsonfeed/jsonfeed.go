// Package jsonfeed takes in flat JSON rows.
package jsonfeed

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/ingest"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
)

// MaxDepth is how deep a row may nest, itself included. Ignored members may be deeper than any field.
const MaxDepth = 32

// lenient leaves a repeated name or bad text to the check of its own row, which spares the other rows.
var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

type reader struct {
	batch   *ingest.Batch
	topic   *topology.Topic
	tokens  jsontext.Decoder
	source  bytes.Buffer
	members []member
}

type member struct {
	name  []byte
	value jsontext.Value
}

// ReadBody adds the rows of a body to the topic that the batch's origin targets.
// The body is one object, an array of them, or JSON Lines, unless the origin says that it is a lone value.
func ReadBody(ctx context.Context, batch *ingest.Batch, body []byte, arrival time.Time) error {
	batch.Arrive(arrival)
	batch.Item, body = 1, bytes.TrimRight(body, "\x00") // with which a client in C may end its text
	topic, refusal := batch.Topic(batch.Origin.Target)
	if refusal != nil {
		batch.Refuse(nil, "", body, refusal)
		return nil
	}
	r := &reader{batch: batch, topic: topic}
	if batch.Origin.Format == record.ValueFormat {
		r.addValue(body)
		return nil
	}
	batch.Item = 0
	err := checkSyntax(body)
	if err == nil {
		return r.readValues(ctx, body)
	}
	if first, _, _ := bytes.Cut(bytes.TrimSpace(body), []byte{'\n'}); !isLines(first, body) {
		// Where a broken array's rows begin and end is a guess, so none of it is stored.
		r.refuseSyntax(body, err)
		return nil
	}
	for line := range bytes.Lines(body) {
		line = bytes.TrimSpace(line)
		if len(line) == 0 {
			continue
		} else if err := checkSyntax(line); err != nil {
			batch.Item++
			r.refuseSyntax(line, err)
		} else if err := r.readValues(ctx, line); err != nil {
			return err
		}
	}
	return nil
}

// isLines reports whether a body with a syntax error is JSON Lines: it starts like a row, and its first or last line is one.
func isLines(first, body []byte) bool {
	body = bytes.TrimSpace(body)
	last := body[bytes.LastIndexByte(body, '\n')+1:]
	isRow := func(line []byte) bool { return bytes.HasPrefix(line, []byte("{")) && checkSyntax(line) == nil }
	return !bytes.HasPrefix(first, []byte("[")) && (isRow(first) || isRow(last))
}

func checkSyntax(text []byte) error {
	values := jsontext.NewDecoder(bytes.NewBuffer(text), lenient...)
	for {
		if _, err := values.ReadValue(); err == io.EOF { //nolint:errorlint // a wrapped one would be a cut value
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (r *reader) refuseSyntax(input []byte, cause error) {
	advice := ""
	if bytes.Contains(input, []byte("NaN")) || bytes.Contains(input, []byte("Infinity")) {
		advice = `; write "NaN", "Infinity" and "-Infinity" as strings`
	}
	r.batch.Refuse(r.topic, "", input, deadletter.Refuse(deadletter.Syntax, "not JSON: %v%s", cause, advice))
}

// readValues reads text whose syntax has been checked.
func (r *reader) readValues(ctx context.Context, text []byte) error {
	rows := jsontext.NewDecoder(bytes.NewBuffer(text), lenient...)
	for kind := rows.PeekKind(); kind != jsontext.KindInvalid; kind = rows.PeekKind() {
		if kind == ']' || kind == '[' && rows.StackDepth() == 0 {
			if _, err := rows.ReadToken(); err != nil {
				return err
			}
			continue
		}
		row, err := rows.ReadValue()
		if err != nil {
			return err
		}
		r.batch.Item++
		r.addMembers(row, r.split(row))
		if err := r.batch.OfferIfLarge(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) addMembers(row []byte, refusal *deadletter.Refusal) {
	id, at := ingest.NewIdentity(r.topic), r.batch.Origin.Arrival
	fields, timeName := r.members[:0], r.timeName()
	for _, m := range r.members {
		switch name := string(m.name); {
		case name == timeName:
			refusal = cmp.Or(refusal, r.readTime(m, &at))
		case name == topology.TimeColumn: // it is null
		case name == topology.ShotTimeColumn: // a read adds it, and works it out anew
		case r.topic.Identifies(name):
			refusal = cmp.Or(refusal, readTag(&id, name, m.value))
		default:
			fields = append(fields, m)
		}
	}
	var series *ingest.Series
	if refusal == nil {
		series, refusal = r.batch.Series(&id)
	}
	if refusal != nil {
		r.batch.Refuse(r.topic, id.Key, row, refusal)
		return
	}
	sample := r.batch.Start(series)
	for _, m := range fields {
		sample.SetJSON(m.name, m.value)
	}
	sample.Finish(at, row)
}

var errTooDeep = errors.New("too deep")

// split finds the members of a row.
func (r *reader) split(row jsontext.Value) *deadletter.Refusal {
	r.members = r.members[:0]
	if row.Kind() != '{' {
		return deadletter.Refuse(deadletter.Syntax, "a row is a JSON object, not %.64s", []byte(row))
	}
	r.source = *bytes.NewBuffer(row)
	r.tokens.Reset(&r.source)
	_, err := r.tokens.ReadToken()
	for err == nil && r.tokens.PeekKind() != '}' {
		var name, value jsontext.Value
		if name, err = r.nextValue(row); err == nil {
			value, err = r.nextValue(row)
		}
		if err == nil {
			text, _ := block.ScalarFromJSON(name)
			r.members = append(r.members, member{text.Text, value})
		}
	}
	if errors.Is(err, errTooDeep) {
		return deadletter.Refuse(deadletter.TooLarge, "the row nests deeper than the limit of %d", MaxDepth)
	} else if err != nil {
		return deadletter.Refuse(deadletter.Syntax, "not valid JSON: %v", err)
	}
	return nil
}

// nextValue returns the next value as a part of the row, which outlives the decoder's own copy.
func (r *reader) nextValue(row jsontext.Value) (jsontext.Value, error) {
	start, depth := r.tokens.InputOffset(), r.tokens.StackDepth()
	for first := true; first || r.tokens.StackDepth() > depth; first = false {
		if _, err := r.tokens.ReadToken(); err != nil {
			return nil, err
		} else if r.tokens.StackDepth() > MaxDepth {
			return nil, errTooDeep
		}
	}
	return bytes.TrimLeft(row[start:r.tokens.InputOffset()], ",: \t\r\n"), nil
}

// timeName returns the member that has the row's time. Without one named time, that is one which `send` would take.
func (r *reader) timeName() string {
	if !slices.ContainsFunc(r.members, func(m member) bool { return string(m.name) == topology.TimeColumn && m.value.Kind() != 'n' }) {
		for _, m := range r.members {
			if m.value.Kind() != 'n' && r.batch.Origin.Format != record.ValueFormat && ingest.MayBeTime(r.topic, string(m.name)) {
				return string(m.name)
			}
		}
	}
	return topology.TimeColumn
}

func (r *reader) readTime(m member, at *int64) (refusal *deadletter.Refusal) {
	if m.value.Kind() == 'n' {
		return nil
	}
	text := []byte(m.value)
	if scalar, ok := block.ScalarFromJSON(m.value); ok {
		text = scalar.Text
	}
	*at, refusal = r.batch.ReadTime(string(m.name), string(text))
	return refusal
}

// readTag takes a number as its digits, so that shot 22471 and shot "22471" are one.
func readTag(id *ingest.Identity, name string, value jsontext.Value) *deadletter.Refusal {
	if value.Kind() == 'n' {
		return nil
	}
	scalar, ok := block.ScalarFromJSON(value)
	if !ok {
		return deadletter.Refuse(deadletter.WrongType, "%s is text, not %.64s", name, []byte(value))
	}
	if scalar.Kind == block.Decimal { // as pandas writes a column of integers that has a null
		scalar.Text = bytes.TrimSuffix(scalar.Text, []byte(".0"))
	}
	return id.Set(name, string(scalar.Text))
}
