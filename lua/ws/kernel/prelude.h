/* What comes before every kernel, so that the same C means the same under NVRTC, which is C++. Revision 1:
 * raising that empties the cache after a change to NVRTC's options. */
#ifdef __CUDACC_RTC__
#define restrict __restrict__
#define _Bool bool
#define WS_INLINE static __forceinline__
#define WS_UNROLL _Pragma("unroll")
#define WS_NO_UNROLL _Pragma("unroll 1")
#define WS_STOP asm volatile("exit;" ::: "memory")
#define WS_BOUNDS __launch_bounds__(128)
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fffffff)
#define M_PI 3.14159265358979323846
#define M_E 2.7182818284590452354
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_SQRT2 1.41421356237309504880
#define FLT_EPSILON 0x1p-23f
#define FLT_MIN 0x1p-126f
#define FLT_MAX 0x1.fffffep127f
#define DBL_EPSILON 0x1p-52
#define DBL_MIN 0x1p-1022
#define DBL_MAX 0x1.fffffffffffffp1023
#define INT_MAX 0x7fffffff
#define INT_MIN (-INT_MAX - 1)
#define LONG_MAX 0x7fffffffffffffffL
#define LONG_MIN (-LONG_MAX - 1)
typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned uint32_t;
typedef long int64_t;
typedef unsigned long uint64_t;

/* As in <tgmath.h>: float only if every argument is, and otherwise double. */
template <class... T> struct ws_real { typedef double type; };
template <> struct ws_real<float> { typedef float type; };
template <> struct ws_real<float, float> { typedef float type; };
template <> struct ws_real<float, float, float> { typedef float type; };
#define WS_GENERIC(name)                                                                                     \
    template <class... T> WS_INLINE auto ws_##name(T... x) {                                                 \
        return name((typename ws_real<T...>::type)x...);                                                     \
    }

template <class A, class B> WS_INLINE auto ws_min(A a, B b) {
    return b < a ? b : a;
}
template <class A, class B> WS_INLINE auto ws_max(A a, B b) {
    return b > a ? b : a;
}
template <class A> WS_INLINE A ws_abs(A a) {
    return a < 0 ? -a : a;
}
#define min ws_min
#define max ws_max
#define abs ws_abs

WS_INLINE long atomic_add(long *counter, long amount) {
    return (long)atomicAdd((unsigned long long *)counter, (unsigned long long)amount);
}
#else
/* glibc declares its vector exp, log, sin and pow only under this name. */
#define __FAST_MATH__ 1
#include <math.h>
#undef __FAST_MATH__
#include <float.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <tgmath.h>
#undef I
#undef complex
int printf(const char *format, ...);

#define WS_INLINE static inline __attribute__((always_inline))
#define WS_UNROLL
#define WS_NO_UNROLL
#define WS_STOP (__atomic_thread_fence(__ATOMIC_SEQ_CST), __builtin_trap())
#define WS_PICK(a, b, beats)                                                                                 \
    ({                                                                                                       \
        __auto_type ws_pair = (struct { __typeof__((a) + (b)) first, second; }){a, b};                       \
        ws_pair.second beats ws_pair.first ? ws_pair.second : ws_pair.first;                                 \
    })
#define min(a, b) WS_PICK(a, b, <)
#define max(a, b) WS_PICK(a, b, >)
#define abs(a)                                                                                               \
    ({                                                                                                       \
        __auto_type ws_signed = (a);                                                                         \
        ws_signed < 0 ? -ws_signed : ws_signed;                                                              \
    })

WS_INLINE long atomic_add(long *counter, long amount) {
    return __atomic_fetch_add(counter, amount, __ATOMIC_RELAXED);
}
#endif

#define clamp(x, low, high) min(max(x, low), high)

typedef struct {
    float re, im;
} complex64;

typedef struct {
    double re, im;
} complex128;

typedef union {
    void *pointer;
    long integer;
    double real;
} ws_value;

/* An index out of bounds ends the work item. The first is kept, as src/backend/program.c reads it. */
WS_INLINE long ws_checked(long index, long length, int site, long *report) {
    if (index >= 0 && index < length) return index;
    if (atomic_add(report, 1) == 0) report[1] = site, report[2] = index, report[3] = length;
    WS_STOP;
    return 0;
}
