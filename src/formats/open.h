/* Chooses the reader for a file. */
#pragma once
#include "formats/reader.h"

/* Opens a file with the reader that its first bytes call for, which is returned. NULL on failure. */
const ws_reader *ws_part_open(ws_part *part, const char *path, const ws_open_options *options,
                              const ws_run *run, ws_error *err);
void ws_part_close(ws_part *part);
