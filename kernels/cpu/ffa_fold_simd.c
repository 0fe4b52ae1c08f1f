/* Fast folding. A node's trials need its halves' trials in order, so each node keeps only its latest profile,
 * and a tree of seven levels stays in the cache. Deeper ones take a pass through memory for every seven. */
#include <omp.h>

#include "common/ffa.h"
#include "cpu/ffa.h"
#include "cpu/vector.h"

enum {
    LANES = VECTOR / 4,
    GROUP = 16, /* bins at a time; a profile repeats its first GROUP after its end */
    MOST_DEPTH = 7,
    MOST_NODES = 2 << MOST_DEPTH,
    MOST_PITCH = WS_FFA_MOST_BINS + 2 * GROUP,
    MOST_WIDTH = 96,
};
_Static_assert(MOST_NODES *MOST_PITCH * 4 + 4096 <= WS_FFA_SCRATCH_BYTES, "the nodes' profiles fit");

typedef uint32_t words __attribute__((vector_size(VECTOR), aligned(4), may_alias));
typedef int32_t ints __attribute__((vector_size(VECTOR)));

typedef struct {
    int first_row, rows;
    int trial; /* that its profile holds */
    bool is_leaf;
} node;

/* The top levels of one node of a fold. Node i has the halves 2i and 2i + 1. */
typedef struct {
    int bins, pitch;
    const uint32_t *source; /* [row][bins]: the leaves' trials, or edges */
    bool from_edges;
    uint32_t *profiles; /* [node][pitch] */
    node nodes[MOST_NODES];
} tree;

static void plant(tree *t, int index, int first_row, int rows, int depth) {
    t->nodes[index] = (node){first_row, rows, -1, depth == 0 || rows == 1};
    if (t->nodes[index].is_leaf) return;
    plant(t, 2 * index, first_row, rows / 2, depth - 1);
    plant(t, 2 * index + 1, first_row + rows / 2, rows - rows / 2, depth - 1);
}

static inline void copy_group(uint32_t *to, const uint32_t *from) {
    WS_UNROLL
    for (int i = 0; i < GROUP; i += LANES)
        *(words *)(to + i) = *(const words *)(from + i);
}

/* Repeats a profile from `from` to at least `to`. */
static inline void repeat(uint32_t *profile, int bins, int from, int to) {
    if (bins >= GROUP)
        for (int j = from; j < to; j += GROUP)
            copy_group(profile + j, profile + j - bins);
    else
        for (int j = from; j < to; j++)
            profile[j] = profile[j - bins];
}

static inline void load_leaf(const tree *t, int row, uint32_t *restrict profile) {
    const int bins = t->bins, whole = (bins + GROUP - 1) / GROUP * GROUP;
    const uint32_t *source = t->source + (size_t)row * bins;
    if (t->from_edges) {
        const float mean = ws_ffa_row_mean(source, bins);
        for (int j = 0; j < whole; j++)
            profile[j] = ws_ffa_levelled(source, mean, j);
    } else {
        for (int j = 0; j < whole; j += GROUP) {
            __builtin_prefetch(source + bins + j, 0, 2);
            copy_group(profile + j, source + j);
        }
    }
    repeat(profile, bins, bins, bins + GROUP);
}

/* The wrap is a conditional move: a branch there could not be predicted. */
static inline void merge(const uint32_t *head, const uint32_t *tail, size_t bins, size_t shift, uint32_t *out) {
    for (size_t j = 0; j < bins + GROUP; j += GROUP) {
        const size_t straight = j + shift, wrapped = straight - bins;
        const uint32_t *rotated = tail + WS_MIN(straight, wrapped);
        WS_UNROLL
        for (int i = 0; i < GROUP; i += LANES)
            *(words *)(out + j + i) = *(const words *)(head + j + i) + *(const words *)(rotated + i);
    }
}

static void advance(tree *t, int index, int trial) {
    node *at = t->nodes + index;
    uint32_t *profile = t->profiles + (size_t)index * t->pitch, *head = profile + (size_t)index * t->pitch;
    at->trial = trial;
    if (at->is_leaf) return load_leaf(t, at->first_row + trial, profile);
    const int of_head = ws_ffa_head_trial(at->rows, trial), of_tail = ws_ffa_tail_trial(at->rows, trial);
    if (at[index + 1].trial != of_tail) advance(t, 2 * index + 1, of_tail);
    if (at[index].trial != of_head) advance(t, 2 * index, of_head);
    merge(head, head + t->pitch, t->bins, (unsigned)(trial - of_tail) % (unsigned)t->bins, profile);
}

