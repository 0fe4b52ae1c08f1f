/* The files under lua/, compiled into the program by tools/embed.c. */
#pragma once
#include <lua.h>
#include <stdbool.h>
#include <string.h>

typedef struct {
    const char *path; /* below lua/ */
    const char *text; /* or a module's bytecode */
    size_t bytes;
} ws_embedded_file;

extern const ws_embedded_file ws_embedded_files[]; /* ends with a NULL path */

/* Starts the chunk names of embedded code, so that errors can tell it from the user's. */
#define WS_EMBEDDED_CHUNK "=whistler/"

static inline bool ws_is_module(const char *path) {
    return strncmp(path, "ws/", 3) == 0 && strcmp(strrchr(path, '.'), ".lua") == 0;
}

/* Makes `require "ws.x"` load lua/ws/x.lua, and `require "ws.c.embedded"` give the other files' texts by
 * path. */
void ws_embedded_install(lua_State *L);
