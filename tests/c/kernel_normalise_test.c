/* The kernels that normalise spectra: sum_bands, transpose and cut_out. */
#include "common/statistics.h"
#include "conformance_spectra.h"

/* The least and most that a fixed-point sum can be. They differ only where a float's error decides how a
 * sample rounds. */
typedef struct {
    double low, high;
} bounds;

static double fixed_point(double sigmas) {
    return rint(WS_FIXED_ONE * (fabs(sigmas) < WS_FIXED_LIMIT ? sigmas : copysign(WS_FIXED_LIMIT, sigmas)));
}

static void add_sample(bounds *sum, const spectra *data, const ws_scaling *scaling, int t, int c) {
    const int nchan = data->window.raw.format.nchan, count = data->window.count;
    if (t >= count || !scaling->alive[(t >> data->window.cell_shift) * nchan + c]) return;
    const ws_channel *channel = scaling->channels + c;
    const double sigmas =
        (data->values[t * nchan + c] - channel->mean - channel->slope * (t - count / 2.0)) * channel->gain -
        level_of(scaling, t, c) - scaling->common[t];
    const double error = 8 * 0x1p-24 * (data->span * channel->gain + 1);
    const double over_dropout = sigmas + scaling->common[t] - WS_DROPOUT_SIGMA;
    if (!isfinite(sigmas) || over_dropout < -error) return;
    sum->low += fixed_point(sigmas - error);
    sum->high += over_dropout < error ? 0 : fixed_point(sigmas + error);
}

static void check_bands(int format, int nchan, int count, int cell_shift) {
    const spectra data = random_spectra("sum_bands", format, nchan, count, cell_shift);
    ws_scaling scaling = random_scaling(&data);
    const ws_mesh mesh = scaling.mesh;
    const int bin = 1 << (mesh.run_shift - 4), stride = (((count - 1) >> mesh.run_shift) + 1) * WS_RUN_BINS;
    const double unit = 1 << ws_band_sum_shift(mesh);
    int16_t *sums = NULL;
    FOR_EACH_BACK_END {
        const ws_bands_job job = {window_on_device(&data), scaling_on_device(&data, &scaling),
                                  to_device(NULL, sizeof *sums * stride * mesh.nbands), stride};
        run_kernel(sum_bands, &job);
        same_bits(&sums, job.sums, mesh.nbands, stride);
    }
    for (int band = 0; band < mesh.nbands; band++)
        for (int i = 0; i < stride; i++) {
            bounds sum = {0, 0};
            for (int t = i * bin; t < (i + 1) * bin; t++)
                for (int c = band << mesh.band_shift; c < WS_MIN((band + 1) << mesh.band_shift, nchan); c++)
                    add_sample(&sum, &data, &scaling, t, c);
            const double low = WS_CLAMP(sum.low / unit, -INT16_MAX, INT16_MAX),
                         high = WS_CLAMP(sum.high / unit, -INT16_MAX, INT16_MAX);
            expect_near(sums[band * stride + i], (low + high) / 2, (high - low + 1) / 2, "sums[%d][%d]", band,
                        i);
        }
}

static void check_bands_layout(int format, int nchan) {
    check_bands(format, nchan, 333, 4 + (format + nchan) % 3);
}

static void sums_bands_in_every_format(void **state) {
    for_each_layout(check_bands_layout);
    check_bands(PLAIN_BYTES, 4096, 64, 4);
    check_bands(PLAIN_BYTES, 2500, 17, 4);
    check_bands(PLAIN_BYTES, 40001, 40, 6);
    check_bands(PLAIN_BYTES, 33, 1, 8);
    check_bands(PLAIN_BYTES, 128, 4096, 6);
    end_test();
}

/* Puts each bin in `expected`, having checked it. */
static void check_bins(const spectra *data, const ws_transpose_job *job, int level, int c,
                       uint8_t *expected) {
    const ws_ring ring = job->rings[level][c];
    const double gain = WS_BYTE_SIGMA / (WS_FIXED_ONE * sqrt(1 << level));
    for (int i = 0; i < job->count; i += 1 << level) {
        bounds sum = {0, 0};
        for (int t = job->first + i; t < job->first + i + (1 << level); t++)
            add_sample(&sum, data, &job->scaling, t, c);
        const double low = saturated(rint(WS_BYTE_ZERO + sum.low * gain - 1e-4)),
                     high = saturated(rint(WS_BYTE_ZERO + sum.high * gain + 1e-4));
        const int64_t bin = (job->time + i) >> level;
        const int got = job->arena[ring_index(ring, bin)];
        expect_near(got, (low + high) / 2, (high - low) / 2, "level %d, channel %d, bin %d", level, c,
                    i >> level);
        set_bin(expected, ring, bin, got);
    }
}

