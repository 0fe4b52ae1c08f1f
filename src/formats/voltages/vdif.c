/* VDIF: frames from one or more threads, each with the time of its first sample. */
#include <math.h>
#include <stdio.h>
#include <time.h>

#include "formats/voltages/stamps.h"

enum { MARK5B_EXTENSION = 0xab }; /* a Mark 5B frame inside a VDIF one */

static uint32_t field(uint32_t word, int lowest, int nbits) {
    return word >> lowest & ((1u << nbits) - 1);
}

static int64_t header_bytes(const uint32_t *words) {
    return field(words[0], 30, 1) ? 16 : 32;
}

static int64_t frame_bytes(const uint32_t *words) {
    return 8 * (int64_t)field(words[2], 0, 24);
}

static bool read_stamp(const uint32_t *model, const uint32_t *words, ws_stamp *stamp) {
    *stamp = (ws_stamp){(int)field(words[3], 16, 10), field(words[0], 0, 30), field(words[1], 0, 24)};
    return !field(words[0], 31, 1) && header_bytes(words) == header_bytes(model) && words[2] == model[2] &&
           field(words[1], 24, 6) == field(model[1], 24, 6) && words[3] >> 26 == model[3] >> 26;
}

/* The format has no signature: a frame is known by two that follow it, one in a short file, or by
 * filling its file. */
static bool starts_frame(const uint8_t *bytes, int64_t size, bool at_start) {
    uint32_t words[WS_STAMP_WORDS], next[WS_STAMP_WORDS];
    ws_stamp latest, other;
    ws_load_words(words, bytes);
    int64_t length = frame_bytes(words);
    if (!read_stamp(words, words, &latest) || length < 40 || field(words[2], 29, 3) > 1) return false;
    int followers = 0;
    int64_t at = length;
    for (; at + 32 <= size && at <= 16 * length; at += length) {
        ws_load_words(next, bytes + at);
        if (!read_stamp(words, next, &other) || llabs(other.second - latest.second) > 1 ||
            (other.thread == latest.thread && other.number == latest.number && other.second == latest.second))
            continue;
        if (++followers == 2) return true;
        latest = other;
    }
    if (followers) return at + 32 > size;
    return at_start && length == size && field(words[2], 24, 5) <= 20 && field(words[1], 30, 2) == 0 &&
           field(words[1], 24, 6) + latest.second > 0 && size >= 256;
}

static bool recognise(const ws_infile *file) {
    ws_stamps stamps;
    return ws_stamps_find(&stamps, file, starts_frame);
}

/* Epochs are half-years from 2000. */
static double epoch_mjd(int epoch) {
    struct tm date = {.tm_year = 100 + epoch / 2, .tm_mon = 6 * (epoch % 2), .tm_mday = 1};
    return (double)timegm(&date) / 86400 + WS_UNIX_EPOCH_MJD;
}

/* The count of seconds includes leap seconds, which came just before these epochs. */
static double utc_seconds(int epoch, double seconds) {
    static const int leaps[] = {12, 18, 25, 31, 34};
    for (size_t i = 0; i < sizeof leaps / sizeof leaps[0]; i++)
        if (leaps[i] > epoch && seconds > (epoch_mjd(leaps[i]) - epoch_mjd(epoch)) * 86400) seconds--;
    return seconds;
}

static uint32_t extension(const uint32_t *words) {
    return header_bytes(words) == 32 ? field(words[4], 24, 8) : 0;
}

/* Extended headers 1 and 3 give a channel's bandwidth, but some writers of the first put the rate of real
 * samples there, which is twice that. So the frame numbers overrule it where they can. NAN if neither tells.
 */
