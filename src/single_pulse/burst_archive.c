#include "single_pulse/burst_archive.h"

#include <stdlib.h>

#include "core/physics.h"
#include "formats/archive.h"

/* What is absent from either row becomes the mean of the rest. */
static void turn_row(const float *values, const float *mask, int64_t nbin, int64_t turn, float *profile) {
    double sum = 0, count = 0;
    for (int64_t i = 0; i < nbin; i++)
        if (isfinite(values[i] + mask[i])) sum += values[i], count++;
    for (int64_t i = 0; i < nbin; i++)
        profile[(i + turn) % nbin] =
            isfinite(values[i] + mask[i]) ? values[i] : (float)(sum / fmax(count, 1));
}

bool ws_burst_archive(const ws_dynspec *cut, const float *stokes, const ws_header *header,
                      double dispersion_constant, const char *path, ws_error *err) {
    const int64_t nbin = cut->columns, npol = stokes ? 4 : 1;
    const double period_s = (double)nbin * cut->step_s;
    const double centre_mhz = (cut->row->freq_mhz + cut->row[cut->rows - 1].freq_mhz) / 2;
    /* Programs dedisperse to the band's centre, and the burst should then be where it is in the cut-out. */
    const double centre_s =
        cut->rows > 1 ? ws_delay_s(dispersion_constant * cut->dm, centre_mhz, header->ref_freq_mhz) : 0;
    double *freqs_mhz = malloc(sizeof(double) * cut->rows);
    float *weights = malloc(sizeof(float) * cut->rows * (npol * nbin + 1));
    bool ok = (freqs_mhz && weights) || ws_fail_memory(err);
    for (int r = 0; ok && r < cut->rows; r++) {
        const ws_dynspec_row *row = cut->row + r;
        const int64_t turn = llround(cut->dm * row->sweep - row->lag - centre_s / cut->step_s) % nbin + nbin;
        const float *values = ws_dynspec_values(cut, r);
        freqs_mhz[r] = row->freq_mhz, weights[r] = row->absent_share < 1;
        for (int64_t at = r * nbin; at < npol * cut->rows * nbin; at += cut->rows * nbin)
            turn_row(stokes ? stokes + at : values, values, nbin, turn, weights + cut->rows + at);
    }
    ok = ok && ws_archive_write(
                   &(ws_archive){.header = header,
                                 .source = header->source,
                                 .telescope = header->telescope,
                                 .ra_deg = header->ra_deg,
                                 .dec_deg = header->dec_deg,
                                 .dm = cut->dm * dispersion_constant / WS_DISPERSION_CONSTANT,
                                 .nsubint = 1,
                                 .npol = (int)npol,
                                 .nchan = cut->rows,
                                 .nbin = cut->columns,
                                 .freqs_mhz = freqs_mhz,
                                 .rows = &(ws_archive_row){cut->first_s + centre_s, period_s, period_s},
                                 .weights = weights,
                                 .profiles = weights + cut->rows},
                   path, err);
    free(freqs_mhz), free(weights);
    return ok;
}
