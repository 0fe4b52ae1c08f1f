/* Images, and the colours of values. */
#include <math.h>
#include <stdlib.h>

#include "core/robust.h"
#include "plot/marks.h"

/* Viridis, by Nathaniel Smith, Stefan van der Walt and Eric Firing (CC0), at even steps. */
static const ws_colour viridis[] = {0x440154, 0x472d7b, 0x3b528b, 0x2c728e, 0x21918c,
                                    0x28ae80, 0x5ec962, 0xaddc30, 0xfde725};
/* Even steps of CIE lightness, from white to black. */
static const ws_colour grey[] = {0xffffff, 0xdbdbdb, 0xb9b9b9, 0x979797, 0x777777,
                                 0x585858, 0x3b3b3b, 0x212121, 0x000000};
#define STEPS 8

ws_colour ws_shade(const ws_shading *shading, double value) {
    if (!isfinite(value)) return shading->map == WS_GREY ? 0xf4cccc : 0xc8c8c8;
    double along = STEPS * (value - shading->low) / (shading->high - shading->low);
    along = along > 0 ? along < STEPS ? along : STEPS : 0;
    int step = along < STEPS ? (int)along : STEPS - 1;
    const ws_colour *ends = (shading->map == WS_GREY ? grey : viridis) + step;
    ws_colour colour = 0;
    for (int shift = 0; shift < 24; shift += 8) {
        double from = ends[0] >> shift & 255, to = ends[1] >> shift & 255;
        colour |= (ws_colour)(from + (to - from) * (along - step) + 0.5) << shift;
    }
    return colour;
}

typedef struct {
    int64_t first, end;
} span;

/* The cells whose centres fall in a pixel, or else the one under its centre. The cells run from `edge0` to
 * `edge1`, and the pixels from `from` to `to`. */
static span cells_in(int pixel, int pixels, double from, double to, double edge0, double edge1,
                     int64_t cells) {
    double scale = (double)cells / (edge1 - edge0);
    double a = (from + (to - from) * pixel / pixels - edge0) * scale;
    double b = (from + (to - from) * (pixel + 1) / pixels - edge0) * scale;
    double first = round(fmin(a, b)), end = round(fmax(a, b));
    if (fabs(b - a) < 1) {
        first = floor((a + b) / 2);
        end = first + 1;
    }
    if (!(end > 0 && first < (double)cells)) return (span){0, 0};
    return (span){(int64_t)fmax(first, 0), (int64_t)fmin(end, (double)cells)};
}

static float pool(const ws_image *image, span rows, span columns) {
    double sum = 0, count = 0;
    float peak = -INFINITY;
    for (int64_t row = rows.first; row < rows.end; row++)
        for (int64_t column = columns.first; column < columns.end; column++) {
            float value = image->values[row * image->columns + column];
            if (!isfinite(value)) continue;
            sum += value;
            count++;
            peak = value > peak ? value : peak;
        }
    return count == 0 ? NAN : image->peaks ? peak : (float)(sum / count);
}

static void resample(const ws_view *view, const ws_image *image, int across, int down, float *pixels) {
    span columns[WS_MAX_PAGE_PIXELS];
    for (int x = 0; x < across; x++)
        columns[x] = cells_in(x, across, view->x.from, view->x.to, image->x0, image->x1, image->columns);
    for (int y = 0; y < down; y++) {
        span rows = cells_in(y, down, view->y.to, view->y.from, image->y0, image->y1, image->rows);
        for (int x = 0; x < across; x++)
            *pixels++ = pool(image, rows, columns[x]);
    }
}

static void choose_limits(const float *pixels, int64_t count, bool peaks, ws_shading *shading) {
    ws_robust bulk = ws_robust_moments(pixels, count);
    ws_extent extent = ws_values_extent(&(ws_values){.data = pixels, .single = true, .count = count});
    if (isnan(shading->low)) shading->low = fmax(extent.min, bulk.mean - 2.5 * bulk.sigma);
    if (isnan(shading->high))
        shading->high = peaks ? extent.max : fmin(extent.max, bulk.mean + 4.5 * bulk.sigma);
    if (!isfinite(shading->low)) shading->low = 0;
    if (!(shading->high > shading->low)) shading->high = shading->low + fmax(1, fabs(shading->low));
}

static int pixels_along(double length, double per_unit) {
    return (int)fmin(fmax(round(length * per_unit), 1), WS_MAX_PAGE_PIXELS);
}

bool ws_draw_image(ws_canvas *canvas, const ws_view *view, const ws_image *image, ws_shading *shading,
                   ws_error *err) {
    int across = pixels_along(view->box.width, canvas->pixels.x);
    int down = pixels_along(view->box.height, canvas->pixels.y);
    size_t count = (size_t)across * (size_t)down;
    float *pixels = calloc(count, sizeof *pixels);
    ws_colour *colours = malloc(count * sizeof *colours);
    bool ok = (pixels && colours) || ws_fail_memory(err);
    if (pixels && colours) {
        resample(view, image, across, down, pixels);
        if (isnan(shading->low) || isnan(shading->high))
            choose_limits(pixels, (int64_t)count, image->peaks, shading);
        for (size_t i = 0; i < count; i++)
            colours[i] = i > 0 && pixels[i] == pixels[i - 1] ? colours[i - 1] : ws_shade(shading, pixels[i]);
        canvas->paint->image(canvas, view->box, colours, across, down);
    }
    free(pixels);
    free(colours);
    return ok;
}
