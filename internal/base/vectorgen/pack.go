package main

import (
	avo "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// packShifts has, for each width, the shifts of the steps of packSixteens.
func packShifts() table {
	return newTable("packShifts", 16, func(width int) []uint64 {
		w := uint64(width)
		const none = 64 // a shift by this much leaves zero
		return []uint64{w | w<<32, w | w<<32, 2 * w, 2 * w, 4 * w, none, 0, 64 - 4*w}
	})
}

// packSixteens packs a miniblock, of which next returns sixteen 16-bit numbers at a time, and moves dst past it.
// It joins neighbours three times over, until eight numbers fill `width` bytes of each half of a vector.
// That avoids PEXT, which is very slow on AMD processors before Zen 3.
func packSixteens(dst, width reg.Register, t table, next func(first int) reg.VecVirtual) {
	shifts, zero := t.vectors(width), avo.YMM()
	avo.VPXOR(zero, zero, zero)
	for i := 0; i < miniblockLength; i += 2 * lanes {
		ones := next(i)

		twos := apply(avo.VPSLLVD, shifts[0], apply(avo.VPSRLD, operand.U8(16), ones))
		avo.VPBLENDW(operand.U8(0b1010_1010), zero, ones, ones)
		avo.VPOR(ones, twos, twos)

		fours := apply(avo.VPSLLVQ, shifts[1], apply(avo.VPSRLQ, operand.U8(32), twos))
		avo.VPBLENDD(operand.U8(0b1010_1010), zero, twos, twos)
		avo.VPOR(twos, fours, fours)

		eights := apply(avo.VPSLLVQ, shifts[2], apply(avo.VPSHUFD, operand.U8(0b01_00_11_10), fours))
		avo.VPOR(apply(avo.VPSRLVQ, shifts[3], fours), eights, eights)

		avo.VMOVDQU(eights.AsX(), at(dst, 0))
		avo.VEXTRACTI128(operand.U8(1), eights, operand.Mem{Base: dst, Index: width, Scale: 1})
		avo.LEAQ(operand.Mem{Base: dst, Index: width, Scale: 2}, dst)
	}
}

func pack(shifts table) {
	begin("packAVX2", "func(dst *byte, deltas *[64]int32, least int32, width int)", "is packPortably for a width of at most 16.")
	dst, deltas, least, width := parameter("dst"), parameter("deltas"), broadcast("least"), parameter("width")
	packSixteens(dst, width, shifts, func(first int) reg.VecVirtual {
		low, high := apply(loadVector, at(deltas, 4*first)), apply(loadVector, at(deltas, 4*(first+lanes)))
		narrowed := apply(avo.VPACKUSDW, apply(avo.VPSUBD, least, high), apply(avo.VPSUBD, least, low))
		return apply(avo.VPERMQ, operand.U8(0b11_01_10_00), narrowed)
	})
	end()
}
