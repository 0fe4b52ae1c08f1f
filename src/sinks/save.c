/* Chooses how samples are stored, and writes blocks from many threads. */
#include "sinks/save.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "common/shared.h"
#include "core/outfile.h"
#include "formats/presto.h"
#include "formats/writer.h"
#include "pipeline/executor.h"
#include "sinks/save_levels.h"
#include "sinks/save_presto.h"
#include "sinks/save_voltages.h"

typedef struct {
    const ws_stream *stream;
    ws_header header; /* the stream's, with `npol` counting the products that are saved */
    const ws_run *run;
    const ws_writer *writer;
    const char *path;
    ws_packing packing;
    ws_outfile *out;
    size_t header_bytes;
    ws_row_layout rows;
    int64_t time_bytes; /* of all products */
    _Atomic int64_t misfits;
} saving;

static bool write_header(saving *job, ws_error *err) {
    char *bytes = NULL;
    FILE *memory = open_memstream(&bytes, &job->header_bytes);
    if (!memory) return ws_fail_memory(err);
    job->writer->write_header(memory, &job->header, &job->packing.format);
    bool whole = !ferror(memory);
    bool ok = fclose(memory) == 0 && whole ? ws_outfile_write(job->out, bytes, job->header_bytes, err)
                                           : ws_fail_memory(err);
    free(bytes);
    return ok;
}

static int64_t place_of(const saving *job, int64_t time) {
    return (int64_t)job->header_bytes + (time / job->rows.spectra + 1) * job->rows.lead_bytes +
           time * job->time_bytes;
}

static bool write_block(void *user, int64_t first, int64_t count, float *block, ws_error *err) {
    saving *job = user;
    int64_t misfits = ws_encode_in_place(&job->packing, block, count);
    job->misfits += misfits;
    if (misfits && !job->packing.centre) return ws_fail(err, "%s: the samples do not fit", job->path);
    for (int64_t done = 0, length; done < count; done += length) {
        length = WS_MIN(count - done, job->rows.spectra - (first + done) % job->rows.spectra);
        if (!ws_outfile_write_at(job->out, place_of(job, first + done),
                                 (char *)block + done * job->time_bytes, length * job->time_bytes, err))
            return false;
    }
    return true;
}

static bool write_leads(const saving *job, int64_t nrows, ws_error *err) {
    const ws_header *header = &job->header;
    uint8_t *lead = calloc(job->rows.lead_bytes + header->nchan, 1);
    if (!lead) return ws_fail_memory(err);
    const uint8_t *masked = header->masked ? header->masked : lead + job->rows.lead_bytes;
    bool ok = true;
    for (int64_t row = 0; ok && row < nrows; row++) {
        job->writer->write_lead(lead, header, &job->packing, masked, row);
        ok = ws_outfile_write_at(job->out, place_of(job, row * job->rows.spectra) - job->rows.lead_bytes,
                                 lead, job->rows.lead_bytes, err);
    }
    free(lead);
    return ok;
}

/* Returns [centre, gain][product][channel], or NULL on failure. */
static float *measure_levels(const saving *job, int nbits, ws_error *err) {
    const size_t nchan = job->header.nchan, width = job->header.npol * nchan;
    float *levels = malloc(2 * width * sizeof *levels);
    if (!(levels
              ? ws_choose_levels(job->stream, job->header.npol, job->run, nbits, levels, levels + width, err)
              : ws_fail_memory(err))) {
        free(levels);
        return NULL;
    }
    /* A format without scales keeps a signal's polarisation only if the products share one gain. */
    for (size_t i = nchan; !job->writer->write_lead && i < width; i++)
        levels[width + i] = levels[width + i - nchan];
    return levels;
}

/* Fills the last row with the channels' means: most readers take it all for data, and would search a step. */
static bool pad_row(const saving *job, int64_t end, ws_error *err) {
    const size_t bytes = (size_t)job->header.npol * job->header.nchan * sizeof(float);
    const float *centre = job->packing.centre;
    float *spectrum = centre ? malloc(bytes) : measure_levels(job, 8, err);
    if (!spectrum) return centre && ws_fail_memory(err);
    if (centre) memcpy(spectrum, centre, bytes);
    ws_encode_in_place(&job->packing, spectrum, 1);
    bool ok = true;
    for (int64_t time = job->header.nsamp; ok && time < end; time++)
        ok = ws_outfile_write_at(job->out, place_of(job, time), spectrum, job->time_bytes, err);
    free(spectrum);
    return ok;
}

