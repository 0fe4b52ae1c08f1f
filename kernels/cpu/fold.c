#include "cpu/fold.h"

#include <string.h>

#include "common/fold.h"

static void add(ws_device *device, ws_queue queue, const ws_tally_job *job) {
    WS_PICK_SIMD(device, ws_cpu_tally)(device->threads, job);
}

static void gather_band(const ws_gather_job *job, int fold, int band) {
    const ws_tallies *tallies = &job->tallies;
    const ws_fold_rows rows = tallies->folds[fold];
    const int32_t *hits = tallies->hits + rows.first_row;
    const int64_t nchan = tallies->nchan;
    const size_t width = ws_tally_width(tallies);
    ws_band_bin *out = job->bins + (size_t)band * tallies->nrows + rows.first_row;
    memset(out, 0, rows.nbin * sizeof *out);
    for (int c = (int)(band * nchan / job->nband); c < (band + 1) * nchan / job->nband; c++) {
        const int32_t *sums = tallies->sums + ws_tally_place(tallies, rows.first_row, c);
        const int64_t present = tallies->present[c];
        int from = ws_channel_shift(job->rates[fold], job->delays[c], rows.nbin);
        for (int bin = 0; present && bin < rows.nbin; bin++) {
            out[bin].sum += sums[from * width];
            out[bin].exposure += present * hits[from];
            from = from + 1 == rows.nbin ? 0 : from + 1;
        }
    }
}

static void gather(ws_device *device, ws_queue queue, const ws_gather_job *job) {
#pragma omp parallel for num_threads(device->threads) collapse(2) schedule(dynamic, 4)
    for (int fold = 0; fold < job->tallies.nfolds; fold++)
        for (int band = 0; band < job->nband; band++)
            gather_band(job, fold, band);
}

const ws_fold_kernels ws_cpu_fold_kernels = {.add = add, .gather = gather};
