package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/format"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/delta"
	"github.com/ingestd/ingestd/internal/topology"
)

// A record is a block of counts as a Parquet file of its own: one row group, and one uncompressed page a column.

// mostRecordRows is far above what a block has. A few bytes could otherwise claim millions of equal counts.
const mostRecordRows = 1 << 20

const recordUnitKey = topology.UnitColumn + "." + topology.CountsColumn

var errNotARecord = errors.New("not a Parquet file of counts as ingestd writes it")

// recordColumn is where a record has one of its columns.
type recordColumn struct {
	name     string
	t        topology.Type
	encoding format.Encoding
	// from and to delimit its page.
	from, to int
}

// AppendRecord appends a block of counts that has rows. The key's text is not part of it.
func AppendRecord(dst []byte, b *block.Block) []byte {
	start, columns := len(dst), make([]recordColumn, 0, 2)
	dst = append(dst, magic...)
	endPage := func(name string, t topology.Type, from int, h *pageHeader) {
		h.values, h.size, h.storedSize = b.Rows, len(dst)-from, len(dst)-from
		dst = slices.Insert(dst, from, h.appendTo(make([]byte, 0, 64))...)
		columns = append(columns, recordColumn{name, t, h.encoding, from - start, len(dst) - start})
	}
	if from := len(dst); !b.Even() {
		dst = append(dst, block.Bytes(b.Times)...)
		endPage(topology.TimeColumn, topology.Timestamp, from, &pageHeader{})
	}
	from, header := len(dst), pageHeader{}
	dst = appendCounts(dst, &b.Columns[0], &header)
	endPage(topology.CountsColumn, b.Columns[0].Type, from, &header)

	from = len(dst)
	dst = appendRecordFooter(dst, b, columns)
	return append(binary.LittleEndian.AppendUint32(dst, uint32(len(dst)-from)), magic...)
}

// appendCounts appends the body of their page, and completes its header.
func appendCounts(dst []byte, counts *block.Column, h *pageHeader) []byte {
	values, hasNulls := counts.Data, counts.HasNulls()
	if hasNulls {
		var s scratch
		levels := encodedChunk{page: dst}
		_ = levels.appendLevels(counts, &s) // levels of one bit always encode
		dst, values = levels.page, presentValues(counts, &s)
	} else {
		dst = appendAllPresent(dst, counts.Len())
	}
	if hasNulls || !block.Packable(counts.Type) {
		return append(dst, block.Convert(values, counts.Type, plainType(counts.Type))...)
	}
	dst = block.AppendPacked(dst, counts.Type, values) // first, since its work hides the wait for the counts to reach the cache
	least, greatest := block.Extremes(counts.Type, values)
	h.encoding, h.least, h.greatest = format.DeltaBinaryPacked, asStatistic(least), asStatistic(greatest)
	return dst
}

// plainType is the type in which Parquet holds unpacked numbers of another.
func plainType(t topology.Type) topology.Type {
	if t.Size() < 4 {
		return topology.Int32
	}
	return t
}

// appendRecordSchema starts a footer with the format's version and the schema.
func appendRecordSchema(w thriftWriter, hasTimes bool, t topology.Type) thriftWriter {
	columns := 1
	if hasTimes {
		columns++
	}
	w = w.i32(1, 2).list(1+columns, thriftStruct).text(4, "schema").i32(1, columns).end()
	if hasTimes {
		w = w.i32(1, int(format.Int64)).i32(2, int(format.Required)).text(1, topology.TimeColumn)
		// The logical type is a timestamp, which is not marked as UTC and whose unit is the nanosecond.
		w = w.begin(6).begin(8).field(1, thriftFalse).begin(1).begin(3).end().end().end().end().end()
	}
	w = w.i32(1, int(physicalTypes[t])).i32(2, int(format.Optional)).text(1, topology.CountsColumn)
	if converted, annotated := convertedTypes[t]; annotated {
		w = w.i32(2, int(converted))
	}
	return w.end()
}

func appendRecordFooter(dst []byte, b *block.Block, columns []recordColumn) []byte {
	w := appendRecordSchema(dst, !b.Even(), b.Columns[0].Type).i64(1, b.Rows)

	w = w.list(1, thriftStruct).list(len(columns), thriftStruct)
	for _, column := range columns {
		w = w.i64(2, 0).begin(1).i32(1, int(physicalTypes[column.t])).list(2, thriftI32)
		w = binary.AppendVarint(binary.AppendVarint(w, int64(format.RLE)), int64(column.encoding))
		w = w.list(1, thriftBinary).textItem(column.name).i32(1, int(format.Uncompressed)).i64(1, b.Rows)
		w = w.i64(1, column.to-column.from).i64(1, column.to-column.from).i64(2, column.from).end().end()
	}
	w = w.i64(1, columns[len(columns)-1].to-len(magic)).i64(1, b.Rows).end()

	entries := b.AppendMetadata(make(block.Metadata, 0, 16))
	if b.Unit != "" {
		entries = append(entries, block.MetadataEntry{Key: recordUnitKey, Value: b.Unit})
	}
	w = w.list(len(entries), thriftStruct)
	for _, entry := range entries {
		w = w.text(1, entry.Prefix+entry.Key).text(1, entry.Value).end()
	}
	return w.text(1, Creator).end()
}

// PackedRecord reports whether a record from AppendRecord has nothing but packed counts, which no compressor shrinks by much.
func PackedRecord(record []byte) bool {
	header, _, _ := cutPage(record[len(magic):])
	return header.encoding == format.DeltaBinaryPacked
}

