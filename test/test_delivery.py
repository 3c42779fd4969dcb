"""Every acknowledged sample reaches Kafka at least once, and Parquet and reads exactly once."""

import itertools
import os
import re
import shutil
import signal
import struct
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import requests
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    NewPartitions,
    NewTopic,
    ResourcePatternType,
    ResourceType,
)

from harness import records
from harness.brokers import PASSWORD, admin
from harness.daemon import COILS, COUNTS, FLOAT, PLUG, frames
from harness.process import eventually

ONE = {"partitions": 1}


def lines(first, count, name="coils"):
    return [f"{name},coil_id=PF{n % 7} value={n} {n}" for n in range(first, first + count)]


def assert_exactly(daemon, count):
    daemon.flush()
    assert daemon.tiered("coils") == sorted(daemon.values("coils")) == list(range(count))


def segments(daemon, name="coils"):
    return sorted((daemon.data / "spool" / daemon.topic(name)).glob("*.seg"))


class Load:
    """Sends numbered samples from several threads, never the same twice, and notes those acknowledged."""

    def __init__(self, daemon):
        self.url, self.batches, self.acknowledged = daemon.url, itertools.count(), []
        self.done = threading.Event()
        self.threads = [threading.Thread(target=self.send) for _ in range(3)]

    def send(self):
        with requests.Session() as session:
            session.trust_env = False
            while not self.done.wait(0.005):
                first = 100 * next(self.batches)
                try:
                    if session.post(self.url + "/write", "\n".join(lines(first, 100)), timeout=60).status_code == 204:
                        self.acknowledged.extend(range(first, first + 100))
                except requests.RequestException:
                    pass

    def advance(self):
        target = len(self.acknowledged) + 5000
        eventually(lambda: len(self.acknowledged) >= target)

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self.done.set()
        for thread in self.threads:
            thread.join()

    def verify(self, daemon):
        daemon.flush()
        stored = daemon.sql("coils", "select time, value from samples order by time")
        values = stored["value"].to_pylist()
        assert values == stored["time"].to_pylist(), "altered"
        assert len(values) == len(set(values)), "repeated"
        assert set(self.acknowledged) <= set(values), "lost"
        assert sorted(daemon.values("coils")) == values


@pytest.mark.parametrize("kind", ["supervised", "apache"])
def test_kill_9_under_load(request, start, kind):
    broker = request.getfixturevalue(kind) if kind == "apache" else None
    daemon = start({"coils": COILS | {"tier_after": "1s"}}, broker=broker)
    with Load(daemon) as load:
        for _ in range(6):
            load.advance()
            daemon.kill()
            daemon.start()
        load.advance()
    load.verify(daemon)


def test_a_broker_outage_under_load(broker, start):
    daemon = start({"coils": COILS | {"tier_after": "1s"}}, broker=broker)
    with Load(daemon) as load:
        load.advance()
        broker.kill()
        eventually(lambda: daemon.problem("kafka"))
        load.advance()
        daemon.kill()
        daemon.start()
        load.advance()
        broker.start()
        load.advance()
    load.verify(daemon)
    eventually(lambda: daemon.run("status").returncode == 0)


def test_a_crashed_embedded_broker_is_started_again(start):
    daemon = start({"coils": COILS})
    with Load(daemon) as load:
        for _ in range(2):
            load.advance()
            tasks = Path(f"/proc/{daemon.child.pid}/task")
            (child,) = eventually(lambda tasks=tasks: "".join(f.read_text() for f in tasks.glob("*/children")).split())
            os.kill(int(child), signal.SIGKILL)
            daemon.flush()
    load.verify(daemon)


def test_it_starts_without_kafka_and_catches_up_in_order(embedded, start):
    embedded.stop()
    daemon = start({"coils": COILS | ONE}, broker=embedded)
    for first in range(0, 70, 7):
        daemon.write(*lines(first, 7))
    assert daemon.samples_accepted() == 70
    assert daemon.metric("ingestd_spool_bytes") > 0 == daemon.metric("ingestd_samples_published_total")
    assert eventually(lambda: daemon.run("status").stdout.count(b"PROBLEM kafka"))
    assert daemon.stop(timeout=10) == 0
    daemon.start()
    embedded.start()
    daemon.published()
    assert records.column(daemon.records("coils"), "value") == list(range(70))


