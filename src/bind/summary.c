/* A stream reduced along time or frequency, as arrays. */
#include "sinks/summary.h"

#include "bind/array.h"
#include "bind/stream.h"

static double *push_column(lua_State *L, int64_t length) {
    return ws_push_array(L, WS_FLOAT64, 1, &length)->data;
}

/* bandpass(stream): each channel's count, mean and standard deviation */
static int bandpass(lua_State *L) {
    ws_error err;
    const ws_stream *stream = ws_check_stream(L, 1);
    const ws_run *run = ws_stream_run(L, stream);
    ws_bandpass out;
    out.count = push_column(L, stream->header.nchan);
    out.mean = push_column(L, stream->header.nchan);
    out.std = push_column(L, stream->header.nchan);
    return ws_stream_bandpass(stream, run, &out, &err) ? 3 : ws_raise(L, &err);
}

/* band_means(stream, task, first, count, factor), with `first` from 0 */
static int band_means(lua_State *L) {
    ws_error err;
    const ws_stream *stream = ws_check_stream(L, 1);
    const char *task = luaL_checkstring(L, 2);
    int64_t first = luaL_checkinteger(L, 3), count = luaL_checkinteger(L, 4),
            factor = luaL_checkinteger(L, 5);
    luaL_argcheck(L, first >= 0 && count > 0 && count <= stream->header.nsamp - first, 4,
                  "outside the stream");
    luaL_argcheck(L, factor > 0 && factor <= count, 5, "out of range");
    const ws_run *run = ws_stream_run(L, stream);
    double *means = push_column(L, 1 + (count - 1) / factor);
    return ws_stream_band_means(stream, run, task, first, count, factor, means, &err) ? 1 : ws_raise(L, &err);
}

int ws_bind_summary(lua_State *L) {
    return WS_LIBRARY(L, {"bandpass", bandpass}, {"band_means", band_means});
}
