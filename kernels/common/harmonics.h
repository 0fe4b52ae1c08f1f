/* Fourier powers as bytes, and the sums of their harmonics. */
#pragma once
#include <stdbool.h>
#include <string.h>

#include "backend/fourier_kernels.h"
#include "common/shared.h"

/* A byte counts thirds of the noise's mean power up to 128, and eighths of an octave from there. */
#define WS_POWER_ONE 3
#define WS_LINEAR_POWERS 128
#define WS_BITS_OF_128 0x43000000
#define WS_BITS_OF_1 0x3f800000

WS_SHARED int32_t ws_bits(float x) {
    int32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

WS_SHARED float ws_from_bits(int32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

WS_SHARED int ws_encode_power(float thirds) {
    const int high = WS_LINEAR_POWERS + ((ws_bits(thirds) - WS_BITS_OF_128 + (1 << 19)) >> 20);
    const int low = (int)(WS_MIN(thirds, (float)WS_LINEAR_POWERS) + 0.5f);
    return thirds < WS_LINEAR_POWERS ? low : WS_MIN(high, UINT8_MAX);
}

WS_SHARED uint32_t ws_decode_power(int code) {
    const int above = code - WS_LINEAR_POWERS;
    return above < 0 ? (uint32_t)code : (uint32_t)(WS_LINEAR_POWERS + above % 8 * 16) << above / 8;
}

/* Trials run 0, 1, -1, 2, -2..., so that ties go to the least acceleration. */
WS_SHARED int ws_trial_steps(int trial) {
    return trial % 2 ? (trial + 1) / 2 : -trial / 2;
}

/* u^3, less the straight line that fits it best over a span about 0. As a Legendre polynomial, it leaves the
 * frequency that is found for a line where it was, whatever the jerk that is tried. */
#define WS_CUBIC_SLOPE 0.15

WS_SHARED double ws_cubic(double u, double span) {
    return u * (u * u - WS_CUBIC_SLOPE * span * span);
}

/* The phase that a trial adds to a sub-band, in turns, is u (linear + u (square + u cube)). */
typedef struct {
    float linear, square, cube;
} ws_chirp_terms;

WS_SHARED ws_chirp_terms ws_trial_chirp(const ws_powers_job *job, int trial, int band) {
    const int t = job->powers.first_trial + trial;
    const float bin = ((float)band + 0.5f) * (float)job->subbands.step;
    const float cube = (float)ws_trial_steps(t / job->naccels) * job->wobble * bin / 6;
    const ws_chirp_terms terms = {-4 * (float)WS_CUBIC_SLOPE * job->middle * job->middle * cube,
                                  (float)ws_trial_steps(t % job->naccels) * job->drift * bin / 2, cube};
    return terms;
}

/* The place nearest to n / WS_CELL of `place`. */
WS_SHARED int32_t ws_part_of(int32_t place, int n) {
    return place / WS_CELL * n + (place % WS_CELL * n + WS_CELL / 2) / WS_CELL;
}

WS_SHARED const uint8_t *ws_powers_row(const ws_powers *powers, int series, int trial) {
    return powers->values + ((int64_t)series * powers->ntrials + trial) * powers->stride;
}

/* What a plain sum of bytes must reach before it is ranked. */
WS_SHARED uint32_t ws_screen(const ws_harmonics_job *job, int stage) {
    return WS_MIN(job->least_sum[stage], UINT8_MAX);
}

/* A key that orders sums by power, then trial, then place; or 0. A line that is found by itself, and has only
 * noise beside it, is not found again in every sum that it falls in. */
WS_SHARED uint32_t ws_rank_sum(const ws_harmonics_job *job, const uint8_t *row, int trial, int stage,
                               int32_t place) {
    if (place < job->first_place[stage] || place >= job->end_place) return 0;
    uint32_t sum = 0, strongest = 0;
    for (int n = WS_CELL >> stage; n <= WS_CELL; n += WS_CELL >> stage) {
        const uint32_t power = ws_decode_power(row[ws_part_of(place, n)]);
        sum += power, strongest = WS_MAX(strongest, power);
    }
    const float others = (float)((1 << stage) - 1);
    const bool alone = (float)(sum - strongest) < WS_POWER_ONE * (others + 2.5f * sqrtf(others) + 1);
    if (sum < job->least_sum[stage] || (stage && alone && strongest >= job->least_sum[0])) return 0;
    return (uint32_t)(ws_bits((float)sum) - WS_BITS_OF_1) >> 14 << 18 |
           (uint32_t)(WS_MOST_FINE_TRIALS - job->powers.first_trial - trial) << 5 |
           (WS_CELL - 1 - place % WS_CELL);
}

/* The cells that have places to sum. */
WS_SHARED int ws_cells_summed(const ws_harmonics_job *job) {
    return (job->end_place + WS_CELL - 1) / WS_CELL;
}

/* Whether one of the job's trials set this entry of `best`. */
WS_SHARED bool ws_find_hit(const ws_harmonics_job *job, int64_t entry, ws_hit *hit) {
    const uint32_t key = job->best[entry];
    const int trial = WS_MOST_FINE_TRIALS - (int)(key >> 5 & WS_MOST_FINE_TRIALS);
    if (!key || trial < job->powers.first_trial) return false;
    hit->place = (int32_t)(entry % job->ncells * WS_CELL + WS_CELL - 1 - key % WS_CELL);
    hit->stage = (uint8_t)(entry / job->ncells % job->nstages);
    hit->series = (uint8_t)(entry / job->ncells / job->nstages);
    hit->trial = (uint16_t)trial;
    const uint8_t *row = ws_powers_row(&job->powers, hit->series, trial - job->powers.first_trial);
    for (int k = 1; k <= WS_MOST_HARMONICS; k++)
        hit->powers[k - 1] =
            k <= 1 << hit->stage ? row[ws_part_of(hit->place, k * WS_CELL >> hit->stage)] : 0;
    return true;
}

WS_SHARED int64_t ws_comb_start(double bin, int multiple, int width) {
    return llround(multiple * bin) - width / 2;
}

/* Copies every `stride`th bin, from the `first`, of those about one of the comb's multiples. */
WS_SHARED void ws_copy_tooth(const ws_comb_job *job, int tooth, int first, int stride) {
    const ws_comb comb = job->comb;
    const int64_t from = ws_comb_start(comb.bin, comb.first + tooth, comb.width) % job->length + job->length;
    float *out = job->bins + 2L * tooth * comb.width;
    for (int64_t j = first, at = from + first; j < comb.width; j += stride, at += stride) {
        while (at >= job->length)
            at -= job->length;
        const bool mirrored = 2 * at > job->length;
        const float *in = job->spectrum + 2 * (mirrored ? job->length - at : at);
        out[2 * j] = in[0], out[2 * j + 1] = mirrored ? -in[1] : in[1];
    }
}
