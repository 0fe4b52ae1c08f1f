/* GUPPI raw: blocks of samples, each after a header of FITS-like cards. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "formats/voltages/frames.h"
#include "formats/voltages/keys.h"

enum { UWL_PACKET_SAMPLES = 2048 };
enum { CARD = 80, MAX_CARDS = 2560, CARDS_AT_ONCE = 128, DIRECT_IO_BYTES = 512 };

typedef struct {
    int64_t byte; /* of its samples */
    double packet;
} block;

typedef struct {
    char first[MAX_CARDS * CARD + 1], later[MAX_CARDS * CARD + 1]; /* headers, as keys.h reads them */
    int64_t first_byte;                                            /* of the first block that is read */
    int64_t block_bytes, skipped_bytes;                            /* the latter of other antennas */
    bool from_uwl;
    WS_LIST(block) blocks;
} scan;

static bool is_card(const char *card) {
    for (int i = 0; i < CARD; i++)
        if (card[i] < ' ' || card[i] > '~') return false;
    return card[8] == '=';
}

static bool recognise(const ws_infile *file) {
    char card[CARD];
    ws_error ignored;
    return ws_infile_read(file, 0, card, CARD, &ignored) && is_card(card);
}

static char *append_card(char *text, const char *card) {
    char value[CARD];
    snprintf(value, sizeof value, "%.*s", CARD - 10, card + 10 - (card[9] != ' '));
    const char *start = value + strspn(value, " ");
    bool quoted = *start == '\'';
    start += quoted;
    return text +
           snprintf(text, CARD + 1, "%.8s %.*s\n", card, (int)strcspn(start, quoted ? "'" : "/"), start);
}

/* Sets *end to where the samples start, or to 0 if there is no whole header at `offset`. */
static bool read_header(const ws_part *part, int64_t offset, char *text, int64_t *end, ws_error *err) {
    char cards[CARDS_AT_ONCE][CARD], *at = text;
    int64_t available = (ws_infile_size(part->file) - offset) / CARD;
    *end = 0;
    *text = '\0';
    for (int64_t i = 0; i < available && i < MAX_CARDS; i++) {
        size_t bytes = CARD * (available - i < CARDS_AT_ONCE ? available - i : CARDS_AT_ONCE);
        if (i % CARDS_AT_ONCE == 0 && !ws_infile_read(part->file, offset + i * CARD, cards, bytes, err))
            return false;
        const char *card = cards[i % CARDS_AT_ONCE];
        if (memcmp(card, "END     ", 8) == 0) {
            int64_t unit = ws_key_number(text, "DIRECTIO", 0) != 0 ? DIRECT_IO_BYTES : 1;
            *end = offset + ((i + 1) * CARD + unit - 1) / unit * unit;
            break;
        }
        if (is_card(card)) at = append_card(at, card);
    }
    return true;
}

static bool set_coding(ws_part *part, const scan *s, bool from_vdif, const ws_open_options *options,
                       ws_error *err) {
    ws_voltage_format *format = &part->frames->format;
    char type[WS_VALUE_BYTES];
    const bool floats = *ws_key_text(s->first, "DATATYPE", type) ? ws_key_is(s->first, "DATATYPE", "FLOAT")
                                                                 : format->nbits == 32;
    if (floats ? format->nbits < 16
               : format->nbits == 32 || (*type && !ws_key_is(s->first, "DATATYPE", "INTEGER")))
        return ws_fail(err, "%s: DATATYPE %s cannot be read with NBITS %d", part->path, type, format->nbits);
    format->half = floats && format->nbits == 16;
    ws_set_offset_binary(format, from_vdif, options);
    /* Nothing records the order of 2-bit samples, and the wrong one mirrors every channel. An 8-bit first
     * block marks the SETI recordings from Green Bank, which start in a byte's lowest bits. */
    const bool low_first = from_vdif || s->first_byte > 0;
    format->high_first = options->bit_order   ? strcmp(options->bit_order, "high") == 0
                         : format->nbits == 4 ? !format->offset
                                              : !low_first;
    return format->nbits != 2 || low_first || options->bit_order ||
           ws_fail(err,
                   "%s: is 2-bit GUPPI raw, which does not record its bit order. Give ws.open, or a "
                   "command's --open, "
                   "bit_order=low if DSPSR or gpuspec reads such files, or bit_order=high if they follow "
                   "Breakthrough Listen's description of the format",
                   part->path);
}

/* One channel, or VDIF packets, may be either: complex samples are as far apart as 1 / width, real ones half.
 */
