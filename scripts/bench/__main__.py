"""Times whistler's burst search, with the input in the page cache, and scores what it finds."""

import argparse
import os
import shlex
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import mean, median

import batch
import beams
import everything
import ffa
import kirchhoff
import measure
import plasma
import voltages
from score import Score, read_rows, score
from workloads import WORKLOADS, Options, Workload

import periodic

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent.parent / "build"
OTHERS = {"f": ffa, "p": periodic, "v": voltages, "b": batch, "kernels": plasma, "kirchhoff": kirchhoff}
OTHERS |= {"beams": beams, "all": everything}


@dataclass
class Step:
    name: str
    seconds: float
    bytes: float
    operations: float


@dataclass
class Result:
    seconds: list[float]
    host_bytes: int
    gpu_bytes: int | None
    candidates: str
    score: Score
    warm_s: float | None = None
    steps: list[Step] = field(default_factory=list)


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {name:9}{workload.about}" for name, workload in WORKLOADS.items())
    listing += "".join(f"\n  {name:9}{module.ABOUT}" for name, module in OTHERS.items())
    parser = argparse.ArgumentParser(
        "scripts/bench",
        description=__doc__,
        epilog=f"workloads:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("workloads", nargs="*", default=["w2"], help="names, or NAME=FILE for your own file and FILE.csv")
    add("--folder", type=Path, default=BUILD / "bench", help="where observations are made, or found again")
    add("--delete", action="store_true", help="remove each observation made, once it has been timed")
    add("--seed", type=int, default=1)
    add("--beams", type=int, default=100, help="how many, for that workload; their seeds count up")
    add("--only", default="", metavar="REGEX", help="for `all`: the cases to time, as in 'fft|whistler fold'")
    add("--scale", type=int, default=1, help="for `all`: multiplies the large size, but for arrays")
    add("--top", type=int, default=15, help="for `all`: how many of the worst to show in each ranking")
    add("--limit-s", type=float, help="for `all`: the most time for the functions at each size")
    add("--runs", type=int, default=3, help="the median counts")
    add("--no-warm", action="store_true", help="skip the second search in one process, and its stages")
    add("--device", default="auto")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    add("--peer", action="append", default=[], metavar="COMMAND", help="a shell command; {file} is the input")
    add("--peer-runs", type=int, default=3)
    add("--gpu-gb-s", type=float, help="ceiling: the GPU's memory bandwidth")
    add("--gpu-gops", type=float, help="ceiling: billions of operations a second on the GPU")
    add("--cpu-gops", type=float, help="ceiling: the same on all the threads; CPU bandwidths are measured")
    add("--whistler", type=Path, default=BUILD / "bin/whistler")
    add("--simulate", type=Path, default=BUILD / "tools/simulate")
    args = parser.parse_intermixed_args()
    for name in args.workloads:
        if name not in OTHERS and name.partition("=")[0] not in WORKLOADS:
            parser.error(f"no workload '{name}': see --help")
    if min(args.runs, args.peer_runs, args.threads, args.beams, args.scale) < 1:
        parser.error("--runs, --peer-runs, --threads, --beams and --scale must be at least 1")
    args.folder = args.folder.resolve()
    return args


def choose(word: str, seed: int) -> Workload:
    name, _, own_file = word.partition("=")
    workload = WORKLOADS[name]
    if own_file:
        return replace(workload, file=str(Path(own_file).resolve()), simulate="", sky_s=0)
    file = workload.file if seed == 1 else f"seed{seed}-{workload.file}"
    return replace(workload, file=file, simulate=f"{workload.simulate} --seed {seed}")


def as_flags(options: Options) -> list[str]:
    flags = []
    for name, value in options.items():
        flags += ["--" + name.replace("_", "-")] + ([] if value is True else [str(value)])
    return flags


def time_search(args: argparse.Namespace, workload: Workload, path: Path, out: Path) -> Result:
    whistler = [str(args.whistler), "--quiet", "--device", args.device, "--threads", str(args.threads)]
    whistler += ["--memory", workload.memory] if workload.memory else []
    whistler += [] if workload.record else ["--no-record"]
    command = [*whistler, "search", str(path), *as_flags(workload.search), "--out", str(out)]

    # The first run is not timed: it fills the page cache, and watching the GPU's memory slows it.
    gpu_bytes = None
    if args.device == "cpu":
        measure.run(command)
    else:
        gpu_bytes = measure.gpu_peak_bytes(command, int(args.device.partition(":")[2] or 0))
    runs = [measure.run(command) for _ in range(args.runs)]
    found = out.with_name(out.name + ".csv")
    result = Result(
        seconds=[run.seconds for run in runs],
        host_bytes=max(run.host_bytes for run in runs),
        gpu_bytes=gpu_bytes,
        candidates=found.read_text(),
        score=score(read_rows(path.with_suffix(".csv")), read_rows(found)),
    )
    if not args.no_warm:
        warm = [*whistler, str(HERE / "warm.lua"), str(path), *as_flags(workload.search)]
        total, *steps = measure.run([*warm, "--runs", str(args.runs)]).stdout.splitlines()
        result.warm_s = float(total)
        result.steps = [Step(name, *map(float, rest)) for name, *rest in (s.split("\t") for s in steps)]
    return result


def spread(seconds: list[float]) -> str:
    return f"{median(seconds):.3f} s  ({', '.join(f'{value:.3f}' for value in seconds)})"


def show_score(result: Score, length_s: float) -> None:
    print(f"  found          {len(result.kept)} of {result.injected}")
    for burst in result.missed:
        print(f"    missed: {burst['time_s']:.4f} s, DM {burst['dm']:.1f}, {1e3 * burst['fwhm_s']:.2f} ms")
    if kept := result.kept:
        print(f"  S/N kept       mean {mean(kept):.3f}, worst {min(kept):.3f}, best {max(kept):.3f}")
    strongest = f", the strongest {max(result.others):.1f}" if result.others else ""
    print(
        f"  others         {len(result.others)}, {sum(s > 8 for s in result.others)} above S/N 8{strongest}"
    )
    if length_s:
        print(f"  false a minute {60 * sum(s > 8 for s in result.others) / length_s:.1f}")


def show_result(workload: Workload, result: Result) -> None:
    print(f"  whole process  {spread(result.seconds)}")
    if result.warm_s is not None:
        print(f"  warm           {result.warm_s:.3f} s")
    gpu = f", GPU {result.gpu_bytes / 2**30:.2f} GiB" if result.gpu_bytes is not None else ""
    print(f"  peak memory    host {result.host_bytes / 2**30:.2f} GiB{gpu}")
    show_score(result.score, workload.sky_s)


def show_comparison(workload: Workload, result: Result, base: Result) -> None:
    ratio = median(result.seconds) / median(base.seconds)
    line = f"  against {workload.compare_with:7}{ratio:.2f} times the time"
    if workload.memory:
        line += "; the same candidates" if result.candidates == base.candidates else "; OTHER CANDIDATES"
    print(line)


def show_steps(args: argparse.Namespace, steps: list[Step], path: Path) -> None:
    """A step's ceiling is the time that its bytes or its operations need, whichever is longer."""
    on_cpu = args.device == "cpu"
    read_gb_s = measure.read_gb_s(path, args.threads)
    memory_gb_s = measure.host_memory_gb_s(args.threads) if on_cpu else args.gpu_gb_s
    gops = args.cpu_gops if on_cpu else args.gpu_gops
    rates = {"GB/s from the page cache": read_gb_s, "GB/s in memory": memory_gb_s, "Gop/s": gops}
    print("  ceilings       " + ", ".join(f"{rate:.0f} {unit}" for unit, rate in rates.items() if rate))
    print(f"    {'warm step':16}{'time_s':>9}{'GB/s':>9}{'Gop/s':>9}{'ceiling_s':>11}{'reached':>9}")
    for step in steps:
        work = [
            (step.bytes, read_gb_s if step.name.startswith("read") else memory_gb_s),
            (step.operations, gops),
        ]
        ceiling_s = max(amount / rate / 1e9 if rate else 0 for amount, rate in work)
        line = f"    {step.name:16}{step.seconds:9.4f}"
        if step.seconds > 0:
            line += "".join(
                f"{amount / step.seconds / 1e9:9.1f}" if amount else " " * 9 for amount, _ in work
            )
            line += f"{ceiling_s:11.4f}{ceiling_s / step.seconds:9.0%}" if ceiling_s else ""
        print(line.rstrip())


def time_peers(args: argparse.Namespace, name: str, path: Path, our_s: float) -> None:
    for number, peer in enumerate(args.peer, 1):
        folder = args.folder / f"{name}-peer{number}"
        folder.mkdir(exist_ok=True)
        command = peer.replace("{file}", shlex.quote(str(path)))
        runs = [measure.run(["sh", "-c", command], folder) for _ in range(args.peer_runs)]
        seconds = [run.seconds for run in runs]
        print(f"  peer           {command}   (in {folder})")
        print(
            f"                 {spread(seconds)}, host {max(run.host_bytes for run in runs) / 2**30:.2f} GiB"
        )
        print(f"                 {median(seconds) / our_s:.1f} times whistler's time")


def bench(args: argparse.Namespace, word: str, earlier: dict[str, Result]) -> None:
    name, workload = word.partition("=")[0], choose(word, args.seed)
    path = args.folder / workload.file
    print(f"\n{name}: {workload.about}; {path} {' '.join(as_flags(workload.search))}")
    made = bool(workload.simulate) and not (path.exists() and path.with_suffix(".csv").exists())
    if made:
        sky = [args.whistler, "--no-record", "--device", args.device, HERE / "sky.lua"]
        maker = sky if workload.sky_s else [args.simulate]
        measure.run([*map(str, maker), str(path), *workload.simulate.split()])
    try:
        if made:
            measure.write_back(path)
        result = earlier[name] = time_search(args, workload, path, args.folder / f"{name}-found")
        show_result(workload, result)
        if workload.compare_with in earlier:
            show_comparison(workload, result, earlier[workload.compare_with])
        if result.steps:
            show_steps(args, result.steps, path)
        time_peers(args, name, path, median(result.seconds))
    finally:
        if made and args.delete:
            path.unlink()


def main() -> int:
    args = parse_arguments()
    args.folder.mkdir(parents=True, exist_ok=True)
    ask = [str(args.whistler), "--quiet", "--device", args.device, "-e", "print(ws.device())"]
    args.device = measure.run(ask).stdout.strip()
    print(f"device {args.device}, {args.threads} threads, median of {args.runs}")
    print(measure.run([str(args.whistler), "devices"]).stdout.rstrip())
    results: dict[str, Result] = {}
    status = 0
    for word in args.workloads:
        try:
            if word in OTHERS:
                OTHERS[word].bench(args)
            else:
                bench(args, word, results)
        except (measure.Failed, OSError) as failure:
            print(f"  FAILED: {failure}")
            status = 1
    return status


try:
    sys.exit(main())
except (measure.Failed, OSError) as failure:
    sys.exit(f"bench: {failure}")
