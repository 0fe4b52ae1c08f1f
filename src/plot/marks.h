/* Data drawn in a panel. Each mark reduces its values to what the canvas can show, so a figure's size does
 * not grow with them. Values that are not finite are left out. */
#pragma once
#include "plot/canvas.h"

/* Floats or doubles; without `data`, first + i * step. */
typedef struct {
    const void *data;
    bool single;
    int64_t count;
    double first, step;
} ws_values;

typedef struct {
    double from, to; /* at the left or bottom, and at the right or top */
    bool log;
} ws_axis;

typedef struct {
    ws_box box;
    ws_axis x, y;
} ws_view;

typedef enum { WS_VIRIDIS, WS_GREY } ws_colour_map;

typedef struct {
    ws_colour_map map;
    double low, high;
} ws_shading;

typedef struct {
    double min, max, least_positive; /* min > max if there are no finite values */
} ws_extent;

ws_extent ws_values_extent(const ws_values *values);

/* A value that is not finite gets the colour of absent data. */
ws_colour ws_shade(const ws_shading *shading, double value);

/* With `steps`, each value holds until halfway to its neighbours. */
void ws_draw_line(ws_canvas *canvas, const ws_view *view, const ws_values *x, const ws_values *y,
                  const ws_pen *pen, bool steps);

typedef struct {
    ws_values x, y;
    ws_values size, shade; /* optional: count 0 */
    double radius;         /* points: of every dot, or of one whose size is `unit_size` */
    double unit_size;
    ws_colour colour;
    ws_shading shading;
} ws_dots;

/* The first lies on top. */
void ws_draw_dots(ws_canvas *canvas, const ws_view *view, const ws_dots *dots);

typedef struct {
    const float *values; /* [row][column] */
    int64_t rows, columns;
    double x0, x1, y0, y1; /* outer edges of the first and last column and row */
    bool peaks;            /* a pixel shows the highest of its values, not their mean */
} ws_image;

/* Limits of `shading` that are NAN are chosen from the pixels: around the bulk of them, so that outliers
 * saturate, or for `peaks` up to the highest. The view's axes are linear. */
bool ws_draw_image(ws_canvas *canvas, const ws_view *view, const ws_image *image, ws_shading *shading,
                   ws_error *err);
