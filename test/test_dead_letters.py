"""Bad input is kept with its reason while the good flows on, and can be replayed; limits refuse by name."""

import gzip
import json
import socket
import time

import pytest

from harness.brokers import admin
from harness.daemon import COILS, FLOAT, FLUX
from harness.process import eventually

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


def test_a_stray_quote_does_not_hold_up_an_open_connection(start):
    daemon = start({"notes": {"class": "measurement", "key": "id", "fields": {"value": {"type": "string"}}}})
    with daemon.connect() as connection:
        connection.sendall(b'notes,id=a value="two\nlines" 1\nnotes,id=a value="stray\nnotes,id=a value="fine" 2\n')
        connection.sendall(b'notes,id=a value="stray again\nnotes,id=a value=3 3\n')
        eventually(lambda: daemon.metric("ingestd_dead_letters_total") == 3)
        daemon.flush()
    assert daemon.tiered("notes") == ["two\nlines", "fine"]


def test_the_end_of_a_connection_does_not_end_a_line(start):
    daemon = start({"coils": COILS})
    daemon.send(b"coils,coil_id=PF1 value=1 1\ncoils,coil_id=PF1 value=12")
    assert summary(daemon.letters("coils")) == [("coils,coil_id=PF1 value=12", "fragment")]
    assert daemon.tiered("coils") == [1]


def test_bad_json_rows(start):
    daemon = start({"coils": COILS})
    good = b'{"coil_id": "PF1", "time": %d, "value": %d}'
    bad = [b"7", b'{"value":1}', b'{"coil_id":"a","value":1,"value":2}', b'{"coil_id":"\xff","value":1}']
    bad += [b'{"coil_id":"a","time":1.5,"value":1}', b'{"coil_id":["a"],"value":1}', b'{"coil_id":"a"}']
    daemon.post("coils", b"\xef\xbb\xbf[" + b",\n".join([good % (0, 0), *bad, good % (1, 1)]) + b"]", expect=400)
    daemon.post("coils", b"\r\n".join([good % (2, 2), b'{"coil_id": oops', b"", good % (3, 3)]), expect=400)
    cut = b"[" + good % (9, 9) + b","
    assert "nothing was stored" in daemon.post("coils", cut, expect=400).text
    assert "as strings" in daemon.post("coils", b'{"coil_id":"a","value":NaN}', expect=400).text
    assert (
        daemon.request("POST", "/v1/samples/coils", data="a,b", headers={"Content-Type": "image/png"}).status_code
        == 415
    )
    assert "did you mean" in daemon.post("coil", good % (9, 9), expect=404).text
    assert [letter.value for letter in daemon.letters("coils")][:-1] == [*bad, b'{"coil_id": oops', cut]
    assert daemon.tiered("coils") == [0, 1, 2, 3]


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


def test_unrouted_letters_replay_once_their_topic_is_declared(start):
    daemon = start({"coils": COILS})
    daemon.write("later,coil_id=a value=1 1", expect=400)
    daemon.post("later", {"coil_id": "a", "time": 2, "value": 2}, expect=404)
    daemon.declare("later", COILS)
    assert daemon.reload() is None
    assert b"Replayed 2, of which 0" in daemon.cli("dlq", "replay", "unrouted")
    daemon.flush()
    assert daemon.tiered("later") == [1, 2]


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
    assert "limit of 786432 bytes" in daemon.post("coils", {"coil_id": "a", "profile": [0] * 98400}, expect=400).text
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


def test_limits_on_connections_and_idle_time(start):
    daemon = start({"coils": COILS}, limits={"connections": 3, "idle_time": "3s"})
    for connect in (daemon.connect_http, daemon.connect):
        held = [connect() for _ in range(3)]
        with connect() as refused:
            assert b"limits.connections" in refused.recv(1000)
        if connect == daemon.connect:
            assert held[0].recv(1) == b""
            eventually(lambda: "limits.idle_time" in daemon.log)
        for connection in held:
            connection.shutdown(socket.SHUT_RDWR)
            connection.close()
    daemon.send(b"coils,coil_id=PF1 value=1\n")
    daemon.accepted(1)
