"""Counts are packed once. Readers that share no code with ingestd find the same counts in records and in cold files."""

import struct
from types import SimpleNamespace

import duckdb
import ingestd
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.daemon import COILS, COUNTS, frames
from harness.docs import blocks

ROWS = 150_001
NOON = 1_740_830_400 * 10**9


def signals(dtype):
    """A column each of faint noise, a constant, steps over the whole scale, and noise that grows to fill it."""
    random, limits = np.random.default_rng(1), np.iinfo(dtype)
    growing = random.integers(0, 2 ** np.linspace(1, limits.bits, ROWS)).astype(dtype)
    steps = random.choice([limits.min, limits.max, 1], ROWS)
    return np.stack([random.integers(0, 30, ROWS), np.full(ROWS, limits.max), steps, growing], axis=1).astype(dtype)


@pytest.mark.parametrize("dtype", ["int16", "uint16", "int32", "uint32"])
def test_other_readers_unpack_every_type(dtype, start, tmp_path):
    sent, keys = signals(dtype), "abcd"
    feed = frames(*keys, sample=f"{dtype}le", rate=1e6, burst_gap="1m", max_skew="0s")
    daemon = start({"counts": COUNTS | {"counts": {"type": dtype}, "partitions": 1}}, {"adc": feed})
    daemon.send(sent.tobytes(), "adc")
    daemon.published()
    found = daemon.records("counts")
    assert {(each.headers["content-type"], each.headers["ingestd-format"]) for each in found} == {
        ("application/vnd.apache.parquet", "2")
    }
    for column, key in enumerate(keys):
        own = [each for each in found if each.key == key]
        files = [tmp_path / f"{key}{number}.parquet" for number in range(len(own))]
        for file, record in zip(files, own, strict=True):
            file.write_bytes(record.value)
        by_duckdb = duckdb.read_parquet([str(file) for file in files]).fetchnumpy()["counts"]
        for counts in np.concatenate([each.table()["counts"] for each in own]), by_duckdb:
            assert counts.dtype == sent.dtype
            assert np.array_equal(counts, sent[:, column])

    daq = ingestd.connect(daemon.url)
    assert np.array_equal(daq.read("counts", raw=True).to_numpy(), sent.T)
    daemon.flush()
    assert np.array_equal(daq.read("counts", raw=True).to_numpy(), sent.T)
    (file,) = daemon.files("counts")
    for table in pq.read_table(file), daemon.sql("counts", "from samples"), pl.read_parquet(file).to_arrow():
        assert np.array_equal(table["counts"], sent.T.ravel())
    limit = np.iinfo(dtype).max
    assert daemon.sql("counts", f"from samples where counts = {limit}").num_rows == (sent == limit).sum()
    chunk = pq.read_metadata(file).row_group(0).column(4)
    assert (chunk.path_in_schema, chunk.has_column_index, chunk.has_offset_index) == ("counts", True, True)


def test_kafka_does_not_compress_packed_noise_again(apache, start):
    daemon = start({"counts": COUNTS | {"partitions": 1, "linger": "1m"}}, {"adc": frames("a", rate=1e6)}, apache)
    daemon.send(np.random.default_rng(1).integers(0, 16, 40_000, "<i2").tobytes(), "adc")
    daemon.flush()
    segment = (apache.nodes[0].data / f"{daemon.topic('counts')}-0" / f"{0:020}.log").read_bytes()
    (attributes,) = struct.unpack_from(">h", segment, 21)
    assert (attributes & 7, len(segment) < 0.7 * 40_000) == (0, True)


def test_the_consumer_in_the_manual(start):
    daemon = start({"counts": COUNTS, "coils": COILS}, {"adc": frames({"key": "a", "slope": 0.5}, rate=3)})
    daemon.send(struct.pack("<1h", -8), "adc")
    daemon.write("counts,coil_id=b counts=6i,slope=2,intercept=1 7", "coils,coil_id=c value=1.5 9")
    daemon.published()
    found = {}
    for record in daemon.records("counts") + daemon.records("coils"):
        headers = [(name, value.encode()) for name, value in record.headers.items()]
        names = {"message": SimpleNamespace(value=lambda r=record: r.value, headers=lambda h=headers: h)}
        exec(blocks("docs/reading.md", "python")[-1], names)
        found[record.key] = (names["time_ns"].tolist(), names["values"].tolist())
    assert found == {
        "a": (daemon.read("counts", "--key", "a")["time"].to_pylist(), [-4]),
        "b": ([7], [13]),
        "c": ([9], [1.5]),
    }


