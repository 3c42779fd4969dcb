"""The examples that the docs print."""

import os
import re
import signal
import subprocess

from .process import BINARY, ROOT


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)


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
