/* Locate the burst, fit it together with whatever lies beside it, and decide which components are its own. */
#include "single_pulse/burst.h"

#include <math.h>
#include <stdlib.h>

#include "common/shared.h"
#include "core/physics.h"
#include "single_pulse/burst_components.h"

#define LEAST_SNR 5
#define LEAST_BLIND_SNR 6   /* without a width, the search is wider and so are noise's chances */
#define SPARED_SNR 2.5      /* in a channel: from about here, a scintle can be masked as interference */
#define FINEST_COLUMNS 3    /* across the narrowest component, if the samples allow */
#define LINKED_WIDTHS 1.25  /* times the sum of two FWHMs: closer components are one burst */
#define BACKGROUND_WIDTHS 8 /* of the guess: a wider component beneath a burst is the baseline's wander */
#define CARRIER_WIDTHS 2
#define DM_WIDTHS 10 /* of the guess, by which the fit may change its sweep */
#define AHEAD_BYTES ((size_t)384 << 20)
#define MAX_READS 4
#define MAX_ROUNDS 4
#define LAST_STEPS 40

typedef struct {
    ws_burst_reader *reader;
    ws_burst_guess wanted; /* the guess, once it has a width */
    const ws_burst_guess *given;
    ws_dynspec cut;
    ws_burst_bands bands;
    ws_burst_data data;
    ws_burst_model model, rival;
    double smearing; /* as the header has it */
    bool found;      /* some component is the wanted burst's */
} analysis;

static ws_burst_place place_of(const analysis *a, double time_s, double dm, double width_s) {
    return (ws_burst_place){(time_s - a->cut.first_s) / a->cut.step_s, fmax(width_s / a->cut.step_s, 1), dm};
}

static ws_burst_place wanted_place(const analysis *a) {
    return place_of(a, a->wanted.time_s, a->wanted.dm, a->wanted.width_s);
}

/* For a unit of DM, at the middle of the band in which the burst was seen. */
static double middle_delay_s(const ws_header *header, const ws_burst_guess *guess) {
    const ws_band band = ws_header_band(header);
    const double mhz = (fmax(guess->freq_lo_mhz, band.lo_mhz) + fmin(guess->freq_hi_mhz, band.hi_mhz)) / 2;
    return isnan(header->dm) && mhz > 0 ? ws_delay_s(guess->dispersion_constant, mhz, header->ref_freq_mhz)
                                        : 0;
}

static double middle_sweep(const analysis *a) {
    return middle_delay_s(&a->reader->stream->header, &a->wanted) / a->cut.step_s;
}

/* Where to look first. */
static ws_burst_guess at_fixed_dm(const ws_header *header, ws_burst_guess guess) {
    if (guess.dm_fixed)
        guess.time_s += (guess.dm - guess.fixed_dm) * middle_delay_s(header, &guess),
            guess.dm = guess.fixed_dm;
    return guess;
}

/* How long after a track a component peaks, at its own frequency. */
static double offset_from(const ws_burst_model *model, int k, ws_burst_place track) {
    return model->parts[k].value[WS_TIME] + ws_burst_peak_delay(model, k) +
           (model->dm - track.dm) * model->parts[k].pivot_sweep - track.time;
}

static bool is_anothers(const analysis *a, int k) {
    const double own = fabs(offset_from(&a->model, k, place_of(a, a->given->time_s, a->given->dm, 0)));
    for (const ws_burst_other *other = a->wanted.others;
         other && other < a->wanted.others + a->wanted.nothers; other++) {
        const double theirs = fabs(offset_from(&a->model, k, place_of(a, other->time_s, other->dm, 0)));
        if (theirs < own || (theirs == own && other->wins_ties)) return true;
    }
    return false;
}

/* Far wider than the guess, or somewhat wider and in hardly more than one sub-band. */
static bool is_like_interference(const analysis *a, int k) {
    const double subbands = a->model.span_mhz / ws_subband_mhz(&a->bands);
    const bool narrow = -2 * a->model.parts[k].value[WS_CURVATURE] > subbands * subbands;
    return ws_burst_width(&a->model, k) >
           (narrow ? CARRIER_WIDTHS : BACKGROUND_WIDTHS) * wanted_place(a).width;
}

