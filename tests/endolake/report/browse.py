"""Uses a report in headless Chromium as a reader would, and prints what it saw as JSON.

The arguments are the name of a function below, and the report's path or address.
"""

import io
import json
import re
import shutil
import sys
import unicodedata
from pathlib import Path

from playwright.sync_api import Locator, Page, sync_playwright
from pypdf import PdfReader

Seen = dict[str, object]
PHONE = {"width": 380, "height": 800}
# A4 within the page's margins.
PAPER = {"width": 703, "height": 1032}

GREY_OF_PICTURE = """async (image) => {
  await image.decode();
  const context = new OffscreenCanvas(1, 1).getContext("2d");
  context.drawImage(image, 0, 0, 1, 1);
  return context.getImageData(0, 0, 1, 1).data[1];
}"""
# The left, top, right and bottom of the red, the green and the blue pixels, as shares of the picture.
EXTENTS_OF_COLOURS = """async (image) => {
  await image.decode();
  const [width, height] = [image.naturalWidth, image.naturalHeight];
  const context = new OffscreenCanvas(width, height).getContext("2d");
  context.drawImage(image, 0, 0);
  const [pixels, extents] = [context.getImageData(0, 0, width, height).data, {}];
  for (let at = 0; at < width * height; at++) {
    const [red, green, blue] = pixels.slice(4 * at, 4 * at + 3);
    const leads = { red: red - green - blue, green: green - red - blue, blue: blue - red - green / 2 };
    const name = Object.keys(leads).find((name) => leads[name] > 50);
    const [x, y] = [(at % width) / width, Math.floor(at / width) / height];
    const [left, top, right, bottom] = extents[name] ?? [x, y, x, y];
    if (name) extents[name] = [Math.min(left, x), Math.min(top, y), Math.max(right, x), Math.max(bottom, y)];
  }
  return extents;
}"""
LOST_KEY_COLUMNS = """() => [...document.querySelectorAll(".scroll")].filter((box) => {
  box.scrollLeft = 1e6;
  const key = box.querySelector("td")?.getBoundingClientRect();
  return box.scrollLeft > 0 && (Math.abs(key.left - box.getBoundingClientRect().left) > 1 || key.width > 200);
}).length"""
CELLS_OFF_THE_PAPER = """() => [...document.querySelectorAll("td, th")]
  .filter((cell) => cell.getBoundingClientRect().right > innerWidth + 1).map((cell) => cell.textContent)"""


def settle(page: Page) -> None:
    page.wait_for_timeout(300)
    page.wait_for_function("() => !document.querySelector('[aria-busy], canvas[height=\"1\"]')")
    page.wait_for_timeout(200)


def viewer(page: Page) -> Seen:
    settle(page)
    first, last, shown = re.findall(
        r"\d+", page.inner_text("#viewer output").replace(", ", " ").replace(",", "")
    )[:3]
    return {
        "video": page.input_value("[aria-label=Video]"),
        "frames": [int(first), int(last)],
        "shown": int(shown),
    }


def grey(within: Locator) -> int | None:
    return within.locator("img").evaluate(GREY_OF_PICTURE) if within.locator("img").count() else None


def frame_in_hand(page: Page) -> Seen:
    """The frame that is being read, and how far across the plot its mark is."""
    settle(page)
    plot, marker = (page.locator(f"#viewer {part}").bounding_box() for part in ("canvas", ".marker"))
    across = (marker["x"] + 1 - plot["x"] - 64) / (plot["width"] - 64)
    return {
        "text": page.inner_text(".readout"),
        "grey": grey(page.locator(".reading")),
        "across": across,
        **viewer(page),
    }


def overview(page: Page) -> Seen:
    strips = page.locator("svg[data-video]:has([fill='#d55e00'])").all()
    seen: Seen = {
        "text": page.inner_text("body"),
        "strips_with_false_alerts": [strip.get_attribute("data-video") for strip in strips],
    }
    seen["first_screen"] = page.evaluate(
        """() => [...document.querySelectorAll("#verdict :is(li, h3, .card, tr)")]
          .filter((part) => part.getBoundingClientRect().bottom < innerHeight)
          .map((part) => part.innerText).join("\\n")"""
    )
    if page.locator("[data-list=flicker] a").count():
        # Start from another video, so that the link has something to do.
        page.select_option("[aria-label=Video]", index=page.locator("[aria-label=Video] option").count() - 1)
        page.locator("[data-list=flicker] a").first.click()
        seen["after_click"] = viewer(page)
        assert abs(page.locator("#viewer").bounding_box()["y"]) < 200, (
            "the link did not bring the timeline into view"
        )
        page.get_by_text("Zoom in").click()
        seen["after_zoom"] = viewer(page)

    page.set_viewport_size(PHONE)
    settle(page)
    assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth"), (
        "it is wider than a phone"
    )
    assert page.evaluate(LOST_KEY_COLUMNS) == 0, "a table's key leaves the view"
    return seen


