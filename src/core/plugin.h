/* Parts that are slow to load live in lib/whistler, beside the program's own folder. */
#pragma once
#include "core/error.h"

/* The table that the plugin `name` exports as `symbol`. Its first member is an int, which must equal
 * `version`. NULL on failure. */
const void *ws_plugin_table(const char *name, const char *symbol, int version, ws_error *err);
