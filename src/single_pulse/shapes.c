/* Each freedom of shape is taken only if it clearly raises the likelihood. Noise gains from a freedom too, so
 * the significance pays 2 ln(trials) of S/N squared for each one taken, which the S/N does not. */
#include "single_pulse/shapes.h"

#include <string.h>

#include "core/physics.h"

#define PEDESTAL_COST 6.0
#define TAIL_COST 5.0
#define SCINTILLATION_COST 4.0
#define LEAST_STUDIED 7.0   /* S/N; finer shapes gain a fainter pulse too little to pay */
#define LEAST_REFITTED 12.0 /* S/N; the first fit is well within the errors of a fainter, flat pulse */
#define LAST_STEP 0.005     /* widths, within which a climb finds the top */
#define MEDIAN_TAIL 0.6     /* scattering times by which a pulse's middle is late */

typedef struct {
    const ws_profile *profile;
    const ws_fit_options *options;
    int first, end;               /* the sub-bands that have... */
    double envelope[WS_SUBBANDS]; /* ...some of the spectrum's model */
    bool patchy;                  /* it has signal outside the profile's band too */
    ws_response responses[WS_SUBBANDS];
} study;

/* S/N squared, signed, of the responses under the envelope. */
static double combine(const study *s) {
    double signal = 0, variance = 0;
    for (int sub = s->first; sub < s->end; sub++) {
        signal += s->envelope[sub] * s->responses[sub].signal;
        variance += s->envelope[sub] * s->envelope[sub] * s->responses[sub].variance;
    }
    return variance > 0 ? signal * fabs(signal) / variance : 0;
}

static double power_of(study *s, ws_template shape) {
    ws_profile_respond(s->profile, shape, s->first, s->end, s->responses);
    return combine(s);
}

/* ---- The spectrum ---- */

static double try_envelope(study *s, double centre, double fwhm) {
    s->first = (int)fmax(centre - 1.2 * fwhm, 0),
    s->end = (int)fmin(centre + 1.2 * fwhm + 1, s->options->sweep->nsub);
    for (int sub = s->first; sub < s->end; sub++)
        s->envelope[sub] = exp2(-4 * pow((sub + 0.5 - centre) / fwhm, 2));
    return combine(s);
}

/* Takes a Gaussian spectrum for the flat one if it gains over `cost`. Every sub-band has its response. */
static bool fit_envelope(study *s, double cost) {
    const int nsub = s->options->sweep->nsub;
    study smooth = *s;
    double centre = (s->first + s->end) / 2.0, fwhm = 0.85 * (s->end - s->first),
           best = try_envelope(&smooth, centre, fwhm);
    for (double step = 0.3; step > 0.02; step *= 0.9) {
        const double before = best;
        for (int move = 0; move < 4; move++) {
            const double by = move % 2 ? step : -step;
            const double c = WS_CLAMP(centre + (move < 2 ? by * fwhm : 0), 0, nsub),
                         w = fmax(fwhm * exp(move < 2 ? 0 : by), 3);
            const double tried = try_envelope(&smooth, c, w);
            if (tried > best) best = tried, centre = c, fwhm = w;
        }
        if (best == before) step /= 2;
    }
    if (best <= combine(s) + cost) return false;
    try_envelope(s, centre, fwhm);
    return true;
}

/* The S/N squared in the spectrum's departures from its envelope, at the resolution where they are clearest.
 * Sets `likelihood` to twice the logarithm of their ratio to noise's. */
