"""Opens a report in headless Chromium, clicks its worst segment, and prints what it saw as JSON."""

import json
import re
import shutil
import sys
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

STRIPS_WITH_FALSE_ALERTS = """() => [...document.querySelectorAll("canvas[data-video]")].filter((canvas) => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return data.some((red, at) => at % 4 === 0 && red === 0xd5 && data[at + 1] === 0x5e && data[at + 2] === 0);
}).map((canvas) => canvas.dataset.video)"""


def settle(page: Page) -> None:
    page.wait_for_function(
        "() => [...document.querySelectorAll('canvas')].every((canvas) => canvas.height > 1)"
    )
    page.wait_for_timeout(300)


def viewer(page: Page) -> dict[str, object]:
    settle(page)
    first, last, shown = re.findall(
        r"\d+", page.inner_text("#viewer output").replace(",", " ", 1).replace(",", "")
    )[:3]
    return {
        "video": page.input_value("#viewer select"),
        "frames": [int(first), int(last)],
        "shown": int(shown),
    }


def browse(page: Page, url: str) -> dict[str, object]:
    problems: list[str] = []
    page.on("console", lambda message: problems.append(f"console: {message.text}"))
    page.on("pageerror", lambda error: problems.append(f"error: {error}"))
    page.on("dialog", lambda dialog: problems.append(f"dialog: {dialog.message}") or dialog.dismiss())
    page.on(
        "request", lambda sent: sent.url == url or sent.url.startswith("data:") or problems.append(sent.url)
    )
    page.goto(url)
    page.wait_for_timeout(300)
    if problems:
        return {"problems": problems}
    settle(page)
    seen = {
        "text": page.inner_text("body"),
        "strips_with_false_alerts": page.evaluate(STRIPS_WITH_FALSE_ALERTS),
    }

    # Start from another video, so that the link has something to do.
    page.select_option("#viewer select", index=page.locator("#viewer option").count() - 1)
    page.locator("#failures a").first.click()
    seen["after_click"] = viewer(page)
    if not page.evaluate(
        "() => Math.abs(document.querySelector('#viewer').getBoundingClientRect().top) < 200"
    ):
        problems.append("the link did not bring the timeline into view")
    page.get_by_text("Zoom in").click()
    seen["after_zoom"] = viewer(page)

    page.set_viewport_size({"width": 380, "height": 800})
    settle(page)
    if page.evaluate("() => document.documentElement.scrollWidth > innerWidth"):
        problems.append("the page is wider than a phone")
    return {**seen, "problems": problems}


with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    print(json.dumps(browse(browser.new_page(), Path(sys.argv[1]).as_uri())))
