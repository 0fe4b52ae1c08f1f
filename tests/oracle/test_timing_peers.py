"""Orbits and predictors against tempo2, and arrival times against PSRCHIVE's pat."""

import os
from decimal import Decimal
from pathlib import Path

import pytest
from test_fold_peers import PHASE, peer, run, slow, whistler

np = pytest.importorskip("numpy")
fits = pytest.importorskip("astropy.io.fits")


def real(name):
    path = Path(os.environ.get("WHISTLER_TEST_DATA", "."), name)
    if not path.exists():
        pytest.skip(f"{name} is not in WHISTLER_TEST_DATA")
    return path.resolve()


SPIN = "PSRJ J0437-4715\nRAJ 04:37:15\nDECJ -47:15:09\nPMRA 121.4\nPMDEC -71.5\nF0 100\nPEPOCH 55000\nDM 20\n"
SPIN += "UNITS TDB\nEPHEM DE405\n"
ROUND = "A1 2.1\nTASC 55000.123\nEPS1 1e-4\nEPS2 -2e-4\n"
OVAL = "A1 2.34\nT0 55000.123\nECC 0.617\nOM 292.5\nOMDOT 4.22\nGAMMA 0.0043\nXDOT 0.1\n"
ORBITS = [
    f"ELL1\n{ROUND}PB 0.3\nM2 0.5\nSINI 0.99\nPBDOT 3\nXDOT 1e-13\nEPS1DOT 1e-14\nEPS2DOT -0.02",
    f"ELL1\n{ROUND}FB0 3.8e-5\nFB1 1e-19\nFB2 -2e-27\nFB3 1e-35",
    f"ELL1H\n{ROUND}PB 0.3\nH3 2e-6",
    f"ELL1H\n{ROUND}PB 0.3\nH3 2e-6\nH4 1.6e-6\nNHARM 7",
    f"ELL1H\n{ROUND}PB 0.3\nH3 2e-6\nSTIG 0.8",
    f"BT\n{OVAL}PB 0.323\nPBDOT -2.4e-12",
    f"BTX\n{OVAL}FB0 3.58e-5\nFB1 1e-19\nFB2 -2e-27",
    f"DD\n{OVAL}PB 0.323\nM2 1.4\nSINI 0.9\nEDOT 1e-14",
    f"DDH\n{OVAL}PB 0.323\nH3 2e-6\nSTIG 0.7",
    f"DDS\n{OVAL}PB 0.323\nM2 1.4\nSHAPMAX 4",
    f"DDK\n{OVAL}PB 0.323\nM2 0.2\nKIN 137\nKOM 208\nPX 1",
    f"T2\n{OVAL}PB 0.323\nDR 4e-6\nDTH 5e-6\nA0 3e-6\nB0 2e-6",
    f"T2\n{ROUND}PB 0.3\nM2 0.5\nKIN 137\nKOM 208\nSINI KIN",
    f"T2\n{OVAL}PB 0.323\nM2 0.2\nKIN 137\nKOM 208\nSINI KIN",
    f"T2\n{OVAL}PB 0.323\nM2 0.2\nKIN 137\nKOM 208",
]
REAL = [
    "0737A_latest.par",
    "B1855+09_polycos.par",
    "B1953+29_NANOGrav_dfg+12_TAI_FB90.par",
    "J0613-0200_NANOGrav_dfg+12_TAI_FB90.par",
    "J1853+1303_NANOGrav_11yv0.gls.par",
    "Ter5A.par",
]


@slow
@pytest.mark.parametrize("orbit", ORBITS + REAL, ids=lambda text: text.split()[0])
def test_binary_delays_are_tempo2s(tmp_path, orbit):
    text = real(f"timing/{orbit}").read_text() if orbit in REAL else f"{SPIN}BINARY {orbit}\n"
    (tmp_path / "ours.par").write_text(text)
    # These would have tempo2 leave out arrivals, look for clock files, or take the file to be in TCB.
    left_out = ("TZR", "START", "FINISH", "JUMP", "DMX", "CLK", "NITS", "UNITS")
    kept = [line for line in text.splitlines() if not line.startswith(left_out)]
    (tmp_path / "a.par").write_text("\n".join([*kept, "UNITS TDB\n"]))
    mjds = np.sort(np.random.default_rng(1).uniform(53000, 59000, 150))
    (tmp_path / "a.tim").write_text("FORMAT 1\n" + "".join(f" a 0 {mjd:.9f} 1 @\n" for mjd in mjds))
    words = "-output general2 -f a.par a.tim -nofit -npsr 1 -nobs 200 -s".split()
    lines = peer(tmp_path, "tempo2", *words, "@@ {bbat} {torb}\n").splitlines()
    theirs = [line.split()[1:] for line in lines if line.startswith("@@")]
    code = "read = require 'ws.fold.par'.read 'ours.par'\n" + "\n".join(
        f"print(require 'ws.fold.orbit'(read, {mjd[:5]}, 0{mjd[5:]} * 86400)(0))" for mjd, _ in theirs
    )
    errors = whistler(tmp_path, code) + np.array([float(delay) for _, delay in theirs])
    print("worst", abs(errors).max())
    assert len(errors) == 150
    assert abs(errors).max() < 2e-8


