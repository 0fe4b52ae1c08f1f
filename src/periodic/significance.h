/* False-alarm probabilities, in natural logs, since they reach far below what a double holds. */
#pragma once

/* That `count` normalised powers add up to `sum` or more: chi-squared with 2 `count` degrees of freedom
 * (Groth 1975, ApJS 29, 285). Then its inverse. */
double ws_log_powers_tail(int count, double sum);
double ws_powers_with_tail(int count, double log_p);

/* That a Gaussian variable is `sigma` or more above its mean. Then its inverse. */
double ws_log_gaussian_tail(double sigma);
double ws_sigma_with_tail(double log_p);

/* The Gaussian-equivalent significance of something that noise is expected to give that many times, and its
 * inverse. */
double ws_sigma_of_expected(double log_expected);
double ws_log_expected_at(double sigma);
