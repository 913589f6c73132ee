//go:build !purego

#include "textflag.h"

DATA firstLanes<>+0(SB)/8, $0x0706050403020100
GLOBL firstLanes<>(SB), RODATA, $8

// func countLanes(r []uint32, first, step uint32)
TEXT ·countLanes(SB), NOSPLIT, $0-32
	MOVQ         r_base+0(FP), DI
	MOVQ         r_len+8(FP), CX
	MOVL         first+24(FP), AX
	MOVL         step+28(FP), BX
	VMOVD        AX, X0
	VMOVD        BX, X1
	VPBROADCASTD X0, Y0
	VPBROADCASTD X1, Y1
	VPMOVZXBD    firstLanes<>(SB), Y2
	VPMULLD      Y1, Y2, Y2
	VPADDD       Y2, Y0, Y0
	VPSLLD       $3, Y1, Y1
	VPSUBD       Y1, Y0, Y0
	XORQ         AX, AX

next:
	VPADDD  Y1, Y0, Y0
	VMOVDQU Y0, (DI)(AX*4)
	ADDQ    $8, AX
	CMPQ    AX, CX
	JLT     next
	VZEROUPPER
	RET

// func gatherWords(r, data, places, live []uint32) bool
TEXT ·gatherWords(SB), NOSPLIT, $0-97
	MOVQ         r_base+0(FP), DI
	MOVQ         r_len+8(FP), CX
	MOVQ         data_base+24(FP), SI
	MOVQ         data_len+32(FP), R8
	MOVQ         places_base+48(FP), BX
	MOVQ         live_base+72(FP), DX
	MOVQ         $0x80000000, AX          // the instruction takes a place as signed
	CMPQ         R8, AX
	CMOVQHI      AX, R8
	VMOVD        R8, X4
	VPBROADCASTD X4, Y4
	MOVB         $0, ret+96(FP)
	XORQ         AX, AX

next:
	VMOVDQU    (BX)(AX*4), Y1
	VMOVDQU    (DX)(AX*4), Y2
	VPMAXUD    Y4, Y1, Y3
	VPCMPEQD   Y1, Y3, Y3
	VPTEST     Y2, Y3
	JNE        outside
	VPXOR      Y0, Y0, Y0
	VPGATHERDD Y2, (SI)(Y1*4), Y0
	VMOVDQU    Y0, (DI)(AX*4)
	ADDQ       $8, AX
	CMPQ       AX, CX
	JLT        next
	MOVB       $1, ret+96(FP)

outside:
	VZEROUPPER
	RET
