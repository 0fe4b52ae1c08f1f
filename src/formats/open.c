#include "formats/open.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/place.h"
#include "formats/presto.h"
#include "formats/voltages/frames.h"

extern const ws_reader ws_sigproc_reader, ws_psrfits_reader, ws_presto_reader, ws_guppi_reader,
    ws_dada_reader, ws_mark5b_reader, ws_vdif_reader;

/* The surest to recognise come first. */
static const ws_reader *const readers[] = {&ws_sigproc_reader, &ws_psrfits_reader, &ws_guppi_reader,
                                           &ws_dada_reader,    &ws_mark5b_reader,  &ws_vdif_reader};
enum { NREADERS = sizeof readers / sizeof readers[0] };

/* Files that people mistake for ones we read. */
static const struct {
    const char *magic, *advice;
} strangers[] = {
    {"\x1f\x8b", "is compressed with gzip; unpack it first"},
    {"\x89HDF", "is an HDF5 file; convert it to a filterbank first"},
    {"\x93NUMPY", "is a NumPy array, which has no frequencies or times; ws.load reads it"},
    {"version https://git-lfs", "is a Git LFS pointer, not the data; run git lfs pull"},
};

/* Bare floats can look like anything, so they are known by their name. */
static bool is_presto(const char *path) {
    if (!ws_has_extension(path, ".dat")) return ws_has_extension(path, ".inf");
    char inf[PATH_MAX];
    ws_presto_sibling(path, inf);
    return ws_place_exists(inf);
}

static const ws_reader *recognise(const ws_part *part, ws_error *err) {
    if (is_presto(part->path)) return &ws_presto_reader;
    char start[32] = {0};
    size_t size = (size_t)ws_infile_size(part->file);
    if (size > sizeof start) size = sizeof start;
    if (!ws_infile_read(part->file, 0, start, size, err)) return NULL;
    const char *cause = size ? NULL : "is empty";
    for (size_t i = 0; i < sizeof strangers / sizeof strangers[0]; i++)
        if (memcmp(start, strangers[i].magic, strlen(strangers[i].magic)) == 0) cause = strangers[i].advice;
    for (size_t i = 0; !cause && i < NREADERS; i++) {
        const ws_reader *reader = readers[i];
        size_t compared = size < reader->magic_bytes ? size : reader->magic_bytes;
        if (reader->magic ? memcmp(start, reader->magic, compared) == 0 : reader->recognise(part->file))
            return reader;
    }
    if (!cause && ws_has_extension(part->path, ".dat")) return &ws_presto_reader; /* to ask for the .inf */
    char unknown[256] = "";
    for (size_t i = 0, at = 0; i < NREADERS; i++, at = strlen(unknown))
        snprintf(unknown + at, sizeof unknown - at, "%s %s", i ? " nor" : "is neither", readers[i]->name);
    ws_fail(err, "%s: %s", part->path, cause ? cause : unknown);
    return NULL;
}

static bool check_options(const ws_part *part, const ws_reader *reader, const ws_open_options *options,
                          ws_error *err) {
    const struct {
        const char *name;
        bool given;
    } all[] = {{"signed", options->is_signed},      {"nchan", options->nchan},
               {"pol_type", options->pol_type},     {"npol", options->npol},
               {"nbits", options->nbits},           {"antenna", options->antenna},
               {"mjd", options->mjd != 0},          {"sideband", options->sideband},
               {"pol_order", options->pol_order},   {"freqs_mhz", options->nfreqs},
               {"big_endian", options->big_endian}, {"bit_order", options->bit_order}};
    for (size_t i = 0; i < sizeof all / sizeof all[0]; i++)
        if (all[i].given && !strstr(reader->options, all[i].name))
            return ws_fail(err, "%s: is %s, for which ws.open has no option %s", part->path, reader->name,
                           all[i].name);
    return true;
}

const ws_reader *ws_part_open(ws_part *part, const char *path, const ws_open_options *options,
                              const ws_run *run, ws_error *err) {
    *part = (ws_part){.header = {.dm = NAN, .ra_deg = NAN, .dec_deg = NAN, .beam = -1}};
    part->file = options->idle_s ? ws_infile_open_unrecorded(path, err) : ws_infile_open_any(path, run, err);
    if (!part->file || (options->idle_s && !ws_infile_drop_blank_end(part->file, err))) return NULL;
    part->path = ws_infile_path(part->file);
    const ws_reader *reader = recognise(part, err);
    if (reader && ws_infile_pipe(part->file) && reader != &ws_sigproc_reader && reader != &ws_dada_reader)
        return ws_fail_null(err, "%s: is a pipe, and %s can be read only from a file", part->path,
                            reader->name);
    if (!reader || !check_options(part, reader, options, err) || !reader->describe(part, options, run, err))
        return NULL;
    if (options->coherent_dm) part->header.coherent_dm = *options->coherent_dm;
    if (options->receptors) {
        part->header.pol.circular = strchr(options->receptors, 'L');
        part->header.pol.swapped = *options->receptors == 'Y' || *options->receptors == 'R';
    }
    if (options->big_endian && part->format.nbits > 8) part->format.high_first = options->big_endian > 0;
    return reader;
}

void ws_part_close(ws_part *part) {
    ws_infile_close(part->file);
    ws_infile_close(part->companion);
    free(part->freqs_mhz);
    free(part->channel_order);
    free(part->drops);
    free(part->details);
    ws_frames_free(part->frames);
}
