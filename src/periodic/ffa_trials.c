#include "periodic/ffa_trials.h"

#define BIN_PER_SMEAR 0.7
/* The FFA has only to notice a pulse, which is then folded at full resolution. With many DMs, its cost goes
 * as the inverse square of a bin's length, so its bins are longer. */
#define LEAST_BIN_S 1e-3       /* beside the sums */
#define LEAST_DMS_BIN_S 1.5e-3 /* the same, with many DMs */
#define LEAST_DMS_BIN_SAMPLES 3
#define LEAST_BINS 64            /* the sums resolve a period of fewer */
#define SHORTEST_PERIOD_BINS 120 /* with many DMs and no sums */
/* The sweep between two DMs, in the narrowest pulse's widths. That pulse loses 9% at worst, and 3% on
 * average. */
#define MOST_STEP 2.0
#define NARROWEST_BINS 1.5 /* the FFA's own steps in phase and period blur a pulse this much */
#define MOST_EXPECTED 30   /* of noise's lines that are tried at more DMs */

/* Within a channel, in the middle of the band. */
static double smear_s(const ws_series *series, double dm) {
    const ws_header *header = series->header;
    return series->sweep.longest * header->tsamp_s / header->nchan * fabs(dm - header->coherent_dm);
}

ws_ffa_options ws_ffa_options_at(const ws_periodic_options *options, const ws_series *series, int level) {
    double least_smear_s = INFINITY;
    for (size_t t = 0; t < series->trials.count; t++)
        if (series->trials.items[t].level == level)
            least_smear_s = fmin(least_smear_s, smear_s(series, series->trials.items[t].dm));
    const double tsamp_s = ldexp(series->header->tsamp_s, level);
    ws_ffa_options chosen = {options->min_period_s, options->max_period_s,
                             .least_bin_s = fmax(tsamp_s, BIN_PER_SMEAR * least_smear_s)};
    const bool many = series->trials.count > 1;
    if (options->method == WS_BY_FFA) {
        const double wanted_s =
            fmax(chosen.least_bin_s, many ? chosen.min_period_s / SHORTEST_PERIOD_BINS : 0);
        chosen.least_bin_s = fmin(wanted_s, chosen.min_period_s / LEAST_BINS);
    } else {
        const double wanted_s = many ? fmax(LEAST_DMS_BIN_SAMPLES * tsamp_s, LEAST_DMS_BIN_S) : LEAST_BIN_S;
        chosen.least_bin_s = fmax(chosen.least_bin_s, wanted_s);
        chosen.min_period_s = fmax(chosen.min_period_s, LEAST_BINS * chosen.least_bin_s);
    }
    return chosen;
}

/* Every zone of DMs has one, so that any line can be compared across them. */
void ws_choose_ffa_trials(const ws_periodic_options *options, const ws_series *series, const ws_scope *scope,
                          bool *folded) {
    const ws_series_trial *trials = series->trials.items;
    double last_dm = 0, bin_s = 0;
    for (int t = 0; t < scope->ndms && options->method != WS_BY_FFT; t++) {
        if (!t || trials[t].level != trials[t - 1].level) {
            const ws_ffa_options own = ws_ffa_options_at(options, series, trials[t].level);
            bin_s = fmax(own.min_period_s / WS_FFA_USUAL_BINS, own.least_bin_s);
        }
        const double width_s = hypot(NARROWEST_BINS * bin_s, smear_s(series, trials[t].dm));
        folded[t] = !t || t + 1 == scope->ndms || ws_dm_zone(scope, t) != ws_dm_zone(scope, t - 1) ||
                    fabs(trials[t + 1].dm - last_dm) * scope->sweep_s > MOST_STEP * width_s;
        if (folded[t]) last_dm = trials[t].dm;
    }
}

bool ws_add_skipped_trials(ws_lines *lines, const ws_series *series, const ws_scope *scope,
                           const bool *folded) {
    for (size_t i = 0, count = lines->count; i < count; i++) {
        const ws_line line = lines->items[i];
        if (line.harmonics || ws_log_expected_lines(scope, &line) > log(MOST_EXPECTED)) continue;
        for (int side = -1; side <= 1; side += 2) {
            int next = line.series + side;
            while (next >= 0 && next < scope->ndms && !folded[next])
                next += side;
            ws_line between = line;
            between.series += (next - line.series + side) / 3;
            if (between.series == line.series) continue;
            between.dm = series->trials.items[between.series].dm;
            between.level = series->trials.items[between.series].level;
            const double sweep = fabs(between.dm - line.dm) * scope->sweep_s * line.freq_hz;
            if (sweep > line.duty / 4 && between.level == line.level && !WS_APPEND(lines, between))
                return false;
        }
    }
    return true;
}
