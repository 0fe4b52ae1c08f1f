#include "table/column.h"

#include <math.h>
#include <string.h>

#include "core/limits.h"

/* The system promises memory that it lacks, and kills the process that touches it. So ask first. */
#define WORTH_ASKING_BYTES (2 << 20)

/* Asking for scattered cells so early halves the wait, where a column is larger than the cache. */
enum { ROWS_AHEAD = 192 };

static size_t held_bytes;
static size_t (*most_bytes)(void);

void ws_limit_columns(size_t (*most)(void)) {
    most_bytes = most;
}

static bool grow(void **items, size_t *capacity, size_t needed, size_t item_bytes) {
    const size_t before = *capacity;
    if (needed <= before) return true;
    const double more = (double)(needed - before) * (double)item_bytes;
    if ((most_bytes && (double)held_bytes + more > (double)most_bytes()) ||
        (more >= WORTH_ASKING_BYTES && more > (double)ws_host_memory_available()) ||
        !ws_list_grow(items, capacity, needed, item_bytes))
        return false;
    held_bytes += (*capacity - before) * item_bytes;
    return true;
}

#define RESERVE(list, more)                                                                                  \
    grow((void **)&(list)->items, &(list)->capacity, (list)->count + (more), sizeof *(list)->items)
#define FREE(list) (held_bytes -= (list)->capacity * sizeof *(list)->items, free((list)->items))

ws_value ws_missing_value(ws_cell_type type) {
    return type == WS_TEXT      ? ws_text_value("", 0)
           : type == WS_BOOLEAN ? ws_boolean_value(false)
                                : ws_float_value(NAN);
}

void ws_column_free(ws_column *column) {
    ws_cell_store *store = column->store;
    *column = (ws_column){0};
    if (!store || --store->users) return;
    if (store->text && !--store->text->users) FREE(&store->text->bytes), free(store->text);
    FREE(&store->cells), FREE(&store->is_whole), free(store);
}

ws_column ws_column_share(const ws_column *column) {
    if (column->store) column->store->users++;
    return *column;
}

size_t ws_column_bytes(const ws_column *column) {
    const ws_cell_store *store = column->store;
    if (!store) return 0;
    const size_t text = store->text && store->text->users == 1 ? store->text->bytes.count : 0;
    return store->cells.count * sizeof(ws_cell) + store->is_whole.count + text;
}

bool ws_column_holds(const ws_column *column, char c) {
    const ws_text_store *text = column->count ? column->store->text : NULL;
    if (!text || !text->bytes.count) return false;
    if (text->bytes.count / 64 < column->count && !memchr(text->bytes.items, c, text->bytes.count))
        return false;
    for (size_t row = 0; row < column->count; row++) {
        const ws_value value = ws_column_get(column, row);
        if (memchr(value.text, c, value.cell.length)) return true;
    }
    return false;
}

bool ws_column_reserve(ws_column *column, ws_cell_type type, size_t more) {
    if (!column->store) {
        if (!(column->store = calloc(1, sizeof *column->store))) return false;
        column->store->users = 1;
    }
    ws_cell_store *store = column->store;
    if (!store->cells.count) store->type = type;
    if (store->cells.count + more <= store->cells.capacity) return true;
    if (!RESERVE(&store->cells, more)) return false;
    if (more > store->cells.count) ws_prefer_huge_pages(store->cells.items, more * sizeof(ws_cell));
    return true;
}

static bool make_mixed(ws_cell_store *store) {
    if (!RESERVE(&store->is_whole, store->cells.count)) return false;
    store->is_whole.count = store->cells.count;
    memset(store->is_whole.items, store->type == WS_INTEGER, store->cells.count);
    store->type = WS_MIXED;
    return true;
}

static bool store_text(ws_cell_store *store, ws_value *value) {
    if (!store->text) {
        if (!(store->text = calloc(1, sizeof *store->text))) return false;
        store->text->users = 1;
    }
    const size_t start = store->text->bytes.count, length = value->cell.length;
    if (start + length >= UINT32_MAX || !RESERVE(&store->text->bytes, length)) return false;
    if (length) memcpy(store->text->bytes.items + start, value->text, length);
    store->text->bytes.count += length;
    value->cell.start = (uint32_t)start;
    return true;
}

