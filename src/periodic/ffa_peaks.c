#include "periodic/ffa_peaks.h"

#include "common/ffa.h"
#include "periodic/significance.h"

/* In Fourier bins: how far a peak's neighbours may lie, and which are too near, as they hold the peak too. */
#define LEAST_REACH 6.0
#define MOST_REACH 48.0
#define OWN_REACH 1.5
#define LEAST_SPAN 3.0
/* The correction for excess noise stops growing at this S/N: a bright pulsar raises its own local noise,
 * which would reorder its harmonics. */
#define CERTAIN_SNR 10.0

#define CLEARLY_HIGHER 1.1

enum { MOST_NEIGHBOURS = 1024 };

/* The z that Gaussian noise passes with chance p, to 0.003 (Abramowitz & Stegun 26.2.22). */
static double gaussian_level(double p) {
    const double t = sqrt(-2 * log(p));
    return t - (2.30753 + 0.27061 * t) / (1 + t * (0.99229 + 0.04481 * t));
}

/* Counts a cell's independent phases and drifts, by a fit to simulated noise. */
static float white_median(int bins, int trials, int width) {
    const double phases = bins / (1 + 0.075 * pow(width - 1, 1.24));
    const double drifts = 1 + (trials - 1) / pow(width, 0.75);
    return (float)gaussian_level(-expm1(-M_LN2 / (phases * drifts)));
}

float *ws_ffa_white_medians(const ws_ffa_plan *plan) {
    float *medians = malloc(((size_t)plan->ncells + 1) * sizeof *medians);
    for (size_t i = 0; medians && i < plan->runs.count; i++) {
        const ws_ffa_run *run = plan->runs.items + i;
        const ws_ffa_fold *fold = plan->folds.items + run->fold;
        const bool as_before = i && run[-1].fold == run->fold && run[-1].trials == run->trials;
        for (int w = 0; w < fold->nwidths; w++)
            medians[run->first_cell + w] = as_before ? medians[run[-1].first_cell + w]
                                                     : white_median(fold->bins, run->trials, ws_ffa_width(w));
    }
    return medians;
}

static float snr_of(const ws_ffa_periodogram *gram, const ws_ffa_run *run, int w) {
    return (float)(int32_t)(gram->cells[run->first_cell + w] >> 32) /
           (gram->sigma * gram->plan->noise.items[run->fold].sigma[w]);
}

/* The width whose share of a fold's period is nearest to `duty`. */
static int width_like(const ws_ffa_fold *fold, double duty) {
    const double bins = duty * fold->bins;
    int w = fold->nwidths - 1;
    while (w > 0 && bins * bins < ws_ffa_width(w) * ws_ffa_width(w - 1))
        w--;
    return w;
}

/* How many times the noise of a width exceeds white noise around a run: 1 unless its neighbours show it
 * clearly, and then with a margin for their own scatter. */
static double measure_excess(const ws_ffa_periodogram *gram, const ws_ffa_run *own, int own_w, double reach) {
    const ws_ffa_plan *plan = gram->plan;
    const ws_ffa_run *begin = plan->runs.items, *end = begin + plan->runs.count, *run = own;
    while (run > begin && run[-1].fourier_bin < own->fourier_bin + reach)
        run--;
    const double duty = (double)ws_ffa_width(own_w) / plan->folds.items[own->fold].bins;
    float ratios[MOST_NEIGHBOURS];
    int count = 0;
    double span = 0;
    for (; run < end && run->fourier_bin > own->fourier_bin - reach && count < MOST_NEIGHBOURS; run++) {
        const ws_ffa_fold *fold = plan->folds.items + run->fold;
        if (fabs(run->fourier_bin - own->fourier_bin) < OWN_REACH) continue;
        const int w = width_like(fold, duty);
        ratios[count++] = snr_of(gram, run, w) / gram->white_medians[run->first_cell + w];
        span += (double)run->trials / fold->bins;
    }
    if (span < LEAST_SPAN) return 1;
    const double per_bin = fmax(1 / (4 * duty), 1);
    const double typical = gram->white_medians[own->first_cell + own_w];
    const double error = 0.01 + 1.75 / (1 + typical * typical) / sqrt(fmin(count, span * per_bin));
    const double ratio = ws_median(ratios, count), confidence = ((ratio - 1) / error - 1.5) / 1.5;
    return 1 + (ratio * (1 + 2 * error) - 1) * WS_CLAMP(confidence, 0, 1);
}

/* Each width's latest excess, reused for nearby runs. */
typedef struct {
    double excess, valid_above;
    int bins;
} memo;

