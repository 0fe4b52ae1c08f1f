"""Calibration and polarimetry, against waves that are put through Jones matrices here."""

import os
import subprocess
from pathlib import Path

import pytest

np = pytest.importorskip("numpy")
fits = pytest.importorskip("astropy.io.fits")

slow = pytest.mark.skipif(not os.environ.get("WHISTLER_TEST_FULL"), reason="slow: set WHISTLER_TEST_FULL=1")

K = 1 / 2.41e-4
MJD, RA_DEG, DEC_DEG = 60000, 83.625, -40.5
PARKES_M = (-4554231.5, 2816759.1, -3454036.3)
FIELDS = "rm_rad_m2 pa_deg linear_fraction circular_fraction".split()
ERRORS = "rm_error_rad_m2 pa_error_deg linear_fraction_error circular_fraction_error".split()
RECEPTORS = {"XY": np.eye(2), "LR": np.array([[1, -1j], [1, 1j]]) / np.sqrt(2)}
RECEPTORS |= {name[::-1]: matrix[::-1] for name, matrix in RECEPTORS.items()}


def whistler(folder, code):
    command = [os.environ["WHISTLER"], "--no-record", "-e", code]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return np.array([line.replace("nil", "nan").split() for line in done.stdout.splitlines()], float)


def printing(names):
    return f"print({', '.join('b.' + name for name in names)})"


def lambda2(freqs):
    return (299.792458 / freqs) ** 2


def wrapped(degrees):
    return (degrees + 90) % 180 - 90


def coherency(linear, circular):
    """<e e*> for unit intensity, with e = (north, east); `linear` is Q + iU."""
    q, cross = linear.real, linear.imag + 1j * circular
    return np.moveaxis(np.array([[1 + q, cross.conj()], [cross, 1 - q]]) / 2, (0, 1), (-2, -1))


def turned(degrees):
    c, s = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[c, s], [-s, c]])


def through(jones, waves):
    return jones @ waves @ jones.conj().swapaxes(-1, -2)


def products(waves):
    return np.array([waves[:, 0, 0].real, waves[:, 1, 1].real, waves[:, 1, 0].real, waves[:, 1, 0].imag])


def random_gains(rng, nchan):
    values = rng.uniform(0.7, 1.4, (nchan, 2)) * np.exp(2j * np.pi * rng.random((nchan, 2)))
    return values[:, :, None] * np.eye(2)


def parallactic_deg(seconds):
    """At Parkes: the position angle of the zenith."""
    from astropy import coordinates, time, units

    site = coordinates.EarthLocation(*PARKES_M, unit="m")
    sidereal = time.Time(MJD, seconds / 86400, format="mjd", scale="ut1").earth_rotation_angle(site.lon)
    zenith = coordinates.CIRS(sidereal, site.lat, obstime=time.Time(MJD, format="mjd", scale="tt"))
    source = coordinates.SkyCoord(RA_DEG * units.deg, DEC_DEG * units.deg)
    return source.position_angle(coordinates.SkyCoord(zenith).icrs).deg


def write_psrfits(path, values, freqs, tsamp, pol_type="AABBCRCI", **keys):
    """`values` is [time, product, channel]. They are stored in 8 bits, with a scale for each channel."""
    rows, nchan = len(values) // 256, len(freqs)
    low, high = values.min(0), values.max(0)
    codes = np.rint((values[: rows * 256] - low) / (high - low) * 255).astype("u1")
    lists = {"DAT_FREQ": freqs, "DAT_WTS": np.ones(nchan), "DAT_OFFS": low, "DAT_SCL": (high - low) / 255}
    columns = [fits.Column(k, f"{v.size}E", array=np.tile(v.ravel(), (rows, 1))) for k, v in lists.items()]
    columns.append(fits.Column("OFFS_SUB", "D", array=(np.arange(rows) + 0.5) * 256 * tsamp))
    columns.append(fits.Column("DATA", f"{1024 * nchan}B", array=codes.reshape(rows, -1)))
    table = fits.BinTableHDU.from_columns(columns, name="SUBINT")
    table.header.update(NCHAN=nchan, NPOL=4, POL_TYPE=pol_type, NBITS=8, NSBLK=256, TBIN=tsamp)
    table.header.update(CHAN_BW=freqs[1] - freqs[0])
    primary = fits.PrimaryHDU()
    primary.header.update(
        FITSTYPE="PSRFITS", OBS_MODE="SEARCH", TELESCOP="Parkes", RA="05:34:30", DEC="-40:30:00"
    )
    primary.header.update({"STT_IMJD": MJD, "STT_SMJD": 0, "STT_OFFS": 0} | keys)
    fits.HDUList([primary, table]).writeto(path, overwrite=True)


