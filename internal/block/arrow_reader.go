package block

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/ipc"

	"github.com/ingestd/ingestd/internal/topology"
)

// ArrowReader reads the Arrow IPC of any writer. Dictionaries are spelled out, times of any unit
// become nanoseconds in UTC, and lists become JSON text.
type ArrowReader struct {
	Fields []topology.Field
	// Zoneless marks the fields whose timestamps name no zone.
	Zoneless map[int]bool
	// KeepArrays, if set, chooses the columns whose lists become arrays, unless they are irregular or have nulls.
	KeepArrays func(column string) bool

	stream *ipc.Reader
	memory memoryLimit
	record arrow.Record
	done   int64
}

// NewArrowReader reads the schema of a stream or a file, whose batches may each take that many bytes.
func NewArrowReader(source io.Reader, largestBatch int) (_ *ArrowReader, err error) {
	defer recoverArrowPanic(&err)
	buffered := bufio.NewReader(source)
	if start, _ := buffered.Peek(len(arrowFileMagic)); string(start) == arrowFileMagic {
		file, seekable := source.(arrowFile)
		if !seekable {
			return nil, errors.New("an Arrow file is read from its end, which a pipe does not allow")
		} else if source, err = streamOfFile(file); err != nil {
			return nil, fmt.Errorf("not valid Arrow: %s", err.Error())
		}
		buffered.Reset(source)
	}
	return newArrowReader(buffered, largestBatch)
}

// ReadArrow is NewArrowReader for bytes that are in memory.
func ReadArrow(data []byte, largestBatch int) (*ArrowReader, error) {
	if bytes.HasPrefix(data, []byte(arrowFileMagic)) {
		return NewArrowReader(bytes.NewReader(data), largestBatch)
	}
	return newArrowReader(bytes.NewBuffer(data), largestBatch)
}

func newArrowReader(stream io.Reader, largestBatch int) (r *ArrowReader, err error) {
	defer recoverArrowPanic(&err)
	r = &ArrowReader{Zoneless: map[int]bool{}, memory: memoryLimit{limit: largestBatch}}
	if r.stream, err = ipc.NewReaderFromMessageReader(&checkedSource{source: stream, memory: &r.memory}, ipc.WithAllocator(&r.memory)); err != nil {
		return nil, fmt.Errorf("not valid Arrow: %s", err.Error())
	}
	for _, each := range r.stream.Schema().Fields() {
		unit, _ := each.Metadata.GetValue(unitKey)
		field := topology.Field{Name: each.Name, Type: typeFromArrow(each.Type), Unit: unit}
		if field.Type == 0 || !utf8.ValidString(field.Name) {
			return nil, fmt.Errorf("the column %.64q is of the type %.64s, which no field can take", each.Name, each.Type)
		}
		stamp, _ := each.Type.(*arrow.TimestampType)
		r.Zoneless[len(r.Fields)] = stamp != nil && stamp.TimeZone == ""
		r.Fields = append(r.Fields, field)
	}
	return r, nil
}

// AskForRoom has the reader call a function before its memory grows to some bytes. Next fails if that returns false.
func (r *ArrowReader) AskForRoom(hasRoom func(bytes int) bool) { r.memory.hasRoom = hasRoom }

func recoverArrowPanic(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("not valid Arrow: %v", cause)
	}
}

func typeFromArrow(t arrow.DataType) topology.Type {
	switch t := t.(type) {
	case *arrow.DictionaryType:
		return typeFromArrow(t.ValueType)
	case *arrow.TimestampType, *arrow.Date32Type:
		return topology.Timestamp
	case *arrow.LargeStringType, *arrow.StringViewType, *arrow.NullType:
		return topology.String
	case arrow.ListLikeType:
		if typeFromArrow(t.Elem()) != 0 {
			return topology.String
		}
	}
	return topology.Type(max(slices.IndexFunc(arrowTypes[:], func(own arrow.DataType) bool { return own != nil && own.ID() == t.ID() }), 0))
}

