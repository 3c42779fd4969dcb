package main

import (
	"encoding/binary"
	"fmt"

	avo "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// widestInBytes is the widest numbers that packBytes takes.
const widestInBytes = 7

// byteFactors has, for each width, the three factors and the shuffle of packBytes, in 16 bytes each.
func byteFactors() table {
	return newTable("byteFactors", widestInBytes, func(width int) []uint64 {
		const everyWord, everyDouble = 0x0001_0001_0001_0001, 0x0000_0001_0000_0001
		twos, fours, eights := uint64(1|1<<(8+width))*everyWord, uint64(1|1<<(16+2*width))*everyDouble, uint64(1<<32-1<<(4*width))
		var shuffle [halfSize]byte
		for i := range width {
			shuffle[i], shuffle[width+i] = byte(i), byte(8+i)
		}
		return []uint64{twos, twos, fours, fours, eights, eights, binary.LittleEndian.Uint64(shuffle[:]), binary.LittleEndian.Uint64(shuffle[8:])}
	})
}

// packBytes is packSixteens for numbers that fit a signed byte, as those of most signals do, and takes half the
// instructions. A vector holds 32 of them, and multiplications join neighbours where packSixteens needs shifts and masks.
func packBytes(dst, width reg.Register, t table, next func(first int) reg.VecVirtual) {
	factors := t.vectors(width)
	for i := 0; i < miniblockLength; i += 4 * lanes {
		ones := apply(avo.VPERMQ, operand.U8(0b11_01_10_00), apply(avo.VPACKUSWB, next(i+2*lanes), next(i)))
		fours := apply(avo.VPMADDWD, factors[1], apply(avo.VPMADDUBSW, ones, factors[0]))
		// The upper four move down to the end of the lower four, by taking away the difference that this makes.
		eights := apply(avo.VPSUBQ, apply(avo.VPMULUDQ, factors[2], apply(avo.VPSRLQ, operand.U8(32), fours)), fours)
		sixteens := apply(avo.VPSHUFB, factors[3], eights)

		avo.VMOVDQU(sixteens.AsX(), at(dst, 0))
		avo.VEXTRACTI128(operand.U8(1), sixteens, operand.Mem{Base: dst, Index: width, Scale: 2})
		avo.LEAQ(operand.Mem{Base: dst, Index: width, Scale: 4}, dst)
	}
}

// The usual path of 16-bit counts works in 16-bit lanes, and in two passes over a few blocks. In one pass,
// the processor would wait for each block's widths. The passes share these fields of delta.narrowBlock.
const leastAt, widthsAt, narrowBlockSize = 2 * blockLength, 2*blockLength + 4, 2*blockLength + vectorSize

// subtractNarrow is the first pass. Its subtraction saturates, so a difference that needs 17 bits shows as one at the end of the range.
func subtractNarrow(t countType) {
	const prefetchAhead = 2048
	begin("subtractNarrow"+t.name, fmt.Sprintf("func(blocks *byte, values *%s, count int) (left int)", t.goName()),
		"fills so many narrowBlocks, up to the first with a difference that may not fit 16 bits.")
	blocks, values, count, ones := parameter("blocks"), parameter("values"), parameter("count"), avo.YMM()
	avo.VPCMPEQW(ones, ones, ones)
	signBit, otherBits := apply(avo.VPSLLW, operand.U8(15), ones), apply(avo.VPSRLW, operand.U8(1), ones)
	signed := func(offset int) operand.Op {
		counts := apply(loadVector, at(values, offset))
		if t.name == "Uint16" {
			avo.VPXOR(signBit, counts, counts)
		}
		return counts
	}

	avo.Label("block")
	var lows reg.VecVirtual
	var highs [2]reg.VecVirtual
	for i := 0; i < blockLength; i += 2 * lanes {
		if i%(4*lanes) == 0 {
			avo.PREFETCHT0(at(values, 2*i+prefetchAhead))
		}
		differences := apply(avo.VPSUBSW, signed(2*i), signed(2*i+2))
		avo.VMOVDQU(differences, at(blocks, 2*i))
		lows = fold(avo.VPMINSW, lows, differences)
		highs[i/miniblockLength] = fold(avo.VPMAXSW, highs[i/miniblockLength], differences)
	}
	least := extreme(lows, avo.VPMINSW, signBit, -1<<15)
	avo.MOVL(least.As32(), at(blocks, leastAt))
	for i := range highs { // the highest bit of 2n+1 is at the length of n
		width := extreme(highs[i], avo.VPMAXSW, otherBits, 1<<15-1)
		avo.SUBQ(least, width)
		avo.LEAQ(operand.Mem{Base: width, Index: width, Scale: 1, Disp: 1}, width)
		avo.BSRQ(width, width)
		avo.MOVB(width.As8(), at(blocks, widthsAt+i))
	}
	avo.ADDQ(operand.U32(2*blockLength), values)
	avo.ADDQ(operand.U32(narrowBlockSize), blocks)
	avo.DECQ(count)
	avo.JNZ(operand.LabelRef("block"))

	avo.Label("done")
	avo.Store(count, avo.Return("left"))
	end()
}

// extreme returns the lane that is nearest to one end of the range, and leaves the loop if that has saturated.
// Flipping the bits of that end turns each lane into its distance from there, of which one instruction finds the least.
func extreme(vector reg.VecVirtual, nearer instruction, ends reg.VecVirtual, rangeEnd int) reg.GPVirtual {
	half, number := avo.XMM(), avo.GP64()
	avo.VEXTRACTI128(operand.U8(1), vector, half)
	nearer(vector.AsX(), half, half)
	avo.VPXOR(ends.AsX(), half, half)
	avo.VPHMINPOSUW(half, half)
	avo.VMOVD(half, number.As32())
	avo.ANDL(operand.U32(0xFFFF), number.As32())
	avo.JZ(operand.LabelRef("done"))
	if rangeEnd > 0 {
		avo.NEGQ(number)
	}
	avo.ADDQ(operand.I32(rangeEnd), number)
	return number
}

// packNarrow is the second pass.
func packNarrow(shifts table) {
	factors := byteFactors()
	begin("packNarrow", "func(dst, blocks *byte, count int) (written int)", "packs one or more narrowBlocks, with their headers.")
	dst, blocks, count := parameter("dst"), parameter("blocks"), parameter("count")

	avo.Label("block")
	number, least, widths := avo.GP64(), avo.YMM(), [2]reg.GPVirtual{avo.GP64(), avo.GP64()}
	avo.MOVLQSX(at(blocks, leastAt), number)
	avo.VPBROADCASTW(at(blocks, leastAt), least)
	appendVarint(dst, number)
	for i, width := range widths {
		avo.MOVBQZX(at(blocks, widthsAt+i), width)
		avo.MOVB(width.As8(), at(dst, i))
	}
	avo.ADDQ(operand.U8(len(widths)), dst)
	packBoth := func(pack func(dst, width reg.Register, t table, next func(first int) reg.VecVirtual), t table) {
		for i, width := range widths {
			pack(dst, width, t, func(first int) reg.VecVirtual {
				return apply(avo.VPSUBW, least, apply(loadVector, at(blocks, 2*(i*miniblockLength+first))))
			})
		}
	}
	avo.MOVQ(widths[0], number)
	avo.ORQ(widths[1], number)
	avo.CMPQ(number, operand.U8(widestInBytes))
	avo.JA(operand.LabelRef("wide"))
	packBoth(packBytes, factors)
	avo.JMP(operand.LabelRef("packed"))
	avo.Label("wide")
	packBoth(packSixteens, shifts)
	avo.Label("packed")
	avo.ADDQ(operand.U32(narrowBlockSize), blocks)
	avo.DECQ(count)
	avo.JNZ(operand.LabelRef("block"))

	avo.SUBQ(parameter("dst"), dst)
	avo.Store(dst, avo.Return("written"))
	end()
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
