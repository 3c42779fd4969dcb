"""What each earlier version stored still opens, whole."""

import base64
import json
import shutil
import tarfile

import pytest

from harness import records
from harness.brokers import Embedded
from harness.daemon import run
from harness.gate import verify_from_parquet
from harness.process import ROOT

pytestmark = pytest.mark.parametrize("version", sorted(ROOT.glob("test/compat/v*")), ids=lambda folder: folder.name)


def as_configured(make_daemon, version, broker):
    """The old config, but for its addresses."""
    daemon, old = make_daemon({}, broker=broker), json.loads((version / "ingestd.yaml").read_text())
    daemon.config = old | {name: daemon.config[name] for name in ("http", "kafka")}
    for feed in daemon.config["feeds"].values():
        feed["listen"] = "tcp://127.0.0.1:0"
    shutil.copy(version / "gating.pub", daemon.file.parent)
    return daemon


def has(found, expected):
    """A later version may add members to an answer."""
    if isinstance(expected, dict):
        return all(name in found and has(found[name], value) for name, value in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(has, found, expected))
    return repr(found) == repr(expected)


def rows(answer):
    """But for when a record was published, which for one from the spool is now."""
    for row in map(json.loads, answer.splitlines()):
        if "headers" in row:
            del row["time"]
            row.pop("author", None)  # which only a daemon that trusts the old key gives
            for name in "ingestd-sent", "ingestd-signature", "ingestd-signer", "ingestd-seal":
                row["headers"].pop(name, None)
        yield row


def check_answers(daemon, file):
    for path, expected in json.loads(file.read_text()).items():
        found = daemon.get(path).text
        assert len(expected) > 50, path
        assert has(list(rows(found)), list(rows(expected))), (path, found)


def verify(daemon, version):
    daemon.config["chain"] = {"trusted_keys": [str(version / "chain.pub")]}
    daemon.write_config()
    for topic, count in ("m.commands", 1), ("m.audit", 4):
        result = run("verify", "-c", daemon.file, topic, "--json")
        assert (result.returncode, json.loads(result.stdout)["records"] >= count) == (0, True), result.stdout


def test_a_spool_parquet_and_the_embedded_broker(make_daemon, version, tmp_path):
    with tarfile.open(version / "stored.tar.gz") as stored:
        stored.extractall(tmp_path, filter="data")
    broker = Embedded(tmp_path).start()
    try:
        daemon = as_configured(make_daemon, version, broker)
        shutil.move(tmp_path / "data", daemon.data)
        assert (
            run("read", "m.diag.counts", "--archive", daemon.cold, env={"XDG_CACHE_HOME": str(tmp_path)}).stdout.count(
                b"M0"
            )
            == 6
        )
        verify(daemon, version)
        del daemon.config["chain"]
        daemon.start().flush()
        check_answers(daemon, version / "everything.json")
        assert daemon.request("POST", "/v1/samples/mixed", json={}, headers={"Idempotency-Key": "3"}).status_code == 422
        checked = verify_from_parquet(daemon.cold, "m", version / "chain.pub", daemon.data / "chain.pub")
        assert checked.stdout.startswith("1 commands"), checked.stderr
        assert daemon.sql("m.diag.counts", "from samples").num_rows == 18
    finally:
        broker.kill()


def test_kafka_records(own_apache, make_daemon, version):
    daemon = as_configured(make_daemon, version, own_apache).start()
    daemon.flush()
    for record in map(json.loads, (version / "records.jsonl").read_text().splitlines()):
        value = record["value"] and base64.b64decode(record["value"])
        records.produce(daemon.brokers, record["topic"], record["key"], value, record["headers"])
    check_answers(daemon, version / "published.json")
    daemon.flush()
    check_answers(daemon, version / "published.json")
    assert b"wrong_type" in daemon.cli("dlq", "list", "m.diag.mixed")
    verify(daemon, version)
