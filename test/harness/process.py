"""Ports, waiting and child processes."""

import itertools
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("INGESTD_BINARY", ROOT / "bin" / "ingestd"))
SERVERS = ROOT / ".cache" / "servers"
SHARED = ROOT.parent / "shared"

# The Makefile puts java, chromium, promtool and systemd-analyze in the first folder.
# The last folder has curl, for a machine without it.
os.environ["PATH"] = os.pathsep.join([f"{ROOT}/.cache/bin", os.environ["PATH"], f"{ROOT}/.cache/runtimes/bin"])

# Below the kernel's ephemeral range, so that no outgoing connection takes a port between two starts of its owner.
_ports = itertools.count(os.getpid() * 997)
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_PORTS_EACH = 20000 // int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))


def free_port():
    while True:
        port = 12000 + _WORKER * _PORTS_EACH + next(_ports) % _PORTS_EACH
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port


def eventually(check, timeout=60):
    """Returns check's first truthy result. An assertion or a refused connection counts as not yet."""
    deadline = time.monotonic() + timeout
    while True:
        late = time.monotonic() > deadline
        try:
            if result := check():
                return result
            assert not late, f"still {result!r} after {timeout} s"
        except (AssertionError, OSError):
            if late:
                raise
        time.sleep(0.05)


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Process:
    """A child that can be stopped and started again, with all of its output in one file."""

    def __init__(self, log_file):
        self.log_file = log_file
        self.child = None

    def spawn(self, *command, env=None, stdin=subprocess.DEVNULL):
        with open(self.log_file, "ab") as log:
            self.child = subprocess.Popen(
                [str(word) for word in command],
                stdin=stdin,
                stdout=log,
                stderr=log,
                env=os.environ | (env or {}),
            )

    def wait_until(self, check, timeout=90):
        def alive_and_ready():
            if self.child.poll() is not None:
                raise RuntimeError(f"exited with {self.child.returncode}:\n{self.log[-4000:]}")
            return check()

        eventually(alive_and_ready, timeout)

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    @property
    def running(self):
        return self.child is not None and self.child.poll() is None

    def signal(self, number):
        self.child.send_signal(number)

    def kill(self):
        if self.running:
            self.child.kill()
            self.child.wait()

    def stop(self, timeout=60):
        self.signal(signal.SIGTERM)
        return self.child.wait(timeout)
