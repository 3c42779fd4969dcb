package deadletter

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/kafka/record"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
)

// The columns of topology.LetterSchema.
const (
	sourceColumn = iota
	seqColumn
	headersColumn
	keyColumn
	inputColumn
	base64Column
)

// Row returns a letter's record as the row that it has in Parquet, at the time that its input arrived. It completes the stamp.
func Row(r *kgo.Record, stamp *record.Stamp) *block.Block {
	stamp.Numbers.To = stamp.Numbers.From + 1
	letter := fromRecord("", r)
	b := block.New(&topology.LetterSchema, block.Series{Key: r.Topic})
	b.Rows, b.Times = 1, []int64{cmp.Or(letter.Arrival, r.Timestamp.UnixNano())}
	headers, _ := json.Marshal(letter.headers()) // strings always marshal
	b.Columns[sourceColumn].AppendCell([]byte(stamp.Source))
	b.Columns[seqColumn].AppendCell(block.Bytes([]uint64{stamp.Numbers.From}))
	b.Columns[headersColumn].AppendCell(headers)
	b.Columns[keyColumn].AppendCell(bytes.ToValidUTF8(r.Key, []byte("\uFFFD")))
	if utf8.Valid(r.Value) {
		b.Columns[inputColumn].AppendCell(r.Value)
		b.Columns[base64Column].AppendNull()
	} else {
		b.Columns[inputColumn].AppendNull()
		b.Columns[base64Column].AppendCell(base64.StdEncoding.AppendEncode(nil, r.Value))
	}
	return b
}

// FromRow undoes Row for a letter of a topic. The letter shares the block's memory.
func FromRow(topic string, b *block.Block, row int) (*Letter, record.Stamp) {
	r := &kgo.Record{Key: b.Columns[keyColumn].Cell(row), Value: b.Columns[inputColumn].Cell(row)}
	if b.Columns[inputColumn].Null(row) {
		r.Value, _ = base64.StdEncoding.AppendDecode(nil, b.Columns[base64Column].Cell(row)) // Row wrote it, under a checksum
	}
	var headers map[string]string
	_ = json.Unmarshal(b.Columns[headersColumn].Cell(row), &headers) // likewise
	for name, value := range headers {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
	}
	number := binary.LittleEndian.Uint64(b.Columns[seqColumn].Cell(row))
	return fromRecord(topic, r), record.Stamp{Source: string(b.Columns[sourceColumn].Cell(row)), Numbers: sequence.Range{From: number, To: number + 1}}
}

// describe adds a letter that arrived at some time to an extent.
func describe(extent *block.Extent, arrival int64) {
	extent.Keys.Many, extent.ByTime = true, true
	extent.Times.Cover(block.SpanOf(arrival, arrival))
}

// DescribeEntry adds the letter in a spool's entry to an extent.
func DescribeEntry(entry *spool.Entry, extent *block.Extent) bool {
	var headers map[string]string
	_ = json.Unmarshal(entry.Meta, &headers) // publishing reports an entry that has none
	arrival, _ := block.ParseTime(headers[timeHeader])
	describe(extent, arrival)
	return entry.Kind == spool.Record
}