def test_a_broker_that_hangs_past_every_timeout(embedded, start):
    daemon = start({"coils": COILS | ONE}, broker=embedded)
    daemon.write(*lines(0, 7))
    daemon.published()
    embedded.signal(signal.SIGSTOP)
    daemon.write(*lines(7, 7))
    eventually(lambda: "held in the spool" in daemon.log, timeout=90)
    assert [problem.split(":")[0] for problem in daemon.status()["problems"]] == ["kafka"]
    daemon.write(*lines(14, 7))
    assert daemon.stop(timeout=10) == 0
    embedded.signal(signal.SIGCONT)
    assert_exactly(daemon.start(), 21)
    assert list(dict.fromkeys(records.column(daemon.records("coils"), "value"))) == list(range(21))


def test_clean_restarts_send_nothing_again(broker, start):
    daemon = start({"coils": COILS, "plug": PLUG}, broker=broker)
    for step in range(3):
        daemon.write(*lines(100 * step, 100), f"plug,cell_id=east field={step}")
        daemon.restart()
    daemon.flush()
    assert sorted(records.column(daemon.records("coils"), "value")) == list(range(300))
    assert len(daemon.records("plug")) == 3


def test_a_lost_checkpoint_is_made_up_for_by_reading_kafka(broker, start):
    daemon = start({"coils": COILS}, broker=broker)
    daemon.write(*lines(0, 100))
    daemon.stop()
    (segments(daemon)[0].parent / "checkpoint.json").unlink()
    assert_exactly(daemon.start(), 100)
    assert sorted(records.column(daemon.records("coils"), "value")) == list(range(100))


def test_sigterm_keeps_what_is_still_lingering_or_in_the_socket(start):
    daemon = start({"coils": COILS}, batch={"linger": "1h"})
    with daemon.connect() as connection:
        connection.sendall("\n".join(lines(0, 50000)).encode() + b"\n")
        assert daemon.stop() == 0
    assert_exactly(daemon.start(), 50000)


def test_three_samples_then_silence_reach_kafka(start):
    daemon = start({"coils": COILS, "counts": COUNTS}, {"adc": frames("M01", burst_gap="1h")})
    with daemon.connect() as text, daemon.connect("adc") as binary:
        text.sendall("\n".join(lines(0, 3)).encode() + b"\n")
        binary.sendall(struct.pack("<3h", 1, 2, 3))
        eventually(lambda: sorted(records.column(daemon.records("coils"), "value")) == [0, 1, 2])
        eventually(lambda: records.column(daemon.records("counts"), "counts") == [1, 2, 3])


@pytest.mark.parametrize("then", ["silence", "more"])
@pytest.mark.parametrize("tiered", [False, True])
def test_a_broker_that_comes_back_without_its_tail(embedded, start, tmp_path, tiered, then):
    daemon = start({"coils": COILS, "plug": PLUG}, broker=embedded)
    daemon.write(*lines(0, 100), "plug,cell_id=east field=1 1")
    daemon.published()
    embedded.stop()
    shutil.copytree(embedded.data, tmp_path / "earlier")
    embedded.start()
    daemon.write(*lines(100, 100), "plug,cell_id=east ion_temp=2 2")
    daemon.flush() if tiered else daemon.published()
    embedded.stop()
    shutil.rmtree(embedded.data)
    shutil.move(tmp_path / "earlier", embedded.data)
    count = 200
    while then == "more" and count < 700:
        daemon.write(*lines(count, 100))
        count += 100
    embedded.start()
    eventually(lambda: sorted(records.column(daemon.records("coils"), "value")) == list(range(count)))
    assert_exactly(daemon, count)
    assert daemon.values("plug", column="ion_temp") == [None, 2]
    assert daemon.state("plug", "east")["ion_temp"] == 2
    assert daemon.metric("ingestd_publish_rewinds_total", topic="coils") == 1


