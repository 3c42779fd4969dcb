"""What goes in comes out, in every format; and what cannot go in says why."""

import csv
import io
import json
import math
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.daemon import COILS, COUNTS, FLOAT, frames, with_nanoseconds

INTEGERS = {f"{sign}int{bits}": np.iinfo(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)}
FIELDS = {name: {"type": name} for name in [*INTEGERS, "float32", "float64", "bool", "string"]} | {
    "grid": {"type": "float32", "shape": [2, 3], "unit": "Wb/rad"},
    "profile": {"type": "int64", "shape": [-1]},
    "points": {"type": "uint8", "shape": [-1, 2]},
    "flags": {"type": "bool", "shape": [3]},
}
ROWS = [
    {name: int(limits.max) for name, limits in INTEGERS.items()}
    | {"float32": 2.0**127, "float64": 5e-324, "bool": True, "string": 'é, "x"\n'}
    | {"grid": [[1, 2, 3], [4, 5, 6.5]], "profile": [2**53 + 1], "points": [[1, 2], [3, 4]], "flags": [True] * 3},
    {name: int(limits.min) for name, limits in INTEGERS.items()},
    dict.fromkeys(INTEGERS, 0) | {"float64": 0.0, "bool": False, "string": "", "profile": [], "points": []},
    {"bool": True, "flags": [False, True, False], "grid": [[0] * 3] * 2},
]
NINE_DIGITS = 1_700_000_000_123_456_789


def each_table(daemon, name):
    """The topic as read from Kafka, and then in every way from Parquet."""
    daemon.published()
    yield daemon.read(name)
    daemon.flush()
    yield daemon.read(name)
    yield daemon.sql(name, "from samples order by time")
    yield with_nanoseconds(pq.read_table(daemon.files(name)[0]))
    yield with_nanoseconds(pq.read_table(io.BytesIO(daemon.cli("read", daemon.topic(name), "--format", "parquet"))))


def test_every_type_and_its_absence_in_every_format(start):
    daemon = start({"all": {"class": "measurement", "key": "id", "fields": FIELDS}})
    daemon.post("all", [row | {"id": "a", "time": NINE_DIGITS + n} for n, row in enumerate(ROWS)])
    expected = [dict.fromkeys(FIELDS) | row for row in ROWS]
    for table in each_table(daemon, "all"):
        assert table.select(list(FIELDS)).to_pylist() == expected
        assert table["time"].to_pylist() == [NINE_DIGITS + n for n in range(len(ROWS))]
        assert [str(table[name].type) for name in INTEGERS] == list(INTEGERS)
    (record,) = daemon.records("all")
    record.table().validate(full=True)
    assert record.table().select(list(FIELDS)).to_pylist() == expected
    assert pq.read_metadata(daemon.files("all")[0]).metadata[b"unit.grid"] == b"Wb/rad"

    lines = daemon.cli("read", daemon.topic("all"), "--format", "jsonl")
    first, *others = [json.loads(line) for line in lines.splitlines()]
    assert first["time"] == "2023-11-14T22:13:20.123456789Z"
    first["float32"] = float(np.float32(first["float32"]))
    assert [{name: row[name] for name in FIELDS} for row in [first, *others]] == expected

    text = daemon.cli("read", daemon.topic("all")).decode()
    cells = list(csv.DictReader(io.StringIO(text)))
    assert (cells[0]["uint64"], cells[0]["string"]) == (str(2**64 - 1), ROWS[0]["string"])
    assert json.loads(cells[0]["grid"]) == ROWS[0]["grid"]
    assert ',0,,0.0,false,"",,[],[],\n' in text, "zero, absent, false and empty text must all differ"

    daemon.post("all", lines.replace(b'"id":"a"', b'"id":"b"'))
    assert daemon.read("all", "--key", "b").select(list(FIELDS)).to_pylist() == expected


