/* Lays many buffers out in one allocation: once with no base to learn its size, then again inside it. */
#pragma once
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint8_t *base;
    size_t used;
} ws_arena;

static inline void *ws_arena_take(ws_arena *arena, size_t bytes) {
    void *buffer = arena->base ? arena->base + arena->used : NULL;
    arena->used += (bytes + 255) / 256 * 256;
    return buffer;
}
