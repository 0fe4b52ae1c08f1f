/* Canvases and the marks drawn on them. lua/ws/plot lays figures out. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "bind/array.h"
#include "plot/marks.h"
#include "plot/terminal.h"
#include "plot/text.h"

#define CANVAS "ws.canvas"

typedef struct {
    ws_canvas *canvas;
    FILE *out;
    char *bytes;
    size_t count;
} drawing;

static int release(lua_State *L) {
    drawing *held = luaL_checkudata(L, 1, CANVAS);
    if (held->canvas) held->canvas->paint->free(held->canvas);
    if (held->out) fclose(held->out);
    free(held->bytes);
    *held = (drawing){0};
    return 0;
}

static drawing *push_drawing(lua_State *L) {
    drawing *held = ws_new_object(L, CANVAS, sizeof *held);
    held->out = open_memstream(&held->bytes, &held->count);
    if (!held->out) ws_raisef(L, "out of memory");
    return held;
}

static ws_canvas *check_canvas(lua_State *L) {
    drawing *held = luaL_checkudata(L, 1, CANVAS);
    luaL_argcheck(L, held->canvas, 1, "a closed canvas");
    return held->canvas;
}

/* page(format, width, height, pixels) */
static int new_page(lua_State *L) {
    static const char *const formats[] = {"png", "pdf", "svg", "sixel", NULL};
    ws_page page = {luaL_checkoption(L, 1, NULL, formats), luaL_checknumber(L, 2), luaL_checknumber(L, 3),
                    luaL_checknumber(L, 4)};
    ws_error err;
    drawing *held = push_drawing(L);
    held->canvas = ws_page_canvas(&page, held->out, &err);
    return held->canvas ? 1 : ws_raise(L, &err);
}

/* cells(columns, rows, true_colour) */
static int new_cells(lua_State *L) {
    int columns = (int)luaL_checkinteger(L, 1), rows = (int)luaL_checkinteger(L, 2);
    bool true_colour = lua_toboolean(L, 3);
    ws_error err;
    drawing *held = push_drawing(L);
    held->canvas = ws_cell_canvas(columns, rows, true_colour, held->out, &err);
    return held->canvas ? 1 : ws_raise(L, &err);
}

/* Returns the file's bytes. */
static int finish(lua_State *L) {
    ws_canvas *canvas = check_canvas(L);
    drawing *held = lua_touserdata(L, 1);
    ws_error err;
    if (!canvas->paint->finish(canvas, &err)) return ws_raise(L, &err);
    if (fflush(held->out) != 0) return ws_raisef(L, "out of memory");
    lua_pushlstring(L, held->bytes, held->count);
    release(L);
    return 1;
}

static ws_box get_box(lua_State *L, int index) {
    return (ws_box){ws_get_number(L, index, "left", 0), ws_get_number(L, index, "top", 0),
                    ws_get_number(L, index, "width", 0), ws_get_number(L, index, "height", 0)};
}

static ws_colour get_colour(lua_State *L, int index) {
    return (ws_colour)ws_get_number(L, index, "colour", WS_INK);
}

static ws_axis get_axis(lua_State *L, int index, const char *key) {
    lua_getfield(L, index, key);
    int at = lua_gettop(L);
    return (ws_axis){ws_get_number(L, at, "from", 0), ws_get_number(L, at, "to", 1),
                     ws_get_boolean(L, at, "log")};
}

/* A box with axes x and y, each {from, to, log}. */
static ws_view get_view(lua_State *L, int index) {
    return (ws_view){get_box(L, index), get_axis(L, index, "x"), get_axis(L, index, "y")};
}

/* An array, a list, or {first, step, count}. What holds the values stays on the stack. */
static ws_values to_values(lua_State *L, int index) {
    if (lua_isnil(L, index)) return (ws_values){0};
    if (lua_istable(L, index) && luaL_len(L, index) == 0)
        return (ws_values){.count = (int64_t)ws_get_number(L, index, "count", 0),
                           WS_GET(index, first, 0),
                           WS_GET(index, step, 0)};
    const ws_array *given = ws_test_array(L, index);
    bool single = given && given->type == WS_FLOAT32;
    const ws_array *packed = ws_check_packed(L, index, single ? WS_FLOAT32 : WS_FLOAT64);
    return (ws_values){.data = packed->data, .single = single, .count = ws_array_size(packed)};
}

static ws_values get_values(lua_State *L, int index, const char *key) {
    lua_getfield(L, index, key);
    return to_values(L, lua_gettop(L));
}

static ws_shading get_shading(lua_State *L, int index) {
    return (ws_shading){ws_get_boolean(L, index, "grey") ? WS_GREY : WS_VIRIDIS,
                        ws_get_number(L, index, "low", NAN), ws_get_number(L, index, "high", NAN)};
}

static const char *check_printable(lua_State *L, int index) {
    size_t bytes;
    const char *given = luaL_checklstring(L, index, &bytes);
    char *text = memcpy(lua_newuserdatauv(L, bytes + 1, 0), given, bytes + 1);
    ws_printable(text, bytes);
    return text;
}

/* clip(canvas, box or nil) */
static int clip(lua_State *L) {
    ws_canvas *canvas = check_canvas(L);
    ws_box box = lua_istable(L, 2) ? get_box(L, 2) : (ws_box){0};
    canvas->paint->clip(canvas, lua_istable(L, 2) ? &box : NULL);
    return 0;
}

/* fill(canvas, box with a colour) */
static int fill(lua_State *L) {
    ws_canvas *canvas = check_canvas(L);
    canvas->paint->fill(canvas, get_box(L, 2), get_colour(L, 2));
    return 0;
}

