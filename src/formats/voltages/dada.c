/* PSRDADA: a header of text, then voltages or detected spectra in an order that the instrument's name
 * selects. */
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "core/place.h"
#include "formats/presto.h"
#include "formats/voltages/frames.h"
#include "formats/voltages/keys.h"

enum { USUAL_HEADER_BYTES = 4096, MAX_HEADER_BYTES = 1 << 20 };

/* These keep a lane for each signal, polarisation slowest, in frames of a few samples. */
static const struct instrument {
    const char *names;
    int frame_samples, ndim, nbits;
    const char *single; /* a key that must be 1 */
    bool offset, swapped_pairs;
} instruments[] = {
    {"MKBF MeerKAT", 256, 2, 8, NULL, false, false},   {"MKBFRo", 256, 2, 8, NULL, false, true},
    {"KPSR", 128, 2, 8, "NPOL", false, false},         {"CASPSR", 4, 1, 8, "NCHAN", false, false},
    {"UWB Medusa", 2048, 2, 16, "NCHAN", true, false},
};

/* DSPSR gives each of these an unpacker of its own, for a layout that would be misread as the plain one. */
static const char other_layouts[] = "APSR Boreas BPSR CPSR2 LFAASP LowCBF LuMP Mark5b VDIF";

/* Leaves the bytes from there on in `text`. */
static bool has_header_at(const ws_infile *file, int64_t offset, char text[static USUAL_HEADER_BYTES + 1]) {
    const size_t bytes = (size_t)fmin((double)(ws_infile_size(file) - offset), USUAL_HEADER_BYTES);
    ws_error ignored;
    memset(text, 0, USUAL_HEADER_BYTES + 1);
    return ws_infile_read(file, offset, text, bytes, &ignored) &&
           (strcasestr(text, "HDR_SIZE") || (strcasestr(text, "NBIT") && strcasestr(text, "TSAMP")));
}

/* As in DSPSR, the header of NAME.dada may be NAME.hdr or NAME.dada.hdr. */
static bool find_header_file(const ws_infile *file, char found[static PATH_MAX]) {
    const char *path = ws_infile_path(file), *dot = strrchr(path, '.');
    snprintf(found, PATH_MAX, "%.*s.hdr",
             (int)(dot && !strchr(dot, '/') ? (size_t)(dot - path) : strlen(path)), path);
    if (!ws_place_exists(found)) snprintf(found, PATH_MAX, "%s.hdr", path);
    return ws_place_exists(found);
}

/* DSPSR's users keep such headers beside VDIF and Mark 5B too, which have readers of their own. */
static bool recognise(const ws_infile *file) {
    char text[USUAL_HEADER_BYTES + 1], path[PATH_MAX];
    if (has_header_at(file, 0, text)) return true;
    if (ws_has_extension(ws_infile_path(file), ".vdif") || ws_has_extension(ws_infile_path(file), ".m5b") ||
        !find_header_file(file, path))
        return false;
    ws_error ignored;
    ws_infile *beside = ws_infile_open_unrecorded(path, &ignored);
    const bool found =
        beside && has_header_at(beside, 0, text) && !ws_key_is(text, "INSTRUMENT", "VDIF Mark5b");
    ws_infile_close(beside);
    return found;
}

/* Leaves the text in part->details, and sets where the samples start. */
static bool read_header(ws_part *part, int64_t *first_byte, ws_error *err) {
    char start[USUAL_HEADER_BYTES + 1], path[PATH_MAX];
    if (!has_header_at(part->file, 0, start) && find_header_file(part->file, path)) {
        part->companion = ws_infile_open(path, err);
        if (!part->companion) return false;
    }
    const ws_infile *file = part->companion ? part->companion : part->file;
    const double size = (double)ws_infile_size(file),
                 bytes = part->companion ? size : ws_key_number(start, "HDR_SIZE", USUAL_HEADER_BYTES);
    if (!(bytes >= 1 && bytes <= MAX_HEADER_BYTES && bytes == floor(bytes)))
        return ws_fail(err, "%s: HDR_SIZE is %.15g; it must be 1 to %d", ws_infile_path(file), bytes,
                       MAX_HEADER_BYTES);
    if (bytes >= size && !part->companion && ws_has_extension(part->path, ".hdr"))
        return ws_fail(err, "%s: is only a PSRDADA header; open the file of samples beside it", part->path);
    if (bytes > size) return ws_fail(err, "%s: ends inside its header of %.0f bytes", part->path, bytes);
    *first_byte = part->companion ? 0 : (int64_t)bytes;
    part->details = calloc((size_t)bytes + 1, 1);
    return part->details ? ws_infile_read(file, 0, part->details, (size_t)bytes, err) : ws_fail_memory(err);
}

