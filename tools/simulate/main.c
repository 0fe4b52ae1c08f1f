#include <err.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "simulate.h"

static const char USAGE[] =
    "usage: simulate OUT.fil|OUT.fits|OUT.dada [options]\n"
    "Writes noise with known bursts as a SIGPROC filterbank or PSRFITS, and their list as OUT.csv.\n"
    "  --preset fast|parkes|small  4096, 1024 or 256 channels (parkes)\n"
    "  --nsamples N                (1048576)\n"
    "  --nbits N                   1, 2, 4 or 8; for a filterbank also 16 or 32 (8)\n"
    "  --npol 1|4                  polarisation products, for PSRFITS (1)\n"
    "  --ascending                 lowest channel first, as PSRFITS always is\n"
    "  --seed N                    (0)\n"
    "  --rfi                       dead channels, carriers, mains hum, gain drift and spikes\n"
    "  --burst TIME_S DM FWHM_MS SNR   one burst; may be repeated\n"
    "  --bursts N                  random bursts (0), drawn with:\n"
    "  --snr SNR                   their ideal S/N (25)\n"
    "  --dm LOW HIGH               (50 to 98% of 5000, 2000 or 1000, by preset)\n"
    "  --width LOW_MS HIGH_MS      FWHM, uniform in its logarithm (0.1 10)\n"
    "  --band-fraction F           the share of the band that each fills (1)\n"
    "A .dada holds 8-bit complex voltages in two polarisations. Besides --nsamples and --seed it takes:\n"
    "  --band CENTRE WIDTH         in MHz; a negative width is a lower sideband (1400 16)\n"
    "  --impulse TIME_S DM ENERGY  its time at the band's centre, and its energy in samples of noise\n"
    "  --no-noise\n";

static const struct {
    const char *name;
    band band;
    double max_dm;
} PRESETS[] = {
    {"parkes", {1024, 1182, 1582, 64e-6}, 2000},
    {"fast", {4096, 1000, 1500, 49.152e-6}, 5000},
    {"small", {256, 1200, 1500, 256e-6}, 1000},
};

typedef struct {
    const char *path;
    int preset, nrandom;
    double snr, dm[2], fwhm_s[2], band_fraction;
    bool rfi;
} options;

enum { MAX_BURSTS = 10000, WRONG_USE = 2 };

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory) err(1, "cannot allocate memory");
    return memory;
}

/* The next argument, as a value of `flag`. */
static double number(char ***arg, const char *flag, double low, double high) {
    char *text = *++*arg, *end = NULL;
    double value = text ? strtod(text, &end) : NAN;
    if (!(value >= low && value <= high) || end == text || *end)
        errx(WRONG_USE, "%s needs a number from %g to %g", flag, low, high);
    return value;
}

static int preset(const char *name) {
    for (size_t i = 0; name && i < sizeof PRESETS / sizeof *PRESETS; i++)
        if (strcmp(name, PRESETS[i].name) == 0) return (int)i;
    errx(WRONG_USE, "--preset needs fast, parkes or small");
}

