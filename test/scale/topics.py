"""A facility that declares a great many topics."""

import time

from harness.brokers import admin
from harness.daemon import COILS, PLUG
from harness.process import eventually

from . import data
from .rig import PART, seconds_of


def declared(count):
    return {f"t{number}": COILS for number in range(count)}


def await_topics(daemon):
    """Returns once Kafka has every topic, and the daemon has come to rest."""
    names, kafka = set(daemon.config["topics"]), admin(daemon.brokers)
    eventually(lambda: time.sleep(2) or names <= set(kafka.list_topics(timeout=120).topics), data.PATIENCE)
    data.flush(daemon)
    eventually(lambda: time.sleep(2) or not daemon.status()["problems"], 300)
    time.sleep(20)


def idle_cores(daemon, seconds=60):
    return daemon.cpu_of(lambda: time.sleep(seconds)) / seconds


def shot_to_parquet(daemon, shot):
    """Seconds from a shot's end until its one sample is in a file."""
    before, path = len(daemon.files("t0")), f"/v1/shots/{daemon.machine}/{shot}"
    data.must(daemon, "PUT", path, json={"start": "now"})
    data.write(daemon, f"t0,coil_id=c value={shot}\n")
    data.must(daemon, "PUT", path, json={"end": "now"})
    seconds = seconds_of(lambda: eventually(lambda: len(daemon.files("t0")) > before, 300))
    assert daemon.sql("t0", f"select value from samples where shot_id = '{shot}'")["value"].to_pylist() == [shot]
    time.sleep(3)
    return seconds


def topics(rig):
    """Measurement topics are created on an empty Apache Kafka, and only one of them ever gets a sample."""

    def measure(count):
        with rig.own_kafka() as kafka, rig.daemon(declared(count), None, kafka.start().addresses) as daemon:
            await_topics(daemon)
            cores = idle_cores(daemon) if count > 1 else None
            tiered = sorted(shot_to_parquet(daemon, shot) for shot in range(5))[2]
            rig.resident(f"{count:,} declared", daemon)
            return cores, tiered

    one, small, large = measure(1), measure(200), measure(2000)
    print(f"  200 idle topics: {small[0]:.3g} cores")
    rig.at_most("2,000 idle topics", large[0], 0.05, "cores")
    rig.grows("a shot's end to Parquet, with 1 and with 2,000", one[1], large[1], PART, "s")


def state_topics(rig):
    """The same with 2,000 state topics."""
    names = [f"t{number}" for number in range(2000)]
    with rig.own_kafka() as kafka, rig.daemon(dict.fromkeys(names, PLUG), None, kafka.start().addresses) as daemon:
        await_topics(daemon)
        rig.at_most("idle", idle_cores(daemon), 0.05, "cores")
        data.write(daemon, "t0,cell_id=east field=2\n")
        assert daemon.state("t0", "east")["field"] == 2
        rig.resident("the daemon", daemon)


CASES = [topics, state_topics]
