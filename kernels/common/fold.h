/* The arithmetic of backend/fold_kernels.h. */
#pragma once
#include "backend/fold_kernels.h"
#include "common/statistics.h"

WS_SHARED int ws_tally_width(const ws_tallies *tallies) {
    return WS_MIN(tallies->nchan, WS_FOLD_STRIP);
}

/* Sums are laid out as [strip][row][channel in the strip]. */
WS_SHARED size_t ws_tally_place(const ws_tallies *tallies, int row, int c) {
    return ((size_t)(c / WS_FOLD_STRIP) * tallies->nrows + row) * ws_tally_width(tallies) + c % WS_FOLD_STRIP;
}

/* Where a sub-band of one fold starts among the gathered bins. */
WS_SHARED size_t ws_band_place(ws_fold_rows rows, int nband, int band) {
    return (size_t)rows.first_row * nband + (size_t)band * rows.nbin;
}

WS_SHARED int ws_phase_bin(uint32_t phase, int nbin) {
    return (int)((uint64_t)phase * (uint32_t)nbin >> 32);
}

/* The zero-DM signal to take off spectrum t; NAN if that is blank. */
WS_SHARED float ws_fold_common(const ws_tally_job *job, int t) {
    const float common = job->scaling.common[t];
    return job->polarised ? common - common : common;
}

/* A sample in WS_FIXED_ONE units, or 0 if it is absent. `own` is in sigma, before `common` comes off. */
WS_SHARED int32_t ws_fold_sample(float own, float common, float dropout, float limit, int *present) {
    const float sigmas = own - common;
    *present = (own >= dropout) & ws_finite(sigmas);
    float x = *present ? sigmas : 0;
    x = x > -limit ? x : -limit;
    return ws_round((x < limit ? x : limit) * WS_FIXED_ONE);
}

/* From 0 to nbin - 1. */
WS_SHARED int ws_channel_shift(double rate, double delay, int nbin) {
    const int shift = (int)((int64_t)rint(rate * delay) % nbin);
    return shift < 0 ? shift + nbin : shift;
}
