/* Sorting, grouping and joining rows by some key columns of equal length. Each function fills empty columns
 * with row numbers, for ws_column_take, and returns false if memory runs out. */
#pragma once
#include "table/column.h"

typedef struct {
    const ws_column *columns;
    int count; /* at least 1 */
} ws_keys;

/* Ties keep their order, NaN goes last either way, and text is ordered by its bytes. */
bool ws_sort_rows(ws_keys keys, bool descending, ws_column *rows);

/* Here 1 equals 1.0, and NaN equals NaN. */
bool ws_same_keys(ws_keys a, size_t a_row, ws_keys b, size_t b_row);

/* Gives each row's group, and each group's first row and size. Groups are numbered from 1, as they appear. */
bool ws_group_rows(ws_keys keys, ws_column *groups, ws_column *first_rows, ws_column *sizes);

/* The pairs of rows with equal keys, by left row and then right. With `unmatched`, a left row without a
 * partner is paired with 0. */
bool ws_pair_rows(ws_keys left, ws_keys right, bool unmatched, ws_column *left_rows, ws_column *right_rows);

/* The rows with a number from `min` to `max`. */
bool ws_rows_within(const ws_column *column, ws_value min, ws_value max, ws_column *rows);
