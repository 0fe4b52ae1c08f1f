"""Workload beams: how many pulsars of random beams the default search lists once, at their own periods."""

import argparse
import csv
import importlib
import io
import subprocess
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

ABOUT = "random beams of 1 to 5 pulsars, with hum, birdies and red noise; needs NumPy"
MAX_DM = 250
SAME_TURNS = 0.5  # over the beam

Row = dict[str, str]


@dataclass
class Outcome:
    pulsars: int
    missed: int
    false: int
    text: str  # the truth and the rows, if anything is wrong


def is_at(row: Row, pulsar: Any, length_s: float, sweep_s: float) -> bool:
    """The DM may be off by as much as sweeps the pulse through twice its width, or by 5."""
    width_s = max(pulsar.duty, float(row["duty_cycle"])) * pulsar.period_s + pulsar.scattering_s
    in_step = abs(float(row["freq_hz"]) - 1 / pulsar.period_s) * length_s < SAME_TURNS
    return bool(in_step and abs(float(row["dm"]) - pulsar.dm) < max(2 * width_s / sweep_s, 5))


def judge(seed: int, pulsars: list[Any], rows: list[Row], length_s: float, sweep_s: float) -> Outcome:
    """A row serves one pulsar, and a pulsar with a second row is not listed once."""
    spare, lines = [row for row in rows if not row["reason"]], [f"beam {seed}"]
    own = []
    for pulsar in pulsars:
        own.append(next((row for row in spare if is_at(row, pulsar, length_s, sweep_s)), None))
        spare = [row for row in spare if row is not own[-1]]
    missed = 0
    for pulsar, found in zip(pulsars, own, strict=True):
        wrong = not found or any(is_at(row, pulsar, length_s, sweep_s) for row in spare)
        missed += wrong
        values = ", ".join(f"{k} {v:.3g}" for k, v in list(vars(pulsar).items())[1:7] if isinstance(v, float))
        more = "".join(f", {k} {v:.2g}" for k in ("nulling", "drift_turns") if (v := getattr(pulsar, k)))
        lines.append(f"  {'MISSED' if wrong else 'put in'} {1 / pulsar.period_s:9.4f} Hz, {values}{more}")
    for row in rows:
        names = "dm", "snr", "search_snr", "duty_cycle", "band_fill", "time_fill"
        values = ", ".join(f"{name} {float(row[name]):.3g}" for name in names)
        label = "FALSE " if row in spare else "reject" if row["reason"] else "listed"
        lines.append(f"  {label} {float(row['freq_hz']):9.4f} Hz, {values} {row['reason'].split(':')[0]}")
    return Outcome(len(pulsars), missed, len(spare), "\n".join(lines) if missed or spare else "")


def try_beam(args: argparse.Namespace, seed: int) -> Outcome:
    signals, path = importlib.import_module("beam_signals"), args.folder / f"beam{seed}.fil"
    pulsars = signals.make(path, seed)
    command = [args.whistler, "--device", args.device, "--threads", 1, "periodic", path, "--max-dm", MAX_DM]
    command += ["--min-score", 0, "--no-record", "--quiet"]
    try:
        table = subprocess.check_output([str(word) for word in command], text=True)
    finally:
        path.unlink()
    rows = list(csv.DictReader(io.StringIO(table)))
    return judge(seed, pulsars, rows, signals.LENGTH_S, signals.DELAYS_S[-1])


def bench(args: argparse.Namespace) -> None:
    print(f"\nbeams: {ABOUT}; seeds {args.seed} to {args.seed + args.beams - 1}")
    outcomes = []
    with ProcessPoolExecutor(args.threads) as pool:
        for outcome in pool.map(partial(try_beam, args), range(args.seed, args.seed + args.beams)):
            outcomes.append(outcome)
            if outcome.text:
                print(outcome.text, flush=True)
    count, missed = sum(o.pulsars for o in outcomes), sum(o.missed for o in outcomes)
    print(f"  listed once    {count - missed} of {count}: {100 * (1 - missed / count):.2f}%")
    print(f"  false rows     {sum(o.false for o in outcomes) / len(outcomes):.3f} a beam")
