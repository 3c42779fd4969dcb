"""State topics hold each key's whole latest state, and never move backwards."""

import json
import shutil
import signal
import time

import pyarrow as pa

from harness.daemon import FLOAT, PLUG
from harness.process import eventually


def fields(state):
    return {name: value for name, value in state.items() if name not in ("time", "cell_id")}


def test_updates_merge_field_by_field(broker, start):
    daemon = start({"plug": PLUG}, broker=broker)
    daemon.write("plug,cell_id=east field=1 100")
    daemon.post("plug", {"cell_id": "east", "time": 50, "ion_temp": 7})
    daemon.write(
        "plug,cell_id=east field=0,ion_temp=8 60", "plug,cell_id=east field=2 100", "plug,cell_id=east field=3 99"
    )
    assert daemon.letters("plug") == []
    found = [json.loads(record.value) for record in daemon.records("plug")]
    assert [fields(state) for state in found] == [
        {"field": 1},
        {"field": 1, "ion_temp": 7},
        {"field": 1, "ion_temp": 8},
        {"field": 2, "ion_temp": 8},
        {"field": 2, "ion_temp": 8},
    ]
    assert {state["time"] for state in found} == {"1970-01-01T00:00:00.000000100Z"}
    assert daemon.state("plug", "east") == found[-1]
    assert daemon.get(f"/v1/state/{daemon.topic('plug')}").json() == [found[-1]]
    daemon.write("plug,cell_id=east field=4 101")
    daemon.flush()
    assert daemon.values("plug", column="field") == [None, 0, 3, 1, 2, 4]


def test_a_restart_during_an_outage_forgets_no_field_and_no_time(embedded, start):
    daemon = start({"plug": PLUG}, broker=embedded)
    daemon.write("plug,cell_id=east field=1 100", "plug,cell_id=east ion_temp=7 10")
    daemon.published()
    embedded.stop()
    eventually(lambda: daemon.problem("kafka"))
    daemon.write("plug,cell_id=east field=-1 90")
    daemon.kill()
    daemon.start()
    daemon.write("plug,cell_id=east ion_temp=8 20")
    assert daemon.get(f"/v1/state/{daemon.topic('plug')}").status_code == 503
    embedded.start()
    assert daemon.letters("plug") == []
    assert fields(daemon.state("plug", "east")) == {"field": 1, "ion_temp": 8}
    assert daemon.values("plug", column="time") == [10, 20, 90, 100]


def test_an_update_from_the_far_future_freezes_nothing(start):
    daemon = start({"plug": PLUG})
    daemon.write(f"plug,cell_id=east field=1 {time.time_ns() + 10**18}", expect=400)
    daemon.write("plug,cell_id=east field=2")
    assert [letter.headers["reason"] for letter in daemon.letters("plug")] == ["future"]
    assert fields(daemon.state("plug", "east")) == {"field": 2}


def test_state_does_not_wait_for_the_linger(start):
    daemon = start({"plug": PLUG}, batch={"linger": "1h"})
    with daemon.connect() as connection:
        connection.sendall(b"plug,cell_id=east field=1\n")
        eventually(lambda: daemon.records("plug"))


def test_json_is_exact_and_arrays_are_replaced_whole(start):
    declared = {"count": {"type": "uint64"}, "q": FLOAT, "profile": FLOAT | {"shape": [-1]}, "mode": {"type": "string"}}
    daemon = start({"equilibrium": {"class": "state", "key": "shot_id", "fields": declared, "tier_after": "1h"}})
    daemon.post("equilibrium", {"shot_id": 7, "time": 1, "count": 2**64 - 1, "q": "NaN", "profile": [1, 2, 3]})
    daemon.post("equilibrium", {"shot_id": "7", "time": 2, "profile": ["Infinity"], "mode": "", "q": None})
    daemon.flush()
    assert daemon.records("equilibrium")[-1].value == (
        b'{"time":"1970-01-01T00:00:00.000000002Z","shot_id":"7",'
        b'"count":18446744073709551615,"q":"NaN","profile":["Infinity"],"mode":""}'
    )
    assert daemon.tiered("equilibrium", "profile") == [[1, 2, 3], [float("inf")]]


def test_a_field_outlives_a_config_that_drops_it(start):
    daemon = start({"plug": PLUG})
    daemon.write("plug,cell_id=east field=1,ion_temp=7 1")
    daemon.declared("plug")["fields"] = {"field": FLOAT, "density": FLOAT}
    daemon.restart().write("plug,cell_id=east density=3 2")
    daemon.flush()
    assert fields(daemon.state("plug", "east")) == {"field": 1, "ion_temp": 7, "density": 3}


def test_a_copy_of_the_cold_store_has_the_state_for_a_new_host_and_for_other_tools(start, make_daemon):
    old = start({"plug": PLUG})
    old.write("plug,cell_id=east field=1 1", "plug,cell_id=east ion_temp=2 2")
    old.flush()
    state = old.state("plug")
    last = max((old.cold / old.topic("plug") / "state").glob("*.jsonl.zst"))
    with pa.input_stream(last, compression="zstd") as stream:
        header, *keys = map(json.loads, stream.read().splitlines())
    assert (header["version"], [key["value"] for key in keys]) == (1, state)

    new = make_daemon({})
    new.config["topics"] = old.config["topics"]
    shutil.copytree(old.cold, new.cold)
    assert new.start().get(f"/v1/state/{old.topic('plug')}").json() == state


def test_the_embedded_broker_sheds_old_state_and_keeps_every_key(start):
    daemon = start({"plug": PLUG | {"partitions": 1}})
    daemon.write("plug,cell_id=quiet field=-1,ion_temp=-2 1")
    daemon.write(*(f"plug,cell_id=busy field={n} {n}" for n in range(6000)))
    daemon.flush()

    def shed():
        daemon.flush()
        return len(daemon.records("plug")) < 10

    eventually(shed)
    daemon.restart().flush()
    assert [fields(state) for state in daemon.state("plug")] == [{"field": 5999}, {"field": -1, "ion_temp": -2}]
    assert daemon.read("plug").num_rows == 6001


def test_updates_that_the_broker_lost_behind_a_later_one_come_back(embedded, start, tmp_path):
    daemon = start({"plug": PLUG | {"partitions": 1}}, broker=embedded)
    daemon.write("plug,cell_id=a field=1 1")
    daemon.published()
    shutil.copytree(embedded.data, tmp_path / "earlier")
    daemon.write("plug,cell_id=b field=2 2", "plug,cell_id=a ion_temp=3 3", "plug,cell_id=c field=4 4")
    daemon.published()
    daemon.signal(signal.SIGSTOP)
    embedded.kill()
    shutil.rmtree(embedded.data)
    shutil.move(tmp_path / "earlier", embedded.data)
    embedded.start()
    daemon.signal(signal.SIGCONT)
    daemon.write("plug,cell_id=c field=5 5")
    assert daemon.letters("plug") == []
    expected = {"a": {"field": 1, "ion_temp": 3}, "b": {"field": 2}, "c": {"field": 5}}
    assert {state["cell_id"]: fields(state) for state in daemon.state("plug")} == expected
    assert {record.key: fields(json.loads(record.value)) for record in daemon.records("plug")} == expected
    assert daemon.values("plug", column="time") == [1, 3, 2, 4, 5]
