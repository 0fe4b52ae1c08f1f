/* PSRDADA: a header of text, then samples in an order that the instrument's name selects. */
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "formats/voltages/frames.h"
#include "formats/voltages/keys.h"

enum { USUAL_HEADER_BYTES = 4096, MAX_HEADER_BYTES = 1 << 20 };

/* These keep a lane for each signal, polarisation slowest, in frames of a few samples. */
static const struct instrument {
    const char *name;
    int frame_samples, ndim, nbits;
    bool one_channel, offset, swapped_pairs;
} instruments[] = {
    {"MKBF", 256, 2, 8, false, false, false},   {"MKBFRo", 256, 2, 8, false, false, true},
    {"CASPSR", 4, 1, 8, true, false, false},    {"UWB", 2048, 2, 16, true, true, false},
    {"Medusa", 2048, 2, 16, true, true, false},
};

static bool has_header_at(const ws_infile *file, int64_t offset) {
    char text[USUAL_HEADER_BYTES + 1] = {0};
    int64_t left = ws_infile_size(file) - offset;
    ws_error ignored;
    return ws_infile_read(file, offset, text, left < USUAL_HEADER_BYTES ? left : USUAL_HEADER_BYTES,
                          &ignored) &&
           (strcasestr(text, "HDR_SIZE") || (strcasestr(text, "NBIT") && strcasestr(text, "TSAMP")));
}

static bool recognise(const ws_infile *file) {
    return has_header_at(file, 0);
}

static bool read_text(ws_part *part, double bytes, ws_error *err) {
    if (!(bytes >= 1 && bytes <= MAX_HEADER_BYTES && bytes == floor(bytes)))
        return ws_fail(err, "%s: HDR_SIZE is %.15g; it must be 1 to %d", part->path, bytes, MAX_HEADER_BYTES);
    free(part->details);
    part->details = calloc((size_t)bytes + 1, 1);
    if (!part->details) return ws_fail_memory(err);
    return ws_infile_read(part->file, 0, part->details,
                          (size_t)fmin(bytes, (double)ws_infile_size(part->file)), err);
}

static bool set_instrument(ws_part *part, const struct instrument *known, ws_error *err) {
    const ws_header *header = &part->header;
    ws_frames *frames = part->frames;
    if (frames->format.ndim != known->ndim || header->nbits != known->nbits ||
        (known->one_channel && header->nchan != 1))
        return ws_fail(err, "%s: the layout of INSTRUMENT %s is known only for NDIM %d and NBIT %d%s",
                       part->path, known->name, known->ndim, known->nbits,
                       known->one_channel ? ", with NCHAN 1" : "");
    ws_frames_set_lanes(part, header->nchan * header->npol, true);
    frames->frame_samples = known->frame_samples;
    frames->format.offset = known->offset;
    frames->swapped_pairs = known->swapped_pairs;
    return true;
}

static bool set_layout(ws_part *part, const char *text, const ws_open_options *options, ws_error *err) {
    char value[WS_VALUE_BYTES];
    ws_key_text(text, "INSTRUMENT", value);
    for (size_t i = 0; i < sizeof instruments / sizeof instruments[0]; i++)
        if (strcasecmp(value, instruments[i].name) == 0) return set_instrument(part, &instruments[i], err);
    if (part->header.nbits < 8)
        return ws_fail(err, "%s: the coding of %d-bit samples from INSTRUMENT \"%s\" is not known",
                       part->path, part->header.nbits, value);
    if (*ws_key_text(text, "ORDER", value) && value[0] != 'T' && part->header.nchan > 1)
        return ws_fail(err, "%s: ORDER is %s; only samples with time slowest can be read", part->path, value);
    ws_frames_set_lanes(part, 1, ws_pol_slowest(options, strcmp(value, "TPF") == 0));
    part->frames->frame_samples = WS_MAX_SAMPLES;
    return true;
}

static bool set_shape(ws_part *part, const char *text, const ws_open_options *options, ws_error *err) {
    char state[WS_VALUE_BYTES];
    if (*ws_key_text(text, "STATE", state) && strcasecmp(state, "Nyquist") != 0 &&
        strcasecmp(state, "Analytic") != 0)
        return ws_fail(err, "%s: STATE is %s; only PSRDADA files of voltages can be read", part->path, state);
    double nbits = ws_key_number(text, "NBIT", NAN), npol = ws_key_number(text, "NPOL", NAN);
    if (isnan(nbits) || isnan(npol))
        return ws_fail(err, "%s: the header has no number for %s", part->path,
                       isnan(nbits) ? "NBIT" : "NPOL");
    if (!ws_frames_set_shape(part, ws_key_number(text, "NCHAN", 1), npol, ws_key_number(text, "NDIM", 1),
                             nbits == -32 ? 32 : nbits, err) ||
        !set_layout(part, text, options, err))
        return false;
    ws_voltage_format *format = &part->frames->format;
    if (options->is_signed) format->offset = options->is_signed < 0;
    if (format->offset && nbits == 8) format->bias = 0.5f;
    return true;
}

