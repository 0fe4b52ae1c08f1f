/* This only saves work, so it assumes little: a line claims no more than the harmonics that it holds. */
#include "periodic/shortlist.h"

#include "common/harmonics.h"
#include "periodic/claims.h"
#include "periodic/pulse.h"
#include "periodic/ranking.h"
#include "periodic/significance.h"

#define SECURE_LOG_EXPECTED (-12)
#define LEAST_CLAIMED 2.0 /* amplitude of a harmonic whose power is known */

#define CROWDED_SHARE 0.002 /* of the Fourier bins */

enum { MOST_AMPLITUDES = 512, FEWEST_CROWDED = 300 };

/* ---- Thinning ---- */

void ws_drop_weak_lines(ws_lines *lines, size_t first, const ws_scope *scope) {
    size_t kept = first;
    for (size_t i = first; i < lines->count; i++)
        if (ws_log_expected_lines(scope, lines->items + i) <= scope->log_quota)
            lines->items[kept++] = lines->items[i];
    lines->count = kept;
}

static int by_slot(const void *a, const void *b) {
    const ws_line *x = a, *y = b;
    if (x->slot != y->slot) return WS_ORDER(x->slot, y->slot);
    const double xs[] = {x->log_p, fabs(x->accel_m_s2), x->accel_m_s2, x->jerk_m_s3,
                         x->dm,    -x->freq_hz,         x->duty,       x->series},
                 ys[] = {y->log_p, fabs(y->accel_m_s2), y->accel_m_s2, y->jerk_m_s3,
                         y->dm,    -y->freq_hz,         y->duty,       y->series};
    for (size_t i = 0; i < sizeof xs / sizeof *xs; i++)
        if (xs[i] != ys[i]) return WS_ORDER(xs[i], ys[i]);
    return 0;
}

void ws_thin_lines(ws_lines *lines, const ws_scope *scope) {
    if (!lines->count) return;
    for (ws_line *line = lines->items; line < WS_END(lines); line++) {
        const double place = line->freq_hz * scope->span_s * (line->harmonics ? line->harmonics / 2.0 : 4);
        line->slot = ((int64_t)place * 2 * WS_MOST_HARMONICS + line->harmonics) * WS_DM_ZONES +
                     ws_dm_zone(scope, line->series);
    }
    qsort(lines->items, lines->count, sizeof(ws_line), by_slot);
    size_t kept = 1;
    for (size_t i = 1; i < lines->count; i++)
        if (lines->items[i].slot != lines->items[kept - 1].slot) lines->items[kept++] = lines->items[i];
    lines->count = kept;
}

/* ---- A line's harmonics ---- */

/* An FFA line's are those of a pulse with its S/N and width. Returns how many there are. */
static int amplitudes_of(const ws_line *line, float amplitudes[MOST_AMPLITUDES]) {
    for (int k = 0; k < line->harmonics; k++)
        amplitudes[k] = sqrtf((float)ws_decode_power(line->powers[k]) / WS_POWER_ONE);
    if (line->harmonics) return line->harmonics;
    const int count = ws_pulse_template(line->duty, MOST_AMPLITUDES, amplitudes);
    double squares = 0;
    for (int k = 0; k < count; k++)
        squares += amplitudes[k] * amplitudes[k];
    for (int k = 0; k < count; k++)
        amplitudes[k] *= (float)(line->score / sqrt(2 * squares));
    return count;
}

static double slack_of(const ws_line *line, int k) {
    return line->harmonics ? 0.25 : WS_MIN(k * line->duty, 0.5);
}

/* The amplitude of its signal if the DM were off by that much, and it filled the band. */
static double amplitude_off(const ws_scope *scope, const ws_line *line, double dm_offset) {
    float amplitudes[MOST_AMPLITUDES];
    double squares = 0;
    for (int k = amplitudes_of(line, amplitudes); k >= 1; k--)
        squares += (amplitudes[k - 1] * amplitudes[k - 1] - (line->harmonics > 0)) *
                   pow(ws_dm_response(scope, k * line->freq_hz, dm_offset), 2);
    return sqrt(fmax(squares, 1));
}

/* A signal in a few channels is as strong at any DM. A quarter of the zones must show that, so that a second
 * source at the same frequency does not count. */
static float persistence_of(const ws_scope *scope, const ws_line *lines, int count) {
    const int rank = WS_MIN(scope->ndms, WS_DM_ZONES) / 4;
    if (count <= WS_MAX(rank, 1)) return 0;
    const ws_line *best = lines;
    for (const ws_line *line = lines; line < lines + count; line++)
        if (line->log_p < best->log_p) best = line;
    float excess[WS_DM_ZONES];
    for (int i = 0; i < count; i++)
        excess[i] =
            (float)(amplitude_off(scope, lines + i, 0) - amplitude_off(scope, best, lines[i].dm - best->dm));
    return fmaxf(ws_select(excess, count, count - 1 - rank), 0) / (float)amplitude_off(scope, best, 0);
}

static void measure_persistence(ws_lines *lines, const ws_scope *scope) {
    for (ws_line *first = lines->items, *last = WS_END(lines), *end = first; first < last;) {
        while (end < last && end->slot / WS_DM_ZONES == first->slot / WS_DM_ZONES)
            end++;
        for (const float persistence = persistence_of(scope, first, (int)(end - first)); first < end; first++)
            first->persistence = persistence;
    }
}

