/* Shortlisting a storm of lines: its limit, and stopping it. */
#include "support.h"

#include "periodic/shortlist.h"

#include <math.h>

enum { COUNT = 10 };

static const ws_scope SCOPE = {1000,         1e-4,         0.1,         100,          .ndms = 1,
                               .nlevels = 1, .naccels = 1, .njerks = 1, .searches = 1};

/* Unrelated tones within an octave, the later ones the stronger. */
static ws_lines make_lines(void) {
    ws_lines lines = {0};
    for (int i = 0; i < COUNT; i++) {
        const int thirds = 90 + 3 * i;
        const ws_line line = {.freq_hz = 10 + sqrt(2 + i),
                              .score = thirds / 3.0,
                              .log_p = -thirds / 3.0,
                              .harmonics = 1,
                              .powers = {(uint8_t)thirds}};
        assert_true(WS_APPEND(&lines, line));
    }
    return lines;
}

static void keeps_the_strongest_up_to_the_limit(void **state) {
    for (int most = COUNT - 1; most <= COUNT; most++) {
        ws_lines lines = make_lines();
        bool too_many;
        assert_true(ws_shortlist(&lines, &SCOPE, most, &(ws_run){0}, &too_many, &(ws_error){0}));
        assert_int_equal(too_many, most < COUNT);
        assert_int_equal(lines.count, most);
        for (int i = 0; i < most; i++)
            assert_true(lines.items[i].freq_hz == 10 + sqrt(2 + COUNT - 1 - i));
        free(lines.items);
    }
}

static void stops_when_interrupted(void **state) {
    ws_lines lines = make_lines();
    ws_error err;
    assert_false(ws_shortlist(&lines, &SCOPE, COUNT, &(ws_run){.interrupted = &(sig_atomic_t){SIGINT}},
                              &(bool){0}, &err));
    assert_string_equal(err.message, "interrupted");
    free(lines.items);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(keeps_the_strongest_up_to_the_limit),
                                       cmocka_unit_test(stops_when_interrupted)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
