"""The benchmark's observations, and the search that each gets."""

from dataclasses import dataclass

Options = dict[str, float | bool]


@dataclass(frozen=True)
class Workload:
    about: str
    file: str  # the truth has the same name, ending in .csv
    simulate: str  # tools/simulate's options
    search: Options
    memory: str | None = None
    compare_with: str = ""  # a workload whose time is the yardstick
    record: bool = True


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
            f"W{n} with bright bursts in a quarter of the band, and --subbands",
            f"q{n}.fil",
            f"--preset {preset} {bright} --band-fraction 0.25",
            {**search, "subbands": True},
            compare_with=base,
        ),
    }


WORKLOADS = {
    **family(1, "like FAST: 4096 channels, 51.5 s, 4 GiB", "fast", {"max_dm": 5000}),
    **family(2, "like Parkes: 1024 channels, 67 s, 1 GiB", "parkes", {"max_dm": 2000, "max_width_s": 0.02}),
}
