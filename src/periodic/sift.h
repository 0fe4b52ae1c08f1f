/* Sifting: from the lines of every DM and acceleration to one for each source, at its fundamental. */
#pragma once
#include "core/run.h"
#include "periodic/lines.h"

typedef struct {
    double span_s;
    double sweep_s;    /* across the band, per unit DM */
    bool accelerated;  /* accelerations were tried */
    double log_p;      /* the threshold for a line, without the power that brighter sources account for */
    size_t most;       /* sources */
    double highest_hz; /* that was searched */
} ws_sieve;

/* Keeps only the best of lines that nearly coincide. What is left in the end does not depend on when this was
 * called on the way. */
void ws_thin_lines(ws_lines *lines, double span_s);

/* Leaves the sources in `lines`, the most significant first, and says whether there were more than `most`.
 * In a storm of lines this is slow, so it shows progress and can be interrupted. */
bool ws_sift(ws_lines *lines, const ws_sieve *sieve, const ws_run *run, bool *too_many, ws_error *err);

/* The share of its period within which a line's pulse is placed. */
static inline double ws_line_sharpness(const ws_line *line) {
    return line->harmonics ? 0.5 / line->harmonics : line->duty;
}
