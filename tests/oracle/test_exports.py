"""Exports, opened by astropy, h5py and the `your` package."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import pytest

np = pytest.importorskip("numpy")


def whistler(*words):
    subprocess.run([os.environ["WHISTLER"], "--device", "cpu", "--quiet", *map(str, words)], check=True)


@pytest.fixture(scope="module")
def sky(tmp_path_factory):
    """A filterbank of 256 channels with one burst, searched and exported."""
    folder = tmp_path_factory.mktemp("sky")
    rng = np.random.default_rng(1)
    freqs, times = 1500.0 - np.arange(256), (np.arange(4000) + 0.5) * 1e-3
    arrivals = 2 + 300 / 2.41e-4 * (freqs**-2 - 1500.0**-2)
    burst = np.exp(-0.5 * ((times[:, None] - arrivals) / 0.0017) ** 2) * np.linspace(2.5, 0.5, 256)
    data = np.rint(64 + 8 * (rng.normal(size=burst.shape) + burst)).astype("u1")
    sigproc = pytest.importorskip("your.formats.filwriter")
    header = sigproc.make_sigproc_object("sky.fil", "sky", 256, -1.0, 1500.0, 1e-3, 60000.25)
    header.write_header(str(folder / "sky.fil"))
    header.append_spectra(data, str(folder / "sky.fil"))
    whistler(
        "search", folder / "sky.fil", "--max-dm", 500, "--out", folder / "b", "--export", "your,fetch,fits"
    )
    return folder, data


def pictures(path):
    with pytest.importorskip("h5py").File(path) as file:
        return file["data_freq_time"][:], file["data_dm_time"][:], dict(file.attrs)


def likeness(data, dm_time, dm):
    """A picture's correlation with plain dedispersion, by the sample at which its column 128 starts."""
    sweep = ((1500.0 - np.arange(256)) ** -2 - 1500.0**-2) / 2.41e-4 / 1e-3
    rows = np.zeros((64, 520))
    for row, trial in zip(rows, np.linspace(0, 2 * dm, 256)[::4], strict=True):
        for channel, delay in enumerate(np.rint(trial * sweep).astype(int)):
            row += data[1740 + delay : 2260 + delay, channel]
    binned = {1996 + k: rows[:, k : k + 512].reshape(-1, 2).sum(axis=1) for k in range(8)}
    return {start: np.corrcoef(plain, dm_time[::4].ravel())[0, 1] for start, plain in binned.items()}


def test_cutout_has_the_burst_in_the_middle(sky):
    freq_time, dm_time, attrs = pictures(sky[0] / "b_00001.h5")
    assert freq_time.shape == dm_time.shape == (256, 256)
    assert abs(freq_time.sum(axis=1).argmax() - 128) <= 1
    assert freq_time[127:130, :128].mean() > 1.5 * freq_time[127:130, 128:].mean()
    assert np.unravel_index(dm_time.argmax(), dm_time.shape) == pytest.approx((127.5, 128), abs=1.5)
    assert (attrs["dm"], attrs["tcand"], attrs["width"]) == pytest.approx((300, 2, 4), rel=0.01)
    like = likeness(sky[1], dm_time, attrs["dm"])
    assert max(like, key=like.get) == int(attrs["tcand"] / 1e-3) - 1
    assert max(like.values()) > 0.8  # delays are rounded to columns, which changes some of the noise


@pytest.mark.skipif(not os.environ.get("WHISTLER_TEST_FULL"), reason="slow: set WHISTLER_TEST_FULL=1")
def test_candmaker_makes_the_same_cutout_from_the_list(sky, tmp_path):
    candmaker = Path(sys.executable).with_name("your_candmaker.py")
    subprocess.run(
        [sys.executable, candmaker, "-c", sky[0] / "b.your.csv", "-o", tmp_path, "-n", "1"], check=True
    )
    freq_time, dm_time, attrs = pictures(next(tmp_path.glob("*.h5")))
    assert abs(freq_time.sum(axis=1).argmax() - 128) <= 2
    # It lengthens a short chunk at the end only, so its columns can fall between ours, and its sweeps wrap.
    # Each picture is therefore held to the samples, and not to the other.
    assert max(likeness(sky[1], dm_time, attrs["dm"]).values()) > 0.8


def test_astropy_reads_candidates_with_units(sky):
    table = pytest.importorskip("astropy.table").Table.read(sky[0] / "b.fits")
    with open(sky[0] / "b.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    texts = ("id", "source")
    expected = [{name: text if name in texts else float(text) for name, text in row.items()} for row in rows]
    assert expected == [dict(row) for row in table]
    assert [str(table[name].unit) for name in ("time_s", "dm", "freq_lo_mhz")] == ["s", "pc / cm3", "MHz"]


@pytest.mark.parametrize("kind", ["BinTableHDU", "TableHDU"])
def test_tables_from_astropy(tmp_path, kind):
    fits = pytest.importorskip("astropy.io.fits")
    binary = kind == "BinTableHDU"
    columns = [
        fits.Column("ION", "8A" if binary else "A8", array=["Fe XXV", "O"]),
        fits.Column("Z", "J" if binary else "I4", null=-1, array=[26, -1]),
        fits.Column("Rate", "D" if binary else "D25.17", unit="cm3 s-1", array=[0.5, 2.0]),
    ]
    columns += [fits.Column("pair", "2I", bzero=32768, array=np.array([[1, 65535], [3, 4]], "u2"))] * binary
    getattr(fits, kind).from_columns(columns).writeto(tmp_path / "t.fits")
    whistler(
        "-e", f"t = ws.load '{tmp_path}/t.fits' t:with{{u = t.column_units.rate}}:save '{tmp_path}/t.csv'"
    )
    names, pairs = (",pair_1,pair_2", (",1,65535", ",3,4")) if binary else ("", ("", ""))
    expected = [f"ion,z,rate{names},u", f"Fe XXV,26,0.5{pairs[0]},cm3 s-1", f"O,nan,2.0{pairs[1]},cm3 s-1"]
    assert (tmp_path / "t.csv").read_text().splitlines() == expected


def test_your_reads_psrfits(sky, tmp_path):
    whistler("-e", f"ws.open '{sky[0]}/sky.fil':save '{tmp_path}/sky.fits'")
    with pytest.importorskip("astropy.io.fits").open(tmp_path / "sky.fits") as file:
        file.verify("exception")
    saved = pytest.importorskip("your").Your(str(tmp_path / "sky.fits"))
    header = saved.your_header
    assert (header.fch1, header.foff, header.tsamp, header.tstart) == (1500, -1, 1e-3, 60000.25)
    assert (saved.get_data(0, 4000) == sky[1]).all()
    assert abs(saved.get_data(4000, 96) - 64.0).max() <= 1
