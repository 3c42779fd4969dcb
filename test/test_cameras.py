"""Samples that are larger than a Kafka record: from a frames feed, from Python and over PVAccess."""

import csv
import io
import json
import re
import threading
from pathlib import Path

import ingestd
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from p4p.nt import NTNDArray
from p4p.server import Server
from p4p.server.thread import SharedPV

from harness import records
from harness.daemon import frames, run
from harness.docs import blocks
from harness.process import eventually

NOON = 1_700_000_000 * 10**9


def camera(kind="uint16", shape=(1024, 1024), **more):
    fields = {"image": {"type": kind, "shape": list(shape)}}
    return {"class": "measurement", "key": "camera_id", "fields": fields, "partitions": 1} | more


def feed(*keys, **settings):
    return {"camera": frames(*keys or ["CAM1"], topic="camera", **{"sample": "uint16le", "rate": 100} | settings)}


def film(count, shape=(1024, 1024), kind="uint16"):
    noise = np.random.default_rng(count).bytes(count * int(np.prod(shape)) * np.dtype(kind).itemsize)
    if kind == "bool":
        return np.frombuffer(noise, "u1").reshape(count, *shape) > 127
    return np.frombuffer(noise, kind).reshape(count, *shape)


def bytes_of(column):
    values = column.combine_chunks()
    while pa.types.is_nested(values.type):
        values = values.flatten()
    return values.to_numpy(zero_copy_only=False).tobytes()


def in_files(daemon, name="camera", column="image"):
    return b"".join(bytes_of(pq.read_table(file)[column]) for file in daemon.files(name))


def peak_mib(daemon):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{daemon.child.pid}/status").read_text())[1]) / 1024


def test_a_film_comes_back_bit_for_bit_from_each_tier(broker, start, tmp_path):
    daemon, sent = start({"camera": camera()}, feed(), broker), film(12)
    daemon.send(sent.tobytes(), "camera")
    daq, topic = ingestd.connect(daemon.url), daemon.topic("camera")
    daemon.accepted(12)
    for _ in ("Kafka", "Parquet"):
        table = daemon.read("camera")
        times = table["time"].to_pylist()
        assert (bytes_of(table["image"]) == sent.tobytes(), set(np.diff(times))) == (True, {10**7})
        assert np.array_equal(daq.read(topic).to_numpy(), sent[np.newaxis])
        one = daemon.read("camera", "--from", times[7], "--to", times[7] + 1)
        assert bytes_of(one["image"]) == sent[7].tobytes()
        daemon.flush()
    assert in_files(daemon) == sent.tobytes()
    assert {pq.read_metadata(file).num_row_groups for file in daemon.files("camera")} == {12}
    written = pq.read_table(io.BytesIO(daemon.cli("read", topic, "--format", "parquet")))
    assert bytes_of(written["image"]) == sent.tobytes()
    stats = next(csv.DictReader(io.StringIO(daemon.cli("stats", topic, "--format", "csv").decode())))
    assert float(stats["mean"]) == pytest.approx(sent.mean())

    example = {}
    exec(blocks("docs/feeds/cameras.md", "python")[1], example)
    joined = [example["join"](record.value, record.headers) for record in daemon.records("camera")]
    assert b"".join(bytes_of(table["image"]) for table in joined if table) == sent.tobytes()


def test_the_largest_sample_passes_within_the_default_memory(start):
    shape = (4096, 8192)
    daemon, sent = start({"camera": camera(shape=shape)}, feed()), film(3, shape)
    daq, topic = ingestd.connect(daemon.url), daemon.topic("camera")
    sender = threading.Thread(target=daemon.send, args=(sent[:2].tobytes(), "camera"))
    sender.start()
    daq.write(topic, sent[2:], key="CAM2", time=[NOON])
    sender.join()
    daemon.accepted(3)
    assert bytes_of(daemon.read("camera")["image"]) == sent.tobytes()
    daemon.flush()
    assert bytes_of(daemon.read("camera")["image"]) == sent.tobytes()
    assert peak_mib(daemon) < 512
    found = {}
    for file in daemon.files("camera"):
        for group in range(pq.read_metadata(file).num_row_groups):
            row = pq.ParquetFile(file).read_row_group(group)
            found[row["camera_id"][0].as_py(), row["time"][0].value] = bytes_of(row["image"])
    assert b"".join(found[name] for name in sorted(found)) == sent.tobytes()


