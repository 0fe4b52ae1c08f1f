/* Lines are taken most significant first. Each source so far accounts for power at its harmonics, their
 * aliases and their sidelobes; a line is a new source only if it is still significant without that power. So
 * a faint pulsar that shares a harmonic or two with a bright one survives. */
#include "periodic/sift.h"

#include "common/harmonics.h"
#include "periodic/grid.h"
#include "periodic/significance.h"

#define ORBIT_SHIFT 3e-4        /* of a frequency: an orbit smears one source's lines this far */
#define FUNDAMENTAL_LOG_P (-18) /* for the harmonics that only a longer period has */
#define LEAKAGE 0.005           /* of a source's power, into the bins between its harmonics */
#define MOST_FOLDS 8            /* times that the sampling rate is taken from an alias */
#define LEAST_SHARED 4          /* power that is worth accounting for */
#define MOST_FFA_MULTIPLE 256
#define WIDEST_DUTY 0.75  /* of a boxcar, in the period of a source that is too fast for the FFA */
#define LEAST_OF_NEXT 0.8 /* of the S/N that such a source gives at its next multiples */

typedef struct {
    ws_line line;
    double strongest, last; /* powers: of any harmonic, and of any in the highest quarter */
    bool replaced;          /* by its fundamental; it still accounts for power */
} source;

typedef WS_LIST(source) sources;

/* A weakened line has lost the power that others account for, and goes back in the queue. */
typedef enum { NEW, WEAKENED, EXPLAINED } verdict;

static int most_significant_first(const void *a, const void *b) {
    const ws_line *x = a, *y = b;
    const double xs[] = {x->log_p,    fabs(x->accel_m_s2), x->accel_m_s2, x->dm,
                         -x->freq_hz, x->harmonics,        x->duty},
                 ys[] = {y->log_p,    fabs(y->accel_m_s2), y->accel_m_s2, y->dm,
                         -y->freq_hz, y->harmonics,        y->duty};
    for (size_t i = 0; i < sizeof xs / sizeof *xs; i++)
        if (xs[i] != ys[i]) return WS_ORDER(xs[i], ys[i]);
    return 0;
}

static int64_t slot(const ws_line *line, double span_s) {
    const double place = line->freq_hz * span_s * (line->harmonics ? line->harmonics / 2.0 : 4);
    return (int64_t)place * 2 * WS_MOST_HARMONICS + line->harmonics;
}

static int by_slot(const void *a, const void *b, void *span_s) {
    const int64_t x = slot(a, *(double *)span_s), y = slot(b, *(double *)span_s);
    return x != y ? WS_ORDER(x, y) : most_significant_first(a, b);
}

void ws_thin_lines(ws_lines *lines, double span_s) {
    if (!lines->count) return;
    qsort_r(lines->items, lines->count, sizeof(ws_line), by_slot, &span_s);
    size_t kept = 1;
    for (size_t i = 1; i < lines->count; i++)
        if (slot(lines->items + i, span_s) != slot(lines->items + kept - 1, span_s))
            lines->items[kept++] = lines->items[i];
    lines->count = kept;
}

static double power_at(const ws_line *line, int harmonic) {
    const int code = line->powers[harmonic - 1];
    return code == UINT8_MAX ? 1e12 : (double)ws_decode_power(code) / WS_POWER_ONE;
}

static bool share_dm(const ws_sieve *sieve, const ws_line *a, const ws_line *b) {
    return fabs(a->dm - b->dm) * sieve->sweep_s * fmax(a->freq_hz, b->freq_hz) < 1;
}

/* ---- The FFT's lines ---- */

/* Beyond the harmonics that were summed, power goes on falling as it fell among them. */
static double harmonic_power(const source *from, double m) {
    const double further = m / from->line.harmonics;
    if (further <= 1) return from->strongest;
    const double flat = WS_MIN(3 / further, 1);
    return from->last * pow(from->last / from->strongest, (further - 1) / 2) * flat * flat;
}

/* The most power that a source can give to a line's harmonic, which may be an alias from above Nyquist. */
static double power_from(const ws_sieve *sieve, const source *from, const ws_line *line, int harmonic) {
    const ws_line *parent = &from->line;
    const double seen_hz = harmonic * line->freq_hz, rate_hz = 1 / line->tsamp_s;
    const double drift = ws_drift_bins(line->accel_m_s2, seen_hz, sieve->span_s);
    const bool orbit = share_dm(sieve, parent, line);
    double most = 0;
    for (int alias = 0; alias < 2 * MOST_FOLDS; alias++) {
        const int sign = alias % 2 ? -1 : 1, turns = (alias + 1) / 2;
        const double true_hz = turns * rate_hz + sign * seen_hz, m = fmax(rint(true_hz / parent->freq_hz), 1);
        const double peak = 2 * harmonic_power(from, m);
        if (peak < LEAST_SHARED) break;
        const double own_drift = ws_drift_bins(parent->accel_m_s2, true_hz, sieve->span_s);
        const double error = 1 + (sieve->accelerated ? 2 : 0.6) * m / parent->harmonics;
        double bins =
            fabs(true_hz - m * parent->freq_hz) * sieve->span_s - error - fabs(own_drift - sign * drift) / 2;
        if (orbit && m <= WS_MOST_HARMONICS) bins -= ORBIT_SHIFT * true_hz * sieve->span_s;
        const double sidelobe = WS_MAX(M_PI * bins, 1);
        most = fmax(most, peak / (sidelobe * sidelobe));
    }
    return most;
}

