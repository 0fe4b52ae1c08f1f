/* The arithmetic of simulated noise and injected signals. */
#pragma once
#include "backend/simulate_kernels.h"
#include "common/random.h"

/* ---- Noise ---- */

/* Samples 4 * group and the next three. */
WS_SHARED ws_normals ws_noise_group(uint64_t seed, int64_t group) {
    return ws_gaussians(ws_draw(seed, WS_DRAW_NOISE, (uint64_t)group, 0));
}

WS_SHARED int32_t ws_noise_code(float value, int nbits) {
    const float rounded = value + 0.5f, top = (float)((1 << nbits) - 1);
    return (int32_t)WS_CLAMP(rounded, 0.f, top);
}

/* ---- Spectra ---- */

#define WS_BAND_SIGMAS 4 /* where a Gaussian spectrum is cut off */

/* The power of a smooth complex Gaussian field, which is exponentially distributed, as in strong scattering.
 * Its autocorrelation halves in 0.56 of the distance between independent values. */
WS_SHARED float ws_scintillation(uint64_t seed, double scintles) {
    const double place = 0.56 * scintles;
    const uint64_t knot = (uint64_t)(int64_t)floor(place);
    const ws_normals a = ws_gaussians(ws_draw(seed, WS_DRAW_SCINTLE, knot, 0)),
                     b = ws_gaussians(ws_draw(seed, WS_DRAW_SCINTLE, knot + 1, 0));
    const ws_angle mix = ws_turn(0.25f * (float)(place - floor(place)));
    const float re = mix.cosine * a.value[0] + mix.sine * b.value[0],
                im = mix.cosine * a.value[1] + mix.sine * b.value[1];
    return 0.5f * (re * re + im * im);
}

/* With its centre moved by `shift`. */
WS_SHARED float ws_spectrum_at(const ws_spectral_shape *shape, float place, float shift) {
    const float offset = place - shape->centre - shift;
    float value = 1;
    if (shape->sigma > 0) {
        const float z = offset / shape->sigma;
        value = fabsf(z) < WS_BAND_SIGMAS ? ws_exp(-0.5f * z * z) : 0;
    }
    if (shape->scintle > 0) value *= ws_scintillation(shape->seed, (double)place / shape->scintle);
    if (shape->ripple > 0) value *= ws_turn(offset / shape->ripple - rintf(offset / shape->ripple)).cosine;
    return value;
}

WS_SHARED float ws_area_in(const ws_emitter *emitter, const ws_sky_channel *channel, int component) {
    return emitter->area *
           ws_spectrum_at(&emitter->spectrum, channel->freq_mhz, (float)component * emitter->step_mhz);
}

/* ---- A pulse in one channel ---- */

#define WS_PULSE_SIGMAS 5 /* where a pulse is cut off */
#define WS_PULSE_TAILS 9

typedef struct {
    float sigma, tail;
} ws_pulse_shape;

/* The sweep within the channel and the length of a sample each add the variance of a boxcar. */
WS_SHARED ws_pulse_shape ws_shape_in(const ws_emitter *emitter, const ws_sky_channel *channel) {
    const float smear = emitter->smeared_dm * channel->smear, tail = emitter->tail * channel->scattering;
    const float sigma = sqrtf(emitter->sigma * emitter->sigma + smear * smear + 1.f / 12);
    const ws_pulse_shape shape = {sigma, tail > 1e-4f * sigma ? tail : 0};
    return shape;
}

WS_SHARED float ws_reach_before(ws_pulse_shape shape) {
    return WS_PULSE_SIGMAS * shape.sigma + 1;
}

WS_SHARED float ws_reach_after(ws_pulse_shape shape) {
    return ws_reach_before(shape) + WS_PULSE_TAILS * shape.tail;
}

/* Pulses this broad merge into a constant, which is left out. */
WS_SHARED int ws_washed_out(const ws_emitter *emitter, ws_pulse_shape shape) {
    return emitter->period > 0 && (shape.sigma > emitter->period || shape.tail > 8 * emitter->period);
}

WS_SHARED double ws_delay_in(const ws_emitter *emitter, const ws_sky_channel *channel) {
    return emitter->dm * channel->delay + emitter->drift * (channel->freq_mhz - emitter->middle_mhz);
}

/* exp(z^2) erfc(z) for z >= 0, from a least-squares fit that holds to a part in 1e6. */
WS_SHARED float ws_scaled_erfc(float z) {
    const float t = 1 / (1 + 0.5f * z), u = 2 * t - 1;
    const float high =
        -0.010701976f + u * (-0.003186186f + u * (0.0014097952f + u * (0.00035089526f - u * 0.00018027209f)));
    return t * (0.51079154f + u * (0.34358133f + u * (0.13972835f + u * (0.018206752f + u * high))));
}

/* These have unit area. */
WS_SHARED float ws_gaussian_at(ws_pulse_shape shape, float x) {
    const float inverse = 1 / shape.sigma, z = x * inverse;
    return 0.39894228f * inverse * ws_exp(-0.5f * z * z);
}

