package block

import (
	"bytes"
	"io"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/ipc"
	"github.com/apache/arrow/go/v17/arrow/memory"

	"github.com/ingestd/ingestd/internal/topology"
)

// ArrowWriter writes tables of one layout as an Arrow IPC stream.
type ArrowWriter struct {
	schema *arrow.Schema
	stream *ipc.Writer
	// expanded has each constant column of the last table with a cell a row, since the next mostly has the same.
	expanded []Column
}

// NewArrowWriter starts a stream of tables with those fields.
func NewArrowWriter(out io.Writer, fields []topology.Field) *ArrowWriter {
	return NewDescribedWriter(out, fields, nil)
}

// NewDescribedWriter is NewArrowWriter for a stream whose schema has metadata.
func NewDescribedWriter(out io.Writer, fields []topology.Field, metadata map[string]string) *ArrowWriter {
	arrowFields := make([]arrow.Field, len(fields))
	for i := range fields {
		arrowFields[i] = toArrowField(&fields[i])
	}
	return newArrowWriter(out, arrowFields, metadata)
}

// NewCompactWriter starts a stream in which the layout's constant columns are run-end encoded.
func NewCompactWriter(out io.Writer, layout *Table) *ArrowWriter {
	fields := make([]arrow.Field, len(layout.Columns))
	for i := range fields {
		fields[i] = toArrowField(&layout.Columns[i].Field)
		if layout.Columns[i].Constant {
			fields[i].Type = arrow.RunEndEncodedOf(arrow.PrimitiveTypes.Int32, fields[i].Type)
		}
	}
	return newArrowWriter(out, fields, layout.Metadata)
}

func newArrowWriter(out io.Writer, fields []arrow.Field, metadata map[string]string) *ArrowWriter {
	schema := arrow.NewSchema(fields, new(arrow.MetadataFrom(metadata)))
	return &ArrowWriter{schema, ipc.NewWriter(out, ipc.WithSchema(schema)), make([]Column, len(fields))}
}

// Write adds the table as one record batch.
func (w *ArrowWriter) Write(table *Table) error {
	arrays := make([]arrow.Array, len(table.Columns))
	for i := range arrays {
		column, dataType := &table.Columns[i], w.schema.Field(i).Type
		if runs, compact := dataType.(*arrow.RunEndEncodedType); compact {
			ends := runEnds(column, table.Rows)
			endsArray := toArrowArray(&Column{Data: Bytes(ends)}, runs.RunEnds(), len(ends))
			arrays[i] = array.NewRunEndEncodedArray(endsArray, toArrowArray(column, runs.Encoded(), len(ends)), table.Rows, 0)
		} else {
			arrays[i] = toArrowArray(w.expand(i, column, table.Rows), dataType, table.Rows)
		}
	}
	return w.stream.Write(array.NewRecord(w.schema, arrays, int64(table.Rows)))
}

// runEnds makes one run of a constant column, and a run of each row of any other.
func runEnds(c *Column, rows int) []int32 {
	if c.Constant {
		return []int32{int32(rows)}
	}
	ends := make([]int32, rows)
	for row := range ends {
		ends[row] = int32(row + 1)
	}
	return ends
}

func (w *ArrowWriter) expand(at int, c *Column, rows int) *Column {
	if !c.Constant {
		return c
	}
	expanded := &w.expanded[at]
	if expanded.Len() == 0 || expanded.Null(0) != c.Null(0) || !bytes.Equal(expanded.Cell(0), c.Cell(0)) {
		expanded.Field = c.Field
		expanded.Reset()
	}
	expanded.Append(c, max(rows, 1)-min(expanded.Len(), max(rows, 1)))
	return new(expanded.Slice(0, rows))
}

// Rest frees the memory that only makes the next Write quicker.
func (w *ArrowWriter) Rest() { clear(w.expanded) }

// Close ends the stream.
func (w *ArrowWriter) Close() error { return w.stream.Close() }

