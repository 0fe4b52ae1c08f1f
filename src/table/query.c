#include "table/query.h"

#include <math.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "core/limits.h"

#define SIGN_BIT ((uint64_t)1 << 63)
enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS };

typedef struct {
    uint64_t key;
    int64_t row;
} keyed_row;

/* Bits that sort as the value does. A mixed column sorts as floats, after a pass by what each lost in
 * rounding. */
static uint64_t sort_key(const ws_column *column, size_t row, bool descending, bool by_rounding) {
    const ws_value value = ws_column_get(column, row);
    ws_cell cell = value.cell;
    if (by_rounding) {
        cell.whole = value.type == WS_INTEGER ? (int64_t)((long double)cell.whole - (double)cell.whole) : 0;
    } else if (column->store->type == WS_FLOAT || column->store->type == WS_MIXED) {
        cell.real = ws_column_number(column, row) + 0.0; /* -0 becomes 0 */
        if (isnan(cell.real)) return UINT64_MAX;
        if (cell.whole < 0) cell.whole ^= INT64_MAX;
    }
    return (uint64_t)cell.whole ^ (descending ? ~SIGN_BIT : SIGN_BIT);
}

/* A radix sort, least significant digit first, which is stable. `items` has room for twice the rows. */
static void sort_by_number(const ws_column *column, bool descending, bool by_rounding, ws_cell *rows,
                           keyed_row *items) {
    const size_t count = column->count;
    keyed_row *from = items, *to = items + count;
    uint64_t varying = 0;
    for (size_t i = 0; i < count; i++) {
        from[i] = (keyed_row){sort_key(column, rows[i].whole - 1, descending, by_rounding), rows[i].whole};
        varying |= from[i].key ^ from[0].key;
    }
    for (int shift = 0; shift < 64; shift += DIGIT_BITS) {
        if (!((varying >> shift) % DIGITS)) continue;
        size_t starts[DIGITS + 1] = {0};
        for (size_t i = 0; i < count; i++)
            starts[(from[i].key >> shift) % DIGITS + 1]++;
        for (int digit = 0; digit < DIGITS; digit++)
            starts[digit + 1] += starts[digit];
        for (size_t i = 0; i < count; i++)
            to[starts[(from[i].key >> shift) % DIGITS]++] = from[i];
        keyed_row *sorted = to;
        to = from, from = sorted;
    }
    for (size_t i = 0; i < count; i++)
        rows[i].whole = from[i].row;
}

typedef struct {
    const ws_column *column;
    int sign;
} text_order;

/* Here a row's key is its place before this sort. */
static int compare_text(const void *first, const void *second, void *context) {
    const text_order *order = context;
    const keyed_row *a = first, *b = second;
    const ws_value x = ws_column_get(order->column, a->row - 1), y = ws_column_get(order->column, b->row - 1);
    const int bytes = memcmp(x.text, y.text, x.cell.length < y.cell.length ? x.cell.length : y.cell.length);
    const int by_text = bytes ? WS_ORDER(bytes, 0) : WS_ORDER(x.cell.length, y.cell.length);
    return by_text ? order->sign * by_text : WS_ORDER(a->key, b->key);
}

static void sort_by_text(const ws_column *column, bool descending, ws_cell *rows, keyed_row *items) {
    for (size_t i = 0; i < column->count; i++)
        items[i] = (keyed_row){i, rows[i].whole};
    qsort_r(items, column->count, sizeof *items, compare_text, &(text_order){column, descending ? -1 : 1});
    for (size_t i = 0; i < column->count; i++)
        rows[i].whole = items[i].row;
}

bool ws_sort_rows(ws_keys keys, bool descending, ws_column *out) {
    const size_t count = keys.columns[0].count;
    if (!count) return true;
    ws_cell *rows = ws_column_of_zeros(out, WS_INTEGER, count);
    keyed_row *items = rows ? ws_large_zeros(2 * count, sizeof *items) : NULL;
    if (!items) return false;
    for (size_t i = 0; i < count; i++)
        rows[i].whole = (int64_t)i + 1;
    for (int k = keys.count - 1; k >= 0; k--) {
        const ws_column *column = &keys.columns[k];
        if (column->store->type == WS_MIXED) sort_by_number(column, descending, true, rows, items);
        if (column->store->type == WS_TEXT)
            sort_by_text(column, descending, rows, items);
        else
            sort_by_number(column, descending, false, rows, items);
    }
    free(items);
    return true;
}

/* A key's value, with one form for all that are equal. */
static inline ws_value key_value(const ws_column *column, size_t row) {
    const ws_value value = ws_column_get(column, row);
    if (value.type != WS_FLOAT) return value;
    const double real = value.cell.real;
    if (real >= -0x1p63 && real < 0x1p63 && (double)(int64_t)real == real)
        return ws_integer_value((int64_t)real);
    return isnan(real) ? ws_float_value(NAN) : value;
}

