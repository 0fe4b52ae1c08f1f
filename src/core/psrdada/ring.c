/* The library's calls wait on semaphores for ever, so each is made only once the ring has a block for it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/shm.h>
#include <unistd.h>

#include <dada_hdu.h>

#include "core/psrdada.h"

#define POLL_US 5000

typedef struct {
    const char *name;
    dada_hdu_t *hdu;
    bool locked, is_header;
    const char *block; /* that is being given: the header's copy, or one of the ring's own */
    uint64_t bytes, given;
} ring;

static ipcbuf_t *data_of(const ring *self) {
    return &self->hdu->data_block->buf;
}

static int64_t fail(const ring *self, ws_error *note, const char *cause) {
    ws_fail(note, "%s: %s", self->name, cause);
    return WS_FEED_FAILED;
}

static bool release_block(ring *self) {
    const bool held = self->block && !self->is_header;
    self->block = NULL;
    return !held || ipcio_close_block_read(self->hdu->data_block, self->bytes) >= 0;
}

/* 1 once there is a block, or else what `receive` returns. */
static int64_t open_block(ring *self, ws_error *note) {
    dada_hdu_t *hdu = self->hdu;
    ipcbuf_t *from = hdu->header ? data_of(self) : hdu->header_block;
    if (hdu->header && ipcbuf_eod(from)) return WS_FEED_ENDED;
    const int full = (int)ipcbuf_get_nfull_iread(from, from->iread);
    if (full < 0) return fail(self, note, "the ring has been destroyed");
    if (full == 0) return usleep(POLL_US), 0;
    uint64_t index;
    self->given = 0, self->is_header = !hdu->header;
    if (!self->is_header)
        self->block = ipcio_open_block_read(hdu->data_block, &self->bytes, &index);
    else if (dada_hdu_open(hdu) == 0)
        self->block = hdu->header, self->bytes = hdu->header_size;
    return self->block
               ? 1
               : fail(self, note, self->is_header ? "cannot read the ring's header" : "cannot read the ring");
}

static int64_t receive(void *state, char *dst, int64_t room, int64_t oldest, ws_error *note) {
    ring *self = state;
    const int64_t opened = self->block ? 1 : open_block(self, note);
    if (opened != 1) return opened;
    const uint64_t left = self->bytes - self->given, count = left < (uint64_t)room ? left : (uint64_t)room;
    memcpy(dst, self->block + self->given, count);
    self->given += count;
    return self->given < self->bytes || release_block(self)
               ? (int64_t)count
               : fail(self, note, "cannot give a block back to the ring");
}

static void close_ring(void *state) {
    ring *self = state;
    release_block(self);
    if (self->locked) dada_hdu_unlock_read(self->hdu);
    multilog_t *log = self->hdu->log;
    dada_hdu_destroy(self->hdu); /* which disconnects */
    multilog_close(log);
    free(self);
}

static bool has_free_reader(ipcbuf_t *data) {
    for (int i = 0; i < ipcbuf_get_nreaders(data); i++)
        if (ipcbuf_get_reader_conn_iread(data, i) > 0) return true;
    return false;
}

static bool open_ring(unsigned key, const char *name, ws_feed *feed, ws_error *err) {
    if (shmget((key_t)key, 0, 0) < 0)
        return ws_fail(err, "%s: there is no such ring; dada_db -k %x makes one", name, key);
    ring *self = malloc(sizeof *self);
    if (!self) return ws_fail_memory(err);
    *self = (ring){name, .hdu = dada_hdu_create(multilog_open("whistler", 0))};
    multilog_add(self->hdu->log, stderr);
    dada_hdu_set_key(self->hdu, (key_t)key);
    if (dada_hdu_connect(self->hdu) < 0)
        ws_fail(err, "%s: cannot connect to the ring", name);
    else if (!has_free_reader(data_of(self)))
        ws_fail(err, "%s: the ring has all the readers that it was made for; dada_db -r sets how many", name);
    else if (!(self->locked = dada_hdu_lock_read(self->hdu) == 0))
        ws_fail(err, "%s: cannot become a reader of the ring", name);
    if (!self->locked) return close_ring(self), false;
    *feed = (ws_feed){self, receive, close_ring, false};
    return true;
}

__attribute__((visibility("default"))) const ws_psrdada ws_psrdada_plugin = {WS_PSRDADA_VERSION, open_ring};
