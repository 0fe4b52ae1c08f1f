/* Bulk input to a device, and copies from it. */
#include "conformance.h"

/* Pieces are of uneven sizes, and each reader sends more of them than it can have buffers in flight. */
static void check_transfer(int readers, size_t largest, ws_queue queue) {
    enum { EACH = 5 };
    begin_case("%d readers sending up to %zu bytes for queue %d", readers, largest, queue);
    size_t starts[WS_MAX_READERS * EACH + 1] = {0};
    const int pieces = readers * EACH;
    for (int i = 0; i < pieces; i++)
        starts[i + 1] = starts[i] + (i % 3 ? 1 + (size_t)below((int)largest) : largest);
    const size_t bytes = starts[pieces];
    uint8_t *sent = host_array(bytes, 1), *got = host_array(bytes, 1);
    for (size_t i = 0; i < bytes; i++)
        sent[i] = (uint8_t)below(256);
    FOR_EACH_BACK_END {
        ws_device *device = suite.current->device;
        const ws_backend *backend = device->backend;
        uint8_t *dst = to_device(NULL, bytes);
        ws_error err;
        int refused = 0;
        if (!backend->wait(device, WS_QUEUE_MAIN, &err)) fault("%s", err.message);
#pragma omp parallel for num_threads(readers) reduction(+ : refused)
        for (int reader = 0; reader < readers; reader++)
            for (int i = reader; i < pieces; i += readers) {
                void *buffer = backend->stage(device, reader, dst + starts[i]);
                refused += !buffer;
                if (!buffer) continue;
                memcpy(buffer, sent + starts[i], starts[i + 1] - starts[i]);
                backend->send(device, reader, dst + starts[i], starts[i + 1] - starts[i]);
            }
        backend->await_sent(device, queue);
        if (!backend->download(device, queue, got, dst, bytes, &err)) fault("%s", err.message);
        expect_near(refused, 0, 0, "the number of buffers refused");
        for (int i = 0; i < pieces; i++)
            if (memcmp(got + starts[i], sent + starts[i], starts[i + 1] - starts[i]) != 0)
                fault("piece %d of reader %d differs", i / readers, i % readers);
    }
}

static void delivers_what_several_threads_send(void **state) {
    check_transfer(1, 1000, WS_QUEUE_MAIN);
    check_transfer(3, WS_STAGING_BYTES, WS_QUEUE_AHEAD);
    check_transfer(WS_MAX_READERS, 100001, WS_QUEUE_MAIN);
    end_test();
}

/* Two threads share each queue. The sizes lie on both sides of a staging buffer's. */
static void returns_to_each_thread_its_own_bytes(void **state) {
    enum { THREADS = 2 * WS_QUEUES, ROUNDS = 20 };
    const size_t most = WS_STAGING_BYTES + 1;
    begin_case("%d threads downloading at once", THREADS);
    uint8_t *sent = host_array(most + THREADS, 1), *got = host_array(most * THREADS, 1);
    for (size_t i = 0; i < most + THREADS; i++)
        sent[i] = (uint8_t)below(256);
    FOR_EACH_BACK_END {
        ws_device *device = suite.current->device;
        const uint8_t *src = to_device(sent, most + THREADS);
        ws_error err;
        int wrong = 0;
        if (!device->backend->wait(device, WS_QUEUE_MAIN, &err)) fault("%s", err.message);
#pragma omp parallel for num_threads(THREADS) reduction(+ : wrong) private(err)
        for (int thread = 0; thread < THREADS; thread++)
            for (int round = 0; round < ROUNDS; round++) {
                const size_t bytes = most >> round;
                uint8_t *own = memset(got + thread * most, 0, bytes);
                wrong += !device->backend->download(device, thread / 2, own, src + thread, bytes, &err) ||
                         memcmp(own, sent + thread, bytes) != 0;
            }
        expect_near(wrong, 0, 0, "the number of wrong downloads");
    }
    end_test();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(delivers_what_several_threads_send),
        cmocka_unit_test(returns_to_each_thread_its_own_bytes),
        cmocka_unit_test(the_gpu_took_part),
    };
    return cmocka_run_group_tests(tests, open_back_ends, close_back_ends);
}
