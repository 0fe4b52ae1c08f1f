/* Exact dedispersion. */
#include <string.h>

#include "common/dedisperse.h"
#include "cpu/kernels.h"

#define SQUARE 16
#define IN_REGISTERS 64 /* sums */

void WS_SIMD(ws_cpu_turn)(ws_device *device, ws_queue queue, const ws_turn_job *job) {
#pragma omp parallel for num_threads(device->threads) collapse(2)
    for (int top = 0; top < job->width; top += SQUARE)
        for (int left = 0; left < job->ncolumns; left += SQUARE) {
            float square[SQUARE][SQUARE] = {0};
            const int columns = WS_MIN(SQUARE, job->ncolumns - left), rows = WS_MIN(SQUARE, job->width - top);
            for (int r = 0; r < WS_MIN(rows, job->nrows - top); r++) {
                const float *x = job->in + (top + r) * job->in_stride + left;
                for (int c = 0; c < columns; c++)
                    square[r][c] = ws_finite(x[c]) ? x[c] : 0;
            }
            for (int c = 0; c < columns; c++)
                for (int r = 0; r < rows; r++)
                    job->out[(left + c) * job->out_stride + top + r] = square[r][c];
        }
}

static void add_tile(const ws_shift_job *job, int64_t row, int64_t t) {
    const ws_shifted_row *terms = job->terms + row * job->nterms;
    const int first = ws_terms_below(terms, job->nterms, 1 - WS_SERIES_TILE - job->first - t),
              end = ws_terms_below(terms, job->nterms, job->count - job->first - t);
    if (job->onto && first == end) return;
    for (const int64_t last = t + WS_SERIES_TILE; t < last; t += IN_REGISTERS) {
        float sums[IN_REGISTERS], *out = job->out + row * job->out_stride + t;
        for (int i = 0; i < IN_REGISTERS; i++)
            sums[i] = job->onto ? out[i] : 0;
        for (int k = first; k < end; k++) {
            const float *x = job->in + terms[k].row * job->in_stride + (job->first + t + terms[k].shift);
#pragma GCC unroll 64
            for (int i = 0; i < IN_REGISTERS; i++)
                sums[i] += x[i];
        }
        memcpy(out, sums, sizeof sums);
    }
}

void WS_SIMD(ws_cpu_add_shifted)(ws_device *device, ws_queue queue, const ws_shift_job *job) {
#pragma omp parallel for num_threads(device->threads) collapse(2) schedule(dynamic, 64)
    for (int row = 0; row < job->nrows; row++)
        for (int tile = 0; tile < job->ntiles; tile++)
            add_tile(job, row, (int64_t)tile * WS_SERIES_TILE);
}
