"""Measures the live search.

live.py sensitivity                     its S/N over an ordinary search's, by width
live.py latency [--beams 19]            from a sweep's end to its row, with beams replayed in real time
live.py voltages [--band-mhz 16]        the same for one beam of voltages
live.py day [--hours 24]                memory and speed over a long, narrow stream
"""

import argparse
import csv
import io
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from score import DISPERSION, Row, follows, read_rows, score

WIDTHS_MS = (0.5, 2, 5, 10, 20, 50, 100)
PIECE_S = 0.02


def lua(args: argparse.Namespace, code: str) -> str:
    command = [args.whistler, "--quiet", "--no-record", "--device", args.device, "-e", code]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def search(args: argparse.Namespace, *words: str) -> list[str]:
    common = ["--quiet", "--no-record", "--device", args.device, "--max-dm", str(args.max_dm)]
    return [args.whistler, "search", *words, *common]


def numbers(row: dict[str, str]) -> Row:
    return {name: float(row[name]) for name in ("time_s", "dm", "snr", "width_s", "ref_freq_mhz")}


def listed(command: list[str]) -> list[Row]:
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return [numbers(row) for row in csv.DictReader(io.StringIO(text))]


def sensitivity(args: argparse.Namespace, folder: Path) -> None:
    """Bursts of S/N 15 in white noise, at every place in a window."""
    bursts: list[Row] = [
        {"time_s": 1 + 1.37 * i, "dm": args.max_dm * (0.3 + 0.6 * (0.618 * i % 1)), "snr": 15}
        | {"fwhm_s": WIDTHS_MS[i % len(WIDTHS_MS)] / 1e3, "freq_lo_mhz": 1200, "freq_hi_mhz": 1500}
        for i in range(args.bursts * len(WIDTHS_MS))
    ]
    pulses = ",".join("{{time_s={time_s},dm={dm},snr={snr},width_s={fwhm_s}}}".format(**b) for b in bursts)
    path, length_s = folder / "bursts.fil", bursts[-1]["time_s"] + 4
    settings = f"nchan={args.nchan},tsamp_s={args.tsamp_s},length_s={length_s},seed=1,pulses={{{pulses}}}"
    lua(args, f'ws.simulate{{{settings}}}:save "{path}"')
    ordinary = listed(search(args, str(path)))
    print("latency (s)", *(f"{width:>11g} ms" for width in WIDTHS_MS), "  other rows")
    for latency_s in (0.5, 1, 2):
        live = listed(search(args, str(path), "--latency-s", str(latency_s)))
        cells = []
        for width in WIDTHS_MS:
            own = [burst for burst in bursts if burst["fwhm_s"] == width / 1e3]
            pairs = [
                [max((r["snr"] for r in rows if follows(r, b)), default=0) for rows in (live, ordinary)]
                for b in own
            ]
            ratios = [one / other for one, other in pairs if one and other]
            cells.append(f"{statistics.mean(ratios or [0]):.3f} ({len(ratios):2}/{len(own)})")
        print(f"{latency_s:11g}", *(f"{cell:>14}" for cell in cells), f"{len(score(bursts, live).others):6}")


@dataclass
class Beam:
    process: "subprocess.Popen[bytes]"
    started_s: float = 0
    held_up_s: float = 0
    rows: list[Row] = field(default_factory=list)

    def feed(self, data: memoryview, header: int, length_s: float, times: int, at_s: float) -> None:
        """As a recorder would: each piece when its last sample has been taken."""
        pipe: IO[bytes] = self.process.stdin or sys.exit("no pipe")
        bytes_s = (len(data) - header) / length_s
        self.started_s, piece = at_s, int(bytes_s * PIECE_S)
        pipe.write(data[:header])
        for turn, at in itertools.product(range(times), range(header, len(data), piece)):
            due_s = at_s + turn * length_s + (min(at + piece, len(data)) - header) / bytes_s
            early_s = due_s - time.monotonic()
            time.sleep(max(early_s, 0))
            self.held_up_s = max(self.held_up_s, -early_s)
            pipe.write(data[at : at + piece])
        pipe.close()

    def listen(self) -> None:
        for row in csv.DictReader(io.TextIOWrapper(self.process.stdout or sys.exit("no pipe"))):
            self.rows.append(numbers(row) | {"seen_s": time.monotonic() - self.started_s})