static void parse_flag(char ***arg, options *opt, observation *obs) {
    const char *flag = **arg;
#define IS(name) (strcmp(flag, name) == 0)
#define NUMBER(low, high) number(arg, flag, low, high)
    if (IS("--preset")) {
        opt->preset = preset(*++*arg);
    } else if (IS("--nsamples")) {
        obs->nsamples = (int64_t)NUMBER(1, 1e11);
    } else if (IS("--nbits")) {
        obs->nbits = (int)NUMBER(1, 32);
    } else if (IS("--npol")) {
        obs->npol = (int)NUMBER(1, 4);
    } else if (IS("--ascending")) {
        obs->ascending = true;
    } else if (IS("--seed")) {
        obs->seed = (uint64_t)NUMBER(0, 1e15);
    } else if (IS("--rfi")) {
        opt->rfi = true;
    } else if (IS("--burst") && obs->nbursts < MAX_BURSTS) {
        burst *p = &obs->bursts[obs->nbursts++];
        p->time_s = NUMBER(0, 1e7);
        p->dm = NUMBER(0, 1e5);
        p->fwhm_s = 1e-3 * NUMBER(0, 1e4);
        p->snr = NUMBER(0, 1e9);
    } else if (IS("--bursts")) {
        opt->nrandom = (int)NUMBER(0, MAX_BURSTS);
    } else if (IS("--snr")) {
        opt->snr = NUMBER(0, 1e9);
    } else if (IS("--dm")) {
        opt->dm[0] = NUMBER(0, 1e5);
        opt->dm[1] = NUMBER(opt->dm[0], 1e5);
    } else if (IS("--width")) {
        opt->fwhm_s[0] = 1e-3 * NUMBER(1e-6, 1e4);
        opt->fwhm_s[1] = 1e-3 * NUMBER(1e-6, 1e4);
    } else if (IS("--band-fraction")) {
        opt->band_fraction = NUMBER(0, 1);
    } else if (IS("--band")) {
        obs->centre_mhz = NUMBER(1, 1e6);
        obs->width_mhz = NUMBER(-obs->centre_mhz, obs->centre_mhz);
    } else if (IS("--impulse") && obs->nbursts < MAX_BURSTS) {
        burst *p = &obs->bursts[obs->nbursts++];
        p->time_s = NUMBER(0, 1e7);
        p->dm = NUMBER(1e-6, 1e5);
        p->snr = NUMBER(0, 1e12);
    } else if (IS("--no-noise")) {
        obs->silent = true;
    } else if (IS("--help")) {
        fputs(USAGE, stdout);
        exit(0);
    } else if (flag[0] != '-' && !opt->path) {
        opt->path = flag;
    } else {
        errx(WRONG_USE, "cannot use %s: see --help", flag);
    }
}

static const format *choose_format(const char *path, observation *obs) {
    const char *extension = path ? strrchr(path, '.') : NULL;
    if (extension && strcmp(extension, ".dada") == 0) return &voltages_format;
    bool fits = extension && strcmp(extension, ".fits") == 0;
    if (!fits && !(extension && strcmp(extension, ".fil") == 0))
        errx(WRONG_USE, "name an output ending in .fil, .fits or .dada: see --help");
    if (obs->nbits & (obs->nbits - 1) || (fits && obs->nbits > 8))
        errx(WRONG_USE, "%s cannot have %d bits", path, obs->nbits);
    if (obs->npol != 1 && !(fits && obs->npol == 4))
        errx(WRONG_USE, "%s cannot have %d polarisations", path, obs->npol);
    obs->ascending |= fits;
    return fits ? &psrfits_format : &filterbank_format;
}

static int by_time(const void *a, const void *b) {
    double gap = ((const burst *)a)->time_s - ((const burst *)b)->time_s;
    return (gap > 0) - (gap < 0);
}

/* Random bursts get a slot of time each, early enough for the longest sweep to end within the file. */
static void place_bursts(const options *opt, observation *obs) {
    const band *b = &obs->band;
    for (int i = 0; i < obs->nbursts; i++)
        obs->bursts[i].end_chan = b->nchan;
    double usable_s = (double)obs->nsamples * b->tsamp_s - delay_s(b, opt->dm[1], b->nchan - 1) - 0.1;
    if (opt->nrandom && usable_s <= 0) errx(WRONG_USE, "the file is shorter than the highest DM's sweep");
    draws from = draws_for(obs->seed, DRAW_BURSTS, 0);
    for (int slot = 0; slot < opt->nrandom; slot++) {
        double time_s[] = {usable_s * (slot + 0.3) / opt->nrandom, usable_s * (slot + 0.7) / opt->nrandom};
        burst *p = &obs->bursts[obs->nbursts++];
        *p = random_burst(obs, &from, time_s, opt->dm, opt->fwhm_s, opt->band_fraction);
        p->snr = opt->snr;
    }
    qsort(obs->bursts, obs->nbursts, sizeof *obs->bursts, by_time);
#pragma omp parallel for schedule(dynamic)
    for (int i = 0; i < obs->nbursts; i++)
        burst_prepare(&obs->bursts[i], b);
}

