// Package zstdframe writes zstd frames, tuned for samples.
//
// Digitizer noise has no repeats worth finding, so only entropy coding shrinks it.
// The encoder has no level that skips the search, which takes most of its time.
// Where a sample of the data shows that the search gains little, the frame is
// put together here from Huffman-coded literals alone, or from those and repeats of whole
// numbers, as RFC 8878 allows.
package zstdframe

import (
	"bytes"
	"encoding/binary"
	"runtime"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
)

const (
	// Each block can have a code of its own: shorter ones follow a signal better, and spend more time on codes.
	blockSize, largestBlock = 64 << 10, 128 << 10
	sampleSize              = 8 << 10
	// Below this, taking the sample would cost more than it could save.
	smallestSampled = 16 * sampleSize
)

// Kinds of block.
const (
	rawBlock = iota
	runBlock
	codedBlock
)

// frameHeader is the magic, a 4-byte content size to come and no checksum, and a window of 144 KiB, which must be longer than any distance.
const frameHeader = "\x28\xb5\x2f\xfd\x80\x39"

var searching, searchingOnly = newEncoder(zstd.WithAllLitEntropyCompression(true)), newEncoder(zstd.WithNoEntropyCompression(true))

func newEncoder(entropy zstd.EOption) func() *zstd.Encoder {
	return sync.OnceValue(func() *zstd.Encoder {
		encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), entropy,
			zstd.WithEncoderCRC(false), // batches and pages have their own
			zstd.WithWindowSize(1<<20), zstd.WithEncoderConcurrency(min(runtime.GOMAXPROCS(0), 8)))
		if err != nil {
			panic(err) // the options are constants
		}
		return encoder
	})
}

var coders = sync.Pool{New: func() any { return new(huffman) }}

var expanding = sync.OnceValue(func() *zstd.Decoder {
	// A few bytes can claim to hold gigabytes.
	const largest = 1 << 30
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(largest))
	if err != nil {
		panic(err) // the options are constants
	}
	return decoder
})

// AppendExpanded appends the content of any zstd frames to dst.
func AppendExpanded(dst, frames []byte) ([]byte, error) {
	const trusted, slack = 16 << 20, 64
	var header zstd.Header
	if header.Decode(frames) == nil { // the decoder would grow dst by just enough, and so copy it for every frame
		dst = slices.Grow(dst, int(min(header.FrameContentSize, trusted))+slack)
	}
	return expanding().DecodeAll(frames, dst)
}

// Append appends src to dst as one zstd frame. Any 8-byte numbers should be at its end.
func Append(dst, src []byte) []byte { return AppendArrays(dst, src, nil) }

// AppendArrays is Append for several arrays with other bytes between them. Ends lists, in order, where they end.
func AppendArrays(dst, src []byte, ends []int) []byte {
	from, words := len(src)/3, 0
	sampleAsWords := func() int { return len(appendWords(dst, src[:from+sampleSize], from, ends)) - len(dst) }
	longArrays := len(ends) > 0 && len(src) >= max(len(ends), 2)*sampleSize
	if longArrays {
		words = sampleAsWords()
	}
	signal := words > sampleSize/10 && words < sampleSize/2 // which is neither constant nor all different
	if len(src) < smallestSampled && signal {
		return appendWords(dst, src, 0, ends)
	} else if len(src) < smallestSampled {
		return searching().EncodeAll(src, dst)
	}
	// Only a busy topic has input this long. The search takes five times as long, so it has to save most of the bytes.
	sample := src[from:][:sampleSize]
	literals := len(appendLiterals(dst, sample)) - len(dst)
	worthWords := literals - literals/32 // small integers, such as pixels, repeat only by chance
	if signal && words < worthWords {
		return appendWords(dst, src, 0, ends)
	}
	searched := len(searchingOnly().EncodeAll(sample, dst)) - len(dst)
	if searched < sampleSize/6 { // such as many short records, of which too little is left to be worth a code
		return searchingOnly().EncodeAll(src, dst)
	}
	if !longArrays {
		words = sampleAsWords()
	}
	switch {
	case literals > 3*searched:
		return searching().EncodeAll(src, dst)
	case words < worthWords:
		return appendWords(dst, src, 0, ends)
	}
	return appendLiterals(dst, src)
}

// appendLiterals appends a frame with no matches. Src is not empty, and is below 4 GiB.
func appendLiterals(dst, src []byte) []byte {
	coder := coders.Get().(*huffman)
	defer coders.Put(coder)
	coder.forget() // so that a frame does not depend on those before it
	dst = appendFrameHeader(dst, len(src))
	left := len(src)
	for block := range slices.Chunk(src, blockSize) {
		left -= len(block)
		coder.learn(block)
		dst = appendBlock(dst, block, coder, left == 0)
	}
	return dst
}

func appendFrameHeader(dst []byte, size int) []byte {
	return binary.LittleEndian.AppendUint32(append(dst, frameHeader...), uint32(size))
}

// appendBlock takes a coder that has learned from the block.
func appendBlock(dst, block []byte, coder *huffman, last bool) []byte {
	const blockHeader, noSequences, leastSaved = 3, 0, 128
	if bytes.Equal(block[1:], block[:len(block)-1]) {
		return append(appendBlockHeader(dst, runBlock, len(block), last), block[0])
	}
	if start := len(dst); len(coder.table) > 0 {
		coded := append(appendLiteralsSection(append(dst, make([]byte, blockHeader)...), block, coder), noSequences)
		if size := len(coded) - start - blockHeader; size <= len(block)-leastSaved {
			copy(coded[start:], appendBlockHeader(make([]byte, 0, 8), codedBlock, size, last))
			return coded
		}
	}
	return append(appendBlockHeader(dst, rawBlock, len(block), last), block...)
}

// appendLiteralsSection appends the literals of a block, coded if the coder has learned a code from them.
func appendLiteralsSection(dst, literals []byte, coder *huffman) []byte {
	const (
		raw, rawHeader                    = 0 | 3<<2, 3 // and then the size, in 20 bits
		huffmanInFourStreams, codedHeader = 2 | 3<<2, 5 // and then both sizes, in 18 bits each
	)
	if len(coder.table) == 0 {
		return append(appendBytes(dst, raw|uint64(len(literals))<<4, rawHeader), literals...)
	}
	start := len(dst)
	dst = coder.appendCoded(append(dst, make([]byte, codedHeader)...), literals)
	size := len(dst) - start - codedHeader
	copy(dst[start:], appendBytes(make([]byte, 0, 8), huffmanInFourStreams|uint64(len(literals))<<4|uint64(size)<<22, codedHeader))
	return dst
}

func appendBlockHeader(dst []byte, kind, size int, last bool) []byte {
	header := uint64(kind<<1 | size<<3)
	if last {
		header |= 1
	}
	return appendBytes(dst, header, 3)
}

func appendBytes(dst []byte, value uint64, count int) []byte {
	return binary.LittleEndian.AppendUint64(dst, value)[:len(dst)+count]
}