def pulse(times, freqs, centre_s, fwhm_s, dm=0.0):
    """[time, channel], with a peak of 1."""
    late = times[:, None] - centre_s - K * dm * (freqs**-2 - freqs.max() ** -2)
    return np.exp(-4 * np.log(2) * (late / fwhm_s) ** 2)


class Telescope:
    """A system of 20 Jy behind random gains, with a diode of 3 Jy."""

    FREQS, TSAMP = 1500 - 4.0 * np.arange(64), 5e-4

    def __init__(self, seed, receptors="XY", diode_phase_deg=0):
        self.rng = np.random.default_rng(seed)
        self.gains, self.basis = random_gains(self.rng, len(self.FREQS)), RECEPTORS[receptors]
        lit = np.array([1, np.exp(1j * np.radians(diode_phase_deg))])
        self.diode = 1.5 * products(through(self.gains, np.outer(lit, lit.conj())))
        self.keys = {"FD_POLN": "LIN" if "X" in receptors else "CIRC", "FD_XYPH": diode_phase_deg}
        self.keys["FD_HAND"] = 1 if receptors in ("XY", "LR") else -1

    def record(self, seconds, is_on):
        times = (np.arange(int(seconds / self.TSAMP) // 256 * 256) + 0.5) * self.TSAMP
        level = products(through(self.gains, 10 * np.eye(2)))
        cross = np.sqrt(level[0] * level[1] / 2)
        sigma = np.array([level[0], level[1], cross, cross]) / np.sqrt(4e6 * self.TSAMP)
        values = level + sigma * self.rng.standard_normal((len(times), *level.shape))
        return times, values + is_on(times)[:, None, None] * self.diode

    def see(self, waves, feed_deg):
        return products(through(self.gains @ self.basis @ turned(feed_deg), waves))


def waves_of(freqs, rm, pa_deg=35, linear=0.7, circular=-0.3):
    return coherency(linear * np.exp(2j * (np.radians(pa_deg) + rm * lambda2(freqs))), circular)


@pytest.mark.parametrize(
    ("receptors", "keys", "within"),
    [
        ("XY", {}, False),
        ("YX", {"FD_SANG": 0, "FA_REQ": 20, "STT_SMJD": 30000}, True),
        ("LR", {"FD_SANG": 10, "STT_SMJD": 40000}, False),
        ("RL", {"FD_MODE": "CPA", "FA_REQ": -30}, True),
    ],
)
def test_a_burst_behind_random_gains_is_calibrated(tmp_path, receptors, keys, within):
    scope = Telescope(len(keys), receptors, diode_phase_deg=70 if within else 0)
    feed_deg = keys.get("FD_SANG", 45) - (45 if "X" in receptors or "FD_SANG" not in keys else 0)
    feed_deg += keys.get("FA_REQ", 0) + (
        0 if "FD_MODE" in keys else parallactic_deg(keys.get("STT_SMJD", 0) + 2)
    )
    keys |= scope.keys

    # The diode switches off while the burst sweeps down the band.
    times, values = scope.record(4, lambda t: ((t - 0.0213) % 0.5 < 0.1) * within)
    values += (
        6
        * pulse(times, scope.FREQS, 2, 0.004, 200)[:, None]
        * scope.see(waves_of(scope.FREQS, -412), feed_deg)
    )
    write_psrfits(tmp_path / "obs.sf", values, scope.FREQS, scope.TSAMP, **keys)
    write_psrfits(
        tmp_path / "cal.sf", scope.record(3, lambda t: t % 0.09 < 0.045)[1], scope.FREQS, scope.TSAMP, **keys
    )
    diode = "true" if within else 'ws.open "cal.sf"'
    (found,) = whistler(
        tmp_path,
        f"""iquv = ws.open "obs.sf":calibrate{{diode = {diode}, diode_k = 6, gain_k_jy = 2}}
        iquv:read():save "iquv.npy"
        b = ws.burst(iquv, {{time_s = 2, dm = 200}}) {printing([*FIELDS, "fluence_jy_ms"])}""",
    )
    assert found[0] == pytest.approx(-412, abs=1)
    # The angle at the band's middle, which the RM's error leaves alone.
    middle = np.degrees((found[0] + 412) * lambda2(scope.FREQS).mean())
    assert wrapped(found[1] + middle - 35) == pytest.approx(0, abs=0.5)
    assert found[2:4] == pytest.approx([0.7, -0.3], abs=0.015)
    assert found[4] == pytest.approx(
        6 * 4 * 1.0645, rel=0.04
    )  # noise is 1%, and the burst can add 1% to the diode
    # Away from the burst there is the system alone, and no trace of the diode.
    quiet = np.load(tmp_path / "iquv.npy")[:3900].mean(2)
    assert np.abs(quiet - [20, 0, 0, 0]).max() < 0.3


@pytest.mark.parametrize(
    "is_on",
    [
        lambda t: t % 0.008 < 0.004,
        lambda t: t < 1.7,
        lambda t: (t > 3) * (t % 0.2 < 0.05),
        lambda t: abs(t - 1) < 0.3,
    ],
    ids=["fast", "one step", "late", "once"],
)
@pytest.mark.parametrize("strength", [0.2, pytest.param(3, marks=slow)])
def test_a_diode_is_measured_however_it_switches_among_interference(tmp_path, is_on, strength):
    scope = Telescope(5)
    times, values = scope.record(4, lambda t: strength * is_on(t))
    values *= 1 + 0.002 * np.sin(times)[:, None, None]
    values[:, :3, 10] += 100 * (scope.rng.random(len(times)) < 0.3)[:, None]
    values[scope.rng.integers(len(times), size=20), :2] += 3
    write_psrfits(tmp_path / "cal.sf", values, scope.FREQS, scope.TSAMP)
    whistler(
        tmp_path,
        f"""obs = ws.open "cal.sf"
        obs:calibrate{{diode = ws.open "cal.sf", diode_jy = {3 * strength}}}:read():save "iquv.npy" """,
    )
    system = np.median(np.median(np.load(tmp_path / "iquv.npy")[~is_on(times).astype(bool)], 0), 1)
    assert system == pytest.approx([20, 0, 0, 0], abs=0.1 if strength > 1 else 0.8)


@pytest.mark.parametrize(("receptors", "sideband"), [("XY", 1), pytest.param("RL", -1, marks=slow)])
def test_voltages_behind_random_gains_are_calibrated(tmp_path, receptors, sideband):
    rng, nchan, nsamp = np.random.default_rng(3), 16, 1 << 17
    freqs, times = 400 + sideband * (np.arange(nchan) - 7.5), np.arange(nsamp) * 1e-6

    def noise(*shape):
        return rng.standard_normal((*shape, 2), dtype="f4").view("c8")[..., 0]

    near = np.abs(times - 0.1) < 0.01
    burst = np.linalg.cholesky(waves_of(freqs, 12)) @ noise(near.sum(), nchan, 2, 1)
    burst *= 3 * np.sqrt(pulse(times[near], freqs, 0.1, 0.005))[:, :, None, None]
    volts = (
        noise(nsamp, nchan, 2)
        + 2 * noise(nsamp, nchan, 1) * ((times < 0.05) * (times % 0.01 < 0.005))[:, None, None]
    )
    volts[near] += (RECEPTORS[receptors] @ burst)[..., 0]
    volts *= 8 * random_gains(rng, nchan).diagonal(axis1=1, axis2=2)
    codes = np.rint(np.stack([volts.real, sideband * volts.imag], -1)).clip(-127, 127).astype("i1")
    keys = {
        "HDR_VERSION": 1.0,
        "HDR_SIZE": 4096,
        "UTC_START": "2023-02-25-00:00:00",
        "OBS_OFFSET": 0,
        "FREQ": 400,
    }
    keys |= {
        "BW": 16 * sideband,
        "TSAMP": 1,
        "NCHAN": nchan,
        "NPOL": 2,
        "NDIM": 2,
        "NBIT": 8,
        "TELESCOPE": "WSRT",
    }
    header = "".join(f"{key} {value}\n" for key, value in keys.items()).encode().ljust(4096, b"\0")
    (tmp_path / "v.dada").write_bytes(header + codes.tobytes())
    (found,) = whistler(
        tmp_path,
        f"""volts = ws.open("v.dada", {{receptors = "{receptors}"}})
        iquv = volts:detect{{tsamp_s = 1e-4, stokes = "IQUV"}}:calibrate{{diode = true}}
        b = ws.burst(iquv, {{time_s = 0.1, dm = 0, width_s = 0.005}}) {printing(FIELDS)}""",
    )
    assert found[0] == pytest.approx(12, abs=0.5)
    middle = np.degrees((found[0] - 12) * lambda2(freqs).mean())
    assert wrapped(found[1] + middle - 35) == pytest.approx(0, abs=1)
    assert found[2:] == pytest.approx([0.7, -0.3], abs=0.02)


def injected(folder, count, snr, linear, spectrum, rm_reach, swing_deg=0):
    """Truths, values and errors of many bursts, each [burst, field]."""
    rng, freqs, length = np.random.default_rng(snr), 1500 - 4.0 * np.arange(128), 512
    times = (np.arange(length) + 0.5) * 5e-4
    truths = np.array([rng.uniform(-rm_reach, rm_reach, count), rng.uniform(-90, 90, count)])
    truths = np.vstack([truths, np.full(count, linear), rng.uniform(-0.4, 0.4, count)]).T
    values = rng.standard_normal((count, length, 4, len(freqs)), dtype="f4")
    within = freqs[:, None] + np.linspace(-2, 2, 33)[1::2]
    swing = np.exp(2j * np.radians(swing_deg) * np.clip((times - 0.128) / 0.004, -1, 1))[:, None]
    for iquv, (rm, pa_deg, _, circular) in zip(values, truths, strict=True):
        shape = pulse(times, freqs, 0.128, 0.004) * spectrum(rng, freqs)
        shape *= snr / np.sqrt((shape**2).sum())
        qu = shape * swing * linear * np.exp(2j * (np.radians(pa_deg) + rm * lambda2(within))).mean(1)
        iquv += np.stack([shape, qu.real, qu.imag, circular * shape], 1)
    write_psrfits(folder / "b.sf", values.reshape(-1, 4, len(freqs)), freqs, 5e-4, "IQUV")
    found = whistler(
        folder,
        f"""iquv = ws.open "b.sf":stokes()
        for i = 0.5, {count} do
          b = ws.burst(iquv, {{time_s = 0.256 * i, dm = 0, width_s = 0.004}}) {printing(FIELDS + ERRORS)}
        end""",
    )
    return truths, found[:, :4], found[:, 4:]


def flat(_, freqs):
    return np.ones_like(freqs)


KINDS = {
    "faint": (15, 0.7, flat, 1000),
    "bright": (200, 0.9, flat, 1000),
    "weakly polarised": (100, 0.1, flat, 1000),
    "turning within channels": (60, 0.8, flat, 5000),
    "narrow in band": (30, 0.8, lambda _, freqs: np.exp(-(((freqs - 1300) / 50) ** 2)), 1000),
    "scintillated": (40, 0.8, lambda rng, _: rng.exponential(size=32).repeat(4), 1000),
    "swinging": (80, 0.8, flat, 1000, 60),
}


@pytest.mark.parametrize("kind", [k if k == "swinging" else pytest.param(k, marks=slow) for k in KINDS])
def test_errors_are_honest(tmp_path, kind):
    count = int(os.environ.get("BURST_TRIALS", "30"))
    truths, values, errors = injected(tmp_path, count, *KINDS[kind])
    misses = values - truths
    misses[:, 1] = wrapped(misses[:, 1])
    pulls = misses / errors
    print(f"\n{kind}:", *(f"{np.mean(abs(p) < 1):.2f} ({np.nanmean(p):+.2f})" for p in pulls.T))
    assert np.isnan(pulls).mean() < 0.01
    assert np.nanmax(abs(pulls)) < 5.5
    assert np.nanmean(pulls, 0) == pytest.approx(0, abs=0.3 + 3 / count**0.5)
    assert np.nanstd(pulls, 0) == pytest.approx(1, abs=0.12 + 2 / count**0.5)


def test_a_bright_burst_is_not_given_an_alias_of_its_rm(tmp_path):
    truths, values, errors = injected(tmp_path, 8, 300, 1, flat, 20000)
    assert (abs(truths[np.isfinite(values[:, 0]), 0]) > 7000).any()  # the usual reach
    assert not (abs(values - truths) > 5 * errors)[:, 0].any()


def test_an_rm_beyond_the_usual_reach_is_not_taken_for_no_polarisation(tmp_path):
    truths, values, errors = injected(tmp_path, 8, 120, 0.8, flat, 14000)
    assert (abs(truths[:, 0]) > 8000).sum() >= 2
    assert (abs(values - truths) < 5 * errors)[:, [0, 2]].all()


@pytest.mark.parametrize("where", ["on its track", "across the band"])
def test_polarised_interference_changes_neither_polarisation_nor_fluence(tmp_path, where):
    scope = Telescope(11)
    times, values = scope.record(3, lambda t: 0 * t)
    values += 2 * pulse(times, scope.FREQS, 1, 0.004, 300)[:, None] * scope.see(waves_of(scope.FREQS, 500), 0)
    interference = scope.see(waves_of(scope.FREQS, 0, linear=0.7, circular=0.6), 0)
    if where == "on its track":
        crossed = pulse(times, scope.FREQS, 1, 0.004, 300)[:, 40] > 0.1
        values[crossed, :, 40:42] += 20 * interference[:, 40:42]
    else:
        values[abs(times - 1.12) < 0.001] += 8 * interference
    keys = scope.keys | {"FD_MODE": "CPA"}
    write_psrfits(tmp_path / "obs.sf", values, scope.FREQS, scope.TSAMP, **keys)
    diode = scope.record(3, lambda t: t % 0.09 < 0.045)[1]
    write_psrfits(tmp_path / "cal.sf", diode, scope.FREQS, scope.TSAMP, **keys)
    (found,) = whistler(
        tmp_path,
        f"""iquv = ws.open "obs.sf":calibrate{{diode = ws.open "cal.sf", diode_jy = 3}}
        b = ws.burst(iquv, {{time_s = 1, dm = 300, width_s = 0.004}})
        {printing([*FIELDS, "fluence_jy_ms", "polarisation_misfit"])}""",
    )
    assert found[0] == pytest.approx(500, abs=6)
    assert found[2:4] == pytest.approx([0.7, -0.3], abs=0.06)
    assert found[4] == pytest.approx(2 * 4 * 1.0645, rel=0.06)
    assert found[5] < 1.3


@slow
def test_an_unpolarised_burst_has_no_rm(tmp_path):
    _, values, _ = injected(tmp_path, int(os.environ.get("BURST_TRIALS", "30")), 50, 0, flat, 0)
    print("\nRMs in noise:", np.isfinite(values[:, 0]).sum())
    assert np.isfinite(values[:, 0]).mean() < 0.006
    assert (values[np.isnan(values[:, 0]), 2] == 0).all()


def test_frb_20220610a_has_the_rm_that_rm_tools_finds(tmp_path):
    synthesis = pytest.importorskip("RMtools_1D.do_RMsynth_1D")
    stem = Path(os.environ.get("WHISTLER_TEST_DATA", "")) / "bursts/askap_frb20220610a"
    if not stem.parent.exists():
        pytest.skip("FRB 20220610A is not in WHISTLER_TEST_DATA")
    iquv = np.stack([np.load(f"{stem}_ds{name}.npy").T for name in "IQUV"], 1)
    freqs = np.load(f"{stem}_freq.npy")
    write_psrfits(tmp_path / "b.sf", iquv, freqs, 50e-6, "IQUV")
    (ours,) = whistler(
        tmp_path,
        f"""b = ws.burst(ws.open "b.sf":stokes(), {{time_s = 0.0215, dm = 0, width_s = 0.0005}})
        {printing(FIELDS)}""",
    )
    band = freqs < 1200
    off, on = iquv[:380, :3, band], iquv[424:460, :3, band]
    spectra = [freqs[band] * 1e6, *(on.mean(0) - off.mean(0)), *(off.std(0) / np.sqrt(len(on)))]
    theirs, _ = synthesis.run_rmsynth(spectra, verbose=False, nSamples=50)
    print(
        ours,
        theirs["phiPeakPIfit_rm2"],
        theirs["dPhiPeakPIfit_rm2"],
        theirs["polAngle0Fit_deg"],
        theirs["fracPol"],
    )
    assert ours[0] == pytest.approx(theirs["phiPeakPIfit_rm2"], abs=theirs["dPhiPeakPIfit_rm2"])
    assert wrapped(ours[1] - theirs["polAngle0Fit_deg"]) == pytest.approx(0, abs=theirs["dPolAngle0Fit_deg"])


# ---- Pulsars ----

PSRCHIVE = Path(os.environ.get("PSRCHIVE", ".tools/psrchive")).resolve()
psrchive = pytest.mark.skipif(
    not (PSRCHIVE / "bin/pdv").exists(), reason="PSRCHIVE is not installed: scripts/setup.sh psrchive"
)
PERIOD_S, PULSAR_RM = 0.0517, 183


def peer(folder, program, *words):
    env = os.environ | {"PSRCHIVE": str(PSRCHIVE), "TEMPO2": str(PSRCHIVE / "share/tempo2")}
    command = [PSRCHIVE / "bin" / program, *map(str, words)]
    return subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True, text=True).stdout


def record_pulsar(folder, scope, peak, feed_deg=0, **keys):
    """Its angle swings about 35 degrees, and it has an interpulse."""
    times, values = scope.record(4, lambda t: 0 * t)
    phases = (times[:, None] - K * 20 * (scope.FREQS**-2 - 1500.0**-2)) / PERIOD_S % 1
    swing = np.exp(2j * np.radians(35 + 500 * np.clip(phases - 0.3, -0.1, 0.1) * (phases < 0.55)))
    linear = 0.7 * swing * np.exp(2j * PULSAR_RM * lambda2(scope.FREQS))
    shape = peak * (np.exp(-(((phases - 0.3) / 0.04) ** 2)) + 0.2 * np.exp(-(((phases - 0.8) / 0.03) ** 2)))
    # The products are linear in the Stokes parameters.
    ones = np.ones(len(scope.FREQS))
    plain, q, u = (scope.see(coherency(z * ones, -0.3), feed_deg) for z in (0j, 1 + 0j, 1j))
    values += shape[:, None] * (
        plain + linear.real[:, None] * (q - plain) + linear.imag[:, None] * (u - plain)
    )
    write_psrfits(folder / "psr.sf", values, scope.FREQS, scope.TSAMP, **scope.keys, **keys)


def expect_pulsar(found):
    assert found[0] == pytest.approx(PULSAR_RM, abs=1.5)
    middle = np.degrees((found[0] - PULSAR_RM) * lambda2(Telescope.FREQS).mean())
    assert wrapped(found[1] + middle - 35) == pytest.approx(0, abs=1)
    assert found[2:] == pytest.approx([0.7, -0.3], abs=0.02)


@pytest.fixture(scope="module")
def folded(tmp_path_factory):
    folder, scope = tmp_path_factory.mktemp("folded"), Telescope(8, "YX")
    record_pulsar(folder, scope, 0.6, parallactic_deg(30002), STT_SMJD=30000)
    _, diode = scope.record(3, lambda t: t % 0.09 < 0.045)
    write_psrfits(folder / "cal.sf", diode, scope.FREQS, scope.TSAMP, **scope.keys)
    words = f"fold psr.sf --diode cal.sf --period-s {PERIOD_S} --dm 20 --nsubint 4 --nbin 128 --out psr"
    done = subprocess.run(
        [os.environ["WHISTLER"], *words.split()], cwd=folder, check=True, capture_output=True
    )
    assert b"RM" in done.stdout
    assert (folder / "psr.polarisation.png").exists()
    return folder


def test_a_fold_and_its_archive_give_the_pulsars_polarisation(folded):
    found = whistler(
        folded,
        f"""b = ws.open "psr.sf":calibrate{{diode = ws.open "cal.sf"}}:fold{{period_s = {PERIOD_S}, dm = 20}}
        {printing(FIELDS)}
        b = ws.load "psr.ar":polarisation() {printing(FIELDS)}""",
    )
    expect_pulsar(found[0])
    expect_pulsar(found[1])


def test_a_folded_diode_calibrates_as_its_recording_does(folded):
    scope = Telescope(8, "YX")
    _, values = scope.record(3.2, lambda t: (t / scope.TSAMP + 7) % 64 < 32)
    profiles = values.reshape(-1, 64, 4, 64).mean(0).transpose(1, 2, 0)
    lists = {
        "DAT_FREQ": scope.FREQS,
        "DAT_WTS": np.arange(64) != 9,
        "DAT_OFFS": np.zeros(256),
        "DATA": profiles,
    }
    lists |= {"DAT_SCL": np.ones(256), "OFFS_SUB": np.ones(1), "PERIOD": np.full(1, 0.032)}
    columns = [fits.Column(k, f"{v.size}E", array=v.reshape(1, -1).astype("f4")) for k, v in lists.items()]
    table, primary = fits.BinTableHDU.from_columns(columns, name="SUBINT"), fits.PrimaryHDU()
    table.header.update(NCHAN=64, NPOL=4, NBIN=64, POL_TYPE="AABBCRCI", DM=20)
    primary.header.update(scope.keys, FITSTYPE="PSRFITS", OBS_MODE="CAL", STT_IMJD=MJD, STT_SMJD=0)
    fits.HDUList([primary, table]).writeto(folded / "cal.cf")
    (found,) = whistler(
        folded,
        f"""iquv = ws.open "psr.sf":calibrate{{diode = ws.load "cal.cf", diode_jy = 3}}
        iquv:read():save "iquv.npy"
        b = iquv:fold{{period_s = {PERIOD_S}, dm = 20}} {printing(FIELDS)}""",
    )
    expect_pulsar(found)
    system = np.median(np.load(folded / "iquv.npy")[:, 0], 0)
    assert (system[9], np.median(system)) == (0, pytest.approx(20, abs=0.15))


@psrchive
def test_psrchive_finds_the_same_rm_and_signs(folded):
    assert "verification OK" in peer(folded, "fitsverify", "-q", "psr.ar")
    peer(folded, "pam", "-T", "-D", "-e", "sum", "psr.ar")
    words = peer(folded, "rmfit", "-m", "-400,400,801", "-r", "psr.sum")
    theirs, error = map(float, words.split("Best RM is:")[1].split()[:3:2])
    (ours,) = whistler(folded, 'print(ws.load "psr.ar":polarisation().rm_rad_m2)')
    assert ours[0] == pytest.approx(theirs, abs=error)
    peer(folded, "pam", "-R", PULSAR_RM, "-e", "rm", "psr.sum")
    iquv = np.loadtxt(peer(folded, "pdv", "-j", "F", "-t", "psr.rm").splitlines()[1:])[:, 3:]
    peak = iquv[iquv[:, 0] > 0.9 * iquv[:, 0].max()].sum(0)
    # PSRCHIVE gives angles at the middle of the band.
    wanted = 0.7 * np.exp(2j * (np.radians(35) + PULSAR_RM * lambda2(1374)))
    assert peak[1:] / peak[0] == pytest.approx([wanted.real, wanted.imag, -0.3], abs=0.05)
    peer(folded, "pam", "--SS", "-e", "products", "psr.rm")
    for name in "psr.sum", "psr.rm", "psr.products":
        expect_pulsar(whistler(folded, f'b = ws.load "{name}":polarisation() {printing(FIELDS)}')[0])


@psrchive
@pytest.mark.parametrize("receptors", ["XY", "RL"])
def test_psrchive_turns_angles_to_the_sky_as_we_do(tmp_path, receptors):
    scope = Telescope(9, receptors)
    scope.gains = np.ones((len(scope.FREQS), 1, 1)) * np.eye(2)
    feed_deg = 10 - 45 * (receptors == "XY") + 20 + parallactic_deg(50002)
    record_pulsar(tmp_path, scope, 0.6, feed_deg, FD_SANG=10, FA_REQ=20, STT_SMJD=50000)
    fold = f"fold{{period_s = {PERIOD_S}, dm = 20, nsubint = 1, nbin = 128, stokes = true}}"
    (ours,) = whistler(
        tmp_path,
        f"""obs = ws.open "psr.sf"
        obs:{fold}:save "raw.ar"
        b = obs:calibrate():{fold} {printing(FIELDS)}""",
    )
    expect_pulsar(ours)
    (tmp_path / "frontend.psh").write_text("cal frontend\n")
    peer(tmp_path, "psrsh", "-e", "sky", "frontend.psh", "raw.ar")
    (theirs,) = whistler(tmp_path, f'b = ws.load "raw.sky":polarisation() {printing(FIELDS)}')
    assert theirs == pytest.approx(ours, abs=0.3)


@slow
@pytest.mark.parametrize(("snr", "fwhm", "swing"), [(20, 0.03, 0), (100, 0.05, 6), (500, 0.15, 3)])
def test_a_profiles_errors_are_honest(tmp_path, snr, fwhm, swing):
    """`swing` is in radians of position angle for a turn of phase."""
    rng, count = np.random.default_rng(snr), int(os.environ.get("BURST_TRIALS", "30"))
    freqs, phases = 1500 - 4.0 * np.arange(64), np.arange(256) / 256 - 0.4
    shape = np.exp(-4 * np.log(2) * (phases / fwhm) ** 2) * np.ones((64, 1))
    qu = 0.6 * shape * np.exp(2j * (0.5 + swing * phases + 100 * lambda2(freqs)[:, None]))
    signal = np.array([shape, qu.real, qu.imag, 0.2 * shape]) * snr / np.sqrt((shape**2).sum())
    np.save(tmp_path / "cubes.npy", (signal + rng.standard_normal((count, *signal.shape))).astype("f4"))
    found = whistler(
        tmp_path,
        f"""cubes, freqs = ws.load "cubes.npy", {{{", ".join(map(str, freqs))}}}
        for i = 1, #cubes do
          profiles = {{cube = cubes[i], freqs_mhz = freqs, chan_width_mhz = 0}}
          b = require "ws.polarisation.profile".measure(profiles, {{}})
          {printing(FIELDS + ERRORS)}
        end""",
    )
    pulls = (found[:, :4] - [100, np.degrees(0.5), 0.6, 0.2]) / found[:, 4:]
    print(f"\nS/N {snr}:", *(f"{np.mean(abs(p) < 1):.2f} ({np.mean(p):+.2f})" for p in pulls.T))
    assert pulls.mean(0) == pytest.approx(0, abs=0.3 + 3 / count**0.5)
    assert pulls.std(0) == pytest.approx(1, abs=0.12 + 2 / count**0.5)
