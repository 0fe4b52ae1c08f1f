#include "single_pulse/fit.h"

#include "single_pulse/judge.h"

#define MOST_PULSES 16    /* in one cut-out */
#define NARROWEST 0.7     /* samples */
#define LEAST_DIP 4.5     /* in S/N, between two pulses */
#define BAND_GAIN 12.0    /* in S/N squared, that noise seldom gives the best of all bands */
#define BRIGHT 15.0       /* S/N from which a pulse is surely one, and its echoes can add to the noise */
#define APART_WIDTHS 1.5  /* of both together, between bursts in two bands */
#define LEAST_SUBBANDS 16 /* a band is at least this share of the whole */

/* In bins, at the profile's pivot; `dm` is from the cut-out's. */
typedef struct {
    double centre, fwhm, dm, snr;
} shape;

typedef struct {
    ws_profile profile;
    const ws_fit_options *options;
    double earliest, latest, narrowest, widest; /* limits on a shape */
} fitter;

static double samples_per_bin(const fitter *f) {
    return f->profile.cutout->bin;
}

/* The change of DM that smears the band over one bin; 0 if the DM is not to change. */
static double dm_per_bin(const fitter *f) {
    double least, most;
    ws_sweep_range(f->options->sweep, f->profile.first_sub, f->profile.end_sub, &least, &most);
    return f->options->fixed_dm || most <= least ? 0 : samples_per_bin(f) / (most - least);
}

static double allowed_dm(const fitter *f, double dm) {
    const double own = f->profile.cutout->event.dm;
    return WS_CLAMP(dm, f->options->min_dm - own, f->options->max_dm - own);
}

/* No pulse is narrower than its smearing, whatever max_width says. */
static double widest_wanted(const fitter *f) {
    const double dm = f->profile.cutout->event.dm;
    const double smeared =
        fmax(ws_smearing(f->options, 0, dm), ws_smearing(f->options, f->options->sweep->nsub - 1, dm));
    return fmax(f->options->max_width, smeared) / samples_per_bin(f);
}

/* The widest pulse that leaves some of the cut-out as its baseline, and takes in no crowd. */
static double room(const ws_cutout *cutout) {
    return cutout->nbins / (ws_is_crowded(&cutout->event) ? 24.0 : 6.0);
}

static double free_widest(const fitter *f) {
    return fmax(fmin(room(f->profile.cutout), widest_wanted(f)), f->narrowest);
}

static void free_limits(fitter *f) {
    const int nbins = f->profile.cutout->nbins;
    f->earliest = nbins / 8.0;
    f->latest = nbins - f->earliest;
    f->narrowest = fmax(NARROWEST / samples_per_bin(f), 1.4);
    f->widest = free_widest(f);
}

static bool try_shape(const fitter *f, shape *best, double centre, double fwhm) {
    centre = WS_CLAMP(centre, f->earliest, f->latest);
    fwhm = WS_CLAMP(fwhm, f->narrowest, f->widest);
    const double snr = ws_profile_snr(&f->profile, centre, fwhm);
    if (snr <= best->snr) return false;
    *best = (shape){centre, fwhm, f->profile.dm, snr};
    return true;
}

/* Once coarse steps gain nothing, finer ones gain a per cent or two. */
static bool is_hopeless(const fitter *f, shape best) {
    return best.snr < 0.95 * f->options->least_snr;
}

/* Uphill in time and width, on the profile as it is. */
static shape climb(const fitter *f, shape from) {
    shape best = {.snr = -INFINITY};
    try_shape(f, &best, from.centre, from.fwhm);
    double step = 0.2;
    for (int tries = 0; step > 0.01 && tries < 100; tries++) {
        const bool moved = try_shape(f, &best, best.centre + step * best.fwhm, best.fwhm) ||
                           try_shape(f, &best, best.centre - step * best.fwhm, best.fwhm);
        const bool resized = try_shape(f, &best, best.centre, best.fwhm * (1 + step)) ||
                             try_shape(f, &best, best.centre, best.fwhm / (1 + step));
        if (!moved && !resized) step = is_hopeless(f, best) ? 0 : step / 2.5;
    }
    return best;
}

