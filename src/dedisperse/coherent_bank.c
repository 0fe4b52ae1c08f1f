#include "dedisperse/coherent_bank.h"

#include <stdio.h>
#include <stdlib.h>

#include "backend/budget.h"
#include "common/shared.h"

#define MIB 0x1p20
#define GPU_BATCH_SAMPLES 0x1p26
#define MAPPED_BATCH_SAMPLES 0x1p24 /* mapping takes half a millisecond for each MiB */
#define CPU_BATCH_SAMPLES 0x1p17    /* for each thread */
#define MOST_BLOCKS 32768
#define KEPT_FOR_ONE (256 * MIB) /* enough for a search to look back at its candidates */
#define KEPT_FOR_MANY ((size_t)16 << 30)
#define BATCHES_AHEAD 8
#define PROMPT_BATCH_S 0.02 /* of voltages that are still coming */
#define KEPT_WINDOWS 8      /* a live search reads each four times, and its cut-outs reach further back */

ws_bank *ws_bank_new(const ws_convolution *what, int ndms, bool zero_copy, ws_error *err) {
    ws_bank *bank = calloc(1, sizeof *bank + ndms * sizeof *bank->constant_dms);
    if (!bank) return ws_fail_null(err, "out of memory");
    bank->convolver = (ws_convolver){.what = *what,
                                     .shape = ws_choose_blocks(what),
                                     .ndms = ndms,
                                     .constant_dms = bank->constant_dms,
                                     .zero_copy = zero_copy};
    bank->references = 1;
    return bank;
}

static void forget_outputs(ws_bank *bank) {
    ws_device *device = bank->convolver.plans.device;
    if (bank->outputs) device->backend->release(device, bank->outputs);
    free(bank->held);
    free(bank->seen);
    bank->seen = NULL;
    bank->outputs = NULL;
    bank->held = NULL;
}

void ws_bank_rest(ws_bank *bank) {
    ws_convolver_close(&bank->convolver);
    bank->window_s = 0;
    if (bank->convolver.ndms == 1) forget_outputs(bank);
}

static void leave_device(ws_bank *bank) {
    ws_convolver_close(&bank->convolver);
    forget_outputs(bank);
    ws_heap_forget_ffts(&bank->convolver.plans);
}

void ws_bank_release(ws_bank *bank) {
    if (!bank || --bank->references) return;
    leave_device(bank);
    free(bank);
}

size_t ws_bank_capacity(const ws_run *run) {
    const size_t share = ws_device_budget(run) / 4;
    return WS_MIN(share, KEPT_FOR_MANY);
}

static double block_output_bytes(const ws_convolver *convolver) {
    const int64_t times = convolver->shape.step / convolver->what.factor;
    return (double)times * (double)ws_output_floats(&convolver->what) * sizeof(float) * convolver->ndms;
}

static double bytes_needed(const ws_convolver *convolver, const ws_device *device, int nblocks) {
    return ws_batch_bytes(convolver, device, nblocks) + nblocks * block_output_bytes(convolver);
}

static bool fits(const ws_convolver *convolver, const ws_device *device, double budget) {
    return convolver->shape.length <= WS_LONGEST_BLOCK && bytes_needed(convolver, device, 1) <= budget;
}

/* Narrower channels smear less. Returns 0 if no number of them is enough. */
static int channels_that_fit(ws_convolver convolver, const ws_device *device, double budget) {
    ws_convolution *what = &convolver.what;
    while (what->header->coherent_dm == 0 && 2 * what->split <= WS_MAX_CHANNELS / what->header->nchan) {
        what->split *= 2;
        what->count = (what->count + 1) / 2;
        what->factor = (what->factor + 1) / 2;
        convolver.shape = ws_choose_blocks(what);
        if (fits(&convolver, device, budget)) return what->split * what->header->nchan;
    }
    return 0;
}

