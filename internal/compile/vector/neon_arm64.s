//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// A routine finds its argument at R0.
#define ROUTINE(name, number) \
	DATA ·neon+(number*8)(SB)/8, $name(SB); \
	TEXT name(SB), NOSPLIT|NOFRAME, $0

// A block is four registers, named by the number of the first. vK is V31 four times over. Go's assembler
// lacks most of NEON's arithmetic, so instructions are given by their encodings.
#define vA 0
#define vB 4
#define vC 8
#define vD 12
#define vE 16
#define vF 20
#define vG 24
#define vH 28
#define vK 32
#define PART(v, i) ((v)+(i)-(v)/32*((i)+1))

#define ONE(code, d, n, m) WORD $((code)|(m)<<16|(n)<<5|(d))
#define PART3(code, d, n, m, i) ONE(code, PART(d, i), PART(n, i), PART(m, i))
#define PART2(code, d, n, i) ONE(code, PART(d, i), PART(n, i), 0)
#define OP3(code, d, n, m) PART3(code, d, n, m, 0); PART3(code, d, n, m, 1); PART3(code, d, n, m, 2); PART3(code, d, n, m, 3)
#define OP2(code, d, n) PART2(code, d, n, 0); PART2(code, d, n, 1); PART2(code, d, n, 2); PART2(code, d, n, 3)

#define ORR_16B 0x4ea01c00
#define FMLA_4S 0x4e20cc00
#define FCMGT_4S 0x6ea0e400
#define USHL_4S 0x6ea04400
#define NEG_4S 0x6ea0b800
#define BIT_16B 0x6ea01c00

// An address is the number of a general register.
#define atR 1
#define atX 2
#define atY 3
#define atZ 4
#define atLast 5
#define LOAD(d, at) ONE(0x4c402800, d, at, 0) // LD1
#define STORE(a, at) ONE(0x4c002800, a, at, 0) // ST1
#define CONSTANT(offset) ADD $(offset), R19, R20; VLD1R (R20), [V31.S4]
#define ARGUMENT(offset) ADD $(offset), R0, R20; VLD1R (R20), [V31.S4]

#define COPY(d, a) OP3(ORR_16B, d, a, a)
#define ADDI(d, a, b) OP3(0x4ea08400, d, a, b) // ADD
#define SUBI(d, a, b) OP3(0x6ea08400, d, a, b) // SUB
#define MULI(d, a, b) OP3(0x4ea09c00, d, a, b) // MUL
#define ANDBITS(d, a, b) OP3(0x4e201c00, d, a, b) // AND
#define ORBITS(d, a, b) OP3(ORR_16B, d, a, b)
#define XORBITS(d, a, b) OP3(0x6e201c00, d, a, b) // EOR
#define CLEARWHERE(d, mask) OP3(0x4e601c00, d, d, mask) // BIC
#define SELECT(d, a, b) OP3(0x6e601c00, d, a, b) // BSL
#define LEFT(d, a, b) OP3(USHL_4S, d, a, b)
#define RIGHT(d, a, b) OP2(NEG_4S, vG, b); OP3(USHL_4S, d, a, vG)
#define SIGNEDRIGHT(d, a, b) OP2(NEG_4S, vG, b); OP3(0x4ea04400, d, a, vG) // SSHL
#define TOEXPONENT(d) OP2(0x4f375400, d, d) // SHL #23
#define HALF(d, a) OP2(0x4f3f0400, d, a) // SSHR #1
#define LESSI(d, a, b) OP3(0x4ea03400, d, b, a) // CMGT
#define BELOWI(d, a, b) OP3(0x6ea03400, d, b, a) // CMHI
#define EQUALI(d, a, b) OP3(0x6ea08c00, d, a, b) // CMEQ
#define ADDF(d, a, b) OP3(0x4e20d400, d, a, b) // FADD
#define SUBF(d, a, b) OP3(0x4ea0d400, d, a, b) // FSUB
#define MULF(d, a, b) OP3(0x6e20dc00, d, a, b) // FMUL
#define DIVF(d, a, b) OP3(0x6e20fc00, d, a, b) // FDIV
#define LESSF(d, a, b) OP3(FCMGT_4S, d, b, a)
#define EQUALF(d, a, b) OP3(0x4e20e400, d, a, b) // FCMEQ
#define TOFLOAT(d, a) OP2(0x4e21d800, d, a) // SCVTF
#define TOINT(d, a) OP2(0x4ea1b800, d, a) // FCVTZS
#define ROOT(d, a) OP2(0x6ea1f800, d, a) // FSQRT
#define FLOOR(d, a) OP2(0x4e219800, d, a) // FRINTM
#define NEAREST(d, a) OP2(0x4e218800, d, a) // FRINTN
#define LARGER(d, a, spare) OP3(0x4e20f400, d, d, a) // FMAX
#define SMALLER(d, a, spare) OP3(0x4ea0f400, d, d, a) // FMIN
#define ACCUMULATE(d, a, b) OP3(FMLA_4S, d, a, b)
#define MULADD(d, a, b) COPY(vG, b); ACCUMULATE(vG, d, a); COPY(d, vG)
#define ATLEAST(d, a) LESSF(vG, d, a); OP3(BIT_16B, d, a, vG)
#define ATMOST(d, a) LESSF(vG, a, d); OP3(BIT_16B, d, a, vG)

