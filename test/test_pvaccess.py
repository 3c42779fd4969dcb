"""PVAccess, against two servers that share no code: softIocPVA of EPICS Base, and p4p."""

import signal

import numpy as np
import pytest
from p4p.nt import NTNDArray, NTScalar
from p4p.server import Server
from p4p.server.thread import SharedPV

from harness.daemon import FLOAT, run
from harness.process import eventually
from harness.servers import SoftIoc

RECORDS = """
record(ao, "current") { field(EGU, "mbar*l/min") field(HIGH, "10") field(HSV, "MINOR") }
record(int64out, "huge") { field(VAL, "9007199254740993") field(PINI, "YES") }
record(mbbo, "valve") { field(ZRST, "shut") field(ONST, "open") field(VAL, "1") field(PINI, "YES") }
record(bo, "armed") { field(VAL, "1") field(PINI, "YES") }
record(stringout, "note") { field(VAL, "ready") field(PINI, "YES") }
record(waveform, "profile") { field(FTVL, "FLOAT") field(NELM, "20000") }
record(waveform, "story") { field(FTVL, "CHAR") field(NELM, "100") }
"""
GAUGES = {"class": "measurement", "key": "pv", "labels": ["severity"], "fields": {"value": FLOAT}}
NOON = 1_700_000_000


@pytest.fixture
def ioc(tmp_path):
    ioc = SoftIoc(tmp_path, RECORDS, "softIocPVA")
    yield ioc.start()
    ioc.kill()


def monitor(*pvs, topic="gauges", **more):
    return {"ioc": {"type": "epics", "protocol": "pva", "topic": topic, "pvs": list(pvs)} | more}


def address_of(server):
    return [f"127.0.0.1:{server.conf()['EPICS_PVAS_BROADCAST_PORT']}"]


def test_times_units_and_alarms(start, ioc):
    ioc.put("current", 1.5)
    daemon = start({"gauges": GAUGES}, monitor("current"), env=ioc.env)
    daemon.accepted(1)
    ioc.put("current", 11)
    daemon.accepted(2)
    daemon.flush()
    rows = daemon.sql("gauges", "select * from samples order by time").to_pylist()
    assert [(row["value"], row["severity"], row["unit"]) for row in rows] == [
        (1.5, "NO_ALARM", "mbar*l/min"),
        (11, "MINOR", "mbar*l/min"),
    ]
    _, day, hour, *_ = ioc.tool("caget", "-a", "current").split()
    assert abs(rows[1]["time"] - np.datetime64(f"{day}T{hour}", "ns").view("i8")) <= 1000


def test_every_kind_of_value(start, ioc):
    fields = {
        "huge": {"type": "int64"},
        "valve": {"type": "string"},
        "armed": {"type": "bool"},
        "note": {"type": "string"},
        "profile": {"type": "float32", "shape": [-1]},
        "story": {"type": "string"},
    }
    profile = [n / 4 for n in range(17_000)]
    ioc.put("-a", "profile", len(profile), *profile)
    ioc.put("-S", "story", "at 20 °C")
    pvs = [{"pv": name, "key": "rig", "field": name} for name in fields]
    daemon = start({"rig": {"class": "state", "key": "id", "fields": fields}}, monitor(*pvs, topic="rig"), env=ioc.env)
    daemon.accepted(6)
    state = daemon.state("rig", "rig")
    assert {name: state[name] for name in fields} == {
        "huge": 2**53 + 1,
        "valve": "open",
        "armed": True,
        "note": "ready",
        "profile": profile,
        "story": "at 20 °C",
    }


def test_each_side_dies_and_returns(start, ioc):
    ioc.put("current", 1)
    daemon = start({"gauges": GAUGES}, monitor("current", "nobody"), env=ioc.env | {"EPICS_PVA_CONN_TMO": "0.5"})
    daemon.accepted(1)
    eventually(lambda: daemon.problem("nobody is disconnected"))

    def status():
        return next(feed for feed in daemon.status()["feeds"] if feed["name"] == "ioc")["pvs"][0]

    def heard_again():
        eventually(lambda: (now := status())["connected"] and now["age_seconds"] is not None)

    ioc.signal(signal.SIGSTOP)
    eventually(lambda: daemon.problem("current is disconnected"))
    ioc.signal(signal.SIGCONT)
    heard_again()
    daemon.restart()
    heard_again()
    ioc.put("current", 2)
    daemon.accepted(1)
    ioc.kill()
    eventually(lambda: not status()["connected"])
    ioc.start()
    daemon.accepted(2)
    ioc.put("current", 3)
    daemon.accepted(3)
    daemon.flush()
    assert daemon.tiered("gauges") == [1, 2, 0, 3]


