#include "stages/inject_emitters.h"

#include <stdlib.h>
#include <string.h>

#include "common/simulate.h"
#include "core/physics.h"

#define MOST_REACH 1e7     /* samples, which a float counts exactly */
#define MOST_SPEED 0.1     /* of light */
#define BROADEST_TRAIN 0.4 /* sigma over period */
#define MOST_POINTS 8192   /* in a profile */
#define LEAST_PHASES 64
#define TRAIN_CHANNELS 128 /* a folded profile changes smoothly across the band, so these stand for all */

static double centre_mhz(const ws_header *header, int c) {
    const ws_band band = ws_header_band(header);
    return isnan(header->dm) ? header->freqs_mhz[c] : (band.lo_mhz + band.hi_mhz) / 2;
}

bool ws_sky_make(ws_sky *sky, const ws_header *header, double dispersion_constant) {
    *sky = (ws_sky){header, malloc(header->nchan * sizeof *sky->channels)};
    const double middle = (centre_mhz(header, 0) + centre_mhz(header, header->nchan - 1)) / 2;
    const double constant = dispersion_constant / header->tsamp_s;
    for (int c = 0; sky->channels && c < header->nchan; c++) {
        const double freq = centre_mhz(header, c), squared = middle * middle / (freq * freq);
        const double sweep = 2 * constant * header->chan_width_mhz / (freq * freq * freq);
        sky->channels[c] =
            freq > 0
                ? (ws_sky_channel){isnan(header->dm) ? ws_delay_s(constant, freq, header->ref_freq_mhz) : 0,
                                   (float)(sweep / sqrt(12)), (float)freq, (float)(squared * squared)}
                : (ws_sky_channel){.scattering = 1};
    }
    return sky->channels;
}

/* The signal's time and centre are those of the middle of its components. A time series has no spectrum. */
static void shape_burst(ws_emitter *emitter, const ws_header *header, const ws_sky_signal *signal) {
    emitter->repeats = (int)fmax(signal->components - 1, 0);
    emitter->spacing = (float)(signal->spacing_s / header->tsamp_s);
    emitter->time -= 0.5 * emitter->repeats * emitter->spacing;
    if (!isnan(header->dm)) return;
    emitter->step_mhz = (float)signal->step_mhz;
    emitter->spectrum =
        (ws_spectral_shape){.centre = (float)(signal->centre_mhz - 0.5 * emitter->repeats * signal->step_mhz),
                            .sigma = (float)(signal->bandwidth_mhz / WS_FWHM_PER_SIGMA),
                            .scintle = (float)signal->scintle_mhz,
                            .seed = signal->seed};
}

static bool choose_channels(ws_emitter *emitter, const ws_header *header, const ws_sky_signal *signal,
                            ws_error *err) {
    const double sigma = emitter->spectrum.sigma,
                 reach = sigma > 0 ? WS_BAND_SIGMAS * sigma + 0.5 * emitter->repeats * fabs(signal->step_mhz)
                                   : INFINITY;
    const double low = fmax(signal->freq_lo_mhz, signal->centre_mhz - reach),
                 high = fmin(signal->freq_hi_mhz, signal->centre_mhz + reach);
    for (int c = 0; c < header->nchan; c++) {
        const double freq = centre_mhz(header, c);
        if (isnan(header->dm) && (freq < low || freq > high)) continue;
        if (!emitter->end_channel) emitter->first_channel = c;
        emitter->end_channel = c + 1;
    }
    if (emitter->end_channel) return true;
    return sigma > 0 ? ws_fail(err, "its spectrum, about %.9g MHz, reaches no channel", signal->centre_mhz)
                     : ws_fail(err, "no channel lies from %.9g to %.9g MHz", low, high);
}

/* Pulses are narrowest in the highest channel, and broadest in the lowest. */
static ws_pulse_shape shape_at_end(const ws_emitter *emitter, const ws_sky *sky, bool highest) {
    const ws_sky_channel *one = sky->channels + emitter->first_channel,
                         *other = sky->channels + emitter->end_channel - 1;
    return ws_shape_in(emitter, (one->freq_mhz > other->freq_mhz) == highest ? one : other);
}

ws_lifespan ws_emitter_reach(const ws_emitter *emitter, const ws_sky *sky) {
    if (emitter->period > 0) return (ws_lifespan){-INFINITY, INFINITY};
    double least = INFINITY, most = -INFINITY;
    for (int c = emitter->first_channel; c < emitter->end_channel; c++) {
        const double delay = ws_delay_in(emitter, sky->channels + c);
        least = WS_MIN(least, delay), most = WS_MAX(most, delay);
    }
    return (ws_lifespan){emitter->time + least - emitter->before, emitter->time + most + emitter->after};
}

