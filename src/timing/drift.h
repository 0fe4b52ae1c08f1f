/* Follows a pulse that the phase model does not hold still, as in a tight orbit, so that it is not taken for
 * noise.
 */
#pragma once
#include "timing/cells.h"

/* Row s of `rows`, [subint][bin], becomes sub-integration s less the one before it, once that is shifted as
 * far as the pulse drifts between them. The drift is measured from other sub-integrations, so noise keeps its
 * variance, which is scaled to that of one sample. Returns how many rows have data, which follow row 0; -1 if
 * out of memory. */
int ws_drift_differences(ws_cells *sums, ws_cells *weights, const ws_fold_fit *fit, float *rows);
