/* The hash that rides on reads and writes, against its definition. */
#include "support.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "core/infile.h"
#include "core/io_log.h"
#include "core/outfile.h"

enum { BYTES = 3000001, NCHUNKS = BYTES / 4096 + 1 };

static uint8_t contents[BYTES];
static ws_error err;

static uint64_t draw(uint64_t round, uint64_t which, uint64_t below) {
    return XXH3_64bits_withSeed(&round, sizeof round, which) % below;
}

static ws_hash defined_hash(const bool wanted[NCHUNKS]) {
    ws_hash hash = {0};
    for (uint64_t i = 0; i < NCHUNKS; i++) {
        if (wanted && !wanted[i]) continue;
        uint64_t value = XXH3_64bits_withSeed(contents + i * 4096, i == NCHUNKS - 1 ? BYTES % 4096 : 4096, i);
        hash.sum += value;
        hash.moment += (i + 1) * value;
    }
    return hash;
}

static void expect_hash(ws_hash got, const bool wanted[NCHUNKS]) {
    assert_int_equal(got.sum, defined_hash(wanted).sum);
    assert_int_equal(got.moment, defined_hash(wanted).moment);
}

static const char *new_path(void) {
    static char path[PATH_MAX];
    static int count;
    snprintf(path, sizeof path, "%s/digest%d", getenv("TMPDIR"), count++);
    return path;
}

static ws_io_log_event *latest_event(void) {
    static ws_io_log_event *latest;
    for (ws_io_log_event *event; (event = ws_io_log_take()); latest = event)
        free(latest);
    return latest;
}

static ws_infile *open_copy(void) {
    const char *path = new_path();
    assert_true(ws_write_file(path, contents, BYTES, &err));
    return ws_infile_open(path, &err);
}

/* Of every size, and often starting or ending on a chunk's edge or at the file's end. */
static void draw_range(uint64_t round, int64_t *from, int64_t *to) {
    *from = (int64_t)draw(round, 1, BYTES);
    if (draw(round, 2, 4) == 0) *from -= *from % 4096;
    *to = *from + 1 + (int64_t)draw(round, 3, 2ULL << draw(round, 4, 21));
    if (draw(round, 5, 4) == 0) *to += 4096 - *to % 4096;
    if (*to > BYTES) *to = BYTES;
}

static void hashes_exactly_the_chunks_that_reads_touch(void **state) {
    static const char *const isas[] = {"portable", "avx2", "avx512"};
    for (uint64_t trial = 0; trial < 30; trial++) {
        setenv("WHISTLER_ISA", isas[trial % 3], 1);
        ws_infile *file = open_copy();
        bool touched[NCHUNKS] = {0};
        int wrong = 0;
#pragma omp parallel for num_threads(1 + trial % 4) reduction(+ : wrong)
        for (uint64_t read = 0; read < 1 + 2 * trial; read++) {
            int64_t from, to;
            draw_range(100 * trial + read, &from, &to);
            uint8_t *bytes = malloc(to - from);
            ws_error own;
            wrong += !ws_infile_read(file, from, bytes, to - from, &own) ||
                     memcmp(bytes, contents + from, to - from) != 0;
            free(bytes);
            memset(touched + from / 4096, true, (to - 1) / 4096 - from / 4096 + 1);
        }
        assert_int_equal(wrong, 0);
        ws_digest *digest = latest_event()->input->digest;
        expect_hash(ws_digest_total(digest), touched);
        assert_true(ws_infile_hash(file, 0, BYTES, NULL, &err));
        expect_hash(ws_digest_total(digest), NULL);
        ws_infile_close(file);
    }
}

static void merges_other_processes_work_however_it_overlaps(void **state) {
    ws_infile *file = open_copy();
    for (uint64_t trial = 0; trial < 30; trial++) {
        ws_digest *total = ws_digest_new(BYTES), *workers[] = {ws_digest_new(BYTES), ws_digest_new(BYTES)};
        bool touched[NCHUNKS] = {0};
        for (uint64_t task = 0; task < 20; task++) {
            int64_t from, to;
            draw_range(100 * trial + task, &from, &to);
            memset(touched + from / 4096, true, (to - 1) / 4096 - from / 4096 + 1);
            assert_true(ws_infile_hash(file, from, to, workers[task % 2], &err));
            for (ws_chunk_group group = {.index = -1}; ws_digest_next(workers[task % 2], true, &group);) {
                uint64_t lacking;
                assert_true(ws_digest_merge(total, &group, &lacking));
                for (; lacking; lacking &= lacking - 1) {
                    int64_t at = (group.index * 64 + __builtin_ctzll(lacking)) * 4096;
                    assert_true(ws_infile_hash(file, at, at + 1, total, &err));
                }
            }
            assert_false(ws_digest_next(workers[task % 2], true, &(ws_chunk_group){.index = -1}));
        }
        expect_hash(ws_digest_total(total), touched);
        ws_digest_free(total), ws_digest_free(workers[0]), ws_digest_free(workers[1]);
    }
    ws_infile_close(file);
}

static void hashes_an_output_written_in_any_order_and_written_over(void **state) {
    static const uint8_t zeros[BYTES];
    for (int64_t piece = 1000; piece < BYTES; piece *= 7) {
        ws_outfile *out = ws_outfile_open(new_path(), &err);
        int64_t from, to;
        draw_range(piece, &from, &to);
        assert_true(ws_outfile_write_at(out, from, zeros, to - from, &err));
#pragma omp parallel for num_threads(3)
        for (int64_t at = BYTES / piece * piece; at >= 0; at -= piece)
            ws_outfile_write_at(out, at, contents + at, BYTES - at < piece ? BYTES - at : piece,
                                &(ws_error){0});
        assert_true(ws_outfile_commit(out, &err));
        ws_outfile_close(out);
        assert_int_equal(latest_event()->bytes, BYTES);
        expect_hash(latest_event()->hash, NULL);
    }
}

int main(void) {
    for (uint64_t i = 0; i < BYTES; i++)
        contents[i] = draw(i, 0, 256);
    ws_io_log_switch(WS_IO_LOG_HASHING);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hashes_exactly_the_chunks_that_reads_touch),
        cmocka_unit_test(merges_other_processes_work_however_it_overlaps),
        cmocka_unit_test(hashes_an_output_written_in_any_order_and_written_over),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
