/* The fast folding algorithm: its kernels against slow references, and the search against known signals. */
#include "conformance.h"

#include "common/ffa.h"
#include "periodic/ffa.h"

static float *noise(int64_t count, double mean, double sigma) {
    float *samples = host_array(count, sizeof *samples);
    for (int64_t t = 0; t < count; t++)
        samples[t] = (float)(mean + sigma * gaussian());
    return samples;
}

/* A top hat whose matched S/N is `snr` in unit noise. The period is in samples. */
static void add_pulsar(float *samples, int64_t length, double period, double duty, double snr) {
    for (int64_t t = 0; t < length; t++)
        if (fmod((t + 0.5) / period + 0.7, 1) < duty)
            samples[t] += (float)(snr / sqrt(length * duty * (1 - duty)));
}

/* ---- Kernels ---- */

static int by_value(const void *a, const void *b) {
    return WS_ORDER(*(const float *)a, *(const float *)b);
}

static void check_baseline(const ws_ffa_job *job, const float *samples, const float *baseline) {
    float *means = host_array(job->nblocks, sizeof *means), window[101];
    for (int64_t b = 0; b < job->nblocks; b++) {
        double sum = 0;
        for (int t = 0; t < job->block; t++)
            sum += samples[b * job->block + t];
        means[b] = (float)(sum / job->block);
    }
    for (int64_t b = 0; b < job->nblocks; b++) {
        const double reach = fmax(12, fmin(50, fmin(b, job->nblocks - 1 - b)));
        int count = 0;
        for (int64_t i = 0; i < job->nblocks; i++)
            if (llabs(i - b) <= reach) window[count++] = means[i];
        qsort(window, count, sizeof *window, by_value);
        expect_near(baseline[b], window[count / 2], 1e-4, "baseline %lld", (long long)b);
    }
}

/* Each bin holds the samples that it covers, in proportion, to within their rounding. */
static void check_edges(const ws_ffa_job *job, ws_ffa_scale scale, const float *samples,
                        const float *baseline, float gain, const uint32_t *edges) {
    const double factor = (double)scale.step / 0x1p32;
    for (int64_t k = 0; k + 1 < scale.nedges; k++) {
        double sum = 0;
        for (int64_t t = (int64_t)(k * factor); t < (k + 1) * factor; t++) {
            const double at = fmin(fmax((t - floor(job->block / 2.0)) / job->block, 0), job->nblocks - 1);
            const double level =
                baseline[(int)at] + (baseline[(int)ceil(at)] - baseline[(int)at]) * (at - floor(at));
            sum += (fmin(t + 1, (k + 1) * factor) - fmax(t, k * factor)) * (samples[t] - level) * gain;
        }
        const uint32_t *edge = edges + scale.first_edge + k;
        expect_near((int32_t)(edge[1] - edge[0]), sum, 2 + 2 * sqrt(factor), "bin %lld of factor %g",
                    (long long)k, factor);
    }
}

/* Adds each row by itself, with the rotation that its place in the tree gives it. */
static void add_rows(const uint32_t *edges, int bins, int rows, int trial, int shift, double *profile) {
    if (rows == 1) {
        for (int j = 0; j < bins; j++)
            profile[j] += (int32_t)(edges[(j + shift) % bins + 1] - edges[(j + shift) % bins]);
        return;
    }
    const int head = rows / 2, tail = rows - head;
    const int of_head = (int)floor((double)trial * (head - 1) / (rows - 1) + 0.5);
    const int of_tail = (int)floor((double)trial * (tail - 1) / (rows - 1) + 0.5);
    add_rows(edges, bins, head, of_head, shift, profile);
    add_rows(edges + (size_t)head * bins, bins, tail, of_tail, shift + trial - of_tail, profile);
}

