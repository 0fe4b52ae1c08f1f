/* One fold, in sums of WORD_BITS bits. A node's trials need its halves' trials in order, so each node keeps
 * only its latest profile, and a tree of seven levels stays in the cache. Deeper ones take a pass through
 * memory for every seven. */
#pragma once
#include "common/ffa.h"
#include "cpu/ffa.h"
#include "cpu/vector.h"

#if WORD_BITS == 16
typedef uint16_t word;
typedef int16_t signed_word;
#define MAX_SIGNED X86(max_epi16)
#else
typedef uint32_t word;
typedef int32_t signed_word;
#define MAX_SIGNED X86(max_epi32)
#endif

enum {
    LANES = VECTOR / sizeof(word),
    GROUP = 32, /* bins at a time; a profile repeats its first GROUP after its end */
    MOST_DEPTH = 7,
    MOST_NODES = 2 << MOST_DEPTH,
    MOST_PITCH = WS_FFA_MOST_BINS + GROUP,
    MOST_WIDTH = 96,
};
_Static_assert(4 * MOST_NODES * MOST_PITCH + 4096 <= WS_FFA_SCRATCH_BYTES, "the nodes' profiles fit");

typedef word words __attribute__((vector_size(VECTOR), aligned(sizeof(word)), may_alias));
typedef signed_word sums __attribute__((vector_size(VECTOR)));

typedef struct {
    int first_row, rows;
    int trial; /* that its profile holds */
    bool is_leaf;
} node;

/* The top levels of one node of a fold. Node i has the halves 2i and 2i + 1. */
typedef struct {
    int bins, pitch;
    float gain;
    const uint32_t *edges;
    const word *stored; /* [row][bins]: the leaves' trials, or NULL if the leaves are rows of edges */
    word *profiles;     /* [node][pitch] */
    uint32_t spread;    /* the bits of every levelled edge + WS_FFA_CALM_ROW */
    node nodes[MOST_NODES];
} tree;

static void plant(tree *t, int index, int first_row, int rows, int depth) {
    t->nodes[index] = (node){first_row, rows, -1, depth == 0 || rows == 1};
    if (t->nodes[index].is_leaf) return;
    plant(t, 2 * index, first_row, rows / 2, depth - 1);
    plant(t, 2 * index + 1, first_row + rows / 2, rows - rows / 2, depth - 1);
}

WS_SHARED void copy_group(word *to, const word *from) {
    WS_UNROLL
    for (int i = 0; i < GROUP; i += LANES)
        *(words *)(to + i) = *(const words *)(from + i);
}

/* Repeats a profile from `from` to at least `to`. */
WS_SHARED void repeat(word *profile, int bins, int from, int to) {
    if (bins >= GROUP)
        for (int j = from; j < to; j += GROUP)
            copy_group(profile + j, profile + j - bins);
    else
        for (int j = from; j < to; j++)
            profile[j] = profile[j - bins];
}

static void level_row(tree *t, int row, word *restrict profile) {
    const int bins = t->bins;
    const uint32_t *edges = t->edges + (size_t)row * bins;
    const ws_ffa_ramp ramp = ws_ffa_row_ramp(edges, bins, t->gain);
    uint32_t spread = 0;
    for (int first = 0; first < bins; first += GROUP) {
        __builtin_prefetch(edges + 3 * (size_t)bins + first, 0, 2);
        __builtin_prefetch(edges + 3 * (size_t)bins + first + GROUP / 2, 0, 2);
    }
    for (int j = 0, whole = (bins + GROUP - 1) & -GROUP; j < whole; j++) {
        const uint32_t levelled = ws_ffa_levelled(edges, ramp, j);
        spread |= j < bins ? levelled + WS_FFA_CALM_ROW : 0;
        profile[j] = (word)levelled;
    }
    t->spread |= spread;
}

static void load_leaf(tree *t, int row, word *profile) {
    if (t->stored) {
        const word *stored = t->stored + (size_t)row * t->bins;
        for (int j = 0, bins = t->bins; j < bins; j += GROUP) {
            __builtin_prefetch(stored + bins + j, 0, 2);
            copy_group(profile + j, stored + j);
        }
    } else {
        level_row(t, row, profile);
    }
    repeat(profile, t->bins, t->bins, t->bins + GROUP);
}

WS_SHARED void add_group(const word *a, const word *b, word *out) {
    words added[GROUP / LANES];
    WS_UNROLL
    for (int i = 0; i < GROUP; i += LANES)
        added[i / LANES] = *(const words *)(a + i) + *(const words *)(b + i);
    WS_UNROLL
    for (int i = 0; i < GROUP; i += LANES)
        *(words *)(out + i) = added[i / LANES];
}

/* The wrap is a conditional move: a branch there could not be predicted. */
WS_SHARED void merge(const word *head, const word *tail, size_t bins, size_t shift, word *out) {
    for (size_t j = 0; j < bins; j += GROUP)
        add_group(head + j, tail + WS_MIN(j + shift, j + shift - bins), out + j);
    add_group(head, tail + shift, out + bins);
}