static void write_truth(const observation *obs, const char *data_path) {
    char *path;
    if (asprintf(&path, "%.*s.csv", (int)(strrchr(data_path, '.') - data_path), data_path) < 0) err(1, NULL);
    FILE *out = fopen(path, "w");
    if (!out) err(1, "cannot write %s", path);
    fputs("time_s,dm,fwhm_s,snr,freq_lo_mhz,freq_hi_mhz\n", out);
    double width = channel_width_mhz(&obs->band), top = obs->band.top_mhz;
    for (const burst *p = obs->bursts; p < obs->bursts + obs->nbursts; p++)
        fprintf(out, "%.12g,%.12g,%.12g,%.12g,%.12g,%.12g\n", p->time_s, p->dm, p->fwhm_s, p->snr,
                top - p->end_chan * width, top - p->first_chan * width);
    if (fclose(out) != 0) err(1, "cannot write %s", path);
    free(path);
}

/* Returns the offset of the data's end, or -1 with errno set. */
static off_t write_rows(const observation *obs, const format *f, int fd, off_t start) {
    size_t stride = f->row_bytes(obs, f->row_samples);
    int failure = 0;
    off_t end = 0;
#pragma omp parallel reduction(max : failure, end)
    {
        uint8_t *row = allocate(stride, 1);
#pragma omp for schedule(dynamic)
        for (int64_t first = 0; first < obs->nsamples; first += f->row_samples) {
            if (failure > 0) continue;
            int count =
                (int)(obs->nsamples - first < f->row_samples ? obs->nsamples - first : f->row_samples);
            size_t bytes = f->row_bytes(obs, count);
            off_t at = start + first / f->row_samples * (off_t)stride;
            f->row(obs, first, count, row);
            ssize_t written = pwrite(fd, row, bytes, at);
            if (written != (ssize_t)bytes) failure = written < 0 ? errno : ENOSPC;
            if (at + (off_t)bytes > end) end = at + (off_t)bytes;
        }
        free(row);
    }
    errno = failure;
    return failure ? -1 : end;
}

/* The file takes its name only when whole, because benchmarks reuse whatever they find. */
static void write_data(const observation *obs, const format *f, const char *path) {
    char *partial;
    if (asprintf(&partial, "%s.partial", path) < 0) err(1, NULL);
    FILE *out = fopen(partial, "w");
    if (!out) err(1, "cannot write %s", path);
    f->header(obs, out);
    off_t end = fflush(out) == 0 ? write_rows(obs, f, fileno(out), ftello(out)) : -1;
    if (end < 0 ||
        ftruncate(fileno(out), (end + f->block_bytes - 1) / f->block_bytes * f->block_bytes) != 0 ||
        fclose(out) != 0 || rename(partial, path) != 0) {
        warn("cannot write %s", path);
        unlink(partial);
        exit(1);
    }
    free(partial);
}

int main(int argc, char **argv) {
    static burst bursts[2 * MAX_BURSTS];
    options opt = {.snr = 25, .dm = {50, NAN}, .fwhm_s = {1e-4, 1e-2}, .band_fraction = 1};
    static observation obs = {
        .nsamples = 1 << 20, .nbits = 8, .npol = 1, .bursts = bursts, .centre_mhz = 1400, .width_mhz = 16};
    for (char **arg = argv + 1; *arg; arg++)
        parse_flag(&arg, &opt, &obs);
    const format *f = choose_format(opt.path, &obs);
    obs.band = PRESETS[opt.preset].band;
    if (isnan(opt.dm[1])) opt.dm[1] = 0.98 * PRESETS[opt.preset].max_dm;

    random_init();
    if (f == &voltages_format) {
        write_data(&obs, f, opt.path);
        return 0;
    }
    place_bursts(&opt, &obs);
    if (opt.rfi) obs.rfi = interference_new(&obs);
    write_data(&obs, f, opt.path);
    write_truth(&obs, opt.path);
    return 0;
}
