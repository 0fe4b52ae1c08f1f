/* The font that the build embeds, so that figures look the same everywhere and need no fonts installed. */
#pragma once
#include <cairo.h>

#include "core/error.h"

bool ws_use_own_font(cairo_t *cr, ws_error *err);
