"""Feeds each of Flawlens's parsers damaged files. Anything but a clear refusal is a fault.

The tests run a few hundred of each. For longer: `python -m tests.fuzzing TARGET SECONDS`, in seconds of CPU time.
"""

import json
import random
import re
import sys
import tempfile
import time
import traceback
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

from flawlens.core.errors import FlawlensError
from flawlens.core.model_card import Card
from flawlens.datasets.formats import read_dataset_leniently
from flawlens.datasets.stats import compute_stats
from flawlens.inspection.rules import read_rules
from flawlens.media.decoding import pages_of, read_image
from flawlens.media.metadata import read_metadata
from flawlens.runtime.model_file import network_digest, read_model, with_card
from flawlens.runtime.roi import Region
from tests.media.test_metadata import drone_photo
from tests.support import ROOT, WRITERS, drawn_plates, make_card, write

AWKWARD = [
    *b"0 -1 1e999 -1e308 1e-320 nan inf 0,5 1_0 99999999999999999999999 null true".split(),
    *b"[] {} [[]] [1] [[1,2]] {}:{} '' <a/> &a; *a &a !!x - : ? \\ / .. %".split(),
    *b'"" "." ".." "/" "\\u0000" "\\ud800" "a#2" \xff \x00 \xef\xbb\xbf \xc2\xb2'.split(),
    *(b"\n", b" ", b"x" * 300, b"9" * 5000, b"[" * 3000, b"<a>" * 3000),
]
MORE_SHAPES = {  # in place of a part of the sample, so that every branch has a file to start from
    "cvat": (
        "<box ",
        '<ellipse label="a" cx="9" cy="9" rx="3" ry="2" rotation="30"/><polygon label="a" points="1,2;3,4"/><box ',
    ),
    "voc": ("<bndbox>", "<robndbox><cx>9</cx><cy>9</cy><w>4</w><h>2</h><angle>1</angle></robndbox><bndbox>"),
    "coco": ('"bbox"', '"attributes": {"rotation": 9}, "segmentation": [[1, 2, 3, 4, 5, 6]], "bbox"'),
    "labelme": ('"points"', '"shape_type": "circle", "points"'),
    "label studio": ('"rotation": 0', '"rotation": 9, "radiusX": 3, "radiusY": 2, "points": [[1, 2], [3, 4]]'),
    "yolo": ("names", "path: D:/x\ntest: [val/images]\nnames"),
}


def labels(name, folder):
    files = [path for path in sorted(WRITERS[name](folder, drawn_plates(2, 1)).rglob("*.*")) if path.suffix != ".png"]
    for path in files[::2]:
        write(path, path.read_text().replace(*MORE_SHAPES[name], 1))
    return files, lambda: compute_stats(read_dataset_leniently(folder))


def rules(folder):
    path = write(folder / "rules.yaml", (ROOT / "examples" / "rules" / "gears.yaml").read_text())
    region = write(folder / "region.txt", "10%, 0, 90.5%, 100%")

    def parse():
        Region.parse(region.read_text(errors="replace")).within(100, 100)
        read_rules(path, ["pitting", "scuffing", "broken tooth"])

    return [path, path, path, region], parse


def pictures(folder):
    from PIL import Image

    with Image.open(drone_photo(folder / "a.jpg")) as photo:
        small, tags = photo.resize((16, 16)), {"exif": photo.getexif(), "xmp": photo.info["xmp"]}
    for suffix in "jpg", "png", "webp", "bmp", "ppm":
        small.save(folder / f"a.{suffix}", **tags)
    small.save(folder / "bare.jpg")
    small.save(folder / "packed.tif", compression="tiff_lzw")
    small.convert("I;16").save(folder / "a.tif", save_all=True, append_images=[small])
    files = sorted(folder.iterdir())

    def parse():
        path = max(files, key=lambda each: each.stat().st_size != sizes[each] or each.read_bytes() != contents[each])
        read_metadata(path)
        for page in pages_of(path)[:3]:
            read_image(path, page)

    contents = {path: path.read_bytes() for path in files}
    sizes = {path: len(content) for path, content in contents.items()}
    return [*files, folder / "a.jpg", folder / "bare.jpg"], parse


def models(folder):
    (path := folder / "model.onnx").write_bytes(with_card(b"\x08\x08\x12\x01x\x3a\x03abc", make_card()))
    card = write(folder / "card.json", json.dumps(json.loads(make_card().to_json())))

    def parse():
        if network_digest(content := path.read_bytes()):
            assert network_digest(with_card(content, make_card())) == network_digest(content)
        Card.from_json(card.read_text(errors="replace"), card)
        read_model(path)

    return [path, card], parse


TARGETS = {name: partial(labels, name) for name in WRITERS} | {"rules": rules, "pictures": pictures, "models": models}


def damage(content, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        words = [each.span() for each in re.finditer(rb'"[^"]*"|[-\w.]+|\[[^][]*\]|[^\w\s]', content)] or [(0, 0)]
        (start, end), other, place = rng.choice(words), slice(*rng.choice(words)), rng.randrange(len(content) + 1)
        content = rng.choice(
            [
                *(content[:start] + new + content[end:] for new in (*rng.sample(AWKWARD, 4), content[other], b"")),
                content[:place] + rng.randbytes(1) + content[place + 1 :],
                content[:place] + rng.choice([b"\0", b"\1", b"\xff"]) + content[place + 1 :],
                content[:start] + content[other.start : other.start + 80] + content[start:],
                content[:place],
            ]
        )
    return content


def fuzz(target, folder, goes_on, seed=0):
    """The number of files tried, and the faults: a traceback and a file for each place that raised one."""
    files, parse = TARGETS[target](folder)
    rng, count, faults = random.Random(seed), 0, {}
    while goes_on(count := count + 1):
        path = rng.choice(files)
        original = path.read_bytes()
        path.write_bytes(damaged := damage(original, rng))
        try:
            with suppress(FlawlensError), warnings.catch_warnings(action="error", category=RuntimeWarning):
                parse()
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1][:2]
            faults.setdefault(place, f"{''.join(traceback.format_exception(error, limit=-4))}{damaged[:600]!r}")
        path.write_bytes(original)
    return count - 1, list(faults.values())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        end = time.process_time() + float(sys.argv[2])
        count, faults = fuzz(sys.argv[1], Path(scratch), lambda _: time.process_time() < end, seed=time.time_ns())
    print(f"{sys.argv[1]}: {count} files in {sys.argv[2]} s, {len(faults)} faults", *faults, sep="\n")
    sys.exit(bool(faults))