static double best_boxcar(ws_ffa_fold fold, const uint32_t *edges, int trial, int width) {
    double profile[WS_FFA_MOST_BINS] = {0}, total = 0, best = 0;
    add_rows(edges + fold.first_edge, fold.bins, fold.rows, trial, 0, profile);
    for (int j = 0; j < fold.bins; j++)
        total += profile[j];
    for (int start = 0; start < fold.bins; start++) {
        double sum = -total * width / fold.bins;
        for (int j = 0; j < width; j++)
            sum += profile[(start + j) % fold.bins];
        best = fmax(best, sum);
    }
    return best * fold.gain;
}

/* A cell's own trial gives its sum, and another trial of the cell no more. */
static void check_cell(const ws_ffa_plan *plan, ws_ffa_run run, const uint32_t *edges,
                       const uint64_t *cells) {
    const ws_ffa_fold fold = plan->folds.items[run.fold];
    const int w = below(fold.nwidths), trial = (int)(uint32_t)cells[run.first_cell + w];
    const int first = (int)((run.first_cell - fold.first_cell) / fold.nwidths) * fold.bins;
    const double sum = (double)(cells[run.first_cell + w] >> 32), rounding = 2.5 * sqrt(fold.rows);
    assert_in_range(trial, first, first + run.trials - 1);
    expect_near(sum, best_boxcar(fold, edges, trial, ws_ffa_width(w)), rounding, "fold %d, trial %d",
                run.fold, trial);
    const double other = best_boxcar(fold, edges, first + below(run.trials), ws_ffa_width(w));
    expect_near(fmax(other, sum), sum, rounding, "the best of fold %d", run.fold);
}

static void check_kernels(int64_t length, int block, double least, double most, double snr) {
    enum { SERIES = 5 }; /* a GPU folds them in pairs */
    begin_case("%lld samples, periods %g to %g, S/N %g", (long long)length, least, most, snr);
    ws_ffa_plan plan;
    assert_true(ws_ffa_plan_make(&plan, &(ws_ffa_options){least, most, 0, 0}, length, 1));
    ws_ffa_job job = {.nseries = SERIES,
                      .length = length,
                      .stride = length + 3,
                      .block = block,
                      .nblocks = length / block,
                      .counted = 3,
                      .nscales = (int)plan.scales.count,
                      .nedges = plan.nedges,
                      .host_folds = plan.folds.items,
                      .nfolds = (int)plan.folds.count,
                      .ncells = plan.ncells,
                      .nbuffers = 2,
                      .buffer_bytes = (plan.largest_fold / 32 + 1) * 256 + WS_FFA_SCRATCH_BYTES};
    float *samples = noise(SERIES * job.stride, 100, 1), gains[SERIES] = {16, 50, 30, 16, 16},
          *baseline = NULL;
    add_pulsar(samples + job.stride, length, (least + most) / 2, 0.004, snr);
    add_pulsar(samples + 2 * job.stride, length, (least + 2 * most) / 3, 0.05, snr);
    samples[0] = NAN, samples[7] = INFINITY;
    uint32_t *histogram = NULL, *edges = NULL;
    uint64_t *cells = NULL;
    const void *zeros = host_array(WS_MAX(job.ncells, WS_FFA_LEVELS), SERIES * 8);
    FOR_EACH_BACK_END {
        ws_device *device = suite.current->device;
        job.samples = to_device(samples, SERIES * job.stride * 4);
        job.means = to_device(NULL, SERIES * job.nblocks * 4);
        job.baseline = to_device(NULL, SERIES * job.nblocks * 4);
        job.histogram = to_device(zeros, SERIES * WS_FFA_LEVELS * 4);
        job.gains = to_device(gains, sizeof gains);
        job.totals = to_device(NULL, SERIES * (length / WS_FFA_CHUNK + 1) * 4);
        job.scales = to_device(plan.scales.items, job.nscales * sizeof *job.scales);
        job.edges = to_device(NULL, SERIES * job.nedges * 4 + 256);
        job.folds = to_device(plan.folds.items, job.nfolds * sizeof *job.folds);
        job.cells = to_device(zeros, SERIES * job.ncells * 8);
        job.wrapped = to_device(NULL, SERIES * job.nfolds);
        job.work = to_device(NULL, job.nbuffers * job.buffer_bytes);
        device->backend->ffa->detrend(device, &job);
        device->backend->ffa->integrate(device, &job);
        device->backend->ffa->fold(device, &job);
        same_bits(&baseline, job.baseline, SERIES, job.nblocks);
        same_bits(&histogram, job.histogram, SERIES, WS_FFA_LEVELS);
        same_bits(&edges, job.edges, SERIES, job.nedges);
        same_bits(&cells, job.cells, SERIES, job.ncells);
    }
    samples += job.stride, baseline += job.nblocks, edges += job.nedges, cells += job.ncells;
    check_baseline(&job, samples, baseline);
    for (int i = 0; i < job.nscales; i++)
        check_edges(&job, plan.scales.items[i], samples, baseline, gains[1], edges);
    for (int i = 0; i < 40; i++)
        check_cell(&plan, plan.runs.items[below((int)plan.runs.count)], edges, cells);
    ws_ffa_plan_free(&plan);
}

