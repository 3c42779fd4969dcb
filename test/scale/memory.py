"""Loads that each once took gigabytes. The daemon must keep to the default limit, and answer rightly."""

import contextlib
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from harness.daemon import COILS, COUNTS, PLUG
from harness.process import eventually, free_port

from . import data
from .rig import peak_mib

RECENT = 1_700_000_000 * 10**9


def at_once(count, work):
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(work, range(count)))


def store_shot(daemon, topic="counts", feed="adc"):
    """Tiers 48 channels of 65,536 rows, and returns a function that reads and checks them."""
    rows = data.noise(65_536, 48)
    daemon.send(rows.tobytes(), feed)
    data.flush(daemon)

    def read(_):
        assert data.count_and_sum(daemon, topic, "counts", raw="true") == (rows.size, rows.sum(dtype=np.int64))

    return read


def many_keys(daemon):
    """Returns a function that posts 7,000 lines, each with its own key."""
    body = "".join(f"coils,coil_id=c{key} value={key} NOW\n" for key in range(7000))
    return lambda number: data.write(daemon, body.replace("NOW", str(number + 1)))


def reads(rig):
    """Many callers read 3 million counts at once."""
    for callers in (30, 300):
        with rig.daemon({"counts": COUNTS}, {"adc": data.digitizer(48)}) as daemon:
            at_once(callers, store_shot(daemon))
            rig.resident(f"{callers} reads", daemon)


def posts(rig):
    """Many callers post 7,000 keys at once."""
    for callers in (200, 2000):
        with rig.daemon({"coils": COILS}) as daemon:
            at_once(callers, many_keys(daemon))
            data.flush(daemon)
            assert data.tiered_totals(daemon, "coils") == {f"c{key}": (callers, key * callers) for key in range(7000)}
            rig.resident(f"{callers:,} posts", daemon)


