/* A set of paths that only grows. Safe from many threads. */
#pragma once
#include <stdbool.h>

typedef struct {
    void *tree;
} ws_paths;

/* Keeps a copy. False if memory runs out. */
bool ws_paths_add(ws_paths *paths, const char *path);
bool ws_paths_have(const ws_paths *paths, const char *path);
