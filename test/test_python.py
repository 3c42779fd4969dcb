"""The Python client."""

import datetime
import json
import math
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import ingestd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from harness.daemon import COILS, COUNTS, FLOAT, FLUX, PLUG, frames
from harness.process import eventually
from harness.proxy import Proxy

NOON = 1_740_830_400 * 10**9


def test_a_shot_in_every_form(start):
    feeds = {"adc": frames({"key": "M01", "slope": 0.5}, "M02", rate=1e6, anchor="trigger", pretrigger=10)}
    daemon = start({"counts": COUNTS}, feeds)
    daemon.shot("trigger", 22471)
    sent = np.arange(100_000).astype("<i2").reshape(-1, 2)
    daemon.send(sent.tobytes(), "adc")
    daemon.flush()
    daq = ingestd.connect(daemon.url)
    shot, expected = daq.read("counts", shot=22471, t0=0, t1=0.02), (sent[10:20_010] * [0.5, 1]).T
    assert np.array_equal(shot.to_numpy(), expected)
    value = shot.to_xarray()["value"]
    assert (value.dims, value.attrs, value["t"].attrs) == (("coil_id", "t"), {"units": "V"}, {"units": "s"})
    assert value.sel(coil_id="M02", t=1e-6) == expected[1, 1]
    assert shot.to_pandas().attrs["units"] == shot.units == {"value": "V", "t": "s"}
    assert shot.to_polars()["time"].dtype == pl.Datetime("ns")
    assert shot.to_arrow().num_rows == len(shot) == 40_000
    assert daq.read("counts", key="M01", raw=True, points=4).to_numpy().dtype == "int16"
    assert daq.read("counts", end=np.datetime64("2000")).to_xarray().sizes == {"coil_id": 0, "time": 0}
    assert daemon.topic("counts") in [topic["name"] for topic in daq.topics()]
    assert [series["count"] for series in daq.keys("counts", shot=22471)] == [50_000, 50_000]
    assert [each["shot_id"] for each in daq.shots(daemon.machine)] == ["22471"]
    assert daq.shot(daemon.machine, 22471)["missing"] == []
    with pytest.raises(ingestd.NotFoundError, match='did you mean "M01"'):
        daq.read("counts", key="m01")
    with pytest.raises(ValueError, match="no zone"):
        daq.read("counts", start=datetime.datetime(2025, 1, 1))


def test_series_with_their_own_times_and_arrays(start):
    fields = {"psi": {"type": "float32", "shape": [2, 3], "unit": "Wb"}, "q": {"type": "int16", "shape": [-1]}}
    daemon = start({"flux": FLUX, "maps": FLUX | {"fields": fields}})
    daq = ingestd.connect(daemon.url)
    daq.write("flux", [1.0, 2.0], shot=7, labels={"detector": "a"}, time=[1, 2])
    daq.write("flux", [3.0], key=7, labels={"detector": "b"}, time=[2])
    value = daq.read("flux", shot=7).to_xarray()["value"]
    assert value.dims == ("detector", "time")
    np.testing.assert_array_equal(value, [[1, 2], [math.nan, 3]])
    psi = np.arange(12, dtype=">f4").reshape(2, 2, 3)
    daq.write("maps", {"psi": psi, "q": [[1], [2, 3]]}, shot=7, start="2025-03-01T13:00:00+01:00", rate=3)
    maps = daq.read("maps").to_xarray()
    assert np.array_equal(maps["psi"][0], psi)
    np.testing.assert_array_equal(maps["q"][0], [[1, math.nan], [2, 3]])
    assert maps["time"].to_numpy().view("i8").tolist() == [NOON, NOON + 333_333_333]