static int parts_of_sample(const ws_part *part, const char *text, double nchan,
                           const ws_open_options *options) {
    if (nchan != 1 && !ws_key_is(text, "PKTFMT", "VDIF")) return 2;
    double width_mhz = options->foff_mhz != 0 ? options->foff_mhz : ws_key_number(text, "CHAN_BW", 0);
    if (width_mhz == 0) width_mhz = ws_key_number(text, "OBSBW", NAN) / nchan;
    return fabs(width_mhz) * 1e6 * part->header.tsamp_s > 0.75 ? 2 : 1;
}

/* Of several antennas one is read: its channels are consecutive lanes. */
static bool count_antennas(const ws_part *part, const char *text, bool time_slowest,
                           const ws_open_options *options, int *count, ws_error *err) {
    double antennas = ws_key_number(text, "NANTS", 1);
    if (!(antennas >= 1 && antennas <= WS_MAX_CHANNELS && antennas == floor(antennas)) ||
        (time_slowest && antennas > 1))
        return ws_fail(err, "%s: NANTS is %.15g, which does not fit this layout", part->path, antennas);
    *count = (int)antennas;
    return (options->antenna <= *count && (options->antenna || *count == 1)) ||
           ws_fail(err, "%s: NANTS is %d; choose one with the option antenna of ws.open, from 1 to %d",
                   part->path, *count, *count);
}

static bool set_blocks(ws_part *part, scan *s, int antennas, int antenna, ws_error *err) {
    ws_frames *frames = part->frames;
    double bytes = ws_key_number(s->first, "BLOCSIZE", NAN), overlap = ws_key_number(s->first, "OVERLAP", 0);
    double lane_bits = (double)ws_lane_bits(&frames->format),
           lanes = (double)frames->format.nlanes * antennas;
    double samples = 8 * bytes / lanes / lane_bits;
    if (!(bytes >= 1 && bytes <= 0x1p36 && fmod(bytes, lanes) == 0 && samples == floor(samples)))
        return ws_fail(err, "%s: BLOCSIZE is %.15g, which is no whole number of samples", part->path, bytes);
    if (!(overlap >= 0 && overlap < samples && overlap == floor(overlap) &&
          fmod(overlap * lane_bits, 8) == 0))
        return ws_fail(err, "%s: OVERLAP is %.15g, in blocks of %.0f samples", part->path, overlap, samples);
    frames->frame_samples = (int64_t)samples;
    frames->overlap = (int64_t)overlap;
    s->block_bytes = (int64_t)bytes;
    s->skipped_bytes = antenna ? s->block_bytes / antennas * (antenna - 1) : 0;
    return true;
}

static bool set_shape(ws_part *part, scan *s, const ws_open_options *options, ws_error *err) {
    const bool from_vdif = ws_key_is(s->first, "PKTFMT", "VDIF"),
               time_slowest = ws_key_is(s->first, "PKTFMT", "SIMPLE");
    double nchan = ws_key_number(s->first, "OBSNCHAN", NAN), npol = ws_key_number(s->first, "NPOL", NAN);
    if (isnan(nchan) || isnan(npol))
        return ws_fail(err, "%s: the header has no number for %s", part->path,
                       isnan(nchan) ? "OBSNCHAN" : "NPOL");
    int antennas = 1;
    if (!count_antennas(part, s->first, time_slowest, options, &antennas, err) ||
        !ws_frames_set_shape(part, nchan / antennas, npol == 4 ? 2 : npol,
                             parts_of_sample(part, s->first, nchan, options),
                             ws_key_number(s->first, "NBITS", 8), err))
        return false;
    ws_frames_set_lanes(part, time_slowest ? 1 : part->header.nchan, false);
    /* The recorder of Parkes UWL labels its packets VDIF, but has made their samples two's complement. */
    s->from_uwl = from_vdif && part->frames->format.ndim == 2 && part->header.nbits == 16;
    return set_coding(part, s, from_vdif && !s->from_uwl, options, err) &&
           set_blocks(part, s, antennas, options->antenna, err);
}

static bool set_band(ws_part *part, const char *text, const ws_open_options *options, const ws_run *run,
                     ws_error *err) {
    double width = ws_key_number(text, "OBSBW", NAN),
           channels = ws_key_number(text, "CHAN_BW", 0) * part->header.nchan;
    bool differ = channels != 0 && !isnan(channels) && !(fabs(fabs(channels / width) - 1) < 1e-3);
    if (differ && !isnan(width) && options->foff_mhz == 0)
        ws_run_warn(run,
                    "%s: OBSBW is %.9g MHz, but CHAN_BW makes it %.9g, which is used; the option foff_mhz of "
                    "ws.open settles it",
                    part->path, width, channels);
    return ws_frames_set_band(part, differ ? "OBSFREQ and CHAN_BW" : "OBSFREQ and OBSBW",
                              ws_key_number(text, "OBSFREQ", NAN), differ ? channels : width, options, run,
                              err);
}

