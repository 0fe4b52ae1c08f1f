#include "formats/source.h"

#include <stdlib.h>
#include <string.h>

#include "common/shared.h"
#include "formats/coding.h"
#include "formats/follow.h"
#include "formats/open.h"
#include "formats/presto.h"
#include "formats/timeline.h"
#include "formats/voltages/tracks.h"

struct ws_source {
    const ws_reader *reader;
    ws_header header;
    ws_timeline timeline;  /* of intensities */
    ws_tracks tracks;      /* of voltages */
    ws_follower *follower; /* if set, it keeps those two, and the only part is the first as it once was */
    int nparts;
    ws_part parts[];
};

/* Voltages all have a mean of 0, so any neighbours will do. */
static bool find_in_voltages(const ws_source *source, int *faults, ws_error *err) {
    const ws_voltage_format *format = ws_source_voltage_format(source);
    const int64_t time_bits = (int64_t)format->nlanes * format->lane_signals * format->ndim * format->nbits;
    const int64_t count = 1 + (int64_t)8 * WS_CODING_BYTES / time_bits;
    uint8_t *bytes = calloc(ws_voltage_block_bytes(format, count), 1);
    if (!bytes) return ws_fail_memory(err);
    ws_voltages block;
    const bool ok = ws_source_read_voltages(source, 0, count, bytes, &block, err);
    const ws_sample_format codes = {.nbits = format->nbits,
                                    .kind = format->offset ? WS_SAMPLE_UNSIGNED : WS_SAMPLE_SIGNED};
    *faults = ok ? ws_find_miscoding(&codes, bytes, block.flags_start, 4) : 0;
    free(bytes);
    return ok;
}

static bool check_coding(const ws_source *source, const ws_part *first, const ws_run *run, ws_error *err) {
    int faults = 0;
    if (first->header.nbits < 4 || first->header.nsamp == 0) return true;
    if (first->frames && ws_source_voltage_format(source)->half) return true;
    if (!(first->frames ? find_in_voltages(source, &faults, err)
                        : ws_part_find_miscoding(first, &faults, err)))
        return false;
    const bool is_signed =
        first->frames ? !ws_source_voltage_format(source)->offset : first->format.kind == WS_SAMPLE_SIGNED;
    if (faults & WS_WRONG_SIGN)
        ws_run_warn(run,
                    "%s: read as %ssigned, its samples wrap around; try the option signed = %s of ws.open",
                    first->path, is_signed ? "" : "un", is_signed ? "false" : "true");
    if (faults & WS_WRONG_BYTE_ORDER)
        ws_run_warn(run, "%s: its samples look byte-swapped%s", first->path,
                    first->frames              ? ", and are read as little-endian"
                    : first->format.high_first ? "; try the option big_endian = false of ws.open"
                                               : "; try the option big_endian = true of ws.open");
    return true;
}

/* Parts share the band of the one opened first, so that thousands of them do not each keep a copy. */
static bool join_part(ws_source *source, ws_part *part, const ws_reader *reader, ws_error *err) {
    const ws_part *first = source->parts;
    if (reader != source->reader)
        return ws_fail(err, "%s: cannot be joined to %s: it is %s, not %s", part->path, first->path,
                       reader->name, source->reader->name);
    if (!ws_part_check_match(first, part, err)) return false;
    free(part->freqs_mhz);
    part->freqs_mhz = NULL;
    part->header.freqs_mhz = first->header.freqs_mhz;
    part->header.ref_freq_mhz = first->header.ref_freq_mhz;
    return true;
}

/* A part of two files may be named by both. */
static bool is_open_already(const ws_source *source, const ws_part *part) {
    for (const ws_part *other = source->parts; part->companion && other < part; other++)
        if (strcmp(ws_infile_real_path(other->file), ws_infile_real_path(part->file)) == 0) return true;
    return false;
}

