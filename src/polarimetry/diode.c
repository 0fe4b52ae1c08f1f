/* The band's mean power is searched for steps of one height with level stretches on both sides. Each is
 * compared with its own surroundings, so drifts of gain cancel, and no period is needed. */
#include "polarimetry/diode.h"

#include "common/shared.h"
#include "core/robust.h"
#include "pipeline/executor.h"
#include "stages/downsample.h"

#define BIN_S 5e-4
#define LEAST_BINS 4096 /* unless there are fewer samples */
#define MOST_BINS (1 << 24)
#define MOST_PIECES 16 /* of the stream, that are summed at once */
#define CLIP_SIGMA 8   /* in one channel */
#define STEP_SIGMA 6
#define LIKE_HEIGHT 1.5 /* the diode's steps are within this factor of each other */

enum { OFF, ON, UNKNOWN, SPOILT };

/* It happens in `bin`. */
typedef struct {
    int64_t bin;
    double before, after; /* levels */
} step;

typedef WS_LIST(step) steps;

typedef struct {
    double sum, squares, count;
} moments;

typedef struct {
    int nchan;
    int64_t nbins;
    moments *channels; /* [piece][off, on][4][channel] */
    int npieces;
    float *levels; /* [channel][mean, gain] */
    float *series;
    double *sums;    /* of the series before each bin */
    double sigma;    /* of a bin */
    uint8_t *states; /* [bin] */
} diode_search;

static void add(moments *to, double x) {
    if (isfinite(x)) to->sum += x, to->squares += x * x, to->count++;
}

static double variance(const moments *m) {
    return fmax(m->squares - m->sum * m->sum / m->count, 0) / (m->count - 1);
}

/* ---- The series ---- */

static bool add_sample(void *user, int64_t first, int64_t count, float *spectra, ws_error *err) {
    const diode_search *self = user;
    for (int64_t t = 0; t < count; t++)
        for (int c = 0; c < self->nchan; c++)
            add(self->channels + c, spectra[t * self->nchan + c]);
    return true;
}

static bool add_series(void *user, int64_t first, int64_t count, float *spectra, ws_error *err) {
    const diode_search *self = user;
    for (int64_t t = 0; t < count; t++) {
        moments band = {0};
        for (int64_t c = 0; c < self->nchan; c++) {
            const float x = (spectra[t * self->nchan + c] - self->levels[2 * c]) * self->levels[2 * c + 1];
            if (ws_finite(x)) add(&band, WS_CLAMP(x, -CLIP_SIGMA, CLIP_SIGMA));
        }
        self->series[first + t] = (float)(band.sum / band.count);
    }
    return true;
}

/* Gaps and spikes are bridged, and are not used. */
static void sum_series(diode_search *self) {
    float *differences = (float *)self->sums, last = 0;
    for (int64_t t = 1; t < self->nbins; t++)
        differences[t - 1] = self->series[t] - self->series[t - 1];
    self->sigma = ws_robust_moments(differences, self->nbins - 1).sigma / M_SQRT2;
    self->sums[0] = 0;
    for (int64_t t = 0; t < self->nbins; t++) {
        float near[5];
        int count = 0;
        for (int64_t i = WS_MAX(t - 2, 0); i < WS_MIN(t + 3, self->nbins); i++)
            if (ws_finite(self->series[i])) near[count++] = self->series[i];
        last = count ? ws_median(near, count) : last;
        self->states[t] = fabsf(self->series[t] - last) <= STEP_SIGMA * self->sigma ? UNKNOWN : SPOILT;
        self->sums[t + 1] = self->sums[t] + (self->states[t] == SPOILT ? last : self->series[t]);
    }
}

/* Channels are in units of their whole scatter, so those with interference count for little. */
static bool read_series(diode_search *self, const ws_stream *bins, const ws_run *run, ws_error *err) {
    const ws_request request = {"finding the diode", .absent = NAN};
    if (!ws_stream_sample(bins, &request, run, 16, 256, &(ws_sink){add_sample, .user = self}, err))
        return false;
    for (int64_t c = 0; c < self->nchan; c++) {
        self->levels[2 * c] = (float)(self->channels[c].sum / self->channels[c].count);
        self->levels[2 * c + 1] = (float)(1 / sqrt(variance(self->channels + c)));
        self->channels[c] = (moments){0};
    }
    if (!ws_stream_visit(bins, &request, run, &(ws_sink){add_series, .user = self}, err)) return false;
    sum_series(self);
    return true;
}

static double mean(const diode_search *self, int64_t first, int64_t count) {
    return (self->sums[first + count] - self->sums[first]) / (double)count;
}

/* ---- Steps ---- */

static double height(step at) {
    return at.after - at.before;
}

static step step_at(const diode_search *self, int64_t bin, int64_t width) {
    return (step){bin, mean(self, bin - width, width), mean(self, bin + 1, width)};
}

