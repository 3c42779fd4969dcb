package zstdframe

import (
	"encoding/binary"
	"sync"
)

// A float64 that was scaled from a converter's counts takes few distinct values, so most are repeats of a recent one.
// Looking only for repeats of whole 8-byte words finds those several times as fast as a general search does.

const wordSize, hashBits, hashFactor = 8, 12, 0x1E3779B97F4A7C15

// repeat is a sequence of RFC 8878: some literal bytes, and then a copy of the word that lies a distance back.
type repeat struct{ literals, distance uint32 }

// wordCoder writes frames in which every match is one word.
type wordCoder struct {
	// latest has, by a word's hash, the place where it last came.
	latest [1 << hashBits]uint32
	// repeats and literals are those of one block, and have room for one more than it can have. Run counts the literals since the last repeat.
	repeats  []repeat
	literals []byte
	run      uint32

	huffman   huffman
	sequences sequenceCoder
}

var wordCoders = sync.Pool{New: func() any {
	return &wordCoder{repeats: make([]repeat, 0, largestBlock/wordSize+1), literals: make([]byte, 0, largestBlock+wordSize)}
}}

// appendWords appends a frame of the bytes of src from some place on, of which there are some and below 4 GiB.
// Words are counted back from each of the ends, which are in order.
func appendWords(dst, src []byte, from int, ends []int) []byte {
	c := wordCoders.Get().(*wordCoder)
	defer wordCoders.Put(c)
	clear(c.latest[:])
	c.huffman.forget()
	src, dst = src[from:], appendFrameHeader(dst, len(src)-from)
	for start := 0; start < len(src); start += largestBlock {
		end := min(start+largestBlock, len(src))
		c.repeats, c.literals, c.run = c.repeats[:0], c.literals[:0], 0
		for at := start; at < end; {
			for len(ends) > 0 && ends[0]-from <= at {
				ends = ends[1:]
			}
			wordsEnd := len(src)
			if len(ends) > 0 {
				wordsEnd = ends[0] - from
			}
			to := min(wordsEnd, end)
			c.scan(src[:to], at, min(at+(wordsEnd-at)%wordSize, to))
			at = to
		}
		dst = c.appendBlock(dst, src[start:end], end == len(src))
	}
	return dst
}

// scan sorts the bytes from one place on into repeats and literals. The first word starts at another.
func (c *wordCoder) scan(src []byte, from, at int) {
	c.addLiterals(src[from:at])
	end := len(src) - (len(src)-at)%wordSize
	if hasBMI2 && at < end {
		scanWords(c, &src[0], at, end)
		at = end
	}
	for ; at < end; at += wordSize {
		word := binary.LittleEndian.Uint64(src[at:])
		slot := &c.latest[word*hashFactor>>(64-hashBits)]
		if distance := uint32(at) - *slot; distance-1 < largestBlock && binary.LittleEndian.Uint64(src[*slot:]) == word {
			c.repeats, c.run = append(c.repeats, repeat{c.run, distance}), 0
		} else {
			c.addLiterals(src[at : at+wordSize])
		}
		*slot = uint32(at)
	}
	c.addLiterals(src[end:])
}

func (c *wordCoder) addLiterals(literals []byte) {
	c.literals, c.run = append(c.literals, literals...), c.run+uint32(len(literals))
}

func (c *wordCoder) appendBlock(dst, block []byte, last bool) []byte {
	const blockHeader, leastSaved, worthACode = 3, 128, 4 << 10
	if len(c.literals) >= worthACode {
		c.huffman.learn(c.literals)
	} else {
		c.huffman.forget()
	}
	if len(c.repeats) == 0 {
		return appendBlock(dst, block, &c.huffman, last)
	}
	start := len(dst)
	dst = appendLiteralsSection(append(dst, make([]byte, blockHeader)...), c.literals, &c.huffman)
	dst = c.sequences.appendSection(dst, c.repeats, len(c.literals))
	size := len(dst) - start - blockHeader
	if size > len(block)-leastSaved {
		return append(appendBlockHeader(dst[:start], rawBlock, len(block), last), block...)
	}
	copy(dst[start:], appendBlockHeader(make([]byte, 0, 8), codedBlock, size, last))
	return dst
}
