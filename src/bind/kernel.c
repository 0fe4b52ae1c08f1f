/* Users' kernels. A text is {name, source, sites, fast}, and slots are a list of integers, floats and arrays
 * for ws_launch's slots from 1 on, with a `rank`. */
#include <stdlib.h>

#include "backend/array_math.h"
#include "backend/code_cache.h"
#include "bind/array.h"
#include "bind/stream.h"
#include "core/plugin.h"
#include "stages/apply.h"

#define PROGRAM "ws.program"
/* The collector cannot see loaded code, which on the CPU holds a file descriptor. */
#define KIB_PER_PROGRAM 256

/* The table at `index` keeps the strings alive. */
static ws_program_text check_text(lua_State *L, int index) {
    lua_getfield(L, index, "name");
    lua_getfield(L, index, "source");
    lua_getfield(L, index, "sites");
    ws_program_text text = {luaL_checkstring(L, -3), luaL_checkstring(L, -2), lua_tostring(L, -1),
                            ws_get_boolean(L, index, "fast")};
    lua_pop(L, 3);
    return text;
}

/* Returns nil and the compiler's log if there is one, and otherwise raises. */
static int fail_compiling(lua_State *L, ws_bytes log, const ws_error *err) {
    if (!log.bytes) return ws_raise(L, err);
    lua_pushnil(L);
    lua_pushstring(L, log.bytes);
    free(log.bytes);
    return 2;
}

/* load(text, device) */
static int load(lua_State *L) {
    ws_program_text text = check_text(L, 1);
    ws_device *device = ws_session_device(L, luaL_checkstring(L, 2));
    ws_hasten_collector(L, KIB_PER_PROGRAM);
    ws_program *program = ws_new_object(L, PROGRAM, sizeof *program);
    lua_pushvalue(L, 1);
    lua_setiuservalue(L, -2, 1);
    ws_bytes log = {0};
    ws_error err;
    return ws_program_load(program, &text, device, &log, &err) ? 1 : fail_compiling(L, log, &err);
}

static int unload(lua_State *L) {
    ws_program_unload(luaL_checkudata(L, 1, PROGRAM));
    return 0;
}

/* compile_for(text, architecture) fills the cache for a GPU that need not be here. */
static int compile_for(lua_State *L) {
    ws_program_text text = check_text(L, 1);
    const char *architecture = luaL_checkstring(L, 2);
    ws_error err;
    ws_bytes binary = {0}, log = {0};
    const ws_backend *gpu = ws_plugin_table("cuda", "ws_cuda_backend", WS_BACKEND_VERSION, &err);
    bool ok = gpu && ws_compile_cached(gpu->user, architecture, text.source, text.fast, &binary, &log, &err);
    free(binary.bytes);
    lua_pushboolean(L, ok);
    return ok ? 1 : fail_compiling(L, log, &err);
}

/* Fills in the numbers, and notes which slots are arrays. */
static void check_slots(lua_State *L, int index, ws_launch *launch, const ws_array *arrays[WS_LAUNCH_SLOTS]) {
    lua_Integer count = luaL_len(L, index);
    if (count >= WS_LAUNCH_SLOTS)
        ws_raisef(L, "a kernel has at most %d arguments, lengths and indices", WS_LAUNCH_SLOTS - 1);
    launch->rank = (int)ws_get_number(L, index, "rank", 1);
    for (int slot = 1; slot <= count; slot++) {
        if (lua_geti(L, index, slot) != LUA_TNUMBER)
            arrays[slot] = ws_check_array(L, -1);
        else if (lua_isinteger(L, -1))
            launch->slots[slot].integer = lua_tointeger(L, -1);
        else
            launch->slots[slot].real = lua_tonumber(L, -1);
        lua_pop(L, 1);
    }
}

static size_t array_bytes(const ws_array *array) {
    return (size_t)ws_array_size(array) * ws_type_bytes(array->type);
}

/* Of packed arrays on one device. */
static bool overlap(const ws_array *a, const ws_array *b) {
    const char *a_start = a->data, *b_start = b->data;
    return a->storage == b->storage && a_start < b_start + array_bytes(b) &&
           b_start < a_start + array_bytes(a);
}

typedef struct {
    ws_launch launch;
    const ws_array *given[WS_LAUNCH_SLOTS];
    ws_array packed[WS_LAUNCH_SLOTS];
    bool written[WS_LAUNCH_SLOTS];
} call;

/* The compiler is promised that no other array changes when one is written, so an input that overlaps an
 * output is copied. */
static bool separate(call *job, int output, const char *name, ws_error *err) {
    for (int slot = 1; slot < WS_LAUNCH_SLOTS; slot++) {
        ws_array *other = &job->packed[slot], copy;
        if (slot == output || !other->storage || !overlap(other, &job->packed[output])) continue;
        if (job->written[slot]) return ws_fail(err, "%s: two arrays that it writes share memory", name);
        if (!ws_array_copy(&copy, other, other->type, err)) return false;
        ws_array_release(other);
        *other = copy;
    }
    return true;
}

