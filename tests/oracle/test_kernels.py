"""ws.integrate, ws.ode and examples/spectra against SciPy and closed forms, on every device."""

import os
import shutil
import subprocess

import pytest

np = pytest.importorskip("numpy")
integrate = pytest.importorskip("scipy.integrate")
linalg = pytest.importorskip("scipy.linalg")
special = pytest.importorskip("scipy.special")

WHISTLER = os.environ["WHISTLER"]
MAIN = os.path.abspath("examples/spectra/main.lua")
HAS_GPU = (
    subprocess.run([WHISTLER, "--device", "gpu", "-e", "ws.device()"], capture_output=True).returncode == 0
)
on_gpu = pytest.mark.skipif(not HAS_GPU, reason="no GPU")
devices = pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=on_gpu)])
slow = pytest.mark.skipif(
    os.environ.get("WHISTLER_TEST_FULL") != "1", reason="slow: set WHISTLER_TEST_FULL=1"
)
RECOMBINING = (
    "--elements H,O=5e-4 --min-kt-ev 10 --max-kt-ev 1000 --start-kt-ev 3000 --tau-s-cm3 1e11".split()
)


def evaluate(folder, device, code):
    command = [WHISTLER, "--quiet", "--device", device, "-e", f"y = {code}; y:save 'y.npy'"]
    assert subprocess.run(command, cwd=folder, capture_output=True, text=True).stderr == ""
    return np.load(folder / "y.npy")


def table(path):
    """Astropy reads the file if it is there, and otherwise whistler."""
    try:
        from astropy.io import fits
    except ImportError:
        subprocess.run([WHISTLER, "-e", f"ws.load [[{path}]]:save [[{path}.npy]]"], check=True)
        return np.load(f"{path}.npy")
    return fits.getdata(path)


def spectra(folder, *flags, before=()):
    subprocess.run(
        [*before, WHISTLER, MAIN, "--out", "s", *flags], cwd=folder, check=True, capture_output=True
    )
    return table(folder / "s.fits"), table(folder / "s_ions.fits")


def model(z, kt):
    """Each ion's edges and Kramers factors, and the rates out of each charge state."""
    shells = [(n, k) for n in (1, 2, 3, 4) for k in range(2 * n * n)]
    ions, up, down = [], np.zeros(z + 1), np.zeros(z + 1)
    for charge in range(1, z + 1):
        lowest, filled = shells[z - charge]
        n = np.arange(lowest, lowest + 10)
        edge = 13.6057 * charge**2 / n**2
        factor = 2.608e-12 * charge**4 / n**3 * kt**-1.5 * np.where(n == lowest, 1 - filled / (2 * n * n), 1)
        up[charge - 1] = 3e-6 * (filled + 1) * special.exp1(edge[0] / kt) / (edge[0] * kt**0.5)
        down[charge] = np.sum(factor * np.exp(edge / kt) * special.exp1(edge / kt))
        ions.append((edge, factor))
    return ions, up, down


def equilibrium(up, down):
    weights = np.cumprod([1, *(up[:-1] / down[1:])])
    return weights / weights.sum()


def matrix(up, down):
    return np.diag(-up - down) + np.diag(up[:-1], -1) + np.diag(down[1:], 1)


def continuum(rows, kt, ions, fractions):
    total, low, high = 0, rows["energy_lo_ev"][:, None], rows["energy_hi_ev"][:, None]
    for (edge, factor), fraction in zip(ions, fractions[1:], strict=True):
        a, b = np.maximum(low, edge), np.maximum(high, edge)
        total += fraction * np.sum(factor * kt * np.exp((edge - a) / kt) * -np.expm1((a - b) / kt), axis=1)
    return total / (high - low)[:, 0]


@slow
@devices
def test_integrals_match_quadpack(tmp_path, device):
    a, b, to = cases = np.random.default_rng(1).uniform([[0.5], [0], [0.1]], [[4], [8], [30]], (3, 200))
    np.save(tmp_path / "p.npy", cases)
    code = """ws.integrate{integrand = "pow(x, a - 1) * exp(-x) * (2 + sin(b * x)) / (1 + x)", from = 0,
        to = ws.load "p.npy"[3], params = {a = ws.load "p.npy"[1], b = ws.load "p.npy"[2]}}"""

    def integrand(x, a, b):
        return x ** (a - 1) * np.exp(-x) * (2 + np.sin(b * x)) / (1 + x)

    wanted = [integrate.quad(integrand, 0, to[i], (a[i], b[i]), 0, 0, 1e-11, 500)[0] for i in range(200)]
    np.testing.assert_allclose(evaluate(tmp_path, device, code), wanted, rtol=1e-9)


@slow
@devices
def test_robertsons_reactions_match_radau(tmp_path, device):
    code = """ws.ode{start = {1, 0, 0}, times = {0.4, 40, 4e5}, params = {k = {1e3, 1e4}}, abs_tol = 1e-16,
        derivative = [[dydt[0] = -0.04 * y[0] + k * y[1] * y[2]; dydt[2] = 3e7 * y[1] * y[1];
                       dydt[1] = -dydt[0] - dydt[2];]]}"""

    def derivative(t, y, k):
        first, last = -0.04 * y[0] + k * y[1] * y[2], 3e7 * y[1] ** 2
        return first, -first - last, last

    for found, k in zip(evaluate(tmp_path, device, code), (1e3, 1e4), strict=True):
        wanted = integrate.solve_ivp(
            derivative, (0, 4e5), (1, 0, 0), "Radau", (0.4, 40, 4e5), args=(k,), rtol=1e-9, atol=1e-16
        )
        np.testing.assert_allclose(found, wanted.y.T, rtol=1e-7)


