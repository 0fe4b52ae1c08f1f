/* The fold with the highest S/N is a source, and claims the harmonics that it was measured to have. The
 * others are fitted again without what those can leak into them, at their own DMs and accelerations, and so
 * on. A wrong multiple or fraction of a period has less S/N than the period, and nothing once that is
 * claimed; a faint pulsar that shares some harmonics with a bright one keeps the rest. */
#include "periodic/sift.h"

#include "common/shared.h"
#include "periodic/claims.h"
#include "periodic/grid.h"
#include "periodic/ranking.h"
#include "periodic/significance.h"

/* For two turns to differ; more, which real pulsars seldom need, take one sigma more. A slight difference may
 * come from a fainter source, so it is judged once all are known. */
#define UNEQUAL_SIGMA 3.2 /* about 1 in 500 pulsars would have its period doubled */
#define SURELY_UNEQUAL_SIGMA 5.5
#define USUAL_SNR 25

#define TONE_DUTY 0.3 /* the changes of a wider source stay near its own frequency */
#define RIVAL_SHARE 0.7
#define RIVAL_FLICKERS 2.2
#define FEW_TURNS 16 /* too few to show flicker */

#define LEAST_CLAIMED 0.2 /* amplitude */
#define MOST_OF_ECHO 0.7  /* of its S/N, that is not in its parent's harmonics */
#define SAME_TURNS 0.25   /* over the series, between two frequencies */
#define CLEAR_POWER 9
#define WANDERING_SKIRT 1.0
#define ORBIT_SHIFT 3e-4 /* of a frequency: an orbit smears one source's lines this far */
#define BURST_MARGIN 1.7 /* times the flicker: the S/N of three bursts that happen to be in step */

enum { MOST = WS_MOST_FOLDED_HARMONICS, SKIRT_HARMONICS = 5, MOST_UNSTEADY = 256, MOST_PEAKS = 5 };

/* A source whose strength or frequency changes, so that it has power between its harmonics. */
typedef struct {
    int source;
    double flicker;
    bool wanders;
} unsteady;

typedef struct {
    const ws_scope *scope;
    ws_periodic_sources *sources;
    ws_claims claims;
    unsteady unsteady[MOST_UNSTEADY];
    int nunsteady;
    /* Of the fold in hand: */
    const ws_fourier_fold *fold;
    ws_trust trust[MOST];
    int owners[MOST]; /* the source that leaks most into each harmonic, or -1 */
    ws_pulse pulse;
} sieve;

static double accel_of(const sieve *s, const ws_pulse *pulse) {
    return s->fold->line.accel_m_s2 -
           2 * pulse->motion.curve / ws_drift_bins(1, s->fold->freq_hz, s->scope->span_s);
}

static double jerk_of(const sieve *s, const ws_pulse *pulse) {
    return s->fold->line.jerk_m_s3 -
           6 * pulse->motion.cubic / ws_wobble_bins(1, s->fold->freq_hz, s->scope->span_s);
}

static ws_motion motion_of(const sieve *s, const ws_periodic_source *source, double drift) {
    const ws_line *line = &s->fold->line;
    const double freq_hz = s->fold->freq_hz, span_s = s->scope->span_s;
    return (ws_motion){drift, ws_drift_bins(line->accel_m_s2 - source->accel_m_s2, freq_hz, span_s) / 2,
                       ws_wobble_bins(line->jerk_m_s3 - source->jerk_m_s3, freq_hz, span_s) / 6};
}

/* ---- What is left of a fold ---- */

/* Returns whether any claim reaches it. */
static bool find_trust(sieve *s, const ws_pulse *pulse) {
    const double freq_hz = ws_pulse_freq_hz(s->fold, pulse) / pulse->step, accel_m_s2 = accel_of(s, pulse);
    bool any = false;
    for (int k = 1; k <= s->fold->unaliased; k++) {
        const ws_leak leak =
            ws_leak_into(&s->claims, ws_harmonic_of(s->scope, &s->fold->line, freq_hz, accel_m_s2, k), 0);
        const float variance = 1 + leak.sidelobe * leak.sidelobe + leak.direct * leak.direct / 16;
        s->trust[k - 1] = (ws_trust){leak.taken ? 0 : 1 / variance, leak.direct};
        s->owners[k - 1] = leak.source;
        any |= leak.taken || leak.direct > 0 || variance > 1.05;
    }
    return any;
}

