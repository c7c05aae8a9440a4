"""What the tests of a review share: photos on which a stand-in model finds just what a test lists, and the server."""

import subprocess
import sys
from contextlib import contextmanager
from unittest import mock

import numpy as np

import flawlens
from flawlens.core.errors import FlawlensError
from flawlens.inspection.review.apply import read_reviewed
from flawlens.runtime.engines.interface import Outputs
from flawlens.runtime.model import Model
from flawlens.workflows.review import ReviewSession
from tests.support import make_card, save

CLASSES = ["Dirt", "Oil", "Pin Hole"]
SIDE = 128  # of a photo, in pixels


def cell(number):
    """The box of one of 16 places in a photo. No two touch."""
    left, top = 8 + 32 * (number % 4), 8 + 32 * (number // 4)
    return left, top, left + 16, top + 16


def write_photos(folder, count):
    """000.png and so on. The first pixel of each holds its number."""
    for number in range(count):
        pixels = np.random.default_rng(number).integers(90, 160, (SIDE, SIDE, 3), np.uint8)
        pixels[0, 0, :2] = divmod(number, 256)
        save(folder / f"{number:03}.png", pixels)
    return folder


class ListedEngine:
    """`candidates[n]` has a (box, class, confidence) for all that it finds in photo n."""

    def __init__(self, candidates):
        self.card, self.candidates = make_card(classes=CLASSES), candidates

    def __call__(self, pixels):
        found = self.candidates[256 * int(pixels[0, 0, 0, 0]) + int(pixels[0, 0, 0, 1])]
        boxes, scores = np.zeros((1, len(found), 4), np.float32), np.zeros((1, len(found), 3), np.float32)
        for row, (box, name, confidence) in enumerate(found):
            boxes[0, row], scores[0, row, CLASSES.index(name)] = box, confidence
        return Outputs(boxes, scores, np.zeros((1, 1), np.float32))


def inspect_listed(photos, candidates, out, **options):
    """`flawlens.inspect`, with a `ListedEngine`."""
    with mock.patch("flawlens.workflows.inspect.load", lambda *_, **__: Model(ListedEngine(candidates))):
        return flawlens.inspect(photos, "listed", out, **options)


def inspect_many(folder, photos=500, each=10):
    """Results in `folder`/out with `each` findings in each photo, numbered in the order of the photos."""
    places = [range(each * photo, each * (photo + 1)) for photo in range(photos)]
    candidates = [[(cell(n % each), CLASSES[n % 3], 0.99 - n * 1e-4) for n in own] for own in places]
    return inspect_listed(write_photos(folder / "photos", photos), candidates, folder / "out", threshold=0.1)


def decide(results, inspection_id, action):
    """Save one action and write all files, as the server would. Returns the result, or raises if it is refused."""
    session = ReviewSession(results)
    refusals = session.save(inspection_id, [action])
    session.write_files()
    if refusals:
        raise FlawlensError(refusals[action.id])
    return session.results.whole()


def saved(results):
    """The findings with all decisions in the log, by their ids."""
    return {finding.id: finding for finding in read_reviewed(results).findings}


@contextmanager
def review_process(results):
    """The process of `flawlens review`, and its address. Then it is killed."""
    command = [sys.executable, "-m", "flawlens", "review", results]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().split()[-1]
        finally:
            process.kill()