/* Uphill in DM too. Leaves the profile at the best. */
static shape refine(fitter *f, shape from) {
    ws_profile_set_dm(&f->profile, from.dm);
    shape best = climb(f, from);
    double step = dm_per_bin(f) > 0 ? 0.4 : 0;
    for (int tries = 0; step > 0.04 && tries < 40; tries++) {
        const shape before = best;
        for (int sign = -1; sign <= 1; sign += 2) {
            ws_profile_set_dm(&f->profile,
                              allowed_dm(f, before.dm + sign * step * before.fwhm * dm_per_bin(f)));
            const shape tried = climb(f, before);
            if (tried.snr > best.snr) best = tried;
        }
        if (best.dm == before.dm) step = is_hopeless(f, best) ? 0 : step / 2;
    }
    ws_profile_set_dm(&f->profile, best.dm);
    return best;
}

static shape own_shape(const ws_cutout *cutout) {
    return (shape){.centre = cutout->nbins / 2.0, .fwhm = cutout->event.fwhm / cutout->bin};
}

/* A coarse look at everything that the event's peak could stand for. */
static shape try_shapes(fitter *f) {
    const ws_cutout *cutout = f->profile.cutout;
    const double fwhm = cutout->event.fwhm / cutout->bin, middle = cutout->nbins / 2.0;
    const double reach = fmax(ws_is_crowded(&cutout->event) ? 0.7 * middle : 2 * fwhm,
                              ws_cell_reach(&cutout->event) / cutout->bin);
    const int dm_steps = dm_per_bin(f) > 0 ? 3 : 0;
    shape best = own_shape(cutout);
    for (int step = -dm_steps; step <= dm_steps; step++) {
        ws_profile_set_dm(&f->profile, allowed_dm(f, step * 0.6 * fwhm * dm_per_bin(f)));
        for (int octave = -2; octave <= 1; octave++) {
            const double width = fmax(ldexp(fwhm, octave), f->narrowest);
            const int places = (int)(reach / (0.4 * width));
            for (int place = -places; place <= places; place++)
                try_shape(f, &best, middle + place * 0.4 * width, width);
        }
    }
    return best;
}

/* Walks from `peak` towards `end`. Returns the bottom of a clear dip before another pulse, or NAN. */
static double dip_towards(const fitter *f, shape peak, double end) {
    const double step = copysign(peak.fwhm / 3, end - peak.centre);
    double lowest = peak.snr, where = NAN;
    for (int i = 1; i <= (int)((end - peak.centre) / step); i++) {
        const double at = peak.centre + i * step, snr = ws_profile_snr(&f->profile, at, peak.fwhm);
        if (snr >= f->options->least_snr && snr - lowest >= LEAST_DIP && lowest < snr / 2) return where;
        if (snr < lowest) lowest = snr, where = at;
    }
    return NAN;
}

/* One wide filter can outscore each of a pair. If narrower ones show a pair, confines `whole` to the
 * brighter. */
static bool split(fitter *f, shape *whole) {
    const double from = fmax(whole->centre - 1.2 * whole->fwhm, f->earliest);
    const double to = fmin(whole->centre + 1.2 * whole->fwhm, f->latest);
    for (int octave = 1; octave <= 3 && ldexp(whole->fwhm, -octave) >= f->narrowest; octave++) {
        const double width = ldexp(whole->fwhm, -octave);
        shape peak = {0};
        for (int place = 0; place <= (int)(3 * (to - from) / width); place++)
            try_shape(f, &peak, from + place * width / 3, width);
        if (peak.snr < f->options->least_snr) continue;
        const double before = dip_towards(f, peak, from), after = dip_towards(f, peak, to);
        if (isnan(before) && isnan(after)) continue;
        const double room = fmin(peak.centre - before, after - peak.centre);
        f->earliest = fmax(f->earliest, peak.centre - room);
        f->latest = fmin(f->latest, peak.centre + room);
        f->widest = WS_CLAMP(1.2 * room, f->narrowest, f->widest);
        *whole = peak;
        return true;
    }
    return false;
}

