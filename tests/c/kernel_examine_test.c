#include "conformance_spectra.h"

typedef struct {
    ws_moments *moments;
    ws_channel *channels;
    uint8_t *scores;
} findings;

static findings examine(const spectra *data, int first_counted) {
    const size_t nchan = data->window.raw.format.nchan, ncells = count_cells(&data->window);
    findings found = {0};
    FOR_EACH_BACK_END {
        const ws_examine_job job = {
            window_on_device(data), first_counted, to_device(NULL, ncells * nchan * sizeof(ws_moments)),
            to_device(NULL, nchan * sizeof(ws_channel)), to_device(NULL, ncells * nchan)};
        run_kernel(examine, &job);
        same_bits(&found.moments, job.moments, ncells, nchan);
        same_bits(&found.channels, job.channels, 1, nchan);
        same_bits(&found.scores, job.scores, ncells, nchan);
    }
    return found;
}

/* Returns the number of finite samples. */
static int check_cell(const spectra *data, const findings *found, int cell, int c) {
    const int nchan = data->window.raw.format.nchan, size = 1 << data->window.cell_shift;
    double x[size], mean = 0, squares = 0, steps = 0;
    int n = 0;
    for (int t = cell * size; t < (cell + 1) * size && t < data->window.count; t++)
        if (isfinite(data->values[t * nchan + c])) x[n++] = data->values[t * nchan + c];
    const ws_moments got = found->moments[cell * nchan + c];
    expect_near(got.count, n, 0, "count[%d][%d]", cell, c);
    if (n == 0) expect_near(found->scores[cell * nchan + c], 0, 0, "score[%d][%d]", cell, c);
    if (n < 2) return n;
    for (int i = 0; i < n; i++)
        mean += x[i] / n;
    for (int i = 0; i < n; i++) {
        squares += (x[i] - mean) * (x[i] - mean);
        steps += i ? (x[i] - x[i - 1]) * (x[i] - x[i - 1]) : 0;
    }
    /* A float sum of n terms is out by at most n roundings; decoding adds a few. */
    const double error = (n + 8) * 0x1p-23 * data->span;
    expect_near(got.mean, mean, error, "mean[%d][%d]", cell, c);
    expect_near(got.variance, squares / (n - 1), error * data->span, "variance[%d][%d]", cell, c);
    expect_near(got.jitter, steps / (2 * (n - 1)), error * data->span, "jitter[%d][%d]", cell, c);
    return n;
}

static void check_moments(int format, int nchan, int count, int cell_shift) {
    const spectra data = random_spectra("examine", format, nchan, count, cell_shift);
    const int ncells = count_cells(&data.window), first_counted = below(ncells);
    const findings found = examine(&data, first_counted);
    for (int c = 0; c < nchan; c++) {
        int finite = 0;
        for (int cell = 0; cell < ncells; cell++)
            finite += check_cell(&data, &found, cell, c) * (cell >= first_counted);
        expect_near(found.channels[c].finite, finite, 0, "finite[%d]", c);
    }
}

static void check_layout(int format, int nchan) {
    check_moments(format, nchan, 333, 4 + (format + nchan) % 3);
}

static void measures_cells_in_every_format(void **state) {
    for_each_layout(check_layout);
    end_test();
}

static void measures_whole_and_partial_windows(void **state) {
    static const int sizes[][2] = {{1, 4},    {15, 4},  {17, 4},    {1023, 4},
                                   {1024, 4}, {100, 8}, {16384, 8}, {5000, 10}};
    for (int i = 0; i < COUNT(sizes); i++) {
        check_moments(PLAIN_BYTES, 36, sizes[i][0], sizes[i][1]);
        check_moments(PLAIN_FLOATS + 2, 7, sizes[i][0], sizes[i][1]);
    }
    end_test();
}

enum {
    WHITE,
    FAR_FROM_ZERO,
    SLOPED,
    OUTLIERS,
    PADDED,
    HOLED,
    CORRELATED,
    WANDERING,
    FLICKERING,
    CONSTANT,
    MISSING,
    KINDS
};
enum { SHIFT = 8, CELL = 1 << SHIFT, LENGTH = WS_WINDOW_CELLS * CELL, RAISED = 10, LOUD = 40, FLAT = 20 };
static const double SIGMA = 3, SLOPE = 2e-4, MEMORY = 0.5;

static double mean_of(int kind) {
    return kind == FAR_FROM_ZERO ? 1e5 : 50;
}

