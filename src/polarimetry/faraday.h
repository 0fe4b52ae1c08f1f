/* Rotation measures: a search by RM synthesis (Brentjens & de Bruyn 2005, A&A 441, 1217), and a fit to Q and
 * U. */
#pragma once
#include <complex.h>

#include "core/error.h"

/* A pulse's linear polarisation, in parts that each have a position angle and an amplitude of their own. */
typedef struct {
    int nchan, nparts;
    const double *lambda2_m2; /* [channel] */
    const double *weights;    /* [channel]: the amplitude that is expected */
    const double complex *qu; /* [part][channel]: Q + iU */
    const double *variances;  /* [part]: of Q, and of U, in any channel */
    const double *baselines;  /* [part]: the sigma, within that, of an error that all parts share */
} ws_faraday;

/* The weighted sum of one part over the band, turned to infinite frequency. */
double complex ws_faraday_sum(const ws_faraday *data, int part, double rm);

/* S/N squared, summed over the parts. */
double ws_faraday_power(const ws_faraday *data, double rm);

/* The FWHM of a source's response in RM. */
double ws_faraday_width(const ws_faraday *data);

/* Roughly the RM of most power within `reach` of 0. */
bool ws_faraday_search(const ws_faraday *data, double reach, double *rm, ws_error *err);

/* The logarithm of how often noise gives that power: within `reach` of 0, or at one RM if that is 0. */
double ws_faraday_log_chance(const ws_faraday *data, double power, double reach);

typedef struct {
    double rm, error;
    double pivot_m2; /* the wavelength squared at which errors in the angle and the RM are independent */
} ws_faraday_fit;

/* Least squares, from an RM within half a width. */
ws_faraday_fit ws_faraday_refine(const ws_faraday *data, double rm);

/* By how much the residuals across the fitted angles exceed the noise, as a factor in sigma; 1 unless they
 * clearly do. */
double ws_faraday_misfit(const ws_faraday *data, double rm);
