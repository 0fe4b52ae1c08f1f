#include "timing/views.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/physics.h"
#include "timing/trials.h"

bool ws_fold_profiles(const ws_fold *fold, ws_fold_rows_by by, float *profiles, double *weights,
                      ws_error *err) {
    const int nrows = ws_fold_count_rows(fold, by), nbin = fold->nbin;
    ws_cells cells;
    const bool ok =
        ws_cells_open(&cells, fold, WS_EVENED) && ws_cells_align(&cells, by, &fold->fit.offsets, profiles);
    ws_cells_close(&cells);
    if (!ok) return ws_fail_memory(err);
    memset(weights, 0, nrows * sizeof *weights);
    for (size_t cell = 0; cell < (size_t)fold->nsubint * fold->nband; cell++)
        weights[ws_fold_row_of(fold, by, cell)] += ws_cell_weight(fold, cell);
    for (int row = 0; row < nrows; row++, profiles += nbin) {
        const double mean = ws_sum_floats(profiles, nbin) / nbin,
                     sigma = fold->fit.white * sqrt(weights[row] / nbin);
        for (int bin = 0; bin < nbin; bin++)
            profiles[bin] = sigma > 0 ? (float)((profiles[bin] - mean) / sigma) : 0;
    }
    return true;
}

bool ws_fold_maps(const ws_fold *fold, const ws_fold_map *maps, int count, ws_error *err) {
    ws_trials trials;
    ws_fold_fit fit = fold->fit;
    bool ok = ws_trials_open(&trials, fold) && ws_trials_measure(&trials, &fit);
    for (const ws_fold_map *map = maps; ok && map < maps + count; map++) {
        const ws_trial_grid grid = {
            fit.offsets, map->step, {map->count[0], map->count[1], map->count[2], map->count[3]}, fit.duty};
        ok = ws_trials_scan(&trials, &grid, &(ws_fold_fit){0}, map->snrs);
    }
    ws_trials_close(&trials);
    return ok || ws_fail_memory(err);
}

/* The phase in the fitted profile of what arrives then at the reference frequency. */
static double fitted_phase(const ws_fold *fold, double time_s) {
    const ws_offsets *offsets = &fold->fit.offsets;
    return ws_fold_phase(fold, time_s, 0) + ws_offset_turns(fold, offsets, time_s) +
           offsets->turns[WS_SWEEP] * ws_sweep_basis(fold, 0);
}

static double fitted_freq_hz(const ws_fold *fold, double time_s) {
    return ws_fold_phase(fold, time_s, 1) + ws_offset_hz(fold, &fold->fit.offsets, time_s);
}

static double centre_delay_s(const ws_fold *fold, const ws_header *header) {
    const double centre_mhz = (header->freqs_mhz[0] + header->freqs_mhz[header->nchan - 1]) / 2;
    return isnan(header->dm)
               ? ws_fold_dm(fold) * ws_delay_s(fold->dispersion_constant, centre_mhz, header->ref_freq_mhz)
               : 0;
}

double ws_archive_phase(const ws_fold *fold, const ws_header *header, double time_s) {
    return fitted_phase(fold, time_s - (header ? centre_delay_s(fold, header) : 0));
}

/* The epoch of a single turn is its start. Aligned channels hold what reached the centre of the band later.
 */
static ws_archive_row describe_row(const ws_fold *fold, int subint, double delay_s) {
    const double middle_s = ws_subint_middle_s(fold, subint) - (fold->aligned_dm != 0 ? 0 : delay_s);
    const double period_s = 1 / fitted_freq_hz(fold, middle_s);
    const double turns = remainder(fitted_phase(fold, middle_s) - 0.25, 1) + 0.25;
    return (ws_archive_row){middle_s + delay_s - turns * period_s,
                            fold->times_s[subint + 1] - fold->times_s[subint], period_s};
}

/* A cell's mean sample in each bin, at the fitted period but dispersed again. Returns its weight. */
static float make_cell(const ws_fold *fold, ws_transform *transform, size_t cell, double turns,
                       ws_phasor *harmonics, float *profile) {
    const double weight = ws_cell_weight(fold, cell);
    memset(harmonics, 0, transform->nharm * sizeof *harmonics);
    ws_add_cell(fold, transform, WS_EVENED, cell, &fold->fit.offsets, turns, harmonics);
    ws_to_profile(transform, harmonics, profile);
    for (int bin = 0; weight > 0 && bin < fold->nbin; bin++)
        profile[bin] *= (float)(fold->nbin / weight);
    return (float)(weight * fold->nsubint * fold->nband / fmax(fold->weight, 1));
}

bool ws_fold_save(const ws_fold *fold, ws_archive archive, const char *path, ws_error *err) {
    const size_t ncells = (size_t)fold->nsubint * fold->nband, nbin = fold->nbin;
    const double dm = ws_fold_dm(fold), centre_s = centre_delay_s(fold, archive.header);
    archive.npol = ws_fold_products(fold);
    ws_archive_row *rows = malloc(fold->nsubint * sizeof *rows);
    float *profiles = malloc(archive.npol * ncells * nbin * sizeof(float)),
          *weights = malloc(ncells * sizeof(float));
    ws_phasor *harmonics = malloc((nbin / 2 + 1) * sizeof *harmonics);
    ws_transform transform;
    bool ok = (ws_transform_open(&transform, fold->nbin) && rows && profiles && weights && harmonics) ||
              ws_fail_memory(err);
    for (size_t cell = 0; ok && cell < ncells; cell++) {
        const size_t subint = cell / fold->nband, band = cell % fold->nband;
        if (band == 0) rows[subint] = describe_row(fold, (int)subint, centre_s);
        const double turns = (dm * fold->delays_s[band] - centre_s) / rows[subint].period_s;
        for (int p = 0; p < archive.npol; p++) {
            const ws_fold product = ws_fold_product(fold, p);
            float *profile = profiles + ((subint * archive.npol + p) * fold->nband + band) * nbin;
            weights[cell] = make_cell(&product, &transform, cell, turns, harmonics, profile);
        }
    }
    archive.dm = dm * fold->dispersion_constant / WS_DISPERSION_CONSTANT; /* PSRCHIVE's */
    archive.nsubint = fold->nsubint, archive.nchan = fold->nband, archive.nbin = fold->nbin;
    archive.freqs_mhz = fold->freqs_mhz, archive.rows = rows;
    archive.weights = weights, archive.profiles = profiles;
    ok = ok && ws_archive_write(&archive, path, err);
    ws_transform_close(&transform);
    free(rows), free(profiles), free(weights), free(harmonics);
    return ok;
}
