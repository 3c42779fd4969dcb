package main

import (
	"fmt"

	avo "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// unpack loads the bytes of four numbers into each half of a vector. Each lane picks the four bytes that hold its number, and
// shifts that down by up to seven bits.
func unpack() {
	begin("unpackAVX2", "func(excess *int32, count int, packed *byte, width int)", "is unpackPortably for a width of at most 25.")
	excess, count, packed, width := parameter("excess"), parameter("count"), parameter("packed"), parameter("width")
	row := newTable("unpackSteps", 25, func(width int) []uint64 {
		words := make([]uint64, 3*vectorSize/8)
		for lane := range lanes {
			bit := lane*width - lane/4*(width/2*8)
			for step, number := range []int{0x03020100 + 0x01010101*(bit/8), bit % 8, 1<<width - 1} {
				words[step*4+lane/2] |= uint64(number) << (lane % 2 * 32)
			}
		}
		return words
	}).row(width)
	picks, shifts, mask := apply(loadVector, at(row, 0)), apply(loadVector, at(row, vectorSize)), apply(loadVector, at(row, 2*vectorSize))
	halfway := avo.GP64()
	avo.MOVQ(width, halfway)
	avo.SHRQ(operand.U8(1), halfway)

	const unrolled = 4
	avo.Label("next")
	for i := range unrolled {
		numbers := avo.YMM()
		avo.VBROADCASTI128(at(packed, 0), numbers)
		avo.VINSERTI128(operand.U8(1), operand.Mem{Base: packed, Index: halfway, Scale: 1}, numbers, numbers)
		avo.VPSHUFB(picks, numbers, numbers)
		avo.VPSRLVD(shifts, numbers, numbers)
		avo.VPAND(mask, numbers, numbers)
		avo.VMOVDQU(numbers, at(excess, i*vectorSize))
		avo.ADDQ(width, packed)
	}
	avo.ADDQ(operand.U32(unrolled*vectorSize), excess)
	avo.SUBQ(operand.U8(unrolled*lanes), count)
	avo.JG(operand.LabelRef("next"))
	end()
}

// summer takes running sums within each vector, and adds the sum of all the vectors before it.
type summer struct {
	size                 int
	add                  instruction
	zero, picks, carried reg.VecVirtual
}

// newSummer starts from the parameter `previous`, in lanes of that many bytes.
func newSummer(size int) *summer {
	s := &summer{size, avo.VPADDD, avo.YMM(), avo.YMM(), broadcast("previous")}
	lastOfHalf, number := uint32(0x0f0e0d0c), avo.GP32()
	if size == 2 {
		s.add, lastOfHalf = avo.VPADDW, 0x0f0e0f0e
		avo.VPBROADCASTW(s.carried.AsX(), s.carried)
	}
	avo.VPXOR(s.zero, s.zero, s.zero)
	avo.MOVL(operand.U32(lastOfHalf), number)
	avo.VMOVD(number, s.picks.AsX())
	avo.VPBROADCASTD(s.picks.AsX(), s.picks)
	return s
}

// store writes the values that follow from a vector of differences, which it uses up.
func (s *summer) store(sums reg.VecVirtual, to operand.Mem) {
	for distance := s.size; distance < halfSize; distance *= 2 {
		moved := avo.YMM()
		avo.VPSLLDQ(operand.U8(distance), sums, moved)
		s.add(moved, sums, sums)
	}
	ofHalves, swapped, ofLowHalf := apply(avo.VPSHUFB, s.picks, sums), avo.YMM(), avo.YMM()
	avo.VPERM2I128(operand.U8(1), ofHalves, ofHalves, swapped)
	avo.VPBLENDD(operand.U8(0b0000_1111), s.zero, swapped, ofLowHalf)
	s.add(ofLowHalf, sums, sums)
	avo.VMOVDQU(apply(s.add, s.carried, sums), to)
	s.add(apply(s.add, swapped, ofHalves), s.carried, s.carried)
}

// accumulate sums counts of 16 bits in 16-bit lanes, since the higher bits would be dropped anyway.
func accumulate(t countType) {
	begin("accumulate"+t.name, fmt.Sprintf("func(values *%s, excess *[128]int32, least, previous int32)", t.goName()),
		"fills the 128 values that follow a previous one.")
	values, excess, least, s := parameter("values"), parameter("excess"), broadcast("least"), newSummer(t.size)
	for i := 0; i < blockLength; i += vectorSize / t.size {
		differences := apply(avo.VPADDD, at(excess, 4*i), least)
		if t.size == 2 {
			high := apply(avo.VPADDD, at(excess, 4*(i+lanes)), least)
			avo.VPBLENDW(operand.U8(0b1010_1010), s.zero, differences, differences)
			avo.VPBLENDW(operand.U8(0b1010_1010), s.zero, high, high)
			differences = apply(avo.VPERMQ, operand.U8(0b11_01_10_00), apply(avo.VPACKUSDW, high, differences))
		}
		s.store(differences, at(values, i*t.size))
	}
	end()
}

// unpackNarrowBlock is the usual path of 16-bit counts, and does in one pass what unpack and accumulate do in two.
// Each 16-bit lane picks the two bytes that hold its number. A multiplication shifts the number to the lane's top,
// since AVX2 cannot shift such lanes by different amounts.
func unpackNarrowBlock() {
	const widest = 10 // an 11-bit number can lie in three bytes
	begin("unpackNarrowBlock", "func(values *int16, packed *byte, firstWidth, secondWidth int, least, previous int32)",
		"fills the 128 values that follow a previous one, from two miniblocks whose width is at most 10.")
	steps := newTable("narrowSteps", widest, func(width int) []uint64 {
		words := make([]uint64, 3*halfSize/8)
		for lane := range lanes {
			bit := lane * width
			words[lane/4] |= uint64(0x0100+0x0101*(bit/8)) << (lane % 4 * 16)
			words[2+lane/4] |= uint64(uint16(1<<(16-width-bit%8))) << (lane % 4 * 16)
		}
		words[4] = uint64(16 - width)
		return words
	})
	values, packed, least, s := parameter("values"), parameter("packed"), broadcast("least"), newSummer(2)
	avo.VPBROADCASTW(least.AsX(), least)
	for miniblock, name := range []string{"firstWidth", "secondWidth"} {
		width := parameter(name)
		row, picks, factors, shift := steps.row(width), avo.YMM(), avo.YMM(), avo.XMM()
		avo.VBROADCASTI128(at(row, 0), picks)
		avo.VBROADCASTI128(at(row, halfSize), factors)
		avo.VMOVDQU(at(row, 2*halfSize), shift)
		for i := 0; i < miniblockLength; i += 2 * lanes {
			numbers := avo.YMM()
			avo.VBROADCASTI128(at(packed, 0), numbers)
			avo.VINSERTI128(operand.U8(1), operand.Mem{Base: packed, Index: width, Scale: 1}, numbers, numbers)
			avo.LEAQ(operand.Mem{Base: packed, Index: width, Scale: 2}, packed)
			excess := apply(avo.VPSRLW, shift, apply(avo.VPMULLW, factors, apply(avo.VPSHUFB, picks, numbers)))
			s.store(apply(avo.VPADDW, least, excess), at(values, 2*(miniblock*miniblockLength+i)))
		}
	}
	end()
}