/* A fit can move toward a claim, so the trust is taken again where it ends. */
static ws_pulse fit_rest(sieve *s, const ws_prospect *prospect) {
    s->fold = &prospect->fold;
    if (!find_trust(s, &prospect->pulse)) return prospect->pulse;
    ws_pulse pulse = ws_pulse_find(s->fold, s->trust);
    ws_pulse_polish(&pulse, s->fold, s->trust, s->scope);
    ws_trust before[MOST];
    for (int k = 0; k < s->fold->unaliased; k++)
        before[k] = s->trust[k];
    find_trust(s, &pulse);
    for (int k = 0; k < s->fold->unaliased; k++)
        s->trust[k] =
            (ws_trust){fminf(before[k].weight, s->trust[k].weight), fmaxf(before[k].leak, s->trust[k].leak)};
    ws_pulse_polish(&pulse, s->fold, s->trust, s->scope);
    return pulse;
}

/* A few strong pulses can give a multiple of the period more S/N than the period. It stands only if its turns
 * differ by more than their flicker. */
static void hasten(sieve *s) {
    if (s->pulse.step > 1 || s->pulse.duty > TONE_DUTY) return;
    if (s->fold->turns > FEW_TURNS && !ws_pulse_flicker(&s->pulse, s->fold, s->trust)) return;
    const int n = ws_pulse_recurrence(&s->pulse, s->fold, s->trust);
    if (n == 1 || ws_pulse_inequality(s->fold, s->trust, n, s->pulse.motion) > UNEQUAL_SIGMA + (n > 2))
        return;
    s->pulse.step = n, s->pulse.phase *= n, s->pulse.duty *= n;
    ws_pulse_polish(&s->pulse, s->fold, s->trust, s->scope);
}

static double log_expected(const sieve *s, const ws_pulse *pulse, double variance) {
    return ws_log_expected_of(s->scope, s->fold, pulse, s->trust, variance);
}

/* ---- Claiming ---- */

/* How far the power of the first strong harmonics spreads, as for ws_claim. `widest` gets their ratio of all
 * that power's amplitude to the central one. */
static float measure_skirt(const sieve *s, float *widest) {
    const int reach = (int)fmin(s->fold->turns * s->pulse.step / 2, WS_SUBINTS / 2.0 - 1);
    float skirts[SKIRT_HARMONICS], ratios[SKIRT_HARMONICS];
    int count = 0;
    ws_aligner aligner;
    ws_aligner_start(&aligner, s->fold, s->pulse.step, s->pulse.motion);
    for (int k = s->pulse.step; k <= s->fold->unaliased && count < SKIRT_HARMONICS; k += s->pulse.step) {
        _Alignas(64) float complex values[WS_SUBINTS], bins[WS_SUBINTS];
        ws_harmonic_row row;
        const float centre = cabsf(ws_aligned_row(&aligner, &row));
        if (centre * centre < 2 * CLEAR_POWER || s->trust[k - 1].weight < 0.5) continue;
        for (int t = 0; t < WS_SUBINTS; t++)
            values[t] = __builtin_complex(row.re[t], row.im[t]);
        ws_small_inverse_fft(WS_SUBINTS, values, bins);
        skirts[count] = (float)M_1_PI, ratios[count] = 1;
        for (int d = -reach; d <= reach; d++) {
            const float ratio = cabsf(bins[(d + WS_SUBINTS) % WS_SUBINTS]) / centre;
            if (pow(ratio * centre, 2) < CLEAR_POWER) continue;
            skirts[count] = fmaxf(skirts[count], ratio * (float)abs(d));
            ratios[count] = fmaxf(ratios[count], ratio);
        }
        count++;
    }
    *widest = count ? ws_select(ratios, count, (count - 1) / 2) : 1;
    return count ? ws_select(skirts, count, (count - 1) / 2) : (float)M_1_PI;
}

