"""A daemon with a gate, and tokens minted by PyJWT."""

import hashlib
import json
import subprocess
import sys
import time
import uuid

import jwt

from .daemon import run
from .docs import blocks

CHAINED = {
    "proposals": {"class": "proposal", "key": "shot_id"},
    "commands": {"class": "command", "key": "actuator_id"},
    "audit": {"class": "audit", "key": "event_id"},
}
BODY = b'{"open": true}'


def keygen(path):
    assert run("keygen", path).returncode == 0
    return path


def verify_from_parquet(cold, machine, *keys):
    (source,) = blocks("docs/audit.md", "python")
    return subprocess.run([sys.executable, "-c", source, cold, machine, *keys], capture_output=True, text=True)


class Gate:
    """Gives a daemon that has not started a gate named main."""

    def __init__(self, daemon):
        self.daemon = daemon
        self.key = keygen(daemon.file.parent / "gating").with_suffix(".key")
        daemon.config["gate"] = {"name": "main", "token_keys": ["gating.pub"]}

    def claims(self, body=BODY, **changes):
        claims = {"aud": "main", "topic": self.daemon.topic("commands"), "sub": "GV1", "jti": uuid.uuid4().hex}
        claims |= {"body_sha256": hashlib.sha256(body).hexdigest(), "exp": int(time.time()) + 600} | changes
        return {name: value for name, value in claims.items() if value is not None}

    def token(self, body=BODY, **changes):
        return jwt.encode(self.claims(body, **changes), self.key.read_text(), "EdDSA")

    def submit(self, token, body=BODY, headers=None):
        headers = (headers or {}) | ({"Command-Token": token} if token else {})
        return self.daemon.request(
            "POST", f"/v1/commands/{self.daemon.topic('commands')}/GV1", data=body, headers=headers
        )

    def issued(self):
        return [json.loads(record.headers["ingestd-link"])["jti"] for record in self.daemon.records("commands")]

    def decisions(self):
        """Each once, although a fault may have made the daemon send it again."""
        self.daemon.flush()
        once = {record.headers["ingestd-link"]: record.value for record in self.daemon.records("audit")}
        return [json.loads(value) for link, value in once.items() if "gate" in json.loads(link)]

    def verify(self, name):
        return run("verify", "-c", self.daemon.file, self.daemon.topic(name))

    def assert_sound(self):
        """No command twice, none unaudited, no intent left open, and both chains whole."""
        decisions, issued = self.decisions(), self.issued()
        assert len(issued) == len(set(issued))

        def with_decision(*kinds):
            return {each["jti"] for each in decisions if each["decision"] in kinds}

        assert with_decision("issued") <= set(issued) <= with_decision("intent") & with_decision("issued", "unknown")
        assert with_decision("intent") <= with_decision("issued", "unknown", "not_sent")
        for name in ("commands", "audit"):
            result = self.verify(name)
            assert result.returncode == 0, result
