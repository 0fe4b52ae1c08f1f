/* Bursts are made by brute force, on a grid much finer than the samples and channels, and measured. Errors
 * are right if (measured - true) / error, the pull, has mean 0 and standard deviation 1. */
#include "support.h"

#include <math.h>
#include <string.h>

#include "pipeline/stage.h"
#include "single_pulse/burst.h"

enum { NCHAN = 64, NSAMP = 1800, SUBSAMPLES = 8, SUBCHANNELS = 8, FINE = 400 * SUBSAMPLES };
#define TSAMP_S 2.5e-4
#define TOP_MHZ 1500.0
#define WIDTH_MHZ 4.0
#define LEVEL 100.0
#define SIGMA 3.0

typedef struct {
    double time_s, dm, fwhm_s, snr;
    double scattering_s; /* at the band's middle */
    int first_channel, nchan;
    double centre_mhz, bandwidth_mhz; /* of a Gaussian spectrum, or 0 */
} pulse;

static double freqs_mhz[NCHAN];
static float sky[NSAMP][NCHAN], data[NSAMP][NCHAN];
static const ws_run run = {.threads = 1};

static double uniform(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return ((double)(*state >> 11) + 0.5) / 0x1p53;
}

static double delay_s(double dm, double freq_mhz) {
    return dm / 2.41e-4 * (pow(freq_mhz, -2) - pow(TOP_MHZ, -2));
}

static void add_subchannel(const pulse *p, int channel, double freq_mhz, float (*to)[NCHAN]) {
    double step_s = TSAMP_S / SUBSAMPLES, sigma_s = p->fwhm_s / sqrt(8 * M_LN2);
    double centre_s = p->time_s + delay_s(p->dm, freq_mhz),
           middle_mhz = TOP_MHZ - WIDTH_MHZ * (NCHAN - 1) / 2;
    double tail_s = p->scattering_s * pow(freq_mhz / middle_mhz, -4), held = 0;
    double height =
        p->centre_mhz ? exp(-4 * M_LN2 * pow((freq_mhz - p->centre_mhz) / p->bandwidth_mhz, 2)) : 1;
    int first = (int)((centre_s - 6 * sigma_s) / step_s);
    for (int i = first; i < first + FINE && i < NSAMP * SUBSAMPLES; i++) {
        double x = ((i + 0.5) * step_s - centre_s) / sigma_s, arriving = x < 6 ? height * exp(-x * x / 2) : 0;
        if (x > 6 && held < 1e-5) break;
        double before = held; /* a leaky store is a convolution with an exponential */
        held = tail_s > 0 ? arriving + (held - arriving) * exp(-step_s / tail_s) : 0;
        to[i / SUBSAMPLES][channel] += (float)(tail_s > 0 ? (before + held) / 2 : arriving);
    }
}

/* Adds the pulse to the sky, and returns its area in a channel, in sigma times seconds. */
static double add_pulse(const pulse *p) {
    memset(data, 0, sizeof data);
    int end = p->nchan ? p->first_channel + p->nchan : NCHAN;
    for (int c = p->first_channel; c < end; c++)
        for (int part = 0; part < SUBCHANNELS; part++)
            add_subchannel(p, c, TOP_MHZ - WIDTH_MHZ * (c - 0.5 + (part + 0.5) / SUBCHANNELS), data);
    double power = 0, area = 0;
    for (int t = 0; t < NSAMP; t++)
        for (int c = 0; c < NCHAN; c++) {
            power += data[t][c] * data[t][c];
            area += data[t][c];
        }
    for (int t = 0; t < NSAMP; t++)
        for (int c = 0; c < NCHAN; c++)
            sky[t][c] += (float)(data[t][c] * p->snr / sqrt(power));
    return area * p->snr / sqrt(power) * TSAMP_S / (end - p->first_channel);
}

static void observe(uint64_t seed) {
    uint64_t state = seed * 0x9e3779b97f4a7c15U;
    for (int t = 0; t < NSAMP; t++)
        for (int c = 0; c < NCHAN; c += 2) {
            double radius = sqrt(-2 * log(uniform(&state))), angle = 2 * M_PI * uniform(&state);
            data[t][c] = (float)(LEVEL + SIGMA * (sky[t][c] + radius * cos(angle)));
            data[t][c + 1] = (float)(LEVEL + SIGMA * (sky[t][c + 1] + radius * sin(angle)));
        }
}

