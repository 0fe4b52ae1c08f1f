"""Workload ALL: every function and command at two sizes, against a peer or the speed of memory."""

import argparse
import csv
import importlib
import math
import os
import random
import re
import shlex
import subprocess
import tempfile
import time
import timeit
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import measure

ABOUT = "every function and command, or those that match --only, at two sizes"
SCRIPT = Path(__file__).with_name("functions.lua")
BATCH_S = 0.002

# In order, since some read what others write. Any other command is timed to the end of its --help.
COMMANDS = {
    "devices": "",
    "recipes": "",
    "info": "beam.fil",
    "search": "beam.fil --max-dm 500 --out search",
    "batch": "beam.fil --max-dm 500 --out batch",
    "measure": "beam.fil --candidates search.csv --out measure",
    "review": "search.csv --out review",
    "completeness": "beam.fil --max-dm 500 --count 2 --out completeness",
    "periodic": "beam.fil --max-dm 100 --out periodic",
    "fold": "beam.fil --period-s 0.1 --dm 30 --out fold",
    "toas": "fold.ar --template fold.ar --site GBT --out toas",
    "period": "search.csv",
    "coherent": "volts.dada --dm 20 --nchan 16 --tsamp-s 64e-6 --out coherent",
    "replay": "beam.fil --speed 1e6",
    "verify": "search.run.json",
    "diff": "search.run.json search.run.json",
}
NEEDS = dict.fromkeys(["measure", "review", "period", "verify", "diff"], "search") | {"toas": "fold"}


@dataclass(frozen=True)
class Size:
    side: int  # of the arrays
    nrows: int
    count: int
    nsamples: int  # of 256 channels; the voltages have 32 times as many


@dataclass
class Timing:
    seconds: float
    bytes: float
    peer_s: float | None = None


def sizes_of(scale: int) -> tuple[Size, Size]:
    return Size(64, 2000, 256, 1 << 14), Size(2048, 50000 * scale, 2048 * scale, scale << 17)


def make_inputs(args: argparse.Namespace, folder: Path, size: Size) -> None:
    bursts = [
        f"--burst {2.1 + 0.37 * i**1.9:.3f} 300 2 20" for i in range(math.isqrt(size.nsamples >> 11) + 1)
    ]
    beam = f"beam.fil --preset small --nsamples {size.nsamples} {' '.join(bursts)}"
    for words in beam, f"volts.dada --nsamples {32 * size.nsamples} --impulse 0.01 1 1e5":
        measure.run([str(args.simulate), *words.split()], folder)
    draw = random.Random(1).random
    with (folder / "rows.csv").open("w") as file:
        file.write("id,time_s,dm,snr,width_s,beam,freq_lo_mhz,freq_hi_mhz,ref_freq_mhz\n")
        for i in range(size.nrows):
            file.write(f"{i + 1},{size.nrows * draw():.6f},{999 * draw():.3f},{7 + draw():.3f},")
            file.write(f"0.002,{i % 19},1200,1500,1500\n")


@cache
def peer_names(folder: Path, size: Size, dtype: str) -> dict[str, Any]:
    """What function_cases.lua promises to a peer, as far as this Python has the packages."""
    names: dict[str, Any] = {"n": size.side**2}
    for name, module in ("np", "numpy"), ("fft", "numpy.fft"), ("fft", "scipy.fft"), ("pd", "pandas"):
        with suppress(ImportError):
            names[name] = importlib.import_module(module)
    if "pd" in names and not dtype:
        names["rows"] = names["pd"].read_csv(folder / "rows.csv")
    if "np" in names and dtype:
        parts = names["np"].random.default_rng(1).uniform(0.1, 10, (2, 2, size.side, size.side))
        values = parts[0] + 1j * parts[1] if "complex" in dtype else parts[0]
        names["a"], names["b"] = (part.astype(dtype) for part in values)
        names["mask"] = names["a"].real > 5
    return names


def time_peer(code: str, names: dict[str, Any]) -> float | None:
    timer, calls = timeit.Timer(code, timer=time.process_time, globals=names), 1
    try:
        while (seconds := timer.timeit(calls)) < BATCH_S:
            calls *= 4
    except NameError:
        return None
    return min(timer.repeat(1 if seconds > 10 * BATCH_S else 3, calls)) / calls


def run_cases(command: list[str], folder: Path, limit_s: float | None) -> list[list[str]]:
    """The lines that functions.lua printed, even if it ran out of time."""
    with tempfile.TemporaryFile("w+", errors="replace") as out:
        with suppress(subprocess.TimeoutExpired):
            quiet = subprocess.DEVNULL
            subprocess.run(command, cwd=folder, stdin=quiet, stdout=out, stderr=quiet, timeout=limit_s)
        out.seek(0)
        return [line.rstrip("\n").split("\t")[1:] for line in out if line.startswith("case\t")]


def time_functions(
    args: argparse.Namespace, whistler: list[str], folder: Path, size: Size, names: list[str]
) -> dict[str, Timing | str]:
    (folder / "names.txt").write_text("".join(f"{name}\n" for name in names))
    words = f"--names names.txt --side {size.side} --count {size.count} --batch-s {BATCH_S}".split()
    timings: dict[str, Timing | str] = {}
    for name, *fields in run_cases([*whistler, "--no-record", str(SCRIPT), *words], folder, args.limit_s):
        if len(fields) != 4:
            timings[name] = " ".join(fields)
            continue
        seconds, count, dtype, peer = fields
        peer_s = time_peer(peer, peer_names(folder, size, dtype)) if peer and args.device == "cpu" else None
        timings[name] = Timing(float(seconds), float(count), peer_s)
    peer_names.cache_clear()
    return timings


