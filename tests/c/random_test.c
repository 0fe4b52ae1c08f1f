/* The random numbers, and the elementary functions under them. */
#include "support.h"

#include "common/random.h"

/* The known answers that Random123 publishes. */
static void philox_gives_the_published_vectors(void **state) {
    static const struct {
        ws_random counter;
        uint64_t key;
        ws_random drawn;
    } vectors[] = {
        {{{0, 0, 0, 0}}, 0, {{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}}},
        {{{~0u, ~0u, ~0u, ~0u}}, UINT64_MAX, {{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}}},
        {{{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}},
         0x299f31d0a4093822,
         {{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}}},
    };
    for (int i = 0; i < 3; i++) {
        const ws_random drawn = ws_philox(vectors[i].counter, vectors[i].key);
        assert_memory_equal(&drawn, &vectors[i].drawn, sizeof drawn);
    }
}

static void elementary_functions_match_libm(void **state) {
    for (int i = -86000; i <= 86000; i++) {
        const float x = (float)i / 1000, positive = expf(x), turns = x / 172;
        assert_true(fabs(ws_exp(x) / exp((double)x) - 1) < 3e-7);
        assert_true(fabs(ws_log(positive) - log((double)positive)) <= 2e-7 * fabsf(x));
        assert_true(fabs(ws_turn(turns).sine - sin(2 * M_PI * turns)) < 5e-7);
    }
}

static void uniforms_stay_inside_their_range(void **state) {
    assert_true(ws_uniform(0) > 0 && ws_uniform(~0u) < 1);
    assert_true(ws_fine_uniform(0, 0) > 0 && ws_fine_uniform(~0u, ~0u) < 1);
    const ws_normals ends = ws_gaussians((ws_random){{0, 0, ~0u, ~0u}});
    assert_float_equal(-6.66, ends.value[0], 0.01);
    assert_float_equal(0, ends.value[2], 1e-4);
}

/* Each count and product is held to five times its own scatter. */
static void gaussians_have_normal_tails_and_are_independent(void **state) {
    enum { DRAWS = 1 << 20, EDGES = 17 };
    double above[EDGES] = {0}, products[4][4] = {{0}};
    for (int i = 0; i < DRAWS; i++) {
        const ws_normals normals = ws_gaussians(ws_draw(7, WS_DRAW_NOISE, i / 64, i % 64));
        for (int j = 0; j < 4; j++) {
            for (int edge = 0; edge < EDGES; edge++)
                above[edge] += normals.value[j] > edge / 2. - 4;
            for (int k = 0; k < 4; k++)
                products[j][k] += normals.value[j] * normals.value[k];
        }
    }
    for (int edge = 0; edge < EDGES; edge++) {
        const double share = erfc((edge / 2. - 4) / M_SQRT2) / 2;
        assert_true(fabs(above[edge] - 4 * DRAWS * share) < 5 * sqrt(4 * DRAWS * share * (1 - share)));
    }
    for (int j = 0; j < 4; j++)
        for (int k = 0; k < 4; k++)
            assert_true(fabs(products[j][k] / DRAWS - (j == k)) < 5 * sqrt((1. + (j == k)) / DRAWS));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(philox_gives_the_published_vectors),
        cmocka_unit_test(elementary_functions_match_libm),
        cmocka_unit_test(uniforms_stay_inside_their_range),
        cmocka_unit_test(gaussians_have_normal_tails_and_are_independent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
