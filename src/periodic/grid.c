#include "periodic/grid.h"

#include "common/harmonics.h"

#define LEAST_TURNS 2         /* of the longest period */
#define FFA_HARMONICS 32      /* that an acceleration must not blur */
#define SUBBAND_SHARE 0.15    /* of the drift allowed, which goes to using one drift across a sub-band */
#define MOST_FINE_DRIFT 256.0 /* bins; sub-bands overlap by as much */

ws_grid ws_grid_at(const ws_periodic_options *options, const ws_series *series, int level) {
    const int64_t count = ws_series_length(series, level);
    const double tsamp_s = ldexp(series->header->tsamp_s, level);
    const double span_s = (double)count * tsamp_s, nyquist_hz = 0.5 / tsamp_s;
    const bool ffa = options->method == WS_BY_FFA;
    ws_grid grid = {count, tsamp_s, .lowest_hz = fmax(1 / options->max_period_s, LEAST_TURNS / span_s),
                    .highest_hz = fmin(1 / options->min_period_s, nyquist_hz)};
    grid.top_hz = fmin((ffa ? FFA_HARMONICS : options->harmonics) * grid.highest_hz, nyquist_hz);
    /* A drift of z bins that is left in a line costs it (pi z)^2 / 360 of its amplitude. */
    const double allowed = sqrt(360 * options->accel_loss) / M_PI, step = 2 * (1 - SUBBAND_SHARE) * allowed;
    grid.step_m_s2 = step / ws_drift_bins(1, grid.top_hz, span_s);
    const double reach = fmax(ceil(options->max_accel_m_s2 / grid.step_m_s2 - 0.5), 0);
    grid.needed = 2 * reach + 1;

    const double fine_drift =
        fmin(SUBBAND_SHARE * allowed * grid.top_hz * span_s / (WS_SUBBAND / 2.0), MOST_FINE_DRIFT);
    const double most = ffa ? 1 : fmin(2 * floor(fine_drift / step) + 1, WS_MOST_FINE_TRIALS);
    grid.nsegments = 2 * ceil((grid.needed / most - 1) / 2) + 1;
    grid.fine = (int)ceil((grid.needed / grid.nsegments - 1) / 2);
    return grid;
}

double ws_grid_accel(const ws_grid *grid, int segment, int trial) {
    return grid->step_m_s2 * (ws_trial_steps(segment) * (2 * grid->fine + 1) + ws_trial_steps(trial));
}
