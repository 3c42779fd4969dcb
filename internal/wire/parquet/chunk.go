package parquet

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"github.com/parquet-go/parquet-go/encoding/delta"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/format"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/zstdframe"
)

// chunk gathers one column of a row group.
type chunk struct {
	values block.Column
	// With runLength, the column keeps one row in values for each run of equal rows, and its length in runs.
	runLength bool
	runs      []int
	// If steps has a count, the column is those numbers, and values is empty.
	steps steps
	// If there are pages, the column is their counts, and values is empty.
	pages []block.Page
	// If lone is set, the column is that one array, and values is empty.
	lone []byte
}

// steps is numbers that rise evenly.
type steps struct {
	first, step int64
	count       int
}

// encode writes DELTA_BINARY_PACKED, in which a block of equal deltas is only its header.
func (s steps) encode(page []byte) encodedChunk {
	const blockValues, miniBlocks = 128, 4
	for _, number := range []int{blockValues, miniBlocks, s.count} {
		page = binary.AppendUvarint(page, uint64(number))
	}
	page = binary.AppendVarint(page, s.first)
	header := append(binary.AppendVarint(nil, s.step), make([]byte, miniBlocks)...)
	for left := s.count - 1; left > 0; left -= blockValues {
		page = append(page, header...)
	}
	encoded := encodedChunk{page: page, levels: s.count, encoding: format.DeltaBinaryPacked}
	encoded.statistics.MinValue, encoded.statistics.MaxValue = integerBounds[int64]([]int64{s.first, s.first + int64(s.count-1)*s.step})
	return encoded
}

type encodedChunk struct {
	page, dictionary []byte
	levels, entries  int
	encoding         format.Encoding
	statistics       format.Statistics
}

// scratch is memory that every chunk of a file uses in turn.
type scratch struct {
	page, encoded, compressed, present []byte
	repetition, definition             []byte
	compressor                         zstdframe.Pages
}

// joinBodies puts the bodies of the first few pages into s.page, and returns where each starts and the last ends.
func (s *scratch) joinBodies(pages []block.Page, t topology.Type) (bounds []int) {
	s.page, bounds = s.page[:0], []int{0}
	for ; len(pages) > 0 && len(s.page) < zstdframe.PagesTogether; pages = pages[1:] {
		if s.page = appendAllPresent(s.page, pages[0].Rows); pages[0].Packed {
			s.page = append(s.page, pages[0].Data...)
		} else {
			s.page = block.AppendPacked(s.page, t, pages[0].Data)
		}
		bounds = append(bounds, len(s.page))
	}
	return bounds
}

func (c *chunk) append(column *block.Column, rows int) {
	if !c.runLength {
		c.values.Append(column, rows)
		return
	}
	if last := len(c.runs) - 1; last >= 0 && c.values.Null(last) == column.Null(0) && bytes.Equal(c.values.Cell(last), column.Cell(0)) {
		c.runs[last] += rows
		return
	}
	c.values.AppendRow(column, 0)
	c.runs = append(c.runs, rows)
}

func (c *chunk) reset() {
	c.values.Reset()
	c.runs, c.steps, c.pages, c.lone = c.runs[:0], steps{}, nil, nil
}

func (c *chunk) encode(s *scratch) (encodedChunk, error) {
	if c.runLength {
		return c.encodeRuns(), nil
	} else if c.steps.count > 0 {
		return c.steps.encode(s.page[:0]), nil
	}
	column := &c.values
	encoded := encodedChunk{page: s.page[:0], levels: column.Len(), encoding: format.Plain}
	err := encoded.appendLevels(column, s)
	present := presentValues(column, s)
	encoded.statistics.MinValue, encoded.statistics.MaxValue = bounds(column, present)
	if err == nil {
		err = encoded.appendValues(column, present, s)
	}
	s.page = encoded.page
	return encoded, err
}

// encodeRuns writes each run as one RLE run, so its cost does not depend on its length.
func (c *chunk) encodeRuns() encodedChunk {
	encoded := encodedChunk{encoding: format.RLEDictionary}
	var definitions, indexes []byte
	entries := map[string]int{}
	width := max(bits.Len(uint(len(c.runs)-1)), 1)
	for run, length := range c.runs {
		encoded.levels += length
		if c.values.Null(run) {
			definitions = appendRun(definitions, length, 0, 1)
			encoded.statistics.NullCount += int64(length)
			continue
		}
		cell := c.values.Cell(run)
		entry, known := entries[string(cell)]
		if !known {
			entry, entries[string(cell)] = len(entries), len(entries)
			encoded.dictionary = appendPlain(encoded.dictionary, c.values.Type, cell)
		}
		if c.values.Type == topology.Bool {
			entry, width = int(cell[0]), 1
		}
		definitions, indexes = appendRun(definitions, length, 1, 1), appendRun(indexes, length, entry, width)
	}
	encoded.entries = len(entries)
	encoded.statistics.MinValue, encoded.statistics.MaxValue = bounds(&c.values, presentValues(&c.values, &scratch{}))
	encoded.page = appendSized(nil, definitions)
	switch {
	case len(entries) == 0:
		encoded.encoding = format.Plain
	case c.values.Type == topology.Bool: // readers have no dictionaries of bools
		encoded.encoding, encoded.page = format.RLE, appendSized(encoded.page, indexes)
	default:
		encoded.page = append(append(encoded.page, byte(width)), indexes...)
	}
	return encoded
}

