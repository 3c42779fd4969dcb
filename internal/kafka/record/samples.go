package record

import (
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/spool"
	"github.com/ingestd/ingestd/internal/topology"
	"github.com/ingestd/ingestd/internal/wire/parquet"
	"github.com/ingestd/ingestd/internal/wire/zstdframe"
)

// A block is encoded once, as it enters the spool: counts as a small Parquet file, and fields as an Arrow stream.
// The first release also wrote counts as Arrow.

// KindOf returns the kind of spool entry that holds a measurement's blocks.
func KindOf(schema *topology.Schema) spool.Kind {
	if schema.Counts {
		return spool.Counts
	}
	return spool.Block
}

// ContentTypeOf returns that of the records of an entry of measurements.
func ContentTypeOf(kind spool.Kind) string {
	if kind == spool.Counts {
		return Parquet
	}
	return Arrow
}

// Encoder encodes the blocks of one series within one shot.
type Encoder struct{ arrow block.Encoder }

// Append appends a block, as the value of an entry of its kind.
func (e *Encoder) Append(dst []byte, b *block.Block) []byte {
	if b.Schema.Counts {
		return parquet.AppendRecord(dst, b)
	}
	return e.arrow.Append(dst, b)
}

// Incompressible reports whether an entry's value is mostly packed noise. The metadata of a short one is worth compressing,
// and so is a regular signal.
func Incompressible(kind spool.Kind, value []byte) bool {
	const short = 3 << 10
	return kind == spool.Counts && len(value) > short && parquet.PackedRecord(value) && !zstdframe.HasRepeats(value)
}

// DecodeEntry returns the samples of an entry of measurements. The chunk may share the entry's memory.
func DecodeEntry(entry *spool.Entry) (block.Chunk, error) {
	return decodeValue(ContentTypeOf(entry.Kind), entry.Key, entry.Value, new(block.Decoder))
}

func decodeValue(contentType string, key, value []byte, arrow *block.Decoder) (c block.Chunk, err error) {
	switch contentType {
	case Parquet:
		return parquet.ReadRecord(arrow.KeyName, string(key), value)
	case Arrow:
		c.Block, err = arrow.Decode(string(key), value)
		return c, err
	}
	return c, fmt.Errorf("unknown content type %.64q", contentType)
}

// Decode returns the samples of a record, and completes its stamp. The chunk may share the record's memory.
// It has no block for a state record that adds no row to the history.
func Decode(r *kgo.Record, arrow *block.Decoder, stamp *Stamp) (c block.Chunk, err error) {
	if len(r.Key) == 0 || !utf8.Valid(r.Key) {
		return c, errors.New("the key is not text")
	}
	if contentType := Header(r, ContentTypeHeader); contentType == JSON {
		c.Block, err = historyRow(r)
	} else {
		c, err = decodeValue(contentType, r.Key, r.Value, arrow)
	}
	if err != nil || c.Block == nil {
		return block.Chunk{}, err
	}
	if claimed := stamp.Numbers.Len(); claimed != 0 && claimed != uint64(c.Rows) {
		return block.Chunk{}, fmt.Errorf("the record has %d samples, and its header says %d", c.Rows, claimed)
	}
	stamp.Numbers.To = stamp.Numbers.From + uint64(c.Rows)
	return c, nil
}
