/* Running the user's code so that an error or Ctrl-C comes back to the shell. */
#pragma once
#include <lua.h>

/* Catches SIGINT, SIGTERM and SIGHUP, and makes `require "ws.c.guard"` available. */
void ws_guard_install(lua_State *L);

/* Returns the signal that asked work to stop, or 0, and lets Lua run again. */
int ws_guard_take_signal(void);
