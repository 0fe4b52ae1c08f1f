#include "formats/voltages/frames.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define HIGH_LEVEL 3.316505f /* of 2-bit samples, whose low level is 1 */

void ws_frames_free(ws_frames *frames) {
    if (!frames) return;
    free(frames->stretches.items);
    free(frames->signals);
    free(frames->sidebands);
    free(frames);
}

bool ws_frames_set_shape(ws_part *part, double nchan, double npol, double ndim, double nbits, ws_error *err) {
    if (npol != 1 && npol != 2)
        return ws_fail(err, "%s: has %.15g polarisations; voltages have 1 or 2", part->path, npol);
    if (ndim != 1 && ndim != 2)
        return ws_fail(err, "%s: a sample has %.15g parts; voltages have 1 or 2", part->path, ndim);
    if (!ws_part_set_shape(part, nchan, npol, nbits, NULL, err)) return false;
    ws_header *header = &part->header;
    ws_frames *frames = part->frames = calloc(1, sizeof *frames);
    if (!frames) return ws_fail_memory(err);
    frames->format = (ws_voltage_format){.ndim = (int)ndim, .nbits = header->nbits, .levels = {-1, 1}};
    if (nbits == 2)
        memcpy(frames->format.levels, (float[]){-HIGH_LEVEL, -1, 1, HIGH_LEVEL}, sizeof(float[4]));
    frames->ntracks = 1;
    frames->signals = calloc((size_t)header->nchan * header->npol, sizeof *frames->signals);
    header->sidebands = frames->sidebands = malloc((size_t)header->nchan);
    if (!frames->signals || !frames->sidebands) return ws_fail_memory(err);
    header->sampling = ndim == 1 ? WS_REAL_VOLTAGES : WS_COMPLEX_VOLTAGES;
    ws_frames_set_lanes(part, 1, false);
    return true;
}

void ws_set_offset_binary(ws_voltage_format *format, bool by_default, const ws_open_options *options) {
    format->offset = options->is_signed ? options->is_signed < 0 : by_default;
    format->bias = format->offset && format->nbits == 8 ? 0.5f : 0;
}

void ws_use_mark5b_levels(ws_voltage_format *format) {
    static const float levels[2][4] = {{1, -1}, {-HIGH_LEVEL, 1, -1, HIGH_LEVEL}};
    memcpy(format->levels, levels[format->nbits == 2], sizeof format->levels);
}

static ws_signal signal_at(const ws_voltage_format *format, int recorded) {
    return (ws_signal){recorded / format->lane_signals, recorded % format->lane_signals};
}

void ws_frames_set_lanes(ws_part *part, int nlanes, bool pol_slowest) {
    ws_frames *frames = part->frames;
    int nchan = part->header.nchan, npol = part->header.npol;
    frames->format.nlanes = nlanes;
    frames->format.lane_signals = nchan * npol / nlanes;
    for (int p = 0; p < npol; p++)
        for (int c = 0; c < nchan; c++)
            frames->signals[p * nchan + c] =
                signal_at(&frames->format, pol_slowest ? p * nchan + c : c * npol + p);
}

bool ws_pol_slowest(const ws_open_options *options, bool by_default) {
    return options->pol_order ? strcmp(options->pol_order, "slowest") == 0 : by_default;
}

static double sampled_width_mhz(const ws_header *header) {
    return (header->sampling == WS_REAL_VOLTAGES ? 0.5e-6 : 1e-6) / header->tsamp_s;
}

/* The option is a word for all signals, or a letter for each in recorded order. */
static bool apply_sidebands(ws_part *part, const char *option, ws_error *err) {
    const ws_frames *frames = part->frames;
    int nchan = part->header.nchan, nsignals = nchan * part->header.npol;
    bool word = strcmp(option, "upper") == 0 || strcmp(option, "lower") == 0;
    if (!word && (strlen(option) != (size_t)nsignals || option[strspn(option, "ULul")]))
        return ws_fail(
            err, "%s: sideband must be \"upper\", \"lower\", or a U or L for each of the %d recorded signals",
            part->path, nsignals);
    for (int s = 0; s < nsignals; s++) {
        ws_signal signal = frames->signals[s];
        char letter = option[word ? 0 : signal.lane * frames->format.lane_signals + signal.place];
        int8_t sideband = letter == 'U' || letter == 'u' ? 1 : -1;
        if (s >= nchan && frames->sidebands[s - nchan] != sideband)
            return ws_fail(err, "%s: sideband differs between the polarisations at %.9g MHz", part->path,
                           part->freqs_mhz[s - nchan]);
        frames->sidebands[s % nchan] = sideband;
    }
    return true;
}

bool ws_frames_set_band(ws_part *part, const char *key, double centre_mhz, double width_mhz,
                        const ws_open_options *options, const ws_run *run, ws_error *err) {
    const ws_header *header = &part->header;
    double step_mhz = width_mhz / header->nchan;
    for (int c = 0; c < header->nchan; c++)
        part->freqs_mhz[c] =
            header->nchan == 1 ? centre_mhz : centre_mhz + (c - (header->nchan - 1) / 2.0) * step_mhz;
    if (!ws_part_set_band(part, key, step_mhz, options, err)) return false;
    if (!part->frames) return true;
    memset(part->frames->sidebands, (options->foff_mhz != 0 ? options->foff_mhz : step_mhz) > 0 ? 1 : -1,
           (size_t)header->nchan);
    bool settled = options->tsamp_s != 0 || options->foff_mhz != 0;
    if (!settled && fabs(sampled_width_mhz(header) / header->chan_width_mhz - 1) > 1e-3)
        ws_run_warn(run,
                    "%s: channels are %.9g MHz wide (%s), but samples of %.9g s span %.9g MHz; the "
                    "option tsamp_s or foff_mhz of ws.open settles it",
                    part->path, header->chan_width_mhz, key, header->tsamp_s, sampled_width_mhz(header));
    return !options->sideband || apply_sidebands(part, options->sideband, err);
}

