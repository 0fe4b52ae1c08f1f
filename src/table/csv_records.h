/* Splits CSV into records with libcsv, and adds what that lacks: line numbers, comments, and which cells were
 * in quotes. Records that hold nothing, and lines that start with "# ", are passed over. */
#pragma once
#include <stdint.h>

#include "core/error.h"
#include "core/list.h"

typedef struct {
    size_t start, length;
    bool quoted;
} ws_csv_cell;

typedef struct {
    WS_LIST(char) text;
    WS_LIST(ws_csv_cell) cells;
    int64_t line;   /* where it starts, from 1 */
    size_t filled;  /* cells with text or quotes */
    bool unclosed;  /* the last cell's quote has no end */
    bool continued; /* text follows a closing quote */
} ws_csv_record;

typedef struct {
    char separator;
    const char *line_end; /* "\n", "\r\n" or "\r". Within quotes it is read as "\n" */
    /* Returns false to stop. */
    bool (*take)(void *user, const ws_csv_record *record);
    void *user;
} ws_csv_format;

typedef struct ws_csv_splitter ws_csv_splitter;

ws_csv_splitter *ws_csv_splitter_new(ws_csv_format format); /* NULL without memory */
void ws_csv_splitter_free(ws_csv_splitter *splitter);       /* accepts NULL */

typedef enum { WS_CSV_GOING, WS_CSV_STOPPED, WS_CSV_NO_MEMORY } ws_csv_status;

/* Splits the whole lines of the text, or all of it if it `is_last`, and counts their bytes in `used`. */
ws_csv_status ws_csv_split(ws_csv_splitter *splitter, const char *text, size_t bytes, bool is_last,
                           size_t *used);