/* The burst is the component nearest to the guess, those within the guess's width, and all that are close to
 * these. */
static void choose_own(analysis *a) {
    ws_burst_model *model = &a->model;
    ws_component *parts = model->parts;
    const ws_burst_place wanted = wanted_place(a);
    double apart[WS_MAX_COMPONENTS], widths[WS_MAX_COMPONENTS], nearest = INFINITY;
    bool allowed[WS_MAX_COMPONENTS], any_pulse = false;
    for (int k = 0; k < model->count; k++) {
        apart[k] = fabs(offset_from(model, k, wanted)), widths[k] = ws_burst_width(model, k);
        any_pulse |= apart[k] < 2 * wanted.width && !is_like_interference(a, k);
    }
    for (int k = 0; k < model->count; k++) {
        allowed[k] = !(any_pulse && is_like_interference(a, k)) && !is_anothers(a, k);
        if (allowed[k] && apart[k] < 2 * wanted.width + widths[k]) nearest = fmin(nearest, apart[k]);
    }
    a->found = isfinite(nearest);
    for (int k = 0; k < model->count; k++)
        parts[k].neighbour = !a->found || !allowed[k] || apart[k] > fmax(nearest, 0.8 * wanted.width);
    for (int pass = 1; pass < model->count; pass++)
        for (int k = 0; k < model->count; k++)
            for (int j = 0; j < model->count; j++) {
                if (parts[j].neighbour || !parts[k].neighbour || !allowed[k]) continue;
                /* To join a far brighter component changes everything, and so needs more. */
                const double linked = parts[k].power > 10 * parts[j].power ? 1 : LINKED_WIDTHS;
                parts[k].neighbour = fabs(parts[k].value[WS_TIME] - parts[j].value[WS_TIME]) >
                                     linked * (widths[j] + widths[k]);
            }
}

static ws_indices hull(ws_indices a, ws_indices b) {
    return (ws_indices){WS_MIN(a.first, b.first), WS_MAX(a.end, b.end)};
}

/* The columns that hold the guess and the burst's components, with that many widths on each side. */
static ws_indices window_for(const analysis *a, double dm, double widths) {
    const ws_burst_model *model = &a->model;
    ws_burst_place wanted = wanted_place(a);
    wanted.time += (wanted.dm - dm) * (model->count ? model->parts->pivot_sweep : middle_sweep(a));
    ws_indices window = ws_burst_columns(&a->cut, &wanted, widths, widths);
    for (int k = 0; k < model->count; k++) {
        const ws_component *part = model->parts + k;
        const ws_burst_place own = {part->value[WS_TIME] + (model->dm - dm) * part->pivot_sweep,
                                    ws_burst_width(model, k) + 0.7, dm};
        if (part->neighbour && is_like_interference(a, k)) continue;
        const double before = part->neighbour ? widths - 2 : widths;
        const double tail = part->neighbour ? 0 : 16 * ws_burst_peak_delay(model, k) / own.width;
        window = hull(window, ws_burst_columns(&a->cut, &own, before, before + tail));
    }
    /* The rest must be left for the noise. */
    const int most = a->cut.columns / 3, middle = a->cut.columns / 2;
    window.first = WS_CLAMP(window.first, middle - most, middle + most - 1);
    return (ws_indices){window.first, WS_CLAMP(window.end, window.first + 1, middle + most)};
}

static ws_indices band_at(const analysis *a, const ws_burst_place *place) {
    ws_burst_spectrum_sums sums = {0};
    for (int b = 0; b < a->bands.count; b++)
        ws_subbands_add(&a->bands, b, ws_burst_columns(&a->cut, place, 0.6, 0.6), NULL, &sums);
    return ws_subbands_find_band(&sums, a->bands.count);
}

