#include "periodic/pulse.h"

#include <string.h>

#include "common/shared.h"

#define WIDEST_DUTY 0.5
#define WIDTH_RATIO 1.5
#define LEAST_GAIN 0.04 /* of a template's harmonic */
#define STRONG_POWER 4  /* of a harmonic that is likely to be more than noise */
#define NEARLY_AS_GOOD 0.97
/* Shares of the S/N. Sampling alone makes a bright pulsar's turns differ, and a profile that fits a third or
 * less of its period best has two strong peaks. */
#define LEAST_OF_TWO 0.04
#define LEAST_OF_MORE 0.25
#define SECOND_CHANCE 4 /* of chi-squared: a second degree of freedom then adds few false alarms */
#define RECURRING_SNR 3 /* of the other turns together */

enum { MOST = WS_MOST_FOLDED_HARMONICS, POLISH_ROUNDS = 3 };

int ws_pulse_template(double duty, int most, float *amplitudes) {
    const double ratio = exp(-M_PI * M_PI / (4 * M_LN2) * duty * duty);
    double gain = ratio, step = ratio;
    int count = 0;
    do {
        amplitudes[count++] = (float)gain;
        step *= ratio * ratio, gain *= step;
    } while (count < most && gain > LEAST_GAIN);
    return count;
}

void ws_pulse_harmonics_in(const ws_fourier_fold *fold, const ws_pulse *pulse, int count,
                           float complex *values) {
    ws_aligner aligner;
    ws_harmonic_row row;
    ws_aligner_start(&aligner, fold, pulse->step, pulse->motion);
    for (int m = 0; m < count; m++)
        values[m] = ws_aligned_row(&aligner, &row);
}

/* The matched filter for a pulse, scaled so that noise gives a variance of 1. */
typedef struct {
    int count;
    float gains[MOST];
    double leak, harmonic;
    double lead; /* turns by which every harmonic is advanced; a quarter gives the slope */
} filter;

static void make_filter(filter *f, const ws_pulse *pulse, const ws_fourier_fold *fold,
                        const ws_trust *trust) {
    f->count = ws_pulse_template(pulse->duty, fold->unaliased / pulse->step, f->gains);
    double squares = 1e-20, moment = 1e-20, leak = 0;
    for (int m = 1; m <= f->count; m++) {
        const ws_trust own = trust ? trust[m * pulse->step - 1] : (ws_trust){1, 0};
        const double square = own.weight * f->gains[m - 1] * f->gains[m - 1];
        f->gains[m - 1] *= own.weight;
        squares += square, moment += square * m * m, leak += f->gains[m - 1] * own.leak;
    }
    const float scale = (float)sqrt(2 / squares);
    for (int m = 0; m < f->count; m++)
        f->gains[m] *= scale;
    f->leak = leak * scale, f->harmonic = sqrt(moment / squares), f->lead = 0;
}

static double filtered(const filter *f, const float complex *values, double phase) {
    const double c = cos(2 * M_PI * phase), s = sin(2 * M_PI * phase);
    double re = c, im = s, sum = 0;
    for (int m = 0; m < f->count; m++) {
        sum += f->gains[m] * (crealf(values[m]) * re - cimagf(values[m]) * im);
        const double next = re * c - im * s;
        im = re * s + im * c, re = next;
    }
    return sum - f->leak;
}

static double narrowest_duty(const ws_fourier_fold *fold, int step) {
    const int count = fold->unaliased / step;
    return count > 1 ? 0.3 / count : WIDEST_DUTY;
}

/* ---- The grid ---- */

