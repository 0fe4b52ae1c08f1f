"""A review's pages in Chromium, from files, as an astronomer uses them."""

import csv
import io
import os
import random
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

webdriver = pytest.importorskip("selenium.webdriver")
Keys = webdriver.Keys

CHROMIUM, DRIVER = shutil.which("chromium"), shutil.which("chromedriver")
pytestmark = pytest.mark.skipif(
    not (CHROMIUM and DRIVER), reason="chromium and chromedriver are not installed"
)

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "2000"))
CSV_SCRIPT = (Path(__file__).parents[2] / "lua/ws/review/browser/csv.js").read_text().replace("export ", "")
PIECES = [*",;\t|\"\"'' \r\n=+-@#.1aé脉−\\", "\r\n", '""', "\u2028", "\U0001d11e", "burst"]
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
NIGHT = """
local function pulse(time_s, dm, snr) return { time_s = time_s, dm = dm, snr = snr, width_s = 0.004 } end
for beam, pulses in ipairs {
  { pulse(1, 200, 40), pulse(2, 0, 40) },
  { pulse(1, 200, 15), pulse(0.5, 50, 20) },
  { pulse(1.5, 100, 30), pulse(2.5, 250, 12) },
} do
  sky = ws.simulate { length_s = 3, nchan = 32, tsamp_s = 1e-3, seed = beam, beam = beam, pulses = pulses }
  sky:save("b" .. beam .. ".fil")
end
"""


