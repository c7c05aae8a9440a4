"""How long saving one decision takes in a review of 5,000 findings, and how long the page takes to answer a key.

Chromium presses the keys, against `flawlens review` in a process of its own. The findings are made up, on drawn photos.
Run it from the project's folder: `python -m benchmarks.review_saving`.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright

from flawlens.core.folder_lock import LOCK
from tests.reviews import inspect_many, review_process

# For each key that decides: the time until the page has answered it, and until the sign says that it is saved.
TIMERS = """() => {
    window.times = [];
    const sign = document.getElementById("saving"), isSaved = () => sign.dataset.state === "saved";
    let started, answered;
    addEventListener("keydown", () => (started = performance.now()), { capture: true });
    addEventListener("keydown", () => (answered = isSaved() ? null : performance.now() - started));
    window.untilSaved = () => new Promise((done) => (window.waiting = done, isSaved() && done()));
    new MutationObserver(() => {
        if (!isSaved()) return;
        if (answered) times.push([answered, performance.now() - started]);
        answered = null;
        window.waiting?.();
    }).observe(sign, { attributes: true });
}"""


def decide(page: Page, number: int, each: int) -> None:
    """Confirm or reject the finding `number`, wait until that is saved, and after a photo's last go to the next."""
    page.keyboard.press("cx"[number % 2])
    page.evaluate("untilSaved()")
    if number % each == each - 1:
        page.keyboard.press("n")
    page.wait_for_timeout(100)


def report(title: str, page: Page) -> None:
    """Print the times that the page has gathered since the last call."""
    times = np.array(page.evaluate("times.splice(0)"))
    print(f"{title}, {len(times)} decisions:")
    for name, column in zip(("answered", "saved"), times.T, strict=True):
        median, high, most = np.percentile(column, [50, 95, 100])
        print(f"  {name} after ms: median {median:.0f}, 95th percentile {high:.0f}, at most {most:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=500)
    parser.add_argument("--each", type=int, default=10, help="findings in each photo, at most 16")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        print(len(inspect_many(Path(scratch), arguments.photos, arguments.each).findings), "findings")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        with review_process(out := Path(scratch, "out")) as (_, url):
            page = browser.new_page()
            page.goto(url, timeout=120_000)
            page.click("#input-0 button")
            page.evaluate(TIMERS)
            for number in range(200):
                decide(page, number, arguments.each)
            report("One after the other", page)

            while not (out / LOCK).exists():  # after a pause, the server takes the lock to write the files
                time.sleep(0.01)
            while (out / LOCK).exists():
                decide(page, number := number + 1, arguments.each)
            report("While the report is being written", page)


if __name__ == "__main__":
    main()