/* Stores every trial of the nodes that lie `above` levels down, from their descendants `depth` further. */
static void store_nodes(tree *t, int first_row, int rows, int above, int depth, uint32_t *out) {
    if (above && rows > 1) {
        store_nodes(t, first_row, rows / 2, above - 1, depth, out);
        store_nodes(t, first_row + rows / 2, rows - rows / 2, above - 1, depth, out);
        return;
    }
    plant(t, 1, first_row, rows, depth);
    for (int trial = 0; trial < rows; trial++) {
        advance(t, 1, trial);
        for (int j = 0; j < t->bins; j += GROUP)
            copy_group(out + (size_t)(first_row + trial) * t->bins + j, t->profiles + t->pitch + j);
    }
}

WS_SHARED ints greater(ints a, ints b) {
#ifdef X86
    return (ints)X86(max_epi32)(NATIVE(a), NATIVE(b));
#else
    return (a & (a > b)) | (b & ~(a > b));
#endif
}

WS_SHARED bool reaches(ints values, int32_t least) {
#if VECTOR == 64
    return _mm512_cmpge_epi32_mask(NATIVE(values), _mm512_set1_epi32(least));
#elif VECTOR == 32
    return _mm256_movemask_epi8(NATIVE(values < least)) != -1;
#else
    return values[0] >= least || values[1] >= least || values[2] >= least || values[3] >= least;
#endif
}

WS_SHARED void try_widths(const uint32_t *profile, int bins, int nwidths, int trial, uint64_t *cells) {
    ints best[WS_FFA_WIDTHS] = {{0}};
    for (int j = 0; j < bins; j += LANES) {
        const words start = *(const words *)(profile + j);
        WS_UNROLL
        for (int w = 0; w < nwidths; w++)
            best[w] = greater(best[w], (ints)(*(const words *)(profile + j + ws_ffa_width(w)) - start));
    }
    WS_UNROLL
    for (int w = 0; w < nwidths; w++) {
        if (!reaches(best[w], (int32_t)(cells[w] >> 32))) continue;
        int32_t lanes[LANES], most = 0;
        memcpy(lanes, best + w, VECTOR);
        for (int i = 0; i < LANES; i++)
            most = WS_MAX(most, lanes[i]);
        cells[w] = ws_ffa_cell(most, trial);
    }
}

static void try_trials(tree *t, const ws_ffa_fold *fold, uint64_t *cells) {
    enum { USUAL_WIDTHS = 10 };
    uint32_t profile[MOST_PITCH + MOST_WIDTH + GROUP] ALIGNED;
    const int bins = fold->bins, end = bins + LANES + ws_ffa_width(fold->nwidths - 1);
    for (int trial = 0; trial < fold->trials; trial++) {
        advance(t, 1, trial);
        for (int j = 0; j < bins; j += GROUP)
            copy_group(profile + j, t->profiles + t->pitch + j);
        repeat(profile, bins, bins, end);
        uint64_t *cell = cells + (size_t)(trial / bins) * fold->nwidths;
        if (fold->nwidths == USUAL_WIDTHS)
            try_widths(profile, bins, USUAL_WIDTHS, trial, cell);
        else
            try_widths(profile, bins, WS_MIN(fold->nwidths, WS_FFA_WIDTHS), trial, cell);
    }
}

static void run_fold(const ws_ffa_job *job, int series, const ws_ffa_fold *fold, uint32_t *slot) {
    tree t = {.bins = fold->bins,
              .pitch = (fold->bins + 2 * GROUP - 1) / GROUP * GROUP,
              .source = job->edges + series * job->nedges + fold->first_edge,
              .from_edges = true,
              .profiles = slot};
    uint32_t *buffers = slot + MOST_NODES * MOST_PITCH;
    const size_t size = (size_t)fold->rows * fold->bins + GROUP;
    int levels = ws_ffa_depth(fold->rows);
    for (int passes = (levels + MOST_DEPTH - 1) / MOST_DEPTH; passes > 1; passes--) {
        const int depth = (levels + passes - 1) / passes;
        uint32_t *out = buffers + passes % 2 * size;
        levels -= depth;
        store_nodes(&t, 0, fold->rows, levels, depth, out);
        t.source = out;
        t.from_edges = false;
    }
    plant(&t, 1, 0, fold->rows, levels);
    try_trials(&t, fold, job->cells + series * job->ncells + fold->first_cell);
}

void WS_SIMD(ws_cpu_ffa_fold)(int threads, const ws_ffa_job *job) {
#pragma omp parallel for num_threads(WS_MIN(threads, job->nslots)) collapse(2) schedule(dynamic)
    for (int series = 0; series < job->nseries; series++)
        for (int i = 0; i < job->nfolds; i++)
            if (!job->interrupted || !*job->interrupted)
                run_fold(job, series, job->folds + i, job->work + omp_get_thread_num() * (job->slot_bytes / 4));
}
