/* Pages drawn by cairo. This folder is the plot plugin: cairo and what it links take milliseconds to load,
 * which a search should not pay. */
#include <cairo-pdf.h>
#include <cairo-svg.h>
#include <math.h>
#include <png.h>
#include <stdlib.h>
#include <string.h>

#include "plot/cairo/font.h"
#include "plot/cairo/sixel.h"
#include "plot/canvas.h"

#define FRAME_WIDTH 0.7
#define CAPITAL_HEIGHT 0.73 /* of the font's size */
#define SUBPIXELS 4         /* places within a pixel, along each axis, that have a stamp of their own */
#define LONG_RUN 256        /* like dots, after which they are stamped */

typedef struct {
    ws_canvas canvas;
    ws_page_format format;
    cairo_surface_t *surface;
    cairo_t *cr;
    FILE *out;
    struct {
        double radius;
        ws_colour colour;
        int64_t count;
        cairo_pattern_t *stamps[SUBPIXELS * SUBPIXELS];
    } run; /* of like dots */
} page_canvas;

static cairo_t *context(ws_canvas *canvas) {
    return ((page_canvas *)canvas)->cr;
}

static void set_colour(cairo_t *cr, ws_colour colour) {
    cairo_set_source_rgb(cr, (colour >> 16 & 255) / 255.0, (colour >> 8 & 255) / 255.0,
                         (colour & 255) / 255.0);
}

static void stroke(cairo_t *cr, const ws_pen *pen) {
    static const double dashes[] = {3, 2.5};
    set_colour(cr, pen->colour);
    cairo_set_line_width(cr, pen->width);
    cairo_set_dash(cr, dashes, pen->dashed ? 2 : 0, 0);
    cairo_stroke(cr);
}

static void clip(ws_canvas *canvas, const ws_box *box) {
    cairo_t *cr = context(canvas);
    cairo_reset_clip(cr);
    if (!box) return;
    cairo_rectangle(cr, box->left, box->top, box->width, box->height);
    cairo_clip(cr);
}

static void fill(ws_canvas *canvas, ws_box box, ws_colour colour) {
    cairo_t *cr = context(canvas);
    set_colour(cr, colour);
    cairo_rectangle(cr, box.left, box.top, box.width, box.height);
    cairo_fill(cr);
}

static void line(ws_canvas *canvas, const ws_point *points, int count, const ws_pen *pen) {
    cairo_t *cr = context(canvas);
    for (int i = 0; i < count; i++)
        cairo_line_to(cr, points[i].x, points[i].y);
    stroke(cr, pen);
}

static void draw_dot(cairo_t *cr, ws_point centre, double radius, ws_colour colour) {
    cairo_arc(cr, centre.x, centre.y, radius, 0, 2 * M_PI);
    set_colour(cr, colour);
    cairo_fill_preserve(cr);
    /* A darker rim keeps pale dots visible, and overlapping ones apart. */
    stroke(cr, &(ws_pen){.colour = colour >> 1 & 0x7f7f7f, .width = fmin(0.4, radius / 5)});
}

static void end_run(page_canvas *page) {
    for (int i = 0; i < SUBPIXELS * SUBPIXELS; i++)
        cairo_pattern_destroy(page->run.stamps[i]);
    memset(&page->run, 0, sizeof page->run);
}

