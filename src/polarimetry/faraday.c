#include "polarimetry/faraday.h"

#include <fftw3.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/physics.h"

#define TRIALS_A_WIDTH 6
#define MOST_TRIALS (1 << 23)
#define CLEAR_SIGMA 2.5

/* Of the wavelength squared, with each channel counted by its weight squared. */
typedef struct {
    double total, mean, sigma;
} spread;

static spread spread_of(const ws_faraday *data) {
    double total = 0, sum = 0, squares = 0;
    for (int c = 0; c < data->nchan; c++)
        total += pow(data->weights[c], 2), sum += pow(data->weights[c], 2) * data->lambda2_m2[c];
    for (int c = 0; c < data->nchan; c++)
        squares += pow(data->weights[c] * (data->lambda2_m2[c] - sum / total), 2);
    return (spread){total, sum / total, sqrt(squares / total)};
}

static double complex term(const ws_faraday *data, int part, int c, double rm) {
    return data->weights[c] * data->qu[(size_t)part * data->nchan + c] *
           cexp(-2 * I * rm * data->lambda2_m2[c]);
}

static double norm(double complex z) {
    return creal(z) * creal(z) + cimag(z) * cimag(z);
}

double complex ws_faraday_sum(const ws_faraday *data, int part, double rm) {
    double complex sum = 0;
    for (int c = 0; c < data->nchan; c++)
        sum += term(data, part, c, rm);
    return sum;
}

double ws_faraday_power(const ws_faraday *data, double rm) {
    double power = 0;
    for (int part = 0; part < data->nparts; part++)
        power += norm(ws_faraday_sum(data, part, rm)) / data->variances[part];
    return power / spread_of(data).total;
}

double ws_faraday_width(const ws_faraday *data) {
    return WS_FWHM_PER_SIGMA / 2 / spread_of(data).sigma;
}

/* Each channel is shared between two cells of an even grid in wavelength squared, so one FFT gives every RM.
 * The grid may wrap around, which changes no trial's phase. */
static void fill_grid(const ws_faraday *data, int part, double cell_m2, fftwf_complex *grid, int size) {
    memset(grid, 0, size * sizeof *grid);
    for (int c = 0; c < data->nchan; c++) {
        const double place = fmod(data->lambda2_m2[c] / cell_m2, size), share = place - floor(place);
        const double complex value = data->weights[c] * data->qu[(size_t)part * data->nchan + c];
        grid[(int)place] += (fftwf_complex)(value * (1 - share));
        grid[((int)place + 1) % size] += (fftwf_complex)(value * share);
    }
}

/* Only the middle half of the FFT is used, where sharing costs little. */
bool ws_faraday_search(const ws_faraday *data, double reach, double *rm, ws_error *err) {
    const double wanted = 4 * reach * TRIALS_A_WIDTH / ws_faraday_width(data);
    if (!(wanted <= MOST_TRIALS))
        return ws_fail(err, "RMs up to %g are too many to try in this band; lower max_rm_rad_m2", reach);
    const int size = 1 << (int)ceil(log2(fmax(wanted, 16))), most = size / 4;
    fftwf_complex *grid = fftwf_alloc_complex(size);
    float *powers = calloc(2 * most + 1, sizeof *powers);
    fftwf_plan plan =
        grid && powers ? fftwf_plan_dft_1d(size, grid, grid, FFTW_FORWARD, FFTW_ESTIMATE) : NULL;
    for (int part = 0; plan && part < data->nparts; part++) {
        fill_grid(data, part, M_PI / 4 / reach, grid, size);
        fftwf_execute(plan);
        for (int j = -most; j <= most; j++)
            powers[j + most] += (float)(norm(grid[(j + size) % size]) / data->variances[part]);
    }
    double best = -1;
    for (int j = -most; plan && j <= most; j++) {
        const double x = M_PI * j / size, kept = 1 - x * x / 6,
                     power = powers[j + most] / (kept * kept * kept * kept);
        if (power > best) best = power, *rm = reach * j / most;
    }
    const bool ok = plan || ws_fail_memory(err);
    if (plan) fftwf_destroy_plan(plan);
    fftwf_free(grid);
    free(powers);
    return ok;
}

/* The tail of chi squared, times Rice's number of independent RMs. */
double ws_faraday_log_chance(const ws_faraday *data, double power, double reach) {
    const double k = data->nparts, y = power / 2;
    if (!(y > k)) return 0;
    const double trials = 1 + 4 * reach * spread_of(data).sigma * sqrt(y / M_PI);
    return log(trials) - y + (k - 1) * log(y) - lgamma(k) - log1p(-(k - 1) / y);
}

/* Newton's method on the power. The weights are only near the true amplitudes, so the error is the scatter of
 * the slope over the curvature, rather than the curvature's alone. */
ws_faraday_fit ws_faraday_refine(const ws_faraday *data, double rm) {
    const spread band = spread_of(data);
    const double longest = ws_faraday_width(data) / 4;
    ws_faraday_fit fit = {.rm = rm};
    for (int round = 0; round < 20; round++) {
        double power = 0, offset = 0, slope = 0, curvature = 0, counted = 0;
        double complex shared = 0;
        for (int part = 0; part < data->nparts; part++) {
            double complex sum = 0, first = 0, second = 0;
            for (int c = 0; c < data->nchan; c++) {
                const double complex z = term(data, part, c, fit.rm);
                const double x = data->lambda2_m2[c] - band.mean;
                sum += z, first += x * z, second += x * x * z;
            }
            const double weight = 1 / data->variances[part];
            power += weight * norm(sum), offset += weight * creal(first * conj(sum));
            const double complex own = weight * data->baselines[part] * sum;
            shared += own, counted += norm(own);
            slope += 4 * weight * cimag(first * conj(sum));
            curvature += 8 * weight * (creal(second * conj(sum)) - norm(first));
        }
        offset /= power;
        const double move = curvature > 0 ? slope / curvature : copysign(longest, slope);
        fit.rm += fmax(-longest, fmin(move, longest));
        fit.error = 4 * sqrt((power - counted + norm(shared)) * band.total) * hypot(band.sigma, offset) /
                    fabs(curvature);
        fit.pivot_m2 = band.mean + offset;
        if (!(fabs(move) > 1e-3 * fit.error)) break;
    }
    return fit;
}

double ws_faraday_misfit(const ws_faraday *data, double rm) {
    double squares = 0, fourths = 0;
    for (int part = 0; part < data->nparts; part++) {
        const double complex back = cexp(-I * carg(ws_faraday_sum(data, part, rm)));
        for (int c = 0; c < data->nchan; c++)
            squares += pow(cimag(term(data, part, c, rm) * back), 2) / data->variances[part];
    }
    for (int c = 0; c < data->nchan; c++)
        fourths += pow(data->weights[c], 4);
    const double total = spread_of(data).total, count = data->nparts * total * total / fourths;
    const double freedom = count - data->nparts - 1,
                 ratio = squares / (total * data->nparts) * count / freedom;
    return freedom >= 2 && ratio > 1 + CLEAR_SIGMA * sqrt(2 / freedom) ? sqrt(ratio) : 1;
}
