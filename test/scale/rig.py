"""Daemons under a cap, what they cost, and whether that meets its target."""

import contextlib
import itertools
import re
import resource
import shutil
import statistics
import time
from pathlib import Path

from harness.brokers import Apache
from harness.daemon import Daemon

# The kernel's cap counts pages that are mapped, also those that were never touched or were given back.
MAPPED_SHARE = 1.5
CPU_SECONDS = 1800
# At ten times the size, work on all of the data may cost so many times as much, and work on a fixed part of it so many.
ALL, PART = 12, 2


def peak_mib(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


class Capped(Daemon):
    """A daemon that dies if it passes the caps."""

    @property
    def limit_mib(self):
        return int(self.config.get("limits", {}).get("memory", "512MiB").removesuffix("MiB"))

    def spawn(self, *command, **options):
        super().spawn(*command, **options)
        mapped = int(self.limit_mib * MAPPED_SHARE) << 20
        resource.prlimit(self.child.pid, resource.RLIMIT_DATA, (mapped, mapped))
        resource.prlimit(self.child.pid, resource.RLIMIT_CPU, (CPU_SECONDS,) * 2)

    def cpu(self):
        """Seconds, from the process's own clock, which is far finer than the ticks in /proc."""
        return time.clock_gettime(~self.child.pid << 3 | 2)

    def cpu_of(self, work, times=1):
        """The median of the CPU seconds that the daemon spends while work runs."""
        return seconds_of(work, times, self.cpu)


def seconds_of(work, times=1, clock=time.monotonic):
    spent = []
    for _ in range(times):
        began = clock()
        work()
        spent.append(clock() - began)
    return statistics.median(spent)


def rounded(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


class Rig(contextlib.ExitStack):
    """Most cases share one Apache Kafka, in which each daemon has a machine of its own."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.missed = folder, False
        self._numbers, self._shared = itertools.count(), None

    @contextlib.contextmanager
    def own_folder(self):
        folder = self.folder / f"m{next(self._numbers)}"
        folder.mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder)

    @contextlib.contextmanager
    def own_kafka(self):
        """One that is empty, and not yet started."""
        with self.own_folder() as folder:
            kafka = Apache(folder, hurried=False)
            try:
                yield kafka
            finally:
                kafka.kill()

    def shared_brokers(self):
        self._shared = self._shared or self.enter_context(self.own_kafka()).start()
        return self._shared.addresses

    @contextlib.contextmanager
    def daemon(self, topics, feeds=None, brokers=None, **settings):
        """A running daemon, on the shared Kafka unless it is given brokers or settings for the embedded one."""
        if not brokers and "kafka" not in settings:
            brokers = self.shared_brokers()
        with self.own_folder() as folder:
            daemon = Capped(folder, folder.name, topics, feeds, brokers, **settings)
            try:
                yield daemon.start()
                self.within_limit(daemon)
                assert daemon.stop(timeout=300) == 0
            except Exception as error:
                error.add_note(f"The daemon's log ends:\n{daemon.log[-3000:]}")
                raise
            finally:
                daemon.kill()

    def restart(self, daemon):
        self.within_limit(daemon)
        daemon.restart()

    def within_limit(self, daemon):
        if peak_mib(daemon.child.pid) > daemon.limit_mib:
            self.resident("the daemon", daemon)

    def _judge(self, text, met):
        self.missed |= not met
        print(f"  {text}{'' if met else '  MISSED'}", flush=True)

    def at_most(self, what, value, target, unit):
        self._judge(f"{what}: {rounded(value)} {unit} (at most {target:,})", value <= target)

    def at_least(self, what, value, target, unit):
        self._judge(f"{what}: {rounded(value)} {unit} (at least {target:,})", value >= target)

    def resident(self, what, daemon):
        self.at_most(what, peak_mib(daemon.child.pid), daemon.limit_mib, "MiB")

    def grows(self, what, small, large, target, unit):
        text = f"{what}: {rounded(small)} and {rounded(large)} {unit}, {large / small:.1f} times (at most {target})"
        self._judge(text, large <= small * target)
