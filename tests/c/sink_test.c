#include "support.h"

#include <math.h>
#include <pthread.h>

#include "pipeline/sink.h"

enum { NCHAN = 64, NSAMP = 50000 };

/* Sample t of every channel is t, except that odd samples are absent. */
static bool read_ramp(ws_cursor *cursor, int64_t first, int64_t count, float *dst, ws_error *err) {
    for (int64_t t = first; t < first + count; t++)
        for (int c = 0; c < NCHAN; c++)
            *dst++ = t % 2 ? cursor->absent : (float)t;
    return true;
}

static ws_stream *new_ramp(bool serial) {
    static const ws_stage stages[] = {{.name = "ramp", .read = read_ramp},
                                      {.name = "ramp", .read = read_ramp, .serial = true}};
    static const double freqs_mhz[NCHAN];
    ws_error err;
    ws_stream *ramp = ws_stream_derive(&stages[serial], NULL, 0, &err);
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
    assert_true(ws_stream_read_all(ramp, &run, values, &err));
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

static void reads_a_serial_stream_in_order_until_interrupted(void **state) {
    watcher seen = {.owner = pthread_self(), .orderly = true};
    ws_run run = {.threads = 4, .memory = 1 << 20, .interrupted = &seen.stop};
    ws_stream *ramp = new_ramp(true);
    ws_error err;
    assert_false(ws_stream_visit(ramp, &run, "test", 0, watch_blocks, &seen, &err));
    assert_string_equal(err.message, "interrupted");
    assert_true(seen.orderly && seen.next > NSAMP / 2 && seen.next < NSAMP);
    ws_stream_release(ramp);
}

static void a_later_stage_cannot_change_the_absent_value_that_one_chose(void **state) {
    ws_error err;
    ws_run run = {.threads = 1};
    ws_stream *ramp = new_ramp(false), *means = ws_stream_downsample(ramp, 2, NCHAN, &err);
    ws_cursor *cursor = ws_cursor_open(means, &run, NAN, &err);
    ws_cursor_set_absent(cursor, 0);
    float mean;
    assert_true(ws_cursor_read(cursor, 5, 1, &mean, &err));
    assert_true(mean == 10);
    assert_false(ws_cursor_read(cursor, NSAMP / 2, 1, &mean, &err));
    ws_cursor_close(cursor);
    ws_stream_release(ramp);
    ws_stream_release(means);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reports_progress_on_the_calling_thread),
        cmocka_unit_test(reads_a_serial_stream_in_order_until_interrupted),
        cmocka_unit_test(a_later_stage_cannot_change_the_absent_value_that_one_chose),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