@devices
def test_hydrogen_matches_closed_forms(tmp_path, device):
    rows, ions = spectra(tmp_path, "--device", device)
    assert list(np.unique(rows["kt_ev"])) == [4, 8, 16, 32, 64]
    assert (tmp_path / "s.png").read_bytes()[1:4] == (tmp_path / "s_ions.png").read_bytes()[1:4] == b"PNG"
    for kt in np.unique(rows["kt_ev"]):
        levels, up, down = model(1, kt)
        own, bare = rows[rows["kt_ev"] == kt], ions[(ions["kt_ev"] == kt) & (ions["charge"] == 1)]
        np.testing.assert_allclose(
            own["emissivity"], continuum(own, kt, levels, equilibrium(up, down)), rtol=1e-10
        )
        relaxed = equilibrium(up, down)[1] * -np.expm1(-(up[0] + down[1]) * bare["tau_s_cm3"])
        np.testing.assert_allclose(bare["fraction"], relaxed, rtol=1e-7)


@slow
@devices
def test_iron_matches_a_stiff_solver_and_wide_bins_their_closed_form(tmp_path, device):
    flags = "--elements fe=2 --kt-ev 30,300,5000 --times 8 --tau-s-cm3 1e12 --bins 12 --max-energy-ev 1e4"
    rows, ions = spectra(tmp_path, "--device", device, *flags.split())
    for kt in (30, 300, 5000):
        levels, up, down = model(26, kt)
        rates, own = matrix(up, down), ions[ions["kt_ev"] == kt]
        found, times = own["fraction"].reshape(8, 27), own["tau_s_cm3"][::27]
        wanted = integrate.solve_ivp(
            lambda t, y, m=rates: m @ y,
            (0, 1e12),
            np.eye(27)[0],
            "Radau",
            times,
            jac=rates,
            rtol=1e-9,
            atol=1e-13,
        )
        np.testing.assert_allclose(found.sum(axis=1), 1, rtol=1e-9)
        np.testing.assert_allclose(found, wanted.y.T, rtol=1e-6, atol=1e-9)
        own = rows[rows["kt_ev"] == kt]
        np.testing.assert_allclose(own["emissivity"], 2 * continuum(own, kt, levels, found[-1]), rtol=1e-10)


@slow
def test_rates_come_from_the_users_table(tmp_path):
    header = "\ufeffElement;Charge;kT_eV;Ionisation_cm3_s;Recombination_cm3_s\r\n"
    (tmp_path / "r.csv").write_text(
        header + "he;0;100;1e-8;\r\nHe;0;1;1e-10;\r\n2;2;1;0;4e-12\r\nHe;2;100;;1e-12\r\n"
    )
    _, ions = spectra(
        tmp_path, "--elements", "He", "--kt-ev", "10", "--rates", "r.csv", "--tau-s-cm3", "1e11"
    )
    _, up, down = model(2, 10)
    up[0], down[2] = 1e-9, 2e-12
    np.testing.assert_allclose(ions["fraction"][-3:], linalg.expm(matrix(up, down) * 1e11)[:, 0], rtol=1e-6)
    with pytest.raises(subprocess.CalledProcessError) as refused:
        spectra(tmp_path, "--elements", "He", "--kt-ev", "200", "--rates", "r.csv")
    assert b"is given from 1 to 100 eV, and is needed from 200" in refused.value.stderr
    subprocess.run([WHISTLER, "-e", "ws.load 'r.csv':save 's.fits'"], cwd=tmp_path, check=True)
    with pytest.raises(subprocess.CalledProcessError) as refused:
        spectra(tmp_path, "--elements", "He", "--rates", "s.fits")
    assert b"will not be replaced" in refused.value.stderr


@slow
@pytest.mark.parametrize("how", ["workers", "ranks", pytest.param("mixed", marks=on_gpu)])
def test_any_workers_agree(tmp_path, how):
    flags = [*RECOMBINING, "--temperatures", "300", "--times", "3"]
    rows, ions = (part.copy() for part in spectra(tmp_path, "--device", "cpu", "--workers", "1", *flags))
    before, rtol = (), 0
    if how == "ranks":
        if not shutil.which("mpirun"):
            pytest.skip("no mpirun")
        before = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "4"]
    flags += {"workers": ["--workers", "3"], "mixed": ["--workers", "1", "--cpu-workers", "2"], "ranks": []}[
        how
    ]
    if how == "mixed":
        rtol = 1e-9
    other_rows, other_ions = spectra(tmp_path, "--device", "auto" if rtol else "cpu", *flags, before=before)
    np.testing.assert_allclose(other_rows["emissivity"], rows["emissivity"], rtol=rtol)
    np.testing.assert_allclose(other_ions["fraction"], ions["fraction"], rtol=rtol, atol=rtol * 1e-3)
