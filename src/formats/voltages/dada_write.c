#include <math.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "formats/voltages/dada.h"
#include "formats/voltages/frames.h"

int ws_dada_sideband(const ws_header *header) {
    return header->nchan == 1 ? header->sidebands[0] : WS_ORDER(header->freqs_mhz[1], header->freqs_mhz[0]);
}

/* Other readers end a value at a space or a comment. */
static void put_label(FILE *out, const char *key, const char *label) {
    fprintf(out, "%s %s", key, *label ? "" : "unknown");
    for (; *label; label++)
        fputc(*label == '#' || *label == ' ' ? '_' : *label, out);
    fputc('\n', out);
}

static void put_start(FILE *out, const ws_header *header) {
    long double seconds = (long double)header->mjd_s + header->start_s;
    long long whole = (long long)floorl(seconds + 0.5e-12L);
    time_t moment = (header->mjd_day - WS_UNIX_EPOCH_MJD) * 86400 + whole;
    struct tm date;
    char text[64];
    strftime(text, sizeof text, "%Y-%m-%d-%H:%M:%S", gmtime_r(&moment, &date));
    fprintf(out, "UTC_START %s\nPICOSECONDS %lld\nMJD_START %.15Lf\nOBS_OFFSET 0\nOBS_OVERLAP 0\n", text,
            llroundl((seconds - whole) * 1e12L), header->mjd_day + seconds / 86400);
}

bool ws_dada_header(const ws_header *header, int nbits, const char *path,
                    char text[static WS_DADA_HEADER_BYTES], ws_error *err) {
    const double *freqs = header->freqs_mhz;
    int nchan = header->nchan, ndim = (int)header->sampling;
    double step = nchan > 1 ? (freqs[nchan - 1] - freqs[0]) / (nchan - 1)
                            : ws_dada_sideband(header) * header->chan_width_mhz;
    for (int c = 0; c < nchan; c++)
        if (fabs(freqs[0] + c * step - freqs[c]) > 1e-6 * fabs(step))
            return ws_fail(
                err, "%s: PSRDADA needs evenly spaced channels; slice the band, or save it as .npy", path);
    FILE *out = fmemopen(memset(text, 0, WS_DADA_HEADER_BYTES), WS_DADA_HEADER_BYTES, "w");
    if (!out) return ws_fail_memory(err);
    fprintf(out, "HEADER DADA\nHDR_VERSION 1.0\nHDR_SIZE %d\nDADA_VERSION 1.0\nINSTRUMENT whistler\n",
            WS_DADA_HEADER_BYTES);
    put_label(out, "TELESCOPE", header->telescope);
    put_label(out, "SOURCE", header->source);
    if (isfinite(header->ra_deg + header->dec_deg)) {
        char angle[WS_ANGLE_BYTES];
        put_label(out, "RA", ws_format_angle(angle, header->ra_deg / 15, ""));
        put_label(out, "DEC", ws_format_angle(angle, header->dec_deg, ""));
    }
    put_start(out, header);
    fprintf(out, "FREQ %.16g\nBW %.16g\nTSAMP %.16g\n", (freqs[0] + freqs[nchan - 1]) / 2, step * nchan,
            header->tsamp_s * 1e6);
    fprintf(out, "NCHAN %d\nNPOL %d\nNDIM %d\nNBIT %d\nSTATE %s\nORDER TFP\n", nchan, header->npol, ndim,
            nbits, ndim == 1 ? "Nyquist" : "Analytic");
    fprintf(out, "FILE_SIZE %llu\n",
            (unsigned long long)header->nsamp * nchan * header->npol * ndim * (nbits / 8));
    if (header->coherent_dm != 0) fprintf(out, "COHERENT_DM %.16g\n", header->coherent_dm);
    if (header->pol.circular) fputs("BASIS Circular\n", out);
    if (header->pol.swapped) fputs("FD_HAND -1\n", out);
    return fclose(out) == 0 || ws_fail_memory(err);
}
