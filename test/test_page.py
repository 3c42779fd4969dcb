"""The live page, in Chromium. With SCREENSHOTS set to a folder, it leaves pictures there."""

import os
import re
import signal
import time

from playwright.sync_api import expect

from harness.daemon import COILS, PLUG
from harness.demo import Demo, open_page


def picture(page, name):
    for look, width, scheme in [("narrow", 390, "light"), ("dark", 1280, "dark"), ("wide", 1280, "light")]:
        page.set_viewport_size({"width": width, "height": 860})
        page.emulate_media(color_scheme=scheme)
        page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")
        if folder := os.environ.get("SCREENSHOTS"):
            page.wait_for_timeout(300)
            page.screenshot(path=f"{folder}/{name}-{look}.png")


def go_to(page, view):
    page.get_by_role("navigation").get_by_role("link", name=view).click()


def choose_shot(page, shot):
    """From the list of shots: a series that is keyed by shot has a link of the same name beside it."""
    listed = page.get_by_role("table").filter(has_text="Start, UTC")
    listed.get_by_role("link", name=shot, exact=True).click()
    expect(page.get_by_role("heading", name=f"Shot {shot} ")).to_contain_text("all delivered")


def drawn(page):
    return int(re.search(r"([\d,]+) real samples", page.get_by_text("real samples").inner_text())[1].replace(",", ""))


def zoom(page):
    box, before = page.locator(".u-over").bounding_box(), page.url
    with page.expect_response(re.compile("/v1/samples/")):
        page.mouse.move(box["x"] + 0.5 * box["width"], box["y"] + 50)
        page.mouse.down()
        page.mouse.move(box["x"] + 0.53 * box["width"], box["y"] + 50, steps=3)
        page.mouse.up()
    page.wait_for_function("before => document.querySelector('section > div > p a').href != before", arg=before)


def test_a_shot_a_plot_and_an_outage_on_the_demo(tmp_path):
    with Demo(tmp_path) as demo, open_page(demo.url) as page:
        expect(page.get_by_text("all delivered")).to_have_count(2)
        expect(page.get_by_role("status")).to_have_text("All is well")
        picture(page, "overview")
        go_to(page, "Shots")
        expect(page.get_by_role("heading", name=re.compile(r"Shot \d+ all delivered"))).to_be_visible()
        choose_shot(page, "1")
        expect(page.get_by_role("row").filter(has_text="M03")).to_contain_text("500,000")
        picture(page, "shots")

        page.get_by_role("link", name="M03").click()
        expect(page.locator(".u-legend")).to_contain_text("M03, shot 1")
        assert drawn(page) > 1000
        for _ in range(3):
            zoom(page)
        count, zoomed = drawn(page), page.url
        first, last = (float(re.search(f"{name}=([^&]+)", zoomed)[1]) for name in ("x0", "x1"))
        assert abs(count - (last - first) * 1e6) <= 1 < count < 30
        picture(page, "zoomed")
        page.goto("about:blank")
        page.goto(zoomed)
        assert (drawn(page), page.url) == (count, zoomed)

        go_to(page, "Shots")
        choose_shot(page, "2")
        page.goto(f"{demo.url}/#plot?topic=breeder.magnetics.coil_current&shot=1")
        page.get_by_role("button", name="2", exact=True).click()
        expect(page.locator(".u-series")).to_have_count(9)
        picture(page, "overlay")
        page.get_by_role("button", name="1 min").click()
        expect(page.locator(".u-series")).to_have_count(5)
        with page.expect_response(re.compile("live=true")):
            pass
        picture(page, "live")
        page.get_by_label("Topic").select_option("breeder.plasma.equilibrium")
        page.get_by_label("Field").select_option("q_profile")
        expect(page.locator(".u-legend")).to_contain_text("index in the latest q_profile")
        for view, text in ("State", "east"), ("Topics", "psi: float32"), ("Dead letters", "It is empty"):
            go_to(page, view)
            expect(page.locator("main")).to_contain_text(text)
            picture(page, view.split()[0].lower())

        go_to(page, "Overview")
        os.kill(broker := demo.broker_pid(), signal.SIGSTOP)
        try:
            expect(page.get_by_role("alert")).to_contain_text("kafka")
            expect(page.get_by_text("Away", exact=True)).to_be_visible()
            picture(page, "outage")
        finally:
            os.kill(broker, signal.SIGCONT)
        expect(page.get_by_role("status")).to_have_text("All is well")


