/* Signs that a rectangle is a piece of a dispersed sweep. */
#pragma once
#include "rfi/pyramid.h"

/* In bins, for each unit of DM. */
double ws_sweep_across(const ws_pyramid *p, int first_band, int end_band);

/* The DM by which the centroids of the bands of `whole` lean, and its error. */
double ws_lean(const ws_pyramid *p, const ws_blob *e, const ws_rectangle *whole, double *error);

/* Whether it is no fainter at that DM. A square pulse is, however a step beside it makes it lean. */
bool ws_gains_at(const ws_pyramid *p, const ws_blob *e, double dm);

/* Whether a dispersed track through it finds more signal in the bands on either side. */
bool ws_continues(const ws_pyramid *p, const ws_blob *e);

/* Where channels were dedispersed within themselves, a burst is a flash in each, far briefer than the sweep
 * between them. This is whether several bands in a row flash in that order. */
bool ws_is_flash(const ws_pyramid *p, const ws_blob *e);
