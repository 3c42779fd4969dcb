"""Runs the demo with its page open, and fails if memory, descriptors, goroutines or disk keep growing."""

import contextlib
import os
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import requests

from harness.demo import Demo, open_page

MIB = 2**20
METRICS = {
    "MiB": ("process_resident_memory_bytes", MIB),
    "files": ("process_open_fds", 1),
    "goroutines": ("go_goroutines", 1),
}


def disk_use(folder):
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                total += os.stat(Path(parent) / name).st_blocks * 512
    return total


def look(demo):
    text = requests.get(f"{demo.url}/metrics", timeout=30).text
    found = {
        name: float(re.search(rf"^{metric} (.+)$", text, re.M)[1]) / unit for name, (metric, unit) in METRICS.items()
    }
    broker = Path(f"/proc/{demo.broker_pid()}/status").read_text()
    return found | {
        "broker MiB": int(re.search(r"VmRSS:\s*(\d+)", broker)[1]) / 1024,
        "disk MiB": disk_use(demo.data) / MIB,
    }


def main(minutes):
    looks = []
    with tempfile.TemporaryDirectory() as folder, Demo(Path(folder)) as demo, open_page(demo.url) as page:
        end = time.monotonic() + 60 * minutes
        while time.monotonic() < end:
            page.wait_for_timeout(7000)  # which is out of step with the shots
            looks.append(look(demo))
    sixth, flat = len(looks) // 6, True
    print(f"medians of each sixth of {minutes:g} minutes, and the most")
    for name in looks[0]:
        values = [each[name] for each in looks]
        medians = [statistics.median(values[n * sixth : (n + 1) * sixth]) for n in range(6)]
        # The first sixth is for warming up, and the archive takes a quarter of an hour to reach the demo's limit.
        holds = medians[5] <= 1.15 * (medians[3] if name == "disk MiB" else max(medians[1:3]))
        holds = holds and (name != "disk MiB" or max(values) < 1024)
        print(f"{name:11}", *(f"{value:6.0f}" for value in (*medians, max(values))), "" if holds else " GROWS")
        flat = flat and holds
    return not flat


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1])))
