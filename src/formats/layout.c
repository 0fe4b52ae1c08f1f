/* Moves spectra from a file's layout into ws_sample_format's. */
#include <string.h>

#include "formats/reader.h"

enum { SCRATCH_BYTES = 32 << 10, MAX_PIECES = 1024 };

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

/* Copying unwanted products over one another in the cache costs less than a system call for each spectrum,
 * until they are large. */
static bool read_dropping(const ws_part *part, int64_t offset, int64_t count, size_t kept, size_t dropped,
                          uint8_t *bytes, ws_error *err) {
    uint8_t discard[SCRATCH_BYTES];
    struct iovec pieces[MAX_PIECES];
    int64_t batch = dropped <= sizeof discard ? MAX_PIECES / 2 : 1;
    for (int64_t done = 0; done < count; done += batch) {
        int npieces = 0;
        for (int64_t t = done; t < smaller(done + batch, count); t++) {
            if (npieces) pieces[npieces++] = (struct iovec){discard, dropped};
            pieces[npieces++] = (struct iovec){bytes + t * kept, kept};
        }
        if (!ws_infile_scatter(part->file, offset + done * (int64_t)(kept + dropped), pieces, npieces, err))
            return false;
    }
    return true;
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
    if (kept < stored) return read_dropping(part, offset, count, kept, stored - kept, bytes, err);
    return ws_infile_read(part->file, offset, bytes, count * kept, err);
}

bool ws_part_read(const ws_part *part, int64_t first, int64_t count, uint8_t *bytes, ws_error *err) {
    int64_t row_spectra = part->layout.row_spectra;
    for (int64_t t = first, n; t < first + count; t += n) {
        n = smaller(first + count - t, row_spectra - t % row_spectra);
        uint8_t *dst = bytes + (t - first) * ws_spectrum_bytes(&part->format);
        if (!read_in_row(part, t / row_spectra, t % row_spectra, n, dst, err)) return false;
    }
    return true;
}