static bool read_data(ws_cursor *cursor, ws_block *block, ws_error *err) {
    memcpy(ws_block_floats(block).data, data[block->first], (size_t)block->count * sizeof data[0]);
    return true;
}

static bool try_measure(ws_burst *burst, ws_burst_guess guess, ws_error *err) {
    static const ws_stage stage = {.name = "memory", .read = read_data};
    for (int c = 0; c < NCHAN; c++)
        freqs_mhz[c] = TOP_MHZ - c * WIDTH_MHZ;
    ws_stream *stream = ws_stream_derive(&stage, NULL, 0, err);
    stream->header = (ws_header){.nchan = NCHAN,
                                 .nsamp = NSAMP,
                                 .tsamp_s = TSAMP_S,
                                 .freqs_mhz = freqs_mhz,
                                 .chan_width_mhz = WIDTH_MHZ,
                                 .ref_freq_mhz = TOP_MHZ,
                                 .dm = NAN};
    guess.freq_hi_mhz = INFINITY, guess.dispersion_constant = WS_DISPERSION_CONSTANT;
    bool ok = ws_burst_measure(burst, &(ws_burst_reader){.stream = stream}, &guess, &run, err);
    ws_stream_release(stream);
    return ok;
}

static ws_burst measure_guess(ws_burst_guess guess) {
    ws_burst burst;
    ws_error err;
    if (!try_measure(&burst, guess, &err)) fail_msg("%s", err.message);
    return burst;
}

static ws_burst measure(double time_s, double dm, double width_s) {
    return measure_guess((ws_burst_guess){time_s, dm, .width_s = width_s});
}

static int trials_wanted(int usual) {
    const char *wanted = getenv("BURST_TRIALS");
    return wanted ? (int)strtol(wanted, NULL, 10) : usual;
}

typedef struct {
    double count, sum, squares, within;
} pulls;

static void add_pull(pulls *all, ws_measure measured, double truth) {
    double pull = (measured.value - truth) / measured.error;
    if (isnan(pull)) return;
    *all =
        (pulls){all->count + 1, all->sum + pull, all->squares + pull * pull, all->within + (fabs(pull) < 1)};
}

/* Allows 3.5 standard errors, and a tenth more for what linear errors cannot describe. */
static void check_pulls(const char *name, pulls all, int trials) {
    double mean = all.sum / all.count, sigma = sqrt(all.squares / all.count - mean * mean);
    if (getenv("VERBOSE"))
        print_message("# %-12s %3.0f pulls: mean %5.2f, sigma %4.2f, %2.0f%% within 1\n", name, all.count,
                      mean, sigma, 100 * all.within / all.count);
    assert_true(all.count >= 0.95 * trials);
    if (!(fabs(mean) < 0.1 + 3.5 / sqrt(all.count) && fabs(sigma - 1) < 0.1 + 3.5 / sqrt(2 * all.count)))
        fail_msg("%s: pulls have mean %.2f and sigma %.2f", name, mean, sigma);
}

typedef struct {
    pulls time, dm, structure_dm, fwhm, scattering, fluence, peak, snr;
    int trials, scattered, split, narrowed, unresolved, over_limits;
    double dm_error, limit_s; /* means */
} survey;

/* Of the sky's profile over the whole band, for an SEFD of 1. */
static double true_peak(double dm) {
    double peak = 0;
    for (double t = 0; t < NSAMP - 1 - delay_s(dm, TOP_MHZ - NCHAN * WIDTH_MHZ) / TSAMP_S; t += 0.25) {
        double sum = 0;
        for (int c = 0; c < NCHAN; c++) { /* the nearest sample, whose errors the channels average away */
            sum += sky[lround(t + delay_s(dm, TOP_MHZ - c * WIDTH_MHZ) / TSAMP_S)][c];
        }
        peak = fmax(peak, sum / NCHAN);
    }
    return peak / sqrt(TSAMP_S * WIDTH_MHZ * 1e6);
}

