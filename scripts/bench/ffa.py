"""Workload F: fast folding of one series, against riptide if this Python has it."""

import argparse
import csv
import importlib
import importlib.util
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

import measure

ABOUT = "fast folding: one series of 2^23 samples of 64 us, periods of 0.1 to 10 s"
TSAMP_S = 64e-6
SCRIPT = Path(__file__).with_name("ffa.lua")


def run_riptide(dat: Path) -> tuple[float, float, float]:
    """Seconds for the search, and the best period and S/N."""
    riptide = importlib.import_module("riptide")
    series = riptide.TimeSeries.from_binary(str(dat), TSAMP_S)
    start = time.perf_counter()
    _, periodogram = riptide.ffa_search(series, period_min=0.1, period_max=10, bins_min=240, bins_max=260)
    seconds = time.perf_counter() - start
    snrs = periodogram.snrs.max(axis=1)
    return seconds, periodogram.periods[snrs.argmax()], snrs.max()


def show(label: str, runs: list[tuple[float, float, float]]) -> float:
    seconds = median(run[0] for run in runs)
    print(f"  {label:34}{seconds:7.3f} s  S/N {runs[0][2]:.2f} at {runs[0][1]:.6f} s")
    return seconds


def bench(args: argparse.Namespace) -> None:
    dat = args.folder / "f.dat"
    print(f"\nf: {ABOUT}; {dat}")

    def whistler(device: str, threads: int) -> list[tuple[float, float, float]]:
        program = [str(args.whistler), "--quiet", "--device", device, "--threads", str(threads)]
        printed = measure.run([*program, str(SCRIPT), str(dat), "--runs", str(args.runs)]).stdout
        return [(float(a), float(b), float(c)) for a, b, c in csv.reader(printed.splitlines())]

    try:
        ours = show("one CPU thread", whistler("cpu", 1))
        show(f"{args.device}, {args.threads} threads", whistler(args.device, args.threads))
        if not importlib.util.find_spec("riptide"):
            print("  riptide is not installed: pip install riptide-ffa")
            return
        with ProcessPoolExecutor(1) as pool:  # its memory is not to count in later workloads
            theirs = show("riptide, which has one thread", list(pool.map(run_riptide, [dat] * args.runs)))
        print(f"    one thread is {theirs / ours:.1f} times as fast")
    finally:
        if args.delete:
            dat.unlink(missing_ok=True)
            dat.with_suffix(".inf").unlink(missing_ok=True)
