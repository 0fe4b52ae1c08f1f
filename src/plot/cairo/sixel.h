/* Sixel, the picture format of DEC's terminals and their descendants. */
#pragma once
#include <cairo.h>
#include <stdio.h>

#include "core/error.h"

/* `surface` is an RGB24 image. */
bool ws_write_sixel(cairo_surface_t *surface, FILE *out, ws_error *err);
