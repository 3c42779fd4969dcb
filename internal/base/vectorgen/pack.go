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
	var shifts [4]reg.VecVirtual
	row, zero := t.row(width), avo.YMM()
	for i := range shifts {
		shifts[i] = avo.YMM()
		avo.VBROADCASTI128(at(row, i*halfSize), shifts[i])
	}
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

// packNarrowBlocks is the usual path of 16-bit counts. It writes whole blocks, headers too, and works in 16-bit lanes.
// Its subtraction saturates, so a difference that needs 17 bits shows as one at the end of the range.
func packNarrowBlocks(shifts table) {
	begin("packNarrowBlocks", "func(dst *byte, values *int16, blocks int, signBit int32) (written, blocksLeft int)",
		"packs blocks of 16-bit counts, up to the first with a difference that may not fit 16 bits. SignBit makes unsigned counts signed.")
	dst, values, blocks, flip := parameter("dst"), parameter("values"), parameter("blocks"), broadcast("signBit")
	avo.VPBROADCASTW(flip.AsX(), flip)
	deltas := avo.AllocLocal(2 * blockLength)

	avo.Label("block")
	var least reg.VecVirtual
	var greatest [2]reg.VecVirtual
	for i := 0; i < blockLength; i += 2 * lanes {
		before, after := avo.YMM(), avo.YMM()
		avo.VPXOR(at(values, 2*i), flip, before)
		avo.VPXOR(at(values, 2*i+2), flip, after)
		differences := apply(avo.VPSUBSW, before, after)
		avo.VMOVDQU(differences, deltas.Offset(2*i))
		least = fold(avo.VPMINSW, least, differences)
		greatest[i/miniblockLength] = fold(avo.VPMAXSW, greatest[i/miniblockLength], differences)
	}
	lowest := signedWord(reduce(least, avo.VPMINSW, 2), -1<<15)
	avo.VPBROADCASTW(least.AsX(), least)
	var widths [2]reg.GPVirtual
	for i := range widths { // the highest bit of 2n+1 is at the length of n
		widths[i] = signedWord(reduce(greatest[i], avo.VPMAXSW, 2), 1<<15-1)
		avo.SUBQ(lowest, widths[i])
		avo.LEAQ(operand.Mem{Base: widths[i], Index: widths[i], Scale: 1, Disp: 1}, widths[i])
		avo.BSRQ(widths[i], widths[i])
	}

	appendVarint(dst, lowest)
	for i, width := range widths {
		avo.MOVB(width.As8(), at(dst, i))
	}
	avo.ADDQ(operand.U8(len(widths)), dst)
	for i, width := range widths {
		packSixteens(dst, width, shifts, func(first int) reg.VecVirtual {
			return apply(avo.VPSUBW, least, apply(loadVector, deltas.Offset(2*(i*miniblockLength+first))))
		})
	}
	avo.ADDQ(operand.U32(2*blockLength), values)
	avo.DECQ(blocks)
	avo.JNZ(operand.LabelRef("block"))

	avo.Label("done")
	avo.SUBQ(parameter("dst"), dst)
	avo.Store(dst, avo.Return("written"))
	avo.Store(blocks, avo.Return("blocksLeft"))
	end()
}

// signedWord extends a 16-bit difference, and leaves the loop if that has saturated.
func signedWord(word reg.GPVirtual, saturated int) reg.GPVirtual {
	number := avo.GP64()
	avo.MOVWQSX(word.As16(), number)
	avo.CMPQ(number, operand.I32(saturated))
	avo.JE(operand.LabelRef("done"))
	return number
}

// appendVarint is binary.AppendVarint, and uses up its number.
func appendVarint(dst reg.Register, number reg.GPVirtual) {
	sign := avo.GP64()
	avo.MOVQ(number, sign)
	avo.SARQ(operand.U8(63), sign)
	avo.ADDQ(number, number)
	avo.XORQ(sign, number)
	avo.Label("digit")
	avo.MOVB(number.As8(), at(dst, 0))
	avo.INCQ(dst)
	avo.SHRQ(operand.U8(7), number)
	avo.JZ(operand.LabelRef("digits"))
	avo.ORB(operand.U8(0x80), at(dst, -1))
	avo.JMP(operand.LabelRef("digit"))
	avo.Label("digits")
}
