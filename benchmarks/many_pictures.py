"""How `data check` and `inspect` grow with the number of pictures. They are a folder of pictures, used again."""

import argparse
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from measured import measure


def run(*arguments: object) -> str:
    _, seconds, peak = measure([sys.executable, "-m", "flawlens", *map(str, arguments)])
    return f"{seconds:.1f} s, peak {peak:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of steel pictures")
    parser.add_argument("--check", type=int, nargs="*", default=[1620, 16200])
    parser.add_argument("--inspect", type=int, nargs="*", default=[50_000])
    arguments = parser.parse_args()
    paths, rng = sorted(arguments.photos.glob("*.jpg")), np.random.default_rng(0)
    for count in arguments.check:
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "classes.txt").write_text("defect")
            for index in range(count):
                pixels = np.roll(cv2.imread(str(paths[index % len(paths)])), rng.integers(0, 200, 2), (0, 1))
                (folder := Path(scratch, "train" if index % 6 else "val")).mkdir(exist_ok=True)
                cv2.imwrite(str(folder / f"{index}.jpg"), pixels)
                (folder / f"{index}.txt").write_text("0 0.5 0.5 0.2 0.2")
            print(f"data check, {count} pictures:", run("data", "check", scratch, "--json"), flush=True)
    for count in arguments.inspect:
        with tempfile.TemporaryDirectory() as photos, tempfile.TemporaryDirectory() as out:
            for index in range(count):
                Path(photos, f"{index}.jpg").symlink_to(paths[index % len(paths)].resolve())
            print(f"inspect, {count} pictures:", run("inspect", photos, "--model", "steel", "--out", out), flush=True)


if __name__ == "__main__":
    main()
