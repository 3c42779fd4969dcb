package block

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/topology"
)

// Large reports whether the block is one large sample.
func (b *Block) Large() bool { return b.Rows == 1 && b.Size() > topology.OrdinarySampleBytes }

// Large reports whether the table is one row with large arrays.
func (t *Table) Large() bool { return t.Rows == 1 && t.RowSize(0) > topology.OrdinarySampleBytes }

// RowSize is the bytes of one row.
func (t *Table) RowSize(row int) (size int) {
	for i := range t.Columns {
		size += len(t.Columns[i].Cell(row))
	}
	return size
}

// Row returns a table of one row, which shares its memory.
func (t *Table) Row(row int) *Table {
	one := &Table{Rows: 1}
	for i := range t.Columns {
		one.Columns = append(one.Columns, t.Columns[i].Slice(row, row+1))
	}
	return one
}

// Arrow returns the table as an IPC stream.
func (t *Table) Arrow() []byte {
	const headers = 64 << 10
	stream := bytes.NewBuffer(memory.Grow(nil, t.RowSize(0)*t.Rows+headers))
	w := NewArrowWriter(stream, t.Fields())
	_, _ = w.Write(t), w.Close() // a buffer takes everything
	return stream.Bytes()
}

// FitsShape checks that a cell of one array can be that of another: it has the same shape, or is flat in row-major order.
func FitsShape(field, given *topology.Field, cell []byte) error {
	values, perItem := len(cell)/given.Type.Size(), field.Stride(0)/field.Type.Size()
	alike := len(given.Shape) == 1 || slices.Equal(given.Shape[1:], field.Shape[1:])
	if !alike || values%perItem != 0 || field.Shape[0] != topology.AnyLength && values/perItem != field.Shape[0] {
		own := append([]int{len(cell) / given.Stride(0)}, given.Shape[1:]...)
		return fmt.Errorf("the array does not have the shape %v, but %v", field.Shape, own)
	}
	return nil
}

// AppendConverted appends the values of an array as another type, by the rules for single values.
func AppendConverted(dst []byte, to, from topology.Type, cell []byte) (_ []byte, err error) {
	size := len(cell) / from.Size() * to.Size()
	if size > topology.MaxSampleBytes {
		return dst, ErrTooLarge
	}
	dst = memory.Grow(dst, size)
	var text []byte
	for at := 0; err == nil && at < len(cell); at += from.Size() {
		text = appendScalarJSON(text[:0], from, cell[at:][:from.Size()])
		dst, err = appendScalarFromJSON(dst, to, text)
	}
	return dst, err
}