static const char *changed_key(const scan *s) {
    static const char *const keys[] = {"BLOCSIZE", "OBSNCHAN", "NPOL", "NBITS", "OVERLAP", "OBSFREQ", "TBIN"};
    for (size_t i = 0; i < sizeof keys / sizeof keys[0]; i++)
        if (fabs(ws_key_number(s->first, keys[i], 0) - ws_key_number(s->later, keys[i], 0)) > 0)
            return keys[i];
    return NULL;
}

static bool find_blocks(const ws_part *part, scan *s, const ws_run *run, ws_error *err) {
    int64_t size = ws_infile_size(part->file), offset = s->first_byte;
    for (int64_t start; offset < size; offset = start + s->block_bytes) {
        if (ws_run_interrupted(run)) return ws_fail(err, "interrupted");
        if (!read_header(part, offset, s->later, &start, err)) return false;
        if (!start || start + s->block_bytes > size) break;
        if (changed_key(s))
            return ws_fail(err, "%s: %s changes in block %zu", part->path, changed_key(s),
                           s->blocks.count + 1);
        if (!WS_APPEND(&s->blocks, ((block){start, ws_key_number(s->later, "PKTIDX", 0)})))
            return ws_fail_memory(err);
        /* Direct writes pad the samples too. */
        if (ws_key_number(s->later, "DIRECTIO", 0) != 0 && (start + s->block_bytes) % DIRECT_IO_BYTES) {
            char next = 0;
            if (start + s->block_bytes < size &&
                !ws_infile_read(part->file, start + s->block_bytes, &next, 1, err))
                return false;
            if (next <= ' ') start += -s->block_bytes & (DIRECT_IO_BYTES - 1);
        }
    }
    if (offset < size && s->blocks.count)
        ws_run_warn(run, "%s: is cut short or damaged; the %lld bytes after block %zu are left out",
                    part->path, (long long)(size - offset), s->blocks.count);
    return true;
}

/* PKTIDX's step from block to block; 0 if it does not count. Recorders differ in what a packet is. */
static double packets_per_block(const ws_part *part, const scan *s, const ws_run *run) {
    const ws_frames *frames = part->frames;
    const double hop = (double)(frames->frame_samples - frames->overlap);
    double packet_bytes = ws_key_number(s->first, "PKTSIZE", NAN), least = INFINITY;
    if (part->header.nbits == 2 && ws_key_is(s->first, "PKTFMT", "1SFA")) packet_bytes /= 4;
    double step = ws_key_number(s->first, "PIPERBLK", 0);
    if (step == 0)
        step = s->from_uwl ? hop / UWL_PACKET_SAMPLES
                           : (double)s->block_bytes * hop / (double)frames->frame_samples / packet_bytes;
    bool fits = step > 0 && isfinite(step);
    for (size_t i = 1; i < s->blocks.count; i++) {
        double packets_on = s->blocks.items[i].packet - s->blocks.items[i - 1].packet;
        fits = fits && packets_on > 0 && fabs(remainder(packets_on, step)) < 1e-6 * step;
        least = fmin(least, packets_on);
    }
    if (fits) return step;
    step = least > 0 && isfinite(least) ? least : 0;
    if (step != 0 || ws_key_number(s->first, "PKTIDX", 0) != 0)
        ws_run_warn(run, "%s: PKTIDX does not step as PIPERBLK or PKTSIZE implies, so %s", part->path,
                    step != 0 ? "its smallest step is taken as one block"
                              : "blocks are taken as consecutive from STT_SMJD");
    return step;
}

/* STT_* is the time of PKTSTART, or of packet 0 without it. But a MeerKAT recorder that starts late puts its
 * first block's time there, so SYNCTIME, the Unix time of packet 0, overrules it. */
