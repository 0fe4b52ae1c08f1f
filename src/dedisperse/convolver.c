#include "dedisperse/convolver.h"

#include <omp.h>
#include <stdlib.h>

#include "backend/budget.h"
#include "common/shared.h"
#include "core/arena.h"
#include "core/team.h"

static int64_t count_channels(const ws_convolution *what) {
    return (int64_t)what->header->nchan * what->split;
}

static bool is_real(const ws_convolution *what) {
    return what->header->sampling == WS_REAL_VOLTAGES;
}

static int64_t spectrum_length(const ws_convolver *self) {
    return self->shape.length * self->what.split + is_real(&self->what);
}

/* One DM's inverse transform may overwrite the spectra. */
static bool keeps_spectra(const ws_convolver *self) {
    return self->ndms > 1;
}

double ws_batch_bytes(const ws_convolver *self, const ws_device *device, int nblocks) {
    const ws_convolution *what = &self->what;
    const double samples = (double)nblocks * (double)self->shape.length;
    const double buffer = samples * (double)count_channels(what) * what->header->npol * 2 * sizeof(float);
    const double recorded =
        (double)ws_voltage_block_bytes(ws_source_voltage_format(what->source), 1024) / 1024;
    const int buffers = 2 + keeps_spectra(self) + !device->backend->host_memory; /* cuFFT works in the last */
    return buffers * buffer + 2 * (samples * (double)ws_decimation(what) * recorded + WS_STAGING_BYTES);
}

static int64_t batch_samples(const ws_unpack_job *job) {
    return (job->nblocks - 1) * job->step + job->length;
}

/* A batch is read in pieces that fit the staging buffers. */
static bool lay_out_input(ws_convolver *self, ws_error *err) {
    const ws_convolution *what = &self->what;
    ws_unpack_job *job = &self->unpack;
    *job = (ws_unpack_job){.format = *ws_source_voltage_format(what->source),
                           .nsignals = what->header->npol * what->header->nchan,
                           .nblocks = self->nblocks,
                           .length = self->shape.length * ws_decimation(what),
                           .step = self->shape.step * ws_decimation(what)};
    int64_t fits = 0;
    for (int64_t more = 8 * WS_STAGING_BYTES; more; more /= 2)
        if (ws_voltage_block_bytes(&job->format, fits + more) <= WS_STAGING_BYTES) fits += more;
    if (!fits) return ws_fail(err, "%s: too many channels to dedisperse", ws_source_path(what->source, 0));
    job->piece_samples = WS_MIN(fits > 1024 ? fits / 1024 * 1024 : fits, batch_samples(job));
    job->piece_bytes = (int64_t)(ws_voltage_block_bytes(&job->format, job->piece_samples) + 255) / 256 * 256;
    job->npieces = (int)((batch_samples(job) + job->piece_samples - 1) / job->piece_samples);
    return true;
}

static void lay_out_inputs(ws_convolver *self, ws_arena *memory) {
    for (int i = 0; i < 2; i++)
        self->inputs[i] = ws_arena_take(memory, self->unpack.npieces * self->unpack.piece_bytes);
}

static void lay_out(ws_convolver *self, ws_arena *memory, size_t work_bytes) {
    ws_unpack_job *job = &self->unpack;
    const size_t buffer = (size_t)job->nblocks * job->nsignals * spectrum_length(self) * 2 * sizeof(float);
    job->rows = ws_arena_take(memory, buffer);
    self->spectra = ws_arena_take(memory, buffer);
    self->series = keeps_spectra(self) ? ws_arena_take(memory, buffer) : self->spectra;
    self->work = ws_arena_take(memory, work_bytes);
    job->pieces = ws_arena_take(memory, job->npieces * sizeof *job->pieces);
    job->signals = ws_arena_take(memory, job->nsignals * sizeof *job->signals);
    self->channels = ws_arena_take(memory, count_channels(&self->what) * sizeof *self->channels);
    if (!self->zero_copy) lay_out_inputs(self, memory);
}

