/* Places in rings. */
#pragma once
#include "backend/search_kernels.h"
#include "common/shared.h"

WS_SHARED size_t ws_ring_start(ws_ring ring) {
    return (size_t)ring.offset * WS_RING_UNIT;
}

/* bin mod length, without a 64-bit division. */
WS_SHARED uint32_t ws_ring_place(ws_ring ring, int64_t bin) {
    uint32_t tile = (uint32_t)((uint64_t)bin / WS_TILE) % (ring.length / WS_TILE);
    return tile * WS_TILE + (uint32_t)((uint64_t)bin % WS_TILE);
}

WS_SHARED uint32_t ws_link_place(ws_link link, int64_t bin) {
    uint32_t place = ws_ring_place(link.ring, bin), lag = (uint32_t)link.lag;
    return place >= lag ? place - lag : place + link.ring.length - lag;
}
