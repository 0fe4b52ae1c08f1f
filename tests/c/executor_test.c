#include "support.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>

#include "backend/devices.h"
#include "pipeline/prefetch.h"
#include "rfi/normalise.h"
#include "stages/downsample.h"

enum { NCHAN = 64, NSAMP = 50000 };

static int64_t unreadable = NSAMP;

/* Sample t of every channel is t, except that odd samples are absent. */
static bool read_ramp(ws_cursor *cursor, ws_block *block, ws_error *err) {
    float *dst = ws_block_floats(block).data;
    for (int64_t t = block->first; t < block->first + block->count; t++)
        for (int c = 0; c < NCHAN; c++)
            *dst++ = t % 2 ? NAN : (float)t;
    return block->first + block->count <= unreadable || ws_fail(err, "unreadable");
}

static ws_stream *new_ramp(bool heavy) {
    static const ws_stage stages[] = {{.name = "ramp", .read = read_ramp},
                                      {.name = "ramp", .read = read_ramp, .heavy = true}};
    static const double freqs_mhz[NCHAN];
    ws_error err;
    ws_stream *ramp = ws_stream_derive(&stages[heavy], NULL, 0, &err);
    ramp->header =
        (ws_header){.nchan = NCHAN, .nsamp = NSAMP, .tsamp_s = 1, .nbits = 32, .freqs_mhz = freqs_mhz};
    return ramp;
}

typedef struct {
    pthread_t owner;
    double done_s;
    int64_t next;
    bool orderly;
    volatile sig_atomic_t stop;
} watcher;

static void watch_progress(void *user, const char *task, double done_s, double total_s) {
    watcher *seen = user;
    seen->orderly &= pthread_equal(pthread_self(), seen->owner) && done_s >= seen->done_s && total_s == NSAMP;
    seen->done_s = done_s;
}

static void reports_progress_on_the_calling_thread(void **state) {
    static float values[NSAMP * NCHAN];
    watcher seen = {.owner = pthread_self(), .orderly = true};
    ws_run run = {.threads = 4, .progress = watch_progress, .user = &seen};
    ws_stream *ramp = new_ramp(false);
    ws_error err;
    assert_true(
        ws_stream_visit(ramp, &(ws_request){.task = "read"}, &run, &(ws_sink){.whole = values}, &err));
    assert_true(seen.orderly && seen.done_s == NSAMP);
    for (int t = 0; t < NSAMP; t++)
        assert_true(values[t * NCHAN + 5] == (t % 2 ? 0 : t));
    ws_stream_release(ramp);
}

static bool watch_blocks(void *user, int64_t first, int64_t count, float *block, ws_error *err) {
    watcher *seen = user;
    seen->orderly &= pthread_equal(pthread_self(), seen->owner) && first == seen->next &&
                     count * NCHAN * sizeof *block <= 1 << 20;
    seen->next = first + count;
    seen->stop = seen->next > NSAMP / 2;
    return true;
}

static void reads_in_order_until_interrupted(void **state) {
    watcher seen = {.owner = pthread_self(), .orderly = true};
    ws_cpu_device cpu = ws_cpu_here();
    ws_run run = {&cpu.base, .threads = 4, .memory = 1 << 20, .interrupted = &seen.stop};
    ws_stream *ramp = new_ramp(true);
    ws_error err;
    assert_false(ws_stream_visit(ramp, &(ws_request){.task = "test"}, &run,
                                 &(ws_sink){watch_blocks, &seen, .in_order = true}, &err));
    assert_string_equal(err.message, "interrupted");
    assert_true(seen.orderly && seen.next > NSAMP / 2 && seen.next < NSAMP);
    ws_stream_release(ramp);
}

static void stages_see_absent_samples_whatever_the_sink_asks_for(void **state) {
    static float values[NSAMP / 2];
    ws_error err;
    ws_stream *ramp = new_ramp(false), *means = ws_stream_downsample(ramp, 2, NCHAN, false, &err);
    assert_true(ws_stream_visit(means, &(ws_request){.task = "read"}, &(ws_run){.threads = 3},
                                &(ws_sink){.whole = values}, &err));
    for (int t = 0; t < NSAMP / 2; t++)
        assert_true(values[t] == 2 * t);
    ws_stream_release(ramp);
    ws_stream_release(means);
}

/* Windows stay whole until they are released, and those before a failure are still given. */
static void prefetches_windows_in_order_up_to_a_failure(void **state) {
    enum { WINDOW = 2048, FAILING = 17 };
    ws_error err;
    ws_cpu_device cpu = ws_cpu_here();
    ws_stream *ramp = new_ramp(false), *weighted = ws_stream_weighted(ramp, &err);
    unreadable = FAILING * WINDOW + 5;
    for (int size = 1; size <= 5; size++) {
        const ws_run run = {&cpu.base, .threads = 1 + size % 3};
        ws_prefetch *ring = ws_prefetch_plan(weighted, &(ws_request){.task = "test"}, &run, &err);
        ws_arena sizes = {0};
        ws_prefetch_lay_out(ring, size, &sizes);
        void *memory = aligned_alloc(256, sizes.used);
        ws_prefetch_lay_out(ring, size, &(ws_arena){memory, 0});
        assert_true(ws_prefetch_start(ring, 2, 20, &err));
        ws_plane windows[FAILING + 1];
        for (int k = 2; k < FAILING; k++) {
            ws_weights *weights = ws_prefetch_take(ring, k, windows + k, &err);
            assert_int_equal(weights->span.origin, k * WINDOW);
            ws_weights_free(weights);
            ws_prefetch_pause(ring);
            for (int held = WS_MAX(k - size + 1, 2); held <= k; held++)
                assert_true(*(const float *)windows[held].window.raw.bytes == held * WINDOW);
            ws_prefetch_release(ring, WS_MAX(k - size + 2, 2));
        }
        assert_null(ws_prefetch_take(ring, FAILING, windows, &err));
        assert_string_equal(err.message, "unreadable");
        ws_prefetch_close(ring);
        free(memory);
    }
    unreadable = NSAMP;
    ws_stream_release(ramp);
    ws_stream_release(weighted);
}

static bool count_piece(void *counts, int thread, int64_t piece, ws_error *err) {
    ((_Atomic int *)counts)[piece]++;
    return piece < 90 || ws_fail(err, "piece");
}

static void a_pool_serves_several_callers_at_once(void **state) {
    for (int threads = 0; threads < 5; threads += 2) {
        ws_pool *pool = ws_pool_open(threads);
        int wrong = 0;
#pragma omp parallel for num_threads(4) reduction(+ : wrong)
        for (int count = 0; count < 100; count++) {
            _Atomic int counts[100] = {0};
            ws_error err;
            wrong += ws_pool_run(pool, count, count_piece, counts, &err) != (count <= 90);
            for (int piece = 0; count <= 90 && piece < 100; piece++)
                wrong += counts[piece] != (piece < count);
        }
        assert_int_equal(wrong, 0);
        ws_pool_close(pool);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reports_progress_on_the_calling_thread),
        cmocka_unit_test(reads_in_order_until_interrupted),
        cmocka_unit_test(stages_see_absent_samples_whatever_the_sink_asks_for),
        cmocka_unit_test(prefetches_windows_in_order_up_to_a_failure),
        cmocka_unit_test(a_pool_serves_several_callers_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
