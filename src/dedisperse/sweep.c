#include "dedisperse/sweep.h"

#include <stdlib.h>

#include "core/physics.h"

#define MOST_SWEEP 2e8 /* samples */

bool ws_sweep_make(ws_sweep *sweep, const ws_header *header, double dispersion_constant) {
    const int nchan = header->nchan;
    *sweep = (ws_sweep){nchan, WS_MIN(nchan, WS_SUBBANDS), .channel = calloc(nchan, sizeof(double))};
    if (!sweep->channel) return false;
    for (int c = 0; c < nchan; c++)
        sweep->top_mhz = fmax(sweep->top_mhz, header->freqs_mhz[c]);
    sweep->top = ws_delay_s(dispersion_constant, sweep->top_mhz, INFINITY) / header->tsamp_s;
    for (int c = 0; c < nchan && nchan > 1; c++)
        sweep->channel[c] =
            ws_delay_s(dispersion_constant, header->freqs_mhz[c], sweep->top_mhz) / header->tsamp_s;
    for (int s = 0; s < sweep->nsub; s++) {
        const int first = ws_band_start(nchan, s, sweep->nsub),
                  end = ws_band_start(nchan, s + 1, sweep->nsub);
        sweep->sub[s].least = INFINITY;
        for (int c = first; c < end; c++) {
            sweep->sub[s].least = fmin(sweep->sub[s].least, sweep->channel[c]);
            sweep->sub[s].most = fmax(sweep->sub[s].most, sweep->channel[c]);
            sweep->sub[s].mean += sweep->channel[c] / (end - first);
        }
        sweep->longest = fmax(sweep->longest, sweep->sub[s].most);
    }
    return true;
}

bool ws_check_sweep(const ws_sweep *sweep, double dm, ws_error *err) {
    return sweep->longest * dm <= MOST_SWEEP ||
           ws_fail(err, "DM %g sweeps over more than %.0f samples: lower max_dm, or :downsample", dm,
                   MOST_SWEEP);
}

void ws_sweep_range(const ws_sweep *sweep, int first, int end, double *least, double *most) {
    *least = WS_MIN(sweep->sub[first].least, sweep->sub[end - 1].least);
    *most = WS_MAX(sweep->sub[first].most, sweep->sub[end - 1].most);
}
