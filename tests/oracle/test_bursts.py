"""Bursts that are made in NumPy, and what is saved of them against h5py, Astropy and PSRCHIVE."""

import csv
import os
import struct
import subprocess
from pathlib import Path

import pytest

np = pytest.importorskip("numpy")

slow = pytest.mark.skipif(not os.environ.get("WHISTLER_TEST_FULL"), reason="slow: set WHISTLER_TEST_FULL=1")

K, TSAMP, DM, MJD = 1 / 2.41e-4, 5e-4, 40, 60000.25
PSRCHIVE = Path(os.environ.get("PSRCHIVE", ".tools/psrchive")).resolve()
PARKES_M = (-4554231.5, 2816759.1, -3454036.3)


def band(nchan):
    return 1500 - (np.arange(nchan) + 0.5) * 400 / nchan


def pulse(freqs, nsamp, time_s, fwhm_s=0.004):
    """[time, channel], with a peak of 1."""
    centres = time_s + K * DM * (freqs**-2 - freqs[0] ** -2)
    return np.exp(-4 * np.log(2) * (((np.arange(nsamp)[:, None] + 0.5) * TSAMP - centres) / fwhm_s) ** 2)


def write(path, sigmas, freqs):
    """Eight bits, which saturate 24 sigma above the mean."""

    def text(word):
        return struct.pack("i", len(word)) + word.encode()

    whole = {"telescope_id": 4, "nchans": len(freqs), "nbits": 8, "nifs": 1, "data_type": 1}
    real = {"fch1": freqs[0], "foff": freqs[1] - freqs[0], "tstart": MJD, "tsamp": TSAMP}
    real |= {"src_raj": 53000.0, "src_dej": 330000.0}
    header = b"".join(text(key) + struct.pack("i", value) for key, value in whole.items())
    header += b"".join(text(key) + struct.pack("d", value) for key, value in real.items())
    samples = np.clip(np.rint(64 + 8 * sigmas), 0, 255).astype("u1")
    path.write_bytes(text("HEADER_START") + header + text("HEADER_END") + samples.tobytes())


