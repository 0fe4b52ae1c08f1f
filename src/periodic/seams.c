#include "periodic/seams.h"

#define MOST_STEP 1.0 /* sigmas of one channel */

static double baseline(const ws_model *model, int c, int64_t time) {
    const int middle = model->span.count / 2;
    return model->channels[c].mean + model->channels[c].slope * (double)(time - model->span.origin - middle);
}

void ws_hide_seam(ws_model *model, const ws_model *before) {
    const int first = model->span.first_owned, count = model->span.count - first;
    const int64_t seam = model->span.origin + first;
    const uint8_t *alive = model->alive + (size_t)(first >> model->cell_shift) * model->nchan,
                  *was_alive = before->alive + (size_t)(before->ncells - 1) * model->nchan;
    double step = 0, kink = 0;
    int live = 0;
    for (int c = 0; c < model->nchan; c++) {
        if (!alive[c] || !was_alive[c]) continue;
        step += (baseline(model, c, seam) - baseline(before, c, seam)) * model->channels[c].gain;
        kink += (model->channels[c].slope - before->channels[c].slope) * model->channels[c].gain;
        live++;
    }
    /* A level that really jumped, as at a new file's scales, is better left as the windows found it. */
    if (!live || fabs(step) > MOST_STEP * live) return;
    for (int t = 0; t < count; t++) {
        const double left = 1 - (double)t / count;
        model->common[first + t] -= (float)((step * (3 - 2 * left) + kink * t) * left * left / live);
    }
}
