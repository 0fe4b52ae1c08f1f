/* Such signals are a few spectra, each with an amplitude in time. The spectra are the flat one (Eatough, Keane
 * & Lyne 2009) and the principal components of the rest. Only each amplitude's trend is subtracted, so a burst
 * loses nothing to a spectrum that its own sweep put among them. */
#include "rfi/patterns.h"

#include <string.h>

#include "core/cloned.h"
#include "rfi/trend.h"

#define MOST_PATTERNS 12
#define ITERATIONS 16
#define EDGE_MARGIN 1.3f /* over the largest variance that noise gives a component */
#define LOST_RANGE 12    /* a run of sums that stay within this, a quarter of their noise, holds no data */
#define BANDS WS_MOST_BANDS
#define BLOCKS WS_TREND_BLOCKS

typedef struct {
    ws_bands *bands;
    float *snr;         /* [band][run], with what is missing filled in */
    float unit[BANDS];  /* of that, for a mean of one sigma; 0 for a dead band */
    int length, count;  /* runs in a block, and blocks */
    float blocks[BANDS][BLOCKS];
} window;

size_t ws_patterns_scratch(int nbands, int stride) {
    return (size_t)nbands * stride / WS_RUN_BINS + (size_t)(3 + WS_TREND_SCRATCH) * stride;
}

/* ---- Runs and blocks ---- */

/* Each run's mean, or NAN. `present` counts each run's bins. */
WS_CLONED static void average_runs(const ws_bands *bands, int band, const float *present, float *means) {
    const int16_t *sums = bands->sums + (size_t)band * bands->stride;
    float *levels = bands->levels + (size_t)band * bands->nruns;
    for (int run = 0; run < bands->nruns; run++, sums += WS_RUN_BINS) {
        int total = 0;
        int16_t low = INT16_MAX, high = -INT16_MAX;
#pragma omp simd reduction(+ : total) reduction(min : low) reduction(max : high)
        for (int i = 0; i < WS_RUN_BINS; i++)
            total += sums[i], low = WS_MIN(low, sums[i]), high = WS_MAX(high, sums[i]);
        const float to_mean = bands->to_mean[ws_cell_of_run(bands, run)][band];
        means[run] = to_mean > 0 && 2 * present[run] > WS_RUN_BINS ? (float)total * to_mean / present[run] : NAN;
        /* Packets that were lost leave zeros, from within the run before to within the run after. */
        if (means[run] < 0 && high - low <= LOST_RANGE && (float)high * to_mean < -0.25f)
            for (int i = WS_MAX(run - 1, 0); i <= WS_MIN(run + 1, bands->nruns - 1); i++)
                levels[i] = NAN;
    }
    for (int run = 0; run < bands->nruns; run++)
        means[run] = isnan(levels[run]) ? NAN : means[run];
}

/* Hampel's filter, which keeps steps and regular switching, but not pulses. */
static void remove_outliers(float *x, int count) {
    float before[BLOCKS], moves[BLOCKS];
    if (count < 5) return;
    memcpy(before, x, count * sizeof *x);
    for (int j = 1; j < count; j++)
        moves[j - 1] = fabsf(x[j] - x[j - 1]);
    const float limit = 2.5f * ws_select(moves, count - 1, 2 * count / 3 - 1);
    for (int j = 0; j < count; j++) {
        float around[5];
        memcpy(around, before + WS_CLAMP(j - 2, 0, count - 5), sizeof around);
        float low = around[0], high = low;
        for (int i = 1; i < 5; i++)
            low = WS_MIN(low, around[i]), high = WS_MAX(high, around[i]);
        const float median = high - low > limit ? ws_median(around, 5) : x[j];
        if (fabsf(x[j] - median) > limit) x[j] = median;
    }
}

