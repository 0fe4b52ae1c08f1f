/* A PSRDADA ring, through a plugin that is built against the site's own library: the structures that a ring
 * shares have no version. */
#pragma once
#include "core/pipe.h"

#define WS_PSRDADA_VERSION 1

typedef struct {
    int version;
    /* Becomes one of the ring's readers. The feed gives the next observation: its header, and then its data.
     * `name` must outlive it. */
    bool (*open)(unsigned key, const char *name, ws_feed *feed, ws_error *err);
} ws_psrdada;
