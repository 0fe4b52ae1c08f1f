/* Rayleigh's test at every frequency. Its usual exponential tail is far too cautious for a few sharp pulses,
 * so this is the saddle-point one. Independent trials are counted by Rice's formula, as in Baluev (2008,
 * MNRAS 385, 1279), and every octave is given the same share of the false alarms. */
#include "timing/arrivals.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>

#include "common/shared.h"
#include "core/cloned.h"

#define STEPS_A_TURN 8 /* of drift from the first pulse to the last */
#define GRID_LOSS 0.08 /* the most of a peak's height that those steps miss */
#define BLOCK_STEPS 1024
#define BLOCK_RATIO 1.1 /* of a block's frequencies, at most */
#define NEWTON_ROUNDS 4
#define MOST_LENGTH (1 - 1e-9)
#define LANES 8

/* Some pulses' phasors, and what one step of frequency multiplies them by. */
typedef struct {
    double re[LANES], im[LANES], step_re[LANES], step_im[LANES];
} phasors;

typedef struct {
    double *times_s; /* those that count, from their mean */
    phasors *groups;
    int count;
    double spread_s, log_range;
} pulses;

/* Pulses that come in bunches keep one phase at any long period, so each bunch counts once. */
static void choose(pulses *p, const double *times_s, int count, double freq_hz) {
    double mean_s = 0, squares = 0;
    p->count = 0;
    for (int i = 0; i < count; i++)
        if (!p->count || (times_s[i] - p->times_s[p->count - 1]) * freq_hz > 0.5)
            mean_s += p->times_s[p->count++] = times_s[i];
    mean_s /= p->count;
    for (int i = 0; i < p->count; i++)
        squares += pow(p->times_s[i] -= mean_s, 2);
    p->spread_s = sqrt(squares / p->count);
}

static double log_bessel_i0(double x) {
    if (x > 15) return x - log(2 * M_PI * x) / 2 + 1 / (8 * x);
    double sum = 1, term = 1;
    for (int k = 1; term > 1e-9 * sum; k++)
        sum += term *= x * x / (4.0 * k * k);
    return log(sum);
}

/* For a mean phasor of that length. `kappa` is the von Mises concentration that gives it, approximately. */
static double log_false_alarms(const pulses *p, double length, double freq_hz) {
    const double r = WS_CLAMP(length, 1e-6, MOST_LENGTH), slack = 1 - r * r;
    const double kappa = r * (2 - r * r) / slack, kappa_slope = (1 + slack + pow(r, 4)) / (slack * slack);
    const double log_tail = p->count * (log_bessel_i0(kappa) - kappa * r) + log(r * kappa_slope / kappa) / 2;
    const double peaks_per_hz = p->spread_s * sqrt(2 * M_PI * p->count * kappa * r);
    return log_tail + log(1 + peaks_per_hz * freq_hz * p->log_range);
}

/* Moves the frequency to the top of its peak, and returns the mean phasor's length there. */
static double climb(const pulses *p, double *freq_hz, double step_hz) {
    for (int round = 0;; round++) {
        double complex sum = 0, first = 0, second = 0;
        for (int i = 0; i < p->count; i++) {
            const double angle = 2 * M_PI * p->times_s[i];
            const double complex phasor = cexp(I * angle * *freq_hz);
            sum += phasor, first += I * angle * phasor, second -= angle * angle * phasor;
        }
        const double slope = creal(conj(sum) * first),
                     bend = -creal(conj(sum) * second + conj(first) * first);
        if (round == NEWTON_ROUNDS || !(bend > 0)) return cabs(sum) / p->count;
        *freq_hz += WS_CLAMP(slope / bend, -step_hz, step_hz);
    }
}

/* The length below which no peak can beat the best. */
static double length_to_beat(const pulses *p, double freq_hz, double best) {
    double low = 1 / sqrt(p->count), high = 1;
    for (int i = 0; i < 12; i++)
        *(log_false_alarms(p, (low + high) / 2, freq_hz) > best ? &low : &high) = (low + high) / 2;
    return low;
}

/* Takes a step, and returns the squared length of the sum before it. */
WS_CLONED static double advance(phasors *groups, int count) {
    double re[LANES] = {0}, im[LANES] = {0}, x = 0, y = 0;
    for (phasors *p = groups; p < groups + count; p++) {
#pragma omp simd
        for (int i = 0; i < LANES; i++) {
            const double a = p->re[i], b = p->im[i];
            re[i] += a, im[i] += b;
            p->re[i] = a * p->step_re[i] - b * p->step_im[i];
            p->im[i] = a * p->step_im[i] + b * p->step_re[i];
        }
    }
    for (int i = 0; i < LANES; i++)
        x += re[i], y += im[i];
    return x * x + y * y;
}

/* Tries `nsteps` frequencies from `from_hz`. Here `false_alarms` is a logarithm. */
static void scan_block(pulses *p, double from_hz, double step_hz, int nsteps, ws_arrival_peak *best) {
    const double least = pow((1 - GRID_LOSS) * length_to_beat(p, from_hz, best->false_alarms) * p->count, 2);
    const int ngroups = (p->count + LANES - 1) / LANES;
    p->groups[ngroups - 1] = (phasors){0};
    for (int i = 0; i < p->count; i++) {
        phasors *group = p->groups + i / LANES;
        const double angle = 2 * M_PI * p->times_s[i];
        sincos(angle * (from_hz - step_hz), group->im + i % LANES, group->re + i % LANES);
        sincos(angle * step_hz, group->step_im + i % LANES, group->step_re + i % LANES);
    }
    double before = 0, here = 0;
    for (int step = -1; step <= nsteps; step++) {
        const double next = advance(p->groups, ngroups);
        if (step > 0 && here >= least && here >= before && here > next) {
            double freq_hz = from_hz + (step - 1) * step_hz;
            const double length = climb(p, &freq_hz, step_hz), alarms = log_false_alarms(p, length, from_hz);
            if (freq_hz > 0 && alarms < best->false_alarms) *best = (ws_arrival_peak){freq_hz, alarms};
        }
        before = here, here = next;
    }
}

bool ws_arrivals_search(const double *times_s, int count, double low_hz, double high_hz, const ws_run *run,
                        ws_arrival_peak *peak, ws_error *err) {
    pulses p = {malloc(count * sizeof(double)), malloc((count / LANES + 1) * sizeof(phasors)),
                .log_range = log(high_hz / low_hz)};
    bool ok = (p.times_s && p.groups) || ws_fail_memory(err);
    const double step_hz = 1 / (STEPS_A_TURN * (times_s[count - 1] - times_s[0]));
    const int64_t total = (int64_t)((high_hz - low_hz) / step_hz) + 1;
    *peak = (ws_arrival_peak){NAN, INFINITY};
    for (int64_t done = 0; ok && done < total;) {
        const double from_hz = low_hz + (double)done * step_hz;
        const int nsteps =
            (int)fmin(fmin(BLOCK_STEPS, 1 + (BLOCK_RATIO - 1) * from_hz / step_hz), (double)(total - done));
        choose(&p, times_s, count, from_hz);
        if (p.count >= 3) scan_block(&p, from_hz, step_hz, nsteps, peak);
        done += nsteps;
        ok = !ws_run_interrupted(run) || ws_fail(err, "interrupted");
    }
    peak->false_alarms = exp(peak->false_alarms);
    free(p.times_s);
    free(p.groups);
    return ok;
}
