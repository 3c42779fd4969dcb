package main

import (
	"fmt"
	"strings"

	avo "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A vector has eight 32-bit lanes. Every type of count is widened to those, since a difference of 16-bit counts can need 17 bits.
const lanes, blockLength, miniblockLength = 8, 128, 64

// countType is an integer type, with the instructions that depend on it.
type countType struct {
	name            string
	size            int
	widen           instruction
	lesser, greater instruction
}

func (t countType) goName() string { return strings.ToLower(t.name) }

func loadVector(operands ...operand.Op) { avo.VMOVDQU(operands[0], operands[1]) }

func generateDelta() {
	int16s := countType{"Int16", 2, avo.VPMOVSXWD, avo.VPMINSW, avo.VPMAXSW}
	uint16s := countType{"Uint16", 2, avo.VPMOVZXWD, avo.VPMINUW, avo.VPMAXUW}
	int32s := countType{"Int32", 4, loadVector, avo.VPMINSD, avo.VPMAXSD}
	uint32s := countType{"Uint32", 4, loadVector, avo.VPMINUD, avo.VPMAXUD}
	// Sums and differences wrap alike with and without a sign, so some types can share a function.
	for _, t := range []countType{int16s, uint16s, int32s} {
		subtract(t)
	}
	shifts := packShifts()
	pack(shifts)
	subtractNarrow(int16s)
	subtractNarrow(uint16s)
	packNarrow(shifts)
	unpack()
	accumulate(int16s)
	accumulate(int32s)
	unpackNarrowBlock()
	find(int16s, avo.VPCMPEQW)
	find(int32s, avo.VPCMPEQD)
	for _, t := range []countType{int16s, uint16s, int32s, uint32s} {
		extremes(t)
	}
}

// reduce combines all the lanes of a vector, which are of that many bytes. The outcome is in the low bytes of the result.
func reduce(vector reg.VecVirtual, combine instruction, size int) reg.GPVirtual {
	other, number := avo.XMM(), avo.GP32()
	avo.VEXTRACTI128(operand.U8(1), vector, other)
	combine(other, vector.AsX(), vector.AsX())
	for distance := halfSize / 2; distance >= size; distance /= 2 {
		avo.VPSRLDQ(operand.U8(distance), vector.AsX(), other)
		combine(other, vector.AsX(), vector.AsX())
	}
	avo.VMOVD(vector.AsX(), number)
	return number
}

func subtract(t countType) {
	begin("subtract"+t.name, fmt.Sprintf("func(deltas *[128]int32, values *%s) (least, firstGreatest, secondGreatest int32)", t.goName()),
		"is subtractPortably for 129 values.")
	deltas, values := parameter("deltas"), parameter("values")
	var least reg.VecVirtual
	var greatest [2]reg.VecVirtual
	for i := 0; i < blockLength; i += lanes {
		differences := apply(avo.VPSUBD, apply(t.widen, at(values, i*t.size)), apply(t.widen, at(values, (i+1)*t.size)))
		avo.VMOVDQU(differences, at(deltas, 4*i))
		least = fold(avo.VPMINSD, least, differences)
		greatest[i/miniblockLength] = fold(avo.VPMAXSD, greatest[i/miniblockLength], differences)
	}
	avo.Store(reduce(least, avo.VPMINSD, 4), avo.Return("least"))
	avo.Store(reduce(greatest[0], avo.VPMAXSD, 4), avo.Return("firstGreatest"))
	avo.Store(reduce(greatest[1], avo.VPMAXSD, 4), avo.Return("secondGreatest"))
	end()
}

// fold combines a vector with an outcome so far, which is nil at first.
func fold(combine instruction, sofar, next reg.VecVirtual) reg.VecVirtual {
	if sofar == nil {
		return next
	}
	return apply(combine, next, sofar)
}

// table declares a row of words for each width.
type table struct {
	data    operand.Mem
	rowSize int
}

func newTable(name string, widest int, row func(width int) []uint64) table {
	t := table{avo.GLOBL(name, avo.RODATA|avo.NOPTR), 8 * len(row(0))}
	for width := 0; width <= widest; width++ {
		for i, word := range row(width) {
			avo.DATA(width*t.rowSize+8*i, operand.U64(word))
		}
	}
	return t
}

// row returns a register that points at the row of a width.
func (t table) row(width reg.Register) reg.Register {
	start, offset := avo.GP64(), avo.GP64()
	avo.LEAQ(t.data, start)
	avo.IMUL3Q(operand.U32(t.rowSize), width, offset)
	avo.ADDQ(offset, start)
	return start
}

// vectors loads the row of a width, with each 16 bytes of it in both halves of a vector.
func (t table) vectors(width reg.Register) []reg.VecVirtual {
	row, vectors := t.row(width), make([]reg.VecVirtual, t.rowSize/halfSize)
	for i := range vectors {
		vectors[i] = avo.YMM()
		avo.VBROADCASTI128(at(row, i*halfSize), vectors[i])
	}
	return vectors
}

// extremes takes four vectors a step. It starts from the last four, which may overlap those before, and so needs no loop for a ragged end.
func extremes(t countType) {
	begin("extremes"+t.name, fmt.Sprintf("func(values *%s, size int) (least, greatest uint32)", t.goName()),
		"takes at least 128 bytes of values, and returns their extremes in the low bits of its results.")
	const step = 4 * vectorSize
	ofStep := func(start reg.Register) (least, greatest reg.VecVirtual) {
		for offset := 0; offset < step; offset += vectorSize {
			next := apply(loadVector, at(start, offset))
			least, greatest = fold(t.lesser, least, next), fold(t.greater, greatest, next)
		}
		return least, greatest
	}
	values, last := parameter("values"), parameter("size")
	avo.LEAQ(operand.Mem{Base: values, Index: last, Scale: 1, Disp: -step}, last)
	least, greatest := ofStep(last)
	avo.Label("next")
	low, high := ofStep(values)
	t.lesser(low, least, least)
	t.greater(high, greatest, greatest)
	avo.ADDQ(operand.U32(step), values)
	avo.CMPQ(values, last)
	avo.JB(operand.LabelRef("next"))
	avo.Store(reduce(least, t.lesser, t.size), avo.Return("least"))
	avo.Store(reduce(greatest, t.greater, t.size), avo.Return("greatest"))
	end()
}

func find(t countType, equal instruction) {
	begin("find"+t.name, fmt.Sprintf("func(values *%s, size int, wanted int32) (offset int)", t.goName()),
		"searches whole vectors, of which there is at least one. It returns the offset in bytes of the first match, or else the size.")
	values, size, wanted, offset, matches := parameter("values"), parameter("size"), broadcast("wanted"), avo.GP64(), avo.GP64()
	if t.size == 2 {
		avo.VPBROADCASTW(wanted.AsX(), wanted)
	}
	avo.XORQ(offset, offset)
	avo.Label("next")
	avo.VPMOVMSKB(apply(equal, operand.Mem{Base: values, Index: offset, Scale: 1}, wanted), matches.As32())
	avo.TESTL(matches.As32(), matches.As32())
	avo.JNZ(operand.LabelRef("found"))
	avo.ADDQ(operand.U8(vectorSize), offset)
	avo.CMPQ(offset, size)
	avo.JB(operand.LabelRef("next"))
	avo.INCL(matches.As32()) // as if the byte after the last had matched
	avo.Label("found")
	avo.BSFL(matches.As32(), matches.As32())
	avo.ADDQ(matches, offset)
	avo.Store(offset, avo.Return("offset"))
	end()
}