var arrowTypes = [...]arrow.DataType{
	topology.Int8:      arrow.PrimitiveTypes.Int8,
	topology.Int16:     arrow.PrimitiveTypes.Int16,
	topology.Int32:     arrow.PrimitiveTypes.Int32,
	topology.Int64:     arrow.PrimitiveTypes.Int64,
	topology.Uint8:     arrow.PrimitiveTypes.Uint8,
	topology.Uint16:    arrow.PrimitiveTypes.Uint16,
	topology.Uint32:    arrow.PrimitiveTypes.Uint32,
	topology.Uint64:    arrow.PrimitiveTypes.Uint64,
	topology.Float32:   arrow.PrimitiveTypes.Float32,
	topology.Float64:   arrow.PrimitiveTypes.Float64,
	topology.Bool:      arrow.FixedWidthTypes.Boolean,
	topology.String:    arrow.BinaryTypes.String,
	topology.Timestamp: &arrow.TimestampType{Unit: arrow.Nanosecond}, // UTC, and without a zone as in Parquet
}

func toArrowField(field *topology.Field) arrow.Field {
	dataType := arrowTypes[field.Type]
	for i := len(field.Shape) - 1; i >= 0; i-- {
		if field.Shape[i] == topology.AnyLength {
			dataType = arrow.ListOf(dataType)
		} else {
			dataType = arrow.FixedSizeListOf(int32(field.Shape[i]), dataType)
		}
	}
	result := arrow.Field{Name: field.Name, Type: dataType, Nullable: field.Name != topology.TimeColumn}
	if field.Unit != "" {
		result.Metadata = arrow.NewMetadata([]string{unitKey}, []string{field.Unit})
	}
	return result
}

func toArrowArray(c *Column, dataType arrow.DataType, rows int) arrow.Array {
	data := toArrowData(c, dataType, rows)
	if len(c.Nulls) == 0 {
		return array.MakeFromData(data)
	}
	valid, nulls := validity(c.Nulls)
	buffers := append([]*memory.Buffer{memory.NewBufferBytes(valid)}, data.Buffers()[1:]...)
	return array.MakeFromData(array.NewData(dataType, rows, buffers, data.Children(), nulls, 0))
}

func toArrowData(c *Column, dataType arrow.DataType, length int) arrow.ArrayData {
	buffers := []*memory.Buffer{nil}
	var children []arrow.ArrayData
	switch nested := dataType.(type) {
	case *arrow.ListType:
		offsets := rebase(c.Offsets, c.Stride(0))
		buffers = append(buffers, memory.NewBufferBytes(Bytes(offsets)))
		children = append(children, toArrowData(c, nested.Elem(), int(offsets[length])))
	case *arrow.FixedSizeListType:
		children = append(children, toArrowData(c, nested.Elem(), length*int(nested.Len())))
	case *arrow.StringType:
		buffers = append(buffers, memory.NewBufferBytes(Bytes(rebase(c.Offsets, 1))), memory.NewBufferBytes(c.Values()))
	case *arrow.BooleanType:
		buffers = append(buffers, memory.NewBufferBytes(PackBits(c.Values())))
	default:
		buffers = append(buffers, memory.NewBufferBytes(c.Values()))
	}
	return array.NewData(dataType, length, buffers, children, 0, 0)
}

// rebase returns offsets that start at zero and count items of the given size.
func rebase(offsets []int32, itemSize int) []int32 {
	if len(offsets) > 0 && offsets[0] == 0 && itemSize == 1 {
		return offsets
	}
	rebased := make([]int32, max(len(offsets), 1))
	for i, offset := range offsets {
		rebased[i] = (offset - offsets[0]) / int32(itemSize)
	}
	return rebased
}

// PackBits turns a byte a bool into a bit a bool, lowest bit first.
func PackBits(bools []byte) []byte {
	bits := make([]byte, (len(bools)+7)/8)
	for i, value := range bools {
		bits[i/8] |= value << (i % 8)
	}
	return bits
}

// UnpackBits undoes PackBits for that many bools.
func UnpackBits(bits []byte, count int) []byte {
	_ = bits[:(count+7)/8]
	bools := make([]byte, count)
	for i := range bools {
		bools[i] = bits[i/8] >> (i % 8) & 1
	}
	return bools
}
