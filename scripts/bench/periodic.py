"""Workload P: the acceleration search of series of 2^23 samples."""

import argparse
import csv
import re
from statistics import median

import measure

ABOUT = "pulsars: 256 channels, 2^23 samples, 2 GiB; 16 harmonics, accelerations to 50 m/s^2"
PERIOD_S, DM, SNR, ACCEL_M_S2 = 0.005, 100, 30, 5
PULSAR = f"period_s = {PERIOD_S}, dm = {DM}, duty_cycle = 0.1, snr = {SNR}, accel_m_s2 = {ACCEL_M_S2}"
SIMULATE = f'ws.simulate{{length_s = 2^23 * 256e-6, pulsars = {{{{{PULSAR}}}}}}}:save "p.fil"'
ON_GPU = ["--min-dm", "85", "--max-dm", "115", "--max-accel-m-s2", "50"]
ON_CPU = ["--min-dm", "99", "--max-dm", "101", "--max-accel-m-s2", "6"]


def bench(args: argparse.Namespace) -> None:
    path, out = args.folder / "p.fil", args.folder / "p-found"
    job = ON_CPU if args.device == "cpu" else ON_GPU
    print(f"\np: {ABOUT}; {path} {' '.join(job)}")
    whistler = [str(args.whistler), "--device", args.device, "--threads", str(args.threads)]
    made = not path.exists()
    if made:
        measure.run([*whistler, "-e", SIMULATE], args.folder)
        measure.write_back(path)
    try:
        command = [*whistler, "periodic", str(path), *job, "--out", str(out)]
        runs = [measure.run(command) for _ in range(args.runs)]
    finally:
        if made and args.delete:
            path.unlink()
    seconds = median(run.seconds for run in runs)
    trials = int(re.findall(r"in (\d+) trials", runs[0].stdout)[0])
    print(f"  whole process  {seconds:.3f} s for {trials} trials: {trials / seconds:.0f} a second")
    print(f"  peak memory    host {runs[0].host_bytes / 2**30:.2f} GiB")
    print(f"  put in         period_s {PERIOD_S}, dm {DM}, accel_m_s2 {ACCEL_M_S2}, snr {SNR}")
    for row in csv.DictReader(out.with_suffix(".csv").read_text().splitlines()):
        print("  found          " + ", ".join(f"{name} {row[name]}" for name in list(row)[:4]))
