"""Random beams of pulsars, hum, birdies and red noise. It shares no code with whistler."""

import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

NSAMP, TSAMP_S, CHANNEL_MHZ = 1 << 18, 512e-6, 8.0
FREQS_MHZ = 1500 - CHANNEL_MHZ * np.arange(32)
LENGTH_S = NSAMP * TSAMP_S
TIMES_S = np.arange(NSAMP) * TSAMP_S
DELAYS_S = (FREQS_MHZ**-2 - FREQS_MHZ[0] ** -2) / 2.41e-4  # per unit DM
SMEARS_S = 2 * CHANNEL_MHZ * FREQS_MHZ**-3 / 2.41e-4
MOST_DM = 230
PHASE_BITS = 12
HARMONICS = np.arange((1 << PHASE_BITS) // 2 + 1)

Array = NDArray[np.floating]


@dataclass
class Pulsar:
    period_s: float
    dm: float
    snr: float  # of the mean profile's matched filter, in the white and red noise, with the channels added
    duty: float  # the FWHM of its main component
    peaks: list[tuple[float, float, float]]  # phase, FWHM and height
    interpulse: float  # its height
    modulation: float  # the sigma of the log of its pulses' energies
    nulling: float  # the share of turns that are off
    drift_turns: float  # P3 of its subpulses, or 0
    scattering_s: float
    scintle_mhz: float


def between(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def draw_pulsar(rng: Generator) -> Pulsar:
    recycled = rng.random() < 0.2
    period_s = between(rng, 0.0025, 0.03) if recycled else 0.0
    while not recycled and not 0.03 < period_s < 8:
        period_s = 10 ** rng.normal(-0.25, 0.42)
    dm = between(rng, 8, min(MOST_DM, 0.3 * period_s / SMEARS_S[-1]))
    duty = float(np.clip(0.02 * period_s**-0.28 * 10 ** rng.normal(0, 0.22), 0.004, 0.25))
    peaks = [(0.3, duty, 1.0)]
    for side in rng.permutation([-1, 1])[: rng.choice(3, p=[0.5, 0.35, 0.15])]:
        phase = 0.3 + side * min(duty * rng.uniform(0.8, 3), 0.25)
        peaks.append((phase, duty * rng.uniform(0.6, 1.4), rng.uniform(0.2, 1)))
    interpulse = between(rng, 0.1, 0.8) if rng.random() < (0.35 if recycled else 0.06) else 0
    if interpulse:
        peaks.append((rng.normal(0.8, 0.03 if recycled else 0.012), duty * rng.uniform(0.7, 1.3), interpulse))
    # Bhat et al. 2004, ApJ 605, 759
    log_ms = -6.46 + 0.154 * np.log10(dm) + 1.07 * np.log10(dm) ** 2 - 3.86 * np.log10(1.376)
    scattering_s = min(1e-3 * 10 ** rng.normal(log_ms, 0.7), 0.2 * period_s)
    return Pulsar(
        period_s,
        dm,
        between(rng, 15, 200),
        duty,
        peaks,
        interpulse,
        rng.uniform(0.2, 0.9),
        rng.uniform(0.1, 0.8) if not recycled and rng.random() < 0.2 else 0,
        between(rng, 2.2, 15) if not recycled and rng.random() < 0.15 else 0,
        scattering_s,
        min(1e-6 / (2 * np.pi * scattering_s), 64),
    )


def draw_energies(rng: Generator, pulsar: Pulsar, turns: int) -> Array:
    """Nulls and bursts last for random runs of turns. A pulsar with under eight pulses is a transient."""
    energies, cycle = rng.lognormal(0, pulsar.modulation, turns), between(rng, 4, 100)
    while pulsar.nulling:
        means = np.maximum(cycle * np.array([pulsar.nulling, 1 - pulsar.nulling]), 1)
        runs = rng.geometric(1 / means, (turns + 1, 2)).ravel()
        on = np.searchsorted(np.cumsum(runs), np.arange(turns) + rng.integers(runs[:2].sum()), "right") % 2
        if on.sum() >= max(8, turns / 10):
            return np.where(on, energies, 0)
    return energies


def draw_gains(rng: Generator, pulsar: Pulsar) -> Array:
    """A power law, times scintles that average out where a channel holds many."""
    count = max(0.2 * CHANNEL_MHZ / pulsar.scintle_mhz, 0) + 1
    edges = (FREQS_MHZ / max(pulsar.scintle_mhz, CHANNEL_MHZ) + rng.random()).astype(int)
    scintles = rng.gamma(count, 1 / count, len(FREQS_MHZ) + 1)[edges - edges.min()]
    return np.asarray((FREQS_MHZ / FREQS_MHZ.mean()) ** rng.normal(-1.6, 0.6) * scintles)


def add_pulsar(data: Array, rng: Generator, pulsar: Pulsar, knee_hz: float) -> None:
    period_s, k = pulsar.period_s, HARMONICS
    shape = sum(
        height * width * np.exp(-2j * np.pi * k * phase - 2 * (np.pi * k * width / 2.355) ** 2)
        for phase, width, height in pulsar.peaks
    )
    scattering = pulsar.scattering_s / period_s * (FREQS_MHZ[:, None] / FREQS_MHZ.mean()) ** -4
    blur = np.sinc(k * pulsar.dm * SMEARS_S[:, None] / period_s) * np.sinc(k * TSAMP_S / period_s)
    spectra = shape * blur / (1 + 2j * np.pi * k * scattering) * draw_gains(rng, pulsar)[:, None]
    starts = (DELAYS_S[-1] - DELAYS_S) * pulsar.dm / period_s + rng.random()
    turns = int(starts[0] + LENGTH_S / period_s) + 3
    energies = draw_energies(rng, pulsar, turns)
    shifts = rng.normal(0, 0.15 * pulsar.duty, turns)
    if pulsar.drift_turns:
        cycles = np.cumsum(rng.normal(1, 0.1, turns)) / pulsar.drift_turns
        shifts += pulsar.duty * (cycles % 1 - 0.5)
    seen = slice(int(starts.mean() + 0.7), int(starts.mean() + 0.7 + LENGTH_S / period_s))
    places = np.bincount((shifts[seen] % 1 * 2**PHASE_BITS).astype(int), energies[seen], 1 << PHASE_BITS)
    mean = spectra.sum(0) * np.fft.rfft(places) / len(energies[seen]) / 2**PHASE_BITS
    power = 2 * np.sum(abs(mean[1:]) ** 2 / (1 + (knee_hz * period_s / k[1:]) ** 2))
    profiles = (np.fft.irfft(spectra) * pulsar.snr / np.sqrt(power * NSAMP / len(data))).astype("f4")
    phases = (TIMES_S / period_s * 2**PHASE_BITS).astype("i4")
    turn_shifts, strengths = (shifts * 2**PHASE_BITS).astype("i4"), energies.astype("f4")
    for channel, profile, start in zip(data, profiles, starts, strict=True):
        phase = phases + np.int32(start * 2**PHASE_BITS)
        turn = phase >> PHASE_BITS
        channel += profile.take((phase - turn_shifts.take(turn)) & (2**PHASE_BITS - 1)) * strengths.take(turn)


def tone(turns: Array, snr: float) -> Array:
    return np.asarray(snr * np.sqrt(2 / NSAMP) * np.cos((2 * np.pi * (turns % 1)).astype("f4")))


def add_interference(data: Array, rng: Generator, knee_hz: float) -> None:
    """Red noise and wandering hum in every channel, and up to five birdies: broadband, or in one to three."""
    freqs_hz = np.maximum(np.fft.rfftfreq(NSAMP, TSAMP_S), 1 / LENGTH_S)
    common = np.fft.irfft(np.fft.rfft(rng.standard_normal(NSAMP)) * knee_hz / freqs_hz)
    wander = sum(np.sin(2 * np.pi * (TIMES_S / between(rng, 40, 400) + rng.random())) for _ in range(3))
    mains = np.cumsum(rng.choice([50, 60]) + between(rng, 0.002, 0.02) * wander) * TSAMP_S
    hum_snr = between(rng, 10, 150)
    for harmonic in range(1, 8):
        common += tone(harmonic * mains + rng.random(), hum_snr * rng.uniform(0.3, 1) / harmonic)
    for _ in range(rng.integers(1, 6)):
        turns = between(rng, 1, 900) * TIMES_S + rng.random()
        if rng.random() < 0.3:
            common += tone(turns, between(rng, 8, 60))
        else:
            first, count = rng.integers(len(data) - 2), rng.integers(1, 4)
            data[first : first + count] += tone(turns, between(rng, 8, 60) * np.sqrt(len(data)) / count)
    data += (common / np.sqrt(len(data))).astype("f4")


def write(path: Path, data: Array) -> None:
    def word(text: str) -> bytes:
        return struct.pack("<i", len(text)) + text.encode()

    whole = {"data_type": 1, "nchans": len(data), "nifs": 1, "nbits": 8}
    real = {"tstart": 60000.5, "tsamp": TSAMP_S, "fch1": FREQS_MHZ[0], "foff": -CHANNEL_MHZ}
    fields = [word(name) + struct.pack("<i", value) for name, value in whole.items()]
    fields += [word(name) + struct.pack("<d", value) for name, value in real.items()]
    samples = np.clip(data * 10 + 80.5, 0, 255).astype("u1").T.tobytes()
    path.write_bytes(word("HEADER_START") + b"".join(fields) + word("HEADER_END") + samples)


def make(path: Path, seed: int) -> list[Pulsar]:
    rng = np.random.default_rng(seed)
    pulsars = [draw_pulsar(rng) for _ in range(rng.integers(1, 6))]
    data, knee_hz = rng.standard_normal((len(FREQS_MHZ), NSAMP), np.float32), between(rng, 0.1, 2)
    for pulsar in pulsars:
        add_pulsar(data, rng, pulsar, knee_hz)
    add_interference(data, rng, knee_hz)
    write(path, data)
    return pulsars
