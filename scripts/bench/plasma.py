"""Users' own kernels: the jobs of examples/spectra on the device, on every core and on one."""

import argparse
from pathlib import Path

import measure

ABOUT = "your own kernels: X-ray spectra, ionisation histories and integrals"
JOBS = {
    "spectra": "recombination continuum: 512 temperatures, 4096 bins, 168 ions of 10 levels",
    "ionisation": "32,768 histories of iron's 27 charge states",
    "integrals": "4 million adaptive integrals to infinity",
}
EVERY = 16  # one core takes every so many temperatures


def time(
    args: argparse.Namespace, job: str, device: str, threads: int, every: int = 1
) -> tuple[float, float]:
    whistler = [str(args.whistler), "--quiet", "--device", device, "--threads", str(threads)]
    runs = args.runs if device == args.device else 1
    flags = ["--job", job, "--every", str(every), "--runs", str(runs)]
    seconds, mean = measure.run([*whistler, str(Path(__file__).with_suffix(".lua")), *flags]).stdout.split()
    return float(seconds) * every, float(mean)


def bench(args: argparse.Namespace) -> None:
    print(f"\nkernels: {ABOUT}")
    others = [(f"CPU, {args.threads} threads", args.threads, 1)] if args.device != "cpu" else []
    for job, about in JOBS.items():
        seconds, mean = time(args, job, args.device, args.threads)
        print(f"  {job}: {about}\n    {args.device + ', warm':34}{seconds:8.3f} s")
        for label, threads, every in [*others, (f"one core, from 1/{EVERY} of the work", 1, EVERY)]:
            cpu_s, cpu_mean = time(args, job, "cpu", threads, every)
            apart = abs(cpu_mean / mean - 1)
            print(
                f"    {label:34}{cpu_s:8.3f} s {cpu_s / seconds:7.1f} times as long; differs by {apart:.0e}"
            )
    _, cached_s = (time(args, "ready", args.device, args.threads)[0] for _ in range(2))
    print(f"  a cached kernel is ready in {1e3 * cached_s:.1f} ms")
