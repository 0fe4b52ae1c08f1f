/* The interface of a format's reader. A reader describes one file; source.c joins files and reads them. */
#pragma once
#include "core/header.h"
#include "core/infile.h"
#include "core/run.h"
#include "core/samples.h"
#include "formats/labels.h"
#include "formats/options.h"

#define WS_MAX_GAP_S 3600.0

/* Where a file's spectra lie. Each holds header.npol products, those of total intensity first. */
typedef struct {
    int64_t first_byte;
    int64_t row_spectra; /* that lie back to back and share their scales */
    int64_t row_bytes;   /* from one row to the next */
    bool interleaved;    /* a spectrum is [channel][product], of 8 bits or more; else [product][channel] */
} ws_layout;

/* Rows that the recorder dropped. */
typedef struct {
    int64_t before; /* the stored spectrum that follows them */
    int64_t count;  /* spectra lost */
} ws_drop;

typedef struct ws_frames ws_frames;

/* source.c frees the pointers, also after a failure. */
typedef struct {
    ws_infile *file;
    ws_infile *companion; /* the header, if it is a file of its own */
    const char *path;
    ws_header header; /* nsamp counts stored spectra; the frequency fields are set by ws_part_set_band */
    ws_sample_format format;
    ws_layout layout;
    bool signed_cross; /* bytes that are not part of total intensity are signed, though the others are not */
    double *freqs_mhz;
    int *channel_order; /* where the file stores each channel, if they had to be sorted; else NULL */
    ws_drop *drops;     /* in order */
    int64_t ndrops;
    bool drops_filled; /* the file holds filler for each drop, from `before` on, which nsamp counts */
    int64_t padding;   /* spectra of filler that follow the stored ones */
    ws_frames *frames; /* for voltages, in place of the layout, drops and padding */
    void *details;     /* the reader's own */
} ws_part;

typedef struct {
    const char *name;
    const char *magic; /* what such a file starts with */
    size_t magic_bytes;
    bool (*recognise)(const ws_infile *file); /* for a format without magic */
    const char *options; /* those that it takes, besides tsamp_s, fch1_mhz, foff_mhz and coherent_dm */
    /* Fills in a part that has its file and path, and a header of unknowns. */
    bool (*describe)(ws_part *part, const ws_open_options *options, const ws_run *run, ws_error *err);
    /* For scaled formats: one row of a ws_raw's scale and offset. */
    bool (*read_scales)(const ws_part *part, int64_t row, const ws_mix *mix, float *scale, float *offset,
                        ws_error *err);
} ws_reader;

/* Stored spectra [first, first + count), in the layout of part->format. */
bool ws_part_read(const ws_part *part, int64_t first, int64_t count, uint8_t *bytes, ws_error *err);

/* For readers, in this order. Each checks its values, and `key` names the header's field in messages. */

/* Sets the sizes in the header and format, and allocates freqs_mhz. `pol_type` may be NULL. */
bool ws_part_set_shape(ws_part *part, double nchan, double npol, double nbits, const char *pol_type,
                       ws_error *err);
bool ws_part_set_tsamp(ws_part *part, const char *key, double tsamp_s, const ws_open_options *options,
                       ws_error *err);
/* Completes the band from freqs_mhz, as filled in by the reader, and the options. `step_mhz` is signed. */
bool ws_part_set_band(ws_part *part, const char *key, double step_mhz, const ws_open_options *options,
                      ws_error *err);
bool ws_part_set_start(ws_part *part, const char *key, double mjd, double plus_s, ws_error *err);
/* Leaves it unknown if it is off the sky, or 0, 0, which recorders write when they have none. */
void ws_part_set_position(ws_part *part, double ra_h, double dec_deg);
void ws_part_warn_barycentric(const ws_part *part, const ws_run *run);

/* For a reader that needs the number before it can set the shape. */
bool ws_part_check_channels(const ws_part *part, double nchan, ws_error *err);

/* The signed channel width of an uneven band, which may skip or repeat frequencies. Needs two channels. */
double ws_narrowest_step(const double *freqs_mhz, int nchan);

/* How many leading products add up to total intensity; 0 if the name is unknown. */
int ws_intensity_products(const char *pol_type);
