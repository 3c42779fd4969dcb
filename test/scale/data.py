"""What the cases send, and how they check what comes back."""

import collections
import time

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import requests

from harness.daemon import frames

PATIENCE = 1800  # seconds


def digitizer(channels, **settings):
    return frames(*(f"M{n:03}" for n in range(channels)), rate=1e6, burst_gap="1h", **settings)


def noise(rows, channels, spread=30000):
    return np.random.default_rng(rows).integers(-spread, spread, (rows, channels), dtype="<i2")


def totals_of(rows, passes=1):
    """What `totals` must give for those frames."""
    sums = rows.sum(axis=0, dtype=np.int64)
    return {f"M{n:03}": (len(rows) * passes, int(total) * passes) for n, total in enumerate(sums)}


def totals(batches, column):
    """The count and the sum of each key's samples."""
    counts, sums = collections.Counter(), collections.Counter()
    for batch in batches:
        table = pa.table({"key": batch["coil_id"].cast(pa.string()), "value": batch[column]})
        for row in table.group_by("key").aggregate([("value", "count"), ("value", "sum")]).to_pylist():
            counts[row["key"]] += row["value_count"]
            sums[row["key"]] += row["value_sum"]
    return {key: (counts[key], sums[key]) for key in counts}


def tiered_totals(daemon, topic, column="value"):
    files = ds.dataset([str(file) for file in daemon.files(topic)])
    return totals(files.to_batches(["coil_id", column]), column)


def ask(daemon, method, path, **options):
    """Follows Retry-After, as a caller should."""
    deadline = time.monotonic() + PATIENCE
    while True:
        response = requests.request(method, daemon.url + path, timeout=PATIENCE, **options)
        if response.status_code != 503 or "Retry-After" not in response.headers or time.monotonic() > deadline:
            return response
        response.close()
        time.sleep(float(response.headers["Retry-After"]))


def must(daemon, method, path, **options):
    response = ask(daemon, method, path, **options)
    assert response.ok, f"{method} {path}: {response.status_code} {response.text[:1000]}"
    return response


def flush(daemon):
    must(daemon, "POST", "/v1/flush")


def write(daemon, lines):
    must(daemon, "POST", "/write", data=lines.encode())


def post_columns(daemon, topic, **columns):
    table, body = pa.table(columns), pa.BufferOutputStream()
    with pa.ipc.new_stream(body, table.schema) as writer:
        writer.write_table(table)
    headers = {"Content-Type": "application/vnd.apache.arrow.stream"}
    must(daemon, "POST", f"/v1/samples/{daemon.topic(topic)}", data=body.getvalue().to_pybytes(), headers=headers)


def post_series(daemon, topic, key, times, values):
    post_columns(
        daemon, topic, time=pa.array(times, pa.timestamp("ns")), coil_id=pa.repeat(key, len(times)), value=values
    )


def batches(daemon, topic, **selection):
    path = f"/v1/samples/{daemon.topic(topic)}"
    with must(daemon, "GET", path, params=selection | {"format": "arrow"}, stream=True) as response:
        yield from pa.ipc.open_stream(response.raw)


def read(daemon, topic, **selection):
    return pa.Table.from_batches(batches(daemon, topic, **selection))


def count_and_sum(daemon, topic, column="value", **selection):
    """Is quick even where each batch has one row."""
    count = total = 0
    for batch in batches(daemon, topic, **selection):
        count, total = count + len(batch), total + pc.sum(batch[column]).as_py()
    return count, total
