#include "textflag.h"

#define CODE(at) \
	MOVBLZX at(SI)(CX*1), AX; \
	MOVQ    (BX)(AX*8), AX;   \
	SHRXQ   AX, R10, R10;     \
	ORQ     AX, R10;          \
	ADDL    AX, DX

// Five codes are joined in R10, with their length in DX, before they enter the word.
// So the processor can work on the next five meanwhile.
// func writeFives(out, first *byte, length int, codes *[256]uint64) (written int, word, pending uint64)
TEXT ·writeFives(SB), NOSPLIT, $0-56
	MOVQ out+0(FP), DI
	MOVQ first+8(FP), SI
	MOVQ length+16(FP), CX
	MOVQ codes+24(FP), BX
	XORL R8, R8
	XORL R9, R9

loop:
	MOVBLZX -1(SI)(CX*1), AX
	MOVQ    (BX)(AX*8), R10
	MOVL    R10, DX
	CODE(-2)
	CODE(-3)
	CODE(-4)
	CODE(-5)
	SHRXQ   DX, R8, R8
	ORQ     R10, R8
	ADDL    DX, R9
	MOVL    R9, AX
	NEGL    AX
	SHRXQ   AX, R8, AX
	MOVQ    AX, (DI)
	MOVL    R9, AX
	SHRL    $3, AX
	ADDQ    AX, DI
	ANDL    $7, R9
	SUBQ    $5, CX
	JNZ     loop

	SUBQ out+0(FP), DI
	MOVQ DI, written+32(FP)
	MOVQ R8, word+40(FP)
	MOVQ R9, pending+48(FP)
	RET

#define GREATEST_OF_64(from, into) \
	MOVOU  (from), into;   \
	MOVOU  16(from), X2;   \
	MOVOU  32(from), X3;   \
	MOVOU  48(from), X4;   \
	PMAXUB X2, into;       \
	PMAXUB X3, X4;         \
	PMAXUB X4, into

#define FOLD(distance) \
	MOVOU  X0, X1;        \
	PSRLO  $distance, X1; \
	PMAXUB X1, X0

// It starts from the last 64 bytes, which may overlap those before, and so needs no loop for a ragged end.
// func largest(data []byte) byte
TEXT ·largest(SB), NOSPLIT, $0-25
	MOVQ data_base+0(FP), SI
	MOVQ data_len+8(FP), DI
	LEAQ -64(SI)(DI*1), DI
	GREATEST_OF_64(DI, X0)

next:
	GREATEST_OF_64(SI, X1)
	PMAXUB X1, X0
	ADDQ   $64, SI
	CMPQ   SI, DI
	JB     next

	FOLD(8)
	FOLD(4)
	FOLD(2)
	FOLD(1)
	MOVL X0, AX
	MOVB AX, ret+24(FP)
	RET
