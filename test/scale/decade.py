"""A facility's ten years in miniature, beside its first day."""

import itertools
import time

import numpy as np

from harness.daemon import PLUG
from harness.process import eventually

from . import data
from .growth import announce, announce_all, shot_start
from .page import browse
from .rig import seconds_of
from .topics import await_topics, declared, idle_cores

SECOND = 10**9


def fill(daemon, shots, topics, series):
    """Every series has a sample in the first shot, and one more channel has ten in every shot."""
    announce_all(daemon, range(shots))
    for topic in range(topics):
        keys = range(series // topics)
        data.write(daemon, "".join(f"t{topic},coil_id=k{key} value={key} {shot_start(0)}\n" for key in keys))
    for first in range(0, shots, 100):
        numbers = np.arange(first, min(first + 100, shots)).repeat(10)
        times = np.array([shot_start(int(number)) for number in numbers]) + np.arange(len(numbers)) % 10 * SECOND
        data.post_series(daemon, "t0", "c0", times, numbers.astype(float))
    data.flush(daemon)


def await_verdict(daemon):
    """After a start and after each shot, the daemon counts what every topic delivered. This waits until it has."""
    eventually(lambda: daemon.cpu_of(lambda: time.sleep(5)) < 0.5, 300)


def measure(rig, shots, topics, series):
    all_topics = declared(topics) | {"plug": PLUG}
    with rig.own_kafka() as kafka, rig.daemon(all_topics, None, kafka.start().addresses) as daemon:
        await_topics(daemon)
        fill(daemon, shots, topics, series)
        stored = sum(len(data.must(daemon, "GET", f"/v1/keys/{name}").json()) for name in daemon.config["topics"])
        assert stored == series + 1, stored
        rig.resident(f"while storing shots up to number {shots:,}", daemon)
        assert daemon.stop() == 0
        later, middle = itertools.count(shots), shots // 2

        def list_shots(count, **parameters):
            listed = data.must(daemon, "GET", f"/v1/shots/{daemon.machine}", params=parameters).json()
            assert [int(shot["shot_id"]) for shot in listed] == list(range(shots - count, shots))

        def read():
            assert data.count_and_sum(daemon, "t0", key="c0", shot=middle) == (10, 10 * middle)

        seconds = {
            "start, until it is ready": seconds_of(daemon.start),
            "the first read after that": seconds_of(read),
        }
        await_verdict(daemon)
        seconds |= {
            "list the last 20 shots": seconds_of(lambda: list_shots(min(shots, 20), last=20), 21),
            "list all shots": seconds_of(lambda: list_shots(shots), 3),
            "read one channel of one shot": seconds_of(read, 21),
            "announce a shot": seconds_of(lambda: announce(daemon, next(later)), 21),
        }
        if topics > 1:
            await_verdict(daemon)
            rig.at_most("idle", idle_cores(daemon), 0.05, "cores")
        rig.resident("after the restart", daemon)
        if topics > 1:
            browse(rig, daemon, shots=next(later), topics=topics, keys=series)
        return seconds


def decade(rig):
    """One shot, topic and series, and then 100,000 shots, 2,000 topics and 100,000 series, with the page on them."""
    first_day, ten_years = measure(rig, 1, 1, 1), measure(rig, 100_000, 2000, 100_000)
    for work in first_day:
        print(f"  {work}: {first_day[work] * 1000:,.1f} and {ten_years[work] * 1000:,.1f} ms")


CASES = [decade]
