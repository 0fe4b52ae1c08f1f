#include "single_pulse/burst.h"

#include <math.h>

#include "bind/stream.h"

static void set_if_known(lua_State *L, const char *key, double value) {
    if (isfinite(value)) ws_set_number(L, key, value);
}

static void set_measure(lua_State *L, const char *key, const char *error_key, ws_measure measure) {
    set_if_known(L, key, measure.value);
    set_if_known(L, error_key, measure.error);
}

/* measure(stream, {ws_burst_guess's fields}) returns the measurements and the fitted curve */
static int measure(lua_State *L) {
    ws_stream *stream = ws_check_stream(L, 1);
    ws_burst_guess guess = {WS_GET(2, time_s, 0),
                            WS_GET(2, dm, 0),
                            WS_GET(2, width_s, 0),
                            WS_GET(2, freq_lo_mhz, -INFINITY),
                            WS_GET(2, freq_hi_mhz, INFINITY),
                            WS_GET(2, dispersion_constant, WS_DISPERSION_CONSTANT)};
    ws_burst burst;
    ws_error err;
    if (!ws_burst_measure(&burst, stream, &guess, ws_stream_run(L, stream), &err)) return ws_raise(L, &err);
    lua_newtable(L);
    set_measure(L, "time_s", "time_error_s", burst.time_s);
    set_measure(L, "dm", "dm_error", burst.dm);
    set_measure(L, "structure_dm", "structure_dm_error", burst.structure_dm);
    set_measure(L, "fwhm_s", "fwhm_error_s", burst.fwhm_s);
    set_measure(L, "scattering_s", "scattering_error_s", burst.scattering_s);
    set_measure(L, "fluence_jy_ms", "fluence_error_jy_ms", burst.fluence);
    set_if_known(L, "fwhm_limit_s", burst.fwhm_limit_s);
    set_if_known(L, "scattering_limit_s", burst.scattering_limit_s);
    ws_set_number(L, "scattering_freq_mhz", burst.centre_mhz);
    WS_SET(&burst, width_s);
    WS_SET(&burst, snr);
    WS_SET(&burst, freq_lo_mhz);
    WS_SET(&burst, freq_hi_mhz);
    WS_SET(&burst, misfit);
    lua_newtable(L);
    ws_set_number(L, "first_s", burst.curve_first_s);
    ws_set_number(L, "step_s", burst.curve_step_s);
    ws_set_numbers(L, "values", burst.curve, WS_BURST_CURVE_POINTS);
    return 2;
}

int ws_bind_burst(lua_State *L) {
    return WS_LIBRARY(L, {"measure", measure});
}
