"""Times tables against pandas, on one night's candidates: python3 scripts/bench/tables.py [--rows N]"""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd  # type: ignore[import-untyped, unused-ignore]

BEAMS = 19
REPEATS = 3

# In whistler and in pandas. `t` is the table; `beams` has a row for each beam, and `notes` for each row.
STEPS: dict[str, tuple[str, Callable[..., Any] | None]] = {
    "load CSV": ('ws.load "night.csv"', lambda **_: pd.read_csv("night.csv")),
    "save CSV": ('t:save "copy.csv"', lambda t, **_: t.to_csv("copy.csv", index=False)),
    "sort by number": ('t:sort "dm"', lambda t, **_: t.sort_values("dm", kind="stable")),
    "sort by text": ('t:sort "id"', lambda t, **_: t.sort_values("id", kind="stable")),
    "filter": ("t:filter{dm = {min = 500}}", lambda t, **_: t[t.dm >= 500]),
    "join on beam": ('t:join(beams, {on = "beam"})', lambda t, beams, **_: t.merge(beams, on="beam")),
    "join on id": ('t:join(notes, {on = "id"})', lambda t, notes, **_: t.merge(notes, on="id")),
    "group by beam": ('t:group "beam"', lambda t, **_: t.groupby("beam", sort=False).size()),
    "group by id": ('t:group "id"', lambda t, **_: t.groupby("id", sort=False).size()),
    "coincide": ("ws.coincide(t)", lambda t, **_: nearest_in_time(t)),
    "append 5000 times": ("local all = piece for _ = 2, 5000 do all = all:append(piece) end", None),
    "save FITS": ('t:save "copy.fits"', None),
    "load FITS": ('ws.load "copy.fits"', None),
    "save .npy": ('t:save "copy.npy"', None),
    "load .npy": ('ws.load "copy.npy"', None),
}

SCRIPT = """
local t, beams, notes = ws.load "night.csv", ws.load "beams.csv", ws.load "notes.csv"
print(io.open "/proc/self/status":read "a":match "VmHWM:%%s*(%%d+)" / 1024)
local piece = t:head(100)
for _, step in ipairs {%s} do
  local least = math.huge
  for _ = 1, %d do
    collectgarbage()
    local start = os.clock()
    step()
    least = math.min(least, os.clock() - start)
  end
  print(least)
end
"""


def night(rows: int) -> Any:
    """An hour of candidates. A fifth are seen in four beams, and a third in a sub-band."""
    rng = np.random.default_rng(1)
    event = np.arange(rows)
    event[: rows // 5] //= 4
    time_s, dm = rng.uniform(0, 3600, rows)[event], rng.uniform(0, 2000, rows)[event]
    band_mhz = 500 / rng.choice([1, 1, 1, 1, 2, 4], rows)[event]
    low_mhz = 1000 + band_mhz * np.floor(rng.random(rows)[event] * 500 / band_mhz)
    ids = [f"w5ad9d0_t{t:.3f}_dm{d:.0f}_{row}" for row, (t, d) in enumerate(zip(time_s, dm, strict=True))]
    columns: dict[str, Any] = {}
    columns |= {"time_s": time_s.round(6), "dm": dm.round(3), "snr": (7 + rng.exponential(2, rows)).round(2)}
    columns |= {"width_s": (10 ** rng.uniform(-3.5, -2, rows)).round(6), "freq_lo_mhz": low_mhz}
    columns |= {"freq_hi_mhz": low_mhz + band_mhz, "mjd": (58682 + time_s / 86400).round(11)}
    columns |= {
        "ref_freq_mhz": np.full(rows, 1499.9),
        "id": np.array(ids),
        "score": rng.random(rows).round(3),
    }
    columns |= {"dm_error": rng.random(rows).round(3), "beam": np.arange(rows) % BEAMS + 1}
    return pd.DataFrame(columns).sample(frac=1, random_state=1)


def nearest_in_time(t: Any) -> Any:
    """Less than ws.coincide does: groups rows by gaps in time alone, counts their beams, and sorts by S/N."""
    t = t.sort_values("time_s")
    t = t.assign(event=(t.time_s.diff() > 0.002).cumsum())
    return t.assign(nbeams=t.groupby("event").beam.transform("nunique")).sort_values("snr", ascending=False)


def least_cpu_s(step: Callable[..., Any], **tables: Any) -> float:
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        step(**tables)
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--whistler", type=Path, default=Path("build/bin/whistler"))
    args = parser.parse_args()
    whistler = args.whistler.resolve()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        t = night(args.rows)
        beams = pd.DataFrame({"beam": np.arange(BEAMS) + 1, "ra_deg": np.linspace(187, 188, BEAMS)})
        notes = pd.DataFrame({"id": t.id, "verdict": t.beam % 4}).sample(frac=1, random_state=2)
        for name, table in {"night": t, "beams": beams, "notes": notes}.items():
            table.to_csv(f"{name}.csv", index=False)
        script = SCRIPT % (", ".join(f"function() {code} end" for code, _ in STEPS.values()), REPEATS)
        peak_mib, *ours = map(float, subprocess.check_output([whistler, "--no-record", "-e", script]).split())
        size_mib = (Path("night.csv").stat().st_size + Path("notes.csv").stat().st_size) / 2**20
        print(
            f"{args.rows} rows; {size_mib:.0f} MiB of CSV load in {peak_mib:.0f} MiB; pandas {pd.__version__}"
        )
        print(f"{'CPU seconds':18} whistler   pandas")
        t, notes = pd.read_csv("night.csv"), pd.read_csv("notes.csv")
        for (name, (_, step)), own in zip(STEPS.items(), ours, strict=True):
            peer = f"{least_cpu_s(step, t=t, beams=beams, notes=notes):.3f}" if step else ""
            print(f"{name:18} {own:8.3f} {peer:>8}")


if __name__ == "__main__":
    main()
