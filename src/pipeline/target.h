/* What a search of a stream comes down to, once its last stages are fused. */
#pragma once
#include "dedisperse/dedisperse.h"
#include "rfi/clean.h"

typedef struct {
    const ws_stream *spectra; /* to be cleaned; samples below count from its start */
    ws_clean_options cleaning;
    uint8_t *masked;                  /* after cleaning */
    int64_t visible_from, visible_to; /* the samples that reach dedispersion */
    int64_t from, to;                 /* the times of the candidates wanted */
    ws_plan plan;
} ws_target;

/* Free it even if this fails. */
bool ws_target_find(ws_target *target, const ws_stream *stream, ws_error *err);
void ws_target_free(ws_target *target);
