#include "timing/cells.h"

#include <stdlib.h>
#include <string.h>

#include "common/shared.h"
#include "core/limits.h"

bool ws_cells_open(ws_cells *cells, const ws_fold *fold, ws_fold_values values) {
    const size_t nharm = fold->nbin / 2 + 1, ncells = (size_t)fold->nsubint * fold->nband;
    const size_t nrows = ncells + 2 + (size_t)WS_SWEEPS_AT_ONCE * fold->nband;
    *cells =
        (ws_cells){fold, (int)nharm, .harmonics = calloc(nrows * nharm + WS_ROW_PADDING, sizeof(ws_phasor))};
    if (!ws_transform_open(&cells->transform, fold->nbin) || !cells->harmonics) return false;
    ws_prefer_huge_pages(cells->harmonics, ncells * nharm * sizeof(ws_phasor));
    cells->sum = cells->harmonics + ncells * nharm, cells->ramp = cells->sum + nharm;
    cells->band_ramps = cells->ramp + nharm;
    for (size_t cell = 0; cell < ncells; cell++)
        ws_add_cell(fold, &cells->transform, values, cell, &(ws_offsets){0}, 0,
                    cells->harmonics + cell * nharm);
    return true;
}

void ws_cells_close(ws_cells *cells) {
    free(cells->harmonics);
    ws_transform_close(&cells->transform);
}

static ws_phasor *cell_at(const ws_cells *cells, size_t subint, size_t band) {
    return cells->harmonics + (subint * cells->fold->nband + band) * cells->nharm;
}

static double band_turns(const ws_fold *fold, double sweep, int band) {
    return sweep * ws_sweep_basis(fold, fold->delays_s[band]);
}

void ws_cells_sum_bands(ws_cells *cells, const ws_sweep_sum *sums, int nsums) {
    const size_t nharm = cells->nharm, nband = cells->fold->nband;
    for (size_t i = 0; i < nsums * nband; i++)
        ws_ramp(band_turns(cells->fold, sums[i / nband].sweep, (int)(i % nband)), sums[i / nband].count,
                cells->band_ramps + i * nharm);
    for (size_t s = 0; s < (size_t)cells->fold->nsubint; s++)
        for (int i = 0; i < nsums; i++)
            ws_sum_rotated(sums[i].subints + s * nharm, cell_at(cells, s, 0),
                           cells->band_ramps + i * nband * nharm, sums[i].count, (int)nband, nharm);
}

/* Adds sub-bands [first, end) up over time, into [band - first][harmonic]. */
static void add_subints(ws_cells *cells, const ws_offsets *offsets, int first, int end, ws_phasor *bands) {
    for (int s = 0; s < cells->fold->nsubint; s++) {
        ws_ramp(ws_subint_turns(cells->fold, offsets, s), cells->nharm, cells->ramp);
        for (int band = first; band < end; band++)
            ws_add_rotated(bands + (size_t)(band - first) * cells->nharm, cell_at(cells, s, band),
                           cells->ramp, cells->nharm);
    }
}

bool ws_cells_align(ws_cells *cells, ws_fold_rows_by by, const ws_offsets *offsets, float *rows) {
    const ws_fold *fold = cells->fold;
    const bool timed = by == WS_BY_SUBINT;
    const double sweep = offsets->turns[WS_SWEEP];
    const size_t nparts = timed ? fold->nsubint : fold->nband, nharm = cells->nharm;
    ws_phasor *parts = calloc(nparts * nharm, sizeof *parts);
    if (!parts) return false;
    if (timed)
        ws_cells_sum_bands(cells, &(ws_sweep_sum){sweep, cells->nharm, parts}, 1);
    else
        add_subints(cells, offsets, 0, fold->nband, parts);
    for (size_t i = 0; i < nparts; i++) {
        if (by != WS_WHOLE || i == 0) memset(cells->sum, 0, nharm * sizeof *parts);
        ws_ramp(timed ? ws_subint_turns(fold, offsets, (int)i) : band_turns(fold, sweep, (int)i),
                cells->nharm, cells->ramp);
        ws_add_rotated(cells->sum, parts + i * nharm, cells->ramp, cells->nharm);
        if (by != WS_WHOLE) ws_to_profile(&cells->transform, cells->sum, rows + i * fold->nbin);
    }
    if (by == WS_WHOLE) ws_to_profile(&cells->transform, cells->sum, rows);
    free(parts);
    return true;
}

void ws_cells_subtract(ws_cells *sums, const ws_cells *weights, const ws_offsets *offsets) {
    const ws_fold *fold = sums->fold;
    for (int band = 0; band < fold->nband; band++) {
        float weight = 0;
        for (int s = 0; s < fold->nsubint; s++)
            weight += cell_at(weights, s, band)->re;
        memset(sums->sum, 0, sums->nharm * sizeof *sums->sum);
        add_subints(sums, offsets, band, band + 1, sums->sum);
        for (int s = 0; weight > 0 && s < fold->nsubint; s++) {
            const float share = -cell_at(weights, s, band)->re / weight;
            ws_ramp(-ws_subint_turns(fold, offsets, s), sums->nharm, sums->ramp);
            for (int k = 0; k < sums->nharm; k++)
                sums->ramp[k].re *= share, sums->ramp[k].im *= share;
            ws_add_rotated(cell_at(sums, s, band), sums->sum, sums->ramp, sums->nharm);
        }
    }
}
