/* Windows of random spectra in every sample format, with the values that they stand for. */
#pragma once
#include "conformance.h"
#include "pipeline/windows.h"

typedef struct {
    ws_window window; /* of host pointers */
    int nrows;
    double *values;      /* [time][channel]; not finite if absent */
    double middle, span; /* roughly, of the values */
} spectra;

typedef struct {
    int nbits;
    ws_sample_kind kind;
} sample_type;

static const sample_type sample_types[] = {
    {1, WS_SAMPLE_UNSIGNED}, {2, WS_SAMPLE_UNSIGNED}, {2, WS_SAMPLE_SIGNED}, {4, WS_SAMPLE_UNSIGNED},
    {4, WS_SAMPLE_SIGNED},   {8, WS_SAMPLE_UNSIGNED}, {8, WS_SAMPLE_SIGNED}, {16, WS_SAMPLE_UNSIGNED},
    {16, WS_SAMPLE_SIGNED},  {32, WS_SAMPLE_FLOAT}};

/* Each type in both orders, scaled or not, with one product or two. */
enum { FORMATS = 8 * COUNT(sample_types), PLAIN_BYTES = 8 * 5, PLAIN_FLOATS = 8 * 9 };

static inline ws_sample_format format_at(int index, int nchan) {
    const sample_type type = sample_types[index / 8];
    return (ws_sample_format){.nchan = nchan,
                              .nproducts = 1 + index / 4 % 2,
                              .product_bytes = (nchan * type.nbits + 7) / 8,
                              .nbits = type.nbits,
                              .kind = type.kind,
                              .high_first = index % 2,
                              .scaled = index / 2 % 2};
}

static inline void store_bits(const ws_sample_format *format, uint8_t *product, int c, uint32_t bits) {
    const int nbits = format->nbits, width = nbits / 8, bit = c * nbits;
    if (nbits < 8) product[bit / 8] |= bits << (format->high_first ? 8 - nbits - bit % 8 : bit % 8);
    for (int byte = 0; byte < width; byte++)
        product[bit / 8 + (format->high_first ? width - 1 - byte : byte)] = (uint8_t)(bits >> 8 * byte);
}

static inline double store_random_sample(const ws_sample_format *format, uint8_t *product, int c) {
    if (format->kind == WS_SAMPLE_FLOAT) {
        static const float broken[] = {NAN, INFINITY, -INFINITY};
        const float value = below(100) ? (float)(uniform() * 100) : broken[below(COUNT(broken))];
        uint32_t bits;
        memcpy(&bits, &value, sizeof bits);
        store_bits(format, product, c, bits);
        return value;
    }
    const int levels = 1 << format->nbits, bits = below(levels);
    store_bits(format, product, c, bits);
    return format->kind == WS_SAMPLE_SIGNED && bits >= levels / 2 ? bits - levels : bits;
}

static inline void draw_scales(spectra *data) {
    ws_raw *raw = &data->window.raw;
    const size_t offsets = (size_t)data->nrows * raw->format.nchan, scales = offsets * raw->format.nproducts;
    float *scale = host_array(scales, sizeof *scale), *offset = host_array(offsets, sizeof *offset);
    for (size_t i = 0; i < scales; i++)
        scale[i] = (float)(0.8 + 0.4 * uniform());
    for (size_t i = 0; i < offsets; i++)
        offset[i] = below(30) ? (float)((uniform() - 0.5) * 0.2 * data->span) : NAN;
    raw->scale = scale;
    raw->offset = offset;
}

/* Rows change, and gaps start and end, away from multiples of 16. */
static inline spectra random_spectra(const char *kernel, int format_index, int nchan, int count,
                                     int cell_shift) {
    enum { ROW_LENGTH = 75 };
    const ws_sample_format format = format_at(format_index, nchan);
    begin_case("%s of %d x %d %s%d-bit samples%s%s, %d products, cells of %d", kernel, count, nchan,
               format.kind == WS_SAMPLE_SIGNED ? "signed " : "", format.nbits,
               format.high_first ? ", high first" : "", format.scaled ? ", scaled" : "", format.nproducts,
               1 << cell_shift);
    uint8_t *bytes = host_array(count, ws_spectrum_bytes(&format));
    int32_t *row = host_array(count, sizeof *row);
    spectra data = {{{format, bytes, row, NULL, NULL}, count, cell_shift},
                    .nrows = count / ROW_LENGTH + 1,
                    .values = host_array((size_t)count * nchan, sizeof(double)),
                    .span = format.nproducts * (format.nbits == 32 ? 100 : 1 << format.nbits)};
    data.middle = format.kind == WS_SAMPLE_SIGNED ? 0 : data.span / 2;
    if (format.scaled) draw_scales(&data);
    const ws_raw *raw = &data.window.raw;
    for (int t = 0; t < count; t++) {
        const int r = format.scaled ? t / ROW_LENGTH : 0;
        row[t] = t % 701 == 37 || (t % 701 >= 123 && t % 701 < 163) ? WS_ROW_ABSENT : r;
        for (int c = 0; c < nchan; c++) {
            double total = format.scaled ? raw->offset[r * nchan + c] : 0;
            for (int p = 0; p < format.nproducts; p++) {
                uint8_t *product = bytes + ((size_t)t * format.nproducts + p) * format.product_bytes;
                total += store_random_sample(&format, product, c) *
                         (format.scaled ? raw->scale[(r * format.nproducts + p) * nchan + c] : 1);
            }
            data.values[t * nchan + c] = row[t] == WS_ROW_ABSENT ? NAN : total;
        }
    }
    return data;
}