def time_commands(whistler: list[str], folder: Path, names: list[str]) -> dict[str, Timing | str]:
    wanted = [name.split()[1] for name in names if name.startswith("whistler ")]
    needed = {*wanted, *(NEEDS.get(re.split("[ .]", name)[-1]) for name in names)}
    timings: dict[str, Timing | str] = {}
    for name in dict.fromkeys(name for name in [*COMMANDS, *wanted] if name in needed):
        words = shlex.split(COMMANDS.get(name, "--help"))
        count = sum((folder / word).stat().st_size for word in words if word in ("beam.fil", "volts.dada"))
        try:
            timings[f"whistler {name}"] = Timing(
                measure.run([*whistler, name, *words], folder).seconds, count
            )
        except measure.Failed as failure:
            timings[f"whistler {name}"] = str(failure).strip().splitlines()[-1]
    return timings


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def show_ranking(
    about: str, pairs: dict[str, list[Timing]], gap: Callable[[Timing, Timing], float | None], most: int
) -> None:
    gaps = {name: ratio for name, pair in pairs.items() if (ratio := gap(*pair))}
    if not gaps:
        return
    ranked = sorted(gaps, key=gaps.__getitem__, reverse=True)
    print(f"\n  {about}: {len(gaps)} cases, median {gaps[ranked[len(ranked) // 2]]:.2g}")
    for name in ranked[:most]:
        times = "".join(f"{duration(timing.seconds):>12}" for timing in pairs[name])
        print(f"    {name:42}{times}{gaps[name]:10.1f}")


def show(args: argparse.Namespace, pairs: dict[str, list[Timing]]) -> None:
    host_gb_s = measure.host_memory_gb_s(args.threads)
    array_gb_s = host_gb_s if args.device == "cpu" else args.gpu_gb_s

    def of_arrays(chosen: bool) -> dict[str, list[Timing]]:
        return {name: pair for name, pair in pairs.items() if chosen == bool(re.search(r" \w+\d$", name))}

    def over_memory(gb_s: float) -> Callable[[Timing, Timing], float | None]:
        return lambda _, large: (
            None if large.peer_s or not large.bytes else large.seconds * gb_s * 1e9 / large.bytes
        )

    def growth(small: Timing, large: Timing) -> float | None:
        return small.bytes and large.seconds / small.seconds / (large.bytes / small.bytes)

    print("  Each line has the time at the small size and at the large, and then the figure that ranks it.")
    rankings = [
        (
            "times the peer's time, large",
            pairs,
            lambda _, large: large.peer_s and large.seconds / large.peer_s,
        ),
        (
            "times the peer's time, small",
            pairs,
            lambda small, _: small.peer_s and small.seconds / small.peer_s,
        ),
        (f"times that of moving the bytes at {host_gb_s:.0f} GB/s", of_arrays(False), over_memory(host_gb_s)),
        (
            f"the same for arrays, at {array_gb_s or 0:.0f} GB/s",
            of_arrays(True),
            over_memory(array_gb_s or 0),
        ),
        ("growth of the time over that of the bytes", of_arrays(False), growth),
        (
            "milliseconds, of the rest",
            pairs,
            lambda _, large: not (large.bytes or large.peer_s) and 1e3 * large.seconds,
        ),
    ]
    for about, chosen, gap in rankings:
        show_ranking(about, chosen, gap, args.top)


def bench(args: argparse.Namespace) -> None:
    whistler = [str(args.whistler.resolve()), "--quiet", "--journal", "none", "--device", args.device]
    whistler += ["--threads", str(args.threads)]
    listed = measure.run([*whistler, str(SCRIPT)]).stdout.splitlines()
    names = [name for line in listed if re.search(args.only, name := line.split("\t")[1])]
    print(f"\nall: {ABOUT}; {len(names)} cases")
    by_size, home = [], Path.cwd()
    args.simulate = args.simulate.resolve()
    for size in sizes_of(args.scale):
        with tempfile.TemporaryDirectory(dir=args.folder) as folder:
            make_inputs(args, Path(folder), size)
            os.chdir(folder)  # for the peers' files
            try:
                timings = time_commands(whistler, Path(folder), names)
                by_size.append(timings | time_functions(args, whistler, Path(folder), size, names))
            finally:
                os.chdir(home)
    pairs: dict[str, list[Timing]] = {}
    for name in names:
        pair = [timings.get(name, "whistler stopped before it") for timings in by_size]
        if faults := [timing for timing in pair if isinstance(timing, str)]:
            print(f"  not timed: {name}: {faults[-1]}")
        else:
            pairs[name] = small, large = [timing for timing in pair if isinstance(timing, Timing)]
            if large.bytes < measure.MIB:  # too few to be what takes the time
                small.bytes = large.bytes = 0
    show(args, pairs)
    with (args.folder / "all.csv").open("w") as file:
        writer = csv.writer(file)
        writer.writerow(
            ["case", *(f"{s}_{field}" for s in ("small", "large") for field in ("s", "bytes", "peer_s"))]
        )
        writer.writerows([name, *(v for t in pair for v in vars(t).values())] for name, pair in pairs.items())
    print(f"\n  Every figure is in {file.name}")