/* A burst in a small part of the band gets narrower sub-bands, around it. */
static ws_indices rows_to_fit(const analysis *a, const ws_burst_place *place) {
    ws_burst_place wanted = wanted_place(a);
    wanted.time += (wanted.dm - place->dm) * middle_sweep(a);
    const ws_indices band =
        hull(band_at(a, place),
             fabs(wanted.time - place->time) < place->width ? band_at(a, place) : band_at(a, &wanted));
    const int first = a->bands.band[band.first].rows.first, end = a->bands.band[band.end - 1].rows.end;
    const int margin = 3 * (end - first);
    if (band.end - band.first > WS_BURST_SUBBANDS / 10) return (ws_indices){0, a->cut.rows};
    return (ws_indices){WS_MAX(first - margin, 0), WS_MIN(end + margin, a->cut.rows)};
}

static double smearing_at(const analysis *a, double dm) {
    const ws_header *header = &a->reader->stream->header;
    const double left_dm = isnan(header->dm) && !a->wanted.unsmeared ? fabs(dm - header->coherent_dm) : 0;
    return 2 * a->wanted.dispersion_constant * left_dm * a->cut.row_width_mhz / a->cut.step_s;
}

static bool start_model(analysis *a, const ws_burst_place *place, double widths, ws_indices *rows,
                        ws_error *err) {
    const ws_dynspec *cut = &a->cut;
    const double first_mhz = cut->row->freq_mhz, last_mhz = cut->row[cut->rows - 1].freq_mhz;
    a->smearing = smearing_at(a, place->dm);
    a->model = (ws_burst_model){.dm = place->dm,
                                .smearing = a->smearing,
                                .span_mhz = fmax(fabs(last_mhz - first_mhz) + cut->row_width_mhz, 1e-9)};
    a->data.window = hull(window_for(a, place->dm, 3), ws_burst_columns(cut, place, widths, widths));
    if (!ws_subbands_sum(&a->bands, cut, (ws_indices){0, cut->rows}, place->dm, a->data.window, place->width,
                         err))
        return false;
    *rows = rows_to_fit(a, place);
    if (rows->end - rows->first < cut->rows &&
        !ws_subbands_sum(&a->bands, cut, *rows, place->dm, a->data.window, place->width, err))
        return false;
    const ws_indices band = band_at(a, place);
    const double sweep = fabs(cut->row[a->bands.band[band.end - 1].rows.end - 1].sweep -
                              cut->row[a->bands.band[band.first].rows.first].sweep);
    const double reach = DM_WIDTHS * fmax(wanted_place(a).width, place->width) / sweep;
    a->data.least_dm = place->dm - reach, a->data.most_dm = place->dm + reach;
    ws_burst_add_component(&a->data, &a->model, place->time, place->width, band);
    a->model.tail_mhz = a->model.parts->pivot_mhz;
    return true;
}

static double narrowest(const ws_burst_model *model) {
    double width = INFINITY;
    for (int k = 0; k < model->count; k++)
        if (!model->parts[k].neighbour) width = fmin(width, ws_burst_width(model, k));
    return width;
}

/* A neighbour that drifts seems to have another DM, which must not become the burst's. Returns whether
 * anything changed. */
static bool free_neighbours(analysis *a) {
    bool changed = false;
    for (ws_component *part = a->model.parts; part < a->model.parts + a->model.count; part++) {
        const bool own_dm = part->neighbour && a->found && !a->data.dm_fixed;
        changed |= own_dm != part->own_dm;
        part->own_dm = own_dm;
        if (!own_dm) part->value[WS_EXTRA_DM] = 0;
    }
    return changed;
}

/* A bright neighbour that the window's edge cuts through can draw the whole fit away from the burst. */
static bool has_left_window(const analysis *a) {
    const double time = a->model.parts->value[WS_TIME];
    return !a->found && a->model.count == 1 && (time < a->data.window.first || time > a->data.window.end);
}

