"""Kafka to Parquet: when files are written, and that each sample is in them once."""

import contextlib
import os
import shutil
import threading
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from confluent_kafka import TopicPartition

from harness import records
from harness.brokers import admin
from harness.daemon import COILS, COUNTS, FLOAT, frames
from harness.process import eventually

ONE = {"partitions": 1}


def lines(first, count, key="PF1"):
    return [f"coils,coil_id={key} value={n} {n}" for n in range(first, first + count)]


def noise(count):
    return np.random.default_rng(count).integers(-2000, 2000, count, dtype="<i2")


def test_a_silent_topic_is_tiered_by_age(broker, start, store):
    daemon = start({"coils": COILS | {"tier_after": "3s"}, "later": COILS}, broker=broker, **store())
    daemon.write(*lines(0, 3), "later,coil_id=PF1 value=1")
    eventually(lambda: daemon.metric("ingestd_samples_tiered_total", topic="coils") == 3)
    assert daemon.tiered("coils") == [0, 1, 2]
    assert daemon.files("later") == []


def test_the_end_of_a_shot_tiers_its_machine(start, store):
    daemon = start({"coils": COILS, "other.diag.coils": COILS | {"aliases": []}}, **store())
    daemon.shot("start", "1")
    daemon.write("coils,coil_id=PF1 value=1", "other.diag.coils,coil_id=PF1 value=1")
    daemon.shot("end", "1")
    eventually(lambda: daemon.files("coils") and daemon.files("shots"))
    assert daemon.tiered("coils", "shot_id") == ["1"]
    assert daemon.files("other.diag.coils") == []


def test_a_full_file_is_written_without_waiting(start, store):
    daemon = start({"counts": COUNTS | ONE}, {"adc": frames("M01", "M02", rate=1e6)}, **store(file_size="1MiB"))
    sent = noise(4_000_000)
    daemon.send(sent.tobytes(), "adc")
    eventually(lambda: len(daemon.files("counts")) >= 4)
    daemon.flush()
    *full, _ = [file.stat().st_size for file in daemon.files("counts")]
    assert all(2**20 <= size < 1.5 * 2**20 for size in full)
    assert np.array_equal(daemon.read("counts", "--raw")["counts"], sent.reshape(-1, 2).T.ravel())


def test_late_samples_and_many_series_still_make_one_large_file(start, store):
    daemon = start({"coils": COILS | ONE}, **store())
    for step in range(20):
        at = (10**18, 5, 10**17)[step % 3] + step
        daemon.write(*(f"coils,coil_id=c{n} value={step} {at}" for n in range(500)))
    daemon.flush()
    (file,) = daemon.files("coils")
    assert pq.read_metadata(file).num_row_groups == 1
    keys = pq.read_table(file)["coil_id"].to_pylist()
    assert (len(keys), keys) == (10000, sorted(keys))


def test_a_kill_while_tiering_shows_no_partial_file(embedded, start):
    daemon = start({"counts": COUNTS | ONE}, {"adc": frames("M01", rate=1e7)}, embedded)
    sent = noise(40_000_000)
    daemon.send(sent.tobytes(), "adc")
    daemon.published()
    flushing = threading.Thread(target=daemon.run, args=["flush"])
    flushing.start()
    while flushing.is_alive() and not any(file.stat().st_size for file in daemon.cold.glob(".staging/*")):
        time.sleep(0.001)
    daemon.kill()
    flushing.join()
    assert any(daemon.cold.glob(".staging/*")), "the kill came too late to prove anything"
    assert daemon.files("counts") == []
    daemon.start().flush()
    assert np.array_equal(pq.read_table(daemon.files("counts"), columns=["counts"])["counts"], sent)
    assert not any(daemon.cold.glob(".staging/*"))


def test_two_daemons_tier_one_range_and_each_sample_is_there_once(broker, start, store):
    cold = store(file_size="16KiB")
    first = start({"coils": COILS}, broker=broker, **cold)
    second = start({"coils": COILS}, broker=broker, services=["tier"], **cold)
    for step in range(6):
        first.write(*(line for n in range(8) for line in lines(8000 * step + 1000 * n, 1000, f"PF{n}")))
        first.published()
        racers = [threading.Thread(target=daemon.flush) for daemon in (first, second)]
        for racer in racers:
            racer.start()
        for racer in racers:
            racer.join()
    assert first.tiered("coils") == list(range(48000))
    assert sum(daemon.metric("ingestd_samples_tiered_total") for daemon in (first, second)) == 48000


