"""The 3-D migration of examples/kirchhoff, on the device and on every core."""

import argparse
import filecmp
from pathlib import Path
from statistics import median

import measure

ABOUT = "3-D Kirchhoff migration: 36,864 traces of 2 s into 96 x 96 x 500 points"
MAIN = Path(__file__).resolve().parents[2] / "examples/kirchhoff/main.lua"
SURVEY = "--dimensions 3 --midpoints 96 --fold 4 --length-s 2 --dip-deg 20".split()
VELOCITIES = "--velocity-m-s 2000".split()


def bench(args: argparse.Namespace) -> None:
    print(f"\nkirchhoff: {ABOUT}")
    name, first_s = args.folder / "kirchhoff", 0.0

    def run(device: str, *flags: str) -> float:
        whistler = [str(args.whistler), "--device", device, "--threads", str(args.threads)]
        return measure.run([*whistler, str(MAIN), *flags], args.folder).seconds

    for device in dict.fromkeys([args.device, "cpu"]):
        survey = [f"{name}_survey.sgy", *VELOCITIES] if first_s else SURVEY
        run(device, *survey, "--to-s", "0.01", "--out", str(name))  # which also compiles the kernels
        flags = [f"{name}_survey.sgy", *VELOCITIES, "--out", f"{name}-{device}"]
        seconds = median(run(device, *flags) for _ in range(1 if first_s else args.runs))
        line = f"  {device + ', whole process':24}{seconds:8.3f} s"
        if first_s:
            same = filecmp.cmp(f"{name}-cpu.sgy", f"{name}-{args.device}.sgy", shallow=False)
            line += f" {seconds / first_s:7.1f} times as long; the images {'are identical' if same else 'DIFFER'}"
        print(line)
        first_s = seconds