static int frame(lua_State *L) {
    ws_canvas *canvas = check_canvas(L);
    canvas->paint->frame(canvas, get_box(L, 2));
    return 0;
}

static ws_point check_point(lua_State *L) {
    return (ws_point){luaL_checknumber(L, 2), luaL_checknumber(L, 3)};
}

/* tick(canvas, x, y, side, length) */
static int tick(lua_State *L) {
    ws_canvas *canvas = check_canvas(L);
    canvas->paint->tick(canvas, check_point(L), *luaL_checkstring(L, 4), luaL_checknumber(L, 5));
    return 0;
}

/* text(canvas, x, y, text, {size, colour, along, down, upward}) */
static int text(lua_State *L) {
    ws_canvas *canvas = check_canvas(L);
    ws_lettering lettering = {get_colour(L, 5),
                              ws_get_number(L, 5, "size", 1),
                              {ws_get_number(L, 5, "along", 0), ws_get_number(L, 5, "down", 0)},
                              ws_get_boolean(L, 5, "upward")};
    canvas->paint->text(canvas, check_point(L), check_printable(L, 4), &lettering);
    return 0;
}

/* text_width(canvas, text, size) */
static int text_width(lua_State *L) {
    ws_canvas *canvas = check_canvas(L);
    double size = luaL_checknumber(L, 3);
    lua_pushnumber(L, canvas->paint->text_width(canvas, check_printable(L, 2), size));
    return 1;
}

/* line(canvas, view, {x, y, colour, width, dashed, steps}) */
static int line(lua_State *L) {
    ws_canvas *canvas = check_canvas(L);
    ws_view view = get_view(L, 2);
    ws_values x = get_values(L, 3, "x"), y = get_values(L, 3, "y");
    ws_pen pen = {get_colour(L, 3), ws_get_number(L, 3, "width", 0.7), ws_get_boolean(L, 3, "dashed")};
    ws_draw_line(canvas, &view, &x, &y, &pen, ws_get_boolean(L, 3, "steps"));
    return 0;
}

/* dots(canvas, view, {x, y, radius, size, unit_size, colour, shade, low, high, grey}) */
static int dots(lua_State *L) {
    ws_canvas *canvas = check_canvas(L);
    ws_view view = get_view(L, 2);
    ws_dots marks = {get_values(L, 3, "x"),
                     get_values(L, 3, "y"),
                     get_values(L, 3, "size"),
                     get_values(L, 3, "shade"),
                     ws_get_number(L, 3, "radius", 2),
                     ws_get_number(L, 3, "unit_size", 1),
                     get_colour(L, 3),
                     get_shading(L, 3)};
    ws_draw_dots(canvas, &view, &marks);
    return 0;
}

/* image(canvas, view, {values, x0, x1, y0, y1, peaks, low, high, grey}) returns the limits that it used */
static int image(lua_State *L) {
    ws_canvas *canvas = check_canvas(L);
    ws_view view = get_view(L, 2);
    lua_getfield(L, 3, "values");
    const ws_array *values = ws_check_packed(L, -1, WS_FLOAT32);
    luaL_argcheck(L, values->ndim == 2, 3, "an image has two axes");
    ws_image picture = {values->data,
                        values->shape[0],
                        values->shape[1],
                        ws_get_number(L, 3, "x0", 0),
                        ws_get_number(L, 3, "x1", 1),
                        ws_get_number(L, 3, "y0", 0),
                        ws_get_number(L, 3, "y1", 1),
                        ws_get_boolean(L, 3, "peaks")};
    ws_shading shading = get_shading(L, 3);
    ws_error err;
    if (!ws_draw_image(canvas, &view, &picture, &shading, &err)) return ws_raise(L, &err);
    lua_pushnumber(L, shading.low);
    lua_pushnumber(L, shading.high);
    return 2;
}

/* The least, the greatest and the least positive of the finite values; infinite where there is none. */
static int extent(lua_State *L) {
    ws_values values = to_values(L, 1);
    ws_extent found = ws_values_extent(&values);
    lua_pushnumber(L, found.min);
    lua_pushnumber(L, found.max);
    lua_pushnumber(L, found.least_positive);
    return 3;
}

static int printable(lua_State *L) {
    lua_pushstring(L, check_printable(L, 1));
    return 1;
}

static int base64(lua_State *L) {
    size_t bytes;
    const char *given = luaL_checklstring(L, 1, &bytes);
    luaL_Buffer buffer;
    ws_base64((const unsigned char *)given, bytes, luaL_buffinitsize(L, &buffer, ws_base64_bytes(bytes)));
    luaL_pushresultsize(&buffer, ws_base64_bytes(bytes));
    return 1;
}

/* Returns the answers, or nothing if the terminal cannot be asked now. */
static int ask_terminal(lua_State *L) {
    char answers[4096];
    long bytes = ws_terminal_ask(luaL_checkstring(L, 1), answers, sizeof answers);
    if (bytes < 0) return 0;
    lua_pushlstring(L, answers, (size_t)bytes);
    return 1;
}

int ws_bind_canvas(lua_State *L) {
    ws_define_type(L, CANVAS, release, WS_WHEN_COLLECTED | WS_AT_SCOPE_END);
    return WS_LIBRARY(L, {"page", new_page}, {"cells", new_cells}, {"finish", finish}, {"clip", clip},
                      {"fill", fill}, {"frame", frame}, {"tick", tick}, {"text", text},
                      {"text_width", text_width}, {"line", line}, {"dots", dots}, {"image", image},
                      {"extent", extent}, {"printable", printable}, {"base64", base64},
                      {"ask_terminal", ask_terminal});
}
