#include "stages/blank.h"

#include "common/shared.h"
#include "core/physics.h"
#include "pipeline/stage.h"

#define CELL_GATES 4 /* a level is a mean over this many of the longest gate */
#define SHORTEST_CELL 64

typedef struct {
    int count, cell;
    ws_gate gates[];
} blank_settings;

typedef struct {
    uint32_t *phases, *on_device; /* [time], then [channel] */
    float *levels;
    ws_running_sum *sums;
} buffers;

static bool lay_out(ws_cursor *cursor, ws_memory *memory) {
    const blank_settings *settings = cursor->stream->settings;
    const size_t nchan = cursor->stream->header.nchan, bytes = (cursor->length + nchan) * sizeof(uint32_t);
    buffers *own = cursor->state;
    own->phases = ws_arena_take(&memory->host, bytes), own->on_device = ws_arena_take(&memory->device, bytes);
    own->levels =
        ws_arena_take(&memory->device, (cursor->length / settings->cell + 1) * nchan * sizeof(float));
    own->sums = ws_arena_take(&memory->device, nchan * sizeof *own->sums);
    return true;
}

static uint32_t fixed_phase(double turns) {
    return (uint32_t)(uint64_t)((turns - floor(turns)) * 0x1p32);
}

static void apply(const ws_cursor *cursor, const ws_block *block, const ws_gate *gate, ws_gate_job job) {
    const ws_header *header = &cursor->stream->header;
    const buffers *own = cursor->state;
    const double *terms = gate->terms,
                 start_s = header->start_s + (double)block->first * header->tsamp_s - gate->middle_s;
    for (int i = 0; i < job.count; i++) {
        const double t = start_s + i * header->tsamp_s;
        own->phases[i] = fixed_phase(terms[0] + t * (terms[1] + t * (terms[2] + t * terms[3])));
    }
    const double freq_hz = terms[1] + start_s * (2 * terms[2] + 3 * start_s * terms[3]);
    for (int c = 0; c < job.nchan; c++) {
        const double delay_s =
            gate->dm ? ws_delay_s(WS_DISPERSION_CONSTANT, header->freqs_mhz[c], header->ref_freq_mhz) : 0;
        own->phases[job.count + c] = fixed_phase(gate->from + gate->dm * delay_s * freq_hz);
    }
    ws_upload(cursor->worker, own->on_device, own->phases,
              ((size_t)job.count + job.nchan) * sizeof(uint32_t));
    job.phases = own->on_device, job.starts = own->on_device + job.count,
    job.width = fixed_phase(gate->width);
    cursor->worker->device->backend->blocks->gate(cursor->worker->device, cursor->worker->queue, &job);
}

static bool read_blanked(ws_cursor *cursor, ws_block *block, ws_error *err) {
    const blank_settings *settings = cursor->stream->settings;
    const buffers *own = cursor->state;
    if (!ws_cursor_read(cursor->input, block->first, block->count, block, err)) return false;
    ws_gate_job job = {ws_block_floats(block).data, block->count, cursor->stream->header.nchan,
                       .cell = settings->cell};
    const ws_average_job levels = {.spectra = job.spectra,
                                   .count = job.count,
                                   .nchan = job.nchan,
                                   .channels = 1,
                                   .step = job.cell,
                                   .take = job.cell,
                                   .nbins = (job.count - 1) / job.cell + 1,
                                   .to = job.count,
                                   .end = job.count,
                                   .least = job.cell / 8,
                                   .before = own->sums,
                                   .after = own->sums,
                                   .means = own->levels,
                                   .bin_stride = job.nchan,
                                   .channel_stride = 1};
    for (int i = 0; i < settings->count; i++)
        apply(cursor, block, settings->gates + i, job);
    cursor->worker->device->backend->blocks->average(cursor->worker->device, cursor->worker->queue, &levels);
    job.levels = own->levels;
    for (int i = 0; i < settings->count; i++)
        apply(cursor, block, settings->gates + i, job);
    return true;
}

static const ws_stage stage = {.name = "blank_pulses",
                               .takes = WS_FLOATS,
                               .state_bytes = sizeof(buffers),
                               .lay_out = lay_out,
                               .read = read_blanked};

ws_stream *ws_stream_blank(ws_stream *input, const ws_gate *gates, int count, ws_error *err) {
    ws_stream *stream = ws_stream_derive(&stage, input, sizeof(blank_settings) + count * sizeof *gates, err);
    if (!stream) return NULL;
    blank_settings *settings = stream->settings;
    double longest_s = 0;
    for (int i = 0; i < count; i++) {
        settings->gates[settings->count++] = gates[i];
        longest_s = fmax(longest_s, gates[i].width / gates[i].terms[1]);
    }
    settings->cell = (int)WS_CLAMP(CELL_GATES * longest_s / input->header.tsamp_s, SHORTEST_CELL, 0x1p24);
    stream->header.nbits = 32;
    return stream;
}
