"""Channel Access, against softIoc."""

import math
import signal
import time

import numpy as np
import pytest

from harness.daemon import FLOAT
from harness.process import eventually
from harness.servers import SoftIoc

RECORDS = """
record(ao, "current") { field(EGU, "kA") field(HIGH, "10") field(HSV, "MINOR") field(ADEL, "-1") }
record(ao, "coarse") { field(MDEL, "10") field(ADEL, "0") field(VAL, "0") field(PINI, "YES") }
record(ai, "leak") { field(EGU, "mbar*l/s") field(PINI, "YES") }
record(ai, "leak2") { field(EGU, "mbar*l/min") field(PINI, "YES") }
record(int64out, "huge") { field(VAL, "9007199254740991") field(PINI, "YES") }
record(longout, "count") { field(VAL, "-7") field(PINI, "YES") }
record(mbbo, "valve") { field(ZRST, "shut") field(ONST, "open") field(VAL, "1") field(PINI, "YES") }
record(bo, "armed") { field(VAL, "1") field(PINI, "YES") }
record(stringout, "note") { field(VAL, "") field(PINI, "YES") }
record(waveform, "profile") { field(FTVL, "FLOAT") field(NELM, "20000") }
record(waveform, "shorts") { field(FTVL, "SHORT") field(NELM, "2") }
record(waveform, "story") { field(FTVL, "CHAR") field(NELM, "100") }
"""
GAUGES = {"class": "measurement", "key": "pv", "labels": ["severity"], "fields": {"value": FLOAT}}


@pytest.fixture
def ioc(tmp_path):
    ioc = SoftIoc(tmp_path, RECORDS)
    yield ioc.start()
    ioc.kill()


def monitor(*pvs, topic="gauges"):
    return {"ioc": {"type": "epics", "topic": topic, "pvs": list(pvs)}}


def pv_status(daemon):
    return next(feed for feed in daemon.status()["feeds"] if feed["name"] == "ioc")["pvs"]


def test_times_units_and_alarms(start, ioc):
    daemon, began = start({"gauges": GAUGES}, monitor("current"), env=ioc.env), time.time_ns()
    daemon.accepted(1)
    for value in 1.5, "-0.0", 11:
        ioc.put("current", value)
    daemon.accepted(4)
    daemon.flush()
    rows = daemon.sql("gauges", "select * from samples order by time").to_pylist()
    assert [(row["value"], row["severity"], row["unit"]) for row in rows] == [
        (0, "INVALID", "kA"),
        (1.5, "NO_ALARM", "kA"),
        (0, "NO_ALARM", "kA"),
        (11, "MINOR", "kA"),
    ]
    assert math.copysign(1, rows[2]["value"]) == -1
    assert abs(rows[0]["time"] - began) < 60e9
    assert daemon.metric("ingestd_feed_untimed_samples_total") == 1
    _, day, hour, *_ = ioc.tool("caget", "-a", "current").split()
    assert abs(rows[3]["time"] - np.datetime64(f"{day}T{hour}", "ns").view("i8")) <= 1000
    eventually(lambda: pv_status(daemon)[0]["age_seconds"] > 1)
    assert "MINOR" in daemon.cli("status").decode()


