"""The manual's procedures, as they are printed but for their paths. Their faults are tested in internal/migrate."""

import json
import os
import re
import shutil
import subprocess

import yaml

from harness.daemon import COILS, PLUG
from harness.docs import as_printed, steps
from harness.gate import CHAINED, Gate
from harness.process import BINARY, ROOT, eventually


def printed(heading, language):
    pages = "".join((ROOT / "docs" / page).read_text() for page in ("runbook.md", "tasks/move.md", "tasks/backup.md"))
    section = pages.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    (block,) = re.findall(rf"```{language}\n(.*?)```", section, re.S)
    return block


def follow(heading, daemon, edit=None, places=None):
    """Runs a procedure. The test stands in for systemd and for the editor."""
    places = {"/etc/ingestd": daemon.file.parent, "/var/lib/ingestd": daemon.data} | (places or {})
    env = os.environ | (daemon.env or {}) | {"PATH": f"{BINARY.parent}:{os.environ['PATH']}", "INGESTD_URL": daemon.url}
    for line, output in steps(printed(heading, "console")):
        if line.startswith("systemctl"):
            verb = line.split()[1]
            assert verb == "start" or daemon.stop() == 0
            if verb != "stop":
                daemon.start()
        elif line.startswith("$EDITOR"):
            edit()
            daemon.write_config()
        else:
            command = re.sub("|".join(places), lambda found: str(places[found[0]]), line)
            result = subprocess.run(["bash", "-c", command], env=env, capture_output=True, text=True, timeout=120)
            assert result.returncode == 0, (command, result.stdout, result.stderr)
            assert as_printed(result.stdout + result.stderr, output), (command, result.stdout, result.stderr)


def write(daemon, first):
    daemon.write(*(f"coils,coil_id=a value={n} {n}" for n in range(first, first + 100)))


def work(daemon):
    """Leaves a shot, a state, a dead letter and 100 samples in the cold store, and the same again only in Kafka."""
    for shot in 1, 2:
        daemon.flush()
        daemon.shot("trigger", shot)
        daemon.write(f"plug,cell_id=c{shot} field={shot}")
        daemon.write(f'coils,coil_id=a value="letter{shot}"', expect=400)
        write(daemon, 100 * (shot - 1))
    daemon.published()


def assert_whole(daemon, samples):
    assert daemon.values("coils") == list(range(samples))
    assert [(state["cell_id"], state["field"]) for state in daemon.state("plug")] == [("c1", 1), ("c2", 2)]
    assert [shot["shot_id"] for shot in json.loads(daemon.cli("shot", "list", daemon.machine, "--json"))] == ["1", "2"]
    letters = json.loads(daemon.cli("dlq", "list", daemon.topic("coils"), "--json"))["latest"]
    assert sorted(re.search(r"letter\d", letter["input"])[0] for letter in letters) == ["letter1", "letter2"]
    assert json.loads(daemon.cli("gaps", "--json")) == []


def test_growing_up_to_apache_kafka_and_s3(make_daemon, apache, seaweed):
    daemon = make_daemon({"coils": COILS, "plug": PLUG} | CHAINED, env=seaweed.env, spool={"grace": "1s"})
    gate, cold = Gate(daemon), seaweed.cold()
    daemon.start()
    assert gate.submit(gate.token()).status_code == 201
    work(daemon)
    eventually(lambda: daemon.metric("ingestd_spool_size_bytes") == 0)  # so that only the copy can bring the samples

    def name_kafka():
        daemon.brokers, daemon.config["kafka"] = apache.addresses, {"brokers": apache.addresses}

    follow("Moving to Apache Kafka", daemon, name_kafka)
    shutil.rmtree(daemon.data / "broker")
    assert_whole(daemon, 200)

    write(daemon, 200)
    follow(
        "Moving from a folder to S3", daemon, lambda: daemon.config.update(cold=cold), {"s3://archive/daq": cold["url"]}
    )
    shutil.rmtree(daemon.data / "cold")
    daemon.seaweed = seaweed
    assert_whole(daemon, 300)
    assert daemon.tiered("coils") == list(range(300))
    assert gate.submit(gate.token()).status_code == 201
    gate.assert_sound()
    assert len(gate.issued()) == 2


def test_renaming_backing_up_and_restoring(make_daemon, apache, tmp_path):
    daemon = make_daemon({"coils": COILS, "plug": PLUG}, broker=apache).start()
    work(daemon)

    def rename():
        example = printed("Renaming a topic", "yaml").replace("breeder.magnetics.coil_current", daemon.topic("coils"))
        del daemon.config["topics"][daemon.topic("coils")]
        (topic,) = yaml.safe_load(example)["topics"].values()
        daemon.config["topics"][daemon.topic("pf_current")] = topic | {"aliases": [*topic["aliases"], "coils"]}

    follow("Renaming a topic", daemon, rename)
    write(daemon, 200)
    assert daemon.values("pf_current") == list(range(300))
    assert_whole(daemon, 300)

    (tmp_path / "old.csv").write_text("time,value\n2025-03-01T12:00:00Z,300\n")
    send = "send", daemon.topic("pf_current"), tmp_path / "old.csv", "--key", "a"
    assert b"Stored 1, and 0 were" in daemon.cli(*send)

    backup = {"/backup": tmp_path / "backup"}
    follow("Backing up", daemon, places=backup)
    daemon.kill()
    restored = make_daemon({})  # on an empty broker of its own
    restored.config["topics"] = daemon.config["topics"]
    follow("Restoring on a new host", restored, places=backup)
    assert b"Stored 0, and 1 were" in restored.cli(*send)
    assert_whole(restored, 301)
    restored.write(*(f"coils,coil_id=a value={n}" for n in range(301, 400)))
    restored.flush()
    assert_whole(restored, 400)
    assert restored.status()["ok"]
    assert restored.values("pf_current", "--archive", restored.cold) == list(range(400))
