"""Shots that a timing system announces."""

import json
import time

import ingestd
import numpy as np
import pytest

from harness.daemon import COILS
from harness.process import eventually
from harness.servers import Mosquitto, SoftIoc

RECORDS = """
record(longout, "number") { }
record(longout, "fired") { }
record(mbbo, "state") { field(ZRST, "IDLE") field(ONST, "ARMED") field(VAL, "0") field(PINI, "YES") }
"""


def shots(daemon):
    """Each shot's id, and its moments in nanoseconds."""
    listed = daemon.get(f"/v1/shots/{daemon.machine}").json()
    return {
        shot["shot_id"]: [
            shot[name] and int(np.datetime64(shot[name][:-1], "ns").view("i8")) for name in ("start", "trigger", "end")
        ]
        for shot in listed
    }


def following(make_daemon, feed, signals, **settings):
    daemon = make_daemon({"coils": COILS}, **settings)
    daemon.add_feed("timing", feed | {"shots": signals | {"machine": daemon.machine}})
    return daemon.start()


def test_an_ioc_through_a_kill_in_the_middle_of_a_shot(make_daemon, tmp_path):
    ioc = SoftIoc(tmp_path, RECORDS)

    def put(name, value):
        ioc.put(name, value)
        _, day, hour, *_ = ioc.tool("caget", "-a", name).split()
        return pytest.approx(int(np.datetime64(f"{day}T{hour}", "ns").view("i8")), abs=1000)

    signals = {"number": "number", "trigger": "fired"}
    signals |= {"start": {"from": "state", "is": "ARMED"}, "end": {"from": "state", "is": "IDLE"}}
    try:
        daemon = following(make_daemon, {"type": "epics"}, signals, env=ioc.start().env)
        put("number", 7)
        started = put("state", "ARMED")
        eventually(lambda: "7" in shots(daemon))
        daemon.kill()
        triggered = put("fired", 1)
        daemon.start()
        eventually(lambda: shots(daemon)["7"][1])
        ended = put("state", "IDLE")
        eventually(lambda: shots(daemon)["7"][2])
        daemon.restart()
        put("number", 8)
        next_start = put("state", "ARMED")
        eventually(lambda: "8" in shots(daemon) and daemon.status()["ok"])
        assert shots(daemon) == {"7": [started, triggered, ended], "8": [next_start, None, None]}
    finally:
        ioc.kill()


def test_messages_with_their_own_times(make_daemon, tmp_path):
    broker, now = Mosquitto(tmp_path), time.time_ns()
    signals = {"number": {"from": "timing", "member": "shot"}}
    signals |= {name: {"from": "timing", "member": "state", "is": name} for name in ("start", "trigger", "end")}
    try:
        daemon = following(make_daemon, {"type": "mqtt", "broker": broker.start().url}, signals)
        broker.subscribed()
        broker.publish(("timing", json.dumps({"shot": 7, "state": "start", "time": now})))
        eventually(lambda: "7" in shots(daemon))
        assert daemon.stop() == 0
        for after, state in enumerate(["trigger", "trigger", "end"], 1):
            broker.publish(("timing", json.dumps({"state": state, "time": now + after})))
        daemon.start()
        eventually(lambda: shots(daemon)["7"][2])
        assert shots(daemon) == {"7": [now, now + 1, now + 3]}
        broker.publish(("timing", json.dumps({"shot": 7, "state": "start"})))
        eventually(lambda: daemon.problem("still shows 7, which has been used"))
    finally:
        broker.kill()


def test_python_ends_a_shot_whatever_happens_in_it(start):
    daemon = start({"coils": COILS})
    with pytest.raises(ZeroDivisionError), ingestd.connect(daemon.url).open_shot(daemon.machine, 7) as shot:
        shot.trigger()
        raise ZeroDivisionError
    started, triggered, ended = shots(daemon)["7"]
    assert started < triggered < ended


def test_a_number_in_an_invalid_alarm_is_a_problem(make_daemon, tmp_path):
    ioc = SoftIoc(tmp_path, 'record(longout, "number") {field(HIHI, "100") field(HHSV, "INVALID")}').start()
    try:
        daemon = following(make_daemon, {"type": "epics"}, {"number": "number"}, env=ioc.env)
        ioc.put("number", 500)
        eventually(lambda: daemon.problem("number is in an INVALID alarm"))
        ioc.put("number", 5)
        eventually(lambda: shots(daemon) and not daemon.problem("INVALID"))
    finally:
        ioc.kill()
