/* A quick look at the raw sums, which spares a quiet window the search for brief impulses. */
#pragma once
#include "rfi/bands.h"

/* Whether no box of up to a run, in any group of bands, comes near to standing out. */
bool ws_is_quiet(const ws_bands *bands);
