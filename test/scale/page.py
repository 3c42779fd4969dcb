"""An operator's jobs on the live page, in Chromium."""

import pyarrow as pa
from playwright.sync_api import expect

from harness.demo import open_page
from harness.page import go_to, press

from . import data
from .rig import seconds_of

# The page calls a reading out of date after about so many seconds.
PROMPT = 4
PATIENT = {"timeout": 120_000}


def browse(rig, daemon, shots, topics, keys):
    """The daemon has the archive of `decade`, and an empty state topic named plug."""
    names = [f"M{number}" for number in range(1, keys + 1)]
    daemon.post("plug", pa.table({"cell_id": names, "field": [1.0] * keys}))
    daemon.cli("shot", "set", daemon.machine, "7", "gas=He")
    data.flush(daemon)
    last_topic, middle = daemon.topic(f"t{topics - 1}"), shots // 2

    with open_page(f"{daemon.url}/#topics") as page:
        links = page.get_by_role("table").first.get_by_role("link")

        def job(name, act, locator, text):
            def work():
                act()
                check = expect(locator).to_have_text if isinstance(text, list) else expect(locator).to_contain_text
                check(text, **PATIENT)

            rig.at_most(f"the page, {name}", seconds_of(work), PROMPT, "s")

        def search(label, text):
            page.get_by_label(label).first.fill(text)
            page.keyboard.press("Enter")

        def visit(view):
            return lambda: page.goto(f"{daemon.url}/#{view}")

        main, readout = page.locator("main"), page.locator(".readout")
        job("opening the topics", page.reload, links.nth(10), daemon.topic("t10"))
        job("finding a topic", lambda: search("Find", last_topic), links, [last_topic])
        job("the overview", lambda: go_to(page, "Overview"), main, "Topics, since this daemon started")
        job("listing the shots", lambda: go_to(page, "Shots"), links.first, str(shots - 1))
        job("paging through them", lambda: press(page, "Next page"), links.first, str(shots - 21))
        job("finding one by an attribute", lambda: search("Where", "gas=He"), links, ["7"])
        job("listing the state", lambda: go_to(page, "State"), links, names[:25])
        job("paging through it", lambda: press(page, "Next page"), links, names[25:50])
        job("finding a key", lambda: search("Find a key", names[-1]), links, names[-1:])
        job("plotting a shot", visit(f"plot?topic={daemon.topic('t0')}&shot={middle}"), readout, "c0")
    rig.resident("with the page open", daemon)
