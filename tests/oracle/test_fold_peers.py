"""Archives against PSRCHIVE, and ephemerides against tempo2. Both come from `scripts/setup.sh psrchive`."""

import os
import subprocess
from pathlib import Path

import pytest

np = pytest.importorskip("numpy")

PREFIX = Path(os.environ.get("PSRCHIVE", ".tools/psrchive")).resolve()
if not (PREFIX / "bin/pdv").exists():
    pytest.skip("PSRCHIVE is not installed: scripts/setup.sh psrchive", allow_module_level=True)
slow = pytest.mark.skipif(not os.environ.get("WHISTLER_TEST_FULL"), reason="slow: set WHISTLER_TEST_FULL=1")


def run(folder, *words):
    env = os.environ | {"PSRCHIVE": str(PREFIX), "TEMPO2": str(PREFIX / "share/tempo2")}
    return subprocess.run(words, cwd=folder, env=env, check=True, capture_output=True, text=True).stdout


def whistler(folder, code):
    return np.array(run(folder, os.environ["WHISTLER"], "--quiet", "-e", code).split(), float)


def peer(folder, program, *words):
    return run(folder, PREFIX / "bin" / program, *words)


@pytest.mark.parametrize(
    "stages", ["", ":slice{from_s = 3.3}:mask{{1300, 1350}}", ":clean():dedisperse{60}:save 'a.tim'"]
)
def test_psrchive_finds_the_same_profile_at_the_same_time(tmp_path, stages):
    period, dm, nbin = 0.0313, 60, 128
    snr, top_mhz, start = whistler(
        tmp_path,
        f"""whole = ws.simulate{{nchan = 64, tsamp_s = 1e-4, length_s = 12, seed = 1,
          pulsars = {{{{period_s = {period}, dm = {dm}, snr = 150, duty_cycle = 0.06, phase = 0.25}}}}}}
        obs = whole{stages} or ws.open "a.tim"
        fold = obs:fold{{period_s = {period * 1.0004}, dm = {dm + 1}, nbin = {nbin}, nsubint = 128}}
        fold:save "a.ar"
        fold:profile():save "ours.npy"
        print(fold.snr, whole.header.ref_freq_mhz, whole.header.mjd)""",
    )
    assert snr > 80
    assert "verification OK" in peer(tmp_path, "fitsverify", "-q", "a.ar")
    theirs = np.loadtxt(peer(tmp_path, "pdv", "-j", "DFT", "-t", "a.ar").splitlines()[1:])[:, 3]
    facts = peer(
        tmp_path, "psrstat", "-Qq", "-j", "DFT", "-c", "freq,dm,int[0]:period,int[0]:mjd", "a.ar"
    ).split()
    freq_mhz, their_dm, their_period, epoch = (np.longdouble(fact) for fact in facts)
    assert their_dm == pytest.approx(dm, abs=0.1)
    assert their_period == pytest.approx(period, rel=1e-5)

    ours = np.load(tmp_path / "ours.npy")
    theirs -= theirs.mean()
    assert np.std(theirs * (ours @ ours) / (ours @ theirs) - ours) < 0.25  # of the noise

    # PSRCHIVE's times are for the middle of the band, and the injection's for its top.
    lag_s = float(their_dm / 2.41e-4 * (freq_mhz**-2 - top_mhz**-2))
    peak = 0.5 / nbin - np.angle(np.fft.rfft(theirs)[1]) / (2 * np.pi)
    arrival = (float((epoch - np.longdouble(start)) * 86400) - lag_s) / period + peak
    assert abs((arrival - 0.25 + 0.5) % 1 - 0.5) < 0.005


