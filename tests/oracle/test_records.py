"""A run record, read by Python's JSON and checked by its xxHash against docs/record-format.md."""

import json
import os
import subprocess

import pytest

xxhash = pytest.importorskip("xxhash")


def defined_hash(data, ranges):
    chunks = [
        i for start, end in zip(ranges[::2], ranges[1::2]) for i in range(start // 4096, -(-end // 4096))
    ]
    values = {i: xxhash.xxh3_64_intdigest(data[4096 * i : 4096 * (i + 1)], seed=i) for i in chunks}
    total, moment = sum(values.values()), sum((i + 1) * value for i, value in values.items())
    return f"{total % 2**64:016x}{moment % 2**64:016x}"


@pytest.mark.parametrize("name, options", [("sky.fil", []), ("sky.fits", ["--npol", "4"])])
def test_hashes_follow_their_definition(tmp_path, name, options):
    simulate = [os.environ["WHISTLER_SIMULATE"], name, "--preset", "small", "--nsamples", "16384", *options]
    subprocess.run(simulate, cwd=tmp_path, check=True, capture_output=True)
    code = f'ws.open "{name}":slice{{from_s = 1.1, to_s = 1.9}}:save "part.fil" -- caf'.encode() + b"\xe9"
    subprocess.run([os.environ["WHISTLER"], "-e", code], cwd=tmp_path, check=True)
    record = json.loads((tmp_path / "part.run.json").read_text(encoding="utf-8"))
    (source,), (result,) = record["inputs"], record["outputs"]
    widening = 4 if options else 1  # scaled bytes are saved as floats
    assert result["bytes"] / widening <= source["hashed_bytes"] < source["bytes"] / 2
    assert source["hash"] == defined_hash((tmp_path / name).read_bytes(), source["ranges"])
    assert result["hash"] == defined_hash((tmp_path / "part.fil").read_bytes(), [0, result["bytes"]])
    assert bytes.fromhex(record["recipe"]["code"][0]["hex"]) == code
