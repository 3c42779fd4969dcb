"""Bad input is kept with its reason while the good flows on, and can be replayed; limits refuse by name."""

import gzip
import json
import socket
import subprocess
import time

import pytest

from harness.brokers import admin
from harness.daemon import COILS, FLOAT, FLUX
from harness.process import BINARY

BAD_LINES = {
    "coils,coil_id=PF1 value=": ("syntax", "column"),
    'coils,coil_id=PF1 value="never closed': ("syntax", "closing quote"),
    "coils,coil_id=PF1,coil_id=PF2 value=1": ("syntax", "twice"),
    "coils value=1": ("missing_key", "coil_id"),
    "coils,coil_id=PF1,rack=3 value=1": ("undeclared_tag", "declare it under labels"),
    "coils,coil_id=PF1 valu=1": ("undeclared_field", 'did you mean "value"'),
    f"coils,coil_id={'x' * 1025} value=1": ("too_large", "limit of 1024"),
}


def summary(letters):
    return [(letter.value.decode(), letter.headers["reason"]) for letter in letters]


@pytest.mark.parametrize("feed", ["http", "lines"])
def test_bad_lines_are_dead_letters_and_the_good_flow_on(start, feed):
    daemon = start({"coils": COILS})
    sent = [
        f"{bad}\r\n# a comment\n\ncoils,coil_id=PF1 value={n} {n}\r\n" for n, bad in enumerate([*BAD_LINES, "coil v=1"])
    ]
    if feed == "http":
        answer = daemon.write("".join(sent), expect=400).json()
        assert answer["error"].startswith("partial write")
        assert [refusal["item"] for refusal in answer["refusals"]] == list(range(1, 30, 4))
    else:
        daemon.send("".join(sent).encode())
    letters = daemon.letters("coils")
    assert summary(letters) == [(line + "\r", reason) for line, (reason, _) in BAD_LINES.items()]
    for letter, (_, advice) in zip(letters, BAD_LINES.values(), strict=True):
        assert advice in letter.headers["detail"]
        assert (letter.headers["feed"], letter.headers["time"][-1]) == (feed, "Z")
    (unrouted,) = daemon.letters()
    assert 'did you mean "coils"? (declare it' in unrouted.headers["detail"]
    assert "coil" not in admin(daemon.brokers).list_topics(timeout=30).topics
    assert daemon.tiered("coils") == list(range(8))
    assert daemon.metric("ingestd_dead_letters_total", topic="coils", reason="syntax") == 3


def test_replay_sends_the_originals_through_todays_config_once(broker, start):
    daemon = start({"coils": COILS, "flux": FLUX}, broker=broker)
    daemon.write(
        "coils,coil_id=PF1 value=1,volts=10 1", "coils,coil_id=PF1,rack=3 value=2 2", precision="s", expect=400
    )
    daemon.post("coils", {"coil_id": "PF1", "time": 3 * 10**9, "volts": 30}, expect=400)
    daemon.send(b"coils,coil_id=PF1 value=oops\ncoils,coil_id=PF1 value=4")
    before = time.time_ns()
    daemon.write("flux,detector=a value=5", expect=400)
    after = time.time_ns()
    daemon.published()
    listing = daemon.cli("dlq", "list", daemon.topic("coils")).decode()
    assert ["undeclared_field", "2", "0"] in [line.split()[:3] for line in listing.splitlines()]
    assert "rack=3" in listing

    daemon.declared("coils")["fields"]["volts"] = FLOAT
    daemon.declared("coils")["ignore"] = ["rack"]
    assert daemon.reload() is None
    daemon.request("PUT", f"/v1/shots/{daemon.machine}/7", json={"start": before, "end": after})

    def replay(name):
        return json.loads(daemon.cli("dlq", "replay", daemon.topic(name), "--json"))

    assert replay("coils") == {"replayed": 4, "refused": 1, "skipped": 1}
    assert replay("flux") == {"replayed": 1, "refused": 0, "skipped": 0}
    daemon.restart()
    assert replay("coils") == {"replayed": 1, "refused": 1, "skipped": 0}
    assert replay("flux")["replayed"] == 0
    daemon.flush()
    assert daemon.read("coils").select(["time", "value", "volts"]).to_pydict() == {
        "time": [10**9, 10**9, 2 * 10**9, 3 * 10**9],
        "value": [1, None, 2, None],
        "volts": [None, 10, None, 30],
    }
    (row,) = daemon.read("flux").to_pylist()
    assert (row["shot_id"], before <= row["time"] <= after) == ("7", True)