def test_every_kind_of_value(start, ioc):
    fields = {
        "count": {"type": "int64"},
        "valve": {"type": "string"},
        "armed": {"type": "bool"},
        "note": {"type": "string"},
        "profile": {"type": "float32", "shape": [-1]},
        "shorts": {"type": "float64", "shape": [2]},
        "story": {"type": "string"},
        "current": {"type": "int8", "unit": "A"},
    }
    profile = [n / 4 for n in range(17_000)]
    ioc.put("-a", "profile", len(profile), *profile)
    ioc.put("-a", "shorts", 2, 1, -2)
    ioc.put("-S", "story", "longer than the forty bytes of a string, 20 °C")
    ioc.put("current", 0.5)
    pvs = [{"pv": name, "key": "rig", "field": name} for name in fields]
    env = ioc.env | {"EPICS_CA_ADDR_LIST": "", "EPICS_CA_NAME_SERVERS": f"127.0.0.1:{ioc.port}"}
    daemon = start({"rig": {"class": "state", "key": "id", "fields": fields}}, monitor(*pvs, topic="rig"), env=env)
    daemon.accepted(7)
    state = daemon.state("rig", "rig")
    assert state.pop("time")
    assert state == {
        "id": "rig",
        "count": -7,
        "valve": "open",
        "armed": True,
        "note": "",
        "profile": profile,
        "shorts": [1, -2],
        "story": "longer than the forty bytes of a string, 20 °C",
    }
    eventually(lambda: daemon.problem('current is in "kA"'))
    (letter,) = daemon.letters("rig")
    assert (letter.headers["reason"], b'"current":0.5' in letter.value) == ("wrong_type", True)


def test_each_side_dies_and_returns(start, ioc):
    ioc.put("current", 1)
    daemon = start({"gauges": GAUGES}, monitor("current", "nobody"), env=ioc.env | {"EPICS_CA_CONN_TMO": "0.5"})
    daemon.accepted(1)
    eventually(lambda: daemon.problem("nobody is disconnected"))

    def heard_again():
        eventually(lambda: (status := pv_status(daemon)[0])["connected"] and status["age_seconds"] is not None)

    ioc.signal(signal.SIGSTOP)
    eventually(lambda: daemon.problem("current is disconnected"))
    assert daemon.run("status").returncode == 1
    ioc.signal(signal.SIGCONT)
    heard_again()
    daemon.kill()
    daemon.start()
    heard_again()
    ioc.put("current", 1)
    daemon.accepted(1)
    ioc.kill()
    eventually(lambda: not pv_status(daemon)[0]["connected"])
    ioc.start()
    daemon.accepted(2)
    ioc.put("current", 2)
    daemon.accepted(3)
    daemon.restart()
    heard_again()
    daemon.flush()
    assert daemon.tiered("gauges") == [1, 1, 0, 2]
    daemon.config["feeds"]["ioc"]["pvs"] = [{"pv": "current", "key": "moved"}]
    assert daemon.reload() is None
    daemon.accepted(1)
    assert daemon.values("gauges", "--key", "moved") == [2]


def test_a_value_keeps_its_sign_its_digits_and_its_whole_unit(start, ioc):
    def topic(**field):
        return {"class": "measurement", "key": "pv", "fields": {"value": field}}

    topics = {"gauges": GAUGES, "signed": topic(type="int8", shape=[-1]), "long": topic(type="int64")}
    pvs = ["leak", "leak2.VAL", {"pv": "story", "topic": "signed"}, {"pv": "huge", "topic": "long"}]
    ioc.put("-a", "--", "story", 2, -5, 5)
    daemon = start(topics, monitor(*pvs), env=ioc.env)
    daemon.accepted(4)
    ioc.put("huge", 2**53 + 1)
    assert "2^53" in eventually(lambda: daemon.letters("long"))[0].headers["detail"]
    assert daemon.values("gauges", column="unit") == ["mbar*l/s", "mbar*l/min"]
    assert (daemon.values("signed"), daemon.values("long")) == ([[-5, 5]], [2**53 - 1])


@pytest.mark.parametrize("settings, stored", [({}, [0, 1, 2, 3, 50]), ({"deadband": "monitor"}, [0, 50])])
def test_the_deadband_that_is_followed(start, ioc, settings, stored):
    daemon = start({"gauges": GAUGES}, {"ioc": monitor("coarse")["ioc"] | settings}, env=ioc.env)
    daemon.accepted(1)
    for value in 1, 2, 3, 50:
        ioc.put("coarse", value)
    eventually(lambda: 50 in daemon.values("gauges"))
    assert daemon.values("gauges") == stored
