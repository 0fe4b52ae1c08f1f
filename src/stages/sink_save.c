#include "stages/sink.h"

bool ws_stream_save(const ws_stream *stream, const char *path, const ws_save_options *options,
                    const ws_run *run, ws_error *err) {
    return ws_fail(err, "%s: there is no writer for this format", path);
}
