#include "stages/mueller.h"

#include <erfa.h>
#include <erfam.h>
#include <string.h>

#include "core/physics.h"
#include "pipeline/stage.h"
#include "stages/stokes.h"

#define EARTH_RAD_S 7.292115e-5

typedef struct {
    bool keeps_intensity;
    /* The zenith's parts toward the source's north and east are each [0] + [1] cos x + [2] sin x, once the
     * Earth has turned by x since the observation's start. */
    double north[3], east[3];
    float *matrix; /* as in ws_mueller_job */
    uint8_t *masked;
    int64_t count_on;
    double on_s[]; /* and after those, the matrix and the mask */
} mueller_settings;

typedef struct {
    ws_floats in;
    int length; /* of that */
    float *matrix;
    ws_mueller_time *times, *host_times;
} transformer;

/* ---- The stage ---- */

static bool has_work(const ws_cursor *cursor) {
    return cursor->products || !((const mueller_settings *)cursor->stream->settings)->keeps_intensity;
}

static void ask(ws_cursor *cursor) {
    cursor->input->products = has_work(cursor);
}

static bool lay_out(ws_cursor *cursor, ws_memory *memory) {
    if (!has_work(cursor)) return true;
    transformer *self = cursor->state;
    const int64_t nchan = cursor->stream->header.nchan;
    self->length = (int)WS_CLAMP(cursor->worker->block_floats / 4 / nchan, 1, cursor->length);
    self->in = ws_sliding_lay_out(cursor->input, self->length, &memory->device).floats;
    self->matrix = ws_arena_take(&memory->device, sizeof(float) * 4 * WS_MUELLER_TERMS * nchan);
    self->times = ws_arena_take(&memory->device, self->length * sizeof *self->times);
    self->host_times = ws_arena_take(&memory->host, self->length * sizeof *self->times);
    return true;
}

static bool start(ws_cursor *cursor, ws_error *err) {
    if (has_work(cursor))
        ws_upload(cursor->worker, ((transformer *)cursor->state)->matrix,
                  ((const mueller_settings *)cursor->stream->settings)->matrix,
                  sizeof(float) * 4 * WS_MUELLER_TERMS * cursor->stream->header.nchan);
    return true;
}

static double diode_share(const mueller_settings *settings, double from_s, double to_s) {
    int64_t low = 0; /* the first interval that ends after from_s */
    for (int64_t high = settings->count_on / 2; low < high;) {
        const int64_t middle = (low + high) / 2;
        if (settings->on_s[2 * middle + 1] > from_s)
            high = middle;
        else
            low = middle + 1;
    }
    double on_s = 0;
    for (int64_t i = 2 * low; i < settings->count_on && settings->on_s[i] < to_s; i += 2)
        on_s += fmin(settings->on_s[i + 1], to_s) - fmax(settings->on_s[i], from_s);
    return on_s / (to_s - from_s);
}

static ws_mueller_time time_at(const ws_stream *stream, int64_t sample) {
    const mueller_settings *settings = stream->settings;
    const double tsamp_s = stream->header.tsamp_s, time_s = stream->header.start_s + (double)sample * tsamp_s;
    const double turned = EARTH_RAD_S * (time_s + tsamp_s / 2), c = cos(turned), s = sin(turned);
    const double x = settings->north[0] + settings->north[1] * c + settings->north[2] * s,
                 y = settings->east[0] + settings->east[1] * c + settings->east[2] * s, norm = x * x + y * y;
    return (ws_mueller_time){(float)((x * x - y * y) / norm), (float)(2 * x * y / norm),
                             (float)diode_share(settings, time_s, time_s + tsamp_s)};
}

static bool read_transformed(ws_cursor *cursor, ws_block *block, ws_error *err) {
    if (!has_work(cursor)) return ws_read_decoded(cursor, block, err);
    const transformer *self = cursor->state;
    const ws_worker *worker = cursor->worker;
    const ws_floats out = ws_block_floats(block);
    for (int done = 0; done < block->count; done += self->length) {
        const ws_mueller_job job = {.in = self->in.data,
                                    .out = out.data + done * out.stride,
                                    .in_stride = self->in.product_stride,
                                    .out_stride = out.product_stride,
                                    .nproducts = cursor->encoding.nproducts,
                                    .count = WS_MIN(self->length, block->count - done),
                                    .nchan = out.columns,
                                    .matrix = self->matrix,
                                    .times = self->times,
                                    .absent = cursor->absent};
        if (!ws_cursor_decode(cursor->input, block->first + done, job.count, self->in, err)) return false;
        for (int t = 0; t < job.count; t++)
            self->host_times[t] = time_at(cursor->stream, block->first + done + t);
        ws_upload(worker, self->times, self->host_times, job.count * sizeof *self->times);
        worker->device->backend->blocks->mueller(worker->device, worker->queue, &job);
    }
    return true;
}

static const ws_stage stage = {.name = "mueller",
                               .state_bytes = sizeof(transformer),
                               .ask = ask,
                               .lay_out = lay_out,
                               .start = start,
                               .read = read_transformed};

/* ---- Matrices ---- */

typedef double matrix[4][WS_MUELLER_TERMS];