/* Each round has a better DM and window than the last. */
static bool fit(analysis *a, const ws_burst_place *place, const ws_run *run, ws_error *err) {
    ws_indices rows;
    free(a->data.work);
    a->data =
        (ws_burst_data){&a->bands, .dm_fixed = a->wanted.dm_fixed, .work = ws_burst_work_new(a->cut.columns)};
    if (!a->data.work) return ws_fail_memory(err);
    if (!start_model(a, place, 3, &rows, err)) return false;
    for (int round = 1;; round++) {
        if (!ws_run_step(run, "fitting", 1, 1, err)) return false;
        ws_burst_choose(&a->data, a->smearing, &a->model, &a->rival);
        choose_own(a);
        if (round == 1 && has_left_window(a)) {
            if (!start_model(a, place, 5, &rows, err)) return false;
            continue;
        }
        for (int pass = 0; pass < 2 && free_neighbours(a); pass++) {
            ws_burst_choose(&a->data, a->smearing, &a->model, &a->rival);
            choose_own(a);
        }
        if (free_neighbours(a)) ws_burst_fit(&a->data, &a->model, -1, LAST_STEPS);
        const ws_indices needed = window_for(a, a->bands.dm, 2), window = a->data.window;
        const double sweep = fabs(a->cut.row[rows.end - 1].sweep - a->cut.row[rows.first].sweep);
        const bool settled = needed.first >= window.first && needed.end <= window.end &&
                             fabs(a->model.dm - a->bands.dm) * sweep < narrowest(&a->model);
        const bool lost = !(fabs(a->model.dm - a->cut.dm) * sweep < a->cut.columns / 2.0);
        if (settled || lost || !a->found || round == MAX_ROUNDS) return true;
        a->data.window = window_for(a, a->model.dm, 3);
        const bool smeared = a->model.smearing == a->smearing;
        a->smearing = smearing_at(a, a->model.dm), a->model.smearing = smeared ? a->smearing : 0;
        if (!ws_subbands_sum(&a->bands, &a->cut, rows, a->model.dm, a->data.window, place->width, err))
            return false;
    }
}

/* Whether a mask lies across the burst's track, between those frequencies. */
static bool is_crossed(const analysis *a, const ws_burst *burst, double lo_mhz, double hi_mhz) {
    const int column = (int)WS_CLAMP((burst->from_s + burst->to_s - 2 * a->cut.first_s) / (2 * a->cut.step_s),
                                     0, a->cut.columns - 1);
    for (int r = 0; a->reader->stream->unweighted && r < a->cut.rows; r++)
        if (isnan(ws_dynspec_values(&a->cut, r)[column]) && a->cut.row[r].absent_share < 1 &&
            a->cut.row[r].freq_mhz >= lo_mhz && a->cut.row[r].freq_mhz <= hi_mhz)
            return true;
    return false;
}

/* Whether the burst is so bright that cleaning may have masked part of it. */
static bool may_be_masked(const analysis *a, const ws_burst *burst) {
    const double rows = (burst->freq_hi_mhz - burst->freq_lo_mhz) / a->cut.row_width_mhz;
    return burst->whole.snr >= SPARED_SNR * sqrt(rows) && is_crossed(a, burst, 0, INFINITY);
}

/* Reads again for as long as the burst turns out to be much wider, finer or brighter than the cut-out suits.
 */