static uint64_t hash_row(ws_keys keys, size_t row) {
    uint64_t hash = 0;
    for (int k = 0; k < keys.count; k++) {
        const ws_value value = key_value(&keys.columns[k], row);
        hash = value.type == WS_TEXT ? XXH3_64bits_withSeed(value.text, value.cell.length, hash)
                                     : XXH3_64bits_withSeed(&value.cell, sizeof value.cell, hash);
    }
    return hash;
}

bool ws_same_keys(ws_keys a, size_t a_row, ws_keys b, size_t b_row) {
    for (int k = 0; k < a.count; k++)
        if (!ws_same_value(key_value(&a.columns[k], a_row), key_value(&b.columns[k], b_row))) return false;
    return true;
}

/* A hash table with a row for each distinct key, and open addressing. A slot's key is that row's hash. */
typedef struct {
    ws_keys keys;
    keyed_row *slots;
    size_t mask;
} row_index;

static bool start_index(row_index *index, ws_keys keys) {
    size_t size = 2;
    while (2 * size < 3 * keys.columns[0].count)
        size *= 2;
    *index = (row_index){keys, ws_large_zeros(size, sizeof(keyed_row)), size - 1};
    return index->slots;
}

/* The slot for a row of these or other keys. Its row number is 0 if the index has no such key. */
static keyed_row *find_slot(const row_index *index, ws_keys keys, size_t row) {
    const uint64_t hash = hash_row(keys, row);
    for (size_t at = hash;; at++) {
        keyed_row *slot = &index->slots[at & index->mask];
        if (!slot->row) slot->key = hash;
        if (!slot->row || (slot->key == hash && ws_same_keys(index->keys, slot->row - 1, keys, row)))
            return slot;
    }
}

bool ws_group_rows(ws_keys keys, ws_column *groups, ws_column *first_rows, ws_column *sizes) {
    row_index index = {0};
    ws_cell *of_row = ws_column_of_zeros(groups, WS_INTEGER, keys.columns[0].count);
    bool ok = of_row && start_index(&index, keys);
    for (size_t row = 0; ok && row < keys.columns[0].count; row++) {
        keyed_row *slot = find_slot(&index, keys, row);
        if (slot->row) {
            of_row[row] = of_row[slot->row - 1];
            sizes->store->cells.items[of_row[row].whole - 1].whole++;
        } else {
            slot->row = (int64_t)row + 1;
            ok = ws_column_push(first_rows, ws_integer_value(slot->row)) &&
                 ws_column_push(sizes, ws_integer_value(1));
            of_row[row].whole = (int64_t)sizes->count;
        }
    }
    free(index.slots);
    return ok;
}

bool ws_pair_rows(ws_keys left, ws_keys right, bool unmatched, ws_column *left_rows, ws_column *right_rows) {
    const size_t nleft = left.columns[0].count, nright = right.columns[0].count;
    row_index index = {0};
    /* By right row number: the next with its key, and how many have that from here on. */
    struct {
        int64_t next, length;
    } *chain = ws_large_zeros(nright + 1, sizeof *chain);
    int64_t *first = ws_large_zeros(nleft + 1, sizeof *first);
    const bool indexed = chain && first && start_index(&index, right);
    for (size_t row = nright; indexed && row > 0; row--) {
        keyed_row *slot = find_slot(&index, right, row - 1);
        chain[row].next = slot->row, chain[row].length = chain[slot->row].length + 1;
        slot->row = (int64_t)row;
    }
    size_t pairs = 0;
    for (size_t row = 0; indexed && row < nleft; row++) {
        first[row] = find_slot(&index, left, row)->row;
        pairs += first[row] ? (size_t)chain[first[row]].length : unmatched;
    }
    ws_cell *lefts = indexed ? ws_column_of_zeros(left_rows, WS_INTEGER, pairs) : NULL;
    ws_cell *rights = lefts ? ws_column_of_zeros(right_rows, WS_INTEGER, pairs) : NULL;
    for (size_t row = 0, at = 0; rights && row < nleft; row++) {
        if (!first[row] && unmatched) lefts[at++].whole = (int64_t)row + 1;
        for (int64_t partner = first[row]; partner; partner = chain[partner].next, at++)
            lefts[at].whole = (int64_t)row + 1, rights[at].whole = partner;
    }
    free(index.slots), free(chain), free(first);
    return rights;
}

/* Holds every integer and every float. */
static long double exactly(ws_value value) {
    return value.type == WS_INTEGER ? (long double)value.cell.whole : value.cell.real;
}

bool ws_rows_within(const ws_column *column, ws_value min, ws_value max, ws_column *rows) {
    const long double least = exactly(min), most = exactly(max);
    for (size_t row = 0; row < column->count; row++) {
        const long double value = exactly(ws_column_get(column, row));
        if (value >= least && value <= most && !ws_column_push(rows, ws_integer_value((int64_t)row + 1)))
            return false;
    }
    return true;
}