static survey repeat(pulse p, double width_s) {
    survey s = {.trials = trials_wanted(40)};
    memset(sky, 0, sizeof sky);
    double fluence = add_pulse(&p) / sqrt(TSAMP_S * WIDTH_MHZ * 1e6);
    double peak = true_peak(p.dm);
    for (int seed = 1; seed <= s.trials; seed++) {
        observe((uint64_t)seed);
        ws_burst b = measure(p.time_s + 0.5 * width_s, p.dm + 0.5, width_s);
        /* A tail too short to detect delays the pulse by its length. */
        double unseen_s = isnan(b.scattering_s.value) ? p.scattering_s * pow(TOP_MHZ / 1374, -4) : 0;
        add_pull(&s.time, b.whole.time_s, p.time_s + unseen_s);
        add_pull(&s.dm, b.dm, p.dm);
        add_pull(&s.structure_dm, b.structure_dm, p.dm);
        add_pull(&s.fwhm, b.whole.fwhm_s, p.fwhm_s);
        add_pull(&s.scattering, b.scattering_s, p.scattering_s * pow(b.scattering_freq_mhz / 1374, -4));
        add_pull(&s.fluence, b.fluence, fluence);
        add_pull(&s.peak, b.peak, peak);
        add_pull(&s.snr, (ws_measure){b.whole.snr, hypot(1, 0.01 * p.snr)}, p.snr);
        s.scattered += !isnan(b.scattering_s.value);
        s.split += b.count > 1;
        s.narrowed += b.freq_hi_mhz - b.freq_lo_mhz < NCHAN * WIDTH_MHZ;
        s.unresolved += !isnan(b.fwhm_limit_s);
        s.over_limits += p.scattering_s > b.scattering_limit_s || p.fwhm_s > b.fwhm_limit_s;
        s.dm_error += b.dm.error / s.trials;
        s.limit_s += isnan(b.scattering_limit_s) ? 0 : b.scattering_limit_s / s.trials;
    }
    if (getenv("VERBOSE"))
        print_message("# scattered %d, split %d, over a limit %d\n", s.scattered, s.split, s.over_limits);
    return s;
}

static void check_common(const survey *s) {
    check_pulls("time", s->time, s->trials);
    check_pulls("dm", s->dm, s->trials);
    check_pulls("fwhm", s->fwhm, s->trials);
    check_pulls("fluence", s->fluence, s->trials);
    check_pulls("peak", s->peak, s->trials);
    check_pulls("snr", s->snr, s->trials);
    assert_true(s->narrowed <= s->trials / 20 && s->split <= s->trials / 40);
}

static void plain_burst_has_true_errors(void **state) {
    pulse p = {0.20003, 60, 2e-3, .snr = 20};
    survey s = repeat(p, 2e-3);
    check_common(&s);
    check_pulls("structure", s.structure_dm, s.trials);
    assert_true(s.scattered <= s.trials / 20);
    assert_true(s.limit_s > 0.05 * p.fwhm_s && s.limit_s < 0.5 * p.fwhm_s);
    /* No estimate can beat sqrt(2) sigma / (S/N) in arrival time, over the spread of the band's delays. */
    double spread_s = delay_s(1, TOP_MHZ - NCHAN * WIDTH_MHZ) / sqrt(12);
    double bound = M_SQRT2 * p.fwhm_s / sqrt(8 * M_LN2) / p.snr / spread_s;
    assert_true(s.dm_error > 0.95 * bound && s.dm_error < 1.2 * bound);
}

static void faint_burst_has_true_errors(void **state) {
    survey s = repeat((pulse){0.2, 60, 3e-3, .snr = 10}, 2e-3);
    check_common(&s);
}

static void scattered_burst_has_true_errors(void **state) {
    survey s = repeat((pulse){0.15, 60, 1.2e-3, 60, .scattering_s = 1.5e-3}, 2.5e-3);
    check_common(&s);
    check_pulls("scattering", s.scattering, s.trials);
}

static void smearing_is_taken_out_of_the_width(void **state) {
    survey s = repeat((pulse){0.10007, 200, 1e-3, .snr = 60}, 2.5e-3); /* channels smear it by 2.5 ms */
    check_common(&s);
    check_pulls("structure", s.structure_dm, s.trials);
    assert_true(s.scattered <= s.trials / 20);
}

