"""Voltages that whistler reads and writes, against their recorded truth and the `baseband` package."""

import json
import os
import subprocess
from pathlib import Path

import pytest

np = pytest.importorskip("numpy")

BAND = "npol = 1, fch1_mhz = 300, foff_mhz = 16, sideband = 'upper'"
OPTIONS = {
    "effelsberg_b2016.dada": "",
    "arecibo_puppi_j1810.raw": "",
    "gbt_blc_header_only.raw": "",
    "gbt_vegas_truncated.raw": "",
    "vlba_b1957_2bit.vdif": BAND,
    "mwa_8bit.vdif": f"{BAND}, tsamp_s = 1 / 1.28e6",
    "wsrt_b1957_2bit.m5b": f"{BAND}, tsamp_s = 1 / 32e6, nchan = 8, nbits = 2, mjd = 57000",
}
WITH_SAMPLES = [name for name in OPTIONS if not name.startswith("gbt")]
FIELDS = ["nsamp", "npol", "nchan", "nbits", "tsamp_s", "mjd_day", "mjd_s"]


def real_file(name):
    path = Path(os.environ.get("WHISTLER_TEST_DATA", "."), name)
    if not path.exists():
        pytest.skip(f"{name} is not in WHISTLER_TEST_DATA")
    return path


def whistler(code):
    command = [os.environ["WHISTLER"], "--device", "cpu", "-e", code]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def read(path, options, tmp_path):
    values = ", ".join(f"h.{field}" for field in FIELDS)
    text = whistler(f"""local obs = ws.open('{path}', {{{options}}}); local h = obs.header
        io.write(('%.17g '):rep(9):format({values}, h.freqs_mhz[1], h.freqs_mhz[h.nchan]), h.voltages)
        if h.nsamp > 0 then obs:save '{tmp_path}/v.npy' end""").split()
    header = dict(zip([*FIELDS, "first", "last"], map(float, text[:-1]), strict=True), voltages=text[-1])
    return header, np.load(tmp_path / "v.npy") if header["nsamp"] else None


def assert_same_times(header, theirs):
    start = theirs.start_time.utc
    assert abs(((start.jd1 - 2400000.5 - header["mjd_day"]) + start.jd2) * 86400 - header["mjd_s"]) < 1e-9
    assert header["tsamp_s"] == pytest.approx(1 / theirs.sample_rate.to_value("Hz"), rel=1e-12)


@pytest.mark.parametrize("name", OPTIONS)
def test_real_file_matches_its_truth(tmp_path, name):
    truth = next(
        t for t in json.loads(real_file("truth.json").read_text()) if t["path"] == f"baseband/{name}"
    )
    header, samples = read(real_file(truth["path"]), OPTIONS[name], tmp_path)
    known = truth["header"]
    assert (header["nsamp"], header["nbits"]) == (known["nsamples"], known["nbits"])
    assert header["npol"] * header["nchan"] == known["npol"] * known["nchans"]
    assert header["voltages"] == ("complex" if known["complex"] else "real")
    for ours, key in [("tsamp_s", "tsamp_s"), ("first", "freq_first_mhz"), ("last", "freq_last_mhz")]:
        assert known[key] is None or header[ours] == pytest.approx(known[key], rel=1e-10)
    if truth["decoded"]:
        values = samples.view(np.float32).reshape(-1, 2) if known["complex"] else samples.real.ravel()
        values = values.astype(float)
        np.testing.assert_allclose(values[:8], truth["decoded"]["first"], rtol=1e-6)
        assert [values.mean(), values.std()] == pytest.approx(
            [truth["decoded"][k] for k in ("mean", "std")], rel=1e-6
        )


@pytest.mark.parametrize("name", WITH_SAMPLES)
def test_real_file_matches_baseband(tmp_path, name):
    baseband = pytest.importorskip("baseband")
    from astropy import time, units

    path = real_file(f"baseband/{name}")
    header, ours = read(path, OPTIONS[name], tmp_path)
    keys = {
        "mwa": {"sample_rate": 1.28 * units.MHz},
        "wsrt": {
            "sample_rate": 32 * units.MHz,
            "nchan": 8,
            "bps": 2,
            "ref_time": time.Time(57000, format="mjd"),
        },
    }.get(name.split("_")[0], {})
    with baseband.open(str(path), "rs", squeeze=False, **keys) as file:
        assert_same_times(header, file)
        if name.endswith(".raw"):
            # One long read would take each overlap from the earlier block, and this file's two copies differ.
            theirs = np.concatenate([file.read(n) for n in (960, 960, 960, 1024)])
        else:
            theirs = file.read()
    scale = 35.5 if name.startswith("mwa") else 1
    np.testing.assert_allclose(ours, scale * theirs.reshape(ours.shape), rtol=1e-6)


def test_baseband_reads_saved_dada(tmp_path):
    baseband = pytest.importorskip("baseband")
    source, copy = real_file("baseband/effelsberg_b2016.dada"), tmp_path / "copy.dada"
    whistler(f"ws.open '{source}':slice{{from_s = 1001 / 16e6}}:save '{copy}'")
    with baseband.open(str(source), "rs") as original, baseband.open(str(copy), "rs") as saved:
        original.seek(1001)
        assert abs((saved.start_time - original.time).sec) < 1e-9
        assert saved.sample_rate == original.sample_rate
        assert (saved.header0["FREQ"], saved.header0["BW"]) == (320, 16)
        np.testing.assert_array_equal(saved.read(), original.read())


def test_detected_dada_matches_baseband(tmp_path):
    baseband = pytest.importorskip("baseband")
    path = real_file("baseband/effelsberg_stokes.dada")
    whistler(f"ws.open '{path}':save '{tmp_path}/i.npy'")
    with baseband.open(str(path), "rs", squeeze=False) as file:
        stokes_i = file.read()[:, 0] % 256  # baseband takes every product as signed
    np.testing.assert_array_equal(np.load(tmp_path / "i.npy"), stokes_i)


def test_mark5b_inside_vdif_matches_mark5b(tmp_path):
    baseband = pytest.importorskip("baseband")
    from astropy import time

    name, wrapped = "wsrt_b1957_2bit.m5b", tmp_path / "wrapped.vdif"
    source, date = real_file(f"baseband/{name}"), time.Time(57000, format="mjd")
    with baseband.mark5b.open(str(source), "rb", nchan=8, bps=2, ref_time=date) as file:
        frames = [baseband.vdif.VDIFFrame.from_mark5b_frame(file.read_frame()) for _ in range(4)]
    with wrapped.open("wb") as out:
        for frame in frames:
            frame.tofile(out)
    header, samples = read(wrapped, f"{BAND}, tsamp_s = 1 / 32e6", tmp_path)
    expected_header, expected = read(source, OPTIONS[name], tmp_path)
    assert header == expected_header
    np.testing.assert_array_equal(samples, expected)
