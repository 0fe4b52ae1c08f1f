#include "timing/fold.h"

#include <math.h>
#include <string.h>

#include "core/limits.h"

void ws_fold_lay_out(ws_fold *fold, ws_arena *memory) {
    const size_t cells = (size_t)fold->nsubint * fold->nband * fold->nbin;
    fold->pieces = ws_arena_take(memory, fold->npieces * sizeof *fold->pieces);
    fold->times_s = ws_arena_take(memory, (fold->nsubint + 1) * sizeof(double));
    fold->freqs_mhz = ws_arena_take(memory, fold->nband * sizeof(double));
    fold->delays_s = ws_arena_take(memory, fold->nband * sizeof(double));
    fold->sums = ws_arena_take(memory, ws_fold_products(fold) * cells * sizeof(float));
    fold->weights = ws_arena_take(memory, cells * sizeof(float));
}

void ws_fold_clear(ws_fold *fold) {
    const size_t cells = (size_t)fold->nsubint * fold->nband * fold->nbin;
    const size_t bytes = (size_t)(fold->weights + cells - fold->sums) * sizeof(float);
    ws_prefer_huge_pages(fold->sums, bytes);
    memset(fold->sums, 0, bytes);
}

static const ws_phase_piece *piece_at(const ws_fold *fold, double time_s) {
    int low = 0, high = fold->npieces - 1;
    while (low < high) {
        const int middle = (low + high + 1) / 2;
        if (fold->pieces[middle].from_s <= time_s)
            low = middle;
        else
            high = middle - 1;
    }
    return fold->pieces + low;
}

double ws_fold_phase(const ws_fold *fold, double time_s, int order) {
    const ws_phase_piece *piece = piece_at(fold, time_s);
    double sum = 0;
    for (int i = piece->nterms - 1; i >= order; i--) {
        double term = piece->terms[i];
        for (int j = 0; j < order; j++)
            term *= i - j;
        sum = sum * (time_s - piece->middle_s) + term;
    }
    return sum;
}

ws_offsets ws_fold_units(const ws_fold *fold) {
    const double length_s = fold->times_s[fold->nsubint] - fold->times_s[0];
    const double sweep = fabs(fold->delays_s[fold->nband - 1] - fold->delays_s[0]) *
                         ws_fold_phase(fold, fold->times_s[0] + length_s / 2, 1);
    return (ws_offsets){
        {1 / length_s, 8 / (length_s * length_s), sweep > 0 ? 1 / sweep : 0, 120 / pow(length_s, 3)}};
}

/* The fit measures the sweep in turns, which is proportional to the DM times the spin frequency. */
double ws_fold_dm(const ws_fold *fold) {
    const double *turns = fold->fit.offsets.turns;
    const ws_offsets units = ws_fold_units(fold);
    if (!fold->refine || !units.turns[WS_SWEEP]) return fold->dm;
    const double freq_hz = ws_fold_phase(fold, (fold->times_s[0] + fold->times_s[fold->nsubint]) / 2, 1);
    const double dm = (fold->dm + turns[WS_SWEEP] * units.turns[WS_SWEEP]) /
                      (1 + turns[WS_FREQ] * units.turns[WS_FREQ] / freq_hz);
    return fold->dm < 0 ? dm : fmax(dm, 0);
}
