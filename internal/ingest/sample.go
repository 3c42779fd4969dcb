package ingest

import (
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/topology"
)

// furthestAhead is how far past its arrival a state update may be dated: until then it would freeze its key.
const furthestAhead = 15 * time.Minute

// Sample is the fields of one sample, on their way into a series. A batch has one, which it reuses.
type Sample struct {
	// Untimed is set by a feed that gives a sample without a time another than that of its arrival to the nanosecond.
	Untimed bool

	batch  *Batch
	series *Series
	// cells has each field's bytes, where set says that it has any. They are in own, or are lent by the feed until Finish.
	cells, own [][]byte
	set        []bool
	text       []byte
	mentioned  bool
	undeclared []string
	// dated is an undeclared name whose value is a date.
	dated   string
	refusal *deadletter.Refusal
}

// Start begins a sample of a series.
func (b *Batch) Start(series *Series) *Sample {
	s, fields := &b.sample, len(series.block.Columns)
	for len(s.cells) < fields {
		s.cells, s.own, s.set = append(s.cells, nil), append(s.own, nil), append(s.set, false)
	}
	clear(s.set[:fields])
	s.dated, s.Untimed = "", false
	s.batch, s.series, s.mentioned, s.undeclared, s.refusal = b, series, false, s.undeclared[:0], nil
	return s
}

// field returns the position of a field that is to be stored, or -1.
func (s *Sample) field(name []byte) int {
	const mostNamed = 8
	p := s.series.pending
	at, declared := 0, string(name) == p.topic.Fields[0].Name
	if !declared {
		at, declared = p.fields[string(name)]
	}
	switch {
	case declared && (s.batch.Stored == nil || !slices.Contains(s.batch.Stored, string(name))):
		s.mentioned = true
		return at
	case !declared && len(s.undeclared) < mostNamed && !slices.Contains(p.topic.Ignore, string(name)):
		s.undeclared = append(s.undeclared, string(name))
	}
	return -1
}

// Set gives a field a single value.
func (s *Sample) Set(name []byte, value *block.Scalar) {
	at := s.field(name)
	if at < 0 {
		return
	}
	field := &s.series.block.Columns[at].Field
	err := errArrayAsScalar
	if len(field.Shape) == 0 {
		s.own[at], err = block.AppendScalar(s.own[at][:0], field.Type, value)
	}
	s.settle(at, err)
}

var errArrayAsScalar = errors.New("it is an array, which only POST /v1/samples can carry")

// SetJSON gives a field a valid JSON value.
func (s *Sample) SetJSON(name []byte, value jsontext.Value) {
	at := s.field(name)
	if at < 0 && value.Kind() == '"' {
		if _, err := time.Parse(`"`+time.RFC3339+`"`, string(value)); err == nil {
			s.noteDated(name)
		}
	}
	if at < 0 || value.Kind() == 'n' {
		return
	}
	var err error
	s.own[at], err = block.AppendFromJSON(s.own[at][:0], &s.series.block.Columns[at].Field, value)
	s.settle(at, err)
}

// SetCell gives a field one row of a column, which must not change before Finish. An array may come as JSON text.
func (s *Sample) SetCell(name []byte, column *block.Column, row int) {
	at := s.field(name)
	if at < 0 && column.Type == topology.Timestamp {
		s.noteDated(name)
	}
	if at < 0 || column.Null(row) {
		return
	}
	field, text, err := &s.series.block.Columns[at].Field, column.Cell(row), error(nil)
	switch arrays := len(column.Shape) > 0 && len(field.Shape) > 0; {
	case column.SameType(field), arrays && column.Type == field.Type && block.FitsShape(field, &column.Field, text) == nil:
		s.cells[at], s.set[at] = text, true
		return
	case arrays:
		if err = block.FitsShape(field, &column.Field, text); err == nil {
			s.own[at], err = block.AppendConverted(s.own[at][:0], field.Type, column.Type, text)
		}
	case len(column.Shape) > 0 && len(text) > topology.OrdinarySampleBytes: // its JSON would only show that
		err = errors.New("it is a single value, and was given an array")
	case column.Type == topology.String && len(field.Shape) > 0 && jsontext.Value(text).IsValid():
		s.own[at], err = block.AppendFromJSON(s.own[at][:0], field, text)
	default:
		s.text = column.AppendJSON(s.text[:0], row)
		s.own[at], err = block.AppendFromJSON(s.own[at][:0], field, s.text)
	}
	s.settle(at, err)
}

