/* Jobs for `estimate_noise` and `search`, in which each band of each trial has a ring to itself. */
#pragma once
#include "conformance.h"

enum {
    TILES = 3,
    BINS = TILES * WS_SEARCH_STRIDE + WS_PEAK_CELL,
    NOISE_TILES = 7,
    LIVE_CELLS = 64,
    BAND_CHANNELS = 8
};

/* The job holds host pointers, to the same arrays as the rest. */
typedef struct {
    ws_search_job job;
    uint8_t *arena;
    size_t arena_bytes;
    ws_trial *trials;
    ws_link (*links)[WS_BANDS];
    ws_noise_probe *probes;
    int32_t (*live)[WS_BANDS];
    int64_t first_bin;
} scene;

/* Flat rows, with every channel live and every noise ratio 1. Trials take turns among the probes. */
static inline scene new_scene(int ntrials, int nprobes, int64_t first_tile) {
    static const int bands[][2] = {{0, 16}, {15, 1}, {4, 4}, {0, 16}, {9, 7}};
    scene s = {.trials = host_array(ntrials, sizeof *s.trials),
               .links = host_array(ntrials, sizeof *s.links),
               .probes = host_array(nprobes, sizeof *s.probes),
               .live = host_array(LIVE_CELLS, sizeof *s.live),
               .first_bin = first_tile * WS_SEARCH_STRIDE};
    for (int i = 0; i < ntrials; i++) {
        const int *own = bands[i % COUNT(bands)];
        s.trials[i] =
            (ws_trial){(float)i / 4, (float)(i % 50), (int16_t)own[0], (int16_t)own[1], i % nprobes};
        for (int b = 0; b < own[1]; b++)
            s.links[i][b] =
                (ws_link){add_ring(&s.arena_bytes, 3 + b % 2), 16 * below(3 * WS_TILE / 16) + (i + b) % 16};
    }
    s.arena = memset(host_array(s.arena_bytes, 1), WS_BYTE_ZERO, s.arena_bytes);
    s.job = (ws_search_job){.ntrials = ntrials,
                            .nprobes = nprobes,
                            .noise = host_array((size_t)NOISE_TILES * nprobes, sizeof(ws_noise)),
                            .noise_tiles = NOISE_TILES,
                            .earliest_tile = first_tile,
                            .first_tile = first_tile,
                            .ntiles = TILES,
                            .live_mask = LIVE_CELLS - 1,
                            .cell_shift = 9,
                            .level = 2,
                            .band_least_live = 2,
                            .channel_variance = (WS_BYTE_SIGMA * WS_BYTE_SIGMA + 1 / 12.0f) / BAND_CHANNELS,
                            .floor_snr = 7,
                            .pass = 3,
                            .capacity = 8192};
    for (int i = 0; i < nprobes; i++)
        s.probes[i] = (ws_noise_probe){i, nprobes, WS_PROBE_ROWS, 1, WS_PROBE_ROWS};
    for (int i = 0; i < NOISE_TILES * nprobes; i++)
        s.job.noise[i] = (ws_noise){{1, 1, 1}};
    for (int b = 0; b < WS_BANDS; b++) {
        s.job.band_delay[b] = (float)b / 4;
        for (int cell = 0; cell < LIVE_CELLS; cell++)
            s.live[cell][b] = BAND_CHANNELS;
    }
    return s;
}

/* Bins count from the first tile's start. */
static inline void add_to_bin(scene *s, int trial, int band, int bin, double amount) {
    const ws_link link = s->links[trial][band];
    const int64_t there = s->first_bin + bin - link.lag;
    set_bin(s->arena, link.ring, there,
            (int)saturated(rint(s->arena[ring_index(link.ring, there)] + amount)));
}

/* Adds noise, in units of WS_BYTE_SIGMA, that keeps each value for `held` bins. */
static inline void add_noise(scene *s, int trial, double sigma, int held) {
    static double pool[1 << 16];
    if (pool[0] == 0) {
        const uint64_t seed = suite.seed;
        suite.seed = 1;
        for (int i = 0; i < COUNT(pool); i++)
            pool[i] = gaussian();
        suite.seed = seed;
    }
    for (int band = 0; band < s->trials[trial].nbands; band++)
        for (int bin = 0; bin < BINS; bin += held) {
            const double value = WS_BYTE_SIGMA * sigma * pool[below(COUNT(pool))];
            for (int i = 0; i < held; i++)
                add_to_bin(s, trial, band, bin + i, value);
        }
}

static inline ws_noise *noise_of(const scene *s, ws_noise *ring, int64_t tile, int probe) {
    return ring + tile % NOISE_TILES * s->job.nprobes + probe;
}

static inline ws_search_job job_on_device(const scene *s) {
    ws_search_job job = s->job;
    job.arena = to_device(s->arena, s->arena_bytes);
    job.trials = to_device(s->trials, job.ntrials * sizeof *s->trials);
    job.links = to_device(s->links, job.ntrials * sizeof *s->links);
    job.probes = to_device(s->probes, job.nprobes * sizeof *s->probes);
    job.noise = to_device(job.noise, sizeof *job.noise * NOISE_TILES * job.nprobes);
    job.live = to_device(s->live, LIVE_CELLS * sizeof *s->live);
    job.peaks = to_device(NULL, job.capacity * sizeof *job.peaks);
    job.npeaks = to_device(&(uint32_t){0}, sizeof *job.npeaks);
    return job;
}
