"""PRESTO's time series and the fast folding algorithm, against riptide."""

import csv

import pytest
from test_formats import real_file, whistler

np = pytest.importorskip("numpy")
riptide = pytest.importorskip("riptide")

TSAMP_S = 256e-6
INF = f"""Width of each time series bin (sec) = {TSAMP_S}
Dispersion measure = 50
Central freq of low channel = 1400
Number of channels = 1
Channel bandwidth = 1
"""


def search(path, out, low_s, high_s):
    options = f"method = 'ffa', min_period_s = {low_s}, max_period_s = {high_s}"
    whistler(f"ws.open '{path}':periodic{{{options}}}:save '{out}'")
    with open(out) as file:
        return list(csv.DictReader(file))


def test_riptide_reads_a_saved_series_as_it_does_the_original(tmp_path):
    original = real_file("presto/GBT_J1807-0847.inf")
    whistler(f"ws.open '{original}':save '{tmp_path}/copy.dat'")
    theirs, ours = (riptide.TimeSeries.from_presto_inf(str(p)) for p in (original, tmp_path / "copy.inf"))
    assert np.array_equal(theirs.data, ours.data)
    for key in ("source_name", "telescope", "tsamp", "mjd", "dm", "fbot", "nchan", "cbw", "raj", "decj"):
        assert ours.metadata[key] == theirs.metadata[key], key


@pytest.mark.parametrize(
    ("period_s", "duty", "snr"),
    [(0.5731, 0.005, 25), (0.8123, 0.02, 15), (1.3377, 0.15, 30), (3.0917, 0.01, 12), (4.5, 0.05, 40)],
)
def test_snr_agrees(tmp_path, period_s, duty, snr):
    phases = (np.arange(1 << 19) * TSAMP_S / period_s + 0.3) % 1 - 0.5
    pulses = np.exp(-4 * np.log(2) * (phases / duty) ** 2)
    samples = np.random.default_rng(snr).normal(100, 1, phases.size) + snr * pulses / np.linalg.norm(pulses)
    samples.astype("<f4").tofile(tmp_path / "a.dat")
    (tmp_path / "a.inf").write_text(INF)
    best = search(tmp_path / "a.dat", tmp_path / "a.csv", 0.5, 5)[0]

    series = riptide.TimeSeries.from_binary(str(tmp_path / "a.dat"), TSAMP_S)
    _, periodogram = riptide.ffa_search(series, period_min=0.5, period_max=5, bins_min=240, bins_max=260)
    # A Gaussian filter gains 6% on the best boxcar, and more where a pulse is only a bin wide.
    assert 0.97 < float(best["snr"]) / periodogram.snrs.max() < 1.3
    # A bright, wide pulse raises the level by which the search whitens.
    assert 0.75 < float(best["search_snr"]) / periodogram.snrs.max() < 1.3
    assert float(best["period_s"]) == pytest.approx(period_s, abs=duty * period_s**2 / series.length)


def test_the_real_pulsar_comes_first_at_riptides_period(tmp_path):
    path = real_file("presto/GBT_J1807-0847.inf")
    series = riptide.TimeSeries.from_presto_inf(str(path))
    _, periodogram = riptide.ffa_search(series, period_min=0.1, period_max=1, bins_min=240, bins_max=260)
    period_s = periodogram.periods[periodogram.snrs.max(axis=1).argmax()]
    assert float(search(path, tmp_path / "a.csv", 0.1, 10)[0]["period_s"]) == pytest.approx(
        period_s, abs=2e-5
    )