/* A harmonic too faint to measure is taken to be that of the pulse. */
static bool claim_harmonics(sieve *s, int index, double flicker) {
    const ws_periodic_source *source = s->sources->items + index;
    const int count = s->fold->count / s->pulse.step;
    float complex values[MOST];
    float model[MOST], widest;
    ws_pulse_harmonics_in(s->fold, &s->pulse, count, values);
    const int modelled = ws_pulse_template(s->pulse.duty, count, model);
    double squares = 0;
    for (int m = 0; m < modelled; m++)
        squares += model[m] * model[m];
    const float skirt = measure_skirt(s, &widest), scale = (float)(source->snr / sqrt(2 * squares));
    for (int m = 1; m <= count; m++) {
        const int k = m * s->pulse.step;
        const float measured = cabsf(values[m - 1]), expected = m <= modelled ? scale * model[m - 1] : 0;
        const bool clear = measured > 1.7 && (k > s->fold->unaliased || s->trust[k - 1].weight > 0.1);
        const ws_claim claim = {
            ws_harmonic_of(s->scope, &source->line, source->freq_hz, source->accel_m_s2, m),
            fmaxf(clear ? measured * widest : 0, expected),
            skirt,
            0,
            source->line.persistence,
            index};
        if (claim.amplitude > LEAST_CLAIMED && !ws_claims_add(&s->claims, claim)) return false;
    }
    if ((flicker > 0 || skirt > WANDERING_SKIRT) && source->relation == WS_UNRELATED &&
        s->nunsteady < MOST_UNSTEADY)
        s->unsteady[s->nunsteady++] = (unsteady){index, flicker, skirt > WANDERING_SKIRT};
    return true;
}

/* ---- Relations ---- */

/* The share of a source's S/N that can remain at the fold's DM. */
static double response_to(const sieve *s, const ws_periodic_source *source) {
    const double response =
        ws_dm_response(s->scope, source->harmonic * source->freq_hz, source->dm - s->fold->line.dm);
    return fmin(sqrt(response) + source->line.persistence, 1);
}

static bool is_sideband(const sieve *s, const ws_periodic_source *own, const ws_periodic_source *other) {
    const double m = rint(own->freq_hz / other->freq_hz);
    return m >= 1 && m * other->duty_cycle < 2 && response_to(s, other) > 0.7 &&
           fabs(own->freq_hz - m * other->freq_hz) < ORBIT_SHIFT * own->freq_hz;
}

static bool is_flicker(const sieve *s, const ws_periodic_source *own, double flicker, const unsteady *from) {
    const ws_periodic_source *other = s->sources->items + from->source;
    return flicker > 0 && other->duty_cycle < TONE_DUTY &&
           2 * from->flicker * response_to(s, other) > flicker &&
           own->freq_hz * other->duty_cycle < 2 * other->freq_hz &&
           log_expected(s, &s->pulse, 1 + flicker * flicker) > s->scope->log_least;
}

/* The source whose harmonics, at whatever DM, give the fold most of its power; or -1. */
static int echoed_source(sieve *s, const ws_prospect *prospect) {
    if (s->scope->ndms == 1) return -1;
    s->claims.ignores_dm = true;
    const ws_pulse rest = fit_rest(s, prospect);
    int source = -1;
    for (int k = s->pulse.step; k <= s->fold->unaliased && source < 0; k += s->pulse.step)
        if (s->trust[k - 1].weight < 0.5) source = s->owners[k - 1];
    if (source >= 0 && rest.snr > MOST_OF_ECHO * s->pulse.snr) source = -1;
    s->claims.ignores_dm = false;
    find_trust(s, &s->pulse);
    return source;
}

/* A brighter source that has n turns to each of this one's, or -1. With n = 1 it is this one again, seen by
 * other harmonics or at another DM; with more, it is that some of any pulsar's turns are stronger. */
