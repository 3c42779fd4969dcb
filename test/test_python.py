"""The Python client."""

import datetime
import math
import sys
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from harness.daemon import COILS, COUNTS, FLOAT, FLUX, PLUG, frames
from harness.process import ROOT
from harness.proxy import Proxy

sys.path.insert(0, str(ROOT / "python" / "src"))
import ingestd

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


def test_a_result_that_may_lack_samples_says_so(start, embedded):
    daemon = start({"coils": COILS | {"partitions": 1}}, broker=embedded)
    daq = ingestd.connect(daemon.url)
    daq.write("coils", np.random.default_rng(1).random((20_000, 3)), key=["a", "b", "c"], start=0, rate=1)
    daemon.flush()
    embedded.kill()
    with pytest.warns(ingestd.IncompleteWarning, match="recent samples"):
        assert len(daq.read("coils")) == 60_000
    (file,) = daemon.files("coils")
    damaged = bytearray(file.read_bytes())
    damaged[len(damaged) * 5 // 6] ^= 1
    file.write_bytes(damaged)
    with pytest.raises(ingestd.Error, match="broke off"), pytest.warns(ingestd.IncompleteWarning):
        daq.read("coils")
