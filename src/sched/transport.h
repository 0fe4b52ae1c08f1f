/* Messages between the ranks of an MPI job. The plugin that fills this table is the only code that links to
 * MPI, so it takes the site's own library. Call it from the main thread alone. An error in MPI ends the job.
 */
#pragma once
#include <stdbool.h>
#include <stddef.h>

#define WS_TRANSPORT_VERSION 1

typedef struct {
    int version;
    void (*start)(int *rank, int *size);
    /* Returns at once. `data` must last until `sent` has said true of the result, which that frees. NULL if
     * memory runs out. Messages to one rank arrive in order. */
    void *(*send)(int rank, const void *data, size_t bytes);
    bool (*sent)(void *sending);
    /* Whether a message has come from any rank. It must then be received. */
    bool (*probe)(int *rank, size_t *bytes);
    /* Waits for a rank's next message, whose size the caller knows. */
    void (*receive)(int rank, void *data, size_t bytes);
    void (*finish)(void);
} ws_transport;