@pytest.mark.parametrize("protocol", ["ca", "pva"])
def test_browsing_gives_the_fields_of_some_pvs(ioc, protocol):
    port = ioc.env["EPICS_CA_SERVER_PORT" if protocol == "ca" else "EPICS_PVA_BROADCAST_PORT"]
    listed = run("browse", f"{protocol}://127.0.0.1:{port}", "current", "valve", "profile", "nobody")
    assert listed.stdout.decode().splitlines() == [
        '- {pv: "current"}  # {type: float64, unit: "mbar*l/min"}',
        '- {pv: "valve"}  # {type: string}',
        '- {pv: "profile"}  # {type: float32, shape: [-1]}',
    ]
    assert (listed.returncode, b"nobody: no value has come" in listed.stderr) == (1, True)


def test_a_burst_that_fits_the_queue_is_stored_whole(start):
    pv = SharedPV(nt=NTScalar("d"), initial={"value": 0, "timeStamp": {"secondsPastEpoch": NOON}})
    with Server(providers=[{"ramp": pv}], isolate=True) as server:
        daemon = start({"gauges": GAUGES}, monitor("ramp", addresses=address_of(server)))
        daemon.accepted(1)
        for n in range(1, 50):
            pv.post({"value": n, "timeStamp": {"secondsPastEpoch": NOON, "nanoseconds": n}})
        daemon.accepted(50)
    daemon.flush()
    rows = daemon.sql("gauges", "select * from samples order by time").to_pylist()
    assert [(row["time"], row["value"]) for row in rows] == [(NOON * 10**9 + n, n) for n in range(50)]


def test_a_frame_keeps_its_rows_and_another_shape_is_a_dead_letter(start):
    frame = np.arange(6, dtype="u2").reshape(2, 3)
    pv = SharedPV(nt=NTNDArray(), initial=frame)
    camera = {"class": "measurement", "key": "pv", "fields": {"value": {"type": "uint16", "shape": [2, 3]}}}
    with Server(providers=[{"image": pv}], isolate=True) as server:
        daemon = start({"camera": camera}, monitor("image", topic="camera", addresses=address_of(server)))
        daemon.accepted(1)
        pv.post(frame.reshape(3, 2))
        eventually(lambda: daemon.problem("it has the shape [3 2]"))
    assert [np.ravel(value).tolist() for value in daemon.values("camera")] == [frame.ravel().tolist()]
    assert [letter.headers["reason"] for letter in daemon.letters("camera")] == ["wrong_type"]


def test_an_update_that_is_too_large_does_not_bring_back_the_value_before_it(start):
    def at(nanoseconds):
        return {"timeStamp": {"secondsPastEpoch": NOON, "nanoseconds": nanoseconds}}

    pv = SharedPV(nt=NTScalar("ad", display=True), initial={"value": [1.0]} | at(1))
    traces = {"class": "measurement", "key": "pv", "fields": {"value": {"type": "float64", "shape": [-1]}}}
    with Server(providers=[{"trace": pv}], isolate=True) as server:
        daemon = start({"traces": traces}, monitor("trace", topic="traces", addresses=address_of(server)))
        daemon.accepted(1)
        pv.post({"value": np.zeros(11_000_000)} | at(2))
        eventually(lambda: daemon.problem("over 16 MiB larger"))
        pv.post({"display": {"units": "V"}} | at(3))
        pv.post({"value": [4.0]} | at(4))
        eventually(lambda: [4.0] in daemon.values("traces"))
    assert daemon.values("traces") == [[1.0], [4.0]]
    daemon.flush()
    assert daemon.sql("traces", "select unit from samples order by time desc limit 1").to_pylist() == [{"unit": "V"}]


def test_an_update_of_only_the_alarm_has_the_latest_value(start):
    def whole(value):
        return {"value": value, "alarm": {"severity": 0}, "timeStamp": {"secondsPastEpoch": NOON, "nanoseconds": value}}

    pvs = {name: SharedPV(nt=NTScalar("d"), initial=whole(first)) for name, first in (("a", 1), ("b", 2))}
    with Server(providers=[pvs], isolate=True) as server:
        daemon = start({"gauges": GAUGES}, monitor("a", "b", addresses=address_of(server)))
        daemon.accepted(2)
        for count, (name, update) in enumerate(
            [("a", whole(3)), ("b", whole(4)), ("a", {"alarm": {"severity": 2}, "timeStamp": {"nanoseconds": 5}})], 3
        ):
            pvs[name].post(update)
            daemon.accepted(count)
    assert sorted(daemon.values("gauges", "--key", "a")) == [1, 3, 3]
