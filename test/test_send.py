"""`ingestd send`: files as instruments and people save them."""

import csv
import json
import math
import os
import pty
import subprocess
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest

from harness.daemon import COILS, COUNTS, FLOAT, FLUX, PLUG
from harness.process import BINARY

VOLTS = {"class": "measurement", "key": "channel", "fields": {"value": {"type": "float64", "unit": "V"}}}
NOON = 1_740_830_400 * 10**9  # of 1 March 2025


def send(daemon, name, file, *flags):
    return daemon.cli("send", daemon.topic(name), file, *flags).decode()


def refusal(daemon, name, file, *flags):
    result = daemon.run("send", daemon.topic(name), file, *flags)
    assert result.returncode == 1, result.stdout
    return result.stderr.decode()


def saved(tmp_path, text, name="file.csv"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return tmp_path / name


def series(daemon, name, *flags):
    table = daemon.read(name, *flags)
    return list(zip(table["time"].to_pylist(), table["value"].to_pylist(), strict=True))


def after_noon(seconds):
    return NOON + round(Decimal(seconds) * 10**9)


def test_every_instrument_file(start, shared):
    weather = {"class": "measurement", "key": "station", "fields": {"air": FLOAT, "light": FLOAT}}
    rig = {"class": "measurement", "key": "rig", "fields": {"p": FLOAT, "temp": FLOAT, "note": {"type": "string"}}}
    daemon = start(dict.fromkeys(["keysight", "ds1102", "ds4024", "tek"], VOLTS) | {"weather": weather, "rig": rig})
    folder, noon = shared / "instrument-files", ["--start", NOON]

    def rows(name, skip, delimiter=","):
        return list(csv.reader((folder / name).read_text("latin1").splitlines()[skip:], delimiter=delimiter))

    def expect(name, key, given, count, time=0, value=1):
        assert len(given) == count
        assert series(daemon, name, "--key", key) == [(after_noon(r[time]), float(r[value])) for r in given]

    send(daemon, "keysight", folder / "keysight_scope_155.csv", *noon)
    for key, column in ("SCL1", 1), ("3", 2):
        expect("keysight", key, rows("keysight_scope_155.csv", 3), 1999, value=column)

    send(daemon, "ds1102", folder / "rigol_DS1102E-B.csv", *noon)
    expect("ds1102", "CH1", rows("rigol_DS1102E-B.csv", 2), 600)

    assert "--rate" in refusal(daemon, "ds4024", folder / "rigol_DS4024-A.csv", *noon)
    send(daemon, "ds4024", folder / "rigol_DS4024-A.csv", *noon, "--rate", 500000)
    numbered = [[Decimal(row[0]) / 500000 - Decimal("0.0014"), *row[1:]] for row in rows("rigol_DS4024-A.csv", 2)]
    expect("ds4024", "CH2", numbered, 1356, value=2)

    flags = ["--column", "4=time", "--channel", "5=CH1", "--channel", "11=CH2", "--ignore", "*"]
    send(daemon, "tek", folder / "tektronix_2ch_side_header.csv", *noon, *flags)
    expect("tek", "CH1", rows("tektronix_2ch_side_header.csv", 0), 5208, time=3, value=4)
    expect("tek", "CH2", rows("tektronix_2ch_side_header.csv", 0), 5208, time=9, value=10)

    flags = ["--key", "village", "--column", "AirTC_Avg=air", "--column", "17=light", "--ignore", "*"]
    assert "--zone" in refusal(daemon, "weather", folder / "campbell_toa5.dat", *flags)
    send(daemon, "weather", folder / "campbell_toa5.dat", *flags, "--zone", "-05:00")
    stored, given = daemon.read("weather"), rows("campbell_toa5.dat", 4)
    assert stored.num_rows == 1272
    assert stored["time"].to_pylist() == [int(np.datetime64(row[0], "ns").view("i8")) + 18000 * 10**9 for row in given]
    for name, column in ("air", 5), ("light", 16):
        np.testing.assert_array_equal(stored[name].to_numpy(), [float(row[column]) for row in given])

    flags = ["--key", "a", *noon, "--column", "2=p", "--column", "Temperatura=temp", "--column", "Comment=note"]
    assert "--encoding" in refusal(daemon, "rig", folder / "labview_with_comments.lvm", *flags)
    send(daemon, "rig", folder / "labview_with_comments.lvm", *flags, "--ignore", "Volume", "--encoding", "latin1")
    given = rows("labview_with_comments.lvm", 23, "\t")
    assert len(given) == 9
    assert [list(row.values()) for row in daemon.read("rig").select(["time", "p", "temp", "note"]).to_pylist()] == [
        [after_noon(row[0]), float(row[1]), float(row[2]), row[4]] for row in given
    ]


CLEAN = "time,coil_id,value\n2025-03-13T12:00:00Z,a,1.5\n2025-03-13T12:00:01Z,a,\n2025-03-13T12:00:02.25Z,a,-1234.25\n"
AS_SAVED = {
    "semicolons and a decimal comma": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "a byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "UTF-16": CLEAN.encode("utf-16"),
    "no last newline": CLEAN.rstrip(),
    "another case": CLEAN.replace("time,coil_id,value", " Time , Coil ID,VALUE"),
    "a title": "Coil currents, run 7\nOperator: shift B\n\n" + CLEAN,
    "units below": CLEAN.replace("value\n", "value\n,,Amperes\n"),
    "no units below": CLEAN.replace("value\n", "value\n,,-\n"),
    "a unit in the header": CLEAN.replace("value", "value [A]"),
    "empty rows": CLEAN.replace("\n", "\n,,\n\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "N/A": CLEAN.replace(",\n", ",#N/A\n"),
    "thousands": CLEAN.replace("-1234.25", '"-1,234.25"'),
    "an offset": CLEAN.replace("T12", " 13").replace("Z", "+01:00"),
    "day first": CLEAN.replace("2025-03-13T", "13.03.2025 ").replace("Z", " UTC"),
    "month first": CLEAN.replace("2025-03-13T", "3/13/2025 ").replace("Z", " PM UTC"),
    "a month's name": CLEAN.replace("2025-03-13T", "13-Mar-2025 "),
}


def test_files_as_people_save_them(start, tmp_path):
    daemon = start({"coils": COILS})
    noon = NOON + 12 * 86400 * 10**9
    for shot, text in ({"clean": CLEAN} | AS_SAVED).items():
        send(daemon, "coils", saved(tmp_path, text), "--shot", shot)
        expected = [(noon, 1.5), (noon + 10**9, None), (noon + 2_250_000_000, -1234.25)]
        assert series(daemon, "coils", "--shot", shot) == expected, shot


AMBIGUOUS = [
    ("time,value\n01/03/2025 12:00Z,1.5\n", ["--date-order", "dmy"]),
    ("time,value\n2025-03-01 13:00,1.5\n", ["--zone", "Europe/Prague"]),
    ("time,value (kA)\n2025-03-01T12:00:00Z,0.0015\n", ["--scale", "value=1000"]),
    ("time,value\n1740830400,1.5\n", ["--time-unit", "s"]),
    ("time,value\n0.0,1.5\n", ["--start", NOON]),
    ("time\tvalue\n2025-03-01T12:00:00Z\t1,500\n", ["--decimal", "comma"]),
    ("Strom für Spule\ntime,value\n2025-03-01T12:00:00Z,1.5\n".encode("latin1"), ["--encoding", "latin1"]),
    ("time,value,remark\n2025-03-01T12:00:00Z,1.5,x\n", ["--ignore", "remark"]),
    ("time,value\n2025-03-01T12:00:00Z,1.5\n2025-03-01T12:00:01Z,1.5.1\n", ["--skip-bad-rows"]),
]


def test_what_is_ambiguous_names_the_flag_that_settles_it(start, tmp_path):
    daemon = start({"coils": COILS})
    for key, (text, flags) in enumerate(AMBIGUOUS):
        file = saved(tmp_path, text)
        assert flags[0] in refusal(daemon, "coils", file, "--key", key)
        assert daemon.samples_accepted() == key
        assert daemon.run("send", "coils", file, "--key", key, *flags).returncode == 0
        assert series(daemon, "coils", "--key", key) == [(NOON, 1.5)], flags


MIXED = {
    "class": "measurement",
    "key": "probe",
    "labels": ["side"],
    "fields": {
        "f": FLOAT,
        "big": {"type": "uint64"},
        "on": {"type": "bool"},
        "note": {"type": "string"},
        "grid": {"type": "float32", "shape": [2, 2]},
        "profile": {"type": "int16", "shape": [-1]},
    },
}


@pytest.mark.parametrize("form", ["csv", "jsonl", "arrow", "parquet"])
def test_what_was_read_can_be_sent(start, tmp_path, form):
    daemon = start({"first": MIXED, "second": MIXED})
    rows = [
        {"f": "NaN", "big": 2**64 - 1, "on": False, "note": "", "grid": [[1, 0.1], ["NaN", 4]], "profile": []},
        {"f": -0.0, "big": 0, "note": 'a,"b"\nc', "profile": [1, -2], "side": "left", "shot_id": "007"},
        {"f": "-Infinity", "on": True, "note": "=1+1"},
        {"f": "Infinity", "big": 2**53 + 1, "note": "NA"},
    ]
    daemon.post("first", [row | {"probe": "001", "time": NOON + 123_456_789 + n} for n, row in enumerate(rows)])
    send(daemon, "second", saved(tmp_path, daemon.cli("read", "first", "--format", form), "file"))
    assert daemon.cli("read", "second", "--format", "jsonl") == daemon.cli("read", "first", "--format", "jsonl")


def test_files_of_other_writers(start, tmp_path):
    daemon = start({"coils": COILS})
    times = pa.array([NOON // 1000, NOON // 1000 + 1], pa.timestamp("us", "Europe/Prague"))
    table = pa.table({"time": times, "value": pa.array([1, -2], pa.int16())})
    pyarrow.parquet.write_table(table, tmp_path / "parquet")
    pyarrow.feather.write_feather(table, tmp_path / "feather")
    saved(tmp_path, json.dumps([{"time": NOON, "value": 1}, {"value": -2, "time": NOON + 1000}], indent=1), "json")
    saved(tmp_path, f"# a comment\ncoils value=1i {NOON}\r\ncoils value=-2 {NOON + 1000}", "lines")
    for key in "parquet", "feather", "json", "lines":
        send(daemon, "coils", tmp_path / key, "--key", key)
        assert series(daemon, "coils", "--key", key) == [(NOON, 1), (NOON + 1000, -2)], key
    for key in "parquet", "feather", "json":
        whole = (tmp_path / key).read_bytes()
        assert "nothing was stored" in refusal(daemon, "coils", saved(tmp_path, whole[: len(whole) // 2]), "--key", "x")


@pytest.mark.parametrize("write", [pyarrow.parquet.write_table, pyarrow.feather.write_feather])
def test_the_units_of_pyarrow_s_fields_are_heeded(start, tmp_path, write):
    daemon = start({"coils": COILS | {"fields": {"value": FLOAT | {"unit": "A"}}}, "counts": COUNTS})

    def file(name, unit):
        fields = [("time", pa.timestamp("ns", "UTC")), pa.field(name, pa.float64(), metadata={"unit": unit})]
        write(pa.table([[NOON], [2.0]], schema=pa.schema(fields)), tmp_path / unit)
        return tmp_path / unit

    assert "raw counts" in refusal(daemon, "counts", file("M01", "V"))
    assert "--scale" in refusal(daemon, "coils", file("value", "kA"), "--key", "a")
    send(daemon, "coils", file("value", "kA"), "--key", "a", "--keep-units")
    send(daemon, "coils", file("value", "A"), "--key", "b")
    assert daemon.read("coils").select(["value", "unit"]).to_pydict() == {"value": [2, 2], "unit": ["kA", "A"]}


def test_nothing_is_misread_in_silence(start, tmp_path):
    daemon, rate = start({"coils": COILS}), ["--start", NOON, "--rate", 1]
    send(daemon, "coils", saved(tmp_path, "A,B\nNA,1\nNA,NA\n3.5,3\n4.5,4\n"), *rate)
    assert series(daemon, "coils", "--key", "B") == [(NOON, 1), (NOON + 2 * 10**9, 3), (NOON + 3 * 10**9, 4)]
    assert b"line 3" in daemon.run("send", "coils", saved(tmp_path, "C,D\n1,2\n,\n3,4\n"), *rate).stderr
    for text, flags, cause in [
        ("time A B\n0.1 1 2\n0.2   3\n0.3 1 2\n", rate[:2], "spaces do not tell"),
        ("time,A,B,C\n0.1,1,2,3\ntime,A,C,D\n0.2,1,3,2\n", [*rate[:2], "--skip-bad-rows"], "line 3"),
        ("time (ms),A\n0.5,1\n", [*rate[:2], "--scale", "time=0.001"], "--time-unit"),
        ("Date,Time,A\n2025-03-01,0.5,1\n", rate[:2], "--ignore"),
        ("time,A\n25.03.01 12:00Z,1\n", [], "--date-order"),
    ]:
        assert cause in refusal(daemon, "coils", saved(tmp_path, text), *flags)
    for write in pyarrow.parquet.write_table, pyarrow.feather.write_feather:
        write(pa.table({"time": pa.array([NOON // 1000], pa.timestamp("us")), "E": [1]}), tmp_path / "naive")
        send(daemon, "coils", tmp_path / "naive", "--zone", "+01:00", "--shot", write.__name__)
        write(pa.table({"time": pa.array([253402214400 * 10**6], pa.timestamp("us")), "E": [1]}), tmp_path / "far")
        assert "2261" in refusal(daemon, "coils", tmp_path / "far")
    assert series(daemon, "coils", "--key", "E") == [(NOON - 3600 * 10**9, 1)] * 2


def test_a_wide_table_counts_from_the_trigger(start, tmp_path):
    daemon = start({"flux": FLUX, "coils": COILS, "plug": PLUG})
    daemon.shot("trigger", "7", NOON)
    file = saved(tmp_path, "t (ms),north,south\n-0.5,1,2\n0.5,3,\n")
    preview = send(daemon, "flux", file, "--shot", "7", "--dry-run")
    assert "detector=north" in preview
    assert daemon.metric("ingestd_samples_accepted_total", topic="flux") == 0
    send(daemon, "flux", file, "--shot", "7")
    assert daemon.read("flux", "--shot", "7").select(["detector", "t", "value"]).to_pydict() == {
        "detector": ["north", "north", "south"],
        "t": [-0.0005, 0.0005, -0.0005],
        "value": [1, 3, 2],
    }
    send(daemon, "coils", saved(tmp_path, "coil_id,value\na,1\nb,2\na,3\n"), "--start", NOON, "--rate", 3)
    assert series(daemon, "coils") == [(NOON, 1), (NOON + 333_333_333, 3), (NOON, 2)]
    send(daemon, "plug", saved(tmp_path, f"time,cell_id,field\n{NOON},A,2.5\n"))
    assert daemon.state("plug", "A")["field"] == 2.5


def test_sending_again_stores_nothing_twice(start, tmp_path):
    daemon, count = start({"coils": COILS}), 600_000
    file = saved(tmp_path, "time,coil_id,value\n" + "".join(f"{NOON + n},c{n % 3},{n}\n" for n in range(count)))
    command = [BINARY, "send", "--url", daemon.url, "coils"]
    with subprocess.Popen([*command, file], stdout=subprocess.DEVNULL) as interrupted:
        daemon.accepted(1)
        daemon.kill()
        interrupted.kill()
    daemon.start()
    terminal, screen = pty.openpty()
    subprocess.run([*command, "-"], input=file.read_bytes(), stderr=screen, check=True)
    os.set_blocking(terminal, False)
    assert b" rows" in os.read(terminal, 1 << 16)
    daemon.restart()
    assert "Stored 0, and 600,000 were there already" in send(daemon, "coils", file)
    daemon.flush()
    assert daemon.tiered("coils") == list(range(count))


@pytest.mark.parametrize("shape", ["long", "wide"])
def test_a_file_that_has_grown_adds_only_its_new_rows(start, tmp_path, shape):
    daemon = start({"coils": COILS})
    header, row = {"long": ("time,coil_id,value", "{0},a,{1}"), "wide": ("time,a,b", "{0},{1},{2}")}[shape]
    # From row 7 on, some readings are missing.
    lines = [row.format(NOON + n, "" if n % 9 == 7 else n, -n) for n in range(60_000)]

    def send_rows(count):
        return daemon.run("send", "coils", saved(tmp_path, "\n".join([header, *lines[:count]])))

    for count in 1, 5, 20, 20, 59_000, 60_000, 60_000, 20:
        result = send_rows(count)
        assert (result.returncode, result.stderr) == (0, b"")
    assert b"Stored 0," in result.stdout
    times = [time for time, _ in series(daemon, "coils", "--key", "a")]
    assert times == [NOON + n for n in range(60_000) if shape == "long" or n % 9 != 7]

    lines[10] = row.format(NOON + 10, 0.5, 0.5)
    assert b"also had row 7," in send_rows(20).stderr
    assert (b"Stored 0," in (again := send_rows(20)).stdout, again.stderr) == (True, b"")
    assert (NOON + 10, 0.5) in series(daemon, "coils", "--key", "a")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_half_written_line_waits_for_a_later_run(start, tmp_path, encoding):
    daemon, file = start({"coils": COILS}), tmp_path / "log.csv"
    text = "time,coil_id,value\r\n" + "".join(f"{NOON + n},a,{n}.125\r\n" for n in range(100, 130))
    for end in 10, text.index("105.125") + 2, text.index("110.125") + 8, text.index("120.125") - 9, len(text):
        file.write_bytes(text[:end].encode(encoding))
        result = daemon.run("send", "coils", file, "--growing")
        assert (b"no whole line" in result.stderr) if end == 10 else (result.returncode, result.stderr) == (0, b"")
    assert series(daemon, "coils", "--key", "a") == [(NOON + n, n + 0.125) for n in range(100, 130)]


@pytest.mark.parametrize(
    "row, newer",
    [
        ('{{"time": {0}, "coil_id": "a", "x": 1}}', '{{"time": {0}, "coil_id": "a", "x": 1, "y": 2}}'),
        ("pairs,coil_id=a x=1 {0}", "pairs,coil_id=a,site=far x=1 {0}"),
    ],
)
def test_an_appended_row_with_a_new_name_adds_only_itself(start, tmp_path, row, newer):
    daemon = start({"pairs": COILS | {"labels": ["site"], "fields": {"x": FLOAT, "y": FLOAT}}})
    lines = [row.format(NOON + n) for n in range(100_000)]
    for sent, stored in (lines, b"100,000"), ([*lines, newer.format(NOON + 100_000)], b"1"):
        (file := tmp_path / "log").write_text("\n".join(sent))
        result = daemon.run("send", "pairs", file)
        assert (b"Stored %s, " % stored in result.stdout, result.stderr) == (True, b"")
    assert daemon.read("pairs").num_rows == 100_001


def post(daemon, body, content_type, expect=204, key=None, query=""):
    headers = {"Content-Type": content_type} | ({"Idempotency-Key": key} if key else {})
    response = daemon.request("POST", "/v1/samples/coils" + query, data=body, headers=headers)
    assert response.status_code == expect, response.text
    return response


def as_stream(table):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def test_posted_tables(start):
    daemon, arrow = start({"coils": COILS}), "application/vnd.apache.arrow.stream"
    post(daemon, "time;coil_id;value\r\n1;a;0,5\r\n", "text/csv")
    assert "line 3" in post(daemon, "time,value\n2,NaN\n3,oops\n", "text/csv", 400).text
    keys = pa.array(["a", "a", None]).dictionary_encode()
    body = as_stream(pa.table({"time": [4, 5, 6], "coil_id": keys, "value": [-math.inf, 2**-1074, 1]}))
    assert "row 3" in post(daemon, body, arrow, 400).text
    assert "nothing was stored" in post(daemon, body[:-30], arrow, 400).text
    assert series(daemon, "coils") == [(1, 0.5), (4, -math.inf), (5, 2**-1074)]
    reasons = sorted(letter.headers["reason"] for letter in daemon.letters("coils"))
    assert reasons == ["missing_key", "missing_key", "syntax", "wrong_type"]


def test_an_idempotency_key_outlives_a_kill(start):
    daemon, row = start({"coils": COILS}), '{"coil_id": "a", "value": 1}'
    assert "Ingestd-Repeated" not in post(daemon, row, "application/json", key="k").headers
    daemon.kill()
    daemon.start()
    assert post(daemon, row, "application/json", key="k").headers["Ingestd-Repeated"] == "true"
    assert post(daemon, row.replace("1", "2"), "application/json", 422, key="k").headers["Ingestd-Rows"] == "1"
    post(daemon, row, "application/json", key="other")
    assert daemon.values("coils") == [1, 1]
    post(daemon, wide := "time,x,y\n1,1,1\n2,2,\n3,3,\n", "text/csv", key="wide", query="?channel=*")
    assert post(daemon, wide + "4,4,", "text/csv", 422, key="wide", query="?channel=*").headers["Ingestd-Rows"] == "4"
