#include "single_pulse/events.h"

#define ECHO_PARTS 4

/* The mean of exp(-x^2) between two points. */
static double mean_gaussian(double one, double other) {
    if (fabs(one - other) < 0.1) return exp(-(one + other) * (one + other) / 4);
    return (erf(one) - erf(other)) / (M_2_SQRTPI * (one - other));
}

/* How far apart the two tracks are at the edges of sub-bands [first, end), in `unit`s. False if it is too far
 * for one pulse to show in the other's filter. */
static bool tracks_meet(const ws_sweep *sweep, const ws_event *source, const ws_event *probe, int first,
                        int end, double unit, double apart[2]) {
    double edges[2];
    ws_sweep_range(sweep, first, end, edges, edges + 1);
    for (int i = 0; i < 2; i++)
        apart[i] = (probe->time - source->time + (probe->dm - source->dm) * edges[i]) / unit;
    return apart[0] * apart[1] < 0 || WS_MIN(fabs(apart[0]), fabs(apart[1])) < 3.5;
}

/* However steeply the tracks cross, they can share a whole channel. */
static double share_of_part(const ws_sweep *sweep, int nsub, const double apart[2]) {
    const double closest = apart[0] * apart[1] < 0 ? 0 : WS_MIN(fabs(apart[0]), fabs(apart[1]));
    return fmax(mean_gaussian(apart[0], apart[1]),
                exp(-closest * closest) * sweep->nsub / sweep->nchan / nsub);
}

/* Each channel adds the overlap of two Gaussians, as far apart as the two tracks are there. */
double ws_echo(const ws_sweep *sweep, const ws_event *source, const ws_response *spectrum,
               const ws_event *probe) {
    const int first = spectrum ? probe->first_sub : WS_MAX(source->first_sub, probe->first_sub),
              count = (spectrum ? probe->end_sub : WS_MIN(source->end_sub, probe->end_sub)) - first;
    const double own = source->fwhm, filter = probe->fwhm, together = own * own + filter * filter;
    const double unit = sqrt(together / (4 * M_LN2));
    double apart[2], signal = 0, variance = 0;
    if (count <= 0 || !tracks_meet(sweep, source, probe, first, first + count, unit, apart)) return 0;
    const int parts = spectrum && fabs(apart[0] - apart[1]) > 1 ? count : ECHO_PARTS;
    for (int part = 0; part < parts; part++) {
        const int from = first + count * part / parts, to = first + count * (part + 1) / parts;
        double there = spectrum ? 0 : (to - from) * source->snr / sqrt(source->end_sub - source->first_sub);
        for (int sub = from; spectrum && sub < to; sub++)
            there += spectrum[sub].signal, variance += spectrum[sub].variance;
        if (from < to && tracks_meet(sweep, source, probe, from, to, unit, apart))
            signal += there * share_of_part(sweep, to - from, apart);
    }
    if (!spectrum) variance = probe->end_sub - probe->first_sub;
    return signal > 0 && variance > 0 ? signal * sqrt(2 * own * filter / (together * variance)) : 0;
}

double ws_spread(const ws_sweep *sweep, const ws_event *source, const ws_event *probe) {
    const int first = WS_MAX(source->first_sub, probe->first_sub),
              end = WS_MIN(source->end_sub, probe->end_sub);
    double least = 0, most = 0;
    if (first < end) ws_sweep_range(sweep, first, end, &least, &most);
    return fabs(probe->dm - source->dm) * (most - least);
}

int ws_brightest_first(const void *a, const void *b) {
    const ws_event *x = a, *y = b;
    if (x->snr != y->snr) return WS_ORDER(y->snr, x->snr);
    if (x->time != y->time) return WS_ORDER(x->time, y->time);
    if (x->dm != y->dm) return WS_ORDER(x->dm, y->dm);
    if (x->fwhm != y->fwhm) return WS_ORDER(x->fwhm, y->fwhm);
    return WS_ORDER(x->first_sub << 16 | x->end_sub << 8 | x->level,
                    y->first_sub << 16 | y->end_sub << 8 | y->level);
}