static void kernels_match_their_references(void **state) {
    check_kernels(13, 13, 4, 5, 0);
    check_kernels(1025, 1, 4, 400, 0);
    check_kernels(8192, 39, 230, 2800, 0);
    check_kernels(100000, 700, 4, 7, 0);
    check_kernels(90001, 618, 60, 70, 0);
    check_kernels(300000, 5000, 1000, 1010, 0);
    for (double snr = 10; snr < 5000; snr *= 1.6) /* past what 16 bits hold */
        check_kernels(20000, 5000, 249, 252, snr);
    end_test();
}

/* ---- The search ---- */

typedef struct {
    ws_line *lines;
    int count;
    double chances;
} result;

static result search_with(ws_run run, size_t memory, const float *samples, int count, int64_t length,
                          ws_ffa_options options) {
    ws_error err;
    run.device = suite.current->device;
    run.threads = run.device->threads;
    ws_ffa *ffa = ws_ffa_open(&options, length, 1e-3, memory, &run, &err);
    if (!ffa) fail_msg("%s", err.message);
    const ws_series_group group = {to_device(samples, count * length * sizeof *samples), count, length,
                                   length, 1e-3};
    ws_lines lines = {0};
    ws_line *origins = host_array(count, sizeof *origins);
    for (int i = 0; i < count; i++)
        origins[i].series = i;
    const bool ok = ws_ffa_add(ffa, &group, origins, &lines, &err) && ws_ffa_finish(ffa, &lines, &err);
    const result found = {host_array(lines.count, sizeof(ws_line)), ok ? (int)lines.count : -1,
                          ws_ffa_chances(ffa)};
    if (lines.count) memcpy(found.lines, lines.items, lines.count * sizeof(ws_line));
    run.device->backend->release(run.device, suite.on_device[--suite.device_blocks]);
    free(lines.items);
    ws_ffa_close(ffa);
    return found;
}

/* On the last back end, which is the fastest. Samples are 1 ms. */
static result search(const float *samples, int count, int64_t length, ws_ffa_options options) {
    suite.current = suite.back_ends + suite.count - 1;
    return search_with((ws_run){0}, (size_t)1 << 30, samples, count, length, options);
}

static ws_line best_of(result found) {
    assert_true(found.count > 0);
    ws_line best = found.lines[0];
    for (int i = 1; i < found.count; i++)
        if (found.lines[i].log_p < best.log_p) best = found.lines[i];
    return best;
}