def test_the_compact_form_is_spelled_out_as_a_plain_read(start):
    daemon = start({"coils": COILS | {"labels": ["side"]}})
    daq = ingestd.connect(daemon.url)
    daemon.shot("trigger", 1, NOON + 7)
    # The series start alike and are as long, but part; the last is longer than a batch.
    daq.write("coils", [1.0, 2.0, 3.0], key="a", shot=1, time=[NOON, NOON + 1, NOON + 9])
    daq.write("coils", [1.0, 2.0, 3.0], key="b", labels={"side": "é"}, shot=1, time=[NOON, NOON + 2, NOON + 9])
    daq.write("coils", np.arange(50_000.0), key="c", shot=1, start=NOON, rate=3e6)
    daq.write("coils", [4.0], key="a", shot="unannounced", time=[1])
    daq.write("coils", [5.0], key="a", time=[2])
    for shot, rows in (None, 50_008), (1, 50_006), ("unannounced", 1):
        answer = daemon.request("GET", "/v1/samples/coils", params={"format": "arrow", "shot": shot})
        plain = pa.ipc.open_stream(answer.content).read_all()
        assert daq.read("coils", shot=shot).to_arrow().equals(plain, check_metadata=True)
        assert plain.num_rows == rows
    assert "needs format=arrow" in daemon.get("/v1/samples/coils?compact=true").text


def test_writing_frames_and_reading_state(start):
    wide = COILS | {"fields": {"value": FLOAT, "big": {"type": "int64"}}}
    daemon = start({"wide": wide, "coils": COILS, "plug": PLUG})
    daq = ingestd.connect(daemon.url)
    index = pd.DatetimeIndex([NOON, NOON + 1], tz="UTC").tz_convert("Europe/Prague")
    daq.write(
        "wide", pd.DataFrame({"value": [math.nan, 0], "big": pd.array([2**53 + 1, None], "Int64")}, index), key="a"
    )
    stored = daq.read("wide")
    assert str(stored.to_arrow().select(["value", "big"]).to_pydict()) == str(
        {"value": [math.nan, 0.0], "big": [2**53 + 1, None]}
    )
    assert stored.to_pandas()["big"][0] == 2**53 + 1
    daq.write("coils", np.array([[1, 2], [3, 4]]), key=["x", "y"], start=NOON, rate=1)
    assert daq.read("coils").to_numpy().tolist() == [[1, 3], [2, 4]]
    following = daq.tail(f"{daemon.machine}.>")
    daq.write("plug", pl.DataFrame({"cell_id": ["../a b"], "field": [2.5]}))
    assert next(following)["field"] == daq.state("plug", "../a b")["field"] == daq.state("plug")[0]["field"] == 2.5
    with pytest.raises(ingestd.RefusedRowsError, match="row 2"):
        daq.write("wide", {"big": [1, 1.5], "time": [1, 2]}, key="b")
    with pytest.raises(ValueError, match="time of their arrival"):
        daq.write("coils", [1, 2], key="a")
    with pytest.raises(ingestd.NotFoundError, match="did you mean"):
        daq.write("coil", [1], key="a")


def test_a_write_is_retried_and_stored_once(start):
    daemon = start({"coils": COILS})
    proxy, values = Proxy(daemon.http_port), np.arange(600_000.0)

    def store_and_restart(deliver):
        deliver()
        daemon.accepted(3)
        daemon.kill()
        threading.Timer(1, daemon.start).start()

    daq = ingestd.connect(f"127.0.0.1:{proxy.port}")
    with proxy.trap(lambda request: request.endswith(b"\xff\xff\xff\xff\0\0\0\0"), store_and_restart):
        daq.write("coils", values[:3], key="a", start=0, rate=1e9)
    daq.write("coils", values[3:], key="a", start=3, rate=1e9)
    assert np.array_equal(daq.read("coils").to_numpy()[0], values)


def test_one_error_counts_the_refused_rows_of_every_request(start):
    daemon = start({"whole": COILS | {"fields": {"value": {"type": "int32"}}}})
    daq = ingestd.connect(daemon.url)
    with pytest.raises(ingestd.RefusedRowsError, match="3 set aside as dead letters, and the other 6 stored") as raised:
        daq.write("whole", np.array([[0.5, 2, 3], [4, 0.5, 6], [7, 8, 0.5]]), key=["a", "b", "c"], time=[1, 2, 3])
    assert [(each["key"], each["item"]) for each in raised.value.refusals] == [("a", 1), ("b", 2), ("c", 3)]
    assert daq.read("whole").to_arrow()["value"].to_pylist() == [4, 7, 2, 8, 3, 6]

    values = np.arange(300_000.0)  # more than one request holds
    values[[5, 299_990]] = 0.5
    with pytest.raises(ingestd.RefusedRowsError, match="row 299991 of long") as raised:
        daq.write("whole", values, key="long", start=0, rate=1e6)
    assert (raised.value.refused, len(daq.read("whole", key="long"))) == (2, 299_998)