static bool pack_and_run(const ws_program *program, call *job, ws_heap *heap, ws_error *err) {
    for (int slot = 1; slot < WS_LAUNCH_SLOTS; slot++) {
        const ws_array *given = job->given[slot];
        if (given && !ws_array_pack(&job->packed[slot], given, given->type, heap, err)) return false;
    }
    for (int slot = 1; slot < WS_LAUNCH_SLOTS; slot++)
        if (job->written[slot] && !separate(job, slot, program->text.name, err)) return false;
    for (int slot = 1; slot < WS_LAUNCH_SLOTS; slot++)
        if (job->given[slot]) job->launch.slots[slot].pointer = job->packed[slot].data;
    if (!ws_program_run(program, &job->launch, ws_session_host_run(), err)) return false;
    for (int slot = 1; slot < WS_LAUNCH_SLOTS; slot++)
        if (job->written[slot] && job->packed[slot].storage != job->given[slot]->storage &&
            !ws_array_assign(job->given[slot], &(ws_operand){.array = &job->packed[slot]}, err))
            return false;
    return true;
}

/* run(program, slots, written), where written[slot] is true for an array that the kernel may change */
static int run(lua_State *L) {
    const ws_program *program = luaL_checkudata(L, 1, PROGRAM);
    call job = {0};
    check_slots(L, 2, &job.launch, job.given);
    for (int slot = 1; slot < WS_LAUNCH_SLOTS; slot++) {
        if (!job.given[slot]) continue;
        job.written[slot] = lua_geti(L, 3, slot) != LUA_TNIL;
        ws_array_version_of(job.given[slot])->writes += job.written[slot];
        lua_pop(L, 1);
    }
    ws_heap *heap = ws_device_heap(L, program->device);
    program->device->threads = ws_session_host_run()->threads;
    ws_error err;
    bool ok = pack_and_run(program, &job, heap, &err);
    for (int slot = 1; slot < WS_LAUNCH_SLOTS; slot++)
        ws_array_release(&job.packed[slot]);
    return ok ? 0 : ws_raise(L, &err);
}

/* wait(device) */
static int wait_for_device(lua_State *L) {
    ws_device *device = ws_session_device(L, luaL_checkstring(L, 1));
    ws_error err;
    return device->backend->wait(device, WS_QUEUE_MAIN, &err) ? 0 : ws_raise(L, &err);
}

/* block_length(stream, halo) */
static int block_length(lua_State *L) {
    const ws_stream *stream = ws_check_stream(L, 1);
    const ws_header *header = &stream->header;
    int64_t length = ws_apply_block_length(header, luaL_checkinteger(L, 2));
    if (length > WS_MAX_BLOCK_FLOATS / header->nchan)
        return ws_raisef(L, "stream:apply: with this halo a block would be over 1 GiB; downsample first");
    ws_error err;
    if (!ws_stream_peek(stream, length, ws_session_host_run(), &err)) return ws_raise(L, &err);
    lua_pushinteger(L, ws_apply_block_length(header, lua_tointeger(L, 2))); /* a pipe may have ended */
    ;
    return 1;
}

/* apply(stream, text, slots, {input_slot, output_slot, first_slot, halo}); arrays are packed, on the host */
static int apply(lua_State *L) {
    ws_stream *input = ws_check_stream(L, 1);
    ws_apply_settings settings = {.text = check_text(L, 2),
                                  .input_slot = (int)ws_get_number(L, 4, "input_slot", 0),
                                  .output_slot = (int)ws_get_number(L, 4, "output_slot", 0),
                                  .first_slot = (int)ws_get_number(L, 4, "first_slot", 0),
                                  .halo = (int64_t)ws_get_number(L, 4, "halo", 0)};
    const ws_array *arrays[WS_LAUNCH_SLOTS] = {0};
    check_slots(L, 3, &settings.launch, arrays);
    for (int slot = 1; slot < WS_LAUNCH_SLOTS; slot++)
        if (arrays[slot]) settings.tables[slot] = (ws_bytes){arrays[slot]->data, array_bytes(arrays[slot])};
    ws_error err;
    ws_stream **stream = ws_new_stream(L);
    *stream = ws_stream_apply(input, &settings, &err);
    return *stream ? 1 : ws_raise(L, &err);
}

int ws_bind_kernel(lua_State *L) {
    ws_define_type(L, PROGRAM, unload, WS_WHEN_COLLECTED);
    return WS_LIBRARY(L, {"load", load}, {"compile_for", compile_for}, {"run", run},
                      {"wait", wait_for_device}, {"apply", apply}, {"block_length", block_length});
}
