#include "periodic/significance.h"

#include <math.h>

double ws_log_powers_tail(int count, double sum) {
    double term = 1, total = 1;
    for (int k = 1; k < count; k++)
        term *= sum / k, total += term;
    return log(total) - sum;
}

double ws_log_gaussian_tail(double sigma) {
    if (sigma < 0) return log1p(-erfc(-sigma / M_SQRT2) / 2);
    if (sigma < 30) return log(erfc(sigma / M_SQRT2) / 2);
    return log1p(-1 / (sigma * sigma)) - sigma * sigma / 2 - log(sigma * sqrt(2 * M_PI));
}

/* By bisection. A count of 0 means the Gaussian. */
static double with_tail(int count, double log_p, double low, double high) {
    for (int i = 0; i < 60; i++) {
        const double middle = (low + high) / 2;
        if ((count ? ws_log_powers_tail(count, middle) : ws_log_gaussian_tail(middle)) > log_p)
            low = middle;
        else
            high = middle;
    }
    return high;
}

double ws_powers_with_tail(int count, double log_p) {
    return with_tail(count, log_p, 0, 4 * (count - log_p));
}

double ws_sigma_with_tail(double log_p) {
    return with_tail(0, log_p, -38, 1 + sqrt(-2 * log_p));
}

double ws_sigma_of_expected(double log_expected) {
    if (log_expected > 0) return -ws_sigma_with_tail(-exp(log_expected));
    return ws_sigma_with_tail(log_expected < -30 ? log_expected : log(-expm1(-exp(log_expected))));
}

double ws_log_expected_at(double sigma) {
    return sigma > 7 ? ws_log_gaussian_tail(sigma) : log(-ws_log_gaussian_tail(-sigma));
}
