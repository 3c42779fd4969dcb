"""Faults as status, the page and a real Prometheus show them."""

import contextlib
import json
import re
import shutil
import subprocess
import threading

import pytest
import requests
import yaml
from playwright.sync_api import expect

from harness.daemon import COILS, COUNTS, PLUG, frames
from harness.demo import open_page
from harness.process import ROOT, SERVERS, Process, accepts, eventually, free_port

DEPLOY = ROOT / "deploy"


def promtool(*arguments, **options):
    result = subprocess.run(["promtool", *arguments], capture_output=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr


class Prometheus(Process):
    """With the shipped config and rules, but quicker, and aimed at one daemon."""

    def __init__(self, folder, daemon):
        super().__init__(folder / "prometheus.log")
        self.port, config = free_port(), yaml.safe_load((DEPLOY / "prometheus.yaml").read_text())
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["scrape_configs"][0]["static_configs"] = [{"targets": [f"127.0.0.1:{daemon.http_port}"]}]
        (folder / "prometheus.yaml").write_text(json.dumps(config))
        shutil.copy(DEPLOY / "alerts.yaml", folder)
        flags = [f"--config.file={folder / 'prometheus.yaml'}", f"--storage.tsdb.path={folder / 'tsdb'}"]
        self.spawn(SERVERS / "bin" / "prometheus", *flags, f"--web.listen-address=127.0.0.1:{self.port}")
        self.wait_until(lambda: accepts(self.port) and self.query("up == 1"))

    def query(self, expression):
        answer = requests.get(f"http://127.0.0.1:{self.port}/api/v1/query", {"query": expression}, timeout=30)
        assert answer.ok, answer.text
        return answer.json()["data"]["result"]

    def firing(self):
        return {each["metric"]["alertname"] for each in self.query('ALERTS{alertstate="firing"}')}


@pytest.fixture
def watch(tmp_path):
    with contextlib.ExitStack() as cleanup:

        def start(daemon):
            prometheus = Prometheus(tmp_path, daemon)
            cleanup.callback(prometheus.kill)
            return prometheus

        yield start


def test_the_rules_pass_their_tests_and_each_has_a_runbook_entry():
    promtool("check", "config", DEPLOY / "prometheus.yaml")
    promtool("test", "rules", DEPLOY / "alerts_test.yaml")
    alerts = set(re.findall(r"alert: (\w+)", (DEPLOY / "alerts.yaml").read_text()))
    assert alerts == set(re.findall(r"alertname: (\w+)", (DEPLOY / "alerts_test.yaml").read_text()))
    assert alerts == set(re.findall(r"^### (\w+)", (ROOT / "docs/runbook.md").read_text(), re.M))


def test_each_fault_shows_everywhere_and_clears(embedded, start, watch):
    beat = {"type": "line_protocol", "expect": "continuous", "max_silence": "3s"}
    daemon = start({"coils": COILS}, {"beat": beat}, embedded, spool={"max_size": "1MiB"})
    prometheus, beating, done = watch(daemon), threading.Event(), threading.Event()

    def send():
        with contextlib.suppress(OSError), daemon.connect("beat") as connection:
            while not done.wait(0.1):
                connection.sendall(b"coils,coil_id=a value=1\n" * beating.is_set())

    def shows(text, alert=None):
        eventually(lambda: text in daemon.run("status").stdout.decode())
        expect(page.get_by_role("alert")).to_contain_text(text)
        eventually(lambda: alert is None or alert in prometheus.firing())

    def clears():
        eventually(lambda: daemon.run("status").returncode == 0 and not prometheus.firing())
        expect(page.get_by_role("status")).to_have_text("All is well")

    threading.Thread(target=send, daemon=True).start()
    with open_page(daemon.url) as page:
        shows("check the sender", "IngestdFeedSilent")
        assert prometheus.firing() == {"IngestdFeedSilent"}
        beating.set()
        clears()
        embedded.stop()
        shows("bring it back", "IngestdKafkaAway")
        shows("it will be full in about")
        assert prometheus.firing() == {"IngestdKafkaAway"}
        eventually(lambda: daemon.write(*["coils,coil_id=b value=1"] * 2000, expect=None).status_code == 503)
        shows("raise spool.max_size", "IngestdSpoolFull")
        embedded.start()
        clears()
    done.set()


def test_a_digitizer_that_misses_a_short_shot_is_silent_until_it_sends(start):
    daemon = start({"counts": COUNTS}, {"adc": frames("M01", expect="during_shot", max_silence="2s")})
    daemon.shot("start", 1)
    daemon.shot("end", 1)
    eventually(lambda: daemon.problem("silence of feed adc"))
    daemon.send(bytes(2), "adc")
    eventually(lambda: daemon.status()["ok"])


def test_a_digitizer_is_expected_from_the_moment_that_it_is_added(start):
    daemon = start({"counts": COUNTS}, {"old": frames("M00")})
    daemon.add_feed("adc", frames("M01", expect="during_shot", max_silence="2s"))
    assert daemon.reload() is None
    daemon.shot("start", 1)
    daemon.shot("end", 1)
    eventually(lambda: daemon.problem("silence of feed adc"))


def test_a_shot_in_an_outage_is_not_called_missing(embedded, start):
    daemon = start({"counts": COUNTS, "plug": PLUG}, {"adc": frames("M01")}, embedded)
    embedded.stop()
    daemon.shot("start", 1)
    daemon.send(bytes(20), "adc")
    daemon.accepted(10)
    daemon.shot("end", 1)
    shown = daemon.run("shot", "show", daemon.machine, "1").stdout
    assert b"UNSEEN adc: not known yet" in shown and b"MISSING" not in shown
    eventually(lambda: "held in the spool" in daemon.log)
    assert {problem.split(":")[0] for problem in daemon.status()["problems"]} - {"spool"} == {"kafka"}
    embedded.start()
    eventually(lambda: b"has delivered" in daemon.run("shot", "show", daemon.machine, "1").stdout)


def test_the_metrics_are_well_formed_and_the_dashboard_finds_them(start, watch):
    counted = {"rows": 1, "header": {"size": 2, "magic": "aa", "counter": {"at": 1, "type": "uint8"}}}
    daemon = start({"counts": COUNTS}, {"adc": frames("M01", layout=counted)})
    daemon.send(b"\xaa\x05\0\0\xaa\x09\0\0\xaa", "adc")
    daemon.flush()
    promtool("check", "metrics", input=daemon.get("/metrics").content)
    prometheus, dashboard = watch(daemon), json.loads((DEPLOY / "grafana/dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    assert len(queries) > 10
    for query in queries:
        expression = re.sub(r"\$__\w+", "1m", query.replace("$instance", ".+")).removesuffix(" or vector(0)")
        eventually(lambda expression=expression: prometheus.query(expression))
    eventually(lambda: prometheus.firing() == {"IngestdSamplesLost", "IngestdDeadLetters"})
    for name in set(re.findall(r"ingestd_\w+", (DEPLOY / "alerts.yaml").read_text())):
        assert prometheus.query(name), name
