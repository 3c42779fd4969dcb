#include "textflag.h"

// ZIP interleaves a and b: their low halves go to a, and their high halves to high.
#define ZIP(LOW, HIGH, a, b, high) \
	MOVO a, high; \
	LOW  b, a;    \
	HIGH b, high

// func transposeEights(columns *byte, columnStride int, rows *byte, rowSize, count int)
TEXT ·transposeEights(SB), NOSPLIT, $0-40
	MOVQ columns+0(FP), DI
	MOVQ columnStride+8(FP), R8
	MOVQ rows+16(FP), SI
	MOVQ rowSize+24(FP), R9
	MOVQ count+32(FP), CX
	LEAQ (R8)(R8*2), R10
	LEAQ (R9)(R9*2), R11
	LEAQ (DI)(R8*4), DX

loop:
	MOVOU (SI), X0
	MOVOU (SI)(R9*1), X1
	MOVOU (SI)(R9*2), X2
	MOVOU (SI)(R11*1), X3
	LEAQ  (SI)(R9*4), SI
	MOVOU (SI), X4
	MOVOU (SI)(R9*1), X5
	MOVOU (SI)(R9*2), X6
	MOVOU (SI)(R11*1), X7
	LEAQ  (SI)(R9*4), SI

	// Two rows of four channels each.
	ZIP(PUNPCKLWL, PUNPCKHWL, X0, X1, X8)
	ZIP(PUNPCKLWL, PUNPCKHWL, X2, X3, X9)
	ZIP(PUNPCKLWL, PUNPCKHWL, X4, X5, X10)
	ZIP(PUNPCKLWL, PUNPCKHWL, X6, X7, X11)

	// Four rows of two channels each.
	ZIP(PUNPCKLLQ, PUNPCKHLQ, X0, X2, X1)
	ZIP(PUNPCKLLQ, PUNPCKHLQ, X8, X9, X3)
	ZIP(PUNPCKLLQ, PUNPCKHLQ, X4, X6, X5)
	ZIP(PUNPCKLLQ, PUNPCKHLQ, X10, X11, X7)

	// Eight rows of one channel each.
	ZIP(PUNPCKLQDQ, PUNPCKHQDQ, X0, X4, X2)
	ZIP(PUNPCKLQDQ, PUNPCKHQDQ, X1, X5, X6)
	ZIP(PUNPCKLQDQ, PUNPCKHQDQ, X8, X10, X9)
	ZIP(PUNPCKLQDQ, PUNPCKHQDQ, X3, X7, X11)

	MOVOU X0, (DI)
	MOVOU X2, (DI)(R8*1)
	MOVOU X1, (DI)(R8*2)
	MOVOU X6, (DI)(R10*1)
	MOVOU X8, (DX)
	MOVOU X9, (DX)(R8*1)
	MOVOU X3, (DX)(R8*2)
	MOVOU X11, (DX)(R10*1)
	ADDQ  $16, DI
	ADDQ  $16, DX
	DECQ  CX
	JNZ   loop
	RET
