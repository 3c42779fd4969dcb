"""MQTT, against mosquitto."""

import json
import math
import re
import subprocess
import time

import pytest

from harness.daemon import COILS, PLUG
from harness.process import SERVERS, eventually
from harness.servers import Mosquitto

NUMBERS = {"filter": "lab/{coil_id}", "payload": "number", "topic": "coils"}


@pytest.fixture
def mosquitto(tmp_path):
    broker = Mosquitto(tmp_path)
    yield broker.start()
    broker.kill()


def subscriber(broker, *subscriptions, **settings):
    return {"plant": {"type": "mqtt", "broker": broker.url, "subscriptions": list(subscriptions)} | settings}


def test_segments_and_payloads(start, mosquitto):
    subscriptions = [
        NUMBERS,
        {"filter": "plug/{n}/{field}", "payload": "number", "topic": "plug", "key": "C{n}", "field": "{field}"},
        {"filter": "rows/{topic}/{shot_id}", "payload": "json", "topic": "{topic}"},
        {"filter": "lines/{coil_id}/#", "payload": "line_protocol", "precision": "s"},
    ]
    daemon = start({"coils": COILS, "plug": PLUG}, subscriber(mosquitto, *subscriptions))
    mosquitto.subscribed()
    mosquitto.publish(*[("lab/a&b=ü", text) for text in ["1.5", " +02 \n", "-inf", "-0.0"]], qos=0)
    mosquitto.publish(
        ("plug/1/field", "2.5"),
        ("plug/1/ion_temp", "NaN"),
        ("rows/coils/007", json.dumps([{"coil_id": "j", "time": 2**53 + 1, "value": 3}])),
        ("rows/later/1", '{"coil_id": "k", "value": 6}'),
        ("lines/x", "coils value=4 1\ncoils value=4 2"),
        ("lines/y/z", "coils value=5 1"),
    )
    daemon.accepted(10)
    daemon.flush()
    assert daemon.tiered("coils", "coil_id").count("a&b=ü") == 4
    assert str(daemon.values("coils", "--key", "a&b=ü")) == str([1.5, 2.0, -math.inf, -0.0])
    assert daemon.read("coils").slice(4).drop_columns("unit").to_pydict() == {
        "time": [2**53 + 1, 10**9, 2 * 10**9, 10**9],
        "coil_id": ["j", "x", "x", "y"],
        "shot_id": ["007", None, None, None],
        "value": [3, 4, 4, 5],
    }
    assert [daemon.state("plug", "C1")[name] for name in ("field", "ion_temp")] == [2.5, "NaN"]
    daemon.declare("later", COILS)
    assert daemon.reload() is None
    daemon.cli("dlq", "replay", "unrouted")
    assert daemon.values("later", "--shot", "1") == [6]


def test_more_bad_payloads_than_the_window(start, mosquitto):
    daemon = start({"coils": COILS}, subscriber(mosquitto, NUMBERS))
    mosquitto.subscribed()
    bad = [b"oops", b"\xff", b"", b"9007199254740993", b"1" * (2**20 + 1)]
    mosquitto.publish(*[("lab/a", payload) for payload in bad + bad[:1] * 2500 + [b"1"]])
    daemon.accepted(1)
    assert daemon.metric("ingestd_dead_letters_total") == 2505
    assert [letter.value or b"" for letter in daemon.letters("coils")[:4]] == bad[:4]


def test_a_full_spool_outlasts_the_keepalive_and_a_kill(start, mosquitto, embedded):
    feeds = subscriber(mosquitto, NUMBERS, keep_alive="1s")
    daemon = start({"coils": COILS}, feeds, embedded, spool={"max_size": "64KiB"})
    mosquitto.subscribed()
    embedded.kill()
    mosquitto.publish(*[("lab/a", n) for n in range(10_000)])
    eventually(lambda: daemon.problem("spool"))
    time.sleep(4)
    assert mosquitto.log.count("as ingestd-") == 1
    assert mosquitto.log.count("Received PUBACK from ingestd-") == daemon.samples_accepted()
    daemon.kill()
    embedded.start()
    daemon.start()
    eventually(lambda: mosquitto.log.count("Received PUBACK from ingestd-") == 10_000)
    daemon.flush()
    assert daemon.tiered("coils") == list(range(10_000))


def test_the_subscription_changes_across_a_resumed_session(start, mosquitto):
    daemon = start({"coils": COILS}, subscriber(mosquitto, NUMBERS))
    mosquitto.subscribed()
    assert daemon.stop() == 0
    mosquitto.publish(("lab/queued", 1))
    daemon.config["feeds"]["plant"]["subscriptions"] = [NUMBERS | {"filter": "new/{coil_id}"}]
    daemon.start()
    mosquitto.subscribed(2)
    mosquitto.publish(("lab/old", 2), ("new/a", 3))
    daemon.accepted(1)
    assert (daemon.values("coils"), [letter.key for letter in daemon.letters()]) == ([3], ["lab/queued"])


