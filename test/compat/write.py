"""Stores a little of everything with this build, in a new folder: cd test && python -m compat.write compat/v2"""

import base64
import json
import os
import shutil
import socket
import struct
import sys
import tarfile
import tempfile
from pathlib import Path

from harness import records
from harness.brokers import Embedded, admin
from harness.daemon import COILS, COUNTS, FLOAT, PLUG, Daemon, frames, run
from harness.process import eventually

LONG = {"retention": "5000d", "partitions": 1}
FIELDS = {
    "f": FLOAT,
    "n": {"type": "uint64"},
    "s": {"type": "string"},
    "b": {"type": "bool"},
    "a": {"type": "float32", "shape": [-1, 2]},
}
TOPICS = {
    "counts": COUNTS | LONG,
    "pages": COUNTS | LONG,
    "mixed": {"class": "measurement", "key": "probe", "labels": ["side"], "fields": FIELDS} | LONG,
    "plug": PLUG | {"partitions": 1},
    "fit": COILS | LONG,
    "camera": COILS | {"fields": {"image": {"type": "uint8", "shape": [960, 1000]}}} | LONG,
    "proposals": {"class": "proposal", "key": "shot_id"} | LONG,
    "commands": {"class": "command", "key": "actuator_id"},
    "audit": {"class": "audit", "key": "event_id"},
    "events.cryostat.cooled": {"class": "event"} | LONG,
}
# What a later version must answer alike.
QUESTIONS = [
    "/v1/samples/m.diag.counts?format=jsonl",
    "/v1/samples/m.diag.counts?format=jsonl&raw&shot=2",
    "/v1/samples/m.diag.pages?format=jsonl&points=12",
    "/v1/samples/m.diag.pages?format=jsonl&shot=1&t0=0.019998",
    "/v1/samples/m.diag.mixed?format=jsonl",
    "/v1/samples/m.diag.plug?format=jsonl",
    "/v1/stats/m.diag.camera?format=jsonl",
    "/v1/state/m.diag.plug",
    "/v1/shots/m?shot=2&shot=3",
    *(f"/v1/records/{topic}?from=0" for topic in ("m.proposals", "m.commands", "m.audit", "events.cryostat.cooled")),
]
# These need the journals in the cold store too.
CORRECTED = [
    "/v1/shots/m",
    "/v1/corrections/m",
    *(f"/v1/samples/m.diag.fit?format=jsonl&as_recorded={flag}" for flag in ("false", "true")),
]
PAGED = 20_000
ROW = {"probe": "é", "side": "left", "f": "NaN", "n": 2**64 - 1, "s": "", "b": False, "a": [[1, 0.1]]}


