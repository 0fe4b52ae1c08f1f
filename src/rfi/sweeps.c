#include "rfi/sweeps.h"

#define TRACK_GAIN 12.0f /* in S/N squared, that noise seldom gives the best track */
#define TRACK_BANDS 12   /* followed on each side, at least */
#define FLASHES 3        /* in other bands, that make a sweep */
#define HIGHEST_DM 3000

static double delay_of(const ws_pyramid *p, int band) {
    return (p->bands->delay[band] + p->bands->delay[band + 1]) / 2;
}

double ws_sweep_across(const ws_pyramid *p, int first_band, int end_band) {
    return fabs(p->bands->delay[end_band] - p->bands->delay[first_band]);
}

static double mean_delay(const ws_pyramid *p, const ws_blob *e, const ws_rectangle *r, double *power) {
    double total = 0;
    *power = 0;
    for (int band = r->first_band; band < r->end_band; band++) {
        const double own = fmax(e->snr[band], 0);
        *power += own * own, total += own * own * delay_of(p, band);
    }
    return total / *power;
}

double ws_lean(const ws_pyramid *p, const ws_blob *e, const ws_rectangle *whole, double *error) {
    const int width = e->r.end - e->r.first, margin = (width + 1) / 2;
    const int first = WS_MAX(e->r.first - margin, 0), end = WS_MIN(e->r.end + margin, p->count >> e->level);
    double power, moment = 0, lever = 0, area = 0;
    const double pivot = mean_delay(p, e, whole, &power), length = end - first, bin = 1 << e->level;
    for (int band = whole->first_band; band < whole->end_band; band++) {
        const double own = fmax(e->snr[band], 0), later = (delay_of(p, band) - pivot) / bin;
        lever += own * own * later * later;
        for (int i = first; i < end; i++) {
            const double x = ws_pyramid_row(p, e->level, band)[i] / sqrt(bin);
            area += own * x, moment += own * later * x * (i - (first + end - 1) / 2.0);
        }
    }
    const double per_dm = lever * area / power;
    *error = per_dm > 0 ? sqrt(lever * length * (length * length - 1) / 12) / per_dm : INFINITY;
    return per_dm > 0 ? moment / per_dm : 0;
}

/* S/N squared along the track at that DM: of the event's own spectrum, and of whatever lies beyond it. */
static float follow(const ws_pyramid *p, const ws_blob *e, double dm, int reach) {
    const ws_rectangle *r = &e->r;
    double power;
    const double pivot = mean_delay(p, e, r, &power);
    float inside = 0, outside[2] = {0, 0};
    for (int side = 0; side < 3; side++) {
        const int count = side == 2 ? r->end_band - r->first_band
                                    : WS_MIN(reach, side ? p->nbands - r->end_band : r->first_band);
        float sum = 0, live = 0;
        for (int i = 0; i < count; i++) {
            const int band = side == 2 ? r->first_band + i : side ? r->end_band + i : r->first_band - 1 - i;
            const int shift = (int)lrint(dm * (delay_of(p, band) - pivot) / (1 << e->level));
            const float x = ws_band_snr(p, e->level, band, r->first + shift, r->end + shift);
            if (side == 2) {
                inside += x * fmaxf(e->snr[band], 0);
                continue;
            }
            sum += fminf(x, 4), live += (float)ws_live_bands(p, band, band + 1);
            if (sum > 0) outside[side] = fmaxf(outside[side], sum * sum / live - 2);
        }
    }
    return inside * fabsf(inside) / (float)power + outside[0] + outside[1];
}

/* A sweep through its bands cannot have taken much longer than the event did. */
bool ws_continues(const ws_pyramid *p, const ws_blob *e) {
    const ws_rectangle *r = &e->r;
    const int nbands = r->end_band - r->first_band, reach = WS_MAX(TRACK_BANDS, nbands),
              steps = 4 * reach / nbands + 2;
    const double most =
        2 * ((r->end - r->first) << e->level) / ws_sweep_across(p, r->first_band, r->end_band);
    /* Among many other events, tracks that go the wrong way find as much. */
    float best = -INFINITY, rival = follow(p, e, 0, reach);
    for (int step = 1; step <= steps; step++)
        best = fmaxf(best, follow(p, e, most * step / steps, reach));
    for (int step = 1; step <= steps && best > rival + TRACK_GAIN; step++)
        rival = fmaxf(rival, follow(p, e, -most * step / steps, reach));
    return best > rival + TRACK_GAIN;
}

static int count_flashes(const ws_pyramid *p, const ws_blob *e, int side) {
    const int width = e->r.end - e->r.first, step = WS_MAX(width / 2, 1);
    const int later = side * (p->bands->delay[p->nbands] > p->bands->delay[0] ? 1 : -1);
    int count = 0, at = e->r.first, last = -1;
    double dm = 0;
    for (int band = side < 0 ? e->r.first_band - 1 : e->r.end_band;
         band >= 0 && band < p->nbands && count < FLASHES; band += side) {
        if (!ws_live_bands(p, band, band + 1)) continue;
        const int from = at;
        int left = (int)fmin(2 * HIGHEST_DM * ws_sweep_across(p, band, band + 1), p->count) >> e->level;
        for (at += later * width;
             left > 0 && ws_band_snr(p, e->level, band, at, at + width) < fmaxf(5, e->r.snr / 4);
             left -= step)
            at += later * step;
        if (left <= 0) break;
        /* The first gap depends on the event's place in its band. The others are at one DM. */
        const double apart = last < 0 ? 0 : fabs(delay_of(p, band) - delay_of(p, last)), gap = abs(at - from);
        if (count > 1 && fabs(gap - dm * apart) > 0.1 * gap + 2 * width) break;
        dm = count ? gap / apart : 0, last = band;
        count++;
    }
    return count;
}

bool ws_is_flash(const ws_pyramid *p, const ws_blob *e) {
    return count_flashes(p, e, -1) >= FLASHES || count_flashes(p, e, 1) >= FLASHES;
}

bool ws_gains_at(const ws_pyramid *p, const ws_blob *e, double dm) {
    ws_blob fine = *e;
    const int finer = WS_MIN(e->level - p->finest, 2);
    fine.level -= finer, fine.r.first <<= finer, fine.r.end <<= finer;
    return follow(p, &fine, dm, 0) >= follow(p, &fine, 0, 0);
}
