/* Streams in Lua: a userdata that holds one reference. lua/ws/stream/init.lua keeps its description. */
#pragma once
#include "bind/bind.h"
#include "pipeline/stream.h"

/* Borrowed: valid while the Lua value is. The first raises if the stream holds voltages, and both do if it
 * holds no samples. */
ws_stream *ws_check_stream(lua_State *L, int index);
ws_stream *ws_check_any_stream(lua_State *L, int index);

/* Pushes an empty stream, and returns where to put the reference that it will own. */
ws_stream **ws_new_stream(lua_State *L);

/* The run for reading `stream`. It opens the user's device only if a stage computes there. */
const ws_run *ws_stream_run(lua_State *L, const ws_stream *stream);
/* The same for a short stretch: cleaning a window or two is not worth starting a GPU for. */
ws_run ws_cut_out_run(lua_State *L, const ws_stream *stream);
