"""Flawlens, as a user runs it. `inspect` also judges every picture and writes its files; the peer does neither."""

from functools import cache
from pathlib import Path

from worker import serve

import flawlens

OUT = "flawlens-out"
_loaded = cache(flawlens.load)


def folder(model: str, source: str) -> int:
    return len(flawlens.inspect(source, model, OUT, report=False).inputs)


def single(model: str, source: str) -> int:
    return len([_loaded(model)(path).xyxy for path in sorted(Path(source).iterdir())])


def tiles(model: str, source: str) -> int:
    return len(flawlens.inspect(source, model, OUT, tile=640, report=False).inputs)


def video(model: str, source: str) -> int | None:
    return flawlens.inspect(source, model, OUT, tile="off", report=False).inputs[0].frames


def moving_camera(model: str, source: str) -> int | None:
    return video(model, source)


if __name__ == "__main__":
    serve(folder, single, tiles, video, moving_camera)
