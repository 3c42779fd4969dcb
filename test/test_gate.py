"""Commands pass the gate once, and only with their token."""

import contextlib
import hashlib
import json
import random
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import jwt
import pytest
import requests

from harness.daemon import run
from harness.docs import blocks
from harness.gate import BODY, CHAINED, Gate
from harness.process import Process, eventually
from harness.records import produce


@pytest.fixture
def gate(make_daemon, embedded):
    gate = Gate(make_daemon(CHAINED, broker=embedded))
    gate.daemon.start()
    return gate


def test_a_proposal_becomes_a_command_that_the_documented_actuator_accepts(make_daemon, apache, tmp_path):
    daemon = make_daemon(CHAINED, broker=apache)
    gate, topic = Gate(daemon), daemon.topic("commands")
    daemon.start()
    answer = daemon.request("POST", f"/v1/proposals/{daemon.topic('proposals')}/7", data=BODY)
    listed = daemon.get(f"/v1/records/{daemon.topic('proposals')}").json()
    proposal = listed["headers"]["ingestd-proposal"]
    assert (answer.status_code, answer.json(), listed["value"]) == (201, {"proposal": proposal}, {"open": True})
    assert gate.issued() == []

    token = gate.token(proposal=proposal, jti="first")
    receipt = gate.submit(token).json()
    intent, outcome = gate.decisions()
    assert (intent["decision"], outcome["decision"], outcome["offset"]) == ("intent", "issued", 0)
    assert (outcome["proposal"], outcome["jti"], outcome["principal"]) == (proposal, "first", "anonymous")
    assert outcome["token_sha256"] == hashlib.sha256(token.encode()).hexdigest()
    assert outcome["command"] == {name: receipt[name] for name in ("chain", "position", "hash")}

    (command,) = daemon.records("commands")
    assert (command.key, command.value, command.headers["content-type"]) == ("GV1", BODY, "application/json")
    produce(apache.addresses, topic, "GV1", b'{"open": false}', command.headers)
    produce(apache.addresses, topic, "GV2", BODY, command.headers)
    produce(apache.addresses, topic, "GV1", BODY, command.headers)
    (source,) = blocks("docs/commands.md", "python")
    actuator = Process(tmp_path / "actuator.log")
    actuator.spawn(sys.executable, "-c", source, apache.addresses[0], topic, daemon.data / "chain.pub")
    try:
        actuator.wait_until(lambda: "offset 3" in actuator.log)
    finally:
        actuator.kill()
    assert re.findall("^(?:accepted|rejected).*", actuator.log, re.MULTILINE) == [
        "accepted GV1 {'open': True}",
        "rejected offset 1 InvalidSignature()",
        "rejected offset 2 InvalidSignature()",
        "rejected offset 3 ValueError('expired or repeated')",
    ]


def test_pyjwt_reads_a_minted_token_and_a_kill_leaves_it_used(gate):
    daemon, body = gate.daemon, gate.daemon.file.parent / "body.json"
    body.write_bytes(BODY)
    minted = run(
        "token", daemon.topic("commands"), "GV1", body, "--signing-key", gate.key, "--gate", "main", "--ttl", "10m"
    )
    token = minted.stdout.decode().strip()
    assert jwt.decode(token, gate.key.with_suffix(".pub").read_text(), ["EdDSA"], audience="main")["sub"] == "GV1"
    assert gate.submit(token).status_code == 201
    daemon.kill()
    daemon.start()
    assert gate.submit(token).status_code == 409
    gate.assert_sound()


def test_a_kill_of_the_gate_or_the_broker_at_each_step(make_daemon, guarded):
    (node,) = guarded.nodes
    daemon = make_daemon(CHAINED, brokers=guarded.proxied_addresses, kafka={"compression": "none"})
    gate = Gate(daemon)
    daemon.brokers = guarded.addresses
    daemon.start()
    assert eventually(lambda: gate.submit(gate.token()).status_code == 201)

    def asks_for_a_producer(request):
        return request[4:6] == (22).to_bytes(2, "big")

    def sends_the_command(request):
        return BODY in request

    def audits_the_outcome(request):
        return b'"decision":"issued"' in request

    for victim, step, delivered, statuses in [
        (daemon, asks_for_a_producer, False, (None, 201)),
        (daemon, sends_the_command, False, (None, 409)),
        (daemon, sends_the_command, True, (None, 409)),
        (daemon, audits_the_outcome, True, None),
        (node, asks_for_a_producer, False, (503, 201)),
        (node, sends_the_command, False, (504, 409)),
        (node, sends_the_command, True, (504, 409)),
        (node, audits_the_outcome, True, (201, 409)),
    ]:
        # The audit's publisher must have its producer already, or it would spring the trap.
        gate.submit(None)
        daemon.flush()
        token, before, first = gate.token(), gate.issued(), None

        def strike(deliver, victim=victim, delivered=delivered, before=before):
            if delivered:
                deliver()
                eventually(lambda: gate.issued() != before)
            victim.kill()

        with node.proxy.trap(step, strike), contextlib.suppress(requests.ConnectionError):
            first = gate.submit(token).status_code
        (daemon if victim is daemon else guarded).start()
        assert len(gate.issued()) == len(before) + delivered
        again = eventually(lambda token=token: (status := gate.submit(token).status_code) != 503 and status)
        assert (first, again) == (statuses or (first, 409))
    gate.assert_sound()


def test_a_command_that_arrives_after_its_504_is_cited_by_the_next_chain(make_daemon, guarded):
    daemon = make_daemon(CHAINED, brokers=guarded.proxied_addresses, kafka={"compression": "none"})
    gate, answered = Gate(daemon), threading.Event()
    daemon.brokers = guarded.addresses
    daemon.start()
    assert eventually(lambda: gate.submit(gate.token(jti="early")).status_code == 201)

    def delay(deliver):
        answered.wait(60)
        deliver()
        eventually(lambda: "late" in gate.issued())

    with guarded.nodes[0].proxy.trap(lambda request: BODY in request, delay):
        assert gate.submit(gate.token(jti="late")).status_code == 504
        assert gate.submit(gate.token(jti="next")).status_code == 201
        answered.set()
    early, following, late = (json.loads(record.headers["ingestd-link"]) for record in daemon.records("commands"))
    assert (late["chain"], late["position"], following["position"]) == (early["chain"], 1, 0)
    assert (following["follows"]["position"], following["unknown"]["position"]) == (0, 1)
    gate.assert_sound()


def test_kills_at_any_moment_of_a_busy_gate(gate, embedded):
    tokens, statuses, dice = [gate.token(jti=str(number)) for number in range(5000)], {}, random.Random(1)
    stopped = threading.Event()

    def submit_each_until_it_is_used():
        for number, token in enumerate(tokens):
            while statuses.get(str(number)) not in (201, 409, 504):
                if stopped.is_set():
                    return
                with contextlib.suppress(requests.RequestException):
                    statuses[str(number)] = gate.submit(token).status_code

    with ThreadPoolExecutor(1) as pool:
        submitting = pool.submit(submit_each_until_it_is_used)
        try:
            for victim in [gate.daemon, gate.daemon, embedded] * 4:
                wanted = len(statuses) + 3
                eventually(lambda wanted=wanted: len(statuses) >= wanted)
                time.sleep(dice.uniform(0, 0.05))
                victim.kill()
                victim.start()
        finally:
            stopped.set()
        submitting.result()
    gate.assert_sound()
    assert {jti for jti, status in statuses.items() if status == 201} <= set(gate.issued())
