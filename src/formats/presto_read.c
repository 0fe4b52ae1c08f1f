/* Reads an .inf by its keys, not by the order of its lines, because people edit these files. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/list.h"
#include "formats/presto.h"
#include "formats/reader.h"

enum { MOST_BYTES = 1 << 20, VALUE_BYTES = 128 };
#define NOMINAL_MHZ 1400.0

typedef enum {
    TELESCOPE,
    OBJECT,
    RA,
    DEC,
    EPOCH,
    BARYCENTRED,
    NSAMP,
    TSAMP,
    BREAKS,
    DM,
    LOW,
    TOTAL,
    NCHAN,
    STEP,
    PAIR,
    NKEYS
} key;

/* How each key starts. */
static const char *const keys[NKEYS] = {"Telescope",
                                        "Object",
                                        "J2000 Right Ascension",
                                        "J2000 Declination",
                                        "Epoch",
                                        "Barycent",
                                        "Number of bins",
                                        "Width of each time series bin",
                                        "Any breaks",
                                        "Dispersion measure",
                                        "Central freq of low channel",
                                        "Total bandwidth",
                                        "Number of channels",
                                        "Channel bandwidth",
                                        "On/Off"};

typedef struct {
    double first, last;
} pair;

typedef struct {
    ws_part *part;
    const char *path;
    char texts[NKEYS][VALUE_BYTES];
    double numbers[NKEYS]; /* NAN where the file has none */
    WS_LIST(pair) pairs;
} inf;

static bool starts_with(const char *line, const char *words) {
    for (; *words; words++, line++) {
        if (strncasecmp(line, words, 1) != 0) return false;
        if (*words == ' ') line += strspn(line, " ") - 1;
    }
    return true;
}

/* Old files have keys such as "Barycentered? (1=yes, 0=no)". */
static const char *value_of(const char *line) {
    for (int depth = 0; *line; line++) {
        depth += (*line == '(') - (*line == ')');
        if (*line == '=' && depth <= 0) return line + 1;
    }
    return "";
}

static bool is_unset(const char *text) {
    return !*text || strcasecmp(text, "Unknown") == 0 || strcasecmp(text, "unset") == 0;
}

static bool add_pair(inf *file, const char *text, ws_error *err) {
    char *middle, *end;
    const double first = strtod(text, &middle);
    const char *second = middle + strspn(middle, " ,");
    const pair whole = {first, strtod(second, &end)};
    const double earliest = file->pairs.count ? file->pairs.items[file->pairs.count - 1].last : 0;
    if (end == second || *end || !(whole.first >= earliest && whole.last >= whole.first))
        return ws_fail(err,
                       "%s: the on/off pair \"%s\" must be two sample numbers, in order after those before",
                       file->path, text);
    return WS_APPEND(&file->pairs, whole) || ws_fail_memory(err);
}

static bool take_value(inf *file, key k, const char *raw, ws_error *err) {
    char text[VALUE_BYTES], *end;
    ws_copy_label(text, sizeof text, raw);
    if (k == PAIR) return add_pair(file, text, err);
    if (is_unset(text)) return true;
    if (file->texts[k][0] && strcmp(file->texts[k], text) != 0)
        return ws_fail(err, "%s: \"%s\" is given twice, as %s and as %s", file->path, keys[k], file->texts[k],
                       text);
    memcpy(file->texts[k], text, sizeof text);
    if (k < EPOCH) return true;
    file->numbers[k] = strtod(text, &end);
    end += strspn(end, " ");
    return (end != text && (!*end || *end == '#') && isfinite(file->numbers[k])) ||
           ws_fail(err, "%s: \"%s\" is \"%s\", which is not a plain number such as 12.5", file->path, keys[k],
                   text);
}

