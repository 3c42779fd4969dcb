"""Runs every case whose name matches, and exits 1 if any misses a target or gives a wrong answer."""

import argparse
import re
import resource
import sys
import tempfile
import time
import traceback
from pathlib import Path

from . import decade, growth, memory, stalls, topics
from .rig import Rig

CASES = [*memory.CASES, *stalls.CASES, *growth.CASES, *topics.CASES, *decade.CASES]


def holds(case, rig):
    print(f"{case.__name__}: {case.__doc__}", flush=True)
    began, rig.missed = time.monotonic(), False
    try:
        case(rig)
    except Exception:
        traceback.print_exc()
        return False
    print(f"  ({time.monotonic() - began:.0f} s)", flush=True)
    return not rig.missed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="the names of the cases to run")
    cases = [case for case in CASES if re.search(parser.parse_args().only, case.__name__)]
    if not cases:
        parser.error("no case matches; there are " + ", ".join(case.__name__ for case in CASES))
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with tempfile.TemporaryDirectory(prefix="ingestd-scale-") as folder, Rig(Path(folder)) as rig:
        failed = [case.__name__ for case in cases if not holds(case, rig)]
    print(f"missed: {', '.join(failed)}" if failed else f"all {len(cases)} cases hold")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
