package zstdframe

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/klauspost/compress/huff0"
)

// longestCode lets five codes, the bits left over and a length share a word.
const longestCode = 10

// huffman codes literals in four streams. huff0 chooses and describes the code; counting
// and writing the bits are done here, several times as fast as its own loops.
type huffman struct {
	scratch huff0.Scratch
	counts  [256]uint32
	// codes has each byte's code in its highest bits, and the code's length in its lowest.
	codes [256]uint64
	// table describes the code to a decoder, and is empty if there is no code.
	table []byte
	// waste is the bits a byte by which the code missed the entropy of the bytes that it was made for.
	waste float64
}

// count fills counts. Where a quarter of a block has most of the values up to its largest,
// that quarter stands for it, with each of those values given a code.
func (h *huffman) count(block []byte) {
	const step, leastSampled, mostAbsent = 4, 16 << 10, 64
	if len(block) >= leastSampled {
		h.countEvery(block, step)
		absent := 0
		for c, count := range h.counts[:1+int(largest(block))] {
			h.counts[c] = max(step*count, 1)
			if count == 0 {
				absent++
			}
		}
		if absent <= mostAbsent {
			return
		}
	}
	h.countEvery(block, 1)
}

// countEvery counts every step-th word. It has a table for each place in a word, since a sample's
// high byte is mostly that of the last, and adding to one counter twice in a row stalls the processor.
func (h *huffman) countEvery(block []byte, step int) {
	var tables [8][256]uint32
	for at := 0; at+8 <= len(block); at += 8 * step {
		word := block[at : at+8]
		tables[0][word[0]]++
		tables[1][word[1]]++
		tables[2][word[2]]++
		tables[3][word[3]]++
		tables[4][word[4]]++
		tables[5][word[5]]++
		tables[6][word[6]]++
		tables[7][word[7]]++
	}
	for _, c := range block[len(block)&^7:] {
		tables[0][c]++
	}
	for c := range h.counts {
		h.counts[c] = tables[0][c] + tables[1][c] + tables[2][c] + tables[3][c] + tables[4][c] + tables[5][c] + tables[6][c] + tables[7][c]
	}
}

// lengths reads the length of each code off huff0's estimates, seven to a number, as it tells them in no other way.
func (h *huffman) lengths() (lengths [256]uint8) {
	used := make([]int, 0, len(h.counts))
	for c, count := range h.counts {
		if count > 0 {
			used = append(used, c)
		}
	}
	for group := range slices.Chunk(used, 7) {
		var probe [256]uint32
		for i, c := range group {
			probe[c] = 8 << (4 * i)
		}
		packed := h.scratch.EstimateSize(&probe)
		for i, c := range group {
			lengths[c] = uint8(packed >> (4 * i) & 15)
		}
	}
	return lengths
}

// assignCodes follows RFC 8878: codes count up from the longest, and within a length in the bytes' order.
func (h *huffman) assignCodes() {
	lengths := h.lengths()
	var next [longestCode + 1]uint64
	for _, length := range lengths {
		next[length]++
	}
	for length, code := longestCode, uint64(0); length > 0; length-- {
		next[length], code = code, (code+next[length])/2
	}
	for c, length := range lengths {
		h.codes[c] = next[length]<<(64-length) | uint64(length)
		next[length]++
	}
}

// learn chooses a code for some bytes, of which there are at most largestBlock. If no code would save enough, it leaves none.
func (h *huffman) learn(data []byte) {
	const leastCoded, leastSaved, tolerance, mostWaste = 1024, 256, 1.007, 0.125
	if len(data) < leastCoded {
		h.forget()
		return
	}
	h.count(data)
	ideal, worthwhile := h.entropy(), len(data)-leastSaved-len(data)/64
	// Making a code takes half as long as using it, and the last one mostly suits the next stretch of a signal too.
	if bits := h.meanLength(); bits <= (ideal+h.waste)*tolerance && bits*float64(len(data))/8 <= float64(worthwhile) {
		return
	}
	h.forget()
	h.scratch.TableLog = longestCode
	if ideal*float64(len(data))/8 > float64(worthwhile) || h.scratch.BuildCTable(&h.counts) != nil || h.scratch.EstimateSize(&h.counts) > worthwhile {
		return
	}
	if table, err := h.scratch.AppendTable(h.table); err == nil {
		h.table = table
		h.assignCodes()
		h.waste = min(h.meanLength()-ideal, mostWaste)
	}
}

func (h *huffman) forget() { h.table = h.table[:0] }

// entropy is the fewest bits a byte that any code could take for the counted bytes.
func (h *huffman) entropy() float64 {
	var total, sum float64
	for _, count := range h.counts {
		if total += float64(count); count > 1 {
			sum += float64(count) * math.Log(float64(count))
		}
	}
	return (math.Log(total) - sum/total) / math.Ln2
}

// meanLength is the bits a byte that the code takes for the counted bytes. It is infinite if one of them has no code.
func (h *huffman) meanLength() float64 {
	var total, bits uint64
	for c, count := range h.counts {
		length := h.codes[c] & 63
		if count > 0 && (length == 0 || len(h.table) == 0) {
			return math.Inf(1)
		}
		total, bits = total+uint64(count), bits+uint64(count)*length
	}
	return float64(bits) / float64(total)
}

// appendCoded appends the code and the four streams of a block, which is some of the bytes that the code was learned from.
func (h *huffman) appendCoded(dst, block []byte) []byte {
	const jumpTable = 6
	dst = append(dst, h.table...)
	sizes, quarter := len(dst), (len(block)+3)/4
	dst = slices.Grow(dst, len(block)*longestCode/8+64)[:sizes+jumpTable]
	for stream := range 4 {
		written := h.writeStream(dst[len(dst):cap(dst)], block[stream*quarter:min((stream+1)*quarter, len(block))])
		dst = dst[:len(dst)+written]
		if stream < 3 {
			binary.LittleEndian.PutUint16(dst[sizes+2*stream:], uint16(written))
		}
	}
	return dst
}

// writeStream writes the codes of src from last to first, and a closing bit. New bits enter
// at the top of a word, so that a code costs one shift. Out has eight bytes to spare.
func (h *huffman) writeStream(out, src []byte) (written int) {
	var word, pending uint64
	codes := &h.codes
	if odd := len(src) % 5; hasBMI2 && len(src) > odd {
		written, word, pending = writeFives(&out[0], &src[odd], len(src)-odd, codes)
		src = src[:odd]
	}
	for ; len(src) >= 4; src = src[:len(src)-4] {
		last := src[len(src)-4:]
		a, b, c, d := codes[last[3]], codes[last[2]], codes[last[1]], codes[last[0]]
		word = word>>((a+b)&63) | a>>(b&63) | b
		word = word>>((c+d)&63) | c>>(d&63) | d
		pending = (pending + a + b + c + d) & 63
		binary.LittleEndian.PutUint64(out[written:], word>>(-pending&63))
		written, pending = written+int(pending/8), pending%8
	}
	for _, c := range slices.Backward(src) {
		word, pending = word>>(codes[c]&63)|codes[c], (pending+codes[c])&63
	}
	word, pending = word>>1|1<<63, pending+1
	binary.LittleEndian.PutUint64(out[written:], word>>(64-pending))
	return written + int(pending+7)/8
}
