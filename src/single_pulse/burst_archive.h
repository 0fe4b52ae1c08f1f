/* A cut-out as an archive of one turn, whose period is the cut-out's length. */
#pragma once
#include "sinks/dynspec.h"

/* An archive's channels are dispersed, so each is turned back by its delay, to the nearest bin.
 * `stokes` is NULL, or [I, Q, U, V][row][column] to write in place of the cut-out's samples, with its mask.
 */
bool ws_burst_archive(const ws_dynspec *cut, const float *stokes, const ws_header *header,
                      double dispersion_constant, const char *path, ws_error *err);