func (s *Sample) settle(at int, err error) {
	s.cells[at], s.set[at] = s.own[at], err == nil
	if err == nil || s.refusal != nil {
		return
	}
	reason := deadletter.WrongType
	if errors.Is(err, block.ErrTooLarge) {
		reason = deadletter.TooLarge
	}
	s.refusal = deadletter.Refuse(reason, "field %s: %v", s.series.block.Columns[at].Name, err)
}

// Finish stores the sample at a time. Whatever of it cannot be stored makes its input a dead letter.
func (s *Sample) Finish(at int64, input []byte) { s.FinishFrom(at, func() []byte { return input }) }

// FinishFrom is Finish for input that has to be made first, and mostly is not needed.
func (s *Sample) FinishFrom(at int64, input func() []byte) {
	refusal, stored := s.refusal, s.batch.Stored
	if refusal == nil && len(s.undeclared) > 0 {
		refusal = s.checkArrivalTime(at)
	}
	if refusal == nil && s.mentioned {
		if refusal = s.store(at, input); refusal == nil && len(s.undeclared) == 0 {
			return
		} else if refusal == nil {
			stored = s.appendStored(slices.Clone(stored))
		}
	}
	topic := s.series.Topic()
	if refusal == nil && len(s.undeclared) > 0 && topic.Counts {
		refusal = deadletter.Refuse(deadletter.UndeclaredField, "%s takes counts, and has no field %.256q: send counts, or declare that under ignore", topic.Name, s.undeclared)
	} else if refusal == nil && len(s.undeclared) > 0 {
		near := ""
		if s.batch.offersHints() {
			near = hint(s.undeclared[0], topic.FieldNames())
		}
		refusal = deadletter.Refuse(deadletter.UndeclaredField, "%s has no field %.256q: declare it under fields, or under ignore%s", topic.Name, s.undeclared, near)
	} else if refusal == nil && stored != nil {
		return // a replay, of which all that was left is now ignored
	} else if refusal == nil {
		refusal = noFields(topic)
	}
	s.batch.refuse(&deadletter.Letter{Topic: topic.Name, Key: s.series.Key(), Value: input(), Refusal: *refusal, Stored: stored})
}

func (s *Sample) appendStored(names []string) []string {
	for at, name := range s.series.Topic().FieldNames() {
		if s.set[at] {
			names = append(names, name)
		}
	}
	return names
}

func noFields(topic *topology.Topic) *deadletter.Refusal {
	return deadletter.Refuse(deadletter.MissingFields, "the sample has none of the fields of %s: %q", topic.Name, topic.FieldNames())
}

func (s *Sample) store(at int64, input func() []byte) *deadletter.Refusal {
	b, series, p := s.batch, s.series, s.series.pending
	shotAt := at
	if p.shotKeyed && (!b.replay || p.timeline.At(at).Shot == "") {
		shotAt = b.Origin.Arrival
	}
	if refusal := b.joinShot(series, shotAt); refusal != nil {
		return refusal
	}
	if p.state {
		return s.storeUpdate(at, input())
	}
	size, refusal := s.size()
	if refusal != nil {
		return refusal
	} else if size > topology.OrdinarySampleBytes {
		s.storeAlone(at)
		return nil
	}
	columns := series.block.Columns
	for i := range columns {
		if s.set[i] {
			columns[i].AppendCell(s.cells[i])
		} else {
			columns[i].AppendNull()
		}
	}
	b.endRows(series, []int64{at}, size)
	return nil
}