static bool set_start(ws_part *part, const char *text, double block_s, double packet_s,
                      const ws_open_options *options, const ws_run *run, ws_error *err) {
    const double packet = ws_key_number(text, "PKTIDX", 0), sync_s = ws_key_number(text, "SYNCTIME", 0);
    double mjd = options->mjd, seconds = (packet - ws_key_number(text, "PKTSTART", 0)) * packet_s;
    if (mjd == 0) {
        mjd = ws_key_number(text, "STT_IMJD", NAN);
        seconds += ws_key_number(text, "STT_SMJD", 0) + ws_key_number(text, "STT_OFFS", 0);
        const double sync_mjd = WS_UNIX_EPOCH_MJD + floor(sync_s / 86400),
                     since_s = fmod(sync_s, 86400) + packet * packet_s;
        const double late_s = (sync_mjd - mjd) * 86400 + since_s - seconds;
        if (sync_s > 0 && packet_s > 0 && !(fabs(late_s) < block_s / 2)) {
            if (!isnan(late_s))
                ws_run_warn(run,
                            "%s: SYNCTIME puts the start %.9g s after STT_SMJD does, and is used; the option "
                            "mjd of ws.open settles it",
                            part->path, late_s);
            mjd = sync_mjd, seconds = since_s;
        }
    }
    return ws_need_options(part, "GUPPI raw without STT_IMJD", isnan(mjd) ? ", mjd" : "", err) &&
           ws_part_set_start(part, "STT_IMJD, STT_SMJD, STT_OFFS and PKTIDX", mjd, seconds, err);
}

static bool place_blocks(ws_part *part, const scan *s, const ws_open_options *options, const ws_run *run,
                         ws_error *err) {
    const ws_frames *frames = part->frames;
    double step = packets_per_block(part, s, run), first = ws_key_number(s->first, "PKTIDX", 0);
    double hop = (double)(frames->frame_samples - frames->overlap);
    for (size_t i = 0; i < s->blocks.count; i++) {
        double sample = hop * (step != 0 ? round((s->blocks.items[i].packet - first) / step) : (double)i);
        if (!(sample >= 0 && sample < (double)WS_MAX_SAMPLES))
            return ws_fail(err, "%s: PKTIDX is %.15g in block %zu", part->path, s->blocks.items[i].packet,
                           i + 1);
        ws_stretch stretch = {.first = (int64_t)sample,
                              .count = frames->frame_samples,
                              .byte = s->blocks.items[i].byte + s->skipped_bytes,
                              .step = s->block_bytes};
        if (!ws_frames_add(part, stretch, err)) return false;
    }
    const double block_s = hop * part->header.tsamp_s;
    return set_start(part, s->first, block_s, step != 0 ? block_s / step : 0, options, run, err);
}

/* Some 2-bit recordings start with one block of 8 bits. The next header then describes the file. */
static bool skip_8_bit_block(const ws_part *part, scan *s, int64_t start, const ws_run *run, ws_error *err) {
    const double bytes = ws_key_number(s->first, "BLOCSIZE", 0);
    if (ws_key_number(s->first, "NBITS", 8) != 8 ||
        !(bytes > 0 && bytes < (double)ws_infile_size(part->file)))
        return true;
    int64_t next = start + (int64_t)bytes, end;
    if (!read_header(part, next, s->later, &end, err)) return false;
    if (!end || ws_key_number(s->later, "NBITS", 8) != 2) return true;
    ws_run_warn(run, "%s: its first block has 8 bits a sample and the next 2, so the first is left out",
                part->path);
    s->first_byte = next;
    memcpy(s->first, s->later, sizeof s->first);
    return true;
}

static bool read_file(ws_part *part, scan *s, const ws_open_options *options, const ws_run *run,
                      ws_error *err) {
    int64_t start;
    if (!read_header(part, 0, s->first, &start, err)) return false;
    if (!start)
        return ws_fail(err, "%s: starts like GUPPI raw, but its header has no END within %d cards",
                       part->path, MAX_CARDS);
    if (!skip_8_bit_block(part, s, start, run, err)) return false;
    ws_key_labels(s->first, "SRC_NAME", "TELESCOP", "RA_STR", "DEC_STR", &part->header);
    part->header.pol.circular = ws_key_is(s->first, "FD_POLN", "CIRC");
    part->header.pol.swapped = ws_key_number(s->first, "FD_HAND", 1) < 0;
    return ws_part_set_tsamp(part, "TBIN", ws_key_number(s->first, "TBIN", NAN), options, err) &&
           set_shape(part, s, options, err) && set_band(part, s->first, options, run, err) &&
           find_blocks(part, s, run, err) && place_blocks(part, s, options, run, err);
}

static bool describe(ws_part *part, const ws_open_options *options, const ws_run *run, ws_error *err) {
    scan *s = calloc(1, sizeof *s);
    if (!s) return ws_fail_memory(err);
    bool ok = read_file(part, s, options, run, err);
    free(s->blocks.items);
    free(s);
    return ok;
}

const ws_reader ws_guppi_reader = {.name = "GUPPI raw",
                                   .recognise = recognise,
                                   .options = "signed sideband antenna mjd bit_order",
                                   .describe = describe};