static void try_phases(ws_pulse trial, const filter *f, const float complex *values, ws_pulse *best) {
    _Alignas(64) float complex in[4 * MOST], profile[4 * MOST];
    int length = 16, peak = 0;
    while (length < 3.5 * f->count)
        length *= 2;
    memset(in, 0, length * sizeof *in);
    for (int m = 1; m <= f->count; m++)
        in[m] = f->gains[m - 1] * values[m - 1];
    ws_small_inverse_fft(length, in, profile);
    for (int i = 1; i < length; i++)
        if (crealf(profile[i]) > crealf(profile[peak])) peak = i;
    const double top = crealf(profile[peak]), before = crealf(profile[(peak + length - 1) % length]),
                 after = crealf(profile[(peak + 1) % length]), bend = 2 * top - before - after;
    const double shift = bend > 0 ? (after - before) / (2 * bend) : 0;
    trial.snr = top + bend * shift * shift / 2 - f->leak;
    trial.phase = (peak + shift) / length, trial.harmonic = f->harmonic;
    if (trial.snr > best->snr) *best = trial;
}

static void try_widths(const ws_fourier_fold *fold, const ws_trust *trust, ws_pulse trial, ws_pulse *best) {
    float complex values[MOST];
    filter f;
    ws_pulse_harmonics_in(fold, &trial, fold->unaliased / trial.step, values);
    for (trial.duty = WIDEST_DUTY; trial.duty >= narrowest_duty(fold, trial.step);
         trial.duty /= WIDTH_RATIO) {
        make_filter(&f, &trial, fold, trust);
        try_phases(trial, &f, values, best);
    }
}

static ws_pulse best_at_step(const ws_fourier_fold *fold, const ws_trust *trust, int step) {
    const int steps = (int)fmin(ceil(fold->reach * fold->unaliased / 1.5), 3);
    ws_pulse best = {step, .duty = WIDEST_DUTY, .snr = -INFINITY, .harmonic = 1};
    for (int i = -steps; i <= steps; i++)
        try_widths(fold, trust,
                   (ws_pulse){step, .motion.drift = fold->start + i * fold->reach / (steps + 0.5)}, &best);
    if (fold->start) try_widths(fold, trust, (ws_pulse){.step = step}, &best);
    return best;
}

/* Those of the harmonics that are likely to be more than noise, and 0 for the rest. */
static void find_amplitudes(const ws_fourier_fold *fold, const ws_trust *trust, const ws_pulse *pulse,
                            float *amplitudes) {
    float complex values[MOST];
    ws_pulse_harmonics_in(fold, pulse, fold->unaliased, values);
    for (int k = 0; k < fold->unaliased; k++) {
        const float power = crealf(values[k] * conjf(values[k])) * (trust ? trust[k].weight : 1);
        amplitudes[k] = power > STRONG_POWER ? sqrtf(power - 1) : 0;
    }
}

/* If only every nth harmonic is strong, the frequency is n times higher. */
static int likeliest_step(const float *amplitudes, int count, double snr) {
    int best = 1;
    double most = 0;
    for (int step = 2; step <= count; step++) {
        double sum = 0;
        for (int m = 1; m * step <= count; m++) {
            sum += amplitudes[m * step - 1];
            if (sum * sum > most * m) most = sum * sum / m, best = step;
        }
    }
    return 2 * most > pow(0.7 * snr, 2) ? best : 1;
}

/* A few strong harmonics with no fundamental may be unrelated tones. Returns the strongest, or else 1. */
static int likeliest_tone(const float *amplitudes, int count, double snr) {
    int best = 1;
    for (int k = 2; k <= count; k++)
        if (amplitudes[k - 1] > amplitudes[best - 1]) best = k;
    return 3 * amplitudes[0] < amplitudes[best - 1] && M_SQRT2 * amplitudes[best - 1] > snr / 2 ? best : 1;
}

ws_pulse ws_pulse_find(const ws_fourier_fold *fold, const ws_trust *trust) {
    const ws_pulse own = best_at_step(fold, trust, 1);
    float amplitudes[MOST];
    amplitudes[0] = 0;
    find_amplitudes(fold, trust, &own, amplitudes);
    const int tone = fold->crowded ? likeliest_tone(amplitudes, fold->unaliased, own.snr) : 1;
    if (tone > 1) return best_at_step(fold, trust, tone);
    const int step = likeliest_step(amplitudes, fold->unaliased, own.snr);
    if (step == 1) return own;
    const ws_pulse faster = best_at_step(fold, trust, step);
    return faster.snr > NEARLY_AS_GOOD * own.snr ? faster : own;
}

