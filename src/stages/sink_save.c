/* Saves a stream: chooses how its samples are stored, and writes its blocks from many threads. */
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "common/shared.h"
#include "core/outfile.h"
#include "formats/presto.h"
#include "formats/writer.h"
#include "stages/cleaning/input.h"
#include "stages/sink.h"
#include "stages/sink_levels.h"
#include "stages/sink_presto.h"
#include "stages/sink_voltages.h"

typedef struct {
    const ws_stream *stream;
    const ws_run *run;
    const ws_writer *writer;
    const char *path;
    ws_encoding encoding;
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
    job->writer->write_header(memory, &job->stream->header, &job->encoding.format);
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
    int64_t misfits =
        ws_encode_in_place(&job->encoding, block, job->stream->header.all_stokes ? 4 * count : count);
    job->misfits += misfits;
    if (misfits && !job->encoding.centre) return ws_fail(err, "%s: the samples do not fit", job->path);
    for (int64_t done = 0, length; done < count; done += length) {
        length = WS_MIN(count - done, job->rows.spectra - (first + done) % job->rows.spectra);
        if (!ws_outfile_write_at(job->out, place_of(job, first + done),
                                 (char *)block + done * job->time_bytes, length * job->time_bytes, err))
            return false;
    }
    return true;
}

static bool write_leads(const saving *job, int64_t nrows, ws_error *err) {
    const ws_header *header = &job->stream->header;
    uint8_t *lead = calloc(job->rows.lead_bytes + header->nchan, 1);
    if (!lead) return ws_fail_memory(err);
    uint8_t *masked = lead + job->rows.lead_bytes;
    ws_peel(job->stream, &(int64_t){0}, masked);
    bool ok = true;
    for (int64_t row = 0; ok && row < nrows; row++) {
        job->writer->write_lead(lead, header, &job->encoding, masked, row);
        ok = ws_outfile_write_at(job->out, place_of(job, row * job->rows.spectra) - job->rows.lead_bytes,
                                 lead, job->rows.lead_bytes, err);
    }
    free(lead);
    return ok;
}

/* Fills the last row with the channels' means: most readers take it all for data, and would search a step. */
static bool pad_row(const saving *job, int64_t end, ws_error *err) {
    const ws_header *header = &job->stream->header;
    float *spectrum = calloc((size_t)4 * header->nchan, sizeof *spectrum);
    if (!spectrum) return ws_fail_memory(err);
    bool ok = true;
    if (job->encoding.centre)
        memcpy(spectrum, job->encoding.centre, header->nchan * sizeof *spectrum);
    else if (!header->all_stokes)
        ok = ws_choose_levels(job->stream, job->run, 8, spectrum, spectrum + header->nchan, err);
    ws_encode_in_place(&job->encoding, spectrum, 1);
    for (int64_t time = header->nsamp; ok && time < end; time++)
        ok = ws_outfile_write_at(job->out, place_of(job, time), spectrum, job->time_bytes, err);
    free(spectrum);
    return ok;
}

static bool finish_rows(const saving *job, ws_error *err) {
    const int64_t nsamp = job->stream->header.nsamp,
                  nrows = (nsamp + job->rows.spectra - 1) / job->rows.spectra;
    const int64_t end = nrows * job->rows.spectra, bytes = place_of(job, end) - job->rows.lead_bytes;
    const int64_t block = job->rows.block_bytes;
    return write_leads(job, nrows, err) && (end == nsamp || pad_row(job, end, err)) &&
           (bytes % block == 0 || ws_outfile_write_at(job->out, (bytes / block + 1) * block - 1, "", 1, err));
}

