package spool

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"sync"
	"time"

	"github.com/ingestd/ingestd/internal/base/memory"
	"github.com/ingestd/ingestd/internal/block"
	"github.com/ingestd/ingestd/internal/block/sequence"
	"github.com/ingestd/ingestd/internal/topology"
)

// Version is the format of the segments and checkpoints, described in docs/formats.md.
const Version = 2

const (
	segmentMagic      = "INGSPOOL"
	segmentHeaderSize = 16

	entryMagic      = "\xe1\x9e\x57\xd0"
	entryHeaderSize = 56
	// OrdinaryEntrySize bounds every entry but that of one large sample.
	OrdinaryEntrySize = 4 << 20
	// MaxEntrySize bounds that one.
	MaxEntrySize = topology.MaxSampleBytes + OrdinaryEntrySize
)

// Offsets in an entry's header.
const (
	atHeaderSum  = 4
	atPayloadSum = 8
	atKind       = 12
	atKeySize    = 14
	atMetaSize   = 16
	atValueSize  = 20
	atPartition  = 24
	atSamples    = 28
	atFirst      = 32
	atSource     = 40
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	le         = binary.LittleEndian
)

// Position is a byte offset in a log, counted across all segments it ever had.
type Position int64

// Source tells apart the openings of a spool, each of which numbers its samples from zero.
type Source [16]byte

func (s Source) String() string { return hex.EncodeToString(s[:]) }

// Kind tells the publisher what an entry is. The numbers are stored.
type Kind uint8

// The kinds.
const (
	// Block has an Arrow IPC stream as its value.
	Block Kind = 1
	// Record is published as it is, with the headers in its meta.
	Record Kind = 2
	// StateUpdate has the update in its meta, and the sender's bytes as its value.
	StateUpdate Kind = 3
	// StateDelete removes its key.
	StateDelete Kind = 4
	// StateRefresh publishes its key's state again, so that older records can be deleted.
	StateRefresh Kind = 5
	// Receipt is not published. Its meta names the request whose entries follow, and its value is their size.
	Receipt Kind = 6
	// Counts has a Parquet file as its value.
	Counts Kind = 7
)

// Entry is one item of a log. Its slices last until the reader's next call.
type Entry struct {
	Kind             Kind
	Partition        int32
	Source           Source
	Numbers          sequence.Range
	Key, Meta, Value []byte
	// End is the position after the entry.
	End Position
}

// Batch is entries on their way into one log. It can be reused after Append.
type Batch struct {
	Log *Log
	// Due, if set, is when its oldest sample has waited long enough. Until then it may wait to share a sync with later batches.
	Due     time.Time
	data    []byte
	samples int
	claims  []Claim // by partition
}

// Draft is an entry before it has its numbers.
type Draft struct {
	Kind        Kind
	Partition   int32
	Samples     int
	Key         string
	Meta, Value []byte
	// AppendValue, if set, writes the value in place and saves a copy.
	AppendValue func(dst []byte) []byte
	// Describe adds the entry's samples to an extent. With it they are claimed in the ledger; either all of a log's samples are, or none.
	Describe func(*block.Extent)
}

// Add encodes an entry.
func (b *Batch) Add(draft *Draft) error {
	start := len(b.data)
	data := append(b.data, make([]byte, entryHeaderSize)...)
	data = append(append(append(data, draft.Key...), draft.Meta...), draft.Value...)
	if draft.AppendValue != nil {
		data = draft.AppendValue(data)
	}
	header, payload := data[start:], data[start+entryHeaderSize:]
	limit := OrdinaryEntrySize
	if draft.Kind == Block && draft.Samples == 1 {
		limit = MaxEntrySize
	}
	if len(header) > limit || len(draft.Key) > 0xFFFF {
		return fmt.Errorf("a record of %d bytes with a key of %d bytes is too large for the spool, which takes %d MiB and 64 KiB", len(header), len(draft.Key), limit>>20)
	}
	copy(header, entryMagic)
	le.PutUint32(header[atPayloadSum:], crc32.Checksum(payload, castagnoli))
	header[atKind] = byte(draft.Kind)
	le.PutUint16(header[atKeySize:], uint16(len(draft.Key)))
	le.PutUint32(header[atMetaSize:], uint32(len(draft.Meta)))
	le.PutUint32(header[atValueSize:], uint32(len(payload)-len(draft.Key)-len(draft.Meta)))
	le.PutUint32(header[atPartition:], uint32(draft.Partition))
	le.PutUint32(header[atSamples:], uint32(draft.Samples))
	b.data, b.samples = data, b.samples+draft.Samples
	b.claim(draft)
	return nil
}