static double scintillation(const study *s, double *likelihood) {
    double signal = 0, variance = 0, excess = 0;
    for (int sub = s->first; sub < s->end; sub++)
        signal += s->envelope[sub] * s->responses[sub].signal,
            variance += pow(s->envelope[sub], 2) * s->responses[sub].variance;
    const int start = s->patchy ? 0 : s->profile->first_sub, end = s->patchy ? s->end : s->profile->end_sub;
    *likelihood = 0;
    for (int size = 1; 4 * size <= end - start; size *= 2) {
        double squares = 0, freedoms = -1;
        for (int first = start; first < end; first += size) {
            double left = 0, own = 0;
            for (int sub = WS_MAX(first, s->first); sub < WS_MIN(first + size, s->end); sub++) {
                left += s->responses[sub].signal -
                        signal / variance * s->envelope[sub] * s->responses[sub].variance;
                own += s->responses[sub].variance;
            }
            if (own > 0.25) squares += left * left / own, freedoms++;
        }
        const double ratio =
            freedoms > 0 && squares > freedoms ? squares - freedoms - freedoms * log(squares / freedoms) : 0;
        if (ratio > *likelihood) *likelihood = ratio, excess = squares - freedoms;
    }
    return excess;
}

/* Finds the neighbouring sub-bands that have the most S/N squared, and returns that. */
static double brightest(const ws_response *spectrum, int nsub, int count, int *first) {
    double best = 0;
    for (int sub = 0; sub + count <= nsub; sub++) {
        double own = 0;
        for (const ws_response *r = spectrum + sub; r < spectrum + sub + count; r++)
            own += r->signal > 0 && r->variance > 0.25 ? r->signal * r->signal / r->variance - 1 : 0;
        if (own > best) best = own, *first = sub;
    }
    return best;
}

static void measure_narrowness(const ws_response *spectrum, int nsub, ws_evidence *evidence) {
    int first = 0;
    double signal = 0, variance = 0;
    const double total =
        fmax(evidence->snr * evidence->snr, brightest(spectrum, nsub, WS_MAX(nsub / 4, 1), &first));
    evidence->single_share = (float)fmin(brightest(spectrum, nsub, 1, &first) / total, 1);
    evidence->narrow_share = (float)fmin(brightest(spectrum, nsub, 2, &first) / total, 1);
    for (int sub = 0; sub < nsub; sub++)
        if (sub < first - 1 || sub > first + 2)
            signal += spectrum[sub].signal, variance += spectrum[sub].variance;
    evidence->elsewhere_snr = variance > 0 ? (float)(signal / sqrt(variance)) : 0;
}

/* ---- The profile ---- */

/* The spread of the signal's delays, for each unit of DM, in samples. */
static double delay_spread(const study *s) {
    double total = 0, mean = 0, squares = 0;
    for (int sub = s->first; sub < s->end; sub++) {
        const double power = pow(s->envelope[sub], 2) * s->responses[sub].variance;
        const double later = s->options->sweep->sub[sub].mean - s->profile->pivot;
        const double range = s->options->sweep->sub[sub].most - s->options->sweep->sub[sub].least;
        total += power, mean += power * later, squares += power * (later * later + range * range / 12);
    }
    return total > 0 ? sqrt(fmax(squares / total - pow(mean / total, 2), 0)) : 0;
}

/* With a tail longer by so much, and its middle where it was in every sub-band, as nearly as a DM allows. */
static ws_template lengthen(const study *s, ws_template shape, double by) {
    const ws_profile *profile = s->profile;
    shape.tail += by, shape.centre -= MEDIAN_TAIL * by;
    if (!s->options->fixed_dm)
        shape.dm -= 2 * MEDIAN_TAIL * by * profile->cutout->bin / (profile->pivot + s->options->sweep->top);
    return shape;
}

/* Uphill in time, DM, and the tail if it has one. It may narrow, but to widen could take in a neighbour.
 * Returns the S/N squared. */
static double climb(study *s, ws_template *best) {
    const double bin = s->profile->cutout->bin, spread = delay_spread(s),
                 own_dm = s->profile->cutout->event.dm;
    const double dm_per_bin = s->options->fixed_dm || spread == 0 ? 0 : bin / spread;
    const double widest = best->tail > 0 ? 2 * best->fwhm : best->fwhm;
    double power = power_of(s, *best);
    for (double step = 0.25; step > 0.02; step *= 0.93) {
        const double before = power;
        for (int move = 0; move < (best->tail > 0 ? 8 : 6); move++) {
            const double by = move % 2 ? step : -step, width = best->fwhm + best->tail / 2;
            ws_template tried = move / 2 == 3 ? lengthen(s, *best, best->tail * expm1(by)) : *best;
            if (move / 2 == 0) tried.centre += by * width / 2;
            if (move / 2 == 1) tried.fwhm = WS_CLAMP(tried.fwhm * exp(by), 1, widest);
            if (move / 2 == 2) tried.dm += by * width / 2 * dm_per_bin;
            tried.dm = WS_CLAMP(tried.dm, s->options->min_dm - own_dm, s->options->max_dm - own_dm);
            const double own = power_of(s, tried);
            if (own > power) power = own, *best = tried, move |= 1;
        }
        if (power == before) step /= 2;
    }
    return power;
}

