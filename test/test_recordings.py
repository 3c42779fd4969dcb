"""Real shots come back bit for bit, with the right times, by every way there is to read them."""

import io
import time

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from harness.daemon import frames, with_nanoseconds
from harness.recordings import RECORDINGS, Recording


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_recording_comes_back_exactly(shared, name, broker, start):
    recording = Recording(shared, name)
    topic = {"class": "measurement", "key": "coil_id", "counts": {"type": recording.type}, "linger": "10ms"}
    feed = frames(*recording.channels, sample=f"{recording.type}le", rate=recording.rate, burst_gap="1m")
    daemon = start({"counts": topic}, {"digitizer": feed}, broker)
    daemon.shot("start", "7")
    before = time.time_ns()
    recording.stream(daemon)
    daemon.accepted(recording.rows.size)
    after = time.time_ns()
    daemon.published()

    found = daemon.records("counts")
    first = int(found[0].times()[0])
    assert before <= first <= after
    assert len(found) > len(recording.channels), "it should span several blocks"
    for index, channel in enumerate(recording.channels):
        own = [record for record in found if record.key == channel["key"]]
        counts = np.concatenate([record.table()["counts"] for record in own])
        assert counts.tobytes() == recording.rows[:, index].tobytes()
        assert np.array_equal(np.concatenate([record.times() for record in own]), first + recording.offsets)
        assert own[0].table().column_names == ["counts"]
        metadata = own[0].metadata()
        assert metadata["unit.counts"] == channel["unit"]
        assert (float(metadata["slope"]), float(metadata["intercept"])) == (channel["slope"], channel["intercept"])
        assert (float(metadata["rate_hz"]), metadata["shot_id"]) == (recording.rate, "7")

    assert daemon.files("counts") == []
    recording.check(daemon.read("counts", "--raw"), first)
    daemon.flush()
    recording.check(daemon.sql("counts", "from samples order by coil_id, time"), first)
    by_pyarrow = with_nanoseconds(pq.read_table(daemon.cold / daemon.topic("counts")))
    recording.check(by_pyarrow.sort_by([("coil_id", "ascending"), ("time", "ascending")]), first)
    columns = ["time", "coil_id", "shot_id", "shot_inferred", "counts", "slope", "intercept", "unit"]
    assert by_pyarrow.column_names == columns

    recording.check(daemon.read("counts", "--shot", "7"), first, "value")
    as_parquet = daemon.cli("read", daemon.topic("counts"), "--raw", "--format", "parquet")
    recording.check(with_nanoseconds(pq.read_table(io.BytesIO(as_parquet))), first)
    types = {"time": pa.timestamp("ns", "UTC"), "coil_id": pa.string()}
    as_csv = io.BytesIO(daemon.cli("read", daemon.topic("counts")))
    table = pyarrow.csv.read_csv(as_csv, convert_options=pyarrow.csv.ConvertOptions(column_types=types))
    recording.check(table.set_column(0, "time", table["time"].cast(pa.int64())), first, "value")