def test_shots_and_series_come_in_the_order_asked_for(start):
    daemon = start({"coils": COILS})
    daq = ingestd.connect(daemon.url)
    for shot in (1, 2, 3):
        trigger = NOON + shot * 86_400 * 10**9
        daq.announce(daemon.machine, shot, start=trigger - 10**9, trigger=trigger, end=trigger + 5 * 10**9)
        for key, value in ("Ics", 10), ("Ipl", 20), ("V1", 30):
            if (shot, key) != (3, "Ipl"):
                daq.write("coils", [value + shot, -value - shot], key=key, shot=shot, start=trigger, rate=1)

    one = daq.read("coils", shot=1, key=["Ipl", "Ics"])
    assert one.to_numpy().tolist() == [[21, -21], [11, -11]]
    assert one.series == [{"coil_id": "Ipl"}, {"coil_id": "Ics"}]
    assert one.to_xarray()["coil_id"].values.tolist() == ["Ipl", "Ics"]
    assert list(one.to_pandas()["coil_id"]) == list(one.to_polars()["coil_id"]) == ["Ipl", "Ipl", "Ics", "Ics"]
    assert daq.read("coils", shot=1, key=["V*", "I*"]).to_numpy()[:, 0].tolist() == [31, 11, 21]
    assert [series["key"] for series in daq.keys("coils", shot=[1, 2], key=["V1", "Ics"])] == ["V1", "Ics"]

    several = daq.read("coils", shot=[3, 1], key=["Ipl", "Ics"])
    rows = several.to_pandas()[["shot_id", "t", "value"]].values.tolist()
    assert rows == [["3", 0, 13], ["3", 1, -13], ["1", 0, 21], ["1", 1, -21], ["1", 0, 11], ["1", 1, -11]]
    value = several.to_xarray()["value"]
    assert (value.dims, value["shot_id"].values.tolist()) == (("shot_id", "coil_id", "t"), ["3", "1"])
    np.testing.assert_array_equal(value, [[[math.nan, math.nan], [13, -13]], [[21, -21], [11, -11]]])
    assert several.by_shot()["1"].to_numpy().tolist() == one.to_numpy().tolist()
    with pytest.raises(ValueError, match="would mix the shots"):
        several.to_numpy()
    with pytest.raises(ValueError, match="other keys would take their rows"):
        several.by_shot()["3"].to_numpy()
    assert daq.read("coils", shot="1..2", key="V1").to_xarray()["value"].values.tolist() == [[[31, -31]], [[32, -32]]]
    assert daq.read("coils", shot="last").shots == ["3"]
    assert daq.read("coils", start=datetime.date(2025, 3, 3), end="2025-03-04").shots == ["2"]
    assert daq.read("coils", key="V1").to_numpy().tolist() == [[31, -31, 32, -32, 33, -33]]
    with pytest.raises(ValueError, match="shot is empty"):
        daq.read("coils", shot=[])

    with pytest.raises(ingestd.Error, match="amend"):
        daq.announce(daemon.machine, 1, start="now", trigger="now", end="now")
    assert daq.announce(daemon.machine, 1, start=NOON, amend=True)["start"].startswith("2025-03-01T12:00:00")


def test_raw_counts_keep_their_value_when_they_are_written_back(start):
    daemon = start({"counts": COUNTS}, {"adc": frames({"key": "M01", "slope": 0.25, "intercept": 1})})
    daq = ingestd.connect(daemon.url)
    daq.write("counts", [5], key="M01", time=[NOON])
    raw = daq.read("counts", raw=True)
    for form in raw.to_pandas(), raw.to_polars(), raw.to_arrow():
        daq.write("counts", form)
    row = json.loads(daemon.cli("read", "counts", "--raw", "--format", "jsonl").splitlines()[0])
    assert "could be raw counts or values" in daemon.post("counts", row, expect=400).text
    daemon.post("counts", row | {"slope": "channel"})
    assert daq.read("counts").to_arrow()["value"].to_pylist() == [2.25] * 5