FITTED = "CLK TT(TAI)\nNE_SW 0\nCORRECT_TROPOSPHERE N\nREFPHS TZR\n"
FITTED += "PEPOCH 55500.25\nDM 71.02\nF0 1.3000000012345678\nF1 -3.1D-13\n"
PARS = {
    "equatorial": "EPHEM DE440\nUNITS TDB\nRAJ 04:37:15.9\nDECJ -47:15:09.1\nPMRA 121.4\nPMDEC -71.5\n"
    "PX 6.4\nF2 1e-23\nPOSEPOCH 54000\nTZRMJD 55501.123456789012\nTZRFRQ 1369\nTZRSITE 7",
    # With no reference arrival on the Earth, the barycentre must be the one that ERFA was fitted to.
    "ecliptic": "EPHEM DE405\nEPHVER 5\nELONG 84.1\nELAT -1.29\nPMELONG -14\nPMELAT 3\nDM1 0.01\n"
    "DMEPOCH 56000\nGLEP_1 57000\nGLPH_1 0.2\nGLF0_1 2e-6\nGLF1_1 -1e-15\nGLF0D_1 1e-7\nGLTD_1 200\n"
    "TZRMJD 56000.5\nTZRFRQ 0\nTZRSITE @",
}
PHASE = """local function phase(model, path, site, day, seconds, freq_mhz)
  local h = {mjd_day = day, mjd_s = seconds, mjd = day + seconds / 86400, start_s = -1, length_s = 2,
    ref_freq_mhz = freq_mhz, telescope = site, source = ""}
  local pieces = require("ws.fold." .. model)(path, h).pieces
  local piece, sum = pieces[1], 0
  for _, other in ipairs(pieces) do piece = other.from_s <= 0 and other or piece end
  for i, term in ipairs(piece) do sum = sum + term * (-piece.middle_s) ^ (i - 1) end
  print(("%.12f"):format(sum % 1))
end
"""


@slow
@pytest.mark.parametrize("kind", PARS)
def test_a_par_file_predicts_what_tempo2_does(tmp_path, kind):
    """Pairs of moments an hour apart, from 2005 to 2022, give the error in phase and in its drift."""
    random, sites = np.random.default_rng(1), ["pks", "gbt", "meerkat", "fast", "effelsberg", "jb"]
    moments = [
        (sites[i % 6], day, fraction + hour / 24, freq)
        for i, day in enumerate(np.sort(random.integers(53400, 59900, 100)))
        for fraction, freq in [(random.uniform(0, 0.9), random.choice([400, 1400]))]
        for hour in (0, 1)
    ]
    (tmp_path / "a.par").write_text("PSRJ J0000+0000\n" + FITTED + PARS[kind] + "\n")
    arrivals = [f" a {freq} {day}{f'{part:.15f}'[1:]} 1 {site}\n" for site, day, part, freq in moments]
    (tmp_path / "a.tim").write_text("FORMAT 1\n" + "".join(arrivals))
    peer(tmp_path, "tempo2", "-f", "a.par", "a.tim", "-nofit", "-npsr", "1", "-nobs", "300", "-residuals")
    calls = [
        f"phase('spin', 'a.par', '{site}', {day}, {part * 86400}, {freq})"
        for site, day, part, freq in moments
    ]
    turns = whistler(tmp_path, PHASE + "\n".join(calls)) - np.loadtxt(tmp_path / "residuals.dat")[:, 1] * 1.3
    errors = ((turns + 0.5) % 1 - 0.5) / 1.3
    print(
        kind,
        "worst",
        abs(errors).max(),
        "rms",
        errors.std(),
        "in an hour",
        abs(errors[1::2] - errors[::2]).max(),
    )
    assert abs(errors).max() < 60e-6
    assert abs(errors[1::2] - errors[::2]).max() < 1e-6


@slow
def test_tempo2s_polycos_agree_with_their_par_file(tmp_path):
    (tmp_path / "a.par").write_text(
        "PSRJ J0000+0000\n" + FITTED.replace("F0 1.3", "F0 300.3") + PARS["equatorial"]
    )
    peer(tmp_path, "tempo2", "-f", "a.par", "-tempo1", "-polyco", "59000 59000.2 60 12 12 pks 1400")
    calls = [
        f"phase('{model}', '{path}', 'Parkes', 59000, {seconds}, 700)"
        for seconds in range(100, 15000, 731)
        for model, path in [("spin", "a.par"), ("polyco", "polyco_new.dat")]
    ]
    phases = whistler(tmp_path, PHASE + "\n".join(calls))
    errors = ((phases[::2] - phases[1::2] + 0.5) % 1 - 0.5) / 300.3
    assert abs(errors).max() < 100e-6
    assert np.ptp(errors) < 3e-6
