#include "go_asm.h"
#include "textflag.h"

#define LENGTH 8 // of a slice, after its pointer

// func scanWords(c *wordCoder, src *byte, at, end int)
TEXT ·scanWords(SB), NOSPLIT, $0-32
	MOVQ c+0(FP), R8
	MOVQ src+8(FP), SI
	MOVQ at+16(FP), AX
	MOVQ end+24(FP), R9
	MOVQ $const_hashFactor, R13
	MOVL wordCoder_run(R8), DX
	MOVQ wordCoder_literals(R8), DI            // where the next literal goes
	ADDQ (wordCoder_literals+LENGTH)(R8), DI
	MOVQ (wordCoder_repeats+LENGTH)(R8), BX    // and the next repeat
	SHLQ $3, BX
	ADDQ wordCoder_repeats(R8), BX

	// Whether a word repeats cannot be foreseen. So it is stored both ways, and arithmetic in place of a branch keeps one.
next:
	MOVQ  (SI)(AX*1), R10
	MOVQ  R10, (DI)
	MOVQ  R10, R11
	IMULQ R13, R11
	SHRQ  $(64-const_hashBits), R11
	MOVL  wordCoder_latest(R8)(R11*4), R12
	MOVL  AX, wordCoder_latest(R8)(R11*4)
	XORQ  (SI)(R12*1), R10                 // is 0 if the earlier word is the same
	NEGQ  R12
	ADDQ  AX, R12
	MOVL  DX, repeat_literals(BX)
	MOVL  R12, repeat_distance(BX)
	DECQ  R12
	ANDQ  $-const_largestBlock, R12        // is 0 if that word is within reach
	ORQ   R12, R10
	NEGQ  R10
	SBBQ  R10, R10                         // has all bits set for a literal
	ADDL  $const_wordSize, DX
	ANDL  R10, DX
	ANDQ  $8, R10
	ADDQ  R10, DI
	XORQ  $8, R10
	ADDQ  R10, BX
	ADDQ  $const_wordSize, AX
	CMPQ  AX, R9
	JLT   next

	MOVL DX, wordCoder_run(R8)
	SUBQ wordCoder_literals(R8), DI
	MOVQ DI, (wordCoder_literals+LENGTH)(R8)
	SUBQ wordCoder_repeats(R8), BX
	SHRQ $3, BX
	MOVQ BX, (wordCoder_repeats+LENGTH)(R8)
	RET

// PUT is sequenceCoder.put, with the word in R10 and the count of pending bits in R11.
#define PUT(number, width) \
	BZHIQ width, number, R14 \
	SHLXQ R11, R14, R14      \
	ORQ   R14, R10           \
	ADDQ  width, R11

// PUT_SYMBOL is sequenceCoder.putSymbol.
#define PUT_SYMBOL(code, state, symbol) \
	MOVL    (code+fse_steps+fseStep_bitsOffset)(R8)(symbol*8), DX  \
	ADDL    state, DX                                              \
	SHRL    $16, DX                                                \
	PUT(state, DX)                                                 \
	SHRXL   DX, state, state                                       \
	MOVBLZX (code+fse_steps+fseStep_nextOffset)(R8)(symbol*8), DX  \
	ADDL    state, DX                                              \
	MOVBLZX DL, DX                                                 \
	MOVWLZX (code+fse_next)(R8)(DX*2), state

// func writeRepeats(c *sequenceCoder, out *byte, repeats *repeat, count int) (written int)
TEXT ·writeRepeats(SB), NOSPLIT, $0-40
	MOVQ c+0(FP), R8
	MOVQ out+8(FP), DI
	MOVQ repeats+16(FP), SI
	MOVQ count+24(FP), AX
	LEAQ (SI)(AX*8), SI
	MOVQ sequenceCoder_word(R8), R10
	MOVQ sequenceCoder_pending(R8), R11
	MOVQ sequenceCoder_distanceState(R8), R12
	MOVQ sequenceCoder_lengthState(R8), R13

next:
	SUBQ   $repeat__size, SI
	MOVL   repeat_distance(SI), AX
	ADDL   $const_recentOffsets, AX
	LZCNTL AX, CX
	XORL   $31, CX // the distance's symbol
	PUT_SYMBOL(sequenceCoder_distances, R12, CX)

	MOVL    repeat_literals(SI), BX
	CMPL    BX, $const_shortLengths
	JCC     long
	LEAQ    ·shortLengthCodes(SB), DX
	MOVBLZX (DX)(BX*2), R9  // the length's symbol
	MOVBLZX 1(DX)(BX*2), R15 // and its extra bits

coded:
	PUT_SYMBOL(sequenceCoder_lengths, R13, R9)
	PUT(BX, R15)
	PUT(AX, CX)

	MOVQ  R10, (DI)
	MOVQ  R11, DX
	ANDQ  $56, DX
	SHRXQ DX, R10, R10
	SHRQ  $3, DX
	ADDQ  DX, DI
	ANDQ  $7, R11
	CMPQ  SI, repeats+16(FP)
	JHI   next

	MOVQ R10, sequenceCoder_word(R8)
	MOVQ R11, sequenceCoder_pending(R8)
	MOVQ R12, sequenceCoder_distanceState(R8)
	MOVQ R13, sequenceCoder_lengthState(R8)
	SUBQ out+8(FP), DI
	MOVQ DI, written+32(FP)
	RET

long:
	LZCNTL BX, R15
	XORL   $31, R15
	LEAL   const_longLengthSymbols(R15), R9
	JMP    coded
