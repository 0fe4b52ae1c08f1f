/* Whether a fold's strong single pulses keep one phase, or its pulse drifts smoothly as in an orbit. A few
 * bursts that happen to be in step do neither. */
#pragma once
#include "timing/fold.h"

/* Takes the strongest pulse of each sub-integration, if it stands out. `chance` gets how often pulses at
 * random times would gather as closely about the fit's phase, at some period; 1 unless most of them do. If
 * it is less, it gets how often noise would drift as smoothly. */
bool ws_fold_repeats(const ws_fold *fold, double *chance, ws_error *err);
