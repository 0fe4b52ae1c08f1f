/* Moves spectra from a file's layout into ws_sample_format's. */
#include <stdlib.h>
#include <string.h>

#include "formats/reader.h"

enum { SCRATCH_BYTES = 32 << 10, BATCH_BYTES = 512 << 10 };

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static void separate_products(const ws_part *part, const uint8_t *stored, uint8_t *bytes) {
    const int width = part->format.nbits / 8, nchan = part->format.nchan, npol = part->header.npol;
    for (int p = 0; p < part->format.nproducts; p++)
        for (int c = 0; c < nchan; c++)
            for (int k = 0; k < width; k++)
                *bytes++ = stored[(c * npol + p) * width + k];
}

/* Reading unwanted products into the cache costs less than a system call for each spectrum, until they are
 * large. */
static bool read_dropping(const ws_part *part, int64_t offset, int64_t count, int64_t kept, int64_t stored,
                          uint8_t *bytes, ws_error *err) {
    const bool interleaved = part->layout.interleaved;
    int64_t batch = stored - kept <= SCRATCH_BYTES ? smaller(count, 1 + BATCH_BYTES / stored) : 1;
    uint8_t *scratch = malloc(batch * stored);
    bool ok = scratch || ws_fail_memory(err);
    for (int64_t done = 0; scratch && ok && done < count; done += batch) {
        int64_t n = smaller(batch, count - done);
        ok = ws_infile_read(part->file, offset + done * stored, scratch,
                            (n - 1) * stored + (interleaved ? stored : kept), err);
        for (int64_t t = 0; ok && t < n; t++)
            if (interleaved)
                separate_products(part, scratch + t * stored, bytes + (done + t) * kept);
            else
                memcpy(bytes + (done + t) * kept, scratch + t * stored, kept);
    }
    free(scratch);
    return ok;
}

/* For packed products that do not fill whole bytes, such as a 2-bit time series: one sample at a time. */
static bool read_realigning(const ws_part *part, int64_t row_offset, int64_t first, int64_t count,
                            uint8_t *bytes, ws_error *err) {
    const ws_sample_format *format = &part->format;
    int nbits = format->nbits, flip = format->high_first ? 8 - nbits : 0;
    int64_t product_bits = (int64_t)format->nchan * nbits, npol = part->header.npol;
    int64_t end = ((first + count) * npol * product_bits + 7) / 8, window_start = 0, window_end = 0;
    uint8_t window[SCRATCH_BYTES];
    memset(bytes, 0, count * ws_spectrum_bytes(format));
    for (int64_t i = 0; i < count * format->nproducts; i++, bytes += format->product_bytes) {
        int64_t from = ((first + i / format->nproducts) * npol + i % format->nproducts) * product_bits;
        for (int64_t to = 0; to < product_bits; to += nbits, from += nbits) {
            if (from / 8 >= window_end) {
                window_start = from / 8;
                window_end = smaller(end, window_start + SCRATCH_BYTES);
                if (!ws_infile_read(part->file, row_offset + window_start, window, window_end - window_start,
                                    err))
                    return false;
            }
            int code = window[from / 8 - window_start] >> (from % 8 ^ flip) & ((1 << nbits) - 1);
            bytes[to / 8] |= code << (to % 8 ^ flip);
        }
    }
    return true;
}

static bool read_in_row(const ws_part *part, int64_t row, int64_t first, int64_t count, uint8_t *bytes,
                        ws_error *err) {
    const ws_sample_format *format = &part->format;
    int64_t offset = part->layout.first_byte + row * part->layout.row_bytes;
    if (format->nchan * format->nbits % 8) return read_realigning(part, offset, first, count, bytes, err);
    size_t kept = ws_spectrum_bytes(format), stored = (size_t)part->header.npol * format->product_bytes;
    offset += first * (int64_t)stored;
    if (kept < stored || part->layout.interleaved)
        return read_dropping(part, offset, count, (int64_t)kept, (int64_t)stored, bytes, err);
    return ws_infile_read(part->file, offset, bytes, count * kept, err);
}

/* Only SIGPROC has such channels, so packed samples start in a byte's lowest bits. */
static bool sort_channels(const ws_part *part, int64_t count, uint8_t *bytes, ws_error *err) {
    const int nbits = part->format.nbits, width = nbits / 8, size = part->format.product_bytes;
    uint8_t *stored = malloc(size);
    if (!stored) return ws_fail_memory(err);
    for (int64_t i = 0; i < count * part->format.nproducts; i++, bytes += size) {
        memcpy(stored, bytes, size);
        memset(bytes, 0, size);
        for (int c = 0; c < part->format.nchan; c++) {
            const int from = part->channel_order[c] * nbits, to = c * nbits;
            if (!width) bytes[to / 8] |= (stored[from / 8] >> from % 8 & ((1 << nbits) - 1)) << to % 8;
            for (int k = 0; k < width; k++)
                bytes[to / 8 + k] = stored[from / 8 + k];
        }
    }
    free(stored);
    return true;
}

bool ws_part_read(const ws_part *part, int64_t first, int64_t count, uint8_t *bytes, ws_error *err) {
    int64_t row_spectra = part->layout.row_spectra;
    for (int64_t t = first, n; t < first + count; t += n) {
        n = smaller(first + count - t, row_spectra - t % row_spectra);
        uint8_t *dst = bytes + (t - first) * ws_spectrum_bytes(&part->format);
        if (!read_in_row(part, t / row_spectra, t % row_spectra, n, dst, err)) return false;
    }
    return !part->channel_order || sort_channels(part, count, bytes, err);
}
