package block

import (
	"encoding/binary"
	"math"
	"slices"
	"unsafe"

	"github.com/ingestd/ingestd/internal/topology"
)

// Column is the values of one field for a run of rows. Numbers are little-endian,
// a bool is one byte, and an array is its numbers in row-major order.
type Column struct {
	topology.Field
	Data []byte
	// Offsets delimits each row in Data where rows vary in width. It is empty, or has one more entry than rows.
	Offsets []int32
	// Nulls is empty, or has an entry a row. A null row of fixed width is zeros in Data.
	Nulls []bool
	// Constant marks a column whose single row stands for every row of its table.
	Constant bool
}

// Len is the count of rows stored.
func (c *Column) Len() int {
	if width := c.Width(); width > 0 {
		return len(c.Data) / width
	}
	return max(len(c.Offsets)-1, 0)
}

// Null reports whether a row has no value.
func (c *Column) Null(row int) bool {
	if c.Constant {
		row = 0
	}
	return len(c.Nulls) > 0 && c.Nulls[row]
}

// Cell returns the bytes of one row.
func (c *Column) Cell(row int) []byte {
	if c.Constant {
		row = 0
	}
	if width := c.Width(); width > 0 {
		return c.Data[row*width : (row+1)*width]
	}
	return c.Data[c.Offsets[row]:c.Offsets[row+1]]
}

// RunEnd returns the first row after one that differs from it, or the count of the table's rows.
func (c *Column) RunEnd(from, rows int) int {
	if c.Constant {
		return rows
	}
	cell, null, row := c.Cell(from), c.Null(from), from+1
	if row < rows && string(c.Cell(row)) != string(cell) {
		return row
	} else if c.Width() == 0 && len(c.Nulls) == 0 {
		// Texts as long as the first are equal to it if their bytes repeat, which one comparison tells for many rows.
		const step = 64
		for size := int32(len(cell)); row+step <= rows; row += step {
			start, end := c.Offsets[row], c.Offsets[row+step]
			if !evenlySpaced(c.Offsets[row:row+step+1], size) || string(c.Data[start:end]) != string(c.Data[start-size:end-size]) {
				break
			}
		}
	}
	for ; row < rows; row++ {
		if c.Null(row) != null || string(c.Cell(row)) != string(cell) {
			return row
		}
	}
	return rows
}

// Repeats reports whether each row of a range equals the one a period before it.
func (c *Column) Repeats(from, to, period int) bool {
	if c.Constant {
		return true
	} else if len(c.Nulls) > 0 && !slices.Equal(c.Nulls[from:to], c.Nulls[from-period:to-period]) {
		return false
	}
	start, end, distance := from*c.Width(), to*c.Width(), period*c.Width()
	if c.Width() == 0 {
		start, end, distance = int(c.Offsets[from]), int(c.Offsets[to]), int(c.Offsets[from]-c.Offsets[from-period])
		for i, earlier := range c.Offsets[from-period : to-period+1] {
			if int(c.Offsets[from+i]-earlier) != distance {
				return false
			}
		}
	}
	return string(c.Data[start:end]) == string(c.Data[start-distance:end-distance])
}

func evenlySpaced(offsets []int32, by int32) bool {
	for i := 1; i < len(offsets); i++ {
		if offsets[i]-offsets[i-1] != by {
			return false
		}
	}
	return true
}

// Values returns the bytes of all rows.
func (c *Column) Values() []byte {
	if len(c.Offsets) == 0 {
		return c.Data
	}
	return c.Data[c.Offsets[0]:c.Offsets[len(c.Offsets)-1]]
}

// AppendCell adds a row. A fixed-width cell must have the field's width.
func (c *Column) AppendCell(cell []byte) {
	if len(cell) == 8 { // the usual cell, which this copies without a call
		c.Data = binary.LittleEndian.AppendUint64(growByDoubling(c.Data, 8), binary.LittleEndian.Uint64(cell))
	} else {
		c.Data = append(c.Data, cell...)
	}
	if c.Width() == 0 {
		c.endRow()
	}
	if len(c.Nulls) > 0 {
		c.Nulls = append(c.Nulls, false)
	}
}