static bool is_level(const diode_search *self, int64_t first, int64_t width, double rise) {
    const double slope = mean(self, first, width / 2) - mean(self, first + width / 2, width / 2);
    return fabs(slope) < fmax(fabs(rise) / 4, 8 * self->sigma / sqrt((double)width));
}

static bool find_steps(const diode_search *self, int64_t width, steps *found) {
    const double least = STEP_SIGMA * self->sigma * sqrt(2 / (double)width);
    step best = {0};
    for (int64_t bin = width; bin <= self->nbins - width; bin++) {
        const step here = bin < self->nbins - width ? step_at(self, bin, width) : (step){0};
        if (height(best) && (bin > best.bin + width || height(here) * height(best) <= 0)) {
            const bool level = is_level(self, best.bin - width, width, height(best)) &&
                               is_level(self, best.bin + 1, width, height(best));
            if (level && !WS_APPEND(found, best)) return false;
            best = (step){0};
        }
        if (fabs(height(here)) > fmax(least, fabs(height(best)))) best = here;
    }
    return true;
}

static int by_height(const void *a, const void *b) {
    return WS_ORDER(fabs(height(*(const step *)a)), fabs(height(*(const step *)b)));
}

static int by_time(const void *a, const void *b) {
    return WS_ORDER(((const step *)a)->bin, ((const step *)b)->bin);
}

/* Keeps the steps of like height that have the highest sum of squares, and returns that. */
static double keep_alike(steps *found) {
    if (!found->count) return 0;
    step *all = found->items;
    qsort(all, found->count, sizeof *all, by_height);
    double best = 0, sum = 0;
    size_t best_first = 0, best_count = 0;
    for (size_t first = 0, last = 0; last < found->count; last++) {
        sum += pow(height(all[last]), 2);
        for (; LIKE_HEIGHT * fabs(height(all[first])) < fabs(height(all[last])); first++)
            sum -= pow(height(all[first]), 2);
        if (sum > best) best = sum, best_first = first, best_count = last + 1 - first;
    }
    for (size_t i = 0; i < best_count; i++)
        all[i] = all[best_first + i];
    found->count = best_count;
    qsort(all, found->count, sizeof *all, by_time);
    return best;
}

/* Narrow filters miss a faint diode's steps, and wide ones a fast diode's. */
static bool find_switches(const diode_search *self, steps *best, int64_t *best_width) {
    double most = 0;
    for (int64_t width = 2; width <= self->nbins / 4; width *= 2) {
        steps found = {0};
        const bool ok = find_steps(self, width, &found);
        const double power = ok ? keep_alike(&found) : 0;
        const bool better = power > (found.count > best->count ? 0.9 : 1.1) * most;
        free(better ? best->items : found.items);
        if (better) *best = found, *best_width = width, most = power;
        if (!ok) return false;
    }
    return true;
}

/* How many bins after a step (`way` 1) or before it (-1) stay at that side's level, up to `most`. */
static int64_t extent(const diode_search *self, step at, int way, int64_t width, int64_t most) {
    const double level = way > 0 ? at.after : at.before;
    const double slack = fmax(fabs(height(at)) / 3, 4 * self->sigma * sqrt(2 / (double)width));
    for (int64_t done = width; done + width <= most; done += width)
        if (fabs(mean(self, way > 0 ? at.bin + 1 + done : at.bin - done - width, width) - level) > slack)
            return done - width / 2;
    return most;
}

/* In bins, from the mean level around it. */
static double exact_time(const diode_search *self, step at, int64_t reach) {
    const double share_before = (at.after - mean(self, at.bin - reach, 2 * reach + 1)) / height(at);
    return (double)(at.bin - reach) + WS_CLAMP(share_before, 0, 1) * (double)(2 * reach + 1);
}

static void mark(diode_search *self, int64_t bin, bool on) {
    if (self->states[bin] == UNKNOWN) self->states[bin] = on ? ON : OFF;
}

/* Marks as many bins on one side of each step as on the other, and lists the times. */
static bool mark_states(diode_search *self, const steps *found, int64_t width, const ws_header *header,
                        ws_diode_signal *signal) {
    const int64_t guard = WS_MAX(width / 4, 1);
    for (size_t i = 0; i < found->count; i++) {
        const step *at = found->items + i;
        const bool rises = height(*at) > 0, first = i == 0, last = i + 1 == found->count;
        const int64_t room_before = first ? at->bin : at->bin - at[-1].bin - 1,
                      room_after = (last ? self->nbins : at[1].bin) - at->bin - 1;
        const int64_t before = extent(self, *at, -1, width, room_before),
                      after = extent(self, *at, 1, width, room_after);
        for (int64_t k = guard + 1;
             k <= WS_MAX(WS_MIN(before, after) - guard, WS_MIN(guard + 1, WS_MIN(before, after))); k++)
            mark(self, at->bin + k, rises), mark(self, at->bin - k, !rises);
        /* A burst may cut an extent short, but hardly moves the mean up to the next step. */
        const bool paired = rises && !last && height(at[1]) < 0 && room_after > 0 &&
                            fabs(mean(self, at->bin + 1, room_after) - at->after) < height(*at) / 3;
        const double when = exact_time(self, *at, guard);
        const double from = rises ? when : (double)(at->bin - before),
                     to = paired  ? exact_time(self, at[1], guard)
                          : rises ? (double)(at->bin + 1 + after)
                                  : when;
        const double from_s = header->start_s + from * header->tsamp_s,
                     to_s = header->start_s + to * header->tsamp_s;
        if (signal->on_s.count && from_s <= WS_END(&signal->on_s)[-1])
            WS_END(&signal->on_s)[-1] = fmax(WS_END(&signal->on_s)[-1], to_s);
        else if (!WS_APPEND(&signal->on_s, from_s) || !WS_APPEND(&signal->on_s, to_s))
            return false;
    }
    return true;
}