def test_special_floats_survive_and_filters_agree_with_a_scan(start):
    daemon = start({"coils": COILS})
    sent = ["NaN", "Infinity", "-Infinity", -0.0, 1.0]
    daemon.post("coils", [{"coil_id": "PF1", "time": n, "value": value} for n, value in enumerate(sent)])
    bits = struct.pack("5d", math.nan, math.inf, -math.inf, -0.0, 1.0)
    for table in each_table(daemon, "coils"):
        assert table["value"].to_numpy().tobytes() == bits
    lines = daemon.cli("read", daemon.topic("coils"), "--format", "jsonl").splitlines()
    assert [repr(json.loads(line)["value"]) for line in lines] == [repr(value) for value in sent]

    daemon.post("coils", [{"coil_id": "PF1", "time": 10 + n, "value": v} for n, v in enumerate([1, "NaN", 2])])
    daemon.flush()
    filtered = daemon.sql("coils", "select count(*) as n from samples where value > 100")["n"][0]
    scanned = daemon.sql("coils", "select count_if(value > 100)::bigint as n from samples")["n"][0]
    assert filtered.as_py() == scanned.as_py() == 3


def test_a_flux_map_nested_or_flat(start):
    psi = np.random.default_rng(1).normal(size=(65, 65)).astype(np.float32)
    daemon = start(
        {"map": {"class": "measurement", "key": "id", "fields": {"psi": {"type": "float32", "shape": [65, 65]}}}}
    )
    daemon.post(
        "map", [{"id": "a", "time": n, "psi": psi.tolist() if n % 2 else psi.ravel().tolist()} for n in range(40)]
    )
    for wrong in (psi[:64].tolist(), psi.reshape(13, 325).tolist(), 1.0, [[None] * 65] * 65):
        assert daemon.post("map", {"id": "a", "psi": wrong}, expect=400).json()["refusals"][0]["reason"] == "wrong_type"
    for table in each_table(daemon, "map"):
        assert np.array(table["psi"].to_pylist(), np.float32).tobytes() == psi.tobytes() * 40


def test_counts_can_be_sent_with_their_scale(start):
    daemon = start({"counts": COUNTS})
    daemon.post("counts", {"time": 1, "coil_id": "M01", "counts": 4, "slope": 0.5, "intercept": 1, "unit": "T/s"})
    daemon.write("counts,coil_id=M01 counts=4i,slope=2 2", "counts,coil_id=M01 counts=4i 3")
    assert daemon.read("counts").select(["value", "unit"]).to_pydict() == {
        "value": [3, 8, 4],
        "unit": ["T/s", "V", "V"],
    }


def test_counts_without_a_scale_have_that_of_their_channel(start):
    daemon = start({"counts": COUNTS}, {"adc": frames({"key": "M01", "slope": 0.25, "unit": "T/s"})})
    daemon.post("counts", {"coil_id": "M01", "counts": 100})
    assert daemon.read("counts").select(["value", "unit"]).to_pylist() == [{"value": 25, "unit": "T/s"}]


def test_a_clock_decades_off_keeps_its_times_and_harms_nothing(apache, start):
    daemon = start({"coils": COILS}, broker=apache)
    times = [-(2**63), -1, 86400 * 10**9, NINE_DIGITS, 4 * 10**18, 2**63 - 1]
    daemon.write(*(f"coils,coil_id=PF1 value={n} {at}" for n, at in enumerate(times)))
    assert (
        "1678 to 2261"
        in daemon.post("coils", {"coil_id": "a", "time": "2400-01-01T00:00:00Z", "value": 1}, expect=400).text
    )
    daemon.flush()
    assert daemon.values("coils", column="time") == times
    assert pq.read_table(daemon.files("coils")[0])["time"].cast(pa.int64()).to_pylist() == times
    assert daemon.records("coils")[0].times().tolist() == times


@pytest.mark.parametrize("key", ["../../escape", "a/b c", "..", "=cmd|' /C calc'!A0", "-1", "ü\"'%2F\\", "007"])
def test_a_key_stays_text_everywhere(start, key):
    daemon = start({"coils": COILS, "plug": {"class": "state", "key": "id", "fields": {"value": FLOAT}}})
    daemon.post("coils", {"coil_id": key, "value": 1})
    daemon.post("plug", {"id": key, "value": 1})
    daemon.cli("shot", "start", "--", daemon.machine, key)
    daemon.flush()
    assert daemon.values("coils", f"--key={key}", column="coil_id") == daemon.tiered("coils", "coil_id") == [key]
    assert daemon.state("plug", "--", key)["id"] == key
    assert daemon.get(f"/v1/shots/{daemon.machine}").json()[0]["shot_id"] == key
    (row,) = csv.DictReader(io.StringIO(daemon.cli("read", daemon.topic("coils")).decode()))
    assert row["coil_id"] == ("'" + key if key.startswith("=") else key)
    assert {path.name for path in daemon.files("coils")} == {"0000000000.parquet"}
