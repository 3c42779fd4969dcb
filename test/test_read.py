"""`ingestd read`: one result from both tiers, its filters and its errors."""

import io
import random

import pyarrow.parquet as pq

from harness.daemon import COILS, FLOAT

PROBES = {"class": "measurement", "key": "probe", "labels": ["axis", "run"], "fields": {"value": FLOAT}}


def test_both_tiers_merge_series_by_series_in_time_order(broker, start):
    daemon = start({"probes": PROBES}, broker=broker)
    samples = [(f"p{probe}", axis, at) for probe in range(7) for axis in "rz" for at in range(150)]
    shuffled = random.Random(1).sample(samples, len(samples))
    for first in range(0, len(shuffled), 300):
        if first in (600, 1200):
            daemon.flush()
        daemon.write(*(f"probes,probe={p},axis={a} value={at} {at}" for p, a, at in shuffled[first : first + 300]))
    daemon.published()

    def read(*flags):
        table = daemon.read("probes", *flags)
        assert table["value"].to_pylist() == table["time"].to_pylist()
        return [tuple(row.values()) for row in table.select(["probe", "axis", "time"]).to_pylist()]

    assert len(daemon.tiered("probes")) == 1200
    assert read() == samples
    assert daemon.read("probes").column_names == ["time", "probe", "axis", "run", "shot_id", "value", "unit"]
    assert read("--key", "p5", "--key", "p1") == [s for probe in ("p5", "p1") for s in samples if s[0] == probe]
    assert read("--label", "axis=z") == [s for s in samples if s[1] == "z"]
    assert read("--label", "axis=r", "--label", "axis=z", "--label", "run=") == samples
    assert read("--from", "10", "--to", "1970-01-01T01:00:00.000000020+01:00") == [
        s for s in samples if 10 <= s[2] < 20
    ]
    assert read("--from", "-1h") == read("--from", "5", "--to", "5") == read("--label", "run=1") == []


def test_an_empty_result_is_still_a_table(start):
    daemon = start({"coils": COILS})
    assert daemon.cli("read", "coils") == b"time,coil_id,shot_id,value,unit\n"
    assert daemon.cli("read", "coils", "--format", "jsonl") == b""
    assert pq.read_table(io.BytesIO(daemon.cli("read", "coils", "--format", "parquet"))).shape == (0, 5)
    assert daemon.read("coils").schema.field("value").metadata == {b"unit": b"A"}


def test_without_kafka_only_a_read_that_needs_it_fails(embedded, start):
    daemon = start({"coils": COILS}, broker=embedded)
    daemon.write("coils,coil_id=PF1 value=1 1")
    daemon.flush()
    daemon.write("coils,coil_id=PF1 value=2 2")
    daemon.published()
    embedded.kill()
    assert daemon.values("coils", "--to", "2") == [1]
    refused, partial = daemon.run("read", "coils"), daemon.run("read", "coils", "--allow-partial")
    assert (refused.returncode, refused.stdout, b"Kafka cannot be read" in refused.stderr) == (1, b"", True)
    assert (partial.returncode, partial.stdout.count(b"PF1"), b"Kafka cannot be read" in partial.stderr) == (0, 1, True)