static bool check_burst(const ws_emitter *emitter, const ws_sky *sky, ws_error *err) {
    const ws_header *header = sky->header;
    const ws_lifespan reach = ws_emitter_reach(emitter, sky);
    return (reach.to > 0 && reach.from < (double)header->nsamp) ||
           ws_fail(err, "it lies outside the stream, which runs from %.9g to %.9g s", header->start_s,
                   header->start_s + (double)header->nsamp * header->tsamp_s);
}

static bool check_train(const ws_emitter *emitter, const ws_sky *sky, ws_error *err) {
    const ws_pulse_shape best = shape_at_end(emitter, sky, true);
    if (best.sigma > BROADEST_TRAIN * emitter->period || ws_washed_out(emitter, best))
        return ws_fail(err, "sampling, smearing or scattering makes its pulses wider than its period");
    ws_emitter one = *emitter;
    one.period = one.time = 0;
    const ws_lifespan reach = ws_emitter_reach(&one, sky);
    const double span = emitter->middle + fmax(reach.to, -reach.from) + emitter->period;
    if (!(span < WS_MAX_SAMPLES)) return ws_fail(err, "its period, sweep or drift is too long");
    double speed = 0;
    for (int64_t i = 1; i < emitter->lags.count; i++) {
        const double own = fabs(emitter->lags.values[i] - emitter->lags.values[i - 1]) / emitter->lags.step;
        speed = fmax(speed, fabs(emitter->lags.values[i]) < WS_MAX_SAMPLES && own < 1 ? own : 1);
    }
    return speed + (2 * fabs(emitter->curve) + 3 * fabs(emitter->jerk) * span) * span < MOST_SPEED ||
           ws_fail(err, "its motion takes it near the speed of light");
}

bool ws_emitter_make(ws_emitter *emitter, const ws_sky *sky, const ws_sky_signal *signal, double *room,
                     ws_error *err) {
    const ws_header *header = sky->header;
    const double tsamp_s = header->tsamp_s;
    *emitter = (ws_emitter){.time = (signal->time_s - header->start_s) / tsamp_s - 0.5,
                            .period = signal->period_s / tsamp_s,
                            .middle = (double)header->nsamp / 2 - 0.5,
                            .curve = signal->accel_m_s2 * tsamp_s / (2 * WS_LIGHT_M_S),
                            .jerk = signal->jerk_m_s3 * tsamp_s * tsamp_s / (6 * WS_LIGHT_M_S),
                            .dm = signal->dm,
                            .drift = signal->drift_mhz_s != 0 ? 1 / (signal->drift_mhz_s * tsamp_s) : 0,
                            .smeared_dm =
                                (float)(signal->dm - (isnan(header->dm) ? header->coherent_dm : header->dm)),
                            .sigma = (float)(signal->width_s / WS_FWHM_PER_SIGMA / tsamp_s),
                            .tail = (float)(signal->scattering_s / tsamp_s),
                            .area = 1};
    emitter->lags =
        (ws_lags){room, signal->lags.count, (signal->lags.start - header->start_s) / tsamp_s - 0.5,
                  signal->lags.step / tsamp_s};
    for (int64_t i = 0; i < signal->lags.count; i++)
        room[i] = signal->lags.values[i] / tsamp_s;
    shape_burst(emitter, header, signal);
    if (!choose_channels(emitter, header, signal, err)) return false;
    emitter->middle_mhz =
        (sky->channels[emitter->first_channel].freq_mhz + sky->channels[emitter->end_channel - 1].freq_mhz) /
        2;
    const ws_pulse_shape broadest = shape_at_end(emitter, sky, false);
    emitter->before = ws_reach_before(broadest) + 2, emitter->after = ws_reach_after(broadest) + 2;
    emitter->after += (float)emitter->repeats * emitter->spacing;
    if (!(emitter->after < MOST_REACH))
        return ws_fail(err, "it lasts over %.0f samples in one channel: :downsample first", MOST_REACH);
    return emitter->period > 0 ? check_train(emitter, sky, err) : check_burst(emitter, sky, err);
}

/* ---- Calibration ---- */

/* The noise-free sum over channels, at the times start + i * step. A train's wraps around. */
typedef struct {
    double start, step;
    int count;
    double *sum;
    double squares; /* of the values in every channel */
    int channels;   /* that were summed */
    float peak;
} profile;

/* Steps of under a sigma integrate a Gaussian almost exactly. A burst's lie on whole samples. */
static profile profile_for(const ws_emitter *emitter, const ws_sky *sky) {
    const double fine = shape_at_end(emitter, sky, true).sigma / 1.5;
    if (emitter->period > 0) {
        const int count = (int)WS_CLAMP(ceil(emitter->period / fine), LEAST_PHASES, 128 * MOST_POINTS);
        return (profile){.step = emitter->period / count, .count = count};
    }
    ws_emitter undispersed = *emitter;
    undispersed.dm = 0;
    const ws_lifespan reach = ws_emitter_reach(&undispersed, sky);
    const double step = fmax(floor(fine), ceil((reach.to - reach.from) / MOST_POINTS));
    return (profile){
        .start = floor(reach.from), .step = step, .count = (int)((reach.to - reach.from) / step) + 2};
}

