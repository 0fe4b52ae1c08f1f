/* A surface that figures are drawn on: a page (through cairo, in a plugin) or a terminal's cells.
 * Coordinates run right and down from the top left corner, in points on a page and in cells in a terminal. */
#pragma once
#include <stdint.h>
#include <stdio.h>

#include "core/error.h"

typedef uint32_t ws_colour; /* 0xRRGGBB */

#define WS_INK ((ws_colour)0x1a1a1a) /* in a terminal, whatever colour its text has */

typedef struct {
    double x, y;
} ws_point;

typedef struct {
    double left, top, width, height;
} ws_box;

typedef struct {
    ws_colour colour;
    double width; /* points */
    bool dashed;
} ws_pen;

typedef struct {
    ws_colour colour;
    double size;     /* points */
    ws_point anchor; /* the place in the text, 0 to 1 along and down it, that lands on the given point */
    bool upward;     /* reads from bottom to top; pages only */
} ws_lettering;

typedef struct ws_canvas ws_canvas;

/* A failure to draw sticks to the canvas and is reported by `finish`. */
typedef struct {
    void (*clip)(ws_canvas *canvas, const ws_box *box); /* replaces the last clip; NULL for none */
    void (*fill)(ws_canvas *canvas, ws_box box, ws_colour colour);
    void (*line)(ws_canvas *canvas, const ws_point *points, int count, const ws_pen *pen);
    void (*dot)(ws_canvas *canvas, ws_point centre, double radius, ws_colour colour);
    void (*image)(ws_canvas *canvas, ws_box box, const ws_colour *pixels, int columns, int rows);
    void (*frame)(ws_canvas *canvas, ws_box box);
    /* A mark of `length` points outside a frame, at a place on its `side`: 'l', 'r', 't' or 'b'. */
    void (*tick)(ws_canvas *canvas, ws_point at, char side, double length);
    /* Text is printable UTF-8: see ws_printable. */
    void (*text)(ws_canvas *canvas, ws_point at, const char *text, const ws_lettering *lettering);
    double (*text_width)(ws_canvas *canvas, const char *text, double size);
    bool (*finish)(ws_canvas *canvas, ws_error *err); /* completes what is written to the canvas's file */
    void (*free)(ws_canvas *canvas);
} ws_painter;

struct ws_canvas {
    const ws_painter *paint;
    ws_point pixels; /* that an image shows per unit of length */
};

typedef enum { WS_PAGE_PNG, WS_PAGE_PDF, WS_PAGE_SVG, WS_PAGE_SIXEL } ws_page_format;

typedef struct {
    ws_page_format format;
    double width, height; /* points */
    double pixels;        /* per point */
} ws_page;

#define WS_MAX_PAGE_PIXELS 12000 /* along a side */
#define WS_MAX_CELLS 1024        /* along a side */

/* Both write to `out`, which must outlive the canvas, and return NULL on failure. */
ws_canvas *ws_page_canvas(const ws_page *page, FILE *out, ws_error *err);
ws_canvas *ws_cell_canvas(int columns, int rows, bool true_colour, FILE *out, ws_error *err);

/* What the plugin exports, under the name ws_page_plugin. */
#define WS_PAGE_PLUGIN_VERSION 1
typedef struct {
    int version;
    ws_canvas *(*open)(const ws_page *page, FILE *out, ws_error *err);
} ws_page_maker;
