#include "table/csv_records.h"

#include <csv.h>
#include <string.h>

/* Strict only between quotes: 15" is a cell, but what follows "15" must not run on to the next quote. */
enum { AT_QUOTE = CSV_REPALL_NL, BETWEEN_QUOTES = CSV_REPALL_NL | CSV_STRICT, GROWTH_BYTES = 1 << 16 };

struct ws_csv_splitter {
    ws_csv_format format;
    struct csv_parser parser;
    ws_csv_record record;
    ws_csv_status status;
    int64_t line;
    bool in_record, in_quoted_cell;
    bool continues_cell; /* the next cell is text that followed the last one's closing quote */
};

static void take_cell(void *text, size_t length, void *user) {
    ws_csv_splitter *self = user;
    ws_csv_record *record = &self->record;
    if (!WS_RESERVE(&record->text, length + 1) || !WS_RESERVE(&record->cells, 1))
        self->status = WS_CSV_NO_MEMORY;
    if (self->status) return;
    if (self->continues_cell) {
        record->cells.items[record->cells.count - 1].length += length;
    } else {
        record->cells.items[record->cells.count++] =
            (ws_csv_cell){record->text.count, length, self->in_quoted_cell};
        record->filled += length || self->in_quoted_cell;
    }
    if (length) memcpy(record->text.items + record->text.count, text, length);
    record->text.count += length;
    self->in_quoted_cell = self->continues_cell = false;
}

static void end_record(int ending, void *user) {
    ws_csv_splitter *self = user;
    ws_csv_record *record = &self->record;
    if (!self->status && record->filled && !self->format.take(self->format.user, record))
        self->status = WS_CSV_STOPPED;
    record->text.count = record->cells.count = record->filled = 0;
    record->line = self->line, record->continued = false;
    self->in_record = false;
}

ws_csv_splitter *ws_csv_splitter_new(ws_csv_format format) {
    ws_csv_splitter *self = calloc(1, sizeof *self);
    if (!self) return NULL;
    self->format = format;
    csv_init(&self->parser, BETWEEN_QUOTES);
    csv_set_delim(&self->parser, (unsigned char)format.separator);
    csv_set_blk_size(&self->parser, GROWTH_BYTES);
    return self;
}

void ws_csv_splitter_free(ws_csv_splitter *self) {
    if (!self) return;
    csv_free(&self->parser);
    free(self->record.text.items), free(self->record.cells.items), free(self);
}

static void feed(ws_csv_splitter *self, const char *text, size_t bytes) {
    while (bytes && !self->status) {
        const size_t taken = csv_parse(&self->parser, text, bytes, take_cell, end_record, self);
        text += taken, bytes -= taken;
        if (!bytes) break;
        if (csv_error(&self->parser) != CSV_EPARSE) self->status = WS_CSV_NO_MEMORY;
        csv_parse(&self->parser, &self->format.separator, 1, take_cell, end_record, self);
        self->continues_cell = self->record.continued = true;
    }
}

static void feed_line(ws_csv_splitter *self, const char *text, const char *end) {
    self->line++;
    if (!self->in_record) {
        if (text < end && *text == '#' && (text + 1 == end || strchr(" \t\r\v\f", text[1]))) return;
        self->record.line = self->line, self->in_record = true;
    }
    for (const char *quote; (quote = memchr(text, '"', (size_t)(end - text))); text = quote + 1) {
        feed(self, text, (size_t)(quote - text));
        csv_set_opts(&self->parser, AT_QUOTE);
        feed(self, quote, 1);
        csv_set_opts(&self->parser, BETWEEN_QUOTES);
        self->in_quoted_cell = self->parser.quoted;
    }
    feed(self, text, (size_t)(end - text));
    self->in_record = true; /* a stray line end may have started another */
    feed(self, "\n", 1);
}

ws_csv_status ws_csv_split(ws_csv_splitter *self, const char *text, size_t bytes, bool is_last,
                           size_t *used) {
    const char *line_end = self->format.line_end, *at = text, *end = text + bytes;
    const char last = line_end[strlen(line_end) - 1];
    while (at < end && !self->status) {
        const char *found = memchr(at, last, (size_t)(end - at)), *stop = found ? found : end;
        if (!found && !is_last) break;
        feed_line(self, at, stop - (line_end[1] && stop > at && stop[-1] == '\r'));
        at = found ? found + 1 : end;
    }
    *used = (size_t)(at - text);
    if (is_last && self->in_record) {
        self->record.unclosed = true;
        csv_fini(&self->parser, take_cell, end_record, self);
    }
    return self->status;
}
