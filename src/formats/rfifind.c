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
    int32_t *numbers; /* the list last read */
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
static bool read_numbers(reader *in, int64_t count, int most, ws_error *err) {
    const int64_t bytes = count * (int64_t)sizeof *in->numbers;
    const char *path = ws_infile_path(in->file);
    if (in->at + bytes > ws_infile_size(in->file))
        return ws_fail(err, "%s: this rfifind mask is cut short; is it still being copied?", path);
    free(in->numbers);
    if (!(in->numbers = calloc((size_t)count + 1, sizeof *in->numbers))) return ws_fail_memory(err);
    if (!ws_infile_read(in->file, in->at, in->numbers, (size_t)bytes, err)) return false;
    for (int64_t i = 0; i < count; i++)
        if (in->numbers[i] < 0 || in->numbers[i] > most)
            return ws_fail(err, "%s: this rfifind mask is corrupt: it has %d where at most %d may stand",
                           path, in->numbers[i], most);
    in->at += bytes;
    return true;
}

/* A count, and then that many places among the flags. */
static bool read_flags(reader *in, uint8_t *flags, int nflags, ws_error *err) {
    if (!read_numbers(in, 1, nflags, err)) return false;
    const int count = in->numbers[0];
    if (!read_numbers(in, count, nflags - 1, err)) return false;
    for (int i = 0; i < count; i++)
        flags[in->numbers[i]] = 1;
    return true;
}

static bool read_lists(reader *in, ws_rfifind *mask, ws_error *err) {
    if (!read_flags(in, mask->always, mask->nchan, err) ||
        !read_flags(in, mask->whole, mask->nintervals, err) ||
        !read_numbers(in, mask->nintervals, mask->nchan, err))
        return false;
    for (int k = 0; k < mask->nintervals; k++) {
        const bool all = in->numbers[k] == mask->nchan; /* and then no list is stored */
        mask->whole[k] |= all;
        mask->starts[k + 1] = mask->starts[k] + (all ? 0 : in->numbers[k]);
    }
    if (!read_numbers(in, mask->starts[mask->nintervals], mask->nchan - 1, err)) return false;
    mask->listed = in->numbers;
    in->numbers = NULL;
    return true;
}

static bool read_mask(ws_rfifind *mask, const ws_infile *file, ws_error *err) {
    stored_header header;
    if (!read_header(file, &header)) return ws_fail(err, "%s is not an rfifind mask", ws_infile_path(file));
    const size_t nchan = header.nchan, nintervals = header.nintervals;
    if (nchan * nintervals > MAX_CELLS || 4 * (int64_t)nintervals > ws_infile_size(file))
        return ws_fail(err, "%s: this rfifind mask of %zu intervals is cut short, or has over 2^30 cells",
                       ws_infile_path(file), nintervals);
    *mask = (ws_rfifind){.mjd = header.mjd,
                         .interval_s = header.interval_s,
                         .lowest_mhz = header.lowest_mhz,
                         .width_mhz = fabs(header.width_mhz),
                         .nchan = header.nchan,
                         .nintervals = header.nintervals,
                         .always = calloc(nchan, 1),
                         .whole = calloc(nintervals, 1),
                         .starts = calloc(nintervals + 1, sizeof *mask->starts),
                         .row = malloc(nchan)};
    if (!mask->always || !mask->whole || !mask->starts || !mask->row) return ws_fail_memory(err);
    reader in = {file, sizeof header, NULL};
    const bool ok = read_lists(&in, mask, err);
    free(in.numbers);
    return ok;
}

bool ws_rfifind_read(ws_rfifind *mask, const char *path, ws_error *err) {
    *mask = (ws_rfifind){0};
    ws_infile *file = ws_infile_open(path, err);
    const bool ok = file && read_mask(mask, file, err);
    ws_infile_close(file);
    return ok;
}

const uint8_t *ws_rfifind_interval(const ws_rfifind *mask, int interval) {
    memset(mask->row, mask->whole[interval], (size_t)mask->nchan);
    for (int i = mask->starts[interval]; i < mask->starts[interval + 1]; i++)
        mask->row[mask->listed[i]] = 1;
    return mask->row;
}

void ws_rfifind_free(ws_rfifind *mask) {
    free(mask->always);
    free(mask->whole);
    free(mask->starts);
    free(mask->listed);
    free(mask->row);
}
