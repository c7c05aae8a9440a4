"""How many val pictures of each data set each bundled model refuses: as they are, and made grey and 200 px."""

import argparse
from functools import partial
from pathlib import Path

import cv2

import flawlens
from flawlens.core.cpu_threads import cores, map_in_order
from flawlens.datasets.formats import read_dataset
from flawlens.media.decoding import read_image
from flawlens.media.image_ops import as_rgb
from flawlens.runtime.model import Model


def refused(assess: Model, path: Path) -> list[bool]:
    pixels = read_image(path)
    small = cv2.resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), (200, 200), interpolation=cv2.INTER_AREA)
    return [assess(each).status == "not_assessable" for each in (pixels, as_rgb(small))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds steel, blades, screws and photos")
    data = parser.parse_args().data
    sets = {
        name: [each.path for each in read_dataset(data / name).splits["val"]] for name in ("steel", "blades", "screws")
    }
    for model in "steel", "blade", "screw":
        judge = partial(refused, flawlens.load(model, streams=cores()))
        for name, paths in (sets | {"photos": sorted((data / "photos").iterdir())}).items():
            whole, small = map(sum, zip(*map_in_order(judge, paths, cores()), strict=True))
            print(f"{model} on {name}: {whole} of {len(paths)}; grey and small, {small}", flush=True)


if __name__ == "__main__":
    main()