static const ws_cached_fft *plan(ws_convolver *self, bool forward, ws_error *err) {
    const ws_unpack_job *job = &self->unpack;
    const int64_t rows = (int64_t)job->nblocks * job->nsignals;
    const ws_fft_shape shape =
        forward ? (ws_fft_shape){is_real(&self->what) ? WS_FFT_REAL_FORWARD : WS_FFT_FORWARD, false,
                                 job->length, rows}
                : (ws_fft_shape){WS_FFT_INVERSE, false, self->shape.length, rows * self->what.split};
    return ws_heap_fft(&self->plans, &shape, err);
}

static bool transform(ws_convolver *self, bool forward, float *in, float *out, ws_error *err) {
    const ws_cached_fft *fft = plan(self, forward, err);
    return fft &&
           ws_heap_kernels(&self->plans)->fft_run(self->plans.device, fft->plan, in, out, self->work, err);
}

static bool allocate(ws_convolver *self, ws_error *err) {
    ws_device *device = self->plans.device;
    size_t work_bytes = 0;
    for (int forward = 0; forward < 2 && !ws_is_identity(&self->what); forward++) {
        const ws_cached_fft *fft = plan(self, forward, err);
        if (!fft) return false;
        work_bytes = WS_MAX(work_bytes, fft->work_bytes);
    }
    ws_arena sizes = {0}, input_sizes = {0};
    lay_out(self, &sizes, work_bytes);
    self->memory = ws_device_alloc(device, "coherent dedispersion", sizes.used, err);
    if (!self->memory) return false;
    self->pieces = malloc(self->unpack.npieces * sizeof *self->pieces);
    if (!self->pieces) return ws_fail_memory(err);
    lay_out(self, &(ws_arena){self->memory, 0}, work_bytes);
    if (!self->zero_copy) return true;
    lay_out_inputs(self, &input_sizes);
    self->mapped = device->backend->coherent->map(device, input_sizes.used);
    lay_out_inputs(self, &(ws_arena){self->mapped, 0});
    return self->mapped ||
           ws_fail(err, "cannot map %zu MiB of host memory for zero_copy", input_sizes.used >> 20);
}

static bool upload_tables(const ws_convolver *self, ws_error *err) {
    const ws_convolution *what = &self->what;
    ws_device *device = self->plans.device;
    const ptrdiff_t nchan = count_channels(what), nrecorded = what->header->nchan;
    const ws_signal *signals = ws_source_signals(what->source) + what->first_channel;
    for (ptrdiff_t pol = 0; pol < what->header->npol; pol++)
        ws_device_upload(device, self->unpack.signals + pol * nrecorded,
                         signals + pol * ws_source_header(what->source)->nchan, nrecorded * sizeof *signals);
    ws_subchannel *channels = malloc(nchan * sizeof *channels);
    if (!channels) return ws_fail_memory(err);
    for (int c = 0; c < nchan; c++)
        channels[c] = ws_subchannel_at(what, c, self->shape.length);
    ws_device_upload(device, self->channels, channels, nchan * sizeof *channels);
    free(channels);
    return true;
}

bool ws_convolver_open(ws_convolver *self, ws_error *err) {
    return lay_out_input(self, err) && allocate(self, err) && upload_tables(self, err);
}

static bool read_piece(ws_convolver *self, int64_t first, int piece, uint8_t *input, ws_error *err) {
    ws_device *device = self->plans.device;
    const ws_unpack_job *job = &self->unpack;
    const int reader = omp_get_thread_num();
    uint8_t *dst = input + piece * job->piece_bytes;
    uint8_t *buffer = self->zero_copy ? dst : device->backend->stage(device, reader, dst);
    if (!buffer) return ws_fail(err, "no memory for a transfer to the %s", device->backend->name);
    const bool ok = ws_source_read_voltages(self->what.source, first + piece * job->piece_samples,
                                            job->piece_samples, buffer, self->pieces + piece, err);
    if (!self->zero_copy) device->backend->send(device, reader, dst, ok ? self->pieces[piece].used_bytes : 0);
    return ok;
}

