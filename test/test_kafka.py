"""What only Apache Kafka can prove: policy, compaction, security and codecs."""

import json
import struct
import time

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic

from harness import records
from harness.brokers import PASSWORD, admin
from harness.daemon import COILS, COUNTS, PLUG, frames
from harness.process import eventually

HOUR = 3600 * 1000


def describe(broker, topic):
    client = admin(broker.addresses)
    partitions = len(client.list_topics(timeout=30).topics[topic].partitions)
    (future,) = client.describe_configs([ConfigResource("topic", topic)]).values()
    return {name: entry.value for name, entry in future.result().items()} | {"partitions": partitions}


def alter(broker, topic, settings):
    client = admin(broker.addresses)
    entries = [ConfigEntry(n, str(v), incremental_operation=AlterConfigOpType.SET) for n, v in settings.items()]
    (future,) = client.incremental_alter_configs([ConfigResource("topic", topic, incremental_configs=entries)]).values()
    future.result()


def test_each_class_gets_its_policy(apache, make_daemon):
    daemon = make_daemon(
        {
            "coils": COILS | {"partitions": 3, "retention": "48h"},
            "plug": PLUG,
            "proposals": {"class": "proposal", "key": "shot_id", "retention": "720h"},
            "commands": {"class": "command", "key": "actuator_id"},
            "audit": {"class": "audit", "key": "event_id"},
            "events.policy.proved": {"class": "event", "naming": "subject", "retention": "5m"},
        },
        broker=apache,
    ).start()
    daemon.flush()
    expected = {
        "coils": ("delete", 48 * HOUR, 3),
        "plug": ("compact", -1, 4),
        "shots": ("compact", -1, 1),
        "proposals": ("delete", 720 * HOUR, 4),
        "commands": ("delete", -1, 1),
        "audit": ("delete", -1, 1),
        "events.policy.proved": ("delete", HOUR // 12, 4),
    }
    expected |= {f"dlq.{daemon.topic(name)}": ("delete", 720 * HOUR, 1) for name in expected}
    for name, policy in (expected | {"dlq.unrouted": ("delete", 720 * HOUR, 1)}).items():
        found = describe(apache, daemon.topic(name))
        assert (found["cleanup.policy"], int(found["retention.ms"]), found["partitions"]) == policy, name
        assert (found["retention.bytes"], found["message.timestamp.type"]) == ("-1", "LogAppendTime")
    history = int(describe(apache, daemon.topic("plug"))["min.compaction.lag.ms"])
    assert history > 4 * HOUR, "compaction must leave the history until it is tiered"
    eventually(lambda: daemon.run("status").returncode == 0)


def test_a_topic_that_differs_is_reported_left_alone_and_still_used(apache, make_daemon):
    daemon = make_daemon({"coils": COILS}, broker=apache)
    client = admin(apache.addresses)
    existing = NewTopic(daemon.topic("coils"), 1, config={"retention.ms": str(HOUR)})
    client.create_topics([existing])[existing.topic].result()
    daemon.start()
    eventually(lambda: daemon.problem("1 partitions, not 4; retention.ms is 3600000, not 259200000"))
    assert daemon.run("status").returncode == 1
    assert "retention.ms is 3600000" in daemon.log
    daemon.write(*(f"coils,coil_id=PF{n} value={n} {n}" for n in range(20)))
    daemon.flush()
    assert daemon.tiered("coils") == list(range(20))
    assert describe(apache, existing.topic)["retention.ms"] == str(HOUR)


def test_state_is_whole_after_a_real_compaction(apache, start):
    daemon = start(
        {"plug": {"class": "state", "key": "cell_id", "fields": PLUG["fields"], "partitions": 1}}, broker=apache
    )
    cells = [f"c{n}" for n in range(20)]
    daemon.write(*(f"plug,cell_id={cell} ion_temp={n} 1" for n, cell in enumerate(cells)))
    daemon.write(*(f"plug,cell_id={cell} field={step} {step + 1}" for step in range(50) for cell in cells))
    daemon.cli("state", daemon.topic("plug"), cells.pop(), "--delete")
    daemon.published()
    assert len(daemon.records("plug")) == 20 + 1000 + 1
    alter(apache, daemon.topic("plug"), {"segment.ms": 100, "min.cleanable.dirty.ratio": 0.01})

    def compacted():
        daemon.write("plug,cell_id=roll field=0")  # a segment only closes on an append
        found = [record for record in daemon.records("plug") if record.key != "roll" and record.value]
        return len(found) == len(cells) and found

    expected = {
        cell: {"time": "1970-01-01T00:00:00.000000050Z", "cell_id": cell, "field": 49, "ion_temp": n}
        for n, cell in enumerate(cells)
    }
    assert {record.key: json.loads(record.value) for record in eventually(compacted, 120)} == expected
    daemon.restart()
    daemon.write("plug,cell_id=c3 ion_temp=99 2", "plug,cell_id=c4 field=-1 2", expect=400)  # the second is stale
    expected["c3"]["ion_temp"] = 99
    daemon.published()
    assert {state["cell_id"]: state for state in daemon.state("plug") if state["cell_id"] != "roll"} == expected


@pytest.mark.parametrize("mechanism", ["plain", "scram-sha-256", "scram-sha-512", None])
def test_tls_with_sasl_or_a_client_certificate(apache, certificates, start, mechanism):
    kafka = {"tls": {"ca": str(certificates / "ca.pem")}}
    if mechanism:
        kafka["sasl"] = {"mechanism": mechanism, "user": "daq", "password": "${KAFKA_PASSWORD}"}
    else:
        kafka["tls"] |= {"cert": str(certificates / "client.pem"), "key": str(certificates / "client.pem")}
    port = apache.sasl_port if mechanism else apache.mutual_tls_port
    daemon = start({"coils": COILS}, brokers=[f"127.0.0.1:{port}"], kafka=kafka, env={"KAFKA_PASSWORD": PASSWORD})
    daemon.write("coils,coil_id=PF1 value=1.5")
    daemon.flush()
    assert daemon.tiered("coils") == [1.5]
    assert records.column(records.consume(apache.addresses, daemon.topic("coils")), "value") == [1.5]


def test_a_wrong_password_is_reported_and_never_shown(apache, certificates, start):
    sasl = {"mechanism": "scram-sha-512", "user": "daq", "password": "wrong-battery"}
    kafka = {"tls": {"ca": str(certificates / "ca.pem")}, "sasl": sasl}
    daemon = start({"coils": COILS}, brokers=[f"127.0.0.1:{apache.sasl_port}"], kafka=kafka)
    daemon.write("coils,coil_id=PF1 value=1.5")
    eventually(lambda: daemon.problem("SASL"))
    assert "wrong-battery" not in daemon.log + daemon.get("/v1/status").text + daemon.get("/v1/topology").text


@pytest.mark.parametrize(("codec", "number"), [(None, 4), ("lz4", 3), ("snappy", 2), ("none", 0)])
def test_batches_on_the_brokers_disk_have_the_codec(apache, start, codec, number):
    kafka = {"compression": codec} if codec else {}
    daemon = start({"counts": COUNTS | {"partitions": 1}}, {"adc": frames("M01")}, apache, kafka=kafka)
    sent = [n % 100 for n in range(20000)]
    daemon.send(struct.pack(f"<{len(sent)}h", *sent), "adc")
    daemon.flush()
    assert records.column(daemon.records("counts"), "counts") == sent
    segment = (apache.nodes[0].data / f"{daemon.topic('counts')}-0" / f"{0:020}.log").read_bytes()
    (attributes,) = struct.unpack_from(">h", segment, 21)
    assert attributes & 7 == number


def test_records_are_keyed_numbered_and_stamped_as_documented(apache, start):
    daemon = start({"coils": COILS, "scratch": COILS}, broker=apache)
    keys = ["PF1", "PF2", "CS", "TF", "ü", "22471"]
    before = time.time() * 1000
    for step in range(3):
        daemon.write(*(f"coils,coil_id={key} value={n} {10 * step + n}" for key in keys for n in range(step + 1)))
    daemon.published()
    following = {}
    java = {key: records.produce(apache.addresses, daemon.topic("scratch"), key, b"") for key in keys}
    for record in daemon.records("coils"):
        assert record.partition == java[record.key]
        assert record.headers["content-type"] == "application/vnd.apache.arrow.stream"
        assert record.published_ms >= before - 1, "samples of 1970 must not give the record their time"
        stream = (record.headers["ingestd-source"], record.partition)
        assert int(record.headers["ingestd-seq"]) == following.get(stream, 0)
        following[stream] = int(record.headers["ingestd-seq"]) + record.table().num_rows
    assert sum(following.values()) == 6 * len(keys)


def test_no_feed_can_write_to_the_other_classes(broker, start):
    closed = {
        "proposals": {"class": "proposal", "key": "id"},
        "commands": {"class": "command", "key": "id"},
        "audit": {"class": "audit", "key": "id"},
        "events.valve.opened": {"class": "event"},
    }
    daemon = start(closed, broker=broker)
    for name in [*closed, "shots"]:
        daemon.write(f"{daemon.topic(name)},id=x value=1", expect=400)
        daemon.send(f"{daemon.topic(name)},id=x value=1\n".encode())
        daemon.post(name, {"id": "x", "value": 1}, expect=403)
    reasons = [letter.headers["reason"] for letter in daemon.letters()]
    assert reasons[-15:] == ["not_writable"] * 15
    for name in [*closed, "shots"]:
        assert daemon.records(name) == daemon.letters(name) == []