static bool finish_rows(const saving *job, ws_error *err) {
    const int64_t nsamp = job->header.nsamp, nrows = (nsamp + job->rows.spectra - 1) / job->rows.spectra;
    const int64_t end = nrows * job->rows.spectra, bytes = place_of(job, end) - job->rows.lead_bytes;
    const int64_t block = job->rows.block_bytes;
    return write_leads(job, nrows, err) && (end == nsamp || pad_row(job, end, err)) &&
           (bytes % block == 0 || ws_outfile_write_at(job->out, (bytes / block + 1) * block - 1, "", 1, err));
}

static void choose_format(saving *job, int nbits, bool is_signed) {
    int nchan = job->header.nchan;
    if (job->writer->high_first) is_signed = nbits == 16;
    job->packing.format = (ws_sample_format){.nchan = nchan,
                                             .nproducts = job->header.npol,
                                             .product_bytes = nchan * nbits / 8,
                                             .nbits = nbits,
                                             .kind = nbits == 32 ? WS_SAMPLE_FLOAT
                                                     : is_signed ? WS_SAMPLE_SIGNED
                                                                 : WS_SAMPLE_UNSIGNED,
                                             .high_first = job->writer->high_first};
    job->time_bytes = (int64_t)ws_spectrum_bytes(&job->packing.format);
}

static ws_request request_of(const saving *job) {
    return (ws_request){"save", .forward = job->writer->integers && !job->writer->lay_out,
                        .products = job->header.npol > 1, .absent = job->packing.centre ? NAN : 0};
}

/* Without the packing's centre, this stops at the first value that is not stored exactly. */
static bool write_file(saving *job, int nbits, bool is_signed, ws_error *err) {
    choose_format(job, nbits, is_signed);
    job->misfits = 0;
    job->out = ws_outfile_open(job->path, err);
    const ws_request request = request_of(job);
    bool ok = job->out && write_header(job, err) &&
              ws_stream_visit(job->stream, &request, job->run, &(ws_sink){write_block, .user = job}, err) &&
              (!job->writer->lay_out || finish_rows(job, err)) && ws_outfile_commit(job->out, err);
    ws_outfile_close(job->out);
    return ok;
}

/* Returns the memory of the packing's levels, or NULL on failure. */
static float *choose_levels(saving *job, int nbits, ws_error *err) {
    float *levels = measure_levels(job, nbits, err);
    job->packing.centre = levels;
    if (levels) job->packing.gain = levels + (size_t)job->header.npol * job->header.nchan;
    return levels;
}

static void warn_of_clipping(const saving *job, int64_t clipped) {
    const ws_header *header = &job->header;
    const int nbits = job->packing.format.nbits;
    if (clipped && nbits >= 8) /* fewer bits clip noise by design */
        ws_run_warn(job->run, "%s: %lld of %lld samples were clipped to fit %d bits", job->path,
                    (long long)clipped, (long long)header->nsamp * header->npol * header->nchan, nbits);
}

static bool write_scaled(saving *job, int nbits, ws_error *err) {
    float *levels = choose_levels(job, nbits, err);
    const bool ok = levels && write_file(job, nbits, false, err);
    free(levels);
    if (ok) warn_of_clipping(job, job->misfits);
    return ok;
}

static bool check_nbits(const saving *job, int nbits, ws_error *err) {
    int nchan = job->header.nchan;
    if (nbits < 1 || nbits > 32 || (nbits & (nbits - 1)))
        return ws_fail(err, "%s: nbits must be 1, 2, 4, 8, 16 or 32, not %d", job->path, nbits);
    if (nbits < 32 && !job->writer->integers)
        return ws_fail(err, "%s: %s files are saved as 32-bit floats; leave out nbits", job->path,
                       job->writer->extension);
    return nchan * nbits % 8 == 0 ||
           ws_fail(err, "%s: a spectrum of %d samples of %d bits does not fill whole bytes; use nbits = 8",
                   job->path, nchan, nbits);
}

static int default_nbits(const saving *job) {
    const ws_header *header = &job->header;
    if (!job->writer->integers) return 32;
    return header->nchan * header->nbits % 8 ? 8 : header->nbits;
}

/* SIGPROC has signed samples only at 8 bits. */
static bool keeps_sign(const ws_stream *stream, int nbits) {
    const ws_source *source = stream->source;
    return nbits == 8 && source && ws_source_format(source)->kind == WS_SAMPLE_SIGNED;
}

static bool is_as_recorded(const ws_stream *stream) {
    return !stream->input || (stream->stage->keeps_products && is_as_recorded(stream->input));
}