def whistler(folder: Path, *words: str) -> str:
    command = [os.environ["WHISTLER"], "--device", "cpu", "--workers", "1", *words]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def read_csv(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_csv(path: Path, rows: list[dict]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


class Page:
    def __init__(self, driver, downloads: Path):
        self.driver, self.downloads, self.script = driver, downloads, driver.execute_script

    def open(self, path: Path) -> None:
        self.driver.get(path.as_uri())
        until(lambda: self.find("#count").get_property("textContent"))

    def reload(self) -> None:
        self.driver.refresh()
        until(lambda: self.find("#count").get_property("textContent"))

    def find(self, selector: str):
        return self.driver.find_element("css selector", selector)

    def press(self, *keys: str) -> None:
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def column(self, name: str) -> list[str]:
        """What the lines in view show under a heading."""
        return self.script(
            """const headings = [...document.querySelectorAll("th")];
            const at = headings.findIndex((th) => th.textContent === arguments[0]);
            return [...document.querySelectorAll(".line")].map((line) => line.cells[at].textContent)""",
            name,
        )

    def filter(self, name: str, text: str) -> None:
        self.find(f"input[name={name}]").send_keys(
            Keys.CONTROL, "a", Keys.NULL, Keys.DELETE, text, Keys.ENTER
        )

    def sort(self, name: str) -> None:
        self.driver.find_element("xpath", f"//th/button[.='{name}']").click()

    def choose(self, selector: str, text: str) -> None:
        self.find(selector).find_element("xpath", f"option[.='{text}']").click()

    def pictures(self) -> int:
        """How many figures are shown, once all have loaded."""
        loaded = "return [...document.querySelectorAll('#figures img')].map((i) => i.naturalWidth)"
        until(lambda: all(self.script(loaded)))
        return len(self.script(loaded))

    def export(self, path: Path) -> list[dict[str, str]]:
        self.press("e")
        saved = self.downloads / "verdicts.csv"
        until(lambda: saved.exists() and saved.stat().st_size)
        shutil.move(saved, path)
        return read_csv(path)

    def load(self, path: Path) -> str:
        self.find("#file").send_keys(str(path))
        return until(lambda: path.name in (text := self.find("#message").text) and text)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    os.environ.update(SE_OFFLINE="true", SE_AVOID_STATS="true")
    downloads, options = tmp_path_factory.mktemp("downloads"), webdriver.ChromeOptions()
    options.binary_location = CHROMIUM
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    for flag in [
        "--headless",
        "--disable-gpu",
        "--disable-dev-shm-usage",
        "--window-size=1400,900",
        *as_root,
        *OFFLINE,
    ]:
        options.add_argument(flag)
    options.add_experimental_option(
        "prefs",
        {
            "download.default_directory": str(downloads),
            "profile.default_content_setting_values.automatic_downloads": 1,
        },
    )
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # The path of Chromium's socket must be short, and a test's own folder is deep.
    service = webdriver.ChromeService(DRIVER, env={**os.environ, "TMPDIR": "/tmp"})
    with webdriver.Chrome(options, service) as driver:
        yield Page(driver, downloads)


@pytest.fixture
def page(browser):
    yield browser
    assert browser.driver.get_log("browser") == []


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    folder = tmp_path_factory.mktemp("night")
    whistler(folder, "--no-record", "-e", NIGHT)
    whistler(folder, "batch", "*.fil", "--max-dm", "300", "--out", "first", "--report")
    return folder


def test_verdicts_survive_a_reload_and_join_onto_a_rerun(page, night):
    whistler(night, "review", "first/candidates.csv", "--out", "pages")
    page.open(night / "pages/index.html")
    assert [round(float(dm), -1) for dm in page.column("dm")] == [200, 100, 50, 250]
    assert page.pictures() == 2
    assert "beam 2" in page.find("#others").text
    page.press(Keys.RIGHT)
    assert "beam 2" in page.find("h3").text

    page.press("b", "n", "z", "p", "i", "c", "in a bright bin", Keys.ENTER)
    assert page.column("verdict") == ["burst", "pulsar", "interference", ""]
    page.reload()
    assert page.column("verdict") == ["burst", "pulsar", "interference", ""]
    assert page.find("#count").text.startswith("4 of 4, 1 to judge")
    assert page.find("#note").get_property("value") == "in a bright bin"
    page.press("n", "g")
    assert page.pictures() == 4
    page.press("g")
    page.choose("#shown", "rejected")
    assert page.find(".doubt").text.startswith("Rejected, not dispersed")
    assert page.pictures() == 1

    verdicts = {row["id"]: row["verdict"] for row in page.export(night / "verdicts.csv")}
    truth = {200: "burst", 100: "pulsar", 50: "interference", 250: "noise"}
    first = read_csv(night / "first/candidates.csv")
    assert verdicts == {row["id"]: truth[round(float(row["dm"]), -1)] for row in first}

    whistler(night, "batch", "*.fil", "--max-dm", "400", "--loss", "0.05", "--out", "second")
    whistler(night, "-e", 'ws.load "second/candidates.csv":with_verdicts "verdicts.csv":save "judged.csv"')
    judged = read_csv(night / "judged.csv")
    assert [row["verdict"] for row in judged] == [truth[round(float(row["dm"]), -1)] for row in first]
    whistler(
        night,
        "review",
        "second/candidates.csv",
        "--verdicts",
        "verdicts.csv",
        "--figures",
        "0",
        "--out",
        "again",
    )
    page.open(night / "again/index.html")
    assert page.column("verdict") == list(truth.values())
    page.press("u")
    page.reload()
    assert page.column("verdict")[0] == ""
    assert "5 loaded" in page.load(night / "verdicts.csv")
    assert page.column("verdict") == list(truth.values())
    whistler(night, "review", "second/candidates.csv", "--figures", "0", "--out", "pages")
    page.open(night / "pages/index.html")
    assert page.column("verdict") == list(truth.values())


def test_the_latest_verdict_follows_its_row_through_reruns(page, tmp_path):
    def rerun(time_s: float, trial_dm: int) -> list[str]:
        burst = {"time_s": time_s, "period_s": "", "dm": 100, "width_s": 0.1}
        rows = [
            {**burst, "id": "wabc123_t5.04_dm100", "time_s": 5.04},
            {**burst, "id": f"wabc123_t{time_s:.2f}_dm100"},
            {"id": f"wabc123_f0.32_dm{trial_dm}", "period_s": 3.11, "dm": 401},
        ]
        write_csv(tmp_path / "t.csv", rows)
        whistler(tmp_path, "review", "t.csv", "--out", "pages")
        page.open(tmp_path / "pages/index.html")
        return page.column("verdict")

    rerun(5.0049, 416)
    page.press("j", "n", "p")
    assert rerun(5.0051, 401) == ["", "noise", "pulsar"]
    page.press("j", "b")
    assert rerun(5.0049, 416) == ["", "burst", "pulsar"]


def crowded_row(rng: random.Random) -> dict:
    """Of few enough places that rows compete for verdicts, and tie."""
    at, dm = round(rng.uniform(0, 3), rng.choice([2, 3, 15])), rng.uniform(0, 60)
    row = {"time_s": at, "period_s": "", "dm": dm, "dm_error": rng.choice([0, 0.5, 5, ""])}
    row |= {"width_s": rng.choice([0.001, 0.02, 0.3, 5, ""]), "period_error_s": rng.choice([1e-6, 1e-3, 1])}
    place = f"t{at:.{rng.choice([2, 2, 3])}f}_dm{round(dm, -1):.0f}"
    if rng.random() < 0.3:
        place, row["period_s"] = f"f{at + 1:.2f}_dm{dm:.0f}", 1 / (at + 1)
    if rng.random() < 0.1:
        row["time_s"] += 1  # edited
    return {"id": f"wabc12{rng.randrange(2)}_{place}{rng.choice(['', '', '_2', '_b1', '_2_b1'])}", **row}


def test_a_page_matches_verdicts_as_a_join_does(page, tmp_path):
    rng = random.Random(3)
    rows, earlier = ([crowded_row(rng) for _ in range(1500)] for _ in range(2))
    given = [{"id": row["id"], "verdict": "noise", "note": f"of {row['id']}"} for row in earlier]
    write_csv(tmp_path / "t.csv", rows)
    write_csv(tmp_path / "v.csv", [row if rng.random() < 0.9 else {"id": row["id"]} for row in given[::-1]])
    whistler(tmp_path, "-e", 'ws.load "t.csv":with_verdicts "v.csv":save "joined.csv"')
    joined = {row["id"]: row["note"] for row in read_csv(tmp_path / "joined.csv") if row["note"]}
    assert sum(note != f"of {id}" for id, note in joined.items()) > 500

    whistler(tmp_path, "review", "t.csv", "--figures", "0", "--out", "pages")
    page.open(tmp_path / "pages/index.html")
    page.load(tmp_path / "v.csv")
    assert {row["id"]: row["note"] for row in page.export(tmp_path / "out.csv")} == joined


def test_a_report_is_one_file_that_is_judged_alike(page, night, tmp_path):
    page.open(shutil.copy(night / "first/report.html", tmp_path / "alone.html"))
    page.press("n")  # the list is out of view
    page.script("document.querySelector('#viewer').scrollIntoView()")
    assert page.pictures() == 2
    page.press("j", "b")
    assert page.column("verdict") == ["", "burst", "", ""]


def test_text_stays_text(page, tmp_path):
    texts = ["</script><b>x", "<!--<script>", "=1+1", '@a,"b";=c', "007", "é\\u0041 '", "__proto__"]
    rows = [{"id": text, "time_s": i, "dm": 9, "<b>": text} for i, text in enumerate(texts)]
    write_csv(tmp_path / "<b>.csv", rows)
    whistler(tmp_path, "review", "<b>.csv", "--out", "a #?%")
    page.open(tmp_path / "a #?%/index.html")
    assert page.column("id") == page.column("<b>") == texts
    assert page.script("return document.querySelector('b')") is None
    page.press("c", "-2, or so", Keys.ENTER, *"b" * len(texts))
    exported = page.export(tmp_path / "out.csv")
    assert [row["id"] for row in exported] == [*texts[:2], "'=1+1", "'@a,\"b\";'=c", *texts[4:]]
    assert exported[0]["note"] == "'-2, or so"
    join = 't = ws.load "<b>.csv":join(ws.load "out.csv", {on = "id"}) print(#t, t.note[1])'
    assert whistler(tmp_path, "-e", join).split(None, 1) == [str(len(texts)), "-2, or so\n"]

    whistler(tmp_path, "review", "<b>.csv", "--out", "other")
    page.open(tmp_path / "other/index.html")
    assert set(page.column("verdict")) == {""}
    assert f"{len(texts)} loaded" in page.load(tmp_path / "out.csv")
    (tmp_path / "excel.csv").write_text("\ufeffID;Verdict\r\n007;Noise\r\nelse;noise\r\n", encoding="utf-8")
    assert "1 loaded; 1 of no candidate" in page.load(tmp_path / "excel.csv")
    for encoding in "utf-16", "cp1252":
        (tmp_path / f"{encoding}.txt").write_text(
            "Monday\nid\tverdict\tnote\n007\tnoise\t5 µs\n", encoding=encoding
        )
        assert "1 loaded." in page.load(tmp_path / f"{encoding}.txt")
        assert page.column("note")[4] == "5 µs"
    (tmp_path / "open.csv").write_text('id,verdict,note\n007,burst,"so\nb,burst\n')
    assert "a quote is never closed, at about row 1; nothing was loaded" in page.load(tmp_path / "open.csv")
    (tmp_path / "wrong.csv").write_text("id,verdict\n007,burst\nb,maybe\n")
    assert "row 2 has the verdict 'maybe'" in page.load(tmp_path / "wrong.csv")
    assert page.column("verdict") == ["burst"] * 4 + ["noise"] + ["burst"] * 2


def test_ten_thousand_are_filtered_sorted_and_marked(page, tmp_path):
    rows = [
        {"id": f"c{i}", "time_s": i, "dm": i * 37 % 1000, "snr": i * 7919 % 10007 / 10, "kind": "ab"[i % 2]}
        for i in range(10000)
    ]
    write_csv(tmp_path / "many.csv", rows)
    whistler(tmp_path, "review", "many.csv", "--out", "many")
    page.open(tmp_path / "many/index.html")
    assert len(page.column("id")) < 50
    page.press(Keys.END)
    until(lambda: page.column("id")[-1] == "c9999")
    for name, text, test in [
        ("snr", ">990", lambda snr: snr > 990),
        ("snr", "<=3", lambda snr: snr <= 3),
        ("snr", "12", lambda snr: 11.5 <= snr <= 12.5),
        ("dm", "!5..900", lambda dm: not 5 <= dm <= 900),
        ("kind", "B", lambda kind: kind == "b"),
    ]:
        page.filter(name, text)
        assert page.find("#count").text.startswith(f"1 of {sum(test(row[name]) for row in rows)},")
        page.filter(name, "")

    page.filter("kind", "a")
    page.filter("dm", "100-200")
    kept = sorted(
        (row for row in rows if row["kind"] == "a" and 100 <= row["dm"] <= 200), key=lambda row: row["snr"]
    )
    for order in kept[::-1], kept:
        page.sort("snr")
        assert page.column("id")[:10] == [row["id"] for row in order[:10]]
    page.script("document.querySelector('#rest').focus()")
    page.press("b")
    page.choose("#rest", "noise")
    page.reload()
    wanted = {row["id"]: "noise" for row in kept} | {kept[0]["id"]: "burst"}
    assert {row["id"]: row["verdict"] for row in page.export(tmp_path / "out.csv")} == wanted


def scrap(rng: random.Random) -> str:
    return "".join(rng.choices(PIECES, k=rng.randrange(6)))


def damaged_export(rng: random.Random) -> tuple[str, list[list[str]] | None]:
    """A saved file with damage below its names, and what Python reads there; None for an open quote."""
    names = ["id", "Verdict", "note", *rng.sample(["", "dm, pc", "a;b", "c\td", 'e"|'], rng.randrange(3))]
    rng.shuffle(names)
    separator, ending = rng.choice(",;\t|"), rng.choice(["\n", "\r\n", "\r"])
    quoting, file = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), io.StringIO()
    writer = csv.writer(file, delimiter=separator, lineterminator=ending, quoting=quoting)
    writer.writerow(names)
    head = file.getvalue()
    writer.writerows([scrap(rng) for _ in names] for _ in range(rng.randrange(5)))
    body = file.getvalue().removeprefix(head)
    for _ in range(rng.randrange(4)):
        at = rng.randrange(len(body) + 1)
        body = body[:at] + scrap(rng) + body[at + rng.choice([0, 1, 2, 99]) :]
    *lines, last = csv.reader(
        io.StringIO(body + "\nend", newline=""), delimiter=separator, skipinitialspace=True
    )
    places = [names.index(name) for name in ("id", "Verdict", "note")]
    rows = [[(line + [""] * len(names))[place] for place in places] for line in lines]
    title = rng.choice(["", "", f"sep={separator}{ending}", f"Monday, beams 1; 2{ending}{ending}"])
    return title + head + body, rows if last == ["end"] else None


def test_damaged_csv_is_read_as_python_reads_it(page):
    def plain(rows):
        """Python does not say which cells keep their blanks by quotes, and leaves apostrophes in."""
        rows = [[re.sub(r"^[\s']+|'|[\s']+$", "", cell) for cell in row] for row in rows]
        return [row for row in rows if any(row)]

    read = """return arguments[0].map((text) => {
      try { return readColumns(text, ["id", "verdict"], ["note"]) }
      catch (fault) { return fault.message } })"""
    rng = random.Random(1)
    for _ in range(0, ROUNDS, 1000):
        cases = [damaged_export(rng) for _ in range(1000)]
        for (text, wanted), rows in zip(
            cases, page.script(CSV_SCRIPT + read, [c[0] for c in cases]), strict=True
        ):
            if wanted is None:
                assert "a quote is never closed" in rows, text
            else:
                assert plain(rows) == plain(wanted), text


def test_any_note_comes_back_from_an_export(page, tmp_path):
    rng = random.Random(2)
    rows = [[f"c{i}", scrap(rng) + scrap(rng)] for i in range(ROUNDS)] + [["long", '"' * 10**5]]
    both = """const text = "id,note\\n" + arguments[0].map((row) => row.map(quoted)).join("\\n");
      return [text, readColumns(text, ["id", "note"], [])]"""
    text, read = page.script(CSV_SCRIPT + both, rows)
    assert read == rows
    (tmp_path / "out.csv").write_bytes(text.encode())
    in_hex = """for _, note in ipairs(ws.load "out.csv".note) do
      print((note:gsub(".", function(c) return ("%02x"):format(c:byte()) end))) end"""
    notes = whistler(tmp_path, "-e", in_hex)
    assert [bytes.fromhex(line).decode() for line in notes.splitlines()] == [note for _, note in rows]
