/* A GPU as a device: start-up, memory, queues and transfers. */
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <future>
#include <mutex>
#include <new>
#include <thread>
#include <utility>
#include <vector>

#include "cuda/gpu.cuh"

extern "C" const ws_backend ws_cuda_backend;

namespace {

constexpr int BUFFERS_PER_READER = 2;
constexpr int READERS_BUFFERS = WS_MAX_READERS * BUFFERS_PER_READER; /* then one a queue, for downloads */
/* Freed memory up to this much stays ours, so that the next search or temporary need not map it again. */
constexpr uint64_t POOL_KEEPS = uint64_t{4} << 30;

struct Reader {
    std::mutex turn; /* held from `stage` to `send` */
    cudaEvent_t copied[BUFFERS_PER_READER];
    int next;
};

struct Charge {
    cudaEvent_t from;
    int timer;
};

struct Gpu : ws_device {
    std::shared_future<void> started;
    std::thread::id owner = std::this_thread::get_id();
    bool has_context{};
    std::atomic<int> handles{}; /* modules and FFT plans, which a context takes with it */
    std::atomic<cudaError_t> failure{cudaSuccess};
    cudaMemPool_t pool{};
    cudaStream_t queues[WS_QUEUES]{}, bulk{};
    cudaEvent_t sent{};
    std::mutex staging_lock, download_locks[WS_QUEUES];
    std::atomic<char *> staging{};
    Reader readers[WS_MAX_READERS]{};
    std::vector<Charge> charges[WS_QUEUES];
};

void start(Gpu *gpu) {
    int lowest = 0, highest = 0;
    uint64_t keeps = POOL_KEEPS;
    gpu->failure = cudaSuccess;
    if (!ws_gpu_check(gpu, cudaSetDevice(gpu->index))) return;
    gpu->has_context = true;
    ws_gpu_check(gpu, cudaDeviceGetStreamPriorityRange(&lowest, &highest));
    for (int queue = 0; queue < WS_QUEUES; queue++)
        ws_gpu_check(gpu, cudaStreamCreateWithPriority(&gpu->queues[queue], cudaStreamNonBlocking,
                                                       queue == WS_QUEUE_MAIN ? lowest : highest));
    ws_gpu_check(gpu, cudaStreamCreateWithFlags(&gpu->bulk, cudaStreamNonBlocking));
    ws_gpu_check(gpu, cudaEventCreateWithFlags(&gpu->sent, cudaEventDisableTiming));
    ws_gpu_check(gpu, cudaDeviceGetDefaultMemPool(&gpu->pool, gpu->index));
    ws_gpu_check(gpu, cudaMemPoolSetAttribute(gpu->pool, cudaMemPoolAttrReleaseThreshold, &keeps));
}

Gpu *ready(ws_device *device) {
    auto *gpu = static_cast<Gpu *>(device);
    gpu->started.wait();
    if (!gpu->has_context) start(gpu); /* other programs may have left the card no room for one */
    ws_gpu_check(gpu, cudaSetDevice(gpu->index));
    return gpu;
}

int count(ws_error *why_none) {
    /* A context makes 8 otherwise. Each takes time to make and to free, and a search is no faster for them.
     */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1", 0);
    int devices = 0;
    cudaError_t status = cudaGetDeviceCount(&devices);
    if (status == cudaSuccess) return devices;
    ws_fail(why_none, "%s",
            status == cudaErrorInsufficientDriver ? "the NVIDIA driver is missing, or too old for this build"
                                                  : cudaGetErrorString(status));
    return 0;
}

bool describe(int index, ws_device_info *info, ws_error *err) {
    cudaDeviceProp properties;
    cudaError_t status = cudaGetDeviceProperties(&properties, index);
    if (status != cudaSuccess) return ws_fail(err, "gpu:%d: %s", index, cudaGetErrorString(status));
    snprintf(info->name, sizeof info->name, "%.100s", properties.name);
    info->memory = properties.totalGlobalMem;
    for (int i = 0; i < 16; i++)
        snprintf(info->uuid + 2 * i, 3, "%02x", (unsigned char)properties.uuid.bytes[i]);
    int mode = cudaComputeModeDefault;
    cudaDeviceGetAttribute(&mode, cudaDevAttrComputeMode, index);
    info->exclusive = mode == cudaComputeModeExclusiveProcess;
    return true;
}

ws_device *open_device(int index, ws_error *err) {
    auto *gpu = new (std::nothrow) Gpu();
    if (!gpu) {
        ws_fail_memory(err);
        return nullptr;
    }
    gpu->backend = &ws_cuda_backend;
    gpu->index = index;
    gpu->started = std::async(std::launch::async, start, gpu).share();
    return gpu;
}

/* Makes the device current and idle, if this process has a context on it. */
bool finish_work(Gpu *gpu) {
    gpu->started.wait();
    if (gpu->has_context) ws_gpu_check(ready(gpu), cudaDeviceSynchronize());
    return gpu->has_context;
}

/* Undoes `start`, and what later work added. */
void stop(Gpu *gpu) {
    for (int queue = 0; queue < WS_QUEUES; queue++) {
        for (Charge charge : gpu->charges[queue])
            cudaEventDestroy(charge.from);
        gpu->charges[queue].clear();
        if (gpu->queues[queue]) cudaStreamDestroy(std::exchange(gpu->queues[queue], nullptr));
    }
    for (Reader &reader : gpu->readers)
        for (cudaEvent_t &copied : reader.copied)
            if (copied) cudaEventDestroy(std::exchange(copied, nullptr));
    if (gpu->bulk) cudaStreamDestroy(std::exchange(gpu->bulk, nullptr));
    if (gpu->sent) cudaEventDestroy(std::exchange(gpu->sent, nullptr));
    if (gpu->pool) cudaMemPoolTrimTo(std::exchange(gpu->pool, nullptr), 0);
    cudaFreeHost(gpu->staging.exchange(nullptr));
    gpu->has_context = false;
}

void close_device(ws_device *device) {
    auto *gpu = static_cast<Gpu *>(device);
    if (finish_work(gpu)) stop(gpu);
    delete gpu;
}

bool drop_context(ws_device *device) {
    auto *gpu = static_cast<Gpu *>(device);
    if (!finish_work(gpu)) return true;
    uint64_t used = 0;
    ws_gpu_check(gpu, cudaMemPoolGetAttribute(gpu->pool, cudaMemPoolAttrUsedMemCurrent, &used));
    if (used || gpu->handles) return false;
    stop(gpu);
    return ws_gpu_check(gpu, cudaDeviceReset());
}

/* A thread that works ahead must not clear what may be the failure of a search. */
bool report(Gpu *gpu, ws_error *err) {
    const bool clears = std::this_thread::get_id() == gpu->owner;
    cudaError_t failure = clears ? gpu->failure.exchange(cudaSuccess) : gpu->failure.load();
    return failure == cudaSuccess || ws_fail(err, "gpu:%d: %s", gpu->index, cudaGetErrorString(failure));
}

size_t free_memory(ws_device *device) {
    Gpu *gpu = ready(device);
    if (!gpu->pool) return 0;
    size_t unused = 0, total = 0;
    uint64_t reserved = 0, used = 0;
    ws_gpu_check(gpu, cudaMemGetInfo(&unused, &total));
    ws_gpu_check(gpu, cudaMemPoolGetAttribute(gpu->pool, cudaMemPoolAttrReservedMemCurrent, &reserved));
    ws_gpu_check(gpu, cudaMemPoolGetAttribute(gpu->pool, cudaMemPoolAttrUsedMemCurrent, &used));
    return unused + (reserved - used);
}

void *alloc(ws_device *device, size_t bytes) {
    Gpu *gpu = ready(device);
    void *memory = nullptr;
    cudaError_t status = cudaMallocAsync(&memory, bytes ? bytes : 1, gpu->queues[WS_QUEUE_MAIN]);
    if (status == cudaErrorMemoryAllocation) {
        cudaGetLastError();
        return nullptr;
    }
    /* Other queues may use it only once the main one has come this far. */
    ws_gpu_check(gpu, status);
    ws_gpu_check(gpu, cudaStreamSynchronize(gpu->queues[WS_QUEUE_MAIN]));
    return memory;
}

void release(ws_device *device, void *memory) {
    if (!memory) return;
    Gpu *gpu = ready(device);
    ws_gpu_check(gpu, cudaStreamSynchronize(gpu->bulk));
    for (int queue = WS_QUEUE_MAIN + 1; queue < WS_QUEUES; queue++)
        ws_gpu_check(gpu, cudaStreamSynchronize(gpu->queues[queue]));
    ws_gpu_check(gpu, cudaFreeAsync(memory, gpu->queues[WS_QUEUE_MAIN]));
}

void fill(ws_device *device, ws_queue queue, void *dst, int byte, size_t bytes) {
    ws_gpu_check(device, cudaMemsetAsync(dst, byte, bytes, ws_gpu_stream(device, queue)));
}

void upload(ws_device *device, ws_queue queue, void *dst, const void *src, size_t bytes) {
    ws_gpu_check(device,
                 cudaMemcpyAsync(dst, src, bytes, cudaMemcpyHostToDevice, ws_gpu_stream(device, queue)));
}

void copy(ws_device *device, ws_queue queue, void *dst, const void *src, size_t bytes) {
    ws_gpu_check(device,
                 cudaMemcpyAsync(dst, src, bytes, cudaMemcpyDeviceToDevice, ws_gpu_stream(device, queue)));
}

bool wait_for_queue(ws_device *device, ws_queue queue, ws_error *err) {
    ws_gpu_check(device, cudaStreamSynchronize(ws_gpu_stream(device, queue)));
    return report(static_cast<Gpu *>(device), err);
}

bool copy_to_host(Gpu *gpu, ws_queue queue, void *dst, const void *src, size_t bytes, ws_error *err) {
    ws_gpu_check(gpu, cudaMemcpyAsync(dst, src, bytes, cudaMemcpyDeviceToHost, gpu->queues[queue]));
    return wait_for_queue(gpu, queue, err);
}

/* A copy to pageable memory holds a lock that the readers need, even while it waits for its queue. */
/* The driver's own copies to ordinary memory hold up other threads' work. */
constexpr size_t MOST_STAGED_DOWNLOAD = 16 * WS_STAGING_BYTES;

bool download(ws_device *device, ws_queue queue, void *dst, const void *src, size_t bytes, ws_error *err) {
    Gpu *gpu = ready(device);
    if (!gpu->staging || bytes > MOST_STAGED_DOWNLOAD)
        return wait_for_queue(gpu, queue, err) && copy_to_host(gpu, queue, dst, src, bytes, err);
    const std::lock_guard<std::mutex> lock(gpu->download_locks[queue]);
    char *pinned = gpu->staging + (READERS_BUFFERS + queue) * WS_STAGING_BYTES;
    size_t done = 0;
    do {
        const size_t piece = std::min(bytes - done, WS_STAGING_BYTES);
        if (!copy_to_host(gpu, queue, pinned, static_cast<const char *>(src) + done, piece, err))
            return false;
        memcpy(static_cast<char *>(dst) + done, pinned, piece);
        done += piece;
    } while (done < bytes);
    return true;
}

char *staging_buffer(Gpu *gpu, int reader) {
    return gpu->staging + (reader * BUFFERS_PER_READER + gpu->readers[reader].next) * WS_STAGING_BYTES;
}

/* Tries again at each use until it succeeds. */
bool make_staging(Gpu *gpu) {
    const std::lock_guard<std::mutex> lock(gpu->staging_lock);
    if (gpu->staging) return true;
    cudaError_t status = cudaSuccess;
    for (Reader &reader : gpu->readers)
        for (cudaEvent_t &copied : reader.copied)
            if (!copied && status == cudaSuccess)
                status = cudaEventCreateWithFlags(&copied, cudaEventDisableTiming);
    char *memory = nullptr;
    if (status == cudaSuccess)
        status = cudaMallocHost(&memory, (READERS_BUFFERS + WS_QUEUES) * WS_STAGING_BYTES);
    if (status == cudaSuccess)
        gpu->staging = memory;
    else
        cudaGetLastError();
    return status == cudaSuccess;
}

void *stage(ws_device *device, int reader, void *) {
    Gpu *gpu = ready(device);
    Reader &own = gpu->readers[reader];
    own.turn.lock();
    if (make_staging(gpu) && ws_gpu_check(gpu, cudaEventSynchronize(own.copied[own.next])))
        return staging_buffer(gpu, reader);
    own.turn.unlock();
    return nullptr;
}

void send(ws_device *device, int reader, void *dst, size_t bytes) {
    auto *gpu = static_cast<Gpu *>(device);
    Reader &own = gpu->readers[reader];
    const std::lock_guard<std::mutex> turn(own.turn, std::adopt_lock);
    if (!bytes) return;
    ws_gpu_check(gpu,
                 cudaMemcpyAsync(dst, staging_buffer(gpu, reader), bytes, cudaMemcpyHostToDevice, gpu->bulk));
    ws_gpu_check(gpu, cudaEventRecord(own.copied[own.next], gpu->bulk));
    own.next = (own.next + 1) % BUFFERS_PER_READER;
}

bool receive(ws_device *device, int reader, ws_queue queue, void *dst, const void *src, size_t bytes,
             ws_error *err) {
    void *pinned = bytes <= WS_STAGING_BYTES ? stage(device, reader, nullptr) : nullptr;
    if (!pinned) return download(device, queue, dst, src, bytes, err);
    const bool ok = copy_to_host(static_cast<Gpu *>(device), queue, pinned, src, bytes, err);
    memcpy(dst, pinned, bytes);
    send(device, reader, nullptr, 0);
    return ok;
}

void await_sent(ws_device *device, ws_queue queue) {
    Gpu *gpu = ready(device);
    ws_gpu_check(gpu, cudaEventRecord(gpu->sent, gpu->bulk));
    ws_gpu_check(gpu, cudaStreamWaitEvent(gpu->queues[queue], gpu->sent));
}

void charge(ws_device *device, ws_queue queue, int timer) {
    Gpu *gpu = ready(device);
    cudaEvent_t from;
    if (!ws_gpu_check(gpu, cudaEventCreate(&from))) return;
    ws_gpu_check(gpu, cudaEventRecord(from, gpu->queues[queue]));
    gpu->charges[queue].push_back({from, timer});
}

void collect_time(ws_device *device, ws_queue queue, double *seconds) {
    std::vector<Charge> &charges = ready(device)->charges[queue];
    size_t done = 0;
    for (; done + 1 < charges.size() && cudaEventQuery(charges[done + 1].from) == cudaSuccess; done++) {
        float ms = 0;
        ws_gpu_check(device, cudaEventElapsedTime(&ms, charges[done].from, charges[done + 1].from));
        if (charges[done].timer >= 0) seconds[charges[done].timer] += 1e-3 * ms;
        cudaEventDestroy(charges[done].from);
    }

    charges.erase(charges.begin(), charges.begin() + done);
}

} // namespace

