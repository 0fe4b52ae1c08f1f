/* Measures one burst. */
#pragma once
#include "single_pulse/burst_locate.h"
#include "single_pulse/burst_report.h"

bool ws_burst_measure(ws_burst *burst, ws_burst_reader *reader, const ws_burst_guess *guess,
                      const ws_run *run, ws_error *err);

/* Reads the first cut-outs of as many of these as fit in memory, in one pass. Returns how many that is. */
int ws_burst_foresee(ws_burst_reader *reader, const ws_burst_guess *guesses, int count, const ws_run *run);
