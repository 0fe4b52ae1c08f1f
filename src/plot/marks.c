#include "plot/marks.h"

#include <math.h>
#include <stdlib.h>

#define PATH_POINTS 512
#define MAX_RADIUS 9
#define CROWD 20000 /* dots, above which only one is drawn in each point's square */

static double value_at(const ws_values *values, int64_t i) {
    if (!values->data) return values->first + (double)i * values->step;
    return values->single ? ((const float *)values->data)[i] : ((const double *)values->data)[i];
}

ws_extent ws_values_extent(const ws_values *values) {
    ws_extent extent = {INFINITY, -INFINITY, INFINITY};
    for (int64_t i = 0; i < values->count; i++) {
        double value = value_at(values, i);
        if (!isfinite(value)) continue;
        if (value < extent.min) extent.min = value;
        if (value > extent.max) extent.max = value;
        if (value > 0 && value < extent.least_positive) extent.least_positive = value;
    }
    return extent;
}

/* 0 to 1 within the axis, and never so far outside that cairo's fixed-point numbers overflow. */
static double share(const ws_axis *axis, double value) {
    double along = axis->log ? log(value / axis->from) / log(axis->to / axis->from)
                             : (value - axis->from) / (axis->to - axis->from);
    return !isfinite(value) ? NAN : along < -30 ? -30 : along > 30 ? 30 : along;
}

static ws_point place(const ws_view *view, double x, double y) {
    return (ws_point){view->box.left + view->box.width * share(&view->x, x),
                      view->box.top + view->box.height * (1 - share(&view->y, y))};
}

/* A line in the making. Of consecutive points in one strip of the canvas, only the first, the lowest, the
 * highest and the last are kept, which draws the same picture. */
typedef struct {
    ws_canvas *canvas;
    const ws_pen *pen;
    ws_point points[PATH_POINTS];
    int count;
    double strip;
    int64_t in_strip;
    ws_point least, most, last;
} path;

static void append(path *line, ws_point point) {
    if (line->count == PATH_POINTS) {
        line->canvas->paint->line(line->canvas, line->points, line->count, line->pen);
        line->points[0] = line->points[PATH_POINTS - 1];
        line->count = 1;
    }
    line->points[line->count++] = point;
}

static void close_strip(path *line) {
    if (line->in_strip > 2) {
        bool least_first = line->least.x <= line->most.x;
        append(line, least_first ? line->least : line->most);
        append(line, least_first ? line->most : line->least);
    }
    if (line->in_strip > 1) append(line, line->last);
    line->in_strip = 0;
}

static void end_path(path *line) {
    close_strip(line);
    if (line->count == 1)
        line->canvas->paint->dot(line->canvas, line->points[0], line->pen->width, line->pen->colour);
    if (line->count > 1) line->canvas->paint->line(line->canvas, line->points, line->count, line->pen);
    line->count = 0;
}

static void extend(path *line, ws_point point) {
    if (isnan(point.x) || isnan(point.y)) {
        end_path(line);
        return;
    }
    double strip = floor(point.x * 2 * line->canvas->pixels.x);
    if (line->in_strip == 0 || strip != line->strip) {
        close_strip(line);
        append(line, point);
        line->strip = strip;
        line->least = line->most = point;
    }
    if (point.y < line->least.y) line->least = point;
    if (point.y > line->most.y) line->most = point;
    line->last = point;
    line->in_strip++;
}

void ws_draw_line(ws_canvas *canvas, const ws_view *view, const ws_values *x, const ws_values *y,
                  const ws_pen *pen, bool steps) {
    path line = {.canvas = canvas, .pen = pen};
    int64_t count = x->count < y->count ? x->count : y->count;
    for (int64_t i = 0; i < count; i++) {
        double here = value_at(x, i), value = value_at(y, i);
        if (steps) extend(&line, place(view, (here + value_at(x, i > 0 ? i - 1 : i)) / 2, value));
        extend(&line, place(view, steps && i + 1 < count ? (here + value_at(x, i + 1)) / 2 : here, value));
    }
    end_path(&line);
}

void ws_draw_dots(ws_canvas *canvas, const ws_view *view, const ws_dots *dots) {
    int64_t count = dots->x.count < dots->y.count ? dots->x.count : dots->y.count;
    size_t across = (size_t)view->box.width + 1, down = (size_t)view->box.height + 1;
    bool *taken = count > CROWD ? calloc(across, down) : NULL;
    for (int64_t i = count - 1; i >= 0; i--) {
        ws_point at = place(view, value_at(&dots->x, i), value_at(&dots->y, i));
        double x = at.x - view->box.left, y = at.y - view->box.top;
        if (!(x >= 0 && x <= view->box.width && y >= 0 && y <= view->box.height)) continue;
        if (taken && i >= CROWD) {
            if (taken[(size_t)y * across + (size_t)x]) continue;
            taken[(size_t)y * across + (size_t)x] = true;
        }
        double scale = i < dots->size.count ? value_at(&dots->size, i) / dots->unit_size : 1;
        canvas->paint->dot(canvas, at, fmin(dots->radius * fmax(scale, 0.5), MAX_RADIUS),
                           i < dots->shade.count ? ws_shade(&dots->shading, value_at(&dots->shade, i))
                                                 : dots->colour);
    }
    free(taken);
}