static bool refuse(const ws_convolver *convolver, const ws_run *run, double budget, ws_error *err) {
    const ws_convolution *what = &convolver->what;
    const ws_reach reach = ws_widest_reach(what, what->constant_dm);
    const double smearing_s =
        (reach.before + reach.after) * (double)ws_decimation(what) * what->header->tsamp_s;
    const int nchan = channels_that_fit(*convolver, run->device, budget);
    const bool capped = ws_budget_is_cap(run, (size_t)budget);
    char way_out[64] = "a lower DM";
    if (nchan) snprintf(way_out, sizeof way_out, "narrower channels (nchan = %d fits)", nchan);
    return ws_fail(err,
                   "coherent dedispersion of %.3g s of smearing in the lowest channel needs %.0f MiB of %s "
                   "memory, and %.0f MiB is %s: %sask for %s%s",
                   smearing_s, ceil(bytes_needed(convolver, run->device, 1) / MIB),
                   ws_memory_name(run->device), floor(budget / MIB), capped ? "allowed" : "free",
                   capped ? "raise --memory, or " : "", way_out,
                   convolver->ndms > 1 ? " or fewer DMs at once" : "");
}

static int64_t count_blocks(const ws_convolver *convolver) {
    return (convolver->what.count + convolver->shape.step - 1) / convolver->shape.step;
}

static double block_s(const ws_convolver *convolver) {
    return (double)(convolver->shape.step * ws_decimation(&convolver->what)) *
           convolver->what.header->tsamp_s;
}

static bool is_prompt(const ws_bank *bank) {
    return bank->convolver.what.pipe || bank->window_s > 0;
}

static double most_blocks(const ws_bank *bank) {
    return is_prompt(bank) ? WS_CLAMP(floor(PROMPT_BATCH_S / block_s(&bank->convolver)), 1, MOST_BLOCKS)
                           : MOST_BLOCKS;
}

int64_t ws_bank_reach(const ws_bank *bank) {
    const ws_convolver *convolver = &bank->convolver;
    return 2 * (int64_t)most_blocks(bank) * (convolver->shape.length / convolver->what.factor + 1);
}

/* Enough to keep a GPU full or every thread busy, in a quarter of the budget: later stages need the rest. */
static int choose_batch(const ws_bank *bank, const ws_run *run, double budget) {
    const ws_convolver *convolver = &bank->convolver;
    const ws_convolution *what = &convolver->what;
    const double rows = (double)what->header->npol * what->header->nchan;
    const double samples = rows * what->split * (double)convolver->shape.length;
    double nblocks = run->device->backend->host_memory
                         ? ceil(run->threads * fmax(1 / rows, CPU_BATCH_SAMPLES / samples))
                         : ceil((convolver->zero_copy ? MAPPED_BATCH_SAMPLES : GPU_BATCH_SAMPLES) / samples);
    nblocks = fmin(fmin(nblocks, most_blocks(bank)), (double)count_blocks(convolver));
    while (nblocks > 1 && bytes_needed(convolver, run->device, (int)nblocks) > budget / 4)
        nblocks = floor(nblocks / 2);
    return (int)nblocks;
}