/* The brightest scintle may be all of the fitted band, and too narrow to fix a DM. This looks along tracks
 * through it for an even level in the rest, and takes that if it pays. */
static bool add_pedestal(study *s, ws_template *shape) {
    const int nsub = s->options->sweep->nsub;
    study all = *s;
    all.first = 0, all.end = nsub;
    for (int sub = 0; sub < nsub; sub++)
        all.envelope[sub] = 1;
    const double own = combine(s), dm = s->profile->cutout->event.dm, bin = s->profile->cutout->bin;
    const double step = 0.2 * shape->fwhm * bin / delay_spread(&all),
                 error = 0.6 * shape->fwhm * bin / sqrt(own) / delay_spread(s);
    const int steps = s->options->fixed_dm ? 0 : (int)fmin(3 * error / step, 12);
    const ws_template start = *shape;
    double best = PEDESTAL_COST + 2 * log(1 + steps), level = 0;
    for (int i = -steps; i <= steps; i++) {
        ws_template tried = start;
        tried.dm = WS_CLAMP(start.dm + i * step, s->options->min_dm - dm, s->options->max_dm - dm);
        ws_profile_respond(s->profile, tried, 0, nsub, all.responses);
        ws_response in = {0, 0}, out = {0, 0};
        for (int sub = 0; sub < nsub; sub++) {
            const float weight = sub >= s->first && sub < s->end ? (float)s->envelope[sub] : 0;
            in.signal += weight * all.responses[sub].signal,
                in.variance += weight * weight * all.responses[sub].variance;
            if (weight < 0.1f)
                out.signal += all.responses[sub].signal, out.variance += all.responses[sub].variance;
        }
        const double gain =
            in.signal * in.signal / in.variance + out.signal * out.signal / out.variance - own;
        if (!(out.signal > 0 && in.signal > 0 && gain > best)) continue;
        best = gain, level = out.signal / out.variance * in.variance / in.signal, *shape = tried;
    }
    if (level == 0) return false;
    for (int sub = 0; sub < nsub; sub++)
        s->envelope[sub] = fmax(sub >= s->first && sub < s->end ? s->envelope[sub] : 0, level);
    s->first = 0, s->end = nsub;
    return true;
}

/* Takes a scattering tail (Williamson 1972) if it pays. Leaves the responses at the shape. */
static bool fit_tail(study *s, ws_template *shape, double power) {
    ws_template tailed = lengthen(s, *shape, 0.7 * shape->fwhm);
    tailed.fwhm = fmax(0.5 * shape->fwhm, 1);
    const bool pays = power_of(s, tailed) > power && climb(s, &tailed) > 1.002 * power + TAIL_COST;
    if (pays) *shape = tailed;
    power_of(s, *shape);
    return pays;
}

/* ---- Rivals ---- */

/* 0 if the sweep is so long that the cut-out does not hold the undispersed track. */
static double zero_dm_snr(study s, ws_template shape) {
    const ws_cutout *cutout = s.profile->cutout;
    if (4 * delay_spread(&s) * cutout->event.dm > cutout->nbins * cutout->bin) return 0;
    ws_fit_options fixed = *s.options;
    fixed.fixed_dm = true, fixed.min_dm = 0, s.options = &fixed;
    shape.dm = -cutout->event.dm;
    return sqrt(fmax(climb(&s, &shape), 0));
}

/* Over the S/N of the dispersed pulse; 0 if it cannot be a swept carrier. That is in about one channel at a
 * time, and matches a curved track only where that is nearly straight. It may then go on beyond the band. */
