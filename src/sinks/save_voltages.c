/* Saves voltages as PSRDADA or as a NumPy array. */
#include "sinks/save_voltages.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/shared.h"
#include "core/outfile.h"
#include "formats/npy.h"
#include "formats/voltages/dada.h"

enum { STRETCHES = 16, STRETCH_FLOATS = 1 << 16 };

typedef struct {
    const ws_stream *stream;
    const ws_run *run;
    const char *path;
    int nbits;
    float gain;            /* 0 to store values as they are */
    double power, counted; /* for choosing it */
    ws_outfile *out;
    int64_t header_bytes;
    _Atomic int64_t misfits;
} saving;

static bool write_times(const saving *job, int64_t first, int64_t count, const void *data, int64_t time_bytes,
                        ws_error *err) {
    return ws_outfile_write_at(job->out, job->header_bytes + first * time_bytes, data, count * time_bytes,
                               err);
}

static bool write_npy_block(void *user, int64_t first, int64_t count, float *block, ws_error *err) {
    const saving *job = user;
    return write_times(job, first, count, block,
                       ws_floats_per_time(&job->stream->header) * (int64_t)sizeof *block, err);
}

/* A channel of the other sideband is mirrored: by conjugation, or if real by negating every other sample. */
static void rearrange(const ws_header *header, int64_t first, int64_t count, const float *block, float *dst) {
    int nchan = header->nchan, npol = header->npol, sideband = ws_dada_sideband(header);
    for (int64_t t = 0; t < count; t++)
        for (int c = 0; c < nchan; c++) {
            float sign = header->sidebands[c] == sideband ? 1 : -1;
            for (int p = 0; p < npol; p++) {
                const float *value = block + 2 * ((t * npol + p) * nchan + c);
                bool real = header->sampling == WS_REAL_VOLTAGES;
                *dst++ = real && (first + t) % 2 ? sign * value[0] : value[0];
                if (!real) *dst++ = sign * value[1];
            }
        }
}

/* Returns how many values were clipped or, without a gain, changed. */
static int64_t round_values(const saving *job, const float *values, int64_t count, void *dst) {
    const int nbits = job->nbits;
    const float gain = job->gain != 0 ? job->gain : 1, tolerance = job->gain != 0 ? 0.5f : 0;
    const float highest = (float)((1 << (nbits - 1)) - 1), rounder = 0x1.8p23f;
    int64_t misfits = 0;
    for (int64_t i = 0; i < count; i++) {
        float level = values[i] * gain, code = WS_CLAMP(level, -highest - 1, highest) + rounder - rounder;
        misfits += !(fabsf(code - level) <= tolerance);
        if (nbits == 8)
            ((int8_t *)dst)[i] = (int8_t)code;
        else
            ((int16_t *)dst)[i] = (int16_t)code;
    }
    return misfits;
}

static bool write_dada_block(void *user, int64_t first, int64_t count, float *block, ws_error *err) {
    saving *job = user;
    const ws_header *header = &job->stream->header;
    int64_t per_time = (int64_t)header->nchan * header->npol * header->sampling;
    float *values = malloc(count * per_time * sizeof *values);
    if (!values) return ws_fail_memory(err);
    rearrange(header, first, count, block, values);
    if (job->nbits < 32) job->misfits += round_values(job, values, count * per_time, block);
    bool ok = job->misfits && job->gain == 0
                  ? ws_fail(err, "%s: the samples do not fit", job->path)
                  : write_times(job, first, count, job->nbits < 32 ? block : values,
                                per_time * job->nbits / 8, err);
    free(values);
    return ok;
}

static bool write_file(saving *job, const char *header, size_t header_bytes, ws_visitor *write_block,
                       ws_error *err) {
    job->header_bytes = (int64_t)header_bytes;
    job->out = ws_outfile_open(job->path, err);
    bool ok = job->out && ws_outfile_write(job->out, header, header_bytes, err) &&
              ws_stream_visit(job->stream, &(ws_request){.task = "save"}, job->run,
                              &(ws_sink){write_block, .user = job}, err) &&
              ws_outfile_commit(job->out, err);
    ws_outfile_close(job->out);
    return ok;
}

static bool write_dada(saving *job, int nbits, ws_error *err) {
    char header[WS_DADA_HEADER_BYTES];
    job->nbits = nbits;
    job->misfits = 0;
    return ws_dada_header(&job->stream->header, nbits, job->path, header, err) &&
           write_file(job, header, sizeof header, write_dada_block, err);
}

static bool add_power(void *user, int64_t first, int64_t count, float *values, ws_error *err) {
    saving *job = user;
    const ws_header *header = &job->stream->header;
    for (int64_t i = 0; i < count * ws_floats_per_time(header); i++)
        if (ws_finite(values[i]))
            job->power += (double)values[i] * values[i], job->counted += header->sampling / 2.0;
    return true;
}

/* One gain for all signals keeps their ratios, on which polarimetry depends. */
static bool choose_gain(saving *job, ws_error *err) {
    const int64_t length = WS_MAX(STRETCH_FLOATS / ws_floats_per_time(&job->stream->header), 1);
    const bool ok = ws_stream_sample(job->stream, &(ws_request){"save", .absent = NAN}, job->run, STRETCHES,
                                     length, &(ws_sink){add_power, .user = job}, err);
    job->gain = job->power > 0 ? (float)((job->nbits == 8 ? 8 : 256) / sqrt(job->power / job->counted)) : 1;
    return ok;
}

/* Whether values fit integers exactly is tried, as it is for intensities. */
static bool save_dada(saving *job, int asked, ws_error *err) {
    if (asked && asked != 8 && asked != 16 && asked != 32)
        return ws_fail(err, "%s: nbits must be 8, 16 or 32 for PSRDADA, not %d", job->path, asked);
    if (write_dada(job, asked ? asked : WS_MAX(8, job->stream->header.nbits), err)) return true;
    if (!job->misfits) return false;
    if (!asked) return write_dada(job, 32, err);
    if (!choose_gain(job, err) || !write_dada(job, asked, err)) return false;
    if (job->misfits)
        ws_run_warn(job->run, "%s: %lld values were clipped to fit %d bits", job->path,
                    (long long)job->misfits, asked);
    return true;
}

bool ws_save_voltages(const ws_stream *stream, const char *path, int nbits, const ws_run *run,
                      ws_error *err) {
    const ws_header *header = &stream->header;
    saving job = {.stream = stream, .run = run, .path = path};
    const char *extension = strrchr(path, '.');
    if (extension && strcasecmp(extension, ".dada") == 0) return save_dada(&job, nbits, err);
    if (!extension || strcasecmp(extension, ".npy") != 0)
        return ws_fail(
            err, "%s: voltages are saved as .dada or .npy; for a filterbank, use :coherent and :detect first",
            path);
    if (nbits && nbits != 32)
        return ws_fail(err, "%s: .npy files are saved as 32-bit floats; leave out nbits", path);
    char text[WS_NPY_HEADER_BYTES];
    size_t bytes = ws_npy_header(text, "<c8", 3, (int64_t[]){header->nsamp, header->npol, header->nchan});
    return write_file(&job, text, bytes, write_npy_block, err);
}