func appendRun(dst []byte, length, value, bitWidth int) []byte {
	dst = binary.AppendUvarint(dst, uint64(length)<<1)
	return binary.LittleEndian.AppendUint32(dst, uint32(value))[:len(dst)+(bitWidth+7)/8]
}

func appendSized(dst, data []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(dst, uint32(len(data))), data...)
}

// skipSized returns what follows that which appendSized added. It panics if there is less.
func skipSized(data []byte) []byte { return data[4+binary.LittleEndian.Uint32(data):] }

func appendPlain(dst []byte, t topology.Type, cell []byte) []byte {
	if t == topology.String {
		return appendSized(dst, cell)
	}
	return append(dst, cell...)
}

func (e *encodedChunk) appendLevels(column *block.Column, s *scratch) error {
	dimensions := len(column.Shape)
	if required(&column.Field) {
		return nil
	}
	if dimensions == 0 && !column.HasNulls() {
		e.page = appendAllPresent(e.page, e.levels)
		return nil
	}
	s.repetition, s.definition = s.repetition[:0], s.definition[:0]
	for row := range column.Len() {
		size := len(column.Cell(row))
		switch {
		case column.Null(row):
			e.statistics.NullCount++
			s.repetition, s.definition = append(s.repetition, 0), append(s.definition, 0)
		case dimensions == 0:
			s.repetition, s.definition = append(s.repetition, 0), append(s.definition, 1)
		case size == 0:
			e.statistics.NullCount++ // statistics count every level without a value
			s.repetition, s.definition = append(s.repetition, 0), append(s.definition, 1)
		default:
			s.appendArrayLevels(&column.Field, size)
		}
	}
	e.levels = len(s.definition)
	if dimensions > 0 {
		if err := e.appendRLE(s.repetition, dimensions, s); err != nil {
			return err
		}
	}
	return e.appendRLE(s.definition, dimensions+1, s)
}

// appendArrayLevels marks each value with the outermost list that it does not start.
func (s *scratch) appendArrayLevels(field *topology.Field, size int) {
	dimensions, start, valueSize := len(field.Shape), len(s.repetition), field.Type.Size()
	for range size / valueSize {
		s.repetition, s.definition = append(s.repetition, byte(dimensions)), append(s.definition, byte(dimensions+1))
	}
	for dimension := dimensions - 2; dimension >= 0; dimension-- {
		for at, step := start, field.Stride(dimension)/valueSize; at < len(s.repetition); at += step {
			s.repetition[at] = byte(dimension + 1)
		}
	}
	s.repetition[start] = 0
}

func (e *encodedChunk) appendRLE(levels []byte, highest int, s *scratch) (err error) {
	s.encoded, err = (&rle.Encoding{BitWidth: bits.Len(uint(highest))}).EncodeLevels(s.encoded[:0], levels)
	e.page = appendSized(e.page, s.encoded)
	return err
}

// presentValues returns a column's values without the zeros that stand in for its nulls.
func presentValues(column *block.Column, s *scratch) []byte {
	if column.Width() == 0 || !column.HasNulls() {
		return column.Values()
	}
	s.present = s.present[:0]
	for row, null := range column.Nulls {
		if !null {
			s.present = append(s.present, column.Cell(row)...)
		}
	}
	return s.present
}

func (e *encodedChunk) appendValues(column *block.Column, present []byte, s *scratch) (err error) {
	switch physical := physicalTypes[column.Type]; {
	case physical == format.ByteArray:
		for row := range column.Len() {
			if !column.Null(row) {
				e.page = appendSized(e.page, column.Cell(row))
			}
		}
		return nil
	case physical == format.Boolean:
		e.page = append(e.page, block.PackBits(present)...)
		return nil
	case column.Type.Float() || len(present) == 0:
		e.page = append(e.page, present...)
		return nil
	case block.Packable(column.Type):
		s.encoded = block.AppendPacked(s.encoded[:0], column.Type, present)
	case physical == format.Int32:
		s.encoded = block.AppendPacked(s.encoded[:0], topology.Int32, block.Convert(present, column.Type, topology.Int32))
	default:
		s.encoded, err = new(delta.BinaryPackedEncoding).EncodeInt64(s.encoded[:0], block.View[int64](present))
	}
	e.encoding, e.page = format.DeltaBinaryPacked, append(e.page, s.encoded...)
	return err
}
