/* A mask that changes with time, as PRESTO's rfifind makes. It travels as rows of scales, like the weights in
 * PSRFITS, so the samples stay packed. Channels that are masked throughout go into a plain mask. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "formats/rfifind.h"
#include "pipeline/stage.h"
#include "stages/mask.h"

typedef struct {
    int nintervals;
    int64_t *edges;  /* [nintervals + 1]: rising samples of the stream, from 0 to its end */
    uint8_t *masked; /* [interval][channel] */
    bool *blank;     /* [interval]: every channel is masked, so it is a gap */
} interval_mask;

typedef struct {
    ws_rows given, masked; /* on the host */
} rescaling;

static int interval_at(const interval_mask *mask, int64_t sample) {
    int low = 0, high = mask->nintervals - 1;
    while (low < high) {
        const int middle = low + (high - low + 1) / 2;
        if (mask->edges[middle] <= sample)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

static void plan(ws_cursor *cursor) {
    cursor->encoding.format.scaled = true;
    cursor->encoding.verbatim = false;
    cursor->encoding.sigma = 0;
}

static bool lay_out(ws_cursor *cursor, ws_memory *memory) {
    const interval_mask *mask = cursor->stream->settings;
    rescaling *rows = cursor->state;
    int64_t shortest = cursor->length;
    for (int k = 1; k < mask->nintervals - 1; k++)
        shortest = WS_MIN(shortest, mask->edges[k + 1] - mask->edges[k]);
    cursor->encoding.nrows += cursor->length / shortest + 2;
    rows->given = ws_rows_lay_out(&cursor->input->encoding, cursor->length, &memory->host);
    rows->masked = ws_rows_lay_out(&cursor->encoding, cursor->length, &memory->host);
    return true;
}

/* Makes row `to` of the input's row `from`, with the channels that an interval masks flagged. */
static void mask_row(const ws_cursor *cursor, size_t from, size_t interval, size_t to) {
    const ws_sample_format *format = &cursor->input->encoding.format;
    const rescaling *rows = cursor->state;
    const size_t nchan = format->nchan, nscales = nchan * format->nproducts;
    const uint8_t *masked = ((const interval_mask *)cursor->stream->settings)->masked + interval * nchan;
    for (size_t i = 0; i < nscales; i++)
        rows->masked.scale[to * nscales + i] = format->scaled ? rows->given.scale[from * nscales + i] : 1;
    for (size_t c = 0; c < nchan; c++)
        rows->masked.offset[to * nchan + c] = masked[c]        ? NAN
                                              : format->scaled ? rows->given.offset[from * nchan + c]
                                                               : 0;
}

static bool read_masked(ws_cursor *cursor, ws_block *block, ws_error *err) {
    const interval_mask *mask = cursor->stream->settings;
    const rescaling *rows = cursor->state;
    if (!ws_cursor_read(cursor->input, block->first, block->count, block, err)) return false;
    for (int p = 0; p < cursor->encoding.nproducts; p++) {
        if (!ws_download_rows(cursor->worker, &rows->given, &block->planes[p].window, err)) return false;
        int interval = interval_at(mask, block->first), last_from = -1, last_interval = -1, nrows = 0;
        for (int t = 0; t < block->count; t++) {
            interval += block->first + t == mask->edges[interval + 1];
            const int from = mask->blank[interval] ? WS_ROW_ABSENT : rows->given.row[t];
            if (from != WS_ROW_ABSENT && (from != last_from || interval != last_interval))
                mask_row(cursor, last_from = from, last_interval = interval, nrows++);
            rows->masked.row[t] = from == WS_ROW_ABSENT ? WS_ROW_ABSENT : nrows - 1;
        }
        ws_upload_rows(cursor->worker, &block->planes[p].window, &rows->masked);
    }
    return true;
}

static void free_mask(ws_stream *stream) {
    const interval_mask *mask = stream->settings;
    free(mask->edges);
    free(mask->masked);
    free(mask->blank);
}

static const ws_stage stage = {.name = "mask",
                               .takes = WS_UNWEIGHTED,
                               .keeps_products = true,
                               .state_bytes = sizeof(rescaling),
                               .plan = plan,
                               .lay_out = lay_out,
                               .read = read_masked,
                               .free = free_mask};

/* PRESTO may take the width from two float32 frequencies, whose error adds up to whole channels. */
static void adopt_file_band(ws_rfifind *file, const ws_stream *stream) {
    const ws_header *header = &ws_stream_root(stream)->header;
    const double lowest_mhz = fmin(header->freqs_mhz[0], header->freqs_mhz[header->nchan - 1]);
    if (header->nchan == file->nchan && fabs(lowest_mhz - file->lowest_mhz) < file->width_mhz &&
        fabs(header->chan_width_mhz / file->width_mhz - 1) < 0.05)
        file->lowest_mhz = lowest_mhz, file->width_mhz = header->chan_width_mhz;
}

/* Masks the stream's channels that overlap a masked one of the file's. Returns how many overlap any. */
static int map_channels(const ws_rfifind *file, const uint8_t *flags, const ws_header *header, uint8_t *out) {
    const double reach = 0.45 * header->chan_width_mhz / file->width_mhz;
    int covered = 0;
    for (int c = 0; c < header->nchan; c++) {
        const double centre = (header->freqs_mhz[c] - file->lowest_mhz) / file->width_mhz;
        const double first = fmax(0, round(centre - reach)),
                     last = fmin(file->nchan - 1, round(centre + reach));
        if (first > last) continue;
        covered++;
        out[c] |= memchr(flags + (size_t)first, 1, (size_t)(last - first) + 1) != NULL;
    }
    return covered;
}

/* From the start of the stream to the start of the mask. */
static double lead_s(const ws_rfifind *file, const ws_header *header) {
    return (file->mjd - (double)header->mjd_day) * 86400 - header->mjd_s - header->start_s;
}

/* The times before and after the file's intervals are intervals too, with nothing masked. One that holds no
 * sample, after averaging, joins the next. */
static void map_intervals(interval_mask *mask, const ws_rfifind *file, const ws_header *header) {
    const double lead = lead_s(file, header), nsamp = (double)header->nsamp;
    for (int k = -1; k <= file->nintervals && mask->edges[mask->nintervals] < header->nsamp; k++) {
        const double end =
            k < file->nintervals ? (lead + (k + 1) * file->interval_s) / header->tsamp_s : nsamp;
        if (end < 0.5) continue;
        if (k >= 0 && k < file->nintervals)
            map_channels(file, ws_rfifind_interval(file, k), header,
                         mask->masked + (size_t)mask->nintervals * header->nchan);
        const int64_t edge = llround(fmin(end, nsamp));
        if (edge > mask->edges[mask->nintervals]) mask->edges[++mask->nintervals] = edge;
    }
}

/* Adds to `always` the channels that every interval masks. Returns whether any other is ever masked. */
static bool varies(const interval_mask *mask, int nchan, uint8_t *always) {
    bool any = false;
    for (int c = 0; c < nchan; c++) {
        int count = 0;
        for (int k = 0; k < mask->nintervals && !always[c]; k++)
            count += mask->masked[(size_t)k * nchan + c];
        always[c] |= count == mask->nintervals;
        any = any || (count && !always[c]);
    }
    return any;
}

static void warn_of_uncovered(const ws_rfifind *file, const ws_stream *input, const char *path,
                              const ws_run *run) {
    const ws_header *header = &input->header;
    const double lead = lead_s(file, header), length_s = (double)header->nsamp * header->tsamp_s;
    const double covered_s = fmin(length_s, lead + file->nintervals * file->interval_s) - fmax(0, lead);
    if (covered_s <= 0 || (length_s - covered_s > file->interval_s && !ws_stream_pipe(input)))
        ws_run_warn(run,
                    "%s: its intervals, from MJD %.6f, cover %.4g of these %.4g s; for the rest, only its "
                    "whole channels are masked",
                    path, file->mjd, fmax(0, covered_s), length_s);
}

static ws_stream *apply(const ws_rfifind *file, ws_stream *input, uint8_t *always, ws_error *err) {
    const ws_header *header = &input->header;
    ws_stream *timed = ws_stream_derive(&stage, input, sizeof(interval_mask), err);
    if (!timed) return NULL;
    interval_mask *mask = timed->settings;
    const double spanned = (double)header->nsamp * header->tsamp_s / file->interval_s;
    const size_t most = (size_t)fmin(file->nintervals, spanned) + 4;
    mask->edges = calloc(most + 1, sizeof *mask->edges);
    mask->masked = calloc(most, header->nchan);
    mask->blank = calloc(most, sizeof *mask->blank);
    ws_stream *whole = NULL;
    if (mask->edges && mask->masked && mask->blank) {
        map_intervals(mask, file, header);
        for (size_t k = 0; k < most; k++)
            mask->blank[k] = !memchr(mask->masked + k * header->nchan, 0, header->nchan);
        whole = ws_stream_mask(varies(mask, header->nchan, always) ? timed : input, always, err);
    } else {
        ws_fail_memory(err);
    }
    ws_stream_release(timed);
    return whole;
}

ws_stream *ws_stream_rfifind(ws_stream *input, const char *path, const ws_run *run, ws_error *err) {
    const ws_header *header = &input->header;
    ws_rfifind file;
    ws_stream *stream = NULL;
    uint8_t *always = calloc(header->nchan, 1);
    if (ws_rfifind_read(&file, path, err) && (always || ws_fail_memory(err)) && always) {
        adopt_file_band(&file, input);
        const int covered = map_channels(&file, file.always, header, always);
        const double highest_mhz = file.lowest_mhz + (file.nchan - 1) * file.width_mhz;
        if (!covered)
            ws_fail(err, "%s: this mask is for another band, %.8g to %.8g MHz", path, file.lowest_mhz,
                    highest_mhz);
        else if ((stream = apply(&file, input, always, err)))
            warn_of_uncovered(&file, input, path, run);
        if (stream && covered < header->nchan)
            ws_run_warn(run, "%s: this mask, for %.8g to %.8g MHz, covers only %d of the %d channels", path,
                        file.lowest_mhz, highest_mhz, covered, header->nchan);
    }
    ws_rfifind_free(&file);
    free(always);
    return stream;
}
