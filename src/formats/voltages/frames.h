/* How a reader describes one file of voltages: which samples lie in which frames. */
#pragma once
#include "core/list.h"
#include "core/voltages.h"
#include "formats/reader.h"

#define WS_UNIX_EPOCH_MJD 40587
#define WS_ENDLESS_VOLTAGES                                                                                  \
    ((int64_t)1 << 52) /* samples that may yet come: two months of 800 million a second */

/* Consecutive samples in evenly spaced frames. A track is a set of lanes that share their frames. */
typedef struct {
    int track;
    int64_t first, count; /* samples from the part's start; once joined, from the observation's */
    int64_t byte, step;   /* where the first frame's samples start, and from one frame to the next */
    const ws_part *part;  /* set on joining */
} ws_stretch;

typedef WS_LIST(ws_stretch) ws_stretches;

struct ws_frames {
    ws_voltage_format format;
    int ntracks;           /* the lanes are shared equally among them */
    int64_t frame_samples; /* a frame holds this many of each lane in turn */
    bool swapped_pairs;    /* of neighbouring times */
    int64_t overlap;       /* samples that the next frame or file repeats */
    double identity;       /* whatever else parts must share, such as a checksum of their threads */
    ws_stretches stretches;
    ws_signal *signals; /* [polarisation][channel] */
    int8_t *sidebands;
};

static inline int64_t ws_lane_bits(const ws_voltage_format *format) {
    return (int64_t)format->lane_signals * format->ndim * format->nbits;
}

static inline int64_t ws_lane_bytes(const ws_voltage_format *format, int64_t samples) {
    return samples * ws_lane_bits(format) / 8;
}

void ws_frames_free(ws_frames *frames); /* accepts NULL */

/* For readers, in this order, with ws_part_set_tsamp before the band. */

/* Makes part->frames, with one track and one lane in which polarisations vary fastest. */
bool ws_frames_set_shape(ws_part *part, double nchan, double npol, double ndim, double nbits, ws_error *err);
/* Divides the signals, in their recorded order, among lanes. */
void ws_frames_set_lanes(ws_part *part, int nlanes, bool pol_slowest);
/* A band of even channels from its centre and signed width, or from the options if they give it. The part may
 * hold intensities. */
bool ws_frames_set_band(ws_part *part, const char *key, double centre_mhz, double width_mhz,
                        const ws_open_options *options, const ws_run *run, ws_error *err);
/* All of the above from the options alone, for a file that records only how many signals it has. */
bool ws_frames_set_from_options(ws_part *part, int nsignals, int nlanes, int ndim, int nbits,
                                const ws_open_options *options, ws_error *err);
/* Adds samples, unless there are none, and lengthens the part to hold them. */
bool ws_frames_add(ws_part *part, ws_stretch stretch, ws_error *err);

/* Sets the coding of 4 to 16 bits, unless the option `signed` overrules `by_default`. */
void ws_set_offset_binary(ws_voltage_format *format, bool by_default, const ws_open_options *options);
/* Mark 5B's coding of 1 and 2 bits, in place of offset binary. */
void ws_use_mark5b_levels(ws_voltage_format *format);

bool ws_pol_slowest(const ws_open_options *options, bool by_default);

/* The options that ws_frames_set_from_options would miss are appended to `missing`, each after a comma. */
void ws_name_missing_options(const ws_open_options *options, int nsignals, char missing[static 128]);
/* Succeeds if none is missing. `holds` describes what the file does record. */
bool ws_need_options(const ws_part *part, const char *holds, const char *missing, ws_error *err);
