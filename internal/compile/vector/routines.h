// The routines, written once for every instruction set, whose file includes this one after it has
// defined the macros. Each of vA to vH is a block of 16 lanes, in as many registers as that takes.
// vK, which holds a constant, shares a register with vH, and a macro may change vG. A result comes first.
// The routines stand in the order of their numbers, as the assembler wants the entries of a table.

#define UNARY(name, number, OP) \
	ROUTINE(name, number); \
	EACH_BLOCK;            \
	OP(vA, vA);            \
	NEXT_BLOCK

#define BINARY(name, number, OP) \
	ROUTINE(name, number); \
	EACH_BLOCK;            \
	LOAD(vB, atY);         \
	OP(vA, vA, vB);        \
	NEXT_BLOCK

BINARY(addInt<>, const_addInt, ADDI)
BINARY(subInt<>, const_subInt, SUBI)
BINARY(mulInt<>, const_mulInt, MULI)
BINARY(andBits<>, const_andBits, ANDBITS)
BINARY(orBits<>, const_orBits, ORBITS)
BINARY(xorBits<>, const_xorBits, XORBITS)
BINARY(shiftLeft<>, const_shiftLeft, LEFT)
BINARY(shiftRight<>, const_shiftRight, RIGHT)
BINARY(shiftSigned<>, const_shiftSigned, SIGNEDRIGHT)
BINARY(lessInt<>, const_lessInt, LESSI)
BINARY(belowInt<>, const_belowInt, BELOWI)
BINARY(equalInt<>, const_equalInt, EQUALI)
BINARY(addFloat<>, const_addFloat, ADDF)
BINARY(subFloat<>, const_subFloat, SUBF)
BINARY(mulFloat<>, const_mulFloat, MULF)
BINARY(divFloat<>, const_divFloat, DIVF)
BINARY(lessFloat<>, const_lessFloat, LESSF)
BINARY(equalFloat<>, const_equalFloat, EQUALF)
UNARY(toFloat<>, const_toFloat, TOFLOAT)
UNARY(toInt<>, const_toInt, TOINT)
UNARY(root<>, const_root, ROOT)
UNARY(floor<>, const_floor, FLOOR)
UNARY(nearest<>, const_nearest, NEAREST)

ROUTINE(fma<>, const_fma)
	EACH_BLOCK
	LOAD(vB, atY)
	LOAD(vC, atZ)
	MULADD(vA, vB, vC)
	NEXT_BLOCK

ROUTINE(choose<>, const_choose)
	EACH_BLOCK
	LOAD(vB, atY)
	LOAD(vC, atZ)
	SELECT(vA, vB, vC)
	NEXT_BLOCK

#define TERM(sum, x, terms, n) CONSTANT(terms+4*n); MULADD(sum, x, vK)

#define POLYNOMIAL(sum, x, terms) \
	CONSTANT(terms+24);     \
	COPY(sum, vK);          \
	TERM(sum, x, terms, 5); \
	TERM(sum, x, terms, 4); \
	TERM(sum, x, terms, 3); \
	TERM(sum, x, terms, 2); \
	TERM(sum, x, terms, 1); \
	TERM(sum, x, terms, 0)

// REDUCED leaves a fraction in vC and an integer in vB, with exp(x) = vC × 2^vB. It changes x.
#define REDUCED(x) \
	CONSTANT(numbers_log2E);     \
	COPY(vB, vK);                \
	CONSTANT(numbers_rounder);   \
	MULADD(vB, x, vK);           \
	SUBF(vC, vB, vK);            \
	SUBI(vB, vB, vK);            \
	CONSTANT(numbers_minusLn2);   \
	ACCUMULATE(x, vC, vK);       \
	CONSTANT(numbers_minusLn2+4); \
	ACCUMULATE(x, vC, vK);       \
	POLYNOMIAL(vC, x, numbers_exp)

#define POWER(n) CONSTANT(numbers_one); TOEXPONENT(n); ADDI(n, n, vK)

