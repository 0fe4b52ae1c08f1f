"""Arrays against NumPy, on every device."""

import functools
import os
import subprocess

import pytest

np = pytest.importorskip("numpy")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

REALS, COMPLEXES = ["float32", "float64"], ["complex64", "complex128"]


def whistler(device, script, cwd=None):
    """The device may name an instruction set after a space."""
    device, _, isa = device.partition(" ")
    command = [os.environ["WHISTLER"], "--device", device, "--threads", "3", "-e", script]
    env = os.environ | ({"WHISTLER_ISA": isa} if isa else {})
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, check=False)


@functools.cache
def is_present(device):
    return whistler(device, "ws.device()").returncode == 0


def noise(shape, dtype, seed=0):
    rng = np.random.default_rng(seed)
    values = 3 * rng.standard_normal(shape)
    return (values + 3j * rng.standard_normal(shape) if dtype in COMPLEXES else values).astype(dtype)


class Cases:
    """Collects Lua expressions with NumPy's answers, so that one process computes them all."""

    def __init__(self, device, folder):
        self.device, self.folder = device, folder
        self.lines, self.expected = [], []

    def let(self, name, values):
        path = f"in{len(self.lines)}.npy"
        np.save(self.folder / path, values)
        self.lines.append(f"{name} = ws.load '{path}':to()")
        return values

    def expect(self, code, wanted, ulps=0, of_largest=False):
        self.lines.append(f"save({len(self.expected)}, {code})")
        self.expected.append((code, np.asarray(wanted), ulps, of_largest))

    def check(self):
        save = """function save(i, x)
          if type(x) ~= 'userdata' then x = ws.array{x}:to() end
          assert(x.device == ws.device(), x.device)
          x:save(i .. '.npy')
        end"""
        (self.folder / "cases.lua").write_text("\n".join([save, *self.lines]))
        result = whistler(self.device, "dofile 'cases.lua'", self.folder)
        assert result.returncode == 0, result.stderr
        for i, (code, wanted, ulps, of_largest) in enumerate(self.expected):
            got, case = np.load(self.folder / f"{i}.npy"), f"case {i}: {code}"
            assert wanted.ndim == 0 or (got.dtype, got.shape) == (wanted.dtype, wanted.shape), case
            if not ulps:
                np.testing.assert_array_equal(got, wanted, case)
                continue
            rtol = ulps * np.finfo(wanted.dtype).eps
            atol = rtol * np.abs(np.nan_to_num(wanted)).max() if of_largest else 0
            np.testing.assert_allclose(got, wanted, rtol, atol, err_msg=case)


@pytest.fixture(params=["cpu", "gpu"])
def cases(request, tmp_path):
    if not is_present(request.param):
        pytest.skip("no GPU")
    return Cases(request.param, tmp_path)


every_isa = pytest.mark.parametrize("cases", ["cpu", "cpu avx2", "cpu portable", "gpu"], indirect=True)


def test_arithmetic_broadcasts_and_rounds_as_numpy_does(cases):
    shapes = [
        ((7,), (7,)),
        ((5, 1, 3), (4, 3)),
        ((300, 701), (300, 1)),
        ((1,), (2, 1, 1, 600)),
        ((0, 3), (3,)),
    ]
    for dtype in REALS:
        for left, right in shapes:
            a, b = cases.let("a", noise(left, dtype, 1)), cases.let("b", noise(right, dtype, 2))
            for code, wanted in {
                "a + b": a + b,
                "a - b": a - b,
                "a * b": a * b,
                "a / b": a / b,
                "a % b": a % b,
                "0.1 - a / 3": 0.1 - a / 3,
                "-a ^ 2": -(a**2),
                "a // 2": a // 2,
                "a:minimum(b)": np.minimum(a, b),
                "a:maximum(b)": np.maximum(a, b),
                "a:lt(b) | a:ge(1)": (a < b) | (a >= 1),
                "a:le(b) & ~a:gt(1)": (a <= b) & ~(a > 1),
                "a:eq(a) ~ b:ne(a)": np.equal(a, a) ^ (b != a),
                "ws.where(a:gt(b), a, 7)": np.where(a > b, a, 7),
                "ws.complex(a, b)": a + 1j * b,
            }.items():
                cases.expect(code, wanted)
            cases.expect("a:abs() ^ b", np.abs(a) ** b, ulps=8)
    cases.check()


