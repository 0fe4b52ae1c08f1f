#include "periodic/seams.h"

#define MOST_STEP 1.0 /* sigmas of one channel */

static double baseline(const ws_weights *weights, int c, int64_t time) {
    const int middle = weights->span.count / 2;
    return weights->channels[c].mean +
           weights->channels[c].slope * (double)(time - weights->span.origin - middle);
}

void ws_hide_seam(ws_weights *weights, const ws_weights *before) {
    const int first = weights->span.first_owned, count = weights->span.count - first;
    const int64_t seam = weights->span.origin + first;
    const uint8_t *alive = weights->alive + (size_t)(first >> weights->cell_shift) * weights->nchan,
                  *was_alive = before->alive + (size_t)(before->ncells - 1) * weights->nchan;
    double step = 0, kink = 0;
    int live = 0;
    for (int c = 0; c < weights->nchan; c++) {
        if (!alive[c] || !was_alive[c]) continue;
        step += (baseline(weights, c, seam) - baseline(before, c, seam)) * weights->channels[c].gain;
        kink += (weights->channels[c].slope - before->channels[c].slope) * weights->channels[c].gain;
        live++;
    }
    /* A level that really jumped, as at a new file's scales, is better left as the windows found it. */
    if (!live || fabs(step) > MOST_STEP * live) return;
    for (int t = 0; t < count; t++) {
        const double left = 1 - (double)t / count;
        weights->common[first + t] -= (float)((step * (3 - 2 * left) + kink * t) * left * left / live);
    }
}
