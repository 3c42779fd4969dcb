"""Events in, their names, and tail."""

import json
import os
import signal
import subprocess
from datetime import UTC, datetime

import pytest
from cloudevents.core.bindings import http, kafka
from cloudevents.core.v1.event import CloudEvent

from harness.daemon import COILS, COUNTS, PLUG, frames, run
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


def test_bad_events_are_dead_letters_and_the_rest_of_their_batch_is_kept(start):
    daemon = start({"a.lost": EVENT, "coils": COILS})
    good = {"specversion": "1.0", "source": "s", "type": "a.lost", "id": "good"}
    bad = {
        'add `"a.found": {class: event}` under topics': {"type": "a.found"},
        "takes no events from senders": {"type": "local.ingestd.daq.shot.tiered"},
        "measurement topic": {"type": "coils"},
        "id": {"id": ""},
        "must be JSON": {"datacontenttype": "text/plain", "data": "hello"},
        "send it as a string": {"gain": 1.5},
        "must be 1.0": {"specversion": "0.3"},
        "at most": {"data": "x" * 800_000},
    }
    events = [good | {"id": "bad"} | change for change in bad.values()]
    answer = daemon.request("POST", "/v1/events", json=[*events, 7, None, good, good], headers=BATCH)
    assert answer.status_code == 400
    for cause, refusal in zip([*bad, "JSON object", "CloudEvent"], answer.json()["refusals"], strict=True):
        assert cause in refusal["detail"]
    assert "ce-specversion" in daemon.request("POST", "/v1/events", json=good).json()["error"]
    assert ids(daemon, "a.lost") == ["good"]

    daemon.declare("a.found", EVENT)
    assert daemon.reload() is None
    daemon.cli("dlq", "replay", "unrouted")
    assert ids(daemon, "a.found") == ["bad"]


def test_legacy_events_are_converted_and_names_cleaned(start):
    original, cleaned = "order.payment*success.v1", "order.paymentsuccess.v1"
    daemon = start({name: EVENT | {"naming": "versioned"} for name in ("order.created.v1", original)})
    legacy = {"event-type": "order.created", "event-type-version": "v1", "event-id": "7", "data": {"total": 3}}
    answer = daemon.request("POST", "/v1/legacy-events/commerce", json=legacy | {"event-time": "2025-03-01T12:00:00Z"})
    assert answer.json() == {"event-id": "7"}
    for wrong, cause in (({"event-time": "noon"}, "RFC 3339"), ({"event-type-version": ""}, "event-type-version")):
        assert cause in daemon.request("POST", "/v1/legacy-events/commerce", json=legacy | wrong).json()["error"]
    daemon.emit(original, 1)
    assert original in daemon.emit("order.payment>success.v1", 2, expect=400).json()["error"]

    daemon.flush()
    (event,) = map(from_kafka, daemon.records("order.created.v1"))
    assert (event.get_source(), event.get_id(), event.get_data()) == ("commerce", "7", {"total": 3})
    assert event.get_time() == datetime(2025, 3, 1, 12, tzinfo=UTC)
    (event,) = map(from_kafka, daemon.records(cleaned))
    assert (event.get_type(), event.get_extension("originaltype")) == (cleaned, original)
    described = {topic["name"]: topic for topic in daemon.get("/v1/topology").json()["topics"]}
    assert described[cleaned]["original_name"] == original
    assert any(
        cleaned in line and original in line for line in daemon.cli("check", "-c", daemon.file).decode().splitlines()
    )


@pytest.mark.parametrize(
    ("names", "said"),
    [
        (["system>prod.app.started.v1", "systemprod.app.started.v1"], "both clean to"),
        (["systemprod.app.started.v1", "system>prod.app.started.v1"], "both clean to"),
        (["order.xp_earned.v1", "order.xp.earned.v1"], "Kafka takes . and _ for the same"),
        (["order.created"], 'it must end in a version such as v1; did you mean "order.created.v1"?'),
    ],
)
def test_check_refuses_a_name_or_a_pair(make_daemon, names, said):
    daemon = make_daemon({name: EVENT | {"naming": "versioned"} for name in names})
    daemon.write_config()
    result = run("check", "-c", daemon.file)
    assert result.returncode == 1
    assert all(text in result.stderr.decode() for text in [*names, said])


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
