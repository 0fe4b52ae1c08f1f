/* Blocks of voltages: any range, on any number of threads, with gaps and overhangs flagged. */
#include "support.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/unpack.h"
#include "formats/source.h"

enum { PAYLOAD = 1000, SAMPLES = 4 * PAYLOAD, SLOTS = 600, PER_SECOND = 500, NSAMP = SLOTS * SAMPLES };

static uint8_t byte_at(int thread, int64_t index) {
    return (uint8_t)((uint64_t)(2 * index + thread) * 0x9e3779b97f4a7c15u >> 56);
}

static bool lost(int thread, int64_t slot) {
    return thread == 1 && slot >= 300 && slot < 303;
}

/* Two threads of real 2-bit VDIF. */
static ws_source *open_file(void) {
    char path[4096];
    snprintf(path, sizeof path, "%s/voltages-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    FILE *out = fdopen(mkstemp(path), "w");
    assert_non_null(out);
    for (uint32_t slot = 0; slot < SLOTS; slot++)
        for (int thread = 0; thread < 2; thread++) {
            if (lost(thread, slot)) continue;
            uint32_t words[8] = {slot / PER_SECOND, 40 << 24 | slot % PER_SECOND, (32 + PAYLOAD) / 8,
                                 1 << 26 | thread << 16};
            fwrite(words, sizeof words, 1, out);
            for (int i = 0; i < PAYLOAD; i++)
                fputc(byte_at(thread, (int64_t)slot * PAYLOAD + i), out);
        }
    assert_int_equal(fclose(out), 0);
    ws_error err;
    ws_open_options options = {.npol = 2, .fch1_mhz = 1400, .sideband = "upper"};
    ws_source *source = ws_source_open((const char *[]){path}, 1, &options, &(ws_run){.threads = 1}, &err);
    unlink(path);
    if (!source) fail_msg("%s", err.message);
    return source;
}

static void check_range(const ws_source *source, int64_t first, int64_t count) {
    size_t size = ws_voltage_block_bytes(ws_source_voltage_format(source), count);
    uint8_t *bytes = malloc(size);
    for (size_t i = 0; i < size; i++)
        bytes[i] = 0xa5;
    ws_voltages block;
    ws_error err;
    assert_true(ws_source_read_voltages(source, first, count, bytes, &block, &err));
    bool any_absent = false;
    for (int p = 0; p < 2; p++)
        for (int64_t t = 0, at = first; t < count; t++, at++) {
            static const float levels[] = {-3.316505f, -1, 1, 3.316505f};
            bool absent = at < 0 || at >= NSAMP || lost(p, at / SAMPLES);
            float wanted = absent ? 0 : levels[byte_at(p, at / 4) >> 2 * (at % 4) & 3];
            ws_signal signal = ws_source_signals(source)[p];
            if (ws_voltage_absent(&block, bytes, signal.lane, t) != absent ||
                ws_unpack(&block, bytes, signal, t).re != wanted)
                fail_msg("sample %lld of polarisation %d, read from %lld", (long long)at, p,
                         (long long)first);
            any_absent |= absent;
        }
    assert_int_equal(block.any_absent, any_absent);
    assert_int_equal(ws_source_lacks_voltages(source, 0, first, count), any_absent);
    free(bytes);
}

static void any_range_is_read_and_flagged(void **state) {
    ws_source *source = open_file();
    assert_int_equal(ws_source_header(source)->nsamp, NSAMP);
    check_range(source, -1003, NSAMP + 2000);
    check_range(source, 5, (int64_t)300 * SAMPLES - 5);
    const int64_t edges[] = {0, (int64_t)300 * SAMPLES, (int64_t)303 * SAMPLES, (int64_t)PER_SECOND * SAMPLES,
                             NSAMP};
    for (size_t i = 0; i < sizeof edges / sizeof edges[0]; i++)
        for (int shift = -18; shift <= 9; shift++)
            for (int count = 1; count <= 18; count++)
                check_range(source, edges[i] + shift, count);
    ws_source_close(source);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_range_is_read_and_flagged)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
