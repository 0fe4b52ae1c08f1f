"""SEG-Y against segyio, and examples/kirchhoff against a plain sum with exact travel times."""

import os
import subprocess

import pytest

np = pytest.importorskip("numpy")
segyio = pytest.importorskip("segyio")

WHISTLER = os.environ["WHISTLER"]
MAIN = os.path.abspath("examples/kirchhoff/main.lua")
FIELD = segyio.TraceField
DT = 0.004
CORNER = np.array([431000.0, 7250000.0])
slow = pytest.mark.skipif(
    os.environ.get("WHISTLER_TEST_FULL") != "1", reason="slow: set WHISTLER_TEST_FULL=1"
)


def whistler(folder, *words):
    done = subprocess.run([WHISTLER, "--quiet", *words], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def write(path, samples, sources, receivers, code=1, endian="big", more=lambda i: {}):
    spec = segyio.spec()
    spec.format, spec.endian, spec.tracecount, spec.ext_headers = code, endian, len(samples), 1
    spec.samples = np.arange(samples.shape[1]) * DT * 1000
    with segyio.create(path, spec) as file:
        for i, centimetres in enumerate(
            np.rint(100 * np.hstack([sources + CORNER, receivers + CORNER])).astype(int)
        ):
            places = dict(
                zip([FIELD.SourceX, FIELD.SourceY, FIELD.GroupX, FIELD.GroupY], centimetres, strict=True)
            )
            file.header[i] = {FIELD.SourceGroupScalar: -100, **places, **more(i)}
            file.trace[i] = samples[i].astype(file.dtype)


@pytest.mark.parametrize(
    ("code", "endian"), [(1, "big"), (1, "little"), (5, "big"), (3, "little"), (2, "big")]
)
def test_segyios_files_are_read(tmp_path, code, endian):
    random = np.random.default_rng(code)
    sources = random.integers(0, 4000, (40, 2)) / 4
    write(tmp_path / "a.sgy", random.normal(0, 3000, (40, 77)), sources, -sources, code, endian)
    code = (
        "f = ws.open_segy 'a.sgy'; t = f:read{from = 3}; t.samples:save 's.npy'; t.receiver_y_m:save 'y.npy'"
    )
    printed = whistler(tmp_path, "-e", code + "; print(f.tsamp_s, f.text)").stdout
    with segyio.open(tmp_path / "a.sgy", ignore_geometry=True, endian=endian) as file:
        np.testing.assert_array_equal(np.load(tmp_path / "s.npy"), file.trace.raw[2:])
        assert printed.startswith("0.004\t" + file.text[0][:80].decode().rstrip())
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), CORNER[1] - sources[2:, 1])


def test_segyio_reads_the_image_as_a_cube(tmp_path):
    whistler(
        tmp_path,
        MAIN,
        *"--dimensions 3 --midpoints 15 --fold 2 --length-s 0.6 --x-m 500100,500300 --out a".split(),
    )
    with segyio.open(tmp_path / "a.sgy") as file:
        cube = segyio.tools.cube(file)
        assert (cube.shape, segyio.tools.dt(file)) == ((15, 9, 150), 4000)
        assert np.unravel_index(cube.argmax(), cube.shape) == (7, 3, 100)
        header = file.header[7 * 9 + 3]
        assert [header[key] for key in (FIELD.CDP_X, FIELD.CDP_Y, FIELD.SourceGroupScalar)] == [
            50017500,
            600017500,
            -100,
        ]
        assert b"Kirchhoff" in file.text[0]


def taper(share):
    u = np.clip(5 - 5 * share, 0, 1)
    return u * u * (3 - 2 * u)


