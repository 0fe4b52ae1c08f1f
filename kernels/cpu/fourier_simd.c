/* The FFT search's kernels. */
#include <pthread.h>

#include "common/whitening.h"
#include "cpu/kernels.h"
#include "cpu/vector.h"

static void widen(int threads, const uint8_t *bytes, int64_t count, float *series) {
#pragma omp parallel for simd num_threads(threads)
    for (int64_t i = 0; i < count; i++)
        series[i] = (float)(bytes[i] - WS_BYTE_ZERO);
}

static void expand(ws_device *device, const ws_expand_job *job) {
    const int64_t before_wrap = WS_MIN(job->count, job->ring_length - job->first);
    widen(device->threads, job->ring + job->first, before_wrap, job->series);
    widen(device->threads, job->ring, job->count - before_wrap, job->series + before_wrap);
    memset(job->series + job->count, 0, (job->length - job->count) * sizeof(float));
}

static void resample(ws_device *device, const ws_resample_job *job) {
#pragma omp parallel for num_threads(device->threads)
    for (int64_t first = 0; first < job->length; first += WS_RESAMPLING_RUN) {
        const float *taps;
        const int64_t start = ws_resampling_start(job, first, &taps);
        if (start < 0 || WS_MAX(start + WS_RESAMPLING_TAPS, first) + WS_RESAMPLING_RUN > job->length) {
            for (int i = 0; i < WS_RESAMPLING_RUN && first + i < job->length; i++)
                job->out[first + i] = ws_resampled(job, start + i, taps);
            continue;
        }
        const float *in = job->in + start;
#pragma omp simd
        for (int i = 0; i < WS_RESAMPLING_RUN; i++) {
            float sum = 0;
            WS_UNROLL
            for (int tap = 0; tap < WS_RESAMPLING_TAPS; tap++)
                sum += taps[tap] * in[i + tap];
            job->out[first + i] = sum;
        }
    }
}

/* ---- Whitening ---- */

static float median_power(const float *values, ws_bins window) {
    int32_t bits[WS_NOISE_BINS], median = 0;
    values += 2L * window.first;
    for (ptrdiff_t k = 0; k < window.count; k++)
        bits[k] = ws_bits(values[2 * k] * values[2 * k] + values[2 * k + 1] * values[2 * k + 1]);
    for (int bit = 30; bit >= WS_MEDIAN_LAST_BIT; bit--) {
        const int32_t tried = median | 1 << bit;
        int below = 0;
        for (int k = 0; k < window.count; k++)
            below += bits[k] < tried;
        if (below <= window.count / 2) median = tried;
    }
    return ws_from_bits(median);
}

static void whiten(ws_device *device, const ws_whiten_job *job) {
    const ws_spectra spectra = job->spectra;
#pragma omp parallel num_threads(device->threads)
    {
#pragma omp for collapse(2)
        for (int64_t s = 0; s < spectra.nseries; s++)
            for (int w = 0; w <= job->nwindows; w++)
                job->medians[s * (job->nwindows + 1) + w] =
                    median_power(spectra.values + 2 * s * spectra.stride, job->windows[w]);
#pragma omp for collapse(2)
        for (int s = 0; s < spectra.nseries; s++)
            for (int r = 0; r <= job->nwindows; r++) {
                const ws_gain_ramp ramp = ws_ramp_at(job, s, r);
                float *values = spectra.values + 2L * s * spectra.stride;
#pragma omp simd
                for (int32_t k = ramp.first; k < ramp.end; k++) {
                    const float gain = ws_gain_at(ramp, k, spectra.nbins);
                    values[2L * k] *= gain, values[2L * k + 1] *= gain;
                }
            }
    }
}

static void zap(ws_device *device, const ws_zap_job *job) {
    for (int64_t s = 0; s < job->spectra.nseries; s++) {
        float *values = job->spectra.values + 2 * s * job->spectra.stride;
        for (int r = 0; r < job->nranges; r++) {
            const float *x = values + 2L * job->ranges[r].first;
            float most = 0;
            for (int k = 0; k < job->ranges[r].count; k++, x += 2)
                most = fmaxf(most, x[0] * x[0] + x[1] * x[1]);
            job->reaches[r] = ws_sidelobe_reach(most);
        }
        for (int r = 0; r < job->nranges; r++) {
            const ws_bins range = job->ranges[r];
            const int64_t first = WS_MAX(range.first - job->reaches[r], 0),
                          end = WS_MIN(range.first + range.count + job->reaches[r], job->spectra.nbins);
            memset(values + 2 * first, 0, (end - first) * sizeof(fftwf_complex));
        }
    }
}

/* ---- Powers ---- */

static fftwf_plan forward, backward;
static pthread_once_t planned = PTHREAD_ONCE_INIT;

