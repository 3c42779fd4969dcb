"""A plot on the live page is the data."""

import csv
import time
from urllib.parse import urlencode

import ingestd
import numpy as np
import pyarrow as pa
import pytest
from playwright.sync_api import expect

from harness.daemon import COILS, FLOAT, PLUG
from harness.demo import open_page
from harness.page import drag, ink, point_at, press, shows

SECOND = 10**9
NOON = 1_700_000_000 * SECOND


def plot(daemon, topic, view="plot", **parameters):
    return f"{daemon.url}/#{view}?{urlencode({'topic': daemon.topic(topic)} | parameters, doseq=True)}"


def announce(daemon, shot, start, seconds, trigger=True):
    moments = {"start": start, "end": start + seconds * SECOND} | ({"trigger": start} if trigger else {})
    assert daemon.request("PUT", f"/v1/shots/{daemon.machine}/{shot}", json=moments).ok


@pytest.mark.parametrize("per_second", [1, 1000], ids=["slow", "thinned"])
def test_a_gap_is_a_gap_and_the_last_sample_survives_a_zoom(start, per_second):
    daemon, seconds = start({"coils": COILS}), np.arange(100 * per_second + 1) / per_second
    seconds = seconds[(seconds <= 40) | (seconds >= 60)]
    announce(daemon, 1, NOON, 101)
    times = NOON + np.round(seconds * SECOND).astype("i8")
    daemon.post("coils", pa.table({"time": times, "coil_id": ["a"] * len(times), "value": seconds}))
    with open_page(plot(daemon, "coils", shot=1)) as page:
        shows(page, "real samples")
        assert all(ink(page, share, share + 0.002) for share in [*np.arange(0, 0.39, 0.013), 0.605, 0.99])
        assert not ink(page, 0.41, 0.59)
        drag(page, 0.97, 1.02)
        expect(page.locator(".readout")).to_contain_text("100 · 2023-11-14T22:15:00.000000000Z")


def test_the_readout_gives_each_series_own_sample_and_each_unit_has_an_axis(start):
    daemon = start({"coils": COILS, "totals": COILS | {"fields": {"value": {"type": "int64"}}}})
    announce(daemon, 1, NOON, 20)
    announce(daemon, 2, NOON + 60 * SECOND, 20, trigger=False)
    for key, unit, after, value in (
        ("a", "V", 0, 0.1 + 0.2),
        ("a", "V", 10, 5),
        ("b", "A", 3, 1e9 / 7),
        ("a", "V", 61, 1),
    ):
        daemon.post("coils", {"coil_id": key, "unit": unit, "time": NOON + after * SECOND + 1, "value": value})
    daemon.post("totals", {"coil_id": "a", "time": NOON, "value": 2**62 + 1})
    with open_page(plot(daemon, "coils", shot=1)) as page:
        shows(page, "3 real samples")
        page.mouse.move(*point_at(page, 0.2))
        rows = page.locator(".readout").get_by_role("row")
        expect(rows.nth(1)).to_contain_text("0.30000000000000004 V1e-9 · 2023-11-14T22:13:20.000000001Z")
        expect(rows.nth(2)).to_contain_text(f"{1e9 / 7} A3.000000001 · 2023-11-14T22:13:23.000000001Z")
        expect(page.locator(".u-axis")).to_have_count(3)
        page.get_by_label("Plot", exact=True).press("ArrowRight")
        expect(rows.nth(1)).to_contain_text("5 V")
        press(page, "2")
        shows(page, "Shot 2 is aligned on its start.")
        page.goto(plot(daemon, "totals", shot=1))
        shows(page, str(2**62 + 1))


def test_a_live_plot_goes_by_the_daemons_clock_and_keeps_a_spike_in_any_field(start):
    daemon = start({"pair": COILS | {"fields": {"first": FLOAT, "second": FLOAT}}})
    times, second = time.time_ns() - 500 * SECOND + np.arange(200_000) * 2_000_000, np.zeros(200_000)
    second[100_000] = 9
    noise = np.random.default_rng(1).normal(size=200_000)
    daemon.post("pair", pa.table({"time": times, "coil_id": ["a"] * len(times), "first": noise, "second": second}))
    with open_page(daemon.url) as page:
        page.clock.set_system_time(time.time() + 7200)
        page.goto(plot(daemon, "pair", field="second", span=600))
        shows(page, "real samples")
        assert max(ink(page, 0.3, 0.55)) > 0.8 > 0.2 > max(ink(page, 0.55, 1))
        page.get_by_role("link", name="Link to this view").click()
        assert "origin=" in page.url


@pytest.mark.parametrize("history", [{"tier_after": "1h"}, {}], ids=["with history", "without"])
def test_a_state_is_held_from_the_left_edge(start, history):
    daemon = start({"plug": {name: value for name, value in PLUG.items() if name != "tier_after"} | history})
    daemon.post("plug", {"cell_id": "east", "field": 3, "time": time.time_ns() - 3600 * SECOND})
    with open_page(plot(daemon, "plug", span=10)) as page:
        expect(page.locator(".readout")).to_contain_text("east")
        assert all(ink(page, share, share + 0.01) for share in (0, 0.5, 0.98))


