"""What a large backlog, many series and many connections cost the daemon. Every sample is counted in Parquet."""

import argparse
import contextlib
import re
import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import requests

from harness.brokers import Apache
from harness.daemon import COILS, COUNTS, Daemon, frames
from harness.process import eventually


@contextlib.contextmanager
def running(daemon):
    try:
        yield daemon.start()
    finally:
        daemon.kill()


def cost(daemon, topic, samples):
    """Tiers everything, and returns the daemon's CPU seconds and the peak of its resident MiB."""
    requests.post(daemon.url + "/v1/flush", timeout=3600).raise_for_status()
    stored = sum(pq.read_metadata(file).num_rows for file in daemon.files(topic))
    assert stored == samples, f"{stored} of {samples} samples are in Parquet"
    peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{daemon.child.pid}/status").read_text())
    return daemon.metric("process_cpu_seconds_total"), int(peak[1]) / 1024


def backlog(folder, kafka, gibibytes):
    channels = [f"M{n:02}" for n in range(32)]
    feeds = {"adc": frames(*channels, rate=1e6, burst_gap="1h")}
    daemon = Daemon(folder / "backlog", "backlog", {"counts": COUNTS}, feeds, kafka.addresses)
    noise = np.random.default_rng(1).integers(-100, 100, 32 << 20, dtype="<i2").tobytes()
    passes = gibibytes * 2**30 // len(noise)
    with running(daemon):
        with daemon.connect("adc") as connection:
            for _ in range(passes):
                connection.sendall(noise)
        daemon.accepted(passes * len(noise) // 2)
        spooled = daemon.metric("ingestd_spool_bytes") / 2**30
    kafka.start()
    with running(daemon):
        eventually(lambda: daemon.metric("ingestd_spool_bytes") == 0, timeout=3600)
        _, peak = cost(daemon, "counts", passes * len(noise) // 2)
    print(f"a backlog of {spooled:.2f} GiB drained and was tiered in at most {peak:.0f} MiB (limit 256)")
    return peak < 256


def load(folder, kafka, series, connections, steps=20):
    name = f"s{series}c{connections}"
    with running(Daemon(folder / name, name, {"coils": COILS}, None, kafka.addresses)) as daemon:
        senders = [daemon.connect() for _ in range(connections)]
        for step in range(steps):
            for number, sender in enumerate(senders):
                keys = range(number, series, connections)
                sender.sendall("".join(f"coils,coil_id=c{key} value={step} {step}\n" for key in keys).encode())
            daemon.accepted((step + 1) * series)
        spent = cost(daemon, "coils", steps * series)
        for sender in senders:
            sender.close()
    return spent


def tenfold(what, small, large):
    time, memory = large[0] / small[0], large[1] / small[1]
    print(f"{what}: {small[0]:.2f} to {large[0]:.2f} CPU s ({time:.1f} times), ", end="")
    print(f"{small[1]:.0f} to {large[1]:.0f} MiB ({memory:.1f} times); limit 10")
    return max(time, memory) <= 10


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gibibytes", type=int, default=5, help="of backlog")
    arguments = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with tempfile.TemporaryDirectory(prefix="ingestd-scale-") as name:
        folder = Path(name)
        kafka = Apache(folder)
        try:
            held = [
                backlog(folder, kafka, arguments.gibibytes),
                tenfold("1,000 to 10,000 series", load(folder, kafka, 1000, 1), load(folder, kafka, 10_000, 1)),
                tenfold("100 to 1,000 connections", load(folder, kafka, 100, 100), load(folder, kafka, 1000, 1000)),
            ]
        finally:
            kafka.kill()
    return not all(held)


if __name__ == "__main__":
    sys.exit(main())
