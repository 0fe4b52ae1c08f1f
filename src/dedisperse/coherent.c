#include "dedisperse/coherent.h"

#include <stdlib.h>
#include <string.h>

#include "common/shared.h"
#include "dedisperse/coherent_bank.h"
#include "dedisperse/plan.h"
#include "stages/downsample.h"
#include "stages/slice.h"

/* A block holds whole detected samples. Ones longer than this, over all channels, are summed in parts. */
#define LONGEST_PART (1 << 19)

typedef struct {
    ws_bank *bank;
    int dm; /* which of the bank's */
    double *freqs_mhz;
    int8_t *sidebands;
} convolved;

static const ws_stage coherent_stage, detect_stage;

static const ws_convolution *convolution_of(const convolved *own) {
    return &own->bank->convolver.what;
}

/* ---- Reading ---- */

/* Whether times [first, end) of a recorded channel need samples that the recording lacks. */
static bool incomplete(const convolved *own, int recorded, int64_t first, int64_t end) {
    const ws_convolution *what = convolution_of(own);
    const ws_reach reach = ws_filter_reach(what, recorded, own->bank->constant_dms[own->dm]);
    const int64_t factor = what->factor, decimation = ws_decimation(what);
    const int64_t from = what->first + (first * factor - (int64_t)ceil(reach.before)) * decimation;
    const int64_t to = what->first + (end * factor + (int64_t)ceil(reach.after)) * decimation;
    return from < 0 ||
           ws_source_lacks_voltages(what->source, what->first_channel + recorded, from, to - from);
}

/* Decodes the block's times and columns from the bank's output, or with none makes them absent. */
static void fill_block(const ws_cursor *cursor, const ws_block *block, ws_range times, ws_range columns,
                       const float *output) {
    const ws_worker *worker = cursor->worker;
    const ws_floats out = ws_block_floats(block);
    const ws_sample_format format =
        ws_float_format((int)ws_output_floats(convolution_of(cursor->stream->settings)));
    const int count = (int)(times.end - times.first);
    for (int p = 0; count && p < cursor->encoding.nproducts; p++) {
        const ws_decode_job job = {
            .window = {{format, (const uint8_t *)output, .row = block->planes[p].window.raw.row},
                       .count = output ? count : 0},
            .count = count,
            .first_channel = p * out.columns + (int)columns.first,
            .nchan = (int)(columns.end - columns.first),
            .absent = NAN,
            .out =
                out.data + p * out.product_stride + (times.first - block->first) * out.stride + columns.first,
            .stride = out.stride};
        worker->device->backend->blocks->decode(worker->device, worker->queue, &job);
    }
}

/* Bisects for the first time in the range that is incomplete, or returns its end. */
static int64_t first_incomplete(const convolved *own, int recorded, int64_t first, int64_t end) {
    if (first == end || !incomplete(own, recorded, first, end)) return end;
    if (end - first == 1) return first;
    const int64_t middle = (first + end) / 2, found = first_incomplete(own, recorded, first, middle);
    return found < middle ? found : first_incomplete(own, recorded, middle, end);
}

static bool read_convolved(ws_cursor *cursor, ws_block *block, ws_error *err) {
    const convolved *own = cursor->stream->settings;
    const ws_convolution *what = convolution_of(own);
    const int nrecorded = what->header->nchan;
    const int64_t end = block->first + block->count, width = cursor->encoding.format.nchan / nrecorded;
    if (what->pipe && !ws_pipe_await(what->pipe, what->first + end * what->factor * ws_decimation(what), err))
        return false;
    for (int64_t at = block->first, count; at < end; at += count) {
        const float *output = ws_bank_at(own->bank, own->dm, at, end, &count, cursor->worker->run, err);
        if (!output) return false;
        fill_block(cursor, block, (ws_range){at, at + count}, (ws_range){0, nrecorded * width}, output);
    }
    for (int c = 0; c < nrecorded; c++)
        for (ws_range lost = {.end = block->first}; lost.end < end;) {
            lost.first = lost.end = first_incomplete(own, c, lost.end, end);
            while (lost.end < end && incomplete(own, c, lost.end, lost.end + 1))
                lost.end++;
            fill_block(cursor, block, lost, (ws_range){c * width, (c + 1) * width}, NULL);
        }
    return true;
}

