#include "formats/voltages/stamps.h"

#include <endian.h>
#include <math.h>
#include <string.h>

enum { WINDOW_BYTES = 1 << 20, STAMP_BYTES = 4 * WS_STAMP_WORDS, REPORT_EVERY = 4096 };

void ws_load_words(uint32_t words[static WS_STAMP_WORDS], const uint8_t *bytes) {
    memcpy(words, bytes, STAMP_BYTES);
    for (int i = 0; i < WS_STAMP_WORDS; i++)
        words[i] = le32toh(words[i]);
}

bool ws_stamps_find(ws_stamps *stamps, const ws_infile *file,
                    bool (*starts_frame)(const uint8_t *bytes, int64_t size)) {
    int64_t size = ws_infile_size(file) < WINDOW_BYTES ? ws_infile_size(file) : WINDOW_BYTES, at = 0;
    uint8_t *window = malloc((size_t)size);
    ws_error ignored;
    if (!window || !ws_infile_read(file, 0, window, size, &ignored)) size = 0;
    while (at + STAMP_BYTES <= size && !starts_frame(window + at, size - at))
        at += 4;
    bool found = at + STAMP_BYTES <= size;
    if (found) ws_load_words(stamps->model, window + at);
    stamps->first_byte = at;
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
    tally->latest = stamps->series.count;
    return WS_APPEND(&stamps->series, ((ws_series){stamp, 1, byte, stamps->frame_bytes}));
}

/* A damaged header can name a thread that does not exist, which would shift every channel after it. */
static void number_threads(ws_stamps *stamps, const thread_tally *tallies, const ws_part *part,
                           const ws_run *run) {
    int64_t most = 0;
    for (int id = 0; id < WS_MAX_THREADS; id++)
        if (tallies[id].frames > most) most = tallies[id].frames;
    for (int id = 0; id < WS_MAX_THREADS; id++) {
        bool stray = tallies[id].frames == 1 && most >= 16;
        if (stray) ws_run_warn(run, "%s: thread %d has only one frame, which is left out", part->path, id);
        stamps->track[id] = tallies[id].frames && !stray ? stamps->nthreads++ : -1;
    }
}

static void find_extent(ws_stamps *stamps) {
    stamps->first_second = INT64_MAX;
    for (const ws_series *s = stamps->series.items; s < stamps->series.items + stamps->series.count; s++) {
        if (stamps->track[s->stamp.thread] < 0) continue;
        if (s->stamp.second < stamps->first_second) stamps->first_second = s->stamp.second;
        if (s->stamp.second > stamps->last_second) stamps->last_second = s->stamp.second;
        if (s->stamp.number + s->count > stamps->highest_number)
            stamps->highest_number = s->stamp.number + s->count - 1;
    }
}

bool ws_stamps_scan(ws_stamps *stamps, const ws_part *part, const ws_run *run, ws_error *err) {
    thread_tally tallies[WS_MAX_THREADS] = {0};
    int64_t size = ws_infile_size(part->file), byte = stamps->first_byte % stamps->frame_bytes, second = 0;
    for (int64_t i = 0; byte + stamps->frame_bytes <= size; byte += stamps->frame_bytes, i++) {
        if (i % REPORT_EVERY == 0 && ws_run_interrupted(run)) return ws_fail(err, "interrupted");
        uint8_t bytes[STAMP_BYTES];
        uint32_t words[WS_STAMP_WORDS];
        if (!ws_infile_read(part->file, byte, bytes, sizeof bytes, err)) return false;
        ws_load_words(words, bytes);
        ws_stamp stamp;
        bool any = stamps->series.count > 0;
        if (!stamps->stamp(stamps->model, words, &stamp) ||
            (any && (double)llabs(stamp.second - second) > WS_MAX_GAP_S)) {
            ++*(any ? &stamps->invalid_after : &stamps->invalid_before);
            continue;
        }
        second = stamp.second;
        stamps->invalid_after = 0;
        if (!add_frame(stamps, &tallies[stamp.thread], stamp, byte + stamps->header_bytes))
            return ws_fail_memory(err);
    }
    if (!stamps->series.count) return ws_fail(err, "%s: has no whole, valid frame", part->path);
    if (byte < size)
        ws_run_warn(run, "%s: is cut short; its last %lld bytes are left out", part->path,
                    (long long)(size - byte));
    number_threads(stamps, tallies, part, run);
    find_extent(stamps);
    return true;
}

/* A second holds whole frames, which also mends a sample time that was typed to a few digits. */
static bool count_per_second(const ws_stamps *stamps, ws_part *part, int64_t *per_second, ws_error *err) {
    ws_frames *frames = part->frames;
    int64_t bits = 8 * (stamps->frame_bytes - stamps->header_bytes);
    if (bits % ws_lane_bits(&frames->format))
        return ws_fail(err, "%s: a frame of %lld bits holds no whole number of samples of %lld bits",
                       part->path, (long long)bits, (long long)ws_lane_bits(&frames->format));
    frames->frame_samples = bits / ws_lane_bits(&frames->format);
    double rate = 1 / (part->header.tsamp_s * (double)frames->frame_samples), whole = round(rate);
    if (fabs(rate - whole) > 1e-5 * rate || whole <= (double)stamps->highest_number)
        return ws_fail(
            err,
            "%s: samples of %.9g s make %.9g frames a second, but that must be a whole number above "
            "%lld, the highest frame number; check the options of ws.open",
            part->path, part->header.tsamp_s, rate, (long long)stamps->highest_number);
    *per_second = (int64_t)whole;
    part->header.tsamp_s = 1 / (whole * (double)frames->frame_samples);
    return true;
}

static double slot_of(const ws_stamps *stamps, const ws_series *s, int64_t per_second) {
    return (double)(s->stamp.second - stamps->first_second) * (double)per_second + (double)s->stamp.number;
}

bool ws_stamps_place(const ws_stamps *stamps, ws_part *part, double mjd, double seconds, ws_error *err) {
    int64_t per_second = 0;
    if (!count_per_second(stamps, part, &per_second, err)) return false;
    ws_frames *frames = part->frames;
    const ws_series *all = stamps->series.items, *end = all + stamps->series.count;
    frames->ntracks = stamps->nthreads;
    for (int id = 0; id < WS_MAX_THREADS; id++)
        if (stamps->track[id] >= 0) frames->identity = fmod(frames->identity * 1031 + id + 1, 1e12);
    double origin = INFINITY;
    for (const ws_series *s = all; s < end; s++)
        if (stamps->track[s->stamp.thread] >= 0) origin = fmin(origin, slot_of(stamps, s, per_second));
    int64_t slots_before = stamps->invalid_before / stamps->nthreads;
    origin -= (double)slots_before;
    for (const ws_series *s = all; s < end; s++) {
        double first = (slot_of(stamps, s, per_second) - origin) * (double)frames->frame_samples;
        ws_stretch stretch = {stamps->track[s->stamp.thread],
                              (int64_t)fmin(first, (double)WS_MAX_SAMPLES),
                              s->count * frames->frame_samples,
                              s->byte,
                              s->step,
                              NULL};
        if (stretch.track >= 0 && !ws_frames_add(part, stretch, err)) return false;
    }
    part->header.nsamp += stamps->invalid_after / stamps->nthreads * frames->frame_samples;
    return ws_part_set_start(part, "the first frame's", mjd, seconds + origin / (double)per_second, err);
}
