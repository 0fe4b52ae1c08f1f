/* Counts follow the expected Euler characteristic of a smooth Gaussian field (Adler 1981, The Geometry of
 * Random Fields), which has a dimension for each of phase, frequency, DM, acceleration and jerk. */
#include "periodic/scope.h"

#include "periodic/grid.h"
#include "periodic/significance.h"

#define WIDTHS 6.0             /* independent duty cycles */
#define STAGES 5.0             /* lengths of sum */
#define HARMONIC_PER_DUTY 0.27 /* a Gaussian pulse's root-mean-square harmonic, times its duty cycle */

/* Independent trials along an axis over which the phase changes by `turns`, root mean square. */
static double trials_along(double turns, double harmonic, double snr, double most) {
    return fmin(1 + sqrt(2 * M_PI) * turns * harmonic * snr, most);
}

/* Fourier bins, DMs, accelerations and jerks. A `fitted` pulse is not bound to the grid of the last two. */
static double count_places(const ws_scope *scope, double freq_hz, double harmonic, double snr, bool fitted) {
    const double bins = freq_hz * scope->span_s * fmax(log(scope->highest_hz / scope->lowest_hz), 1);
    const double sweep = scope->dm_range * scope->sweep_s * freq_hz / sqrt(12);
    const double curve = ws_drift_bins(scope->accel_range_m_s2, freq_hz, scope->span_s) / sqrt(720);
    const double cubic = ws_wobble_bins(scope->jerk_range_m_s3, freq_hz, scope->span_s) / sqrt(100800);
    return scope->searches * fmax(bins, 1) * trials_along(sweep, harmonic, snr, scope->ndms) *
           trials_along(curve, harmonic, snr, fitted ? INFINITY : scope->naccels) *
           trials_along(cubic, harmonic, snr, fitted ? INFINITY : scope->njerks);
}

double ws_log_expected_sums(const ws_scope *scope, double freq_hz, int count, double log_p) {
    return log_p + log(STAGES * 2 * count * count_places(scope, freq_hz, count, 3, false));
}

double ws_log_expected_pulses(const ws_scope *scope, double freq_hz, double harmonic, double snr) {
    const double u = fmax(snr, 1), per_bin = 2 * M_PI / sqrt(12) * pow(harmonic * u, 2);
    return ws_log_gaussian_tail(snr) +
           log(WIDTHS * per_bin * count_places(scope, freq_hz, harmonic, u, true));
}

double ws_log_expected_lines(const ws_scope *scope, const ws_line *line) {
    if (line->harmonics) return ws_log_expected_sums(scope, line->freq_hz, line->harmonics, line->log_p);
    const double harmonic = fmax(HARMONIC_PER_DUTY / line->duty, 1);
    return ws_log_expected_pulses(scope, line->freq_hz, harmonic, line->score) + line->log_p -
           ws_log_gaussian_tail(line->score);
}

double ws_dm_response(const ws_scope *scope, double freq_hz, double dm_offset) {
    return 1 / fmax(M_PI * freq_hz * scope->sweep_s * fabs(dm_offset), 1);
}