def test_a_broker_that_forgot_the_session_sends_its_retained_message_again(start, mosquitto):
    mosquitto.publish(("lab/a", 1), retain=True)
    daemon = start({"coils": COILS}, subscriber(mosquitto, NUMBERS))
    daemon.accepted(1)
    mosquitto.kill()
    eventually(lambda: daemon.problem("the broker at"))
    assert daemon.stop() == 0
    mosquitto.start().publish(("lab/a", 1), ("lab/b", 2), retain=True)
    daemon.start()
    daemon.accepted(1)
    mosquitto.kill()
    mosquitto.start().subscribed(3)
    mosquitto.publish(("lab/a", 1), retain=True)
    daemon.accepted(2)
    daemon.flush()
    assert daemon.tiered("coils") == [1, 2, 1]
    eventually(lambda: not daemon.problem("the broker at") and daemon.problem("gap"))
    daemon.cli("gaps", "accept", "coils", "--why", "the broker has no persistence")
    eventually(lambda: daemon.status()["ok"])


def test_a_password_over_tls(start, tmp_path, certificates):
    subprocess.run([SERVERS / "bin" / "mosquitto_passwd", "-b", "-c", tmp_path / "users", "daq", "hush"], check=True)
    pem = certificates / "broker.pem"
    broker = Mosquitto(tmp_path, f"certfile {pem}", f"keyfile {pem}", f"password_file {tmp_path / 'users'}").start()
    try:
        login = {"user": "daq", "password": "wrong", "tls": {"ca": str(certificates / "ca.pem")}}
        feeds = subscriber(broker, NUMBERS, **login)
        feeds["plant"]["broker"] = broker.url.replace("mqtt", "mqtts")
        daemon = start({"coils": COILS}, feeds)
        eventually(lambda: daemon.problem("refused the connection"))
        daemon.config["feeds"]["plant"]["password"] = "hush"
        assert daemon.reload() is None
        broker.subscribed()
    finally:
        broker.kill()


def test_payloads_as_devices_write_them(start, mosquitto):
    valves = {"class": "measurement", "key": "valve", "fields": {"open": {"type": "bool"}}}
    subscriptions = [
        NUMBERS,
        {"filter": "valves/{valve}", "payload": "number", "topic": "valves"},
        {"filter": "rows/{coil_id}", "payload": "json", "topic": "coils"},
        {"filter": "millis/{coil_id}", "payload": "json", "topic": "coils", "precision": "ms"},
    ]
    daemon, now = start({"coils": COILS, "valves": valves}, subscriber(mosquitto, *subscriptions)), int(time.time())
    mosquitto.subscribed()
    mosquitto.publish(
        ("rows/late", json.dumps({"time": now * 1000, "value": 0})),
        ("lab/c", "21.5\0"),
        ("rows/c", '{"value": 22.5}\0'),
        ("rows/timed", '{"Time": "2025-03-01T12:00:00Z", "value": 1}'),
        ("millis/timed", json.dumps({"timestamp": now * 1000, "value": 2})),
        *[("valves/v", text) for text in ["1", "0", "ON", "OFF", "True"]],
    )
    daemon.accepted(9)
    assert daemon.values("coils") == [21.5, 22.5, 1, 2]
    assert daemon.values("coils", "--key", "timed", column="time") == [1_740_830_400 * 10**9, now * 10**9]
    assert daemon.values("valves", column="open") == [True, False, True, False, True]
    assert ["precision" in letter.headers["detail"] for letter in daemon.letters("coils")] == [True]


def test_a_session_that_the_broker_lost_is_a_gap(start, mosquitto):
    lines = {"filter": "lines", "payload": "line_protocol"}
    daemon = start({"coils": COILS, "plug": PLUG, "other": COILS}, subscriber(mosquitto, NUMBERS, lines))
    mosquitto.subscribed()
    mosquitto.publish(("lines", "plug,cell_id=a field=1"), ("lab/a", "1"))
    daemon.accepted(2)
    daemon.restart()
    mosquitto.subscribed(2)
    assert b"no gap" in daemon.cli("gaps")
    daemon.stop()
    mosquitto.publish(("lab/a", "2"))
    mosquitto.kill()
    mosquitto.start()
    daemon.start()
    mosquitto.subscribed(3)
    mosquitto.publish(("lab/a", "3"))
    eventually(lambda: daemon.problem("gap"))
    eventually(lambda: all(daemon.topic(name).encode() in daemon.run("gaps").stdout for name in ("coils", "plug")))
    failed = daemon.run("read", "coils")
    assert (failed.returncode, b"lost its session" in failed.stderr, daemon.values("other")) == (1, True, [])
    daemon.cli("gaps", "accept", "coils", "--why", "the broker has no persistence")
    assert daemon.run("read", "coils", "--format", "jsonl").stdout.count(b"\n") == 2


def test_the_older_version_of_the_protocol(start, mosquitto):
    mosquitto.publish(("lab/a", 0), retain=True)
    daemon = start({"coils": COILS}, subscriber(mosquitto, NUMBERS, version="3.1.1"))
    daemon.accepted(1)
    assert daemon.stop() == 0
    mosquitto.publish(*[("lab/b", value) for value in range(1, 200)])
    daemon.start()
    mosquitto.subscribed(2)
    mosquitto.publish(("lab/b", 200))
    eventually(lambda: 200 in daemon.values("coils"))
    assert daemon.values("coils") == list(range(201))
    assert re.search(r"as ingestd-\S+ \(p2, c0", mosquitto.log)  # which is how it names 3.1.1, with a kept session
