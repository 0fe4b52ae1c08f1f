/* The kernels that dedisperse: sum_rows and direct_sum. */
#include "conformance.h"

enum { SOURCES = 12, ROWS = 77 };

/* Ring 0 is all 0 and ring 1 all 255; the others are noise, faint or over the whole range. */
static void fill_sources(uint8_t *arena, const ws_ring *sources) {
    for (int s = 0; s < SOURCES; s++)
        for (uint32_t bin = 0; bin < sources[s].length; bin++)
            set_bin(arena, sources[s], bin,
                    s < 2   ? 255 * s
                    : s < 4 ? below(256)
                            : WS_BYTE_ZERO - 10 + below(21));
}

/* Rows 0 and 1 saturate, every third row is short, and each term meets every alignment. */
static void link_row(ws_link *links, int row, int radix, const ws_ring *sources) {
    const int terms = row % 3 == 2 ? 1 + below(radix - 1) : radix;
    for (int i = 0; i < terms; i++) {
        const ws_ring ring = sources[row < 2 ? row : 2 + below(SOURCES - 2)];
        const int sixteens = (int)ring.length / 16,
                  edges[] = {0, sixteens - 1, below(sixteens), below(sixteens)};
        links[i] = (ws_link){ring, 16 * edges[below(COUNT(edges))] + (row + 5 * i) % 16};
    }
}

static void sum_row_slowly(const ws_sum_job *job, int row) {
    const ws_link *links = job->links + (size_t)row * job->radix;
    for (int64_t bin = job->first_tile * WS_TILE; bin < (job->first_tile + job->ntiles) * WS_TILE; bin++) {
        double sum = 0;
        for (int i = 0; i < job->radix && links[i].ring.length; i++)
            sum += job->arena[ring_index(links[i].ring, bin - links[i].lag)] - WS_BYTE_ZERO;
        set_bin(job->arena, job->rings[row], bin,
                (int)saturated(WS_BYTE_ZERO + floor(sum * job->gain / 32768 + 0.5)));
    }
}

static void check_rows(int radix, int nrows, int gain, int64_t first_tile, int ntiles) {
    begin_case("sum_rows of %d rows, radix %d, gain %d, %d tiles from %lld", nrows, radix, gain, ntiles,
               (long long)first_tile);
    ws_ring sources[SOURCES], rings[ROWS];
    const size_t link_bytes = sizeof(ws_link) * nrows * radix;
    ws_link *links = host_array(link_bytes, 1);
    size_t bytes = 0;
    for (int row = 0; row < nrows; row++)
        rings[row] = add_ring(&bytes, ntiles + row % 3);
    for (int s = 0; s < SOURCES; s++)
        sources[s] = add_ring(&bytes, 1 + s % 5);
    for (int row = 0; row < nrows; row++)
        link_row(links + (size_t)row * radix, row, radix, sources);
    uint8_t *before = memset(host_array(bytes, 1), UNWRITTEN, bytes);
    fill_sources(before, sources);
    const ws_sum_job host = {
        memcpy(host_array(bytes, 1), before, bytes), rings, links, nrows, radix, gain, first_tile, ntiles};
    for (int row = 0; row < nrows; row++)
        sum_row_slowly(&host, row);
    FOR_EACH_BACK_END {
        ws_sum_job job = host;
        job.arena = to_device(before, bytes);
        job.rings = to_device(rings, nrows * sizeof *rings);
        job.links = to_device(links, link_bytes);
        run_in_parts(sum_rows, &job);
        const uint8_t *arena = from_device(job.arena, bytes);
        for (int row = 0; row < nrows; row++)
            expect_ring(arena, host.arena, rings[row], "row", row);
        for (int s = 0; s < SOURCES; s++)
            expect_ring(arena, host.arena, sources[s], "source", s);
    }
}

