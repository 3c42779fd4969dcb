// Package parquet turns tables into Parquet and columns back, a page at a time.
// parquet-go's row writers work per value, which makes a constant column as costly as any other.
package parquet

import (
	"encoding/binary"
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
	for _, c := range w.chunks {
		written := w.writeChunk(c)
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

// writeChunk writes one data page, after a dictionary page if the column is kept as runs.
func (w *Writer) writeChunk(c *chunk) format.ColumnMetaData {
	encoded, err := c.encode(&w.scratch)
	w.fail(err)
	meta := format.ColumnMetaData{
		Type:         physicalTypes[c.values.Type],
		Encoding:     []format.Encoding{format.RLE, encoded.encoding},
		PathInSchema: pathOf(&c.values.Field),
		Codec:        format.Zstd,
		NumValues:    int64(encoded.levels),
		Statistics:   encoded.statistics,
	}
	if encoded.encoding == format.RLEDictionary {
		meta.Encoding, meta.DictionaryPageOffset = append(meta.Encoding, format.Plain), w.size
		w.writePage(&meta, encoded.dictionary, format.PageHeader{
			Type:                 format.DictionaryPage,
			DictionaryPageHeader: thrift.New(format.DictionaryPageHeader{NumValues: int32(encoded.entries), Encoding: format.Plain}),
		})
	}
	meta.DataPageOffset = w.size
	w.writePage(&meta, encoded.page, format.PageHeader{
		Type: format.DataPage,
		DataPageHeader: thrift.New(format.DataPageHeader{
			NumValues: int32(encoded.levels), Encoding: encoded.encoding,
			DefinitionLevelEncoding: format.RLE, RepetitionLevelEncoding: format.RLE,
			Statistics: encoded.statistics,
		}),
	})
	return meta
}

func (w *Writer) writePage(meta *format.ColumnMetaData, page []byte, header format.PageHeader) {
	compressed := zstdframe.Append(w.scratch.compressed[:0], page)
	w.scratch.compressed = compressed
	header.UncompressedPageSize, header.CompressedPageSize = int32(len(page)), int32(len(compressed))
	header.CRC = int32(crc32.ChecksumIEEE(compressed))
	headerSize := w.writeThrift(&header)
	w.write(compressed)
	meta.TotalUncompressedSize += int64(headerSize + len(page))
	meta.TotalCompressedSize += int64(headerSize + len(compressed))
}

// Close writes the footer, with every field's unit and the given metadata.
func (w *Writer) Close(metadata map[string]string) error {
	if err := w.EndGroup(); err != nil {
		return err
	}
	for _, c := range w.chunks {
		if c.values.Unit != "" {
			w.footer.KeyValueMetadata = append(w.footer.KeyValueMetadata,
				format.KeyValue{Key: topology.UnitColumn + "." + c.values.Name, Value: c.values.Unit})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		w.footer.KeyValueMetadata = append(w.footer.KeyValueMetadata, format.KeyValue{Key: key, Value: metadata[key]})
	}
	size := w.writeThrift(&w.footer)
	w.write(append(binary.LittleEndian.AppendUint32(nil, uint32(size)), magic...))
	return w.err
}

func (w *Writer) writeThrift(value any) int {
	data, err := thrift.Marshal(new(thrift.CompactProtocol), value)
	w.fail(err)
	w.write(data)
	return len(data)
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
