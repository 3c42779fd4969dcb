"""OPC UA against asyncua, and Modbus against pymodbus."""

import datetime
import itertools
import struct
import time

import pytest
import yaml
from asyncua import ua

from harness.daemon import FLOAT, run
from harness.plc import Meter, Plc, write_identity
from harness.process import eventually
from harness.proxy import Proxy

PROBES = {"class": "measurement", "key": "probe", "fields": {"value": FLOAT}}


@pytest.fixture
def meter():
    server = Meter()
    yield server
    server.stop()


@pytest.fixture
def plc():
    server = Plc()
    yield server
    server.stop()


def polled(meter, *registers):
    feed = {"type": "modbus", "dial": f"tcp://127.0.0.1:{meter.port}", "topic": "probes", "every": "20ms"}
    return {"meter": feed | {"registers": [{"table": "holding"} | register for register in registers]}}


def latest(daemon, name="probes"):
    return {row["probe"]: row["value"] for row in daemon.read(name).select(["probe", "value"]).to_pylist()}


def test_every_table_and_order_of_modbus(start, meter):
    words, registers, expected = [], [], {}
    kinds = {"int16": ("h", -1234), "uint32": ("I", 0xF1020304), "float32": ("f", -1.5), "float64": ("d", 0.1)}
    for (name, (code, value)), order, swapped in itertools.product(kinds.items(), ("be", "le"), (False, True)):
        packed, key = struct.pack({"be": ">", "le": "<"}[order] + code, value), f"{name}{order}{swapped}"
        registers.append({"key": key, "address": len(words), "type": name + order, "swap_words": swapped})
        words += struct.unpack(f">{len(packed) // 2}H", packed)[:: -1 if swapped else 1]
        expected[key] = value
    registers += [
        {"key": "scaled", "address": 0, "type": "int16", "slope": 0.5, "intercept": 17},
        *({"key": f"bit{bit}", "address": 0, "bit": bit} for bit in (0, 1, 15)),
        *({"key": table, "table": table, "address": 1} for table in ("coil", "discrete")),
        {"key": "device", "table": "input", "address": 0, "type": "uint16", "device": 7},
        {"key": "beyond", "address": len(words), "type": "int16"},
    ]
    expected |= {"scaled": -600, "bit0": 0, "bit1": 1, "bit15": 1, "coil": 0, "discrete": 1, "device": 7}
    daemon = start({"probes": PROBES}, polled(meter.start(words=words), *registers))
    eventually(lambda: daemon.problem(f"beyond (holding {len(words)}) cannot be read: illegal data address"))
    daemon.accepted(len(expected))
    assert latest(daemon) == expected


def test_a_meter_that_is_away_leaves_a_hole(start, meter):
    pairs = {"class": "measurement", "key": "probe", "fields": {"a": {"type": "int16"}, "b": {"type": "int16"}}}
    registers = [{"key": "m", "field": field, "address": at, "type": "int16"} for at, field in enumerate("ab")]
    daemon = start({"probes": pairs}, polled(meter, *registers))
    eventually(lambda: daemon.problem("the device at"))
    meter.start(words=[1, 2])
    daemon.accepted(3)
    meter.stop()
    eventually(lambda: daemon.problem("the device at"))
    away = time.time_ns()
    meter.start(words=[3, 4])
    eventually(lambda: 3 in daemon.values("probes", column="a") and daemon.status()["ok"])
    rows = daemon.read("probes").to_pylist()
    assert {(row["time"] > away, row["a"], row["b"]) for row in rows} == {(False, 1, 2), (True, 3, 4)}


def subscribed(url, *nodes, **settings):
    named = [{"node": f"ns=2;s={node}", "key": node} if isinstance(node, str) else node for node in nodes]
    return {"plc": {"type": "opcua", "url": url, "topic": "probes", "nodes": named} | settings}


def test_values_times_units_and_statuses(start, plc):
    values = {"T1": 4.2, "count": 2**53 + 1, "grid": [[1.0, 2.0], [3.0, 4.0]], "on": True, "mode": "cold", "T2": 1.5}
    fields = {"count": {"type": "int64"}, "grid": {"type": "float32", "shape": [2, 2]}, "on": {"type": "bool"}}
    fields |= {"mode": {"type": "string"}}
    topics = {
        "probes": PROBES,
        "plant": {"class": "state", "key": "probe", "fields": fields},
        "marked": PROBES | {"fields": {"value": FLOAT, "quality": {"type": "string"}}},
    }
    nodes = [{"node": f"nsu=urn:plant;s={name}", "topic": "plant", "key": "p", "field": name} for name in fields]
    nodes += [{"node": "ns=2;s=T2", "topic": "marked"}, "T1", "absent"]
    daemon = start(topics, subscribed(plc.start(values=values).url, *nodes))
    daemon.accepted(6)
    assert {name: daemon.state("plant", "p")[name] for name in fields} == {name: values[name] for name in fields}
    eventually(lambda: daemon.problem("ns=2;s=absent cannot be subscribed to: BadNodeIdUnknown"))
    later = datetime.datetime.now(datetime.UTC).replace(microsecond=123456) + datetime.timedelta(seconds=5)
    for name in "T1", "T2":
        plc.put(name, 5.0, ua.StatusCodes.UncertainLastUsableValue)
        plc.put(name, 6.0, ua.StatusCodes.BadSensorFailure)
        plc.put(name, 7.0, at=later)
    daemon.accepted(10)
    stored = daemon.read("probes").to_pydict()
    assert (stored["value"], stored["unit"]) == ([4.2, 7], ["K", "K"])
    assert stored["time"][1] == int(later.timestamp()) * 10**9 + 123_456_000
    assert [letter.headers["reason"] for letter in daemon.letters("probes")] == ["bad_quality"] * 2
    assert daemon.read("marked").select(["value", "quality"]).to_pydict() == {
        "value": [1.5, 5, None, 7],
        "quality": ["Good", "UncertainLastUsableValue", "BadSensorFailure", "Good"],
    }
    daemon.restart()
    plc.put("T1", 8.0, at=later + datetime.timedelta(seconds=1))
    eventually(lambda: 8 in daemon.values("probes"))
    assert daemon.values("probes") == [4.2, 7, 8]

    listed = run("browse", plc.url).stdout.decode()
    assert yaml.safe_load(listed) == [{"node": f"ns=2;s={name}", "key": f"Cryo.{name}"} for name in values]
    assert "# Double in K" in listed


