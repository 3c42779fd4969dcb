package kafka

import (
	"encoding/binary"
	"hash/crc32"
	"iter"
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// The fixed start of a record batch, and the place of its checksum, which covers all that follows.
	batchHeaderSize, checksumAt = 61, 17
	// A batch's length counts the bytes from here on.
	batchLengthEnd = 12
	// The most bytes that a batch adds to one record's key, value and headers.
	batchOverhead = 256
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Round is a set of records on their way to one topic. They are copied straight into Kafka's batches, so that a record costs
// no allocation and batches can be compressed side by side.
type Round struct {
	limit   int
	batches []*batch
	open    []*batch // by partition
	size    int
}

type batch struct {
	partition, records int32
	// plain and packed both start with room for the header. sealed is whichever of the two is sent.
	plain, packed, sealed []byte
	// valueEnds has where each record's value ends, counted from the first record. The numbers in a value are aligned to that.
	valueEnds []int
	// incompressible counts the bytes of plain that no codec would shrink by much.
	incompressible int
	stored         bool
	offset         int64
}

var spareBatches = sync.Pool{New: func() any { return new(batch) }}

// Size is the bytes that a record takes in a batch, at most.
func Size(record *kgo.Record) int {
	const lengthsPerHeader = 6
	size := len(record.Key) + len(record.Value)
	for i := range record.Headers {
		size += len(record.Headers[i].Key) + len(record.Headers[i].Value) + lengthsPerHeader
	}
	return size
}

// Size is about the bytes of the round's records.
func (r *Round) Size() int { return r.size }

// Memory is what a sealed round takes until it is sent: its buffers, and the copy in the request.
func (r *Round) Memory() (bytes int64) {
	for _, b := range r.batches {
		bytes += int64(cap(b.plain) + cap(b.packed) + len(b.sealed) + 8*cap(b.valueEnds))
	}
	return bytes
}

// Add copies a record that fits the topic, and that names its partition.
func (r *Round) Add(record *kgo.Record) {
	size, b := Size(record), r.open[record.Partition]
	if b == nil || len(b.plain)+size+batchOverhead > r.limit {
		b = spareBatches.Get().(*batch)
		*b = batch{partition: record.Partition, plain: append(b.plain[:0], make([]byte, batchHeaderSize)...), packed: b.packed, valueEnds: b.valueEnds[:0]}
		r.open[record.Partition], r.batches = b, append(r.batches, b)
	}
	if needed := len(b.plain) + size + batchOverhead; needed > cap(b.plain) { // append alone would copy a full batch five times over
		b.plain = append(make([]byte, 0, max(needed, min(2*len(b.plain), r.limit))), b.plain...)
	}
	b.plain = appendUpToHeaders(b.plain, record, int(b.records))
	b.valueEnds = append(b.valueEnds, len(b.plain)-batchHeaderSize)
	b.plain = appendHeaders(b.plain, record)
	b.records, r.size = b.records+1, r.size+size
}

// NoteIncompressible says that the value of the record that was just added is packed already.
func (r *Round) NoteIncompressible(record *kgo.Record) {
	r.open[record.Partition].incompressible += len(record.Value)
}

// worthCompressing is false for a batch of which three quarters are packed already.
func (b *batch) worthCompressing() bool { return 4*b.incompressible < 3*len(b.plain) }

func appendUpToHeaders(dst []byte, record *kgo.Record, index int) []byte {
	const attributesAndTime = 2 // both zero
	length := attributesAndTime + varintSize(index) + sizedSize(len(record.Key)) + sizedSize(len(record.Value)) + varintSize(len(record.Headers))
	for i := range record.Headers {
		length += sizedSize(len(record.Headers[i].Key)) + sizedSize(len(record.Headers[i].Value))
	}
	dst = appendVarint(append(appendVarint(dst, length), 0, 0), index)
	return appendSized(appendSized(dst, record.Key), record.Value)
}

func appendHeaders(dst []byte, record *kgo.Record) []byte {
	dst = appendVarint(dst, len(record.Headers))
	for i := range record.Headers {
		header := &record.Headers[i]
		dst = append(appendVarint(dst, len(header.Key)), header.Key...)
		dst = append(appendVarint(dst, len(header.Value)), header.Value...)
	}
	return dst
}

func varintSize(number int) int { return (bits.Len(uint(number)) + 7) / 7 }

func appendVarint(dst []byte, number int) []byte { return binary.AppendUvarint(dst, 2*uint64(number)) }

func sizedSize(length int) int { return varintSize(length) + length }

func appendSized(dst, data []byte) []byte {
	if data == nil {
		return binary.AppendVarint(dst, -1)
	}
	return append(appendVarint(dst, len(data)), data...)
}

// seal compresses the batch, unless that gains nothing, and writes its header.
func (b *batch) seal(compress codec, header kmsg.RecordBatch) {
	if b.sealed = b.plain; compress != nil && b.worthCompressing() {
		var kind kgo.CompressionCodecType
		b.packed = slices.Grow(b.packed[:0], cap(b.plain))[:batchHeaderSize]
		if b.packed, kind = compress(b.packed, b.plain[batchHeaderSize:], b.valueEnds); kind > kgo.CodecNone && len(b.packed) < len(b.plain) {
			b.sealed, header.Attributes = b.packed, int16(kind)
		}
	}
	now := time.Now().UnixMilli()
	header.Length, header.PartitionLeaderEpoch, header.Magic = int32(len(b.sealed)-batchLengthEnd), -1, 2
	header.FirstTimestamp, header.MaxTimestamp = now, now
	header.NumRecords, header.LastOffsetDelta = b.records, b.records-1
	header.AppendTo(b.sealed[:0])
	binary.BigEndian.PutUint32(b.sealed[checksumAt:], crc32.Checksum(b.sealed[checksumAt+4:], castagnoli))
}

// Offsets is where one batch was stored.
type Offsets struct {
	Partition   int32
	First, Last int64
}

// Stored yields the offsets of each batch of a round that was sent. The batches of a partition come in order.
func (r *Round) Stored() iter.Seq[Offsets] {
	return func(yield func(Offsets) bool) {
		for _, b := range r.batches {
			if !yield(Offsets{b.partition, b.offset, b.offset + int64(b.records) - 1}) {
				return
			}
		}
	}
}

// Release lets later rounds use the memory of a round that was sent without error.
func (r *Round) Release() {
	const small = 64 << 10
	for _, b := range r.batches {
		// Oversized buffers are dropped. Otherwise each of a topic's many partitions would in time hold a buffer of the
		// largest size.
		if len(r.batches)*cap(b.plain) <= max(8*r.size, len(r.batches)*small) {
			spareBatches.Put(b)
		}
	}
	r.batches = nil
}
