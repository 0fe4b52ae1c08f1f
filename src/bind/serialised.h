/* The parts of a value in lua/ws/sched/serialised.lua: strings, and arrays that are packed on the host. */
#pragma once
#include "bind/bind.h"

const char *ws_check_part(lua_State *L, int index, size_t *bytes);
/* Only an array can be filled. */
char *ws_check_empty_part(lua_State *L, int index, size_t *bytes);
