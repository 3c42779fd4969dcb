"""Runs bench/compare with an Apache Kafka beside it."""

import subprocess
import sys
import tempfile
from pathlib import Path

from harness.brokers import Apache
from harness.process import BINARY

with tempfile.TemporaryDirectory() as folder:
    kafka = Apache(Path(folder))
    try:
        command = [
            BINARY.with_name("compare"),
            "-binary",
            BINARY,
            "-python",
            sys.executable,
            "-apache",
            kafka.start().addresses[0],
        ]
        sys.exit(subprocess.run([*command, *sys.argv[1:]]).returncode)
    finally:
        kafka.kill()
