"""The 3-D migration of examples/kirchhoff, on the device and on every core."""

import argparse
import filecmp
import re
from pathlib import Path
from statistics import median

import measure

ABOUT = "3-D Kirchhoff migration: 36,864 traces of 2 s into 96 x 96 x 500 points"
MAIN = Path(__file__).resolve().parents[2] / "examples/kirchhoff/main.lua"
SURVEY = "--dimensions 3 --midpoints 96 --fold 4 --length-s 2 --dip-deg 20".split()
INPUT = "kirchhoff_survey.sgy --velocity-m-s 2000".split()
BRIEF = "--to-s 0.01 --out kirchhoff".split()  # to make the survey and compile the kernels


def migrate(args: argparse.Namespace, device: str, *flags: str) -> tuple[float, float]:
    """The seconds from the first header to the whole image on the host, and those of the process."""
    command = [
        str(args.whistler.resolve()),
        "--device",
        device,
        "--threads",
        str(args.threads),
        str(MAIN),
        *flags,
    ]
    run = measure.run(["sh", "-c", 'exec "$@" 2>&1', "sh", *command], args.folder)
    return float(re.findall(r"migrated in (\S+) s", run.stdout)[0]), run.seconds


def time(args: argparse.Namespace, device: str, runs: int) -> list[float]:
    times = [migrate(args, device, *INPUT, "--out", f"kirchhoff-{device}") for _ in range(runs)]
    migration_s, process_s = (median(column) for column in zip(*times, strict=True))
    print(f"  {device:8}migration {migration_s:8.3f} s, whole process {process_s:8.3f} s")
    return [migration_s, process_s]


def bench(args: argparse.Namespace) -> None:
    print(f"\nkirchhoff: {ABOUT}")
    migrate(args, args.device, *SURVEY, *BRIEF)
    ours = time(args, args.device, args.runs)
    if args.device == "cpu":
        return
    migrate(args, "cpu", *INPUT, *BRIEF)
    cpu = time(args, "cpu", 1)
    print(f"  {args.threads} threads take {cpu[0] / ours[0]:.1f} and {cpu[1] / ours[1]:.1f} times as long")
    if not filecmp.cmp(
        args.folder / "kirchhoff-cpu.sgy", args.folder / f"kirchhoff-{args.device}.sgy", shallow=False
    ):
        raise measure.Failed("the images differ")
