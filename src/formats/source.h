/* One observation on disk: one file, or consecutive parts joined. Reads are safe from many threads. */
#pragma once
#include "core/header.h"
#include "core/pipe.h"
#include "core/samples.h"
#include "core/voltages.h"
#include "formats/options.h"

typedef struct ws_source ws_source;

#define WS_MAX_PARTS 100000

/* Reads headers and a few samples. Warns through `run` of gaps, cut files and contradictions. `options` may
 * be NULL. NULL on failure. */
ws_source *ws_source_open(const char *const *paths, int npaths, const ws_open_options *options,
                          const ws_run *run, ws_error *err);
void ws_source_close(ws_source *source); /* accepts NULL */

const ws_header *ws_source_header(const ws_source *source);
const ws_sample_format *ws_source_format(const ws_source *source);
const char *ws_source_format_name(const ws_source *source);

/* NULL for files. A pipe's header has only a limit for nsamp, and only spectra that were awaited may be read.
 */
ws_pipe *ws_source_pipe(const ws_source *source);

/* Parts are in order of time. */
int ws_source_nparts(const ws_source *source);
const char *ws_source_path(const ws_source *source, int part);
const char *ws_source_companion(const ws_source *source, int part); /* its header's own file, or NULL */

/* Spectra [first, first + count) in ws_source_format's layout, with the products of total intensity or with
 * all of them. Gaps are zeros. */
bool ws_source_read_bytes(const ws_source *source, bool all, int64_t first, int64_t count, uint8_t *bytes,
                          ws_error *err);

/* The most rows of scales that any `count` consecutive spectra use; 0 if the format is not scaled. */
int64_t ws_source_max_rows(const ws_source *source, int64_t count);

/* The rest of a ws_raw for the same range: row[count], numbered from 0, and those rows' scales and offsets.
 * `mix` is NULL for total intensity. A format that is not scaled has one row for a mix, and otherwise none.
 */
bool ws_source_read_rows(const ws_source *source, const ws_mix *mix, int64_t first, int64_t count,
                         int32_t *row, float *scale, float *offset, ws_error *err);

/* ---- If its header says that it holds voltages ---- */

const ws_voltage_format *ws_source_voltage_format(const ws_source *source);

/* Where each signal lies in a block, as [polarisation][channel]. */
const ws_signal *ws_source_signals(const ws_source *source);

/* The memory for a block of `count` samples, wherever they start. */
size_t ws_voltage_block_bytes(const ws_voltage_format *format, int64_t count);

/* Fills `bytes` with samples [first, first + count) of the observation, and describes them
 * in `block`. The range may overhang either end: what no file holds, or has not yet come down a pipe, is
 * flagged as absent. */
bool ws_source_read_voltages(const ws_source *source, int64_t first, int64_t count, uint8_t *bytes,
                             ws_voltages *block, ws_error *err);

/* Whether any signal of a channel has an absent sample in [first, first + count). Reads no file. */
bool ws_source_lacks_voltages(const ws_source *source, int channel, int64_t first, int64_t count);

/* Spectra that a live pipe's ring holds just as ws_source_read_bytes would give them, unscaled; or NULL. */
const uint8_t *ws_source_view(const ws_source *source, int64_t first, int64_t count);
