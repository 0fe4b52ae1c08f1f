"""Runs the snippets of docs/python.md in order, and holds what they read to the signals that went in."""

import decimal
import os
import pathlib
import re
import subprocess
import types

import pytest

np = pytest.importorskip("numpy")
for package in ("astropy", "h5py", "pandas"):
    pytest.importorskip(package)

WHISTLER = os.environ["WHISTLER"]
PAGE = pathlib.Path(__file__).parents[2] / "docs" / "python.md"
DONE = "the block has run"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("page")


@pytest.fixture(scope="module")
def page(folder):
    """The page's Python variables. Its Lua is typed at one prompt."""
    names, pipes = {}, {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    blocks = re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(), re.DOTALL)
    blocks.append(("lua", 'archive:read():save "cube.npy"\n'))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("PATH", os.path.dirname(WHISTLER), prepend=os.pathsep)
        with subprocess.Popen([WHISTLER, "--device", "cpu"], **pipes) as prompt:
            for language, code in blocks:
                if language == "python":
                    exec(code, names)  # noqa: S102
                else:
                    print(f"{code}print '{DONE}'", file=prompt.stdin, flush=True)
                    assert any(DONE in line for line in prompt.stdout)
    assert prompt.returncode == 0
    return types.SimpleNamespace(**names)


def test_tables(page):
    assert page.found["dm"][0] == page.structured["dm"][0] == pytest.approx(300, abs=3)
    assert page.found["mjd"][0] == page.structured["mjd"][0]
    assert page.width_ms[0].value == pytest.approx(1000 * page.found["width_s"][0])
    assert page.arrival[0].isot[:21] in ("2023-02-25T00:00:01.9", "2023-02-25T00:00:02.0")
    assert page.searched["time_s"].tolist() == pytest.approx([2], abs=0.003)


def test_time_series(page, folder):
    assert np.array_equal(page.series, np.load(folder / "series.npy").ravel())
    assert page.times_s[np.convolve(page.series, np.ones(15), "same").argmax()] == pytest.approx(2, abs=0.003)


def test_filterbanks(page):
    assert page.samples.shape == (round(0.6 / page.tsamp_s), page.bandpass.size)
    assert np.array_equal(page.spectra, page.samples)
    assert page.channels_mhz == pytest.approx(page.freqs_mhz)
    delays_s = 4148.808 * 300 * (page.freqs_mhz**-2 - page.freqs_mhz.max() ** -2)
    along_sweep = page.samples[np.rint((0.1 + delays_s) / page.tsamp_s).astype(int), np.arange(64)]
    assert (along_sweep - page.bandpass).mean() > 4 * page.samples.std() / 8


def test_folds(page, folder):
    np.testing.assert_allclose(page.cube, np.load(folder / "cube.npy"), atol=1e-5 * np.abs(page.cube).max())
    assert page.weights.shape == (4, page.cube.shape[2]) and page.cube.shape[3] == page.phase.size
    assert page.profile.max() > 15


def test_cut_outs(page):
    assert page.waterfall.shape == page.model.shape == (page.burst_freqs_mhz.size, page.burst_times_s.size)
    assert page.burst_times_s[page.light_curve.argmax()] == pytest.approx(2, abs=0.003)
    assert page.measured["dm"] == pytest.approx(300, abs=3)
    assert page.time_by_frequency.shape == page.dm_by_time.shape == (256, 256)


def test_arrival_times_keep_their_nanoseconds(page, folder):
    written = re.findall(r" (60000\.\d+) ", (folder / "toas.tim").read_text())
    errors = [
        time - decimal.Decimal(text) for time, text in zip(page.times.to_value("mjd", "decimal"), written)
    ]
    assert len(errors) == 4 and max(map(abs, errors)) * 86400 < 1e-9


def test_records(page, folder):
    assert {os.path.basename(path): size for path, size, _ in page.outputs.values} == {
        name: (folder / name).stat().st_size for name in ("found.csv", "found.fits", "found.npy")
    }
    assert page.coverage["max_dm"] == 500