def test_principals_and_hostile_text(make_daemon):
    text = "<img/src=x/onerror=alert(1)>"
    principals = {
        "feeder": {"role": "sender", "token": "feed"},
        "shift": {"role": "operator", "token": "look", "topics": ["*.diag.plug", "*.diag.coils", "*.shots"]},
    }
    daemon = make_daemon({"coils": COILS, "plug": PLUG, "secret": PLUG}, principals=principals)
    daemon.token = "feed"
    daemon.start().shot("start", text)
    daemon.post("coils", {"coil_id": text, "value": 1})
    daemon.post("coils", {"coil_id": "a", "value": text}, expect=400)
    daemon.post("plug", {"cell_id": text, "field": 1})
    daemon.post("secret", {"cell_id": "classified", "field": 1})
    daemon.shot("end", text)
    with open_page(daemon.url, expected_errors=["401", "403"]) as page:
        for token in "wrong", "look":
            page.get_by_label("Token").fill(token)
            page.get_by_role("button", name="Sign in").click()
            expect(page.locator("main")).to_contain_text("no principal's token" if token == "wrong" else "Feeds")
        for view in "Overview", "Shots", "Plot", "Dead letters", "State":
            go_to(page, view)
            expect(page.locator("main")).to_contain_text(text)
            assert page.locator("main img").count() == 0
            assert "classified" not in page.content()
        expect(page.locator("main")).to_contain_text("shift may not read")
        page.get_by_role("button", name="Sign out").click()
        expect(page.locator("main")).to_contain_text("needs a principal's token")


def test_a_plot_offers_what_its_principal_may_read(make_daemon):
    principals = {"guest": {"role": "analyst", "token": "look", "topics": ["*.diag.plug"]}}
    daemon = make_daemon({"coils": COILS, "plug": PLUG}, principals=principals)
    daemon.token = "look"
    with open_page(f"{daemon.start().url}/#plot", expected_errors=["401"]) as page:
        page.get_by_label("Token").fill("look")
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_label("Topic").locator("option")).to_have_text([daemon.topic("plug")])


def test_an_open_plot_takes_up_new_series_late_samples_and_new_shots(start):
    daemon = start({"coils": COILS})
    with open_page(f"{daemon.url}/#plot?span=600") as page:
        expect(page.locator("main")).to_contain_text("Choose a series")
        late = time.time_ns() - 20 * 10**9
        for count, text in (1, "1 real sample,"), (2, "2 real samples"):
            daemon.post("coils", {"coil_id": "old", "value": count, "time": late + count * 10**9})
            expect(page.locator("main")).to_contain_text(text)
        daemon.shot("start", 77)
        daemon.post("coils", {"coil_id": "new", "value": 1})
        page.get_by_role("button", name="77").click()
        expect(page.get_by_role("button", name="new")).to_be_visible()


def test_a_shot_is_all_delivered_only_if_it_is_whole_and_visible(make_daemon):
    principals = {
        "shift": {"role": ["sender", "operator"], "token": "all"},
        "guest": {"role": "analyst", "token": "part", "topics": ["*.diag.plug", "*.shots"]},
    }
    daemon = make_daemon({"coils": COILS, "plug": PLUG}, principals=principals)
    daemon.token = "all"
    daemon.start()
    for shot, count in (1, 100), (2, 100), (3, 15):
        daemon.shot("start", shot, 1000 * shot)
        daemon.write(*(f"coils,coil_id=PF1 value=1 {1000 * shot + row}" for row in range(count)))
        daemon.shot("end", shot, 1000 * shot + 900)
    for token, verdict, reason in ("all", "1 short", "usually has 100"), ("part", "only a part", "leaves out 1 topic"):
        with open_page(daemon.url, expected_errors=["401", "403"]) as page:
            page.get_by_label("Token").fill(token)
            page.get_by_role("button", name="Sign in").click()
            expect(page.locator("main")).to_contain_text(verdict)
            go_to(page, "Shots")
            expect(page.get_by_role("heading", name="Shot 3 ")).to_contain_text(verdict)
            expect(page.locator("main")).to_contain_text(reason)
            expect(page.locator("main")).not_to_contain_text("all delivered")