/* So far it has been described as a file of its first bytes. */
static void leave_open_ended(ws_source *source) {
    ws_part *part = source->parts;
    const ws_header *header = &part->header;
    const int64_t bits = (int64_t)header->nchan * header->npol * header->nbits;
    const char *mark = strcmp(source->reader->name, "PSRDADA") == 0 ? "HDR_SIZE " : "HEADER_START";
    if (part->frames) {
        ws_stretch *all = source->tracks.stretches.items;
        source->header.nsamp = all->count = source->tracks.present_before[1] = WS_ENDLESS_VOLTAGES;
        const int64_t time_bits = bits * part->frames->format.ndim;
        ws_pipe_describe(ws_source_pipe(source), all->byte, time_bits, 8 * all->step / time_bits, mark);
        return;
    }
    ws_pipe_describe(ws_source_pipe(source), part->layout.first_byte, bits, 1, mark);
    source->header.nsamp = part->layout.row_spectra = WS_MAX_SAMPLES;
    source->timeline.spans[0] = (ws_span){0, WS_MAX_SAMPLES, part, 0};
    source->timeline.nspans = 1;
}

static bool open_parts(ws_source *source, const char *const *paths, int npaths,
                       const ws_open_options *options, const ws_run *run, ws_error *err) {
    for (int i = 0; i < npaths; i++) {
        if (ws_run_interrupted(run)) return ws_fail(err, "interrupted");
        /* A PSRDADA header is opened through the samples beside it. */
        if (ws_has_extension(paths[i], ".hdr") && (source->nparts || i + 1 < npaths)) continue;
        ws_part *part = &source->parts[source->nparts++];
        const ws_reader *reader = ws_part_open(part, paths[i], options, run, err);
        if (!reader) return false;
        if (ws_infile_pipe(part->file) && npaths > 1)
            return ws_fail(err, "%s: is a pipe, which cannot be joined to other parts", part->path);
        if (source->nparts == 1) source->reader = reader;
        if (is_open_already(source, part))
            ws_part_close(&source->parts[--source->nparts]);
        else if (source->nparts > 1 && !join_part(source, part, reader, err))
            return false;
    }
    bool voltages = source->parts[0].frames;
    if (!(voltages ? ws_tracks_build(&source->tracks, source->parts, source->nparts, run, err)
                   : ws_timeline_build(&source->timeline, source->parts, source->nparts, run, err)))
        return false;
    source->header = source->parts[0].header;
    source->header.nsamp = voltages ? source->tracks.nsamp : source->timeline.nsamp;
    if (ws_source_pipe(source)) leave_open_ended(source);
    return check_coding(source, source->parts, run, err) &&
           (options->is_signed || ws_part_find_signed_cross(source->parts, err));
}

static bool follow(ws_source *source, const char *where, const ws_open_options *options, const ws_run *run,
                   ws_error *err) {
    source->nparts = 1;
    source->follower = ws_follow(where, options, run, source->parts, &source->reader, &source->timeline,
                                 &source->tracks, err);
    if (!source->follower) return false;
    source->header = source->parts->header;
    source->header.nsamp = source->parts->frames ? WS_ENDLESS_VOLTAGES : WS_MAX_SAMPLES;
    return check_coding(source, source->parts, run, err) &&
           (options->is_signed || ws_part_find_signed_cross(source->parts, err));
}

static bool check_request(int npaths, const ws_open_options *options, ws_error *err) {
    if (npaths < 1) return ws_fail(err, "no file to open");
    if (npaths > 1 && options->idle_s)
        return ws_fail(err, "follow one file, one folder or one pattern in quotes, and not %d files", npaths);
    if (npaths > WS_MAX_PARTS)
        return ws_fail(err, "%d files are too many for one observation; the limit is %d", npaths,
                       WS_MAX_PARTS);
    if (options->pol_type && !ws_intensity_products(options->pol_type))
        return ws_fail(err, "pol_type must be AABB, AABBCRCI, IQUV or AA+BB, not \"%s\"", options->pol_type);
    return true;
}

ws_source *ws_source_open(const char *const *paths, int npaths, const ws_open_options *options,
                          const ws_run *run, ws_error *err) {
    static const ws_open_options none;
    if (!options) options = &none;
    if (!check_request(npaths, options, err)) return NULL;
    ws_source *source = calloc(1, sizeof *source + (size_t)npaths * sizeof(ws_part));
    if (!source) return ws_fail_memory(err), NULL;
    if (options->idle_s ? follow(source, *paths, options, run, err)
                        : open_parts(source, paths, npaths, options, run, err))
        return source;
    ws_source_close(source);
    return NULL;
}

void ws_source_close(ws_source *source) {
    if (!source) return;
    ws_follower_close(source->follower);
    for (int i = 0; i < source->nparts; i++)
        ws_part_close(&source->parts[i]);
    ws_timeline_free(&source->timeline);
    ws_tracks_free(&source->tracks);
    free(source);
}

