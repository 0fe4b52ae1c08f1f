/* Each test gives a margin, which is 0 where the pulse is as likely to fail it as not, and about 1 for each
 * factor of e in the odds. The score comes from the lowest, so it is under a half only if a test failed. */
#include "single_pulse/judge.h"

#define LEAST_SWEEP 2.0   /* widths, at the highest DM; with less, a sweep cannot be asked for */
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
    const double lead = lead_over(&pulse->evidence, pulse->evidence.zero_dm_snr);
    return (test){can_tell ? (lead - 9) / 3 : 1, "not dispersed: DM 0 fits as well"};
}

static test curves(const ws_fit_options *options, const ws_pulse *pulse) {
    const double snr = pulse->evidence.snr, rival = pulse->evidence.linear_snr;
    return (test){(snr * snr * (1 + 0.002) - rival * rival + 9) / 3, "a swept carrier: a straight line fits better than dispersion"};
}

static test stands_out(const ws_fit_options *options, const ws_pulse *pulse) {
    return (test){2 * (pulse->evidence.local_snr - fmin(5.5, 0.45 * pulse->event.snr)),
                  "a step or drift: it does not stand out from the data beside it"};
}

/* In data that are themselves narrow, nothing can be told from that. */
static test is_broad(const ws_fit_options *options, const ws_pulse *pulse) {
    const ws_sweep *sweep = options->sweep;
    const double band = 1 - sqrt(sweep->top / (sweep->top + sweep->longest));
    const bool can_tell = sweep->nsub >= 16 && 2 * band / sweep->nsub < NARROWEST_BAND;
    return (test){can_tell ? 20 * (0.7 - pulse->evidence.narrow_share) : INFINITY, "narrow-band: most of it is in a few channels"};
}

void ws_judge(const ws_fit_options *options, ws_pulse *pulse) {
    static test (*const tests[])(const ws_fit_options *, const ws_pulse *) = {sweeps, curves, stands_out, is_broad};
    ws_evidence *evidence = &pulse->evidence;
    /* How faint is too faint is the user's choice, so faintness alone fails nothing here. */
    test worst = {fmax(1.5 * (evidence->significance - 6.5), 0), NULL};
    for (size_t i = 0; i < sizeof tests / sizeof *tests; i++) {
        const test own = tests[i](options, pulse);
        if (own.margin < worst.margin) worst = own;
    }
    evidence->score = (float)(1 / (1 + exp(-worst.margin)));
    evidence->reason = worst.margin < 0 ? worst.reason : NULL;
}
