/* A priority queue for greedy choices, in which an item's worth can only fall as others are chosen. So only
 * the best need be valued again (Minoux 1978, Lecture Notes in Control and Information Sciences 7, 234). */
#pragma once
#include <stdbool.h>
#include <stddef.h>

typedef struct {
    double worth;
    size_t index; /* the lower wins a tie */
} ws_ranked;

typedef struct {
    ws_ranked *items; /* a heap, with the best first */
    size_t count;
} ws_ranking;

void ws_ranking_order(ws_ranking *ranking);
void ws_ranking_drop_best(ws_ranking *ranking);

/* Gives the best its new worth, and says whether it is still the best. */
bool ws_ranking_revalue_best(ws_ranking *ranking, double worth);
