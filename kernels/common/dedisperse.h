/* Which terms of an exact sum reach a tile. */
#pragma once
#include "backend/search_kernels.h"
#include "common/shared.h"

/* The number of terms whose shift is below `limit`. */
WS_SHARED int ws_terms_below(const ws_shifted_row *terms, int count, int64_t limit) {
    if (terms[0].shift >= limit) return 0;
    if (terms[count - 1].shift < limit) return count;
    int low = 0;
    while (low < count) {
        const int middle = (low + count) / 2;
        if (terms[middle].shift < limit)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}