/* Copying a dot's pixels is many times quicker than filling and stroking a circle. */
static void stamp_dot(page_canvas *page, ws_point centre) {
    double scale;
    cairo_surface_get_device_scale(page->surface, &scale, NULL);
    const int reach = (int)(1.1 * page->run.radius * scale) + 1, side = 2 * reach + 1;
    const double x = floor(centre.x * scale), y = floor(centre.y * scale);
    const int across = (int)((centre.x * scale - x) * SUBPIXELS) % SUBPIXELS;
    const int down = (int)((centre.y * scale - y) * SUBPIXELS) % SUBPIXELS;
    cairo_pattern_t **stamp = &page->run.stamps[down * SUBPIXELS + across];
    if (!*stamp) {
        cairo_surface_t *pixels = cairo_image_surface_create(CAIRO_FORMAT_ARGB32, side, side);
        cairo_t *cr = cairo_create(pixels);
        cairo_translate(cr, reach + (across + 0.5) / SUBPIXELS, reach + (down + 0.5) / SUBPIXELS);
        cairo_scale(cr, scale, scale);
        draw_dot(cr, (ws_point){0, 0}, page->run.radius, page->run.colour);
        cairo_destroy(cr);
        *stamp = cairo_pattern_create_for_surface(pixels);
        cairo_surface_destroy(pixels);
    }
    cairo_pattern_set_matrix(*stamp, &(cairo_matrix_t){scale, 0, 0, scale, reach - x, reach - y});
    cairo_set_source(page->cr, *stamp);
    cairo_paint(page->cr);
}

static void dot(ws_canvas *canvas, ws_point centre, double radius, ws_colour colour) {
    page_canvas *page = (page_canvas *)canvas;
    if (radius != page->run.radius || colour != page->run.colour) end_run(page);
    page->run.radius = radius, page->run.colour = colour;
    if (++page->run.count > LONG_RUN && cairo_surface_get_type(page->surface) == CAIRO_SURFACE_TYPE_IMAGE)
        stamp_dot(page, centre);
    else
        draw_dot(page->cr, centre, radius, colour);
}

static void image(ws_canvas *canvas, ws_box box, const ws_colour *pixels, int columns, int rows) {
    cairo_t *cr = context(canvas);
    cairo_surface_t *source = cairo_image_surface_create_for_data((unsigned char *)pixels, CAIRO_FORMAT_RGB24,
                                                                  columns, rows, columns * 4);
    cairo_save(cr);
    cairo_translate(cr, box.left, box.top);
    cairo_scale(cr, box.width / columns, box.height / rows);
    cairo_set_source_surface(cr, source, 0, 0);
    cairo_pattern_set_filter(cairo_get_source(cr), CAIRO_FILTER_NEAREST);
    cairo_paint(cr);
    cairo_restore(cr);
    cairo_surface_finish(source); /* makes a vector page take its own copy */
    cairo_surface_destroy(source);
}

static void frame(ws_canvas *canvas, ws_box box) {
    cairo_rectangle(context(canvas), box.left, box.top, box.width, box.height);
    stroke(context(canvas), &(ws_pen){.colour = WS_INK, .width = FRAME_WIDTH});
}

static void tick(ws_canvas *canvas, ws_point at, char side, double length) {
    ws_point ends[] = {at, at};
    if (side == 'b' || side == 't')
        ends[1].y += side == 'b' ? length : -length;
    else
        ends[1].x += side == 'r' ? length : -length;
    line(canvas, ends, 2, &(ws_pen){.colour = WS_INK, .width = FRAME_WIDTH});
}

static double text_width(ws_canvas *canvas, const char *words, double size) {
    cairo_text_extents_t extents;
    cairo_set_font_size(context(canvas), size);
    cairo_text_extents(context(canvas), words, &extents);
    return extents.x_advance;
}

static void text(ws_canvas *canvas, ws_point at, const char *words, const ws_lettering *lettering) {
    cairo_t *cr = context(canvas);
    double width = text_width(canvas, words, lettering->size);
    cairo_save(cr);
    cairo_translate(cr, at.x, at.y);
    if (lettering->upward) cairo_rotate(cr, -M_PI / 2);
    cairo_move_to(cr, -lettering->anchor.x * width,
                  (1 - lettering->anchor.y) * CAPITAL_HEIGHT * lettering->size);
    set_colour(cr, lettering->colour);
    cairo_show_text(cr, words);
    cairo_new_path(cr);
    cairo_restore(cr);
}

static cairo_status_t write_bytes(void *out, const unsigned char *bytes, unsigned int count) {
    return fwrite(bytes, 1, count, out) == count ? CAIRO_STATUS_SUCCESS : CAIRO_STATUS_WRITE_ERROR;
}

static bool succeeded(cairo_status_t status, ws_error *err) {
    return status == CAIRO_STATUS_SUCCESS ||
           ws_fail(err, "cannot draw the figure: %s", cairo_status_to_string(status));
}