static int source_in_step(const sieve *s, const ws_periodic_source *own, int *n) {
    for (int k = s->pulse.step; k <= s->fold->unaliased; k += s->pulse.step) {
        if (s->owners[k - 1] < 0) continue;
        const ws_periodic_source *other = s->sources->items + s->owners[k - 1];
        *n = (int)rint(other->freq_hz / own->freq_hz);
        const double turns = fabs(*n * own->freq_hz - other->freq_hz) * s->scope->span_s;
        if (*n > MOST_PEAKS && other->duty_cycle > TONE_DUTY) continue;
        if (*n == 1 ? turns < SAME_TURNS
                    : *n && turns < other->duty_cycle && *n * own->duty_cycle < 3 * other->duty_cycle)
            return s->owners[k - 1];
    }
    return -1;
}

static void find_relation(sieve *s, const ws_prospect *prospect, double flicker, ws_periodic_source *own) {
    int n;
    if ((own->parent = source_in_step(s, own, &n)) >= 0) {
        const bool same_dm = response_to(s, s->sources->items + own->parent) > 0.7;
        own->relation = n > 1 ? WS_FLICKER : same_dm ? WS_REMAINDER : WS_ECHO;
        return;
    }
    for (const unsteady *from = s->unsteady; from < s->unsteady + s->nunsteady; from++) {
        own->parent = from->source;
        if (is_flicker(s, own, flicker, from))
            own->relation = WS_FLICKER;
        else if (from->wanders && is_sideband(s, own, s->sources->items + from->source))
            own->relation = WS_SIDEBAND;
        if (own->relation) return;
    }
    own->parent = echoed_source(s, prospect);
    own->relation = own->parent >= 0 ? WS_ECHO : WS_UNRELATED;
}

static ws_periodic_source source_in_hand(const sieve *s, double flicker) {
    const ws_pulse *pulse = &s->pulse;
    const double freq_hz = ws_pulse_freq_hz(s->fold, pulse), log_all = log_expected(s, pulse, 1);
    const double steady = fmax(pulse->snr - BURST_MARGIN * flicker, 0);
    const double log_steady =
        flicker ? ws_log_expected_pulses(s->scope, freq_hz, pulse->harmonic, steady) : log_all;
    return (ws_periodic_source){freq_hz,
                                s->fold->line.dm,
                                accel_of(s, pulse),
                                jerk_of(s, pulse),
                                pulse->snr,
                                pulse->duty,
                                pulse->harmonic,
                                ws_sigma_of_expected(log_all),
                                ws_sigma_of_expected(log_steady),
                                flicker,
                                s->fold->line,
                                .parent = -1};
}

/* Flicker is not steady. So if the difference between a source's turns is, they are the peaks of one turn. So
 * they are if it rivals the source, which is then a harmonic that noise or another's claims favoured. */
static void adopt_period(sieve *s, ws_periodic_source *own, double flicker) {
    ws_periodic_source *parent = s->sources->items + own->parent;
    const double n = rint(parent->freq_hz / own->freq_hz);
    const double turns = fabs(n * own->freq_hz - parent->freq_hz) * s->scope->span_s;
    if (n < 2 || n > MOST_PEAKS || turns > fmin(3 * parent->duty_cycle, SAME_TURNS)) return;
    const double needed = fmax((SURELY_UNEQUAL_SIGMA + (n > 2)) * hypot(1, flicker), 0.1 * n * parent->snr);
    const bool rivals = own->snr > RIVAL_SHARE * parent->snr && own->snr > RIVAL_FLICKERS * flicker;
    if ((own->snr < needed && !rivals) || response_to(s, parent) < 0.7) return;
    parent->freq_hz /= n, parent->duty_cycle /= n, parent->harmonic *= n;
    own->relation = WS_REMAINDER;
}

static bool add_source(sieve *s, const ws_prospects *prospects, size_t index) {
    const double flicker = ws_pulse_flicker(&s->pulse, s->fold, s->trust);
    ws_periodic_source source = source_in_hand(s, flicker);
    source.prospect = index;
    find_relation(s, prospects->items + index, flicker, &source);
    if (source.relation == WS_FLICKER) adopt_period(s, &source, flicker);
    return WS_APPEND(s->sources, source) && claim_harmonics(s, (int)s->sources->count - 1, flicker);
}

/* ---- Fundamentals ---- */

/* How clearly n turns of a source differ, in sigma, if the fold in hand holds that many. An interpulse makes
 * half the period the better fit, and two equal peaks can do the same for a third or a quarter. */
