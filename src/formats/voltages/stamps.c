#include "formats/voltages/stamps.h"

#include <endian.h>
#include <math.h>
#include <stddef.h>
#include <string.h>

#include "common/shared.h"

enum { WINDOW_BYTES = 1 << 20, STAMP_BYTES = 4 * WS_STAMP_WORDS, REPORT_EVERY = 4096 };
/* How many frames may be lost between two whose times still vouch for each other. */
enum { MOST_LOST = 8 };

void ws_load_words(uint32_t words[static WS_STAMP_WORDS], const uint8_t *bytes) {
    memcpy(words, bytes, STAMP_BYTES);
    for (int i = 0; i < WS_STAMP_WORDS; i++)
        words[i] = le32toh(words[i]);
}

bool ws_stamps_find(ws_stamps *stamps, const ws_infile *file,
                    bool (*starts_frame)(const uint8_t *bytes, int64_t size, bool at_start)) {
    int64_t size = ws_infile_size(file) < WINDOW_BYTES ? ws_infile_size(file) : WINDOW_BYTES, at = 0;
    uint8_t *window = malloc((size_t)size);
    ws_error ignored;
    if (!window || !ws_infile_read(file, 0, window, size, &ignored)) size = 0;
    while (at + STAMP_BYTES <= size && !starts_frame(window + at, size - at, at == 0))
        at++;
    bool found = at + STAMP_BYTES <= size;
    if (found) ws_load_words(stamps->model, window + at);
    free(window);
    return found;
}

typedef struct {
    int64_t frames;
    size_t latest; /* its series, if it has frames */
} thread_tally;

static bool add_frame(ws_stamps *stamps, thread_tally *tally, ws_stamp stamp, int64_t byte) {
    ws_series *last = tally->frames++ ? &stamps->series.items[tally->latest] : NULL;
    if (last && last->stamp.second == stamp.second && last->stamp.number + last->count == stamp.number) {
        if (last->count == 1) last->step = byte - last->byte;
        if (byte == last->byte + last->count * last->step) return ++last->count;
    }
    if (last && stamp.second == last->stamp.second + 1)
        last->ends_second = stamp.number < last->stamp.number + last->count;
    tally->latest = stamps->series.count;
    return WS_APPEND(&stamps->series, ((ws_series){stamp, 1, byte, stamps->frame_bytes, false}));
}

/* A damaged header can name a thread that does not exist, which would shift every channel after it. */
static void number_threads(ws_stamps *stamps, const thread_tally *tallies, const ws_part *part,
                           const ws_run *run) {
    int64_t most = 0;
    for (int id = 0; id < WS_MAX_THREADS; id++)
        if (tallies[id].frames > most) most = tallies[id].frames;
    for (int id = 0; id < WS_MAX_THREADS; id++) {
        bool stray = tallies[id].frames == 1 && most >= 4;
        stamps->track[id] = tallies[id].frames && !stray ? stamps->nthreads++ : -1;
        if (stray) ws_run_warn(run, "%s: thread %d has only one frame, so it is ignored", part->path, id);
    }
}

/* A damaged header can hold any frame number, so a lone frame's counts only if it ends a second and no run of
 * consecutive frames does. */
static void count_frames(ws_stamps *stamps) {
    const ws_series *all = stamps->series.items, *end = all + stamps->series.count;
    int64_t in_runs = 0, lowest = INT64_MAX, shortest_second = INT64_MAX, ends = 0;
    for (const ws_series *s = all; s < end; s++) {
        lowest = WS_MIN(lowest, s->stamp.number + 1);
        if (s->count > 1) in_runs = WS_MAX(in_runs, s->stamp.number + s->count);
    }
    for (const ws_series *s = all; s < end; s++) {
        const int64_t frames = s->stamp.number + s->count;
        if (!s->ends_second || frames < in_runs || frames > shortest_second) continue;
        ends = frames == shortest_second ? ends + 1 : 1;
        shortest_second = frames;
    }
    stamps->per_second = ends ? shortest_second : WS_MAX(in_runs, lowest);
    stamps->seconds_counted = (ends + stamps->nthreads - 1) / stamps->nthreads;
}