def three_shots(daemon):
    """The shots 10, 11 and 12 are 100 s apart. Shot 12 has no samples, and shot 10 none of Ipl or of the detector a."""
    daq = ingestd.connect(daemon.url)
    for shot in 10, 11, 12:
        trigger = NOON + shot * 10**11
        daq.announce(daemon.machine, shot, start=trigger - 10**9, trigger=trigger, end=trigger + 5 * 10**9)
        for key, detector in {10: [("Ics", "b")], 11: [("Ics", "b"), ("Ipl", "a")], 12: []}[shot]:
            daq.write("coils", [shot, -shot], key=key, start=trigger, rate=1)
            daq.write("flux", [shot, -shot], shot=shot, labels={"detector": detector}, start=trigger, rate=1)
    return daq


def test_a_previous_sample_stays_with_the_shot_that_it_was_fetched_for(start):
    daq = three_shots(start({"coils": COILS, "flux": FLUX}))
    daq.write("coils", [7], key="Ics", time=[NOON + 950 * 10**9])  # in no shot
    several = daq.read("coils", shot=[10, 11, 12], key="Ics", previous=True)
    rows = [("10", -50, 7), ("10", 0, 10), ("10", 1, -10), ("11", -99, -10), ("11", 0, 11), ("11", 1, -11)]
    assert several.to_polars()["shot_id", "t", "value"].rows() == [*rows, ("12", -99, -11)]
    grids = {shot: each.to_numpy().tolist() for shot, each in several.by_shot().items()}
    assert grids == {"10": [[7, 10, -10]], "11": [[-10, 11, -11]], "12": [[-11]]}
    np.testing.assert_array_equal(several.to_xarray()["value"].sel(t=-99), [[math.nan], [-10], [-11]])
    one = daq.read("coils", shot=11, key="Ics", previous=True)
    assert (one.shots, one.to_numpy().tolist()) == (["11"], grids["11"])
    assert one.to_xarray()["value"].dims == ("coil_id", "t")


def test_what_has_no_samples_gives_its_place_to_nothing_else(start):
    daq = three_shots(start({"coils": COILS, "flux": FLUX}))
    for topic, only in ("coils", {"key": "Ics"}), ("flux", {"labels": {"detector": "b"}}):
        result = daq.read(topic, shot=["last", "10..11"], **only)
        assert [(shot, len(each)) for shot, each in result.by_shot().items()] == [("12", 0), ("10", 2), ("11", 2)]
        assert result.by_shot()["11"].to_numpy().tolist() == [[11, -11]]
        value = result.to_xarray()["value"]
        assert value["shot_id"].values.tolist() == result.shots == ["12", "10", "11"]
        np.testing.assert_array_equal(value.squeeze(), [[math.nan, math.nan], [10, -10], [11, -11]])
        with pytest.raises(ValueError, match="to_xarray"):
            daq.read(topic, shot=[11, 12], **only).to_numpy()
        assert daq.read(topic, shot=[11, 12], t0=3).to_xarray()["value"].size == 0
    for topic, both in ("coils", {"key": ["Ip*", "Ics"]}), ("flux", {"labels": {"detector": ["a", "b"]}}):
        assert daq.read(topic, shot=11, **both).to_numpy().shape == (2, 2)
        with pytest.raises(ValueError, match="would take their rows"):
            daq.read(topic, shot=10, **both).to_numpy()


def test_two_samples_at_one_time_fit_no_grid(start):
    daq = ingestd.connect(start({"coils": COILS}).url)
    for run in 1, 10:
        daq.write("coils", np.full((3, 2), run), key=["a", "b"], start=NOON, rate=1)
    for result in daq.read("coils"), daq.read("coils", key="a"):
        for form in result.to_numpy, result.to_xarray:
            with pytest.raises(ValueError, match="two samples at one time"):
                form()