// size returns the bytes that a measurement's sample takes, unless it cannot be stored for that.
func (s *Sample) size() (size int, refusal *deadletter.Refusal) {
	p := s.series.pending
	size = p.fixedSize
	for _, field := range p.varying {
		if s.set[field] {
			size += len(s.cells[field])
		}
	}
	if size <= topology.OrdinarySampleBytes {
		return size, nil
	}
	arrays, absent := 0, 0
	for i := range p.topic.Fields {
		if field := &p.topic.Fields[i]; len(field.Shape) > 0 && s.set[i] {
			arrays += len(s.cells[i])
		} else if len(field.Shape) > 0 {
			absent += field.Width()
		}
	}
	switch largest := s.batch.intake.Memory.LargestSample(); {
	case absent > topology.OrdinarySampleBytes: // a few bytes of input would take the room of a whole frame
		return 0, deadletter.Refuse(deadletter.MissingFields, "the sample lacks arrays of %s that take over 768 KiB, which every sample must have", p.topic.Name)
	case size-arrays-absent > topology.OrdinarySampleBytes+8:
		return 0, deadletter.Refuse(deadletter.TooLarge, "the sample's text is above the limit of 768 KiB")
	case arrays+absent > topology.MaxSampleBytes:
		return 0, deadletter.Refuse(deadletter.TooLarge, "%v", block.ErrTooLarge)
	case arrays+absent > largest:
		return 0, deadletter.Refuse(deadletter.TooLarge, "the sample is above %d MiB, which is all that limits.memory has room for", largest>>20)
	}
	return size, nil
}

// storeAlone makes a block of a large sample, without copying it into its series first.
func (s *Sample) storeAlone(at int64) {
	s.batch.seal(s.series)
	alone := block.New(s.series.block.Schema, s.series.block.Series)
	alone.Rows, alone.Times = 1, []int64{at}
	for i := range alone.Columns {
		column := &alone.Columns[i]
		if !s.set[i] {
			column.AppendNull()
		} else if column.Data = s.cells[i]; column.Width() == 0 {
			column.Offsets = []int32{0, int32(len(column.Data))}
		}
	}
	s.batch.addBlock(s.series, alone)
	clear(s.cells)
	clear(s.own)
}

func (s *Sample) storeUpdate(at int64, input []byte) *deadletter.Refusal {
	b, topic, identity := s.batch, s.series.Topic(), &s.series.block.Series
	if at > b.Origin.Arrival+int64(furthestAhead) {
		return deadletter.Refuse(deadletter.Future, "the update is dated %s, more than %s after it arrived, and would freeze its key: check the sender's clock and precision",
			block.FormatTime(at), topology.FormatDuration(furthestAhead))
	}
	update := record.Update{State: record.NewState(&topic.Schema, identity.Key), Origin: b.Origin}
	update.Shot, update.ShotInferred, update.Version = identity.Shot, identity.ShotInferred, identity.Version
	size := 0
	for i := range topic.Fields {
		if field := &topic.Fields[i]; s.set[i] && len(s.cells[i]) > 8*topology.OrdinarySampleBytes {
			size += len(s.cells[i]) // no JSON of it is short enough
		} else if s.set[i] {
			update.Set(field, s.cells[i], at)
			size += len(update.Values[field.Name])
		}
	}
	switch {
	case size == 0:
		return noFields(topic)
	case size > topology.OrdinarySampleBytes:
		return deadletter.Refuse(deadletter.TooLarge, "the update is above the limit of 768 KiB, as JSON")
	case len(input) > record.MaxValueSize: // mostly padding, then
		input, update.Origin.Format, update.Origin.Target = update.JSON(), record.JSONFormat, topic.Name
	}
	if refusal := b.checkUpdate(s.series.pending, update.State); refusal != nil {
		return refusal
	}
	b.addEntry(s.series.pending, update.Draft(topic, input))
	return nil
}
