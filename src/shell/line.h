/* Line editing, through readline. */
#pragma once
#include <lua.h>

/* Makes `require "ws.c.line"` available. */
void ws_line_install(lua_State *L);