/* With no parallactic angle, and room for `count_on` times. */
static ws_stream *derive(ws_stream *input, int64_t count_on, ws_error *err) {
    const size_t nchan = input->header.nchan, terms = nchan * 4 * WS_MUELLER_TERMS;
    const size_t bytes = sizeof(mueller_settings) + count_on * sizeof(double) + terms * sizeof(float) + nchan;
    ws_stream *iquv = ws_stream_stokes(input, true, err),
              *stream = iquv ? ws_stream_derive(&stage, iquv, bytes, err) : NULL;
    ws_stream_release(iquv);
    if (!stream) return NULL;
    mueller_settings *settings = stream->settings;
    settings->north[0] = 1, settings->count_on = count_on;
    settings->matrix = (float *)(settings->on_s + count_on);
    stream->header.masked = settings->masked = (uint8_t *)(settings->matrix + terms);
    if (input->header.masked) memcpy(settings->masked, input->header.masked, nchan);
    stream->header.nbits = 32;
    return stream;
}

/* Sets a channel's matrix to `m`, followed by adding `angle` to the position angle. */
static void set_matrix(ws_stream *stream, int c, matrix m, double angle) {
    mueller_settings *settings = stream->settings;
    const int64_t nchan = stream->header.nchan;
    const double re = cos(2 * angle), im = sin(2 * angle);
    for (int term = 0; term < WS_MUELLER_TERMS; term++) {
        const double column[] = {m[0][term], m[1][term] * re - m[2][term] * im,
                                 m[1][term] * im + m[2][term] * re, m[3][term]};
        for (int row = 0; row < 4; row++) {
            settings->matrix[(row * WS_MUELLER_TERMS + term) * nchan + c] = (float)column[row];
            settings->masked[c] |= !isfinite(column[row]);
        }
    }
}

static void solve_channel(matrix m, const ws_diode *diode, const ws_polarisation *pol, int c) {
    /* The parameters that are AA - BB, 2 CR and 2 CI. */
    const int d = pol->circular ? 3 : 1, r = pol->circular ? 1 : 2, i = r + 1;
    const double aa = diode->seen[0][c], bb = diode->seen[1][c], cr = diode->seen[2][c],
                 ci = diode->seen[3][c];
    const double a = diode->true_a[c] / 2 / aa, b = diode->true_b[c] / 2 / bb, cross = sqrt(a * b);
    const double phase = atan2(ci, cr) - diode->phase_deg * ERFA_DD2R;
    m[0][0] = m[d][d] = (a + b) / 2;
    m[0][d] = m[d][0] = (a - b) / 2;
    m[r][r] = m[i][i] = cross * cos(phase);
    m[r][i] = cross * sin(phase), m[i][r] = -m[r][i];
    for (int row = 0; row < 4; row++)
        m[row][4] =
            -(m[row][0] * (aa + bb) + m[row][d] * (aa - bb) + m[row][r] * 2 * cr + m[row][i] * 2 * ci);
}

/* The source's own north and east are carried to the Earth's frame, so angles are those of J2000. UT1 and TT
 * are taken for UTC. */
static void aim(mueller_settings *settings, const ws_header *header, const double site_m[3]) {
    const double day = ERFA_DJM0 + (double)header->mjd_day, ut = header->mjd_s / ERFA_DAYSEC;
    double to_earth[3][3], lon, lat, height_m, directions[2][3], *parts[] = {settings->north, settings->east};
    eraC2t00b(day, ut, day, ut, 0, 0, to_earth);
    eraGc2gd(ERFA_WGS84, (double *)site_m, &lon, &lat, &height_m);
    eraS2c(header->ra_deg * ERFA_DD2R, (header->dec_deg + 90) * ERFA_DD2R, directions[0]);
    eraS2c((header->ra_deg + 90) * ERFA_DD2R, 0, directions[1]);
    for (int k = 0; k < 2; k++) {
        double v[3];
        eraRxp(to_earth, directions[k], v);
        parts[k][0] = sin(lat) * v[2];
        parts[k][1] = cos(lat) * (v[0] * cos(lon) + v[1] * sin(lon));
        parts[k][2] = cos(lat) * (v[1] * cos(lon) - v[0] * sin(lon));
    }
}

ws_stream *ws_stream_calibrate(ws_stream *input, const ws_calibration *calibration, ws_error *err) {
    const ws_diode *diode = calibration->diode;
    ws_stream *stream = derive(input, diode ? diode->count_on : 0, err);
    if (!stream) return NULL;
    mueller_settings *settings = stream->settings;
    for (int c = 0; c < stream->header.nchan; c++) {
        matrix m = {{1}, {0, 1}, {0, 0, 1}, {0, 0, 0, 1}};
        if (diode) solve_channel(m, diode, &stream->header.pol, c);
        set_matrix(stream, c, m, calibration->angle_deg * ERFA_DD2R);
    }
    for (int64_t i = 0; diode && i < diode->count_on; i++)
        settings->on_s[i] = diode->on_s[i];
    if (calibration->site_m) aim(settings, &stream->header, calibration->site_m);
    settings->keeps_intensity = !diode;
    stream->header.pol = (ws_polarisation){.stokes = true, .celestial = calibration->celestial};
    return stream;
}

ws_stream *ws_stream_derotate(ws_stream *input, double rm_rad_m2, double ref_mhz, ws_error *err) {
    ws_stream *stream = derive(input, 0, err);
    if (!stream) return NULL;
    ((mueller_settings *)stream->settings)->keeps_intensity = true;
    for (int c = 0; c < stream->header.nchan; c++)
        set_matrix(stream, c, (matrix){{1}, {0, 1}, {0, 0, 1}, {0, 0, 0, 1}},
                   rm_rad_m2 * (ws_lambda2_m2(ref_mhz) - ws_lambda2_m2(stream->header.freqs_mhz[c])));
    return stream;
}