def test_the_client_scales_and_spaces_samples_as_the_daemon_does(start):
    daemon = start({"counts": COUNTS, "coils": COILS})
    daq, counts = ingestd.connect(daemon.url), np.random.default_rng(1).integers(-3000, 3000, 40_000, "i2")
    daemon.shot("trigger", 1, NOON + 7)
    times = NOON + 1000 * np.arange(len(counts))
    with_nulls = pa.array(counts, mask=counts > 2990)
    for key, column, slope, intercept, first, last in [
        ("a", counts, 0.1, 0.0, 0, 20_000),
        ("a", counts, -0.3, 0.7, 20_000, 40_000),  # the calibration changes within the series
        ("b", with_nulls, -1e-3, 0.0, 0, 40_000),
    ]:
        rows = {"time": times[first:last], "counts": column[first:last]}
        daq.write(
            "counts",
            pa.table(rows | {"slope": [slope] * (last - first), "intercept": [intercept] * (last - first)}),
            key=key,
            shot=1,
        )
    # Two posts that are each evenly spaced, with a pause between them that is no hole.
    for late in 0, 10**9:
        daq.write("coils", counts / 7, key="c", shot=1, start=NOON + late, rate=1e6)
    daemon.published()
    assert "time" not in max(daemon.records("coils"), key=lambda record: len(record.value)).table().column_names

    for _ in "in Kafka", "in Parquet":
        for topic, options in ("counts", {}), ("counts", {"raw": True}), ("counts", {"points": 50}), ("coils", {}):
            answer = daemon.get(f"/v1/samples/{topic}", params={"format": "arrow", "shot": 1} | options)
            plain, result = pa.ipc.open_stream(answer.content).read_all(), daq.read(topic, shot=1, **options)
            assert result.to_arrow().equals(plain, check_metadata=True)
            if "points" not in options:
                assert result.to_numpy().tobytes() == plain[result.fields[0]].to_numpy().tobytes()
        assert not any(series.get("holes") for series in daq.shot(daemon.machine, 1)["series"])
        daemon.flush()


@pytest.mark.parametrize("spread", [3, 300])
def test_apache_kafka_and_other_readers_expand_scaled_counts(spread, apache, start):
    """ingestd writes these zstd frames itself. The broker, the consumer and pyarrow each bring their own zstd."""
    daemon = start({"coils": COILS | {"partitions": 1}}, {}, apache)
    values = np.random.default_rng(1).normal(0, spread, 300_000).round() * 0.000305176
    daq = ingestd.connect(daemon.url)
    daq.write("coils", pa.table({"time": NOON + 1000 * np.arange(len(values)), "value": values}), key="a")
    daemon.published()
    records = [record.table()["value"] for record in daemon.records("coils")]
    assert np.array_equal(np.concatenate(records), values)
    segment = apache.nodes[0].data / f"{daemon.topic('coils')}-0" / f"{0:020}.log"
    assert segment.stat().st_size < 3 * len(values)
    daemon.flush()
    assert np.array_equal(pq.read_table(daemon.files("coils"))["value"], values)


def test_raw_counts_are_not_labelled_with_the_unit_of_their_values(start):
    daemon = start({"counts": COUNTS}, {"adc": frames({"key": "a", "slope": 0.5, "unit": "V"})})
    daemon.send(struct.pack("<2h", -8, 3), "adc")
    daq = ingestd.connect(daemon.url)
    daemon.published()
    for raw, field, units in (False, "value", {"units": "V"}), (True, "counts", {}):
        result = daq.read("counts", raw=raw)
        assert result.to_arrow()["unit"].to_pylist() == ["V", "V"]
        assert result.units.get(field) == units.get("units")
        assert result.to_xarray()[field].attrs == units
        assert result.to_xarray(separate=True)["a"].attrs.get("units") == units.get("units")