@pytest.mark.parametrize(
    ("kind", "shape", "declared"),
    [
        ("uint8", (700, 600, 3), None),
        ("int32", (1_100_001,), [-1]),
        ("float32", (1100, 1000), [-1, 1000]),
        ("int64", (330, 330), None),
        ("bool", (1100, 1000), None),
    ],
)
def test_every_kind_of_array_from_python_opens_in_stock_readers(start, kind, shape, declared):
    daemon, sent = start({"camera": camera(kind, declared or shape)}), film(2, shape, kind)
    daq, topic = ingestd.connect(daemon.url), daemon.topic("camera")
    daq.write(topic, sent, key="CAM1", start=NOON, rate=10)
    daemon.flush()
    assert daq.read(topic).to_numpy().tobytes() == sent.tobytes()
    assert in_files(daemon) == sent.tobytes()
    assert bytes_of(daemon.sql("camera", "select image from samples order by time")["image"]) == sent.tobytes()
    (file,) = daemon.files("camera")
    assert bytes_of(pl.read_parquet(file).to_arrow()["image"]) == sent.tobytes()
    daq.write(topic, pq.read_table(file).select(["time", "image"]), key="COPY")
    assert daq.read(topic, key="COPY").to_numpy().tobytes() == sent.tobytes()


def test_frames_as_text_and_of_another_type(start):
    daemon, sent = start({"camera": camera("float32", (600, 600))}), film(1, (600, 600)).astype("float64")
    sent[0, 5, 5] = np.nan
    ingestd.connect(daemon.url).write(daemon.topic("camera"), sent, key="CAM1", time=[NOON])
    csv.field_size_limit(1 << 30)
    (row,) = csv.DictReader(io.StringIO(daemon.cli("read", daemon.topic("camera")).decode()))
    line = json.loads(daemon.cli("read", daemon.topic("camera"), "--format", "jsonl"))
    for image in (json.loads(row["image"]), line["image"]):
        assert np.array_equal(np.array(image, float), sent[0], equal_nan=True)


def test_a_frame_that_is_refused_is_kept_whole(start):
    fields = camera()["fields"] | {"exposure": {"type": "float32"}}
    daemon, sent = start({"camera": camera(fields=fields)}), film(1, (512, 2048))
    with pytest.raises(ingestd.Error, match=r"shape \[1024 1024\], but \[512 2048\]"):
        ingestd.connect(daemon.url).write(daemon.topic("camera"), {"image": sent}, key="CAM1", time=[NOON])
    kept = pa.ipc.open_stream(b"".join(letter.value for letter in daemon.letters("camera"))).read_all()
    assert bytes_of(kept["image"]) == sent.tobytes()
    assert "lacks arrays" in daemon.post("camera", [{"camera_id": "CAM1", "exposure": 1}], expect=400).text


def test_two_cameras_with_a_header_and_a_lost_frame(start):
    layout = {"rows": 1, "header": {"size": 8, "magic": "ca fe f0 0d", "counter": {"at": 4, "type": "uint32le"}}}
    daemon = start({"camera": camera(shape=(701, 701))}, feed("A", "B", sample="uint16be", layout=layout))
    sent = film(8, (701, 701)).reshape(4, 2, 701, 701)
    stream = (b"\xca\xfe\xf0\x0d" + n.to_bytes(4, "little") + sent[n].byteswap().tobytes() for n in (0, 1, 3))
    daemon.send(b"".join(stream), "camera")
    daemon.accepted(6)
    for channel, key in enumerate("AB"):
        table = daemon.read("camera", "--key", key)
        assert bytes_of(table["image"]) == sent[[0, 1, 3], channel].tobytes()
        assert np.diff(table["time"]).tolist() == [10**7, 2 * 10**7]
    assert daemon.metric("ingestd_samples_lost_total") == 2


