#include "conformance_trials.h"

/* Each filter's weights. */
static const char *const shapes[WS_FILTERS] = {"1",
                                               "11",
                                               "111",
                                               "121",
                                               "1221",
                                               "1111",
                                               "111111",
                                               "112211",
                                               "11222211",
                                               "11111111",
                                               "111111111111",
                                               "111122221111",
                                               "1111222222221111",
                                               "1111111111111111"};

/* Where pulses start: about the edges of cells, half tiles and tiles. */
static const int places[] = {0, 15, 16, 250, 497, 511, 512, 1007, 1008, 1023, 2015, 3 * WS_SEARCH_STRIDE - 1};

enum { TRIALS = WS_FILTERS * COUNT(places) + 1, CELLS = TILES * WS_SEARCH_STRIDE / WS_PEAK_CELL };
static const int64_t LATE_TILE = (1LL << 32) / WS_SEARCH_STRIDE - 1;

static int planted_filter(int trial) {
    return trial % WS_FILTERS;
}

static int planted_bin(int trial) {
    return places[trial / WS_FILTERS % COUNT(places)];
}

static scene new_search(int64_t first_tile) {
    scene s = new_scene(TRIALS, 2, first_tile);
    for (int f = 0; f < WS_FILTERS; f++)
        for (const char *weight = shapes[f]; *weight; weight++)
            s.job.norm[f] += (float)((*weight - '0') * (*weight - '0'));
    /* Every other pulse lies across the end of one of its rings. */
    for (int trial = 0; trial < TRIALS; trial += 2) {
        ws_link *link = s.links[trial];
        link->lag = (int32_t)((s.first_bin + planted_bin(trial) + 1) % link->ring.length);
    }
    return s;
}

/* ---- The reference ---- */

/* The mean of the probe's history, which these scenes keep the same at every scale. */
static double variance_ratio_at(const scene *s, int trial, int bin) {
    const int probe = s->trials[trial].probe;
    const int64_t tile = s->job.first_tile + bin / WS_SEARCH_STRIDE;
    double sum = 0;
    int n = 0;
    for (; n < s->probes[probe].history && tile - n >= s->job.earliest_tile; n++)
        sum += noise_of(s, s->job.noise, tile - n, probe)->ratio[0];
    return sum / n;
}

/* Of one bin, from the channels that are live in the middle of its cell; infinite if they are too few. */
static double variance_at(const scene *s, int index, int bin) {
    const ws_trial *trial = s->trials + index;
    const int64_t middle = s->first_bin + bin - bin % WS_PEAK_CELL + WS_PEAK_CELL / 2;
    int live = 0;
    for (int band = trial->first_band; band < trial->first_band + trial->nbands; band++) {
        const int64_t there = middle + (int64_t)(trial->lead + trial->dm * s->job.band_delay[band]);
        live += s->live[(there << s->job.level >> s->job.cell_shift) % LIVE_CELLS][band];
    }
    if (live < s->job.band_least_live * trial->nbands) return INFINITY;
    return (double)live * s->job.channel_variance * variance_ratio_at(s, index, bin);
}

static void sum_trial(const scene *s, int trial, double *x) {
    for (int bin = 0; bin < BINS; bin++) {
        x[bin] = 0;
        for (const ws_link *link = s->links[trial]; link < s->links[trial] + s->trials[trial].nbands; link++)
            x[bin] += s->arena[ring_index(link->ring, s->first_bin + bin - link->lag)] - WS_BYTE_ZERO;
    }
}

static double filtered(const scene *s, const double *x, int f, double variance) {
    double sum = 0;
    for (int i = 0; shapes[f][i]; i++)
        sum += (shapes[f][i] - '0') * x[i];
    return s->job.norm[f] ? sum / sqrt(variance * s->job.norm[f]) : 0;
}

/* Gives each trial a pulse of its filter's shape and at least this S/N, unless that saturates. */
static void plant_pulses(scene *s, double snr) {
    for (int trial = 0; trial < TRIALS; trial++) {
        const int f = planted_filter(trial), bin = planted_bin(trial), nbands = s->trials[trial].nbands;
        const int height =
            (int)fmin(ceil(snr * sqrt(variance_at(s, trial, bin) / s->job.norm[f])), 159 * nbands);
        for (int i = 0; shapes[f][i]; i++)
            for (int band = 0; band < nbands; band++) {
                const int share = (height * (shapes[f][i] - '0') + band) / nbands;
                add_to_bin(s, trial, band, bin + i, share);
            }
    }
}

/* ---- Checks ---- */

typedef struct {
    ws_peak *items;
    uint32_t count;
} peaks;

static int by_trial_then_bin(const void *left, const void *right) {
    const ws_peak *a = left, *b = right;
    return a->trial != b->trial ? (a->trial > b->trial) - (a->trial < b->trial)
                                : (a->bin > b->bin) - (a->bin < b->bin);
}