static uint32_t harmonics_from(const ws_sieve *sieve, const source *from, const ws_line *line) {
    uint32_t shared = 0;
    for (int k = 1; k <= line->harmonics; k++) {
        const double most = power_from(sieve, from, line, k);
        if (most > LEAST_SHARED && sqrt(power_at(line, k)) < sqrt(most) + 2.5) shared |= 1u << (k - 1);
    }
    return shared;
}

static double log_p_without(const ws_line *line, uint32_t shared) {
    double sum = 0;
    int count = 0;
    for (int k = 1; k <= line->harmonics; k++)
        if (!(shared >> (k - 1) & 1))
            sum += (double)ws_decode_power(line->powers[k - 1]) / WS_POWER_ONE, count++;
    return count ? ws_log_powers_tail(count, sum) : 0;
}

/* A sum at a fraction of a pulsar's frequency can win by holding one more of its harmonics. If only every nth
 * of a line's harmonics has power, its frequency is n times higher. */
static void drop_empty_harmonics(ws_line *line) {
    double best = ws_log_powers_tail(line->harmonics, (1 - LEAKAGE) * line->score);
    int step = 1;
    for (int n = 2; n <= line->harmonics; n++) {
        uint32_t others = UINT32_MAX;
        for (int k = n; k <= line->harmonics; k += n)
            others &= ~(1u << (k - 1));
        const double log_p = log_p_without(line, others);
        if (log_p < best) best = log_p, step = n;
    }
    line->freq_hz *= step, line->harmonics /= step, line->score = 0;
    for (int k = 1; k <= line->harmonics; k++) {
        line->powers[k - 1] = line->powers[k * step - 1];
        line->score += (double)ws_decode_power(line->powers[k - 1]) / WS_POWER_ONE;
    }
}

static bool divides(const ws_sieve *sieve, const ws_line *line, const ws_line *parent) {
    const double n = rint(parent->freq_hz / line->freq_hz);
    const double drift = ws_drift_bins(line->accel_m_s2 - parent->accel_m_s2, parent->freq_hz, sieve->span_s);
    return n >= 2 && n <= line->harmonics && share_dm(sieve, line, parent) && fabs(drift) < 6 &&
           fabs(n * line->freq_hz - parent->freq_hz) * sieve->span_s < 1;
}

static void forget_harmonics(ws_line *line, uint32_t shared) {
    for (int k = 1; k <= line->harmonics; k++)
        if (shared >> (k - 1) & 1) line->powers[k - 1] = WS_POWER_ONE;
    line->log_p = fmax(line->log_p, log_p_without(line, shared));
    drop_empty_harmonics(line);
}

/* A line at a whole fraction of a source's frequency, with power of its own, is that source's fundamental: an
 * interpulse or red noise can make a harmonic the more significant. */
static verdict judge_by_fft(const ws_sieve *sieve, source *first, const source *end, ws_line *line) {
    uint32_t shared = 0;
    source *multiple = NULL;
    drop_empty_harmonics(line);
    for (source *from = first; from < end; from++) {
        const uint32_t more = harmonics_from(sieve, from, line);
        if (!multiple && more && !from->replaced && divides(sieve, line, &from->line)) multiple = from;
        if (!(more & ~shared)) continue;
        shared |= more;
        if (log_p_without(line, shared) > (multiple ? FUNDAMENTAL_LOG_P : sieve->log_p)) return EXPLAINED;
    }
    if (multiple) multiple->replaced = true, line->log_p = multiple->line.log_p;
    if (multiple || !shared) return NEW;
    forget_harmonics(line, shared);
    return WEAKENED;
}

/* ---- The FFA's lines ---- */

/* Folded at k / m of its period, a pulsar keeps up to 1 / sqrt(k m) of its S/N. That falls as m pulses blur
 * together, and when its pulses drift through d turns. */
static double snr_from(const ws_sieve *sieve, const ws_line *parent, const ws_line *line) {
    double most = 0;
    for (int k = 1; k <= MOST_FFA_MULTIPLE && parent->score > most * sqrt(k); k++) {
        const double freq_hz = k * line->freq_hz, m = fmax(rint(freq_hz / parent->freq_hz), 1);
        const double drift = ws_drift_bins(line->accel_m_s2 - parent->accel_m_s2, freq_hz, sieve->span_s);
        const double d = fabs(freq_hz - m * parent->freq_hz) * sieve->span_s - fabs(drift) / 2 -
                         fmin(m * parent->duty, 0.5);
        const double blur = 1 + 4 * pow(m * parent->duty, 4);
        const double duty = fmin(m * parent->duty, 1);
        const double kept = d > 0 ? fmin(sqrt(duty / (duty + d)), 0.4 * sqrt(fmin(3 * duty, 1)) / d) : 1;
        most = fmax(most, parent->score / sqrt(k * m) / blur * kept);
    }
    return most;
}

