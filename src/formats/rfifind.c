#include "formats/rfifind.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/header.h"
#include "core/infile.h"

#define MAX_CELLS (1 << 30)

typedef struct __attribute__((packed)) {
    double time_sigma, freq_sigma, mjd, interval_s, lowest_mhz, width_mhz;
    int32_t nchan, nintervals, interval_samples;
} stored_header;

typedef struct {
    const ws_infile *file;
    int64_t at;
    int32_t *numbers; /* room for the longest list */
} reader;

static bool read_header(const ws_infile *file, stored_header *header) {
    ws_error unused;
    return ws_infile_read(file, 0, header, sizeof *header, &unused) && header->nchan >= 1 &&
           header->nchan <= WS_MAX_CHANNELS && header->nintervals >= 1 && header->interval_samples >= 1 &&
           fabs(header->mjd) < 1e7 && header->interval_s > 1e-9 && header->interval_s < 1e9 &&
           fabs(header->lowest_mhz) < 1e9 && fabs(header->width_mhz) > 1e-12 && fabs(header->width_mhz) < 1e9;
}

bool ws_is_rfifind(const char *path) {
    ws_error unused;
    stored_header header;
    ws_infile *file = ws_infile_open(path, &unused);
    const bool is = file && read_header(file, &header);
    ws_infile_close(file);
    return is;
}

/* `count` numbers, each from 0 to `most`. */
static bool read_numbers(reader *in, int32_t *numbers, int count, int most, ws_error *err) {
    const int64_t bytes = (int64_t)count * (int64_t)sizeof *numbers;
    const char *path = ws_infile_path(in->file);
    if (in->at + bytes > ws_infile_size(in->file))
        return ws_fail(err, "%s: this rfifind mask is cut short; is it still being copied?", path);
    if (!ws_infile_read(in->file, in->at, numbers, (size_t)bytes, err)) return false;
    for (int i = 0; i < count; i++)
        if (numbers[i] < 0 || numbers[i] > most)
            return ws_fail(err, "%s: this rfifind mask is corrupt: it has %d where at most %d may stand",
                           path, numbers[i], most);
    in->at += bytes;
    return true;
}

static bool read_channels(reader *in, int count, int nchan, uint8_t *masked, ws_error *err) {
    if (!read_numbers(in, in->numbers, count, nchan - 1, err)) return false;
    for (int i = 0; i < count; i++)
        masked[in->numbers[i]] = 1;
    return true;
}

static bool read_lists(reader *in, ws_rfifind *mask, int32_t *counts, ws_error *err) {
    const int nchan = mask->nchan, nintervals = mask->nintervals;
    int32_t count = 0;
    if (!read_numbers(in, &count, 1, nchan, err) || !read_channels(in, count, nchan, mask->always, err) ||
        !read_numbers(in, &count, 1, nintervals, err) ||
        !read_numbers(in, in->numbers, count, nintervals - 1, err))
        return false;
    for (int i = 0; i < count; i++)
        memset(mask->masked + (size_t)in->numbers[i] * nchan, 1, nchan);
    if (!read_numbers(in, counts, nintervals, nchan, err)) return false;
    for (int k = 0; k < nintervals; k++) {
        uint8_t *masked = mask->masked + (size_t)k * nchan;
        if (counts[k] == nchan) /* and then no list is stored */
            memset(masked, 1, nchan);
        else if (!read_channels(in, counts[k], nchan, masked, err))
            return false;
    }
    return true;
}

static bool read_mask(ws_rfifind *mask, const ws_infile *file, ws_error *err) {
    stored_header header;
    if (!read_header(file, &header)) return ws_fail(err, "%s is not an rfifind mask", ws_infile_path(file));
    const size_t nchan = header.nchan, nintervals = header.nintervals;
    if (nchan * nintervals > MAX_CELLS || 4 * (int64_t)nintervals > ws_infile_size(file))
        return ws_fail(err, "%s: this rfifind mask of %zu intervals is cut short, or has over 2^30 cells",
                       ws_infile_path(file), nintervals);
    *mask = (ws_rfifind){header.mjd,   header.interval_s, header.lowest_mhz, fabs(header.width_mhz),
                         header.nchan, header.nintervals, calloc(nchan, 1),  calloc(nintervals, nchan)};
    int32_t *counts = calloc(2 * nintervals + nchan, sizeof *counts);
    const bool ok = counts && mask->always && mask->masked
                        ? read_lists(&(reader){file, sizeof header, counts + nintervals}, mask, counts, err)
                        : ws_fail_memory(err);
    free(counts);
    return ok;
}

bool ws_rfifind_read(ws_rfifind *mask, const char *path, ws_error *err) {
    *mask = (ws_rfifind){0};
    ws_infile *file = ws_infile_open(path, err);
    const bool ok = file && read_mask(mask, file, err);
    ws_infile_close(file);
    return ok;
}

void ws_rfifind_free(ws_rfifind *mask) {
    free(mask->always);
    free(mask->masked);
}
