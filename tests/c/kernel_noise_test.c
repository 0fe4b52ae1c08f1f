#include "conformance_trials.h"

/* Noise is measured between neighbouring blocks, so noise that is held for longer adds nothing to a scale. */
typedef struct {
    const char *name;
    double sigma;
    int held; /* bins for which a second noise, of unit sigma, keeps its value; 0 for none */
    int live;
    double ratio[WS_NOISE_SCALES];
} noise_kind;

static void check_probe(const noise_kind *kind, int64_t first_tile) {
    static const int rows[] = {WS_PROBE_ROWS, 9, 1};
    static const double one_row_error[] = {0.08, 0.18, 0.32};
    begin_case("probe of %s from tile %lld", kind->name, (long long)first_tile);
    scene s = new_scene(COUNT(rows) * WS_PROBE_ROWS, COUNT(rows), first_tile);
    /* Trials that no probe samples stay flat. */
    for (int i = 0; i < COUNT(rows); i++) {
        s.probes[i].nrows = rows[i];
        for (int row = 0; row < rows[i]; row++) {
            add_noise(&s, i + row * COUNT(rows), kind->sigma, 1);
            if (kind->held) add_noise(&s, i + row * COUNT(rows), 1, kind->held);
        }
    }
    for (int cell = 0; cell < LIVE_CELLS; cell++)
        for (int band = 0; band < WS_BANDS; band++)
            s.live[cell][band] = kind->live;
    memset(s.job.noise, 0, sizeof(ws_noise) * NOISE_TILES * COUNT(rows));
    ws_noise *noise = NULL;
    FOR_EACH_BACK_END {
        const ws_search_job job = job_on_device(&s);
        run_in_parts(estimate_noise, &job);
        same_bits(&noise, job.noise, NOISE_TILES, COUNT(rows));
    }
    for (int tile = 0; tile < NOISE_TILES; tile++)
        for (int i = 0; i < COUNT(rows); i++)
            for (int scale = 0; scale < WS_NOISE_SCALES; scale++) {
                /* Five errors, because a median of squares has a long upper tail. */
                const double expected = tile < TILES ? kind->ratio[scale] : 0,
                             error = kind->live ? 5 * one_row_error[scale] / sqrt(rows[i]) : 0;
                expect_near(noise_of(&s, noise, first_tile + tile, i)->ratio[scale], expected,
                            expected * error, "tile %d, probe %d, scale %d", tile, i, scale);
            }
}

static void measures_noise_of_known_colour(void **state) {
    static const noise_kind kinds[] = {
        {"white noise", 1, 0, BAND_CHANNELS, {1, 1, 1}},
        {"loud noise", 2, 0, BAND_CHANNELS, {4, 4, 4}},
        {"noise held for 4 bins", 1, 4, BAND_CHANNELS, {1, 5, 5}},
        {"noise held for 16 bins", 1, 16, BAND_CHANNELS, {1, 1, 17}},
        {"half the channels", 1, 0, BAND_CHANNELS / 2, {2, 2, 2}},
        {"no channels", 2, 0, 0, {1, 1, 1}},
    };
    for (int i = 0; i < COUNT(kinds); i++)
        check_probe(kinds + i, i % 2 ? (1LL << 32) / WS_SEARCH_STRIDE - 1 : 3 * i);
    end_test();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(measures_noise_of_known_colour),
        cmocka_unit_test(the_gpu_took_part),
    };
    return cmocka_run_group_tests(tests, open_back_ends, close_back_ends);
}
