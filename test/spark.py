"""Spark reads the cold store with the setting that the docs give."""

import tempfile
from pathlib import Path

import numpy as np
from pyspark.sql import SparkSession

from harness.daemon import COUNTS, Daemon, frames

TIME = 1_700_000_000_123_456_789
PACKED = np.random.default_rng(1).integers(-(2**15), 2 ** np.linspace(1, 15, 120_000)).astype("<i2")

with tempfile.TemporaryDirectory() as folder:
    feeds = {"adc": frames("M02", rate=1e6, burst_gap="1m")}
    daemon = Daemon(Path(folder), "spark", {"counts": COUNTS}, feeds).start()
    try:
        daemon.write(*(f"counts,coil_id=M01 counts={n}i,slope=0.5 {TIME + n}" for n in range(3)))
        daemon.send(PACKED.tobytes(), "adc")
        daemon.flush()
    finally:
        daemon.stop()
    spark = (
        SparkSession.builder.master("local[1]")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        .config("spark.sql.legacy.parquet.nanosAsLong", "true")
        .getOrCreate()
    )
    samples = spark.read.option("recursiveFileLookup", "true").parquet(str(daemon.cold / daemon.topic("counts")))
    columns = "time", "coil_id", "counts * slope", "shot_inferred"
    rows = [tuple(row) for row in samples.where("coil_id = 'M01'").selectExpr(*columns).collect()]
    unpacked = [row.counts for row in samples.where("coil_id = 'M02'").orderBy("time").collect()]
    high = samples.where("counts > 30000").count()
    spark.stop()
assert rows == [(TIME + n, "M01", n / 2, False) for n in range(3)], rows
assert (unpacked, high) == (PACKED.tolist(), (PACKED > 30000).sum())
print("Spark read every sample, with its nanoseconds.")
