"""Several daemons, each with some of the services."""

import contextlib
import json
import signal
import threading
import time

from confluent_kafka import KafkaException, TopicPartition

from harness.brokers import admin
from harness.daemon import COILS, COUNTS, frames
from harness.process import eventually


def members(cluster, daemon):
    """The count of partitions that each member of the daemon's tiering group has."""
    group, client = "ingestd.tiering." + (daemon.cold / ".archive-id").read_text(), admin(cluster.addresses)
    with contextlib.suppress(KafkaException):  # while its coordinator starts
        described = client.describe_consumer_groups([group])[group].result()
        return [len(member.assignment.topic_partitions) for member in described.members]


def test_each_sample_once_with_one_tierer_killed_and_one_paused(apache, seaweed, start):
    shared = {"broker": apache, "cold": seaweed.cold() | {"file_size": "8KiB"}, "seaweed": seaweed}
    topics = {"coils": COILS | {"tier_after": "3s", "partitions": 5}}
    ingesters = [start(topics, services=["ingest"], **shared) for _ in range(2)]
    killed, paused = (start(topics, services=["tier"], **shared) for _ in range(2))
    eventually(lambda: members(apache, killed) == [3, 3])
    sent, done = [], threading.Event()

    def send():
        while not done.wait(0.05):
            values = range(len(sent), len(sent) + 100)
            ingesters[len(sent) // 100 % 2].write(*(f"coils,coil_id=c{n % 20} value={n} {n}" for n in values))
            sent.extend(values)

    (sender := threading.Thread(target=send)).start()
    try:
        eventually(lambda: all(each.metric("ingestd_samples_tiered_total") for each in (killed, paused)))
        killed.kill()
        paused.signal(signal.SIGSTOP)
        eventually(lambda: members(apache, killed) == [])
        eventually(lambda: ingesters[0].problem("fallen silent"))
        assert b"fallen silent" in ingesters[0].run("flush").stderr
        killed.start()
        paused.signal(signal.SIGCONT)
        eventually(lambda: members(apache, killed) == [3, 3])
    finally:
        done.set()
        sender.join()
    ingesters[0].flush()
    assert killed.tiered("coils") == sent
    eventually(lambda: ingesters[0].status()["ok"])


def test_flush_shots_and_status_reach_across_hosts(broker, start, tmp_path):
    topics, shared = {"counts": COUNTS}, {"broker": broker, "cold": {"url": str(tmp_path / "cold")}}
    feeds = {"adc": frames("M01"), "spare": frames("M02", expect="during_shot")}
    beside = start(topics, feeds, services=["ingest"], batch={"linger": "1h"}, broker=broker)
    tierer, server = (start(topics, services=[service], **shared) for service in ("tier", "serve"))
    with beside.connect("adc") as digitizer:
        for value, flusher in enumerate([beside, tierer, server]):
            digitizer.sendall(bytes([value, 0]))
            flusher.flush()
            assert tierer.tiered("counts", "counts") == list(range(value + 1))
    with beside.connect("adc") as digitizer:
        beside.shot("start", "1")
        digitizer.sendall(b"\3\0")
        time.sleep(0.1)
        beside.shot("end", "1")
        eventually(lambda: tierer.metric("ingestd_samples_tiered_total") == 4)
    shown = json.loads(server.cli("shot", "show", server.machine, "1", "--json"))
    assert [(feed["name"], feed["samples"]) for feed in shown["feeds"]] == [("adc", 1), ("spare", 0)]
    assert [each.get("key") for each in shown["missing"]] == [None, "M02"]
    assert [host["services"] for host in beside.status()["hosts"] if "tier" in host["services"]] == [["tier"]]
    assert "tier" in beside.cli("status").decode().partition("OTHER DAEMON")[2]
    assert not (beside.data / "cold").exists()
    assert "not valid YAML" in tierer.reload("topics: [")
    eventually(lambda: beside.problem("reload") and server.problem("reload"))
    assert tierer.stop() == 0
    eventually(lambda: beside.problem("has stopped"))
    assert beside.run("flush").returncode == 1
    tierer.start()
    eventually(lambda: beside.status()["ok"])
    beside.kill()
    eventually(lambda: server.problem("has fallen silent"))
    unreached = tierer.run("flush")
    assert (unreached.returncode, b"its spool may hold samples" in unreached.stderr) == (1, True)
    beside.start()
    eventually(lambda: tierer.run("flush").returncode == 0)


def test_a_serving_host_flushes_a_daemon_that_does_it_all(embedded, start):
    whole, server = (start({"coils": COILS}, broker=embedded, **more) for more in ({}, {"services": ["serve"]}))
    whole.write("coils,coil_id=a value=1")
    server.flush()
    assert whole.tiered("coils") == [1]


def test_reads_while_their_range_is_tiered_and_expired(apache, start, store):
    topics = {"coils": COILS | {"partitions": 2}}
    writer = start(topics, broker=apache, **store())
    reader, client = start(topics, broker=apache, services=["serve"], **store()), admin(apache.addresses)
    published, harm, reads, done = [0], [], [0], threading.Event()

    def read():
        while not done.is_set():
            least, response = published[0], reader.get("/v1/samples/coils")
            values = [line.split(",")[3] for line in response.text.splitlines()[1:]]
            reads[0] += 1
            if not response.ok or "Ingestd-Warning" in response.headers or not least <= len(values) == len(set(values)):
                harm.append((response.status_code, response.headers, least, len(values), response.text[:300]))

    readers = [threading.Thread(target=read) for _ in range(3)]
    for thread in readers:
        thread.start()
    try:
        for first in range(0, 4000, 100):
            writer.write(*(f"coils,coil_id=c{n % 8} value={n} {n}" for n in range(first, first + 100)))
            writer.published()
            published[0] = first + 100
            writer.flush()
            for deleted in client.delete_records(
                [TopicPartition(writer.topic("coils"), n, -1) for n in (0, 1)]
            ).values():
                deleted.result()
    finally:
        done.set()
    for thread in readers:
        thread.join()
    assert (harm, reads[0] > 10, writer.records("coils")) == ([], True, [])
    assert sorted(reader.values("coils")) == list(range(4000))
