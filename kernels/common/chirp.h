/* The arithmetic of coherent dedispersion (Hankins & Rickett 1975) and of detection. */
#pragma once
#include "backend/coherent_kernels.h"
#include "common/elementary.h"
#include "common/unpack.h"

/* exp(2 pi i turns) for |turns| <= 0.5. */
WS_SHARED ws_voltage ws_phasor(float turns) {
    const ws_angle angle = ws_turn(turns);
    const ws_voltage phasor = {angle.cosine, angle.sine};
    return phasor;
}

/* The filter at `bin` from a channel's centre. Its phase can reach 1e8 turns, so whole turns are dropped in
 * double precision. */
WS_SHARED ws_voltage ws_chirp(const ws_filter_job *job, const ws_subchannel *channel, int bin) {
    const double centre = channel->centre_mhz, offset = channel->sideband * job->bin_mhz * bin;
    const double turns =
        -1e6 * channel->sideband * job->constant_dm * offset * offset / (centre * centre * (centre + offset));
    const ws_voltage phasor = ws_phasor((float)(turns - rint(turns)));
    const ws_voltage scaled = {job->scale * phasor.re, job->scale * phasor.im};
    return scaled;
}

/* Where that bin lies in a row of the spectra. */
WS_SHARED int64_t ws_spectrum_index(const ws_filter_job *job, const ws_subchannel *channel, int bin) {
    const int64_t index = channel->centre_bin + bin;
    return channel->recorded * job->spectrum_length + (index < 0 ? index + job->spectrum_length : index);
}

WS_SHARED ws_voltage ws_times(ws_voltage a, ws_voltage b) {
    const ws_voltage product = {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
    return product;
}

WS_SHARED float ws_power(ws_voltage x) {
    return x.re * x.re + x.im * x.im;
}

/* Sums of |X|^2, |Y|^2 and conj(X) Y. */
typedef struct {
    float xx, yy, re, im;
} ws_coherency;

WS_SHARED void ws_add_coherency(ws_coherency *sums, ws_voltage x, ws_voltage y) {
    sums->xx += ws_power(x);
    sums->yy += ws_power(y);
    sums->re += x.re * y.re + x.im * y.im;
    sums->im += x.re * y.im - x.im * y.re;
}

/* As ws_stokes_mix. A lower sideband is the conjugate of the sky's signal. */
WS_SHARED void ws_store_stokes(const ws_collect_job *job, int64_t time, int c, ws_coherency sums) {
    float *out = job->out + time * 4 * job->nchan + c;
    const float mean = 1.f / (float)job->factor;
    const int64_t nchan = job->nchan;
    out[0] = (sums.xx + sums.yy) * mean;
    const float hand = job->swapped ? -mean : mean;
    out[(job->circular ? 3 : 1) * nchan] = (sums.xx - sums.yy) * hand;
    out[(job->circular ? 1 : 2) * nchan] = 2 * sums.re * mean;
    out[(job->circular ? 2 : 3) * nchan] = 2 * sums.im * hand * (float)job->channels[c].sideband;
}

/* The first sample of a block's `bin`, in one polarisation of one channel. */
WS_SHARED const ws_voltage *ws_bin_samples(const ws_collect_job *job, int block, int pol, int c, int bin) {
    const int64_t row = ((int64_t)block * job->npol + pol) * job->nchan + c;
    return (const ws_voltage *)job->series + row * job->length + job->lead + (int64_t)bin * job->factor;
}