def test_unusable_records_are_dead_letters_and_the_partition_moves_on(broker, start, store):
    daemon = start({"coils": COILS | ONE}, broker=broker, **store())
    daemon.write(*lines(0, 2))
    daemon.published()
    (real,) = daemon.records("coils")
    endless = b"\xff\xff\xff\xff\xff\xff\xff\x7f"
    for value, headers in [(b"hello", None), (real.value[:-40], real.headers), (endless, real.headers)]:
        records.produce(daemon.brokers, daemon.topic("coils"), "PF1", value, headers)
    records.produce(daemon.brokers, daemon.topic("coils"), "PF1", real.value, real.headers)
    daemon.write(*lines(2, 2))
    assert daemon.values("coils") == [0, 1, 2, 3]
    assert [(letter.value, letter.headers["reason"]) for letter in daemon.letters("coils")] == [
        (b"hello", "foreign"),
        (real.value[:-40], "undecodable"),
        (endless, "undecodable"),
    ]
    assert daemon.tiered("coils") == [0, 1, 2, 3]
    assert daemon.metric("ingestd_samples_deduplicated_total") == 2
    assert len(daemon.restart().letters("coils")) == 3


def test_another_writer_that_follows_the_documented_format_is_tiered(start):
    daemon = start({"coils": COILS | ONE})
    table = pa.table({"value": [1.0, 2.0]}, metadata={"start_ns": "10", "rate_hz": "1e8", "label.axis": "r"})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    headers = {"content-type": "application/vnd.apache.arrow.stream", "ingestd-source": "scope", "ingestd-seq": "0"}
    records.produce(daemon.brokers, daemon.topic("coils"), "PF1", sink.getvalue().to_pybytes(), headers)
    daemon.flush()
    assert daemon.sql("coils", "select time, coil_id, axis, value from samples").to_pylist() == [
        {"time": 10, "coil_id": "PF1", "axis": "r", "value": 1},
        {"time": 20, "coil_id": "PF1", "axis": "r", "value": 2},
    ]


def test_a_field_that_the_tiering_host_does_not_know_is_tiered(embedded, start, store):
    wider = COILS | ONE | {"fields": COILS["fields"] | {"volts": FLOAT}}
    new = start({"coils": wider}, broker=embedded, services=["ingest"], **store())
    old = start({"coils": COILS | ONE}, broker=embedded, **store())
    for step in range(0, 10, 2):
        old.write(*lines(step, 1))
        old.published()
        new.write(f"coils,coil_id=PF1 value={step + 1},volts=5 {step + 1}")
        new.published()
    expected = {"value": list(range(10)), "volts": [None, 5] * 5}
    assert old.read("coils").select(["value", "volts"]).to_pydict() == expected
    old.flush()
    assert old.read("coils").select(["value", "volts"]).to_pydict() == expected
    assert old.sql("coils", "select value, volts from samples order by time").to_pydict() == expected
    assert len(old.files("coils")) == 2


def test_files_do_not_depend_on_the_local_zone(start, store):
    found = []
    for zone in ("UTC", "Australia/Lord_Howe"):
        daemon = start({"coils": COILS}, env={"TZ": zone}, **store(url=f"{store()['cold']['url']}/{zone}"))
        daemon.write(*(f"coils,coil_id=PF1 value=1 {1743865200 + 900 * n}" for n in range(-4, 4)), precision="s")
        daemon.flush()
        files = daemon.files("coils")
        found.append(
            ([file.relative_to(daemon.cold) for file in files], pq.read_table(files), daemon.cli("read", "coils"))
        )
    assert found[0] == found[1]


def test_a_small_embedded_broker_gives_its_disk_back(start):
    kafka = {"embedded": {"listen": "127.0.0.1:0", "max_size": "1MiB"}}
    daemon = start({"counts": COUNTS | ONE}, {"adc": frames("M01", rate=1e6)}, kafka=kafka)
    sent = np.random.default_rng(1).integers(-(2**15), 2**15, 6 * 2**20, dtype="<i2")
    daemon.send(sent.tobytes(), "adc")
    daemon.flush()

    def on_disk():
        with contextlib.suppress(FileNotFoundError):
            return sum(file.stat().st_size for file in (daemon.data / "broker").rglob("*.dat"))

    eventually(lambda: (on_disk() or sent.nbytes) < sent.nbytes / 3)
    assert np.array_equal(daemon.read("counts", "--raw")["counts"], sent)


