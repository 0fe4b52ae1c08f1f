/* A hash table of stretches of the spectrum, each with a list of the claims that reach it. */
#include "periodic/claims.h"

#include "common/shared.h"
#include "periodic/grid.h"

#define STRETCH 32.0 /* bins */
#define HEADS (1 << 17)
#define LEAST_LEAK 0.4 /* of noise's amplitude */
#define MOST_REACH 4096.0
#define MARGIN 1.5 /* for a band that is not flat, and for noise */

struct ws_filed_claim {
    ws_claim claim;
    double true_hz; /* before aliasing */
    bool aliased;   /* so it is there at one level only */
};

struct ws_claim_link {
    int32_t filed, next; /* the second counts from 1 */
};

bool ws_claims_open(ws_claims *claims, const ws_scope *scope) {
    *claims = (ws_claims){scope, .heads = calloc(HEADS, sizeof *claims->heads)};
    return claims->heads;
}

void ws_claims_close(ws_claims *claims) {
    free(claims->filed.items);
    free(claims->links.items);
    free(claims->heads);
}

static int64_t stretch_of(double bin) {
    return (int64_t)(fmax(bin, 0) / STRETCH);
}

static bool file(ws_claims *claims, struct ws_filed_claim filed) {
    const ws_claim *claim = &filed.claim;
    const double reach = fmin(MARGIN * claim->amplitude * claim->skirt / LEAST_LEAK, MOST_REACH) + 1 +
                         claim->slack + ws_spread_bins(claim->at.drift, claim->at.wobble) / 2;
    for (int64_t at = stretch_of(claim->at.bin - reach); at <= stretch_of(claim->at.bin + reach); at++) {
        const struct ws_claim_link link = {(int32_t)claims->filed.count, claims->heads[at % HEADS]};
        if (!WS_APPEND(&claims->links, link)) return false;
        claims->heads[at % HEADS] = (int32_t)claims->links.count;
    }
    return WS_APPEND(&claims->filed, filed);
}

bool ws_claims_add(ws_claims *claims, ws_claim claim) {
    const ws_scope *scope = claims->scope;
    const double true_hz = claim.at.bin / scope->span_s;
    if (true_hz * scope->tsamp_s <= 0.5 && !file(claims, (struct ws_filed_claim){claim, true_hz, false}))
        return false;
    for (int level = 0; level < scope->nlevels; level++) {
        const double tsamp_s = ldexp(scope->tsamp_s, level), per_sample = true_hz * tsamp_s;
        if (per_sample <= 0.5) continue;
        const double seen = remainder(per_sample, 1);
        struct ws_filed_claim alias = {claim, true_hz, true};
        const float sign = seen < 0 ? -1 : 1;
        alias.claim.at = (ws_harmonic){fabs(seen) / tsamp_s * scope->span_s, sign * claim.at.drift,
                                       sign * claim.at.wobble, claim.at.dm, level};
        if (level > claim.at.level) alias.claim.amplitude *= (float)(0.5 / per_sample);
        if (!file(claims, alias)) return false;
    }
    return true;
}

static void add_leak(const ws_claims *claims, const struct ws_filed_claim *filed, ws_harmonic harmonic,
                     double slack, ws_leak *leak) {
    const ws_claim *claim = &filed->claim;
    if (filed->aliased && claim->at.level != harmonic.level) return;
    const double drift = ws_spread_bins(claim->at.drift - harmonic.drift, claim->at.wobble - harmonic.wobble);
    const double bins = fabs(claim->at.bin - harmonic.bin) - slack - claim->slack - drift / 2;
    const double response = ws_dm_response(claims->scope, filed->true_hz, claim->at.dm - harmonic.dm);
    const double kept = claims->ignores_dm ? 1 : WS_MIN(MARGIN * (response + claim->persistence), 1);
    const double spread = drift > 9 ? 3 / sqrt(drift) : 1;
    const double shape = bins < 1 ? 1 : WS_MIN(MARGIN * claim->skirt / bins, 1);
    const float amplitude = (float)(claim->amplitude * kept * spread * shape);
    if (amplitude > WS_MAX(leak->direct, leak->sidelobe)) leak->source = claim->source;
    if (bins >= 1) {
        leak->sidelobe = WS_MAX(leak->sidelobe, amplitude);
        return;
    }
    leak->direct = WS_MAX(leak->direct, amplitude);
    leak->taken |= kept * spread > 0.5;
}

ws_leak ws_leak_into(const ws_claims *claims, ws_harmonic harmonic, double slack) {
    ws_leak leak = {.source = -1};
    const double reach = slack + ws_spread_bins(harmonic.drift, harmonic.wobble) / 2;
    for (int64_t at = stretch_of(harmonic.bin - reach); at <= stretch_of(harmonic.bin + reach); at++)
        for (int32_t next = claims->heads[at % HEADS]; next; next = claims->links.items[next - 1].next)
            add_leak(claims, claims->filed.items + claims->links.items[next - 1].filed, harmonic, slack,
                     &leak);
    return leak;
}

ws_harmonic ws_harmonic_of(const ws_scope *scope, const ws_line *line, double freq_hz, double accel_m_s2,
                           int k) {
    return (ws_harmonic){
        k * freq_hz * scope->span_s, (float)ws_drift_bins(accel_m_s2, k * freq_hz, scope->span_s),
        (float)ws_wobble_bins(line->jerk_m_s3, k * freq_hz, scope->span_s), (float)line->dm, line->level};
}
