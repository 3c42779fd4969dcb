"""For bench/compare: prints the median milliseconds of a read by the client, and of the same by another tool."""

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


def median(work, times):
    took = []
    for _ in range(times):
        began = time.perf_counter()
        work()
        took.append(1000 * (time.perf_counter() - began))
    return statistics.median(took)


def channel_by_duckdb():
    query = """select time, counts * slope + intercept as value from read_parquet(?)
        where shot_id = ? and coil_id = 'M7' order by time"""
    return duckdb.sql(query, params=[f"{cold}/{topic}/**/*.parquet", shot]).to_arrow_table()


if question == "channel":
    assert np.array_equal(daq.read(topic, shot=shot, key="M7").to_numpy()[0], channel_by_duckdb()["value"])
    print(median(lambda: daq.read(topic, shot=shot, key="M7"), 101), median(channel_by_duckdb, 3))
else:
    files = sorted(Path(cold, topic).glob(f"*/{int(shot):010}.parquet"))
    assert daq.read(topic, shot=shot).to_numpy().size == pq.read_table(files).num_rows == 32_000_000
    print(median(lambda: daq.read(topic, shot=shot).to_numpy(), 3), median(lambda: pq.read_table(files), 3))