static void pulsars_are_found_at_any_period(void **state) {
    enum { LENGTH = 1 << 15 };
    const struct {
        double period, duty;
    } cases[] = {{18.31, 0.22}, {61.77, 0.146}, {239.6, 0.055},
                 {470.2, 0.04}, {801.9, 0.035}, {3333.3, 0.05}};
    for (int i = 0; i < COUNT(cases); i++) {
        begin_case("period %g", cases[i].period);
        float *samples = noise(LENGTH, 100, 1);
        add_pulsar(samples, LENGTH, cases[i].period, cases[i].duty, 40);
        const double period_s = cases[i].period / 1000;
        const ws_line best =
            best_of(search(samples, 1, LENGTH, (ws_ffa_options){period_s / 2.2, period_s * 2.2, 6, 0}));
        expect_near(best.freq_hz, 1 / period_s, cases[i].duty / 2 / (LENGTH * 1e-3), "frequency");
        expect_near(best.score, 38, 4.5, "S/N");
        expect_near(best.duty, cases[i].duty, cases[i].duty / 3, "duty");
    }
    end_test();
}

static void snr_holds_for_any_factor_offset_or_brightness(void **state) {
    enum { LENGTH = 1 << 17 };
    begin_case("a wide pulsar");
    float *samples = noise(LENGTH, 0, 1), *bright = host_array(LENGTH, sizeof *bright);
    memcpy(bright, samples, LENGTH * sizeof *bright);
    add_pulsar(samples, LENGTH, 2500, 0.11, 30);
    const double snr = best_of(search(samples, 1, LENGTH, (ws_ffa_options){2.4, 2.6, 6, 0})).score;
    expect_near(snr, 30, 3, "S/N");
    for (double factor = 9.9; factor < 10.15; factor += 0.1)
        expect_near(best_of(search(samples, 1, LENGTH, (ws_ffa_options){0.24 * factor, 2.6, 6, 0})).score,
                    snr, 0.02 * snr, "S/N at factor %g", factor);
    for (int t = 0; t < LENGTH; t++)
        samples[t] = 1e-12f * (samples[t] + 100 + 20.0f * t / LENGTH);
    expect_near(best_of(search(samples, 1, LENGTH, (ws_ffa_options){2.4, 2.6, 6, 0})).score, snr, 0.03 * snr,
                "S/N on a slope");
    add_pulsar(bright, LENGTH, 2500, 0.052, 1e4);
    expect_near(best_of(search(bright, 1, LENGTH, (ws_ffa_options){2.4, 2.6, 6, 0})).score, 1e4, 500,
                "a bright pulsar's S/N");
    add_pulsar(bright, LENGTH, 2500, 0.052, 1e8);
    expect_near(best_of(search(bright, 1, LENGTH, (ws_ffa_options){0.5, 8, 6, 0})).freq_hz, 0.4, 1e-4,
                "a blinding pulsar's frequency");
    end_test();
}

/* How many peaks a series has that claim to be rarer than one in `rarity` series. */
static double claims(result found, double rarity, int nseries) {
    int count = 0;
    for (int i = 0; i < found.count; i++)
        count += found.chances * exp(found.lines[i].log_p) < 1 / rarity;
    return (double)count / nseries;
}

static void noise_is_as_significant_as_it_claims(void **state) {
    for (int length = 1023; length <= 1025; length++) {
        enum { SERIES = 100 };
        begin_case("noise of %d samples", length);
        const result found =
            search(noise(SERIES * length, 100, 1), SERIES, length, (ws_ffa_options){0.01, 10, 4, 0});
        expect_near(claims(found, 1, SERIES), 0.6, 0.45, "the count where 1 is expected");
        expect_near(claims(found, 20000, SERIES), 0, 0, "the count of significant peaks");
    }
    end_test();
}

