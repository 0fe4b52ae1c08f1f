/* From one line to its folds: at its own period, and at the longer ones that may be its fundamental. */
#pragma once
#include "periodic/fourier_fold.h"
#include "periodic/pulse.h"
#include "periodic/scope.h"

typedef struct {
    ws_fourier_fold fold;
    ws_pulse pulse; /* the best, with every harmonic trusted */
} ws_prospect;

typedef WS_LIST(ws_prospect) ws_prospects;

/* Folds a line, with as many harmonics as it has, and appends it if it may be significant. If it surely is,
 * that is followed by the folds at multiples of its period whose turns may differ. The rest is as for
 * ws_fourier_fold_make. */
bool ws_follow_up(const ws_line *line, const ws_scope *scope, const ws_spectrum *spectrum, int series,
                  ws_arc arc, ws_prospects *prospects, ws_error *err);

void ws_prospects_free(ws_prospects *prospects);

static inline double ws_pulse_freq_hz(const ws_fourier_fold *fold, const ws_pulse *pulse) {
    return pulse->step * fold->freq_hz * (1 + pulse->motion.drift / fold->turns);
}

/* How many such pulses noise gives, as a natural log: by the matched filter, or by a sum of powers if that
 * is better, as it is for a profile of several peaks. The noise's variance is `variance` times the usual. */
double ws_log_expected_of(const ws_scope *scope, const ws_fourier_fold *fold, const ws_pulse *pulse,
                          const ws_trust *trust, double variance);