def test_a_reconnect_recovers_what_the_server_has_and_reports_the_rest(start, plc):
    proxy = Proxy(plc.start(values={"T1": 0.0, "T2": 0.0}, historized=["T1"]).port)
    daemon = start({"probes": PROBES}, subscribed(f"opc.tcp://127.0.0.1:{proxy.port}", "T1", "T2"))
    daemon.accepted(2)

    def cut_off(values, meanwhile):
        proxy.target_port = 1
        for link in proxy.links:
            link.cut()
        eventually(lambda: daemon.problem("the server at"))
        meanwhile()
        for value, name in itertools.product(values, ("T1", "T2")):
            plc.put(name, value)
        time.sleep(0.3)  # the history has a subscription too
        proxy.target_port = plc.port
        eventually(lambda: daemon.values("probes").count(values[-1]) == 2 and daemon.status()["ok"])

    cut_off([1.0, 2.0], lambda: None)
    assert (daemon.values("probes"), daemon.metric("ingestd_samples_lost_total")) == ([0, 1, 2] * 2, 0)
    cut_off([3.0, 4.0], plc.forget_subscriptions)
    assert daemon.values("probes") == [0, 1, 2, 3, 4, 0, 1, 2, 4]
    (items,) = [feed["pvs"] for feed in daemon.status()["feeds"] if feed["name"] == "plc"]
    assert (["missed" in item for item in items], daemon.metric("ingestd_samples_lost_total")) == ([False, True], 1)

    plc.stop()
    eventually(lambda: daemon.problem("the server at"))
    plc.start(values={"T1": 9.0, "T2": 9.0})
    eventually(lambda: daemon.values("probes").count(9) == 2 and daemon.status()["ok"])


def test_signed_and_encrypted_sessions(start, plc, tmp_path):
    server, client, person, other = (write_identity(tmp_path, name) for name in ("plc", "daq", "person", "other"))
    plc.start(values={"T1": 4.2}, identity=server)
    secure = {"cert": client[0], "key": client[1], "server_cert": server[0]}
    password, certificate = {"user": "daq", "password": "hush"}, {"user_cert": person[0], "user_key": person[1]}
    for settings in secure | password, secure | certificate | {"security": "sign"}:
        daemon = start({"probes": PROBES}, subscribed(plc.url, "T1", **settings))
        daemon.accepted(1)
        assert b"Cryo.T1" in run("browse", plc.url, "-c", daemon.file).stdout
        daemon.stop()
    plc.users.seen.clear()
    for settings, cause in [
        (secure | password | {"server_cert": other[0]}, "is not the one in server_cert"),
        ({}, "offers no endpoint"),
        (secure | {"user": "wrong", "password": "battery"}, "the server at"),
    ]:
        daemon = start({"probes": PROBES}, subscribed(plc.url, "T1", **settings))
        eventually(lambda daemon=daemon, cause=cause: daemon.problem(cause))
        assert (daemon.samples_accepted(), "battery" in daemon.log) == (0, False)
        daemon.stop()
    assert set(plc.users.seen) == {"wrong"}


def test_a_good_node_does_not_vouch_for_its_neighbour_and_a_matrix_keeps_its_shape(start, plc):
    fields = {"a": FLOAT, "b": FLOAT, "grid": FLOAT | {"shape": [2, 3]}}
    topics = {"plant": {"class": "state", "key": "probe", "fields": fields | {"quality": {"type": "string"}}}}
    nodes = [{"node": f"ns=2;s={name}", "topic": "plant", "key": "p", "field": name} for name in fields]
    values = {"T1": 0.0, "a": 1.0, "b": 2.0, "grid": [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]}
    daemon = start(topics | {"probes": PROBES}, subscribed(plc.start(values=values).url, *nodes))
    eventually(lambda: daemon.letters("plant"))
    assert "has the shape [3 2]" in daemon.letters("plant")[0].headers["detail"]

    def shows(**wanted):
        eventually(lambda: wanted.items() <= daemon.state("plant", "p").items())

    now = datetime.datetime.now(datetime.UTC)
    plc.put("a", 3.0, at=now + datetime.timedelta(seconds=2))
    shows(a=3, quality="Good")
    plc.put("b", 999.0, ua.StatusCodes.UncertainSensorNotAccurate, at=now + datetime.timedelta(seconds=1))
    shows(b=999, quality="UncertainSensorNotAccurate")
    daemon.stop()
    plc.put("a", 4.0, at=now + datetime.timedelta(seconds=3))
    daemon.start()
    shows(a=4, quality="UncertainSensorNotAccurate")
    plc.put("b", 5.0, at=now + datetime.timedelta(seconds=4))
    shows(b=5, quality="Good")
