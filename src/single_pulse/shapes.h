/* Beyond a flat Gaussian: a pulse's spectrum and scattering tail, and the shapes that interference takes. */
#pragma once
#include "single_pulse/profile.h"

typedef struct {
    const ws_sweep *sweep;
    double least_snr; /* of a pulse that is kept */
    double min_dm, max_dm, max_width;
    double coherent_dm;
    double skewness; /* of one sample's noise */
    bool fixed_dm, fit_band;
    int window;       /* of the statistics, in samples */
    int usual_window; /* the same, unless a live search has shortened that */
} ws_fit_options;

/* Sets the pulse's spectrum, and its evidence but for the verdict. The profile is at `fit`, which is its
 * event. */
void ws_study_shapes(const ws_profile *profile, const ws_fit_options *options, ws_template fit,
                     ws_pulse *pulse);

/* That a DM gives one of a sub-band's channels, in samples. */
double ws_smearing(const ws_fit_options *options, int sub, double dm);
