"""What verify makes of a topic that someone with Kafka's own rights has rewritten."""

import dataclasses
import json

import pytest
from confluent_kafka.admin import NewTopic

from harness.brokers import admin
from harness.gate import CHAINED, Gate, keygen
from harness.records import produce


def add_audit(daemon, count):
    for number in range(count):
        answer = daemon.request("POST", f"/v1/audit/{daemon.topic('audit')}/e{number}", json={"number": number})
        assert answer.status_code == 201


def rewrite(daemon, name, records):
    client, topic = admin(daemon.brokers), daemon.topic(name)
    client.delete_topics([topic])[topic].result()
    client.create_topics([NewTopic(topic, 1)])[topic].result()
    for record in records:
        produce(daemon.brokers, topic, record.key, record.value, record.headers)


@pytest.mark.parametrize(("name", "other"), [("audit", "commands"), ("commands", "audit")])
def test_each_kind_of_tampering_is_named(make_daemon, embedded, name, other):
    daemon = make_daemon(CHAINED, broker=embedded)
    gate = Gate(daemon)
    for _ in range(2):
        daemon.start()
        assert [gate.submit(gate.token()).status_code for _ in range(3)] == [201] * 3
        add_audit(daemon, 2)
        assert daemon.stop() == 0
    whole, foreign = daemon.records(name), daemon.records(other)[0]
    first, second, third, *rest = whole
    half = len(whole) // 2
    later = json.dumps(json.loads(second.headers["ingestd-link"]) | {"time": "2000-01-01T00:00:00Z"})

    def altered(**changes):
        return [first, dataclasses.replace(second, **changes), third, *rest]

    for records, finding in [
        (whole, None),
        (altered(value=b"{}"), "offset 1: changed"),
        (altered(key="another"), "offset 1: changed"),
        (altered(headers=second.headers | {"ingestd-link": later}), "offset 1: changed"),
        ([first, third, *rest], "removed: position 1 of"),
        (whole[1:], "removed: position 0 of"),
        (whole[half:], "of which nothing is left"),
        (whole[:-1], "the tail is cut"),
        ([first, dataclasses.replace(first, headers={}), *whole[1:]], "offset 1: inserted"),
        ([first, third, second, *rest], "offset 2: reordered"),
        (whole[half:] + whole[:half], "reordered"),
        ([*whole, second], f"offset {len(whole)}: copied: it repeats offset 1"),
        ([*whole, foreign], f"copied: it was signed for {daemon.topic(other)}"),
    ]:
        rewrite(daemon, name, records)
        result = gate.verify(name)
        problems = [line for line in result.stdout.decode().splitlines() if line.startswith("PROBLEM")]
        assert (result.returncode, len(problems)) == ((1, 1) if finding else (0, 0)), result
        assert not finding or finding in problems[0]

    rewrite(daemon, name, whole)
    head = next((daemon.cold / daemon.topic(name) / "heads").iterdir())
    head.write_text(head.read_text().replace('position\\":', 'position\\":1'))
    assert "not a head that a trusted key signed" in gate.verify(name).stdout.decode()


def test_keys_rotate_and_a_strangers_chain_is_refused(make_daemon, embedded):
    daemon = make_daemon(CHAINED, broker=embedded)
    gate = Gate(daemon)
    for key in ("old", "new"):
        keygen(daemon.file.parent / key)
        daemon.config["chain"] = {"signing_key": f"{key}.key", "trusted_keys": sorted({"old.pub", f"{key}.pub"})}
        add_audit(daemon.start(), 2)
        assert daemon.stop() == 0
    assert (daemon.file.parent / "new.key").stat().st_mode & 0o077 == 0
    (daemon.file.parent / "new.key").unlink()
    assert "Records: 4" in gate.verify("audit").stdout.decode()

    daemon.config["chain"]["trusted_keys"] = ["old.pub"]
    daemon.write_config()
    result = gate.verify("audit")
    assert result.returncode == 1
    assert "offset 2: inserted: it is signed by no trusted key" in result.stdout.decode()


def test_audit_outlasts_an_outage_and_a_crash(make_daemon, embedded):
    daemon = make_daemon(CHAINED, broker=embedded)
    gate = Gate(daemon)
    daemon.start()
    embedded.kill()
    add_audit(daemon, 3)
    daemon.kill()
    add_audit(daemon.start(), 1)
    embedded.start()
    daemon.flush()
    links = [json.loads(record.headers["ingestd-link"]) for record in daemon.records("audit")]
    assert [link["position"] for link in links] == [0, 1, 2, 0]
    assert (links[3]["follows"]["chain"], links[3]["follows"]["position"]) == (links[0]["chain"], 2)
    assert gate.verify("audit").stdout.decode().count("\n") == 1
