#include "core/plugin.h"
#include "plot/canvas.h"

static bool fits(double points, double pixels) {
    return points * pixels >= 1 && points * pixels <= WS_MAX_PAGE_PIXELS && pixels > 0;
}

ws_canvas *ws_page_canvas(const ws_page *page, FILE *out, ws_error *err) {
    if (!fits(page->width, page->pixels) || !fits(page->height, page->pixels))
        return ws_fail_null(err, "a figure has at most %d pixels along a side; lower its size or dpi",
                            WS_MAX_PAGE_PIXELS);
    const ws_page_maker *maker = ws_plugin_table("plot", "ws_page_plugin", WS_PAGE_PLUGIN_VERSION, err);
    return maker ? maker->open(page, out, err) : NULL;
}
