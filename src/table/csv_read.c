#include "table/csv_read.h"

#include <string.h>

#include "core/infile.h"
#include "table/cell_text.h"

enum { PIECE_BYTES = 1 << 18 };
#define MIB 1048576.0

typedef struct {
    ws_csv_table *table;
    ws_error *err;
    size_t records;
    bool again; /* a column of numbers turned out to hold text, so the file must be read once more */
} reading;

static bool fail_memory(const ws_csv_table *table, ws_error *err) {
    return ws_fail(err, "%s: not enough memory for the table, after %zu rows", table->path,
                   table->lines.count);
}

static bool take_cell(reading *r, ws_csv_column *column, const char *text, ws_csv_cell cell) {
    ws_value value = ws_missing_value(WS_FLOAT);
    const bool is_first = !r->table->lines.count;
    column->has_bare |= !cell.quoted;
    if (!column->has_bare && !column->has_marked)
        column->has_marked = !memchr(text, r->table->format.separator, cell.length);
    if (!column->as_text && ((is_first && cell.quoted) || !ws_read_number(text, cell.length, &value))) {
        value = ws_missing_value(WS_FLOAT);
        column->as_text = is_first || !ws_is_missing(text, cell.length);
        r->again |= column->as_text && !is_first;
    }
    return r->again ||
           ws_column_push(&column->values, column->as_text ? ws_text_value(text, cell.length) : value);
}

static bool take_record(void *user, const ws_csv_record *record) {
    reading *r = user;
    ws_csv_table *table = r->table;
    const size_t count = record->cells.count;
    const long long line = record->line;
    if (record->unclosed) return ws_fail(r->err, "%s, line %lld: a quote is never closed", table->path, line);
    if (r->records++ < table->skipped) return true;
    if (count < table->least_width ||
        (count > table->width && record->cells.items[table->width].start < record->text.count))
        return ws_fail(r->err, "%s, line %lld: %zu value%s, but the header has %zu", table->path, line, count,
                       count == 1 ? "" : "s", table->width);
    for (size_t i = 0; i < table->width; i++) {
        const ws_csv_cell cell = i < count ? record->cells.items[i] : (ws_csv_cell){0};
        if (!take_cell(r, &table->columns[i], record->text.items + cell.start, cell))
            return fail_memory(table, r->err);
    }
    return ws_column_push(&table->lines, ws_integer_value(line)) || fail_memory(table, r->err);
}

/* Sizes the columns by the rows so far, which are one in `scale` of all. */
static bool make_room(ws_csv_table *table, double scale, const ws_run *run, ws_error *err) {
    size_t bytes = ws_column_bytes(&table->lines);
    for (size_t i = 0; i < table->width; i++)
        bytes += ws_column_bytes(&table->columns[i].values);
    const double needed = (double)bytes * scale, available = (double)ws_run_host_memory(run);
    if (needed > available)
        return ws_fail(err,
                       "%s: not enough memory: the table needs about %.0f MiB, and %.0f MiB is available",
                       table->path, needed / MIB, available / MIB);
    const size_t more = (size_t)((double)table->lines.count * (1.02 * scale - 1));
    for (size_t i = 0; i < table->width; i++)
        if (table->columns[i].values.count && !ws_column_reserve(&table->columns[i].values, WS_FLOAT, more))
            return fail_memory(table, err);
    return true;
}

static bool split(reading *r, ws_csv_splitter *splitter, const char *text, size_t bytes, bool is_last,
                  size_t *used) {
    const ws_csv_status status = ws_csv_split(splitter, text, bytes, is_last, used);
    return status == WS_CSV_NO_MEMORY ? fail_memory(r->table, r->err) : status == WS_CSV_GOING;
}

static bool split_file(reading *r, ws_csv_splitter *splitter, const ws_infile *file, const ws_run *run) {
    ws_csv_table *table = r->table;
    const size_t size = (size_t)ws_infile_size(file);
    WS_LIST(char) piece = {0};
    bool ok = true, has_room = false;
    for (size_t offset = 0; ok && offset < size;) {
        const size_t wanted = piece.count > PIECE_BYTES ? piece.count : PIECE_BYTES;
        const size_t bytes = size - offset < wanted ? size - offset : wanted;
        ok = (WS_RESERVE(&piece, bytes) || fail_memory(table, r->err)) &&
             (!ws_run_interrupted(run) || ws_fail(r->err, "interrupted")) &&
             ws_infile_read(file, (int64_t)offset, WS_END(&piece), bytes, r->err) &&
             (!memchr(WS_END(&piece), 0, bytes) ||
              ws_fail(r->err, "%s is not a UTF-8 text file", table->path));
        if (!ok) break;
        const size_t mark = !offset && bytes >= 3 && memcmp(piece.items, "\ufeff", 3) == 0 ? 3 : 0;
        size_t used;
        piece.count += bytes - mark, offset += bytes;
        ok = split(r, splitter, piece.items + mark, piece.count, offset == size, &used);
        memmove(piece.items, piece.items + mark + used, piece.count -= used);
        if (ok && !has_room && table->lines.count)
            has_room = ok = make_room(table, (double)size / (double)offset, run, r->err);
    }
    free(piece.items);
    return ok;
}

bool ws_csv_read(ws_csv_table *table, const ws_run *run, ws_error *err) {
    ws_infile *file = table->text ? NULL : ws_infile_open(table->path, err);
    reading r = {table, err, .again = true};
    bool ok = table->text || file;
    table->format.take = take_record, table->format.user = &r;
    while (ok && r.again) {
        r.again = false, r.records = 0;
        ws_column_free(&table->lines);
        for (size_t i = 0; i < table->width; i++)
            ws_column_free(&table->columns[i].values);
        ws_csv_splitter *splitter = ws_csv_splitter_new(table->format);
        ok = !splitter ? fail_memory(table, err)
             : file    ? split_file(&r, splitter, file, run)
                       : split(&r, splitter, table->text, table->bytes, true, &(size_t){0});
        ws_csv_splitter_free(splitter);
    }
    table->format.user = NULL;
    ws_infile_close(file);
    return ok;
}