/* cairo's own writer tries every PNG filter on each row, which takes four times as long and saves nothing. */
static bool write_png(cairo_surface_t *surface, FILE *out, ws_error *err) {
    cairo_surface_flush(surface);
    png_image png = {.version = PNG_IMAGE_VERSION,
                     .width = (png_uint_32)cairo_image_surface_get_width(surface),
                     .height = (png_uint_32)cairo_image_surface_get_height(surface),
                     .format = PNG_FORMAT_RGB,
                     .flags = PNG_IMAGE_FLAG_FAST};
    const size_t count = (size_t)png.width * png.height; /* rows of four-byte pixels have no padding */
    const uint32_t *pixels = (const uint32_t *)cairo_image_surface_get_data(surface);
    uint8_t *rgb = malloc(3 * count);
    if (!rgb) return ws_fail(err, "out of memory");
    for (size_t i = 0; i < count; i++)
        rgb[3 * i] = pixels[i] >> 16 & 255, rgb[3 * i + 1] = pixels[i] >> 8 & 255,
                rgb[3 * i + 2] = pixels[i] & 255;
    const bool ok = png_image_write_to_stdio(&png, out, 0, rgb, 0, NULL);
    free(rgb);
    return ok || ws_fail(err, "cannot draw the figure: %s", png.message);
}

static bool finish(ws_canvas *canvas, ws_error *err) {
    page_canvas *page = (page_canvas *)canvas;
    if (!succeeded(cairo_status(page->cr), err)) return false;
    if (page->format == WS_PAGE_SIXEL) return ws_write_sixel(page->surface, page->out, err);
    if (page->format == WS_PAGE_PNG) return write_png(page->surface, page->out, err);
    cairo_surface_finish(page->surface);
    return succeeded(cairo_surface_status(page->surface), err);
}

static void free_page(ws_canvas *canvas) {
    page_canvas *page = (page_canvas *)canvas;
    end_run(page);
    cairo_destroy(page->cr);
    cairo_surface_destroy(page->surface);
    free(page);
}

static const ws_painter painter = {clip, fill, line,       dot,    image,    frame,
                                   tick, text, text_width, finish, free_page};

static cairo_surface_t *new_surface(const ws_page *page, FILE *out) {
    if (page->format == WS_PAGE_PDF) {
        cairo_surface_t *pdf =
            cairo_pdf_surface_create_for_stream(write_bytes, out, page->width, page->height);
        cairo_pdf_surface_set_metadata(pdf, CAIRO_PDF_METADATA_CREATE_DATE, ""); /* so that runs repeat */
        return pdf;
    }
    if (page->format == WS_PAGE_SVG)
        return cairo_svg_surface_create_for_stream(write_bytes, out, page->width, page->height);
    cairo_surface_t *surface =
        cairo_image_surface_create(CAIRO_FORMAT_RGB24, (int)lround(page->width * page->pixels),
                                   (int)lround(page->height * page->pixels));
    cairo_surface_set_device_scale(surface, page->pixels, page->pixels);
    return surface;
}

static ws_canvas *open_page(const ws_page *wanted, FILE *out, ws_error *err) {
    page_canvas *page = malloc(sizeof *page);
    if (!page) return ws_fail_null(err, "out of memory");
    cairo_surface_t *surface = new_surface(wanted, out);
    *page = (page_canvas){{&painter, {wanted->pixels, wanted->pixels}},
                          wanted->format,
                          surface,
                          cairo_create(surface),
                          .out = out};
    if (!succeeded(cairo_status(page->cr), err) || !ws_use_own_font(page->cr, err)) {
        free_page(&page->canvas);
        return NULL;
    }
    cairo_set_line_join(page->cr, CAIRO_LINE_JOIN_BEVEL);
    set_colour(page->cr, 0xffffff);
    cairo_paint(page->cr);
    return &page->canvas;
}

const ws_page_maker ws_page_plugin = {WS_PAGE_PLUGIN_VERSION, open_page};