static ws_template template_of(shape fit) {
    return (ws_template){fit.centre, fit.fwhm, .dm = fit.dm};
}

/* The same track, as seen from the pivot of another band. */
static shape in_band(fitter *f, shape fit, int first_sub, int end_sub) {
    fit.centre += fit.dm * ws_profile_set_band(&f->profile, first_sub, end_sub) / samples_per_bin(f);
    return fit;
}

/* Moves to the band of highest S/N, which must clearly beat the whole. Returns whether that changed it. */
static bool choose_band(fitter *f, shape *fit) {
    const int nsub = f->options->sweep->nsub, least = WS_MAX(nsub / LEAST_SUBBANDS, 1);
    ws_response running[WS_SUBBANDS + 1] = {{0, 0}};
    ws_profile_respond(&f->profile, template_of(*fit), 0, nsub, running + 1);
    for (int sub = 0; sub < nsub; sub++)
        running[sub + 1].signal += running[sub].signal, running[sub + 1].variance += running[sub].variance;
    int best_first = 0, best_end = nsub;
    double best = -INFINITY;
    for (int first = 0; first + least <= nsub; first++)
        for (int end = first + least; end <= nsub; end++) {
            const double signal = running[end].signal - running[first].signal;
            const double variance = running[end].variance - running[first].variance;
            const double bonus = end - first == nsub ? BAND_GAIN : 0;
            if (signal * signal <= (best - bonus) * variance || signal <= 0 || variance < 0.25) continue;
            best = signal * signal / variance + bonus, best_first = first, best_end = end;
        }
    if (best_first == f->profile.first_sub && best_end == f->profile.end_sub) return false;
    *fit = in_band(f, *fit, best_first, best_end);
    return true;
}

/* A track at a wrong DM can pass through two bursts in different bands, and outscore both. If each half of
 * the signal is far better off on a track that misses the other, this moves to the brighter. */
static bool part_bands(fitter *f, shape *whole) {
    const int first = f->profile.first_sub, end = f->profile.end_sub;
    ws_response own[WS_SUBBANDS];
    if (whole->snr < 2 * f->options->least_snr || end - first < 8 || dm_per_bin(f) == 0) return false;
    ws_profile_respond(&f->profile, template_of(*whole), first, end, own);
    double total = 0, moment = 0;
    for (int sub = first; sub < end; sub++)
        total += own[sub].signal, moment += own[sub].signal * (sub + 1.0);
    const int edges[] = {first, (int)WS_CLAMP(moment / total, first + 2, end - 2), end};
    shape halves[2];
    double pivots[2];
    for (int half = 0; half < 2; half++) {
        halves[half] = refine(f, in_band(f, *whole, edges[half], edges[half + 1]));
        pivots[half] = f->profile.pivot / samples_per_bin(f);
        ws_profile_set_band(&f->profile, first, end);
    }
    bool apart = hypot(halves[0].snr, halves[1].snr) > 1.05 * whole->snr + 1;
    for (int half = 0; half < 2; half++) {
        const double miss = halves[1].centre - halves[0].centre - halves[half].dm * (pivots[1] - pivots[0]);
        apart &= halves[half].snr >= f->options->least_snr &&
                 fabs(miss) > APART_WIDTHS * (halves[0].fwhm + halves[1].fwhm);
    }
    const int brighter = halves[1].snr > halves[0].snr;
    if (apart)
        ws_profile_set_band(&f->profile, edges[brighter], edges[brighter + 1]), *whole = halves[brighter];
    ws_profile_set_dm(&f->profile, whole->dm);
    return apart;
}