/* ---- On less off ---- */

static bool add_states(void *user, int64_t first, int64_t count, float *spectra, ws_error *err) {
    const diode_search *self = user;
    const int64_t columns = 4L * self->nchan;
    for (int64_t t = 0; t < count; t++)
        for (int64_t c = 0; c < columns && self->states[first + t] <= ON; c++)
            add(self->channels + self->states[first + t] * columns + c, spectra[t * columns + c]);
    return true;
}

static bool read_piece(void *user, ws_cursor *cursor, int64_t piece, ws_error *err) {
    diode_search own = *(const diode_search *)user;
    own.channels += piece * 8 * own.nchan;
    ws_range used = {own.nbins * piece / own.npieces, own.nbins * (piece + 1) / own.npieces};
    while (used.first < used.end && own.states[used.first] > ON)
        used.first++;
    while (used.first < used.end && own.states[used.end - 1] > ON)
        used.end--;
    return used.first == used.end ||
           ws_cursor_visit(cursor, used, &(ws_sink){add_states, &own, .in_order = true}, err);
}

static bool read_states(diode_search *self, const ws_stream *bins, ws_diode_signal *signal, const ws_run *run,
                        ws_error *err) {
    const ws_request request = {"measuring the diode", .products = true, .absent = NAN};
    ws_pipeline *pipeline = ws_pipeline_open(bins, &request, run, err);
    const bool ok = pipeline && ws_pipeline_run(pipeline, self->npieces, read_piece, self, err);
    ws_pipeline_close(pipeline);
    const int64_t columns = 8L * self->nchan;
    for (int64_t i = columns; i < self->npieces * columns; i++) {
        moments *all = self->channels + i % columns, own = self->channels[i];
        all->sum += own.sum, all->squares += own.squares, all->count += own.count;
    }
    const moments *off = self->channels, *on = off + 4L * self->nchan;
    for (int c = 0; c < 4 * self->nchan; c++)
        signal->stokes[c] = on[c].sum / on[c].count - off[c].sum / off[c].count;
    for (int c = 0; c < self->nchan; c++)
        signal->errors[c] = sqrt(variance(on + c) / on[c].count + variance(off + c) / off[c].count);
    return ok;
}

static size_t lay_out(diode_search *self, void *base) {
    ws_arena memory = {base, 0};
    self->channels = ws_arena_take(&memory, sizeof *self->channels * self->npieces * 8 * self->nchan);
    self->levels = ws_arena_take(&memory, sizeof *self->levels * 2 * self->nchan);
    self->series = ws_arena_take(&memory, self->nbins * sizeof *self->series);
    self->sums = ws_arena_take(&memory, (self->nbins + 1) * sizeof *self->sums);
    self->states = ws_arena_take(&memory, self->nbins);
    return memory.used;
}

bool ws_diode_measure(ws_diode_signal *signal, ws_stream *stream, const ws_run *run, ws_error *err) {
    const int64_t nsamp = stream->header.nsamp,
                  usual = (int64_t)fmin(BIN_S / stream->header.tsamp_s, (double)nsamp / LEAST_BINS);
    ws_stream *bins = ws_need_file(stream, err)
                          ? ws_stream_downsample(stream, WS_MAX(usual, nsamp / MOST_BINS + 1), 1, false, err)
                          : NULL;
    if (!bins) return false;
    diode_search self = {bins->header.nchan, .nbins = bins->header.nsamp};
    self.npieces = WS_CLAMP((1 << 17) / self.nchan, 1, MOST_PIECES);
    void *memory = calloc(1, lay_out(&self, NULL));
    lay_out(&self, memory);
    steps found = {0};
    int64_t width = 0;
    const bool ok =
        (memory || ws_fail_memory(err)) && read_series(&self, bins, run, err) &&
        ((find_switches(&self, &found, &width) && mark_states(&self, &found, width, &bins->header, signal)) ||
         ws_fail_memory(err)) &&
        (!found.count || read_states(&self, bins, signal, run, err));
    free(found.items);
    free(memory);
    ws_stream_release(bins);
    return ok;
}
