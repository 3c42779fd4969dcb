"""Working the live page as a person would, and looking at the pixels of its plots."""

import os

from playwright.sync_api import expect

# Returns the heights at which the first trace has ink between two shares of the plot's width, as shares of its height.
INK = """([from, to]) => {
  const canvas = document.querySelector(".uplot canvas"), area = document.querySelector(".u-over");
  const left = area.offsetLeft + from * area.clientWidth;
  const width = Math.max(Math.round((to - from) * area.clientWidth), 1);
  const { data } = canvas.getContext("2d").getImageData(left, area.offsetTop, width, area.clientHeight);
  const heights = [];
  for (let at = 0; at < data.length; at += 4) {
    if (data[at + 2] > data[at] + 100 && data[at + 3] > 60) heights.push(1 - at / 4 / width / area.clientHeight);
  }
  return heights;
}"""


def ink(page, start, end):
    return page.evaluate(INK, [start, end])


def picture(page, name):
    """With SCREENSHOTS set to a folder, it leaves pictures there."""
    for look, width, scheme in [("narrow", 390, "light"), ("dark", 1280, "dark"), ("wide", 1280, "light")]:
        page.set_viewport_size({"width": width, "height": 860})
        page.emulate_media(color_scheme=scheme)
        page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")
        if folder := os.environ.get("SCREENSHOTS"):
            page.wait_for_timeout(300)
            page.screenshot(path=f"{folder}/{name}-{look}.png")


def shows(page, text):
    expect(page.locator("main")).to_contain_text(text)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def go_to(page, view):
    page.get_by_role("navigation").get_by_role("link", name=view).click()


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    with page.expect_navigation():
        press(page, "Sign in")


def point_at(page, share):
    box = page.locator(".u-over").first.bounding_box()
    return box["x"] + share * box["width"], box["y"] + 50


def drag(page, start, end):
    before = page.url
    page.mouse.move(*point_at(page, start))
    page.mouse.down()
    page.mouse.move(*point_at(page, end), steps=3)
    page.mouse.up()
    page.wait_for_function("() => document.querySelector('p.muted > a')?.hash === location.hash")
    assert page.url != before