def test_a_spool_restored_from_a_copy(broker, start, tmp_path):
    daemon = start({"coils": COILS}, broker=broker)
    daemon.write(*lines(0, 100))
    daemon.signal(signal.SIGSTOP)
    shutil.copytree(daemon.data / "spool", tmp_path / "copy")
    daemon.signal(signal.SIGCONT)
    daemon.write(*lines(100, 100))
    daemon.flush()
    daemon.stop()
    shutil.rmtree(daemon.data / "spool")
    shutil.move(tmp_path / "copy", daemon.data / "spool")
    daemon.start().write(*lines(200, 100))
    assert_exactly(daemon, 300)


def test_a_deleted_topic_is_recreated_and_filled_again(broker, start):
    daemon = start({"coils": COILS, "other": COILS}, broker=broker)
    daemon.write(*lines(0, 100))
    daemon.flush()
    daemon.write(*lines(100, 100))
    daemon.published()
    client = admin(broker.addresses)
    client.delete_topics([daemon.topic("coils")])[daemon.topic("coils")].result()
    daemon.write(*lines(200, 100), *lines(0, 5, "other"))
    assert_exactly(daemon, 300)
    assert daemon.tiered("other") == list(range(5))
    eventually(lambda: daemon.run("status").returncode == 0)


@pytest.mark.parametrize(("before", "after"), [(1, 4), (4, 1)])
def test_a_topic_recreated_with_other_partitions_repeats_nothing(embedded, make_daemon, before, after):
    daemon = make_daemon({"coils": COILS}, broker=embedded)
    client, name = admin(embedded.addresses), daemon.topic("coils")
    client.create_topics([NewTopic(name, before)])[name].result()
    daemon.start().write(*lines(0, 100))
    daemon.flush()
    daemon.stop()
    client.delete_topics([name])[name].result()
    client.create_topics([NewTopic(name, after)])[name].result()
    daemon.start().write(*lines(100, 100))
    if after < before:
        eventually(lambda: daemon.problem("has 1 partitions and had 4"))
        client.create_partitions([NewPartitions(name, 4)])[name].result()
    assert_exactly(daemon, 200)


def test_a_forbidden_topic_is_held_says_why_and_holds_up_no_other(apache, certificates, start):
    kafka = {
        "tls": {"ca": str(certificates / "ca.pem")},
        "sasl": {"mechanism": "plain", "user": "daq", "password": PASSWORD},
    }
    daemon = start({"coils": COILS, "other": COILS}, brokers=[f"127.0.0.1:{apache.sasl_port}"], kafka=kafka)
    daemon.write(*lines(0, 100))
    daemon.flush()
    client = admin(apache.addresses)
    grant = [ResourceType.TOPIC, daemon.topic("coils"), ResourcePatternType.LITERAL, "User:daq", "*"]
    for future in client.create_acls([AclBinding(*grant, AclOperation.READ, AclPermissionType.ALLOW)]).values():
        future.result()
    count = 100

    def refused():
        nonlocal count
        daemon.write(*lines(count, 1))
        count += 1
        return daemon.problem("TOPIC_AUTHORIZATION_FAILED")

    eventually(refused)
    daemon.write(*lines(0, 5, "other"))
    assert eventually(lambda: len(daemon.values("other")) == 5)
    for future in client.delete_acls([AclBindingFilter(*grant, AclOperation.ANY, AclPermissionType.ANY)]).values():
        future.result()
    assert_exactly(daemon, count)
    eventually(lambda: daemon.run("status").returncode == 0)


