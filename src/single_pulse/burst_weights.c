#include "single_pulse/burst_weights.h"

#include <string.h>

#include "pipeline/executor.h"

ws_range ws_weighted_range(const ws_stream *stream) {
    const ws_header *header = &stream->header,
                    *beneath = stream->unweighted ? &stream->unweighted->header : header;
    const int64_t offset = llround((header->start_s - beneath->start_s) / header->tsamp_s);
    return (ws_range){offset, offset + header->nsamp};
}

static ws_range owned_by(const ws_weights *weights) {
    return (ws_range){weights->span.origin + weights->span.first_owned,
                      weights->span.origin + weights->span.count};
}

const ws_weights *ws_weights_at(const ws_known_weights *known, int64_t sample) {
    for (size_t i = known->count; i-- > 0;) {
        const ws_range owned = owned_by(known->items[i]);
        if (sample >= owned.first && sample < owned.end) return known->items[i];
    }
    return NULL;
}

static int64_t first_unknown(const ws_known_weights *known, ws_range range) {
    for (const ws_weights *weights; range.first < range.end && (weights = ws_weights_at(known, range.first));)
        range.first = owned_by(weights).end;
    return range.first;
}

typedef struct {
    ws_known_weights *known;
    ws_range range;
} finding;

static bool keep_windows(void *user, ws_cursor *cursor, int64_t index, ws_error *err) {
    finding *job = user;
    while ((job->range.first = first_unknown(job->known, job->range)) < job->range.end) {
        const int64_t sample = job->range.first - ws_weighted_range(cursor->stream).first;
        if (!ws_cursor_at(cursor, sample, sample + 1, err)) return false;
        if (!WS_APPEND(job->known, cursor->block.weights)) return ws_fail_memory(err);
        cursor->block.weights = NULL;
    }
    return true;
}

bool ws_weights_find(ws_known_weights *known, const ws_stream *stream, ws_range range, const ws_run *run,
                     ws_error *err) {
    if (first_unknown(known, range) >= range.end) return true;
    ws_pipeline *pipeline = ws_pipeline_open(stream, &(ws_request){"cleaning", .absent = NAN}, run, err);
    const bool ok = pipeline && ws_pipeline_run(pipeline, 1, keep_windows, &(finding){known, range}, err);
    ws_pipeline_close(pipeline);
    return ok;
}

void ws_weights_forget(ws_known_weights *known, size_t kept) {
    if (known->count <= kept) return;
    const size_t dropped = known->count - kept;
    for (size_t i = 0; i < dropped; i++)
        ws_weights_free(known->items[i]);
    memmove((void *)known->items, (void *)(known->items + dropped), kept * sizeof(ws_weights *));
    known->count = kept;
}

enum { ARRAYS = 4 };

static void sizes_of(const ws_weights *weights, bool has_levels, size_t *sizes) {
    sizes[0] = weights->nchan * sizeof(ws_channel), sizes[1] = (size_t)weights->ncells * weights->nchan;
    sizes[2] = weights->span.count * sizeof(float);
    sizes[3] = has_levels ? sizeof(float) * ws_weights_runs(weights) * weights->mesh.nbands : 0;
}

/* Only numbers are kept, so that equal weights give equal bytes. */
typedef struct {
    int64_t origin;
    int32_t count, first_owned, nchan, cell_shift, ncells, nbands, band_shift, run_shift, has_levels, unused;
} dumped;

size_t ws_weights_dump(const ws_weights *w, char *bytes) {
    const dumped head = {w->span.origin,
                         w->span.count,
                         w->span.first_owned,
                         w->nchan,
                         w->cell_shift,
                         w->ncells,
                         w->mesh.nbands,
                         w->mesh.band_shift,
                         w->mesh.run_shift,
                         w->levels != NULL,
                         0};
    const void *arrays[ARRAYS] = {w->channels, w->alive, w->common, w->levels};
    size_t sizes[ARRAYS], at = sizeof head;
    sizes_of(w, head.has_levels, sizes);
    if (bytes) memcpy(bytes, &head, sizeof head);
    for (int i = 0; i < ARRAYS; at += sizes[i++])
        if (bytes && arrays[i]) memcpy(bytes + at, arrays[i], sizes[i]);
    return at;
}

bool ws_weights_load(ws_known_weights *known, const char *bytes, ws_error *err) {
    dumped head;
    memcpy(&head, bytes, sizeof head);
    if (ws_weights_at(known, head.origin + head.first_owned)) return true;
    ws_weights *w = malloc(sizeof *w);
    if (!w) return ws_fail_memory(err);
    *w = (ws_weights){{head.origin, head.count, head.first_owned},
                      head.nchan,
                      head.cell_shift,
                      head.ncells,
                      .mesh = {head.nbands, head.band_shift, head.run_shift}};
    size_t sizes[ARRAYS], at = sizeof head;
    void *arrays[ARRAYS] = {0};
    bool ok = true;
    sizes_of(w, head.has_levels, sizes);
    for (int i = 0; i < ARRAYS && sizes[i]; at += sizes[i++]) {
        ok = ok && (arrays[i] = malloc(sizes[i]));
        if (ok) memcpy(arrays[i], bytes + at, sizes[i]);
    }
    w->channels = arrays[0], w->alive = arrays[1], w->common = arrays[2], w->levels = arrays[3];
    if (ok && WS_APPEND(known, w)) return true;
    ws_weights_free(w);
    return ws_fail_memory(err);
}
