"""What whistler reads and writes, against astropy, NumPy and the `your` package."""

import os
import subprocess
from pathlib import Path

import pytest

np = pytest.importorskip("numpy")


def whistler(code):
    subprocess.run([os.environ["WHISTLER"], "--device", "cpu", "-e", code], check=True)


def real_file(name):
    path = Path(os.environ.get("WHISTLER_TEST_DATA", "."), name)
    if not path.exists():
        pytest.skip(f"{name} is not in WHISTLER_TEST_DATA")
    return path


def read(path, tmp_path):
    whistler(f"ws.open '{path}':save '{tmp_path}/read.npy'")
    return np.load(tmp_path / "read.npy")


def total_intensity(path):
    fits = pytest.importorskip("astropy.io.fits")
    rows, keys = fits.getdata(path, "SUBINT", header=True)
    nbits, shape = keys["NBITS"], (len(rows), -1, keys["NPOL"], keys["NCHAN"])
    raw = rows["DATA"].reshape(len(rows), -1)
    if nbits < 8:
        raw = raw[..., None] >> np.arange(8 - nbits, -1, -nbits) & (2**nbits - 1)
    values = (raw.reshape(shape) - float(keys.get("ZERO_OFF", 0))) * rows["DAT_SCL"].reshape(shape)
    values = (values + rows["DAT_OFFS"].reshape(shape))[:, :, :2].sum(axis=2) * rows["DAT_WTS"][:, None]
    return values.reshape(-1, keys["NCHAN"])


@pytest.mark.parametrize("name", ["askap_frb180417_beam28.fits", "parkes_uwl_4bit_4pol.sf"])
def test_real_psrfits_matches_astropy(tmp_path, name):
    path = real_file(f"psrfits/{name}")
    expected = total_intensity(path)
    assert (abs(read(path, tmp_path) - expected) <= 1e-6 * abs(expected).max(axis=0)).all()


def test_real_polarisation_matches_astropy(tmp_path):
    fits = pytest.importorskip("astropy.io.fits")
    path = real_file("psrfits/parkes_uwl_4bit_4pol.sf")
    with fits.open(path) as hdus:
        rows = hdus["SUBINT"].data
        packed = rows["DATA"].reshape(2, -1)
        codes = np.stack([packed >> 4, packed & 15], axis=-1).reshape(2, -1, 4, 416)
        scale, offset = (rows[name].reshape(2, 1, 4, 416) for name in ("DAT_SCL", "DAT_OFFS"))
        products = (((codes - 7.5) * scale + offset) * rows["DAT_WTS"][:, None, None]).reshape(-1, 4, 416)
    aa, bb, cr, ci = products.transpose(1, 0, 2)
    expected = np.stack([aa + bb, bb - aa, 2 * cr, -2 * ci], axis=1)  # FD_HAND is -1
    slack = 1e-6 * abs(expected[:, 0]).max(axis=0)
    whistler(f"o = ws.open '{path}'; o:stokes():save '{tmp_path}/a.npy'; o:save '{tmp_path}/a.sf'")
    assert (abs(np.load(tmp_path / "a.npy") - expected) <= slack).all()
    with fits.open(tmp_path / "a.sf") as hdus:
        assert (hdus[0].header["FD_HAND"], hdus["SUBINT"].header["POL_TYPE"]) == (-1, "AABBCRCI")
        assert (abs(hdus["SUBINT"].data["DATA"].reshape(products.shape) - products) <= slack).all()


@pytest.mark.parametrize(("nbits", "letter"), [(2, "B"), (8, "B"), (16, "I"), (32, "E")])
def test_psrfits_written_by_astropy(tmp_path, nbits, letter):
    fits = pytest.importorskip("astropy.io.fits")
    random, nrows, nsblk, npol, nchan = np.random.default_rng(nbits), 3, 8, 4, 12
    count = nsblk * npol * nchan * min(nbits, 8) // 8

    def column(name, form, values):
        return fits.Column(name, f"{values.shape[1]}{form}", array=values)

    table = fits.BinTableHDU.from_columns(
        [
            fits.Column("NOTE", "7A", array=["odd"] * nrows),
            fits.Column("FLAGS", "11X", array=np.ones((nrows, 11), bool)),
            column("SPARE", "J", np.zeros((nrows, 3))),
            column("DAT_SCL", "E", random.uniform(1, 2, (nrows, npol * nchan))),
            column("DATA", letter, random.integers(0, 256 if letter == "B" else 30000, (nrows, count))),
            column("DAT_OFFS", "E", random.uniform(10, 20, (nrows, npol * nchan))),
            column("DAT_WTS", "E", random.integers(0, 3, (nrows, nchan)) / 2),
            column("DAT_FREQ", "D", np.tile(1400.0 + np.arange(nchan), (nrows, 1))),
        ],
        name="SUBINT",
    )
    table.header.update(
        NCHAN=nchan, NPOL=npol, NBITS=nbits, NSBLK=nsblk, TBIN=1e-3, POL_TYPE="AABBCRCI", ZERO_OFF=1.5
    )
    primary = fits.PrimaryHDU()
    primary.header.update(OBS_MODE="SEARCH", STT_IMJD=60000, STT_SMJD=0)
    after = fits.ImageHDU(np.ones((100, 100)))
    fits.HDUList([primary, table, after]).writeto(tmp_path / "made.fits")
    np.testing.assert_allclose(
        read(tmp_path / "made.fits", tmp_path), total_intensity(tmp_path / "made.fits"), 1e-6
    )


@pytest.mark.parametrize(
    "name", ["askap_frb180417_beam28.fil", "parkes_uwl_8bit_part1.fil", "gbt_sgrb2_32bit.fil"]
)
def test_real_filterbank_matches_your(tmp_path, name):
    path = real_file(f"sigproc/{name}")
    other = pytest.importorskip("your").Your(str(path))
    np.testing.assert_array_equal(read(path, tmp_path), other.get_data(0, other.your_header.nspectra))


@pytest.mark.parametrize("nbits", [8, 16, 32])
def test_your_reads_a_saved_filterbank(tmp_path, nbits):
    your = pytest.importorskip("your")
    path, out = real_file("psrfits/askap_frb180417_beam28.fits"), tmp_path / "out.fil"
    original = your.Your(str(path))
    known = original.your_header
    part = f"ws.open '{path}':slice{{from_s = {1000 * known.tsamp}, to_mhz = 1455}}"
    whistler(f"{part}:save('{out}', {{nbits = {nbits}}})")
    copy = your.Your(str(out))
    header = copy.your_header
    assert (header.nbits, header.nchans, header.nspectra, header.fch1, header.foff) == (
        nbits,
        326,
        4523,
        1455,
        -1,
    )
    assert header.tsamp == known.tsamp
    assert header.tstart == pytest.approx(known.tstart + 1000 * known.tsamp / 86400, abs=2e-11)
    assert (header.ra_deg, header.dec_deg) == pytest.approx((known.ra_deg, known.dec_deg), abs=1e-6)
    np.testing.assert_array_equal(copy.get_data(0, 4000), original.get_data(1000, 4000)[:, 10:])
