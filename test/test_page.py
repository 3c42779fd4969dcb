"""The live page, in Chromium: what it says is current and true. test_plots.py has its plots."""

import re
import signal
import time

import pyarrow as pa
from playwright.sync_api import expect

from harness.daemon import COILS, FLOAT, PLUG
from harness.demo import Demo, open_page
from harness.page import drag, go_to, picture, press, shows, sign_in
from harness.servers import Mosquitto, SoftIoc


def drawn(page):
    return int(re.search(r"([\d,]+) real samples", page.get_by_text("real samples").inner_text())[1].replace(",", ""))


def test_each_view_on_the_demo(tmp_path):
    with Demo(tmp_path) as demo, open_page(demo.url) as page:
        expect(page.get_by_text("all delivered")).to_have_count(2)
        expect(page.get_by_role("status")).to_have_text("All is well")
        picture(page, "overview")
        go_to(page, "Shots")
        page.get_by_role("table").first.get_by_role("link", name="1", exact=True).click()
        expect(page.get_by_role("heading", name="Shot 1 ")).to_contain_text("all delivered")
        expect(page.get_by_role("row").filter(has_text="M03")).to_contain_text("500,000")
        picture(page, "shots")

        page.get_by_role("link", name="M03").click()
        expect(page.locator(".readout")).to_contain_text("M03, shot 1")
        whole = drawn(page)
        for _ in range(3):
            drag(page, 0.5, 0.53)
        count, zoomed = drawn(page), page.url
        first, last = (float(re.search(f"{name}=([^&]+)", zoomed)[1]) for name in ("x0", "x1"))
        assert abs(count - (last - first) * 1e6) <= 1 < count < 30 < 1000 < whole
        picture(page, "zoomed")
        for _ in range(3):
            page.go_back()
        shows(page, f"{whole:,} real samples")
        page.goto("about:blank")
        page.goto(zoomed)
        assert (drawn(page), page.url) == (count, zoomed)

        page.goto(f"{demo.url}/#plot?topic=breeder.magnetics.coil_current&shot=1")
        expect(page.locator(".swatch")).to_have_count(4)
        press(page, "2")
        expect(page.locator(".swatch")).to_have_count(8)
        picture(page, "overlay")
        press(page, "1 min")
        expect(page.locator(".swatch")).to_have_count(4)
        picture(page, "live")
        page.get_by_label("Topic").select_option("breeder.plasma.equilibrium")
        page.get_by_label("Field").select_option("q_profile")
        shows(page, "Over time")
        shows(page, "Dark blue is")
        picture(page, "profile")
        page.goto(f"{demo.url}/#plot?topic=breeder.diag.camera&shot=1")
        shows(page, "The latest of 25 samples")
        page.get_by_label("Sample").fill("10")
        shows(page, "One of 25 samples")
        picture(page, "camera")
        go_to(page, "Proposals")
        page.get_by_role("table").get_by_role("link").click()
        shows(page, "granted by a simulated approver")
        shows(page, "carried out: set for the next shot")
        picture(page, "proposals")
        views = {"Trend": "with samples", "State": "east", "Topics": "psi: float32", "Dead letters": "has any"}
        for view, text in views.items():
            go_to(page, view)
            shows(page, text)
            picture(page, view.split()[0].lower())


def test_a_frozen_daemon_is_not_well(start):
    daemon = start({"plug": PLUG})
    daemon.post("plug", {"cell_id": "east", "field": 1})
    with open_page(f"{daemon.url}/#state") as page:
        expect(page.get_by_role("status")).to_have_text("All is well")
        shows(page, "east")
        daemon.signal(signal.SIGSTOP)
        try:
            expect(page.get_by_role("alert")).to_contain_text(re.compile(r"has not answered since \d\d:"))
            expect(page.get_by_role("status")).to_have_text("No answer")
            shows(page, "Out of date")
        finally:
            daemon.signal(signal.SIGCONT)
        expect(page.get_by_role("status")).to_have_text("All is well")
        expect(page.locator("main")).not_to_contain_text("Out of date")