static bool take_outputs(ws_bank *bank, const ws_run *run, ws_error *err) {
    ws_convolver *convolver = &bank->convolver;
    const ws_backend *backend = run->device->backend;
    if (backend->coherent->preload && !ws_is_identity(&convolver->what)) backend->coherent->preload();
    const double budget = (double)ws_device_budget(run);
    if (!fits(convolver, run->device, budget)) return refuse(convolver, run, budget, err);
    convolver->nblocks = choose_batch(bank, run, budget);
    const double buffer_bytes = convolver->nblocks * block_output_bytes(convolver);
    const double live_bytes =
        KEPT_WINDOWS * bank->window_s / block_s(convolver) * block_output_bytes(convolver);
    const double wanted = convolver->ndms > 1 ? (double)ws_bank_capacity(run)
                                              : fmin(fmax(KEPT_FOR_ONE, live_bytes), budget / 8);
    const double room = fmin(wanted, budget - ws_batch_bytes(convolver, run->device, convolver->nblocks));
    bank->nbatches = (count_blocks(convolver) + convolver->nblocks - 1) / convolver->nblocks;
    bank->nbuffers = (int64_t)WS_CLAMP(room / buffer_bytes, 1, (double)bank->nbatches);
    bank->latest = -2;
    bank->outputs =
        ws_device_alloc(run->device, "coherent dedispersion", bank->nbuffers * (size_t)buffer_bytes, err);
    if (!bank->outputs) return false;
    bank->held = malloc(bank->nbuffers * convolver->ndms * sizeof *bank->held);
    if (!convolver->what.pipe) bank->seen = calloc(bank->nbatches, sizeof *bank->seen);
    if (!bank->held || !(bank->seen || convolver->what.pipe)) return ws_fail_memory(err);
    for (int64_t i = 0; i < bank->nbuffers * convolver->ndms; i++)
        bank->held[i] = -1;
    return true;
}

static int64_t batch_times(const ws_convolver *convolver) {
    return convolver->nblocks * (convolver->shape.step / convolver->what.factor);
}

static int64_t place_of(const ws_bank *bank, int64_t batch, int dm) {
    return batch % bank->nbuffers * bank->convolver.ndms + dm;
}

static float *output_of(const ws_bank *bank, int64_t batch, int dm) {
    const ws_convolver *convolver = &bank->convolver;
    const int64_t floats = batch_times(convolver) * ws_output_floats(&convolver->what);
    return bank->outputs + place_of(bank, batch, dm) * floats;
}

static bool holds(const ws_bank *bank, int64_t batch, int dm) {
    return bank->held[place_of(bank, batch, dm)] == batch;
}

/* A GPU works on one batch while the next is read, so it gains from long runs of them. */
static bool compute(ws_bank *bank, int dm, int64_t first, int64_t end, const ws_run *run, ws_error *err) {
    ws_convolver *convolver = &bank->convolver;
    if (!convolver->memory && !ws_convolver_open(convolver, err)) return false;
    if (!run->device->backend->host_memory && convolver->ndms == 1 && !is_prompt(bank) &&
        first == bank->latest + 1)
        end = WS_MAX(end, first + WS_MIN(BATCHES_AHEAD, bank->nbuffers / 2));
    end = WS_MIN(end, WS_MIN(first + bank->nbuffers, bank->nbatches));
    const int64_t stride = batch_times(convolver) * ws_output_floats(&convolver->what);
    for (int64_t batch = first; batch < end && !holds(bank, batch, dm); batch++) {
        const bool alone = !bank->seen || bank->seen[batch];
        const int from = alone ? dm : 0, ndms = alone ? 1 : convolver->ndms;
        if (!ws_convolve(convolver, batch, from, ndms, output_of(bank, batch, from), stride, run, err))
            return false;
        for (int i = from; i < from + ndms; i++)
            bank->held[place_of(bank, batch, i)] = batch;
        if (bank->seen) bank->seen[batch] = true;
        bank->latest = batch;
    }
    return true;
}

const float *ws_bank_at(ws_bank *bank, int dm, int64_t first, int64_t end, int64_t *count, const ws_run *run,
                        ws_error *err) {
    if (bank->convolver.plans.device != run->device) leave_device(bank);
    bank->convolver.plans.device = run->device;
    if (bank->outputs || take_outputs(bank, run, err)) {
        const int64_t times = batch_times(&bank->convolver), batch = first / times;
        *count = WS_MIN(end, (batch + 1) * times) - first;
        if (holds(bank, batch, dm) || compute(bank, dm, batch, (end - 1) / times + 1, run, err))
            return output_of(bank, batch, dm) +
                   (first - batch * times) * ws_output_floats(&bank->convolver.what);
    }
    leave_device(bank); /* any of its output may be half made */
    return NULL;
}
