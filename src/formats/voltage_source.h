/* Reads a source whose header says that it holds voltages. Safe from many threads. */
#pragma once
#include "core/voltages.h"
#include "formats/source.h"

const ws_voltage_format *ws_source_voltage_format(const ws_source *source);

/* Where each signal lies in a block, as [polarisation][channel]. */
const ws_signal *ws_source_signals(const ws_source *source);

/* The memory for a block of `count` samples, wherever they start. */
size_t ws_voltage_block_bytes(const ws_voltage_format *format, int64_t count);

/* Fills `bytes` with samples [first, first + count) of the observation, on up to `threads` threads, and
 * describes them in `block`. The range may overhang either end: what no file holds is flagged as absent. */
bool ws_source_read_voltages(const ws_source *source, int64_t first, int64_t count, int threads,
                             uint8_t *bytes, ws_voltages *block, ws_error *err);

/* Whether any signal of a channel has an absent sample in [first, first + count). Reads no file. */
bool ws_source_lacks_voltages(const ws_source *source, int channel, int64_t first, int64_t count);