static bool is_valid(const ws_stamps *stamps, const uint8_t *bytes, int64_t second, ws_stamp *stamp) {
    uint32_t words[WS_STAMP_WORDS];
    ws_load_words(words, bytes);
    return stamps->stamp(stamps->model, words, stamp) &&
           (double)llabs(stamp->second - second) <= WS_MAX_GAP_S;
}

/* Sets *found to the first byte in [from, to) at which a valid header starts, if there is one. */
static bool find_header(const ws_stamps *stamps, const ws_infile *file, int64_t from, int64_t to,
                        int64_t second, int64_t *found, ws_error *err) {
    const int64_t size = WS_MIN(to - 1 + STAMP_BYTES, ws_infile_size(file)) - from;
    if (size < STAMP_BYTES) return true;
    uint8_t *bytes = malloc(size);
    if (!bytes) return ws_fail_memory(err);
    const bool ok = ws_infile_read(file, from, bytes, size, err);
    const uint32_t sync = htole32(stamps->model[stamps->sync_word]);
    const uint8_t *first_sync = bytes + sizeof sync * stamps->sync_word;
    for (int64_t at = 0; ok && at + STAMP_BYTES <= size; at++) {
        const uint8_t *match =
            memmem(first_sync + at, size - STAMP_BYTES + sizeof sync - at, &sync, sizeof sync);
        if (!match) break;
        at = match - first_sync;
        ws_stamp stamp;
        if (!is_valid(stamps, bytes + at, second, &stamp)) continue;
        *found = from + at;
        break;
    }
    free(bytes);
    return ok;
}

/* A frame is kept only once the next header is found: if that comes early, the frame has lost bytes. */
bool ws_stamps_scan(ws_stamps *stamps, const ws_part *part, const ws_run *run, ws_error *err) {
    thread_tally tallies[WS_MAX_THREADS] = {0};
    const int64_t size = ws_infile_size(part->file), length = stamps->frame_bytes;
    int64_t byte = 0;
    ws_stamp previous, stamp = {0};
    stamps->stamp(stamps->model, stamps->model, &previous);
    stamps->second = previous.second;
    for (int64_t i = 0, pending = -1;; i++) {
        if (i % REPORT_EVERY == 0 && ws_run_interrupted(run)) return ws_fail(err, "interrupted");
        uint8_t bytes[STAMP_BYTES];
        const bool whole = byte + length <= size;
        if (whole && !ws_infile_read(part->file, byte, bytes, sizeof bytes, err)) return false;
        const bool valid = whole && is_valid(stamps, bytes, previous.second, &stamp);
        int64_t next = byte;
        if (!valid && !find_header(stamps, part->file, (pending < 0 ? byte : pending) + 1, byte + length,
                                   previous.second, &next, err))
            return false;
        if (pending >= 0 && next >= byte) {
            if (!add_frame(stamps, &tallies[previous.thread], previous, pending + stamps->header_bytes))
                return ws_fail_memory(err);
            stamps->invalid_after = 0;
        }
        pending = valid ? byte : -1;
        if (valid) previous = stamp;
        if (next == byte && !whole) break;
        if (next == byte && !valid)
            ++*(stamps->series.count ? &stamps->invalid_after : &stamps->invalid_before);
        byte = next == byte ? byte + length : next;
    }
    if (!stamps->series.count) return ws_fail(err, "%s: has no whole, valid frame", part->path);
    if (byte < size)
        ws_run_warn(run, "%s: is cut short; its last %lld bytes are left out", part->path,
                    (long long)(size - byte));
    number_threads(stamps, tallies, part, run);
    count_frames(stamps);
    return true;
}

/* A second holds whole frames, which also mends a sample time that was typed to a few digits. */
static bool fit_sample_time(ws_stamps *stamps, ws_part *part, ws_error *err) {
    ws_frames *frames = part->frames;
    int64_t bits = 8 * (stamps->frame_bytes - stamps->header_bytes);
    if (bits % ws_lane_bits(&frames->format))
        return ws_fail(err, "%s: a frame of %lld bits holds no whole number of samples of %lld bits",
                       part->path, (long long)bits, (long long)ws_lane_bits(&frames->format));
    frames->frame_samples = bits / ws_lane_bits(&frames->format);
    double rate = 1 / (part->header.tsamp_s * (double)frames->frame_samples), whole = round(rate);
    if (fabs(rate - whole) > 1e-5 * rate || whole < (double)stamps->per_second)
        return ws_fail(
            err,
            "%s: samples of %.9g s make %.9g frames a second, but that must be a whole number above "
            "%lld, the highest frame number; check the options of ws.open",
            part->path, part->header.tsamp_s, rate, (long long)stamps->per_second - 1);
    stamps->per_second = (int64_t)whole;
    part->header.tsamp_s = 1 / (whole * (double)frames->frame_samples);
    return true;
}

