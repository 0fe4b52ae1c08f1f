#include "core/isa.h"

#include <stdlib.h>
#include <string.h>

const char *ws_isa_name(ws_isa isa) {
    static const char *const names[] = {"portable", "avx2", "avx512"};
    return names[isa];
}

ws_isa ws_cpu_isa(void) {
    ws_isa best = WS_ISA_PORTABLE;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) best = WS_ISA_AVX2;
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) best = WS_ISA_AVX512;
#endif
    const char *wanted = getenv("WHISTLER_ISA");
    for (ws_isa isa = WS_ISA_PORTABLE; wanted && isa < best; isa++)
        if (strcmp(wanted, ws_isa_name(isa)) == 0) return isa;
    return best;
}