static bool set_instrument(ws_part *part, const char *text, const struct instrument *known, ws_error *err) {
    const ws_header *header = &part->header;
    ws_frames *frames = part->frames;
    char name[WS_VALUE_BYTES];
    if (!frames || frames->format.ndim != known->ndim || header->nbits != known->nbits ||
        (known->single && ws_key_number(text, known->single, 1) != 1))
        return ws_fail(
            err, "%s: the layout of INSTRUMENT %s is known only for voltages of NDIM %d and NBIT %d%s%s",
            part->path, ws_key_text(text, "INSTRUMENT", name), known->ndim, known->nbits,
            known->single ? ", with 1 for " : "", known->single ? known->single : "");
    ws_frames_set_lanes(part, header->nchan * header->npol, true);
    frames->frame_samples = known->frame_samples;
    frames->format.offset = known->offset;
    frames->swapped_pairs = known->swapped_pairs;
    return true;
}

/* ORDER names axes, slowest first: time, frequency, polarisation, and signal, which is a beam or an antenna.
 */
static bool read_order(const ws_part *part, const char *text, bool *pol_slowest, ws_error *err) {
    char value[WS_VALUE_BYTES], axes[WS_VALUE_BYTES] = "", *end = axes;
    const bool one_signal = ws_key_number(text, "NANT", 1) == 1 && ws_key_number(text, "NBEAM", 1) == 1;
    for (const char *axis = ws_key_text(text, "ORDER", value); *axis; axis++)
        if (*axis == 'F'   ? part->header.nchan > 1
            : *axis == 'P' ? part->header.npol > 1
                           : *axis != 'S' || !one_signal)
            *end++ = *axis;
    if (strlen(axes) == 3) *pol_slowest = strcmp(axes, "TPF") == 0;
    return strncmp(axes, "TFP", strlen(axes)) == 0 || strncmp(axes, "TPF", strlen(axes)) == 0 ||
           ws_fail(err, "%s: ORDER is %s; only one beam or antenna, with time slowest, can be read",
                   part->path, value);
}

/* Intensities are unsigned, and voltages signed, unless ENCODING says otherwise. */
static bool set_layout(ws_part *part, const char *text, const ws_open_options *options, ws_error *err) {
    for (size_t i = 0; i < sizeof instruments / sizeof instruments[0]; i++)
        if (ws_key_is(text, "INSTRUMENT", instruments[i].names))
            return set_instrument(part, text, &instruments[i], err);
    char name[WS_VALUE_BYTES], state[WS_VALUE_BYTES];
    const int nbits = part->header.nbits;
    if (nbits < 8 || ws_key_is(text, "INSTRUMENT", other_layouts))
        return ws_fail(
            err,
            "%s: the layout of %d-bit samples from INSTRUMENT \"%s\" is not known; convert them with DSPSR",
            part->path, nbits, ws_key_text(text, "INSTRUMENT", name));
    const bool big_endian = nbits > 8 && ws_key_is(text, "ENDIAN", "BIG");
    /* STATE is DSPSR's key. Detected data without it are in the order of Effelsberg's spectrometers. */
    const bool one_dimension = ws_key_number(text, "NDIM", 1) == 1;
    bool pol_slowest = !part->frames && one_dimension && !*ws_key_text(text, "STATE", state);
    if (!read_order(part, text, &pol_slowest, err)) return false;
    pol_slowest = ws_pol_slowest(options, pol_slowest);
    if (part->frames) {
        ws_frames_set_lanes(part, 1, pol_slowest);
        part->frames->frame_samples = WS_ENDLESS_VOLTAGES;
        part->frames->format.offset = ws_key_is(text, "ENCODING", "OFFSETBINARY");
        return !big_endian ||
               ws_fail(err, "%s: ENDIAN is BIG; only little-endian voltages can be read", part->path);
    }
    const bool is_signed =
        options->is_signed ? options->is_signed > 0 : ws_key_is(text, "ENCODING", "TWOSCOMPLEMENT");
    part->format.kind = nbits == 32 ? WS_SAMPLE_FLOAT : is_signed ? WS_SAMPLE_SIGNED : WS_SAMPLE_UNSIGNED;
    part->format.high_first = big_endian;
    part->layout.interleaved = part->header.npol > 1 && !pol_slowest;
    return true;
}

/* Sets *pol_type to the products of detected data, and leaves it NULL for voltages. Without STATE, real
 * voltages would be two at most, and 1 / (2 * a channel's width) apart. */
static bool find_products(const ws_part *part, const char *text, double products,
                          const ws_open_options *options, const char **pol_type, const ws_run *run,
                          ws_error *err) {
    char state[WS_VALUE_BYTES];
    const double ndim = ws_key_number(text, "NDIM", 1),
                 width_mhz = options->foff_mhz != 0
                                 ? options->foff_mhz
                                 : ws_key_number(text, "BW", NAN) / ws_key_number(text, "NCHAN", 1);
    if (ws_key_is(text, "STATE", "Intensity PP QQ Stokes"))
        *pol_type = products == 2 ? "AABB" : "IQUV";
    else if (ws_key_is(text, "STATE", "PPQQ Coherence") || (!*ws_key_text(text, "STATE", state) && ndim == 4))
        *pol_type = "AABB";
    else if (*state && !ws_key_is(text, "STATE", "Nyquist Analytic"))
        return ws_fail(err, "%s: STATE is %s, which is neither voltages nor holds total intensity",
                       part->path, state);
    else if (!*state && ndim == 1 && (products == 4 || fabs(width_mhz) * 1e6 * part->header.tsamp_s > 1.5)) {
        *pol_type = products == 4 ? "IQUV" : "AABB";
        if (!options->pol_type)
            ws_run_warn(
                run,
                "%s: has no STATE, and is read as detected %s; the option pol_type of ws.open settles it",
                part->path, products == 1 ? "power" : *pol_type);
    }
    if (*pol_type && options->pol_type) *pol_type = options->pol_type;
    const char *unfit = *pol_type             ? options->sideband ? "sideband" : NULL
                        : options->pol_type   ? "pol_type"
                        : options->big_endian ? "big_endian"
                                              : NULL;
    return !unfit || ws_fail(err, "%s: holds %s, for which ws.open has no option %s", part->path,
                             *pol_type ? "detected data" : "voltages", unfit);
}