/* Its first frame's time, in frames from the model's second. */
static double slot_of(const ws_stamps *stamps, const ws_series *s) {
    return (double)(s->stamp.second - stamps->second) * (double)stamps->per_second + (double)s->stamp.number;
}

static bool is_possible(const ws_stamps *stamps, const ws_series *s) {
    return stamps->track[s->stamp.thread] >= 0 && s->stamp.number < stamps->per_second;
}

/* Whether a series is a run of frames, or a series near it in the file is as near it in time. */
static bool is_vouched_for(const ws_stamps *stamps, const ws_series *s) {
    const ws_series *all = stamps->series.items;
    const ptrdiff_t index = s - all, end = WS_MIN(index + 3, (ptrdiff_t)stamps->series.count);
    const int64_t reach = WS_MAX(1, WS_MIN(stamps->per_second - 2, MOST_LOST));
    for (const ws_series *other = all + WS_MAX(0, index - 2); other < all + end; other++) {
        const ws_series *earlier = other < s ? other : s, *later = other < s ? s : other;
        const double lead = slot_of(stamps, later) - slot_of(stamps, earlier);
        if (other != s && lead >= 0 && lead <= (double)(earlier->count + reach)) return true;
    }
    return s->count > 1;
}

/* A damaged time must not lengthen the file, so frames stay only within the span that is vouched for. */
static void remove_strays(ws_stamps *stamps, const ws_part *part, const ws_run *run) {
    ws_series *all = stamps->series.items, *end = all + stamps->series.count, *kept = all;
    double first = INFINITY, last = -INFINITY;
    for (const ws_series *s = all; s < end; s++)
        if (is_possible(stamps, s) && is_vouched_for(stamps, s)) {
            first = fmin(first, slot_of(stamps, s));
            last = fmax(last, slot_of(stamps, s) + (double)(s->count - 1));
        }
    for (const ws_series *s = all; s < end; s++) {
        const double slot = slot_of(stamps, s);
        if (is_possible(stamps, s) && (first > last || (slot >= first - 1 && slot <= last + 1))) *kept++ = *s;
    }
    if (kept < end)
        ws_run_warn(run, "%s: damaged headers put %td of its frames out of place; they are left out",
                    part->path, end - kept);
    stamps->series.count = (size_t)(kept - all);
}

bool ws_stamps_place(ws_stamps *stamps, ws_part *part, double mjd, double seconds, const ws_run *run,
                     ws_error *err) {
    if (!fit_sample_time(stamps, part, err)) return false;
    remove_strays(stamps, part, run);
    if (!stamps->series.count) return ws_fail(err, "%s: has no whole, valid frame", part->path);
    ws_frames *frames = part->frames;
    const ws_series *all = stamps->series.items, *end = all + stamps->series.count;
    frames->ntracks = stamps->nthreads;
    for (int id = 0; id < WS_MAX_THREADS; id++)
        if (stamps->track[id] >= 0) frames->identity = fmod(frames->identity * 1031 + id + 1, 1e12);
    double origin = INFINITY;
    for (const ws_series *s = all; s < end; s++)
        origin = fmin(origin, slot_of(stamps, s));
    int64_t slots_before = stamps->invalid_before / stamps->nthreads;
    origin -= (double)slots_before;
    for (const ws_series *s = all; s < end; s++) {
        double first = (slot_of(stamps, s) - origin) * (double)frames->frame_samples;
        ws_stretch stretch = {.track = stamps->track[s->stamp.thread],
                              .first = (int64_t)fmin(first, (double)WS_MAX_SAMPLES),
                              .count = s->count * frames->frame_samples,
                              .byte = s->byte,
                              .step = s->step};
        if (!ws_frames_add(part, stretch, err)) return false;
    }
    part->header.nsamp += stamps->invalid_after / stamps->nthreads * frames->frame_samples;
    return ws_part_set_start(part, "the first frame's", mjd, seconds + origin / (double)stamps->per_second,
                             err);
}
