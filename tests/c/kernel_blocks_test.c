/* The kernels that any stage may use: decode, average and mueller. */
#include "conformance_spectra.h"

#define run_block_kernel(kernel, job)                                                                        \
    suite.current->device->backend->blocks->kernel(suite.current->device, WS_QUEUE_MAIN, job)

enum { ABSENT = -777 };

static void expect_decoded(const spectra *data, const ws_decode_job *job, const float *out) {
    const int nchan = data->window.raw.format.nchan;
    for (int t = job->first; t < job->first + job->count; t++)
        for (int c = job->first_channel; c < job->first_channel + job->nchan; c++) {
            double x = data->values[t * nchan + c], error = 8 * 0x1p-24 * data->span;
            if (job->scaling.channels) {
                const ws_channel *fit = job->scaling.channels + c;
                const float common = job->scaling.common[t];
                x = (x - fit->mean - fit->slope * (t - data->window.count / 2.0)) * fit->gain;
                const double level = level_of(&job->scaling, t, c);
                x -= job->polarised ? 0 : level;
                error = error * fit->gain + 1e-6;
                if (fabs(x - WS_DROPOUT_SIGMA) < error) continue;
                const bool alive =
                    job->scaling.alive[(t >> data->window.cell_shift) * nchan + c] && !isnan(common + level);
                x = !alive ? NAN : job->polarised ? x : x < WS_DROPOUT_SIGMA ? NAN : x - common;
            }
            if (!isfinite(x) || (job->masked && job->masked[c])) x = ABSENT;
            expect_near(out[(t - job->first) * job->stride + c - job->first_channel], x, error, "out[%d][%d]",
                        t, c);
        }
}

static void check_decode(int format, int nchan) {
    for (int weighted = 0; weighted < 2; weighted++) {
        const spectra data = random_spectra("decode", format, nchan, 333, 4 + format % 3);
        uint8_t *masked = host_array(nchan, 1);
        for (int c = 0; c < nchan; c++)
            masked[c] = !below(5);
        ws_decode_job host = {.masked = format % 5 ? masked : NULL,
                              .first = below(40),
                              .count = 290,
                              .first_channel = below((nchan + 1) / 2),
                              .polarised = !below(3),
                              .absent = ABSENT};
        host.nchan = nchan - host.first_channel, host.stride = nchan + 2;
        if (weighted) host.scaling = random_scaling(&data);
        float *out = NULL;
        FOR_EACH_BACK_END {
            ws_decode_job job = host;
            job.window = window_on_device(&data);
            if (weighted) job.scaling = scaling_on_device(&data, &host.scaling);
            if (job.masked) job.masked = to_device(masked, nchan);
            job.out = to_device(NULL, job.count * job.stride * sizeof *out);
            run_block_kernel(decode, &job);
            same_bits(&out, job.out, job.count, job.stride);
        }
        expect_decoded(&data, &host, out);
    }
}

static void decodes_every_layout_with_and_without_weights(void **state) {
    for_each_layout(check_decode);
    end_test();
}

static void keeps_a_files_own_bad_values_apart_from_its_gaps(void **state) {
    const spectra data = random_spectra("decode", PLAIN_FLOATS, 33, 333, 4);
    FOR_EACH_BACK_END {
        const ws_decode_job job = {window_on_device(&data),
                                   .count = 333,
                                   .nchan = 33,
                                   .verbatim = true,
                                   .absent = ABSENT,
                                   .out = to_device(NULL, sizeof(float) * 333 * 33),
                                   .stride = 33};
        run_block_kernel(decode, &job);
        const float *out = from_device(job.out, sizeof(float) * 333 * 33);
        for (int i = 0; i < 333 * 33; i++) {
            const double x = data.window.raw.row[i / 33] == WS_ROW_ABSENT ? ABSENT : data.values[i];
            if (!(out[i] == x || (isnan(x) && isnan(out[i])))) fault("out[%d] is %g, not %g", i, out[i], x);
        }
    }
    end_test();
}