static inline int count_cells(const ws_window *window) {
    return (window->count - 1) / (1 << window->cell_shift) + 1;
}

static inline ws_window window_on_device(const spectra *data) {
    ws_window window = data->window;
    ws_raw *raw = &window.raw;
    const size_t offset_bytes = sizeof(float) * data->nrows * raw->format.nchan;
    raw->bytes = to_device(raw->bytes, window.count * ws_spectrum_bytes(&raw->format));
    raw->row = to_device(raw->row, window.count * sizeof *raw->row);
    if (raw->format.scaled) {
        raw->scale = to_device(raw->scale, offset_bytes * raw->format.nproducts);
        raw->offset = to_device(raw->offset, offset_bytes);
    }
    return window;
}

/* Calls `check` for every format on narrow bands, and for the commonest formats on others. */
static inline void for_each_layout(void (*check)(int format, int nchan)) {
    static const int counts[] = {1, 64, 336, 1000};
    static const int common[] = {8 * 1, 8 * 3 + 3, PLAIN_BYTES, PLAIN_BYTES + 6, PLAIN_FLOATS};
    for (int format = 0; format < FORMATS; format++)
        check(format, format % 3 ? 33 : 7);
    for (int i = 0; i < COUNT(common); i++) {
        for (int w = 0; w < COUNT(counts); w++)
            check(common[i], counts[w]);
    }
}

/* `common` covers whole cells, as it does in a search. */
static inline size_t common_length(const spectra *data) {
    return (size_t)count_cells(&data->window) << data->window.cell_shift;
}

/* Some channels are dead, and some have a gain that saturates them. */
static inline ws_scaling random_scaling(const spectra *data) {
    const int nchan = data->window.raw.format.nchan, cells = count_cells(&data->window) * nchan;
    ws_channel *channels = host_array(nchan, sizeof *channels);
    uint8_t *alive = host_array(cells, 1);
    float *common = host_array(common_length(data), sizeof *common);
    for (int c = 0; c < nchan; c++) {
        channels[c].mean = (float)(data->middle + 0.02 * gaussian() * data->span);
        channels[c].slope = (float)(c % 2 ? 0 : 0.1 * gaussian() * data->span / data->window.count);
        channels[c].gain = (float)((c % 11 == 3 ? 400 : c % 11 == 5 ? 0 : 3 + uniform()) / data->span);
    }
    for (int i = 0; i < cells; i++)
        alive[i] = below(8) > 0;
    for (size_t t = 0; t < common_length(data); t++)
        common[t] = below(50) ? (float)(0.3 * gaussian()) : NAN;
    ws_mesh mesh = ws_mesh_for(nchan, &(ws_windows){.length = 1024});
    mesh.run_shift = WS_MIN(4 + nchan % 3, data->window.cell_shift);
    const size_t nlevels = (common_length(data) >> mesh.run_shift) * mesh.nbands;
    float *levels = below(3) ? host_array(nlevels, sizeof *levels) : NULL;
    for (size_t i = 0; levels && i < nlevels; i++)
        levels[i] = below(20) ? (float)(0.3 * gaussian()) : NAN;
    for (int i = 0; levels && i < cells; i++)
        alive[i] &= channels[i % nchan].gain > 0;
    return (ws_scaling){channels, alive, common, levels, mesh, NULL};
}

static inline double level_of(const ws_scaling *scaling, int t, int c) {
    const ws_mesh mesh = scaling->mesh;
    return scaling->levels ? scaling->levels[(t >> mesh.run_shift) * mesh.nbands + (c >> mesh.band_shift)]
                           : 0;
}

static inline ws_scaling scaling_on_device(const spectra *data, const ws_scaling *scaling) {
    const size_t nchan = data->window.raw.format.nchan;
    return (ws_scaling){to_device(scaling->channels, nchan * sizeof(ws_channel)),
                        to_device(scaling->alive, count_cells(&data->window) * nchan),
                        to_device(scaling->common, common_length(data) * sizeof(float)),
                        scaling->levels
                            ? to_device(scaling->levels, (common_length(data) >> scaling->mesh.run_shift) *
                                                             scaling->mesh.nbands * sizeof(float))
                            : NULL,
                        scaling->mesh,
                        NULL};
}
