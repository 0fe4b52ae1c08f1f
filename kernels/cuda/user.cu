/* NVRTC is over 100 MB, and is loaded only to compile: a cached kernel needs the driver alone. */
#include <cuda.h>
#include <nvrtc.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "cuda/gpu.cuh"
#include "cuda/library.cuh"

struct ws_code {
    CUmodule module;
    CUfunction entry;
};

namespace {

constexpr int BLOCK = 128; /* as in lua/ws/kernel/prelude.h */

struct Nvrtc : LateLibrary {
    Nvrtc() : LateLibrary("libnvrtc.so." + std::to_string(CUDA_VERSION / 1000)) {}
    WS_LATE(nvrtcCreateProgram);
    WS_LATE(nvrtcCompileProgram);
    WS_LATE(nvrtcGetProgramLogSize);
    WS_LATE(nvrtcGetProgramLog);
    WS_LATE(nvrtcGetCUBINSize);
    WS_LATE(nvrtcGetCUBIN);
    WS_LATE(nvrtcGetPTXSize);
    WS_LATE(nvrtcGetPTX);
    WS_LATE(nvrtcGetNumSupportedArchs);
    WS_LATE(nvrtcGetSupportedArchs);
    WS_LATE(nvrtcDestroyProgram);
    WS_LATE(nvrtcGetErrorString);
};

struct Driver : LateLibrary {
    Driver() : LateLibrary("libcuda.so.1") {}
    WS_LATE(cuModuleLoadData);
    WS_LATE(cuModuleGetFunction);
    WS_LATE(cuModuleUnload);
    WS_LATE(cuLaunchKernel);
    WS_LATE(cuGetErrorString);
};

const Nvrtc &nvrtc() {
    static const Nvrtc library;
    return library;
}

const Driver &driver() {
    static const Driver library;
    return library;
}

bool check(ws_device *device, CUresult status, ws_error *err) {
    if (status == CUDA_SUCCESS) return true;
    const char *text = nullptr;
    driver().cuGetErrorString(status, &text);
    return ws_fail(err, "gpu:%d: %s", device->index, text ? text : "unknown error");
}

bool name_target(ws_device *device, char target[WS_TARGET_BYTES], ws_error *err) {
    int major = 0, minor = 0;
    cudaError_t status = cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device->index);
    cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device->index);
    const char *only_ptx = getenv("CUDA_FORCE_PTX_JIT"); /* the driver then ignores machine code */
    snprintf(target, WS_TARGET_BYTES, "%s_%d%d", only_ptx && *only_ptx == '1' ? "compute" : "sm", major,
             minor);
    return status == cudaSuccess || ws_fail(err, "gpu:%d: %s", device->index, cudaGetErrorString(status));
}

bool take(nvrtcProgram program, nvrtcResult (*measure)(nvrtcProgram, size_t *),
          nvrtcResult (*copy)(nvrtcProgram, char *), ws_bytes *out, ws_error *err) {
    measure(program, &out->size);
    out->bytes = static_cast<char *>(calloc(out->size + 1, 1));
    return (out->bytes && copy(program, out->bytes) == NVRTC_SUCCESS) || ws_fail_memory(err);
}

/* A card that NVRTC does not know gets PTX for the latest earlier one, which the driver compiles. */
std::string known_target(const Nvrtc &rtc, const char *target) {
    int count = 0, best = 0;
    rtc.nvrtcGetNumSupportedArchs(&count);
    std::vector<int> known(count);
    rtc.nvrtcGetSupportedArchs(known.data());
    const long wanted = strtol(target + strcspn(target, "0123456789"), nullptr, 10);
    for (int architecture : known)
        if (architecture <= wanted && architecture > best) best = architecture;
    return best && best != wanted ? "compute_" + std::to_string(best) : target;
}

bool compile(const char *target, const char *source, bool fast, ws_bytes *binary, ws_bytes *log,
             ws_error *err) {
    const Nvrtc &rtc = nvrtc();
    if (!rtc.usable("NVRTC", err)) return false;
    nvrtcProgram program;
    if (rtc.nvrtcCreateProgram(&program, source, "kernel.c", 0, nullptr, nullptr) != NVRTC_SUCCESS)
        return ws_fail_memory(err);
    const std::string architecture = "--gpu-architecture=" + known_target(rtc, target);
    const bool ptx = architecture.find("compute_") != std::string::npos;
    /* C allows the narrowing in {1, n}, which C++ does not. */
    const char *options[] = {architecture.c_str(), "--std=c++20", "--device-as-default-execution-space",
                             "--diag-suppress=2361,2362", fast ? "--use_fast_math" : "--fmad=false"};
    nvrtcResult status = rtc.nvrtcCompileProgram(program, sizeof options / sizeof *options, options);
    bool ok = status == NVRTC_SUCCESS && take(program, ptx ? rtc.nvrtcGetPTXSize : rtc.nvrtcGetCUBINSize,
                                              ptx ? rtc.nvrtcGetPTX : rtc.nvrtcGetCUBIN, binary, err);
    if (status != NVRTC_SUCCESS) {
        take(program, rtc.nvrtcGetProgramLogSize, rtc.nvrtcGetProgramLog, log, err);
        ws_fail(err, "NVRTC: %s", rtc.nvrtcGetErrorString(status));
    }
    rtc.nvrtcDestroyProgram(&program);
    return ok;
}

void unload(ws_device *device, ws_code *code) {
    for (int queue = 0; queue < WS_QUEUES; queue++)
        ws_gpu_check(device, cudaStreamSynchronize(ws_gpu_stream(device, (ws_queue)queue)));
    if (code->module) driver().cuModuleUnload(code->module);
    ws_gpu_count_handles(device, -1);
    delete code;
}

ws_code *load(ws_device *device, const ws_bytes *binary, ws_error *err) {
    if (!driver().usable("the NVIDIA driver", err)) return nullptr;
    ws_gpu_stream(device, WS_QUEUE_MAIN);
    auto *code = new ws_code{};
    ws_gpu_count_handles(device, 1);
    if (check(device, driver().cuModuleLoadData(&code->module, binary->bytes), err) &&
        check(device, driver().cuModuleGetFunction(&code->entry, code->module, "ws_entry"), err))
        return code;
    unload(device, code);
    return nullptr;
}

bool launch(ws_device *device, const ws_code *code, const ws_launch *job, const ws_run *, ws_error *err) {
    void *arguments[] = {const_cast<ws_value *>(job->slots)};
    cudaStream_t stream = ws_gpu_stream(device, job->queue);
    return check(device,
                 driver().cuLaunchKernel(code->entry, ws_blocks(ws_launch_items(job), BLOCK), 1, 1, BLOCK, 1,
                                         1, 0, stream, arguments, nullptr),
                 err);
}

} // namespace

const ws_user_kernels ws_gpu_user_kernels = {
    .target = name_target, .compile = compile, .load = load, .unload = unload, .launch = launch};