static int compare_freqs(const void *a, const void *b, void *freqs_mhz) {
    int i = *(const int *)a, j = *(const int *)b;
    int order = WS_ORDER(((const double *)freqs_mhz)[i], ((const double *)freqs_mhz)[j]);
    return order ? order : WS_ORDER(i, j);
}

/* Signals that share a frequency are its polarisations. `order` lists the signals by rising frequency. */
static bool set_listed_band(ws_part *part, const int *order, int nlanes, int ndim, int nbits,
                            const ws_open_options *options, ws_error *err) {
    const double *listed = options->freqs_mhz;
    int nsignals = options->nfreqs, npol = 1;
    while (npol < nsignals && listed[order[npol]] == listed[order[0]])
        npol++;
    bool even = npol <= 2 && nsignals % npol == 0 && (!options->npol || options->npol == npol);
    for (int s = 1; even && s < nsignals; s++)
        even = (listed[order[s]] == listed[order[s - 1]]) == (s % npol != 0);
    if (!even)
        return ws_fail(err,
                       "%s: freqs_mhz must list each frequency once, or each twice for two polarisations",
                       part->path);
    int nchan = nsignals / npol;
    if (!ws_frames_set_shape(part, nchan, npol, ndim, nbits, err)) return false;
    ws_frames_set_lanes(part, nlanes, false);
    for (int s = 0; s < nsignals; s++) {
        part->freqs_mhz[s / npol] = listed[order[s]];
        part->frames->signals[s % npol * nchan + s / npol] = signal_at(&part->frames->format, order[s]);
    }
    return ws_part_set_band(part, "freqs_mhz", 1, options, err);
}

static bool set_from_list(ws_part *part, int nsignals, int nlanes, int ndim, int nbits,
                          const ws_open_options *options, ws_error *err) {
    if (options->fch1_mhz != 0 || options->foff_mhz != 0 || options->pol_order)
        return ws_fail(err, "%s: freqs_mhz takes the place of fch1_mhz, foff_mhz and pol_order", part->path);
    if (options->nfreqs != nsignals)
        return ws_fail(err, "%s: freqs_mhz needs a value for each of the %d recorded signals, not %d",
                       part->path, nsignals, options->nfreqs);
    int *order = malloc((size_t)nsignals * sizeof *order);
    if (!order) return ws_fail_memory(err);
    for (int s = 0; s < nsignals; s++)
        order[s] = s;
    qsort_r(order, (size_t)nsignals, sizeof *order, compare_freqs, (void *)options->freqs_mhz);
    bool ok = set_listed_band(part, order, nlanes, ndim, nbits, options, err);
    free(order);
    return ok;
}

static bool set_from_step(ws_part *part, int nsignals, int nlanes, int ndim, int nbits,
                          const ws_open_options *options, ws_error *err) {
    int npol = options->npol ? options->npol : 1, nchan = nsignals / npol;
    if (nsignals % npol)
        return ws_fail(err, "%s: %d recorded signals cannot be %d polarisations", part->path, nsignals, npol);
    if (!ws_frames_set_shape(part, nchan, npol, ndim, nbits, err)) return false;
    ws_frames_set_lanes(part, nlanes, ws_pol_slowest(options, nlanes == npol));
    return ws_part_set_band(part, "fch1_mhz", sampled_width_mhz(&part->header), options, err);
}

bool ws_frames_set_from_options(ws_part *part, int nsignals, int nlanes, int ndim, int nbits,
                                const ws_open_options *options, ws_error *err) {
    if (!(options->nfreqs ? set_from_list : set_from_step)(part, nsignals, nlanes, ndim, nbits, options, err))
        return false;
    part->header.chan_width_mhz = sampled_width_mhz(&part->header);
    return apply_sidebands(part, options->sideband, err);
}

void ws_name_missing_options(const ws_open_options *options, int nsignals, char missing[static 128]) {
    bool listed = options->nfreqs > 0, no_step = !listed && options->foff_mhz == 0;
    size_t length = strlen(missing);
    snprintf(missing + length, 128 - length, "%s%s%s%s",
             !listed && !options->npol && nsignals != 1 ? ", npol" : "",
             !listed && options->fch1_mhz == 0 ? ", fch1_mhz" : "",
             no_step && nsignals != (options->npol ? options->npol : 1) ? ", foff_mhz" : "",
             options->sideband ? "" : ", sideband");
}

bool ws_need_options(const ws_part *part, const char *holds, const char *missing, ws_error *err) {
    if (!*missing) return true;
    return ws_fail(
        err, "%s: is %s, and does not record %s. Give %s to ws.open, or to a command as --open %.*s=...%s",
        part->path, holds, missing + 2, strchr(missing + 2, ',') ? "these options" : "this option",
        (int)strcspn(missing + 2, ","), missing + 2,
        strstr(missing, "foff_mhz") ? " For an uneven band, freqs_mhz lists each signal's centre." : "");
}

bool ws_frames_add(ws_part *part, ws_stretch stretch, ws_error *err) {
    if (stretch.count <= 0) return true;
    if (stretch.count > WS_MAX_SAMPLES - stretch.first)
        return ws_fail(err, "%s: spans more than %lld samples", part->path, (long long)WS_MAX_SAMPLES);
    if (stretch.first + stretch.count > part->header.nsamp)
        part->header.nsamp = stretch.first + stretch.count;
    return WS_APPEND(&part->frames->stretches, stretch) || ws_fail_memory(err);
}
