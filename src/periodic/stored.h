/* Dedispersion passes that keep whole time series, for a periodicity search. */
#pragma once
#include "dedisperse/passes.h"

/* Copies the rows that trials [first, first + count) of a linked pass need, with one more stage: those
 * trials' sums, `bins` long after their lateness. A trial's sum is the same in any company. False if memory
 * runs out.
 */
bool ws_pass_store(ws_pass *part, const ws_pass *whole, int first, int count, int64_t bins);
