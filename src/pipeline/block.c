#include "pipeline/block.h"

ws_rows ws_rows_lay_out(const ws_encoding *encoding, int length, ws_arena *memory) {
    ws_rows rows = {.offset_bytes = (size_t)encoding->nrows * encoding->format.nchan * sizeof(float)};
    rows.scale_bytes = rows.offset_bytes * encoding->format.nproducts;
    rows.row = ws_arena_take(memory, length * sizeof *rows.row);
    rows.scale = ws_arena_take(memory, rows.scale_bytes);
    rows.offset = ws_arena_take(memory, rows.offset_bytes);
    return rows;
}

void ws_block_lay_out(ws_block *block, const ws_encoding *encoding, int length, ws_arena *device_memory) {
    const size_t nchan = encoding->format.nchan;
    ws_scaling scaling = {0};
    if (encoding->windows.length) {
        scaling.alive = ws_arena_take(device_memory, WS_WINDOW_CELLS * nchan);
        scaling.common = ws_arena_take(device_memory, length * sizeof(float));
        scaling.mesh = ws_mesh_for((int)nchan, &encoding->windows);
        block->levels = ws_arena_take(device_memory, ws_levels_bytes((int)nchan, &encoding->windows));
    }
    for (int p = 0; p < encoding->nproducts; p++) {
        const uint8_t *bytes = ws_arena_take(device_memory, length * ws_spectrum_bytes(&encoding->format));
        const ws_rows rows = ws_rows_lay_out(encoding, length, device_memory);
        if (encoding->windows.length)
            scaling.channels = ws_arena_take(device_memory, nchan * sizeof(ws_channel));
        block->planes[p] = (ws_plane){{.raw = {encoding->format, bytes, rows.row, rows.scale, rows.offset},
                                       .cell_shift = encoding->windows.cell_shift},
                                      scaling};
    }
}

ws_floats ws_block_floats(const ws_block *block) {
    const ws_raw *raw = &block->planes[0].window.raw;
    const float *second = (const float *)block->planes[1].window.raw.bytes;
    float *data = (float *)raw->bytes;
    return (ws_floats){data, raw->format.nchan, second ? second - data : 0, 0, raw->format.nchan, NAN};
}