static void narrow_band_burst_has_true_errors(void **state) {
    survey s = repeat((pulse){0.2, 60, 2e-3, 20, .first_channel = 30, .nchan = 20}, 2e-3);
    check_pulls("time", s.time, s.trials);
    check_pulls("dm", s.dm, s.trials);
    check_pulls("fwhm", s.fwhm, s.trials);
    assert_int_equal(s.narrowed, s.trials);
}

static void limits_hold_what_cannot_be_measured(void **state) {
    survey s = repeat((pulse){0.2, 80, 1.5e-4, 15, .scattering_s = 2e-5}, 1e-3);
    assert_true(s.unresolved >= 0.8 * s.trials);
    assert_true(s.over_limits <= s.trials / 10);
    check_pulls("dm", s.dm, s.trials);
    check_pulls("time", s.time, s.trials);
}

static void finds_a_narrow_band_from_a_rough_guess(void **state) {
    memset(sky, 0, sizeof sky);
    add_pulse(&(pulse){0.2, 60, 2e-3, 30, .first_channel = 32, .nchan = 16});
    observe(1);
    ws_burst b = measure(0.22, 50, 0);
    assert_float_equal(b.freq_hi_mhz, TOP_MHZ - 31.5 * WIDTH_MHZ, 0.01);
    assert_float_equal(b.freq_lo_mhz, TOP_MHZ - 47.5 * WIDTH_MHZ, 0.01);
    assert_float_equal(b.dm.value, 60, 4 * b.dm.error);
    assert_float_equal(b.whole.snr, 30, 4);
}

#define DRIFT_MHZ_S (-40 / 2e-3)

static pulse sub_burst(int k, double snr) {
    return (pulse){0.2 + 2e-3 * k,     20, 1e-3, snr, .centre_mhz = 1420 + DRIFT_MHZ_S * 2e-3 * k,
                   .bandwidth_mhz = 70};
}

static void add_train(double snr) {
    memset(sky, 0, sizeof sky);
    for (int k = 0; k < 3; k++) {
        const pulse p = sub_burst(k, snr);
        add_pulse(&p);
    }
}

static void check_train(bool dm_fixed) {
    const int trials = trials_wanted(30);
    pulls dm = {0}, drift = {0}, time = {0}, fwhm = {0}, centre = {0}, bandwidth = {0};
    add_train(20);
    for (int seed = 1; seed <= trials; seed++) {
        observe((uint64_t)seed);
        const ws_burst b = measure_guess((ws_burst_guess){0.202, 23, 3e-3, .dm_fixed = dm_fixed, 20});
        add_pull(&dm, b.structure_dm, 20);
        add_pull(&drift, b.drift_mhz_s, DRIFT_MHZ_S);
        if (b.count != 3) continue;
        const ws_burst_part *part = b.parts + seed % 3; /* one a trial, since their errors are correlated */
        const pulse p = sub_burst(seed % 3, 0);
        add_pull(&time, part->time_s, p.time_s);
        add_pull(&fwhm, part->fwhm_s, p.fwhm_s);
        add_pull(&centre, part->centre_mhz, p.centre_mhz);
        add_pull(&bandwidth, part->bandwidth_mhz, p.bandwidth_mhz);
    }
    if (!dm_fixed) check_pulls("structure", dm, trials);
    check_pulls("drift", drift, trials);
    check_pulls("time", time, trials);
    check_pulls("fwhm", fwhm, trials);
    check_pulls("centre", centre, trials);
    check_pulls("bandwidth", bandwidth, trials);
}

/* Sub-bursts that drift down in frequency add up best at a DM that is too high. */
static void sub_bursts_have_true_errors(void **state) {
    check_train(false);
}

static void sub_bursts_have_true_errors_at_a_fixed_dm(void **state) {
    check_train(true);
}

