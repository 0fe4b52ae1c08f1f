/* Fitting a cut-out that holds more than its own pulse. */
#include "support.h"

#include "core/physics.h"
#include "single_pulse/fit.h"

#include <math.h>

enum { NCHAN = 64, TIME = 2000, DM = 2270, FWHM = 24, SNR = 38 };

static void add_pulse(ws_cutout *cutout, const ws_sweep *sweep, double time, double dm, double fwhm,
                      double snr) {
    const double sigma = fwhm / WS_FWHM_PER_SIGMA, height = snr / sqrt(NCHAN * sigma * sqrt(M_PI));
    for (int sub = 0; sub < sweep->nsub; sub++)
        for (int bin = 0; bin < cutout->nbins; bin++) {
            const double late =
                cutout->start + (bin + 0.5) * cutout->bin - time - (dm - DM) * sweep->sub[sub].mean;
            cutout->sums[sub * cutout->nbins + bin] +=
                llrint(WS_FIXED_ONE * cutout->bin * height * exp(-pow(late / sigma, 2) / 2));
            cutout->counts[sub * cutout->nbins + bin] = (int)cutout->bin;
        }
}

static void finds_its_pulse_though_a_brighter_one_leans_into_its_edge(void **state) {
    double freqs_mhz[NCHAN];
    for (int c = 0; c < NCHAN; c++)
        freqs_mhz[c] = 1500 - 300.0 * c / (NCHAN - 1);
    const ws_header header = {.nchan = NCHAN, .tsamp_s = 1e-3, .freqs_mhz = freqs_mhz, .ref_freq_mhz = 1500};
    ws_sweep sweep;
    assert_true(ws_sweep_make(&sweep, &header, WS_DISPERSION_CONSTANT));
    const ws_fit_options options = {&sweep,           WS_FLOOR_SNR,   0,   3000, 100,
                                    .fit_band = true, .window = 2048, 2048};
    ws_cutout cutout = ws_cutout_for(&(ws_event){TIME, DM, FWHM, SNR, 1.5f, .end_sub = NCHAN});
    /* The brighter is earlier at every frequency, so the two never cross. */
    for (int dm = 1100; dm < DM; dm += 200)
        for (int early = 260; early < 900; early += 90) {
            void *memory = calloc(1, ws_cutout_bytes(&cutout, sweep.nsub));
            ws_cutout_place(&cutout, sweep.nsub, memory);
            add_pulse(&cutout, &sweep, TIME, DM, FWHM, SNR);
            add_pulse(&cutout, &sweep, TIME - early, dm, 35, 600);
            ws_pulse_list pulses = {0};
            assert_true(ws_fit_pulses(&cutout, &options, &(ws_neighbours){0}, 0, &pulses));
            int found = 0;
            for (const ws_pulse *pulse = pulses.items; pulse < WS_END(&pulses); pulse++)
                found += fabs(pulse->event.time - TIME) < FWHM && fabs(pulse->event.dm - DM) < FWHM;
            assert_int_equal(found, 1);
            free(pulses.items);
            free(memory);
        }
    free(sweep.channel);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_its_pulse_though_a_brighter_one_leans_into_its_edge)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
