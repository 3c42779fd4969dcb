"""The same work at two sizes, of which one is ten times the other."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa

from harness.daemon import COILS

from . import data
from .rig import ALL, PART

MINUTE = 60 * 10**9
YEAR_2020 = 1_577_836_800 * 10**9


def post_one_each(daemon, keys, moment):
    """Each key's value is its number."""
    for first in range(0, keys, 50_000):
        numbers = np.arange(first, min(first + 50_000, keys))
        times = pa.array(np.full(len(numbers), moment), pa.timestamp("ns"))
        data.post_columns(daemon, "coils", time=times, coil_id=[f"c{n}" for n in numbers], value=numbers.astype(float))


def cpu_of_read(daemon, count_and_sum, times, **selection):
    def read():
        assert data.count_and_sum(daemon, "coils", **selection) == count_and_sum

    return daemon.cpu_of(read, times)


def files(rig):
    """2,000 keys get one sample each and are flushed, again and again."""

    def measure(count):
        with rig.daemon({"coils": COILS}) as daemon:
            flushes = count // 4
            for number in range(flushes):
                post_one_each(daemon, 2000, YEAR_2020 + number * MINUTE)
                data.flush(daemon)
            assert len(daemon.files("coils")) == count
            window = {"key": "c7", "from": YEAR_2020 + 10 * MINUTE, "to": YEAR_2020 + 20 * MINUTE}
            whole = cpu_of_read(daemon, (2000 * flushes, sum(range(2000)) * flushes), 5)
            return whole, cpu_of_read(daemon, (10, 70), 21, **window) * 1000

    small, large = measure(100), measure(1000)
    rig.grows("reading all of 100 and of 1,000 files", small[0], large[0], ALL, "CPU s")
    rig.grows("reading ten minutes of one key", small[1], large[1], PART, "CPU ms")


def keys(rig):
    """Many keys get one sample each."""

    def measure(count):
        with rig.daemon({"coils": COILS}) as daemon:
            stored = daemon.cpu_of(lambda: (post_one_each(daemon, count, YEAR_2020), data.flush(daemon)))
            whole = cpu_of_read(daemon, (count, sum(range(count))), 5)
            return stored, whole, cpu_of_read(daemon, (1, 7), 201, key="c7") * 1000

    small, large = measure(25_000), measure(250_000)
    rig.grows("storing 25,000 and 250,000 keys", small[0], large[0], ALL, "CPU s")
    rig.grows("reading them all", small[1], large[1], ALL, "CPU s")
    rig.grows("reading one", small[2], large[2], PART, "CPU ms")


def columns(rig):
    """A CSV of one row is posted with channel=*."""

    def measure(count):
        with rig.daemon({"coils": COILS}) as daemon:
            header, row = ",".join(f"c{n}" for n in range(count)), ",".join(map(str, range(count)))
            request = {"data": f"time,{header}\n2025-03-01T12:00:00Z,{row}\n", "headers": {"Content-Type": "text/csv"}}
            path = f"/v1/samples/{daemon.topic('coils')}?channel=*"
            spent = daemon.cpu_of(lambda: (data.must(daemon, "POST", path, **request), daemon.published()), times=11)
            data.flush(daemon)
            assert data.tiered_totals(daemon, "coils") == {f"c{n}": (11, 11 * n) for n in range(count)}
            return spent * 1000

    rig.grows("400 and 4,000 columns", measure(400), measure(4000), ALL, "CPU ms")


def untiered(rig):
    """The last 100 samples of a series are read while all of it is still in Kafka."""

    def measure(count):
        with rig.daemon({"coils": COILS}) as daemon:
            for first in range(0, count, 10_000):
                numbers = np.arange(first, first + 10_000)
                data.post_series(daemon, "coils", "c", YEAR_2020 + numbers * 1000, numbers.astype(float))
            daemon.published()
            last = {"key": "c", "from": YEAR_2020 + (count - 100) * 1000}
            spent = cpu_of_read(daemon, (100, sum(range(count - 100, count))), 21, **last)
            assert not daemon.files("coils")
            return spent * 1000

    rig.grows("of 400,000 and of 4 million", measure(400_000), measure(4_000_000), PART, "CPU ms")


def announce(daemon, number):
    """Shots are an hour apart, and last a minute."""
    start = shot_start(number)
    moments = {"start": start, "end": start + MINUTE}
    daemon.request("PUT", f"/v1/shots/{daemon.machine}/{number}", json=moments).raise_for_status()


def shot_start(number):
    return 1_262_304_000 * 10**9 + number * 60 * MINUTE


def announce_all(daemon, numbers):
    with ThreadPoolExecutor(4) as threads:
        for _ in threads.map(lambda number: announce(daemon, number), numbers):
            pass


def shots(rig):
    """One more shot is announced."""

    def measure(count):
        with rig.daemon({"coils": COILS}) as daemon:
            announce_all(daemon, range(count))
            later = iter(range(count, count + 101))
            spent = daemon.cpu_of(lambda: announce(daemon, next(later)), times=101)
            listed = data.must(daemon, "GET", f"/v1/shots/{daemon.machine}").json()
            assert [shot["shot_id"] for shot in listed] == [str(number) for number in range(count + 101)]
            return spent * 1000

    rig.grows("after 600 and after 6,000", measure(600), measure(6000), PART, "CPU ms")


CASES = [files, keys, columns, untiered, shots]