static void sums_rows_at_every_radix(void **state) {
    static const int64_t first_tiles[] = {0, 5, (1 << 22) - 1, (1LL << 30) + 7};
    for (int radix = 2; radix <= WS_MAX_RADIX; radix++)
        check_rows(radix, radix % 5 ? 35 : ROWS, (int)(31600 / sqrt(radix)) | 1, first_tiles[radix % 4],
                   1 + radix % 3);
    check_rows(4, 1, 16384, 3, 1);
    check_rows(4, 16, 16384, 3, 17);
    check_rows(WS_MAX_RADIX, 16, 32767, 0, 2);
    end_test();
}

/* The order of addition is part of the contract, so sums of floats are exact. */
static void sum_directly_slowly(const ws_direct_job *job) {
    for (int t = 0; t < job->nsums; t++)
        for (int dm = 0; dm < job->ndms; dm++)
            for (int place = 0; place < job->nchan; place++) {
                const int64_t from = t + job->first + job->delays[dm * job->nchan + place];
                if (from < 0 || from >= job->count) continue;
                const float x = job->spectra[from * job->nchan + job->order[place]];
                if (!isnan(x)) job->sums[t * job->ndms + dm] += x;
            }
}

static float *random_floats(int count, double share_of_nans) {
    float *x = host_array(count, sizeof *x);
    for (int i = 0; i < count; i++)
        x[i] = uniform() < share_of_nans ? NAN : (float)gaussian();
    return x;
}

static void check_direct(int nchan, int ndms, int64_t first, int nsums) {
    enum { SPECTRA = 101 };
    begin_case("direct_sum of %d channels, %d DMs, %d times from %lld", nchan, ndms, nsums, (long long)first);
    const size_t sum_bytes = sizeof(float) * nsums * ndms;
    int32_t *order = host_array(nchan, sizeof *order),
            *delays = host_array((size_t)ndms * nchan, sizeof *delays);
    for (int place = 0; place < nchan; place++) {
        const int other = below(place + 1);
        order[place] = order[other];
        order[other] = place;
        for (int dm = 0; dm < ndms; dm++)
            delays[dm * nchan + place] = (int32_t)(25 * dm * pow((place + 1.0) / nchan, 2)) - dm;
    }
    const float *spectra = random_floats(SPECTRA * nchan, 0.05), *before = random_floats(nsums * ndms, 0);
    const ws_direct_job host = {
        spectra, SPECTRA, nchan, order, delays, ndms, memcpy(host_array(sum_bytes, 1), before, sum_bytes),
        first,   nsums};
    sum_directly_slowly(&host);
    FOR_EACH_BACK_END {
        ws_direct_job job = host;
        job.spectra = to_device(spectra, sizeof *spectra * SPECTRA * nchan);
        job.order = to_device(order, sizeof *order * nchan);
        job.delays = to_device(delays, sizeof *delays * ndms * nchan);
        job.sums = to_device(before, sum_bytes);
        run_kernel(direct_sum, &job);
        const float *sums = from_device(job.sums, sum_bytes);
        for (int i = 0; i < nsums * ndms; i++)
            expect_near(sums[i], host.sums[i], 0, "sums[%d][%d]", i / ndms, i % ndms);
    }
}

static void sums_directly_before_within_and_after_the_spectra(void **state) {
    static const int channels[] = {1, 7, 33, 336, 1000};
    for (int i = 0; i < COUNT(channels); i++) {
        check_direct(channels[i], 9, -230, 371);
        check_direct(channels[i], 1, 0, 101);
        check_direct(channels[i], 35, 50, 1);
    }
    check_direct(7, 3, -(1LL << 32), 40);
    check_direct(7, 3, 1LL << 32, 40);
    end_test();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sums_rows_at_every_radix),
        cmocka_unit_test(sums_directly_before_within_and_after_the_spectra),
        cmocka_unit_test(the_gpu_took_part),
    };
    return cmocka_run_group_tests(tests, open_back_ends, close_back_ends);
}
