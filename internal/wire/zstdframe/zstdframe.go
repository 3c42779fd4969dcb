// Package zstdframe writes zstd frames, tuned for samples.
//
// Digitizer noise has no repeats worth finding, so only entropy coding shrinks it.
// The encoder has no level that skips the search, which takes most of its time.
// Where a sample of the data shows that the search gains little, the frame is
// put together here from Huffman-coded literals alone, as RFC 8878 allows.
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

// frameHeader is the magic, a 4-byte content size to come and no checksum, and a window of 128 KiB.
const frameHeader = "\x28\xb5\x2f\xfd\x80\x38"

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

// Append appends src to dst as one zstd frame.
func Append(dst, src []byte) []byte {
	if len(src) < smallestSampled {
		return searching().EncodeAll(src, dst)
	}
	// Only a busy topic has input this long. The search takes five times as long, so it has to save most of the bytes.
	sample := src[len(src)/3:][:sampleSize]
	searched := len(searchingOnly().EncodeAll(sample, dst)) - len(dst)
	switch {
	case searched < sampleSize/6: // such as many short records, of which too little is left to be worth a code
		return searchingOnly().EncodeAll(src, dst)
	case len(appendLiterals(dst, sample))-len(dst) <= 3*searched:
		return appendLiterals(dst, src)
	}
	return searching().EncodeAll(src, dst)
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
	const (
		headers, literalsHeader, noSequences, leastSaved = 8, 5, 0, 128
		huffmanInFourStreams                             = 2 | 3<<2 // and then both sizes, in 18 bits each
	)
	if bytes.Equal(block[1:], block[:len(block)-1]) {
		return append(appendBlockHeader(dst, runBlock, len(block), last), block[0])
	}
	if start := len(dst); len(coder.table) > 0 {
		coded := coder.appendCoded(append(dst, make([]byte, headers)...), block)
		if size := len(coded) - start - headers; size <= len(block)-leastSaved {
			header := appendBlockHeader(make([]byte, 0, 2*headers), codedBlock, literalsHeader+size+1, last)
			copy(coded[start:], appendBytes(header, huffmanInFourStreams|uint64(len(block))<<4|uint64(size)<<22, literalsHeader))
			return append(coded, noSequences)
		}
	}
	return append(appendBlockHeader(dst, rawBlock, len(block), last), block...)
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
