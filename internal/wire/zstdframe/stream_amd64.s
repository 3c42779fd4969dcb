#include "textflag.h"

#define CODE(at) \
	MOVBLZX at(SI), AX;     \
	MOVQ    (BX)(AX*8), AX; \
	SHRXQ   AX, R8, R8;     \
	ORQ     AX, R8;         \
	ADDL    AX, R9

// func writeFives(out, last *byte, fives int, codes *[256]uint64) (written int, word, pending uint64)
TEXT ·writeFives(SB), NOSPLIT, $0-56
	MOVQ out+0(FP), DI
	MOVQ last+8(FP), SI
	MOVQ fives+16(FP), CX
	MOVQ codes+24(FP), BX
	XORL R8, R8
	XORL R9, R9

loop:
	CODE(0)
	CODE(-1)
	CODE(-2)
	CODE(-3)
	CODE(-4)
	MOVL  R9, AX
	NEGL  AX
	SHRXQ AX, R8, AX
	MOVQ  AX, (DI)
	MOVL  R9, AX
	SHRL  $3, AX
	ADDQ  AX, DI
	ANDL  $7, R9
	SUBQ  $5, SI
	DECQ  CX
	JNZ   loop

	SUBQ out+0(FP), DI
	MOVQ DI, written+32(FP)
	MOVQ R8, word+40(FP)
	MOVQ R9, pending+48(FP)
	RET