@every_isa
def test_functions_of_real_values(cases):
    names = ["abs", "sqrt", "exp", "log", "log10", "sin", "cos", "tan", "angle", "conj", "real", "imag"]
    for dtype in REALS:
        awkward = [0, -0.0, 0.5, 1.5, -2.5, np.inf, -np.inf, np.nan, 1e-30, 1e30]
        a = cases.let("a", np.append(noise(1000, dtype), np.array(awkward, dtype)))
        for name in names:
            cases.expect(f"a:{name}()", getattr(np, name)(a), ulps=8)
        for name in ["floor", "ceil", "round", "isnan", "isfinite"]:
            cases.expect(f"a:{name}()", getattr(np, name)(a))
        cases.expect("a:maximum(0)", np.maximum(a, 0))
    cases.check()


@every_isa
def test_results_that_must_be_exact(cases):
    ulps = 2 if cases.device == "gpu" else 0  # CUDA promises no more
    for dtype, most in [("float32", 10), ("float64", 22)]:
        powers = np.arange(most + 1).astype(dtype)
        cases.let("k", powers)
        cases.let("tens", np.array([10**k for k in range(most + 1)], dtype))
        cases.expect("tens:log10()", powers, ulps)
        cases.expect("2 ^ k", 2**powers, ulps)
        cases.expect("k ^ 3", powers * powers * powers, ulps)
        cases.let("near", (np.pi / 2 + np.linspace(-1e-3, 1e-3, 5001)).astype(dtype))
        cases.expect("near:sin():max()", 1)
        cases.expect("(2 * near):cos():min()", -1)

        limits = np.finfo(dtype)
        edges = [0, 0.1, 0.3, 1, 3, 1 - limits.epsneg, 2.0**52, 2.0**53 + 2, 1e30, np.inf, np.nan]
        edges = np.array([*edges, limits.max, limits.tiny, limits.smallest_subnormal], dtype)
        edges = np.concatenate([edges, -edges, np.arange(1, 40, dtype=dtype) / 10])
        a, b = cases.let("a", edges[:, None]), cases.let("b", edges)
        cases.expect("a % b", a % b)
        cases.expect("ws.complex(a, b):abs()", np.hypot(a, b), ulps=2)
        cases.expect("ws.complex(a, b):angle()", np.arctan2(a, b).T, ulps=8)
    cases.check()


@every_isa
def test_powers_over_the_whole_range(cases):
    rng, ulps = np.random.default_rng(4), 2 if cases.device == "gpu" else 1
    for dtype in REALS:
        limits = np.finfo(dtype)
        # Bases near 1 need the most digits of their logarithms, since their exponents can be the largest.
        logs = rng.uniform(-1, 1, (4, 20_000)) * [[np.log(limits.max)], [3], [0.4], [1e-3]]
        a = cases.let("a", np.exp(logs).astype(dtype))
        b = cases.let("b", (rng.uniform(-0.9, 0.9, a.shape) * np.log(limits.tiny) / logs).astype(dtype))
        cases.expect("a ^ b", (a.astype(np.longdouble) ** b).astype(dtype), ulps)

        edges = [0, 0.5, 1, 1.5, 2, 3, 126, 149, 1023, 1074, 2.0**24 - 1, 2.0**53 - 1, 1e30, np.inf, np.nan]
        edges = np.array([*edges, limits.max, limits.tiny, limits.smallest_subnormal], dtype)
        b = cases.let("b", np.concatenate([edges, -edges]))
        wanted = (cases.let("a", b[:, None]).astype(np.longdouble) ** b).astype(dtype)
        cases.expect("a ^ b", wanted, ulps)
        cases.expect("(a ^ b):angle():gt(1)", np.signbit(wanted) & ~np.isnan(wanted))

        exact = [(x, k) for x in range(-99, 100) for k in range(53) if abs(x**k) < 2 / limits.eps]
        cases.let("both", np.array(exact, dtype).T)
        cases.expect("both[1] ^ both[2]", np.array([x**k for x, k in exact], dtype), 2 * (ulps - 1))
    cases.check()


