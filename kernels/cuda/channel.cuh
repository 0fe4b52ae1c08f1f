/* Reads one channel of a window's raw spectra. */
#pragma once
#include "backend/block_kernels.h"
#include "common/shared.h"

constexpr int RUN = 16; /* spectra that a thread reads at once; they never straddle a cell */

/* The commonest layouts get loops with no decisions in them. */
enum Layout { PLAIN_BYTES, PLAIN_FLOATS, PACKED, ANY };

static __device__ __noinline__ float wide_sample(const uint8_t *at, ws_sample_format format) {
    if (format.nbits == 16) {
        uint16_t bits = format.high_first ? at[0] << 8 | at[1] : at[1] << 8 | at[0];
        return format.kind == WS_SAMPLE_SIGNED ? (float)(int16_t)bits : (float)bits;
    }
    uint32_t bits = *reinterpret_cast<const uint32_t *>(at);
    return __uint_as_float(format.high_first ? __byte_perm(bits, 0, 0x0123) : bits);
}

/* Reads one channel's total intensity. */
template <Layout layout> struct Channel {
    const ws_window &window;
    const uint8_t *bytes;
    size_t spectrum_bytes;
    int c, shift, mask, sign;

    __device__ Channel(const ws_window &of, int channel) : window(of), c(channel) {
        const ws_sample_format &format = window.raw.format;
        const int bit = c * format.nbits;
        bytes = window.raw.bytes + bit / 8;
        spectrum_bytes = (size_t)format.nproducts * format.product_bytes;
        shift = format.high_first ? 8 - format.nbits - bit % 8 : bit % 8;
        mask = (1 << min(format.nbits, 8)) - 1;
        sign = format.kind == WS_SAMPLE_SIGNED ? (mask + 1) / 2 : 0;
    }

    __device__ float stored(const uint8_t *at) const {
        if (layout == PLAIN_BYTES) return __ldg(at);
        if (layout == PLAIN_FLOATS) return __ldg(reinterpret_cast<const float *>(at));
        if (layout == ANY) return wide_sample(at, window.raw.format);
        return (float)((((__ldg(at) >> shift) & mask) ^ sign) - sign);
    }

    __device__ float one(int t) const {
        const ws_raw &raw = window.raw;
        const int row = t < window.count ? __ldg(raw.row + t) : WS_ROW_ABSENT, nchan = raw.format.nchan;
        if (row == WS_ROW_ABSENT) return NAN;
        float total = raw.format.scaled ? raw.offset[(size_t)row * nchan + c] : 0;
#pragma unroll 1
        for (int p = 0; p < raw.format.nproducts; p++) {
            float x = stored(bytes + t * spectrum_bytes + (size_t)p * raw.format.product_bytes);
            total +=
                raw.format.scaled ? x * raw.scale[((size_t)row * raw.format.nproducts + p) * nchan + c] : x;
        }
        return total;
    }

    /* The row that RUN spectra from t share, or WS_ROW_ABSENT. */
    __device__ int shared_row(int t) const {
        if (t + RUN > window.count) return WS_ROW_ABSENT;
        const int4 *rows = reinterpret_cast<const int4 *>(window.raw.row + t);
        int row = __ldg(window.raw.row + t), differs = 0;
#pragma unroll
        for (int i = 0; i < RUN / 4; i++) {
            int4 four = __ldg(rows + i);
            differs |= (four.x ^ row) | (four.y ^ row) | (four.z ^ row) | (four.w ^ row);
        }
        return differs ? WS_ROW_ABSENT : row;
    }

    __device__ void read(int t, float (&x)[RUN]) const {
        const ws_raw &raw = window.raw;
        const int row = shared_row(t), nchan = raw.format.nchan;
        if (row == WS_ROW_ABSENT) {
            float each[RUN];
#pragma unroll 1
            for (int i = 0; i < RUN; i++)
                each[i] = one(t + i);
#pragma unroll
            for (int i = 0; i < RUN; i++)
                x[i] = each[i];
            return;
        }
        const uint8_t *at = bytes + t * spectrum_bytes;
        if (layout == PLAIN_BYTES || layout == PLAIN_FLOATS) {
#pragma unroll
            for (int i = 0; i < RUN; i++)
                x[i] = stored(at + i * spectrum_bytes);
            return;
        }
        const float offset = raw.format.scaled ? raw.offset[(size_t)row * nchan + c] : 0;
#pragma unroll
        for (int i = 0; i < RUN; i++)
            x[i] = offset;
#pragma unroll 1
        for (int p = 0; p < raw.format.nproducts; p++, at += raw.format.product_bytes) {
            float scale =
                raw.format.scaled ? raw.scale[((size_t)row * raw.format.nproducts + p) * nchan + c] : 1;
#pragma unroll
            for (int i = 0; i < RUN; i++)
                x[i] += stored(at + i * spectrum_bytes) * scale;
        }
    }
};

inline Layout layout_of(const ws_window &window) {
    const ws_sample_format &format = window.raw.format;
    const bool plain = format.nproducts == 1 && !format.scaled;
    if (format.nbits > 8) return plain && format.nbits == 32 && !format.high_first ? PLAIN_FLOATS : ANY;
    return plain && format.nbits == 8 && format.kind == WS_SAMPLE_UNSIGNED ? PLAIN_BYTES : PACKED;
}

#define FOR_LAYOUT(kernel, window)                                                                           \
    (layout_of(window) == PLAIN_BYTES    ? kernel<PLAIN_BYTES>                                               \
     : layout_of(window) == PLAIN_FLOATS ? kernel<PLAIN_FLOATS>                                              \
     : layout_of(window) == PACKED       ? kernel<PACKED>                                                    \
                                         : kernel<ANY>)
