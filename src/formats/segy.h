/* SEG-Y files of seismic traces that are all of one length: revisions 0 to 2, in either byte order. */
#pragma once
#include "core/infile.h"
#include "core/outfile.h"

enum { WS_SEGY_TEXT_BYTES = 3200, WS_SEGY_FIELDS = 13 };

/* The trace header's fields that are read and written. Lengths are in metres, with the header's scalar
 * applied, and coordinates that are angles are NaN. */
typedef struct {
    const char *name;
    int byte, bytes; /* from 1, as the standard counts */
    enum { WS_SEGY_NUMBER, WS_SEGY_LENGTH, WS_SEGY_COORDINATE, WS_SEGY_TIME } kind;
} ws_segy_field;

extern const ws_segy_field ws_segy_fields[WS_SEGY_FIELDS];

typedef struct {
    ws_infile *file;
    char text[WS_SEGY_TEXT_BYTES]; /* as stored: EBCDIC or ASCII */
    const struct ws_segy_format *format;
    bool little_endian, in_feet;
    int revision;
    int64_t ntraces, nsamp, first_byte, header_bytes, trace_bytes;
    int interval_us;
    int first_nsamp, first_interval_us; /* what the first trace says; 0 if nothing */
} ws_segy;

typedef struct {
    int64_t count, nsamp;
    float *samples;                 /* [count][nsamp]; NULL to read the headers alone */
    double *fields[WS_SEGY_FIELDS]; /* each [count]; NULL to write zeros */
} ws_segy_traces;

/* Takes a zeroed `segy`. Close its file afterwards, even on failure. */
bool ws_segy_open(ws_segy *segy, const char *path, ws_error *err);
const char *ws_segy_format_name(const ws_segy *segy);
/* `first` counts from 0, and the range lies within the file. */
bool ws_segy_read(const ws_segy *segy, int64_t first, const ws_segy_traces *traces, int threads,
                  ws_error *err);

/* Appends traces as revision 1's big-endian IEEE floats, after the file's own header if `first` is 0. */
bool ws_segy_write(ws_outfile *out, const char text[WS_SEGY_TEXT_BYTES], int interval_us, int64_t first,
                   const ws_segy_traces *traces, ws_error *err);
