/* A cut-out as an archive of one turn, whose period is the cut-out's length. */
#pragma once
#include "sinks/dynspec.h"

/* An archive's channels are dispersed, so each is turned back by its delay, to the nearest bin. */
bool ws_burst_archive(const ws_dynspec *cut, const ws_header *header, double dispersion_constant,
                      const char *path, ws_error *err);
