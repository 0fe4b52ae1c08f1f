/* A fitted fold as profiles, as S/N around its fit, and as an archive. */
#pragma once
#include "formats/archive.h"
#include "timing/cells.h"

/* [row][bin], each row less its mean and in units of its own noise, were that white. A row with no data is
 * zeros. `weights` gets each row's number of samples. */
bool ws_fold_profiles(const ws_fold *fold, ws_fold_rows_by by, float *profiles, double *weights,
                      ws_error *err);

/* The S/N of the fitted pulse at any phase: `count` values of each offset, `step` apart and centred on the
 * fit. */
typedef struct {
    int count[WS_OFFSETS];
    ws_offsets step;
    float *snrs; /* out, [sweep][fdot][freq] */
} ws_fold_map;

bool ws_fold_maps(const ws_fold *fold, const ws_fold_map *maps, int count, ws_error *err);

/* The phase in an archive of what arrives then at the centre of the band, to which PSRCHIVE dedisperses;
 * or without a header, at the reference frequency. */
double ws_archive_phase(const ws_fold *fold, const ws_header *header, double time_s);

/* `archive` needs only its header, names, texts and position. */
bool ws_fold_save(const ws_fold *fold, ws_archive archive, const char *path, ws_error *err);
