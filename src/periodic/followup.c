#include "periodic/followup.h"

#include "common/shared.h"
#include "periodic/significance.h"

#define LOG_SUMS_PENALTY 1.5 /* sums of powers get the smaller share of the false alarms */
#define LOG_POLISH_GAIN 5    /* the most that a faint pulse gains beyond the grid */
#define LEAST_INEQUALITY 2.5 /* sigma, for a longer period to be kept as a rival */
#define LEAST_TURNS 2
#define MOST_RATES 2.0 /* aliases are followed up to this many times the sampling rate */

enum { FEWEST_HARMONICS = 8, MOST_SUMMED = 32, MOST_RIVAL_MULTIPLE = 64 };

typedef struct {
    const ws_scope *scope;
    const ws_spectrum *spectrum;
    int series;
    ws_arc arc;
    ws_prospects *prospects;
    ws_error *err;
} context;

double ws_log_expected_of(const ws_scope *scope, const ws_fourier_fold *fold, const ws_pulse *pulse,
                          const ws_trust *trust, double variance) {
    const double freq_hz = ws_pulse_freq_hz(fold, pulse);
    double least = ws_log_expected_pulses(scope, freq_hz, pulse->harmonic, pulse->snr / sqrt(variance));
    float complex values[MOST_SUMMED];
    const int count = WS_MIN(fold->unaliased / pulse->step, MOST_SUMMED);
    ws_pulse_harmonics_in(fold, pulse, count, values);
    double sum = 0;
    for (int m = 1, summed = 0; m <= count; m++) {
        const ws_trust own = trust ? trust[m * pulse->step - 1] : (ws_trust){1, 0};
        if (own.weight > 0.5) sum += own.weight * pow(fmax(cabsf(values[m - 1]) - own.leak, 0), 2), summed++;
        if (summed < 2 || (m & (m - 1) && m < count)) continue;
        const double log_p = ws_log_powers_tail(summed, sum / variance);
        least = fmin(least, ws_log_expected_sums(scope, freq_hz, m, log_p) + LOG_SUMS_PENALTY);
    }
    return least;
}

static bool may_be_source(const context *c, const ws_prospect *p, double log_margin) {
    return ws_log_expected_of(c->scope, &p->fold, &p->pulse, NULL, 1) < c->scope->log_least + log_margin;
}

static int harmonics_allowed(const context *c, double freq_hz, double wanted) {
    const double most = fmin(ceil(MOST_RATES / c->spectrum->tsamp_s / freq_hz), WS_MOST_FOLDED_HARMONICS);
    return (int)fmin(fmax(wanted, FEWEST_HARMONICS), most);
}

static bool make(const context *c, ws_prospect *p) {
    if (!ws_fourier_fold_make(&p->fold, c->spectrum, c->series, c->arc, c->err)) return false;
    p->pulse = ws_pulse_find(&p->fold, NULL);
    return true;
}

static void polish(const context *c, ws_prospect *p) {
    ws_pulse_polish(&p->pulse, &p->fold, NULL, c->scope);
}

/* Whether the pulse is as narrow as the harmonics allow, or the upper half of them have power. */
static bool has_more_harmonics(const ws_prospect *p) {
    float complex values[WS_MOST_FOLDED_HARMONICS];
    const int count = p->fold.count / p->pulse.step, upper = count - count / 2;
    ws_pulse_harmonics_in(&p->fold, &p->pulse, count, values);
    double excess = 0;
    for (int m = count / 2; m < count; m++)
        excess += crealf(values[m] * conjf(values[m])) - 1;
    return excess > 3.5 * sqrt(upper) || (count * p->pulse.duty < 0.7 && p->fold.unaliased == p->fold.count);
}

static bool extend(const context *c, ws_prospect *p) {
    ws_fourier_fold *fold = &p->fold;
    for (int count; (count = harmonics_allowed(c, fold->freq_hz, 3 * fold->count)) > fold->count;) {
        if (!has_more_harmonics(p)) break;
        fold->freq_hz *= 1 + p->pulse.motion.drift / fold->turns;
        fold->start -= p->pulse.motion.drift, fold->count = count;
        if (!make(c, p)) return false;
        polish(c, p);
    }
    return true;
}

static bool keep(const context *c, const ws_prospect *p) {
    return WS_APPEND(c->prospects, *p) || ws_fail_memory(c->err);
}

/* An interpulse, red noise or a short sum can each make a harmonic stand out more than the fundamental.
 * `multiple` is how far the period has been lengthened already. */
static bool add_rivals(const context *c, const ws_fourier_fold *own, double freq_hz, double count,
                       int multiple, int least_factor) {
    static const int PRIMES[] = {2, 3, 5, 7, 11, 13};
    for (const int *n = PRIMES; n < PRIMES + sizeof PRIMES / sizeof *PRIMES; n++) {
        if (*n > 2 && *n < least_factor) continue;
        if (*n * multiple > MOST_RIVAL_MULTIPLE || freq_hz / *n * c->scope->span_s < LEAST_TURNS) break;
        ws_prospect rival = {
            .fold = {own->line, freq_hz / *n, .count = harmonics_allowed(c, freq_hz / *n, *n * count)}};
        if (rival.fold.count < *n * count / 4) break;
        rival.fold.reach = 1.0 / rival.fold.count;
        bool ok = ws_fourier_fold_make(&rival.fold, c->spectrum, c->series, c->arc, c->err);
        const bool differs =
            ok && ws_pulse_inequality(&rival.fold, NULL, *n, (ws_motion){0}) > LEAST_INEQUALITY;
        if (differs) {
            rival.pulse = ws_pulse_find(&rival.fold, NULL);
            polish(c, &rival);
            ok = extend(c, &rival) && keep(c, &rival);
        }
        if (!ok || !differs) free(rival.fold.rows);
        if (!ok || (differs &&
                    !add_rivals(c, own, freq_hz / *n, *n * count, *n * multiple, WS_MAX(*n, least_factor))))
            return false;
    }
    return true;
}

bool ws_follow_up(const ws_line *line, const ws_scope *scope, const ws_spectrum *spectrum, int series,
                  ws_arc arc, ws_prospects *prospects, ws_error *err) {
    const context c = {scope, spectrum, series, arc, prospects, err};
    ws_prospect p = {.fold = {*line, line->freq_hz, .reach = 1.5 * ws_line_sharpness(line)}};
    p.fold.count = harmonics_allowed(&c, line->freq_hz, 1 / ws_line_sharpness(line));
    p.fold.crowded = scope->crowded;
    bool ok = make(&c, &p), promising = ok && may_be_source(&c, &p, 2 * LOG_POLISH_GAIN);
    if (promising) {
        polish(&c, &p);
        ok = extend(&c, &p);
        promising = ok && may_be_source(&c, &p, LOG_POLISH_GAIN) && (ok = keep(&c, &p));
    }
    if (!promising) free(p.fold.rows);
    if (!promising || scope->crowded || !may_be_source(&c, &p, 0)) return ok;
    const double count = fmin(1 / p.pulse.duty, (double)p.fold.count / p.pulse.step);
    return add_rivals(&c, &p.fold, ws_pulse_freq_hz(&p.fold, &p.pulse), count, 1, 2);
}

void ws_prospects_free(ws_prospects *prospects) {
    for (size_t i = 0; i < prospects->count; i++)
        free(prospects->items[i].fold.rows);
    free(prospects->items);
    *prospects = (ws_prospects){0};
}