def test_an_answer_that_may_lack_samples_raises(start, embedded):
    daemon = start({"coils": COILS | {"partitions": 1}}, broker=embedded)
    daq = ingestd.connect(daemon.url)
    daq.write("coils", np.random.default_rng(1).random((20_000, 3)), key=["a", "b", "c"], start=0, rate=1)
    daemon.flush()
    daq.write("coils", [1.0], key="a", time=[NOON])
    daemon.published()
    embedded.kill()
    for call in daq.read, daq.keys:
        with pytest.raises(ingestd.IncompleteError, match="allow_partial") as raised:
            call("coils")
        assert raised.value.status == 503
    with pytest.warns(ingestd.IncompleteWarning) as warned:
        assert len(daq.read("coils", allow_partial=True)) == 60_000
        assert [series["count"] for series in daq.keys("coils", allow_partial=True)] == [20_000] * 3
    assert {warning.filename for warning in warned} == {__file__}
    assert len(daq.read("coils", end="2025-01-01")) == 60_000

    (file,) = daemon.files("coils")
    damaged = bytearray(file.read_bytes())
    damaged[len(damaged) * 5 // 6] ^= 1
    file.write_bytes(damaged)
    with pytest.raises(ingestd.IncompleteError):
        daq.read("coils", end="2025-01-01")


def test_an_answer_that_is_cut_anywhere_raises(start):
    """A proxy that speaks HTTP/1.0 ends a broken answer just as it ends a whole one."""
    daemon = start({"coils": COILS})
    ingestd.connect(daemon.url).write("coils", np.eye(2), key=["a", "b"], time=[1, 2])
    whole = daemon.get("/v1/samples/coils?format=arrow&compact=2").content
    bodies = [*(whole[:length] for length in range(0, len(whole), 4)), b'[{"key": "a"}', whole]
    waiting = iter(bodies)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nIngestd-Labels: 0\r\n\r\n" + next(waiting))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=lambda: [server.handle_request() for _ in bodies], daemon=True).start()
        daq = ingestd.connect(f"127.0.0.1:{server.server_port}")
        for call in [daq.read] * (len(bodies) - 2) + [daq.keys]:
            with pytest.raises(ingestd.IncompleteError, match="broke off"):
                call("coils")
        assert daq.read("coils").to_numpy().tolist() == [[1, 0], [0, 1]]


def test_the_calls_of_an_operator(start, embedded):
    daemon = start({"coils": COILS}, broker=embedded, spool={"grace": "1s"})
    daq = ingestd.connect(daemon.url)
    for shot, keys in (1, "ab"), (2, "a"):
        trigger = NOON + shot * 10**11
        daq.announce(daemon.machine, shot, start=trigger, trigger=trigger, end=trigger + 10**9)
        daq.write("coils", np.ones((1, len(keys))), key=list(keys), shot=shot, time=[trigger])
    assert daq.shot(daemon.machine, 2)["verdict"] != "whole"
    assert [each["key"] for each in daq.mark_gone(daemon.machine, topic="coils", key="b", why="removed")] == ["b"]

    daemon.write("old,coil_id=c value=3 3", expect=400)
    assert [letter["input"] for letter in daq.dead_letters("unrouted")["latest"]] == ["old,coil_id=c value=3 3"]
    daemon.declared("coils")["aliases"].append("old")
    daemon.token = "token-of-the-operator"
    daemon.config["principals"] = {"ada": {"role": ["operator", "sender"], "token": daemon.token}}
    assert daemon.reload() is None
    daq = ingestd.connect(daemon.url, daemon.token)
    assert daq.replay("unrouted")["held"] == 1  # the letter is older than the principals
    assert daq.replay("unrouted", sender="ada") == {"replayed": 1, "refused": 0, "skipped": 0, "held": 0}
    daemon.flush()

    daq.write("coils", [4.0], key="c", time=[4])
    eventually(lambda: daemon.metric("ingestd_spool_size_bytes") == 0)
    embedded.kill()
    shutil.rmtree(embedded.data)
    embedded.start()
    eventually(lambda: daemon.problem("another Kafka cluster"))
    assert (daq.adopt_archive()["adopted"], daq.adopt_kafka()["adopted"]) == (False, True)
    assert [gap["samples"] for gap in eventually(daq.gaps)] == [1]
    with pytest.raises(ingestd.IncompleteError, match="gaps accept"):
        daq.read("coils", key="c")
    assert [gap["accepted"]["why"] for gap in daq.accept_gaps("coils", why="disk lost")] == ["disk lost"]
    with pytest.warns(ingestd.IncompleteWarning):
        assert daq.read("coils", key="c").to_numpy().tolist() == [[3]]
