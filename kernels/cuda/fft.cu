/* FFTs through cuFFT, which is loaded on first use: it is some 300 MB that a burst search does not need. */
#include <cufftXt.h>

#include <new>

#include "cuda/gpu.cuh"
#include "cuda/library.cuh"

struct ws_fft_plan {
    cufftHandle handle;
    int direction;
};

namespace {

struct Cufft : LateLibrary {
    Cufft() : LateLibrary("libcufft.so." + std::to_string(CUFFT_VER_MAJOR)) {}
    WS_LATE(cufftCreate);
    WS_LATE(cufftSetAutoAllocation);
    WS_LATE(cufftXtMakePlanMany);
    WS_LATE(cufftSetStream);
    WS_LATE(cufftSetWorkArea);
    WS_LATE(cufftXtExec);
    WS_LATE(cufftDestroy);
};

const Cufft &cufft() {
    static const Cufft library;
    return library;
}

bool check(cufftResult status, const char *action, ws_error *err) {
    if (status == CUFFT_SUCCESS) return true;
    if (status == CUFFT_ALLOC_FAILED)
        return ws_fail(err, "out of memory on the gpu: no room to %s an FFT", action);
    /* On a full card, cuFFT may also give its internal error. */
    size_t unused = 0, total = 0;
    if (cudaMemGetInfo(&unused, &total) != cudaSuccess) cudaGetLastError();
    return ws_fail(err, "cuFFT cannot %s this transform (its error %d), with %zu MiB of GPU memory free",
                   action, (int)status, unused >> 20);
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
    if (!cufft().usable("cuFFT", err)) return nullptr;
    /* cuFFT plans for the current device, and can use freed memory only once the queue has reached the frees.
     */
    if (!device->backend->wait(device, WS_QUEUE_MAIN, err)) return nullptr;
    bool forward = shape->kind == WS_FFT_FORWARD || shape->kind == WS_FFT_REAL_FORWARD;
    ws_fft_plan made = {0, forward ? CUFFT_FORWARD : CUFFT_INVERSE};
    if (!check(cufft().cufftCreate(&made.handle), "plan", err)) return nullptr;
    if (make(made.handle, shape, work_bytes, err)) {
        if (auto *plan = new (std::nothrow) ws_fft_plan(made)) {
            ws_gpu_count_handles(device, 1);
            return plan;
        }
        ws_fail_memory(err);
    }
    cufft().cufftDestroy(made.handle);
    return nullptr;
}

bool ws_gpu_fft_run(ws_device *device, ws_fft_plan *plan, void *in, void *out, void *work, ws_error *err) {
    cudaStream_t stream = ws_gpu_stream(device, WS_QUEUE_MAIN);
    return check(cufft().cufftSetStream(plan->handle, stream), "run", err) &&
           check(cufft().cufftSetWorkArea(plan->handle, work), "run", err) &&
           check(cufft().cufftXtExec(plan->handle, in, out, plan->direction), "run", err);
}

void ws_gpu_fft_free(ws_device *device, ws_fft_plan *plan) {
    ws_gpu_check(device, cudaStreamSynchronize(ws_gpu_stream(device, WS_QUEUE_MAIN)));
    cufft().cufftDestroy(plan->handle);
    ws_gpu_count_handles(device, -1);
    delete plan;
}
