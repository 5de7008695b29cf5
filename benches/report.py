"""The report on all of Galar's labels, with synthetic scores: its size, and how it answers in Chromium.

Fails if the file has 15 MB, if it takes 3 s to open, or if a reader's step takes 0.2 s to draw.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from common import print_table, timed
from findings import LESIONS
from playwright.sync_api import sync_playwright

MOST_MEGABYTES, MOST_OPENING_SECONDS, MOST_STEP_SECONDS = 15, 3, 0.2
IS_DRAWN = "() => document.querySelector('#viewer output')?.value && !document.querySelector('[aria-busy]')"
# Until the frame after the click has been painted.
CLICK = """async (label) => {
  const start = performance.now();
  [...document.querySelectorAll("#viewer button")].find((button) => button.textContent === label).click();
  await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
  return (performance.now() - start) / 1000;
}"""
LONGEST_VIDEO = """() => JSON.parse(document.getElementById("data").textContent).evaluation.timelines
  .sort((a, b) => b.frames - a.frames)[0].video_id"""
CHOOSE = """async ([label, value]) => {
  const [choice, start] = [document.querySelector(`[aria-label=${label}]`), performance.now()];
  const readout = document.querySelector(".readout");
  const changed = new Promise((done) => new MutationObserver(done).observe(readout, { childList: true }));
  choice.value = value;
  choice.dispatchEvent(new Event("change"));
  await changed;
  await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
  return (performance.now() - start) / 1000;
}"""


def browse(report: Path) -> tuple[float, dict[str, float]]:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start = time.perf_counter()
        page.goto(report.as_uri())
        page.wait_for_function(IS_DRAWN)
        opening = time.perf_counter() - start
        page.locator("#viewer").scroll_into_view_if_needed()
        longest = page.evaluate(LONGEST_VIDEO)
        page.wait_for_timeout(1000)
        steps = {"Opening the longest video": page.evaluate(CHOOSE, ["Video", longest])}
        steps["Turning to one finding"] = page.evaluate(CHOOSE, ["Finding", "ulcer"])
        steps["The slowest of 24 zooms"] = max(
            page.evaluate(CLICK, label) for label in ["Zoom in"] * 12 + ["Zoom out"] * 12
        )
        return opening, steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="a release build")
    program = parser.parse_args().program
    truth = Path(os.environ["ENDOLAKE_TEST_DATA"], "galar", "truth.json.gz")
    with tempfile.TemporaryDirectory() as folder:
        scores, report = Path(folder, "scores.parquet"), Path(folder, "report.html")
        timed(
            sys.executable,
            Path(__file__).with_name("galar_scores.py"),
            truth,
            scores,
            Path(folder, "joined.parquet"),
        )
        lesions = [f"--lesion={name}" for name in LESIONS]
        timed(
            program,
            "eval",
            scores,
            "--labels",
            truth,
            "--multi-label",
            "--by=finding",
            *lesions,
            "--report",
            report,
        )
        megabytes, (opening, steps) = report.stat().st_size / 1e6, browse(report)
    print(f"The report has {megabytes:.1f} MB.")
    print_table(
        ["", "Seconds"],
        [[name, f"{seconds:.2f}"] for name, seconds in {"Opening it": opening, **steps}.items()],
    )
    is_met = (
        megabytes < MOST_MEGABYTES
        and opening < MOST_OPENING_SECONDS
        and max(steps.values()) < MOST_STEP_SECONDS
    )
    sys.exit(0 if is_met else "a target is missed")


if __name__ == "__main__":
    main()
