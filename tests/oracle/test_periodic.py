"""The pulsar search's list, against pulsars and interference made with NumPy."""

import csv
import io
import os
import subprocess

import pytest
from test_fold import TSAMP, pulsar, red_noise, slow, write

np = pytest.importorskip("numpy")

BAND = list(1500 - 16.0 * np.arange(16))
ONE = [1400.0]


def search(tmp_path, data, freqs, *flags):
    """The rows that are believed, and the rest."""
    path = write(tmp_path / ("a.fil" if len(freqs) > 1 else "a.tim"), data, freqs)
    command = [
        os.environ["WHISTLER"],
        "periodic",
        path,
        "--max-dm",
        120,
        "--min-score",
        0,
        "--no-record",
        *flags,
    ]
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=True)
    rows = list(csv.DictReader(io.StringIO(done.stdout)))
    return [row for row in rows if not row["reason"]], [row for row in rows if row["reason"]]


def noise(seed, nsamp, freqs):
    return np.random.default_rng(seed).standard_normal((nsamp, len(freqs)), "f4")


def assert_periods(rows, periods, nsamp):
    turns = [nsamp * TSAMP / float(row["period_s"]) for row in rows]
    assert turns == pytest.approx([nsamp * TSAMP / period for period in periods], abs=0.2)


def test_a_slow_pulsar_does_not_swallow_a_bright_one(tmp_path):
    nsamp, periods = 1 << 18, [0.14983, 1.79718]  # 12 to 1, within 0.05%
    data = noise(1, nsamp, ONE) + pulsar(nsamp, ONE, periods[0], 0.015, 100)
    data += pulsar(nsamp, ONE, periods[1], 0.015, 25)
    assert_periods(search(tmp_path, data, ONE)[0], periods, nsamp)


def test_interference_is_rejected_with_its_reason(tmp_path):
    nsamp, period = 1 << 16, 1 / 50.15
    time = np.arange(nsamp) * TSAMP
    data = noise(2, nsamp, BAND) + pulsar(nsamp, BAND, period, 0.08, 25, dm=60)
    data += 0.08 * np.sin(2 * np.pi * 50 * time)[:, None]
    data[:, 5] += 0.35 * np.sin(2 * np.pi * 83.1 * time)
    listed, rejected = search(tmp_path, data, BAND, "--no-clean")
    assert_periods(listed, [period], nsamp)
    assert float(listed[0]["dm"]) == pytest.approx(60, abs=2)
    reasons = {(round(float(row["freq_hz"])), row["reason"].split(":")[0]) for row in rejected}
    assert reasons >= {(50, "not dispersed"), (83, "narrow-band")}


def test_undispersed_pulses_in_a_quarter_of_the_band_are_rejected(tmp_path):
    nsamp = 1 << 16
    data = noise(11, nsamp, BAND)
    data[:, 4:8] += pulsar(nsamp, BAND[4:8], 0.437, 0.04, 60)
    listed, rejected = search(tmp_path, data, BAND)
    assert not listed and rejected[0]["reason"].startswith("narrow-band")


def test_a_nulling_pulsar_is_one_row(tmp_path):
    nsamp, period = 1 << 18, 0.1234
    random, turn = np.random.default_rng(3), (np.arange(nsamp) * TSAMP / period).astype(int)
    strength = random.lognormal(0, 0.5, turn[-1] + 1)[turn] * (random.random(turn[-1]) < 0.3)[turn // 20]
    data = noise(3, nsamp, ONE) + strength[:, None] * pulsar(nsamp, ONE, period, 0.02, 400)
    listed = search(tmp_path, data, ONE)[0]
    assert_periods(listed, [period], nsamp)
    assert float(listed[0]["time_fill"]) < 0.5


def varying(random, nsamp, freqs, period, duty, snr, dm=0.0, sigma=1.0, on=None):
    """Pulses of lognormal energies, whose mean profile has that S/N; only in the turns `on`, if given."""
    delays = dm / 2.41e-4 * (np.array(freqs) ** -2.0 - max(freqs) ** -2.0)
    turn = np.floor(((np.arange(nsamp)[:, None] + 0.5 - nsamp / 2) * TSAMP - delays) / period).astype(int)
    turn -= turn.min()
    energies = random.lognormal(0, sigma, turn.max() + 1)
    energies *= np.isin(np.arange(len(energies)), on) if on else 1
    return (energies / energies.mean())[turn] * pulsar(nsamp, freqs, period, duty, snr, dm)


@pytest.mark.parametrize("faint", [0.2633, pytest.param(0.4171 / 5.0005, marks=slow)])
def test_a_bright_pulsars_changes_bury_no_other(tmp_path, faint):
    nsamp, periods = 1 << 17, [0.4171, faint]
    data = noise(7, nsamp, BAND) + varying(
        np.random.default_rng(7), nsamp, BAND, periods[0], 0.03, 400, dm=70
    )
    data += pulsar(nsamp, BAND, periods[1], 0.05, 15 if faint > 0.1 else 25, dm=90)
    data += 0.1 * np.sin(2 * np.pi * 50 * np.arange(nsamp) * TSAMP)[:, None]  # which gaps give sidebands
    listed = search(tmp_path, data, BAND)[0]
    assert_periods(listed, periods, nsamp)
    assert float(listed[1]["snr"]) > 11 and float(listed[1]["dm"]) == pytest.approx(90, abs=10)


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=slow) for seed in range(2, 5))])
def test_a_few_strong_pulses_give_no_multiple_of_the_period(tmp_path, seed):
    nsamp, period = 1 << 18, 0.9173
    pulses = varying(np.random.default_rng(seed), nsamp, ONE, period, 0.02, 60, sigma=0.9, on=range(20, 32))
    assert_periods(search(tmp_path, noise(seed, nsamp, ONE) + pulses, ONE)[0], [period], nsamp)


