// Package parquet turns tables into Parquet and columns back, a page at a time.
// parquet-go's row writers work per value, which makes a constant column as costly as any other.
package parquet

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/zstdframe"
)

const magic = "PAR1"

// Creator is the program that a footer names.
const Creator = "ingestd"

// A row group ends at these sizes. Writers and readers hold one in memory, and it is the least that a reader can skip.
const (
	GroupRows  = 256 << 10
	GroupBytes = 4 << 20
)

// Writer writes tables of one layout as one file.
type Writer struct {
	out     io.Writer
	err     error
	size    int64
	chunks  []*chunk
	rows    int
	footer  format.FileMetaData
	indexes []*chunkIndex
	scratch scratch
}

// NewWriter starts a file with the columns of layout. A column that is constant in the layout must be constant in every table.
func NewWriter(out io.Writer, layout *block.Table) *Writer {
	w := &Writer{out: out}
	w.footer = format.FileMetaData{Version: 2, CreatedBy: Creator, RowGroups: []format.RowGroup{}}
	w.footer.Schema = []format.SchemaElement{{Name: "schema", NumChildren: thrift.New(int32(len(layout.Columns)))}}
	for _, column := range layout.Columns {
		c := &chunk{values: block.Column{Field: column.Field}, runLength: column.Constant}
		w.chunks = append(w.chunks, c)
		w.footer.Schema = append(w.footer.Schema, schemaOf(&column.Field)...)
		w.footer.ColumnOrders = append(w.footer.ColumnOrders, format.ColumnOrder{Value: &format.TypeDefinedOrder{}})
	}
	w.write([]byte(magic))
	return w
}

// Append adds a table to the open row group.
func (w *Writer) Append(table *block.Table) {
	for i, c := range w.chunks {
		if c.runLength && !table.Columns[i].Constant {
			w.fail(fmt.Errorf("the column %s varies within a table, and is constant in the file's layout", c.values.Name))
		}
		c.append(&table.Columns[i], table.Rows)
	}
	w.rows += table.Rows
}

// Full reports whether the open row group should end.
func (w *Writer) Full() bool {
	size := 0
	for _, c := range w.chunks {
		size += len(c.values.Data)
	}
	return w.rows >= GroupRows || size >= GroupBytes
}

// Write adds a table, and ends the row group if that fills it.
func (w *Writer) Write(table *block.Table) error {
	if table.Large() {
		return w.writeAlone(table)
	}
	w.Append(table)
	if w.Full() {
		return w.EndGroup()
	}
	return nil
}

// WriteEvenGroup writes a table as a row group of its own, so no row group may be open. The table's
// first column must be empty: it is written as times that begin at start and are a period apart.
func (w *Writer) WriteEvenGroup(table *block.Table, start, period int64) error {
	w.Append(table)
	w.chunks[0].steps = steps{start, period, table.Rows}
	return w.EndGroup()
}

// WritePagedGroup is WriteEvenGroup for a table with one more empty column, whose counts are in pages.
// Every column but those two must be constant.
func (w *Writer) WritePagedGroup(table *block.Table, start, period int64, pages []block.Page) error {
	counts := 1 + slices.IndexFunc(w.chunks[1:], func(c *chunk) bool { return !c.runLength })
	w.chunks[counts].pages = pages
	return w.WriteEvenGroup(table, start, period)
}

// Groups is the count of row groups ended so far.
func (w *Writer) Groups() int { return len(w.footer.RowGroups) }

// Size is the bytes written so far.
func (w *Writer) Size() int64 { return w.size }

// EndGroup writes the open row group, if it has rows.
func (w *Writer) EndGroup() error {
	if w.rows == 0 {
		return w.err
	}
	group := format.RowGroup{NumRows: int64(w.rows), FileOffset: w.size} // its ordinal is optional, and has only 16 bits
	paged := slices.ContainsFunc(w.chunks, func(c *chunk) bool { return c.pages != nil })
	for column, c := range w.chunks {
		written := w.writeChunk(column, paged)
		group.Columns = append(group.Columns, format.ColumnChunk{MetaData: written})
		group.TotalByteSize += written.TotalUncompressedSize
		group.TotalCompressedSize += written.TotalCompressedSize
		c.reset()
	}
	w.footer.RowGroups = append(w.footer.RowGroups, group)
	w.footer.NumRows += int64(w.rows)
	w.rows = 0
	return w.err
}

// Rest ends the open row group, and frees the buffers. The next call reports any error.
func (w *Writer) Rest() {
	_ = w.EndGroup()
	w.scratch = scratch{}
	for _, c := range w.chunks {
		c.values, c.runs = block.Column{Field: c.values.Field}, nil
	}
}