static void advance(tree *t, int index, int trial, word *profile) {
    node *at = t->nodes + index;
    at->trial = trial;
    if (at->is_leaf) return load_leaf(t, at->first_row + trial, profile);
    word *head = t->profiles + 2 * (size_t)index * t->pitch, *tail = head + t->pitch;
    const int of_head = ws_ffa_head_trial(at->rows, trial), of_tail = ws_ffa_tail_trial(at->rows, trial);
    const unsigned drift = trial - of_tail, bins = t->bins, shift = drift < bins ? drift : drift % bins;
    if (at[index].trial != of_head) advance(t, 2 * index, of_head, head);
    if (at[index + 1].trial != of_tail) advance(t, 2 * index + 1, of_tail, tail);
    merge(head, tail, bins, shift, profile);
}

/* Stores every trial of the nodes that lie `above` levels down, from their descendants `depth` further. What
 * runs past a row's end is overwritten by the next. */
static void store_nodes(tree *t, int first_row, int rows, int above, int depth, word *out) {
    if (above && rows > 1) {
        store_nodes(t, first_row, rows / 2, above - 1, depth, out);
        store_nodes(t, first_row + rows / 2, rows - rows / 2, above - 1, depth, out);
        return;
    }
    plant(t, 1, first_row, rows, depth);
    for (int trial = 0; trial < rows; trial++)
        advance(t, 1, trial, out + (size_t)(first_row + trial) * t->bins);
}

WS_SHARED sums greater(sums a, sums b) {
#ifdef X86
    return (sums)MAX_SIGNED(NATIVE(a), NATIVE(b));
#else
    return (a & (a > b)) | (b & ~(a > b));
#endif
}

/* Of values that are not negative. */
WS_SHARED int32_t greatest(sums values) {
    if (sizeof(word) == 2) return largest((shorts)values);
    signed_word lanes[LANES], most = 0;
    memcpy(lanes, &values, VECTOR);
#pragma omp simd reduction(max : most)
    for (int i = 0; i < LANES; i++)
        most = WS_MAX(most, lanes[i]);
    return most;
}

WS_SHARED void try_widths(const word *profile, int bins, int nwidths, int trial, uint64_t *cells) {
    sums best[WS_FFA_WIDTHS] = {{0}};
    for (int j = 0; j < bins; j += LANES) {
        const words start = *(const words *)(profile + j);
        WS_UNROLL
        for (int w = 0; w < nwidths; w++)
            best[w] = greater(best[w], (sums)(*(const words *)(profile + j + ws_ffa_width(w)) - start));
    }
    WS_UNROLL
    for (int w = 0; w < nwidths; w++) {
        const uint64_t cell = ws_ffa_cell(greatest(best[w]), trial);
        cells[w] = WS_MAX(cells[w], cell);
    }
}

static void try_trials(tree *t, const ws_ffa_fold *fold, uint64_t *cells) {
    enum { USUAL_WIDTHS = 10 };
    word profile[MOST_PITCH + MOST_WIDTH + 2 * GROUP] ALIGNED;
    const int bins = fold->bins, end = bins + LANES + ws_ffa_width(fold->nwidths - 1);
    for (int trial = 0; trial < fold->trials; trial++) {
        advance(t, 1, trial, profile);
        repeat(profile, bins, bins + GROUP, end);
        uint64_t *cell = cells + (size_t)(trial / bins) * fold->nwidths;
        if (fold->nwidths == USUAL_WIDTHS)
            try_widths(profile, bins, USUAL_WIDTHS, trial, cell);
        else
            try_widths(profile, bins, WS_MIN(fold->nwidths, WS_FFA_WIDTHS), trial, cell);
    }
}

/* A ws_ffa_tree_fn. */
static bool run_fold(const ws_ffa_fold *fold, const uint32_t *edges, void *buffer, uint64_t *cells) {
    tree t = {.bins = fold->bins,
              .pitch = (fold->bins + 2 * GROUP - 1) & -GROUP,
              .gain = fold->gain,
              .edges = edges,
              .profiles = buffer};
    word *buffers = t.profiles + (size_t)MOST_NODES * MOST_PITCH;
    const size_t size = (size_t)fold->rows * fold->bins + GROUP;
    int levels = ws_ffa_depth(fold->rows);
    for (int passes = (levels + MOST_DEPTH - 1) / MOST_DEPTH; passes > 1; passes--) {
        const int depth = (levels + passes - 1) / passes;
        word *out = buffers + passes % 2 * size;
        levels -= depth;
        store_nodes(&t, 0, fold->rows, levels, depth, out);
        t.stored = out;
    }
    plant(&t, 1, 0, fold->rows, levels);
    try_trials(&t, fold, cells);
    return t.spread < 2 * WS_FFA_CALM_ROW;
}
