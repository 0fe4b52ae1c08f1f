"""The time and memory of whole processes, and the speed of this machine's memory."""

import ctypes
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from multiprocessing import get_context
from pathlib import Path

MIB = 1 << 20


class Failed(Exception):
    pass


@dataclass
class Run:
    seconds: float
    host_bytes: int
    stdout: str


def run(command: list[str], cwd: Path | None = None) -> Run:
    with tempfile.TemporaryFile("w+", errors="replace") as out, tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=cwd, stdin=subprocess.DEVNULL, stdout=out, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        errors.seek(0)
        if process.returncode != 0:
            said = (out.read() + errors.read().decode(errors="replace"))[-2000:]
            raise Failed(f"exit status {process.returncode} from {' '.join(command)}\n{said}")
        return Run(seconds, usage.ru_maxrss * 1024, out.read())


def gpu_peak_bytes(command: list[str], gpu: int) -> int:
    """The most by which the GPU's used memory rose while the command ran, its CUDA context included."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    card = visible.split(",")[gpu] if visible else str(gpu)
    query = [
        "nvidia-smi",
        "-i",
        card,
        "--query-gpu=memory.used",
        "--format=csv,noheader,nounits",
        "-lms",
        "10",
    ]
    with subprocess.Popen(query, stdout=subprocess.PIPE, text=True) as watcher:
        assert watcher.stdout
        try:
            before = int(watcher.stdout.readline())
            run(command)
        finally:
            watcher.terminate()
        return (max(map(int, watcher.stdout.read().split()), default=before) - before) * MIB


def write_back(path: Path) -> None:
    """Waits until a new file is on disk, so that writing it does not compete with what is timed."""
    with path.open("rb") as file:
        os.fsync(file.fileno())


def rate_gb_s(threads: int, total_bytes: int, work: Callable[[int], object]) -> float:
    best = 0.0
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(3):
            start = time.perf_counter()
            list(pool.map(work, range(threads)))
            best = max(best, total_bytes / (time.perf_counter() - start) / 1e9)
    return best


def read_gb_s(path: Path, threads: int) -> float:
    """Copying the file's first 4 GiB out of the page cache."""
    size = min(path.stat().st_size, 4096 * MIB)
    with path.open("rb") as file:

        def read_share(thread: int) -> None:
            buffer = bytearray(MIB)
            for offset in range(thread * MIB, size, threads * MIB):
                os.preadv(file.fileno(), [buffer], offset)

        return rate_gb_s(threads, size, read_share)


def copy_gb_s(threads: int) -> float:
    half = 512 * MIB // threads
    blocks = [ctypes.create_string_buffer(2 * half) for _ in range(threads)]
    starts = [ctypes.addressof(block) for block in blocks]
    return rate_gb_s(threads, 2 * half * threads, lambda i: ctypes.memmove(starts[i], starts[i] + half, half))


@cache
def host_memory_gb_s(threads: int) -> float:
    """Copying within host memory, counting bytes read and written."""
    # In a child, because every process that we start inherits our own peak resident size.
    with ProcessPoolExecutor(1, get_context("fork")) as child:
        return child.submit(copy_gb_s, threads).result()