def gpu_now() -> tuple[float, float]:
    query = ["nvidia-smi", "--query-gpu=utilization.gpu,memory.used", "--format=csv,noheader,nounits"]
    busy, used = subprocess.run(query, capture_output=True, text=True).stdout.splitlines()[0].split(",")
    return float(busy), float(used) / 1024


def play(args: argparse.Namespace, path: Path, bursts: list[Row], count: int) -> None:
    data = memoryview(path.read_bytes())
    bursts = [b | {"time_s": b["time_s"] + i * args.length_s} for i in range(args.times) for b in bursts]
    header = 4096 if path.suffix == ".dada" else bytes(data[:4096]).index(b"HEADER_END") + len("HEADER_END")
    bottom_mhz = float(lua(args, f'print(ws.open("{path}").header.freq_lo_mhz)'))
    command = search(args, "-", *args.search.split(), *(["--threads", "2"] if count > 1 else []))
    beams = [
        Beam(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)) for _ in range(count)
    ]
    start_s, loads = time.monotonic() + 1 + 0.25 * count, []  # a search is started before its recorder
    with ThreadPoolExecutor(2 * count) as pool:
        jobs = [pool.submit(beam.feed, data, header, args.length_s, args.times, start_s) for beam in beams]
        jobs += [pool.submit(beam.listen) for beam in beams]
        while not jobs[0].done():
            time.sleep(0.5)
            if args.device != "cpu" and time.monotonic() > start_s + args.length_s * args.times / 3:
                loads.append(gpu_now())
    for job in jobs:
        job.result()
    waits = sorted(
        (
            row["seen_s"]
            - row["time_s"]
            - DISPERSION * row["dm"] * (bottom_mhz**-2 - row["ref_freq_mhz"] ** -2),
            row["time_s"],
        )
        for beam in beams
        for row in beam.rows
        if any(follows(row, burst) for burst in bursts)
    )
    result, waits_s = score(bursts, beams[0].rows), [wait for wait, _ in waits] or [float("nan")]
    print(
        f"{count} beams: latency median {statistics.median(waits_s):.2f} s, most {waits_s[-1]:.2f} s,",
        f"{sum(wait > 1 for wait in waits_s)} of {len(waits)} over 1 s;",
        f"writers held up {max(b.held_up_s for b in beams):.2f} s;",
        f"found {len(result.kept)} of {len(bursts)}, {sum(snr > 8 for snr in result.others)} false;",
        f"statuses {sorted({beam.process.wait() for beam in beams})}",
    )
    print("  slowest (latency, time):", *(f"({wait:.2f}, {time_s:.1f})" for wait, time_s in waits[-4:]))
    if loads:
        print(f"  GPU {statistics.mean(b for b, _ in loads):.0f}% busy, {max(m for _, m in loads):.1f} GiB")


def latency(args: argparse.Namespace, folder: Path) -> None:
    """Every beam gets the same sky of sky.lua, with its interference."""
    path, sky = folder / "sky.fil", str(Path(__file__).with_name("sky.lua"))
    options = ["--preset", args.preset, "--length-s", str(args.length_s), "--bursts", str(int(args.length_s))]
    subprocess.run([args.whistler, sky, str(path), *options, "--quiet", "--no-record"], check=True)
    bursts = read_rows(path.with_suffix(".csv"))
    for words in ((), ("--live", *args.search.split())):
        started_s = time.monotonic()
        result = score(bursts, listed(search(args, str(path), *words)))
        print(
            f"the file, {'live' if words else 'ordinary'}: {time.monotonic() - started_s:.2f} s, found",
            f"{len(result.kept)} of {len(bursts)}, kept {statistics.mean(result.kept):.3f},",
            f"{sum(snr > 8 for snr in result.others)} false",
        )
    for count in args.beams:
        play(args, path, bursts, count)


