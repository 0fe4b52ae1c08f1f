/* Items made ahead by a crew of threads. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdio.h>
#include <unistd.h>

#include "core/conveyor.h"

#include <cmocka.h>

enum { FIRST = 30, END = 130, NONE = -1, MOST_THREADS = 8 };

/* Threads note what they find wrong, for only the test's own may assert. */
typedef struct {
    ws_conveyor conveyor;
    int64_t bad_piece, bad_finish;
    atomic_int pieces[END], finishes[END], on_thread[MOST_THREADS], at_bench[MOST_THREADS];
    atomic_int released, faults;
} shop;

static int count_pieces(void *user, int64_t item) {
    return 1 + (int)(item * 7 % 5);
}

static void occupy(shop *s, atomic_int *place, int64_t variety) {
    s->faults += ++*place != 1;
    usleep((unsigned)(variety * 37 % 4 * 40));
    --*place;
}

static bool make_piece(void *user, int thread, int64_t item, int piece, ws_error *err) {
    shop *s = user;
    s->faults += item >= s->released + s->conveyor.depth;
    occupy(s, s->on_thread + thread, item + piece);
    s->pieces[item] += 1 << piece;
    return item != s->bad_piece || piece > 0 || ws_fail(err, "item %d", (int)item);
}

static bool is_made(const shop *s, int64_t item) {
    return s->pieces[item] == (1 << count_pieces(NULL, item)) - 1;
}

static bool finish(void *user, int bench, int64_t item, ws_error *err) {
    shop *s = user;
    s->faults += bench >= s->conveyor.benches || !is_made(s, item) || item == s->bad_piece;
    occupy(s, s->at_bench + bench, item);
    s->finishes[item]++;
    return item != s->bad_finish || ws_fail(err, "item %d", (int)item);
}

static void start(shop *s, int threads, int benches, int depth) {
    s->released = FIRST;
    s->conveyor = (ws_conveyor){s, count_pieces, make_piece, finish, threads, benches, .depth = depth};
    ws_conveyor_start(&s->conveyor, FIRST, END);
    assert_true(s->conveyor.running);
}

/* Returns the first item that did not come. */
static int take_all(shop *s, ws_error *err) {
    int item = FIRST;
    for (; item < END && ws_conveyor_await(&s->conveyor, item, err); item++) {
        s->faults += !is_made(s, item) || s->finishes[item] != (s->conveyor.benches > 0);
        s->released = item + 1;
        ws_conveyor_release(&s->conveyor, item + 1);
    }
    ws_conveyor_await_idle(&s->conveyor);
    ws_conveyor_stop(&s->conveyor);
    assert_int_equal(s->faults, 0);
    return item;
}

static void every_item_comes_whole_and_no_place_is_shared(void **state) {
    for (int threads = 1; threads <= MOST_THREADS; threads *= 2)
        for (int benches = 0; benches <= 3; benches++)
            for (int depth = 1; depth <= WS_CONVEYOR_DEPTH; depth *= 5) {
                shop s = {.bad_piece = NONE, .bad_finish = NONE};
                ws_error err;
                start(&s, threads, benches, depth);
                assert_int_equal(take_all(&s, &err), END);
            }
}

static void items_come_up_to_the_earliest_that_fails(void **state) {
    for (int apart = -3; apart <= 3; apart++) {
        shop s = {.bad_piece = 50, .bad_finish = 50 + apart};
        const int earliest = apart < 0 ? 50 + apart : 50;
        char expected[16];
        ws_error err;
        snprintf(expected, sizeof expected, "item %d", earliest);
        start(&s, MOST_THREADS, 3, 8);
        assert_int_equal(take_all(&s, &err), earliest);
        assert_string_equal(err.message, expected);
    }
}

static void an_idle_crew_has_done_all_that_it_may(void **state) {
    shop s = {.bad_piece = NONE, .bad_finish = NONE};
    start(&s, 4, 2, 6);
    ws_conveyor_await_idle(&s.conveyor);
    int finished = 0;
    for (int item = 0; item < END; item++)
        finished += s.finishes[item];
    ws_conveyor_stop(&s.conveyor);
    assert_int_equal(finished, 6);
    assert_int_equal(s.pieces[FIRST + 6], 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_item_comes_whole_and_no_place_is_shared),
        cmocka_unit_test(items_come_up_to_the_earliest_that_fails),
        cmocka_unit_test(an_idle_crew_has_done_all_that_it_may),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
