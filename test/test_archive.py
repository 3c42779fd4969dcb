"""Windows around a trigger, thinning, keys, what a shot lacks, the index, and reading with no daemon."""

import json
import re
import shutil
import struct
import subprocess
import sys

import numpy as np
import pytest

from harness.daemon import COILS, COUNTS, FLUX, frames, run
from harness.process import ROOT, eventually

SECOND = 10**9


def announce(daemon, shot, **seconds):
    moments = {name: f"{np.datetime64(round(at * SECOND), 'ns')}Z" for name, at in seconds.items()}
    assert daemon.request("PUT", f"/v1/shots/{daemon.machine}/{shot}", json=moments).ok


def in_both_tiers(daemon):
    yield
    daemon.flush()
    yield


def test_t0_and_t1_follow_a_corrected_trigger(start, store):
    daemon = start({"coils": COILS}, **store())
    daemon.write(*(f"coils,coil_id=a value={n} {n * SECOND // 10}" for n in range(100)), precision="ns")
    for _ in in_both_tiers(daemon):
        announce(daemon, 1, start=2, trigger=3, end=8)
        assert daemon.values("coils", "--shot", 1, "--t0", -0.1, "--t1", 0.3) == [29, 30, 31, 32]
        announce(daemon, 1, trigger=5)
        assert daemon.values("coils", "--shot", 1, "--t0", 2.8, column="t") == [2.8, 2.9]
        assert daemon.values("coils", "--shot", 1, "--t1", -2.8, "--previous") == [19, 20, 21]
    assert daemon.run("read", "coils", "--t0", 0).returncode == 2
    assert daemon.values("coils", "--from", "-2d") == []


@pytest.mark.parametrize("points", [1, 2, 5, 100, 300_000])
def test_points_are_real_samples_with_the_extremes(start, points):
    daemon = start({"counts": COUNTS}, {"adc": frames({"key": "a", "slope": -1}, "b", rate=1e6)})
    sent = np.random.default_rng(1).integers(-1000, 1000, (300_000, 2), dtype="<i2")
    sent[123_456], sent[299_000] = 30_000, -30_000
    daemon.send(sent[:100_000].tobytes(), "adc")
    daemon.flush()
    daemon.send(sent[100_000:].tobytes(), "adc")
    daemon.accepted(sent.size)
    whole, thinned = daemon.read("counts").to_pandas(), daemon.read("counts", "--points", points).to_pandas()
    assert len(thinned.merge(whole)) == len(thinned)
    for _, series in thinned.groupby("coil_id"):
        assert min(points, 2) <= len(series) <= points
        assert series["time"].is_monotonic_increasing
        assert (series["value"].max(), series["value"].min() == -30_000 or points == 1) == (30_000, True)
    assert (len(thinned) == len(whole)) == (points == 300_000)


def test_keys_and_near_names(start, store):
    daemon = start({"coils": COILS, "flux": FLUX}, **store())
    daemon.write(
        *(f"coils,coil_id=PF{n % 2} value=1 {n * SECOND}" for n in range(10)), "flux,shot_id=7,detector=a value=1 1"
    )
    announce(daemon, 22471, start=3, end=6)
    for _ in in_both_tiers(daemon):
        listed = json.loads(daemon.cli("keys", "coils", "--json"))
        assert [(s["key"], s["unit"], s["first"][17:19], s["last"][17:19], s["count"]) for s in listed] == [
            ("PF0", "A", "00", "08", 5),
            ("PF1", "A", "01", "09", 5),
        ]
        assert [s["count"] for s in json.loads(daemon.cli("keys", "coils", "--shot", 22471, "--json"))] == [1, 2]
        assert "7 detector=a" in daemon.cli("keys", "flux").decode()
        for flags, near in (
            (["--key", "pf1"], "PF1"),
            (["--shot", "22741"], "22471"),
            (["--shot", "2247", "--t0", 0], "22471"),
        ):
            result = daemon.run("read", "coils", *flags)
            assert (result.returncode, f'did you mean "{near}"' in result.stderr.decode()) == (1, True)
        assert daemon.values("coils", "--key", "PF1", "--to", 1) == daemon.values("flux", "--key", 22471) == []