static double linear_gain(study s, ws_template shape, const ws_event *event, double power) {
    const int first = s.profile->first_sub, end = s.profile->end_sub, more = (end - first + 1) / 2;
    const double channel = ws_smearing(s.options, (first + end) / 2, event->dm + s.options->coherent_dm),
                 spread = delay_spread(&s);
    const double bend =
        0.75 * event->dm * spread * spread / (s.profile->pivot + s.options->sweep->top) / event->fwhm;
    if (event->fwhm > 3 * hypot(channel, 1) || spread == 0 || bend > 4) return 0;
    shape.straight = true;
    double best = bend > 0.04 ? climb(&s, &shape) : power;
    s.first = WS_MAX(first - more, 0), s.end = WS_MIN(end + more, s.options->sweep->nsub);
    for (int sub = s.first; sub < s.end; sub++)
        s.envelope[sub] = 1;
    if (bend > 0.04) best = fmax(best, climb(&s, &shape));
    return sqrt(fmax(best, 0) / power);
}

/* The S/N above the higher of the two sides, against the scatter there. Other pulses only raise a side's
 * values, so the scatter comes from those that are low. Beside a narrow pulse, most of what there is is other
 * pulses. */
static double local_snr(const ws_profile *profile, ws_template fit, const ws_pulse *pulse, bool wide) {
    enum { MOST = 12 };
    const double bin = profile->cutout->bin;
    float lows[2 * MOST], level = 0, scatter = 0;
    int nlows = 0;
    for (int side = -1; side <= 1; side += 2) {
        float values[MOST];
        int count = 0;
        const double own =
            (side < 0 ? pulse->before : fmax(pulse->after, 2 * pulse->evidence.scattering)) / bin;
        const double from = WS_CLAMP(own + fit.fwhm / 2, 1.5 * fit.fwhm, 4 * fit.fwhm);
        for (int i = 0; i < MOST; i++) {
            const double at = fit.centre + side * (from + i * fit.fwhm);
            const double snr =
                at > 0 && at < profile->cutout->nbins ? ws_profile_snr(profile, at, fit.fwhm) : 0;
            if (snr != 0) values[count++] = (float)snr;
        }
        if (count < 2) continue;
        const float middle = ws_select(values, count, (count - 1) / (wide ? 2 : 3));
        level = fmaxf(level, middle);
        for (int i = 0; i < count; i++)
            if (values[i] < middle) lows[nlows++] = middle - values[i];
    }
    for (int i = 0; i < nlows; i++)
        scatter += lows[i] * lows[i] / (float)nlows;
    /* So few values of white noise can give a variance that is two of its errors above 1. */
    const double variance = fmax(scatter - 2 * sqrt(2.0 / WS_MAX(nlows, MOST / 2)), 1);
    return (pulse->event.snr - level) / fmin(sqrt(variance), wide ? INFINITY : 2.5);
}

/* The Gaussian sigmas that are as rare as that S/N in gamma-distributed noise, by the deviance. */
static double allow_for_skew(double snr, double skewness) {
    const double u = snr * skewness / 2;
    return u > 1e-4 ? sqrt(2 * (u - log1p(u))) * snr / u : snr;
}

double ws_smearing(const ws_fit_options *options, int sub, double dm) {
    const ws_sweep *sweep = options->sweep;
    const int c = WS_MAX(ws_band_start(sweep->nchan, 2 * sub + 1, 2 * sweep->nsub), 1);
    return sweep->nchan > 1 ? fabs((dm - options->coherent_dm) * (sweep->channel[c] - sweep->channel[c - 1]))
                            : 0;
}

/* A pulse that lies within one sample in all its channels, as radar's do, fits any sweep shorter than that.
 */
static double dm_error(double fwhm, double power, double dm, double spread) {
    const double noise = fwhm * hypot(M_SQRT2 / WS_FWHM_PER_SIGMA / sqrt(power), LAST_STEP) / spread;
    const double across = sqrt(12) * spread;
    return fmax(fwhm, dm * across) < 1.5 ? fmax(noise, 0.5 / across) : noise;
}

