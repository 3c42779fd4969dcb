"""Two gates of one name on three Apache nodes."""

import contextlib
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from harness.brokers import Apache
from harness.gate import BODY, CHAINED, Gate, keygen, verify_from_parquet
from harness.process import eventually

TOKENS = 1000


@pytest.fixture
def three_nodes(tmp_path):
    cluster = Apache(tmp_path, nodes=3)
    try:
        yield cluster.start()
    finally:
        cluster.kill()


def state_of(daemon):
    return daemon.status()["gates"][0]["state"]


def test_two_gates_race_for_each_token_under_kills_and_pauses(make_daemon, three_nodes, tmp_path):
    keys = [keygen(tmp_path / name) for name in ("first", "second")]
    trusted = [f"{key}.pub" for key in keys]
    daemons = [
        make_daemon(
            CHAINED,
            broker=three_nodes,
            cold={"url": str(tmp_path / "cold")},
            chain={"signing_key": f"{key}.key", "trusted_keys": trusted},
        )
        for key in keys
    ]
    gate = Gate(daemons[0])
    for daemon, state in zip(daemons, ["in charge", "standing by"], strict=True):
        daemon.config["gate"] = {"name": "main", "token_keys": [str(gate.key.with_suffix(".pub"))]}
        daemon.start()
        eventually(lambda daemon=daemon, state=state: state_of(daemon) == state)
    answers, stopped = [{}, {}], threading.Event()
    tokens = [gate.token(jti=str(number)) for number in range(TOKENS)]

    def submit_each(daemon, own):
        """Offers each token until one of the gates has used it, so both are always at the same one."""
        path = f"/v1/commands/{daemon.topic('commands')}/GV1"
        for number, token in enumerate(tokens):
            while not any(number in each for each in answers) and not stopped.is_set():
                with contextlib.suppress(requests.RequestException):
                    status = daemon.request("POST", path, data=BODY, headers={"Command-Token": token}).status_code
                    assert status in (201, 409, 503, 504)
                    if status != 503:
                        own[number] = status
                        break
                time.sleep(0.05)

    def await_progress(tokens):
        wanted = min(TOKENS, sum(map(len, answers)) + tokens)
        eventually(lambda: sum(map(len, answers)) >= wanted, timeout=120)

    dice = random.Random(1)
    with ThreadPoolExecutor(2) as pool:
        callers = [pool.submit(submit_each, *pair) for pair in zip(daemons, answers, strict=True)]
        try:
            for fault in ["pause", "kill", "node", "pause", "restart"]:
                await_progress(100)
                time.sleep(dice.uniform(0, 0.05))
                victim = daemons[max(answers[1], default=-1) > max(answers[0], default=-1)]
                if fault == "node":
                    dice.choice(three_nodes.nodes).kill()
                    await_progress(20)
                    three_nodes.start()
                elif fault == "pause":
                    victim.signal(signal.SIGSTOP)
                    await_progress(20)
                    victim.signal(signal.SIGCONT)
                else:
                    victim.kill()
                    await_progress(20 if fault == "kill" else 0)
                    victim.start()
            eventually(
                lambda: len(answers[0] | answers[1]) == TOKENS or any(each.done() for each in callers), timeout=300
            )
        finally:
            stopped.set()
        for caller in callers:
            caller.result()

    daemons[1].flush()
    gate.assert_sound()
    confirmed = [[str(number) for number, status in own.items() if status == 201] for own in answers]
    assert all(confirmed)
    assert not set(confirmed[0]) & set(confirmed[1])
    assert set(confirmed[0] + confirmed[1]) <= set(gate.issued())
    assert len(confirmed[0] + confirmed[1]) >= TOKENS - 10  # each fault can leave a token or two in doubt
    assert verify_from_parquet(tmp_path / "cold", daemons[0].machine, *trusted).returncode == 0