def frames(page: Page) -> Seen:
    """From the ulcer's first false event to its frames, and on by keyboard, by a reload and by a tap."""
    page.locator("#findings").get_by_text("ulcer").click()
    settle(page)
    page.locator("[data-list=false] a").first.click()
    settle(page)
    strip = page.locator(".filmstrip figure")
    seen: Seen = {
        "filmstrip": [
            {"text": one.inner_text(), "grey": grey(one), "is_inside": one.get_attribute("class") == "inside"}
            for one in strip.all()
        ]
    }
    for _ in range(14):
        page.keyboard.press("ArrowRight")
    seen["by_keyboard"] = frame_in_hand(page)
    page.reload()
    seen["after_reload"] = frame_in_hand(page)

    strip.nth(2).locator("button").click()
    seen["enlarged"] = [
        page.locator(image).first.bounding_box()["width"] for image in (".filmstrip img", "dialog img")
    ]
    page.keyboard.press("Escape")

    page.set_viewport_size(PHONE)
    page.get_by_text("Whole video").tap()
    settle(page)
    width = page.locator("#viewer canvas").bounding_box()["width"]
    page.locator("#viewer canvas").tap(position={"x": 64 + (width - 64) / 4, "y": 40})
    seen["by_tap"] = frame_in_hand(page)
    return seen


def boxes(page: Page) -> Seen:
    """From the first alert in a wrong place to its first picture, and in `view` to the bare one."""
    page.locator("[data-list=misplaced] a").first.click()
    settle(page)
    picture = page.locator(".filmstrip .inside img").first
    size = picture.bounding_box()
    seen: Seen = {
        "text": page.inner_text("body"),
        "drawn": picture.evaluate(EXTENTS_OF_COLOURS),
        "proportions": size["width"] / size["height"],
    }
    if page.locator("select.drawing").count():
        page.locator("select.drawing").first.select_option("nothing")
        seen["bare"] = picture.evaluate(EXTENTS_OF_COLOURS)
    return seen


def causes(page: Page) -> Seen:
    """The section on causes, and in `view` the way from the first false event to its similar frames."""
    examples = page.locator("#stress .example:has(img)").all()
    seen: Seen = {
        "text": page.inner_text("#why"),
        "greys": [grey(cell) for cell in examples],
        "similar": None,
    }
    page.locator("[data-list=false] a").first.click()
    settle(page)
    page.locator(".filmstrip .inside button.picture").first.click()
    if page.locator("dialog .similar").count():
        page.locator("dialog").get_by_text("Similar training frames").click()
        settle(page)
        seen["similar"] = page.locator("dialog .similar figure:has(img) b").all_inner_texts()
    page.keyboard.press("Escape")
    # These two assert that the page fits a phone and a sheet of paper.
    overview(page)
    on_paper(page)
    return seen


def on_paper(page: Page) -> Seen:
    text = "\n".join(sheet.extract_text() for sheet in PdfReader(io.BytesIO(page.pdf(format="A4"))).pages)
    page.set_viewport_size(PAPER)
    page.emulate_media(media="print")
    page.evaluate("() => dispatchEvent(new Event('beforeprint'))")
    assert (lost := page.evaluate(CELLS_OFF_THE_PAPER)) == [], lost
    return {"pdf": " ".join(unicodedata.normalize("NFKC", text).split())}


def printed(page: Page) -> Seen:
    """Also pages through the videos on the screen."""
    videos = page.locator("#timelines figure", has_text="Videos").last
    on_screen = videos.locator("td a").all_inner_texts()
    while videos.get_by_text("Next").is_enabled():
        videos.get_by_text("Next").click()
        on_screen += videos.locator("td a").all_inner_texts()

    return {
        **on_paper(page),
        "on_screen": on_screen,
        "videos": videos.locator("td a:visible").all_inner_texts(),
        "changes": page.locator("#changes table").first.locator("td:nth-child(2):visible").all_inner_texts(),
        "matrix_columns": page.locator(".matrix th.number:visible").all_inner_texts(),
        "matrix_cells": page.locator(".matrix td.number:visible").count(),
    }


def rules(page: Page) -> Seen:
    page.evaluate("() => dispatchEvent(new Event('beforeprint'))")
    rows = page.locator("#rules tbody tr").all()
    return {
        "rules": [
            [row.locator("code").inner_text().strip(), *row.locator("td.number").all_inner_texts()]
            for row in rows
        ]
    }


def main(name: str, report: str) -> None:
    url = report if report.startswith("http") else Path(report).as_uri()
    own = ("data:", url.rsplit("/", 1)[0] + "/" if report.startswith("http") else url)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(has_touch=True, viewport={"width": 1280, "height": 800})
        problems: list[str] = []
        page.on("console", lambda message: problems.append(f"console: {message.text}"))
        page.on("pageerror", lambda error: problems.append(f"error: {error}"))
        page.on("dialog", lambda dialog: problems.append(f"dialog: {dialog.message}") or dialog.dismiss())
        page.on("request", lambda sent: sent.url.startswith(own) or problems.append(sent.url))
        page.goto(url, timeout=120_000)
        page.wait_for_timeout(300)
        assert not problems, problems
        settle(page)
        seen = globals()[name](page)
        assert not problems, problems
        print(json.dumps(seen))


main(*sys.argv[1:])
