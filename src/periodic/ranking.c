#include "periodic/ranking.h"

static bool is_better(ws_ranked a, ws_ranked b) {
    return a.worth != b.worth ? a.worth > b.worth : a.index < b.index;
}

static size_t sink(ws_ranking *ranking, size_t at) {
    ws_ranked *heap = ranking->items;
    for (size_t child; (child = 2 * at + 1) < ranking->count; at = child) {
        child += child + 1 < ranking->count && is_better(heap[child + 1], heap[child]);
        if (!is_better(heap[child], heap[at])) break;
        const ws_ranked lower = heap[at];
        heap[at] = heap[child], heap[child] = lower;
    }
    return at;
}

void ws_ranking_order(ws_ranking *ranking) {
    for (size_t at = ranking->count / 2; at-- > 0;)
        sink(ranking, at);
}

void ws_ranking_drop_best(ws_ranking *ranking) {
    ranking->items[0] = ranking->items[--ranking->count];
    sink(ranking, 0);
}

bool ws_ranking_revalue_best(ws_ranking *ranking, double worth) {
    ranking->items[0].worth = worth;
    return sink(ranking, 0) == 0;
}
