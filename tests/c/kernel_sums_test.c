/* The kernels that dedisperse: sum_rows, and for exact sums turn and add_shifted. */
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

static float *random_floats(int count, double share_of_nans) {
    float *x = host_array(count, sizeof *x);
    for (int i = 0; i < count; i++)
        x[i] = uniform() < share_of_nans ? NAN : (float)gaussian();
    return x;
}

static void turns_rows_into_columns(void **state) {
    static const int sizes[][3] = {{1, 1, 1}, {300, 1, 300}, {1, 500, 1}, {70, 33, 100}, {16, 64, 16}};
    for (int i = 0; i < COUNT(sizes); i++) {
        const int nrows = sizes[i][0], columns = sizes[i][1], width = sizes[i][2];
        begin_case("turn of %d x %d, to a width of %d", nrows, columns, width);
        const float *in = random_floats(nrows * (columns + 3), 0.05);
        FOR_EACH_BACK_END {
            const ws_turn_job job = {
                to_device(in, sizeof *in * nrows * (columns + 3)),   columns + 3, nrows, columns, width,
                to_device(NULL, sizeof *in * columns * (width + 1)), width + 1};
            run_kernel(turn, &job);
            const float *out = from_device(job.out, sizeof *in * columns * (width + 1));
            for (int c = 0; c < columns; c++)
                for (int r = 0; r < width; r++) {
                    const float x = r < nrows ? in[r * (columns + 3) + c] : 0;
                    expect_near(out[c * (width + 1) + r], isnan(x) ? 0 : x, 0, "out[%d][%d]", c, r);
                }
        }
    }
    end_test();
}

/* The order of addition is part of the contract, so sums of floats are exact. */
static void check_shifted(int nterms, int nrows, int64_t first, bool onto) {
    enum { TILE = WS_SERIES_TILE, LENGTH = 300, STRIDE = LENGTH + TILE, TILES = 3, INPUTS = 9 };
    begin_case("add_shifted of %d terms in %d rows, from %lld", nterms, nrows, (long long)first);
    const int nin = TILE + INPUTS * STRIDE, nout = nrows * TILES * TILE;
    float *in = random_floats(nin, 0), *before = random_floats(nout, 0);
    for (int i = 0; i < nin; i++)
        if (i % STRIDE < TILE) in[i] = 0;
    ws_shifted_row *terms = host_array((size_t)nrows * nterms, sizeof *terms);
    for (int i = 0; i < nrows * nterms; i++)
        terms[i] =
            (ws_shifted_row){below(INPUTS), (i % nterms ? terms[i - 1].shift : 0) + below(2 + 1000 / nterms)};
    FOR_EACH_BACK_END {
        const ws_shift_job job = {(const float *)to_device(in, nin * sizeof *in) + TILE,
                                  STRIDE,
                                  LENGTH,
                                  to_device(terms, sizeof *terms * nrows * nterms),
                                  nrows,
                                  nterms,
                                  first,
                                  TILES,
                                  onto,
                                  to_device(before, nout * sizeof *in),
                                  (int64_t)TILES * TILE};
        run_kernel(add_shifted, &job);
        const float *out = from_device(job.out, nout * sizeof *in);
        for (int i = 0; i < nout; i++) {
            const ws_shifted_row *term = terms + (ptrdiff_t)(i / (TILES * TILE)) * nterms;
            float sum = onto ? before[i] : 0;
            for (int k = 0; k < nterms; k++) {
                const int64_t t = first + i % (TILES * TILE) + term[k].shift;
                if (t >= 0 && t < LENGTH) sum += in[TILE + term[k].row * STRIDE + t];
            }
            expect_near(out[i], sum, 0, "out[%d][%d]", i / (TILES * TILE), i % (TILES * TILE));
        }
    }
}

static void adds_shifted_rows_before_within_and_after_them(void **state) {
    static const int terms[] = {1, 7, 16, 256};
    for (int i = 0; i < COUNT(terms); i++) {
        check_shifted(terms[i], 9, -700, true);
        check_shifted(terms[i], 1, 0, false);
        check_shifted(terms[i], 35, -101, i % 2);
    }
    check_shifted(7, 3, -(1LL << 32), true);
    check_shifted(7, 3, 1LL << 32, false);
    end_test();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sums_rows_at_every_radix),
        cmocka_unit_test(turns_rows_into_columns),
        cmocka_unit_test(adds_shifted_rows_before_within_and_after_them),
        cmocka_unit_test(the_gpu_took_part),
    };
    return cmocka_run_group_tests(tests, open_back_ends, close_back_ends);
}
