"""Subscriptions, and ingestd's own events."""

import json

from harness.daemon import COILS, run
from harness.process import eventually
from harness.records import consume, produce

EVENT = {"class": "event"}


def subscribed(endpoint, pattern, **settings):
    return {"hook": {"pattern": pattern, "url": endpoint.url, "attempts": 3, "backoff": "10ms"} | settings}


def test_the_end_of_a_shot_starts_an_analysis_once_its_data_is_in_parquet(start, broker, endpoint):
    prefix = f"org.lab{endpoint.server.server_port}"
    hook = subscribed(endpoint, f"{prefix}.daq.shot.tiered")
    daemon = start({"coils": COILS | {"linger": "1h"}}, broker=broker, events={"prefix": prefix}, subscriptions=hook)
    in_parquet = []
    endpoint.answer = lambda event: in_parquet.append(daemon.tiered("coils")) or 200
    with daemon.connect() as sender:
        daemon.shot("start", "41")
        sender.sendall(b"coils,coil_id=a value=1.5\n")
        daemon.shot("end", "41")
        (event,) = eventually(lambda: endpoint.taken)
    assert in_parquet == [[1.5]]
    assert (event.get_subject(), event.get_data()["machine"]) == ("41", daemon.machine)

    daemon.shot("start", "42")
    daemon.write("coils,coil_id=a value=2.5")
    daemon.shot("end", "42")
    daemon.kill()
    daemon.start()
    eventually(lambda: endpoint.taken[-1].get_subject() == "42")
    assert in_parquet[-1] == [1.5, 2.5]


def test_an_endpoint_that_keeps_failing_on_one_event_gets_all_the_others(start, broker, endpoint):
    name = f"lab{endpoint.server.server_port}.pay*ment.made"
    hook = subscribed(endpoint, name.replace("made", ">"), url=endpoint.url + "?key=hushed", token="hushed")
    daemon = start({name: EVENT}, broker=broker, subscriptions=hook)
    topic, endpoint.answer = name.replace("*", ""), lambda event: {"3": 500, "5": 302}.get(event.get_id(), 200)
    for number in range(20):
        daemon.emit(name, number, subject=f"key {number % 2} µ", data={"n": number})
    eventually(lambda: len(endpoint.taken) == 18)
    for key in (0, 1):
        taken = [event.get_data()["n"] for event in endpoint.taken if event.get_subject() == f"key {key} µ"]
        assert taken == [number for number in range(key, 20, 2) if number not in (3, 5)]
    assert (len(endpoint.calls), endpoint.authorization) == (24, "Bearer hushed")
    assert {(event.get_type(), event.get_extension("originaltype")) for event in endpoint.taken} == {(topic, name)}
    letters = daemon.letters(topic)
    assert [json.loads(letter.value)["id"] for letter in letters] == ["3", "5"]
    assert "hook, after 3 attempts: the endpoint answered 500" in letters[0].headers["detail"]

    endpoint.answer = lambda event: 200
    daemon.cli("dlq", "replay", topic)
    assert (endpoint.ids()[18:], len(daemon.records(topic))) == (["3", "5"], 20)

    headers = {"ce_specversion": "1.0", "ce_source": "kafka", "ce_id": "direct", "ce_type": topic}
    produce(daemon.brokers, topic, "k", b"{}", headers | {"ce_type": "local.ingestd.daq.shot.tiered"})
    produce(daemon.brokers, topic, "k", b"{}", headers)
    eventually(lambda: endpoint.ids()[20:] == ["direct"])
    assert "not that of its topic" in daemon.letters(topic)[-1].headers["detail"]

    endpoint.close()
    daemon.emit(name, "unheard")
    eventually(lambda: "no answer from the endpoint" in daemon.letters(topic)[-1].headers["detail"])
    assert "hushed" not in daemon.log


def test_a_subscription_starts_from_its_declaration_and_resumes_after_a_restart(start, embedded, endpoint):
    daemon = start({"a.lost": EVENT}, broker=embedded)
    daemon.emit("a.lost", "before")
    daemon.flush()
    daemon.config["subscriptions"] = subscribed(endpoint, "a.*", attempts=1000)
    assert daemon.reload() is None
    daemon.emit("a.lost", 1)
    eventually(endpoint.ids)
    daemon.restart()
    endpoint.answer = lambda event: 503
    daemon.emit("a.lost", 2)
    eventually(lambda: daemon.problem("subscription hook"))
    daemon.kill()
    endpoint.answer = lambda event: 200
    daemon.start().emit("a.lost", 3)
    eventually(lambda: endpoint.ids() == ["1", "2", "3"] and daemon.status()["ok"])


def test_ingestd_tells_of_shots_feeds_reloads_and_topics(start, embedded):
    feeds = {"steady": {"type": "line_protocol", "expect": "continuous", "max_silence": "1s"}}
    daemon = start({"coils": COILS}, feeds, broker=embedded, events={"prefix": "org.example"})

    def subjects(name):
        return [subject for subject, _ in daemon.own_events(name)]

    daemon.send(b"coils,coil_id=a value=1\n")
    for shot, at in (("1", 90), ("1", 100), ("2", 200)):
        daemon.shot("start", shot, at)
    assert subjects("shot.started") == ["1", "1", "2"]
    ((_, ended),) = daemon.own_events("shot.ended")
    assert (ended["shot_id"], ended["end"]) == ("1", "1970-01-01T00:00:00.000000200Z")

    daemon.declared("coils")["linger"] = "1s"
    daemon.declare("added", COILS)
    assert daemon.reload() is None
    eventually(lambda: subjects("topic.created") == [daemon.topic("coils"), daemon.topic("added")])
    assert (subjects("config.reloaded"), subjects("topic.changed")) == (["config"], [daemon.topic("coils")])
    daemon.declared("added")["retention"] = "100h"
    daemon.write_config()
    assert run("topology", "apply", "-c", daemon.file).returncode == 0
    assert consume(daemon.brokers, "org.example.daq.topic.changed")[-1].headers["ce_subject"] == daemon.topic("added")

    eventually(
        lambda: sorted(subjects("feed.lost")) == ["lines", "steady"] and daemon.problem("silence of feed steady")
    )
    with daemon.connect(), daemon.connect("steady") as sender:
        eventually(lambda: sender.sendall(b"\n") or sorted(subjects("feed.restored")) == ["lines", "steady"])
        eventually(lambda: sender.sendall(b"\n") or daemon.status()["ok"])