static void plan_convolved(ws_cursor *cursor) {
    ws_bank *bank = ((const convolved *)cursor->stream->settings)->bank;
    bank->cursors++;
    bank->window_s = fmax(bank->window_s, cursor->longest_window_s);
    cursor->reach = ws_bank_reach(bank);
}

static void close_convolved(ws_cursor *cursor) {
    ws_bank *bank = ((const convolved *)cursor->stream->settings)->bank;
    if (--bank->cursors == 0) ws_bank_rest(bank);
}

static void free_convolved(ws_stream *stream) {
    convolved *own = stream->settings;
    ws_bank_release(own->bank);
    free(own->freqs_mhz);
    free(own->sidebands);
}

#define CONVOLVING_STAGE(label)                                                                              \
    {                                                                                                        \
        .name = (label), .heavy = true, .serial = true, .skips_input = true, .takes_voltages = true,         \
        .plan = plan_convolved, .read = read_convolved, .close = close_convolved, .free = free_convolved     \
    }

static const ws_stage coherent_stage = CONVOLVING_STAGE("coherent"),
                      detect_stage = CONVOLVING_STAGE("detect");

/* Shares the bank. NULL on failure. */
static ws_stream *derive(const ws_stage *stage, ws_stream *input, ws_bank *bank, int dm, ws_error *err) {
    ws_stream *stream = ws_stream_derive(stage, input, sizeof(convolved), err);
    if (!stream) return NULL;
    bank->references++;
    *(convolved *)stream->settings = (convolved){.bank = bank, .dm = dm};
    stream->nproducts = stage == &coherent_stage                           ? input->header.npol
                        : bank->convolver.what.detection == WS_STOKES_IQUV ? 4
                                                                           : 1;
    stream->header.nbits = 32;
    return stream;
}

/* ---- Dedispersion ---- */

static bool start_convolution(ws_convolution *what, const ws_stream *input, ws_error *err) {
    int64_t first;
    int first_channel;
    if (input->header.sampling == WS_INTENSITIES)
        return ws_fail(err, "this needs voltages, and the stream holds intensities, which have lost their "
                            "phases: :dedisperse is for those");
    const ws_source *source = ws_unsliced(input, &first, &first_channel)->input ? NULL : input->source;
    *what = (ws_convolution){.source = source,
                             .pipe = ws_stream_pipe(input),
                             .header = &input->header,
                             .first = first,
                             .first_channel = first_channel,
                             .split = 1,
                             .factor = 1};
    what->count = input->header.nsamp / ws_decimation(what);
    return source || ws_fail(err, "the voltages must be as recorded: dedisperse them once, and slice them in "
                                  "MHz before :coherent or after :detect");
}

static bool check_options(const ws_header *input, const ws_coherent_options *options, ws_error *err) {
    if (!ws_check_dm("dm", options->dm, err) || !ws_check_constant(options->dispersion_constant, err))
        return false;
    if (options->nchan < 1 || options->nchan > WS_MAX_CHANNELS || options->nchan % input->nchan)
        return ws_fail(err, "nchan must be a multiple of the %d recorded channels, not %d", input->nchan,
                       options->nchan);
    if (input->coherent_dm != 0 && options->nchan != input->nchan)
        return ws_fail(err,
                       "these channels were dedispersed at DM %g, so parts of them would have the wrong "
                       "delays: leave out nchan, or start from the original recording",
                       input->coherent_dm);
    for (int c = 0; c < input->nchan; c++)
        if (!(input->freqs_mhz[c] > input->chan_width_mhz / 2))
            return ws_fail(err, "a channel reaches down to %g MHz: give ws.open its frequency on the sky",
                           input->freqs_mhz[c] - input->chan_width_mhz / 2);
    return true;
}

