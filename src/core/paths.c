#include "core/paths.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int compare(const void *a, const void *b) {
    return strcmp(a, b);
}

bool ws_paths_add(ws_paths *paths, const char *path) {
    char *copy = strdup(path);
    pthread_mutex_lock(&lock);
    char **kept = copy ? (char **)tsearch(copy, &paths->tree, compare) : NULL;
    if (!kept || *kept != copy) free(copy);
    pthread_mutex_unlock(&lock);
    return kept;
}

bool ws_paths_have(const ws_paths *paths, const char *path) {
    pthread_mutex_lock(&lock);
    bool found = tfind(path, &paths->tree, compare);
    pthread_mutex_unlock(&lock);
    return found;
}