static bool choose_writer(saving *job, ws_error *err) {
    ws_header *header = &job->header;
    *header = job->stream->header;
    job->writer = ws_writer_for(job->path, header, err);
    if (!job->writer) return false;
    const bool every_product = header->all_stokes || (job->writer->products && is_as_recorded(job->stream));
    header->npol = every_product ? job->stream->nproducts : 1;
    job->rows = job->writer->lay_out ? job->writer->lay_out(header) : (ws_row_layout){.spectra = INT64_MAX};
    job->packing.reverse =
        job->writer->descending && header->freqs_mhz[0] < header->freqs_mhz[header->nchan - 1];
    return true;
}

/* Whether values fit integers exactly depends on a file's scales, products and every stage, so it is tried.
 * Values that do not fit nearly always show it in the first block. */
bool ws_stream_save(const ws_stream *stream, const char *path, int asked, const ws_run *run, ws_error *err) {
    const ws_header *header = &stream->header;
    if (header->sampling != WS_INTENSITIES) return ws_save_voltages(stream, path, asked, run, err);
    if (ws_has_extension(path, ".dat")) return ws_save_presto(stream, path, asked, run, err);
    saving job = {.stream = stream, .run = run, .path = path};
    if (!choose_writer(&job, err)) return false;
    const int nbits = asked ? asked : default_nbits(&job);
    if (!check_nbits(&job, nbits, err)) return false;
    if (write_file(&job, nbits, keeps_sign(stream, nbits), err)) return true;
    if (!job.misfits) return false;
    return asked ? write_scaled(&job, nbits, err) : write_file(&job, 32, false, err);
}

/* ---- In pieces ---- */

struct ws_partial {
    saving job;
    ws_stream *stream;
    ws_run run;
    ws_pipeline *pipeline; /* keeps the stages' buffers and read-ahead from one piece to the next */
    float *levels;
    char path[];
};

static bool start_partial(ws_partial *partial, int nbits, const char *tag, ws_error *err) {
    saving *job = &partial->job;
    if (!choose_writer(job, err) || !check_nbits(job, nbits, err)) return false;
    choose_format(job, nbits, false);
    job->out = ws_outfile_open_partial(job->path, tag, err);
    return job->out && write_header(job, err);
}

ws_partial *ws_partial_open(ws_stream *stream, const char *path, int nbits, const char *tag,
                            const ws_run *run, ws_error *err) {
    const size_t path_bytes = strlen(path) + 1;
    ws_partial *partial = calloc(1, sizeof *partial + path_bytes);
    if (!partial) {
        ws_fail_memory(err);
        return NULL;
    }
    partial->stream = ws_stream_retain(stream);
    partial->run = *run;
    partial->job =
        (saving){.stream = stream, .run = &partial->run, .path = memcpy(partial->path, path, path_bytes)};
    if (start_partial(partial, nbits, tag, err)) return partial;
    ws_partial_close(partial);
    return NULL;
}

static bool prepare_to_compute(ws_partial *partial, ws_error *err) {
    const int nbits = partial->job.packing.format.nbits;
    if (nbits < 32 && !partial->levels && !(partial->levels = choose_levels(&partial->job, nbits, err)))
        return false;
    const ws_request request = request_of(&partial->job);
    return partial->pipeline ||
           (partial->pipeline = ws_pipeline_open(partial->stream, &request, &partial->run, err));
}

bool ws_partial_write(ws_partial *partial, int64_t first, int64_t count, int64_t *clipped, ws_error *err) {
    saving *job = &partial->job;
    job->misfits = 0;
    const bool ok = prepare_to_compute(partial, err) &&
                    ws_pipeline_visit(partial->pipeline, (ws_range){first, first + count},
                                      &(ws_sink){write_block, .user = job}, err) &&
                    ws_outfile_flush(job->out, err);
    *clipped = job->misfits;
    return ok;
}

bool ws_partial_hash(const ws_partial *partial, int64_t first, int64_t count, uint64_t *hash, ws_error *err) {
    const saving *job = &partial->job;
    const int64_t start = place_of(job, first), end = place_of(job, first + count - 1) + job->time_bytes;
    return ws_outfile_hash(job->out, start, end - start, hash, err);
}

bool ws_partial_commit(ws_partial *partial, int64_t clipped, ws_error *err) {
    if (partial->job.writer->lay_out &&
        !(prepare_to_compute(partial, err) && finish_rows(&partial->job, err)))
        return false;
    if (!ws_outfile_commit(partial->job.out, err)) return false;
    warn_of_clipping(&partial->job, clipped);
    return true;
}

void ws_partial_close(ws_partial *partial) {
    if (!partial) return;
    ws_pipeline_close(partial->pipeline);
    ws_outfile_close(partial->job.out);
    ws_stream_release(partial->stream);
    free(partial->levels);
    free(partial);
}