/* Fits the spectrum, and then the track once more, which becomes the pulse's. Returns what that costs. */
static double fit_spectrum(study *s, ws_template *fit, ws_pulse *pulse) {
    const ws_profile *profile = s->profile;
    const int nsub = s->options->sweep->nsub;
    double cost = s->end - s->first < nsub ? WS_BAND_COST : 0;
    ws_profile_respond(profile, *fit, 0, nsub, s->responses);
    for (int sub = s->first; sub < s->end; sub++)
        s->envelope[sub] = 1;
    if (s->options->fit_band && nsub >= 8 && fit_envelope(s, WS_BAND_COST - cost)) cost = WS_BAND_COST;
    if (pulse->event.snr >= LEAST_STUDIED) {
        if (s->end - s->first < nsub && add_pedestal(s, fit)) cost += PEDESTAL_COST, s->patchy = true;
        if (cost > 0 || pulse->event.snr >= LEAST_REFITTED) climb(s, fit);
        ws_profile_respond(profile, *fit, 0, nsub, s->responses);
        pulse->event.time =
            profile->cutout->start + fit->centre * profile->cutout->bin - fit->dm * profile->pivot;
        pulse->event.dm = profile->cutout->event.dm + fit->dm;
    }
    memcpy(pulse->spectrum, s->responses, sizeof s->responses);
    return cost;
}

void ws_study_shapes(const ws_profile *profile, const ws_fit_options *options, ws_template fit,
                     ws_pulse *pulse) {
    const ws_event *event = &pulse->event;
    const double bin = profile->cutout->bin;
    study s = {profile, options, profile->first_sub, .end = profile->end_sub};
    double cost = fit_spectrum(&s, &fit, pulse), samples = 0, likelihood = 0;
    for (int sub = profile->first_sub; sub < profile->end_sub; sub++)
        samples += s.responses[sub].variance;
    const study plain = s;
    ws_template shape = fit;
    if (event->snr >= LEAST_STUDIED && fit.fwhm * bin >= 2 && fit_tail(&s, &shape, combine(&s)))
        cost += TAIL_COST;
    const double power = fmax(combine(&s), 1),
                 excess = options->fit_band ? scintillation(&s, &likelihood) : 0;
    const double total = power + (likelihood > SCINTILLATION_COST ? excess : 0), spread = delay_spread(&s);
    const double dm = profile->cutout->event.dm + shape.dm;
    const double significance = sqrt(fmax(power - cost + fmax(likelihood - SCINTILLATION_COST, 0), 0));
    ws_evidence *evidence = &pulse->evidence;
    *evidence = (ws_evidence){.time = profile->cutout->start + shape.centre * bin - shape.dm * profile->pivot,
                              .dm = dm,
                              .snr = (float)sqrt(total),
                              /* Under a Gaussian filter, the sum of cubes is 0.82 of that of squares. */
                              .significance = (float)allow_for_skew(significance, 0.82 * options->skewness /
                                                                                      sqrt(fmax(samples, 1))),
                              .dm_error = (float)dm_error(event->fwhm, power, dm, spread),
                              .scattering = (float)(shape.tail * bin),
                              .smearing = (float)fmin(ws_smearing(options, profile->first_sub, dm),
                                                      ws_smearing(options, profile->end_sub - 1, dm))};
    measure_narrowness(pulse->spectrum, options->sweep->nsub, evidence);
    evidence->local_snr = (float)local_snr(profile, fit, pulse, ws_is_wide(event, options->usual_window));
    /* The rivals lack some of those freedoms, and so are given as a share of the S/N without them. */
    const double plain_power = fmax(combine(&plain), 1);
    evidence->zero_dm_snr =
        (float)(spread > 0 ? evidence->snr * zero_dm_snr(plain, fit) / sqrt(plain_power) : 0);
    if (event->snr >= LEAST_STUDIED)
        evidence->linear_snr = (float)(evidence->snr * linear_gain(plain, fit, event, plain_power));
}
