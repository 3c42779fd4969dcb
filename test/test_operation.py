"""The metrics, the log and the demo."""

import itertools
import json
import re
import signal
import subprocess

import pyarrow.parquet as pq

from harness.daemon import COILS, run
from harness.process import BINARY, Process, free_port


def test_metrics_status_and_logs(start):
    daemon = start({"coils": COILS})
    assert 'ingestd_samples_tiered_total{topic="' in daemon.get("/metrics").text
    daemon.write("coils,coil_id=secret-key value=1", "coils,coil_id=secret-key value=2", "coils value=3", expect=400)
    daemon.shot("start", "1")
    daemon.flush()
    for stage in ("accepted", "published", "tiered"):
        assert daemon.metric(f"ingestd_samples_{stage}_total", topic="coils") == 2
    for stage, topic in itertools.product(("accepted", "published"), ("shots", f"dlq.{daemon.topic('coils')}")):
        assert daemon.metric(f"ingestd_samples_{stage}_total", topic=topic) == 1
    assert daemon.metric("ingestd_samples_tiered_total") == 2
    assert daemon.metric("ingestd_spool_bytes") == 0
    assert min(daemon.metric("process_cpu_seconds_total"), daemon.metric("go_goroutines")) > 0
    assert "secret-key" not in daemon.get("/metrics").text
    assert daemon.get("/healthz").ok
    assert re.search(rf"{daemon.topic('coils')} +2 +2 +2 +1 ", daemon.cli("status").decode())
    assert daemon.get("/v1/topology").json()["machines"] == [daemon.machine]
    assert daemon.stop() == 0
    assert {"ready", "dead letter", "stopped"} <= {json.loads(line)["msg"] for line in daemon.log.splitlines()}


def test_every_command_that_the_demo_prints_works(tmp_path):
    demo, scratch = Process(tmp_path / "demo.log"), tmp_path / "tmp"
    scratch.mkdir()
    url = f"http://127.0.0.1:{free_port()}"
    demo.spawn(BINARY, "demo", "--listen", url.removeprefix("http://"), env={"TMPDIR": str(scratch)})
    try:
        demo.wait_until(lambda: "Ctrl-C" in demo.log)
        assert "simulated" in demo.log
        commands = [line for line in demo.log.splitlines() if "--url" in line]
        assert len(commands) == 10
        for command in commands:
            result = subprocess.run(command, shell=True, capture_output=True, cwd=tmp_path)
            assert (result.returncode, result.stderr) == (0, b""), command
            assert "flush" in command or ">" in command or len(result.stdout) > 100, command
        assert pq.read_metadata(tmp_path / "shot1.parquet").num_rows == 2_000_000
        topics = json.loads(run("status", "--json", "--url", url).stdout)["topics"]
        assert len(topics) == 8
        assert all(topic["tiered"] > 0 == topic["dead_letters"] for topic in topics)
        demo.signal(signal.SIGINT)
        assert demo.child.wait(30) == 0
        assert list(scratch.iterdir()) == []
    finally:
        demo.kill()
