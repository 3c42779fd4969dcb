package block

import (
	"errors"
	"fmt"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/bitutil"
	"github.com/apache/arrow/go/v17/arrow/memory"

	"github.com/ingestd/ingestd/internal/topology"
)

const unitKey = "unit"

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

func fromArrowField(source arrow.Field) (topology.Field, error) {
	field := topology.Field{Name: source.Name}
	field.Unit, _ = source.Metadata.GetValue(unitKey)
	for dataType := source.Type; ; {
		switch nested := dataType.(type) {
		case *arrow.ListType:
			field.Shape, dataType = append(field.Shape, topology.AnyLength), nested.Elem()
		case *arrow.FixedSizeListType:
			field.Shape, dataType = append(field.Shape, int(nested.Len())), nested.Elem()
		case *arrow.TimestampType:
			if nested.Unit != arrow.Nanosecond {
				return field, fmt.Errorf("column %q is not in nanoseconds", source.Name)
			}
			field.Type = topology.Timestamp
			return field, field.Validate()
		default:
			for t := topology.Int8; t < topology.Timestamp; t++ {
				if arrow.TypeEqual(dataType, arrowTypes[t]) {
					field.Type = t
					return field, field.Validate()
				}
			}
			return field, fmt.Errorf("column %q has the unsupported type %s", source.Name, source.Type)
		}
	}
}

func toArrowArray(c *Column, dataType arrow.DataType, rows int) arrow.Array {
	if c.Constant {
		spelled := Column{Field: c.Field}
		spelled.Append(c, rows)
		c = &spelled
	}
	data := toArrowData(c, dataType, rows)
	if len(c.Nulls) == 0 {
		return array.MakeFromData(data)
	}
	valid, nulls := make([]byte, bitutil.BytesForBits(int64(rows))), 0
	for row, null := range c.Nulls {
		if null {
			nulls++
		} else {
			bitutil.SetBit(valid, row)
		}
	}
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

// fromArrowArray shares the array's memory. It may panic on a malformed array.
func fromArrowArray(field topology.Field, source arrow.Array) (Column, error) {
	c, rows := Column{Field: field}, source.Len()
	leaf := source.Data()
	for len(leaf.Children()) > 0 {
		leaf = leaf.Children()[0]
	}
	var values []byte
	if last := leaf.Buffers()[len(leaf.Buffers())-1]; last != nil {
		values = last.Bytes()
		values = values[:len(values):len(values)]
	}
	if field.Type == topology.Bool {
		values = UnpackBits(values, leaf.Len())
	}
	if width := field.Width(); width > 0 {
		if rows > len(values)/width {
			return c, errShortColumn
		}
		c.Data = values[:rows*width]
	} else {
		itemSize := 1
		if field.Type != topology.String {
			itemSize = field.Stride(0)
		}
		c.Data = values
		for row, offset := range View[int32](source.Data().Buffers()[1].Bytes())[:rows+1] {
			at := int(offset) * itemSize
			if at < 0 || at > len(values) || row > 0 && at < int(c.Offsets[row-1]) {
				return c, errShortColumn
			}
			c.Offsets = append(c.Offsets, int32(at))
		}
	}
	if source.NullN() > 0 {
		c.Nulls = make([]bool, rows)
		for row := range c.Nulls {
			c.Nulls[row] = source.IsNull(row)
		}
	}
	return c, nil
}

var errShortColumn = errors.New("a column has fewer values than the record has rows")