@every_isa
def test_a_result_does_not_depend_on_its_place_or_the_threads(cases):
    for dtype in REALS:
        values = noise(140_003, dtype)
        values[::37], values[::101], values[::53] = np.nan, 1e25, 0
        cases.let("a", values)
        for code in ["x:sin()", "x:tan()", "x:exp()", "x:log10()", "x:abs() ^ x", "ws.complex(x, 1):angle()"]:
            cases.lines.append(f"""function f(x) return {code} end
              whole = f(a)
              ws.settings{{threads = 1}}
              turned = f(a:slice{{step = -1}}):slice{{step = -1}}
              ws.settings{{threads = 3}}""")
            cases.expect("(whole:eq(turned) | whole:isnan() & turned:isnan()):min()", True)
        cases.lines.append("""rows = a:slice{to = 2 * 69984}:isnan():copy{dtype = a.dtype}:reshape{2, -1}
          shared = ws.irfft(ws.rfft(rows))
          ws.settings{threads = 1}
          alone = ws.irfft(ws.rfft(rows))
          ws.settings{threads = 3}""")
        cases.expect("shared:eq(alone):min()", True)
    cases.check()


def test_transposed_and_mixed_operands(cases):
    for dtype in REALS + COMPLEXES:
        a, b = cases.let("a", noise((3, 197, 40), dtype, 1)), cases.let("b", noise((40, 197), "float32", 2))
        turned = a.transpose(0, 2, 1)
        cases.lines.append("turned = a:transpose{1, 3, 2}")
        cases.expect("turned:copy()", turned)
        cases.expect("turned + b", turned + b)
        cases.expect("ws.where(b:gt(0), turned, 0.5)", np.where(b > 0, turned, 0.5))
        cases.expect("turned:slice{axis = 3, step = -1} - 1", turned[..., ::-1] - 1)
        cases.lines.append("turned:assign(b)")
        cases.expect("a", np.broadcast_to(b.T, a.shape).astype(dtype))
    cases.check()


@every_isa
def test_complex_values(cases):
    for dtype in COMPLEXES:
        a, b = cases.let("a", noise((40, 30), dtype, 1)), cases.let("b", noise(30, dtype, 2))
        r = cases.let("r", noise((40, 1), "float32", 3))
        for name in ["abs", "angle", "conj", "sqrt", "exp", "log", "real", "imag"]:
            cases.expect(f"a:{name}()", getattr(np, name)(a), ulps=8, of_largest=True)
        for code, wanted in {
            "a + b": a + b,
            "r - a": r - a,
            "a * b": a * b,
            "a / b": a / b,
            "-a / r": -a / r,
            "a ^ 2": a**2,
            "a ^ -1.5": a**-1.5,
            "a * {re = 0, im = 1}": a * 1j,
            "a:abs2()": np.abs(a) ** 2,
            "a:sum{axis = 1}": a.sum(0),
            "a:mean{axis = 2}": a.mean(1),
            "a:sum()": a.sum(),
            "ws.where(r:gt(0), a, b)": np.where(r > 0, a, b),
        }.items():
            cases.expect(code, wanted, ulps=32, of_largest=True)
        cases.expect("a:eq(a[1])", a == a[0])
    cases.check()