static double inequality_of(sieve *s, const ws_periodic_source *source, int n) {
    const double drift = source->freq_hz / n * s->scope->span_s - s->fold->turns;
    if (fabs(drift) > s->fold->reach + source->duty_cycle / n) return 0;
    s->pulse = (ws_pulse){1, motion_of(s, source, drift), .duty = source->duty_cycle / n};
    find_trust(s, &s->pulse);
    return ws_pulse_inequality(s->fold, s->trust, n, s->pulse.motion);
}

/* A line's folds lie together. The source keeps the significance of its best period. */
static bool slow_source(sieve *s, const ws_prospects *prospects, int index, double least_sigma) {
    ws_periodic_source *source = s->sources->items + index;
    const ws_prospect *first = prospects->items + source->prospect,
                      *end = prospects->items + prospects->count;
    while (first > prospects->items && first[-1].fold.line.slot == source->line.slot)
        first--;
    /* The brighter it is, the less likely that true peaks would be so nearly equal. */
    const double needed = sqrt(least_sigma * least_sigma + 2 * log(fmax(source->snr / USUAL_SNR, 1)));
    for (int n = 2; n <= MOST_PEAKS && !source->relation; n++)
        for (const ws_prospect *rival = first; rival < end && rival->fold.line.slot == source->line.slot;
             rival++) {
            s->fold = &rival->fold;
            if (inequality_of(s, source, n) <= needed + (n > 2)) continue;
            source->freq_hz /= n, source->duty_cycle /= n, source->harmonic *= n;
            for (int k = 0; k < s->fold->unaliased; k++)
                s->trust[k].weight = s->owners[k] == index ? 1 : s->trust[k].weight;
            return claim_harmonics(s, index, 0) && slow_source(s, prospects, index, least_sigma);
        }
    return true;
}

/* ---- The greedy choice ---- */

/* A fold whose best pulse is at a multiple of its frequency may hold a second source, so it stays. */
static bool settle_best(sieve *s, const ws_prospects *prospects, ws_ranking *ranking, size_t *settled) {
    const size_t best = ranking->items[0].index;
    s->pulse = fit_rest(s, prospects->items + best);
    hasten(s);
    const bool is_new = log_expected(s, &s->pulse, 1) <= s->scope->log_least;
    if (is_new && !ws_ranking_revalue_best(ranking, s->pulse.snr)) return true;
    if (!is_new || s->pulse.step == 1 || settled[best]++ > 2) ws_ranking_drop_best(ranking);
    return !is_new || (add_source(s, prospects, best) &&
                       slow_source(s, prospects, (int)s->sources->count - 1, SURELY_UNEQUAL_SIGMA));
}

bool ws_sift(const ws_prospects *prospects, const ws_scope *scope, const ws_run *run,
             ws_periodic_sources *sources, ws_error *err) {
    sieve *s = calloc(1, sizeof *s);
    size_t *settled = calloc(prospects->count + 1, sizeof *settled);
    ws_ranking ranking = {malloc((prospects->count + 1) * sizeof *ranking.items), prospects->count};
    bool ok = (s && settled && ranking.items && ws_claims_open(&s->claims, scope)) || ws_fail_memory(err);
    if (ok) {
        s->scope = scope, s->sources = sources;
        for (size_t i = 0; i < prospects->count; i++)
            ranking.items[i] = (ws_ranked){prospects->items[i].pulse.snr, i};
        ws_ranking_order(&ranking);
    }
    while (ok && ranking.count) {
        const double done = 1 - (double)ranking.count / (double)prospects->count;
        ok = ws_run_step(run, "sifting", done * scope->span_s, scope->span_s, err) &&
             (settle_best(s, prospects, &ranking, settled) || ws_fail_memory(err));
    }
    for (size_t i = 0; ok && i < sources->count; i++)
        ok = slow_source(s, prospects, (int)i, UNEQUAL_SIGMA) || ws_fail_memory(err);
    if (s) ws_claims_close(&s->claims);
    free(ranking.items);
    free(settled);
    free(s);
    return ok;
}
