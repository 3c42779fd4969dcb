"""What only a bucket can do wrong. All that it shares with a folder is tested with the `store` fixture."""

import http.server
import signal
import threading

import numpy as np
import pyarrow.parquet as pq

from harness.daemon import COILS, COUNTS, frames, run
from harness.process import eventually, free_port
from harness.proxy import Proxy


def test_a_store_that_ignores_conditions_is_found_out_at_start(make_daemon):
    class Obliging(http.server.BaseHTTPRequestHandler):
        def do_PUT(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", port := free_port()), Obliging) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        login = {"endpoint": f"http://127.0.0.1:{port}", "access_key": "a", "secret_key": "b"}
        daemon = make_daemon({"coils": COILS}, cold={"url": "s3://archive", "s3": login})
        daemon.write_config()
        result = run("run", "-c", daemon.file)
        server.shutdown()
    assert (result.returncode, b"ignores If-None-Match" in result.stderr) == (1, True)


def test_a_store_that_is_away_delays_tiering_and_nothing_else(start, seaweed):
    settings = {"cold": {"url": seaweed.cold()["url"]}, "env": seaweed.env, "seaweed": seaweed}
    seaweed.signal(signal.SIGSTOP)
    try:
        daemon = start({"coils": COILS | {"tier_after": "1s", "partitions": 1}}, **settings)
        daemon.write("coils,coil_id=a value=1 1")
        daemon.published()
        # The daemon has never seen the bucket, so that may hold older samples.
        assert daemon.run("read", "coils").returncode == 1
        result = daemon.run("read", "coils", "--allow-partial")
        assert (result.stdout.count(b",a,"), b"cold store is away" in result.stderr) == (1, True)
        eventually(lambda: daemon.problem("tiering"))
        assert daemon.stop(10) == 0
        daemon.start()
    finally:
        seaweed.signal(signal.SIGCONT)
    eventually(lambda: daemon.files("coils") and daemon.status()["ok"])
    assert daemon.tiered("coils") == daemon.values("coils") == [1]


def test_wrong_credentials_show_in_status_and_nowhere_else(start, seaweed):
    cold = seaweed.cold()
    cold["s3"]["secret_key"] = "hush-hush"
    daemon = start({"coils": COILS}, cold=cold)
    eventually(lambda: daemon.problem("SignatureDoesNotMatch"))
    assert "hush-hush" not in daemon.log + daemon.get("/v1/status").text


def test_a_kill_during_an_upload_and_a_lost_answer(start, seaweed, embedded):
    proxy, cold = Proxy(seaweed.port), seaweed.cold()
    cold["s3"]["endpoint"] = f"http://127.0.0.1:{proxy.port}"
    topics = {"counts": COUNTS | {"partitions": 1}}
    daemon = start(topics, {"adc": frames("M01", rate=1e7)}, embedded, cold=cold, seaweed=seaweed)
    sent = np.random.default_rng(1).integers(-2000, 2000, 400_100, dtype="<i2")
    daemon.send(sent[:-100].tobytes(), "adc")
    daemon.published()

    def half_and_kill(deliver):
        deliver()
        daemon.kill()

    with proxy.trap(lambda request: b"PAR1" in request, half_and_kill):
        daemon.run("flush")
    assert daemon.files("counts") == []
    daemon.start().flush()
    daemon.send(sent[-100:].tobytes(), "adc")
    with proxy.trap(lambda request: request.endswith(b"PAR1"), lambda deliver: deliver()):
        daemon.flush()
    assert np.array_equal(pq.read_table(daemon.files("counts"), columns=["counts"])["counts"], sent)
