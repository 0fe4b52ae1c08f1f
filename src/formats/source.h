/* One observation on disk: one file, or consecutive parts joined. Reads are safe from many threads. */
#pragma once
#include "core/header.h"
#include "core/run.h"
#include "core/samples.h"

/* If its header says that it holds voltages, read it through voltage_source.h. */
typedef struct ws_source ws_source;

/* Values that a file does not record, or that settle a wrong header. Zero leaves the header's. */
typedef struct {
    int is_signed;  /* 1 signed, -1 unsigned */
    int big_endian; /* 1 or -1; intensities of 16 or 32 bits */
    int nchan;      /* SIGPROC and Mark 5B */
    double tsamp_s;
    double fch1_mhz;           /* centre of the first stored channel */
    double foff_mhz;           /* signed step to the next */
    const char *pol_type;      /* what the products are: "AABB", "AABBCRCI", "IQUV" or "AA+BB" */
    const double *coherent_dm; /* a pointer, since 0 overrules a header too */
    /* For voltages. A signal is one polarisation of one channel. */
    int npol, nbits;
    int antenna; /* from 1 */
    double mjd;
    const char *sideband;    /* "upper", "lower", or U or L for each recorded signal */
    const char *pol_order;   /* "fastest" or "slowest" among the recorded signals */
    const char *bit_order;   /* "low" or "high": where in a byte packed samples start */
    const double *freqs_mhz; /* of each recorded signal */
    int nfreqs;
} ws_open_options;

/* Spectra that no file holds. */
typedef struct {
    int64_t first, count;
} ws_gap;

#define WS_MAX_PARTS 100000
#define WS_MAX_GAP_S 3600.0
#define WS_MAX_SAMPLES ((int64_t)1 << 42)

/* Reads headers and a few samples. Warns through `run` of gaps, cut files and contradictions. `options` may
 * be NULL. NULL on failure. */
ws_source *ws_source_open(const char *const *paths, int npaths, const ws_open_options *options,
                          const ws_run *run, ws_error *err);
void ws_source_close(ws_source *source); /* accepts NULL */

const ws_header *ws_source_header(const ws_source *source);
const ws_sample_format *ws_source_format(const ws_source *source);
const char *ws_source_format_name(const ws_source *source);

/* Parts are in order of time. */
int ws_source_nparts(const ws_source *source);
const char *ws_source_path(const ws_source *source, int part);
const char *ws_source_companion(const ws_source *source, int part); /* its header's own file, or NULL */

/* Spectra [first, first + count) in ws_source_format's layout, straight from the file. Gaps are zeros. */
bool ws_source_read_bytes(const ws_source *source, int64_t first, int64_t count, uint8_t *bytes,
                          ws_error *err);

/* The most rows of scales that any `count` consecutive spectra use; 0 if the format is not scaled. */
int64_t ws_source_max_rows(const ws_source *source, int64_t count);

/* The rest of a ws_raw for the same range: row[count], numbered from 0, and those rows' scales and offsets
 * (untouched, and may be NULL, if the format is not scaled). */
bool ws_source_read_rows(const ws_source *source, int64_t first, int64_t count, int32_t *row, float *scale,
                         float *offset, ws_error *err);
