/* Dedispersion passes that keep whole time series, for a periodicity search. */
#pragma once
#include "dedisperse/passes.h"

/* Copies the rows that some trials of a linked pass need, with one more stage: those
 * trials' sums, each `bins` long. A trial's sum does not depend on its group. False if memory runs out. */
bool ws_pass_store(ws_pass *part, const ws_pass *whole, const int *trials, int count, int64_t bins);
