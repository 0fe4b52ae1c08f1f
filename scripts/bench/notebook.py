"""Times a registered Jupyter kernel's start, and a trivial cell's round trip: notebook.py KERNEL..."""

import statistics
import sys
import tempfile
import time

import jupyter_client.manager  # type: ignore[import-not-found, unused-ignore]
import zmq  # type: ignore[import-not-found, unused-ignore]

STARTS, CELLS = 7, 100


def measure(name: str, folder: str) -> tuple[float, float]:
    """Seconds from launch to the first cell's reply, and the median for later cells."""
    context = zmq.Context()
    context.setsockopt(zmq.RECONNECT_IVL, 1)  # or else the client would look only every 0.1 to 0.2 s
    manager = jupyter_client.manager.KernelManager(kernel_name=name, ip="127.0.0.1", context=context)
    times = [time.perf_counter()]
    manager.start_kernel(cwd=folder)
    socket, session = manager.connect_shell(), manager.session
    for _ in range(1 + CELLS):
        session.send(socket, "execute_request", {"code": "1 + 1", "silent": False})
        socket.recv_multipart()
        times.append(time.perf_counter())
    socket.close()
    manager.shutdown_kernel()
    return times[1] - times[0], statistics.median(b - a for a, b in zip(times[1:], times[2:]))


for kernel in sys.argv[1:]:
    with tempfile.TemporaryDirectory() as scratch:
        runs = [measure(kernel, scratch) for _ in range(STARTS)]
    start_s, cell_s = (statistics.median(column) for column in zip(*runs))
    print(f"{kernel}: start {1000 * start_s:.0f} ms, cell {1000 * cell_s:.2f} ms")
