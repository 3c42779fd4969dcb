"""`ingestd demo`, and a browser to look at it."""

import contextlib
import shutil
import signal
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from .process import BINARY, Process, free_port

expect.set_options(timeout=60_000)


class Demo(Process):
    def __init__(self, folder, binary=BINARY):
        super().__init__(folder / "demo.log")
        self.binary, self.data, self.url = binary, folder / "demo", f"http://127.0.0.1:{free_port()}"

    def __enter__(self):
        self.spawn(self.binary, "demo", "--listen", self.url.removeprefix("http://"), "--data", self.data)
        self.wait_until(lambda: "Ctrl-C" in self.log)
        return self

    def __exit__(self, *_):
        self.signal(signal.SIGINT)
        assert self.child.wait(30) == 0

    def broker_pid(self):
        tasks = Path(f"/proc/{self.child.pid}/task").glob("*/children")
        (pid,) = (int(child) for task in tasks for child in task.read_text().split())
        return pid


@contextlib.contextmanager
def open_page(url, expected_errors=()):
    """Fails on any error in the console, and on any request that leaves the daemon."""
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline) as browser,
    ):
        page, errors = browser.new_page(viewport={"width": 1280, "height": 860}), []
        page.set_default_timeout(60_000)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("request", lambda request: request.url.startswith(url.partition("#")[0]) or errors.append(request.url))
        page.goto(url)
        yield page
        assert all(any(text in error for text in expected_errors) for error in errors), errors
