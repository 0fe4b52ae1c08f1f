#include "timing/harmonics.h"

#include <string.h>

#include "common/shared.h"
#include "core/cloned.h"

#define FAINT_HARMONIC 1.2 /* k * duty, beyond which a Gaussian pulse has negligible power */

/* Each step doubles the ramp, so that none waits for the phasor before it. */
WS_CLONED static void make_ramp(double re, double im, int count, ws_phasor *ramp) {
    ramp[0] = (ws_phasor){1, 0};
    for (int done = 1; done < count; done *= 2) {
        const ws_phasor by = {(float)re, (float)im};
        const int more = WS_MIN(done, count - done);
#pragma omp simd
        for (int k = 0; k < more; k++) {
            const float x = ramp[k].re, y = ramp[k].im;
            ramp[done + k].re = x * by.re - y * by.im, ramp[done + k].im = x * by.im + y * by.re;
        }
        const double next = re * re - im * im;
        im = 2 * re * im, re = next;
    }
}

void ws_ramp(double turns, int count, ws_phasor *ramp) {
    const double angle = -2 * M_PI * (turns - rint(turns));
    if (count > 0) make_ramp(cos(angle), sin(angle), count, ramp);
}

WS_CLONED static void add_rotated(ws_phasor *restrict sum, const ws_phasor *x, const ws_phasor *ramp,
                                  int count) {
#pragma omp simd
    for (int k = 0; k < count; k++) {
        sum[k].re += x[k].re * ramp[k].re - x[k].im * ramp[k].im;
        sum[k].im += x[k].re * ramp[k].im + x[k].im * ramp[k].re;
    }
}

void ws_add_rotated(ws_phasor *sum, const ws_phasor *x, const ws_phasor *ramp, int count) {
    add_rotated(sum, x, ramp, count);
}

/* Real and imaginary products are kept apart until the end, so that vectors need one shuffle, not six. */
WS_CLONED static void sum_rotated(ws_phasor *restrict sum, const ws_phasor *x, const ws_phasor *ramps,
                                  int count, int nrows, size_t stride) {
    typedef float floats __attribute__((vector_size(32), aligned(4), may_alias));
    enum { LANES = 8, MOST = 128 };
    for (int done = 0; done < count; done += MOST * LANES / 2) {
        const int phasors = WS_MIN(count - done, MOST * LANES / 2), width = (2 * phasors + LANES - 1) / LANES;
        floats straight[MOST], crossed[MOST];
        memset(straight, 0, width * sizeof(floats)), memset(crossed, 0, width * sizeof(floats));
        for (size_t at = done; at < nrows * stride; at += stride)
            for (int i = 0; i < width; i++) {
                const floats a = ((const floats *)(x + at))[i], b = ((const floats *)(ramps + at))[i];
                straight[i] += a * b,
                    crossed[i] += a * (floats){b[1], b[0], b[3], b[2], b[5], b[4], b[7], b[6]};
            }
        const float *re = (const float *)straight, *im = (const float *)crossed;
        for (int k = 0; k < phasors; k++, re += 2, im += 2)
            sum[done + k] = (ws_phasor){re[0] - re[1], im[0] + im[1]};
    }
}

void ws_sum_rotated(ws_phasor *sum, const ws_phasor *x, const ws_phasor *ramps, int count, int nrows,
                    size_t stride) {
    sum_rotated(sum, x, ramps, count, nrows, stride);
}

bool ws_transform_open(ws_transform *transform, int nbin) {
    const int nharm = nbin / 2 + 1;
    *transform = (ws_transform){nbin, nharm, .profile = fftwf_malloc(nbin * sizeof(float)),
                                .harmonics = fftwf_malloc(2 * sizeof(ws_phasor) * nharm)}; /* and a ramp */
    if (!transform->profile || !transform->harmonics) return false;
    fftwf_complex *harmonics = (fftwf_complex *)transform->harmonics;
#pragma omp critical(fold_planner)
    {
        transform->forward = fftwf_plan_dft_r2c_1d(nbin, transform->profile, harmonics, FFTW_ESTIMATE);
        transform->backward = fftwf_plan_dft_c2r_1d(nbin, harmonics, transform->profile, FFTW_ESTIMATE);
    }
    return transform->forward && transform->backward;
}

void ws_transform_close(ws_transform *transform) {
#pragma omp critical(fold_planner)
    {
        fftwf_destroy_plan(transform->forward);
        fftwf_destroy_plan(transform->backward);
    }
    fftwf_free(transform->profile);
    fftwf_free(transform->harmonics);
}

double ws_pulse_harmonic(double duty, int k) {
    return k ? exp(-M_PI * M_PI / (4 * M_LN2) * duty * duty * k * k) : 0;
}

int ws_pulse_harmonics(double duty, int nbin) {
    return (int)fmin(FAINT_HARMONIC / duty + 1, (nbin + 1) >> 1);
}