def voltages(args: argparse.Namespace, folder: Path) -> None:
    """Two polarisations of 8 bits around 1400 MHz, with an impulse every 0.37 s."""
    path, top_mhz = folder / "volts.dada", 1400 + args.band_mhz / 2
    edges = {"freq_lo_mhz": top_mhz - args.band_mhz, "freq_hi_mhz": top_mhz}
    words = ["--band", 1400, args.band_mhz, "--nsamples", round(args.length_s * args.band_mhz * 1e6)]
    bursts: list[Row] = []
    for i in range(int((args.length_s - 0.3) / 0.37)):
        time_s, dm = 0.2 + 0.37 * i, args.impulse_dm * (0.6 + 0.4 * (0.618 * i % 1))
        words += ["--impulse", time_s, dm, 300 * args.band_mhz**0.5]
        top_s = time_s - DISPERSION * dm * (1400**-2 - top_mhz**-2)
        bursts.append({"time_s": top_s, "dm": dm, "snr": 1, "fwhm_s": 1e-4} | edges)
    subprocess.run([args.simulate, path, *map(str, words)], check=True)
    play(args, path, bursts, 1)


def day(args: argparse.Namespace, folder: Path) -> None:
    """Ten minutes with a burst every 10 s, again and again, as fast as the search takes them."""
    path, times = folder / "narrow.fil", round(args.hours * 6)
    pulses = ",".join(f"{{time_s={5 + 10 * i},dm={30 + i},snr=15,width_s=4e-3}}" for i in range(60))
    lua(args, f'ws.simulate{{nchan=32,tsamp_s=5e-4,length_s=600,seed=1,pulses={{{pulses}}}}}:save "{path}"')
    replay = [args.whistler, "replay", str(path), "--speed", "1e9", "--times", str(times), "--quiet"]
    writer = subprocess.Popen(replay, stdout=subprocess.PIPE)
    reader = subprocess.Popen(
        search(args, "-", *args.search.split()), stdin=writer.stdout, stdout=subprocess.PIPE, text=True
    )
    step_s = args.hours * 3600 / 8
    due_s, before, count = step_s, 0, 0
    for count, row in enumerate(csv.DictReader(reader.stdout or []), 1):
        if float(row["time_s"]) >= due_s - 30:
            stat = Path(f"/proc/{reader.pid}/stat").read_text().split()
            ticks, resident = int(stat[13]) + int(stat[14]), int(stat[23]) / 256
            cpu_s = (ticks - before) / 100
            print(f"{due_s / 3600:5.1f} h: {count} rows, {resident:.1f} MiB, {cpu_s:.1f} s of CPU")
            due_s, before = due_s + step_s, ticks
    print(f"{count} rows for {60 * times} bursts; statuses {writer.wait()} and {reader.wait()}")


def main() -> None:
    parts = {"sensitivity": sensitivity, "latency": latency, "voltages": voltages, "day": day}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--whistler", default="build/bin/whistler")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--max-dm", type=float, default=1000)
    parser.add_argument("--search", default="", help="more options for the live search")
    parser.add_argument("--bursts", type=int, default=12, help="sensitivity: of each width")
    parser.add_argument("--nchan", type=int, default=256, help="sensitivity")
    parser.add_argument("--tsamp-s", type=float, default=49.152e-6, help="sensitivity")
    parser.add_argument("--preset", default="parkes", help="latency")
    parser.add_argument("--length-s", type=float, default=30, help="latency, voltages: of the recording")
    parser.add_argument("--times", type=int, default=1, help="latency, voltages: that it is played")
    parser.add_argument("--simulate", default="build/tools/simulate", help="voltages")
    parser.add_argument("--band-mhz", type=float, default=16, help="voltages")
    parser.add_argument("--impulse-dm", type=float, default=200, help="voltages: the highest")
    parser.add_argument("--beams", type=int, nargs="*", default=[1], help="latency: each is tried in turn")
    parser.add_argument("--hours", type=float, default=24, help="day")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts[args.part](args, Path(folder))


if __name__ == "__main__":
    main()
