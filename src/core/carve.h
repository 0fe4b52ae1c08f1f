/* Lays many buffers out in one allocation: once with no base to learn its size, then again inside it. */
#pragma once
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint8_t *base;
    size_t used;
} ws_carver;

static inline void *ws_carve(ws_carver *carver, size_t bytes) {
    void *buffer = carver->base ? carver->base + carver->used : NULL;
    carver->used += (bytes + 255) / 256 * 256;
    return buffer;
}
