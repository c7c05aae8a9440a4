"""Speed and peak memory of `flawlens inspect` on video: a camera that pans to and fro over a row of photos."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from measured import measure


def film(photos: list[Path], size: tuple[int, int], frames: int, rate: int, path: Path) -> None:
    """The photos are scaled to the frame's height. The camera takes two seconds to cross one."""
    width, height = size
    strip = np.hstack([cv2.resize(cv2.imread(str(photo)), (height, height)) for photo in photos])
    travel = strip.shape[1] - width
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), rate, size)
    for index in range(frames):
        left = travel - abs(travel - index * height // (2 * rate) % (2 * travel))
        writer.write(strip[:, left : left + width].copy())
    writer.release()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `flawlens inspect`.")
    parser.add_argument("photos", type=Path, help="a folder of JPEG files, of which 12 are used")
    parser.add_argument("--size", type=int, nargs=2, default=(1920, 1080))
    parser.add_argument("--rate", type=int, default=30)
    parser.add_argument("--seconds", type=int, nargs="+", default=[20])
    arguments, options = parser.parse_known_args()
    photos = sorted(arguments.photos.glob("*.jpg"))
    for seconds in arguments.seconds:
        with tempfile.TemporaryDirectory() as scratch:
            video, frames = Path(scratch, "video.mp4"), seconds * arguments.rate
            film(photos[:: len(photos) // 12][:12], tuple(arguments.size), frames, arguments.rate, video)
            command = [sys.executable, "-m", "flawlens", "inspect", video, "--out", scratch, *options]
            _, taken, peak = measure(command, stderr=None)
            results = json.loads(Path(scratch, "findings.json").read_text())
        found, status = len(results["findings"]), results["inputs"][0]["status"]
        print(f"{seconds} s: {frames / taken:.1f} frames/s, peak {peak:.0f} MB, {found} findings, {status}")


if __name__ == "__main__":
    main()
