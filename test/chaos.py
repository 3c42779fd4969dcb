"""Seeded faults under load against three Apache Kafka nodes, judged by a ledger that the daemon never sees."""

import argparse
import collections
import contextlib
import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import duckdb
import numpy as np
import requests
from confluent_kafka import KafkaException

from harness.brokers import Apache, admin
from harness.daemon import COILS, Daemon, frames
from harness.process import eventually
from harness.servers import Seaweed

CELLS = 5
TOPICS = {
    "coils": COILS | {"tier_after": "5s", "partitions": 3},
    "plug": COILS | {"class": "state", "tier_after": "10s", "partitions": 2},
    "counts": {"class": "measurement", "key": "coil_id", "counts": {"type": "int32"}, "tier_after": "5s"},
}


class Senders:
    """Each sample has a time of its own and a random value, and is sent once whatever the answer."""

    def __init__(self, daemon, second, ledger):
        self.daemon, self.ledger = daemon, ledger
        self.times, self.lock, self.done = itertools.count(1), threading.Lock(), threading.Event()
        self.acknowledged = 0
        jobs = [(self.post, daemon, "coils", 100), (self.post, second, "coils", 20), (self.post, daemon, "plug", 2)]
        jobs.append((self.stream,))
        self.threads = [threading.Thread(target=job[0], args=job[1:], daemon=True) for job in jobs]
        ledger.write("topic,coil_id,time,value,acknowledged\n")
        for thread in self.threads:
            thread.start()

    def post(self, daemon, topic, count):
        session = requests.Session()
        session.trust_env = False
        while not self.done.wait(0.04):
            samples = [(f"c{random.randrange(CELLS)}", next(self.times), random.random()) for _ in range(count)]
            body = "\n".join(f"{topic},coil_id={key} value={value!r} {at}" for key, at, value in samples)
            try:
                stored = session.post(daemon.url + "/write", body, timeout=120).status_code == 204
            except requests.RequestException:
                stored = False
            with self.lock:
                self.ledger.writelines(f"{topic},{key},{at},{value!r},{stored}\n" for key, at, value in samples)
                self.acknowledged += stored * count

    def stream(self):
        """A socket feed has no acknowledgement, so its counter is only checked for repeats and for its pair."""
        firsts = itertools.count(0, 500)
        while not self.done.wait(0.1):
            with contextlib.suppress(OSError), self.daemon.connect("adc") as connection:
                while not self.done.wait(0.05):
                    counter = np.arange(500, dtype="<i4") + next(firsts)
                    connection.sendall(np.column_stack([counter, ~counter]).tobytes())

    def stop(self):
        self.done.set()
        for thread in self.threads:
            thread.join()


class Faults:
    def __init__(self, dice, cluster, daemon, disk, tierers, seaweed):
        self.dice, self.cluster, self.daemon, self.disk = dice, cluster, daemon, disk
        self.tierers, self.seaweed = tierers, seaweed

    def deck(self):
        """Every kind comes up in each round, so that a short run meets them all."""
        kinds = [self.kill_daemon, self.pause_daemon, self.cut_connections] * 2
        kinds += [self.stop_daemon, self.late_requests, self.fill_disk, self.pause_broker, self.kill_broker]
        kinds += [self.reload, self.kill_and_pause_tierers, self.pause_store]
        for lap in itertools.count():
            yield from self.dice.sample(kinds, len(kinds))
            if lap % 6 == 5:
                yield self.kill_every_broker

    def wait(self, longest):
        time.sleep(self.dice.uniform(0, longest))

    def pause(self, process, longest):
        process.signal(signal.SIGSTOP)
        self.wait(longest)
        process.signal(signal.SIGCONT)

    def kill_daemon(self):
        self.daemon.kill()
        self.daemon.start()

    def stop_daemon(self):
        self.daemon.restart()

    def pause_daemon(self):
        self.pause(self.daemon, 1.5)

    def reload(self):
        self.daemon.config["batch"] = {"linger": f"{self.dice.randrange(1, 200)}ms"}
        assert self.daemon.reload() is None

    def kill_and_pause_tierers(self):
        """The pause outlasts the group's timeout, so the paused one wakes with a file that is no longer its own."""
        killed, paused = self.dice.sample(self.tierers, 2)
        paused.signal(signal.SIGSTOP)
        killed.kill()
        killed.start()
        time.sleep(12)
        paused.signal(signal.SIGCONT)

    def pause_store(self):
        self.pause(self.seaweed, 5)

    def cut_connections(self):
        for node in self.cluster.nodes:
            node.proxy.cut()

    def late_requests(self):
        """Requests of a killed daemon reach Kafka after its successor has sent their samples again."""
        with contextlib.ExitStack() as held:
            for node in self.cluster.nodes:
                held.enter_context(node.proxy.holding())
            time.sleep(0.5)
            self.kill_daemon()
            time.sleep(1.5)

    def fill_disk(self):
        with open(self.disk / "ballast", "wb", buffering=0) as ballast, contextlib.suppress(OSError):
            while True:
                ballast.write(bytes(1 << 20))
        self.wait(2)
        if self.dice.random() < 0.5:
            self.kill_daemon()
        (self.disk / "ballast").unlink()

    def pause_broker(self):
        self.pause(self.whole_cluster_node(), 5)

    def kill_broker(self):
        node = self.whole_cluster_node()
        node.kill()
        self.wait(1)
        node.start()

    def kill_every_broker(self):
        self.cluster.kill()
        self.cluster.start()

    def whole_cluster_node(self):
        def in_sync():
            with contextlib.suppress(KafkaException):
                topics = admin(self.cluster.addresses).list_topics(timeout=2).topics.values()
                return all(len(partition.isrs) == 3 for topic in topics for partition in topic.partitions.values())

        eventually(in_sync, timeout=240)
        return self.dice.choice(self.cluster.nodes)