// AppendNull adds a row with no value.
func (c *Column) AppendNull() {
	c.trackNulls()
	c.Nulls = append(c.Nulls, true)
	if width := c.Width(); width > 0 {
		c.Data = append(c.Data, make([]byte, width)...)
	} else {
		c.endRow()
	}
}

func (c *Column) endRow() {
	if len(c.Offsets) == 0 {
		c.Offsets = append(c.Offsets, 0)
	}
	c.Offsets = append(c.Offsets, int32(len(c.Data)))
}

func (c *Column) trackNulls() {
	c.Nulls = append(c.Nulls, make([]bool, c.Len()-len(c.Nulls))...)
}

// AppendRow copies one row of src.
func (c *Column) AppendRow(src *Column, row int) {
	switch {
	case src.Width() == 8 && !src.Constant && len(src.Nulls)+len(c.Nulls) == 0: // the usual row, which this copies without a call
		c.Data = binary.LittleEndian.AppendUint64(growByDoubling(c.Data, 8), binary.LittleEndian.Uint64(src.Data[8*row:]))
	case src.Null(row):
		c.AppendNull()
	default:
		c.AppendCell(src.Cell(row))
	}
}

// AppendEvery adds so many rows of src, which lie a step apart.
func (c *Column) AppendEvery(src *Column, from, step, count int) {
	if src.Width() != 8 || src.Constant || len(src.Nulls)+len(c.Nulls) > 0 {
		for i := range count {
			c.AppendRow(src, from+i*step)
		}
		return
	}
	data := growByDoubling(c.Data, 8*count)
	for i := range count {
		data = binary.LittleEndian.AppendUint64(data, binary.LittleEndian.Uint64(src.Data[8*(from+i*step):]))
	}
	c.Data = data
}

// Append copies src, which has the same type and stands for that many rows.
func (c *Column) Append(src *Column, rows int) {
	if src.Constant || src.Width() == 0 || len(src.Nulls) > 0 {
		for row := range rows {
			c.AppendRow(src, row)
		}
		return
	}
	c.Data = append(growByDoubling(c.Data, len(src.Data)), src.Data...)
	if len(c.Nulls) > 0 {
		c.trackNulls()
	}
}

// Slice returns rows [from, to), sharing memory with c.
func (c *Column) Slice(from, to int) Column {
	part := *c
	if c.Constant {
		return part
	}
	if width := c.Width(); width > 0 {
		part.Data = c.Data[from*width : to*width]
	} else {
		part.Offsets = c.Offsets[from : to+1]
	}
	if len(c.Nulls) > 0 {
		part.Nulls = c.Nulls[from:to]
	}
	return part
}

// Reset empties the column and keeps its memory.
func (c *Column) Reset() { c.Data, c.Offsets, c.Nulls = c.Data[:0], c.Offsets[:0], c.Nulls[:0] }

// HasNulls reports whether any row has no value.
func (c *Column) HasNulls() bool { return slices.Contains(c.Nulls, true) }

// Null returns a constant column with no value.
func Null(field topology.Field) Column {
	c := Column{Field: field, Constant: true}
	c.AppendNull()
	return c
}

// Text returns a constant column of text, null if the text is empty.
func Text(name, text string) Column {
	field := topology.Field{Name: name, Type: topology.String}
	if text == "" {
		return Null(field)
	}
	return Column{Field: field, Data: []byte(text), Offsets: []int32{0, int32(len(text))}, Constant: true}
}

// Number is a type that a column can hold.
type Number interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | float32 | float64
}

// View returns data as numbers, without copying. ingestd runs on little-endian hosts only.
func View[T Number](data []byte) []T {
	var zero T
	if len(data) == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&data[0])), len(data)/int(unsafe.Sizeof(zero)))
}

// Bytes undoes View.
func Bytes[T Number](values []T) []byte {
	if len(values) == 0 {
		return nil
	}
	return unsafe.Slice((*byte)(unsafe.Pointer(&values[0])), len(values)*int(unsafe.Sizeof(values[0])))
}

