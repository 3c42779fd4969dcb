"""A time is right or refused, on every way in."""

import io
import json
import time

import polars as pl
import pyarrow as pa
import pytest

from harness.daemon import COILS

NOW = int(time.time()) - 3600


@pytest.fixture
def daemon(start):
    return start({"coils": COILS})


def times(daemon):
    return daemon.read("coils")["time"].to_pylist()


def post(daemon, body, content_type, **parameters):
    return daemon.request(
        "POST", "/v1/samples/coils", data=body, headers={"Content-Type": content_type}, params=parameters
    )


def as_arrow(name, value):
    table, sink = pa.table({name: [value], "coil_id": ["a"], "value": [1.0]}), io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


BODIES = {
    "application/json": lambda name, value: json.dumps({name: value, "coil_id": "a", "value": 1}),
    "text/csv": lambda name, value: f"{name},coil_id,value\n{value},a,1\n",
    "application/vnd.apache.arrow.stream": as_arrow,
}


def test_a_recent_count_in_a_coarser_unit_is_never_stored_in_1970(daemon):
    for unit, count in {"s": NOW, "ms": NOW * 10**3, "us": NOW * 10**6}.items():
        # The first lines teach the daemon the series, so that the last takes its quickest path.
        lines = [f"coils,coil_id=a value=1 {at}" for at in (NOW * 10**9, NOW * 10**9, NOW * 10**9, count)]
        assert "precision" in daemon.write(*lines, "", expect=400).text
        daemon.send(f"{lines[-1]}\n".encode())
        daemon.write(lines[-1], precision=unit)
        for content_type, body in BODIES.items():
            assert "time-unit" in post(daemon, body("time", count), content_type).text
            assert post(daemon, body("time", count), content_type, **{"time-unit": unit}).status_code == 204
    assert times(daemon) == [NOW * 10**9] * 21
    assert len(daemon.letters("coils")) == 15
    daemon.write(f"coils,coil_id=uptime value=1 {NOW}", precision="ns")
    assert times(daemon)[-1] == NOW


def test_a_time_under_another_name_is_never_left_for_the_arrival(daemon):
    for content_type, body in BODIES.items():
        for name in "timestamp", "Time":
            assert post(daemon, body(name, NOW * 10**9), content_type).status_code == 204
        for name, value in ("ts", NOW), ("timestamp", "yesterday"), ("elapsed", 0.5):
            assert post(daemon, body(name, value), content_type).status_code == 400
    daemon.post("coils", {"created_at": "2025-03-01T12:00:00Z", "coil_id": "a", "value": 1}, expect=400)
    daemon.write(f"coils,coil_id=a value=1,timestamp={NOW}i", expect=400)
    assert times(daemon) == [NOW * 10**9] * 6


def test_the_third_version_of_influxdb_s_route(daemon):
    def write(*lines, **parameters):
        return daemon.request("POST", "/api/v3/write_lp", data="\n".join(lines), params={"db": "daq"} | parameters)

    lines = [f"coils,coil_id=a value=1 {NOW * scale}" for scale in (1, 10**3, 10**6, 10**9)]
    assert [write(*lines).status_code, write(*lines, precision="auto").status_code] == [204, 204]
    refused = write(*lines, "coils,coil_id=a value=x", accept_partial="false")
    assert (refused.status_code, "nothing was stored" in refused.text, "line 5" in refused.text) == (400, True, True)
    assert write(*lines, accept_partial="false").status_code == 204
    assert write(*lines, "coils,coil_id=a value=x").status_code == 400
    daemon.run("dlq", "replay", "unrouted")
    assert times(daemon) == [NOW * 10**9] * 16


@pytest.mark.parametrize("compression", ["uncompressed", "zstd"])
def test_an_arrow_file_as_polars_writes_it(daemon, tmp_path, compression):
    file, keys = tmp_path / "file", pl.Series(["a", "a", "b"], dtype=pl.Categorical)
    frame = pl.DataFrame({"time": [NOW * 10**6 + n for n in range(3)], "coil_id": keys, "value": [1.5, None, 3]})
    frame = frame.with_columns(pl.col("time").cast(pl.Datetime("us", "UTC")))
    pl.concat([frame, frame], rechunk=False).write_ipc(file, compression=compression)
    assert post(daemon, file.read_bytes(), "application/vnd.apache.arrow.file").status_code == 204
    daemon.cli("send", "coils", file)
    assert daemon.values("coils") == [1.5] * 4 + [None] * 4 + [3] * 4
    assert "no footer" in post(daemon, file.read_bytes()[:-20], "application/vnd.apache.arrow.file").text
