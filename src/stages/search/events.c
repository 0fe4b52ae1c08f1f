#include "stages/search/events.h"

#include "stages/delays.h"
#include "stages/loss.h"

bool ws_sweep_make(ws_sweep *sweep, const ws_header *header, double dispersion_constant) {
    const int nchan = header->nchan;
    *sweep = (ws_sweep){nchan, WS_MIN(nchan, WS_SUBBANDS), .channel = calloc(nchan, sizeof(double))};
    if (!sweep->channel) return false;
    for (int c = 0; c < nchan; c++)
        sweep->top_mhz = fmax(sweep->top_mhz, header->freqs_mhz[c]);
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
    }
    return true;
}

void ws_sweep_range(const ws_sweep *sweep, int first, int end, double *least, double *most) {
    *least = WS_MIN(sweep->sub[first].least, sweep->sub[end - 1].least);
    *most = WS_MAX(sweep->sub[first].most, sweep->sub[end - 1].most);
}

/* At the wrong DM a pulse is spread between the times at which the two tracks pass the edges of its band. */
double ws_echo(const ws_sweep *sweep, const ws_event *source, const ws_event *probe) {
    const int first = WS_MAX(source->first_sub, probe->first_sub),
              end = WS_MIN(source->end_sub, probe->end_sub);
    if (first >= end) return 0;
    double least, most;
    ws_sweep_range(sweep, first, end, &least, &most);
    const double later = probe->time - source->time, steeper = probe->dm - source->dm;
    const double top = later + steeper * least, bottom = later + steeper * most;
    const double apart = top * bottom < 0 ? 0 : fmin(fabs(top), fabs(bottom));
    const double own = source->fwhm, filter = probe->fwhm, together = own * own + filter * filter;
    if (apart * apart > 9 * together) return 0;
    const double spread = WS_FWHM_PER_WIDTH * (bottom - top), smeared = own * own + spread * spread;
    const double shared = (end - first) / sqrt((source->end_sub - source->first_sub) *
                                               (double)(probe->end_sub - probe->first_sub));
    return source->snr * shared * sqrt(2 * own * filter / (smeared + filter * filter)) *
           exp(-4 * M_LN2 * apart * apart / together);
}

int ws_brightest_first(const void *a, const void *b) {
    const ws_event *x = a, *y = b;
    if (x->snr != y->snr) return WS_ORDER(y->snr, x->snr);
    if (x->time != y->time) return WS_ORDER(x->time, y->time);
    if (x->dm != y->dm) return WS_ORDER(x->dm, y->dm);
    if (x->fwhm != y->fwhm) return WS_ORDER(x->fwhm, y->fwhm);
    return WS_ORDER(x->first_sub << 16 | x->end_sub << 8 | x->level,
                    y->first_sub << 16 | y->end_sub << 8 | y->level);
}