/* Without the encoding's centre, this stops at the first value that is not stored exactly. */
static bool write_file(saving *job, int nbits, bool is_signed, ws_error *err) {
    int nchan = job->stream->header.nchan;
    if (job->writer->high_first) is_signed = nbits == 16;
    job->encoding.format = (ws_sample_format){.nchan = nchan,
                                              .nproducts = 1,
                                              .product_bytes = nchan * nbits / 8,
                                              .nbits = nbits,
                                              .kind = nbits == 32 ? WS_SAMPLE_FLOAT
                                                      : is_signed ? WS_SAMPLE_SIGNED
                                                                  : WS_SAMPLE_UNSIGNED,
                                              .high_first = job->writer->high_first};
    job->time_bytes = ws_floats_per_time(&job->stream->header) * nbits / 8;
    job->misfits = 0;
    job->out = ws_outfile_open(job->path, err);
    bool ok = job->out && write_header(job, err) &&
              ws_stream_visit(job->stream, job->run, "save", job->encoding.centre ? NAN : 0, write_block, job,
                              err) &&
              (!job->writer->lay_out || finish_rows(job, err)) && ws_outfile_commit(job->out, err);
    ws_outfile_close(job->out);
    return ok;
}

static bool write_scaled(saving *job, int nbits, ws_error *err) {
    const ws_header *header = &job->stream->header;
    float *centre = malloc(2 * (size_t)header->nchan * sizeof *centre);
    if (!centre) return ws_fail_memory(err);
    float *gain = centre + header->nchan;
    job->encoding.centre = centre;
    job->encoding.gain = gain;
    bool ok = ws_choose_levels(job->stream, job->run, nbits, centre, gain, err) &&
              write_file(job, nbits, false, err);
    free(centre);
    if (ok && job->misfits && nbits >= 8) /* fewer bits clip noise by design */
        ws_run_warn(job->run, "%s: %lld of %lld samples were clipped to fit %d bits", job->path,
                    (long long)job->misfits, (long long)header->nsamp * header->nchan, nbits);
    return ok;
}

static bool check_nbits(const saving *job, int nbits, ws_error *err) {
    int nchan = job->stream->header.nchan;
    if (nbits < 1 || nbits > 32 || (nbits & (nbits - 1)))
        return ws_fail(err, "%s: nbits must be 1, 2, 4, 8, 16 or 32, not %d", job->path, nbits);
    if (nbits < 32 && job->stream->header.all_stokes)
        return ws_fail(err, "%s: Stokes IQUV is saved as 32-bit floats; leave out nbits", job->path);
    if (nbits < 32 && !job->writer->integers)
        return ws_fail(err, "%s: %s files are saved as 32-bit floats; leave out nbits", job->path,
                       job->writer->extension);
    return nchan * nbits % 8 == 0 ||
           ws_fail(err, "%s: a spectrum of %d samples of %d bits does not fill whole bytes; use nbits = 8",
                   job->path, nchan, nbits);
}

static int default_nbits(const saving *job) {
    const ws_header *header = &job->stream->header;
    if (!job->writer->integers) return 32;
    return header->nchan * header->nbits % 8 ? 8 : header->nbits;
}

/* SIGPROC has signed samples only at 8 bits. */
static bool keeps_sign(const ws_stream *stream, int nbits) {
    const ws_source *source = ws_stream_source(stream);
    return nbits == 8 && source && ws_source_format(source)->kind == WS_SAMPLE_SIGNED;
}

/* Whether values fit integers exactly depends on a file's scales, products and every stage, so it is tried.
 * Values that do not fit nearly always show it in the first block. */
bool ws_stream_save(const ws_stream *stream, const char *path, const ws_save_options *options,
                    const ws_run *run, ws_error *err) {
    const ws_header *header = &stream->header;
    if (header->sampling != WS_INTENSITIES)
        return ws_save_voltages(stream, path, options ? options->nbits : 0, run, err);
    if (ws_has_extension(path, ".dat"))
        return ws_save_presto(stream, path, options ? options->nbits : 0, run, err);
    saving job = {.stream = stream, .run = run, .path = path, .writer = ws_writer_for(path, header, err)};
    if (!job.writer) return false;
    job.rows = job.writer->lay_out ? job.writer->lay_out(header) : (ws_row_layout){.spectra = INT64_MAX};
    job.encoding.reverse =
        job.writer->descending && header->freqs_mhz[0] < header->freqs_mhz[header->nchan - 1];
    int asked = options ? options->nbits : 0, nbits = asked ? asked : default_nbits(&job);
    if (!check_nbits(&job, nbits, err)) return false;
    if (write_file(&job, nbits, keeps_sign(stream, nbits), err)) return true;
    if (!job.misfits) return false;
    return asked ? write_scaled(&job, nbits, err) : write_file(&job, 32, false, err);
}