def test_a_varying_pulsar_is_not_blamed_on_wandering_hum(tmp_path):
    nsamp, period = 1 << 18, 1.917
    time = np.arange(nsamp) * TSAMP
    data = noise(12, nsamp, ONE) + varying(np.random.default_rng(1), nsamp, ONE, period, 0.01, 40, sigma=1.1)
    data += 0.6 * np.sin(2 * np.pi * 50 * time + 9 * np.sin(time / 5))[:, None]
    assert any(abs(float(row["period_s"]) - period) < 1e-3 for row in search(tmp_path, data, ONE)[0])


@slow
def test_three_bursts_in_step_are_not_listed(tmp_path):
    nsamp = 1 << 18
    pulses = varying(np.random.default_rng(0), nsamp, ONE, 2.9, 0.01, 30, sigma=0, on=[3, 4, 17])
    listed, rejected = search(tmp_path, noise(8, nsamp, ONE) + pulses, ONE)
    assert not listed and any(row["reason"].startswith("brief") for row in rejected)


@pytest.mark.parametrize("snr", [14, pytest.param(40, marks=slow)])
def test_an_interpulse_off_the_half_turn_gives_the_whole_period(tmp_path, snr):
    nsamp, period = 1 << 17, 0.2613
    main = pulsar(nsamp, ONE, period, 0.015, snr)
    data = noise(9, nsamp, ONE) + main + 0.97 * np.roll(main, round(0.507 * period / TSAMP))
    assert_periods(search(tmp_path, data, ONE)[0], [period], nsamp)


def test_drifting_subpulses_are_one_row(tmp_path):
    nsamp, period = 1 << 18, 0.0917
    turns = np.arange(nsamp) * TSAMP / period
    shape = np.exp(-4 * np.log(2) * ((turns % 1 - 0.5 - 0.05 * (np.floor(turns) / 7.3 % 1)) / 0.04) ** 2)
    data = noise(10, nsamp, ONE) + (100 * shape / np.linalg.norm(shape - shape.mean()))[:, None]
    listed, rejected = search(tmp_path, data, ONE)
    assert_periods(listed, [period], nsamp)
    assert rejected


@pytest.mark.parametrize(("period", "duty"), [(0.0123, 0.06), (0.0371, 0.4), (0.7311, 0.003)])
def test_the_default_finds_faint_pulsars_of_any_width(tmp_path, period, duty):
    nsamp = 1 << 17
    listed = search(tmp_path, noise(4, nsamp, ONE) + pulsar(nsamp, ONE, period, duty, 10), ONE)[0]
    assert_periods(listed, [period], nsamp)
    assert float(listed[0]["search_snr"]) == pytest.approx(10, abs=2.5)


def test_a_slow_pulsar_in_red_noise(tmp_path):
    nsamp, period = 1 << 19, 13.7
    data = red_noise(np.random.default_rng(5), nsamp, 1) + pulsar(nsamp, ONE, period, 0.004, 30)
    assert_periods(search(tmp_path, data, ONE)[0], [period], nsamp)


@slow
@pytest.mark.parametrize("site_is_known", [True, False])
def test_the_earths_motion_smears_nothing(tmp_path, site_is_known):
    coordinates = pytest.importorskip("astropy.coordinates")
    from astropy.time import Time
    from astropy.utils import iers

    nsamp, period = 1 << 25, 0.0021
    time = np.arange(nsamp) * TSAMP
    parkes = coordinates.EarthLocation.from_geocentric(-4554231.5, 2816759.1, -3454036.3, unit="m")
    knots = np.linspace(0, time[-1], 200)
    with iers.conf.set_temp("auto_download", False):
        seen = Time(60000, knots / 86400, format="mjd", location=parkes)
        delays = seen.light_travel_time(coordinates.SkyCoord("5h31m58.7s +33d08m52.5s")).sec
    fit = np.polynomial.Polynomial.fit(knots, delays, 5)
    shape = np.exp(-4 * np.log(2) * (((time + fit(time)) / period % 1 - 0.5) / 0.25) ** 2)
    data = noise(6, nsamp, ONE) + (30 * shape / np.linalg.norm(shape - shape.mean()))[:, None]
    path = write(tmp_path / "a.tim", data, ONE)
    if not site_is_known:
        path.write_bytes(path.read_bytes().replace(b"telescope_id\4", b"telescope_id\0", 1))
    command = [os.environ["WHISTLER"], "periodic", str(path), "--method", "fft", "--no-record"]
    rows = list(csv.DictReader(io.StringIO(subprocess.check_output(command, text=True))))
    assert_periods(rows, [period / (1 + fit.deriv()(time[-1] / 2))], nsamp)
    assert float(rows[0]["search_snr"]) > 26 and float(rows[0]["snr"]) > 26
