/* The files under lua/, compiled into the program by scripts/embed-lua.sh. */
#pragma once
#include <lua.h>
#include <stddef.h>

typedef struct {
    const char *path; /* below lua/ */
    const unsigned char *text;
    size_t bytes;
} ws_embedded_file;

extern const ws_embedded_file ws_embedded_files[]; /* ends with a NULL path */

/* Starts the chunk names of embedded code, so that errors can tell it from the user's. */
#define WS_EMBEDDED_CHUNK "=whistler/"

/* Makes `require "ws.x"` load lua/ws/x.lua, and `require "ws.c.embedded"` give every file's text by path. */
void ws_embedded_install(lua_State *L);
