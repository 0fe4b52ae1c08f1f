/* Each test gives a margin, which is 0 where the pulse is as likely to fail it as not, and about 1 for each
 * factor of e in the odds. The score comes from the lowest, so it is under a half only if a test failed. */
#include "single_pulse/judge.h"

#include "core/physics.h"

#define LEAST_SWEEP 2.0     /* widths, at the highest DM; with less, a sweep cannot be asked for */
#define NARROWEST_BAND 0.03 /* of the frequency. Transmitters are narrower, and bursts are seldom so */

typedef struct {
    double margin;
    const char *reason;
} test;

/* By how much its S/N squared beats a rival's, less a share for shapes that neither fits. */
static double lead_over(const ws_evidence *e, double rival) {
    return e->snr * e->snr * (1 - 0.002) - rival * rival;
}

static test sweeps(const ws_fit_options *options, const ws_pulse *pulse) {
    const bool can_tell = options->sweep->longest * options->max_dm > LEAST_SWEEP * pulse->event.fwhm;
    const ws_evidence *e = &pulse->evidence;
    double lead = fmin(lead_over(e, e->zero_dm_snr), 2 * pow(e->dm / e->dm_error, 2));
    /* Among drifts or sparks, S/N squared is worth less. */
    lead *= fmin(1.3 * pow(e->local_snr / pulse->event.snr, 2), 1);
    if (!can_tell) return (test){1, NULL};
    const double margin = (lead - 13) / 3, beyond = 2 * ((e->dm - WS_NEAREST_DM) / e->dm_error + 1);
    return margin >= 0 && beyond < 0 ? (test){beyond, "not dispersed: its DM is below any known pulsar's"}
                                     : (test){margin, "not dispersed: DM 0 fits as well"};
}

static test curves(const ws_fit_options *options, const ws_pulse *pulse) {
    const double snr = pulse->evidence.snr, rival = pulse->evidence.linear_snr;
    return (test){(snr * snr * (1 + 0.002) - rival * rival + 9) / 3,
                  "a swept carrier: a straight line fits better than dispersion"};
}

/* What lies beside a narrow pulse is more often another pulse than a drift, so less is asked of it.
 * Most is asked of what would be wider still, were that allowed. */
static test stands_out(const ws_fit_options *options, const ws_pulse *pulse) {
    const bool wide = ws_is_wide(&pulse->event, options->usual_window),
               wider = pulse->event.fwhm > 0.99 * options->max_width;
    const double least = fmax(fmin(12, pulse->event.snr) * (wide ? 0.55 : 0.42), wide && wider ? 7 : 0);
    return (test){2 * (pulse->evidence.local_snr - least),
                  "a step or drift: it does not stand out from the data beside it"};
}

/* A step in part of the band leaves a remnant that leans a little, by many errors if it is bright. */
static test outruns_width(const ws_fit_options *options, const ws_pulse *pulse) {
    const ws_event *event = &pulse->event;
    double least, most;
    ws_sweep_range(options->sweep, event->first_sub, event->end_sub, &least, &most);
    const bool suspect = ws_is_wide(event, options->usual_window) &&
                         3 * (event->end_sub - event->first_sub) <= options->sweep->nsub;
    const double widths = pulse->evidence.dm * (most - least) / event->fwhm;
    return (test){suspect ? 10 * (widths - 0.5) : INFINITY,
                  "a step or drift: it is wide, in part of the band, and hardly sweeps"};
}

/* In a very wide receiver two sub-bands can hold a whole burst, which then sweeps through each. */
static bool fills_coarse_subbands(const ws_fit_options *options, const ws_pulse *pulse) {
    const ws_sweep *sweep = options->sweep;
    const ws_event *event = &pulse->event;
    const int middle = (event->first_sub + event->end_sub) / 2;
    const double range = sweep->sub[middle].most - sweep->sub[middle].least;
    return range > NARROWEST_BAND * (sweep->top + sweep->sub[middle].mean) &&
           8 * (event->end_sub - event->first_sub) <= sweep->nsub && event->dm * range > event->fwhm &&
           pulse->evidence.dm < options->max_dm;
}

/* One scintle of a burst is narrow too. That is believed if there is signal elsewhere on its track, or if it
 * clearly sweeps and is too wide or too curved for a carrier. In data of few sub-bands, nothing can be told.
 */
static test is_broad(const ws_fit_options *options, const ws_pulse *pulse) {
    const ws_sweep *sweep = options->sweep;
    const ws_evidence *e = &pulse->evidence;
    const double band = 1 - sqrt(sweep->top / (sweep->top + sweep->longest));
    const bool can_tell = sweep->nsub >= 16 && 2 * band / sweep->nsub < NARROWEST_BAND;
    const double share = fills_coarse_subbands(options, pulse) ? e->single_share : e->narrow_share;
    /* Under about half a millisecond, it could as well be a track through a few spikes. */
    const bool brief = pulse->event.fwhm < options->usual_window / 4000.0;
    const bool no_carrier = pulse->event.fwhm > (brief ? 5.5 : 2) * hypot(e->smearing, 1) ||
                            (!brief && pulse->event.fwhm > 2 && lead_over(e, e->linear_snr) > 25);
    const bool sweeps_clearly =
        no_carrier && e->single_share < 0.8 && e->dm < options->max_dm && lead_over(e, e->zero_dm_snr) > 25;
    /* A track one sample wide can be laid through any two of a beacon's spikes. */
    const double elsewhere = pulse->event.fwhm > 1 ? e->elsewhere_snr - 3.5 : -INFINITY;
    const double margin = fmax(fmax(20 * (0.7 - share), elsewhere), sweeps_clearly ? 0.5 : -INFINITY);
    return (test){can_tell ? margin : INFINITY, "narrow-band: most of it is in a few channels"};
}

void ws_judge(const ws_fit_options *options, ws_pulse *pulse) {
    static test (*const tests[])(const ws_fit_options *, const ws_pulse *) = {sweeps, curves, stands_out,
                                                                              outruns_width, is_broad};
    ws_evidence *evidence = &pulse->evidence;
    /* How faint is too faint is the user's choice, so faintness alone fails nothing here. */
    test worst = {fmax(1.5 * (evidence->significance - 6.5), 0), NULL};
    for (size_t i = 0; i < sizeof tests / sizeof *tests; i++) {
        const test own = tests[i](options, pulse);
        if (own.margin < worst.margin) worst = own;
    }
    evidence->score = (float)fmin(1 / (1 + exp(-worst.margin)), worst.margin < 0 ? 0.499999 : 1);
    evidence->reason = worst.margin < 0 ? worst.reason : NULL;
}