static void add_channel(profile *p, const ws_emitter *emitter, const ws_sky_channel *channel, float limit) {
    const ws_pulse_shape shape = ws_shape_in(emitter, channel);
    const double dispersion = emitter->dm * channel->delay, delay = ws_delay_in(emitter, channel);
    /* A burst is dedispersed by whole samples, and a fold exactly. */
    const double centre =
        emitter->period > 0 ? delay - dispersion : emitter->time + delay - rint(dispersion) - p->start;
    const double span = (double)emitter->repeats * emitter->spacing;
    const int64_t last = (int64_t)floor((centre + span + ws_reach_after(shape)) / p->step);
    float areas[WS_MAX_COMPONENTS];
    for (int k = 0; k <= emitter->repeats; k++)
        areas[k] = ws_area_in(emitter, channel, k);
    p->channels++;
    if (ws_washed_out(emitter, shape)) return;
    for (int64_t i = (int64_t)ceil((centre - ws_reach_before(shape)) / p->step); i <= last; i++) {
        float value = 0;
        for (int k = 0; k <= emitter->repeats; k++) {
            const float x = (float)((double)i * p->step - centre - (double)k * emitter->spacing);
            value += areas[k] * (shape.tail > 0 ? ws_scattered_at(shape, x) : ws_gaussian_at(shape, x));
        }
        p->squares += (double)WS_MIN(value, limit) * WS_MIN(value, limit);
        p->sum[i >= 0 && i < p->count ? i : (i % p->count + p->count) % p->count] += WS_MIN(value, limit);
        p->peak = WS_MAX(p->peak, value);
    }
}

static int count_live(const ws_emitter *emitter, const ws_levels *levels) {
    int live = 0;
    for (int c = emitter->first_channel; c < emitter->end_channel; c++)
        live += levels->sigmas[c] > 0;
    return live;
}

/* Of a matched filter on the sum over channels, each of unit noise; or on each, if there is a spectrum. */
static double ideal_snr(const profile *p, const ws_emitter *emitter, const ws_sky *sky, int live) {
    double sum = 0, squares = 0;
    for (int i = 0; i < p->count; i++)
        sum += p->sum[i], squares += p->sum[i] * p->sum[i];
    if (!p->channels) return 0;
    if (emitter->spectrum.sigma > 0 || emitter->spectrum.scintle > 0) return sqrt(p->squares * p->step);
    if (!(emitter->period > 0)) return sqrt(squares * p->step / p->channels);
    const double variance = fmax(squares - sum * sum / p->count, 0) / p->count;
    return sqrt(variance * live * (double)sky->header->nsamp) / p->channels;
}

static double sum_profile(profile *p, const ws_emitter *emitter, const ws_sky *sky, const ws_levels *levels,
                          bool as_recorded) {
    const bool train = emitter->period > 0;
    const int live = count_live(emitter, levels), stride = train ? WS_MAX(live / TRAIN_CHANNELS, 1) : 1;
    memset(p->sum, 0, p->count * sizeof *p->sum);
    p->channels = 0, p->peak = 0, p->squares = 0;
    for (int c = emitter->first_channel, seen = 0; c < emitter->end_channel; c++) {
        const double arrival = emitter->time + ws_delay_in(emitter, sky->channels + c) + 0.5;
        const bool lost = as_recorded && !train && (arrival < 0 || arrival > (double)sky->header->nsamp);
        if (levels->sigmas[c] > 0 && seen++ % stride == stride / 2 && !lost)
            add_channel(p, emitter, sky->channels + c, as_recorded ? levels->limits[c] : INFINITY);
    }
    return ideal_snr(p, emitter, sky, live);
}

bool ws_emitter_calibrate(ws_emitter *emitter, double snr, const ws_sky *sky, const ws_levels *levels,
                          ws_injected *outcome) {
    profile p = profile_for(emitter, sky);
    p.sum = malloc(p.count * sizeof *p.sum);
    if (!p.sum) return false;
    const double unit_snr = sum_profile(&p, emitter, sky, levels, false);
    emitter->area = unit_snr > 0 ? (float)(emitter->area * snr / unit_snr) : 0;
    if (outcome) {
        outcome->recorded_snr = sum_profile(&p, emitter, sky, levels, true);
        outcome->peak_sigma = p.peak;
        outcome->band_share =
            (double)count_live(emitter, levels) / (emitter->end_channel - emitter->first_channel);
    }
    free(p.sum);
    return true;
}