static bool is_explained(const ws_sieve *sieve, const source *first, const source *end, const ws_line *line) {
    const double needed = ws_sigma_with_tail(sieve->log_p);
    for (const source *from = first; from < end; from++) {
        const double explained = 1.3 * snr_from(sieve, &from->line, line);
        if (explained > 2 && line->score - explained < needed) return true;
    }
    return false;
}

/* The m for which two lines can be one source folded at m and at m + `further` of its periods, or 0. */
static int shared_multiple(const ws_sieve *sieve, const ws_line *line, const ws_line *next, int further) {
    if (next->freq_hz >= line->freq_hz) return 0;
    const double m = rint(further * next->freq_hz / (line->freq_hz - next->freq_hz)), k = m + further;
    if (m < 2 || m > MOST_FFA_MULTIPLE || m * line->duty > WIDEST_DUTY) return 0;
    const double turns = fabs(m * line->freq_hz - k * next->freq_hz) * sieve->span_s;
    const bool alike = next->score > LEAST_OF_NEXT * line->score * sqrt(m / k) && share_dm(sieve, line, next);
    return alike && turns < m * line->duty + k * next->duty ? (int)m : 0;
}

/* A source that is faster than the periods searched, such as hum, shows at every multiple of its period, and
 * those cannot account for each other. A line is the mth multiple if the next two are there as well. */
static int multiple_of_faster(const ws_sieve *sieve, const ws_lines *lines, const ws_line *line) {
    uint8_t seen[MOST_FFA_MULTIPLE + 1] = {0};
    for (const ws_line *next = lines->items; next < lines->items + lines->count; next++)
        for (int further = 1; further <= 2; further++)
            seen[shared_multiple(sieve, line, next, further)] |= further;
    for (int m = MOST_FFA_MULTIPLE; m >= 2 && m * line->freq_hz > sieve->highest_hz; m--)
        if (seen[m] == 3) return m;
    return 1;
}

static verdict judge_by_ffa(const ws_sieve *sieve, const source *first, const source *end,
                            const ws_lines *lines, ws_line *line) {
    if (is_explained(sieve, first, end, line)) return EXPLAINED;
    const int m = multiple_of_faster(sieve, lines, line);
    line->freq_hz *= m, line->duty *= m, line->score *= sqrt(m);
    return m > 1 && is_explained(sieve, first, end, line) ? EXPLAINED : NEW;
}

/* ---- The queue of lines: a heap, with the most significant on top ---- */

static void sink(ws_line *heap, size_t count) {
    for (size_t at = 0, child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && most_significant_first(heap + child + 1, heap + child) < 0;
        if (most_significant_first(heap + at, heap + child) <= 0) return;
        const ws_line lower = heap[at];
        heap[at] = heap[child], heap[child] = lower;
    }
}

static source source_of(const ws_line *line) {
    source made = {.line = *line};
    for (int k = 1; k <= line->harmonics; k++) {
        made.strongest = fmax(made.strongest, power_at(line, k));
        if (4 * k > 3 * line->harmonics) made.last = fmax(made.last, power_at(line, k));
    }
    return made;
}

static bool sift_once(ws_lines *lines, const ws_sieve *sieve, const ws_run *run, sources *found,
                      bool *too_many, ws_error *err) {
    const double all = (double)lines->count;
    qsort(lines->items, lines->count, sizeof(ws_line), most_significant_first);
    found->count = 0;
    for (size_t i = 0; i < lines->count; i++)
        lines->items[i].compared = 0;
    for (ws_line *top = lines->items; lines->count && top->log_p <= sieve->log_p && !*too_many;
         sink(top, lines->count)) {
        if (!ws_run_step(run, "sifting", (1 - (double)lines->count / all) * sieve->span_s, sieve->span_s,
                         err))
            return false;
        source *first = found->items + top->compared, *end = found->items + found->count;
        const verdict judged = top->harmonics ? judge_by_fft(sieve, first, end, top)
                                              : judge_by_ffa(sieve, first, end, lines, top);
        top->compared = (int)found->count;
        if (judged == NEW && found->count < sieve->most)
            found->items[found->count++] = source_of(top);
        else if (judged == NEW)
            *too_many = true;
        if (judged != WEAKENED) *top = lines->items[--lines->count];
    }
    lines->count = 0;
    for (size_t i = 0; i < found->count; i++)
        if (!found->items[i].replaced) lines->items[lines->count++] = found->items[i].line;
    return true;
}

bool ws_sift(ws_lines *lines, const ws_sieve *sieve, const ws_run *run, bool *too_many, ws_error *err) {
    sources found = {0};
    *too_many = false;
    if (!lines->count) return true;
    if (!WS_RESERVE(&found, sieve->most)) return ws_fail_memory(err);
    ws_thin_lines(lines, sieve->span_s);
    /* A fundamental that came late may account for sources that came before it. */
    bool ok;
    do
        ok = sift_once(lines, sieve, run, &found, too_many, err);
    while (ok && lines->count < found.count && !*too_many);
    free(found.items);
    return ok;
}
