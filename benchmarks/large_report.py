"""How long Chromium takes to open a report of 5,000 findings, and how smoothly it scrolls."""

import argparse
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import flawlens

FRAMES = """async () => {
    const frame = () => new Promise(requestAnimationFrame), times = [];
    for (let step = 0; step < 300; step++) { scrollBy(0, 60); times.push(await frame()); }
    return times.slice(1).map((time, i) => time - times[i]);
}"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="pictures for the steel model")
    parser.add_argument("--threshold", type=float, default=0.07)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        findings = len(flawlens.inspect(arguments.photos, "steel", scratch, threshold=arguments.threshold).findings)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        opening = []
        for _ in range(3):
            page, started = browser.new_page(), time.perf_counter()
            page.goto(Path(scratch, "report.html").as_uri())
            page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
            opening.append(time.perf_counter() - started)
        frames = sorted(page.evaluate(FRAMES))
        started = time.perf_counter()
        page.select_option("[name=class]", "scratches")
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        filtering = time.perf_counter() - started
    print(f"{findings} findings: open {statistics.median(opening):.2f} s, filter {filtering:.2f} s")
    print(f"Scrolling, ms a frame: median {statistics.median(frames):.0f}, 95th percentile {frames[284]:.0f}")


if __name__ == "__main__":
    main()