BINARY = (
    SPIN.replace("55000", "60000") + "BINARY DD\nA1 1.4\nPB 0.1\nT0 60000.001\nECC 0.1\nOM 40\nCLK TT(TAI)\n"
)
BINARY += "TZRMJD 60000.001\nTZRFRQ 1400\nTZRSITE gbt\nCORRECT_TROPOSPHERE N\n"


@slow
def test_tempo2s_predictor_agrees_with_its_par_file(tmp_path):
    (tmp_path / "a.par").write_text(BINARY)
    peer(tmp_path, "tempo2", "-f", "a.par", "-npsr", "1", "-pred", "gbt 60000 60000.1 1000 1800 16 4 1200")
    calls = [
        f"phase('{model}', '{path}', 'GBT', 60000, {seconds}, {freq_mhz})"
        for seconds in range(100, 8000, 331)
        for freq_mhz in (700, 1100, 1800)
        for model, path in [("spin", "a.par"), ("polyco", "t2pred.dat")]
    ]
    phases = whistler(tmp_path, PHASE + "\n".join(calls))
    errors = ((phases[::2] - phases[1::2] + 0.5) % 1 - 0.5) / 100
    assert abs(errors.reshape(-1, 3)[:, 1:]).max() < 1e-6
    assert abs(errors).max() < 1e-5  # 700 MHz is outside its band, and reached by its DM


def arrivals(text):
    rows = [line.split() for line in text.splitlines() if len(line.split()) >= 5]
    return [(float(row[1]), Decimal(row[2]) * 86400, float(row[3]) * 1e-6, row[4]) for row in rows]


def compare(folder, archive, template, ours=(), theirs="F", period_s=None):
    run(folder, os.environ["WHISTLER"], "toas", archive, "--template", template, "--out", "ours", *ours)
    expected = arrivals(peer(folder, "pat", "-j", theirs, "-f", "tempo2", "-s", template, archive))
    got = arrivals((folder / "ours.tim").read_text())
    assert len(got) == len(expected) > 0
    for (freq_mhz, time_s, error_s, site), wanted in zip(got, expected, strict=True):
        apart_s = float(time_s - wanted[1])
        apart_s -= round(apart_s / period_s) * period_s if period_s else 0
        print("apart by", apart_s / wanted[2], "of its error")
        assert abs(apart_s) < wanted[2] / 3
        assert (freq_mhz, error_s) == pytest.approx((wanted[0], wanted[2]), rel=0.05)
        assert site == wanted[3]


def template_from(folder, archive, *words):
    peer(folder, "pam", "-DFTp", *words, "-u", ".", "-e", "sum", archive)
    peer(folder, "psrsmooth", "-W", Path(archive).stem + ".sum")
    return Path(archive).stem + ".sum.sm"


@pytest.mark.parametrize("name", ["J0437-4715", "J0737-3039A"])
def test_arrival_times_from_meerkat_are_pats(tmp_path, name):
    archive = real(f"archives/meerkat_{name}.ar")
    template = template_from(tmp_path, archive)
    compare(tmp_path, archive, template)
    compare(tmp_path, archive, template, ["--nchan", "4"], "F 4")


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    folder = tmp_path_factory.mktemp("binary")
    (folder / "a.par").write_text(BINARY)
    code = """ws.simulate{length_s = 120, nchan = 16, telescope = "GBT",
      pulsars = {{par = "a.par", snr = 150}}}
      :fold{par = "a.par", subint_s = 25, nchan = 4, nbin = 128}:save "a.ar" """
    whistler(folder, code)
    return folder, template_from(folder, "a.ar")


def test_arrival_times_from_our_archive_are_pats_and_fit_its_ephemeris(binary):
    folder, template = binary
    assert "verification OK" in peer(folder, "fitsverify", "-q", "a.ar")
    assert "BINARY DD" in peer(folder, "vap", "-E", "a.ar")
    compare(folder, "a.ar", template, ["--nsubint", "1"], "FT", middle_period_s(folder))
    compare(folder, "a.ar", template, ["--nchan", "4"], "p")
    peer(folder, "tempo2", "-f", "a.par", "ours.tim", "-nofit", "-npsr", "1", "-nobs", "50", "-residuals")
    _, residuals_s, errors_s = np.loadtxt(folder / "residuals.dat").T
    assert 0.3 < np.var(residuals_s / errors_s) < 2.2  # of 20 values, so all but 1 time in 400


