/* Noise and injection: the same bits from every back end, and the values of a plain reference. */
#include "conformance.h"

#include "common/random.h"

static void check_noise(int nbits, int64_t first, int count) {
    begin_case("%d samples of %d bits from %lld", count, nbits, (long long)first);
    const size_t bytes = (size_t)count * nbits / 8;
    const double top = exp2(nbits) - 1;
    ws_noise_job job = {
        99, first, count, nbits, nbits == 32 ? 1 : (float)top / 2, nbits == 32 ? 2 : (float)top / 4, NULL};
    uint8_t *got = NULL;
    FOR_EACH_BACK_END {
        job.bytes = to_device(NULL, bytes);
        suite.current->device->backend->simulate->noise(suite.current->device, WS_QUEUE_MAIN, &job);
        same_bits(&got, job.bytes, 1, bytes);
    }
    const ws_sample_format format = {count, 1, (int)bytes, nbits,
                                     .kind = nbits == 32 ? WS_SAMPLE_FLOAT : WS_SAMPLE_UNSIGNED};
    float *values = host_array(count, sizeof *values);
    ws_raw_decode(&(ws_raw){format, got, .row = &(int32_t){0}}, 0, 0, count, 0, values);
    for (int i = 0; i < count; i++) {
        const ws_normals normals = ws_gaussians(ws_draw(job.seed, WS_DRAW_NOISE, (first + i) / 4, 0));
        const double exact = job.mean + (double)job.sigma * normals.value[(first + i) % 4];
        expect_near(values[i], nbits == 32 ? exact : fmin(fmax(exact, 0), top), nbits == 32 ? 1e-5 : 0.51,
                    "sample %d", i);
    }
}

static void noise_is_the_same_from_any_start(void **state) {
    for (int nbits = 1; nbits <= 32; nbits *= 2) {
        const int whole = nbits < 8 ? 8 / nbits : 1;
        check_noise(nbits, 0, 4096);
        check_noise(nbits, 1021L * whole, 1033 * whole);
        check_noise(nbits, (1L << 40) + 3L * whole, whole);
    }
    end_test();
}

enum { NCHAN = 21, NSAMP = 601, ROW = 250, NROWS = 3, START = 1000003 };

/* An orbit's lag, which the kernel gets at NLAGS times. */
enum { NLAGS = 240, LAG_STEP = 5, LAG_START = START - 500 };
#define ORBIT_RATE 0.004
#define ORBIT_SIZE 0.2

static const ws_emitter emitters[] = {
    {.time = START + 40.3, .dm = 20, .smeared_dm = 20, .sigma = 1.5f, .area = 9, .end_channel = NCHAN},
    {.time = START + 300.7,
     .dm = 3,
     .drift = -0.5,
     .middle_mhz = 1390,
     .sigma = 4,
     .tail = 9,
     .area = 30,
     .first_channel = 3,
     .end_channel = 17},
    {.time = 11,
     .period = 73.3,
     .middle = START / 2.,
     .curve = 1e-8,
     .jerk = -2e-14,
     .lags = {NULL, NLAGS, LAG_START, LAG_STEP},
     .dm = 7,
     .sigma = 3,
     .tail = 12,
     .area = 6,
     .end_channel = NCHAN},
};

static double pulse(const ws_emitter *e, const ws_sky_channel *channel, double x) {
    const double sigma = sqrt(pow(e->sigma, 2) + pow(e->smeared_dm * channel->smear, 2) + 1. / 12);
    const double tail = e->tail * channel->scattering;
    if (tail == 0) return exp(-x * x / (2 * sigma * sigma)) / (sigma * sqrt(2 * M_PI));
    return exp(sigma * sigma / (2 * tail * tail) - x / tail) * erfc((sigma / tail - x / sigma) / M_SQRT2) /
           (2 * tail);
}

static double sky(const ws_sky_channel *channel, int c, double time) {
    double sum = 0;
    for (const ws_emitter *e = emitters; e < emitters + COUNT(emitters); e++) {
        if (c < e->first_channel || c >= e->end_channel) continue;
        const double t = time - e->dm * channel->delay - e->drift * (channel->freq_mhz - e->middle_mhz);
        const double s = t - e->middle,
                     lag = e->curve * s * s + e->jerk * s * s * s + ORBIT_SIZE * sin(ORBIT_RATE * t);
        const double turns = e->period > 0 ? (t - lag - e->time) / e->period : 0;
        const double stretch =
            1 / (1 - 2 * e->curve * s - 3 * e->jerk * s * s - ORBIT_SIZE * ORBIT_RATE * cos(ORBIT_RATE * t));
        for (int back = -1; e->period > 0 && back < 4; back++)
            sum += e->area * pulse(e, channel, (turns - floor(turns) + back) * e->period * stretch);
        if (e->period == 0 && t - e->time > -100) sum += e->area * pulse(e, channel, t - e->time);
    }
    return sum;
}

/* Samples start at their lowest value, so that only the brightest can reach the top. */
static ws_raw make_raw(ws_sample_format format) {
    format.nchan = NCHAN, format.product_bytes = (NCHAN * format.nbits + 7) / 8;
    const size_t bytes = NSAMP * ws_spectrum_bytes(&format);
    uint8_t *stored = host_array(bytes, 1);
    int32_t *row = host_array(NSAMP, sizeof *row);
    float *scale = host_array((size_t)NROWS * format.nproducts * NCHAN, sizeof *scale);
    const uint8_t lowest[] = {[1] = 0xff, [2] = 0xaa, [4] = 0x88, [8] = 0x80, [16] = 0x80};
    for (size_t i = 0; format.kind == WS_SAMPLE_SIGNED && i < bytes; i++)
        stored[i] = format.nbits == 16 && i % 2 == format.high_first ? 0 : lowest[format.nbits];
    for (int t = 0; t < NSAMP; t++)
        row[t] = !format.scaled ? 0 : t / 10 == 31 ? WS_ROW_ABSENT : t / ROW;
    for (int i = 0; i < NROWS * format.nproducts * NCHAN; i++)
        scale[i] = (float)(0.5 + uniform() / 2);
    return (ws_raw){format, stored, row, scale, host_array((size_t)NROWS * NCHAN, sizeof(float))};
}