def test_shot_show_says_what_is_missing(start):
    counted = {"rows": 1, "header": {"size": 2, "magic": "aa", "counter": {"at": 1, "type": "uint8"}}}
    feeds = {"adc": frames("M01", layout=counted, anchor="trigger"), "dead": frames("M02")}
    daemon = start({"counts": COUNTS, "coils": COILS}, feeds)
    daemon.shot("start", 1)
    daemon.send(b"coils,coil_id=PF1 value=1\ncoils,coil_id=PF2 value=1\n")
    eventually(lambda: daemon.metric("ingestd_samples_accepted_total", topic="coils") == 2)
    daemon.shot("start", 2)
    daemon.write("coils,coil_id=PF1 value=1")
    daemon.send(b"".join(struct.pack("<BBh", 0xAA, row, 0) for row in (0, 1, 5)), "adc")
    eventually(lambda: daemon.metric("ingestd_samples_accepted_total", topic="counts") == 3)
    assert b"NOT YET lines" in daemon.cli("shot", "show", daemon.machine, 2)
    daemon.shot("end", 2)
    for _ in in_both_tiers(daemon):
        shown = json.loads(daemon.cli("shot", "show", daemon.machine, 2, "--json"))
        samples = {feed["name"]: feed["samples"] for feed in shown["feeds"]}
        assert samples == {"adc": 3, "dead": 0, "http": 1, "lines": 0}
        assert [(each["feed"], each.get("key"), each["why"]) for each in shown["missing"]] == [
            ("adc", "M01", "3 samples are missing between its first and its last"),
            ("dead", None, "the feed delivered nothing"),
            ("dead", "M02", "it is a channel of the feed, and has no samples"),
            ("lines", "PF2", "it has no samples, and had 1 in shot 1"),
        ]
    shown = daemon.cli("shot", "show", daemon.machine, 2)
    assert (shown.count(b"SHORT"), shown.count(b"MISSING")) == (1, 3)
    assert daemon.run("shot", "show", daemon.machine, 3).returncode == 1


def fill(daemon, shots):
    for shot in shots:
        announce(daemon, shot, start=shot, end=shot + 0.5)
        daemon.write(f"coils,coil_id=a value={shot} {shot * SECOND + 1}", precision="ns")
        daemon.flush()


def test_a_read_opens_only_its_own_files_and_the_index_mends_itself(start):
    daemon = start({"coils": COILS | {"partitions": 1}})
    fill(daemon, range(5))
    assert daemon.values("coils") == list(range(5))
    files = daemon.files("coils")
    originals = [file.read_bytes() for file in files]
    files[1].write_bytes(originals[1][:100])
    assert daemon.restart().values("coils", "--shot", 2) == [2]
    assert files[1].name.encode() in daemon.run("read", "coils", "--shot", 1).stderr

    files[1].unlink()
    assert b"lacks the file" in daemon.run("keys", "coils", "--shot", 1).stderr
    assert daemon.values("coils", "--shot", 4) == [4]
    files[1].write_bytes(originals[1])
    assert daemon.values("coils") == list(range(5))
    (index,) = (daemon.data / "index" / daemon.topic("coils")).iterdir()
    index.write_bytes(index.read_bytes().replace(b'"first":2', b'"first":9')[:-20])
    assert [daemon.restart().values("coils", "--shot", shot) for shot in (2, 4)] == [[2], [4]]
    shutil.rmtree(daemon.data / "index")
    assert daemon.restart().values("coils") == list(range(5))


def test_an_archive_is_read_with_no_daemon_and_by_a_new_one(start, store, tmp_path):
    daemon, seaweed = start({"coils": COILS}, **store()), store()["seaweed"]
    fill(daemon, range(3))
    announce(daemon, 1, trigger=1.25)
    daemon.flush()
    expected = daemon.cli("read", "coils", "--shot", 1)
    assert (b"-0.249999999" in expected, daemon.stop()) == (True, 0)
    env = {"XDG_CACHE_HOME": str(tmp_path / "cache")} | (seaweed.env if seaweed else {})

    def offline(verb, topic, *flags):
        return run(verb, topic, "--archive", store()["cold"]["url"], *flags, env=env)

    assert offline("read", daemon.topic("coils"), "--shot", 1).stdout == expected
    assert json.loads(offline("keys", daemon.topic("coils"), "--json").stdout)[0]["count"] == 3
    assert b"did you mean" in offline("read", daemon.topic("coil")).stderr
    assert start({"coils": COILS}, services=["serve"], **store()).cli("read", "coils", "--shot", 1) == expected


def test_the_recipes_for_other_tools(start, store):
    topic, at = "breeder.magnetics.mirnov", 1_700_000_000_123_456_789
    daemon, seaweed = start({topic: COUNTS | {"aliases": ["counts"]}}, **store()), store()["seaweed"]
    daemon.write(*(f"counts,coil_id=M01,shot_id={22470 + n} counts={n}i,slope=0.5 {at + n}" for n in range(3)))
    daemon.flush()
    recipes = re.findall(
        r"```python\n# (DuckDB|polars|pyarrow)\n(.*?)```", (ROOT / "docs/reading.md").read_text(), re.S
    )
    assert len(recipes) == 3
    for tool, recipe in recipes:
        # DuckDB needs an extension for S3, which it would fetch from the internet.
        cold = daemon.cold if tool == "DuckDB" else store()["cold"]["url"]
        check = "import pyarrow as pa; t = pa.table(shot); print(t['time'][0].value, t['value'].to_pylist())"
        program = f"cold = {str(cold)!r}\n{recipe}\n{check}"
        env = (seaweed.env | {"AWS_ALLOW_HTTP": "true"}) if seaweed else {}
        result = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
        assert result.stdout == f"{at + 1} [0.5]\n", result.stderr