static bool describe_channels(ws_stream *stream, double dm, ws_error *err) {
    convolved *own = stream->settings;
    const ws_convolution *what = convolution_of(own);
    ws_header *header = &stream->header;
    header->sampling = WS_COMPLEX_VOLTAGES;
    header->nchan *= what->split;
    header->nsamp = what->count;
    stream->factor = ws_decimation(what);
    header->tsamp_s *= (double)ws_decimation(what);
    header->chan_width_mhz /= what->split;
    header->ref_freq_mhz += (what->header->chan_width_mhz - header->chan_width_mhz) / 2;
    header->coherent_dm = dm;
    header->freqs_mhz = own->freqs_mhz = malloc(header->nchan * sizeof *own->freqs_mhz);
    header->sidebands = own->sidebands = malloc(header->nchan);
    if (!own->freqs_mhz || !own->sidebands) return ws_fail_memory(err);
    double highest = 0;
    for (int c = 0; c < header->nchan; c++) {
        const ws_subchannel channel = ws_subchannel_at(what, c, 0);
        own->freqs_mhz[c] = channel.centre_mhz;
        own->sidebands[c] = (int8_t)channel.sideband;
        highest = fmax(highest, channel.centre_mhz);
    }
    if (fabs(highest - header->ref_freq_mhz) < header->chan_width_mhz / 4) header->ref_freq_mhz = highest;
    return true;
}

ws_stream *ws_stream_coherent(ws_stream *input, const ws_coherent_options *options, ws_error *err) {
    ws_convolution what;
    if (!start_convolution(&what, input, err) || !check_options(&input->header, options, err)) return NULL;
    what.split = options->nchan / input->header.nchan;
    what.count /= what.split;
    what.constant_dm = options->dispersion_constant * (options->dm - input->header.coherent_dm);
    if (what.count == 0)
        return ws_fail_null(err, "%lld samples are too few for %d channels", (long long)input->header.nsamp,
                            options->nchan);
    ws_bank *bank = ws_bank_new(&what, 1, options->zero_copy, err);
    if (!bank) return NULL;
    bank->constant_dms[0] = what.constant_dm;
    ws_stream *stream = derive(&coherent_stage, input, bank, 0, err);
    ws_bank_release(bank);
    if (!stream || describe_channels(stream, options->dm, err)) return stream;
    ws_stream_release(stream);
    return NULL;
}

/* ---- Detection, which is fused with the dedispersion before it ---- */

static bool find_convolution(ws_convolution *what, bool *zero_copy, const ws_stream *input, ws_error *err) {
    int64_t offset;
    const ws_stream *below = ws_unsliced(input, &offset, NULL);
    if (below->stage != &coherent_stage) return start_convolution(what, input, err);
    const ws_convolver *convolver = &((const convolved *)below->settings)->bank->convolver;
    *what = convolver->what;
    what->first += offset * ws_decimation(what);
    what->count = input->header.nsamp;
    what->pipe = ws_stream_pipe(input);
    *zero_copy = convolver->zero_copy;
    return true;
}

static bool add_detection(ws_convolution *what, const ws_detect_options *options, ws_error *err) {
    if (options->all_stokes && what->header->npol != 2)
        return ws_fail(err, "IQUV needs two polarisations, and these voltages have %d", what->header->npol);
    if (options->factor < 1 || options->factor > what->count)
        return ws_fail(err, "tsamp_s is longer than the voltages, which last %g s",
                       (double)(what->count * ws_decimation(what)) * what->header->tsamp_s);
    what->detection = options->all_stokes ? WS_STOKES_IQUV : WS_STOKES_I;
    what->count -= what->count % options->factor;
    what->factor =
        (int)WS_MIN(options->factor, WS_MAX(LONGEST_PART / (what->header->nchan * what->split), 512));
    while (options->factor % what->factor)
        what->factor--;
    return true;
}