static bool settle(analysis *a, ws_burst *burst, const ws_run *run, ws_error *err) {
    ws_burst_guess guess = at_fixed_dm(&a->reader->stream->header, a->wanted);
    ws_burst_view view = {0};
    int masked_count = 0; /* of the fit through every mask, once those are in doubt */
    double masked_width_s = 0;
    for (int reads = 1;; reads++) {
        ws_burst_place place;
        ws_dynspec_free(&a->cut);
        if (!ws_burst_locate(&a->cut, &place, a->reader, &guess, view, run, err)) return false;
        const double step_s = a->cut.step_s;
        if (guess.width_s == 0) {
            guess.time_s = a->cut.first_s + place.time * step_s;
            guess.dm = place.dm, guess.width_s = place.width * step_s;
            a->wanted = guess;
            continue;
        }
        if (!fit(a, &place, run, err)) return false;
        if (!a->found) return true;
        ws_burst_outline(&a->data, &a->model, burst);
        const double band_mhz = burst->freq_hi_mhz - burst->freq_lo_mhz;
        burst->spared = view.spared;
        burst->crossed = is_crossed(a, burst, burst->freq_lo_mhz - band_mhz, burst->freq_hi_mhz + band_mhz);
        /* What was masked only added to the burst if its shape is the same. Otherwise it was interference. */
        const bool spoilt =
            view.spared && (a->model.count > masked_count || fabs(burst->width_s / masked_width_s - 1) > 0.1);
        if (view.spared && !spoilt) return true;
        const double extent_s = fmax(burst->width_s, (burst->to_s - burst->from_s) / 3);
        const bool coarse = narrowest(&a->model) < FINEST_COLUMNS && a->cut.bin > 1 && view.step_s == 0;
        if (!spoilt && (reads >= MAX_READS || burst->whole.snr < LEAST_SNR ||
                        !(coarse || extent_s > 2.5 * guess.width_s))) {
            if (masked_count > 0 || !may_be_masked(a, burst)) return true;
            masked_count = a->model.count, masked_width_s = burst->width_s;
        }
        if (masked_count > 0) {
            view.spared = !spoilt;
            continue;
        }
        if (coarse) view.step_s = narrowest(&a->model) * step_s / (3 * FINEST_COLUMNS);
        guess.time_s = (burst->from_s + burst->to_s) / 2;
        guess.dm = a->model.dm, guess.width_s = extent_s;
    }
}

static bool is_a_burst(const analysis *a, const ws_burst_guess *guess, const ws_burst *burst, ws_error *err) {
    const double snr = a->found ? burst->whole.snr : 0;
    if (snr >= (guess->width_s > 0 ? LEAST_SNR : LEAST_BLIND_SNR)) return true;
    for (int k = 0; !a->found && k < a->model.count; k++)
        if (is_anothers(a, k) && a->model.parts[k].power > LEAST_SNR * LEAST_SNR)
            return ws_fail(err, "what is near %.4f s and DM %g belongs to another candidate", guess->time_s,
                           guess->dm);
    return ws_fail(err, "there is no burst near %.4f s and DM %g: the best fit has S/N %.1f", guess->time_s,
                   guess->dm, snr);
}

bool ws_burst_measure(ws_burst *burst, ws_burst_reader *reader, const ws_burst_guess *guess,
                      const ws_run *run, ws_error *err) {
    analysis a = {reader, .wanted = *guess, .given = guess};
    const bool ok = settle(&a, burst, run, err) && is_a_burst(&a, guess, burst, err) &&
                    ws_burst_report(&a.data, &a.model, &a.rival, burst, err);
    burst->unsmeared = a.model.smearing < a.smearing;
    free(a.data.work);
    ws_subbands_free(&a.bands);
    ws_dynspec_free(&a.cut);
    return ok;
}

int ws_burst_foresee(ws_burst_reader *reader, const ws_burst_guess *guesses, int count, const ws_run *run) {
    const ws_header *header = &reader->stream->header;
    const size_t room = run->memory ? WS_MIN(run->memory / 2, AHEAD_BYTES) : AHEAD_BYTES;
    ws_dynspec_request requests[WS_BURSTS_AHEAD];
    ws_error ignored; /* measuring the burst will say */
    int taken = 0;
    for (size_t bytes = 0; taken < WS_MIN(count, WS_BURSTS_AHEAD); taken++) {
        const ws_burst_guess guess = at_fixed_dm(header, guesses[taken]);
        if (!ws_burst_request(requests + taken, header, &guess, (ws_burst_view){0}, &ignored) ||
            (bytes += ws_burst_cut_bytes(header, requests + taken)) > room)
            break;
    }
    ws_burst_read_ahead(reader, requests, taken, run, &ignored);
    return taken;
}
