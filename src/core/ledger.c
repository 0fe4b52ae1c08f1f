#include "core/ledger.h"

#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "core/list.h"
#include "core/paths.h"

#define LINKED_NAME_BYTES 72

static struct {
    ws_ledger_level level;
    void *tree;
    ws_paths read, written;
    ws_ledger_input *inputs;
    ws_ledger_event *oldest, *newest;
    pthread_mutex_t lock;
} ledger = {.lock = PTHREAD_MUTEX_INITIALIZER};

void ws_ledger_switch(ws_ledger_level level) {
    ledger.level = level;
}

ws_ledger_level ws_ledger_level_now(void) {
    return ledger.level;
}

/* What a file with several hard links is known by under all of them. The time tells it from a later file with
 * its number. */
static bool name_linked(const char *real, char name[LINKED_NAME_BYTES]) {
    struct stat status;
    if (stat(real, &status) != 0 || status.st_nlink < 2) return false;
    snprintf(name, LINKED_NAME_BYTES, "%jx:%jx:%jx.%lx", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino,
             (uintmax_t)status.st_mtim.tv_sec, (unsigned long)status.st_mtim.tv_nsec);
    return true;
}

bool ws_ledger_mark(const char *real, bool written) {
    if (written) return ws_paths_add(&ledger.written, real);
    if (ws_paths_have(&ledger.read, real)) return true;
    char linked[LINKED_NAME_BYTES];
    return (!name_linked(real, linked) || ws_paths_add(&ledger.read, linked)) &&
           ws_paths_add(&ledger.read, real);
}

bool ws_ledger_protects(const char *real) {
    if (ledger.level == WS_LEDGER_OFF || ws_paths_have(&ledger.written, real)) return false;
    char linked[LINKED_NAME_BYTES];
    return ws_paths_have(&ledger.read, real) ||
           (name_linked(real, linked) && ws_paths_have(&ledger.read, linked));
}

static int compare(const void *first, const void *second) {
    const ws_ledger_input *a = first, *b = second;
    if (a->modified_ns != b->modified_ns) return WS_ORDER(a->modified_ns, b->modified_ns);
    return a->bytes != b->bytes ? WS_ORDER(a->bytes, b->bytes) : strcmp(a->real, b->real);
}

static ws_ledger_input *add_input(const ws_ledger_input *key) {
    size_t path_bytes = strlen(key->real) + 1;
    ws_ledger_input *input = malloc(sizeof *input + path_bytes);
    if (!input) return NULL;
    *input = (ws_ledger_input){ledger.inputs, memcpy(input + 1, key->real, path_bytes), key->bytes,
                               key->modified_ns, ws_digest_new(key->bytes)};
    if (input->digest && tsearch(input, &ledger.tree, compare)) return ledger.inputs = input;
    ws_digest_free(input->digest);
    free(input);
    return NULL;
}

ws_ledger_input *ws_ledger_input_for(const char *real, int64_t bytes, int64_t modified_ns) {
    const ws_ledger_input key = {.real = real, .bytes = bytes, .modified_ns = modified_ns};
    pthread_mutex_lock(&ledger.lock);
    ws_ledger_input **found = tfind(&key, &ledger.tree, compare), *input = found ? *found : add_input(&key);
    pthread_mutex_unlock(&ledger.lock);
    return input;
}

ws_ledger_input *ws_ledger_inputs(void) {
    return ledger.inputs;
}

bool ws_ledger_note(const ws_place *place, const ws_ledger_input *input, int64_t bytes, ws_hash hash) {
    size_t name_bytes = strlen(place->name) + 1, real_bytes = strlen(place->real) + 1;
    if (!ws_ledger_mark(place->real, !input)) return false;
    ws_ledger_event *event = malloc(sizeof *event + name_bytes + real_bytes);
    if (!event) return false;
    char *text = (char *)(event + 1);
    *event = (ws_ledger_event){NULL,
                               input,
                               memcpy(text, place->name, name_bytes),
                               memcpy(text + name_bytes, place->real, real_bytes),
                               bytes,
                               hash};
    pthread_mutex_lock(&ledger.lock);
    *(ledger.oldest ? &ledger.newest->next : &ledger.oldest) = event;
    ledger.newest = event;
    pthread_mutex_unlock(&ledger.lock);
    return true;
}

ws_ledger_event *ws_ledger_take(void) {
    pthread_mutex_lock(&ledger.lock);
    ws_ledger_event *event = ledger.oldest;
    if (event) ledger.oldest = event->next;
    pthread_mutex_unlock(&ledger.lock);
    return event;
}