static bool same_peak(const ws_peak *a, const ws_peak *b) {
    return !by_trial_then_bin(a, b) && a->pass == b->pass && a->filter == b->filter && a->snr == b->snr &&
           a->variance_ratio == b->variance_ratio;
}

static const char *describe(const scene *s, const peaks *found, uint32_t i, char text[static 128]) {
    if (i >= found->count) return "missing";
    const ws_peak *peak = found->items + i;
    snprintf(text, 128, "trial %d, bin %lld, filter %d, S/N %.9g, variance_ratio %.9g", peak->trial,
             (long long)(peak->bin - s->first_bin), peak->filter, peak->snr, peak->variance_ratio);
    return text;
}

/* The stored peaks, sorted; *counted includes those past the capacity. */
static peaks search_here(const scene *s, bool probed, uint32_t *counted) {
    const ws_search_job job = job_on_device(s);
    if (probed) run_in_parts(estimate_noise, &job);
    run_in_parts(search, &job);
    *counted = *(uint32_t *)from_device(job.npeaks, sizeof *job.npeaks);
    const peaks found = {from_device(job.peaks, job.capacity * sizeof(ws_peak)),
                         *counted < job.capacity ? *counted : job.capacity};
    qsort(found.items, found.count, sizeof(ws_peak), by_trial_then_bin);
    return found;
}

static peaks search_everywhere(const scene *s, bool probed) {
    peaks first = {0};
    FOR_EACH_BACK_END {
        uint32_t counted, i = 0;
        const peaks found = search_here(s, probed, &counted);
        char ours[128], theirs[128];
        if (!first.items) first = found;
        expect_near(counted, first.count, 0, "the number of peaks");
        while (i < found.count && i < first.count && same_peak(found.items + i, first.items + i))
            i++;
        if (i < found.count || i < first.count)
            fault("peak %u is %s; the portable CPU's is %s", i, describe(s, &found, i, ours),
                  describe(s, &first, i, theirs));
    }
    return first;
}

/* A cell yields its best filter if that reaches the floor, and nothing otherwise. `peak` may be NULL. */
static void check_cell(const scene *s, int trial, int cell, const double *x, const ws_peak *peak,
                       bool noisy) {
    const int start = cell * WS_PEAK_CELL;
    const double variance = variance_at(s, trial, start), variance_ratio = variance_ratio_at(s, trial, start);
    double best = 0;
    for (int f = 0; f < WS_FILTERS; f++)
        for (int bin = start; bin < start + WS_PEAK_CELL; bin++) {
            const double snr = filtered(s, x + bin, f, variance);
            if (snr > best) best = snr;
        }
    /* In noise, the median of 64 cells misplaces the baseline by 0.16 sigma of the widest filter. */
    const double tolerance = noisy ? 0.8 : 1e-5 * best;
    if (!peak) {
        if (best > s->job.floor_snr + tolerance)
            fault("trial %d, cell %d: S/N %g was missed", trial, cell, best);
        return;
    }
    const int bin = (int)(peak->bin - s->first_bin), f = peak->filter;
    assert_in_range(f, 0, WS_FILTERS - 1);
    const double own = filtered(s, x + bin, f, variance);
    expect_near(peak->snr * sqrt(peak->variance_ratio / variance_ratio), own, tolerance,
                "trial %d, bin %d, filter %d: S/N", trial, bin, f);
    /* A tile's own noise now and then seems high, which favours the other scales. */
    expect_near(own, best, noisy ? 0.15 * best : tolerance, "trial %d, bin %d, filter %d: true S/N", trial,
                bin, f);
    expect_near(peak->variance_ratio, variance_ratio, noisy ? 0.3 : 1e-5, "trial %d, bin %d: variance_ratio",
                trial, bin);
    expect_near(peak->pass, s->job.pass, 0, "trial %d, bin %d: pass", trial, bin);
    if (peak->snr < s->job.floor_snr)
        fault("trial %d, bin %d: S/N %g is under the floor", trial, bin, peak->snr);
}

static peaks check_search(const scene *s, bool noisy) {
    const peaks found = search_everywhere(s, noisy);
    uint32_t next = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        double x[BINS];
        sum_trial(s, trial, x);
        for (int cell = 0; cell < CELLS; cell++) {
            const ws_peak *peak = found.items + next;
            const bool here = next < found.count && peak->trial == trial && peak->bin >= s->first_bin &&
                              (peak->bin - s->first_bin) / WS_PEAK_CELL == cell;
            check_cell(s, trial, cell, x, here ? peak : NULL, noisy);
            next += here;
        }
    }
    char text[128];
    if (next < found.count) fault("a peak has no cell of its own: %s", describe(s, &found, next, text));
    return found;
}