static void prepare_band(window *w, int band, const float *present) {
    const ws_bands *bands = w->bands;
    float *snr = w->snr + (size_t)band * bands->nruns, *blocks = w->blocks[band], cells[WS_WINDOW_CELLS];
    for (int cell = 0; cell < bands->weights->ncells; cell++)
        cells[cell] = bands->to_snr[cell][band];
    w->unit[band] = ws_median(cells, bands->weights->ncells) * sqrtf(WS_RUN_BINS);
    average_runs(bands, band, present, snr);
    float last = NAN;
    for (int j = 0; j < w->count; j++) {
        float total = 0, count = 0;
        for (int run = j * w->length; run < WS_MIN((j + 1) * w->length, bands->nruns); run++)
            if (!isnan(snr[run] *= w->unit[band])) total += snr[run], count++;
        for (int i = 0; count && isnan(last) && i < j; i++)
            blocks[i] = total / count;
        last = count ? total / count : last;
        blocks[j] = isnan(last) ? 0 : last;
    }
    remove_outliers(blocks, w->count);
    for (int run = 0; run < bands->nruns; run++)
        if (isnan(snr[run])) snr[run] = blocks[run / w->length];
}

/* ---- Spectra ---- */

WS_CLONED static void add_scaled(float *restrict to, const float *restrict from, float factor, int count) {
#pragma omp simd
    for (int i = 0; i < count; i++)
        to[i] += factor * from[i];
}

/* The sum of rows[band][stride], each times its share of the spectrum. */
static void project(const float *rows, int stride, int nbands, const float *spectrum, int count, float *out) {
    memset(out, 0, count * sizeof *out);
    for (int band = 0; band < nbands; band++)
        add_scaled(out, rows + (size_t)band * stride, spectrum[band], count);
}

/* Returns the length that it had. */
static float make_unit(float *x, int count) {
    float squares = 0;
    for (int i = 0; i < count; i++)
        squares += x[i] * x[i];
    for (int i = 0; squares > 0 && i < count; i++)
        x[i] /= sqrtf(squares);
    return sqrtf(squares);
}

static void remove_spectrum(window *w, const float *spectrum) {
    float amplitude[BLOCKS];
    project(*w->blocks, BLOCKS, w->bands->nbands, spectrum, w->count, amplitude);
    for (int band = 0; band < w->bands->nbands; band++)
        add_scaled(w->blocks[band], amplitude, -spectrum[band], w->count);
}

/* The strongest spectrum left in the blocks, by power iteration. False if noise could have made it. */
static bool find_spectrum(const window *w, float *spectrum) {
    const int nbands = w->bands->nbands;
    float turned[BLOCKS][BANDS], amplitude[BLOCKS], powers[BANDS], length = 0;
    int live = 0;
    for (int band = 0; band < nbands; band++) {
        spectrum[band] = 0;
        for (int j = 0; j < w->count; j++)
            turned[j][band] = w->blocks[band][j], spectrum[band] += turned[j][band] * turned[j][band];
        if (w->unit[band] > 0) powers[live++] = spectrum[band];
    }
    for (int i = 0; i < ITERATIONS; i++) {
        make_unit(spectrum, nbands);
        project(*w->blocks, BLOCKS, nbands, spectrum, w->count, amplitude);
        project(*turned, BANDS, w->count, amplitude, nbands, spectrum);
    }
    length = make_unit(spectrum, nbands);
    /* The edge of Marchenko and Pastur's distribution. */
    const float edge = 1 + sqrtf((float)live / (float)w->count), white = (float)w->count / (float)w->length;
    return live > 1 && length > EDGE_MARGIN * edge * edge * fmaxf(white, ws_select(powers, live, live / 8));
}

/* ---- Amplitudes ---- */

static void subtract_trend(window *w, const float *spectrum, ws_trend_job *job) {
    ws_bands *bands = w->bands;
    project(w->snr, bands->nruns, bands->nbands, spectrum, bands->nruns, job->series);
    if (!ws_find_trend(job)) return;
    bands->any_levels = true;
    for (int band = 0; band < bands->nbands; band++)
        if (w->unit[band] > 0)
            add_scaled(bands->levels + (size_t)band * bands->nruns, job->trend, spectrum[band] / w->unit[band], bands->nruns);
}