static bool set_shape(ws_part *part, const char *text, const ws_open_options *options, const ws_run *run,
                      ws_error *err) {
    double nbits = ws_key_number(text, "NBIT", NAN), npol = ws_key_number(text, "NPOL", NAN);
    if (isnan(nbits) || isnan(npol))
        return ws_fail(err, "%s: the header has no number for %s", part->path,
                       isnan(nbits) ? "NBIT" : "NPOL");
    if (nbits == -32) nbits = 32;
    const double nchan = ws_key_number(text, "NCHAN", 1), ndim = ws_key_number(text, "NDIM", 1);
    const char *pol_type = NULL;
    if (!find_products(part, text, npol * ndim, options, &pol_type, run, err) ||
        !(pol_type ? ws_part_set_shape(part, nchan, npol * ndim, nbits, pol_type, err)
                   : ws_frames_set_shape(part, nchan, npol, ndim, nbits, err)) ||
        !set_layout(part, text, options, err))
        return false;
    part->header.pol.circular = ws_key_is(text, "BASIS", "Circular");
    part->header.pol.swapped = ws_key_number(text, "FD_HAND", 1) < 0;
    if (part->frames) ws_set_offset_binary(&part->frames->format, part->frames->format.offset, options);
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
    char next[USUAL_HEADER_BYTES + 1];
    int64_t bytes = ws_infile_size(part->file) - header_bytes;
    double declared = ws_key_number(text, "FILE_SIZE", 0), overlap = ws_key_number(text, "OBS_OVERLAP", 0);
    if (declared > 0 && declared < (double)bytes &&
        has_header_at(part->file, header_bytes + (int64_t)declared, next))
        return ws_fail(err,
                       "%s: has a second header after FILE_SIZE bytes; open the files as a list, and do not "
                       "concatenate them",
                       part->path);
    int64_t unit = !frames || frames->frame_samples == WS_ENDLESS_VOLTAGES ? 1 : frames->frame_samples,
            step = unit * time_bytes;
    if (bytes > step && bytes % step && !ws_infile_pipe(part->file))
        ws_run_warn(run, "%s: is cut short; its last %lld bytes are left out", part->path,
                    (long long)(bytes % step));
    if (!frames) {
        part->header.nsamp = bytes / step;
        part->layout.first_byte = header_bytes;
        part->layout.row_spectra = INT64_MAX;
        return bytes >= step || ws_fail(err, "%s: holds a header but no whole spectrum", part->path);
    }
    if (overlap > 0 && overlap < 1e15) frames->overlap = (int64_t)overlap / time_bytes;
    const int64_t count = ws_infile_pipe(part->file) ? WS_MAX_SAMPLES : bytes / step * unit;
    return ws_frames_add(part, (ws_stretch){.count = count, .byte = header_bytes, .step = step}, err);
}

static bool describe(ws_part *part, const ws_open_options *options, const ws_run *run, ws_error *err) {
    int64_t header_bytes = 0;
    if (!read_header(part, &header_bytes, err)) return false;
    const char *text = part->details;
    ws_header *header = &part->header;
    if (!ws_part_set_tsamp(part, "TSAMP", 1e-6 * ws_key_number(text, "TSAMP", NAN), options, err) ||
        !set_shape(part, text, options, run, err))
        return false;
    ws_key_labels(text, "SOURCE", "TELESCOPE", "RA", "DEC", header);
    header->coherent_dm = ws_key_number(text, "COHERENT_DM", 0);
    if (isnan(header->coherent_dm)) return ws_fail(err, "%s: COHERENT_DM is not a number", part->path);
    const int codes = header->nchan * header->npol * (part->frames ? part->frames->format.ndim : 1);
    const int64_t time_bytes = (int64_t)codes * header->nbits / 8;
    return ws_frames_set_band(part, "FREQ and BW", ws_key_number(text, "FREQ", NAN),
                              ws_key_number(text, "BW", NAN), options, run, err) &&
           set_start(part, text, (double)time_bytes, options, err) &&
           add_samples(part, text, header_bytes, time_bytes, run, err);
}

const ws_reader ws_dada_reader = {.name = "PSRDADA",
                                  .recognise = recognise,
                                  .options = "signed big_endian sideband pol_type pol_order mjd",
                                  .describe = describe};