const ws_header *ws_source_header(const ws_source *source) {
    return &source->header;
}

const ws_sample_format *ws_source_format(const ws_source *source) {
    return &source->parts[0].format;
}

const char *ws_source_format_name(const ws_source *source) {
    return source->reader->name;
}

ws_pipe *ws_source_pipe(const ws_source *source) {
    return source->follower ? ws_follower_pipe(source->follower) : ws_infile_pipe(source->parts[0].file);
}

int ws_source_nparts(const ws_source *source) {
    return source->nparts;
}

const char *ws_source_path(const ws_source *source, int part) {
    return source->parts[part].path;
}

const char *ws_source_companion(const ws_source *source, int part) {
    return source->parts[part].companion ? ws_infile_path(source->parts[part].companion) : NULL;
}

/* The longest stretch from `first`, short of `end`, that lies in one span or in one gap (with no part). */
static ws_span stretch_at(const ws_source *source, int64_t first, int64_t end) {
    const ws_timeline *timeline = &source->timeline;
    int64_t index = ws_timeline_find(timeline, first);
    ws_span stretch = {.first = first, .count = end - first};
    if (index == timeline->nspans) return stretch;
    const ws_span *span = &timeline->spans[index];
    int64_t limit = span->first;
    if (span->first <= first) {
        stretch.part = span->part;
        stretch.stored_first = span->stored_first + (first - span->first);
        limit += span->count;
    }
    if (limit < end) stretch.count = limit - first;
    return stretch;
}

/* A follower closes the files that its reader has left behind, and they must not pass for a gap. */
static bool is_kept(const ws_source *source, int64_t first, ws_error *err) {
    return !source->follower || ws_pipe_keeps(ws_source_pipe(source), first, err);
}

/* A block has one kind of sample, so signed bytes among unsigned ones travel as 128 more than they are. */
static bool is_biased(const ws_source *source, int product) {
    return source->parts->signed_cross && product >= source->parts->format.nproducts;
}

static bool read_bytes(const ws_source *source, bool all, int64_t first, int64_t count, uint8_t *bytes,
                       ws_error *err) {
    ws_sample_format format = *ws_source_format(source);
    if (all) format.nproducts = source->header.npol;
    const size_t spectrum_bytes = ws_spectrum_bytes(&format);
    for (int64_t done = 0; done < count;) {
        const ws_span stretch = stretch_at(source, first + done, first + count);
        uint8_t *dst = bytes + done * spectrum_bytes;
        done += stretch.count;
        if (!stretch.part) {
            memset(dst, 0, stretch.count * spectrum_bytes);
            continue;
        }
        ws_part part = *stretch.part;
        part.format = format;
        if (!ws_part_read(&part, stretch.stored_first, stretch.count, dst, err)) return false;
    }
    for (int64_t run = 0; all && run < count * format.nproducts; run++)
        if (is_biased(source, (int)(run % format.nproducts)))
            for (int c = 0; c < format.nchan; c++)
                bytes[run * format.nchan + c] ^= 128;
    return true;
}

bool ws_source_read_bytes(const ws_source *source, bool all, int64_t first, int64_t count, uint8_t *bytes,
                          ws_error *err) {
    ws_follower_lock(source->follower);
    const bool ok = is_kept(source, first, err) && read_bytes(source, all, first, count, bytes, err);
    ws_follower_unlock(source->follower);
    return ok;
}

const uint8_t *ws_source_view(const ws_source *source, int64_t first, int64_t count) {
    const ws_part *part = source->parts;
    const ws_sample_format *format = &part->format;
    ws_pipe *pipe = ws_infile_pipe(part->file);
    const size_t spectrum = ws_spectrum_bytes(format);
    const bool as_stored = !format->scaled && !part->channel_order && !part->layout.interleaved &&
                           format->nproducts == part->header.npol && format->nchan * format->nbits % 8 == 0;
    if (!pipe || !as_stored) return NULL;
    return ws_pipe_view(pipe, part->layout.first_byte + first * (int64_t)spectrum, count * spectrum);
}