/* Whole numbers, whose sums are exact in any order. */
static void check_average(int nchan, int channels, int step, int take, bool delayed, int piece) {
    enum { NSAMP = 400 };
    begin_case("average of %d x %d channels, %d of each %d, in pieces of %d", nchan, channels, take, step,
               piece);
    const int columns = nchan * channels, nbins = NSAMP / step + 3, start = -step - 1,
              least = (take * channels + 1) / 2;
    float *x = host_array((size_t)NSAMP * columns, sizeof *x);
    int64_t *delays = host_array(nchan, sizeof *delays);
    for (int i = 0; i < NSAMP * columns; i++)
        x[i] = below(4) ? (float)below(1000) : NAN;
    for (int c = 0; delayed && c < nchan; c++)
        delays[c] = below(200) - 50;
    FOR_EACH_BACK_END {
        const float *all = to_device(x, sizeof *x * NSAMP * columns);
        ws_running_sum *sums = to_device(NULL, sizeof *sums * 2 * columns);
        ws_average_job job = {.nchan = nchan,
                              .channels = channels,
                              .delays = delayed ? to_device(delays, nchan * sizeof *delays) : NULL,
                              .start = start,
                              .step = step,
                              .take = take,
                              .nbins = nbins,
                              .from = -NSAMP * 2L,
                              .to = NSAMP,
                              .end = NSAMP,
                              .least = least,
                              .means = to_device(NULL, sizeof *x * nbins * nchan),
                              .bin_stride = delayed ? 1 : nchan,
                              .channel_stride = delayed ? nbins : 1};
        for (ptrdiff_t turn = 0; job.first < NSAMP; job.first += piece, turn ^= 1) {
            job.spectra = all + job.first * columns,
            job.count = (int)fmin(piece, (double)(NSAMP - job.first));
            job.before = sums + turn * columns, job.after = sums + (turn ^ 1) * columns;
            run_block_kernel(average, &job);
        }
        const float *means = from_device(job.means, sizeof *x * nbins * nchan);
        for (int bin = 0; bin < nbins; bin++)
            for (int c = 0; c < nchan; c++) {
                const int first = start + (int)delays[c] + bin * step;
                if (first + take <= 0 || first >= NSAMP) continue;
                double sum = 0, count = 0;
                for (int t = first > 0 ? first : 0; t < first + take && t < NSAMP; t++)
                    for (int k = c * channels; k < (c + 1) * channels; k++)
                        if (!isnan(x[t * columns + k])) sum += x[t * columns + k], count++;
                const float got = means[bin * job.bin_stride + c * job.channel_stride];
                if (count >= least ? got != (float)(sum / count) : !isnan(got))
                    fault("bin %d of channel %d is %g, not %g / %g", bin, c, got, sum, count);
            }
    }
}

static void averages_across_pieces(void **state) {
    static const int shapes[][2] = {{1, 1}, {33, 1}, {1100, 1}, {7, 3}, {5, 16}, {3, 45}, {1, 1500}};
    static const int times[][3] = {{1, 1, 64}, {4, 4, 50}, {90, 90, 32}, {10, 3, 7}, {400, 400, 400}};
    for (int s = 0; s < COUNT(shapes); s++)
        for (int t = 0; t < COUNT(times); t++)
            for (int delayed = 0; delayed <= (shapes[s][1] == 1); delayed++)
                check_average(shapes[s][0], shapes[s][1], times[t][0], times[t][1], delayed, times[t][2]);
    end_test();
}

static float *random_floats(int count) {
    float *values = host_array(count, sizeof *values);
    for (int i = 0; i < count; i++)
        values[i] = below(200) ? (float)below(2001) / 1000 - 1 : NAN;
    return values;
}

