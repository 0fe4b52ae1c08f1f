#include "dedisperse/coherent_blocks.h"

#include <math.h>

#include "core/physics.h"

/* A margin is the smearing and this much more, for the ringing at a sweep's ends and a channel's edges. */
#define MARGIN_SHARE 1.1
#define MARGIN_SAMPLES 32
#define SHORTEST_BLOCK 512

int64_t ws_decimation(const ws_convolution *what) {
    return (int64_t)what->split * (what->header->sampling == WS_REAL_VOLTAGES ? 2 : 1);
}

bool ws_is_identity(const ws_convolution *what) {
    return what->constant_dm == 0 && ws_decimation(what) == 1;
}

int64_t ws_output_floats(const ws_convolution *what) {
    const int64_t nchan = (int64_t)what->header->nchan * what->split;
    if (what->detection == WS_KEEP_VOLTAGES) return 2 * nchan * what->header->npol;
    return what->detection == WS_STOKES_IQUV ? 4 * nchan : nchan;
}

ws_subchannel ws_subchannel_at(const ws_convolution *what, int c, int64_t length) {
    const ws_header *header = what->header;
    const int recorded = c / what->split, sideband = header->sidebands[recorded] > 0 ? 1 : -1;
    /* Parts follow the order of the recorded channels, whatever each one's sideband. */
    const double order = header->nchan > 1 ? header->freqs_mhz[header->nchan - 1] - header->freqs_mhz[0] : 0;
    const int part = order * sideband < 0 ? what->split - 1 - c % what->split : c % what->split;
    const int64_t halves = 2 * (int64_t)part + 1, from_centre = halves - what->split;
    return (ws_subchannel){
        .centre_mhz = header->freqs_mhz[recorded] +
                      sideband * (double)from_centre * header->chan_width_mhz / (2.0 * what->split),
        .centre_bin = (header->sampling == WS_REAL_VOLTAGES ? halves : from_centre) * (length / 2),
        .recorded = recorded,
        .sideband = sideband};
}

ws_reach ws_filter_reach(const ws_convolution *what, int recorded, double constant_dm) {
    if (constant_dm == 0) return (ws_reach){0, 0};
    const ws_header *header = what->header;
    const double width = header->chan_width_mhz / what->split;
    const double bottom = header->freqs_mhz[recorded] - header->chan_width_mhz / 2,
                 centre = bottom + width / 2;
    const double per_sample =
        fabs(constant_dm) * 1e6 * width; /* as the filter has it, whatever tsamp_s says */
    const double above = ws_delay_s(per_sample, centre, bottom + width);
    const double below = ws_delay_s(per_sample, bottom, centre);
    return constant_dm > 0 ? (ws_reach){above, below} : (ws_reach){below, above};
}

ws_reach ws_widest_reach(const ws_convolution *what, double constant_dm) {
    int lowest = 0;
    for (int c = 1; c < what->header->nchan; c++)
        if (what->header->freqs_mhz[c] < what->header->freqs_mhz[lowest]) lowest = c;
    return ws_filter_reach(what, lowest, constant_dm);
}

static double power_of_two_from(double value) {
    return exp2(ceil(log2(value)));
}

/* Even, so that a channel's phase runs on from one block to the next. */
static double margin(double reach) {
    return 2 * ceil((MARGIN_SHARE * fmin(reach, 0x1p50) + MARGIN_SAMPLES) / 2);
}

/* Overlap-save is fastest with FFTs of 8 to 16 overlaps. Large ones are shortened, to need less memory. */
static double choose_length(const ws_convolution *what, double overlap) {
    const double signals = (double)what->header->npol * what->header->nchan * what->split;
    const double wasted = overlap + what->factor - 1;
    double length = power_of_two_from(8 * fmax(wasted, 1));
    if (length * signals > 0x1p24) length /= 2;
    if (length * signals > 0x1p27) length /= 2;
    return fmax(fmin(length, power_of_two_from((double)what->count + overlap + what->factor)),
                SHORTEST_BLOCK);
}

ws_block_shape ws_choose_blocks(const ws_convolution *what) {
    ws_reach reach = ws_widest_reach(what, what->constant_dm);
    /* Only data that were dedispersed before can be asked for a lower DM, which swaps the two sides. */
    if (what->header->coherent_dm != 0) reach.before = reach.after = fmax(reach.before, reach.after);
    const bool filters = !ws_is_identity(what);
    const double lead = filters ? margin(reach.before) : 0,
                 overlap = filters ? lead + margin(reach.after) : 0;
    const double length = choose_length(what, overlap);
    return (ws_block_shape){(int64_t)length, (int64_t)lead,
                            (int64_t)(length - overlap) / what->factor * what->factor};
}
