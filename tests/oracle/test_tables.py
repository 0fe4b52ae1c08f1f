"""Saved tables, read by NumPy and by Python's own CSV reader."""

import csv
import os
import subprocess

import pytest

np = pytest.importorskip("numpy")

TABLE = """ws.table({mjd = {58682.620340193137, 1/3}, n = {1, -2^53 // 1 | 0}, ok = {true, false},
  ["naïve 'name'"] = {'脉冲, "x"', ""}}, {columns = {"mjd", "n", "ok"}})"""


def save(path):
    subprocess.run([os.environ["WHISTLER"], "-e", f"{TABLE}:save [[{path}]]"], check=True)
    return path


def test_npy_is_a_structured_array(tmp_path):
    table = np.load(save(tmp_path / "t.npy"))
    assert table.dtype.names == ("mjd", "n", "ok", "naïve 'name'")
    assert table.tolist() == [(58682.620340193137, 1, True, '脉冲, "x"'), (1 / 3, -(2**53), False, "")]
    assert table["n"].dtype == np.int64


def test_csv_keeps_every_digit(tmp_path):
    with open(save(tmp_path / "t.csv"), encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [float(row["mjd"]) for row in rows] == [58682.620340193137, 1 / 3]
    assert rows[0]["naïve 'name'"] == '脉冲, "x"'


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("name", ["naïve 'a\" \\", "脉冲"])
def test_numpy_structured_arrays_load(tmp_path, order, name):
    kinds = {
        name: "U3",
        "bytes": "S2",
        "small": "i2",
        "count": "u4",
        "single": "f4",
        "ok": "?",
        "double": "f8",
    }
    dtype = np.dtype([(key, order + kind) for key, kind in kinds.items()], align=True)
    with open(tmp_path / "t.npy", "wb") as file:
        array = np.array([("é脉", b"a", -3, 2**32 - 1, 0.5, True, 1 / 3)] * 2, dtype)
        np.lib.format.write_array(file, array, version=(3, 0) if name == "脉冲" else (1, 0))
    printed = subprocess.check_output(
        [os.environ["WHISTLER"], "-e", "ws.load 't.npy':save '-'"], cwd=tmp_path
    )
    names, *rows = csv.reader(printed.decode().splitlines())
    assert names == [key.replace(" ", "_") for key in kinds]
    assert rows == [["é脉", "a", "-3", "4294967295", "0.5", "true", repr(1 / 3)]] * 2


def test_long_integers_keep_their_digits_in_fits(tmp_path):
    astropy_table = pytest.importorskip("astropy.table")
    columns = {
        "gaia": np.ma.array([4295806720123456789, 0, 5], mask=[False, True, False]),
        "unsigned": np.array([2**53 + 1, 2**63 - 1, 0], np.uint64),
    }
    astropy_table.Table(columns).write(tmp_path / "in.fits")
    code = "t = ws.load 'in.fits' t:save 'out.fits' t:save 'out.npy'"
    run = subprocess.run([os.environ["WHISTLER"], "-e", code], cwd=tmp_path, capture_output=True, check=True)
    back = astropy_table.Table.read(tmp_path / "out.fits")
    assert {name: back[name].tolist() for name in columns} == {k: v.tolist() for k, v in columns.items()}
    assert b"column 'gaia' has NaN, so its long integers are rounded" in run.stderr