static bool read_batch(ws_convolver *self, int64_t batch, uint8_t *input, const ws_run *run, ws_error *err) {
    const int64_t start = batch * self->nblocks * self->shape.step - self->shape.lead;
    const int64_t first = self->what.first + start * ws_decimation(&self->what);
    ws_pipe *pipe = self->what.pipe; /* the last batch overhangs its end, as it does a file's */
    if (pipe && !ws_pipe_await(pipe, first + batch_samples(&self->unpack), err) &&
        ws_pipe_length(pipe, run) < 0)
        return false;
    ws_team team = {.err = err};
#pragma omp parallel for num_threads(WS_MIN(run->threads, WS_MAX_READERS)) schedule(dynamic)
    for (int piece = 0; piece < self->unpack.npieces; piece++) {
        ws_error own;
        if (team.failed) continue;
        const bool ok = ws_run_interrupted(run) ? ws_fail(&own, "interrupted")
                                                : read_piece(self, first, piece, input, &own);
        ws_team_check(&team, ok, &own);
    }
    return !team.failed;
}

static bool dedisperse(ws_convolver *self, double constant_dm, ws_error *err) {
    const ws_convolution *what = &self->what;
    const double length = (double)self->shape.length;
    const ws_filter_job job = {.spectra = self->spectra,
                               .spectrum_length = spectrum_length(self),
                               .channels = self->channels,
                               .nrows = self->nblocks * what->header->npol,
                               .nrecorded = what->header->nchan,
                               .nchan = (int)count_channels(what),
                               .length = (int)self->shape.length,
                               .bin_mhz = what->header->chan_width_mhz / what->split / length,
                               .constant_dm = constant_dm,
                               .scale = (float)(1 / (length * sqrt(what->split))), /* keeps the energy */
                               .filtered = self->unpack.rows};
    self->plans.device->backend->coherent->filter(self->plans.device, &job);
    return transform(self, false, job.filtered, self->series, err);
}

static void collect(const ws_convolver *self, const float *series, float *out) {
    const ws_collect_job job = {.series = series,
                                .channels = self->channels,
                                .nblocks = self->nblocks,
                                .npol = self->what.header->npol,
                                .nchan = (int)count_channels(&self->what),
                                .length = (int)self->shape.length,
                                .lead = (int)self->shape.lead,
                                .nbins = (int)(self->shape.step / self->what.factor),
                                .factor = self->what.factor,
                                .detection = self->what.detection,
                                .circular = self->what.header->pol.circular,
                                .swapped = self->what.header->pol.swapped,
                                .out = out};
    self->plans.device->backend->coherent->collect(self->plans.device, &job);
}

bool ws_convolve(ws_convolver *self, int64_t batch, int first_dm, int ndms, float *out, int64_t stride,
                 const ws_run *run, ws_error *err) {
    ws_device *device = self->plans.device;
    const ws_backend *backend = device->backend;
    ws_unpack_job *job = &self->unpack;
    uint8_t *input = self->inputs[self->next_input];
    if (!backend->host_memory) self->next_input ^= 1;
    /* The wait ends the last batch's use of the other input, which the next call fills. */
    if (!read_batch(self, batch, input, run, err) || !backend->wait(device, WS_QUEUE_MAIN, err)) return false;
    job->bytes = input;
    ws_device_upload(device, job->pieces, self->pieces, job->npieces * sizeof *job->pieces);
    backend->await_sent(device, WS_QUEUE_MAIN);
    backend->coherent->unpack(device, job);
    const bool filters = !ws_is_identity(&self->what);
    if (filters && !transform(self, true, job->rows, self->spectra, err)) return false;
    for (int i = 0; i < ndms; i++) {
        if (ws_run_interrupted(run)) return ws_fail(err, "interrupted");
        if (filters && !dedisperse(self, self->constant_dms[first_dm + i], err)) return false;
        collect(self, filters ? self->series : job->rows, out + i * stride);
    }
    return true;
}

void ws_convolver_close(ws_convolver *self) {
    ws_device *device = self->plans.device;
    if (self->mapped) device->backend->coherent->unmap(device, self->mapped);
    if (self->memory) device->backend->release(device, self->memory);
    free(self->pieces);
    self->memory = self->mapped = self->pieces = NULL;
}