static bool parse(inf *file, char *text, ws_error *err) {
    if (strncmp(text, "\xef\xbb\xbf", 3) == 0) text += 3;
    for (char *tab = text; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    for (char *rest, *line = strtok_r(text, "\r\n", &rest); line; line = strtok_r(NULL, "\r\n", &rest)) {
        line += strspn(line, " ");
        if (starts_with(line, "Any additional notes")) break;
        for (key k = 0; k < NKEYS; k++)
            if (starts_with(line, keys[k]) && !take_value(file, k, value_of(line), err)) return false;
    }
    return file->texts[NSAMP][0] || file->texts[TSAMP][0] ||
           ws_fail(err, "%s: is not a PRESTO .inf: it has no line such as \"%s = ...\"", file->path,
                   keys[TSAMP]);
}

static bool load(inf *file, ws_error *err) {
    const size_t bytes = (size_t)ws_infile_size(file->part->companion);
    if (bytes > MOST_BYTES) return ws_fail(err, "%s: is over 1 MiB, too long for a PRESTO .inf", file->path);
    char *text = calloc(bytes + 1, 1);
    if (!text) return ws_fail_memory(err);
    for (key k = 0; k < NKEYS; k++)
        file->numbers[k] = NAN;
    bool ok = ws_infile_read(file->part->companion, 0, text, bytes, err) &&
              (strlen(text) == bytes ||
               ws_fail(err, "%s: is not UTF-8 text; if it is UTF-16, save it as UTF-8", file->path)) &&
              parse(file, text, err);
    free(text);
    return ok;
}

/* The series is one column at the highest channel's centre, as wide as the band. */
static bool describe_band(const inf *file, const ws_open_options *options, const ws_run *run, ws_error *err) {
    const double *n = file->numbers;
    ws_part *part = file->part;
    if (n[NCHAN] >= 1 && !ws_part_check_channels(part, n[NCHAN], err)) return false;
    double step = fabs(n[STEP] != 0 && !isnan(n[STEP]) ? n[STEP] : n[TOTAL] / n[NCHAN]);
    const double nchan = n[NCHAN] >= 1 ? n[NCHAN] : fabs(n[TOTAL]) / step;
    double width = nchan * step;
    part->freqs_mhz[0] = n[LOW] + width - step;
    const bool overruled = options->fch1_mhz != 0 || options->foff_mhz != 0;
    if (!(part->freqs_mhz[0] > 0) && part->header.dm == 0) {
        if (!overruled)
            ws_run_warn(run,
                        "%s: has no radio band, so it shows as 1 MHz at %g MHz; the options fch1_mhz and "
                        "foff_mhz of ws.open set it",
                        file->path, NOMINAL_MHZ);
        part->freqs_mhz[0] = NOMINAL_MHZ;
        width = 1;
    } else if (fabs(fabs(n[TOTAL]) - width) > 0.01 * width && !overruled) {
        ws_run_warn(run,
                    "%s: the total bandwidth is %g MHz, but %g channels of %g MHz make %g, which is used; "
                    "the options fch1_mhz and foff_mhz of ws.open settle it",
                    file->path, n[TOTAL], nchan, step, width);
    }
    if (!ws_part_set_band(part, "the .inf's low channel, and the channels' number and width",
                          -(width > 0 ? width : 1), options, err))
        return false;
    width = part->header.chan_width_mhz;
    step = nchan >= 1 ? width / nchan : width;
    const double top = part->freqs_mhz[0] + step / 2;
    part->header.summed = (ws_band){top - width, top, step};
    return true;
}

/* The day and its fraction are read apart: one double would lose 0.6 us. */
static bool describe_start(const inf *file, ws_error *err) {
    const char *text = file->texts[EPOCH], *point = strchr(text, '.');
    const double mjd = isnan(file->numbers[EPOCH]) ? 0 : file->numbers[EPOCH];
    const bool plain = point && mjd > 0 && !strpbrk(text, "eExX");
    return ws_part_set_start(
        file->part, "the .inf's epoch", plain ? (double)strtoll(text, NULL, 10) : mjd,
        (plain ? 86400 * strtod(point, NULL) : 0) + ws_presto_epoch_lag_s(&file->part->header), err);
}

static bool describe_length(const inf *file, const ws_run *run, ws_error *err) {
    ws_part *part = file->part;
    const int64_t bytes = ws_infile_size(part->file);
    part->layout.row_spectra = part->header.nsamp = bytes / (int64_t)sizeof(float);
    if (!part->header.nsamp)
        return ws_fail(err, "%s: holds no sample; is it still being copied?", part->path);
    const double stated = file->numbers[NSAMP];
    if (!isnan(stated) && stated * sizeof(float) != (double)bytes)
        ws_run_warn(run, "%s: holds %lld whole samples, which are read, but %s says %.0f", part->path,
                    (long long)part->header.nsamp, file->path, stated);
    return true;
}

/* What lies between on/off pairs is padding. A pair of one sample at either end only marks that end. */
static bool describe_breaks(const inf *file, ws_error *err) {
    ws_part *part = file->part;
    const size_t count = file->numbers[BREAKS] == 0 ? 0 : file->pairs.count;
    if (!count) return true;
    part->drops = calloc(count + 1, sizeof *part->drops);
    if (!part->drops) return ws_fail_memory(err);
    part->drops_filled = true;
    const double nsamp = (double)part->header.nsamp;
    int64_t end = 0;
    for (size_t i = 0; i < count && file->pairs.items[i].first < nsamp; i++) {
        const pair on = file->pairs.items[i];
        if (on.first == on.last && (i == 0 || i == count - 1)) continue;
        if ((int64_t)on.first > end) part->drops[part->ndrops++] = (ws_drop){end, (int64_t)on.first - end};
        end = (int64_t)fmin(on.last + 1, nsamp);
    }
    if (!end) return ws_fail(err, "%s: its on/off pairs leave no sample of %s", file->path, part->path);
    if (file->numbers[NSAMP] < nsamp) return true; /* the pairs say nothing of what was added */
    part->padding = part->header.nsamp - end;
    part->header.nsamp = end;
    return true;
}

static void describe_pointing(const inf *file, ws_part *part) {
    ws_header *header = &part->header;
    ws_copy_label(header->source, sizeof header->source, file->texts[OBJECT]);
    ws_copy_label(header->telescope, sizeof header->telescope, file->texts[TELESCOPE]);
    ws_part_set_position(part, ws_parse_angle(file->texts[RA]), ws_parse_angle(file->texts[DEC]));
}

static bool interpret(const inf *file, const ws_open_options *options, const ws_run *run, ws_error *err) {
    ws_part *part = file->part;
    part->format.kind = WS_SAMPLE_FLOAT;
    part->header.dm = fmax(file->numbers[DM], 0);
    part->header.barycentric = file->numbers[BARYCENTRED] > 0;
    describe_pointing(file, part);
    if (part->header.barycentric) ws_part_warn_barycentric(part, run);
    return ws_part_set_shape(part, 1, 1, 32, NULL, err) &&
           ws_part_set_tsamp(part, "the .inf's width of a bin", file->numbers[TSAMP], options, err) &&
           describe_band(file, options, run, err) && describe_start(file, err) &&
           describe_length(file, run, err) && describe_breaks(file, err);
}

/* Leaves the samples in part->file and the text in part->companion, whichever was named. */
static bool open_both(ws_part *part, ws_error *err) {
    char sibling[PATH_MAX];
    ws_presto_sibling(part->path, sibling);
    ws_error why;
    ws_infile *other = ws_infile_open(sibling, &why);
    if (!other)
        return ws_fail(err, "%s: a PRESTO time series is a .dat and an .inf; %s", part->path, why.message);
    const bool named_data = ws_has_extension(part->path, ".dat");
    part->companion = named_data ? other : part->file;
    if (!named_data) part->file = other;
    part->path = ws_infile_path(part->file);
    return true;
}

static bool describe(ws_part *part, const ws_open_options *options, const ws_run *run, ws_error *err) {
    if (!open_both(part, err)) return false;
    inf file = {.part = part, .path = ws_infile_path(part->companion)};
    bool ok = load(&file, err) && interpret(&file, options, run, err);
    free(file.pairs.items);
    return ok;
}

const ws_reader ws_presto_reader = {.name = "PRESTO", .options = "big_endian", .describe = describe};
