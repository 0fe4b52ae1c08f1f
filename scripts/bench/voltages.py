"""Workload V: coherent dedispersion of 400 MHz of voltages in two polarisations."""

import argparse
from array import array
from pathlib import Path
from statistics import median

import measure

ABOUT = "voltages: 400 MHz, two polarisations, 2.7 s, 4 GiB"
TIMES, RATE_HZ, TIME_S, DM, ENERGY = 1 << 30, 400e6, 1.3, 56.77, 2e5
NCHAN, AVERAGED, TRIALS = 128, 128, 32
TSAMP_S = NCHAN * AVERAGED / RATE_HZ
JOB = ["--dm", str(DM), "--nchan", str(NCHAN), "--tsamp-s", str(TSAMP_S)]
SIMULATE = f"--band 1400 400 --nsamples {TIMES} --impulse {TIME_S} {DM} {ENERGY}"
CPU_SHARE = 1 / 16  # of the file, for one core


def energy_kept(filterbank: Path) -> float:
    """The impulse's energy in the two samples nearest its time in each channel, over what was put in."""
    power = array("f", filterbank.read_bytes().partition(b"HEADER_END")[2])
    kept = 0.0
    for channel in range(NCHAN):
        freq_mhz = 1600 - (channel + 0.5) * 400 / NCHAN
        at = round((TIME_S + DM / 2.41e-4 * (freq_mhz**-2 - 1400**-2)) / TSAMP_S)
        series = power[(at - 1000) * NCHAN + channel : (at + 1000) * NCHAN : NCHAN]
        kept += (sum(series[999:1001]) / median(series) - 2) * AVERAGED
    return kept / ENERGY


def show_rate(label: str, seconds: float, share: float = 1) -> float:
    rate = 2 * TIMES * share / seconds / 1e9
    print(f"  {label:34}{seconds:7.3f} s  {rate:7.3f} Gsamples/s")
    return rate


def time_jobs(args: argparse.Namespace, path: Path) -> None:
    def whistler(device: str = args.device, threads: int = args.threads) -> list[str]:
        return [str(args.whistler), "--quiet", "--device", device, "--threads", str(threads)]

    def warm_s(program: list[str], *flags: str) -> float:
        script = str(Path(__file__).with_name("coherent.lua"))
        return float(
            measure.run([*program, script, str(path), *JOB, "--runs", str(args.runs), *flags]).stdout
        )

    out, on_gpu, rates = args.folder / "v-detected.fil", args.device != "cpu", []
    for name, flags in [("staged", []), ("zero-copy", ["--zero-copy"])] if on_gpu else [("one DM", [])]:
        command = [*whistler(), "coherent", str(path), *JOB, *flags, "--out", str(out)]
        runs = [measure.run(command) for _ in range(1 + args.runs)][1:]
        show_rate(f"{name}, whole process", median(run.seconds for run in runs))
        print(f"    keeps {energy_kept(out):.3f} of the impulse; host {runs[0].host_bytes / 2**30:.2f} GiB")
        rates.append(show_rate(f"{name}, warm", warm_s(whistler(), *flags)))
    share = 1 if on_gpu else CPU_SHARE
    seconds = warm_s(whistler(), "--trials", str(TRIALS), "--to-s", str(share * TIMES / RATE_HZ))
    show_rate(f"{TRIALS} DMs, warm, for each" + ("" if on_gpu else ", on 1/16"), seconds / TRIALS, share)
    seconds = warm_s(whistler("cpu", 1), "--to-s", str(CPU_SHARE * TIMES / RATE_HZ))
    print(f"    warm is {rates[0] / show_rate('one CPU core, on 1/16', seconds, CPU_SHARE):.1f} times that")


def bench(args: argparse.Namespace) -> None:
    path = args.folder / "v.dada"
    print(f"\nv: {ABOUT}; {path} {' '.join(JOB)}")
    made = not path.exists()
    if made:
        measure.run([str(args.simulate), str(path), *SIMULATE.split()])
        measure.write_back(path)
    try:
        time_jobs(args, path)
    finally:
        if made and args.delete:
            path.unlink()