static double from_middle(const ws_fold *fold, double time_s) {
    return (time_s - fold->times_s[0]) / (fold->times_s[fold->nsubint] - fold->times_s[0]) - 0.5;
}

double ws_offset_turns(const ws_fold *fold, const ws_offsets *offsets, double time_s) {
    const double x = from_middle(fold, time_s), *turns = offsets->turns;
    return turns[WS_FREQ] * x + turns[WS_FDOT] * (4 * x * x - 1.0 / 3) +
           turns[WS_FDDOT] * x * (20 * x * x - 3);
}

double ws_offset_hz(const ws_fold *fold, const ws_offsets *offsets, double time_s) {
    const double x = from_middle(fold, time_s), *turns = offsets->turns;
    return (turns[WS_FREQ] + turns[WS_FDOT] * 8 * x + turns[WS_FDDOT] * (60 * x * x - 3)) /
           (fold->times_s[fold->nsubint] - fold->times_s[0]);
}

double ws_sweep_basis(const ws_fold *fold, double delay_s) {
    const double span_s = fabs(fold->delays_s[fold->nband - 1] - fold->delays_s[0]);
    const double middle_s = (fold->delays_s[fold->nband / 2] + fold->delays_s[(fold->nband - 1) / 2]) / 2;
    return span_s > 0 ? (middle_s - delay_s) / span_s : 0;
}

double ws_subint_turns(const ws_fold *fold, const ws_offsets *offsets, int subint) {
    return ws_offset_turns(fold, offsets, ws_subint_middle_s(fold, subint));
}

double ws_sum_floats(const float *values, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += values[i];
    return sum;
}

WS_CLONED static float greatest(const float *values, int count) {
    float most = values[0];
#pragma omp simd reduction(max : most)
    for (int i = 0; i < count; i++)
        most = WS_MAX(most, values[i]);
    return most;
}

float ws_find_peak(const float *values, int count, double *place) {
    const float most = greatest(values, count);
    int top = 0;
    while (values[top] < most)
        top++;
    const float before = values[(top + count - 1) % count], after = values[(top + 1) % count];
    const float bend = 2 * values[top] - before - after, shift = bend > 0 ? (after - before) / (2 * bend) : 0;
    *place = (top + (double)shift) / count;
    return values[top] + (after - before) * shift / 4;
}

double ws_cell_weight(const ws_fold *fold, size_t cell) {
    return ws_sum_floats(fold->weights + cell * fold->nbin, fold->nbin);
}

/* A bin that no sample fell in is interpolated between its neighbours. */
static void even_out(const float *sums, const float *weights, int nbin, float *evened) {
    const float weight = (float)(ws_sum_floats(weights, nbin) / nbin);
    int last = -1;
    for (int bin = 0; bin < nbin; bin++) {
        evened[bin] = weights[bin] > 0 ? sums[bin] / weights[bin] * weight : 0;
        if (weights[bin] > 0) last = bin - nbin;
    }
    for (int bin = 0; bin < nbin; bin++) {
        if (!(weights[bin] > 0)) continue;
        const float before = evened[last < 0 ? last + nbin : last];
        for (int gap = last + 1; gap < bin; gap++)
            evened[gap < 0 ? gap + nbin : gap] =
                before + (evened[bin] - before) * (float)(gap - last) / (float)(bin - last);
        last = bin;
    }
}

void ws_add_cell(const ws_fold *fold, ws_transform *transform, ws_fold_values values, size_t cell,
                 const ws_offsets *offsets, double turns, ws_phasor *sum) {
    const int band = (int)(cell % fold->nband);
    const float *sums = fold->sums + cell * fold->nbin, *weights = fold->weights + cell * fold->nbin;
    if (values == WS_EVENED)
        even_out(sums, weights, fold->nbin, transform->profile);
    else
        memcpy(transform->profile, values == WS_SUMS ? sums : weights, fold->nbin * sizeof(float));
    fftwf_execute(transform->forward);
    const double time_s = ws_subint_middle_s(fold, (int)(cell / fold->nband));
    const double delay_s = (fold->dm - fold->aligned_dm) * fold->delays_s[band];
    turns += ws_subint_turns(fold, offsets, (int)(cell / fold->nband)) +
             offsets->turns[WS_SWEEP] * ws_sweep_basis(fold, fold->delays_s[band]) -
             delay_s * (ws_fold_phase(fold, time_s, 1) - delay_s / 2 * ws_fold_phase(fold, time_s, 2));
    ws_phasor *ramp = transform->harmonics + transform->nharm;
    ws_ramp(turns, transform->nharm, ramp);
    add_rotated(sum, transform->harmonics, ramp, transform->nharm);
}

void ws_to_profile(ws_transform *transform, const ws_phasor *harmonics, float *profile) {
    memcpy(transform->harmonics, harmonics, transform->nharm * sizeof *harmonics);
    fftwf_execute(transform->backward);
    for (int bin = 0; bin < transform->nbin; bin++)
        profile[bin] = transform->profile[bin] / (float)transform->nbin;
}
