/* Growing arrays: any struct with `items`, `count` and `capacity`, zeroed to start with. */
#pragma once
#include <stdbool.h>
#include <stdlib.h>

#define WS_LIST(type)                                                                                        \
    struct {                                                                                                 \
        type *items;                                                                                         \
        size_t count, capacity;                                                                              \
    }

static inline bool ws_list_grow(void **items, size_t *capacity, size_t needed, size_t item_bytes) {
    if (needed <= *capacity) return true;
    size_t wanted = needed > 2 * *capacity ? needed : 2 * *capacity;
    void *grown = reallocarray(*items, wanted, item_bytes);
    if (grown) *items = grown, *capacity = wanted;
    return grown;
}

/* Both are false if memory runs out. */
#define WS_RESERVE(list, more)                                                                               \
    ws_list_grow((void **)&(list)->items, &(list)->capacity, (list)->count + (more), sizeof *(list)->items)
#define WS_APPEND(list, item) (WS_RESERVE(list, 1) && ((list)->items[(list)->count++] = (item), true))

/* The place after the last item. An empty list may have no memory, and nothing may be added to NULL. */
#define WS_END(list) ((list)->count ? (list)->items + (list)->count : (list)->items)

/* For qsort's comparisons. */
#define WS_ORDER(a, b) (((a) > (b)) - ((a) < (b)))
