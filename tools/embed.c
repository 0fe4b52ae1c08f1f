/* Prints C source that holds the given files from lua/, for src/shell/embedded.h. Modules are compiled, which
 * spares every command the parsing. A library from elsewhere becomes the module ws.packaged.NAME. */
#include <lauxlib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shell/embedded.h"

static int print_bytes(lua_State *L, const void *bytes, size_t count, void *total) {
    for (size_t i = 0; i < count; i++)
        printf("\\%o", ((const unsigned char *)bytes)[i]);
    *(size_t *)total += count;
    return 0;
}

static int embed(lua_State *L) {
    static char text[1 << 20];
    const char *file = lua_tostring(L, 1);
    const char *path =
        strncmp(file, "lua/", 4) == 0 ? file + 4 : lua_pushfstring(L, "ws/packaged%s", strrchr(file, '/'));
    FILE *in = fopen(file, "rb");
    const size_t count = in ? fread(text, 1, sizeof text, in) : 0;
    if (!in || fclose(in) || count == sizeof text) return luaL_error(L, "%s cannot be read whole", file);
    size_t total = 0;
    printf("{\"%s\", \"", path);
    if (!ws_is_module(path))
        print_bytes(L, text, count, &total);
    else if (luaL_loadbuffer(L, text, count, lua_pushfstring(L, WS_EMBEDDED_CHUNK "%s", path)) == LUA_OK)
        lua_dump(L, print_bytes, &total, false);
    else
        return lua_error(L);
    printf("\", %zu},\n", total);
    return 0;
}

int main(int argc, char **argv) {
    lua_State *L = luaL_newstate();
    puts("#include \"shell/embedded.h\"\nconst ws_embedded_file ws_embedded_files[] = {");
    for (int i = 1; i < argc; i++) {
        lua_pushcfunction(L, embed);
        lua_pushstring(L, argv[i]);
        if (lua_pcall(L, 1, 0, 0) != LUA_OK)
            return fprintf(stderr, "%s\n", lua_tostring(L, -1)), EXIT_FAILURE;
    }
    puts("{0}};");
    lua_close(L);
    return EXIT_SUCCESS;
}
