/* What is known about an observation, or about a stream made from one. */
#pragma once
#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#define WS_DISPERSION_CONSTANT (1 / 2.41e-4) /* s MHz^2 per pc cm^-3 */
#define WS_MAX_CHANNELS (1 << 20)
#define WS_MAX_SAMPLES ((int64_t)1 << 42)

/* For voltages, the value is the number of codes in a recorded sample. */
typedef enum { WS_INTENSITIES, WS_REAL_VOLTAGES, WS_COMPLEX_VOLTAGES } ws_sampling;

typedef struct {
    double lo_mhz, hi_mhz; /* its edges */
    double step_mhz;       /* a channel's width */
} ws_band;

/* What detected products are. A and B are the receptors X and Y, or L and R. */
typedef struct {
    bool stokes;     /* I, Q, U and V; otherwise AA, BB, and the two parts of conj(A) B */
    bool circular;   /* the receptors */
    bool swapped;    /* A is Y or R */
    bool conjugated; /* the back end gives A conj(B) */
    bool celestial;  /* the feed keeps its angle on the sky, so there is no parallactic angle */
    /* For :calibrate. Angles run from north through east. */
    double orientation_deg; /* of the receptors in the feed: PSRFITS's FD_SANG, less its nominal value */
    double feed_angle_deg;  /* of the feed, from the zenith or, if `celestial`, from north: FA_REQ */
    double diode_phase_deg; /* of conj(A) B: FD_XYPH */
} ws_polarisation;

/* The angle of a wave that gives A and B the same signal (van Straten et al. 2010, PASA 27, 104). */
static inline double ws_nominal_symmetry_deg(const ws_polarisation *pol) {
    return pol->circular ? 0 : 45;
}

typedef struct {
    ws_sampling sampling;
    int nchan;
    int npol;  /* products in the file, or polarisations of voltages */
    int nbits; /* in the file; 32 once a stage has computed new values */
    int64_t nsamp;
    double tsamp_s;
    int64_t mjd_day; /* this and mjd_s: the start of the observation's first sample, whatever was sliced */
    double mjd_s;
    double start_s;          /* from that moment to the start of this stream's first sample */
    const double *freqs_mhz; /* channel centres in stored order; owned by the source or stream */
    const uint8_t *masked;   /* [channel]: non-zero if it is absent throughout; may be NULL. Owned likewise */
    double chan_width_mhz;   /* positive */
    double ref_freq_mhz;     /* times refer to this: the observation's highest channel centre */
    double coherent_dm;      /* channels are dedispersed within themselves at this DM; usually 0 */
    double dm;               /* a time series' own DM; NAN for anything else */
    ws_band summed;          /* the channels that were added to make a time series or trials; else all 0 */
    bool barycentric;        /* the samples' times are those at the solar system's barycentre */
    double ra_deg, dec_deg;  /* J2000; NAN if unknown */
    int beam;                /* -1 if unknown */
    char source[96];
    char telescope[32];
    /* Voltages only; owned like freqs_mhz. For each channel, 1 if sky frequency rises with the signal's own
     * and -1 if it falls. The signal's 0 Hz is the channel's centre if complex, and if real the edge at
     * centre - sideband * chan_width_mhz / 2. */
    const int8_t *sidebands;
    ws_polarisation pol;
    bool all_stokes; /* asked for, by :stokes or :detect: a time is [I, Q, U, V][channel] */
} ws_header;

/* Of voltages, which are [polarisation][channel][re, im]. */
static inline int64_t ws_floats_per_time(const ws_header *header) {
    return (int64_t)2 * header->npol * header->nchan;
}

static inline ws_band ws_header_band(const ws_header *header) {
    if (header->summed.step_mhz > 0) return header->summed;
    const double first = header->freqs_mhz[0], last = header->freqs_mhz[header->nchan - 1];
    const double step = header->chan_width_mhz;
    return (ws_band){(first < last ? first : last) - step / 2, (first < last ? last : first) + step / 2,
                     step};
}

/* Of the noise in one sample. Detected power is gamma-distributed, with a shape of the number of independent
 * values that were averaged: here, those of two polarisations. */
static inline double ws_noise_skewness(const ws_header *header) {
    const ws_band band = ws_header_band(header);
    const double mhz = header->summed.step_mhz > 0 ? band.hi_mhz - band.lo_mhz : band.step_mhz;
    return 2 / sqrt(fmax(2 * mhz * 1e6 * header->tsamp_s, 2));
}
