/* The cold-plasma dispersion law. */
#pragma once

/* How long after `ref_mhz` a pulse reaches `freq_mhz`; `constant_dm` is the dispersion constant times the DM.
 */
static inline double ws_delay_s(double constant_dm, double freq_mhz, double ref_mhz) {
    return constant_dm * (1 / (freq_mhz * freq_mhz) - 1 / (ref_mhz * ref_mhz));
}