def plain_sum(samples, starts, sources, receivers, point, v, dimensions, spacing):
    """One image trace, in doubles, with each sample's own times, weight and triangle."""
    tau, image = np.maximum(np.arange(len(v)) * DT, 1e-9), 0
    omega = 2 * np.pi * np.fft.rfftfreq(4096)
    filtered = np.fft.irfft(np.fft.rfft(samples, 4096) * (-1j * omega) ** ((dimensions - 1) / 2))
    for trace, start, source, receiver in zip(filtered, starts, sources, receivers, strict=True):
        down, up = (np.sqrt(tau**2 / 4 + np.sum((point - end) ** 2) / v**2) for end in (source, receiver))
        slope = (
            np.abs(np.outer(point - source, 1 / down) + np.outer(point - receiver, 1 / up)).max(axis=0) / v**2
        )
        width, t = np.maximum(1, 2 * spacing * slope / DT), (down + up - start) / DT + 200
        sums = np.cumsum(np.cumsum(np.roll(trace, 200))[::-1])[::-1]
        before, at, after = (np.interp(t + side * width, np.arange(4096), sums) for side in (-1, 0, 1))
        obliquity, distance = tau / 4 * (1 / down + 1 / up), np.linalg.norm(point - (source + receiver) / 2)
        weight = obliquity * taper(distance / (v * tau / 2 * np.tan(np.radians(50)))) * taper(0.4 / obliquity)
        image += weight / ((down + up) / DT) ** ((dimensions - 1) / 2) * (2 * at - before - after) / width**2
    return image


@pytest.mark.parametrize("dimensions", [2, pytest.param(3, marks=slow)])
def test_the_image_is_the_plain_sum(tmp_path, dimensions):
    """IBM floats, two files, delays, dead and damaged traces, a slanted line, and velocities that vary."""
    random, count, nsamp = np.random.default_rng(dimensions), 150, 400
    midpoints, halves = random.uniform(0, 1000, (count, 2)), random.uniform(-400, 400, (count, 2))
    midpoints[0], midpoints[1] = 0, 1000
    if dimensions == 2:
        midpoints[:, 1] = halves[:, 1] = 0
    u = np.fft.rfftfreq(nsamp, DT) / 20
    samples = np.fft.irfft(
        np.fft.rfft(random.normal(size=(count, nsamp))) * u**2 * np.exp(-(u**2))
    ) * np.hanning(nsamp)
    starts, live = random.integers(0, 50, count), np.arange(count) % 10 != 5
    turn = np.array([[0.6, 0.8], [-0.8, 0.6]]) if dimensions == 2 else np.eye(2)
    sources, receivers, stored = midpoints - halves, midpoints + halves, samples.copy()
    stored[107, 30], live[107] = np.nan, False
    for name, part, code in (("a.sgy", slice(0, 100), 1), ("b.sgy", slice(100, None), 5)):

        def more(i, part=part):
            return {
                FIELD.DelayRecordingTime: starts[part][i],
                FIELD.TraceIdentificationCode: 2 if i % 10 == 5 else 1,
            }

        write(tmp_path / name, stored[part], sources[part] @ turn, receivers[part] @ turn, code, more=more)
    ends = np.array([[0, 0], [1000, 0]]) @ turn + CORNER
    rows = [f"{x},{y},{t},{1800 + 400 * t + 300 * i}" for i, (x, y) in enumerate(ends) for t in (0, 2)]
    (tmp_path / "v.csv").write_text("\n".join(["x_m,y_m,time_s,velocity_m_s", *rows]))
    flags = (
        "a.sgy b.sgy --velocities v.csv --spacing-m 250 --trace-spacing-m 12.5 --task-traces 40 --out image"
    )
    assert "not finite: 1" in whistler(tmp_path, MAIN, *flags.split()).stderr

    with segyio.open(tmp_path / "image.sgy", ignore_geometry=True) as file:
        assert file.tracecount == 5 ** (dimensions - 1)
        for i in range(5) if dimensions == 2 else (0, 4, 12, 22):
            point = np.array([i % 5, i // 5]) * 250.0
            place = [file.header[i][key] / 100 for key in (FIELD.CDP_X, FIELD.CDP_Y)]
            np.testing.assert_allclose(place, point @ turn + CORNER, atol=0.05, rtol=0)
            v = 1800 + 400 * file.samples / 1000 + 0.3 * point[0]
            given = (values[live] for values in (samples, starts / 1000, sources, receivers))
            expected = plain_sum(*given, point, v, dimensions, 12.5)
            assert np.linalg.norm(file.trace[i] - expected) < 0.06 * np.linalg.norm(expected)
