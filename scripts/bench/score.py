"""Compares a search's candidates with the bursts that were put in."""

import csv
from dataclasses import dataclass
from pathlib import Path

DISPERSION = 1 / 2.41e-4
Row = dict[str, float]


@dataclass
class Score:
    injected: int
    kept: list[float]  # for each burst found, its reported S/N over the ideal
    missed: list[Row]
    others: list[float]  # the S/N of every candidate that is not a burst's best match


def read_rows(path: Path) -> list[Row]:
    wanted = {"time_s", "dm", "snr", "fwhm_s", "freq_lo_mhz", "freq_hi_mhz", "ref_freq_mhz"}
    with path.open(newline="") as file:
        return [{key: float(row[key]) for key in wanted & row.keys()} for row in csv.DictReader(file)]


def follows(candidate: Row, burst: Row) -> bool:
    """Whether the candidate's sweep is within four widths and 5 ms of the burst's, over the burst's band."""
    for edge in ("freq_lo_mhz", "freq_hi_mhz"):
        lag_per_dm = DISPERSION * (burst[edge] ** -2 - candidate["ref_freq_mhz"] ** -2)
        apart = candidate["time_s"] - burst["time_s"] + (candidate["dm"] - burst["dm"]) * lag_per_dm
        if abs(apart) >= 4 * burst["fwhm_s"] + 0.005:
            return False
    return True


def score(bursts: list[Row], candidates: list[Row]) -> Score:
    result = Score(len(bursts), [], [], [])
    unclaimed = dict(enumerate(candidates))
    for burst in bursts:
        matches = [(row["snr"], i) for i, row in enumerate(candidates) if follows(row, burst)]
        if matches:
            snr, best = max(matches)
            unclaimed.pop(best, None)
            result.kept.append(snr / burst["snr"])
        else:
            result.missed.append(burst)
    result.others = [row["snr"] for row in unclaimed.values()]
    return result