bool ws_column_push_slowly(ws_column *column, ws_value value) {
    const bool has_room = column->count && column->count < column->store->cells.capacity;
    if (!has_room && !ws_column_reserve(column, value.type, 1)) return false;
    ws_cell_store *store = column->store;
    if (store->type != value.type) {
        if (store->type != WS_MIXED && !make_mixed(store)) return false;
        if (!RESERVE(&store->is_whole, 1)) return false;
        store->is_whole.items[store->is_whole.count++] = value.type == WS_INTEGER;
    } else if (value.type == WS_TEXT && !store_text(store, &value)) {
        return false;
    }
    store->cells.items[store->cells.count++] = value.cell;
    column->count++;
    return true;
}

static bool push_all(ws_column *column, const ws_column *more) {
    if (!more->count) return true;
    const ws_cell_type type = ws_column_get(more, 0).type;
    if (!ws_column_reserve(column, type, more->count)) return false;
    if (type != WS_TEXT && type == more->store->type && type == column->store->type) {
        memcpy(WS_END(&column->store->cells), more->store->cells.items, more->count * sizeof(ws_cell));
        column->count = column->store->cells.count += more->count;
        return true;
    }
    for (size_t row = 0; row < more->count; row++)
        if (!ws_column_push(column, ws_column_get(more, row))) return false;
    return true;
}

bool ws_column_can_grow(const ws_column *column) {
    const ws_cell_store *store = column->store;
    return column->count && column->count == store->cells.count && (!store->text || store->text->users == 1);
}

bool ws_column_append(ws_column *column, const ws_column *more, ws_cell_type type, size_t count) {
    if (!(more ? more->count : count)) return true;
    if (more && !column->count) return ws_column_free(column), *column = ws_column_share(more), true;
    if (!ws_column_can_grow(column) || (more && more->store == column->store)) {
        ws_column shared = *column;
        *column = (ws_column){0};
        const bool copied = push_all(column, &shared);
        ws_column_free(&shared);
        if (!copied) return false;
    }
    if (more) return push_all(column, more);
    while (count && ws_column_push(column, ws_missing_value(type)))
        count--;
    return !count;
}

static ws_cell *unset_cells(ws_column *out, ws_cell_type type, size_t count) {
    if (!ws_column_reserve(out, type, count ? count : 1)) return NULL;
    out->count = out->store->cells.count = count;
    return out->store->cells.items;
}

ws_cell *ws_column_of_zeros(ws_column *out, ws_cell_type type, size_t count) {
    ws_cell *cells = unset_cells(out, type, count);
    return cells ? memset(cells, 0, count * sizeof *cells) : NULL;
}

bool ws_column_take(ws_column *out, const ws_column *from, const ws_cell *rows, size_t count) {
    if (!count) return true;
    if (!from->count) return ws_column_append(out, NULL, WS_FLOAT, count);
    const ws_cell_store *store = from->store;
    const ws_cell missing = ws_missing_value(store->type).cell, *source = store->cells.items;
    ws_cell *cells = unset_cells(out, store->type, count);
    if (!cells) return false;
    bool has_gaps = false;
    for (size_t i = 0; i < count; i++) {
        if (i + ROWS_AHEAD < count) __builtin_prefetch(source + rows[i + ROWS_AHEAD].whole, 0, 1);
        cells[i] = rows[i].whole ? source[rows[i].whole - 1] : missing;
        has_gaps |= !rows[i].whole;
    }
    if ((out->store->text = store->text)) store->text->users++;
    if (store->type != WS_MIXED && !(store->type == WS_INTEGER && has_gaps)) return true;
    if (!make_mixed(out->store)) return false;
    for (size_t i = 0; i < count; i++)
        out->store->is_whole.items[i] =
            rows[i].whole && ws_column_get(from, rows[i].whole - 1).type == WS_INTEGER;
    return true;
}