// spareData has the memory of large requests that are done, which is quicker to use again than new memory is.
var spareData sync.Pool

const leastSpare, mostSpare = 256 << 10, 48 << 20

// Release lets other batches use the memory of one that has been written.
func (b *Batch) Release() {
	if len(b.data) == 0 && cap(b.data) >= leastSpare && cap(b.data) <= mostSpare {
		spareData.Put(new(b.data))
		b.data = nil
	}
}

// Grow makes room for size more bytes, at least doubling the buffer. Growing by append alone would copy a request's batch
// about five times.
func (b *Batch) Grow(size int) {
	if cap(b.data) == 0 && size >= leastSpare {
		if spare, found := spareData.Get().(*[]byte); found {
			b.data = *spare
		}
	}
	if len(b.data)+size > cap(b.data) {
		b.data = memory.Grow(b.data, max(size, len(b.data)))
	}
}

// Size is the bytes that the batch will take.
func (b *Batch) Size() int { return len(b.data) }

// Samples is the count of samples in the batch.
func (b *Batch) Samples() int { return b.samples }

// Reset empties the batch and keeps its memory.
func (b *Batch) Reset() { b.data, b.samples, b.claims = b.data[:0], 0, b.claims[:0] }

// number gives each entry its sample numbers, and seals its header for the place where it will be written.
func (b *Batch) number(source Source, next map[int32]uint64, at Position) {
	for offset := 0; offset < len(b.data); offset += entrySize(b.data[offset:]) {
		header := b.data[offset:]
		partition := int32(le.Uint32(header[atPartition:]))
		le.PutUint64(header[atFirst:], next[partition])
		copy(header[atSource:], source[:])
		le.PutUint32(header[atHeaderSum:], headerSum(header, at+Position(offset)))
		next[partition] += uint64(le.Uint32(header[atSamples:]))
	}
}

// unnumber takes back the numbers of a batch that could not be written.
func (b *Batch) unnumber(next map[int32]uint64) {
	for header := b.data; len(header) > 0; header = header[entrySize(header):] {
		next[int32(le.Uint32(header[atPartition:]))] -= uint64(le.Uint32(header[atSamples:]))
	}
}

// headerSum seeds the checksum with the position, so that a copy of an entry inside a payload is never taken for a real
// entry.
func headerSum(header []byte, at Position) uint32 {
	return crc32.Update(uint32(at)^uint32(at>>32), castagnoli, header[atPayloadSum:entryHeaderSize])
}

func entrySize(header []byte) int {
	return entryHeaderSize + int(le.Uint16(header[atKeySize:])) +
		int(le.Uint32(header[atMetaSize:])) + int(le.Uint32(header[atValueSize:]))
}

func intactHeader(data []byte, at Position) bool {
	return len(data) >= entryHeaderSize && bytes.HasPrefix(data, []byte(entryMagic)) &&
		le.Uint32(data[atHeaderSum:]) == headerSum(data, at) && entrySize(data) <= MaxEntrySize
}

// parseEntry reads the entry that starts data, and reports whether it is whole and intact.
func parseEntry(data []byte, at Position) (Entry, bool) {
	if !intactHeader(data, at) || entrySize(data) > len(data) {
		return Entry{}, false
	}
	payload := data[entryHeaderSize:entrySize(data)]
	if crc32.Checksum(payload, castagnoli) != le.Uint32(data[atPayloadSum:]) {
		return Entry{}, false
	}
	keyEnd := int(le.Uint16(data[atKeySize:]))
	metaEnd := keyEnd + int(le.Uint32(data[atMetaSize:]))
	first := le.Uint64(data[atFirst:])
	return Entry{
		Kind:      Kind(data[atKind]),
		Partition: int32(le.Uint32(data[atPartition:])),
		Source:    Source(data[atSource:entryHeaderSize]),
		Numbers:   sequence.Range{From: first, To: first + uint64(le.Uint32(data[atSamples:]))},
		Key:       payload[:keyEnd:keyEnd],
		Meta:      payload[keyEnd:metaEnd:metaEnd],
		Value:     payload[metaEnd:len(payload):len(payload)],
		End:       at + Position(entrySize(data)),
	}, true
}

func segmentHeader() []byte {
	header := le.AppendUint32([]byte(segmentMagic), Version)
	return le.AppendUint32(header, crc32.Checksum(header, castagnoli))
}

// segmentVersion returns 0 for a damaged header, whose segment is still searched for entries.
func segmentVersion(header []byte) int {
	if !bytes.HasPrefix(header, []byte(segmentMagic)) || le.Uint32(header[12:]) != crc32.Checksum(header[:12], castagnoli) {
		return 0
	}
	return int(le.Uint32(header[8:]))
}
