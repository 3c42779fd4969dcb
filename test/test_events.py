"""Events in, their names, and tail."""

import json
import os
import signal
import subprocess
from datetime import UTC, datetime

from cloudevents.core.bindings import http, kafka
from cloudevents.core.v1.event import CloudEvent

from harness.daemon import COUNTS, PLUG, frames
from harness.gate import CHAINED
from harness.process import BINARY, eventually
from harness.records import produce

EVENT = {"class": "event"}
BATCH = {"Content-Type": "application/cloudevents-batch+json"}


def from_kafka(record):
    headers = {name: value.encode() for name, value in record.headers.items()}
    return kafka.from_kafka_event(kafka.KafkaMessage(headers, record.key, record.value))


def ids(daemon, topic):
    daemon.flush()
    return sorted(record.headers["ce_id"] for record in daemon.records(topic))


def test_the_python_sdk_sends_in_each_mode_and_reads_kafka(start, apache):
    daemon = start({"events.probe.calibrated": EVENT | {"naming": "subject"}}, broker=apache)
    attributes = {
        "type": "events.probe.calibrated",
        "source": "https://lab.example/probes?bay=2",
        "subject": 'Ø 100% "probe" 7',
        "time": datetime(2025, 3, 1, 12, 0, 0, 123456, UTC),
        "dataschema": "https://lab.example/calibration.json",
        "datacontenttype": "application/vnd.lab+json",
        "operator": "night shift",
    }
    data = {"gain": 1.5, "serial": 2**63 - 1, "note": "<µ>"}
    sent = {mode: CloudEvent(attributes | {"id": mode}, data) for mode in ("binary", "structured", "batched")}
    for message in (http.to_binary_event(sent["binary"]), http.to_structured_event(sent["structured"])):
        assert daemon.request("POST", "/v1/events", data=message.body, headers=message.headers).status_code == 204
    batch = b"[" + http.to_structured_event(sent["batched"]).body + b"]"
    assert daemon.request("POST", "/v1/events", data=batch, headers=BATCH).status_code == 204

    daemon.flush()
    found = daemon.records("events.probe.calibrated")
    assert [record.key for record in found] == 3 * [attributes["subject"]]
    for event, expected in zip(map(from_kafka, found), sent.values(), strict=True):
        assert event.get_attributes() == expected.get_attributes() | {"partitionkey": attributes["subject"]}
        assert event.get_data() == data


def test_a_repeat_is_stored_once_also_after_a_crash_and_again_after_the_window(start):
    daemon = start({"a.lost": EVENT})
    daemon.emit("a.lost", 1)
    daemon.emit("a.lost", 1)
    daemon.emit("a.lost", 1, source="another")
    daemon.kill()
    daemon.start().emit("a.lost", 1)
    assert ids(daemon, "a.lost") == ["1", "1"]
    assert daemon.metric("ingestd_events_repeated_total") == 1
    daemon.config["events"] = {"repeat_window": "1s"}
    assert daemon.reload() is None
    eventually(lambda: daemon.emit("a.lost", 1) and len(ids(daemon, "a.lost")) == 3)


def test_a_realtime_topic_expires_beside_a_durable_one(start, apache):
    brief, durable = "events.realtime.limit_crossed", "events.vessel.baked"
    daemon = start({brief: EVENT | {"retention": "1s", "partitions": 1}, durable: EVENT}, broker=apache)
    daemon.emit(durable, "kept")
    numbers = iter(range(10_000))
    # It is never silent, so only a segment that rolls can expire.
    eventually(lambda: daemon.emit(brief, next(numbers)) and "0" not in ids(daemon, brief))
    assert ids(daemon, durable) == ["kept"]


def test_a_topic_of_events_with_no_room_holds_up_no_other(start, embedded):
    daemon = start({"a.lost": EVENT, "b.lost": EVENT}, broker=embedded, spool={"max_size": "1MiB"})
    embedded.kill()
    numbers = iter(range(10_000))
    eventually(lambda: daemon.emit("a.lost", next(numbers), expect=None, data="x" * 100_000).status_code == 503)
    daemon.emit("b.lost", "through")
    embedded.start()
    assert ids(daemon, "b.lost") == ["through"]


def test_tail_follows_every_class(start, broker):
    daemon = start(
        {"counts": COUNTS, "plug": PLUG} | CHAINED, {"adc": frames({"key": "M1", "slope": 0.5})}, broker=broker
    )
    machine, event = daemon.machine, f"{daemon.machine}.door.opened"
    daemon.declare(event, EVENT)
    assert daemon.reload() is None
    daemon.write("plug,cell_id=earlier field=0")
    daemon.flush()
    command = [BINARY, "tail", f"{machine}.>", "--url", daemon.url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as tail:
        try:
            assert b"following" in tail.stderr.readline()
            daemon.send(b"\x02\x00\x04\x00", "adc")
            daemon.write("plug,cell_id=a field=2 5")
            daemon.cli("state", "plug", "a", "--delete")
            daemon.emit(event, 1, data={"by": "hand"})
            for name in ("proposals", "audit"):
                daemon.request("POST", f"/v1/{name}/{daemon.topic(name)}/k", json={"n": 1})
            produce(daemon.brokers, daemon.topic("commands"), "k", b"not JSON")
            lines = {}
            for _ in range(8):
                line = json.loads(tail.stdout.readline())
                lines.setdefault(line.pop("topic").removeprefix(f"{machine}."), []).append(line)
        finally:
            tail.send_signal(signal.SIGINT)
        assert (tail.stdout.read(), tail.wait()) == (b"", 0)
    assert [(line["coil_id"], line["value"], line["unit"]) for line in lines["diag.counts"]] == [
        ("M1", 1, "V"),
        ("M1", 2, "V"),
    ]
    assert (lines["diag.plug"][0]["field"], lines["diag.plug"][1]) == (2, {"cell_id": "a", "deleted": True})
    assert (lines["door.opened"][0]["id"], lines["door.opened"][0]["data"]) == ("1", {"by": "hand"})
    assert [lines[name][0]["value"] for name in ("proposals", "audit", "commands")] == [{"n": 1}, {"n": 1}, "not JSON"]

    result = daemon.run("tail", f"{machine}.diag")
    assert (result.returncode, f'did you mean "{machine}.diag.>"' in result.stderr.decode()) == (1, True)


def test_a_reader_that_takes_nothing_holds_up_neither_ingestion_nor_a_stop(start):
    daemon = start({"counts": COUNTS}, {"adc": frames("M1", rate=1_000_000)})
    with daemon.get("/v1/tail/counts", stream=True) as stalled:
        assert stalled.ok
        daemon.send(os.urandom(16 << 20), "adc")
        daemon.flush()
        assert daemon.metric("ingestd_samples_tiered_total") == 8 << 20
        assert daemon.stop(timeout=20) == 0
