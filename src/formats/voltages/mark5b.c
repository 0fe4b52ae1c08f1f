/* Mark 5B: frames of 10,000 bytes that record their time and nothing else. */
#include <math.h>
#include <stdio.h>

#include "formats/voltages/stamps.h"

#define SYNC 0xabaddeedu
#define FILL 0x11223344u
enum { HEADER_BYTES = 16, FRAME_BYTES = 10016, DAY_S = 86400, DAYS_KEPT = 1000 };

/* -1 if a digit is not decimal. */
static int64_t decimal(uint32_t digits) {
    int64_t value = 0;
    for (int shift = 28; shift >= 0; shift -= 4) {
        if ((digits >> shift & 15) > 9) return -1;
        value = 10 * value + (digits >> shift & 15);
    }
    return value;
}

/* Seconds count from a cycle of 1,000 days before the model's, so that they go on rising as it turns over. */
static bool read_stamp(const uint32_t *model, const uint32_t *words, ws_stamp *stamp) {
    int64_t day = decimal(words[2] >> 20), second = decimal(words[2] & 0xfffff);
    if (words[0] != SYNC || day < 0 || second < 0 || second > DAY_S) return false;
    int64_t cycles = 1 + llround((double)(decimal(model[2] >> 20) - day) / DAYS_KEPT);
    *stamp = (ws_stamp){0, (day + cycles * DAYS_KEPT) * DAY_S + second, words[1] & 0x7fff};
    return words[4] != FILL || words[5] != FILL || words[6] != FILL || words[7] != FILL;
}

static bool starts_frame(const uint8_t *bytes, int64_t size, bool at_start) {
    uint32_t words[WS_STAMP_WORDS], next[WS_STAMP_WORDS];
    ws_stamp own;
    ws_load_words(words, bytes);
    if (!read_stamp(words, words, &own)) return false;
    for (int64_t at = FRAME_BYTES; at + (int64_t)sizeof next <= size; at += FRAME_BYTES) {
        ws_stamp other = {.second = -DAY_S};
        ws_load_words(next, bytes + at);
        read_stamp(words, next, &other); /* a frame of fill has a time too */
        if (llabs(other.second - own.second) <= 1) return true;
    }
    /* A lone frame further in may be the last of a VDIF file that wraps Mark 5B. */
    return at_start && size >= FRAME_BYTES && size < FRAME_BYTES + (int64_t)sizeof next;
}

static bool recognise(const ws_infile *file) {
    ws_stamps stamps;
    return ws_stamps_find(&stamps, file, starts_frame);
}

static bool count_signals(const ws_part *part, const ws_open_options *options, int *nsignals, ws_error *err) {
    *nsignals = options->nfreqs ? options->nfreqs : options->nchan * (options->npol ? options->npol : 1);
    char missing[128];
    snprintf(missing, sizeof missing, "%s%s%s%s", *nsignals ? "" : ", nchan", options->nbits ? "" : ", nbits",
             options->tsamp_s != 0 ? "" : ", tsamp_s", options->mjd != 0 ? "" : ", mjd");
    ws_name_missing_options(options, *nsignals, missing);
    if (!ws_need_options(part, "Mark 5B", missing, err)) return false;
    int64_t streams = (int64_t)*nsignals * options->nbits;
    return (options->nbits <= 2 && streams <= 32 && !(streams & (streams - 1))) ||
           ws_fail(
               err,
               "%s: Mark 5B has 1 or 2 bits a sample, and 1, 2, 4, 8, 16 or 32 in all, not %d signals of %d",
               part->path, *nsignals, options->nbits);
}

/* A frame also records its time to 0.1 ms, which checks the data rate that the options imply. */
static bool check_rate(const ws_part *part, const ws_stamps *stamps, const ws_run *run, ws_error *err) {
    const ws_series *last = &stamps->series.items[stamps->series.count - 1];
    uint8_t bytes[4 * WS_STAMP_WORDS];
    uint32_t words[WS_STAMP_WORDS];
    if (!ws_infile_read(part->file, last->byte + (last->count - 1) * last->step - HEADER_BYTES, bytes,
                        sizeof bytes, err))
        return false;
    ws_load_words(words, bytes);
    double recorded_s = 1e-4 * (double)decimal(words[3] >> 16);
    double implied_s = (double)((words[1] & 0x7fff) * part->frames->frame_samples) * part->header.tsamp_s;
    if (recorded_s > 0 && fabs(recorded_s - implied_s) > 1.01e-4)
        ws_run_warn(run,
                    "%s: the last frame is stamped %.4f s into its second, but the options put it at %.4f s; "
                    "check nchan, npol, nbits and tsamp_s",
                    part->path, recorded_s, implied_s);
    return true;
}

static bool read_file(ws_part *part, ws_stamps *stamps, const ws_open_options *options, const ws_run *run,
                      ws_error *err) {
    int nsignals;
    if (!count_signals(part, options, &nsignals, err) ||
        !ws_part_set_tsamp(part, "tsamp_s", NAN, options, err) ||
        !ws_frames_set_from_options(part, nsignals, 1, 1, options->nbits, options, err) ||
        !ws_stamps_scan(stamps, part, run, err))
        return false;
    ws_use_mark5b_levels(&part->frames->format);
    double day = floor((double)stamps->second / DAY_S);
    double mjd = day + DAYS_KEPT * round((options->mjd - day) / DAYS_KEPT);
    return ws_stamps_place(stamps, part, mjd, (double)(stamps->second % DAY_S), run, err) &&
           check_rate(part, stamps, run, err);
}

static bool describe(ws_part *part, const ws_open_options *options, const ws_run *run, ws_error *err) {
    ws_stamps stamps = {.frame_bytes = FRAME_BYTES, .header_bytes = HEADER_BYTES, .stamp = read_stamp};
    bool ok = ws_stamps_find(&stamps, part->file, starts_frame)
                  ? read_file(part, &stamps, options, run, err)
                  : ws_fail(err, "%s: has no Mark 5B frame", part->path);
    free(stamps.series.items);
    return ok;
}

const ws_reader ws_mark5b_reader = {.name = "Mark 5B",
                                    .recognise = recognise,
                                    .options = "nchan nbits mjd sideband npol pol_order freqs_mhz",
                                    .describe = describe};
