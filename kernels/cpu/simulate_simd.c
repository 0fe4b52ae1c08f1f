#include <endian.h>
#include <string.h>

#include "common/receiver.h"
#include "cpu/kernels.h"

enum { TILE = 1024 }; /* samples */

static void draw_tile(const ws_noise_job *job, int64_t first, float *restrict values) {
    const uint64_t seed = job->seed;
    const float mean = job->mean, sigma = job->sigma;
    for (int group = 0; group < TILE / 4; group++) {
        const ws_normals normals = ws_noise_group(seed, first / 4 + group);
        WS_UNROLL
        for (int i = 0; i < 4; i++)
            values[4 * group + i] = mean + sigma * normals.value[i];
    }
}

WS_SHARED void pack_tile(const float *restrict values, int nbits, uint8_t *restrict bytes) {
    for (int byte = 0; byte < TILE * nbits / 8; byte++) {
        int packed = 0;
        WS_UNROLL
        for (int i = 0; i < 8 / nbits; i++)
            packed |= ws_noise_code(values[byte * (8 / nbits) + i], nbits) << i * nbits;
        bytes[byte] = (uint8_t)packed;
    }
}

static const void *encode_tile(const float *restrict values, int nbits, uint16_t *restrict codes) {
    switch (nbits) {
    case 1: pack_tile(values, 1, (uint8_t *)codes); return codes;
    case 2: pack_tile(values, 2, (uint8_t *)codes); return codes;
    case 4: pack_tile(values, 4, (uint8_t *)codes); return codes;
    case 8: pack_tile(values, 8, (uint8_t *)codes); return codes;
    case 16:
        for (int i = 0; i < TILE; i++)
            codes[i] = htole16((uint16_t)ws_noise_code(values[i], 16));
        return codes;
    default: return values;
    }
}

static void noise(ws_device *device, ws_queue queue, const ws_noise_job *job) {
    const int64_t end = job->first + job->count;
#pragma omp parallel for num_threads(device->threads) schedule(dynamic, 64) if (job->count > 64 * TILE)
    for (int64_t tile = job->first / TILE * TILE; tile < end; tile += TILE) {
        float values[TILE];
        uint16_t codes[TILE];
        const int64_t from = WS_MAX(tile, job->first), to = WS_MIN(tile + TILE, end);
        draw_tile(job, tile, values);
        const uint8_t *encoded = encode_tile(values, job->nbits, codes);
        memcpy(job->bytes + (from - job->first) * job->nbits / 8, encoded + (from - tile) * job->nbits / 8,
               (to - from) * job->nbits / 8);
    }
}

enum { TIMES = 64, CHANNELS = 256 };

/* The part of a job from time `first`, a multiple of 4, and from channel `low`. */
typedef struct {
    int64_t first;
    int low, width;
    float power[TIMES][CHANNELS], gain[TIMES][CHANNELS];
} patch;

static void add_term(patch *p, const ws_sky_term *term) {
    const int from = WS_MAX(term->first_channel - p->low, 0),
              to = WS_MIN(term->end_channel - p->low, p->width);
    if (from >= to || !ws_term_reaches(term, p->first, p->first + TIMES)) return;
    float spectrum[CHANNELS], values[CHANNELS];
    for (int c = from; c < to; c++)
        spectrum[c] = ws_spectrum_at(&term->spectrum, (float)(p->low + c), 0);
    for (int t = 0; t < TIMES; t++) {
        const float level = ws_term_at(term, p->first + t, 0);
        if (term->lag != 0)
            for (int c = from; c < to; c++)
                values[c] = ws_term_at(term, p->first + t, p->low + c) * spectrum[c];
        else if (level != 0)
            for (int c = from; c < to; c++)
                values[c] = level * spectrum[c];
        else
            continue;
        if (term->is_gain)
            for (int c = from; c < to; c++)
                p->gain[t][c] *= ws_gain_of(values[c]);
        else
            for (int c = from; c < to; c++)
                p->power[t][c] += values[c];
    }
}

static void receive_patch(const ws_receiver_job job, patch *restrict p) {
    const int width = p->width;
    for (int t = 0; t < TIMES; t++)
        for (int c = 0; c < width; c++)
            p->power[t][c] = p->gain[t][c] = 1;
    for (int i = 0; i < job.nterms; i++)
        add_term(p, job.terms + i);
    for (int t = 0; t < TIMES; t += 4)
        for (int c = 0; c < width; c++) {
            const ws_normals normals = ws_receiver_normals(job.seed, (p->first + t) / 4, p->low + c);
            WS_UNROLL
            for (int i = 0; i < 4; i++)
                p->power[t + i][c] =
                    ws_detected(&job, p->power[t + i][c] * p->gain[t + i][c], normals.value[i]);
        }
    for (int64_t t = WS_MAX(p->first, job.first); t < WS_MIN(p->first + TIMES, job.first + job.count); t++) {
        const float *values = p->power[t - p->first];
        uint8_t *restrict bytes = job.bytes + ((t - job.first) * job.nchan + p->low) * (job.nbits / 8);
        if (job.nbits == 32)
            memcpy(bytes, values, width * sizeof *values);
        else
            for (int c = 0; c < width; c++)
                bytes[c] = (uint8_t)ws_noise_code(values[c], 8);
    }
}

static void receive(ws_device *device, ws_queue queue, const ws_receiver_job *job) {
#pragma omp parallel for num_threads(device->threads) schedule(dynamic)
    for (int64_t first = job->first / 4 * 4; first < job->first + job->count; first += TIMES) {
        patch p;
        for (p.first = first, p.low = 0; p.low < job->nchan; p.low += CHANNELS) {
            p.width = WS_MIN(CHANNELS, job->nchan - p.low);
            receive_patch(*job, &p);
        }
    }
}

static void inject(ws_device *device, ws_queue queue, const ws_inject_job *job) {
#pragma omp parallel for num_threads(device->threads) schedule(dynamic)
    for (int start = 0; start < job->count; start += WS_INJECT_RUN) {
        const ws_inject_job own = *job; /* which stores to bytes cannot change */
        for (int c = 0; c < own.raw.format.nchan; c++)
            ws_inject_run(&own, start, c);
    }
}

const ws_simulate_kernels WS_SIMD(ws_cpu_simulate_kernels) = {
    .noise = noise, .receive = receive, .inject = inject};
