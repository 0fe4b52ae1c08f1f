"""Workload B: 19 beams as one batch, against the same files searched one after another."""

import argparse
import csv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import measure
from score import read_rows, score

ABOUT = "19 beams like w2, with 5 bursts each: `whistler batch` on 1, 2, 4 and 6 workers"
BEAMS = 19
SEARCH = ["--max-dm", "2000"]
SETTINGS = [[], *(["--workers", str(n)] for n in (1, 2, 4, 6)), ["--cpu-workers", "2"]]


def make(args: argparse.Namespace, beam: int) -> Path:
    path: Path = args.folder / f"b{args.seed}-beam{beam:02d}.fil"
    if not (path.exists() and path.with_suffix(".csv").exists()):
        seed = str(100 * args.seed + beam)
        measure.run([str(args.simulate), str(path), "--preset", "parkes", "--bursts", "5", "--seed", seed])
        measure.write_back(path)
    return path


def scored(paths: list[Path], out: Path) -> str:
    with (out / "candidates.csv").open(newline="") as file:
        files = [row["file"] for row in csv.DictReader(file)]
    rows = list(zip(files, read_rows(out / "candidates.csv"), strict=True))
    scores = [
        score(read_rows(path.with_suffix(".csv")), [row for file, row in rows if file == str(path)])
        for path in paths
    ]
    found, injected = sum(len(s.kept) for s in scores), sum(s.injected for s in scores)
    return (
        f"found {found} of {injected}, {sum(snr > 8 for s in scores for snr in s.others)} others above S/N 8"
    )


def time_all(args: argparse.Namespace, paths: list[Path]) -> None:
    whistler = [str(args.whistler), "--quiet", "--threads", str(args.threads)]
    whistler += ["--device", "cpu"] if args.device == "cpu" else []
    out = args.folder / "b-found"
    batch = [*whistler, "batch", *map(str, paths), *SEARCH, "--out", str(out)]
    measure.run(batch)  # fills the page cache
    expected = (out / "candidates.csv").read_bytes()
    apart_s = sum(
        measure.run([*whistler, "search", str(p), *SEARCH, "--out", str(out)]).seconds for p in paths
    )
    print(f"  {'one after another':20}{apart_s:7.2f} s")
    for flags in SETTINGS:
        seconds = [measure.run([*batch, *flags]).seconds for _ in range(args.runs)]
        each = ", ".join(f"{value:.2f}" for value in seconds)
        same = "" if (out / "candidates.csv").read_bytes() == expected else "; OTHER CANDIDATES"
        line = f"  {' '.join(flags) or 'batch':20}{median(seconds):7.2f} s  ({each})"
        print(f"{line}  {apart_s / median(seconds):.1f} times as fast; {scored(paths, out)}{same}")


def bench(args: argparse.Namespace) -> None:
    print(f"\nb: {ABOUT}")
    with ThreadPoolExecutor(4) as pool:
        paths = list(pool.map(lambda beam: make(args, beam), range(1, BEAMS + 1)))
    try:
        time_all(args, paths)
    finally:
        for path in paths if args.delete else []:
            path.unlink()
