#include "single_pulse/track.h"

#include <stdlib.h>

#include "common/shared.h"
#include "core/physics.h"
#include "pipeline/executor.h"

#define WIDTH_STEP 1.25
#define NEIGHBOURS 24 /* to each side, two widths apart, that give a filter's baseline and noise */
#define CLEARLY_RED 1.4
#define MOST_REACH (1 << 22)

/* The dedispersed samples, from `reach` before the one at the track's time to as many after. */
typedef struct {
    int nchan, reach, length;
    double *sums, *counts;
    int64_t *starts; /* [channel]: the spectrum that goes to the first of them; INT64_MAX outside the band */
    int inside, outside; /* channels of the band */
    int64_t first, end;  /* spectra to read */
} series;

static void place_channels(series *s, const ws_header *header, const ws_track *track) {
    s->first = header->nsamp, s->end = 0;
    for (int c = 0; c < header->nchan; c++) {
        const double freq = header->freqs_mhz[c];
        const double delay_s = ws_delay_s(track->dispersion_constant * track->dm, freq, header->ref_freq_mhz);
        const double centre = floor((track->time_s - header->start_s) / header->tsamp_s) +
                              (isnan(header->dm) ? rint(delay_s / header->tsamp_s) : 0);
        const bool wanted = !isnan(header->dm) || (freq >= track->freq_lo_mhz && freq <= track->freq_hi_mhz);
        const bool inside = wanted && centre >= 0 && centre < (double)header->nsamp;
        s->inside += inside, s->outside += wanted && !inside;
        s->starts[c] = inside ? (int64_t)centre - s->reach : INT64_MAX;
        if (!inside) continue;
        s->first = WS_MIN(s->first, WS_MAX(s->starts[c], 0));
        s->end = WS_MAX(s->end, WS_MIN(s->starts[c] + s->length, header->nsamp));
    }
}

static bool add_block(void *user, int64_t first, int64_t count, float *block, ws_error *err) {
    const series *s = user;
    for (int64_t t = first; t < first + count; t++, block += s->nchan)
        for (int c = 0; c < s->nchan; c++)
            if (t >= s->starts[c] && t - s->starts[c] < s->length && isfinite(block[c]))
                s->sums[t - s->starts[c]] += block[c], s->counts[t - s->starts[c]]++;
    return true;
}

static bool sum_channels(series *s, const ws_stream *stream, const ws_run *run, ws_error *err) {
    if (s->first >= s->end) return true;
    ws_pipeline *pipeline =
        ws_pipeline_open(stream, &(ws_request){"measuring", .aside = true, .absent = NAN}, run, err);
    const bool ok = pipeline && ws_pipeline_visit(pipeline, (ws_range){s->first, s->end},
                                                  &(ws_sink){add_block, s, .in_order = true}, err);
    ws_pipeline_close(pipeline);
    return ok;
}

/* Against white noise. NAN where there are no samples. */
static float filtered(const series *s, double centre, double fwhm) {
    const double sigma = fwhm / WS_FWHM_PER_SIGMA, to = fmin(centre + 4 * sigma + 1, s->length);
    double signal = 0, variance = 0;
    for (int i = (int)fmax(centre - 4 * sigma, 0); i < to; i++) {
        const double z = (i - centre) / sigma, weight = exp(-z * z / 2);
        signal += weight * s->sums[i], variance += weight * weight * s->counts[i];
    }
    return variance > 0 ? (float)(signal / sqrt(variance)) : NAN;
}

static double noise_ratio(const series *s, double fwhm, float *baseline) {
    float values[2 * NEIGHBOURS];
    int count = 0;
    for (int i = -NEIGHBOURS; i <= NEIGHBOURS; i++) {
        const float value = i ? filtered(s, s->reach + 2 * fwhm * i, fwhm) : NAN;
        if (!isnan(value)) values[count++] = value;
    }
    *baseline = count < NEIGHBOURS / 2 ? 0 : ws_median(values, count);
    for (int i = 0; i < count; i++)
        values[i] = fabsf(values[i] - *baseline);
    const double ratio = count < NEIGHBOURS / 2 ? 1 : WS_SIGMA_PER_MAD * ws_median(values, count);
    return ratio > CLEARLY_RED ? ratio : 1;
}

static void try_width(const series *s, double fwhm, double slack, double tsamp_s, ws_track_result *best) {
    float baseline;
    const double ratio = noise_ratio(s, fwhm, &baseline), step = fmax(fwhm / 4, 0.5);
    const int steps = (int)(fmax(slack, fwhm / 4) / step);
    for (int i = -steps; i <= steps; i++) {
        const double snr = (filtered(s, s->reach + i * step, fwhm) - baseline) / ratio;
        if (snr > best->snr) best->snr = snr, best->width_s = fwhm * tsamp_s, best->noise_ratio = ratio;
    }
}

static ws_track_result summarise(const series *s, const ws_track *track, double tsamp_s) {
    ws_track_result result = {.width_s = track->min_width_s, .noise_ratio = 1};
    const double narrowest = fmax(track->min_width_s / tsamp_s, 1),
                 slack = fmin(track->slack_s / tsamp_s, s->reach);
    const double widest = WS_CLAMP(track->max_width_s / tsamp_s, 1, s->reach / 2.);
    for (int i = 0; i <= log(fmax(widest / narrowest, 1)) / log(WIDTH_STEP); i++)
        try_width(s, fmin(narrowest * pow(WIDTH_STEP, i), widest), slack, tsamp_s, &result);
    result.outside_share = s->inside ? (double)s->outside / (s->inside + s->outside) : 1;
    result.absent_share = s->inside ? 1 - s->counts[s->reach] / s->inside : 0;
    return result;
}

bool ws_measure_track(const ws_stream *cleaned, const ws_track *track, const ws_run *run,
                      ws_track_result *result, ws_error *err) {
    const ws_header *header = &cleaned->header;
    const double reach =
        (track->slack_s + (2 * NEIGHBOURS + 2) * fmax(track->max_width_s, header->tsamp_s)) / header->tsamp_s;
    series s = {header->nchan, .reach = (int)fmin(ceil(reach), MOST_REACH)};
    s.length = 2 * s.reach + 1;
    s.sums = calloc(2 * (size_t)s.length, sizeof *s.sums);
    s.starts = malloc(header->nchan * sizeof *s.starts);
    bool ok = s.sums && s.starts;
    if (ok) {
        s.counts = s.sums + s.length;
        place_channels(&s, header, track);
        ok = sum_channels(&s, cleaned, run, err);
    } else {
        ws_fail_memory(err);
    }
    if (ok) *result = summarise(&s, track, header->tsamp_s);
    free(s.sums);
    free(s.starts);
    return ok;
}
