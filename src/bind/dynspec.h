/* Cut-outs in Lua. */
#pragma once
#include "bind/bind.h"
#include "sinks/dynspec.h"

/* Argument 1 is what to read. */
typedef bool ws_dynspec_source(ws_dynspec *cut, lua_State *L, const ws_dynspec_request *request,
                               ws_error *err);

/* Reads what argument 2 asks for, and pushes the cut-out and a description of it. */
int ws_push_dynspec(lua_State *L, ws_dynspec_source *source);
ws_dynspec *ws_check_dynspec(lua_State *L, int index);