def test_reductions(cases):
    shapes = [
        (1,),
        (63,),
        (64,),
        (129,),
        (200_001,),
        (3, 5000),
        (5000, 3),
        (700, 336),
        (6, 70, 11),
        (2, 1, 9),
    ]
    for dtype in REALS:
        for shape in shapes:
            # Rounding makes ties, where the first position must win.
            a = (100 + noise(shape, dtype)).round(1)
            holed = np.where(noise(shape, dtype, 1) > 5, np.nan, a)
            cases.let("a", a)
            cases.let("holed", holed)
            for axis in [None, *range(len(shape))]:
                given = "" if axis is None else f"axis = {axis + 1},"
                for name in ["sum", "mean", "std", "min", "max", "median"]:
                    for code, function, values in [
                        (f"a:{name}{{{given}}}", name, a),
                        (f"holed:{name}{{{given}}}", name, holed),
                        (f"holed:{name}{{{given} skip_nan = true}}", "nan" + name, holed),
                    ]:
                        wanted = getattr(np, function)(values.astype("float64"), axis)
                        cases.expect(code, wanted.astype(dtype), ulps=2 if dtype == "float32" else 2000)
                cases.expect(f"a:argmin{{{given}}}", a.argmin(axis) + 1)
                cases.expect(f"holed:argmax{{{given}}}", holed.argmax(axis) + 1)
                skipped = np.nan_to_num(holed, nan=-1).argmax(axis) + 1
                cases.expect(f"holed:argmax{{{given} skip_nan = true}}", skipped)
    cases.check()


@every_isa
def test_extremes_at_every_place_in_a_vector(cases):
    rng = np.random.default_rng(5)
    for dtype in REALS:
        for length in [1, 3, 7, 9, 16, 17, 35, 1025, 2051]:
            values = rng.integers(-length, length, (60, length)) // 4 * np.sign(noise((60, length), dtype))
            values[rng.random(values.shape) < 0.5 / length] = np.nan
            values[0], values[1], values[1, 0] = np.nan, -np.inf, np.nan
            a = cases.let("a", values.astype(dtype))
            for name, axis in ("min", 0), ("max", 0), ("min", 1), ("max", 1):
                cases.expect(f"a:{name}{{axis = {axis + 1}}}", getattr(np, name)(a, axis))
                cases.expect(f"a:arg{name}{{axis = {axis + 1}}}", getattr(np, "arg" + name)(a, axis) + 1)
                best = getattr(np, "nan" + name)(a, axis, keepdims=True)
                cases.expect(
                    f"a:arg{name}{{axis = {axis + 1}, skip_nan = true}}", (a == best).argmax(axis) + 1
                )
    cases.check()


def test_reductions_of_views_signs_and_exact_types(cases):
    a = cases.let("a", noise((90, 40, 6), "float64"))
    view = a.transpose(2, 0, 1)[:, ::-3]
    cases.lines.append("view = a:transpose{3, 1, 2}:slice{axis = 2, step = -3}")
    cases.expect("view", view)
    cases.expect("view:reshape{-1, 8}", view.reshape(-1, 8))
    cases.expect("view:median{axis = 2, keepdims = true}", np.median(view, 1, keepdims=True), ulps=1)
    cases.expect("view:copy{dtype = 'float32'}:median{axis = 3}", np.median(view.astype("f4"), 2), ulps=1)
    cases.expect("view:std{axis = -1, ddof = 1}", view.std(-1, ddof=1), ulps=16)
    cases.expect("view:gt(0):sum{axis = 1}", (view > 0).sum(0))
    cases.expect("view:gt(8):max{axis = 3}", (view > 8).any(2))
    cases.expect("view:copy{dtype = 'int64'}:min{axis = 2}", view.astype("int64").min(1))
    cases.check()


