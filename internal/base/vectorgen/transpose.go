package main

import (
	avo "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func generateTransposes() {
	transpose("transpose16", 2, "moves count times 16 rows of eight 16-bit channels into their columns.")
	transpose("transpose32", 4, "moves count times eight rows of four 32-bit channels into their columns.")
	transposeFour()
}

// interleave runs the rounds of a transpose. Each round zips the first half of the vectors with the second half.
func interleave(vectors []reg.VecVirtual, size, rounds int) []reg.VecVirtual {
	low, high := instruction(avo.VPUNPCKLWD), instruction(avo.VPUNPCKHWD)
	if size == 4 {
		low, high = avo.VPUNPCKLDQ, avo.VPUNPCKHDQ
	}
	for range rounds {
		var zipped []reg.VecVirtual
		for i, half := 0, len(vectors)/2; i < half; i++ {
			zipped = append(zipped, apply(low, vectors[half+i], vectors[i]), apply(high, vectors[half+i], vectors[i]))
		}
		vectors = zipped
	}
	return vectors
}

// storeColumns ends a pass of a transpose's loop, which adds one vector to each column.
func storeColumns(vectors []reg.VecVirtual, columns, stride, count reg.Register) {
	// The processor follows too few streams to fetch each column's next lines by itself.
	const ahead = 8 * vectorSize
	column := avo.GP64()
	avo.MOVQ(columns, column)
	for _, vector := range vectors {
		avo.PREFETCHT0(at(column, ahead))
		avo.VMOVDQU(vector, at(column, 0))
		avo.ADDQ(stride, column)
	}
	avo.ADDQ(operand.U8(vectorSize), columns)
	avo.DECQ(count)
	avo.JNZ(operand.LabelRef("next"))
}

const transposeSignature = "func(columns *byte, columnStride int, rows *byte, rowSize, count int)"

// transpose works on two squares at once: the first rows in the low halves of the vectors, and the next in the high halves.
func transpose(name string, size int, doc string) {
	begin(name, transposeSignature, doc)
	columns, stride, rows, rowSize, count := parameter("columns"), parameter("columnStride"), parameter("rows"), parameter("rowSize"), parameter("count")
	vectors := make([]reg.VecVirtual, halfSize/size)
	avo.Label("next")
	for i := range vectors {
		vectors[i] = avo.YMM()
		avo.VBROADCASTI128(at(rows, 0), vectors[i])
		avo.ADDQ(rowSize, rows)
	}
	for _, vector := range vectors {
		avo.VINSERTI128(operand.U8(1), at(rows, 0), vector, vector)
		avo.ADDQ(rowSize, rows)
	}
	storeColumns(interleave(vectors, size, map[int]int{2: 3, 4: 2}[size]), columns, stride, count)
	end()
}

// transposeFour is for rows that are too narrow for a square. Each half of a vector takes two whole rows.
func transposeFour() {
	begin("transposeFour16", transposeSignature, "moves count times 16 rows of exactly four 16-bit channels into their columns.")
	columns, stride, rows, count := parameter("columns"), parameter("columnStride"), parameter("rows"), parameter("count")
	vectors := make([]reg.VecVirtual, 4)
	avo.Label("next")
	for i := range vectors {
		vectors[i] = avo.YMM()
		avo.VBROADCASTI128(at(rows, i*halfSize), vectors[i])
		avo.VINSERTI128(operand.U8(1), at(rows, (len(vectors)+i)*halfSize), vectors[i], vectors[i])
	}
	avo.ADDQ(operand.U32(len(vectors)*vectorSize), rows)
	storeColumns(interleave(vectors, 2, 3), columns, stride, count)
	end()
}
