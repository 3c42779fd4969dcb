"""What can be checked of the deployment files without a Docker engine or a running systemd, and the command line."""

import json
import os
import pty
import re
import socket
import subprocess

import jsonschema
import pytest
import yaml

from harness.daemon import COILS, run
from harness.docs import blocks
from harness.process import BINARY, ROOT, SERVERS, free_port

DEPLOY = ROOT / "deploy"


def test_the_compose_file():
    command = [SERVERS / "bin" / "docker-compose", "--file", DEPLOY / "compose.yaml", "config", "--format", "json"]
    services = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["services"]
    assert set(services) == {"ingestd", "kafka", "prometheus", "grafana"}
    for service in services.values():
        assert {port["host_ip"] for port in service["ports"]} == {"127.0.0.1"}
        assert all(os.path.isfile(mount["source"]) for mount in service["volumes"] if mount["type"] == "bind")
    assert run("check", "-c", DEPLOY / "ingestd.yaml").returncode == 0


def test_the_unit_is_valid_and_hardened(tmp_path):
    unit = tmp_path / "ingestd.service"
    text = (DEPLOY / unit.name).read_text().replace("/usr/local/bin/ingestd", str(BINARY))
    unit.write_text(text.replace("/bin/kill", "/bin/true"))
    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (verified.returncode, unit.name in verified.stderr) == (0, False), verified.stderr
    subprocess.run(["systemd-analyze", "security", "--offline=true", "--threshold=20", unit], check=True)


def test_readiness_for_systemd_and_for_a_health_check(make_daemon, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "notify"))
        systemd.settimeout(60)
        env = {"NOTIFY_SOCKET": str(tmp_path / "notify")}
        daemon = make_daemon({"coils": COILS}, brokers=[f"127.0.0.1:{free_port()}"], env=env)
        _, *check = json.loads(re.search(r"HEALTHCHECK .* CMD (.*)", (ROOT / "Dockerfile").read_text())[1])
        assert daemon.run(*check).returncode == 1
        daemon.start()
        assert systemd.recv(100) == b"READY=1"
    assert daemon.run(*check).returncode == 0


def test_the_starter_config_and_the_schema(tmp_path):
    (tmp_path / "starter.yaml").write_bytes(run("init").stdout)
    assert json.loads(run("check", "-c", tmp_path / "starter.yaml", "--json").stdout)["machines"] == ["breeder"]
    schema = json.loads(run("schema").stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    texts = [file.read_text() for file in [*ROOT.glob("configs/*.yaml"), tmp_path / "starter.yaml"]]
    texts += [blocks(page, "yaml")[0] for page in ROOT.glob("docs/feeds/*.md")]
    for text in texts:
        jsonschema.validate(yaml.safe_load(text), schema)
    with pytest.raises(jsonschema.ValidationError, match="klass"):
        jsonschema.validate({"topics": {"a": {"class": "event", "klass": 1}}}, schema)


def test_a_long_flush_shows_progress_on_a_terminal(start):
    daemon = start({"coils": COILS}, brokers=[f"127.0.0.1:{free_port()}"])
    daemon.write("coils,coil_id=a value=1")
    terminal, screen = pty.openpty()
    with subprocess.Popen([BINARY, "flush", "--url", daemon.url], stderr=screen) as flush:
        assert b"Publishing" in os.read(terminal, 100)
        flush.kill()