def measure(folder, times, *options):
    (folder / "in.csv").write_text("time_s,dm,width_s\n" + "".join(f"{t},{DM},0.004\n" for t in times))
    command = [
        os.environ["WHISTLER"],
        "measure",
        "b.fil",
        "--candidates",
        "in.csv",
        "--no-record",
        *map(str, options),
    ]
    done = subprocess.run(
        [*command, "--out", "m", "--figures", "0"], cwd=folder, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    with open(folder / "m.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    numbers = [name for name in rows[0] if name not in ("error", "unsmeared")]
    return {name: np.array([float(row[name] or "nan") for row in rows]) for name in numbers}, done.stderr


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, freqs = tmp_path_factory.mktemp("saved"), band(64)
    signal = 3 * pulse(freqs, 4000, 0.6) + 2 * pulse(freqs, 4000, 1.35)
    write(folder / "b.fil", signal + np.random.default_rng(1).standard_normal(signal.shape), freqs)
    options = "--dm 40 --sefd-jy 20 --distance-mpc 500 --redshift 0.1 --export h5,ar".split()
    return folder, measure(folder, [1.35, 0.6], *options)[0]


def test_fluxes_and_energy_follow_from_the_radiometer_equation(saved):
    units = pytest.importorskip("astropy.units")
    m, peak = saved[1], np.array([3, 2]) * 20 / np.sqrt(2 * 400e6 / 64 * TSAMP)
    fluence = peak * 4 * np.sqrt(np.pi / (4 * np.log(2)))
    energy = 4 * np.pi * (500 * units.Mpc) ** 2 * fluence * units.Jy * units.ms * 400 * units.MHz / 1.1
    assert np.all(abs(m["peak_flux_jy"] - peak) < 3.5 * m["peak_flux_error_jy"])
    assert np.all(abs(m["fluence_jy_ms"] - fluence) < 3.5 * m["fluence_error_jy_ms"])
    assert np.all(abs(m["energy_erg"] - energy.to_value("erg")) < 3.5 * m["energy_error_erg"])
    assert np.all(m["energy_error_erg"] < 0.04 * m["energy_erg"])


def test_barycentric_times_are_astropys(saved):
    coordinates, time = pytest.importorskip("astropy.coordinates"), pytest.importorskip("astropy.time")
    pytest.importorskip("astropy.utils.iers").conf.auto_download = False
    m, site = saved[1], coordinates.EarthLocation.from_geocentric(*PARKES_M, unit="m")
    infinite_s = m["time_s"] - K * DM * band(64)[0] ** -2
    seen = time.Time(MJD, infinite_s / 86400, format="mjd", location=site)
    theirs = seen.tdb + seen.light_travel_time(coordinates.SkyCoord(82.5, 33, unit="deg"))
    assert np.all(abs(m["mjd_bary"] - theirs.mjd) * 86400 < 3e-5)  # Astropy leaves out the Shapiro delay
    assert m["waiting_time_s"][1] == pytest.approx((theirs[1] - theirs[0]).sec, abs=1e-6)


def test_h5py_reads_the_samples_and_the_model_on_their_axes(saved):
    with pytest.importorskip("h5py").File(saved[0] / "m_0001.h5") as file:
        times, freqs, data, model = (file[name][:] for name in ("time_s", "freq_mhz", "data", "model"))
        assert (
            file.attrs["dm"] == DM
            and file.attrs["time_s"] == saved[1]["time_s"][0] == file["component_time_s"][0]
        )
    truth = 3 * np.exp(-4 * np.log(2) * ((times - 0.6) / 0.004) ** 2)
    assert freqs == pytest.approx(band(64))
    assert model.mean(axis=0) == pytest.approx(truth, abs=0.15)
    assert np.std(data - model) == pytest.approx(1, abs=0.04)
    assert np.std(data.mean(axis=0) - truth) == pytest.approx(1 / 8, rel=0.2)


def test_psrchive_dedisperses_the_archive_to_the_same_burst_at_the_same_time(saved):
    if not (PSRCHIVE / "bin/pdv").exists():
        pytest.skip("PSRCHIVE is not installed: scripts/setup.sh psrchive")

    def peer(program, *words):
        env = os.environ | {"PSRCHIVE": str(PSRCHIVE), "TEMPO2": str(PSRCHIVE / "share/tempo2")}
        command = [PSRCHIVE / "bin" / program, *words, "m_0001.ar"]
        return subprocess.run(
            command, cwd=saved[0], env=env, check=True, capture_output=True, text=True
        ).stdout

    profile = np.loadtxt(peer("pdv", "-j", "DF", "-t").splitlines()[1:])[:, 3]
    freq, period, epoch = map(
        np.longdouble, peer("psrstat", "-Qq", "-c", "freq,int[0]:period,int[0]:mjd").split()
    )
    times = float((epoch - MJD) * 86400) + (np.arange(len(profile)) + 0.5) * float(period) / len(profile)
    arrival_s = 0.6 + K * DM * (float(freq) ** -2 - band(64)[0] ** -2)
    truth = np.exp(-4 * np.log(2) * ((times - arrival_s) / 0.004) ** 2)
    assert np.corrcoef(profile, truth)[0, 1] > 0.95


def test_a_saturated_burst_keeps_its_fluence(tmp_path):
    freqs = band(64)
    signal = 80 * pulse(freqs, 3000, 0.6)
    write(tmp_path / "b.fil", signal + np.random.default_rng(2).standard_normal(signal.shape), freqs)
    m, said = measure(tmp_path, [0.6], "--sefd-jy", 1, "--npol", 1)
    assert "saturated" in said and np.minimum(signal, 24).sum() < 0.55 * signal.sum()
    assert m["saturated_share"][0] == pytest.approx(signal[signal > 23.8].sum() / signal.sum(), abs=0.03)
    assert m["fluence_jy_ms"][0] == pytest.approx(
        1e3 * signal.sum() / 64 * np.sqrt(TSAMP * 64 / 400e6), rel=0.03
    )
    assert m["fwhm_s"][0] == pytest.approx(0.004, rel=0.03)


def scintles(rng, nchan, half_width_mhz):
    """The power spectrum of a random impulse response that decays exponentially, averaged within channels."""
    delays = np.arange(8 * nchan) / 400
    response = rng.standard_normal((len(delays), 2)) @ [1, 1j] * np.exp(-np.pi * half_width_mhz * delays)
    gains = (abs(np.fft.fft(response)) ** 2).reshape(nchan, 8).mean(axis=1)
    return gains / gains.mean()


@pytest.mark.parametrize("half_width_mhz", [0, 3, pytest.param(1, marks=slow), pytest.param(8, marks=slow)])
def test_scintillation_bandwidths_have_true_errors(tmp_path, half_width_mhz):
    rng, freqs = np.random.default_rng(3), band(256)
    count = int(os.environ.get("BURST_TRIALS", 24)) if half_width_mhz else 4
    sigmas = rng.standard_normal((400 * count + 400, 256), dtype="f4")
    for i in range(count):
        gains = scintles(rng, 256, half_width_mhz) if half_width_mhz else 1
        sigmas[400 * i : 400 * i + 400] += 1.5 * pulse(freqs, 400, 0.05) * gains
    write(tmp_path / "b.fil", sigmas, freqs)
    m = measure(tmp_path, 0.05 + 400 * TSAMP * np.arange(count))[0]
    pulls = (m["scintillation_mhz"] - half_width_mhz) / m["scintillation_error_mhz"]
    print("split:", np.sum(m["components"] > 1))
    assert np.mean(m["components"] > 1) < 0.03
    if half_width_mhz:
        print(
            f"pulls: {np.nanmean(pulls):.2f} ± {np.nanstd(pulls):.2f}, {np.mean(abs(pulls) < 1):.0%} within 1"
        )
        assert np.isnan(pulls).mean() < 0.1 and abs(np.nanmean(pulls)) < 0.7 and 0.6 < np.nanstd(pulls) < 1.5
    else:
        assert np.all(np.isnan(pulls))
