"""The benchmark's scorer against hand-worked cases, and one small run of the whole script."""

import os
import re
import runpy
import subprocess
import sys
from types import SimpleNamespace

import pytest

score = runpy.run_path("scripts/bench/score.py")["score"]

BURST = {"time_s": 2, "dm": 300, "fwhm_s": 0.001, "snr": 20, "freq_lo_mhz": 1000, "freq_hi_mhz": 1500}


def candidate(**changes):
    return {"time_s": 2, "dm": 300, "snr": 19, "ref_freq_mhz": 1500, **changes}


# The tolerance is 9 ms, and one unit of DM is 2.305 ms across this band.
@pytest.mark.parametrize(
    ("changes", "found"),
    [
        ({"time_s": 2.0089}, True),
        ({"time_s": 1.9909}, False),
        ({"dm": 303.8}, True),
        ({"dm": 304}, False),
        ({"dm": 307, "time_s": 1.992}, True),
    ],
)
def test_a_match_follows_the_sweep(changes, found):
    result = score([BURST], [candidate(**changes)])
    assert (result.kept, result.missed, result.others) == (([0.95], [], []) if found else ([], [BURST], [19]))


def test_duplicates_count_against_a_search():
    result = score([BURST], [candidate(snr=8), candidate(snr=18), candidate(time_s=5, snr=7.5)])
    assert (result.kept, result.others) == ([0.9], [8, 7.5])


def test_a_whole_run(tmp_path):
    file = tmp_path / "my file.fil"
    bursts = "--preset small --nsamples 16384 --burst 1 100 2 30 --burst 2 300 1 0"
    subprocess.run([os.environ["WHISTLER_SIMULATE"], file, *bursts.split()], check=True)
    command = [sys.executable, "scripts/bench", f"w2={file}", f"w2mem={file}", "--folder", tmp_path]
    command += ["--whistler", os.environ["WHISTLER"], "--device", "cpu", "--runs", "1"]
    report = subprocess.check_output([*command, "--peer", "cp {file} seen"], text=True)
    assert re.search(r"found +1 of 2\n +missed: 2.0000 s, DM 300", report)
    assert "the same candidates" in report
    assert re.search(r"dedisperse .*%", report)
    assert all(float(gib) < 0.5 for gib in re.findall(r"host ([\d.]+) GiB", report))
    assert (tmp_path / "w2-peer1/seen").read_bytes() == file.read_bytes()


def test_a_beams_pulsar_must_be_listed_once_at_its_period():
    judge = runpy.run_path("scripts/bench/beams.py")["judge"]
    pulsar = SimpleNamespace(period_s=0.5, dm=50, duty=0.02, scattering_s=0, nulling=0, drift_turns=0)

    def outcome(*changes):
        row = dict.fromkeys(["snr", "search_snr", "band_fill", "time_fill"], 1)
        row |= {"freq_hz": 2, "dm": 55, "duty_cycle": 0.02, "reason": ""}
        result = judge(1, [pulsar], [row | change for change in changes], 100, 1e-3)
        return result.missed, result.false

    assert outcome({}, {"freq_hz": 50, "reason": "hum"}) == (0, 0)
    assert outcome({}, {"freq_hz": 2.001}) == outcome({"freq_hz": 4}) == outcome({"dm": 75}) == (1, 1)
    assert outcome({"reason": "brief"}) == (1, 0)


def test_every_function_and_command_has_a_case(tmp_path):
    def whistler(*words):
        return subprocess.check_output([os.environ["WHISTLER"], "--device", "cpu", *words], text=True)

    listed = [line.split("\t")[1] for line in whistler("scripts/bench/functions.lua").splitlines()]
    titles = whistler("-e", "for title in pairs((require 'ws.declare'.all())) do print(title) end").split()
    assert set(titles) <= {name.split()[0] for name in listed}
    assert {"whistler search", "array:a+b complex64"} <= set(listed)

    command = [sys.executable, "scripts/bench", "all", "--only", "sin float32|stream:mask$|whistler info"]
    command += ["--whistler", os.environ["WHISTLER"], "--simulate", os.environ["WHISTLER_SIMULATE"]]
    report = subprocess.check_output([*command, "--device", "cpu", "--folder", tmp_path], text=True)
    assert "not timed" not in report
    rows = sorted(line.split(",") for line in (tmp_path / "all.csv").read_text().splitlines()[1:])
    assert [row[0] for row in rows] == ["array:sin float32", "stream:mask", "whistler info"]
    assert [float(rows[0][i]) for i in (2, 5)] == [8 * 64**2, 8 * 2048**2]
