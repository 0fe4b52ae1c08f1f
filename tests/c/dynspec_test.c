/* Cut-outs and DM-time planes against plain loops. */
#include "support.h"

#include <math.h>
#include <string.h>

#include "backend/devices.h"
#include "core/robust.h"
#include "pipeline/stage.h"
#include "sinks/dm_time.h"

enum { NCHAN = 100, NSAMP = 3000 };
#define TSAMP_S 1e-3

static double freqs_mhz[NCHAN];
static struct {
    int64_t sample;
    double dm, height;
} spike;

static uint64_t scramble(uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
    x = (x ^ x >> 27) * 0x94d049bb133111ebU;
    return x ^ x >> 31;
}

static int64_t delay(double dm, int channel) {
    return llround(dm / 2.41e-4 * (pow(freqs_mhz[channel], -2) - pow(1500, -2)) / TSAMP_S);
}

/* Uniform noise of unit variance. One channel is masked, and there is a gap. */
static float sample(int64_t t, int c) {
    if (t < 0 || t >= NSAMP || c == 7 || (t >= 2500 && t < 2530)) return NAN;
    double noise = ((double)(scramble((uint64_t)(t * NCHAN + c + 1)) >> 11) / 0x1p53 - 0.5) * sqrt(12);
    return (float)(50 + noise + (t == spike.sample + delay(spike.dm, c) ? spike.height : 0));
}

static bool read_samples(ws_cursor *cursor, ws_block *block, ws_error *err) {
    float *dst = ws_block_floats(block).data;
    for (int64_t t = block->first; t < block->first + block->count; t++)
        for (int c = 0; c < NCHAN; c++)
            *dst++ = sample(t, c);
    return true;
}

static ws_stream *new_stream(bool ascending, bool heavy) {
    static const ws_stage stages[] = {{.name = "test", .read = read_samples},
                                      {.name = "test", .read = read_samples, .heavy = true}};
    ws_error err;
    for (int c = 0; c < NCHAN; c++)
        freqs_mhz[c] = 1500 - 3.0 * (ascending ? NCHAN - 1 - c : c);
    ws_stream *stream = ws_stream_derive(&stages[heavy], NULL, 0, &err);
    stream->header = (ws_header){.nchan = NCHAN,
                                 .nsamp = NSAMP,
                                 .tsamp_s = TSAMP_S,
                                 .freqs_mhz = freqs_mhz,
                                 .chan_width_mhz = 3,
                                 .ref_freq_mhz = 1500,
                                 .dm = NAN};
    return stream;
}

static float plain_mean(int64_t first, int64_t count, int channel) {
    double sum = 0, present = 0;
    for (int64_t t = first; t < first + count; t++)
        if (!isnan(sample(t, channel))) {
            sum += sample(t, channel);
            present++;
        }
    return 2 * present >= (double)count ? (float)(sum / present) : NAN;
}

static void cells_are_means_of_shifted_samples(void **state) {
    enum { COLUMNS = 37 };
    static float values[NCHAN][COLUMNS];
    for (uint64_t seed = 1; seed <= 60; seed++) {
        ws_stream *stream = new_stream(seed % 2, seed % 5 == 0);
        int64_t bin = 1 + (int64_t)(scramble(seed) % (seed % 3 ? 9 : 300)), shifts[NCHAN];
        ws_dynspec_request request = {(int64_t)(scramble(seed + 100) % 4000) - 1000, bin,
                                      seed % 4 ? bin : (bin + 2) / 3, .columns = COLUMNS};
        int64_t unit = request.take < bin ? bin : 1;
        for (int c = 0; c < NCHAN; c++) {
            shifts[c] = delay((double)(scramble(seed + 200) % 900) - 100, c) / unit * unit;
            for (int i = 0; i < COLUMNS; i++)
                values[c][i] = NAN;
        }
        ws_dynspec cut = {NCHAN, COLUMNS, .step_s = 1, .values = values[0]};
        ws_error err;
        ws_cpu_device cpu = ws_cpu_here();
        const ws_run run = {&cpu.base, 1 + (int)(seed % 3), .memory = seed % 7 < 4 ? 100000 : 0};
        assert_true(ws_dynspec_fill(&cut, stream, &request, shifts, &run, &err));
        for (int c = 0; c < NCHAN; c++)
            for (int i = 0; i < COLUMNS; i++) {
                float wanted = plain_mean(request.first + shifts[c] + i * bin, request.take, c);
                assert_true(values[c][i] == wanted || (isnan(wanted) && isnan(values[c][i])));
            }
        ws_stream_release(stream);
    }
}

static void a_pooled_plane_keeps_a_one_sample_pulse(void **state) {
    enum { TRIALS = 1000, POOL = 50, PIXELS = NSAMP / POOL };
    static float plane[TRIALS][PIXELS];
    for (uint64_t seed = 1; seed <= 6; seed++) {
        ws_stream *stream = new_stream(seed % 2, false);
        spike.sample = POOL * (int64_t)(scramble(seed) % 30) + POOL / 2;
        spike.dm = (double)(scramble(seed + 50) % 9000) / 10;
        spike.height = 3; /* S/N 30 */
        ws_run run = {.threads = 2};
        ws_dynspec cut;
        ws_error err;
        assert_true(ws_dynspec_read(
            &cut, stream,
            &(ws_dynspec_request){0, 1, 1, NSAMP, .dispersion_constant = WS_DISPERSION_CONSTANT}, &run,
            &err));
        assert_true(ws_dm_time(&cut, &(ws_dm_time_request){0, 1, TRIALS, 0, NCHAN, 0, NSAMP, POOL, 1, 4},
                               &run, plane[0], &err));
        int best = 0;
        float elsewhere = 0;
        for (int i = 0; i < TRIALS * PIXELS; i++) {
            float snr = plane[i / PIXELS][i % PIXELS];
            if (snr > plane[best / PIXELS][best % PIXELS]) best = i;
            if (i % PIXELS > 52 && snr > elsewhere) elsewhere = snr; /* where sweeps run off the end */
        }
        assert_int_equal(best % PIXELS, spike.sample / POOL);
        assert_in_range(best / PIXELS, fmax(spike.dm - 2, 0), spike.dm + 3);
        assert_in_range(plane[best / PIXELS][best % PIXELS], 18,
                        33); /* two roundings spread it over two columns */
        assert_in_range(elsewhere, 3, 5);
        ws_dynspec_free(&cut);
        ws_stream_release(stream);
    }
}

static void moments_ignore_interference_and_cope_with_few_levels(void **state) {
    enum { COUNT = 4000 };
    float values[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = i % 1000 < 150 ? 1e6F : sample(i % 2000, i / 2000);
    ws_robust found = ws_robust_moments(values, COUNT);
    assert_float_equal(found.mean, 50, 0.1);
    assert_float_equal(found.sigma, 1, 0.05);
    for (int i = 0; i < COUNT; i++)
        values[i] = i % 10 == 3;
    assert_float_equal(ws_robust_moments(values, COUNT).sigma, 0.3, 0.01);
    for (int i = 0; i < COUNT; i++)
        values[i] = i % 2 ? NAN : 5;
    found = ws_robust_moments(values, COUNT);
    assert_true(found.mean == 5 && found.sigma == 0 && found.count == COUNT / 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cells_are_means_of_shifted_samples),
        cmocka_unit_test(a_pooled_plane_keeps_a_one_sample_pulse),
        cmocka_unit_test(moments_ignore_interference_and_cope_with_few_levels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
