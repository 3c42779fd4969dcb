package scratch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"hash/maphash"
	"slices"
	"sort"
	"strings"

	"github.com/klauspost/compress/s2"
)

const (
	// A block is what one lookup reads. The blocks of a large segment are longer, so that their index stays small.
	leastBlock, blocksPerSegment = 4 << 10, 16 << 10
	// With these, a filter spares a lookup about 49 of 50 reads for a key that is not there.
	filterBitsPerKey, filterProbes = 10, 4
)

var (
	filterSeed = maphash.MakeSeed()
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errDamaged = errors.New("a scratch file fails its checksum: check the disk, and start the daemon again")
)

// item is a key of a map. Its value is nil if it was deleted.
type item struct {
	key   string
	value []byte
}

// segment is items in the order of their keys, in a file of compressed blocks. It never changes.
type segment struct {
	file   *file
	blocks []blockPlace
	filter filter
	// items and bytes are its size before compression, and resident is what it takes in memory.
	items, bytes, resident int64
}

type blockPlace struct {
	firstKey string
	offset   int64
	size     int32
	sum      uint32
}

// filter is a Bloom filter that keeps the bits of a key in one word. Without any words, it may have every key.
type filter []uint64

func (f filter) bitsOf(key string) (word *uint64, bits uint64) {
	hash := maphash.String(filterSeed, key)
	for probe := range filterProbes {
		bits |= 1 << (hash >> (6 * probe) & 63)
	}
	return &f[(hash>>32)%uint64(len(f))], bits
}

func (f filter) mayHave(key string) bool {
	if len(f) == 0 {
		return true
	}
	word, bits := f.bitsOf(key)
	return *word&bits == bits
}

// segmentWriter takes items in the order of their keys.
type segmentWriter struct {
	*segment
	blockSize int
	firstKey  string
	// block is the one being filled, and output has those that are not yet in the file.
	block, output []byte
}

// newSegmentWriter takes about how many bytes will come, and how many keys the filter is for.
func (s *Space) newSegmentWriter(bytes, filteredKeys int64) (*segmentWriter, error) {
	file, err := s.newFile()
	words := (filteredKeys*filterBitsPerKey + 63) / 64
	return &segmentWriter{
		segment:   &segment{file: file, filter: make(filter, words), resident: 8 * words},
		blockSize: int(max(leastBlock, bytes/blocksPerSegment)),
	}, err
}

func (w *segmentWriter) add(it item) error {
	if len(w.block) == 0 {
		w.firstKey = strings.Clone(it.key)
	}
	w.block = append(binary.AppendUvarint(w.block, uint64(len(it.key))), it.key...)
	if it.value == nil {
		w.block = append(w.block, 0)
	} else {
		w.block = append(binary.AppendUvarint(w.block, uint64(len(it.value))+1), it.value...)
	}
	if w.items++; len(w.filter) > 0 {
		word, bits := w.filter.bitsOf(it.key)
		*word |= bits
	}
	if len(w.block) < w.blockSize {
		return nil
	}
	if w.endBlock(); len(w.output) < ChunkSize {
		return nil
	}
	return w.flush()
}

func (w *segmentWriter) endBlock() {
	const placeSize = 48
	start := len(w.output)
	w.output = slices.Grow(w.output, s2.MaxEncodedLen(len(w.block)))
	packed := s2.Encode(w.output[start:cap(w.output)], w.block)
	w.output = w.output[:start+len(packed)]
	w.blocks = append(w.blocks, blockPlace{w.firstKey, w.file.size.Load() + int64(start), int32(len(packed)), crc32.Checksum(packed, castagnoli)})
	w.bytes, w.resident, w.block = w.bytes+int64(len(w.block)), w.resident+placeSize+int64(len(w.firstKey)), w.block[:0]
}

func (w *segmentWriter) flush() error {
	err := w.file.append(w.output)
	w.output = w.output[:0]
	return err
}

func (w *segmentWriter) finish() error {
	if len(w.block) > 0 {
		w.endBlock()
	}
	return w.flush()
}

// blockOf returns the only block that can have a key, or -1.
func (s *segment) blockOf(key string) int {
	return sort.Search(len(s.blocks), func(i int) bool { return s.blocks[i].firstKey > key }) - 1
}

// read returns a block in memory of its own, since callers may keep the values in it.
func (s *segment) read(block int) ([]byte, error) {
	place := &s.blocks[block]
	var packed []byte
	if place.size <= ChunkSize {
		chunk := spareChunks.Get().(*[ChunkSize]byte)
		defer spareChunks.Put(chunk)
		packed = chunk[:place.size]
	} else {
		packed = make([]byte, place.size)
	}
	if _, err := s.file.ReadAt(packed, place.offset); err != nil {
		return nil, err
	} else if crc32.Checksum(packed, castagnoli) != place.sum {
		return nil, errDamaged
	}
	return s2.Decode(nil, packed)
}

// cutItem splits the first item off a block.
func cutItem(block []byte) (key, value, rest []byte) {
	length, width := binary.Uvarint(block)
	key, rest = block[width:width+int(length)], block[width+int(length):]
	length, width = binary.Uvarint(rest)
	if length == 0 {
		return key, nil, rest[width:]
	}
	end := width + int(length) - 1
	return key, rest[width:end:end], rest[end:]
}

func (s *segment) get(key string) (value []byte, found bool, err error) {
	if !s.filter.mayHave(key) || s.blockOf(key) < 0 {
		return nil, false, nil
	}
	rest, err := s.read(s.blockOf(key))
	for len(rest) > 0 {
		var stored []byte
		if stored, value, rest = cutItem(rest); string(stored) == key {
			return bytes.Clone(value), true, nil
		}
	}
	return nil, false, err
}

// from returns a source of the items from a key on.
func (s *segment) from(key string) source {
	block, rest := max(s.blockOf(key), 0), []byte(nil)
	return func() (it item, more bool, err error) {
		for len(rest) > 0 || block < len(s.blocks) {
			if len(rest) == 0 {
				if rest, err = s.read(block); err != nil {
					return it, false, err
				}
				block++
			}
			var stored []byte
			if stored, it.value, rest = cutItem(rest); string(stored) >= key {
				it.key = string(stored)
				return it, true, nil
			}
		}
		return it, false, nil
	}
}