static void plan_subbands(void) {
    forward = ws_cpu_lasting_plan(WS_SUBBAND, FFTW_FORWARD);
    backward = ws_cpu_lasting_plan(WS_SUBBAND, FFTW_BACKWARD);
}

static void split(ws_device *device, const ws_spectra *spectra, const ws_subbands *subbands) {
    pthread_once(&planned, plan_subbands);
#pragma omp parallel for num_threads(device->threads) collapse(2)
    for (int64_t s = 0; s < spectra->nseries; s++)
        for (int64_t b = 0; b < subbands->count; b++) {
            _Alignas(64) fftwf_complex bins[WS_SUBBAND] = {0};
            const int64_t origin = b * subbands->step - subbands->margin, first = WS_MAX(origin, 0),
                          end = WS_MIN(origin + WS_SUBBAND, spectra->nbins);
            memcpy(bins + (first - origin), spectra->values + 2 * (s * spectra->stride + first),
                   (end - first) * sizeof *bins);
            fftwf_execute_dft(backward, bins,
                              (fftwf_complex *)subbands->values + (s * subbands->count + b) * WS_SUBBAND);
        }
}

/* Of an angle in turns, to 1e-4: ample for powers that are kept in bytes. */
WS_SHARED void turn(float turns, float *cosine, float *sine) {
    const float x = turns - ((turns + 0x1.8p23f) - 0x1.8p23f), xx = x * x;
    const float half_sine = x * (3.1415820f + xx * (-5.1671427f + xx * (2.5418990f - xx * 0.5546362f)));
    const float half_cosine = 0.9999933f + xx * (-4.9339380f + xx * (4.0412838f - xx * 1.2221271f));
    *cosine = half_cosine * half_cosine - half_sine * half_sine;
    *sine = 2 * half_sine * half_cosine;
}

typedef struct {
    _Alignas(64) fftwf_complex whole[WS_SUBBAND], half[WS_SUBBAND], spectra[2][WS_SUBBAND];
    float half_cosine[WS_SUBBAND], half_sine[WS_SUBBAND]; /* move a spectrum down by half a bin */
} workspace;

static void straighten(workspace *restrict w, const float *restrict subband, ws_chirp_terms chirp,
                       float middle) {
    for (ptrdiff_t n = 0; n < WS_SUBBAND; n++) {
        const float u = (float)(int)n / WS_SUBBAND - middle;
        float c, s;
        turn(u * (chirp.linear + u * (chirp.square + u * chirp.cube)), &c, &s);
        const float re = subband[2 * n] * c - subband[2 * n + 1] * s,
                    im = subband[2 * n] * s + subband[2 * n + 1] * c;
        w->whole[n][0] = re, w->whole[n][1] = im;
        w->half[n][0] = re * w->half_cosine[n] - im * w->half_sine[n];
        w->half[n][1] = re * w->half_sine[n] + im * w->half_cosine[n];
    }
}

static void detect(const float *restrict whole, const float *restrict half, int count,
                   uint8_t *restrict out) {
    const float scale = (float)WS_POWER_ONE / WS_SUBBAND / WS_SUBBAND;
    float thirds[2 * WS_SUBBAND];
    for (ptrdiff_t i = 0; i < 2L * count; i += 2) {
        thirds[i] = (whole[i] * whole[i] + whole[i + 1] * whole[i + 1]) * scale;
        thirds[i + 1] = (half[i] * half[i] + half[i + 1] * half[i + 1]) * scale;
    }
    for (int i = 0; i < 2 * count; i++)
        out[i] = (uint8_t)ws_encode_power(thirds[i]);
}

static void powers(ws_device *device, const ws_powers_job *job) {
    pthread_once(&planned, plan_subbands);
    const ws_subbands bands = job->subbands;
#pragma omp parallel num_threads(device->threads)
    {
        workspace w;
        for (int n = 0; n < WS_SUBBAND; n++)
            turn(-0.5f * (float)n / WS_SUBBAND, w.half_cosine + n, w.half_sine + n);
#pragma omp for collapse(3) schedule(dynamic, 8)
        for (int s = 0; s < job->powers.nseries; s++)
            for (int64_t b = 0; b < job->nbands; b++)
                for (int trial = 0; trial < job->powers.ntrials; trial++) {
                    straighten(&w, bands.values + 2 * ((int64_t)s * bands.count + b) * WS_SUBBAND,
                               ws_trial_chirp(job, trial, (int)b), job->middle);
                    fftwf_execute_dft(forward, w.whole, w.spectra[0]);
                    fftwf_execute_dft(forward, w.half, w.spectra[1]);
                    detect(w.spectra[0][bands.margin], w.spectra[1][bands.margin], bands.step,
                           (uint8_t *)ws_powers_row(&job->powers, s, trial) + 2 * b * bands.step);
                }
    }
}