// ReadRecord undoes AppendRecord, and leaves evenly spaced counts packed. The key's name is that given, unless the record has one.
// The chunk may share the record's memory. Any other bytes are an error, never a crash.
func ReadRecord(keyName, key string, record []byte) (c block.Chunk, err error) {
	defer recoverAsError(&err)
	if !bytes.HasPrefix(record, []byte(magic)) || !bytes.HasSuffix(record, []byte(magic)) {
		return c, errNotARecord
	}
	end := len(record) - trailerSize
	start := end - int(binary.LittleEndian.Uint32(record[end:]))
	b, hasTimes, err := readRecordFooter(keyName, record[start:end:end])
	if err != nil {
		return c, err
	}
	b.Key = key
	header, body, rest := cutPage(record[len(magic):start])
	if hasTimes {
		if header.encoding != format.Plain || len(body) != 8*b.Rows {
			return c, errNotARecord
		}
		b.Times = block.View[int64](body)
		header, body, rest = cutPage(rest)
	}
	if header.values != b.Rows || len(rest) > 0 {
		return c, errNotARecord
	} else if header.encoding == format.DeltaBinaryPacked {
		return readPackedCounts(b, &header, body)
	} else if header.encoding != format.Plain {
		return c, errNotARecord
	}
	return block.Chunk{Block: b}, readPlainCounts(b, body)
}

// readRecordFooter returns a block with all but its key and its samples.
func readRecordFooter(keyName string, footer []byte) (b *block.Block, hasTimes bool, err error) {
	const schemaField, rowsField, metadataField = 2, 3, 5
	t, hasTimes, rest := cutRecordSchema(footer)
	if t == 0 {
		return nil, false, errNotARecord
	}
	b = &block.Block{}
	r, entries := thriftReader{data: rest}, make(block.Metadata, 0, 16)
	for id := r.next(schemaField); id != 0; id = r.next(id) {
		switch id {
		case rowsField:
			b.Rows = r.integer()
		case metadataField:
			entries = appendEntries(entries, &r)
		default:
			r.skip()
		}
	}
	b.Unit = entries.Get(recordUnitKey)
	b.Schema = &topology.Schema{Key: keyName, Fields: []topology.Field{{Name: topology.CountsColumn, Type: t, Unit: b.Unit}}}
	if err := b.ReadMetadata(entries); err != nil {
		return nil, false, err
	} else if b.Rows < 1 || b.Rows > mostRecordRows || !b.Schema.Counts {
		return nil, false, errNotARecord
	}
	return b, hasTimes, b.CheckTimes(hasTimes)
}

// recordSchemas has the start of every footer that a record can have: by type, without times and with them.
var recordSchemas = func() (schemas [topology.Float64 + 1][2][]byte) {
	for t := topology.Int8; t <= topology.Float64; t++ {
		schemas[t] = [2][]byte{appendRecordSchema(nil, false, t), appendRecordSchema(nil, true, t)}
	}
	return schemas
}()

// cutRecordSchema returns no type if the footer is not that of a record.
func cutRecordSchema(footer []byte) (t topology.Type, hasTimes bool, rest []byte) {
	for t := topology.Int8; t <= topology.Float64; t++ {
		for timeColumns, schema := range recordSchemas[t] {
			if rest, found := bytes.CutPrefix(footer, schema); found {
				return t, timeColumns == 1, rest
			}
		}
	}
	return 0, false, nil
}

func appendEntries(entries block.Metadata, r *thriftReader) block.Metadata {
	length, _ := r.list()
	if length > 2*topology.MaxColumns {
		panic("it has too many entries of metadata")
	}
	for range length {
		var keyAndValue [2]string
		for id := r.next(0); id != 0; id = r.next(id) {
			keyAndValue[id-1] = string(r.binary())
		}
		entries = append(entries, block.MetadataEntry{Key: keyAndValue[0], Value: keyAndValue[1]})
	}
	return entries
}

func readPackedCounts(b *block.Block, header *pageHeader, body []byte) (block.Chunk, error) {
	t := b.Schema.Fields[0].Type
	packed, allPresent := cutAllPresent(body, b.Rows)
	if count, err := delta.Count(packed); err != nil || count != b.Rows || !allPresent || !block.Packable(t) {
		return block.Chunk{}, errNotARecord
	}
	c := block.Chunk{Block: b, Pages: []block.Page{{
		Rows: b.Rows, Least: fromStatistic(header.least, t), Greatest: fromStatistic(header.greatest, t), Data: packed, Packed: true,
	}}}
	if !b.Even() {
		return block.Chunk{Block: c.Unpack()}, nil
	}
	return c, nil
}

func readPlainCounts(b *block.Block, body []byte) error {
	counts, size := block.Column{Field: b.Schema.Fields[0]}, b.Schema.Fields[0].Type.Size()
	levelsEnd := 4 + int(binary.LittleEndian.Uint32(body))
	present := block.Convert(body[levelsEnd:], plainType(counts.Type), counts.Type)
	if _, allPresent := cutAllPresent(body, b.Rows); allPresent {
		counts.Data, present = present, nil
	} else {
		levels, err := (&rle.Encoding{BitWidth: 1}).DecodeLevels(nil, body[4:levelsEnd])
		if err != nil {
			return err
		}
		for _, level := range levels[:b.Rows:len(levels)] {
			if level == 0 {
				counts.AppendNull()
			} else {
				counts.AppendCell(present[:size:len(present)])
				present = present[size:]
			}
		}
	}
	if b.Columns = []block.Column{counts}; len(present) > 0 || len(counts.Data) != size*b.Rows {
		return errNotARecord
	}
	return nil
}