def test_a_broker_that_hangs_beside_s3_an_ioc_and_mqtt(make_daemon, own_apache, seaweed, tmp_path):
    ioc, mosquitto = SoftIoc(tmp_path, 'record(ao, "PF1") {}').start(), Mosquitto(tmp_path).start()
    daemon = make_daemon(
        {"coils": COILS, "plug": PLUG}, broker=own_apache, seaweed=seaweed, cold=seaweed.cold(), env=ioc.env
    )
    daemon.add_feed("ioc", {"type": "epics", "pvs": [{"pv": "PF1", "topic": daemon.topic("coils")}]})
    subscription = {"filter": "plug/+", "topic": daemon.topic("plug"), "payload": "json"}
    daemon.add_feed("bus", {"type": "mqtt", "broker": mosquitto.url, "subscriptions": [subscription]})
    (node,) = own_apache.nodes
    try:
        daemon.start()
        mosquitto.subscribed()
        mosquitto.publish(("plug/a", '{"cell_id": "east", "field": 1.25}'))
        ioc.put("PF1", 7.5)
        with open_page(daemon.url, expected_errors=["503"]) as page:
            expect(page.get_by_role("row").filter(has_text="PF1")).to_contain_text("connected")
            daemon.flush()
            page.goto(f"{daemon.url}/#plot?topic={daemon.topic('coils')}&span=600")
            shows(page, "7.5")
            go_to(page, "State")
            shows(page, "1.25")
            node.signal(signal.SIGSTOP)
            mosquitto.publish(("plug/a", '{"cell_id": "east", "field": 2.5}'))
            expect(page.get_by_role("alert")).to_contain_text("kafka")
            shows(page, re.compile("Out of date|may be partial"))
            node.signal(signal.SIGCONT)
            shows(page, "2.5")
            expect(page.get_by_role("status")).to_have_text("All is well")
            expect(page.locator("main")).not_to_contain_text(re.compile("Out of date|may be partial"))
    finally:
        ioc.kill()
        mosquitto.kill()


def test_shots_that_are_due_open_or_late_through_a_reload(start):
    daemon, now = start({"coils": COILS}), time.time_ns()
    for shot in 1, 2:
        daemon.shot("start", shot, 1000 * shot)
        daemon.shot("end", shot, 1000 * shot + 900)
    daemon.write("coils,coil_id=PF1 value=1 1001")
    with open_page(f"{daemon.url}/#shots") as page:
        expect(page.get_by_role("status")).to_contain_text("2: 1 missing")
        daemon.write("coils,coil_id=PF1 value=1 2001")
        expect(page.get_by_role("status")).to_have_text("All is well")
        first = page.get_by_role("table").first.get_by_role("link", name="1", exact=True)
        first.focus()
        daemon.shot("start", 3)
        daemon.shot("start", 4, now + 3600 * 10**9)
        shows(page, "under way")
        shows(page, "not yet due")
        expect(first).to_be_focused()
        daemon.declare("added", COILS)
        daemon.reload()
        daemon.write("added,coil_id=new value=1 2002")
        page.get_by_role("link", name="new").click()
        shows(page, "1 real sample,")


def test_dead_letters_that_wait_outlast_a_restart_and_show_every_character(start):
    daemon = start({"coils": COILS})
    daemon.write("coils,coil_id=a value=\tx\0\u200b" + "y" * 300 + "end", "unknown value=1", expect=400)
    daemon.flush()
    with open_page(f"{daemon.restart().url}/#letters") as page:
        expect(page.get_by_role("table").first.get_by_role("row")).to_have_text(
            ["TopicWaiting", f"{daemon.topic('coils')}1", "unrouted1"]
        )
        page.get_by_role("link", name=daemon.topic("coils")).click()
        page.locator("summary", has_text=r"value=\tx\u{0}\u{200b}y").click()
        expect(page.locator(".whole")).to_contain_text("yend")


