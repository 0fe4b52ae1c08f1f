/* Files named *_simd.c are compiled once for each instruction set, with WS_ISA set to its name. */
#pragma once

typedef enum { WS_ISA_PORTABLE, WS_ISA_AVX2, WS_ISA_AVX512 } ws_isa;

/* The best that this processor runs, or a lower one named by WHISTLER_ISA (portable, avx2, avx512). */
ws_isa ws_cpu_isa(void);
const char *ws_isa_name(ws_isa isa);

#define WS_JOIN_(a, b) a##_##b
#define WS_JOIN(a, b) WS_JOIN_(a, b)
#define WS_SIMD(name) WS_JOIN(name, WS_ISA)

/* Declares `name`'s variants, and picks one. */
#define WS_DECLARE_SIMD(type, name) extern type name##_portable, name##_avx2, name##_avx512
#ifdef __x86_64__
#define WS_PICK_ISA(isa, name)                                                                               \
    ((isa) == WS_ISA_AVX512 ? &name##_avx512 : (isa) == WS_ISA_AVX2 ? &name##_avx2 : &name##_portable)
#else
#define WS_PICK_ISA(isa, name) (&name##_portable)
#endif