/* ---- Polishing ---- */

typedef struct {
    const ws_fourier_fold *fold;
    const ws_trust *trust;
    ws_pulse *pulse;
    filter filter;
    float complex values[MOST];
    int count; /* of the values */
} climber;

static double snr_after_change(climber *c, const double *value) {
    if (value == &c->pulse->duty)
        make_filter(&c->filter, c->pulse, c->fold, c->trust);
    else if (value != &c->pulse->phase)
        ws_pulse_harmonics_in(c->fold, c->pulse, c->count, c->values);
    return filtered(&c->filter, c->values, c->pulse->phase);
}

/* Moves one of the pulse's values up to two steps uphill, by a parabola. */
static void climb(climber *c, double *value, double step, double low, double high) {
    const double start = *value, snr = c->pulse->snr;
    *value = start - step;
    const double before = snr_after_change(c, value);
    *value = start + step;
    const double after = snr_after_change(c, value), bend = 2 * snr - before - after;
    const double steps =
        bend > 0 ? WS_CLAMP((after - before) / (2 * bend), -2, 2) : copysign(1, after - before);
    *value = WS_CLAMP(start + steps * step, low, high);
    if ((c->pulse->snr = snr_after_change(c, value)) >= snr) return;
    *value = start;
    c->pulse->snr = snr_after_change(c, value);
}

void ws_pulse_polish(ws_pulse *pulse, const ws_fourier_fold *fold, const ws_trust *trust,
                     const ws_scope *scope) {
    climber c;
    const double narrowest = fmax(narrowest_duty(fold, pulse->step), pulse->duty / 2);
    c.fold = fold, c.trust = trust, c.pulse = pulse;
    c.count = ws_pulse_template(narrowest, fold->unaliased / pulse->step, c.filter.gains);
    make_filter(&c.filter, pulse, fold, trust);
    pulse->snr = snr_after_change(&c, &pulse->motion.drift);
    for (int round = 1; round <= POLISH_ROUNDS; round++) {
        const double turns = 0.1 / round / c.filter.harmonic;
        climb(&c, &pulse->motion.drift, 2 * turns / pulse->step, -INFINITY, INFINITY);
        if (scope && scope->accel_range_m_s2 > 0)
            climb(&c, &pulse->motion.curve, 6 * turns / pulse->step, -INFINITY, INFINITY);
        if (scope && scope->jerk_range_m_s3 > 0)
            climb(&c, &pulse->motion.cubic, 24 * turns / pulse->step, -INFINITY, INFINITY);
        climb(&c, &pulse->phase, turns / 2, -INFINITY, INFINITY);
        climb(&c, &pulse->duty, 0.2 / round * pulse->duty, narrowest, WIDEST_DUTY);
    }
    pulse->harmonic = c.filter.harmonic;
}

/* ---- Changes with time ---- */

/* The power spectrum of the filter's output through the sub-integrations, in which noise has a mean of 1 and
 * the first value is the S/N squared. Returns how many more are below half of the pulse's frequency. */
static int find_changes(const ws_pulse *pulse, const ws_fourier_fold *fold, const filter *f, float *powers) {
    _Alignas(64) float complex strengths[WS_SUBINTS] = {0}, spectrum[WS_SUBINTS];
    ws_aligner aligner;
    ws_harmonic_row row;
    ws_aligner_start(&aligner, fold, pulse->step, pulse->motion);
    for (int m = 1; m <= f->count; m++) {
        const double angle = 2 * M_PI * (m * pulse->phase + f->lead);
        const float c = (float)cos(angle), s = (float)sin(angle);
        ws_aligned_row(&aligner, &row);
        for (int t = 0; t < WS_SUBINTS; t++)
            strengths[t] += f->gains[m - 1] * (row.re[t] * c - row.im[t] * s);
    }
    ws_small_inverse_fft(WS_SUBINTS, strengths, spectrum);
    for (int i = 0; i < WS_SUBINTS / 2; i++)
        powers[i] = crealf(spectrum[i] * conjf(spectrum[i]));
    return (int)WS_CLAMP(fold->turns * pulse->step / 2, 1, WS_SUBINTS / 2.0 - 1);
}