ROUTINE(exp<>, const_exp)
	EACH_BLOCK
	CONSTANT(numbers_vanishes)
	LESSF(vD, vA, vK)
	CLEARWHERE(vA, vD)
	CONSTANT(numbers_overflows)
	ATMOST(vA, vK)
	REDUCED(vA)
	HALF(vA, vB)
	SUBI(vB, vB, vA)
	POWER(vA)
	POWER(vB)
	MULF(vA, vC, vA)
	MULF(vA, vA, vB)
	CLEARWHERE(vA, vD)
	NEXT_BLOCK

ROUTINE(erf<>, const_erf)
	EACH_BLOCK
	CONSTANT(numbers_sign)
	ANDBITS(vF, vA, vK)
	XORBITS(vA, vA, vF)
	CONSTANT(numbers_saturates)
	ATMOST(vA, vK)
	POLYNOMIAL(vD, vA, numbers_erfTail)
	MULF(vD, vD, vA)
	MULF(vB, vA, vA)
	POLYNOMIAL(vE, vB, numbers_erfNear)
	MULADD(vE, vA, vA)
	REDUCED(vD)
	POWER(vB)
	MULF(vC, vC, vB)
	SUBF(vC, vK, vC)
	LESSF(vA, vA, vK)
	SELECT(vA, vE, vC)
	XORBITS(vA, vA, vF)
	NEXT_BLOCK

ROUTINE(affine<>, const_affine)
	ARGUMENT(pass_low)
	COPY(vD, vK)
	ARGUMENT(pass_high)
	EACH_BLOCK
	LOAD(vB, atY)
	LOAD(vC, atZ)
	MULF(vA, vA, vB)
	ADDF(vA, vA, vC)
	ATLEAST(vA, vD)
	ATMOST(vA, vK)
	NEXT_BLOCK

#define SUM(total, x, spare) ADDF(total, total, x)

#define FOLD(name, number, OP) \
	ROUTINE(name, number); \
	EACH_ROW;              \
	LOAD(vA, atY);         \
	LOAD(vB, atLast);      \
	LOAD(vC, atZ);         \
	SELECT(vA, vB, vC);    \
	EACH_BUT_LAST;         \
	OP(vA, vB, vC);        \
	NEXT_BUT_LAST;         \
	SWAP8(vB, vA);         \
	OP(vA, vB, vC);        \
	SWAP4(vB, vA);         \
	OP(vA, vB, vC);        \
	SWAP2(vB, vA);         \
	OP(vA, vB, vC);        \
	SWAP1(vB, vA);         \
	OP(vA, vB, vC);        \
	NEXT_ROW

FOLD(foldSum<>, const_foldSum, SUM)
FOLD(foldMax<>, const_foldMax, LARGER)
FOLD(foldMin<>, const_foldMin, SMALLER)

#define SIX(M, x) M(0, vA, x); M(1, vB, x); M(2, vC, x); M(3, vD, x); M(4, vE, x); M(5, vF, x)
#define WEIGH(row, total, unused) FIND_TAP(row); ACCUMULATE_AT(total, vH, atTap)
#define COMBINE(row, total, OP) FIND_TAP(row); LOAD(vG, atTap); OP(total, vG, vH)

// SLIDE takes six rows through their taps, a panel at a time.
#define SLIDE(name, number, WEIGHTS, TAP, OP) \
	ROUTINE(name, number); \
	EACH_PANEL;            \
	SIX(LOAD_SUMS, 0);     \
	EACH_TAP;              \
	WEIGHTS(vH);           \
	SIX(TAP, OP);          \
	NEXT_TAP;              \
	SIX(STORE_SUMS, 0);    \
	NEXT_PANEL

#define UNWEIGHTED(unused)

SLIDE(slideProducts<>, const_slideProducts, LOAD_WEIGHTS, WEIGH, 0)
SLIDE(slideSum<>, const_slideSum, UNWEIGHTED, COMBINE, SUM)
SLIDE(slideMax<>, const_slideMax, UNWEIGHTED, COMBINE, LARGER)