def wide_table(rig):
    """Half of a CSV's columns are named as channels, and the rest are empty. A table past the limits is refused."""
    for columns in (400, 4000, 40_000):
        with rig.daemon({"coils": COILS}) as daemon:
            named = range(columns // 2)
            header, row = ",".join(f"c{n}" for n in range(columns)), ",".join(map(str, named)) + "," * len(named)
            response = data.ask(
                daemon,
                "POST",
                f"/v1/samples/{daemon.topic('coils')}",
                params={"channel": [f"c{n}" for n in named[:2000]]},
                data=f"time,{header}\n2025-03-01T12:00:00Z,{row}\n",
                headers={"Content-Type": "text/csv"},
            )
            data.flush(daemon)
            if response.ok:
                assert data.tiered_totals(daemon, "coils") == {f"c{n}": (1, n) for n in named}
            else:
                assert response.status_code == 400 and "columns" in response.text, response.text[:1000]
                assert not daemon.files("coils")
            rig.resident(f"{columns:,} columns, {'stored' if response.ok else 'refused'}", daemon)


def connections(rig):
    """Many connections send 10,000 lines each, and stay open."""
    for count in (400, 4000):
        with rig.daemon({"coils": COILS}) as daemon, contextlib.ExitStack() as open_connections:
            lines = "".join(f"coils,coil_id=KEY value={step} {step}\n" for step in range(10_000))
            for number in range(count):
                open_connections.enter_context(daemon.connect()).sendall(lines.replace("KEY", f"c{number}").encode())
            daemon.accepted(count * 10_000)
            data.flush(daemon)
            assert data.tiered_totals(daemon, "coils") == {f"c{n}": (10_000, sum(range(10_000))) for n in range(count)}
            rig.resident(f"{count:,} connections", daemon)


def state_keys(rig):
    """A state topic gets many keys. They are read before and after a restart."""

    def check(daemon, keys):
        states = data.must(daemon, "GET", f"/v1/state/{daemon.topic('plug')}").json()
        assert len(states) == keys
        assert {state["cell_id"]: state["field"] for state in states} == {f"k{n}": n for n in range(keys)}

    for keys in (100_000, 1_000_000):
        with rig.daemon({"plug": PLUG}) as daemon:
            for first in range(0, keys, 10_000):
                data.write(daemon, "".join(f"plug,cell_id=k{n} field={n}\n" for n in range(first, first + 10_000)))
            data.flush(daemon)
            check(daemon, keys)
            rig.resident(f"{keys:,} keys", daemon)
            rig.restart(daemon)
            check(daemon, keys)
            rig.resident("after a restart", daemon)


def digitizers(rig):
    """Many feeds of 128 channels, each with its own topic, send 32 MiB of noise at once."""
    rows = data.noise(1 << 17, 128)
    for count, limit in ((16, 512), (160, 1536)):  # check refuses so many feeds within the default
        names = [f"adc{n}" for n in range(count)]
        feeds = {name: data.digitizer(128, topic=name) for name in names}
        with rig.daemon(dict.fromkeys(names, COUNTS), feeds, limits={"memory": f"{limit}MiB"}) as daemon:
            at_once(count, lambda n, daemon=daemon: daemon.send(rows.data.cast("B"), f"adc{n}"))
            data.flush(daemon)
            for name in names:
                assert data.tiered_totals(daemon, name, "counts") == data.totals_of(rows)
            rig.resident(f"{count} feeds", daemon)


def stray_times(rig):
    """Every 100,000th sample of one series has a time in 1970. The series is read after a restart."""
    for millions in (4, 40):
        with rig.daemon({"coils": COILS}) as daemon:
            for first in range(0, millions * 10**6, 500_000):
                numbers = np.arange(first, first + 500_000)
                times = np.where(numbers % 100_000 == 0, numbers, RECENT + numbers * 1000)
                data.post_series(daemon, "coils", "c", times, numbers.astype(float))
            data.flush(daemon)
            rig.restart(daemon)
            numbers = np.arange(millions * 10**6)
            in_order = np.concatenate([numbers[::100_000], numbers[numbers % 100_000 != 0]])
            assert np.array_equal(np.concatenate([batch["value"] for batch in data.batches(daemon, "coils")]), in_order)
            rig.resident(f"{millions} million samples", daemon)


def backlog(rig):
    """5 GiB wait in the spool while Kafka is away. They are then published and tiered."""
    rows, passes = data.noise(1 << 19, 32), 160
    feeds = {"adc": data.digitizer(32)}
    with rig.own_kafka() as kafka, rig.daemon({"counts": COUNTS}, feeds, kafka.addresses) as daemon:
        with daemon.connect("adc") as connection:
            for _ in range(passes):
                connection.sendall(rows.data.cast("B"))
        daemon.accepted(passes * rows.size)
        rig.restart(daemon)
        kafka.start()
        eventually(lambda: daemon.metric("ingestd_spool_bytes") == 0, data.PATIENCE)
        data.flush(daemon)
        assert data.tiered_totals(daemon, "counts", "counts") == data.totals_of(rows, passes)
        rig.at_most("the daemon", peak_mib(daemon.child.pid), 256, "MiB")


def broker_of(daemon):
    """The process id of the embedded broker, if it runs."""
    children = (task / "children" for task in Path(f"/proc/{daemon.child.pid}/task").iterdir())
    return next((int(pid) for file in children for pid in file.read_text().split()), None)


def embedded_broker(rig):
    """Far more is sent than the embedded broker's max_size of 64MiB. The broker is then killed, and starts again."""
    rows = data.noise(163_840, 64)
    for passes in (15, 150):
        settings = {"embedded": {"max_size": "64MiB", "listen": f"127.0.0.1:{free_port()}"}}
        with rig.daemon({"counts": COUNTS}, {"adc": data.digitizer(64)}, kafka=settings) as daemon:
            largest = 0

            def published(daemon=daemon):
                nonlocal largest
                largest = max(largest, size_of(daemon.data / "broker"))
                return daemon.metric("ingestd_spool_bytes") == 0

            with daemon.connect("adc") as connection:
                for _ in range(passes):
                    connection.sendall(rows.data.cast("B"))
                    published()
            daemon.accepted(passes * rows.size)
            eventually(published, data.PATIENCE)
            # Each of the four partitions can hold one more segment of 4 MiB.
            rig.at_most(
                f"the log, at its largest, with {passes * rows.nbytes >> 20:,} MiB sent", largest / 2**20, 80, "MiB"
            )
            killed = broker_of(daemon)
            os.kill(killed, signal.SIGKILL)
            eventually(lambda daemon=daemon, killed=killed: broker_of(daemon) not in (None, killed))
            eventually(lambda daemon=daemon: daemon.run("flush").returncode == 0)
            assert data.tiered_totals(daemon, "counts", "counts") == data.totals_of(rows, passes)
            rig.at_most("the broker after its restart", peak_mib(broker_of(daemon)), 160, "MiB")


def size_of(folder):
    return sum(file.stat().st_size for file in folder.rglob("*"))


def pulse_under_load(rig):
    """A pulse of 192 channels comes while 50 reads and 200 posts are under way."""
    rows, passes = data.noise(100_000, 192, spread=30), 20
    topics = {"counts": COUNTS, "pulse": COUNTS, "coils": COILS}
    with rig.daemon(topics, {"adc": data.digitizer(48), "fast": data.digitizer(192, topic="pulse")}) as daemon:
        read, post = store_shot(daemon), many_keys(daemon)

        def pulse():
            """Returns the rate at which it left the socket, and the cores that the daemon had meanwhile."""
            began, cpu = time.monotonic(), daemon.cpu()
            with daemon.connect("fast") as connection:
                for _ in range(passes):
                    connection.sendall(rows.data.cast("B"))
            seconds = time.monotonic() - began
            return passes * rows.size / seconds, (daemon.cpu() - cpu) / seconds

        def keep_busy(number):
            while not over.is_set():
                (read if number < 50 else post)(number)

        def pulses():
            found = []
            for _ in range(3):
                found.append(pulse())
                eventually(lambda: daemon.metric("ingestd_spool_bytes", topic="pulse") == 0, data.PATIENCE)
            return sorted(found)[1]

        usual_rate, usual_cores = pulses()
        over = threading.Event()
        with ThreadPoolExecutor(250) as threads:
            callers = [threads.submit(keep_busy, number) for number in range(250)]
            try:
                eventually(lambda: daemon.metric("ingestd_memory_waiting") >= 100)
                rate, cores = pulses()
            finally:
                over.set()
        for caller in callers:
            caller.result()
        data.flush(daemon)
        assert data.tiered_totals(daemon, "pulse", "counts") == data.totals_of(rows, 6 * passes)
        print(f"  alone, {usual_rate / 1e6:.0f} million samples a second on {usual_cores:.2f} cores")
        print(f"  under load, {rate / 1e6:.0f} on {cores:.2f}")
        rig.at_least("its rate for each core", rate / cores / (usual_rate / usual_cores), 0.5, "of the usual")
        rig.resident("the daemon", daemon)


CASES = [
    reads,
    posts,
    wide_table,
    connections,
    state_keys,
    digitizers,
    stray_times,
    backlog,
    embedded_broker,
    pulse_under_load,
]