static double frames_per_second(const ws_part *part, const ws_stamps *stamps, int ndim, double frame_samples,
                                const ws_run *run) {
    static const char remedy[] = "the option tsamp_s of ws.open settles it";
    const uint32_t *words = stamps->model, version = extension(words);
    const double hz =
        version == 1 || version == 3 ? field(words[4], 0, 23) * (field(words[4], 23, 1) ? 1e6 : 1e3) : 0;
    const double stated = hz * 2 / ndim / frame_samples, counted = (double)stamps->per_second;
    if (stated == 0 && stamps->seconds_counted == 1)
        ws_run_warn(run, "%s: the sample time, %.9g s, rests on the last frame of a single second; %s",
                    part->path, 1 / (counted * frame_samples), remedy);
    if (stated == 0) return stamps->seconds_counted ? counted : NAN;
    /* Fewer than stated may only mean that the end of a second was lost. */
    const bool overruled = stamps->seconds_counted && (counted > stated || 2 * counted == stated ||
                                                       (stamps->seconds_counted > 1 && 2 * counted < stated));
    if (overruled)
        ws_run_warn(
            run,
            "%s: its header implies %.9g frames a second, but the frame numbers show %.0f, which is used; %s",
            part->path, stated, counted, remedy);
    else if (version == 1 && ndim == 1 && 2 * counted <= stated)
        ws_run_warn(run,
                    "%s: the %.9g MHz in its header is taken as a bandwidth, but may be the sample rate; %s",
                    part->path, hz / 1e6, remedy);
    return overruled ? counted : stated;
}

static bool read_file(ws_part *part, ws_stamps *stamps, const ws_open_options *options, const ws_run *run,
                      ws_error *err) {
    const uint32_t *words = stamps->model;
    stamps->frame_bytes = frame_bytes(words);
    stamps->header_bytes = header_bytes(words);
    if (!ws_part_check_channels(part, ldexp(1, (int)field(words[2], 24, 5)), err) ||
        !ws_stamps_scan(stamps, part, run, err))
        return false;
    int nchan = 1 << field(words[2], 24, 5), nsignals = nchan * stamps->nthreads,
        epoch = (int)field(words[1], 24, 6);
    int ndim = 1 + (int)field(words[3], 31, 1), nbits = 1 + (int)field(words[3], 26, 5);
    if (nbits > 16 || (nbits & (nbits - 1)))
        return ws_fail(err, "%s: has samples of %d bits; VDIF is read with 1, 2, 4, 8 or 16", part->path,
                       nbits);
    double frame_samples = 8.0 * (double)(stamps->frame_bytes - stamps->header_bytes) / nchan / ndim / nbits;
    double tsamp_s = options->tsamp_s != 0
                         ? options->tsamp_s
                         : 1 / (frames_per_second(part, stamps, ndim, frame_samples, run) * frame_samples);
    char holds[128], missing[128];
    snprintf(holds, sizeof holds, "VDIF with %d thread%s of %d channel%s, %d-bit %s", stamps->nthreads,
             stamps->nthreads == 1 ? "" : "s", nchan, nchan == 1 ? "" : "s", nbits,
             ndim == 1 ? "real" : "complex");
    snprintf(missing, sizeof missing, "%s", isnan(tsamp_s) ? ", tsamp_s" : "");
    ws_name_missing_options(options, nsignals, missing);
    if (!ws_need_options(part, holds, missing, err) ||
        !ws_part_set_tsamp(part, "the sample time", tsamp_s, options, err) ||
        !ws_frames_set_from_options(part, nsignals, stamps->nthreads, ndim, nbits, options, err))
        return false;
    ws_voltage_format *format = &part->frames->format;
    ws_set_offset_binary(format, true, options);
    if (extension(words) == MARK5B_EXTENSION) ws_use_mark5b_levels(format);
    double seconds = utc_seconds(epoch, (double)stamps->second);
    return ws_stamps_place(stamps, part, epoch_mjd(epoch) + floor(seconds / 86400), fmod(seconds, 86400), run,
                           err);
}

static bool describe(ws_part *part, const ws_open_options *options, const ws_run *run, ws_error *err) {
    ws_stamps stamps = {.sync_word = 2, .stamp = read_stamp};
    bool ok = ws_stamps_find(&stamps, part->file, starts_frame)
                  ? read_file(part, &stamps, options, run, err)
                  : ws_fail(err, "%s: has no VDIF frame", part->path);
    free(stamps.series.items);
    return ok;
}

const ws_reader ws_vdif_reader = {.name = "VDIF",
                                  .recognise = recognise,
                                  .options = "signed sideband npol pol_order freqs_mhz",
                                  .describe = describe};
