"""The examples that the docs print."""

import contextlib
import os
import re
import signal
import subprocess

from .daemon import run
from .process import BINARY, ROOT, Process, free_port


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)


def steps(console):
    """Each command of a console block, with the output that is printed below it."""
    return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", console, re.MULTILINE)


def as_printed(output, printed):
    """In what a page prints, … stands for any text."""
    return re.fullmatch(".*".join(map(re.escape, printed.split("…"))), output, re.DOTALL)


@contextlib.contextmanager
def printed_daemon(page, folder):
    """Runs a daemon with the config of a page, on free ports."""
    (config,), http, kafka = blocks(page, "yaml"), free_port(), free_port()
    ports = f"http: {{listen: '127.0.0.1:{http}'}}\nkafka: {{embedded: {{listen: '127.0.0.1:{kafka}'}}}}\n"
    (folder / "ingestd.yaml").write_text(ports + config)
    daemon, url = Process(folder / "daemon.log"), f"http://127.0.0.1:{http}"
    daemon.spawn(BINARY, "run", "-c", folder / "ingestd.yaml")
    try:
        daemon.wait_until(lambda: run("flush", "--url", url).returncode == 0)
        yield daemon, url
    finally:
        daemon.stop()


def run_script(script, folder, url):
    env = os.environ | {
        "PATH": f"{BINARY.parent}:{os.environ['PATH']}",
        "INGESTD_URL": url,
        "XDG_CACHE_HOME": str(folder),
    }
    with open(folder / "output", "w+") as output:
        shell = subprocess.Popen(
            ["bash", "-ec", script], cwd=folder, env=env, stdout=output, stderr=output, start_new_session=True
        )
        if shell.wait(120) != 0:
            subprocess.run(["kill", f"-{signal.SIGTERM}", "--", f"-{shell.pid}"])  # what it left in the background
    assert shell.returncode == 0, (folder / "output").read_text()
    return (folder / "output").read_text()
