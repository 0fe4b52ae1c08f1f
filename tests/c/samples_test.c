#include "support.h"

#include <math.h>
#include <string.h>

#include "core/samples.h"

enum { NCHAN = 2501, PRODUCTS = 3, TIMES = 3, MAX_BYTES = TIMES * PRODUCTS * NCHAN * 4 };

/* One sample, a bit at a time. */
static float stored_value(const ws_sample_format *format, const uint8_t *product, int channel) {
    uint32_t code = 0;
    for (int i = 0; i < format->nbits; i++) {
        int at = channel * format->nbits + i;
        uint32_t bit = product[at / 8] >> (format->high_first ? 7 - at % 8 : at % 8) & 1;
        code |= bit << (format->high_first ? format->nbits - 1 - i : i);
    }
    float real;
    memcpy(&real, &code, sizeof real);
    if (format->kind == WS_SAMPLE_FLOAT) return real;
    float levels = ldexpf(1, format->nbits);
    return (float)code - (format->kind == WS_SAMPLE_SIGNED && (float)code >= levels / 2 ? levels : 0);
}

static float total_intensity(const ws_raw *raw, int time, int channel, float absent) {
    const ws_sample_format *format = &raw->format;
    int row = raw->row[time];
    if (row == WS_ROW_ABSENT) return absent;
    float sum = format->scaled ? raw->offset[row * NCHAN + channel] : 0;
    if (isnan(sum)) return absent;
    for (int p = 0; p < format->nproducts; p++) {
        const uint8_t *product = raw->bytes + (size_t)(time * format->nproducts + p) * format->product_bytes;
        float scale = format->scaled ? raw->scale[(row * format->nproducts + p) * NCHAN + channel] : 1;
        sum += stored_value(format, product, channel) * scale;
    }
    return sum;
}

static void check_random_range(const ws_raw *raw) {
    float decoded[NCHAN + 1];
    int first = (int)(random() % 20), count = NCHAN - first - (int)(random() % 20);
    for (int time = 0; time < TIMES; time++) {
        decoded[count] = 42;
        ws_raw_decode(raw, time, first, count, -7, decoded);
        assert_true(decoded[count] == 42);
        for (int c = 0; c < count; c++) {
            float expected = total_intensity(raw, time, first + c, -7);
            assert_true(decoded[c] == expected || (isnan(decoded[c]) && isnan(expected)));
        }
    }
}

static void decodes_every_format(void **state) {
    static uint8_t bytes[MAX_BYTES];
    static float scale[2 * PRODUCTS * NCHAN], offset[2 * NCHAN];
    srandom(1);
    for (int i = 0; i < MAX_BYTES; i++)
        bytes[i] = (uint8_t)random();
    for (int i = 0; i < 2 * PRODUCTS * NCHAN; i++)
        scale[i] = (float)(random() % 1000) / 7;
    for (int i = 0; i < 2 * NCHAN; i++)
        offset[i] = random() % 10 ? (float)(random() % 1000) / 3 : NAN;
    for (int nbits = 1; nbits <= 32; nbits *= 2)
        for (int variant = 0; variant < 8 * PRODUCTS; variant++) {
            ws_sample_kind integer = variant & 1 ? WS_SAMPLE_SIGNED : WS_SAMPLE_UNSIGNED;
            ws_sample_format format = {.nchan = NCHAN,
                                       .nproducts = 1 + variant / 8,
                                       .product_bytes = (NCHAN * nbits + 7) / 8,
                                       .nbits = nbits,
                                       .kind = nbits == 32 ? WS_SAMPLE_FLOAT : integer,
                                       .high_first = variant & 2,
                                       .scaled = variant & 4};
            check_random_range(&(ws_raw){format, bytes, (int32_t[]){1, WS_ROW_ABSENT, 0}, scale, offset});
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(decodes_every_format)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
