"""Coherent dedispersion against overlap-save in double precision, on every device."""

import json
import os
import subprocess
from pathlib import Path

import pytest

np = pytest.importorskip("numpy")

K = 1 / 2.41e-4
SIGMA = 16
MARK5B = "nchan = 8, npol = 1, nbits = 2, tsamp_s = 1 / 32e6, mjd = 56821"


def whistler(device, script, cwd=None, flags=("--threads", "2")):
    command = [os.environ["WHISTLER"], "--device", device, *flags, "-e", script]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)


@pytest.fixture(params=["cpu", "gpu"], scope="module")
def device(request):
    if whistler(request.param, "ws.device()").returncode:
        pytest.skip("no GPU")
    return request.param


class Recording:
    """Noise in a PSRDADA file. `values` is [time, polarisation, channel]."""

    def __init__(self, folder, nsamp=60000, centre=400.0, width=4.0, nchan=1, npol=2, real=False, nbits=8):
        self.folder, self.real, self.width = folder, real, abs(width) / nchan
        self.sideband = np.sign(width)
        self.centres = centre + (np.arange(nchan) + 0.5 - nchan / 2) * width / nchan
        codes = np.rint(SIGMA * np.random.default_rng(1).standard_normal((nsamp, nchan, npol, 2 - real)))
        self.values = (codes[..., 0] + (0 if real else 1j * codes[..., 1])).transpose(0, 2, 1)
        keys = {"HDR_VERSION": 1.0, "HDR_SIZE": 4096, "UTC_START": "2023-02-25-00:00:00", "OBS_OFFSET": 0}
        keys |= {"FREQ": centre, "BW": width, "TSAMP": 1 / self.width / (1 + real), "NCHAN": nchan}
        keys |= {"NPOL": npol, "NDIM": 2 - real, "NBIT": nbits, "SOURCE": "noise", "TELESCOPE": "Parkes"}
        header = "".join(f"{key} {value}\n" for key, value in keys.items()).encode().ljust(4096, b"\0")
        (folder / "v.dada").write_bytes(header + codes.astype(f"<i{nbits // 8}").tobytes())

    def run(self, device, stream, **options):
        """The samples of a Lua expression in `v`, and its blocks and frequencies."""
        script = f"""v = ws.open "v.dada"; s = {stream}; s:read():save "out.npy"; c = s:convolution()
          freqs = table.concat(s.header.freqs_mhz, ",")
          print(("[%d, %d, %d, [%s]]"):format(c.length, c.lead, c.step, freqs))"""
        result = whistler(device, script, self.folder, **options)
        assert result.returncode == 0, result.stderr
        *blocks, freqs = json.loads(result.stdout)
        return np.load(self.folder / "out.npy"), blocks, np.array(freqs)

    def convolve(self, block, dm, split):
        """One block, as [time, polarisation, channel], and the channels' frequencies."""
        if self.real:
            spectrum = np.fft.rfft(block, axis=0)[:-1]
        else:
            spectrum = np.fft.fftshift(np.fft.fft(block, axis=0), axes=0)
        length, width, s = len(spectrum) // split, self.width / split, self.sideband
        offsets = s * (np.arange(length) - length // 2) * width / length
        series, freqs = [], []
        for recorded, centre in enumerate(self.centres):
            for part in range(split):
                f = centre + s * (part + 0.5 - split / 2) * width
                chirp = np.exp(-2j * np.pi * s * 1e6 * K * dm * offsets**2 / (f**2 * (f + offsets)))
                bins = spectrum[part * length : (part + 1) * length, :, recorded] * chirp[:, None]
                series.append(np.fft.ifft(np.fft.ifftshift(bins, axes=0), axis=0) / np.sqrt(split))
                freqs.append(f)
        return np.stack(series, axis=2), np.array(freqs)

    def reference(self, dm, split, blocks, first=0):
        length, lead, step = blocks
        ratio = split * (1 + self.real)
        padded = np.pad(self.values, [(lead * ratio, length * ratio), (0, 0), (0, 0)])
        count, kept = len(self.values) // ratio - first, []
        for start in range(first, first + count, step):
            series, freqs = self.convolve(padded[start * ratio : (start + length) * ratio], dm, split)
            kept.append(series[lead : lead + step])
        return np.concatenate(kept)[:count], freqs


def stokes(voltages, factor, sideband=1):
    x, y = voltages[: len(voltages) // factor * factor].transpose(1, 0, 2)
    cross = 2 * x.conj() * y
    products = np.stack(
        [abs(x) ** 2 + abs(y) ** 2, abs(x) ** 2 - abs(y) ** 2, cross.real, sideband * cross.imag], 1
    )
    return products.reshape(-1, factor, *products.shape[1:]).mean(1)


def assert_close(got, wanted, noise, share=1e-4):
    """Flagged samples, which are 0, must be few and at the ends."""
    assert got.shape == wanted.shape
    kept = got != 0
    assert kept.mean() > 0.5
    assert kept[len(got) // 4 : -len(got) // 4].mean() > 0.999
    assert abs(got - wanted)[kept].max() < share * noise


CASES = {
    "upper": ({}, 1, 0.5),
    "lower": ({"width": -4.0}, 1, 0.5),
    "filterbank": ({}, 8, 5),
    "lower filterbank": ({"width": -4.0}, 8, 5),
    "three channels": ({}, 3, 1),
    "real": ({"real": True}, 1, 0.3),
    "real lower filterbank": ({"real": True, "width": -4.0}, 4, 1),
    "recorded channels": ({"nchan": 4, "nsamp": 20000}, 2, 5),
    "falling recorded channels": ({"nchan": 3, "width": -6.0, "nsamp": 20000}, 1, 1),
    "one polarisation": ({"npol": 1}, 2, 1),
    "16 bits": ({"nbits": 16}, 2, 1),
    "no dispersion": ({}, 4, 0),
    "ten million turns": ({"nsamp": 1 << 20, "centre": 4000.0, "width": 400.0}, 1, 12),
}


@pytest.mark.parametrize("case", CASES)
def test_voltages_match_to_1e_4_of_the_noise(device, tmp_path, case):
    shape, split, dm = CASES[case]
    data = Recording(tmp_path, **shape)
    got, blocks, freqs = data.run(device, f"v:coherent{{dm = {dm}, nchan = {split * len(data.centres)}}}")
    wanted, wanted_freqs = data.reference(dm, split, blocks)
    np.testing.assert_allclose(freqs, wanted_freqs, rtol=1e-12)
    assert_close(got, wanted, SIGMA)


@pytest.mark.parametrize(
    ("name", "options", "dm"),
    [
        ("arecibo_puppi_j1810.raw", "", 0.05),
        ("effelsberg_b2016.dada", "", 0.01),
        ("vlba_b1957_2bit.vdif", "fch1_mhz = 1400, foff_mhz = 16, sideband = 'upper', npol = 2", 0.5),
        ("wsrt_b1957_2bit.m5b", "fch1_mhz = 1400, foff_mhz = 16, sideband = 'upper', " + MARK5B, 0.5),
    ],
)
def test_each_format_against_its_own_decoded_samples(device, tmp_path, name, options, dm):
    path = Path(os.environ.get("WHISTLER_TEST_DATA", ""), "baseband", name)
    if not path.exists():
        pytest.skip(f"{name} is not in WHISTLER_TEST_DATA")
    data, volts = Recording(tmp_path, nsamp=1), f"ws.open('{path}', {{{options}}})"
    script = f"""v = {volts}; v:read():save "in.npy"; h = v.header
      print(h.voltages, h.sidebands[1], h.chan_width_mhz, table.unpack(h.freqs_mhz))"""
    result = whistler("cpu", script, tmp_path)
    assert result.returncode == 0, result.stderr
    sampling, sideband, width, *centres = result.stdout.split()
    data.real, data.sideband, data.width = sampling == "real", 1 if sideband == "upper" else -1, float(width)
    values = np.load(tmp_path / "in.npy").astype(complex)
    data.values, data.centres = values.real if data.real else values, np.array(centres, float)
    got, blocks, _ = data.run(device, f"{volts}:coherent{{dm = {dm}, nchan = {2 * len(centres)}}}")
    assert_close(got, data.reference(dm, 2, blocks)[0], values.real.std())


@pytest.mark.parametrize(("nchan", "limit"), [(4, 0.02), (64, 0.04)])
def test_blocks_join_as_one_long_transform_would(device, tmp_path, nchan, limit):
    """Channels have sharp edges, whose ringing no finite margin holds in full."""
    data = Recording(tmp_path, nsamp=1 << 17)
    got, _, _ = data.run(device, f"v:coherent{{dm = 2, nchan = {nchan}}}")
    edge = 8000 // nchan
    error = (got - data.convolve(data.values, 2, nchan)[0])[edge:-edge]
    assert np.sqrt(np.mean(abs(error) ** 2)) < limit * SIGMA * np.sqrt(2)


@pytest.mark.parametrize(("factor", "width"), [(1, 4.0), (5, -4.0), (64, 4.0), (1000, -4.0)])
def test_stokes_parameters(device, tmp_path, factor, width):
    data = Recording(tmp_path, width=width)
    detected = f"v:coherent{{dm = 2, nchan = 4}}:detect{{tsamp_s = {factor}e-6, stokes = '%s'}}"
    got, blocks, _ = data.run(device, detected % "IQUV")
    wanted, noise = (
        stokes(data.reference(2, 4, blocks)[0], factor, np.sign(width)),
        4 * SIGMA**2 / factor**0.5,
    )
    assert_close(got, wanted, noise)
    assert_close(data.run(device, detected % "I")[0], wanted[:, 0], noise)


def test_detection_without_dedispersion_and_of_long_samples(device, tmp_path):
    data = Recording(tmp_path, nsamp=1200000)
    for factor in 7, 600000:
        got, _, _ = data.run(device, f"v:detect{{tsamp_s = {factor / 4e6}, stokes = 'IQUV'}}")
        np.testing.assert_allclose(got, stokes(data.values, factor), rtol=2e-5, atol=1e-3)


def test_slices_see_the_data_around_them(device, tmp_path):
    data = Recording(tmp_path, nchan=2)
    stream = "v:slice{from_s = 1e-3, from_mhz = 401}:coherent{dm = 2, nchan = 2}:slice{from_s = 2e-3}"
    got, blocks, _ = data.run(device, stream + ":detect{tsamp_s = 3e-6}")
    assert (got[0] != 0).all()
    assert_close(got, stokes(data.reference(2, 2, blocks, first=2000)[0], 3)[:, 0, 2:], 2 * SIGMA**2)


@pytest.mark.parametrize("memory", ["1G", "5M"])
@pytest.mark.parametrize("zero_copy", ["false", "true"])
def test_shared_trials_in_any_memory_by_either_path(device, tmp_path, memory, zero_copy):
    data = Recording(tmp_path, nsamp=400000)
    trials = f"v:coherent{{dm = {{3, 0, 1.5}}, nchan = 8, zero_copy = {zero_copy}}}:detect{{tsamp_s = 4e-6}}"
    last = f"(function(t) t[1]:read(); t[2]:read(); return t[3] end)({trials})"
    got, blocks, _ = data.run(device, last, flags=("--memory", memory))
    assert_close(got, stokes(data.reference(1.5, 8, blocks)[0], 2)[:, 0], 2 * SIGMA**2)


def test_saved_files_hold_what_is_read(device, tmp_path):
    data = Recording(tmp_path)
    stream = "v:coherent{dm = 2, nchan = 8}:detect{tsamp_s = 8e-6, stokes = 'IQUV'}"
    stream += ":slice{from_s = 4e-3, to_mhz = 401}"
    got, _, _ = data.run(device, f"(function(s) s:save 'a.npy'; s:save 'a.fil'; return s end)({stream})")
    assert got.shape == (1375, 4, 6)
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), got)
    header, _, samples = (tmp_path / "a.fil").read_bytes().partition(b"HEADER_END")
    assert b"nifs\4\0\0\0" in header
    np.testing.assert_array_equal(np.frombuffer(samples, "<f4").reshape(got.shape), got[..., ::-1])


def test_another_reader_gets_the_same_channels_and_times(tmp_path):
    your = pytest.importorskip("your")
    data = Recording(tmp_path)
    stream = "v:coherent{dm = 2, nchan = 8}:detect{tsamp_s = 8e-6}"
    got, _, freqs = data.run("cpu", f"(function(s) s:save 'a.fil'; return s end)({stream})")
    other = your.Your(str(tmp_path / "a.fil"))
    np.testing.assert_allclose(other.chan_freqs, freqs[::-1])
    assert other.your_header.tsamp == pytest.approx(8e-6, rel=1e-12)
    assert other.your_header.tstart == 60000
    np.testing.assert_array_equal(other.get_data(0, len(got)), got[:, ::-1])