def test_a_replay_that_is_killed_again_and_again_stores_each_letter_once(start):
    daemon, count = start({"coils": COILS}), 30_000
    daemon.write(*(f"old_name,coil_id=a value={n} {n}" for n in range(count)), expect=400)
    daemon.declared("coils")["aliases"].append("old_name")
    daemon.restart()
    for _ in range(5):
        command = [BINARY, "dlq", "replay", "unrouted", "--url", daemon.url]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as replay:
            while replay.poll() is None and not daemon.metric("ingestd_feed_samples_total", feed="replay"):
                pass
            daemon.kill()
        daemon.start()
    daemon.cli("dlq", "replay", "unrouted")
    daemon.flush()
    assert daemon.tiered("coils") == list(range(count))


@pytest.mark.parametrize("feed", ["http", "lines"])
def test_an_overlong_line_alone_is_refused_and_kept_whole(start, feed):
    daemon = start({"coils": COILS})
    long = "coils,coil_id=PF1 value=" + "1" * 3_000_000
    text = f"coils,coil_id=PF1 value=1 1\n{long}\ncoils,coil_id=PF1 value=2 2\n"
    daemon.write(text, expect=400) if feed == "http" else daemon.send(text.encode())
    letters = daemon.letters("coils")
    assert b"".join(letter.value for letter in letters) == long.encode()
    assert "limits.line_size" in letters[0].headers["detail"]
    assert daemon.metric("ingestd_dead_letters_total") == 1
    assert daemon.tiered("coils") == [1, 2]


def test_limits_on_bodies_depth_arrays_and_series(start):
    topic = COILS | {"fields": {"value": FLOAT, "profile": FLOAT | {"shape": [-1]}}, "ignore": ["extra"]}
    daemon = start({"coils": topic}, limits={"series": 3})
    bomb = gzip.compress(bytes(200 * 2**20), 1)
    response = daemon.request("POST", "/write", data=bomb, headers={"Content-Encoding": "gzip"})
    assert (response.status_code, "limits.body_size" in response.text) == (413, True)
    deep = b'{"coil_id":"a","value":1,"extra":' + b"[" * 40 + b"]" * 40 + b"}"
    assert "deeper than the limit of 32" in daemon.post("coils", deep, expect=400).text
    assert "depth" in daemon.post("coils", b"[" * 1_000_000, expect=400).text
    assert "limit of 64 MiB" in daemon.post("coils", {"coil_id": "a", "profile": [0] * (2**23 + 1)}, expect=400).text
    daemon.post("coils", [{"coil_id": "a", "time": n, "profile": [0.5] * 98000} for n in range(3)])
    response = daemon.write(*(f"coils,coil_id={key} value=1 9" for key in "abcda"), expect=400)
    assert "limits.series" in response.text
    daemon.flush()
    assert daemon.values("coils", column="coil_id") == list("aaaaabc")


def test_a_request_larger_than_a_batch_is_stored_whole(start):
    daemon = start({"coils": COILS | {"fields": {"value": FLOAT, "psi": {"type": "float32", "shape": [65, 65]}}}})
    daemon.write(*(f"coils,coil_id=PF1 value={n} {n}" for n in range(5000)))
    daemon.flush()
    assert daemon.tiered("coils") == list(range(5000))


def test_the_limit_on_connections_holds_for_http(start):
    daemon = start({"coils": COILS}, limits={"connections": 3})
    held = [daemon.connect_http() for _ in range(3)]
    with daemon.connect_http() as refused:
        assert b"limits.connections" in refused.makefile("rb").read()
    for connection in held:
        connection.shutdown(socket.SHUT_RDWR)
        connection.close()
    daemon.send(b"coils,coil_id=PF1 value=1\n")
    daemon.accepted(1)
