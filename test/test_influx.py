"""InfluxDB's own clients write to ingestd unchanged."""

import influxdb
import influxdb_client
import influxdb_client_3
import pytest
from influxdb_client.client.write_api import SYNCHRONOUS

from harness.daemon import COILS, FLOAT

NOON = 1_700_000_000


@pytest.fixture
def daemon(start):
    return start({"coils": COILS | {"ignore": ["host"]}})


def stored(daemon):
    table = daemon.read("coils")
    return list(zip(table["time"].to_pylist(), table["value"].to_pylist(), strict=True))


@pytest.mark.parametrize("compress", [False, True])
def test_the_version_1_client(daemon, compress):
    client = influxdb.InfluxDBClient("127.0.0.1", daemon.http_port, "user", "secret", "daq", gzip=compress)
    assert client.ping()
    client.create_database("daq")
    point = {"measurement": "coils", "tags": {"coil_id": "PF1", "host": "daq1"}, "time": NOON, "fields": {"value": 7}}
    assert client.write_points([point], time_precision="s")
    with pytest.raises(influxdb.exceptions.InfluxDBClientError, match="missing_key"):
        client.write_points([point | {"tags": {}}], time_precision="s")
    with pytest.raises(influxdb.exceptions.InfluxDBClientError, match="ingestd read"):
        client.query("select * from coils")
    assert stored(daemon) == [(NOON * 10**9, 7.0)]


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_version_2_client(daemon, compress):
    def point(step):
        return influxdb_client.Point("coils").tag("coil_id", "PF1").field("value", step / 2).time(NOON + step, "ms")

    with influxdb_client.InfluxDBClient(daemon.url, token="t", org="lab", enable_gzip=compress) as client:
        assert client.ping()
        assert client.version()
        assert client.health().status == "pass"
        assert client.ready().status == "ready"
        client.write_api(SYNCHRONOUS).write("daq", record=point(0))
        with pytest.raises(influxdb_client.rest.ApiException, match="line 1"):
            client.write_api(SYNCHRONOUS).write("daq", record="coils,coil_id=PF1 value=")
        with client.write_api() as batching:
            batching.write("daq", record=[point(step) for step in range(1, 2500)])
    assert stored(daemon) == [((NOON + step) * 10**6, step / 2) for step in range(2500)]


def test_the_version_3_client(daemon):
    with influxdb_client_3.InfluxDBClient3(host=daemon.url, database="daq", token="t") as client:
        client.write(influxdb_client_3.Point("coils").tag("coil_id", "PF1").field("value", 1.5).time(NOON))
    assert stored(daemon) == [(NOON, 1.5)]


def test_public_weather_data_over_tcp(shared, start):
    text = (shared / "line-protocol" / "bay-area-weather.lp").read_text()
    expected = []
    for line in filter(None, text.splitlines()):
        series, fields, at = line.replace("\\ ", "\0").split(" ")
        values = {name: float(value) for name, value in (field.split("=") for field in fields.split(","))}
        expected.append({"time": int(at), "location": series.split("=")[1].replace("\0", " ")} | values)
    names = sorted({name for row in expected for name in row} - {"time", "location"})
    daemon = start({"weather": {"class": "measurement", "key": "location", "fields": dict.fromkeys(names, FLOAT)}})
    daemon.send(text.rstrip("\n").encode() + b"\n")
    daemon.flush()
    rows = daemon.read("weather").to_pylist()
    expected.sort(key=lambda row: (row["location"], row["time"]))
    assert [{name: value for name, value in row.items() if value is not None} for row in rows] == expected
