#include "plot/cairo/sixel.h"

#ifdef WS_NO_SIXEL
bool ws_write_sixel(cairo_surface_t *surface, FILE *out, ws_error *err) {
    return ws_fail(err, "this whistler was built without libsixel: set WHISTLER_GRAPHICS=blocks");
}
#else
#include <sixel.h>
#include <stdint.h>
#include <stdlib.h>

static int write_bytes(char *bytes, int count, void *out) {
    return (int)fwrite(bytes, 1, (size_t)count, out);
}

static SIXELSTATUS encode(unsigned char *rgb, int width, int height, FILE *out) {
    sixel_output_t *output = NULL;
    sixel_dither_t *palette = NULL;
    SIXELSTATUS status = sixel_output_new(&output, write_bytes, out, NULL);
    if (SIXEL_SUCCEEDED(status)) status = sixel_dither_new(&palette, SIXEL_PALETTE_MAX, NULL);
    if (SIXEL_SUCCEEDED(status))
        status = sixel_dither_initialize(palette, rgb, width, height, SIXEL_PIXELFORMAT_RGB888,
                                         SIXEL_LARGE_NORM, SIXEL_REP_AVERAGE_PIXELS, SIXEL_QUALITY_FULL);
    if (SIXEL_SUCCEEDED(status)) {
        sixel_dither_set_diffusion_type(palette, SIXEL_DIFFUSE_NONE); /* dither would pass for noise */
        status = sixel_encode(rgb, width, height, 3, palette, output);
    }
    if (palette) sixel_dither_unref(palette);
    if (output) sixel_output_unref(output);
    return status;
}

bool ws_write_sixel(cairo_surface_t *surface, FILE *out, ws_error *err) {
    cairo_surface_flush(surface);
    int width = cairo_image_surface_get_width(surface), height = cairo_image_surface_get_height(surface);
    size_t count = (size_t)width * (size_t)height;
    const uint32_t *pixels = (const uint32_t *)cairo_image_surface_get_data(surface);
    unsigned char *rgb = malloc(3 * count);
    if (!rgb) return ws_fail_memory(err);
    for (size_t i = 0; i < 3 * count; i++)
        rgb[i] = (unsigned char)(pixels[i / 3] >> (16 - 8 * (i % 3)));
    SIXELSTATUS status = encode(rgb, width, height, out);
    free(rgb);
    return SIXEL_SUCCEEDED(status) ||
           ws_fail(err, "cannot encode the figure as sixel: %s", sixel_helper_format_error(status));
}
#endif
