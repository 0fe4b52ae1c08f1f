/* FFTs through cuFFT, which is loaded on first use: it is some 300 MB that a burst search does not need. */
#include <cufftXt.h>
#include <dlfcn.h>

#include <cstdio>
#include <new>

#include "cuda/array.cuh"

struct ws_fft_plan {
    cufftHandle handle;
    int direction;
};

namespace {

#define CUFFT_FUNCTIONS(X)                                                                                   \
    X(cufftCreate)                                                                                           \
    X(cufftSetAutoAllocation)                                                                                \
    X(cufftXtMakePlanMany) X(cufftSetStream) X(cufftSetWorkArea) X(cufftXtExec) X(cufftDestroy)

struct Library {
#define DECLARE(name) decltype(&::name) name;
    CUFFT_FUNCTIONS(DECLARE)
    bool loaded;
    ws_error why_not;
};

Library load() {
    Library library{};
    char name[32];
    snprintf(name, sizeof name, "libcufft.so.%d", CUFFT_VER_MAJOR);
    void *handle = dlopen(name, RTLD_NOW);
    library.loaded = handle != nullptr;
#define RESOLVE(name)                                                                                        \
    library.loaded = library.loaded && (library.name = (decltype(&::name))dlsym(handle, #name));
    CUFFT_FUNCTIONS(RESOLVE)
    if (!library.loaded)
        ws_fail(&library.why_not,
                "cannot load cuFFT (%s): add CUDA's libraries to LD_LIBRARY_PATH, or work on the cpu",
                dlerror());
    return library;
}

const Library &cufft() {
    static const Library library = load();
    return library;
}

bool check(cufftResult status, const char *action, ws_error *err) {
    if (status == CUFFT_SUCCESS) return true;
    if (status == CUFFT_ALLOC_FAILED)
        return ws_fail(err, "out of memory on the gpu: no room to %s an FFT", action);
    return ws_fail(err, "cuFFT cannot %s this transform (its error %d)", action, (int)status);
}

/* The caller provides the work area, so that it is counted with the arrays and idle plans hold none. */
bool make(cufftHandle handle, const ws_fft_shape *shape, size_t *work_bytes, ws_error *err) {
    cudaDataType real = shape->is_double ? CUDA_R_64F : CUDA_R_32F,
                 complex = shape->is_double ? CUDA_C_64F : CUDA_C_32F;
    cudaDataType in = shape->kind == WS_FFT_REAL_FORWARD ? real : complex;
    cudaDataType out = shape->kind == WS_FFT_REAL_INVERSE ? real : complex;
    long long length = shape->length;
    return check(cufft().cufftSetAutoAllocation(handle, 0), "plan", err) &&
           check(cufft().cufftXtMakePlanMany(handle, 1, &length, nullptr, 1, 1, in, nullptr, 1, 1, out,
                                             shape->rows, work_bytes, complex),
                 "plan", err);
}

} // namespace

void ws_gpu_fft_load() {
    cufft();
}

ws_fft_plan *ws_gpu_fft_plan(ws_device *device, const ws_fft_shape *shape, size_t *work_bytes,
                             ws_error *err) {
    if (!cufft().loaded) {
        *err = cufft().why_not;
        return nullptr;
    }
    /* cuFFT plans for the current device, and can use freed memory only once the lane has reached the frees.
     */
    if (!device->backend->wait(device, WS_LANE_MAIN, err)) return nullptr;
    bool forward = shape->kind == WS_FFT_FORWARD || shape->kind == WS_FFT_REAL_FORWARD;
    ws_fft_plan made = {0, forward ? CUFFT_FORWARD : CUFFT_INVERSE};
    if (!check(cufft().cufftCreate(&made.handle), "plan", err)) return nullptr;
    if (make(made.handle, shape, work_bytes, err)) {
        if (auto *plan = new (std::nothrow) ws_fft_plan(made)) return plan;
        ws_fail_memory(err);
    }
    cufft().cufftDestroy(made.handle);
    return nullptr;
}

bool ws_gpu_fft_run(ws_device *device, ws_fft_plan *plan, void *in, void *out, void *work, ws_error *err) {
    cudaStream_t stream = ws_gpu_stream(device, WS_LANE_MAIN);
    return check(cufft().cufftSetStream(plan->handle, stream), "run", err) &&
           check(cufft().cufftSetWorkArea(plan->handle, work), "run", err) &&
           check(cufft().cufftXtExec(plan->handle, in, out, plan->direction), "run", err);
}

void ws_gpu_fft_free(ws_device *device, ws_fft_plan *plan) {
    ws_gpu_check(device, cudaStreamSynchronize(ws_gpu_stream(device, WS_LANE_MAIN)));
    cufft().cufftDestroy(plan->handle);
    delete plan;
}