static shape settle(fitter *f, shape fit) {
    fit = refine(f, fit);
    for (int round = 0; round < 3 && f->options->fit_band && choose_band(f, &fit); round++)
        fit = refine(f, fit);
    if (f->options->fit_band && part_bands(f, &fit) && choose_band(f, &fit)) fit = refine(f, fit);
    for (int round = 0; round < 3 && split(f, &fit); round++)
        fit = refine(f, fit);
    return fit;
}

/* How far the pulse's signal goes to one side: until it is lost in noise, or another pulse begins. */
static double extent(const fitter *f, shape fit, int side) {
    const double width = fmax(fit.fwhm / 2, f->narrowest), step = width / 2;
    double lowest = INFINITY, reach = fit.fwhm;
    for (int i = 0; fit.fwhm / 2 + i * step < f->profile.cutout->nbins / 2.0; i++) {
        const double away = fit.fwhm / 2 + i * step;
        const double snr = ws_profile_snr(&f->profile, fit.centre + side * away, width);
        if (snr - lowest >= LEAST_DIP && lowest < snr / 2) return reach;
        if (snr < lowest) lowest = snr, reach = away;
        if (snr < 1) break;
    }
    return fmax(reach + step, fmin(fit.fwhm, f->widest));
}

/* The fast search counts the echoes of a bright pulse, or of a crowd, as noise. The data beside a pulse,
 * along its own track, do not hold them. */
static void lower_noise(ws_profile *profile, double centre, double fwhm) {
    if (profile->variance_ratio > 1)
        profile->variance_ratio = fmin(profile->variance_ratio, ws_profile_noise(profile, centre, fwhm));
}

static ws_pulse describe(fitter *f, shape fit) {
    ws_profile *profile = &f->profile;
    const ws_cutout *cutout = profile->cutout;
    const double bin = cutout->bin;
    ws_pulse pulse = {.event = cutout->event,
                      .before = (float)(extent(f, fit, -1) * bin),
                      .after = (float)(extent(f, fit, 1) * bin),
                      .widest = f->widest < free_widest(f) ? (float)(f->widest * bin) : INFINITY,
                      .band_share = (float)ws_profile_share(profile, fit.centre, fit.fwhm),
                      .search_snr = cutout->event.snr,
                      cutout->event.variance_ratio};
    pulse.event.time = cutout->start + fit.centre * bin - fit.dm * profile->pivot;
    pulse.event.dm += fit.dm;
    pulse.event.fwhm = (float)(fit.fwhm * bin);
    const double assumed = profile->variance_ratio;
    if (fit.snr >= BRIGHT) lower_noise(profile, fit.centre, fit.fwhm);
    pulse.event.variance_ratio = (float)profile->variance_ratio;
    pulse.event.snr = (float)(fit.snr * sqrt(assumed / profile->variance_ratio));
    pulse.event.first_sub = (uint8_t)profile->first_sub;
    pulse.event.end_sub = (uint8_t)profile->end_sub;
    pulse.rough = (fit.fwhm < 0.6 * ws_bins_per_width(&pulse.event) && bin > 0.5) ||
                  fit.fwhm > room(cutout) / 1.5 || fabs(fit.dm) > 6 * fit.fwhm * dm_per_bin(f) ||
                  fabs(fit.centre / cutout->nbins - 0.5) > 0.35;
    ws_study_shapes(profile, f->options, template_of(fit), &pulse);
    profile->variance_ratio = assumed;
    ws_judge(f->options, &pulse);
    return pulse;
}

