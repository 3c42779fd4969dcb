"""Shots are announced, corrected, and joined to samples by time."""

import json
import shutil

from harness.daemon import COILS, FLUX
from harness.process import eventually


def listed(daemon):
    shots = json.loads(daemon.cli("shot", "list", daemon.machine, "--json"))
    return [(s["shot_id"], *(s[m] and int(s[m][-10:-1]) for m in ("start", "trigger", "end"))) for s in shots]


def test_a_sample_takes_the_open_shot_or_is_a_dead_letter(start):
    daemon = start({"flux": FLUX})
    assert "no shot is open" in daemon.write("flux,detector=a value=1", expect=400).text
    daemon.shot("start", "7")
    daemon.write("flux,detector=a value=2", "flux,detector=a,shot_id=3 value=3")
    daemon.shot("start", "8")
    daemon.post("flux", {"detector": "a", "value": 4})
    daemon.shot("end", "8")
    daemon.send(b"flux,detector=a value=5\n")
    assert [letter.headers["reason"] for letter in daemon.letters("flux")] == ["no_open_shot"] * 2
    assert daemon.sql("flux", "select shot_id, shot_inferred, value from samples order by value").to_pydict() == {
        "shot_id": ["7", "3", "8"],
        "shot_inferred": [True, False, True],
        "value": [2, 3, 4],
    }
    assert sorted(record.key for record in daemon.records("flux")) == ["3", "7", "8"]
    assert daemon.read("flux", "--shot", "3").select(["value", "t"]).to_pylist() == [{"value": 3, "t": None}]


def test_starting_a_shot_ends_the_open_one_but_a_late_one_does_not(start):
    daemon = start({"coils": COILS})
    daemon.shot("start", "1", 100)
    daemon.shot("trigger", "2", 350)
    daemon.shot("start", "2", 300)
    daemon.shot("start", "0", 10)
    assert listed(daemon) == [("0", 10, None, None), ("1", 100, None, 300), ("2", 300, 350, None)]
    refused = daemon.run("shot", "end", daemon.machine, "2", "--at", "299")
    assert (refused.returncode, b"before its start" in refused.stderr) == (1, True)
    assert b"did you mean" in daemon.run("shot", "start", daemon.machine + "x", "3").stderr
    assert daemon.request("PUT", f"/v1/shots/{daemon.machine}/3", json={"begin": 1}).status_code == 400
    assert b"SHOT" in daemon.cli("shot", "list", daemon.machine)


def test_an_end_that_was_not_announced_follows_the_next_start(start):
    daemon = start({"coils": COILS})
    daemon.shot("start", "1", 100)
    daemon.shot("start", "2", 200)
    daemon.write(*(f"coils,coil_id=PF1 value={n} {n}" for n in (120, 150, 220)))
    for corrected, first in [(140, [120]), (250, [120, 150, 220])]:
        daemon.shot("start", "2", corrected)
        daemon.flush()
        daemon.stop()
        shutil.rmtree(daemon.data / "bookmarks")
        assert daemon.start().values("coils", "--shot", "1") == first
        assert listed(daemon)[0] == ("1", 100, None, corrected)


def test_a_late_sample_replays_into_the_shot_of_its_time(start):
    daemon = start({"flux": FLUX})
    daemon.request("PUT", f"/v1/shots/{daemon.machine}/7", json={"start": 1, "end": 9})
    daemon.write("flux,detector=a value=1 5", expect=400)
    daemon.post("flux", {"shot_id": 7.0, "detector": "a", "time": 6, "value": 2, "t": 0})
    daemon.cli("dlq", "replay", "flux")
    assert daemon.values("flux", "--shot", "7") == [1, 2]


def test_reads_apply_the_current_window_and_trust_a_named_shot(start):
    daemon = start({"coils": COILS})
    daemon.request("PUT", f"/v1/shots/{daemon.machine}/1", json={"start": 2, "end": 5}).raise_for_status()
    daemon.write(*(f"coils,coil_id=PF1 value={n} {n}" for n in range(8)), "coils,coil_id=PF1,shot_id=1 value=99 99")
    daemon.flush()
    assert daemon.tiered("coils", "shot_id") == [None, None, "1", "1", "1", None, None, None, "1"]
    assert daemon.read("coils", "--shot", "1").select(["value", "t"]).to_pydict() == {
        "value": [2, 3, 4, 99],
        "t": [0, 1e-9, 2e-9, 97e-9],
    }
    daemon.shot("start", "1", 3)
    daemon.shot("trigger", "1", 4)
    daemon.shot("end", "1", 7)
    assert daemon.values("coils", "--shot", "1", column="t") == [-1e-9, 0, 1e-9, 2e-9, 95e-9]
    assert daemon.values("coils", column="shot_id") == [None, None, None, "1", "1", "1", "1", None, "1"]
    unknown = daemon.run("read", daemon.topic("coils"), "--shot", "11")
    assert (unknown.returncode, b'did you mean "1"' in unknown.stderr) == (1, True)


def test_a_correction_moves_inferred_samples_of_a_shot_keyed_topic(start):
    daemon = start({"flux": FLUX})
    daemon.shot("start", "1", 0)
    daemon.write(*(f"flux,detector=a value={n} {n}" for n in range(4)))
    daemon.shot("start", "2", 2)
    assert daemon.values("flux", "--shot", "1") == [0, 1]
    assert daemon.values("flux", "--key", "2") == [2, 3]


def test_the_open_shot_survives_a_kill_during_an_outage(embedded, start):
    daemon = start({"flux": FLUX}, broker=embedded)
    embedded.kill()
    daemon.shot("start", "7")
    daemon.kill()
    daemon.start().write("flux,detector=a value=1")
    embedded.start()
    daemon.flush()
    assert daemon.tiered("flux", "shot_id") == daemon.tiered("shots", "shot_id") == ["7"]


def test_another_daemon_learns_of_a_shot_through_kafka(broker, start):
    first, second = start({"flux": FLUX}, broker=broker), start({"flux": FLUX}, broker=broker, services=["ingest"])
    first.shot("start", "7", 5)
    eventually(lambda: second.write("flux,detector=a value=1", expect=None).ok)
    assert listed(second) == [("7", 5, None, None)]


def test_an_archive_keeps_its_shots_when_all_else_is_lost(start):
    daemon = start({"coils": COILS}, cold={"url": "archive"})
    daemon.request("PUT", f"/v1/shots/{daemon.machine}/1", json={"start": 1, "trigger": 2, "end": 3})
    daemon.write(*(f"coils,coil_id=PF1 value={n} {n}" for n in range(5)))
    daemon.flush()
    daemon.stop()
    shutil.rmtree(daemon.data)
    daemon.start()
    eventually(lambda: listed(daemon) == [("1", 1, 2, 3)])
    daemon.write("coils,coil_id=PF1 value=5 5")
    daemon.flush()
    assert daemon.values("coils", "--shot", "1") == [1, 2]
    assert daemon.tiered("coils") == list(range(6))