static void red_noise_hides_no_narrow_pulsar_and_makes_none(void **state) {
    enum { LENGTH = 1 << 17, SERIES = 4 };
    begin_case("red noise");
    float *samples = noise(SERIES * LENGTH, 0, 1);
    double wander = 0;
    for (int t = 0; t < SERIES * LENGTH; t++)
        samples[t] += (float)(wander = 0.999 * wander + 0.02 * gaussian());
    const ws_ffa_options options = {0.5, 10, 5, 0};
    expect_near(claims(search(samples, SERIES, LENGTH, options), 1000, SERIES), 0, 0,
                "the count of significant peaks");
    add_pulsar(samples, LENGTH, 2345.6, 0.008, 18);
    const double harmonic = best_of(search(samples, 1, LENGTH, options)).freq_hz * 2.3456;
    expect_near(harmonic, fmax(rint(harmonic), 1), 2e-4, "harmonic"); /* sifting finds the fundamental */
    end_test();
}

static void assert_same_lines(const ws_line *a, const ws_line *b, int count) {
    for (int i = 0; i < count; i++) {
        assert_true(a[i].freq_hz == b[i].freq_hz && a[i].dm == b[i].dm && a[i].accel_m_s2 == b[i].accel_m_s2);
        assert_true(a[i].score == b[i].score && a[i].log_p == b[i].log_p && a[i].duty == b[i].duty);
        assert_true(a[i].harmonics == b[i].harmonics && a[i].series == b[i].series);
    }
}

static void results_do_not_depend_on_device_memory_or_group(void **state) {
    enum { LENGTH = 20000, SERIES = 3 };
    begin_case("three series");
    const ws_ffa_options options = {0.8, 3, 3.5, 0};
    const float *samples = noise(SERIES * LENGTH, 0, 1);
    const result first = search(samples, SERIES, LENGTH, options);
    const result last = search(samples + (SERIES - 1) * LENGTH, 1, LENGTH, options);
    assert_true(last.count > 0);
    for (int i = 0; i < last.count; i++)
        last.lines[i].series = SERIES - 1;
    assert_same_lines(last.lines, first.lines + first.count - last.count, last.count);
    suite.current = suite.back_ends;
    FOR_EACH_BACK_END {
        const result found = search_with((ws_run){0}, ws_ffa_least_memory(&options, LENGTH, 1e-3), samples,
                                         SERIES, LENGTH, options);
        assert_int_equal(found.count, first.count);
        assert_same_lines(found.lines, first.lines, first.count);
    }
}

static void odd_series_give_nothing_and_ctrl_c_is_answered(void **state) {
    begin_case("odd series");
    const ws_ffa_options options = {1e-9, 1e9, 7, 0};
    for (int length = 1; length < 40; length++)
        assert_int_equal(search(noise(length, 5, 1), 1, length, options).count, 0);
    assert_int_equal(search(noise(3000, 5, 0), 1, 3000, options).count, 0);
    assert_int_equal(search(noise(3000, NAN, 0), 1, 3000, options).count, 0);
    float *samples = noise(6000, 0, 1);
    memset(samples, 0, 4000 * sizeof *samples);
    assert_int_equal(search(samples, 1, 6000, options).count, 0);
    for (int t = 0; t < 6000; t++)
        samples[t] = uniform() < 0.5;
    assert_int_equal(search(samples, 1, 6000, options).count, 0);
    volatile sig_atomic_t interrupted = 1;
    assert_int_equal(
        search_with((ws_run){.interrupted = &interrupted}, 1 << 30, samples, 1, 6000, options).count, -1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kernels_match_their_references),
        cmocka_unit_test(pulsars_are_found_at_any_period),
        cmocka_unit_test(snr_holds_for_any_factor_offset_or_brightness),
        cmocka_unit_test(noise_is_as_significant_as_it_claims),
        cmocka_unit_test(red_noise_hides_no_narrow_pulsar_and_makes_none),
        cmocka_unit_test(results_do_not_depend_on_device_memory_or_group),
        cmocka_unit_test(odd_series_give_nothing_and_ctrl_c_is_answered),
        cmocka_unit_test(the_gpu_took_part),
    };
    return cmocka_run_group_tests(tests, open_back_ends, close_back_ends);
}
