#include "periodic/grid.h"

#include "common/harmonics.h"

#define LEAST_TURNS 2          /* of the longest period */
#define FFA_HARMONICS 32       /* that an acceleration must not blur */
#define SUBBAND_SHARE 0.15     /* of the drift allowed, which goes to using one drift across a sub-band */
#define MOST_FINE_SPREAD 256.0 /* bins, from each of acceleration and jerk; sub-bands overlap by as much */
#define MOST_FINE_ACCELS 255
/* Above this, a pulse 125 µs wide has 6% of its power, and hardly any are seen narrower. */
#define USUAL_TOP_HZ 4000.0
#define FEWEST_HARMONICS 4 /* of the fastest pulsar asked for */

/* What one of acceleration and jerk does to the highest harmonic. */
typedef struct {
    double most;      /* that was asked for */
    double bins;      /* for a unit of it */
    double allowed;   /* bins that cost `accel_loss` */
    double most_fine; /* bins */
} demand;

/* `coarseness` is the highest harmonic's frequency over that which must keep within the loss. */
static ws_grid_axis make_axis(demand d, double coarseness, double top_bin, double most_trials) {
    const double exhaustive = 2 * (1 - SUBBAND_SHARE) * d.allowed / d.bins;
    ws_grid_axis axis = {.step = coarseness * exhaustive};
    axis.needed = 2 * fmax(ceil(d.most / axis.step - 0.5), d.most > exhaustive / 2) + 1;
    const double fine_bins = fmin(SUBBAND_SHARE * d.allowed * top_bin / (WS_SUBBAND / 2.0), d.most_fine);
    const double most = 2 * floor(fmin(fine_bins / (axis.step * d.bins), (most_trials - 1) / 2)) + 1;
    axis.nsegments = 2 * ceil((axis.needed / most - 1) / 2) + 1;
    axis.fine = (int)ceil((axis.needed / axis.nsegments - 1) / 2);
    return axis;
}

ws_grid ws_grid_at(const ws_periodic_options *options, const ws_series *series, int level) {
    const int64_t count = ws_series_length(series, level);
    const double tsamp_s = ldexp(series->header->tsamp_s, level);
    const double span_s = (double)count * tsamp_s, nyquist_hz = 0.5 / tsamp_s;
    const bool ffa = options->method == WS_BY_FFA;
    ws_grid grid = {count, ws_padded_length(count), tsamp_s,
                    .lowest_hz = fmax(1 / options->max_period_s, LEAST_TURNS / span_s),
                    .highest_hz = fmin(1 / options->min_period_s, nyquist_hz)};
    grid.top_hz = fmin((ffa ? FFA_HARMONICS : options->harmonics) * grid.highest_hz, nyquist_hz);
    const bool staged = !options->exhaustive && !ffa;
    const double top_hz = grid.moving_top_hz =
        fmin(grid.top_hz, staged ? fmax(USUAL_TOP_HZ, FEWEST_HARMONICS * grid.highest_hz) : INFINITY);
    /* A sum suits a pulse whose root-mean-square harmonic is half of its highest. */
    const double coarseness = staged ? fmin(top_hz / grid.highest_hz, 2) : 1;
    /* A drift z and a wobble w that are left in a line cost it (pi z)^2 / 360 and (pi w)^2 / 50400 of its
     * amplitude. */
    const demand accel = {options->max_accel_m_s2, ws_drift_bins(1, top_hz, span_s),
                          sqrt(360 * options->accel_loss) / M_PI, MOST_FINE_SPREAD / ws_spread_bins(1, 0)};
    const demand jerk = {options->max_jerk_m_s3, ws_wobble_bins(1, top_hz, span_s),
                         sqrt(50400 * options->accel_loss) / M_PI, MOST_FINE_SPREAD / ws_spread_bins(0, 1)};
    grid.accel = make_axis(accel, coarseness, top_hz * span_s, ffa ? 1 : MOST_FINE_ACCELS);
    const int naccels = 2 * grid.accel.fine + 1;
    grid.jerk = make_axis(jerk, coarseness, top_hz * span_s, ffa ? 1 : WS_MOST_FINE_TRIALS / (double)naccels);
    grid.needed = grid.accel.needed * grid.jerk.needed;
    grid.nsegments = grid.accel.nsegments * grid.jerk.nsegments;
    grid.ntrials = naccels * (2 * grid.jerk.fine + 1);
    return grid;
}

static double value_at(const ws_grid_axis *axis, int segment, int trial) {
    return axis->step * (ws_trial_steps(segment) * (2 * axis->fine + 1) + ws_trial_steps(trial));
}

ws_arc ws_grid_arc(const ws_grid *grid, int segment, int trial) {
    const int nsegments = (int)grid->accel.nsegments, naccels = 2 * grid->accel.fine + 1;
    return (ws_arc){value_at(&grid->accel, segment % nsegments, trial % naccels),
                    value_at(&grid->jerk, segment / nsegments, trial / naccels)};
}