static void faint_sub_bursts_give_no_false_structure(void **state) {
    add_train(6);
    int blended = 0;
    for (uint64_t seed = 1; seed <= 20; seed++) {
        observe(seed);
        const ws_burst b = measure(0.2, 28, 3e-3);
        blended += b.dm.value - 20 > 4 * b.dm.error;
        assert_false(fabs(b.structure_dm.value - 20) > 4 * b.structure_dm.error);
    }
    assert_true(blended > 0);
}

static void sub_bursts_need_not_have_gaussian_spectra(void **state) {
    memset(sky, 0, sizeof sky);
    for (int i = 0; i < 3; i++)
        add_pulse(&(pulse){0.2 + 1.5e-3 * i, 20, 5e-4, 40, .first_channel = 20 * i, .nchan = 24});
    observe(1);
    ws_burst b = measure(0.2, 23, 2e-3);
    assert_int_equal(b.count, 3);
    assert_float_equal(b.structure_dm.value, 20, 4 * b.structure_dm.error);
    assert_true(b.structure_dm.error < 0.4);
}

static void faint_burst_beside_a_bright_one_has_true_errors(void **state) {
    const int trials = trials_wanted(30);
    const pulse faint = {0.206, 60, 2e-3, .snr = 15};
    pulls time = {0}, fwhm = {0}, area = {0};
    memset(sky, 0, sizeof sky);
    add_pulse(&(pulse){0.2, 60, 2e-3, .snr = 150});
    const double fluence = add_pulse(&faint) / sqrt(TSAMP_S * WIDTH_MHZ * 1e6);
    for (int seed = 1; seed <= trials; seed++) {
        observe((uint64_t)seed);
        const ws_burst b = measure(faint.time_s, 60, 3e-3);
        assert_true(b.neighbours >= 1);
        add_pull(&time, b.whole.time_s, faint.time_s);
        add_pull(&fwhm, b.whole.fwhm_s, faint.fwhm_s);
        add_pull(&area, b.fluence, fluence);
    }
    check_pulls("time", time, trials);
    check_pulls("fwhm", fwhm, trials);
    check_pulls("fluence", area, trials);
}

static void shrugs_off_bad_channels(void **state) {
    memset(sky, 0, sizeof sky);
    add_pulse(&(pulse){0.2, 60, 2e-3, .snr = 25});
    observe(1);
    for (int t = 0; t < NSAMP; t++) {
        data[t][3] = 0;
        data[t][20] = NAN;
        data[t][40] += (float)(1000 * sin(t / 30.0));
        data[t][41] = t == 800 ? INFINITY : data[t][41];
    }
    ws_burst b = measure(0.2, 60, 2e-3);
    assert_float_equal(b.dm.value, 60, 4 * b.dm.error);
    assert_float_equal(b.whole.fwhm_s.value, 2e-3, 4 * b.whole.fwhm_s.error);
    assert_float_equal(b.whole.snr, 25, 4);
}

static void finds_nothing_in_noise(void **state) {
    memset(sky, 0, sizeof sky);
    for (uint64_t seed = 1; seed <= 10; seed++) {
        observe(seed);
        ws_burst b;
        ws_error err;
        assert_false(try_measure(&b, (ws_burst_guess){0.2, 60, .width_s = seed % 2 ? 2e-3 : 0}, &err));
        assert_non_null(strstr(err.message, "there is no burst near"));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plain_burst_has_true_errors),
        cmocka_unit_test(faint_burst_has_true_errors),
        cmocka_unit_test(scattered_burst_has_true_errors),
        cmocka_unit_test(smearing_is_taken_out_of_the_width),
        cmocka_unit_test(narrow_band_burst_has_true_errors),
        cmocka_unit_test(limits_hold_what_cannot_be_measured),
        cmocka_unit_test(finds_a_narrow_band_from_a_rough_guess),
        cmocka_unit_test(sub_bursts_have_true_errors),
        cmocka_unit_test(sub_bursts_have_true_errors_at_a_fixed_dm),
        cmocka_unit_test(faint_sub_bursts_give_no_false_structure),
        cmocka_unit_test(sub_bursts_need_not_have_gaussian_spectra),
        cmocka_unit_test(faint_burst_beside_a_bright_one_has_true_errors),
        cmocka_unit_test(shrugs_off_bad_channels),
        cmocka_unit_test(finds_nothing_in_noise),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
