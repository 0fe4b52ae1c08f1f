/* Finds the offsets, phase and width at which a Gaussian pulse has the highest S/N. */
#pragma once
#include "timing/fill.h"

/* Sets the fold's fit, and `fill`. Safe on any thread. */
bool ws_fold_refine(ws_fold *fold, const ws_run *run, ws_fold_fill *fill, ws_error *err);