def test_the_embedded_broker_deletes_only_what_is_tiered(start):
    topics = {"coils": COILS | ONE, "expired": COILS | ONE | {"retention": "2s"}}
    daemon = start(topics, kafka={"embedded": {"listen": "127.0.0.1:0", "max_size": "0"}}, services=["ingest", "serve"])

    def count(name):
        return len(records.consume(daemon.status()["kafka"]["brokers"], daemon.topic(name)))

    for n in range(5):
        daemon.write(*lines(n, 1), f"expired,coil_id=PF1 value={n} {n}")
    time.sleep(11)  # two sweeps
    assert (count("coils"), count("expired")) == (5, 5)
    del daemon.config["services"]
    daemon.restart().flush()
    eventually(lambda: (count("coils"), count("expired")) == (1, 1))
    daemon.restart().write(*lines(5, 1))
    assert daemon.values("coils") == list(range(6))


def test_falling_behind_shows_before_data_expires(start):
    daemon = start({"coils": COILS | {"tier_after": "1s", "retention": "10s"}})
    daemon.cold.touch()  # a file where the folder should be
    daemon.write(*lines(0, 3))
    eventually(lambda: daemon.problem("older than tier_after"))
    assert daemon.metric("ingestd_tiering_lag_seconds", topic="coils") > 1
    assert daemon.metric("ingestd_tiering_margin_seconds", topic="coils") < 9
    assert daemon.run("status").returncode == 1
    os.remove(daemon.cold)
    eventually(lambda: daemon.run("status").returncode == 0)
    assert daemon.tiered("coils") == [0, 1, 2]


def test_a_gap_is_recorded_and_reads_across_it_fail(apache, start, store):
    daemon = start({"coils": COILS | ONE}, broker=apache, **store())
    daemon.write(*lines(0, 10))
    daemon.flush()
    for first in (10, 20, 30):
        daemon.write(*lines(first, 10))
    daemon.published()
    client = admin(apache.addresses)
    for future in client.delete_records([TopicPartition(daemon.topic("coils"), 0, 3)]).values():
        future.result()
    daemon.stop()
    shutil.rmtree(daemon.data / "spool")  # as the end of its grace would
    assert b"samples were accepted" in daemon.start().run("read", "coils").stderr
    daemon.write(*lines(40, 10))
    daemon.flush()
    assert b'"gaps":' in pq.read_metadata(daemon.files("coils")[-1]).metadata[b"ingestd.progress"]
    across = daemon.restart().run("read", "coils", "--from", "15", "--to", "35")
    assert (across.returncode, across.stdout, b"10 samples" in across.stderr) == (1, b"", True)
    partial = daemon.run("read", "coils", "--from", "15", "--to", "35", "--allow-partial")
    assert (partial.returncode, partial.stdout.count(b"PF1"), b"10 samples" in partial.stderr) == (0, 5, True)
    assert daemon.values("coils", "--to", "10") == list(range(10))
    assert daemon.values("coils", "--from", "30") == list(range(30, 50))
    assert (daemon.run("status").returncode, daemon.metric("ingestd_open_gap_samples")) == (1, 20)
    assert daemon.tiered("coils") == [*range(10), *range(30, 50)]


def test_newer_records_and_files_are_refused_and_left_alone(start):
    daemon = start({"coils": COILS | ONE, "filed": COILS | ONE})
    daemon.write(*lines(0, 1), "filed,coil_id=PF1 value=1 1")
    daemon.flush()
    (real,) = daemon.records("coils")
    records.produce(daemon.brokers, daemon.topic("coils"), "PF1", b"?", real.headers | {"ingestd-format": "3"})
    (first,) = daemon.files("filed")
    file = first.with_name("0000000001.parquet")
    pq.write_table(pq.read_table(first).replace_schema_metadata({"ingestd.format": "3"}), file)
    newer = file.read_bytes()
    daemon.write("filed,coil_id=PF1 value=2 2")
    flushed = daemon.run("flush")
    for name, files in ("coils", 1), ("filed", 2):
        assert b"format version 3" in daemon.run("read", name).stderr
        assert len(daemon.files(name)) == files
    assert (flushed.returncode, flushed.stderr.count(b"run a newer ingestd")) == (1, 2)
    assert (file.read_bytes(), daemon.metric("ingestd_dead_letters_total")) == (newer, 0)


def test_a_field_that_becomes_a_label_stalls_nothing(start):
    daemon = start({"coils": COILS | ONE | {"fields": {"value": FLOAT, "mode": FLOAT}}})
    daemon.write("coils,coil_id=PF1 value=1,mode=7 1")
    daemon.declare("coils", COILS | ONE | {"labels": ["mode"]})
    assert daemon.reload() is None
    daemon.write("coils,coil_id=PF1,mode=H value=2 2")
    daemon.flush()
    assert daemon.values("coils", "--to", "2", column="mode") == [7]
    assert daemon.values("coils", "--from", "2", column="mode") == ["H"]
    assert b"narrow the window" in daemon.run("read", "coils").stderr