cudaStream_t ws_gpu_stream(ws_device *device, ws_queue queue) {
    return ready(device)->queues[queue];
}

void ws_gpu_count_handles(ws_device *device, int change) {
    static_cast<Gpu *>(device)->handles += change;
}

bool ws_gpu_check(ws_device *device, cudaError_t status) {
    if (status == cudaSuccess) return true;
    cudaError_t none = cudaSuccess;
    static_cast<Gpu *>(device)->failure.compare_exchange_strong(none, status);
    cudaGetLastError(); /* or the next launch, of any later work, would be blamed for it too */
    return false;
}

extern "C" const ws_backend ws_cuda_backend = {
    .version = WS_BACKEND_VERSION,
    .name = "gpu",
    .host_memory = false,
    .count = count,
    .describe = describe,
    .open = open_device,
    .close = close_device,
    .drop_context = drop_context,
    .free_memory = free_memory,
    .alloc = alloc,
    .release = release,
    .fill = fill,
    .upload = upload,
    .copy = copy,
    .download = download,
    .wait = wait_for_queue,
    .stage = stage,
    .send = send,
    .await_sent = await_sent,
    .receive = receive,
    .charge = charge,
    .collect_time = collect_time,
    .blocks = &ws_gpu_block_kernels,
    .search = &ws_gpu_search_kernels,
    .fold = &ws_gpu_fold_kernels,
    .simulate = &ws_gpu_simulate_kernels,
    .user = &ws_gpu_user_kernels,
    .fourier = &ws_gpu_fourier_kernels,
    .arrays = &ws_gpu_array_kernels,
    .coherent = &ws_gpu_coherent_kernels,
    .ffa = &ws_gpu_ffa_kernels,
};
