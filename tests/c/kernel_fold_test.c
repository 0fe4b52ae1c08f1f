/* Folding's kernels, against loops over single samples. */
#include "conformance_spectra.h"

#include "common/fold.h"

enum { FOLDS = 35, COUNT_OF_SPECTRA = 1300, CHUNKS = 2, CELL_SHIFT = 5 };

/* Folds of many lengths, from a third of a turn a sample to none. */
static ws_tally_job random_job(const spectra *data) {
    const int nchan = data->window.raw.format.nchan, ncells = count_cells(&data->window);
    ws_channel *channels = host_array(nchan, sizeof *channels);
    uint8_t *alive = host_array((size_t)ncells * nchan, 1);
    float *common = host_array(ncells << CELL_SHIFT, sizeof *common);
    ws_fold_rows *folds = host_array(FOLDS, sizeof *folds);
    ws_phase_line *lines = host_array((size_t)CHUNKS * FOLDS, sizeof *lines);
    for (int c = 0; c < nchan; c++)
        channels[c] = (ws_channel){(float)data->middle, (float)(data->span * 1e-4 * gaussian()),
                                   (float)((4 + 10 * uniform()) / data->span), .finite = 0};
    for (int i = 0; i < ncells * nchan; i++)
        alive[i] = below(10) > 0;
    for (int t = 0; t < COUNT_OF_SPECTRA; t++)
        common[t] = below(20) ? (float)gaussian() : NAN;
    int nrows = 0;
    for (int fold = 0; fold < FOLDS; nrows += folds[fold++].nbin)
        folds[fold] = (ws_fold_rows){nrows, fold % 2 ? 64 : 4 + below(40)};
    for (int i = 0; i < CHUNKS * FOLDS; i++)
        lines[i] = (ws_phase_line){(uint32_t)(0x1p32 * uniform()),
                                   i % FOLDS ? (uint32_t)ldexp(0.5 + uniform(), 31 - i % FOLDS / 2) : 0};
    for (int i = 1; i < CHUNKS * FOLDS; i += 6) /* some come back to the very same phase */
        lines[i].step &= 0xfe000000;
    return (ws_tally_job){data->window,
                          {channels, alive, .common = common},
                          5 + below(100),
                          COUNT_OF_SPECTRA - below(30),
                          -5,
                          4,
                          lines,
                          {nchan, FOLDS, nrows, folds, .sums = NULL},
                          .polarised = !below(3)};
}

static int bin_of(const ws_tally_job *job, int fold, int t) {
    const ws_phase_line line = job->lines[t / WS_FOLD_CHUNK * FOLDS + fold];
    const double turns = (line.phase + (double)line.step * (t % WS_FOLD_CHUNK)) / 0x1p32;
    return (int)((turns - floor(turns)) * job->tallies.folds[fold].nbin);
}

static void tally_slowly(const ws_tally_job *job) {
    const ws_tallies *tallies = &job->tallies;
    for (int t = job->from; t < job->to; t++) {
        int rows[FOLDS];
        for (int fold = 0; fold < FOLDS; fold++) {
            rows[fold] = tallies->folds[fold].first_row + bin_of(job, fold, t);
            tallies->hits[rows[fold]] += !isnan(job->scaling.common[t]);
        }
        for (int c = 0; c < tallies->nchan; c++) {
            const ws_channel *fit = job->scaling.channels + c;
            float x;
            ws_raw_decode(&job->window.raw, t, c, 1, NAN, &x);
            const float own =
                (x - (fit->mean + fit->slope * ((float)t - COUNT_OF_SPECTRA / 2.0f))) * fit->gain;
            const float sigmas = own - (job->polarised ? 0 : 1) * job->scaling.common[t];
            if (!isfinite(sigmas) || own < job->dropout ||
                !job->scaling.alive[(t >> CELL_SHIFT) * tallies->nchan + c])
                continue;
            tallies->present[c]++;
            for (int fold = 0; fold < FOLDS; fold++)
                tallies->sums[ws_tally_place(tallies, rows[fold], c)] +=
                    (int)rintf(fminf(fmaxf(sigmas, -job->limit), job->limit) * WS_FIXED_ONE);
        }
    }
}

typedef struct {
    int64_t sum, exposure;
} exact_bin;

