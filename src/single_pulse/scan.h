/* Runs the fast search forward, a window at a time, while the next few are prefetched. */
#pragma once
#include "dedisperse/sums.h"
#include "pipeline/prefetch.h"
#include "single_pulse/history.h"

/* In a flood of peaks, those this many times the floor are still kept. */
#define WS_STRONG_FLOORS 4

enum { WS_TIME_TRANSPOSE, WS_TIME_SUMS, WS_TIME_SEARCH };

/* A pass's search, which keeps its place. */
typedef struct {
    ws_search_job search;
    int64_t end_tile;
    int64_t first_bin, next_bin, end_bin; /* in its place, if the scan is prompt */
} ws_pass_jobs;

typedef struct {
    /* Set by the owner: */
    const ws_run *run;
    const ws_stream *spectra;
    ws_prefetch *ring;
    ws_windows windows;
    ws_passes *passes;
    const ws_sweep *sweep;
    int64_t longest_sweep; /* samples */
    double floor_snr;
    bool prompt; /* every pass searches to the end of each window, without waiting for whole tiles */
    int64_t worth_holding; /* samples, on a GPU, if it is */
    int64_t earliest;      /* the samples before this are left out */
    size_t host_bytes;     /* that the rest of the search takes, which come out of a CPU's budget */
    size_t aside_bytes;    /* that it takes on the device */

    int nbuffers; /* windows in the ring */
    ws_history history;
    int held; /* windows kept on the device after they are searched */
    void *device_memory;
    size_t device_bytes;
    ws_sums sums;
    ws_pass_jobs jobs[WS_MAX_PASSES];
    float *dampers; /* on the device, for the window in work */
    int32_t *live;
    int live_cells;
    ws_peak *peaks;
    uint32_t *npeaks, capacity;
    WS_LIST(ws_peak) fetched;
    int64_t to;               /* the end of the times at which peaks are wanted */
    int64_t next, end_window; /* the next to search, and the end of those with data that matter */
    double seconds[WS_MAX_TIMERS], bins_searched;
} ws_scan;

/* Samples from a pulse's time to when every pass has searched it. */
int64_t ws_scan_latency(const ws_passes *passes);

/* A prompt scan leaves at most this share of a window for the next, and the length of a filter. */
#define WS_PROMPT_SLACK (1.0 / 8)

/* With everything that ws_scan_open needs, less the run's device. */
size_t ws_scan_least_memory(ws_scan *scan);

/* Prepares to find the peaks with times in [from, to), where `from` starts a window, and to give the windows'
 * kept from `examine_from` or before. Close it even if this fails. */
bool ws_scan_open(ws_scan *scan, int64_t examine_from, int64_t from, int64_t to, ws_error *err);
void ws_scan_close(ws_scan *scan);

/* Once ws_prefetch_find_end has succeeded: lets the advance that failed be repeated. */
void ws_scan_resume(ws_scan *scan);

/* Whether the next advance gives up the oldest history window. */
bool ws_scan_will_evict(const ws_scan *scan);

bool ws_scan_finished(const ws_scan *scan);

/* Takes the next window, giving its weights to the caller (NULL past the data), collects the window before
 * it and starts on this one. */
bool ws_scan_advance(ws_scan *scan, ws_weights **weights, ws_events *peaks, bool *swamped, ws_error *err);

/* Waits for the window in work and appends its peaks, or only the strong ones if there were too many to keep.
 */
bool ws_scan_collect(ws_scan *scan, ws_events *peaks, bool *swamped, ws_error *err);
