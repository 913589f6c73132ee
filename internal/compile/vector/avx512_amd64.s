//go:build !purego

#include "go_asm.h"
#include "textflag.h"
#include "shared_amd64.h"

#define TABLE ·avx512

// A block is one register.
#define LOW(low, high) low
#define vA(half) Z0
#define vB(half) Z1
#define vC(half) Z2
#define vD(half) Z3
#define vE(half) Z4
#define vF(half) Z5
#define vG(half) Z6
#define vH(half) Z7
#define vK(half) Z7

#define OP2(op, a, d) op a(LOW), d(LOW)
#define OP3(op, b, a, d) op b(LOW), a(LOW), d(LOW)
#define WITH(op, n, a, d) op n, a(LOW), d(LOW)

#define COMPARE(how, d, a, b) VCMPPS how, b(LOW), a(LOW), K1; VPMOVM2D K1, d(LOW)
#define LESSI(d, a, b) VPCMPGTD a(LOW), b(LOW), K1; VPMOVM2D K1, d(LOW)
#define EQUALI(d, a, b) VPCMPEQD a(LOW), b(LOW), K1; VPMOVM2D K1, d(LOW)
#define SELECT(d, a, b) VPTERNLOGD $0xca, b(LOW), a(LOW), d(LOW)
#define FLOOR(d, a) WITH(VRNDSCALEPS, $9, a, d)
#define NEAREST(d, a) WITH(VRNDSCALEPS, $8, a, d)
#define SWAP8(d, a) VSHUFF32X4 $0x4e, a(LOW), a(LOW), d(LOW)
#define SWAP4(d, a) WITH(VPERMPD, $0x4e, a, d)

#include "routines.h"

#define FACTOR Z28
#define ONE_PANEL(M, p, q, r, s) M(0, (SI), Z24, p)
#define TWO_PANELS(M, p, q, r, s) ONE_PANEL(M, p, q, r, s); M(64, (SI)(BX*1), Z25, q)
#define THREE_PANELS(M, p, q, r, s) TWO_PANELS(M, p, q, r, s); M(128, (SI)(BX*2), Z26, r)
#define FOUR_PANELS(M, p, q, r, s) THREE_PANELS(M, p, q, r, s); M(192, (SI)(R14*1), Z27, s)

#define FOUR_ROWS(M, WIDTH, k) \
	M(WIDTH, k, 0, R8, Z0, Z1, Z2, Z3);    \
	M(WIDTH, k, 1, R9, Z4, Z5, Z6, Z7);    \
	M(WIDTH, k, 2, R10, Z8, Z9, Z10, Z11); \
	M(WIDTH, k, 3, R11, Z12, Z13, Z14, Z15)

#define SIX_ROWS(M, WIDTH, k) \
	FOUR_ROWS(M, WIDTH, k);                  \
	M(WIDTH, k, 4, R12, Z16, Z17, Z18, Z19); \
	M(WIDTH, k, 5, R13, Z20, Z21, Z22, Z23)

MULTIPLY(multiply4x1<>, const_multiply4, FOUR_ROWS, ONE_PANEL, 1)
MULTIPLY(multiply4x2<>, (const_multiply4+1), FOUR_ROWS, TWO_PANELS, 2)
MULTIPLY(multiply4x3<>, (const_multiply4+2), FOUR_ROWS, THREE_PANELS, 3)
MULTIPLY(multiply4x4<>, (const_multiply4+3), FOUR_ROWS, FOUR_PANELS, 4)
MULTIPLY(multiply6x1<>, const_multiply6, SIX_ROWS, ONE_PANEL, 1)
MULTIPLY(multiply6x2<>, (const_multiply6+1), SIX_ROWS, TWO_PANELS, 2)
MULTIPLY(multiply6x3<>, (const_multiply6+2), SIX_ROWS, THREE_PANELS, 3)
MULTIPLY(multiply6x4<>, (const_multiply6+3), SIX_ROWS, FOUR_PANELS, 4)

GLOBL TABLE(SB), RODATA, $(const_routineCount*8)
