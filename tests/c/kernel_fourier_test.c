/* The FFT search's kernels against direct sums. Transforms round differently on each back end, so each is
 * held to the reference. */
#include <complex.h>

#include "conformance.h"

#include "backend/fourier_kernels.h"
#include "core/list.h"

#define run(kernel, ...) suite.current->device->backend->fourier->kernel(suite.current->device, __VA_ARGS__)

static float complex *noise_spectra(int64_t count) {
    float complex *values = host_array(count, sizeof *values);
    for (int64_t i = 0; i < count; i++)
        values[i] = (float complex)((gaussian() + I * gaussian()) / M_SQRT2);
    return values;
}

static double power_of(double complex x) {
    return creal(x) * creal(x) + cimag(x) * cimag(x);
}

static double decoded(int code) {
    return (code < 128 ? code : ldexp(1 + (code % 8) / 8.0, 7 + (code - 128) / 8)) / 3.0;
}

static void expands_a_ring_across_its_end(void **state) {
    enum { RING = 2048, FIRST = 1500, BINS = 1999, LENGTH = 2016 };
    begin_case("expand");
    uint8_t *ring = host_array(RING, 1);
    for (int i = 0; i < RING; i++)
        ring[i] = (uint8_t)below(256);
    FOR_EACH_BACK_END {
        const ws_expand_job job = {
            to_device(ring, RING), RING, FIRST, BINS, LENGTH, to_device(NULL, LENGTH * sizeof(float))};
        run(expand, &job);
        const float *got = from_device(job.series, LENGTH * sizeof(float));
        for (int i = 0; i < LENGTH; i++)
            expect_near(got[i], i < BINS ? ring[(FIRST + i) % RING] - WS_BYTE_ZERO : 0, 0, "sample %d", i);
    }
    end_test();
}

/* The third Legendre polynomial from -half to half, with a leading term of x^3. */
static double legendre(double x, double half) {
    return (5 * pow(x / half, 3) - 3 * x / half) / 5 * pow(half, 3);
}

/* A tone that an acceleration and a jerk have bent comes out straight, even with taps that only interpolate
 * linearly. */
static void check_resampling(double curve, double cubic) {
    enum { LENGTH = 20000 };
    const double middle = 9000, omega = 0.1;
    begin_case("resample");
    float *in = host_array(LENGTH, sizeof *in), taps[WS_RESAMPLING_PHASES][WS_RESAMPLING_TAPS] = {0};
    for (int phase = 0; phase < WS_RESAMPLING_PHASES; phase++) {
        taps[phase][WS_RESAMPLING_TAPS / 2] = (float)phase / WS_RESAMPLING_PHASES;
        taps[phase][WS_RESAMPLING_TAPS / 2 - 1] = 1 - (float)phase / WS_RESAMPLING_PHASES;
    }
    for (int i = 0; i < LENGTH; i++)
        in[i] = (float)sin(omega * (i - curve * pow(i - middle, 2) - cubic * legendre(i - middle, middle)));
    FOR_EACH_BACK_END {
        const ws_resample_job job = {to_device(in, LENGTH * sizeof *in),
                                     to_device(NULL, LENGTH * sizeof *in),
                                     LENGTH,
                                     middle,
                                     curve,
                                     cubic,
                                     to_device(taps, sizeof taps)};
        run(resample, &job);
        const float *got = from_device(job.out, LENGTH * sizeof *in);
        for (int i = 0; i < LENGTH - 60; i++)
            expect_near(got[i], sin(omega * i), 0.012, "sample %d", i);
        expect_near(got[LENGTH - 1], 0, 0, "the sample past the end");
    }
}

static void resamples_an_accelerated_tone(void **state) {
    check_resampling(4e-7, 0);
    check_resampling(1e-7, 2e-11);
    end_test();
}

static int rising(const void *a, const void *b) {
    return WS_ORDER(*(const double *)a, *(const double *)b);
}

