#include "single_pulse/peaks.h"

#include "common/filters.h"

#define TRIALS_TOGETHER 8

static ws_event event_of(const ws_passes *passes, int nsub, const ws_peak *peak) {
    const ws_pass *pass = passes->items + peak->pass;
    const ws_trial *trial = pass->trials.items + peak->trial;
    const ws_filter filter = ws_filter_at(peak->filter);
    const int nbands = pass->model.nbands, level = pass->resolution.level;
    const double centre = (double)peak->bin + (filter.length + filter.gap) / 2.0;
    ws_event event = {.time = (centre - pass->lateness.items[peak->trial]) * (1 << level),
                      .dm = pass->trial_dms.items[peak->trial],
                      .fwhm = ws_filter_fwhm(filter) * (float)(1 << level),
                      .snr = peak->snr,
                      .variance_ratio = peak->variance_ratio,
                      .first_sub = (uint8_t)ws_band_start(nsub, trial->first_band, nbands),
                      .end_sub = (uint8_t)ws_band_start(nsub, trial->first_band + trial->nbands, nbands),
                      .level = (uint8_t)level};
    /* A crowd raises the noise of wide filters most, so its peaks are narrower than its pulses. */
    if (ws_is_crowded(&event)) event.fwhm = fmaxf(event.fwhm, (float)(2 << level));
    return event;
}

/* Time is taken in the middle of the trial's band, where a pulse stays put as the DM changes. A window's
 * peaks span far fewer cells than the 24 bits hold. */
static uint64_t neighbourhood(const ws_passes *passes, const ws_peak *peak) {
    const ws_pass *pass = passes->items + peak->pass;
    const ws_trial *trial = pass->trials.items + peak->trial;
    const double middle = trial->dm * pass->band_delay[trial->first_band + trial->nbands / 2];
    const uint64_t cell = (uint64_t)(peak->bin + (int64_t)(trial->lead + middle)) / WS_PEAK_CELL;
    return (uint64_t)1 << 63 | (uint64_t)peak->pass << 56 |
           (uint64_t)(trial->first_band * WS_BANDS + trial->nbands - 1) << 48 |
           (uint64_t)(peak->trial / TRIALS_TOGETHER) << 24 | (cell & 0xffffff);
}

typedef struct {
    uint64_t key; /* 0 if the place is free */
    size_t event;
} place;

bool ws_add_peaks(ws_events *events, const ws_peak *peaks, size_t count, const ws_passes *passes, int nsub,
                  double floor_snr) {
    /* Part of the band must be brighter to be as significant, so a low floor need not be as low there. */
    const double part_floor = fmin(sqrt(floor_snr * floor_snr + 0.7 * WS_BAND_COST), WS_FLOOR_SNR);
    if (!count) return true;
    const int bits = ilogb((double)count) + 2;
    place *places = calloc((size_t)1 << bits, sizeof *places);
    const bool ok = places && WS_RESERVE(events, count);
    for (const ws_peak *peak = peaks; ok && peak < peaks + count; peak++) {
        const ws_pass *pass = passes->items + peak->pass;
        if (peak->snr < part_floor && pass->trials.items[peak->trial].nbands < pass->model.nbands) continue;
        const uint64_t key = neighbourhood(passes, peak);
        size_t at = key * 0x9e3779b97f4a7c15 >> (64 - bits);
        while (places[at].key && places[at].key != key)
            at = (at + 1) & (((size_t)1 << bits) - 1);
        const ws_event event = event_of(passes, nsub, peak);
        if (!places[at].key)
            places[at] = (place){key, events->count++};
        else if (ws_brightest_first(&event, events->items + places[at].event) >= 0)
            continue;
        events->items[places[at].event] = event;
    }
    free(places);
    return ok;
}
