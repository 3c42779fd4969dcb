package parquet

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math/bits"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/delta"
	"github.com/parquet-go/parquet-go/format"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/block"
	owndelta "github.com/ingestd/ingestd/internal/block/delta"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/zstdframe"
)

// A large sample, such as a camera's frame, is a row group of its own, so that it can be read without the others. Its
// arrays are written and read a page at a time, and never as a level for each value, which would take several times their memory.

const (
	// pageValues is the most that one page has of an array. A row may go on in the next page where there is no page index.
	pageValues = 1 << 20
	// leastLargeValues is the count of values from which an array that is alone in its row group is read in that way.
	leastLargeValues = 64 << 10
)

// writeAlone writes a table of one row as a row group, without copying its arrays.
func (w *Writer) writeAlone(table *block.Table) error {
	_ = w.EndGroup() // the next one reports any error
	for i, c := range w.chunks {
		if column := &table.Columns[i]; len(column.Shape) > 0 && !c.runLength && !column.Null(0) && len(column.Cell(0)) > 0 {
			c.lone = column.Cell(0)
		} else {
			c.append(column, 1)
		}
	}
	w.rows = 1
	return w.EndGroup()
}

func (w *Writer) writeLoneArray(meta *format.ColumnMetaData, field *topology.Field, cell []byte) {
	s, size := &w.scratch, field.Type.Size()
	meta.DataPageOffset = w.size
	for values := range slices.Chunk(cell, pageValues*size) {
		encoded := encodedChunk{levels: len(values) / size, encoding: format.Plain}
		s.repetition = appendRepetitionRuns(s.repetition[:0], field, int(meta.NumValues), encoded.levels)
		defined := len(field.Shape) + 1
		s.definition = appendRun(s.definition[:0], encoded.levels, defined, bits.Len(uint(defined)))
		encoded.page = appendSized(appendSized(s.page[:0], s.repetition), s.definition)
		w.fail(encoded.appendValues(&block.Column{Field: *field}, values, s))
		w.writePage(meta, encoded.page, zstdframe.Append, pageHeader{values: encoded.levels, encoding: encoded.encoding})
		s.page, meta.Encoding, meta.NumValues = encoded.page, []format.Encoding{format.RLE, encoded.encoding}, meta.NumValues+int64(encoded.levels)
	}
}

// appendRepetitionRuns marks some values of an array, each with the outermost list that it does not start.
func appendRepetitionRuns(dst []byte, field *topology.Field, from, count int) []byte {
	dimensions, end := len(field.Shape), from+count
	width, innermost := bits.Len(uint(dimensions)), end
	steps := make([]int, dimensions-1) // the values in one item of each outer dimension
	for i := range steps {
		steps[i] = field.Stride(i) / field.Type.Size()
		innermost = steps[i]
	}
	for at := from; at < end; {
		length, level := min(innermost-at%innermost, end-at), dimensions
		if at == 0 {
			length, level = 1, 0
		} else if at%innermost == 0 {
			length, level = 1, 1+slices.IndexFunc(steps, func(step int) bool { return at%step == 0 })
		}
		dst, at = appendRun(dst, length, level, width), at+length
	}
	return dst
}

// loneArray reads the column chunk of one array.
func (r *Reader) loneArray(chunk *format.ColumnMetaData, field topology.Field) (column block.Column, err error) {
	column = block.Column{Field: field}
	size := chunk.NumValues * int64(field.Type.Size())
	if width := int64(field.Width()); size > topology.MaxSampleBytes || size%int64(field.Stride(0)) != 0 || width > 0 && size != width {
		return column, errHeaderDisagrees
	}
	buffers := new(readMemory) // too large to be kept for the next read
	stored, err := r.readAt(buffers, chunk.DataPageOffset, chunk.TotalCompressedSize)
	for column.Data = memory.Grow(nil, int(size)); err == nil && len(stored) > 0; {
		var header pageHeader
		var body []byte
		if header, body, stored = cutPage(stored); crc32.ChecksumIEEE(body) != header.checksum {
			return column, errPageChecksum
		} else if header.values < 0 || header.values*field.Type.Size() > int(size)-len(column.Data) {
			return column, errHeaderDisagrees
		}
		if buffers.expanded, err = zstdframe.AppendExpanded(buffers.expanded[:0], body); err == nil {
			column.Data, err = appendDecoded(column.Data, field.Type, &header, skipSized(skipSized(buffers.expanded)))
		}
	}
	if err == nil && len(column.Data) != int(size) {
		err = errHeaderDisagrees
	}
	if field.Width() == 0 {
		column.Offsets = []int32{0, int32(len(column.Data))}
	}
	return column, err
}

// appendDecoded undoes appendValues, for numbers and bools.
func appendDecoded(dst []byte, t topology.Type, header *pageHeader, encoded []byte) ([]byte, error) {
	switch packed := header.encoding == format.DeltaBinaryPacked; {
	case t == topology.Bool && header.encoding == format.Plain:
		return append(dst, block.UnpackBits(encoded, header.values)...), nil
	case t.Float() && header.encoding == format.Plain:
		return append(dst, encoded...), nil
	case packed && block.Packable(t):
		return (&block.Page{Rows: header.values, Data: encoded, Packed: true}).AppendCounts(dst, t)
	case packed && physicalTypes[t] == format.Int32:
		wide := make([]int32, header.values)
		err := owndelta.Unpack(wide, encoded)
		return append(dst, block.Convert(block.Bytes(wide), topology.Int32, t)...), err
	case packed && physicalTypes[t] == format.Int64:
		values, err := new(delta.BinaryPackedEncoding).DecodeInt64(nil, encoded)
		return append(dst, block.Bytes(values)...), err
	}
	return dst, fmt.Errorf("%w: %s", errors.ErrUnsupported, header.encoding)
}