/* In sigmas from the mean; `before` is the last one. */
static double draw(int kind, int t, double before) {
    const int cell = t / CELL;
    const double noise = gaussian();
    switch (kind) {
    case SLOPED: return noise + SLOPE / SIGMA * (t - LENGTH / 2.0);
    case OUTLIERS: return cell == RAISED ? noise + 40 / sqrt(CELL) : cell == LOUD ? 30 * noise : noise;
    case PADDED: return cell == FLAT ? -5 : noise;
    case HOLED: return cell == FLAT || t % 10 == 0 ? NAN : noise;
    case CORRELATED: return MEMORY * before + sqrt(1 - MEMORY * MEMORY) * noise;
    case WANDERING: return noise + (cell % 3 - 1) * 10 / sqrt(CELL);
    case FLICKERING: return noise * (1 + (cell % 3 - 1) * 10 / sqrt(2 * CELL));
    case CONSTANT: return 0;
    case MISSING: return NAN;
    default: return noise;
    }
}

/* Tolerances are about four standard errors; that of a robust scatter over 64 cells is 15%. */
static void check_summary(const ws_channel *got, int kind) {
    if (kind == CONSTANT || kind == MISSING) {
        expect_near(got->gain, 0, 0, "gain[%d]", kind);
        return;
    }
    if (kind == WANDERING || kind == FLICKERING) {
        /* Two thirds of the cells lie 10 errors from the median, so the median distance is a little less. */
        expect_near(kind == WANDERING ? got->wander : got->flicker, 1.4826 * 9.3, 2, "scatter[%d]", kind);
        return;
    }
    const double reddening = kind == CORRELATED ? sqrt((1 + MEMORY) / (1 - MEMORY)) : 1;
    expect_near(got->mean, mean_of(kind), 4 * reddening * SIGMA / sqrt(LENGTH), "mean[%d]", kind);
    expect_near(got->slope, kind == SLOPED ? SLOPE : 0, 4 * SIGMA * sqrt(12 / pow(LENGTH, 3)), "slope[%d]",
                kind);
    expect_near(got->gain * SIGMA, 1, 4 * reddening / sqrt(2 * LENGTH), "gain[%d] times sigma", kind);
    expect_near(got->correlation, kind == CORRELATED ? 1 / (1 - MEMORY) : 1, 0.04 * reddening * reddening,
                "correlation[%d]", kind);
    expect_near(got->flicker, 1, 0.6 * reddening, "flicker[%d]", kind);
    if (kind != SLOPED) expect_near(got->wander, reddening, 0.6 * reddening, "wander[%d]", kind);
}

static void check_scores(const findings *found, int kind) {
    int worst = 0;
    for (int cell = 0; cell < WS_WINDOW_CELLS; cell++) {
        const int score = found->scores[cell * KINDS + kind];
        const bool unusable =
            kind >= CONSTANT || (kind == PADDED && abs(cell - FLAT) <= 1) || (kind == HOLED && cell == FLAT);
        double expected = unusable ? 0 : 3, tolerance = unusable ? 0 : 2;
        if (kind == OUTLIERS && cell == RAISED) expected = 35, tolerance = 10;
        if (kind == OUTLIERS && cell == LOUD) expected = 255, tolerance = 0;
        expect_near(score, expected, tolerance, "score[%d][%d]", cell, kind);
        if (score > worst) worst = score;
    }
    expect_near(found->channels[kind].worst_score, worst, 0, "worst_score[%d]", kind);
}

static void summarises_channels_of_known_statistics(void **state) {
    begin_case("examine of a channel of each kind");
    float(*x)[KINDS] = host_array(LENGTH, sizeof *x);
    for (int kind = 0; kind < KINDS; kind++) {
        double sigmas = 0;
        for (int t = 0; t < LENGTH; t++) {
            sigmas = draw(kind, t, sigmas);
            x[t][kind] = (float)(mean_of(kind) + SIGMA * sigmas);
        }
    }
    const ws_raw raw = {format_at(PLAIN_FLOATS, KINDS), (uint8_t *)x,
                        .row = host_array(LENGTH, sizeof(int32_t))};
    const findings found = examine(&(spectra){.window = {raw, LENGTH, SHIFT}}, 0);
    for (int kind = 0; kind < KINDS; kind++) {
        check_summary(found.channels + kind, kind);
        check_scores(&found, kind);
    }
    end_test();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(measures_cells_in_every_format),
        cmocka_unit_test(measures_whole_and_partial_windows),
        cmocka_unit_test(summarises_channels_of_known_statistics),
        cmocka_unit_test(the_gpu_took_part),
    };
    return cmocka_run_group_tests(tests, open_back_ends, close_back_ends);
}