// Next returns the next rows, which last until the next call, or io.EOF.
func (r *ArrowReader) Next() (table *Table, err error) {
	const tableRows = 16 << 10
	defer recoverArrowPanic(&err)
	for r.record == nil || r.done >= r.record.NumRows() {
		r.memory.used, r.done = 0, 0
		if !r.stream.Next() && r.stream.Err() == nil {
			return nil, io.EOF
		} else if err := r.stream.Err(); err != nil {
			return nil, fmt.Errorf("not valid Arrow: %s", err.Error())
		}
		// A value takes at least a bit. Without any, a few bytes could claim millions of rows, each a dead letter.
		r.record = r.stream.Record()
		if r.record.NumRows() > 8*int64(r.memory.used) {
			return nil, fmt.Errorf("an Arrow record batch has %d rows, and no values for them", r.record.NumRows())
		}
		r.memory.take(int(r.record.NumRows()))
	}
	from, used := int(r.done), r.memory.used
	defer func() { r.memory.used = used }()
	table = &Table{Rows: int(min(r.record.NumRows()-r.done, tableRows))}
	for i, field := range r.Fields {
		table.Columns = append(table.Columns, r.column(field, r.record.Column(i), from, from+table.Rows))
	}
	r.done += int64(table.Rows)
	return table, nil
}

func (r *ArrowReader) column(field topology.Field, values arrow.Array, from, to int) Column {
	if r.KeepArrays != nil && r.KeepArrays(field.Name) {
		if c, regular := arrayColumn(field, values, from, to); regular {
			return c
		}
	}
	c := Column{Field: field}
	_, coded := values.(*array.Dictionary)
	stamp, _ := values.DataType().(*arrow.TimestampType)
	if (field.Type.Numeric() && !coded || stamp != nil && stamp.Unit == arrow.Nanosecond) && len(values.NullBitmapBytes()) == 0 {
		c.Data = fixedCells(values, field.Type, from, to)
		return c
	} else if texts, plain := values.(*array.String); plain && len(values.NullBitmapBytes()) == 0 && texts.Data().Buffers()[2] != nil {
		c.Data, c.Offsets = slices.Clip(texts.Data().Buffers()[2].Bytes()), slices.Clip(texts.ValueOffsets())[from:to+1]
		if !slices.IsSorted(c.Offsets) || !utf8.Valid(c.Values()) {
			panic("text is out of order, or not UTF-8")
		}
		return c
	}
	var cell []byte
	for row := from; row < to; row++ {
		var present bool
		cell, present = r.appendCell(cell[:0], values, row, field.Type)
		if present {
			r.memory.take(len(cell))
			c.AppendCell(cell)
		} else {
			c.AppendNull()
		}
	}
	if field.Type == topology.String && !utf8.Valid(c.Data) {
		panic("text is not UTF-8")
	}
	return c
}

func fixedCells(values arrow.Array, t topology.Type, from, to int) []byte {
	return slices.Clip(values.Data().Buffers()[1].Bytes())[from*t.Size() : to*t.Size()]
}

func (r *ArrowReader) appendCell(dst []byte, values arrow.Array, row int, t topology.Type) (_ []byte, present bool) {
	if _, nothing := values.(*array.Null); nothing || values.IsNull(row) {
		return dst, false
	}
	appendTime := func(count int64, unit time.Duration) []byte {
		if count > math.MaxInt64/int64(unit) || count < math.MinInt64/int64(unit) {
			panic("a time is outside the years 1678 to 2261")
		}
		return le.AppendUint64(dst, uint64(count*int64(unit)))
	}
	switch values := values.(type) {
	case *array.Dictionary:
		return r.appendCell(dst, values.Dictionary(), values.GetValueIndex(row), t)
	case *array.Timestamp:
		return appendTime(int64(values.Value(row)), values.DataType().(*arrow.TimestampType).Unit.Multiplier()), true
	case *array.Date32:
		return appendTime(int64(values.Value(row)), 24*time.Hour), true
	case *array.Boolean:
		return append(dst, Bool("", values.Value(row)).Data...), true
	case interface{ Value(int) string }:
		return append(dst, values.Value(row)...), true
	case array.ListLike:
		return r.appendList(dst, values, row), true
	}
	return append(dst, fixedCells(values, t, row, row+1)...), true
}

func (r *ArrowReader) appendList(dst []byte, list array.ListLike, row int) []byte {
	items := list.ListValues()
	_, nested := items.(array.ListLike)
	from, to := list.ValueOffsets(row)
	t, cell := typeFromArrow(items.DataType()), []byte(nil)
	dst = append(dst, '[')
	for item := from; item < to; item++ {
		r.memory.take(1)
		if item > from {
			dst = append(dst, ',')
		}
		var present bool
		cell, present = r.appendCell(cell[:0], items, int(item), t)
		switch {
		case !present:
			dst = append(dst, "null"...)
		case nested:
			dst = append(dst, cell...)
		default:
			dst = appendScalarJSON(dst, t, cell)
		}
	}
	return append(dst, ']')
}