/* ---- Choosing ---- */

/* What brighter lines leave of one. */
typedef struct {
    int count;
    float amplitudes[MOST_AMPLITUDES]; /* 0 where they are claimed */
    double snr;                        /* at most, as a pulse; a mixture of sources has less than its parts */
    double log_expected;
} rest;

static ws_leak leak_into(const ws_claims *claims, const ws_line *line, int k) {
    return ws_leak_into(claims, ws_harmonic_of(claims->scope, line, line->freq_hz, line->accel_m_s2, k),
                        slack_of(line, k));
}

static void find_rest_of_sum(const ws_claims *claims, const ws_line *line, rest *left) {
    double sum = 0, squares = 0;
    int count = 0;
    for (int k = 1; k <= left->count; k++) {
        const ws_leak leak = leak_into(claims, line, k);
        const float owed = WS_MAX(leak.direct, leak.sidelobe), amplitude = left->amplitudes[k - 1];
        if (owed > 1 && amplitude < 1.2 * owed + 2) {
            left->amplitudes[k - 1] = 0;
            continue;
        }
        sum += amplitude, squares += amplitude * amplitude, count++;
        left->snr = WS_MAX(left->snr, sum * sqrt(2.0 / k));
    }
    left->log_expected = count ? ws_log_expected_sums(claims->scope, line->freq_hz, line->harmonics,
                                                      ws_log_powers_tail(count, squares))
                               : INFINITY;
}

static void find_rest_of_fold(const ws_claims *claims, const ws_line *line, rest *left) {
    ws_line weaker = *line;
    for (int k = 1; k <= left->count; k++)
        weaker.score -= 2 * left->amplitudes[k - 1] * leak_into(claims, line, k).direct / line->score;
    weaker.log_p = fmax(line->log_p, ws_log_gaussian_tail(fmax(weaker.score, 0)));
    left->snr = weaker.score;
    left->log_expected = weaker.score > 0 ? ws_log_expected_lines(claims->scope, &weaker) : INFINITY;
}

static void find_rest(const ws_claims *claims, const ws_line *line, rest *left) {
    left->count = amplitudes_of(line, left->amplitudes), left->snr = 0;
    (line->harmonics ? find_rest_of_sum : find_rest_of_fold)(claims, line, left);
}

static bool claim_rest(ws_claims *claims, const ws_line *line, const rest *left) {
    for (int k = 1; k <= left->count; k++) {
        const ws_claim claim = {ws_harmonic_of(claims->scope, line, line->freq_hz, line->accel_m_s2, k),
                                left->amplitudes[k - 1] *
                                    (line->harmonics ? 1 : (float)(left->snr / line->score)),
                                (float)M_1_PI,
                                (float)slack_of(line, k),
                                line->persistence,
                                0};
        if (claim.amplitude > (line->harmonics ? LEAST_CLAIMED : 0.5) && !ws_claims_add(claims, claim))
            return false;
    }
    return true;
}

static bool choose(const ws_lines *lines, ws_claims *claims, ws_ranking *ranking, size_t most,
                   const ws_run *run, ws_lines *chosen, ws_error *err) {
    rest left;
    for (size_t i = 0; i < lines->count; i++) {
        find_rest(claims, lines->items + i, &left);
        ranking->items[ranking->count++] = (ws_ranked){left.snr, i};
    }
    ws_ranking_order(ranking);
    while (ranking->count && chosen->count <= most) {
        if (ws_run_interrupted(run)) return ws_fail(err, "interrupted");
        const ws_line *line = lines->items + ranking->items[0].index;
        find_rest(claims, line, &left);
        if (left.log_expected <= claims->scope->log_quota) {
            if (!ws_ranking_revalue_best(ranking, left.snr)) continue;
            if (!WS_APPEND(chosen, *line) ||
                (left.log_expected < SECURE_LOG_EXPECTED && !claim_rest(claims, line, &left)))
                return ws_fail_memory(err);
        }
        ws_ranking_drop_best(ranking);
    }
    return true;
}

bool ws_shortlist(ws_lines *lines, const ws_scope *scope, size_t most, const ws_run *run, bool *too_many,
                  ws_error *err) {
    ws_thin_lines(lines, scope);
    measure_persistence(lines, scope);
    ws_claims claims;
    ws_lines chosen = {0};
    ws_ranking ranking = {malloc((lines->count + 1) * sizeof *ranking.items), 0};
    const bool ok = ws_claims_open(&claims, scope) && ranking.items
                        ? choose(lines, &claims, &ranking, most, run, &chosen, err)
                        : ws_fail_memory(err);
    ws_claims_close(&claims);
    free(ranking.items);
    free(lines->items);
    *too_many = chosen.count > most;
    chosen.count -= *too_many;
    *lines = chosen;
    return ok;
}

bool ws_is_crowded(const ws_lines *lines, const ws_scope *scope) {
    size_t count = 0;
    for (const ws_line *line = lines->items; line < WS_END(lines); line++)
        count += line->harmonics && ws_log_expected_lines(scope, line) < SECURE_LOG_EXPECTED;
    return (double)count > fmax(CROWDED_SHARE * scope->highest_hz * scope->span_s, FEWEST_CROWDED);
}
