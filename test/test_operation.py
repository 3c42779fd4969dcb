"""The command line, the metrics, reloading, and the demo."""

import json
import re
import signal
import socket
import struct
import subprocess

import pyarrow.parquet as pq
import pytest

from harness.daemon import COILS, COUNTS, FLUX, frames, run
from harness.process import BINARY, ROOT, Process, accepts, eventually, free_port


def test_check_prints_every_topic_of_the_reference_and_touches_nothing(shared, tmp_path):
    text = (shared / "reference.yaml").read_text()
    (tmp_path / "reference.yaml").write_text(text)
    result = run("check", "-c", "reference.yaml", cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, b"")
    printed = {line.split()[0]: line for line in result.stdout.decode().splitlines()}
    declared = re.findall(r"^  ([\w.]+\.\w+):", text, re.MULTILINE)
    assert len(declared) == 17
    assert set(declared) | {f"dlq.{name}" for name in declared} <= set(printed)
    assert printed["burner.audit"].split()[1:] == ["audit", "event_id", "1", "kept", "for", "ever"]
    assert [path.name for path in tmp_path.iterdir()] == ["reference.yaml"]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ([], 2, "Usage: ingestd"),
        (["chekc"], 2, '"check"'),
        (["run"], 2, "--config"),
        (["state", "a.b.c", "--delete"], 2, "needs a key"),
        (["check", "-c", "absent.yaml"], 1, "absent.yaml"),
        (["broker", "--listen", "0.0.0.0:0", "--data", "data"], 1, "loopback"),
    ],
)
def test_exit_codes(tmp_path, arguments, code, message):
    result = run(*arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (code, b"")
    assert message in result.stderr.decode()


def test_a_verb_without_its_daemon_says_where_it_looked():
    url = f"http://127.0.0.1:{free_port()}"
    result = run("status", "--url", url)
    assert (result.returncode, f"no answer from a daemon at {url}" in result.stderr.decode()) == (1, True)


def test_metrics_status_and_logs(start):
    daemon = start({"coils": COILS})
    assert 'ingestd_samples_tiered_total{topic="' in daemon.get("/metrics").text
    daemon.write("coils,coil_id=secret-key value=1", "coils,coil_id=secret-key value=2", "coils value=3", expect=400)
    daemon.shot("start", "1")
    daemon.flush()
    for stage in ("accepted", "published", "tiered"):
        assert daemon.metric(f"ingestd_samples_{stage}_total") == 2
    assert daemon.metric("ingestd_spool_bytes") == 0
    assert min(daemon.metric("process_cpu_seconds_total"), daemon.metric("go_goroutines")) > 0
    assert "secret-key" not in daemon.get("/metrics").text
    assert daemon.get("/healthz").ok
    assert re.search(rf"{daemon.topic('coils')} +2 +2 +2 +1 ", daemon.cli("status").decode())
    assert daemon.get("/v1/topology").json()["machines"] == [daemon.machine]
    assert daemon.stop() == 0
    assert {"ready", "dead letter", "stopped"} <= {json.loads(line)["msg"] for line in daemon.log.splitlines()}


def test_a_web_page_cannot_write(start):
    daemon = start({"coils": COILS})
    headers = {"Origin": "https://example.org", "Sec-Fetch-Site": "cross-site"}
    assert daemon.request("POST", "/write", data="coils,coil_id=a value=1", headers=headers).status_code == 403
    assert daemon.values("coils") == []


def test_a_second_daemon_or_broker_on_one_folder_is_refused(embedded, start):
    daemon = start({"coils": COILS})
    for arguments in (["run", "-c", daemon.file], ["broker", "--listen", "127.0.0.1:0", "--data", embedded.data]):
        result = run(*arguments)
        assert (result.returncode, b"in use by another ingestd" in result.stderr) == (1, True)
    daemon.write("coils,coil_id=a value=1")


def test_a_daemon_does_not_publish_to_a_stranger_on_its_brokers_port(embedded, make_daemon):
    daemon = make_daemon({"coils": COILS}, kafka={"embedded": {"listen": embedded.addresses[0]}})
    daemon.write_config()
    result = run("run", "-c", daemon.file)
    assert (result.returncode, b"address already in use" in result.stderr) == (1, True)


def test_the_supervised_broker_goes_with_its_daemon(start):
    daemon = start({"coils": COILS})
    port = int(daemon.brokers[0].rpartition(":")[2])
    assert accepts(port)
    daemon.kill()
    eventually(lambda: not accepts(port))


def test_reload_loses_nothing_and_is_all_or_nothing(start):
    topics = {"coils": COILS, "flux": FLUX, "counts": COUNTS}
    feeds = {"kept": frames("M01", burst_gap="1h", max_skew="0s"), "changed": frames("M02"), "dropped": frames("M03")}
    daemon = start(topics, feeds, batch={"linger": "1h"})
    daemon.shot("start", "7")
    dropped_port = daemon.feed_port("dropped")
    with daemon.connect() as text, daemon.connect("kept") as kept, daemon.connect("changed") as changed:
        text.sendall(b"coils,coil_id=PF1 value=1 1\ncoils,coil_id=PF1 val")
        kept.sendall(b"\x01\x00\x02")
        changed.sendall(struct.pack("<h", 10))
        daemon.declare("added", COILS)
        daemon.config["feeds"]["changed"]["channels"] = [{"key": "M02", "slope": 2}]
        del daemon.config["feeds"]["dropped"]
        assert daemon.reload() is None
        assert (changed.recv(1), accepts(dropped_port)) == (b"", False)
        daemon.send(struct.pack("<h", 10), "changed")

        assert "not valid YAML" in daemon.reload("topics: [")
        assert b"PROBLEM reload" in daemon.run("status").stdout
        daemon.declare("never", COILS)
        with socket.create_server(("127.0.0.1", 0)) as taken:
            daemon.add_feed("free", {"type": "line_protocol"})
            daemon.add_feed("taken", {"type": "line_protocol", "listen": f"tcp://127.0.0.1:{taken.getsockname()[1]}"})
            assert "already in use" in daemon.reload()
        assert not accepts(daemon.feed_port("free"))
        daemon.config["spool"] = {"max_size": "1GiB"}
        assert "spool has changed, which takes a restart" in daemon.reload()
        daemon.write("never,coil_id=a value=1", expect=400)

        text.sendall(b"ue=2 2\nadded,coil_id=a value=3\nflux,detector=a value=4\n")
        kept.sendall(b"\x00")
        daemon.flush()
    assert (daemon.tiered("coils"), daemon.tiered("added"), daemon.tiered("flux", "shot_id")) == ([1, 2], [3], ["7"])
    assert daemon.values("counts") == [1, 2, 10, 20]
    first, second = daemon.values("counts", "--key", "M01", column="time")
    assert second - first == 10**6
    del daemon.config["spool"]
    assert daemon.reload() is None
    daemon.cli("status")


@pytest.mark.parametrize("name", ["breeder", "burner"])
def test_the_shipped_configs_pass(name):
    result = run("check", "-c", ROOT / "configs" / f"{name}.yaml")
    assert (result.returncode, f"{name}.audit" in result.stdout.decode()) == (0, True)


def test_the_reference_lists_every_metric():
    declared = re.findall(
        r'(?:counter|gauge|Gauge)\("(\w+)"',
        (ROOT / "internal/base/metrics/metrics.go").read_text() + (ROOT / "internal/daemon/gauges.go").read_text(),
    )
    listed = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/reference.md").read_text().partition("## Metrics")[2], re.M)
    assert sorted(declared) == sorted(re.findall(r"\w+", " ".join(listed)))


def test_every_command_that_the_demo_prints_works(tmp_path):
    demo, scratch = Process(tmp_path / "demo.log"), tmp_path / "tmp"
    scratch.mkdir()
    url = f"http://127.0.0.1:{free_port()}"
    demo.spawn(BINARY, "demo", "--listen", url.removeprefix("http://"), env={"TMPDIR": str(scratch)})
    try:
        demo.wait_until(lambda: "Ctrl-C" in demo.log)
        assert "simulated" in demo.log
        commands = [line for line in demo.log.splitlines() if "--url" in line]
        assert len(commands) == 9
        for command in commands:
            result = subprocess.run(command, shell=True, capture_output=True, cwd=tmp_path)
            assert (result.returncode, result.stderr) == (0, b""), command
            assert "flush" in command or ">" in command or len(result.stdout) > 100, command
        assert pq.read_metadata(tmp_path / "shot1.parquet").num_rows == 2_000_000
        topics = json.loads(run("status", "--json", "--url", url).stdout)["topics"]
        assert len(topics) == 7
        assert all(topic["tiered"] > 0 == topic["dead_letters"] for topic in topics)
        demo.signal(signal.SIGINT)
        assert demo.child.wait(30) == 0
        assert list(scratch.iterdir()) == []
    finally:
        demo.kill()