WS_CLONED static void add_bins(const ws_bands *bands, int band, float sign, float *restrict sum, float *restrict witness) {
    const int length = WS_RUN_BINS << (bands->weights->cell_shift - bands->weights->mesh.run_shift);
    const int16_t *sums = bands->sums + (size_t)band * bands->stride;
    for (int first = 0; first < bands->nruns * WS_RUN_BINS; first += length) {
        const float to_snr = bands->to_snr[first / length][band], gain = bands->to_mean[first / length][band] * to_snr * to_snr;
        const int end = WS_MIN(first + length, bands->nruns * WS_RUN_BINS);
#pragma omp simd
        for (int bin = first; bin < end; bin++)
            sum[bin] += gain * (float)sums[bin], witness[bin] += sign * gain * (float)sums[bin];
    }
}

/* What is faster than a run, such as hum in slowly sampled data, is taken to be flat. */
static void subtract_fast(const window *w, ws_trend_job job) {
    const ws_bands *bands = w->bands;
    float samples = 0, sign = 1, noise[WS_TREND_SCALES], *sum = job.series;
    job.count = bands->nruns * WS_RUN_BINS, job.nscales = 3, job.witness = noise;
    memset(sum, 0, job.count * sizeof(float));
    memset(job.trend, 0, job.count * sizeof(float));
    for (int band = 0; band < bands->nbands; band++) {
        if (w->unit[band] == 0) continue;
        add_bins(bands, band, sign = -sign, sum, job.trend);
        samples += w->unit[band] * w->unit[band] / WS_RUN_BINS;
    }
    for (int bin = 0; bin < job.count; bin++)
        sum[bin] /= sqrtf(samples), job.trend[bin] /= sqrtf(samples);
    job.series = job.trend;
    ws_trend_noise(&job, noise);
    job.series = sum;
    if (!ws_find_trend(&job)) return;
    for (int first = 0; first < job.count; first += WS_RUN_BINS) {
        float mean = 0; /* the levels have that */
        for (int bin = first; bin < first + WS_RUN_BINS; bin++)
            mean += job.trend[bin] / WS_RUN_BINS;
        for (int bin = first; bin < first + WS_RUN_BINS; bin++)
            bands->common[bin] += (job.trend[bin] - mean) / sqrtf(samples);
    }
}

void ws_fit_patterns(ws_bands *bands, float *scratch) {
    const int nbands = bands->nbands, nruns = bands->nruns, length = (nruns - 1) / BLOCKS + 1;
    window w = {bands, scratch, .length = length, .count = (nruns - 1) / length + 1};
    float *series = scratch + (size_t)nbands * nruns, noise[WS_TREND_SCALES], spectrum[BANDS], witness[BANDS], sign = 1;
    int steps[BLOCKS];
    ws_trend_job job = {nruns, series, noise, 0, series + bands->stride, steps, 0, series + 2L * bands->stride};
    memset(series, 0, nruns * sizeof *series);
    for (int bin = 0; bin < nruns * WS_RUN_BINS; bin++)
        series[bin / WS_RUN_BINS] += (float)!isnan(bands->common[bin]);
    memset(bands->levels, 0, (size_t)nbands * nruns * sizeof(float));
    for (int band = 0; band < nbands; band++) {
        prepare_band(&w, band, series);
        spectrum[band] = w.unit[band];
        witness[band] = w.unit[band] > 0 ? sign = -sign : 0;
    }
    bands->any_levels = false;
    for (int i = 0; i < nbands * nruns; i++)
        bands->any_levels |= isnan(bands->levels[i]);
    if (make_unit(spectrum, nbands) == 0) return;
    /* Broad spectra cancel where neighbouring bands take opposite signs, but a dispersed pulsar does not. */
    make_unit(witness, nbands);
    project(w.snr, nruns, nbands, witness, nruns, series);
    ws_trend_noise(&job, noise);
    for (int count = 0; count == 0 || (count < WS_MIN(MOST_PATTERNS, nbands / 3) && find_spectrum(&w, spectrum)); count++) {
        subtract_trend(&w, spectrum, &job);
        remove_spectrum(&w, spectrum);
    }
    subtract_fast(&w, job);
}
