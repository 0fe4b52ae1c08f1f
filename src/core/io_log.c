#include "core/io_log.h"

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
    ws_io_log_level level;
    void *tree;
    ws_paths read, written;
    ws_io_log_input *inputs;
    ws_io_log_event *oldest, *newest;
    pthread_mutex_t lock;
} io_log = {.lock = PTHREAD_MUTEX_INITIALIZER};

void ws_io_log_switch(ws_io_log_level level) {
    io_log.level = level;
}

ws_io_log_level ws_io_log_level_now(void) {
    return io_log.level;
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

bool ws_io_log_mark(const char *real, bool written) {
    if (written) return ws_paths_add(&io_log.written, real);
    if (ws_paths_have(&io_log.read, real)) return true;
    char linked[LINKED_NAME_BYTES];
    return (!name_linked(real, linked) || ws_paths_add(&io_log.read, linked)) &&
           ws_paths_add(&io_log.read, real);
}

bool ws_io_log_protects(const char *real) {
    if (io_log.level == WS_IO_LOG_OFF || ws_paths_have(&io_log.written, real)) return false;
    char linked[LINKED_NAME_BYTES];
    return ws_paths_have(&io_log.read, real) ||
           (name_linked(real, linked) && ws_paths_have(&io_log.read, linked));
}

static int compare(const void *first, const void *second) {
    const ws_io_log_input *a = first, *b = second;
    if (a->modified_ns != b->modified_ns) return WS_ORDER(a->modified_ns, b->modified_ns);
    return a->bytes != b->bytes ? WS_ORDER(a->bytes, b->bytes) : strcmp(a->real, b->real);
}

static ws_io_log_input *add_input(const ws_io_log_input *key) {
    size_t path_bytes = strlen(key->real) + 1;
    ws_io_log_input *input = malloc(sizeof *input + path_bytes);
    if (!input) return NULL;
    *input = (ws_io_log_input){io_log.inputs, memcpy(input + 1, key->real, path_bytes), key->bytes,
                               key->modified_ns, ws_digest_new(key->bytes)};
    if (input->digest && tsearch(input, &io_log.tree, compare)) return io_log.inputs = input;
    ws_digest_free(input->digest);
    free(input);
    return NULL;
}

ws_io_log_input *ws_io_log_input_for(const char *real, int64_t bytes, int64_t modified_ns) {
    const ws_io_log_input key = {.real = real, .bytes = bytes, .modified_ns = modified_ns};
    pthread_mutex_lock(&io_log.lock);
    ws_io_log_input **found = tfind(&key, &io_log.tree, compare), *input = found ? *found : add_input(&key);
    pthread_mutex_unlock(&io_log.lock);
    return input;
}

ws_io_log_input *ws_io_log_inputs(void) {
    return io_log.inputs;
}

bool ws_io_log_note(const ws_place *place, const ws_io_log_input *input, int64_t bytes, ws_hash hash) {
    size_t name_bytes = strlen(place->name) + 1, real_bytes = strlen(place->real) + 1;
    if (!ws_io_log_mark(place->real, !input)) return false;
    ws_io_log_event *event = malloc(sizeof *event + name_bytes + real_bytes);
    if (!event) return false;
    char *text = (char *)(event + 1);
    *event = (ws_io_log_event){NULL,
                               input,
                               memcpy(text, place->name, name_bytes),
                               memcpy(text + name_bytes, place->real, real_bytes),
                               bytes,
                               hash};
    pthread_mutex_lock(&io_log.lock);
    *(io_log.oldest ? &io_log.newest->next : &io_log.oldest) = event;
    io_log.newest = event;
    pthread_mutex_unlock(&io_log.lock);
    return true;
}

ws_io_log_event *ws_io_log_take(void) {
    pthread_mutex_lock(&io_log.lock);
    ws_io_log_event *event = io_log.oldest;
    if (event) io_log.oldest = event->next;
    pthread_mutex_unlock(&io_log.lock);
    return event;
}