def judge(daemon, cold, ledger):
    """Returns the count of each kind of harm."""
    database = duckdb.connect()
    database.sql(f"create table ledger as from read_csv('{ledger}', types = {{'value': 'double'}})")
    harm = collections.Counter()

    def count(query):
        return database.sql(f"select count(*) from ({query})").fetchall()[0][0]

    def files(name):
        return f"'{cold / daemon.topic(name)}/**/*.parquet'"

    for name in ("coils", "plug"):
        database.register("answer", daemon.read(name).select(["coil_id", "time", "value"]))
        sent = f"select coil_id, time, value from ledger where topic = '{name}'"
        for found in (f"select coil_id, epoch_ns(time) as time, value from {files(name)}", "from answer"):
            harm["lost"] += count(f"select time from ({sent} and acknowledged) except select time from ({found})")
            harm["repeated"] += count(f"select time from ({found}) group by time having count(*) > 1")
            harm["altered"] += count(f"({found}) except ({sent})")
    harm["repeated"] += count(f"select counts from {files('counts')} group by counts having count(*) > 1")
    harm["altered"] += count(f"select time from {files('counts')} group by time having sum(counts + 0.5) != 0")

    newest = dict(database.sql(f"select coil_id, arg_max(value, time) from {files('plug')} group by all").fetchall())
    in_kafka = {record.key: json.loads(record.value)["value"] for record in daemon.records("plug")}
    served = {state["coil_id"]: state["value"] for state in daemon.state("plug")}
    harm["states out of date"] = sum(not newest[key] == in_kafka[key] == served[key] for key in newest)
    return harm


def campaign(folder, seed, count):
    disk = folder / "disk"
    disk.mkdir()
    with contextlib.ExitStack() as cleanup, open(folder / "ledger.csv", "w") as ledger:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=512m", "tmpfs", disk], check=True)
        cleanup.callback(subprocess.run, ["umount", "--lazy", disk])
        cluster = Apache(folder, nodes=3, proxied=True)
        cleanup.callback(cluster.kill)
        daemon = Daemon(
            folder,
            "chaos",
            TOPICS,
            {"adc": frames("up", "down", sample="int32le", rate=20000, max_skew="0s")},
            cluster.start().proxied_addresses,
            data_dir=str(disk / "data"),
            spool={"max_size": "256MiB"},
        )
        cleanup.callback(daemon.kill)
        daemon.start().flush()
        # Two more hosts tier the same topics to a bucket, and one more only ingests.
        seaweed = Seaweed(folder)
        cleanup.callback(seaweed.kill)
        bucket = {"services": ["tier", "serve"], "cold": seaweed.start().cold(), "seaweed": seaweed}
        *tierers, second = (
            Daemon(folder / f"host{n}", "chaos", TOPICS, None, cluster.proxied_addresses, **settings)
            for n, settings in enumerate([bucket, bucket, {"services": ["ingest"]}])
        )
        for host in (*tierers, second):
            cleanup.callback(host.kill)
            host.start()
        (partition, *_) = (
            admin(cluster.addresses).list_topics(timeout=30).topics["chaos.diag.coils"].partitions.values()
        )
        assert len(partition.replicas) == 3

        senders, dice, kinds = Senders(daemon, second, ledger), random.Random(seed), collections.Counter()
        faults = Faults(dice, cluster, daemon, disk, tierers, seaweed).deck()
        for number, fault in zip(range(1, count + 1), faults, strict=False):
            # A fault that meets an idle publisher proves little.
            before = daemon.metric("ingestd_samples_published_total")
            eventually(lambda before=before: daemon.metric("ingestd_samples_published_total") > before, timeout=240)
            time.sleep(dice.uniform(0, 0.3))
            print(f"{number:4} {fault.__name__:18} {senders.acknowledged:9} acknowledged so far", flush=True)
            fault()
            kinds[fault.__name__] += 1
        senders.stop()
        ledger.flush()
        cluster.start()
        eventually(lambda: all(host.run("flush").returncode == 0 for host in (second, daemon, *tierers)), timeout=300)

        numbers = [
            (r.headers["ingestd-source"], r.partition, r.headers["ingestd-seq"]) for r in daemon.records("coils")
        ]
        print(f"seed {seed}: {count} faults {dict(kinds)}")
        print(
            f"{senders.acknowledged} samples acknowledged; Kafka has {len(numbers) - len(set(numbers))} records twice"
        )
        harm = judge(daemon, daemon.cold, folder / "ledger.csv")
        harm.update(judge(tierers[0], tierers[0].cold, folder / "ledger.csv"))
        harm["crashes"] = sum(host.log.count("panic") for host in (daemon, second, *tierers))
        print(", ".join(f"{total} {kind}" for kind, total in harm.items()))
        return senders.acknowledged > 0 and not any(harm.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    arguments = parser.parse_args()
    if os.geteuid() != 0:  # a disk that can be filled has to be mounted
        os.execvp("unshare", ["unshare", "--map-root-user", "--mount", sys.executable, *sys.argv])
    folder, passed = Path(tempfile.mkdtemp(prefix="ingestd-chaos-")), False
    try:
        passed = campaign(folder, arguments.seed, arguments.faults)
    finally:
        if passed:
            shutil.rmtree(folder)
        else:
            print(f"FAILED; logs are in {folder}. Again: make chaos SEED={arguments.seed} FAULTS={arguments.faults}")
    return not passed


if __name__ == "__main__":
    sys.exit(main())
