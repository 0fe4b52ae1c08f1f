/* The cold-plasma dispersion law, and constants of physics. */
#pragma once

#define WS_LIGHT_M_S 299792458.0
#define WS_NEAREST_DM 2.3 /* below that of any known pulsar */
#define WS_FWHM_PER_SIGMA 2.3548200450309493

/* How long after `ref_mhz` a pulse reaches `freq_mhz`; `constant_dm` is the dispersion constant times the DM.
 */
static inline double ws_delay_s(double constant_dm, double freq_mhz, double ref_mhz) {
    return constant_dm * (1 / (freq_mhz * freq_mhz) - 1 / (ref_mhz * ref_mhz));
}

/* The square of the wavelength. Faraday rotation adds the RM times this to a position angle. */
static inline double ws_lambda2_m2(double freq_mhz) {
    return WS_LIGHT_M_S * WS_LIGHT_M_S * 1e-12 / (freq_mhz * freq_mhz);
}
