"""The audit chain through a kill. The Go tests of gate/chain cover tampering."""

import json

from harness.gate import CHAINED, Gate


def add_audit(daemon, count):
    for number in range(count):
        answer = daemon.request("POST", f"/v1/audit/{daemon.topic('audit')}/e{number}", json={"number": number})
        assert answer.status_code == 201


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
