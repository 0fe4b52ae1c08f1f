#include "core/digest.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "core/isa.h"

enum { PAGE_GROUPS = 4096 }; /* a GiB of the file */

typedef uint64_t chunk_hasher(const void *data, size_t bytes, uint64_t seed);
WS_DECLARE_SIMD(chunk_hasher, ws_hash_chunk);

typedef struct {
    _Atomic uint64_t chunks, sum, moment;
    uint64_t given; /* `chunks` when it was last news */
    atomic_bool spoilt;
} slot;

struct ws_digest {
    chunk_hasher *hash_chunk;
    int64_t ngroups;
    _Atomic int64_t npages; /* to the last that exists */
    struct {
        slot *_Atomic slots;
        atomic_bool has_news;
    } pages[];
};

void ws_hash_add(ws_hash *hash, int64_t chunk, const void *data, size_t bytes) {
    const ws_isa isa = ws_cpu_isa();
    const uint64_t value = WS_PICK_ISA(isa, ws_hash_chunk)(data, bytes, chunk);
    hash->sum += value, hash->moment += value * (chunk + 1);
}

ws_digest *ws_digest_new(int64_t max_bytes) {
    int64_t ngroups = max_bytes / WS_GROUP_BYTES + 1;
    ws_digest *digest = calloc(1, sizeof *digest + (ngroups / PAGE_GROUPS + 1) * sizeof *digest->pages);
    if (!digest) return NULL;
    const ws_isa isa = ws_cpu_isa();
    digest->hash_chunk = WS_PICK_ISA(isa, ws_hash_chunk);
    digest->ngroups = ngroups;
    return digest;
}

void ws_digest_free(ws_digest *digest) {
    for (int64_t page = 0; digest && page < digest->npages; page++)
        free(digest->pages[page].slots);
    free(digest);
}

static slot *slot_to_change(ws_digest *digest, int64_t group) {
    if (group < 0 || group >= digest->ngroups) return NULL;
    int64_t page = group / PAGE_GROUPS;
    if (!digest->pages[page].slots) {
        slot *none = NULL,
             *slots = calloc(digest->ngroups < PAGE_GROUPS ? digest->ngroups : PAGE_GROUPS, sizeof *slots);
        if (!slots) return NULL;
        if (!atomic_compare_exchange_strong(&digest->pages[page].slots, &none, slots)) free(slots);
        for (int64_t seen = digest->npages; seen <= page;)
            atomic_compare_exchange_weak(&digest->npages, &seen, page + 1);
    }
    if (!digest->pages[page].has_news) digest->pages[page].has_news = true;
    return digest->pages[page].slots + group % PAGE_GROUPS;
}

static uint64_t chunks_of(const ws_digest *digest, int64_t group) {
    const slot *slots = group < digest->ngroups ? digest->pages[group / PAGE_GROUPS].slots : NULL;
    return slots ? slots[group % PAGE_GROUPS].chunks : 0;
}

bool ws_digest_has(const ws_digest *digest, int64_t offset) {
    return chunks_of(digest, offset / WS_GROUP_BYTES) >> (offset / WS_CHUNK_BYTES % WS_GROUP_CHUNKS) & 1;
}

bool ws_digest_add(ws_digest *digest, int64_t offset, const void *data, size_t bytes, int64_t file_bytes) {
    const int64_t end = offset + (int64_t)bytes;
    const int64_t end_chunk = (end + (end == file_bytes ? WS_CHUNK_BYTES - 1 : 0)) / WS_CHUNK_BYTES;
    for (int64_t first = (offset + WS_CHUNK_BYTES - 1) / WS_CHUNK_BYTES, count; first < end_chunk;
         first += count) {
        const int64_t group = first / WS_GROUP_CHUNKS, skipped = first % WS_GROUP_CHUNKS;
        count = end_chunk - first < WS_GROUP_CHUNKS - skipped ? end_chunk - first : WS_GROUP_CHUNKS - skipped;
        const uint64_t offered = ~0ULL >> (WS_GROUP_CHUNKS - count) << skipped;
        if (!(offered & ~chunks_of(digest, group))) continue;
        slot *into = slot_to_change(digest, group);
        if (!into) return false;
        ws_hash hash = {0};
        for (uint64_t own = offered & ~atomic_fetch_or(&into->chunks, offered); own; own &= own - 1) {
            const int64_t chunk = group * WS_GROUP_CHUNKS + __builtin_ctzll(own), at = chunk * WS_CHUNK_BYTES;
            const uint64_t value =
                digest->hash_chunk((const char *)data + (at - offset),
                                   end - at < WS_CHUNK_BYTES ? end - at : WS_CHUNK_BYTES, chunk);
            hash.sum += value;
            hash.moment += value * (chunk + 1);
        }
        into->sum += hash.sum;
        into->moment += hash.moment;
    }
    return true;
}

void ws_digest_spoil(ws_digest *digest, int64_t offset, size_t bytes) {
    for (int64_t at = offset; at < offset + (int64_t)bytes; at += WS_CHUNK_BYTES - at % WS_CHUNK_BYTES)
        if (ws_digest_has(digest, at)) slot_to_change(digest, at / WS_GROUP_BYTES)->spoilt = true;
}

void ws_digest_drop_spoilt(ws_digest *digest) {
    for (ws_chunk_group group = {.index = -1}; ws_digest_next(digest, false, &group);) {
        slot *found = slot_to_change(digest, group.index);
        if (found->spoilt) *found = (slot){0};
    }
}

bool ws_digest_next(ws_digest *digest, bool only_news, ws_chunk_group *group) {
    for (int64_t index = group->index + 1; index < digest->ngroups; index++) {
        const int64_t page = index / PAGE_GROUPS;
        if (page >= digest->npages) break;
        slot *slots = digest->pages[page].slots;
        const bool starts = index % PAGE_GROUPS == 0;
        if (!slots || (only_news && starts && !atomic_exchange(&digest->pages[page].has_news, false))) {
            index += PAGE_GROUPS - 1;
            continue;
        }
        slot *from = slots + index % PAGE_GROUPS;
        if (from->chunks == (only_news ? from->given : 0)) continue;
        if (only_news) from->given = from->chunks;
        *group = (ws_chunk_group){index, from->chunks, {from->sum, from->moment}};
        return true;
    }
    return false;
}

bool ws_digest_merge(ws_digest *digest, const ws_chunk_group *group, uint64_t *lacking) {
    slot *into = slot_to_change(digest, group->index);
    if (!into) return false;
    *lacking = group->chunks & ~into->chunks;
    if (*lacking && !(into->chunks & ~group->chunks)) into->chunks = into->sum = into->moment = 0;
    if (into->chunks & group->chunks) return true;
    into->chunks |= group->chunks;
    into->sum += group->hash.sum;
    into->moment += group->hash.moment;
    *lacking = 0;
    return true;
}

ws_hash ws_digest_total(ws_digest *digest) {
    ws_hash total = {0};
    for (ws_chunk_group group = {.index = -1}; ws_digest_next(digest, false, &group);) {
        total.sum += group.hash.sum;
        total.moment += group.hash.moment;
    }
    return total;
}