static void check_mueller(int nchan, int nproducts) {
    enum { NSAMP = 37 };
    begin_case("mueller of %d channels, to %d products", nchan, nproducts);
    const int cells = NSAMP * nchan, stride = cells + 5, terms = 4 * WS_MUELLER_TERMS * nchan;
    const float *in = random_floats(4 * stride), *matrix = random_floats(terms);
    const ws_mueller_time *times = (const ws_mueller_time *)random_floats(3 * NSAMP);
    float *out = NULL;
    FOR_EACH_BACK_END {
        const ws_mueller_job job = {.in = to_device(in, sizeof *in * 4 * stride),
                                    .out = to_device(NULL, sizeof *out * nproducts * cells),
                                    .in_stride = stride,
                                    .out_stride = cells,
                                    .nproducts = nproducts,
                                    .count = NSAMP,
                                    .nchan = nchan,
                                    .matrix = to_device(matrix, sizeof *matrix * terms),
                                    .times = to_device(times, sizeof *times * NSAMP),
                                    .absent = ABSENT};
        run_block_kernel(mueller, &job);
        same_bits(&out, job.out, nproducts, cells);
    }
    for (int i = 0; i < cells; i++) {
        const ws_mueller_time *now = times + i / nchan;
        double y[4] = {0};
        for (int term = 0; term < 4 * WS_MUELLER_TERMS; term++) {
            const int p = term % WS_MUELLER_TERMS;
            y[term / WS_MUELLER_TERMS] +=
                (double)matrix[term * nchan + i % nchan] * (p < 4 ? in[p * stride + i] : now->diode);
        }
        const double turned[] = {y[0], y[1] * now->cos - y[2] * now->sin, y[1] * now->sin + y[2] * now->cos,
                                 y[3]};
        for (int p = 0; p < nproducts; p++)
            expect_near(out[p * cells + i], isnan(turned[p]) ? ABSENT : turned[p], 1e-5, "out[%d][%d]", p, i);
    }
}

static void transforms_stokes_parameters(void **state) {
    for (int nchan = 1; nchan < 3000; nchan = 7 * nchan + 2) {
        check_mueller(nchan, 1);
        check_mueller(nchan, 4);
    }
    end_test();
}

static void check_gate(int nchan, int count, int cell, bool fills) {
    begin_case("gate of %d x %d, in cells of %d, fills %d", count, nchan, cell, fills);
    const int ncells = (count + cell - 1) / cell, missing = nchan + below(nchan);
    uint32_t *phases = host_array(count, sizeof *phases), *starts = host_array(nchan, sizeof *starts);
    float *x = host_array((size_t)count * nchan, sizeof *x), *out = NULL;
    float *levels = host_array((size_t)ncells * nchan, sizeof *levels);
    for (int i = 0; i < ncells * nchan; i++)
        levels[i] =
            i == missing ? NAN : (float)(1 + i % nchan) + floorf((float)i / (float)nchan) * (float)cell;
    for (int t = 0; t < count; t++)
        phases[t] = (uint32_t)(t * 7 % 256) << 24;
    for (int c = 0; c < nchan; c++)
        starts[c] = (uint32_t)below(256) << 24;
    FOR_EACH_BACK_END {
        const ws_gate_job job = {to_device(x, sizeof *x * count * nchan),
                                 count,
                                 nchan,
                                 to_device(phases, count * sizeof *phases),
                                 to_device(starts, nchan * sizeof *starts),
                                 50u << 24,
                                 fills ? to_device(levels, sizeof *levels * ncells * nchan) : NULL,
                                 cell};
        run_block_kernel(gate, &job);
        same_bits(&out, job.spectra, count, nchan);
    }
    for (int t = 0; t < count; t++)
        for (int c = 0; c < nchan; c++) {
            const float got = out[t * nchan + c];
            const double level = 1 + c + fmin(fmax(t - cell / 2.0, 0), (ncells - 1) * cell);
            if ((t * 7 + 256 - (starts[c] >> 24)) % 256 >= 50)
                expect_near(got, 0, 0, "outside, [%d][%d]", t, c);
            else if (fills)
                expect_near(got, level, c == missing % nchan ? cell : 1e-3, "[%d][%d]", t, c);
            else if (!fills && !isnan(got))
                fault("[%d][%d] is %g", t, c, got);
        }
}

static void gates_each_channel_at_its_own_phase(void **state) {
    for (int fills = 0; fills < 2; fills++) {
        check_gate(33, 333, 64, fills);
        check_gate(300, 1000, 100, fills);
    }
    end_test();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(decodes_every_layout_with_and_without_weights),
        cmocka_unit_test(keeps_a_files_own_bad_values_apart_from_its_gaps),
        cmocka_unit_test(averages_across_pieces),
        cmocka_unit_test(transforms_stokes_parameters),
        cmocka_unit_test(gates_each_channel_at_its_own_phase),
        cmocka_unit_test(the_gpu_took_part),
    };
    return cmocka_run_group_tests(tests, open_back_ends, close_back_ends);
}
