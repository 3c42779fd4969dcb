package block

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/ipc"

	"github.com/ingestd/ingestd/internal/topology"
)

// Keys of a record's schema metadata, beside those named after columns.
const (
	keyNameKey    = "key_name"
	labelNamesKey = "label_names"
	labelPrefix   = "label."
	startKey      = "start_ns"
	rateKey       = "rate_hz"
)

// AppendArrow appends the block to dst as one Arrow IPC stream. The key's text is not part of it.
func (b *Block) AppendArrow(dst []byte) ([]byte, error) {
	table := Table{Rows: b.Rows, Columns: make([]Column, 0, 1+len(b.Columns))}
	if !b.Even() {
		table.Columns = append(table.Columns, Column{Field: timeField, Data: Bytes(b.Times)})
	}
	table.Columns = append(table.Columns, b.Columns...)
	if b.Schema.HasUnit() {
		table.Columns[len(table.Columns)-1].Unit = b.Unit
	}
	out := bytes.NewBuffer(dst)
	writer := newArrowWriter(out, table.Fields(), b.metadata())
	if err := errors.Join(writer.Write(&table), writer.Close()); err != nil {
		return dst, fmt.Errorf("encode a block as Arrow: %w", err)
	}
	return out.Bytes(), nil
}

func (b *Block) metadata() arrow.Metadata {
	var keys, values []string
	set := func(key, value string) {
		if value != "" {
			keys, values = append(keys, key), append(values, value)
		}
	}
	set(keyNameKey, b.Schema.Key)
	if slices.Contains(b.Labels, "") { // or a label that was not given would have no column
		names, _ := json.Marshal(b.Schema.Labels) // strings always marshal
		set(labelNamesKey, string(names))
	}
	for i, label := range b.Labels {
		set(labelPrefix+b.Schema.Labels[i], label)
	}
	set(topology.ShotColumn, b.Shot)
	if b.ShotInferred {
		set(topology.ShotInferredColumn, "true")
	}
	if b.Schema.Counts {
		set(topology.SlopeColumn, strconv.FormatFloat(b.Slope, 'g', -1, 64))
		set(topology.InterceptColumn, strconv.FormatFloat(b.Intercept, 'g', -1, 64))
	}
	if b.Even() {
		set(startKey, strconv.FormatInt(b.StartNS, 10))
		set(rateKey, strconv.FormatFloat(b.RateHz, 'f', -1, 64))
	}
	return arrow.NewMetadata(keys, values)
}

// FromArrow reads a stream like those of AppendArrow. Any other bytes are an error,
// never a crash. The key's column is named keyName unless the stream names it.
func FromArrow(keyName, key string, stream []byte) (b *Block, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			b, err = nil, fmt.Errorf("malformed Arrow stream: %v", cause)
		}
	}()
	if err := checkStream(stream); err != nil {
		return nil, err
	}
	reader, err := ipc.NewReader(bytes.NewReader(stream), ipc.WithAllocator(newBoundedAllocator(len(stream))))
	if err != nil {
		return nil, err
	}
	record, err := reader.Read()
	if err != nil {
		return nil, fmt.Errorf("read the record batch: %w", err)
	}
	b = &Block{Schema: &topology.Schema{Key: keyName}, Series: Series{Key: key}, Rows: int(record.NumRows())}
	if b.Rows < 1 {
		return nil, errors.New("the record batch has no rows")
	}
	if err := errors.Join(b.readColumns(record), b.readMetadata(record.Schema().Metadata())); err != nil {
		return nil, err
	}
	if b.Even() == (b.Times != nil) {
		return nil, errors.New("a block has either a time column or a start and a rate")
	}
	return b, b.Schema.Validate()
}

func (b *Block) readColumns(record arrow.Record) error {
	for i, source := range record.Columns() {
		field, err := fromArrowField(record.Schema().Field(i))
		if err != nil {
			return err
		}
		if source.Len() != b.Rows {
			return errShortColumn
		}
		column, err := fromArrowArray(field, source)
		if err != nil {
			return err
		}
		if field.Name == topology.TimeColumn && field.SameType(&timeField) && !column.HasNulls() {
			b.Times = View[int64](column.Data)
			continue
		}
		b.Schema.Fields, b.Columns = append(b.Schema.Fields, field), append(b.Columns, column)
	}
	if b.Schema.HasUnit() {
		b.Unit = b.Schema.Fields[0].Unit
	}
	return nil
}

func (b *Block) readMetadata(metadata arrow.Metadata) error {
	var errs []error
	text := func(key string) string {
		value, _ := metadata.GetValue(key)
		return value
	}
	number := func(key string) float64 {
		value, err := strconv.ParseFloat(text(key), 64)
		if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
			errs = append(errs, fmt.Errorf("%s is %q, not a finite number", key, text(key)))
		}
		return value
	}
	b.Schema.Key = cmp.Or(text(keyNameKey), b.Schema.Key)
	if names := text(labelNamesKey); names != "" {
		errs = append(errs, json.Unmarshal([]byte(names), &b.Schema.Labels))
	}
	for _, key := range metadata.Keys() {
		if name, ok := strings.CutPrefix(key, labelPrefix); ok && !slices.Contains(b.Schema.Labels, name) {
			b.Schema.Labels = append(b.Schema.Labels, name)
		}
	}
	for _, name := range b.Schema.Labels {
		b.Labels = append(b.Labels, text(labelPrefix+name))
	}
	b.Shot, b.ShotInferred = text(topology.ShotColumn), text(topology.ShotInferredColumn) == "true"
	if b.Schema.Counts = text(topology.SlopeColumn) != ""; b.Schema.Counts {
		b.Slope, b.Intercept = number(topology.SlopeColumn), number(topology.InterceptColumn)
	}
	if text(rateKey) != "" {
		start, err := strconv.ParseInt(text(startKey), 10, 64)
		b.StartNS, b.RateHz = start, number(rateKey)
		if err != nil || b.RateHz < MinRateHz || b.RateHz > MaxRateHz || b.Time(b.Rows-1) < start {
			errs = append(errs, fmt.Errorf("%s and %s give no valid times", startKey, rateKey))
		}
	}
	return errors.Join(errs...)
}

// ArrowWriter writes tables of one layout as an Arrow IPC stream.
type ArrowWriter struct {
	schema *arrow.Schema
	stream *ipc.Writer
}

// NewArrowWriter starts a stream of tables with those fields.
func NewArrowWriter(out io.Writer, fields []topology.Field) *ArrowWriter {
	return newArrowWriter(out, fields, arrow.Metadata{})
}

func newArrowWriter(out io.Writer, fields []topology.Field, metadata arrow.Metadata) *ArrowWriter {
	arrowFields := make([]arrow.Field, len(fields))
	for i := range fields {
		arrowFields[i] = toArrowField(&fields[i])
	}
	schema := arrow.NewSchema(arrowFields, &metadata)
	return &ArrowWriter{schema, ipc.NewWriter(out, ipc.WithSchema(schema))}
}

// Write adds the table as one record batch.
func (w *ArrowWriter) Write(table *Table) error {
	arrays := make([]arrow.Array, len(table.Columns))
	for i := range arrays {
		arrays[i] = toArrowArray(&table.Columns[i], w.schema.Field(i).Type, table.Rows)
	}
	return w.stream.Write(array.NewRecord(w.schema, arrays, int64(table.Rows)))
}

// Close ends the stream.
func (w *ArrowWriter) Close() error { return w.stream.Close() }