/* If the bank's times are parts of those asked for, a further stage averages them. */
static ws_stream *detect_one(ws_stream *input, ws_bank *bank, int dm, int64_t factor, ws_error *err) {
    const ws_convolution *what = &bank->convolver.what;
    ws_stream *parts = derive(&detect_stage, input, bank, dm, err);
    if (!parts) return NULL;
    ws_header *header = &parts->header;
    header->sampling = WS_INTENSITIES;
    header->sidebands = NULL;
    header->npol = parts->nproducts;
    header->all_stokes = header->pol.stokes = header->npol == 4;
    header->pol.swapped = false;
    header->nsamp = WS_MIN(what->count / what->factor, WS_MAX_SAMPLES);
    header->tsamp_s = what->header->tsamp_s * (double)(ws_decimation(what) * what->factor);
    parts->factor = llround(header->tsamp_s / input->header.tsamp_s);
    if (factor == what->factor) return parts;
    ws_stream *whole = ws_stream_downsample(parts, factor / what->factor, 1, true, err);
    if (whole) whole->header.tsamp_s = what->header->tsamp_s * (double)(ws_decimation(what) * factor);
    ws_stream_release(parts);
    return whole;
}

/* The bank borrows the header of inputs[0]'s recording, which every input must keep alive. */
static ws_bank *bank_for(ws_stream *const *inputs, int count, const ws_detect_options *options,
                         ws_error *err) {
    ws_convolution what, other;
    bool zero_copy = false;
    double constant_dms[WS_MAX_SHARED_DMS];
    if (!find_convolution(&what, &zero_copy, inputs[0], err)) return NULL;
    for (int i = 0; i < count + (options->beside != NULL); i++) {
        if (!find_convolution(&other, &zero_copy, i < count ? inputs[i] : options->beside, err)) return NULL;
        if (other.header != what.header || other.first != what.first || other.count != what.count ||
            other.split != what.split)
            return ws_fail_null(err, "streams that are detected together must differ in DM alone");
        if (i < count) constant_dms[i] = other.constant_dm;
        if (fabs(other.constant_dm) > fabs(what.constant_dm)) what.constant_dm = other.constant_dm;
    }
    ws_bank *bank = add_detection(&what, options, err) ? ws_bank_new(&what, count, zero_copy, err) : NULL;
    if (bank) memcpy(bank->constant_dms, constant_dms, count * sizeof *constant_dms);
    return bank;
}

bool ws_stream_detect(ws_stream **detected, ws_stream *const *inputs, int count,
                      const ws_detect_options *options, ws_error *err) {
    if (count < 1 || count > WS_MAX_SHARED_DMS)
        return ws_fail(err, "give from 1 to %d DMs", WS_MAX_SHARED_DMS);
    ws_bank *bank = bank_for(inputs, count, options, err);
    if (!bank) return false;
    int made = 0;
    while (made < count && (detected[made] = detect_one(inputs[made], bank, made, options->factor, err)))
        made++;
    for (int i = 0; made < count && i < made; i++)
        ws_stream_release(detected[i]);
    ws_bank_release(bank);
    return made == count;
}

bool ws_stream_convolution(const ws_stream *stream, ws_coherent_summary *summary) {
    while (stream && stream->stage != &coherent_stage && stream->stage != &detect_stage)
        stream = stream->input;
    if (!stream) return false;
    const convolved *own = stream->settings;
    const ws_convolution *what = convolution_of(own);
    const ws_reach reach = ws_widest_reach(what, own->bank->constant_dms[own->dm]);
    const double tsamp_s = what->header->tsamp_s * (double)ws_decimation(what);
    *summary =
        (ws_coherent_summary){own->bank->convolver.shape, (double)own->bank->convolver.shape.length * tsamp_s,
                              ceil(reach.before) * tsamp_s, ceil(reach.after) * tsamp_s};
    return true;
}

size_t ws_shared_output_bytes(const ws_run *run) {
    return ws_bank_capacity(run);
}