def middle_period_s(folder):
    return whistler(folder, "print(ws.load 'a.ar'.subints[3].period_s)")[0]


def with_four_products(file):
    rows = file["SUBINT"].data
    wide = {name: np.tile(rows[name], 4) for name in ("DAT_SCL", "DAT_OFFS")}
    wide["DAT_SCL"] *= np.repeat([1, 2, -5, 7], 4)
    codes = np.concatenate([np.roll(rows["DATA"], 3 * p, axis=-1) for p in range(4)], axis=1)
    columns = [fits.Column(name, "16E", array=values) for name, values in wide.items()]
    columns.append(fits.Column("DATA", "2048I", dim="(128,4,4)", array=codes))
    file["SUBINT"] = fits.BinTableHDU.from_columns(
        rows.columns[:5] + fits.ColDefs(columns), file["SUBINT"].header
    )
    file["SUBINT"].header.update(NPOL=4, POL_TYPE="AABBCRCI")


def with_polyco(file):
    rows, start = file["SUBINT"].data, file[0].header
    minutes = (rows["OFFS_SUB"] + start["STT_SMJD"] + start["STT_OFFS"]) / 60
    terms = np.polynomial.polynomial.polyfit(minutes, 60 / rows["PERIOD"] - 6000, 2) / [1, 2, 3]
    cells = {"DATE_PRO": ("24A", ""), "POLYVER": ("16A", ""), "NSPAN": ("I", 60), "NCOEF": ("I", 4)}
    cells |= {"NPBLK": ("I", 1), "NSITE": ("8A", "1"), "REF_FREQ": ("D", 1350), "PRED_PHS": ("D", 0)}
    cells |= {"REF_MJD": ("D", 60000), "REF_PHS": ("D", 0.3), "REF_F0": ("D", 100), "LGFITERR": ("D", -6)}
    cells["COEFF"] = ("15D", np.pad(terms, (1, 11)))
    columns = [fits.Column(name, form, array=[value]) for name, (form, value) in cells.items()]
    file["T2PREDICT"] = fits.BinTableHDU.from_columns(columns, name="POLYCO")
    rows["PERIOD"] = 0
    file["SUBINT"].header["EPOCHS"] = "MIDTIME"


def with_epochs(convention):
    def edit(file):
        file["SUBINT"].data["OFFS_SUB"] += np.linspace(-0.002, 0.003, 5)
        file["SUBINT"].header["EPOCHS"] = convention

    return edit


EDITS = {
    "four products": with_four_products,
    "polyco": with_polyco,
    "MIDTIME": with_epochs("MIDTIME"),
    "STT_MJD": with_epochs("STT_MJD"),
    "unset": with_epochs("*"),
    "delay": lambda file: file[0].header.update(BE_DELAY=1e-3, BE_PHASE=1, BE_DCC=0, TCYCLE=0.0),
    "periods alone": lambda file: [file.pop(1), file.pop(1)],
}


@slow
@pytest.mark.parametrize("edit", EDITS)
def test_other_writers_archives_give_pats_times(binary, edit):
    folder, template = binary
    with fits.open(folder / "a.ar") as file:
        EDITS[edit](file)
        file.writeto(folder / "b.ar", overwrite=True)
        rows = file["SUBINT"].data
        shape = (5, -1, 4, 1)
        stored = rows["DATA"] * rows["DAT_SCL"].reshape(shape) + rows["DAT_OFFS"].reshape(shape)
    whistler(folder, "ws.load 'b.ar':read():save 'b.npy'")
    assert np.allclose(np.load(folder / "b.npy"), stored, atol=1e-6)
    compare(folder, "b.ar", template, theirs="pF", period_s=middle_period_s(folder))


@slow
def test_dedispersed_and_coarser_archives_give_the_same_times(binary):
    folder, template = binary
    peer(folder, "pam", "-D", "-e", "dd", "a.ar")
    # pat leaves the dispersion out of this one's times, so they are held to those of the original.
    code = "for _, toa in ipairs(ws.load '{}':toas{{template = '{}', nchan = 4}}) do print(toa.mjd_s) end"
    times_s = [whistler(folder, code.format(name, template)) for name in ("a.ar", "a.dd")]
    assert np.allclose(*times_s, rtol=0, atol=1e-8)
    peer(folder, "pam", "-b", "2", "-e", "coarse", "a.ar")
    compare(folder, "a.coarse", template)