/* A range holds whole rows, one cut at each of its ends, and the short last rows of parts. */
int64_t ws_source_max_rows(const ws_source *source, int64_t count) {
    if (!ws_source_format(source)->scaled) return 0;
    int64_t shortest = INT64_MAX, rows = 2;
    for (const ws_part *part = source->parts; part < source->parts + source->nparts; part++) {
        if (part->layout.row_spectra < shortest) shortest = part->layout.row_spectra;
        rows += part->header.nsamp % part->layout.row_spectra != 0;
    }
    rows += count / shortest;
    if (source->follower) rows *= 2; /* each part to come may end in a short row */
    return rows < count ? rows : count;
}

static bool read_scales(const ws_source *source, const ws_part *part, int64_t row, const ws_mix *mix,
                        float *scale, float *offset, ws_error *err) {
    const int nchan = source->header.nchan;
    const bool scaled = part->format.scaled;
    if (scaled && !source->reader->read_scales(part, row, mix, scale, offset, err)) return false;
    if (!scaled) memset(offset, 0, nchan * sizeof *offset);
    for (int p = 0; p < mix->count; p++, scale += nchan) {
        for (int c = 0; !scaled && c < nchan; c++)
            scale[c] = mix->weights[p];
        for (int c = 0; is_biased(source, mix->first + p) && c < nchan; c++)
            offset[c] -= 128 * scale[c];
    }
    return true;
}

static bool read_rows(const ws_source *source, const ws_mix *mix, int64_t first, int64_t count, int32_t *row,
                      float *scale, float *offset, ws_error *err) {
    const ws_sample_format *format = ws_source_format(source);
    const ws_mix total = {0, format->nproducts, {1, 1, 1, 1}};
    size_t nrows = 0, nchan = (size_t)format->nchan;
    if (mix && !format->scaled) read_scales(source, source->parts, 0, mix, scale, offset, err);
    if (!mix) mix = &total;
    for (int64_t end = first + count; first < end;) {
        ws_span stretch = stretch_at(source, first, end);
        int32_t number = stretch.part ? (int32_t)nrows : WS_ROW_ABSENT;
        if (stretch.part && format->scaled) {
            int64_t row_spectra = stretch.part->layout.row_spectra;
            int64_t left_in_row = row_spectra - stretch.stored_first % row_spectra;
            if (left_in_row < stretch.count) stretch.count = left_in_row;
            if (!read_scales(source, stretch.part, stretch.stored_first / row_spectra, mix,
                             scale + nrows * mix->count * nchan, offset + nrows * nchan, err))
                return false;
            nrows++;
        }
        for (int64_t t = 0; t < stretch.count; t++)
            *row++ = number;
        first += stretch.count;
    }
    return true;
}

bool ws_source_read_rows(const ws_source *source, const ws_mix *mix, int64_t first, int64_t count,
                         int32_t *row, float *scale, float *offset, ws_error *err) {
    ws_follower_lock(source->follower);
    const bool ok = read_rows(source, mix, first, count, row, scale, offset, err);
    ws_follower_unlock(source->follower);
    return ok;
}

const ws_voltage_format *ws_source_voltage_format(const ws_source *source) {
    return &source->parts->frames->format;
}

const ws_signal *ws_source_signals(const ws_source *source) {
    return source->parts->frames->signals;
}

/* A pipe's one stretch has no end. */
static ws_tracks tracks_so_far(const ws_source *source) {
    ws_tracks tracks = source->tracks;
    ws_pipe *pipe = ws_infile_pipe(source->parts->file);
    if (pipe) tracks.nsamp = ws_pipe_count(pipe);
    return tracks;
}

bool ws_source_read_voltages(const ws_source *source, int64_t first, int64_t count, uint8_t *bytes,
                             ws_voltages *block, ws_error *err) {
    ws_follower_lock(source->follower);
    const ws_tracks tracks = tracks_so_far(source);
    const bool ok =
        is_kept(source, WS_MAX(first, 0), err) && ws_tracks_read(&tracks, first, count, bytes, block, err);
    ws_follower_unlock(source->follower);
    return ok;
}

bool ws_source_lacks_voltages(const ws_source *source, int channel, int64_t first, int64_t count) {
    const ws_frames *frames = source->parts->frames;
    bool lacks = false;
    ws_follower_lock(source->follower);
    const ws_tracks tracks = tracks_so_far(source);
    for (int p = 0; !lacks && p < source->header.npol; p++) {
        int lane = frames->signals[p * source->header.nchan + channel].lane;
        lacks = ws_tracks_lack(&tracks, lane / (frames->format.nlanes / frames->ntracks), first, count);
    }
    ws_follower_unlock(source->follower);
    return lacks;
}