/* Where a track only crosses a bright event's, leaving it out would cost the event more than it adds. */
static bool merely_crosses(const ws_sweep *sweep, const ws_event *other, const ws_event *event) {
    return event->snr >= BRIGHT && ws_spread(sweep, other, event) > 8 * (other->fwhm + event->fwhm) &&
           ws_echo(sweep, other, NULL, event) < 0.04 * event->snr;
}

bool ws_is_neighbour(const ws_sweep *sweep, const ws_pulse *pulse, const ws_cutout *cutout) {
    const ws_event *other = &pulse->event, *event = &cutout->event;
    const double sweep_apart = (other->dm - event->dm) * sweep->longest, later = other->time - cutout->start;
    if (later + fmax(sweep_apart, 0) + pulse->after < 0 ||
        later + fmin(sweep_apart, 0) - pulse->before > cutout->nbins * cutout->bin)
        return false;
    /* A burst may lie on a drift, which is only its baseline. */
    if (pulse->evidence.reason && other->fwhm > 4 * event->fwhm) return false;
    return 8 * other->snr * sqrt(other->fwhm * event->fwhm) > fabs(sweep_apart);
}

static void blank_known(fitter *f, const ws_neighbours *known, bool crossing) {
    for (size_t i = 0; i < known->count; i++)
        if (merely_crosses(f->options->sweep, &known->items[i]->event, &f->profile.cutout->event) == crossing)
            ws_profile_blank(&f->profile, known->items[i]);
}

/* Undoes a fit's choice of band, and any confinement. */
static void start_afresh(fitter *f) {
    const ws_event *event = &f->profile.cutout->event;
    ws_profile_set_band(&f->profile, event->first_sub, event->end_sub);
    free_limits(f);
}

static bool find_pulses(fitter *f, const ws_neighbours *known, ws_pulse_list *pulses) {
    const ws_event *event = &f->profile.cutout->event;
    const bool alone = ws_is_marginal(event) && !ws_is_crowded(event);
    for (int count = 0; count < (alone ? 1 : MOST_PULSES); count++) {
        shape fit = alone ? own_shape(f->profile.cutout) : try_shapes(f);
        if (!alone && fit.snr < 0.75 * f->options->least_snr) break;
        const bool was_bright = fit.snr >= BRIGHT;
        fit = settle(f, fit);
        /* A bright burst's echo can lead the fit out of the cut-out, which says nothing of the peak itself.
         */
        if (was_bright && fit.snr < f->options->least_snr) {
            start_afresh(f);
            fit = settle(f, own_shape(f->profile.cutout));
        }
        if (fit.snr < f->options->least_snr) break;
        const ws_pulse pulse = describe(f, fit);
        if (!WS_APPEND(pulses, pulse)) return false;
        ws_profile_blank(&f->profile, &pulse);
        if (count == 0) blank_known(f, known, true);
        start_afresh(f);
    }
    return true;
}

static bool improve_pulse(fitter *f, double widest, ws_pulse_list *pulses) {
    const ws_cutout *cutout = f->profile.cutout;
    f->widest = WS_CLAMP(widest / cutout->bin, f->narrowest, f->widest);
    return WS_APPEND(pulses, describe(f, settle(f, own_shape(cutout))));
}

bool ws_fit_pulses(const ws_cutout *cutout, const ws_fit_options *options, const ws_neighbours *known,
                   double widest, ws_pulse_list *pulses) {
    fitter f = {.options = options};
    bool ok = ws_profile_open(&f.profile, cutout, options->sweep, options->window);
    if (ok) {
        blank_known(&f, known, false);
        ws_profile_set_dm(&f.profile, 0);
        ws_profile_level(&f.profile);
        if (ws_is_crowded(&cutout->event))
            lower_noise(&f.profile, cutout->nbins / 2.0, cutout->event.fwhm / cutout->bin);
        free_limits(&f);
        ok = widest > 0 ? improve_pulse(&f, widest, pulses) : find_pulses(&f, known, pulses);
    }
    ws_profile_free(&f.profile);
    return ok;
}