/* Bit l of `levels` asks for level l. Rings lie level by level, and channel by channel within that. */
static void check_transpose(const spectra *data, int first, int count, int64_t time, unsigned levels) {
    const int nchan = data->window.raw.format.nchan;
    ws_transpose_job host = {data->window, random_scaling(data), first, count, time, .arena = NULL};
    size_t bytes = 0;
    for (; levels >> host.nlevels; host.nlevels++) {
        if (!(levels >> host.nlevels & 1)) continue;
        ws_ring *rings = host_array(nchan, sizeof *rings);
        for (int c = 0; c < nchan; c++)
            rings[c] = add_ring(&bytes, ((count >> host.nlevels) + WS_TILE - 1) / WS_TILE + c % 3);
        host.rings[host.nlevels] = rings;
    }
    uint8_t *expected = memset(host_array(bytes, 1), UNWRITTEN, bytes);
    FOR_EACH_BACK_END {
        ws_transpose_job job = host;
        job.window = window_on_device(data);
        job.scaling = scaling_on_device(data, &host.scaling);
        job.arena = to_device(NULL, bytes);
        for (int level = 0; level < job.nlevels; level++)
            if (job.rings[level]) job.rings[level] = to_device(job.rings[level], nchan * sizeof(ws_ring));
        run_kernel(transpose, &job);
        uint8_t *arena = from_device(job.arena, bytes);
        if (!host.arena) host.arena = arena;
        for (int level = 0; level < job.nlevels; level++)
            for (int c = 0; job.rings[level] && c < nchan; c++) {
                char name[32];
                if (arena == host.arena) check_bins(data, &host, level, c, expected);
                snprintf(name, sizeof name, "level %d, channel", level);
                expect_ring(arena, expected, host.rings[level][c], name, c);
            }
    }
}

static void check_transpose_layout(int format, int nchan) {
    const spectra data = random_spectra("transpose", format, nchan, format % 3 ? 1100 : 901, 5);
    check_transpose(&data, 16 * below(4), WS_TILE, (int64_t)WS_TILE * below(6), 0x3);
}

static void transposes_every_format(void **state) {
    for_each_layout(check_transpose_layout);
    end_test();
}

static void transposes_to_every_level(void **state) {
    static const struct {
        int format, nchan, spectra, cell_shift, first, count;
        int64_t time;
        unsigned levels;
    } cases[] = {
        {PLAIN_BYTES, 33, 4096, 6, 0, 4096, 0, 0x7ff},
        {PLAIN_BYTES, 132, 2048, 5, 1024, 1024, (1LL << 32) - 1024, 0x7ff},
        {PLAIN_BYTES, 64, 16384, 8, 0, 16384, 5LL << 32, 0x425},
        {PLAIN_BYTES, 7, 5003, 7, 48, 8192, 3LL << 38, 0x3001},
        {PLAIN_BYTES, 16, 1024, 4, 2048, 1024, 2048, 0x41},
        {PLAIN_FLOATS + 6, 7, 3001, 10, 1008, 2048, (1LL << 33) + 2048, 0x7f0},
        {8 * 1 + 1, 260, 1024, 4, 0, 1024, 7168, 0x20},
    };
    for (int i = 0; i < COUNT(cases); i++) {
        const spectra data = random_spectra("transpose to many levels", cases[i].format, cases[i].nchan,
                                            cases[i].spectra, cases[i].cell_shift);
        check_transpose(&data, cases[i].first, cases[i].count, cases[i].time, cases[i].levels);
    }
    end_test();
}

