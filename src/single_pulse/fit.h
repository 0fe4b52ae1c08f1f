/* Measures the pulses in a cut-out: the Gaussian's time, width and DM, and perhaps the band, of highest S/N.
 */
#pragma once
#include "single_pulse/cutout.h"

typedef struct {
    const ws_sweep *sweep;
    double floor_snr;
    double min_dm, max_dm;
    bool fixed_dm, fit_band;
    int window;                   /* of the statistics, in samples */
    const ws_pulse_list *earlier; /* their tracks are left out, so that their wings are not measured again */
} ws_fit_options;

/* Appends every pulse above the floor near the cut-out's event. False if memory runs out. */
bool ws_fit_pulses(const ws_cutout *cutout, const ws_fit_options *options, ws_pulse_list *pulses);

/* Improves one pulse, whose own cut-out this is. */
bool ws_fit_again(const ws_cutout *cutout, const ws_fit_options *options, ws_pulse *pulse);