static bool parse_utc(const char *text, double *mjd, double *seconds) {
    struct tm date = {0};
    const char *rest = strptime(text, "%Y-%m-%d", &date);
    rest = rest && *rest ? strptime(rest + 1, "%H:%M:%S", &date) : NULL;
    if (!rest || (*rest && *rest != '.')) return false;
    *seconds = date.tm_hour * 3600 + date.tm_min * 60 + date.tm_sec + strtod(rest, NULL);
    date.tm_hour = date.tm_min = date.tm_sec = 0;
    *mjd = (double)timegm(&date) / 86400 + WS_UNIX_EPOCH_MJD;
    return true;
}

static bool set_start(ws_part *part, const char *text, double time_bytes, const ws_open_options *options,
                      ws_error *err) {
    char value[WS_VALUE_BYTES];
    double mjd = options->mjd, seconds = 0;
    if (mjd == 0 && *ws_key_text(text, "UTC_START", value)) {
        if (!parse_utc(value, &mjd, &seconds))
            return ws_fail(
                err, "%s: UTC_START is \"%s\", not yyyy-mm-dd-hh:mm:ss; the option mjd of ws.open sets it",
                part->path, value);
        if (!strchr(value, '.')) seconds += 1e-12 * ws_key_number(text, "PICOSECONDS", 0);
    } else if (mjd == 0) {
        long double precise = strtold(ws_key_text(text, "MJD_START", value), NULL);
        if (precise == 0) return ws_need_options(part, "PSRDADA without UTC_START", ", mjd", err);
        mjd = (double)floorl(precise);
        seconds = (double)((precise - mjd) * 86400);
    }
    seconds += ws_key_number(text, "OBS_OFFSET", 0) / time_bytes * part->header.tsamp_s;
    return ws_part_set_start(part, "UTC_START, PICOSECONDS and OBS_OFFSET", mjd, seconds, err);
}

static bool add_samples(ws_part *part, const char *text, int64_t header_bytes, int64_t time_bytes,
                        const ws_run *run, ws_error *err) {
    ws_frames *frames = part->frames;
    int64_t bytes = ws_infile_size(part->file) - header_bytes;
    double declared = ws_key_number(text, "FILE_SIZE", 0), overlap = ws_key_number(text, "OBS_OVERLAP", 0);
    if (declared > 0 && declared < (double)bytes &&
        has_header_at(part->file, header_bytes + (int64_t)declared))
        return ws_fail(err,
                       "%s: has a second header after FILE_SIZE bytes; open the files as a list, and do not "
                       "concatenate them",
                       part->path);
    if (overlap > 0 && overlap < 1e15) frames->overlap = (int64_t)overlap / time_bytes;
    int64_t unit = frames->frame_samples == WS_MAX_SAMPLES ? 1 : frames->frame_samples,
            step = unit * time_bytes;
    if (bytes > step && bytes % step)
        ws_run_warn(run, "%s: is cut short; its last %lld bytes are left out", part->path,
                    (long long)(bytes % step));
    return ws_frames_add(part, (ws_stretch){.count = bytes / step * unit, .byte = header_bytes, .step = step},
                         err);
}

static bool describe(ws_part *part, const ws_open_options *options, const ws_run *run, ws_error *err) {
    if (!read_text(part, USUAL_HEADER_BYTES, err)) return false;
    double header_bytes = ws_key_number(part->details, "HDR_SIZE", USUAL_HEADER_BYTES);
    if (!read_text(part, header_bytes, err)) return false;
    if (header_bytes > (double)ws_infile_size(part->file))
        return ws_fail(err, "%s: ends inside its header of %.0f bytes", part->path, header_bytes);
    const char *text = part->details;
    ws_header *header = &part->header;
    if (!set_shape(part, text, options, err)) return false;
    ws_key_labels(text, "SOURCE", "TELESCOPE", "RA", "DEC", header);
    header->coherent_dm = ws_key_number(text, "COHERENT_DM", 0);
    if (isnan(header->coherent_dm)) return ws_fail(err, "%s: COHERENT_DM is not a number", part->path);
    int64_t time_bytes = ws_lane_bytes(&part->frames->format, part->frames->format.nlanes);
    return ws_part_set_tsamp(part, "TSAMP", 1e-6 * ws_key_number(text, "TSAMP", NAN), options, err) &&
           ws_frames_set_band(part, "FREQ and BW", ws_key_number(text, "FREQ", NAN),
                              ws_key_number(text, "BW", NAN), options, run, err) &&
           set_start(part, text, (double)time_bytes, options, err) &&
           add_samples(part, text, (int64_t)header_bytes, time_bytes, run, err);
}

const ws_reader ws_dada_reader = {.name = "PSRDADA",
                                  .recognise = recognise,
                                  .options = "signed sideband pol_order mjd",
                                  .describe = describe};