/* Without noise, nothing matches a pulse as well as its own filter in its own place. */
static void expect_planted(const scene *s, const peaks *found) {
    for (int trial = 0; trial < TRIALS; trial++) {
        const ws_peak wanted = {.bin = s->first_bin + planted_bin(trial), .trial = trial};
        const ws_peak *peak = bsearch(&wanted, found->items, found->count, sizeof wanted, by_trial_then_bin);
        if (isinf(variance_at(s, trial, planted_bin(trial)))) continue;
        expect_near(peak ? peak->filter : -1, planted_filter(trial), 0, "trial %d, bin %d: the filter", trial,
                    planted_bin(trial));
    }
}

static void check_faint_pulses(scene *s) {
    plant_pulses(s, s->job.floor_snr + 0.01);
    const peaks found = check_search(s, false);
    expect_planted(s, &found);
}

/* ---- Tests ---- */

static void finds_each_shape_just_over_the_floor(void **state) {
    const int64_t first_tiles[] = {0, LATE_TILE, 1LL << 30};
    for (int i = 0; i < COUNT(first_tiles); i++) {
        begin_case("faint pulses from tile %lld", (long long)first_tiles[i]);
        scene s = new_search(first_tiles[i]);
        check_faint_pulses(&s);
    }
    end_test();
}

static void finds_pulses_that_saturate(void **state) {
    begin_case("saturated pulses");
    scene s = new_search(5);
    plant_pulses(&s, 1000);
    assert_true(check_search(&s, false).count >= TRIALS);
    end_test();
}

static void finds_pulses_in_noise_and_nothing_in_noise_alone(void **state) {
    begin_case("noise, then pulses in it");
    scene s = new_search(LATE_TILE);
    for (int trial = 0; trial < TRIALS; trial++)
        add_noise(&s, trial, 1, 1);
    expect_near(search_everywhere(&s, true).count, 0, 0, "the number of peaks in noise");
    plant_pulses(&s, 14);
    assert_true(check_search(&s, true).count >= TRIALS);
    end_test();
}

static void leaves_out_filters_without_a_norm(void **state) {
    begin_case("every third filter left out");
    scene s = new_search(2);
    plant_pulses(&s, 9);
    for (int f = 0; f < WS_FILTERS; f += 3)
        s.job.norm[f] = 0;
    assert_true(check_search(&s, false).count >= TRIALS / 2);
    end_test();
}

static void scales_by_the_live_channels(void **state) {
    for (int level = 0; level <= 10; level += 5) {
        begin_case("channels that die, at level %d", level);
        scene s = new_search(level ? LATE_TILE : 7);
        s.job.level = level;
        s.job.cell_shift = level + 7;
        /* The last band, which some trials have alone, is left with too few. */
        for (int cell = 0; cell < LIVE_CELLS; cell++)
            for (int band = 0; band < WS_BANDS; band++)
                s.live[((s.first_bin >> 7) + cell) % LIVE_CELLS][band] =
                    cell < 5 ? 5 + band % 4 : 4 - band / 5;
        check_faint_pulses(&s);
    }
    end_test();
}

static void scales_by_the_probed_noise(void **state) {
    begin_case("probes with a history");
    scene s = new_search(12);
    s.job.earliest_tile = 11;
    s.probes[1].history = 3;
    for (int tile = 10; tile < 10 + NOISE_TILES; tile++)
        for (int probe = 0; probe < s.job.nprobes; probe++) {
            const float ratio = tile < 11 ? 100 : (float)(2 + (tile + probe) % 4);
            *noise_of(&s, s.job.noise, tile, probe) = (ws_noise){{ratio, ratio, ratio}};
        }
    check_faint_pulses(&s);
    end_test();
}

static void counts_peaks_past_the_capacity(void **state) {
    begin_case("room for 10 peaks");
    scene s = new_search(1);
    plant_pulses(&s, 12);
    const peaks all = search_everywhere(&s, false);
    assert_true(all.count >= TRIALS);
    s.job.capacity = 10;
    FOR_EACH_BACK_END {
        uint32_t counted;
        const peaks kept = search_here(&s, false, &counted);
        expect_near(counted, all.count, 0, "the number of peaks");
        for (uint32_t i = 0; i < kept.count; i++) {
            const ws_peak *known =
                bsearch(kept.items + i, all.items, all.count, sizeof *known, by_trial_then_bin);
            char text[128];
            if (!known || !same_peak(known, kept.items + i))
                fault("%s is not a peak", describe(&s, &kept, i, text));
        }
    }
    end_test();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_each_shape_just_over_the_floor),
        cmocka_unit_test(finds_pulses_that_saturate),
        cmocka_unit_test(finds_pulses_in_noise_and_nothing_in_noise_alone),
        cmocka_unit_test(leaves_out_filters_without_a_norm),
        cmocka_unit_test(scales_by_the_live_channels),
        cmocka_unit_test(scales_by_the_probed_noise),
        cmocka_unit_test(counts_peaks_past_the_capacity),
        cmocka_unit_test(the_gpu_took_part),
    };
    return cmocka_run_group_tests(tests, open_back_ends, close_back_ends);
}
