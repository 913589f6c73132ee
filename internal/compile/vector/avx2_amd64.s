//go:build !purego

#include "go_asm.h"
#include "textflag.h"
#include "shared_amd64.h"

#define TABLE ·avx2

// A block is two registers, of which LOW and HIGH each pick one.
#define LOW(low, high) low
#define HIGH(low, high) high
#define vA(half) half(Y0, Y1)
#define vB(half) half(Y2, Y3)
#define vC(half) half(Y4, Y5)
#define vD(half) half(Y6, Y7)
#define vE(half) half(Y8, Y9)
#define vF(half) half(Y10, Y11)
#define vG(half) half(Y12, Y13)
#define vH(half) half(Y14, Y15)
#define vK(half) half(Y15, Y15)

#define OP2(op, a, d) op a(LOW), d(LOW); op a(HIGH), d(HIGH)
#define OP3(op, b, a, d) op b(LOW), a(LOW), d(LOW); op b(HIGH), a(HIGH), d(HIGH)
#define WITH(op, n, a, d) op n, a(LOW), d(LOW); op n, a(HIGH), d(HIGH)

#define COMPARE(how, d, a, b) VCMPPS how, b(LOW), a(LOW), d(LOW); VCMPPS how, b(HIGH), a(HIGH), d(HIGH)
#define LESSI(d, a, b) OP3(VPCMPGTD, a, b, d)
#define EQUALI(d, a, b) OP3(VPCMPEQD, a, b, d)
#define SELECT(d, a, b) VBLENDVPS d(LOW), a(LOW), b(LOW), d(LOW); VBLENDVPS d(HIGH), a(HIGH), b(HIGH), d(HIGH)
#define FLOOR(d, a) WITH(VROUNDPS, $9, a, d)
#define NEAREST(d, a) WITH(VROUNDPS, $8, a, d)
#define SWAP8(d, a) VMOVAPS a(HIGH), d(LOW); VMOVAPS a(LOW), d(HIGH)
#define SWAP4(d, a) WITH(VPERMPD, $0x4e, a, d)

#include "routines.h"

#define FACTOR Y14
#define ONE_PANEL(M, p, q, r, s) M(0, (SI), Y12, p); M(32, 32(SI), Y13, q)

#define FOUR_ROWS(M, WIDTH, k) \
	M(WIDTH, k, 0, R8, Y0, Y1, 0, 0);  \
	M(WIDTH, k, 1, R9, Y2, Y3, 0, 0);  \
	M(WIDTH, k, 2, R10, Y4, Y5, 0, 0); \
	M(WIDTH, k, 3, R11, Y6, Y7, 0, 0)

#define SIX_ROWS(M, WIDTH, k) \
	FOUR_ROWS(M, WIDTH, k);            \
	M(WIDTH, k, 4, R12, Y8, Y9, 0, 0); \
	M(WIDTH, k, 5, R13, Y10, Y11, 0, 0)

MULTIPLY(multiply4<>, const_multiply4, FOUR_ROWS, ONE_PANEL, 1)
MULTIPLY(multiply6<>, const_multiply6, SIX_ROWS, ONE_PANEL, 1)

GLOBL TABLE(SB), RODATA, $(const_routineCount*8)

// func invoke(code uintptr, argument unsafe.Pointer)
TEXT ·invoke(SB), NOSPLIT, $0-16
	MOVQ code+0(FP), AX
	MOVQ argument+8(FP), DI
	JMP  AX