static void gather_slowly(const ws_gather_job *job, exact_bin *bins) {
    const ws_tallies *tallies = &job->tallies;
    for (int c = 0, band = 0; c < tallies->nchan; c++) {
        band += c == (band + 1) * tallies->nchan / job->nband;
        for (int fold = 0; fold < FOLDS; fold++) {
            const ws_fold_rows rows = tallies->folds[fold];
            for (int bin = 0; bin < rows.nbin; bin++) {
                const long to =
                    ((bin - lrint(job->rates[fold] * job->delays[c])) % rows.nbin + rows.nbin) % rows.nbin;
                exact_bin *out = bins + (size_t)rows.first_row * job->nband + (size_t)band * rows.nbin + to;
                out->sum += tallies->sums[ws_tally_place(tallies, rows.first_row + bin, c)];
                out->exposure += (int64_t)tallies->present[c] * tallies->hits[rows.first_row + bin];
            }
        }
    }
}

static double *random_numbers(int count, double scale) {
    double *numbers = host_array(count, sizeof *numbers);
    for (int i = 0; i < count; i++)
        numbers[i] = scale * gaussian();
    return numbers;
}

static void *zeros_on_device(size_t count) {
    return to_device(host_array(count, sizeof(int32_t)), count * sizeof(int32_t));
}

static ws_tally_job job_on_device(ws_tally_job job, const spectra *data) {
    const size_t nchan = job.tallies.nchan, ncells = count_cells(&job.window);
    job.window = window_on_device(data);
    job.scaling =
        (ws_scaling){to_device(job.scaling.channels, nchan * sizeof(ws_channel)),
                     to_device(job.scaling.alive, ncells * nchan),
                     .common = to_device(job.scaling.common, (ncells << CELL_SHIFT) * sizeof(float))};
    job.lines = to_device(job.lines, sizeof(ws_phase_line) * CHUNKS * FOLDS);
    job.tallies.folds = to_device(job.tallies.folds, FOLDS * sizeof(ws_fold_rows));
    job.tallies.sums = zeros_on_device(ws_tally_count(job.tallies.nchan, job.tallies.nrows));
    job.tallies.hits = zeros_on_device(job.tallies.nrows);
    job.tallies.present = zeros_on_device(nchan);
    return job;
}

static void check_folds(int format, int nchan) {
    const spectra data = random_spectra("fold", format, nchan, COUNT_OF_SPECTRA, CELL_SHIFT);
    ws_tally_job host = random_job(&data);
    const int nband = nchan < 5 ? 1 : 5, nrows = host.tallies.nrows;
    host.tallies.sums = host_array(ws_tally_count(nchan, nrows), sizeof(int32_t));
    host.tallies.hits = host_array(nrows, sizeof(int32_t));
    host.tallies.present = host_array(nchan, sizeof(int32_t));
    const ws_gather_job expected = {host.tallies, nband, random_numbers(FOLDS, 100), random_numbers(nchan, 1),
                                    NULL};
    exact_bin *exact = host_array((size_t)nband * nrows, sizeof *exact);
    tally_slowly(&host);
    gather_slowly(&expected, exact);
    FOR_EACH_BACK_END {
        ws_device *device = suite.current->device;
        ws_tally_job first = job_on_device(host, &data), second = first;
        const size_t bytes = sizeof(ws_band_bin) * nband * nrows;
        const ws_gather_job gather = {first.tallies, nband, to_device(expected.rates, FOLDS * sizeof(double)),
                                      to_device(expected.delays, nchan * sizeof(double)),
                                      to_device(NULL, bytes)};
        first.to = second.from = 200 + below(1000);
        device->backend->fold->add(device, WS_QUEUE_MAIN, &first);
        device->backend->fold->add(device, WS_QUEUE_MAIN, &second);
        device->backend->fold->gather(device, WS_QUEUE_MAIN, &gather);
        const ws_band_bin *bins = from_device(gather.bins, bytes);
        for (int i = 0; i < nband * nrows; i++) {
            expect_near(bins[i].sum, (float)exact[i].sum, 0, "sum %d", i);
            expect_near(bins[i].exposure, (float)exact[i].exposure, 0, "exposure %d", i);
        }
    }
}

static void folds_every_layout(void **state) {
    for_each_layout(check_folds);
    end_test();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(folds_every_layout),
        cmocka_unit_test(the_gpu_took_part),
    };
    return cmocka_run_group_tests(tests, open_back_ends, close_back_ends);
}