static void whitens_by_medians_and_zaps_sidelobes(void **state) {
    enum { BINS = 9001, STRIDE = 9008, SERIES = 2, WINDOWS = 4, LINE = 3000 };
    static const ws_bins windows[WINDOWS + 1] = {{1, 8}, {9, 799}, {808, 4096}, {4904, 4096}, {2000, 4096}};
    static const ws_bins ranges[] = {{LINE - 1, 3}, {5000, 300}};
    begin_case("whiten");
    float complex *in = noise_spectra((int64_t)SERIES * STRIDE);
    for (int k = 0; k < STRIDE; k++)
        in[STRIDE + k] *= 1000;
    in[LINE] = 90;
    FOR_EACH_BACK_END {
        const ws_spectra spectra = {to_device(in, sizeof *in * SERIES * STRIDE), SERIES, BINS, STRIDE};
        const ws_whiten_job job = {spectra, to_device(windows, sizeof windows), WINDOWS, 1e-9f,
                                   to_device(NULL, sizeof(float) * SERIES * (WINDOWS + 1))};
        run(whiten, &job);
        run(zap, &(ws_zap_job){spectra, to_device(ranges, sizeof ranges), 2,
                               to_device(NULL, 4 * sizeof(int32_t))});
        const float *medians = from_device(job.medians, sizeof(float) * SERIES * (WINDOWS + 1));
        const float complex *got = from_device(spectra.values, sizeof *in * SERIES * STRIDE);
        for (int s = 0; s < SERIES; s++, got += STRIDE) {
            for (int w = 0; w <= WINDOWS; w++) {
                double powers[WS_NOISE_BINS];
                for (int k = 0; k < windows[w].count; k++)
                    powers[k] = power_of(in[s * STRIDE + windows[w].first + k]);
                qsort(powers, windows[w].count, sizeof *powers, rising);
                expect_near(*medians++ / powers[windows[w].count / 2], 1, 0.003, "median %d of %d", w, s);
            }
            for (int k = 400; k < BINS - 1; k++) {
                const bool zapped = (k >= 5000 && k < 5300) || abs(k - LINE) <= (s ? 1 : 29);
                if (!s && !zapped && abs(k - LINE) < 34) continue;
                expect_near(cabsf(got[k] / in[s * STRIDE + k]) * (s ? 1000 : 1), !zapped, 0.04,
                            "gain %d of %d", k, s);
            }
            expect_near(cabsf(got[0]) + cabsf(got[BINS - 1]), 0, 0, "the ends of %d", s);
        }
    }
    end_test();
}

/* The transform of a tone whose frequency falls by `fall` bins, and is `bin` at the share `middle` of its
 * length. */
static void add_falling_tone(float complex *spectrum, double bin, double fall, double wobble, double middle,
                             double amplitude) {
    enum { STEPS = 2048, REACH = 200 };
    for (int k = (int)bin - REACH; k <= (int)bin + REACH; k++) {
        double complex sum = 0;
        for (int n = 0; n < STEPS; n++) {
            const double t = (n + 0.5) / STEPS;
            sum += cexp(
                2 * M_PI * I *
                ((bin - k) * t - fall / 2 * pow(t - middle, 2) - wobble / 6 * legendre(t - middle, middle)));
        }
        spectrum[k] += (float complex)(amplitude * sum / STEPS);
    }
}

static void gathers_each_tone_at_its_own_trial(void **state) {
    enum {
        BINS = 12001,
        MARGIN = 96,
        STEP = WS_SUBBAND - 2 * MARGIN,
        BANDS = 4,
        ACCELS = 5,
        TRIALS = 15,
        SERIES = 2
    };
    const int64_t stride = 2 * BANDS * STEP + WS_POWERS_SLACK;
    const double drift = 0.003, wobble = 0.02, middle = 0.45;
    static const struct {
        double bin;
        int band, trial, steps, jerk_steps;
    } tones[] = {{700, 0, 0, 0, 0},    {STEP - 0.5, 0, 1, 1, 0}, {2 * STEP, 2, 4, -2, 0},
                 {6000.5, 1, 3, 2, 0}, {5000, 1, 5, 0, 1},       {9000.5, 2, 12, -1, -1}};
    begin_case("powers");
    float complex *in = noise_spectra((int64_t)SERIES * BINS);
    memset(in + BINS, 0, BINS * sizeof *in);
    for (int i = 0; i < COUNT(tones); i++)
        add_falling_tone(in + BINS, tones[i].bin, tones[i].steps * drift * (tones[i].band + 0.5) * STEP,
                         tones[i].jerk_steps * wobble * (tones[i].band + 0.5) * STEP, middle, 6);
    FOR_EACH_BACK_END {
        const ws_spectra spectra = {to_device(in, sizeof *in * SERIES * BINS), SERIES, BINS, BINS};
        const ws_powers_job job = {
            {to_device(NULL, sizeof *in * SERIES * BANDS * WS_SUBBAND), BANDS, STEP, MARGIN},
            {to_device(NULL, stride * SERIES * TRIALS), SERIES, TRIALS, 0, stride},
            (float)drift,
            (float)wobble,
            (float)middle,
            ACCELS,
            BANDS};
        run(split, &spectra, &job.subbands);
        run(powers, &job);
        const uint8_t *got = from_device(job.powers.values, stride * SERIES * TRIALS);
        for (ptrdiff_t k = 0; k < BINS; k++)
            expect_near(decoded(got[2 * k]), power_of(in[k]), 0.17, "bin %td", k);
        for (int trial = 0; trial < TRIALS; trial++) {
            double sum = 0;
            for (int place = 0; place < 2 * BINS; place++)
                sum += decoded(got[trial * stride + place]);
            expect_near(sum / (2 * BINS), 1, 0.03, "the mean noise of trial %d", trial);
        }
        for (int i = 0; i < COUNT(tones); i++)
            expect_near(decoded(got[(TRIALS + tones[i].trial) * stride + (int)(2 * tones[i].bin)]), 36, 0.5,
                        "tone %d", i);
    }
    end_test();
}