def test_long_lists_are_searched_and_paged_in_natural_order(start):
    topics = {f"t{number}": COILS | {"partitions": 1} for number in range(120)}
    plug = PLUG | {"fields": {"field": FLOAT, "words": {"type": "string"}}}
    daemon, keys = start(topics | {"plug": plug}), [f"M{number}" for number in range(1, 3001)]
    daemon.post("plug", pa.table({"cell_id": keys, "field": [1.0] * 3000, "words": ["long " * 99 + "end"] * 3000}))
    daemon.post("t2", pa.table({"coil_id": keys, "value": [1.0] * 3000}))
    for shot in range(1, 46):
        daemon.request("PUT", f"/v1/shots/{daemon.machine}/{shot}", json={"start": "now", "end": "now"})
    daemon.cli("shot", "set", daemon.machine, "7", "gas=He")
    with open_page(f"{daemon.url}/#state") as page:
        names = page.get_by_role("table").get_by_role("link")
        expect(names).to_have_text(keys[:25])
        press(page, "Next page")
        expect(names).to_have_text(keys[25:50])
        expect(page.get_by_role("button", name="Next page")).to_be_focused()
        page.get_by_label("Find a key").press_sequentially("m299")
        expect(names).to_have_text(["M299", *keys[2989:2999]])
        page.locator("summary").first.click()
        expect(page.locator(".whole").first).to_contain_text("long end")

        page.goto(f"{daemon.url}/#plot?span=600")
        page.get_by_label("Find among").fill(".t2")
        page.get_by_label("Topic", exact=True).select_option(daemon.topic("t2"))
        press(page, "10 min")
        shows(page, "24 of 3,000")
        page.get_by_label("Find a series").fill("M3000")
        press(page, "M3000")
        expect(page.locator(".readout")).to_contain_text("M3000")

        go_to(page, "Shots")
        names = page.get_by_role("table").first.get_by_role("link")
        press(page, "Next page")
        expect(names).to_have_text([str(shot) for shot in range(25, 5, -1)])
        page.get_by_label("Where").fill("gas=He")
        page.keyboard.press("Enter")
        expect(names).to_have_text(["7"])
        expect(page.locator("dl")).to_have_text("gasHe")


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
    daemon.cli("shot", "note", daemon.machine, text, text)
    with open_page(daemon.url, expected_errors=["401", "403"]) as page:
        for token in "wrong", "ключ", "look":
            sign_in(page, token)
            shows(page, "no principal's token" if token != "look" else "Feeds")
        for view in "Overview", "Shots", "Plot", "Trend", "Dead letters", "State":
            go_to(page, view)
            shows(page, text)
            assert page.locator("main img").count() == 0
            assert "classified" not in page.content()
        shows(page, "shift may not read")
        page.get_by_role("button", name="Sign out").click()
        shows(page, "needs a principal's token")
        assert (page.get_by_role("status").inner_text(), "onerror" in page.content() + page.url) == ("", False)


def test_a_plot_offers_what_its_principal_may_read(make_daemon):
    principals = {"guest": {"role": "analyst", "token": "look", "topics": ["*.diag.plug"]}}
    daemon = make_daemon({"coils": COILS, "plug": PLUG}, principals=principals)
    daemon.token = "look"
    with open_page(f"{daemon.start().url}/#plot", expected_errors=["401"]) as page:
        sign_in(page, "look")
        expect(page.get_by_label("Topic").locator("option")).to_have_text([daemon.topic("plug")])
        expect(page.get_by_role("status")).to_contain_text("its shots are not visible to you")


def test_an_open_plot_takes_up_new_series_late_samples_and_new_shots(start):
    daemon = start({"coils": COILS})
    with open_page(f"{daemon.url}/#plot?span=600") as page:
        shows(page, "Choose a series")
        late = time.time_ns() - 20 * 10**9
        for count, text in (1, "1 real sample,"), (2, "2 real samples"):
            daemon.post("coils", {"coil_id": "old", "value": count, "time": late + count * 10**9})
            shows(page, text)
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
            sign_in(page, token)
            shows(page, verdict)
            expect(page.get_by_role("status")).to_contain_text(f"3: {verdict}")
            go_to(page, "Shots")
            expect(page.get_by_role("table").first.get_by_role("row").nth(1)).to_contain_text(verdict)
            expect(page.get_by_role("heading", name="Shot 3 ")).to_contain_text(verdict)
            shows(page, reason)
            expect(page.get_by_text("all delivered")).to_have_count(2 if token == "all" else 0)
