package zstdframe

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

const (
	// An FSE code has 256 states, and at most so many symbols.
	stateBits, states = 8, 1 << stateBits
	mostSymbols       = 36
)

// fse is a finite state entropy code, as section 4.1 of RFC 8878 describes it. It codes a sequence's lengths and offsets.
type fse struct {
	// shares has how many states each symbol gets. None goes without.
	shares []int
	// A state is kept with `states` added. Next has the states of each symbol in turn, and steps says how to get to them.
	next  [states]uint16
	steps [mostSymbols]fseStep
}

type fseStep struct {
	// The bits to write are the top half of the sum of the state and bitsOffset. The rest of the state, plus nextOffset, is its place in next.
	// That sum wraps at 256, which takes off the `states` that were added.
	bitsOffset        uint32
	nextOffset, first uint8
}

// learn makes the code for so many of each symbol, which are not all 0.
func (f *fse) learn(counts []int) {
	total := 0
	for _, count := range counts {
		total += count
	}
	f.shares = f.shares[:0]
	left := states
	for _, count := range counts {
		share := 1 + count*(states-len(counts))/total
		f.shares, left = append(f.shares, share), left-share
	}
	f.shares[slices.Index(f.shares, slices.Max(f.shares))] += left
	f.assignStates()
}

func (f *fse) assignStates() {
	const stride = states/2 + states/8 + 3
	var owners [states]uint8
	var filled [mostSymbols]int
	place, before := 0, 0
	for symbol, share := range f.shares {
		for range share {
			owners[place], place = uint8(symbol), (place+stride)%states
		}
		most := stateBits + 1 - max(bits.Len(uint(share-1)), 1)
		f.steps[symbol] = fseStep{uint32(most<<16 - share<<most), uint8(before - share), uint8(before)}
		filled[symbol], before = before, before+share
	}
	for state, symbol := range owners {
		f.next[filled[symbol]] = uint16(states + state)
		filled[symbol]++
	}
}

// start returns a state that stands for a symbol, which is the first to be coded and the last to be read.
func (f *fse) start(symbol uint32) uint64 { return uint64(f.next[f.steps[symbol].first]) }

// step returns the state after one more symbol, and how many low bits of the state before it must be written.
func (f *fse) step(state uint64, symbol uint32) (next, width uint64) {
	step := &f.steps[symbol]
	width = (state + uint64(step.bitsOffset)) >> 16
	return uint64(f.next[uint8(state>>(width%64))+step.nextOffset]), width
}

// appendDescription appends the shares. Each takes fewer bits as fewer states are left to give.
func (f *fse) appendDescription(dst []byte) []byte {
	const leastStateBits = 5
	word, pending, left := uint64(stateBits-leastStateBits), 4, states
	for _, share := range f.shares {
		value, width := share+1, bits.Len(uint(left+1))
		if short := 1<<width - 1 - (left + 1); value < short {
			width--
		} else if value >= 1<<(width-1) {
			value += short
		}
		word, pending, left = word|uint64(value)<<pending, pending+width, left-share
		dst = binary.LittleEndian.AppendUint64(dst, word)[:len(dst)+pending/8]
		word, pending = word>>(pending&^7), pending%8
	}
	return appendBytes(dst, word, (pending+7)/8)
}
