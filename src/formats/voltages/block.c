/* Gathers samples from frames into a block of lanes. */
#include <string.h>

#include "common/shared.h"
#include "formats/source.h"
#include "formats/voltages/tracks.h"

/* Pieces shorter than DIRECT_BYTES cost less to copy than to read one by one. */
enum { DIRECT_BYTES = 2048, SCRATCH_BYTES = 256 << 10 };

typedef struct {
    const ws_tracks *tracks;
    const ws_voltages *block;
    uint8_t *bytes;
    int64_t origin; /* the sample at the start of each lane */
    int lanes;      /* of a track */
} filling;

static int64_t round_up(int64_t value, int64_t unit) {
    return (value + unit - 1) / unit * unit;
}

static ws_voltages lay_out(const ws_voltage_format *format, int64_t count) {
    int64_t held = round_up(count + 7, 8);
    ws_voltages block = {
        .format = *format, .lane_bytes = round_up(ws_lane_bytes(format, held), 16), .flag_bytes = held / 8};
    block.flags_start = block.lane_bytes * format->nlanes;
    block.used_bytes = round_up(block.flags_start + block.flag_bytes * format->nlanes, 16);
    return block;
}

size_t ws_voltage_block_bytes(const ws_voltage_format *format, int64_t count) {
    return (size_t)lay_out(format, count).used_bytes;
}

static uint8_t *place_of(const filling *job, int lane, int64_t sample) {
    return job->bytes + lane * job->block->lane_bytes +
           ws_lane_bytes(&job->block->format, sample - job->origin);
}

static void mark_absent(const filling *job, int track, int64_t from, int64_t to) {
    const ws_voltages *block = job->block;
    for (int lane = track * job->lanes; from < to && lane < (track + 1) * job->lanes; lane++) {
        memset(place_of(job, lane, from), 0, ws_lane_bytes(&block->format, to - from));
        uint8_t *flags = job->bytes + block->flags_start + lane * block->flag_bytes;
        int64_t t = from - job->origin, end = to - job->origin;
        while (block->any_absent && t < end) {
            int64_t whole = t % 8 ? 0 : (end - t) / 8;
            if (whole)
                memset(flags + t / 8, 0xff, whole);
            else
                flags[t / 8] |= 1 << t % 8;
            t += whole ? 8 * whole : 1;
        }
    }
}

/* Samples [from, to) of a stretch, counted from its start. */
static bool read_directly(const filling *job, const ws_stretch *stretch, int64_t from, int64_t to,
                          ws_error *err) {
    const ws_voltage_format *format = &job->block->format;
    int64_t length = stretch->part->frames->frame_samples;
    int64_t piece_bytes = job->lanes > 1 ? ws_lane_bytes(format, length) : 0;
    for (int64_t t = from, count; t < to; t += count) {
        count = WS_MIN(to - t, length - t % length);
        int64_t byte = stretch->byte + t / length * stretch->step + ws_lane_bytes(format, t % length);
        for (int i = 0; i < job->lanes; i++)
            if (!ws_infile_read(stretch->part->file, byte + i * piece_bytes,
                                place_of(job, stretch->track * job->lanes + i, stretch->first + t),
                                ws_lane_bytes(format, count), err))
                return false;
    }
    return true;
}

/* The same from `frames`, which starts with the frame that holds `from`. */
static void copy_lane(const filling *job, const ws_stretch *stretch, int lane, const uint8_t *frames,
                      int64_t from, int64_t to) {
    const ws_voltage_format *format = &job->block->format;
    int64_t length = stretch->part->frames->frame_samples, piece_bytes = ws_lane_bytes(format, length);
    int64_t skipped = ws_lane_bytes(format, from % length), left = ws_lane_bytes(format, to - from);
    uint8_t *dst = place_of(job, stretch->track * job->lanes + lane, stretch->first + from);
    for (frames += lane * piece_bytes; left > 0; frames += stretch->step, skipped = 0) {
        int64_t bytes = WS_MIN(left, piece_bytes - skipped);
        if (bytes == 4)
            memcpy(dst, frames + skipped, 4); /* a known size is a move, not a call */
        else
            memcpy(dst, frames + skipped, bytes);
        dst += bytes;
        left -= bytes;
    }
}

/* The one instrument that does this has samples of two bytes. */
static void swap_pairs(uint8_t *bytes, int64_t size) {
    for (int64_t i = 0; i + 4 <= size; i += 4) {
        uint32_t pair;
        memcpy(&pair, bytes + i, 4);
        pair = pair << 16 | pair >> 16;
        memcpy(bytes + i, &pair, 4);
    }
}

static bool read_and_copy(const filling *job, const ws_stretch *stretch, int64_t from, int64_t to,
                          ws_error *err) {
    const ws_frames *frames = stretch->part->frames;
    int64_t length = frames->frame_samples,
            frame_bytes = job->lanes * ws_lane_bytes(&job->block->format, length);
    int64_t batch = WS_MAX(1, SCRATCH_BYTES / stretch->step);
    uint8_t *scratch = malloc((batch - 1) * stretch->step + frame_bytes);
    bool ok = scratch || ws_fail_memory(err);
    for (int64_t t = from, end; scratch && ok && t < to; t = end) {
        end = WS_MIN(to, (t / length + batch) * length);
        int64_t bytes = ((end - 1) / length - t / length) * stretch->step + frame_bytes;
        ok = ws_infile_read(stretch->part->file, stretch->byte + t / length * stretch->step, scratch, bytes,
                            err);
        if (ok && frames->swapped_pairs) swap_pairs(scratch, bytes);
        for (int lane = 0; ok && lane < job->lanes; lane++)
            copy_lane(job, stretch, lane, scratch, t, end);
    }
    free(scratch);
    return ok;
}

static bool fill_track(const filling *job, int track, int64_t from, int64_t to, ws_error *err) {
    const ws_stretches *all = &job->tracks->stretches;
    const int64_t known = WS_MIN(to, job->tracks->nsamp);
    for (size_t i = ws_tracks_find(job->tracks, track, from); from < known && i < all->count; i++) {
        const ws_stretch *stretch = &all->items[i];
        if (stretch->track != track || stretch->first >= known) break;
        int64_t start = WS_MAX(from, stretch->first), end = WS_MIN(known, stretch->first + stretch->count);
        mark_absent(job, track, from, start);
        int64_t length = WS_MIN(stretch->part->frames->frame_samples, 8 * DIRECT_BYTES);
        bool direct = ws_lane_bytes(&job->block->format, length) >= DIRECT_BYTES;
        if (!(direct ? read_directly : read_and_copy)(job, stretch, start - stretch->first,
                                                      end - stretch->first, err))
            return false;
        from = end;
    }
    mark_absent(job, track, from, to);
    return true;
}

bool ws_tracks_read(const ws_tracks *tracks, int64_t first, int64_t count, uint8_t *bytes, ws_voltages *block,
                    ws_error *err) {
    const ws_frames *frames = tracks->frames;
    *block = lay_out(&frames->format, count);
    block->lead = (int)(first & 7);
    for (int track = 0; track < frames->ntracks; track++)
        block->any_absent |= ws_tracks_lack(tracks, track, first, count);
    if (!block->any_absent) block->used_bytes = block->flags_start;
    filling job = {tracks, block, bytes, first - block->lead, frames->format.nlanes / frames->ntracks};
    const int64_t end = job.origin + round_up(block->lead + count, 8);
    memset(bytes + block->flags_start, 0, block->used_bytes - block->flags_start);
    for (int track = 0; track < frames->ntracks; track++)
        if (!fill_track(&job, track, job.origin, end, err)) return false;
    return true;
}