/* The job's two windows hold the same spectra; the second looks back over the first, and ends early. */
static void expect_cut(const spectra *data, const ws_scaling *scaling, const ws_cut_job *job,
                       const ws_cut *cut, const double *delays) {
    const int nchan = data->window.raw.format.nchan, cells = job->nsub * cut->nbins;
    const int64_t *sums = from_device(cut->sums, cells * sizeof *sums);
    const int32_t *counts = from_device(cut->counts, cells * sizeof *counts);
    double *expected = host_array(cells, sizeof *expected), *errors = host_array(cells, sizeof *errors);
    int *present = host_array(cells, sizeof *present);
    for (int64_t time = job->origins[0]; time < job->origins[1] + data->window.count; time++)
        for (int sub = 0; sub < job->nsub; sub++)
            for (int c = sub * nchan / job->nsub; c < (sub + 1) * nchan / job->nsub; c++) {
                const int t = (int)(time - job->origins[time / job->window_length - job->first_window]);
                const double bin =
                    floor(ldexp((double)time + 0.5 - cut->start - cut->dm * delays[c], 1 - cut->bin_shift));
                const ws_channel *fit = scaling->channels + c;
                const double level = fit->mean + fit->slope * (t - data->window.count / 2.0);
                const double sigmas = (data->values[t * nchan + c] - level) * fit->gain -
                                      level_of(scaling, t, c) - scaling->common[t];
                if (bin < 0 || bin >= cut->nbins || !isfinite(sigmas) ||
                    sigmas + scaling->common[t] < WS_DROPOUT_SIGMA ||
                    !scaling->alive[(t >> data->window.cell_shift) * nchan + c])
                    continue;
                const int cell = sub * cut->nbins + (int)bin;
                expected[cell] += WS_FIXED_ONE * fmin(fmax(sigmas, -WS_CUT_LIMIT), WS_CUT_LIMIT);
                errors[cell] += 0.5 + WS_FIXED_ONE * 8 * 0x1p-24 * (data->span * fit->gain + 1);
                present[cell]++;
            }
    for (int cell = 0; cell < cells; cell++) {
        expect_near(counts[cell], present[cell], 0, "counts[%d]", cell);
        expect_near((double)sums[cell], expected[cell], errors[cell], "sums[%d]", cell);
    }
}

static void check_cut(int format, int nchan) {
    enum { LENGTH = 256, LOOKS_BACK = 96, CUTS = 2 };
    const int64_t first_window = (1LL << 30) + format;
    const spectra data = random_spectra("cut_out", format, nchan, 333, 4 + format % 2);
    const ws_scaling scaling = random_scaling(&data);
    double *delays = host_array(nchan, sizeof *delays);
    for (int c = 0; c < nchan; c++)
        delays[c] = pow((format % 2 ? c : nchan - 1 - c) / (double)nchan, 2);
    ws_cut_job job = {.origins = {first_window * LENGTH, (first_window + 1) * LENGTH - LOOKS_BACK},
                      .first_window = first_window,
                      .nwindows = 2,
                      .window_length = LENGTH,
                      .ncuts = CUTS,
                      .nsub = nchan < 64 ? nchan : 64};
    ws_cut cuts[CUTS];
    for (int i = 0; i < CUTS; i++)
        cuts[i] = (ws_cut){400 * uniform(), (double)first_window * LENGTH - 40 + 200 * uniform(), below(6),
                           .nbins = 2 + below(150)};
    FOR_EACH_BACK_END {
        if (!suite.current->device->backend->search->cut_out) continue;
        job.windows[0] = job.windows[1] =
            (ws_plane){window_on_device(&data), scaling_on_device(&data, &scaling)};
        job.delays = to_device(delays, nchan * sizeof *delays);
        for (ws_cut *cut = cuts; cut < cuts + CUTS; cut++) {
            const size_t cells = (size_t)job.nsub * cut->nbins;
            const int64_t *zeros = host_array(cells, sizeof *zeros);
            cut->sums = to_device(zeros, cells * sizeof *cut->sums);
            cut->counts = to_device(zeros, cells * sizeof *cut->counts);
        }
        job.cuts = to_device(cuts, sizeof cuts);
        run_kernel(cut_out, &job);
        for (int i = 0; i < CUTS; i++)
            expect_cut(&data, &scaling, &job, cuts + i, delays);
    }
}

static void cuts_out_of_every_format(void **state) {
    if (!suite.back_ends[suite.count - 1].device->backend->search->cut_out)
        skip_because("only a GPU has this kernel");
    for_each_layout(check_cut);
    end_test();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sums_bands_in_every_format), cmocka_unit_test(transposes_every_format),
        cmocka_unit_test(transposes_to_every_level),  cmocka_unit_test(cuts_out_of_every_format),
        cmocka_unit_test(the_gpu_took_part),
    };
    return cmocka_run_group_tests(tests, open_back_ends, close_back_ends);
}