@pytest.mark.parametrize("dtype", REALS + COMPLEXES)
def test_ffts(cases, dtype):
    single = dtype in ["float32", "complex64"]

    def expect(name, values, code="a", options="", **numpy_options):
        wanted = getattr(np.fft, name)(values.astype(np.result_type(values, "f8")), **numpy_options)
        narrow = "float32" if name == "irfft" else "complex64"
        wanted = wanted.astype(narrow) if single else wanted
        cases.expect(
            f"ws.{name}({code}, {{{options}}})", wanted, ulps=64 if single else 1024, of_largest=True
        )

    names = ["fft", "ifft", "irfft"] + (["rfft"] if dtype in REALS else [])
    for shape in [
        (2,),
        (3,),
        (1000,),
        (1 << 16,),
        (10_007,),
        (1237, 21),
        (3, 20_001),
        (4, 2 * 67 * 251),
        (3, 2 * 173 * 179),
    ]:
        a = cases.let("a", noise(shape, dtype))
        for name in names:
            expect(name, a)
        cases.expect("a", a)
    # Factors that are summed directly: alone, in short rows, several together, and in two passes.
    shapes = [
        (17,),
        (9, 75),
        (2187,),
        (1001, 19),
        (3, 167),
        (5, 2 * 23),
        (7, 3 * 97),
        (5, 61 * 67),
        (2 * 17**4,),
        (3, 31 * 173),
        (2 * 53 * 59 * 48,),
    ]
    for shape in shapes:
        a = cases.let("a", noise(shape, dtype))
        for name in names:
            expect(name, a, options=f"n = {shape[-1]}", n=shape[-1])
    a = cases.let("a", noise((6, 35, 8), dtype))
    for name in names:
        expect(name, a, options="axis = 1", axis=0)
        expect(name, a, options="axis = 2, n = 17, norm = 'ortho'", axis=1, n=17, norm="ortho")
        expect(name, a, options="n = 40, norm = 'forward'", n=40, norm="forward")
        expect(name, a, options="n = 1", n=1)
        expect(name, a, options="axis = 2, n = 4099", axis=1, n=4099)
        expect(name, a.reshape(-1)[1:], code="a:reshape(-1):slice{from = 2}")
    cases.check()


def test_frequencies(cases):
    for n in [1, 2, 7, 10]:
        cases.expect(f"ws.fftfreq({n}, {{tsamp_s = 0.003}}):to()", np.fft.fftfreq(n, 0.003), ulps=4)
        cases.expect(f"ws.rfftfreq({n}):to()", np.fft.rfftfreq(n), ulps=4)
    cases.check()


def test_files_of_every_type_and_order(cases):
    kept = {"?": "?", "u1": "f4", ">i2": "f4", "i4": "i8", ">i8": "i8", "f2": "f4", ">f8": "f8", ">c8": "c8"}
    for stored, dtype in kept.items():
        for order in "CF":
            a = cases.let("a", np.arange(24).reshape(2, 3, 4).astype(stored, order=order))
            cases.expect("a", a.astype(dtype))
    a = cases.let("a", np.array([[2**63 - 1, -(2**63), -1], [2**53 + 1, 0x7FF0000000000001, 5]]))
    cases.expect("a:transpose()", a.T)
    cases.check()


def test_a_long_run_of_dots_looks_like_a_short_one(tmp_path):
    """Dots are drawn from the last, and after a few hundred their pixels are copied."""
    image = pytest.importorskip("PIL.Image")
    script = """for _, count in ipairs{50, 400} do
      local k = ws.range(1, count):minimum(40)
      k:cos():plot(count .. '.png', {x = (3 * k):sin(), style = 'points'})
    end"""
    assert whistler("cpu", script, tmp_path).returncode == 0
    drawn, copied = (np.asarray(image.open(tmp_path / f"{n}.png"), float) for n in (50, 400))
    differences = np.abs(drawn - copied).max(2)
    assert 0 < np.percentile(differences[differences > 0], 95) < 48