// writeChunk writes a column of the open row group. A paged group has its times and its counts in the page index.
func (w *Writer) writeChunk(column int, paged bool) format.ColumnMetaData {
	c := w.chunks[column]
	meta := format.ColumnMetaData{Type: physicalTypes[c.values.Type], PathInSchema: pathOf(&c.values.Field), Codec: format.Zstd}
	index := &chunkIndex{group: w.Groups(), column: column}
	if c.pages != nil {
		w.splicePages(&meta, c, index)
	} else if c.lone != nil {
		w.writeLoneArray(&meta, &c.values.Field, c.lone)
	} else {
		w.encodePage(&meta, c)
		index.add(meta.DataPageOffset, w.size, 0, meta.Statistics.MinValue, meta.Statistics.MaxValue)
	}
	if paged && !c.runLength {
		w.indexes = append(w.indexes, index)
	}
	return meta
}

// encodePage writes one data page, after a dictionary page if the column is kept as runs.
func (w *Writer) encodePage(meta *format.ColumnMetaData, c *chunk) {
	encoded, err := c.encode(&w.scratch)
	w.fail(err)
	meta.Encoding, meta.NumValues, meta.Statistics = []format.Encoding{format.RLE, encoded.encoding}, int64(encoded.levels), encoded.statistics
	if encoded.encoding == format.RLEDictionary {
		meta.Encoding, meta.DictionaryPageOffset = append(meta.Encoding, format.Plain), w.size
		w.writePage(meta, encoded.dictionary, zstdframe.Append, pageHeader{dictionary: true, values: encoded.entries, encoding: format.Plain})
	}
	meta.DataPageOffset = w.size
	w.writePage(meta, encoded.page, zstdframe.Append, pageHeader{values: encoded.levels, encoding: encoded.encoding})
}

// splicePages writes packed pages without unpacking them, and packs the others.
func (w *Writer) splicePages(meta *format.ColumnMetaData, c *chunk, index *chunkIndex) {
	meta.Encoding, meta.DataPageOffset = []format.Encoding{format.RLE, format.DeltaBinaryPacked}, w.size
	least, greatest := c.pages[0].Least, c.pages[0].Greatest
	for s, pages := &w.scratch, c.pages; len(pages) > 0; {
		bounds := s.joinBodies(pages, c.values.Type)
		s.compressor.Learn(s.page)
		for i, page := range pages[:len(bounds)-1] {
			offset := w.size
			w.writePage(meta, s.page[bounds[i]:bounds[i+1]], s.compressor.Append, pageHeader{values: page.Rows, encoding: format.DeltaBinaryPacked})
			index.add(offset, w.size, int(meta.NumValues), asStatistic(page.Least), asStatistic(page.Greatest))
			meta.NumValues, least, greatest = meta.NumValues+int64(page.Rows), min(least, page.Least), max(greatest, page.Greatest)
		}
		pages = pages[len(bounds)-1:]
	}
	meta.Statistics.MinValue, meta.Statistics.MaxValue = asStatistic(least), asStatistic(greatest)
}

func (w *Writer) writePage(meta *format.ColumnMetaData, body []byte, compress func(dst, src []byte) []byte, header pageHeader) {
	s := &w.scratch
	s.compressed = compress(s.compressed[:0], body)
	header.size, header.storedSize, header.checksum = len(body), len(s.compressed), crc32.ChecksumIEEE(s.compressed)
	s.encoded = header.appendTo(s.encoded[:0])
	w.write(s.encoded)
	w.write(s.compressed)
	meta.TotalUncompressedSize += int64(len(s.encoded) + len(body))
	meta.TotalCompressedSize += int64(len(s.encoded) + len(s.compressed))
}

// Close writes the footer, with every field's unit and the given metadata.
func (w *Writer) Close(metadata map[string]string) error {
	if err := w.EndGroup(); err != nil {
		return err
	}
	w.writePageIndex()
	for _, c := range w.chunks {
		if c.values.Unit != "" {
			w.footer.KeyValueMetadata = append(w.footer.KeyValueMetadata,
				format.KeyValue{Key: topology.UnitColumn + "." + c.values.Name, Value: c.values.Unit})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		w.footer.KeyValueMetadata = append(w.footer.KeyValueMetadata, format.KeyValue{Key: key, Value: metadata[key]})
	}
	footer, err := thrift.Marshal(new(thrift.CompactProtocol), &w.footer)
	w.fail(err)
	w.write(append(binary.LittleEndian.AppendUint32(footer, uint32(len(footer))), magic...))
	return w.err
}

func (w *Writer) write(data []byte) {
	if w.err == nil {
		_, w.err = w.out.Write(data)
		w.size += int64(len(data))
	}
}

func (w *Writer) fail(err error) {
	if w.err == nil {
		w.err = err
	}
}
