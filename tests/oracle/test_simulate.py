"""tools/simulate is the truth for searches and benchmarks, so its own claims are checked here."""

import os
import subprocess

import pytest

np = pytest.importorskip("numpy")

NCHAN, TSAMP_S, NSAMPLES = 256, 256e-6, 8192
FREQS_MHZ = 1500 - (np.arange(NCHAN) + 0.5) * 300 / NCHAN


def simulate(path, *options, threads=2):
    command = [os.environ["WHISTLER_SIMULATE"], path, "--preset", "small", "--nsamples", NSAMPLES, *options]
    subprocess.run(map(str, command), check=True, env={**os.environ, "OMP_NUM_THREADS": str(threads)})
    return path


def samples(path, dtype="<f4"):
    return np.frombuffer(path.read_bytes().partition(b"HEADER_END")[2], dtype).reshape(NSAMPLES, -1)


@pytest.fixture
def noise(tmp_path):
    return samples(simulate(tmp_path / "noise.fil", "--nbits", 32))


def test_noise_is_white_and_normal(noise):
    z = (noise.astype(float) - 128) / 16
    assert z.mean() == pytest.approx(0, abs=0.003)
    assert z.std() == pytest.approx(1, abs=0.002)
    assert (z**4).mean() == pytest.approx(3, abs=0.03)
    assert z.sum(axis=1).std() == pytest.approx(NCHAN**0.5, rel=0.03)
    assert (z[1:] * z[:-1]).mean() == pytest.approx(0, abs=0.003)


@pytest.mark.parametrize("fraction", [1, 0.25])
def test_bursts_have_their_stated_time_and_snr(tmp_path, noise, fraction):
    options = ["--nbits", 32, "--bursts", 5, "--dm", 20, 500, "--band-fraction", fraction]
    signal = samples(simulate(tmp_path / "bursts.fil", *options)) - noise
    truth = np.genfromtxt(tmp_path / "bursts.csv", delimiter=",", names=True)
    assert len(truth) == 5
    for burst in truth:
        channels = np.flatnonzero((FREQS_MHZ > burst["freq_lo_mhz"]) & (FREQS_MHZ < burst["freq_hi_mhz"]))
        assert len(channels) == fraction * NCHAN
        delays = np.rint(burst["dm"] / 2.41e-4 * (FREQS_MHZ**-2 - FREQS_MHZ[0] ** -2) / TSAMP_S).astype(int)
        window = int(burst["time_s"] / TSAMP_S) + np.arange(-90, 91)
        profile = sum(signal[window + delays[c], c] for c in channels)
        assert np.linalg.norm(profile) / (16 * len(channels) ** 0.5) == pytest.approx(25, rel=0.005)
        assert np.average(window + 0.5, weights=profile) == pytest.approx(burst["time_s"] / TSAMP_S, abs=0.2)


@pytest.mark.parametrize(("nbits", "kept"), [(1, 0.798), (2, 0.939), (4, 0.994), (8, 1)])
def test_few_bits_lose_what_theory_says(tmp_path, noise, nbits, kept):
    packed = samples(simulate(tmp_path / "few.fil", "--nbits", nbits), "u1")
    levels = packed[..., None] >> np.arange(0, 8, nbits) & (2**nbits - 1)
    assert np.corrcoef(levels.ravel(), noise.ravel())[0, 1] == pytest.approx(kept, abs=0.002)


@pytest.mark.parametrize("npol", [1, 4])
def test_psrfits_holds_the_same_intensity(tmp_path, noise, npol):
    fits = pytest.importorskip("astropy.io.fits")
    with fits.open(simulate(tmp_path / "noise.fits", "--npol", npol)) as file:
        file.verify("exception")
        rows = file["SUBINT"].data
        raw = rows["DATA"].reshape(len(rows), -1, npol * NCHAN)
        values = (raw * rows["DAT_SCL"][:, None] + rows["DAT_OFFS"][:, None]).reshape(NSAMPLES, npol, NCHAN)
        np.testing.assert_allclose(rows["DAT_FREQ"][0], FREQS_MHZ[::-1])
        assert rows["DAT_SCL"].std() > 0.05
    np.testing.assert_allclose(values[:, :2].sum(axis=1)[:, ::-1], noise, atol=0.9)


def test_threads_change_nothing_and_seeds_do(tmp_path):
    def made(seed, threads):
        options = ["--bursts", 3, "--rfi", "--seed", seed]
        return simulate(tmp_path / "x.fil", *options, threads=threads).read_bytes()

    assert made(1, 1) == made(1, 3) != made(2, 3)
