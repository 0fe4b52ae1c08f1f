/* A canvas of terminal cells: images in half blocks, lines in braille dots, and text as text. */
#include <math.h>
#include <stdlib.h>

#include "plot/canvas.h"

#define BLANK ((ws_colour)1 << 24) /* the terminal's own background */

typedef struct {
    ws_colour upper, lower; /* the halves of the background */
    ws_colour ink;
    uint8_t dots;  /* braille, two across by four down */
    char glyph[5]; /* one character, which hides the dots */
} cell;

typedef struct {
    ws_canvas canvas;
    int columns, rows;
    bool true_colour;
    ws_box clip;
    FILE *out;
    cell cells[];
} cell_canvas;

/* NULL outside the clip. */
static cell *cell_at(ws_canvas *canvas, double x, double y) {
    cell_canvas *grid = (cell_canvas *)canvas;
    const ws_box *box = &grid->clip;
    if (!(x >= box->left && x < box->left + box->width && y >= box->top && y < box->top + box->height))
        return NULL;
    if (x < 0 || x >= grid->columns || y < 0 || y >= grid->rows) return NULL;
    return &grid->cells[(int)y * grid->columns + (int)x];
}

static void put(ws_canvas *canvas, double x, double y, const char *glyph, ws_colour ink) {
    cell *target = cell_at(canvas, x, y);
    if (!target) return;
    snprintf(target->glyph, sizeof target->glyph, "%s", glyph);
    target->ink = ink;
}

static void clip(ws_canvas *canvas, const ws_box *box) {
    cell_canvas *grid = (cell_canvas *)canvas;
    grid->clip = box ? *box : (ws_box){0, 0, grid->columns, grid->rows};
}

static void image(ws_canvas *canvas, ws_box box, const ws_colour *pixels, int columns, int rows) {
    const cell_canvas *grid = (cell_canvas *)canvas;
    for (int half = 0; half < 2 * grid->rows; half++) {
        double y = (half + 0.5) / 2, down = (y - box.top) / box.height;
        for (int column = 0; down >= 0 && down < 1 && column < grid->columns; column++) {
            double along = (column + 0.5 - box.left) / box.width;
            cell *target = along >= 0 && along < 1 ? cell_at(canvas, column + 0.5, y) : NULL;
            if (!target) continue;
            *(half % 2 ? &target->lower : &target->upper) =
                pixels[(int)(down * rows) * columns + (int)(along * columns)];
        }
    }
}

static void fill(ws_canvas *canvas, ws_box box, ws_colour colour) {
    image(canvas, box, &colour, 1, 1);
}

static void set_dot(ws_canvas *canvas, double x, double y, ws_colour ink) {
    static const uint8_t bits[4][2] = {{0x01, 0x08}, {0x02, 0x10}, {0x04, 0x20}, {0x40, 0x80}};
    cell *target = cell_at(canvas, x, y);
    if (!target) return;
    target->dots |= bits[(int)(4 * y) % 4][(int)(2 * x) % 2];
    target->ink = ink;
}

static void line(ws_canvas *canvas, const ws_point *points, int count, const ws_pen *pen) {
    for (int i = 1; i < count; i++) {
        double dx = points[i].x - points[i - 1].x, dy = points[i].y - points[i - 1].y;
        int steps = 1 + (int)fmin(fmax(2 * fabs(dx), 4 * fabs(dy)), 64 * WS_MAX_CELLS);
        for (int step = 0; step <= steps; step += pen->dashed ? 3 : 1)
            set_dot(canvas, points[i - 1].x + dx * step / steps, points[i - 1].y + dy * step / steps,
                    pen->colour);
    }
}

static void dot(ws_canvas *canvas, ws_point centre, double radius, ws_colour colour) {
    put(canvas, centre.x, centre.y, radius < 3 ? "•" : "●", colour);
}

/* Only the left and bottom sides, in the cells just outside the box: rows are scarce. */
static void frame(ws_canvas *canvas, ws_box box) {
    double left = box.left - 0.5, bottom = box.top + box.height + 0.5;
    for (int i = 0; i < fmin(box.height, WS_MAX_CELLS); i++)
        put(canvas, left, box.top + i, "│", WS_INK);
    for (int i = 0; i < fmin(box.width, WS_MAX_CELLS); i++)
        put(canvas, box.left + i, bottom, "─", WS_INK);
    put(canvas, left, bottom, "└", WS_INK);
}

static void tick(ws_canvas *canvas, ws_point at, char side, double length) {
    if (side == 'b') put(canvas, at.x, at.y + 0.5, "┬", WS_INK);
    if (side == 'l') put(canvas, at.x - 0.5, at.y, "┤", WS_INK);
}

