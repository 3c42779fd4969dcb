"""For bench/compare: prints the median milliseconds of reads by the client, and of the same by other tools."""

import statistics
import sys
import time
from pathlib import Path

import duckdb
import numpy as np
import pyarrow.parquet as pq

sys.path.insert(0, str(Path(__file__).parents[1] / "python" / "src"))
import ingestd

question, url, cold, topic, shot = sys.argv[1:]
daq = ingestd.connect(url)


def medians(times, *works):
    """The works take turns, since the machine's speed drifts."""
    took = [[] for _ in works]
    for _ in range(times):
        for work, each in zip(works, took, strict=True):
            began = time.perf_counter()
            work()
            each.append(1000 * (time.perf_counter() - began))
    return [statistics.median(each) for each in took]


def channel():
    return daq.read(topic, shot=shot, key="M7")


def channel_by_duckdb():
    query = """select time, counts * slope + intercept as value from read_parquet(?)
        where shot_id = ? and coil_id = 'M7' order by time"""
    return duckdb.sql(query, params=[f"{cold}/{topic}/**/*.parquet", shot]).to_arrow_table()


def maxima():
    return daq.stats(topic, shot=f"0..{shot}", key="M7", stat="max")


def all_stats():
    return daq.stats(topic, shot=f"0..{shot}", key="M7")


def maxima_by_duckdb():
    query = """select max(counts * slope + intercept) as max from read_parquet(?)
        where coil_id = 'M7' group by shot_id order by shot_id::int"""
    return duckdb.sql(query, params=[f"{cold}/{topic}/**/*.parquet"]).to_arrow_table()


def counts():
    return daq.read(topic, shot=shot, raw=True).to_numpy()


def values():
    return daq.read(topic, shot=shot).to_numpy()


def plot():
    return daq.read(topic, shot=shot, points=2000).to_arrow()


def counts_by_pyarrow():
    return pq.read_table(sorted(Path(cold, topic).glob("*/*.parquet")), columns=["counts"])


if question == "channel":
    assert np.array_equal(channel().to_numpy()[0], channel_by_duckdb()["value"])
    print(*medians(101, channel), *medians(3, channel_by_duckdb))
elif question == "maxima":
    assert maxima()["max"].to_pylist() == all_stats()["max"].to_pylist() == maxima_by_duckdb()["max"].to_pylist()
    print(*medians(7, maxima, all_stats, maxima_by_duckdb))
elif question == "kafka":
    assert counts().size == 32_000_000
    print(*medians(9, counts, values))
else:
    stored, read = pq.read_table(Path(cold, topic), columns=["coil_id", "counts"]), daq.read(topic, shot=shot, raw=True)
    by_key = stored.group_by("coil_id", use_threads=False).aggregate([("counts", "list")]).sort_by("coil_id")
    assert np.array_equal(read.to_numpy().ravel(), by_key["counts_list"].combine_chunks().flatten())
    assert plot()["value"].to_numpy().max() == values().max()
    del stored, read, by_key
    print(*medians(9, counts, values, plot, counts_by_pyarrow))
