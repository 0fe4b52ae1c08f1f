/* Tables' columns as Lua values, which read like lists and cannot be changed. */
#pragma once
#include "bind/bind.h"
#include "table/column.h"

/* Pushes an empty column, to be filled. */
ws_column *ws_push_column(lua_State *L);
const ws_column *ws_check_column(lua_State *L, int index);
/* The list of columns at `index`. Pushes the memory that holds them. */
const ws_column *ws_check_columns(lua_State *L, int index, int *count);

/* After filling a column: raises unless `ok`, and tells the collector of memory that it cannot see. */
void ws_column_filled(lua_State *L, const ws_column *column, bool ok);