static bool continues_character(char byte) {
    return (byte & 0xc0) == 0x80;
}

static double text_width(ws_canvas *canvas, const char *words, double size) {
    int width = 0;
    for (; *words; words++)
        width += !continues_character(*words);
    return width;
}

static void text(ws_canvas *canvas, ws_point at, const char *words, const ws_lettering *lettering) {
    double x = round(at.x - lettering->anchor.x * text_width(canvas, words, 0));
    double y = floor(at.y + 0.5 - lettering->anchor.y);
    while (*words) {
        char glyph[5] = {*words++};
        for (int i = 1; i < 4 && continues_character(*words); i++)
            glyph[i] = *words++;
        put(canvas, x++, y, glyph, lettering->colour);
    }
}

/* The nearest of xterm's six levels of a primary: 0, 95, 135, 175, 215, 255. */
static unsigned cube_level(unsigned value) {
    return value < 48 ? 0 : value < 115 ? 1 : (value - 35) / 40;
}

/* `layer` is 3 for the ink and 4 for the background. */
static void set_colour(const cell_canvas *grid, int layer, ws_colour colour, ws_colour *current) {
    if (colour == *current) return;
    *current = colour;
    unsigned red = colour >> 16, green = colour >> 8 & 255, blue = colour & 255;
    if (colour == BLANK)
        fprintf(grid->out, "\033[%d9m", layer);
    else if (grid->true_colour)
        fprintf(grid->out, "\033[%d8;2;%u;%u;%um", layer, red, green, blue);
    else
        fprintf(grid->out, "\033[%d8;5;%um", layer,
                16 + 36 * cube_level(red) + 6 * cube_level(green) + cube_level(blue));
}

static bool has_ink(const cell *c) {
    return c->glyph[0] || c->dots;
}

static void write_cell(const cell_canvas *grid, const cell *c, ws_colour *ink, ws_colour *background) {
    if (has_ink(c)) {
        set_colour(grid, 3, c->ink == WS_INK && c->lower == BLANK ? BLANK : c->ink, ink);
        set_colour(grid, 4, c->lower, background);
        if (c->glyph[0])
            fputs(c->glyph, grid->out);
        else
            fprintf(grid->out, "\xe2%c%c", 0xa0 | c->dots >> 6, 0x80 | (c->dots & 0x3f));
    } else if (c->upper == c->lower) {
        set_colour(grid, 4, c->lower, background);
        fputc(' ', grid->out);
    } else {
        bool lower_only = c->upper == BLANK;
        set_colour(grid, 3, lower_only ? c->lower : c->upper, ink);
        set_colour(grid, 4, lower_only ? BLANK : c->lower, background);
        fputs(lower_only ? "▄" : "▀", grid->out);
    }
}

static bool finish(ws_canvas *canvas, ws_error *err) {
    const cell_canvas *grid = (cell_canvas *)canvas;
    for (int row = 0; row < grid->rows; row++) {
        const cell *first = &grid->cells[(size_t)row * grid->columns], *end = first + grid->columns;
        while (end > first && !has_ink(end - 1) && end[-1].upper == BLANK && end[-1].lower == BLANK)
            end--;
        ws_colour ink = BLANK, background = BLANK;
        for (const cell *c = first; c < end; c++)
            write_cell(grid, c, &ink, &background);
        fputs(ink == BLANK && background == BLANK ? "\n" : "\033[0m\n", grid->out);
    }
    return !ferror(grid->out) || ws_fail_memory(err);
}

static void free_cells(ws_canvas *canvas) {
    free(canvas);
}

static const ws_painter painter = {clip, fill, line,       dot,    image,     frame,
                                   tick, text, text_width, finish, free_cells};

ws_canvas *ws_cell_canvas(int columns, int rows, bool true_colour, FILE *out, ws_error *err) {
    if (columns < 1 || columns > WS_MAX_CELLS || rows < 1 || rows > WS_MAX_CELLS)
        return ws_fail_null(err, "a figure in the terminal has 1 to %d columns and rows", WS_MAX_CELLS);
    cell_canvas *grid = malloc(sizeof *grid + sizeof(cell) * columns * rows);
    if (!grid) return ws_fail_null(err, "out of memory");
    *grid = (cell_canvas){{&painter, {1, 2}}, columns, rows, true_colour, {0, 0, columns, rows}, out};
    for (int i = 0; i < columns * rows; i++)
        grid->cells[i] = (cell){.upper = BLANK, .lower = BLANK};
    return &grid->canvas;
}
