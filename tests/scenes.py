"""Textured surfaces with coloured defects, a perfect detector of them, and videos of a camera moving over them."""

from fractions import Fraction
from itertools import pairwise

import av
import cv2
import numpy as np

from flawlens.core.model_card import Spread
from flawlens.inspection.inspector import Inspector, Settings
from flawlens.reporting.progress import Progress
from flawlens.runtime.engines.interface import Outputs
from flawlens.runtime.model import Model
from flawlens.workflows.executors.threads import inspect_video
from tests.support import make_card

RED, GREEN = (255, 0, 0), (0, 255, 0)


class TrueBoxes:
    """Gives each red and each green shape's box, as far as it lies in the tile."""

    def __init__(self, side, **changes):
        self.card = make_card(
            classes=["red", "green"], input_size=side, picture_size=Spread(side, side, side), **changes
        )

    def __call__(self, pixels):
        boxes, scores = [], []
        for channel in 0, 1:
            mask = cv2.subtract(pixels[0, ..., channel], pixels[0, ..., 2]) > 110
            for left, top, width, height, _ in cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2][1:]:
                boxes.append([left, top, left + width, top + height])
                scores.append(0.9 * np.eye(2)[channel])
        return Outputs(np.float32(boxes).reshape(1, -1, 4), np.float32(scores).reshape(1, -1, 2), np.zeros((1, 1)))


def inspector(engine, **settings):
    return Inspector(Model(engine), Settings(**settings))


def video_outcome(engine, source, gallery=None, **settings):
    return inspect_video(inspector(engine, **settings), source, "clip", gallery, Progress(False))


def surface(width, height, rng):
    layers = [cv2.resize(rng.normal(0, 1, (height // k + 1, width // k + 1)), (width, height)) for k in (3, 9, 40)]
    return np.dstack([np.clip(120 + 12 * sum(layers), 0, 255).astype(np.uint8)] * 3)


def scatter(pixels, rng, cell=110, share=0.5, margin=0):
    """Paints defects, apart from each other, and returns their boxes."""
    boxes = []
    for left in range(margin, pixels.shape[1] - cell - margin + 1, cell):
        for top in range(margin, pixels.shape[0] - cell - margin + 1, cell):
            if rng.random() < share:
                corner = np.array([left, top]) + rng.integers(5, 30, 2)
                boxes.append([*corner, *(corner + rng.integers(8, cell - 55, 2))])
                pixels[boxes[-1][1] : boxes[-1][3], boxes[-1][0] : boxes[-1][2]] = (RED, GREEN)[rng.integers(2)]
    return boxes


def filmed(pixels, path, size):
    """A frame for each (x, y, degrees, zoom) of the camera's centre."""
    for x, y, degrees, zoom in path:
        matrix = cv2.getRotationMatrix2D((float(x), float(y)), degrees, zoom)
        matrix[:, 2] += np.array(size) / 2 - (x, y)
        yield cv2.warpAffine(pixels, matrix, size, borderValue=(120, 120, 120))


def through(stops, step):
    """A path along straight lines between stops, about `step` pixels at a time."""
    stops = np.array([(*stop, 0, 1)[:4] if len(stop) == 2 else stop for stop in stops], float)
    legs = pairwise(stops)
    return np.vstack(
        [*(np.linspace(a, b, int(np.hypot(*(b - a)[:2]) / step) + 1, endpoint=False) for a, b in legs), stops[-1:]]
    )


def write_video(path, frames, times=None, turns=0, options=None):
    """With `turns`, the frames are stored on their side, and the file says how to set them upright."""
    frames = [np.ascontiguousarray(np.rot90(frame, -turns)) for frame in frames]
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream("mpeg4", rate=25, options={"qmin": "2", "qmax": "3"})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.time_base = Fraction(1, 1000)
        if turns:
            stream.set_display_rotation(90 * turns)
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = (
                round(1000 * (index / 25 if times is None else times[index])),
                Fraction(1, 1000),
            )
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
