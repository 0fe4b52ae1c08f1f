#include "rfi/steps.h"

#include <stdbool.h>
#include <string.h>

#include "common/shared.h"

#define STEP_SIGMA 5.f
#define STEP_LEAD 2.f /* in chi-squared, over a slow ramp */
#define SLACK 10.f    /* in chi-squared, that a quick one may gain by chance */
#define SIDE 3        /* blocks in each median beside a step */
#define PAD (2 * SIDE)

/* How badly a ramp of that length about `at` fits values [first, end). Spikes count for little, and the two
 * values that the step may lie within for nothing. */
static float misfit(const float *x, int first, int end, int step, int at, int ramp, float before,
                    float after) {
    float total = 0;
    for (int i = first; i < end; i++) {
        const float share = WS_CLAMP(0.5f + ((float)(i - at) + 0.5f) / (float)ramp, 0, 1);
        const float off = fabsf(x[i] - before - share * (after - before));
        total += i == step || i == step - 1 ? 0 : off < 2 ? off * off : 4 * off - 4;
    }
    return total;
}

/* Where the level changes, near a block; or 0 if it does so gradually, as on the flank of a wide pulse. */
static int place_step(const float *x, int count, int block, int length, float before, float after) {
    const int first = WS_MAX(block - SIDE, 0) * length, end = WS_MIN((block + SIDE + 1) * length, count);
    int at = first;
    float gain = 0, best = 0;
    for (int i = first; i < end; i++) {
        gain += fabsf(x[i] - after) - fabsf(x[i] - before);
        if (gain > best) best = gain, at = i + 1;
    }
    const float sharp = misfit(x, first, end, at, at, 1, before, after);
    for (int ramp = 4; ramp <= 3 * SIDE * length; ramp *= 2)
        for (int shift = -ramp / 2; shift <= ramp / 2; shift += (ramp + 3) / 4)
            if (misfit(x, first, end, at, at + shift, ramp, before, after) <
                sharp + (ramp < SIDE * length ? -SLACK : STEP_LEAD))
                return 0;
    return at < count ? at : 0;
}

/* Whether the level of the blocks beside a step holds further off, or else holds closely until another step.
 */
static bool stays(const float *beside, const float *further, float slack) {
    const float level = ws_median_of_3(beside);
    return fabsf(ws_median_of_3(further) - level) < slack ||
           fmaxf(fabsf(beside[0] - level), fmaxf(fabsf(beside[1] - level), fabsf(beside[2] - level))) <
               slack / 3;
}

/* Unless there is one within a block of it. */
static int insert(int *steps, int nsteps, int at, int length) {
    int place = 0;
    while (place < nsteps && steps[place] <= at - length)
        place++;
    if (place < nsteps && steps[place] < at + length) return nsteps;
    memmove(steps + place + 1, steps + place, (nsteps - place) * sizeof *steps);
    steps[place] = at;
    return nsteps + 1;
}

int ws_find_steps(const float *series, int count, int *steps, int nsteps) {
    const int length = (count - 1) / WS_STEP_BLOCKS + 1, nblocks = count / length;
    float padded[WS_STEP_BLOCKS + 2 * PAD] = {0}, *means = padded + PAD, rises[WS_STEP_BLOCKS + 2] = {0},
                                      sizes[WS_STEP_BLOCKS];
    if (nblocks < 8 * SIDE) return nsteps;
    for (int i = 0; i < nblocks * length; i++)
        means[i / length] += series[i] / (float)length;
    for (int j = 0; j < PAD; j++)
        padded[j] = means[0], means[nblocks + j] = means[nblocks - 1];
    for (int j = 0; j < nblocks; j++)
        sizes[j] = fabsf(rises[j + 1] = ws_median_of_3(means + j + 1) - ws_median_of_3(means + j - SIDE));
    const float least =
        STEP_SIGMA * fmaxf(WS_SIGMA_PER_MAD * ws_median(sizes, nblocks), 1 / sqrtf((float)length));
    for (int j = 0; j < nblocks; j++) {
        const float rise = rises[j + 1], before = ws_median_of_3(means + j - SIDE);
        if (fabsf(rise) < fmaxf(least, fmaxf(fabsf(rises[j]), fabsf(rises[j + 2])))) continue;
        /* A pulse may start sharply too, but does not stay. */
        const float slack = 0.2f * fabsf(rise) + least / 2;
        if (!stays(means + j - SIDE, means + j - PAD, slack) ||
            !stays(means + j + 1, means + j + SIDE + 1, slack))
            continue;
        const int at = place_step(series, count, j, length, before, before + rise);
        if (at) nsteps = insert(steps, nsteps, at, WS_MAX(length, 2));
    }
    return nsteps;
}