double ws_pulse_flicker(const ws_pulse *pulse, const ws_fourier_fold *fold, const ws_trust *trust) {
    filter f;
    float powers[WS_SUBINTS / 2];
    make_filter(&f, pulse, fold, trust);
    const int count = find_changes(pulse, fold, &f, powers);
    const double level = ws_select(powers + 1, count, (count - 1) / 2) / M_LN2;
    return level > 1 + 6 / sqrt(count) ? sqrt(level - 1) : 0;
}

/* A filter's S/N over what its changes allow, or 0 if it is under `least`. */
static double steady_part(const ws_pulse *pulse, const ws_fourier_fold *fold, const filter *f, double least) {
    float powers[WS_SUBINTS / 2];
    const int count = find_changes(pulse, fold, f, powers);
    double variance = 0;
    for (int i = 1; i <= count; i++)
        variance += powers[i] / (count - 0.9);
    const double snr = sqrt((double)powers[0]) - f->leak;
    return snr > least ? snr / sqrt(fmax(variance, 1)) : 0;
}

double ws_pulse_inequality(const ws_fourier_fold *fold, const ws_trust *trust, int step, ws_motion motion) {
    if (fold->unaliased < step) return 0;
    ws_pulse mean = {step, .snr = -INFINITY};
    try_widths(fold, NULL, (ws_pulse){step, .motion = motion}, &mean);
    ws_pulse_polish(&mean, fold, NULL, NULL);
    ws_trust others[MOST];
    for (int k = 1; k <= fold->unaliased; k++)
        others[k - 1] = k % step ? trust ? trust[k - 1] : (ws_trust){1, 0} : (ws_trust){0, 0};
    ws_pulse one = {1, mean.motion, .duty = mean.duty / step}, best = {.snr = -INFINITY};
    float complex values[MOST];
    filter f;
    make_filter(&f, &one, fold, others);
    ws_pulse_harmonics_in(fold, &one, f.count, values);
    for (int turn = 0; turn < step; turn++) {
        one.phase = (mean.phase + turn) / step;
        if ((one.snr = filtered(&f, values, one.phase)) > best.snr) best = one;
    }
    const double least = (step == 2 ? LEAST_OF_TWO : LEAST_OF_MORE) * mean.snr;
    const double stronger = best.snr > 0 ? steady_part(&best, fold, &f, least) : 0;
    if (step > 2) return stronger;
    /* An interpulse is seldom exactly half a turn away. */
    for (int m = 1; m <= f.count; m++)
        f.gains[m - 1] *= (float)(m / f.harmonic);
    f.lead = 0.25;
    const double later = steady_part(&best, fold, &f, 2 * least);
    return fmax(stronger, sqrt(fmax(stronger * stronger + later * later - SECOND_CHANCE, 0)));
}

int ws_pulse_recurrence(const ws_pulse *pulse, const ws_fourier_fold *fold, const ws_trust *trust) {
    float complex values[MOST];
    filter f;
    make_filter(&f, pulse, fold, trust);
    ws_pulse_harmonics_in(fold, pulse, f.count, values);
    float parts[MOST];
    for (int m = 1; m <= f.count; m++)
        parts[m - 1] =
            f.gains[m - 1] * crealf(values[m - 1] * (float complex)cexp(2 * M_PI * I * m * pulse->phase));
    int best = 1;
    double most = 0;
    for (int n = 2; n * pulse->duty < 0.25 && n < f.count; n++) {
        double sum = 0;
        for (int m = n; m <= f.count; m += n)
            sum += parts[m - 1];
        const double others = (n * sum - pulse->snr) / sqrt(n - 1);
        if (others > fmax(most, RECURRING_SNR)) most = others, best = n;
    }
    return best;
}
