"""Spark reads the cold store with the setting that the docs give."""

import tempfile
from pathlib import Path

from pyspark.sql import SparkSession

from harness.daemon import COUNTS, Daemon

TIME = 1_700_000_000_123_456_789

with tempfile.TemporaryDirectory() as folder:
    daemon = Daemon(Path(folder), "spark", {"counts": COUNTS}).start()
    try:
        daemon.write(*(f"counts,coil_id=M01 counts={n}i,slope=0.5 {TIME + n}" for n in range(3)))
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
    rows = [tuple(row) for row in samples.selectExpr("time", "coil_id", "counts * slope", "shot_inferred").collect()]
    spark.stop()
assert rows == [(TIME + n, "M01", n / 2, False) for n in range(3)], rows
print("Spark read every sample, with its nanoseconds.")