static const uint8_t *inject_everywhere(const ws_inject_job *on_host) {
    const ws_raw *raw = &on_host->raw;
    const size_t spectrum = ws_spectrum_bytes(&raw->format);
    double lags[NLAGS];
    for (int i = 0; i < NLAGS; i++)
        lags[i] = ORBIT_SIZE * sin(ORBIT_RATE * (LAG_START + i * LAG_STEP));
    uint8_t *got = NULL;
    FOR_EACH_BACK_END {
        ws_inject_job job = *on_host;
        uint8_t *bytes = to_device(raw->bytes, NSAMP * spectrum);
        const int32_t *row = to_device(raw->row, NSAMP * sizeof *row);
        job.raw.scale = to_device(raw->scale, (size_t)NROWS * raw->format.nproducts * NCHAN * sizeof(float));
        ws_emitter placed[COUNT(emitters)];
        const double *lags_there = to_device(lags, sizeof lags);
        for (int i = 0; i < COUNT(placed); i++)
            placed[i] = job.emitters[i], placed[i].lags.values = lags_there;
        job.emitters = to_device(placed, sizeof placed);
        job.channels = to_device(job.channels, NCHAN * sizeof *job.channels);
        job.sigmas = to_device(job.sigmas, NCHAN * sizeof *job.sigmas);
        if (job.room) job.room = to_device(job.room, sizeof *job.room * NCHAN * WS_FEW_LEVELS);
        const int split = 1 + 47 * (int)(suite.current - suite.back_ends); /* each cuts the range elsewhere */
        for (int from = 0, to = split; from < NSAMP; from = to, to = NSAMP) {
            job.raw.bytes = bytes + from * spectrum, job.raw.row = row + from;
            job.first = START + from, job.count = to - from;
            suite.current->device->backend->simulate->inject(suite.current->device, WS_QUEUE_MAIN, &job);
        }
        same_bits(&got, bytes, NSAMP, spectrum);
    }
    return got;
}

static void check_injection(ws_sample_format format) {
    begin_case("%d products of %d bits, kind %d, high first %d, scaled %d", format.nproducts, format.nbits,
               format.kind, format.high_first, format.scaled);
    ws_sky_channel channels[NCHAN];
    ws_emitter reaching[COUNT(emitters)];
    float sigmas[NCHAN], room[NCHAN][WS_FEW_LEVELS] = {{0}}, before[NCHAN], after[NCHAN];
    for (int c = 0; c < NCHAN; c++) {
        channels[c] = (ws_sky_channel){1.37 * c, 0.03f, 1400 - (float)c, 1 + 0.01f * (float)c};
        sigmas[c] =
            c == 5 ? 0 : (float)((0.5 + uniform() / 2) * (format.nbits > 8 ? 500 : exp2(format.nbits) / 8));
        for (int k = 0; format.nbits <= WS_FEW_BITS && k < (1 << format.nbits) - 1; k++)
            room[c][k] = 1;
    }
    for (int i = 0; i < COUNT(emitters); i++)
        reaching[i] = emitters[i], reaching[i].before = reaching[i].after = 200;
    const ws_inject_job job = {make_raw(format),
                               .seed = 5,
                               .emitters = reaching,
                               COUNT(reaching),
                               channels,
                               sigmas,
                               format.nbits <= WS_FEW_BITS ? room[0] : NULL};
    ws_raw raised = job.raw;
    raised.bytes = inject_everywhere(&job);
    const double step = format.kind == WS_SAMPLE_FLOAT ? 0 : format.nproducts;
    double total = 0, expected_total = 0;
    for (int t = 0; t < NSAMP; t++) {
        ws_raw_decode(&job.raw, t, 0, NCHAN, 0, before);
        ws_raw_decode(&raised, t, 0, NCHAN, 0, after);
        for (int c = 0; c < NCHAN && job.raw.row[t] != WS_ROW_ABSENT; c++) {
            const double expected = sigmas[c] * sky(channels + c, c, START + t);
            expect_near(after[c] - before[c], expected, step + 3e-4 * sigmas[c], "the rise of [%d][%d]", t,
                        c);
            total += after[c] - before[c], expected_total += expected;
        }
    }
    /* Rounding adds a variance of under a quarter of a step squared, and under a step times the rise. */
    const double scatter = sqrt(fmin(step * expected_total, step * step * NSAMP * NCHAN / 4));
    expect_near(total, expected_total, 4 * scatter + 2e-4 * expected_total, "the total rise");
}

static void signals_go_into_every_format(void **state) {
    for (int nbits = 1; nbits <= 32; nbits *= 2)
        for (int variant = 0; variant < 4; variant++) {
            const ws_sample_kind kind = nbits == 32   ? WS_SAMPLE_FLOAT
                                        : variant / 2 ? WS_SAMPLE_SIGNED
                                                      : WS_SAMPLE_UNSIGNED;
            check_injection((ws_sample_format){
                .nproducts = 1 + (variant == 1), .nbits = nbits, kind, variant % 2, variant == 1});
        }
    end_test();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(noise_is_the_same_from_any_start),
        cmocka_unit_test(signals_go_into_every_format),
        cmocka_unit_test(the_gpu_took_part),
    };
    return cmocka_run_group_tests(tests, open_back_ends, close_back_ends);
}