def test_corrections_downloads_and_the_line_of_python(start):
    daemon = start({"coils": COILS})
    for shot in 1, 2, 3:
        announce(daemon, shot, NOON + 60 * shot * SECOND, 20)
        daemon.post(
            "coils", [{"coil_id": key, "time": NOON + 60 * shot * SECOND, "value": shot} for key in ("a'\\\"", "b")]
        )
    daemon.cli("correct", daemon.topic("coils"), "--shot", "2", "--gain", "10", "--why", "a test")
    with open_page(plot(daemon, "coils", shot=2), expected_errors=["404"]) as page:

        def in_python():
            return eval(page.locator(".takeaway code").inner_text(), {"ingestd": ingestd})

        shows(page, "b, shot 2, corrected20")
        assert in_python().to_numpy().tolist() == [[20], [20]]
        press(page, "As recorded")
        shows(page, "values as recorded")
        with page.expect_download() as download:
            press(page, "Download CSV")
        assert [row["value"] for row in csv.DictReader(download.value.path().read_text().splitlines())] == [
            "2.0",
            "2.0",
        ]
        assert in_python().to_numpy().tolist() == [[2], [2]]
        page.goto(plot(daemon, "coils", shot=99, series='["b"]'))
        shows(page, "There is no such thing.")
        expect(page.locator(".uplot")).to_have_count(0)
        page.goto(plot(daemon, "coils", "trend"))
        shows(page, "3 shots with samples")
        page.mouse.move(*point_at(page, 0.5))
        expect(page.locator(".readout")).to_contain_text("corrected20")
        assert in_python()["max"].to_pylist() == [1, 20, 3]


def test_every_frame_is_reached_and_a_finger_zooms(start):
    daemon = start({"coils": COILS, "camera": COILS | {"fields": {"image": {"type": "uint16", "shape": [2, 3]}}}})
    announce(daemon, 1, NOON, 20)
    times, daq = NOON + np.array([0, 1, 2, 3, 15]) * SECOND, ingestd.connect(daemon.url)
    daq.write(daemon.topic("camera"), np.arange(30, dtype="u2").reshape(5, 2, 3), key="a", time=times)
    daq.write(daemon.topic("coils"), np.arange(5.0), key="a", time=times)
    with open_page(plot(daemon, "camera", shot=1)) as page:
        shows(page, "Row 0, column 0: 24")
        page.get_by_label("Sample").fill("0")
        for first in 0, 6, 12, 18:
            shows(page, f"Row 0, column 0: {first} ")
            press(page, "Next")
        shows(page, "The latest of 5 samples, taken at 2023-11-14T22:13:35")
        page.get_by_label("Frame").press("ArrowDown")
        shows(page, "Row 1, column 0: 27")

        page.goto(plot(daemon, "coils", shot=1))
        shows(page, "5 real samples")
        screen = page.context.new_cdp_session(page)
        for kind, share in ("Start", 0.03), ("Move", 0.1), ("Move", 0.17), ("End", None):
            points = [dict(zip("xy", point_at(page, share), strict=True))] if share else []
            screen.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
        shows(page, "2 real samples")


def test_a_field_that_drops_out_is_a_gap_and_a_profile_keeps_a_dip(start):
    daemon = start({"pair": COILS | {"fields": {"x": FLOAT, "y": FLOAT, "profile": FLOAT | {"shape": [2]}}}})
    announce(daemon, 1, NOON, 1000)
    rows = [{"coil_id": "a", "time": NOON + row * SECOND, "x": 1, "y": 2, "profile": [1, 1]} for row in range(1000)]
    rows[500]["y"], rows[700]["profile"] = None, [1, -100]
    daemon.post("pair", rows)
    with open_page(plot(daemon, "pair", shot=1, field="y", x0=490, x1=510)) as page:
        shows(page, "real samples")
        assert ink(page, 0.42, 0.43)
        assert not ink(page, 0.47, 0.53)
        page.goto(plot(daemon, "pair", shot=1, field="profile"))
        shows(page, "Dark blue is -100, and yellow is 1.")
        page.goto(plot(daemon, "pair", shot="1..last", series='["a"]'))
        shows(page, "takes each shot by its own id")


def test_a_state_that_does_not_change_in_a_shot_is_offered_drawn_and_taken_away(start):
    daemon = start({"plug": PLUG | {"fields": {"field": FLOAT, "profile": FLOAT | {"shape": [2]}}}})
    daemon.post("plug", {"cell_id": "east", "field": 3, "profile": [7, 8], "time": NOON - 60 * SECOND})
    announce(daemon, 1, NOON, 20)
    with open_page(plot(daemon, "plug", shot=1)) as page:
        expect(page.locator(".readout")).to_contain_text("east, shot 13")
        assert all(ink(page, share, share + 0.01) for share in (0, 0.98))
        taken = eval(page.locator(".takeaway code").inner_text(), {"ingestd": ingestd})
        assert taken.to_arrow()["field"].to_pylist() == [3]
        press(page, "Later")
        shows(page, "Shot 1 ends at t = 20 s.")
        expect(page.locator(".readout")).to_contain_text("east, shot 1" + 2 * "\N{EN DASH}")
        page.goto(plot(daemon, "plug", shot=1, field="profile"))
        expect(page.locator(".readout")).to_contain_text("profile8")