// AppendAs converts numbers of type t, as Go converts them, and appends them to dst.
func AppendAs[T Number](dst []T, t topology.Type, data []byte) []T {
	switch t {
	case topology.Int8:
		return appendConverted(dst, View[int8](data))
	case topology.Int16:
		return appendConverted(dst, View[int16](data))
	case topology.Int32:
		return appendConverted(dst, View[int32](data))
	case topology.Int64, topology.Timestamp:
		return appendConverted(dst, View[int64](data))
	case topology.Uint16:
		return appendConverted(dst, View[uint16](data))
	case topology.Uint32:
		return appendConverted(dst, View[uint32](data))
	case topology.Uint64:
		return appendConverted(dst, View[uint64](data))
	case topology.Float32:
		return appendConverted(dst, View[float32](data))
	case topology.Float64:
		return appendConverted(dst, View[float64](data))
	default:
		return appendConverted(dst, data)
	}
}

func appendConverted[To, From Number](dst []To, src []From) []To {
	start := len(dst)
	dst = slices.Grow(dst, len(src))[:start+len(src)]
	added := dst[start:]
	for i, value := range src {
		added[i] = To(value)
	}
	return dst
}

// Convert returns numbers of type from as numbers of type to.
func Convert(data []byte, from, to topology.Type) []byte {
	switch {
	case from == to:
		return data
	case to == topology.Float32:
		return Bytes(AppendAs[float32](nil, from, data))
	case to == topology.Float64:
		return Bytes(AppendAs[float64](nil, from, data))
	case to.Size() == 1:
		return AppendAs[uint8](nil, from, data)
	case to.Size() == 2:
		return Bytes(AppendAs[int16](nil, from, data))
	case to.Size() == 4:
		return Bytes(AppendAs[int32](nil, from, data))
	default:
		return Bytes(AppendAs[int64](nil, from, data))
	}
}

// AsFloat64 returns a column of numbers or bools as one of float64, whose numbers share no memory with it.
func (c *Column) AsFloat64() Column {
	wide := Column{Field: c.Field, Data: Bytes(AppendAs[float64](nil, c.Type, c.Values())), Nulls: c.Nulls, Constant: c.Constant}
	wide.Type = topology.Float64
	for _, offset := range c.Offsets {
		wide.Offsets = append(wide.Offsets, (offset-c.Offsets[0])/int32(c.Type.Size())*8)
	}
	return wide
}

// Scale multiplies the numbers of a column of float64 in place, and adds an offset to them.
func (c *Column) Scale(gain, offset float64) {
	values := View[float64](c.Data)
	for i, value := range values {
		values[i] = ScaleOne(value, gain, offset)
	}
	for row, null := range c.Nulls {
		if null {
			clear(c.Cell(row))
		}
	}
}

// Scale returns counts * slope + intercept as float64 numbers.
func Scale(counts []byte, t topology.Type, slope, intercept float64) []byte {
	values := AppendAs[float64](nil, t, counts)
	for i, value := range values {
		values[i] = ScaleOne(value, slope, intercept)
	}
	return Bytes(values)
}

// ScaleOne is Scale for one count.
func ScaleOne(count, slope, intercept float64) float64 {
	value := float64(count * slope) // the conversion forbids a fused multiply-add, so every host agrees with NumPy
	if intercept != 0 {             // adding zero would turn -0 into 0
		value += intercept
	}
	return value
}

// Float64 returns a constant column of one number.
func Float64(name string, value float64) Column {
	return Column{
		Field:    topology.Field{Name: name, Type: topology.Float64},
		Data:     binary.LittleEndian.AppendUint64(nil, math.Float64bits(value)),
		Constant: true,
	}
}

// Bool returns a constant column of one truth value.
func Bool(name string, value bool) Column {
	c := Column{Field: topology.Field{Name: name, Type: topology.Bool}, Data: []byte{0}, Constant: true}
	if value {
		c.Data[0] = 1
	}
	return c
}