static double direct_sum(const uint8_t *row, int place, int harmonics, double *strongest) {
    double sum = *strongest = 0;
    for (int k = 1; k <= harmonics; k++) {
        const double power = decoded(row[(int)floor((double)place * k / harmonics + 0.5)]);
        sum += power, *strongest = fmax(*strongest, power);
    }
    return sum;
}

/* The best sum of a cell over all trials, or 0 if none counts. */
static double best_in_cell(const ws_harmonics_job *job, const uint8_t *rows, int stage, int cell) {
    const int others = (1 << stage) - 1;
    double best = 0, strongest;
    for (int trial = 0; trial < job->powers.ntrials; trial++)
        for (int place = cell * WS_CELL; place < (cell + 1) * WS_CELL && place < job->end_place; place++) {
            const double sum = direct_sum(rows + trial * job->powers.stride, place, 1 << stage, &strongest);
            const bool alone = stage && 3 * strongest > job->least_sum[0] - 0.5 &&
                               sum - strongest < others + 2.5 * sqrt(others) + 1 - 1e-6;
            if (place >= job->first_place[stage] && 3 * sum > job->least_sum[stage] - 0.5 && !alone)
                best = fmax(best, sum);
        }
    return best;
}

static void check_harmonics(int nstages) {
    enum {
        CELLS = 301,
        TRIALS = 3,
        SERIES = 2,
        STRIDE = CELLS * WS_CELL + WS_POWERS_SLACK,
        BYTES = SERIES * TRIALS * STRIDE
    };
    const int entries = SERIES * nstages * CELLS;
    begin_case("%d stages", nstages);
    uint8_t *rows = host_array(BYTES, 1);
    for (int i = 0; i < BYTES; i++)
        rows[i] = (uint8_t)(below(2000) ? -3 * log(uniform()) + 0.5 : below(128));
    ws_harmonics_job job = {
        {NULL, SERIES, TRIALS, 0, STRIDE}, nstages, CELLS, {3, 7, 15, 31, 63, 127}, CELLS * WS_CELL - 5,
        {18, 24, 36, 54, 88, 150},         NULL};
    uint32_t *own = NULL;
    FOR_EACH_BACK_END {
        job.powers.values = to_device(rows, BYTES);
        job.best = to_device(host_array(entries, sizeof(uint32_t)), entries * sizeof(uint32_t));
        const ws_harvest_job harvest = {job,
                                        0,
                                        entries,
                                        to_device(NULL, entries * sizeof(ws_hit)),
                                        to_device(&(uint32_t){0}, sizeof(uint32_t)),
                                        entries};
        run(sum_harmonics, &job);
        run(harvest, &harvest);
        same_bits(&own, job.best, SERIES * nstages, CELLS);
        const ws_hit *hits = from_device(harvest.hits, entries * sizeof(ws_hit));
        const uint32_t count = *(uint32_t *)from_device(harvest.count, sizeof count);
        double *got = host_array(entries, sizeof *got);
        for (const ws_hit *hit = hits; hit < hits + count; hit++)
            for (int k = 0; k < 1 << hit->stage; k++)
                got[(hit->series * nstages + hit->stage) * CELLS + hit->place / WS_CELL] +=
                    decoded(hit->powers[k]);
        assert_true(count > (uint32_t)entries / 20);
        for (int entry = 0; entry < entries; entry++)
            expect_near(got[entry],
                        best_in_cell(&job, rows + (ptrdiff_t)entry / CELLS / nstages * TRIALS * STRIDE,
                                     entry / CELLS % nstages, entry % CELLS),
                        1e-9, "entry %d", entry);
    }
}

static void keeps_the_best_sum_of_each_cell(void **state) {
    check_harmonics(1);
    check_harmonics(WS_HARMONIC_STAGES);
    end_test();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(expands_a_ring_across_its_end),
        cmocka_unit_test(resamples_an_accelerated_tone),
        cmocka_unit_test(whitens_by_medians_and_zaps_sidelobes),
        cmocka_unit_test(gathers_each_tone_at_its_own_trial),
        cmocka_unit_test(keeps_the_best_sum_of_each_cell),
        cmocka_unit_test(the_gpu_took_part),
    };
    return cmocka_run_group_tests(tests, open_back_ends, close_back_ends);
}