def store_a_shot(daemon, shot):
    daemon.shot("trigger", shot)
    daemon.send(struct.pack("<6h", 1, -1, 2, -2, shot, -shot), "adc")
    daemon.send(struct.pack(f"<{PAGED}h", *(row * shot % 5 + row // 4000 for row in range(PAGED))), "fast")
    rows = [ROW | {"time": shot}, {"probe": "p", "f": -0.0, "time": 2**53 + shot}]
    assert daemon.request("POST", "/v1/samples/mixed", json=rows, headers={"Idempotency-Key": str(shot)}).ok
    daemon.post("plug", {"cell_id": "east", ("field", "ion_temp")[shot % 2]: shot})
    daemon.post("plug", {"cell_id": "east", "field": -shot, "time": shot})  # for the history alone
    if shot != 2:  # it takes two records, and Kafka has that of the first shot too
        daemon.post("camera", {"coil_id": "c", "time": shot, "image": [[shot] * 1000] * 959 + [[7] * 1000]})
    daemon.emit("events.cryostat.cooled", shot, data={"kelvin": shot})
    for route in "proposals", "audit":
        assert daemon.request("POST", f"/v1/{route}/m.{route}/{shot}", json={"shot": shot}).ok
    for topic, count in ("counts", 6), ("pages", PAGED):
        eventually(lambda t=topic, n=count: daemon.metric("ingestd_samples_accepted_total", topic=t) == n * shot)


def correct_in_every_way(daemon, folder):
    daemon.post("fit", {"coil_id": "old", "value": 0, "time": 1})
    daemon.flush()
    daemon.cli("retire", "fit", "--before", 2, "--yes")
    daemon.post("fit", [{"coil_id": key, "shot_id": "1", "value": n, "time": 10 + n} for n, key in enumerate("abcabc")])
    (folder / "fit.csv").write_text("time,value\n2025-03-01T12:00:00Z,9\n")
    daemon.cli("send", "fit", folder / "fit.csv", "--key", "c", "--shot", 1, "--replace")
    for change in "--gain 2", "--swap a,b", "--shift 1us", "--key a --to 1012 --bad", "--key b --to-shot 2", "--bad":
        assert daemon.run("correct", "fit", *change.split(), "--why", "a sample").returncode == 0
    daemon.cli("corrections", "m", "--undo", "c8", "--why", "a sample")
    daemon.cli("shot", "set", "m", 1, "ip=1.5e6", "gas=D2", "good=true")
    daemon.cli("shot", "note", "m", 1, "a note")


def command(daemon, keys):
    (keys / "body").write_text("{}")
    token = run(
        "token", "m.commands", "valve", keys / "body", "--signing-key", keys / "gating.key", "--gate", "main"
    ).stdout
    headers = {"Command-Token": token.decode().strip()}
    assert daemon.request("POST", "/v1/commands/m.commands/valve", data="{}", headers=headers).status_code == 201


def export(brokers):
    for topic in sorted(admin(brokers).list_topics(timeout=30).topics):
        for r in records.consume(brokers, topic) if not topic.startswith("local.") else []:
            value = r.value and base64.b64encode(r.value).decode()
            yield json.dumps({"topic": topic, "key": r.key, "value": value, "headers": r.headers}) + "\n"


def is_own_key(name):
    return "chain." in name or name == "data/keys"


def main(folder, scratch):
    broker, keys = Embedded(scratch).start(), scratch / "daemon"
    keys.mkdir()
    run("keygen", keys / "gating")
    settings = {"gate": {"name": "main", "token_keys": ["gating.pub"]}, "cold": {"shot_settling": "1000d"}}
    feeds = {
        "adc": frames({"key": "M01", "slope": 0.5}, "M02", rate=3, anchor="trigger", pretrigger=1),
        "fast": frames("F", topic="pages", rate=1e6, anchor="trigger"),
    }
    daemon = Daemon(keys, "m", TOPICS, feeds, broker.addresses, **settings).start()
    try:
        # Shot 1 is in Parquet, shot 2 only in Kafka, and shot 3 only in the spool.
        store_a_shot(daemon, 1)
        command(daemon, keys)
        correct_in_every_way(daemon, keys)
        daemon.post("mixed", {"probe": "p", "f": "oops"}, expect=400)
        daemon.flush()
        daemon.read("counts")
        store_a_shot(daemon, 2)
        daemon.published()
        (folder / "records.jsonl").write_text("".join(export(daemon.brokers)))
        (folder / "published.json").write_text(
            json.dumps({path: daemon.get(path).text for path in QUESTIONS}, indent=1)
        )
        broker.stop()
        store_a_shot(daemon, 3)
        daemon.kill()
        shutil.copy(daemon.data / "chain.pub", folder)
        shutil.copy(keys / "gating.pub", folder)
        with tarfile.open(folder / "stored.tar.gz", "w:gz") as stored:
            stored.add(daemon.data, "data", filter=lambda entry: None if is_own_key(entry.name) else entry)
            stored.add(broker.data, "broker-data")
        broker.start()
        daemon.start().flush()
        (folder / "everything.json").write_text(
            json.dumps({path: daemon.get(path).text for path in QUESTIONS + CORRECTED}, indent=1)
        )
        (folder / "ingestd.yaml").write_text(daemon.file.read_text() + "\n")
    finally:
        daemon.kill()
        broker.kill()


if __name__ == "__main__":
    if socket.gethostname() != "daq1":  # a host's name is in its events, and should not be in the repository
        again = 'hostname daq1 && exec "$0" -m compat.write "$1"'
        os.execvp("unshare", ["unshare", "--map-root-user", "--uts", "sh", "-c", again, sys.executable, sys.argv[1]])
    Path(sys.argv[1]).mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