def test_a_frame_is_whole_or_absent_after_a_kill(apache, start):
    shape = (2048, 2048)
    daemon, sent = start({"camera": camera(shape=shape)}, broker=apache), film(12, shape)
    topic = daemon.topic("camera")
    for first in range(0, len(sent), 3):
        daq = ingestd.connect(daemon.url)
        daq.write(topic, sent[first : first + 3], key="CAM1", start=NOON + first * 10**9, rate=1)
        daemon.kill()  # while the last frame is on its way to Kafka
        daemon.start()
        if first == 3:
            daemon.flush()
    assert bytes_of(daemon.read("camera")["image"]) == sent.tobytes()
    # Another daemon has died for good in the middle of a frame.
    part = next(record for record in daemon.records("camera") if record.headers["ingestd-part"] == "0")
    records.produce(daemon.brokers, topic, "CAM1", part.value, part.headers | {"ingestd-source": "f" * 32})
    ingestd.connect(daemon.url).write(topic, sent[:1], key="CAM1", time=[NOON + 99 * 10**9])
    daemon.flush()
    daemon.flush()
    assert in_files(daemon) == bytes_of(daemon.read("camera")["image"]) == sent.tobytes() + sent[0].tobytes()
    assert daemon.status()["problems"] == []


@pytest.mark.parametrize("shape", [(1024, 1024), (3000, 3000)])
def test_frames_over_pvaccess(start, shape):
    sent = film(3, shape)
    pv = SharedPV(nt=NTNDArray(), initial=sent[0])
    with Server(providers=[{"image": pv}], isolate=True) as server:
        address = f"127.0.0.1:{server.conf()['EPICS_PVAS_BROADCAST_PORT']}"
        assert f"{{type: uint16, shape: {list(shape)}}}" in run("browse", f"pva://{address}", "image").stdout.decode()
        ioc = {"type": "epics", "protocol": "pva", "topic": "camera", "pvs": ["image"], "addresses": [address]}
        daemon = start({"camera": camera(shape=shape)}, {"ioc": ioc})
        for count, frame in enumerate(sent[1:], 1):
            daemon.accepted(count)
            pv.post(frame)
        eventually(lambda: daemon.samples_accepted() == 3)
    assert bytes_of(daemon.read("camera")["image"]) == sent.tobytes()


def test_the_largest_frames_have_a_report_and_a_previous_sample(start):
    shape = (4096, 8192)
    daemon, sent = start({"camera": camera(shape=shape)}, feed()), film(1, shape)
    daq, topic = ingestd.connect(daemon.url), daemon.topic("camera")
    daemon.shot("start", 1)
    daemon.send(sent.tobytes(), "camera")
    daemon.accepted(1)
    daemon.shot("end", 1)
    assert [each["samples"] for each in daq.shot(daemon.machine, 1)["feeds"]] == [1]
    assert np.array_equal(daq.read(topic, start="2200-01-01T00:00:00Z", previous=True).to_numpy()[0], sent)


def test_frames_are_interpolated_only_if_there_is_room(start):
    daemon = start({"camera": camera(), "large": camera(shape=(2048, 4096))})
    daq, times = ingestd.connect(daemon.url), NOON + np.arange(3) * 10**7
    daq.write(
        daemon.topic("camera"), np.arange(0, 6, 2, "u2").repeat(1 << 20).reshape(3, 1024, 1024), key="A", time=times
    )
    between = daq.read(daemon.topic("camera"), resample="5ms", method="linear").to_numpy()
    assert between[0, :, 5, 7].tolist() == [0, 1, 2, 3, 4]
    daq.write(daemon.topic("large"), film(3, (2048, 4096)), key="A", time=times)
    with pytest.raises(ingestd.Error, match="too large for limits"):
        daq.read(daemon.topic("large"), resample="5ms", method="linear")