def test_blocks_are_split_to_a_topics_size_limit(apache, make_daemon):
    wide = COILS | ONE | {"fields": {"value": FLOAT, "profile": FLOAT | {"shape": [-1]}}}
    daemon = make_daemon({"coils": wide, "counts": COUNTS | ONE}, {"adc": frames("M01", rate=3e6)}, apache)
    client = admin(apache.addresses)
    small = [NewTopic(daemon.topic(name), 1, config={"max.message.bytes": "8000"}) for name in ("coils", "counts")]
    for future in client.create_topics(small).values():
        future.result()
    daemon.start()
    sent = np.random.default_rng(1).integers(-30000, 30000, 100_000, dtype="<i2")
    daemon.send(sent.tobytes(), "adc")
    rows = [{"coil_id": "PF1", "time": n, "value": n, "profile": [0.5] * (2000 if n == 7 else 100)} for n in range(50)]
    daemon.post("coils", rows)
    assert (daemon.letters("coils"), daemon.tiered("coils")) == ([], list(range(50)))
    assert daemon.tiered("coils", "profile")[7] == [0.5] * 2000
    table = daemon.read("counts", "--raw")
    assert np.array_equal(table["counts"], sent)
    assert np.array_equal(table["time"].to_numpy() - table["time"][0].as_py(), (np.arange(len(sent)) * 1000 + 1) // 3)


def test_a_damaged_spool_delivers_all_that_is_intact(embedded, start):
    daemon = start({"coils": COILS | ONE}, broker=embedded)
    daemon.write("coils,coil_id=PF1 value=0 0")
    daemon.restart()
    embedded.stop()
    for segment in ([1, 2, 3], [4], [5, 6]):
        for n in segment:
            daemon.write(f"coils,coil_id=PF1 value={n} {n}")
        daemon.restart()
    daemon.stop()
    released, flipped, missing, torn = segments(daemon)
    released.unlink()
    content = bytearray(flipped.read_bytes())
    content[len(content) // 2] ^= 0x10
    flipped.write_bytes(content)
    missing.unlink()
    torn.write_bytes(torn.read_bytes()[:-5])
    embedded.start()
    daemon.start().write("coils,coil_id=PF1 value=7 7")
    daemon.flush()
    assert daemon.tiered("coils") == [0, 1, 3, 5, 7]
    entry = (len(content) - 16) // 3
    assert sorted(file.stat().st_size for file in torn.parent.glob("*.damaged")) == [entry - 5, entry]
    assert daemon.metric("ingestd_spool_damaged_bytes_total") == 3 * entry - 5 + 16
    assert daemon.problem("damage")
    refused = daemon.run("read", "coils")
    assert (refused.returncode, refused.stdout) == (1, b"")
    assert sum(map(int, re.findall(rb"(\d+) samples? (?:was|were) accepted but", refused.stderr))) == 3, refused.stderr


def test_a_newer_spool_is_refused_and_left_alone(start):
    daemon = start({"coils": COILS})
    daemon.write(*lines(0, 1))
    daemon.stop()
    checkpoint = segments(daemon)[0].parent / "checkpoint.json"
    checkpoint.write_text(checkpoint.read_text().replace('"version":2', '"version":3'))
    before = {path: path.read_bytes() for path in checkpoint.parent.iterdir()}
    result = daemon.run("run", "-c", daemon.file)
    assert (result.returncode, b"format version 3" in result.stderr) == (1, True)
    assert before == {path: path.read_bytes() for path in checkpoint.parent.iterdir()}


def test_confirmed_segments_go_after_their_grace(start):
    daemon = start({"coils": COILS}, spool={"grace": "1s"})
    daemon.write(*lines(0, 10))
    eventually(lambda: not segments(daemon))
    daemon.write(*lines(10, 10))
    eventually(lambda: not segments(daemon))
    daemon.restart().write(*lines(20, 10))
    assert_exactly(daemon, 30)
    assert daemon.metric("ingestd_spool_damaged_bytes_total") == 0


def test_many_small_requests_share_their_syncs(start):
    daemon = start({"coils": COILS})
    clients, each = 200, 500
    connections = [daemon.connect_http() for _ in range(clients)]
    began = time.monotonic()
    for step in range(each):
        for client, connection in enumerate(connections):
            (body,) = lines(step * clients + client, 1)
            connection.sendall(
                f"POST /write HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
            )
        for connection in connections:
            assert connection.recv(4096).startswith(b"HTTP/1.1 204")
    syncs = daemon.metric("ingestd_spool_syncs_total", topic="coils")
    assert syncs <= (time.monotonic() - began) / 0.002 + 1
    assert syncs < clients * each / 2
    for connection in connections:
        connection.close()
    assert_exactly(daemon, clients * each)
