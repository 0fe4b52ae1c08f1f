/* The hash of some of a file's chunks, whatever the order, size and repetition of the reads that brought
 * them.
 *
 * Chunk i, from 0, is the bytes from i * WS_CHUNK_BYTES; the last may be short. With h(i) its 64-bit XXH3
 * seeded with i, the hash is the sums of h(i) and of (i + 1) h(i), modulo 2^64. If one chunk changes, the
 * second sum moves by i + 1 times the first, which says where. Records keep these, so none of it may change.
 */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    WS_CHUNK_BYTES = 4096, /* a page, so that whole chunks cost the disk nothing more */
    WS_GROUP_CHUNKS = 64,
    WS_GROUP_BYTES = WS_GROUP_CHUNKS * WS_CHUNK_BYTES,
};

typedef struct {
    uint64_t sum, moment;
} ws_hash;

/* The unit in which processes exchange their work. */
typedef struct {
    int64_t index;
    uint64_t chunks; /* a bit for each that is in the hash */
    ws_hash hash;
} ws_chunk_group;

/* Adds one chunk, for bytes that come once and in order, and so need no digest. */
void ws_hash_add(ws_hash *hash, int64_t chunk, const void *data, size_t bytes);

typedef struct ws_digest ws_digest;

/* Takes memory only for the parts that are added. NULL if there is none. */
ws_digest *ws_digest_new(int64_t max_bytes);
void ws_digest_free(ws_digest *digest);

/* These two are safe from many threads. Adding takes the whole chunks among the bytes that it does not yet
 * have, and the short one if they reach `file_bytes`. It is false if memory runs out. */
bool ws_digest_add(ws_digest *digest, int64_t offset, const void *data, size_t bytes, int64_t file_bytes);
bool ws_digest_has(const ws_digest *digest, int64_t offset);

/* For bytes that are written over: marks the groups that had any of them. Safe from many threads. */
void ws_digest_spoil(ws_digest *digest, int64_t offset, size_t bytes);
void ws_digest_drop_spoilt(ws_digest *digest);

/* Finds the next group after `group->index`, which starts at -1. With `only_news`, it skips those that are
 * as they were when it last gave them. */
bool ws_digest_next(ws_digest *digest, bool only_news, ws_chunk_group *group);

/* Takes over another digest's group. Sums cannot be split, so where each has chunks that the other lacks and
 * they also share some, `*lacking` is left with the chunks that must be added from the file. */
bool ws_digest_merge(ws_digest *digest, const ws_chunk_group *group, uint64_t *lacking);

ws_hash ws_digest_total(ws_digest *digest);
