/* Compiled kernels, kept on disk under a hash of all that made them. Any number of processes may share the
 * folder: one compiles while the others wait, and a damaged file is made again.
 *
 * These files are neither inputs nor results of a run, so they do not go through ws_infile and ws_outfile. */
#pragma once
#include "backend/user_kernels.h"

/* The same as kernels->compile, but from the cache if it can be. */
bool ws_compile_cached(const ws_user_kernels *kernels, const char *target, const char *source, bool fast,
                       ws_bytes *binary, ws_bytes *log, ws_error *err);
