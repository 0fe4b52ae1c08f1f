"""The benchmark's observations, and the search that each gets."""

from dataclasses import dataclass

Options = dict[str, float | bool]


@dataclass(frozen=True)
class Workload:
    about: str
    file: str  # the truth has the same name, ending in .csv
    simulate: str  # the options of tools/simulate, or of sky.lua
    search: Options
    memory: str | None = None
    compare_with: str = ""  # a workload whose time is the yardstick
    record: bool = True
    sky_s: float = 0  # the length, if sky.lua makes it


def family(n: int, about: str, preset: str, search: Options) -> dict[str, Workload]:
    """Workload Wn and its variants."""
    base = f"w{n}"

    def variant(name: str, what: str, options: str, suffix: str = ".fil") -> tuple[str, Workload]:
        simulate = f"--preset {preset} {options}"
        return name, Workload(f"W{n} {what}", name + suffix, simulate, search, compare_with=base)

    usual, bright = "--bursts 20", "--bursts 40 --snr 100"
    plain = f"--preset {preset} {usual}"
    return {
        base: Workload(about, f"{base}.fil", plain, search),
        f"{base}mem": Workload(f"W{n} with --memory 1G", f"{base}.fil", plain, search, "1G", base),
        f"{base}bare": Workload(f"W{n} with --no-record", f"{base}.fil", plain, search, None, base, False),
        **dict(
            [
                variant(f"{base}fits", "as PSRFITS", usual, ".fits"),
                variant(f"{base}fits4", "as PSRFITS of 4 polarisations", f"{usual} --npol 4", ".fits"),
                variant(f"{base}bit2", "in 2 bits", f"{usual} --nbits 2"),
                variant(f"{base}bit4", "in 4 bits", f"{usual} --nbits 4"),
                variant(f"{base}rfi", "with interference", f"{usual} --rfi"),
                variant(f"{base}weak", "with interference and bursts of S/N 12", f"{usual} --rfi --snr 12"),
                variant(f"{base}long", "ten times as long", f"{usual} --nsamples {10 << 20}"),
                variant(f"s{n}", "with 40 bursts of S/N 100", bright),
                variant(f"s{n}low", "with those narrow, at low DM", f"{bright} --dm 20 200 --width 0.05 1"),
                variant(f"n{n}", "with no bursts", ""),
            ]
        ),
        f"q{n}": Workload(
            f"W{n} with bright bursts in a quarter of the band",
            f"q{n}.fil",
            f"--preset {preset} {bright} --band-fraction 0.25",
            search,
            compare_with=base,
        ),
    }


def skies(n: int, preset: str, length_s: float, bursts: int) -> dict[str, Workload]:
    """Workload Rn, and the same bursts and noise with no interference."""
    name, options = f"r{n}", f"--preset {preset} --length-s {length_s} --bursts {bursts}"
    about = f"like W{n}, {length_s:.1f} s, with {bursts} natural bursts of S/N 12 and interference"
    search: Options = {"max_dm": 1000}
    return {
        name: Workload(about, f"{name}.fil", options, search, compare_with=f"{name}quiet", sky_s=length_s),
        f"{name}quiet": Workload(
            f"R{n} with no interference",
            f"{name}quiet.fil",
            f"{options} --no-interference",
            search,
            sky_s=length_s,
        ),
    }


WORKLOADS = {
    **skies(1, "fast", 51.539607552, 50),
    **skies(2, "parkes", 33.554432, 40),
    **family(1, "like FAST: 4096 channels, 51.5 s, 4 GiB", "fast", {"max_dm": 5000}),
    **family(2, "like Parkes: 1024 channels, 67 s, 1 GiB", "parkes", {"max_dm": 2000, "max_width_s": 0.02}),
}