#define MOVE(d, a) ONE(ORR_16B, d, a, a)
#define SWAP8(d, a) MOVE(d, a+2); MOVE(d+1, a+3); MOVE(d+2, a); MOVE(d+3, a+1)
#define SWAP4(d, a) MOVE(d, a+1); MOVE(d+1, a); MOVE(d+2, a+3); MOVE(d+3, a+2)
#define SWAP2(d, a) OP3(0x6e004000, d, a, a) // EXT #8
#define SWAP1(d, a) OP2(0x4ea00800, d, a) // REV64

#define ADVANCE(field, pointer) MOVD (field)(R0), R20; ADD R20, pointer

#define EACH_ROW \
	MOVD $·constants(SB), R19;        \
	MOVD (pass_r+view_at)(R0), R8;    \
	MOVD (pass_x+view_at)(R0), R9;    \
	MOVD (pass_y+view_at)(R0), R10;   \
	MOVD (pass_z+view_at)(R0), R11;   \
	MOVD (pass_x+view_step)(R0), R12; \
	MOVD (pass_y+view_step)(R0), R13; \
	MOVD (pass_z+view_step)(R0), R14; \
	MOVD pass_rows(R0), R7;           \
row:                                  \
	MOVD R8, R1;                      \
	MOVD R9, R2;                      \
	MOVD R10, R3;                     \
	MOVD R11, R4;                     \
	MOVD pass_blocks(R0), R6;         \
	SUB  $1, R6, R5;                  \
	MADD R12, R2, R5, R5

#define END_ROW \
	ADVANCE(pass_r+view_pitch, R8);  \
	ADVANCE(pass_x+view_pitch, R9);  \
	ADVANCE(pass_y+view_pitch, R10); \
	ADVANCE(pass_z+view_pitch, R11); \
	SUBS $1, R7;                     \
	BNE  row;                        \
	RET

#define EACH_BLOCK \
	EACH_ROW; \
block:        \
	LOAD(vA, atX)

#define NEXT_BLOCK \
	STORE(vA, atR); \
	ADD  $64, R1;   \
	ADD  R12, R2;   \
	ADD  R13, R3;   \
	ADD  R14, R4;   \
	SUBS $1, R6;    \
	BNE  block;     \
	END_ROW

#define EACH_BUT_LAST \
	B test; \
block:      \
	LOAD(vB, atX)

#define NEXT_BUT_LAST \
	ADD  R12, R2; \
test:             \
	SUBS $1, R6;  \
	BNE  block

#define NEXT_ROW STORE(vA, atR); END_ROW

#define atTap 3
#define FIND_TAP(row) MOVD (row*8)(R6), R3; ADD R7, R3
#define ACCUMULATE_AT(d, a, at) LOAD(vG, at); ACCUMULATE(d, a, vG)
#define LOAD_WEIGHTS(d) LOAD(d, atX); ADD $64, R2
#define LOAD_SUMS(row, d, unused) LOAD(d, atZ); ADVANCE(strip_fromPitch, R4)
#define STORE_SUMS(row, a, unused) STORE(a, atR); ADVANCE(strip_pitch, R1)

#define EACH_PANEL \
	MOVD strip_shift(R0), R7;  \
	MOVD strip_b(R0), R8;      \
	MOVD strip_from(R0), R9;   \
	MOVD strip_sums(R0), R10;  \
	MOVD strip_tiles(R0), R11; \
panel:                         \
	MOVD R9, R4

#define EACH_TAP \
	MOVD R8, R2;                  \
	MOVD strip_runs(R0), R6;   \
	MOVD strip_segments(R0), R12; \
tap:

#define NEXT_TAP \
	ADD  $(const_stripRows*8), R6; \
	SUBS $1, R12;                  \
	BNE  tap;                      \
	MOVD R10, R1

#define END_PANEL \
	ADVANCE(strip_panelPitch, R8); \
	ADD  $64, R9;                  \
	ADD  $64, R10;                 \
	SUBS $1, R11;                  \
	BNE  panel;                    \
	RET

#define NEXT_PANEL ADD $64, R7; END_PANEL

#include "routines.h"

#define FOUR_ROWS(M) M(0, vA, R21); M(1, vB, R22); M(2, vC, R23); M(3, vD, R24)
#define SIX_ROWS(M) FOUR_ROWS(M); M(4, vE, R25); M(5, vF, R19)
#define FIND_ROW(row, sums, a) MOVD (row*8)(R6), a; ADD R7, a
#define STEP_ROW(row, sums, a) VLD1R.P 4(a), [V31.S4]; ACCUMULATE(sums, vG, vK)

#define MULTIPLY(name, number, ROWS) \
	ROUTINE(name, number);     \
	MOVD strip_ahead(R0), R13; \
	MOVD strip_pace(R0), R14;  \
	EACH_PANEL;                \
	ROWS(LOAD_SUMS);           \
	EACH_TAP;                  \
	ROWS(FIND_ROW);            \
	MOVD strip_run(R0), R5;    \
step:                          \
	LOAD_WEIGHTS(vG);          \
	ROWS(STEP_ROW);            \
	PRFM (R13), PLDL2KEEP;     \
	ADD  R14>>1, R13;          \
	SUBS $1, R5;               \
	BNE  step;                 \
	NEXT_TAP;                  \
	ROWS(STORE_SUMS);          \
	END_PANEL

MULTIPLY(multiply4<>, const_multiply4, FOUR_ROWS)
MULTIPLY(multiply6<>, const_multiply6, SIX_ROWS)

GLOBL ·neon(SB), RODATA, $(const_routineCount*8)

// func invoke(code uintptr, argument unsafe.Pointer)
TEXT ·invoke(SB), NOSPLIT|NOFRAME, $0-16
	MOVD code+0(FP), R1
	MOVD argument+8(FP), R0
	JMP  (R1)
