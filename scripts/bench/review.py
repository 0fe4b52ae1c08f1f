"""Times `whistler review` on many candidates, and with --browser and Selenium its page in Chromium."""

import argparse
import csv
import importlib
import os
import random
import resource
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

# Each action is timed until the frame that shows its result.
TIMED = """const [code, done] = arguments, start = performance.now();
const key = (key) => dispatchEvent(new KeyboardEvent("keydown", { key }));
const set = (selector, value, kind) => Object.assign(document.querySelector(selector), { value })
  .dispatchEvent(new Event(kind));
new Function("key", "set", code)(key, set);
Promise.allSettled([...document.querySelectorAll("#figures img")].map((image) => image.decode()))
  .then(() => requestAnimationFrame(() => setTimeout(() => done(performance.now() - start))));"""
ACTIONS = {
    "mark one, and show the next": "key('n')",
    "sort by a number": "document.querySelectorAll('th button')[2].click()",
    "sort by text": "[...document.querySelectorAll('th button')].find((b) => b.textContent === 'id').click()",
    "filter": "set('input[name=dm]', '>' + Math.random(), 'input')",
    "mark all, and undo it": "set('#rest', 'noise', 'change'); key('z')",
}


def make_night(args: argparse.Namespace, folder: Path) -> None:
    """Beams of noise, and rows at random places in them."""
    rng, rows = random.Random(1), []
    for beam in range(args.beams):
        sky = f"preset = '{args.preset}', length_s = {args.length_s}, seed = {beam}, beam = {beam}"
        code = f"ws.simulate{{{sky}}}:save 'beam{beam}.fil'"
        subprocess.run([args.whistler, "--quiet", "--no-record", "-e", code], cwd=folder, check=True)
    for number in range(args.count):
        beam, time_s = rng.randrange(args.beams), rng.uniform(0, args.length_s)
        row = {
            "id": f"c{number}",
            "time_s": time_s,
            "dm": rng.uniform(10, 1000),
            "snr": 7 / rng.random() ** 0.5,
        }
        row |= {"width_s": 10 ** rng.uniform(-3.5, -2), "freq_lo_mhz": 1200, "freq_hi_mhz": 1500}
        row |= {"ref_freq_mhz": 1500, "mjd": 60000 + time_s / 86400, "beam": beam, "file": f"beam{beam}.fil"}
        rows.append(row | {f"evidence_{i}": rng.random() for i in range(20)})
    with (folder / "night.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def time_making(args: argparse.Namespace, folder: Path, *words: str) -> None:
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    command = [args.whistler, "review", "night.csv", "--quiet", "--out", "pages", *words]
    subprocess.run(command, cwd=folder, check=True)
    seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    megabytes = sum(path.stat().st_size for path in (folder / "pages").rglob("*.*")) / 1e6
    print(f"review {' '.join(words)}: {seconds:.1f} s, {cpu_s:.1f} s of CPU, {megabytes:.0f} MB", flush=True)


def time_browser(page: Path) -> None:
    os.environ.update(SE_OFFLINE="true", SE_AVOID_STATS="true")
    webdriver = importlib.import_module("selenium.webdriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = (
        "headless disable-dev-shm-usage window-size=1440,900 disable-background-networking no-proxy-server"
    )
    for flag in [
        *flags.split(),
        "host-resolver-rules=MAP * ~NOTFOUND",
        *["no-sandbox"] * (os.geteuid() == 0),
    ]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        driver.execute_cdp_cmd("Performance.enable", {"timeDomain": "threadTicks"})

        def clocks() -> tuple[float, float]:
            metrics = driver.execute_cdp_cmd("Performance.getMetrics", {})["metrics"]
            return time.perf_counter(), next(one["value"] for one in metrics if one["name"] == "ThreadTime")

        for name, code in {"open": "", **ACTIONS}.items():
            wall_ms, cpu_ms = [], []
            for _ in range(9):
                before = clocks()
                if not code:
                    driver.get(page.as_uri())
                    while not driver.find_element("id", "count").get_property("textContent"):
                        pass
                took_ms = driver.execute_async_script(TIMED, code)
                after = clocks()
                wall_ms.append(took_ms if code else 1e3 * (after[0] - before[0]))
                cpu_ms.append(1e3 * (after[1] - before[1]))
            wall, cpu = statistics.median(wall_ms), statistics.median(cpu_ms)
            print(f"{name}: {wall:.0f} ms" + (f", {cpu:.0f} ms of the page's thread" if code else ""))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--whistler", default="build/bin/whistler", type=os.path.abspath)
    parser.add_argument("--count", type=int, default=10000, help="candidates")
    parser.add_argument("--beams", type=int, default=4)
    parser.add_argument("--preset", default="parkes", help="of ws.simulate")
    parser.add_argument("--length-s", type=float, default=60, help="of each beam")
    parser.add_argument("--figures", type=int, default=10000)
    parser.add_argument("--browser", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        make_night(args, folder)
        time_making(args, folder, "--figures", "0")
        time_making(args, folder, "--figures", str(args.figures))
        if args.browser:
            time_browser(folder / "pages/index.html")


if __name__ == "__main__":
    main()