WS_SHARED float ws_scattered_at(ws_pulse_shape shape, float x) {
    const float ratio = shape.sigma / shape.tail, z = x / shape.sigma, edge = 0.70710678f * (ratio - z);
    const float rise = ws_exp(-0.5f * z * z) * ws_scaled_erfc(fabsf(edge));
    const float fall = 2 * ws_exp(ratio * (0.5f * ratio - z)) - rise;
    return 0.5f / shape.tail * (edge >= 0 ? rise : fall);
}

/* ---- The sum of the signals, over a run of one channel's samples ---- */

#ifdef __CUDACC__
#define WS_INJECT_RUN 32
#else
#define WS_INJECT_RUN 256
#endif

/* Only values in [from, to) have been set. */
typedef struct {
    int64_t first;
    int count, from, to;
} ws_touched;

WS_SHARED void ws_touch(ws_touched *run, float *sum, int from, int to) {
    if (run->from == run->to) run->from = run->to = from;
    for (int i = from; i < run->from; i++)
        sum[i] = 0;
    for (int i = run->to; i < to; i++)
        sum[i] = 0;
    run->from = WS_MIN(run->from, from);
    run->to = WS_MAX(run->to, to);
}

/* Offsets are taken from the centre's own sample, so they do not depend on where the run began. */
WS_SHARED void ws_add_pulse(ws_touched *run, float *sum, ws_pulse_shape shape, double centre, float area) {
    const double whole = floor(centre), start = (double)run->first - whole;
    const double earliest = -ceilf(ws_reach_before(shape)) - start,
                 end = ceilf(ws_reach_after(shape)) - start;
    if (end <= 0 || earliest >= run->count) return;
    const int from = (int)WS_MAX(earliest, 0.), to = (int)WS_MIN(end, (double)run->count),
              offset = (int)start;
    const float fraction = (float)(centre - whole);
    ws_touch(run, sum, from, to);
    if (shape.tail > 0)
        for (int i = from; i < to; i++)
            sum[i] += area * ws_scattered_at(shape, (float)(offset + i) - fraction);
    else
        for (int i = from; i < to; i++)
            sum[i] += area * ws_gaussian_at(shape, (float)(offset + i) - fraction);
}

/* By Lagrange's cubic through the nearest four. */
WS_SHARED double ws_lag_at(const ws_lags *lags, double time) {
    const double place = WS_CLAMP((time - lags->start) / lags->step, 0., (double)(lags->count - 1));
    const double knot = WS_CLAMP(floor(place), 1., (double)(lags->count - 3)), x = place - knot;
    const double *y = lags->values + (int64_t)knot;
    return y[0] + x * (x - 1) * ((y[2] - y[0]) * (x + 1) - (y[-1] - y[0]) * (x - 2)) / 6 -
           (y[1] - y[0]) * x * (x + 1) * (x - 2) / 2;
}

/* All of a train's lag but that of a constant acceleration. */
WS_SHARED double ws_higher_lag(const ws_emitter *emitter, double time) {
    const double since = time - emitter->middle;
    return emitter->jerk * since * since * since +
           (emitter->lags.count ? ws_lag_at(&emitter->lags, time) : 0);
}

WS_SHARED double ws_turns_at(const ws_emitter *emitter, double time) {
    const double since = time - emitter->middle;
    return (time - emitter->curve * since * since - ws_higher_lag(emitter, time) - emitter->time) /
           emitter->period;
}

/* Each round cuts the error by the source's speed over light's, which is under a tenth. */
WS_SHARED double ws_time_of_turn(const ws_emitter *emitter, double turn) {
    const double steady = emitter->time + turn * emitter->period - emitter->middle;
    double lag = ws_higher_lag(emitter, emitter->middle + steady);
    for (int round = 0;; round++) {
        const double since = steady + lag, last = lag;
        const double time = emitter->middle + 2 * since / (1 + sqrt(1 - 4 * emitter->curve * since));
        lag = ws_higher_lag(emitter, time);
        if (round == 20 || fabs(lag - last) < 1e-5) return time;
    }
}

WS_SHARED void ws_add_emitter(ws_touched *run, float *sum, const ws_emitter *emitter,
                              const ws_sky_channel *channel) {
    const double delay = ws_delay_in(emitter, channel), start = (double)run->first - delay;
    const int train = emitter->period > 0;
    if (!train &&
        (emitter->time < start - emitter->after || emitter->time > start + run->count + emitter->before))
        return;
    const ws_pulse_shape shape = ws_shape_in(emitter, channel);
    if (ws_washed_out(emitter, shape)) return;
    const double first = train ? ceil(ws_turns_at(emitter, start - ws_reach_after(shape) - 2)) : 0;
    const double last =
        train ? ws_turns_at(emitter, start + run->count + ws_reach_before(shape) + 2) : emitter->repeats;
    for (int64_t k = (int64_t)first; (double)k <= last; k++) {
        const double time =
            train ? ws_time_of_turn(emitter, (double)k) : emitter->time + (double)k * emitter->spacing;
        ws_add_pulse(run, sum, shape, delay + time,
                     train ? emitter->area : ws_area_in(emitter, channel, (int)k));
    }
}

