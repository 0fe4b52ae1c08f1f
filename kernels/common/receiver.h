/* The arithmetic of a simulated receiver: interference, changing gains and radiometer noise. */
#pragma once
#include "common/simulate.h"

#define WS_RED_OCTAVES 6

/* Of unit variance, and a random walk on times below 1. Each octave is four times faster than the last, and
 * half as strong. */
WS_SHARED float ws_red_noise(uint64_t seed, double time) {
    float sum = 0, size = 3.674f;
    for (int k = 0; k < WS_RED_OCTAVES; k++, time = 4 * time + 0.37, size *= 0.5f) {
        const uint64_t knot = (uint64_t)time;
        const float before = ws_uniform(ws_draw(seed, WS_DRAW_FADING, knot, k).word[0]),
                    after = ws_uniform(ws_draw(seed, WS_DRAW_FADING, knot + 1, k).word[0]);
        sum += size * (before - 0.5f + (after - before) * (float)(time - (double)knot));
    }
    return sum;
}

/* For how long a term has been on, `since` its start. Differences give a sample its share of a short pulse.
 */
WS_SHARED double ws_time_on(const ws_sky_term *term, double since) {
    since = WS_CLAMP(since, 0., term->length);
    if (term->decay > 0) return -term->decay * ws_exp((float)(-since / term->decay));
    if (!(term->period > 0)) return since;
    const double pulses = floor(since / term->period);
    return pulses * term->pulse + WS_MIN(since - pulses * term->period, term->pulse);
}

WS_SHARED float ws_term_at(const ws_sky_term *term, int64_t t, int c) {
    const double since = (double)t - term->start - term->lag * (c - term->first_channel);
    float value = term->level * (float)(ws_time_on(term, since + 1) - ws_time_on(term, since));
    if (value == 0) return 0;
    if (term->turn > 0) {
        const float off_axis = (float)(since / term->turn - rint(since / term->turn)) / term->beam;
        value *= fabsf(off_axis) < 6 ? ws_exp(-0.5f * off_axis * off_axis) : 0;
    }
    if (!(term->fading > 0)) return value;
    const uint64_t seed = term->spectrum.seed;
    const float red = ws_red_noise(seed, (double)t / term->fading);
    if (term->chance > 0) {
        const ws_random drawn = ws_draw(seed, WS_DRAW_FADING, (uint64_t)t, WS_RED_OCTAVES);
        return ws_uniform(drawn.word[0]) < term->chance * ws_exp(red - 0.5f) ? value : 0;
    }
    return value * (term->is_gain ? red : ws_exp(0.5f * red - 0.125f));
}

/* Whether a term has anything for the times [first, end). */
WS_SHARED int ws_term_reaches(const ws_sky_term *term, int64_t first, int64_t end) {
    const double sweep = term->lag * (term->end_channel - term->first_channel);
    return term->start + WS_MIN(sweep, 0.) < (double)end + 1 &&
           term->start + term->length + WS_MAX(sweep, 0.) > (double)first - 1;
}

WS_SHARED float ws_gain_of(float change) {
    return WS_MAX(1 + change, 0.f);
}

/* Of channel c, at time 4 * group and the next three. */
WS_SHARED ws_normals ws_receiver_normals(uint64_t seed, int64_t group, int c) {
    return ws_gaussians(ws_draw(seed, WS_DRAW_RADIOMETER, (uint64_t)group, (uint32_t)c));
}

/* The cube of a Gaussian is very nearly gamma-distributed (Wilson and Hilferty 1931). */
WS_SHARED float ws_detected(const ws_receiver_job *job, float power, float normal) {
    const float spread = job->noise_share * (1.f / 3), root = 1 - spread * spread + spread * normal;
    return job->zero + job->scale * power * WS_MAX(root * root * root, 0.f);
}