static double excess_at(const ws_ffa_periodogram *gram, const ws_ffa_run *run, int w, memo *memos) {
    const int bins = gram->plan->folds.items[run->fold].bins;
    if (run->fourier_bin <= memos[w].valid_above || abs(bins - memos[w].bins) > bins / 8) {
        const double reach = WS_CLAMP(0.15 * run->fourier_bin, LEAST_REACH, MOST_REACH);
        memos[w] = (memo){measure_excess(gram, run, w, reach), run->fourier_bin - reach / 12, bins};
    }
    return memos[w].excess;
}

/* Local sigma over white noise's. Red noise is smooth, so it gives a narrow boxcar no more independent trials
 * than the widest, and the ratio of medians then understates the ratio of sigmas. */
static double noise_at(const ws_ffa_periodogram *gram, const ws_ffa_run *run, int w, memo *memos) {
    const int widest = gram->plan->folds.items[run->fold].nwidths - 1;
    const double excess = excess_at(gram, run, w, memos);
    if (excess == 1) return 1;
    const double redness = excess_at(gram, run, widest, memos) / excess - 1;
    const double more =
        gram->white_medians[run->first_cell + w] / gram->white_medians[run->first_cell + widest];
    return sqrt(1 + (excess * excess - 1) * (1 + (more * more - 1) * WS_CLAMP(redness, 0, 1)));
}

/* False if no width reaches the floor. */
static bool best_of_run(const ws_ffa_periodogram *gram, const ws_ffa_run *run, memo *memos, ws_line *line) {
    const ws_ffa_plan *plan = gram->plan;
    const ws_ffa_fold *fold = plan->folds.items + run->fold;
    double best = 0, corrected[WS_FFA_WIDTHS] = {0};
    for (int w = 0; w < fold->nwidths; w++) {
        const double snr = snr_of(gram, run, w);
        if (snr < gram->floor_snr) continue;
        const double excess = noise_at(gram, run, w, memos);
        corrected[w] = fmax(snr / excess, snr - (excess - 1) * CERTAIN_SNR);
        best = fmax(best, corrected[w]);
    }
    if (best == 0 || best < gram->floor_snr) return false;
    /* A pulsar raises the local noise more at some widths. Among near ties, the highest raw S/N wins. */
    int best_w = -1;
    for (int w = 0; w < fold->nwidths; w++)
        if (corrected[w] * CLEARLY_HIGHER > best &&
            (best_w < 0 || snr_of(gram, run, w) > snr_of(gram, run, best_w)))
            best_w = w;
    const uint32_t trial = (uint32_t)gram->cells[run->first_cell + best_w];
    *line = *gram->origin;
    line->freq_hz = ws_ffa_fourier_bin(plan, run->fold, trial) / ((double)plan->length * plan->tsamp_s);
    line->score = snr_of(gram, run, best_w);
    line->log_p = ws_log_gaussian_tail(best);
    line->duty = (double)ws_ffa_width(best_w) / fold->bins;
    return true;
}

static bool is_peak(const ws_lines *all, size_t at, double bin_hz) {
    const ws_line *line = all->items + at;
    for (size_t i = at; i-- > 0 && all->items[i].freq_hz - line->freq_hz <= bin_hz;)
        if (all->items[i].log_p <= line->log_p) return false;
    for (size_t i = at + 1; i < all->count && line->freq_hz - all->items[i].freq_hz <= bin_hz; i++)
        if (all->items[i].log_p < line->log_p) return false;
    return true;
}

bool ws_ffa_find_peaks(const ws_ffa_periodogram *gram, ws_lines *lines) {
    const ws_ffa_plan *plan = gram->plan;
    const double bin_hz = 1 / ((double)plan->length * plan->tsamp_s);
    memo memos[WS_FFA_WIDTHS];
    for (int w = 0; w < WS_FFA_WIDTHS; w++)
        memos[w] = (memo){1, INFINITY, 0};
    ws_lines all = {0};
    bool ok = true;
    for (size_t i = 0; ok && gram->sigma > 0 && i < plan->runs.count; i++) {
        ws_line line;
        ok = !best_of_run(gram, plan->runs.items + i, memos, &line) || WS_APPEND(&all, line);
    }
    /* The first fold starts at a whole number of bins, which may be short of the range. */
    const double most_hz = 1 / plan->min_period_s + bin_hz / 2;
    for (size_t i = 0; ok && i < all.count; i++)
        ok = all.items[i].freq_hz > most_hz || !is_peak(&all, i, bin_hz) || WS_APPEND(lines, all.items[i]);
    free(all.items);
    return ok;
}