/* ---- Harmonics ---- */

/* For each part n / WS_CELL, where a cell's places fall, from the first place of their half of the cell. */
typedef struct {
    _Alignas(WS_CELL) uint8_t offsets[WS_CELL + 1][WS_CELL];
} spreads;

#ifdef X86
typedef __m256i cell_sums;

WS_SHARED void add_part(cell_sums *sums, const uint8_t *row, int64_t cell, int n, const spreads *spread) {
    const uint8_t *first = row + cell * n;
    const __m256i near = _mm256_loadu2_m128i((const void *)(first + (n + 1) / 2), (const void *)first);
    *sums = _mm256_adds_epu8(*sums, _mm256_shuffle_epi8(near, *(const __m256i *)spread->offsets[n]));
}

WS_SHARED uint32_t reaching(const cell_sums *sums, uint8_t least) {
    const __m256i raised = _mm256_max_epu8(*sums, _mm256_set1_epi8((char)least));
    return (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(raised, *sums));
}
#else
typedef struct {
    int at[WS_CELL];
} cell_sums;

WS_SHARED void add_part(cell_sums *sums, const uint8_t *row, int64_t cell, int n, const spreads *spread) {
    for (int i = 0; i < WS_CELL; i++)
        sums->at[i] += row[cell * n + (i < WS_CELL / 2 ? 0 : (n + 1) / 2) + spread->offsets[n][i]];
}

WS_SHARED uint32_t reaching(const cell_sums *sums, uint8_t least) {
    uint32_t places = 0;
    for (int i = 0; i < WS_CELL; i++)
        places |= (uint32_t)(sums->at[i] >= least) << i;
    return places;
}
#endif

static void rank_places(const ws_harmonics_job *job, int series, int trial, int stage, int cell,
                        uint32_t places) {
    uint32_t *best = job->best + ((int64_t)series * job->nstages + stage) * job->ncells + cell;
    for (; places; places &= places - 1) {
        const uint32_t key = ws_rank_sum(job, ws_powers_row(&job->powers, series, trial), trial, stage,
                                         cell * WS_CELL + __builtin_ctz(places));
        *best = WS_MAX(*best, key);
    }
}

static void sum_cells(const ws_harmonics_job *job, int series, int trial, int first, int end,
                      const spreads *spread) {
    const uint8_t *row = ws_powers_row(&job->powers, series, trial);
    for (int cell = first; cell < end; cell++) {
        cell_sums sums = {0};
        WS_UNROLL
        for (int stage = 0; stage < WS_HARMONIC_STAGES; stage++) {
            if (stage == job->nstages) break;
            WS_UNROLL
            for (int n = WS_CELL >> stage; n <= WS_CELL; n += 2 * WS_CELL >> stage)
                add_part(&sums, row, cell, n, spread);
            const uint32_t places = reaching(&sums, (uint8_t)ws_screen(job, stage));
            if (places) rank_places(job, series, trial, stage, cell, places);
        }
    }
}

static void sum_harmonics(ws_device *device, const ws_harmonics_job *job) {
    enum { RUN = 1024 };
    const int ncells = ws_cells_summed(job);
    spreads spread;
    for (int n = 0; n <= WS_CELL; n++)
        for (int i = 0; i < WS_CELL; i++)
            spread.offsets[n][i] = (uint8_t)(ws_part_of(i, n) - (i < WS_CELL / 2 ? 0 : (n + 1) / 2));
#pragma omp parallel for num_threads(device->threads) collapse(2) schedule(dynamic)
    for (int series = 0; series < job->powers.nseries; series++)
        for (int first = 0; first < ncells; first += RUN)
            for (int trial = 0; trial < job->powers.ntrials; trial++)
                sum_cells(job, series, trial, first, WS_MIN(first + RUN, ncells), &spread);
}

static void harvest(ws_device *device, const ws_harvest_job *job) {
    ws_hit hit;
    for (int64_t entry = job->first; entry < job->end; entry++)
        if (job->sums.best[entry] && ws_find_hit(&job->sums, entry, &hit) && (*job->count)++ < job->capacity)
            job->hits[*job->count - 1] = hit;
}

static void comb(ws_device *device, const ws_comb_job *job) {
    for (int tooth = 0; tooth < job->comb.count; tooth++)
        ws_copy_tooth(job, tooth, 0, 1);
}

const ws_fourier_kernels WS_SIMD(ws_cpu_fourier_kernels) = {
    .expand = expand,
    .resample = resample,
    .whiten = whiten,
    .zap = zap,
    .split = split,
    .powers = powers,
    .sum_harmonics = sum_harmonics,
    .harvest = harvest,
    .comb = comb,
};