/* ---- Adding it to stored samples ---- */

WS_SHARED uint32_t ws_swap_bytes(uint32_t word) {
    return word << 24 | (word & 0xff00) << 8 | (word >> 8 & 0xff00) | word >> 24;
}

WS_SHARED void ws_raise_float(const ws_sample_format *format, uint8_t *product, int c, float rise) {
    ws_float_bits value;
    uint32_t *stored = (uint32_t *)product + c;
    value.bits = (int32_t)(format->high_first ? ws_swap_bytes(*stored) : *stored);
    if (!ws_finite(value.real)) return;
    value.real += rise;
    *stored = format->high_first ? ws_swap_bytes((uint32_t)value.bits) : (uint32_t)value.bits;
}

/* Flipping the sign bit turns two's complement into offset binary. */
WS_SHARED void ws_raise_integer(const ws_sample_format *format, uint8_t *product, int c, int levels) {
    const int nbits = format->nbits, top = (1 << nbits) - 1;
    const int sign = format->kind == WS_SAMPLE_SIGNED ? (top + 1) / 2 : 0;
    uint8_t *at = product + c * nbits / 8;
    if (nbits == 16) {
        uint8_t *high = at + !format->high_first, *low = at + format->high_first;
        const int raised = ((*high << 8 | *low) ^ sign) + levels, code = WS_CLAMP(raised, 0, top) ^ sign;
        *high = (uint8_t)(code >> 8), *low = (uint8_t)code;
        return;
    }
    const int shift = format->high_first ? 8 - nbits - c * nbits % 8 : c * nbits % 8;
    const int raised = ((*at >> shift & top) ^ sign) + levels;
    *at = (uint8_t)((*at & ~(top << shift)) | (WS_CLAMP(raised, 0, top) ^ sign) << shift);
}

/* The levels to add to every sample, for their mean to rise by `rise` although some stop at the top. */
WS_SHARED float ws_allow_for_top(const float *room, float rise) {
    int k = 0;
    for (; room[k] > 0 && rise > room[k]; k++)
        rise -= room[k];
    return room[k] > 0 ? (float)k + rise / room[k] : (float)k;
}

/* The products of a spectrum share the rise equally. */
WS_SHARED void ws_raise_sample(const ws_inject_job *job, int t, int c, float rise, float dither) {
    const ws_sample_format *format = &job->raw.format;
    const int row = format->scaled ? job->raw.row[t] : 0;
    for (int p = 0; p < format->nproducts && row != WS_ROW_ABSENT; p++) {
        uint8_t *product =
            (uint8_t *)job->raw.bytes + ((size_t)t * format->nproducts + p) * format->product_bytes;
        float levels = rise;
        if (format->scaled)
            levels /= job->raw.scale[((size_t)row * format->nproducts + p) * format->nchan + c];
        if (!ws_finite(levels)) continue;
        if (format->kind == WS_SAMPLE_FLOAT) {
            ws_raise_float(format, product, c, levels);
            continue;
        }
        float size = WS_MIN(fabsf(levels), 65536.f);
        if (job->room && levels > 0) size = ws_allow_for_top(job->room + (size_t)c * WS_FEW_LEVELS, size);
        const int whole = (int)size + (size - (float)(int)size > dither);
        ws_raise_integer(format, product, c, levels > 0 ? whole : -whole);
    }
}

/* Up to WS_INJECT_RUN of the job's spectra from `start`. Channels that share a byte need one thread. */
WS_SHARED void ws_inject_run(const ws_inject_job *job, int start, int c) {
    if (!(job->sigmas[c] > 0)) return;
    float sum[WS_INJECT_RUN];
    ws_touched run = {job->first + start, WS_MIN(WS_INJECT_RUN, job->count - start), 0, 0};
    for (const ws_emitter *emitter = job->emitters; emitter < job->emitters + job->nemitters; emitter++)
        if (c >= emitter->first_channel && c < emitter->end_channel)
            ws_add_emitter(&run, sum, emitter, job->channels + c);
    const float each = job->sigmas[c] / (float)job->raw.format.nproducts;
    ws_random dither = {{0, 0, 0, 0}};
    int64_t drawn = -1;
    for (int i = run.from; i < run.to; i++) {
        const int64_t time = run.first + i;
        if (!(sum[i] > 0)) continue;
        if (time >> 2 != drawn && job->raw.format.kind != WS_SAMPLE_FLOAT)
            dither = ws_draw(job->seed, WS_DRAW_DITHER, (uint64_t)(drawn = time >> 2), (uint32_t)c);
        ws_raise_sample(job, start + i, c, sum[i] * each, ws_uniform(dither.word[time & 3]));
    }
}
