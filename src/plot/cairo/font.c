#include "plot/cairo/font.h"

#include <cairo-ft.h>

extern const unsigned char ws_font_start[], ws_font_end[];

bool ws_use_own_font(cairo_t *cr, ws_error *err) {
    static FT_Library library; /* cairo's caches refer to these until the process ends */
    static cairo_font_face_t *font;
    if (!font) {
        FT_Face face;
        if ((!library && FT_Init_FreeType(&library)) ||
            FT_New_Memory_Face(library, ws_font_start, ws_font_end - ws_font_start, 0, &face))
            return ws_fail(err, "cannot load the font that whistler was built with");
        font = cairo_ft_font_face_create_for_ft_face(face, 0);
    }
    cairo_set_font_face(cr, font);

    /* Unhinted text has the same extent in every format. */
    cairo_font_options_t *options = cairo_font_options_create();
    cairo_font_options_set_hint_style(options, CAIRO_HINT_STYLE_NONE);
    cairo_font_options_set_hint_metrics(options, CAIRO_HINT_METRICS_OFF);
    cairo_font_options_set_antialias(options, CAIRO_ANTIALIAS_GRAY);
    cairo_set_font_options(cr, options);
    cairo_font_options_destroy(options);
    return true;
}
