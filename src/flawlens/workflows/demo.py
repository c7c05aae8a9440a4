"""A first report, with nothing to download: drawn plates, inspected by the bundled `steel` model."""

from flawlens.core.files import PathLike, make_folder, write_bytes
from flawlens.core.findings import Inspection
from flawlens.datasets.drawn import draw_plate
from flawlens.media.images import encode_jpeg
from flawlens.workflows.inspect import inspect
from flawlens.workflows.load import BUNDLED

_PLATES = {  # the defects, a seed, and the plate's columns and rows
    "drawn-1.jpg": (["scratches"], 0, 1, 1),
    "drawn-2.jpg": (["patches"], 0, 1, 1),
    "drawn-3.jpg": (["inclusion"], 2, 1, 1),
    "drawn-4-sound.jpg": ([], 3, 1, 1),
    "drawn-5-large.jpg": (["scratches", "inclusion", "patches"], 4, 4, 2),
}
_RULES = b"""# Made up for the demo, as is its scale of 0.5 mm to a pixel.
rules:
  - {severity: 1, action: Accept}
  - {class: inclusion, min_mm: 20, severity: 3, action: Downgrade the plate}
  - {class: scratches, min_mm: 50, severity: 4, action: Grind and inspect again}
"""


def demo(out: PathLike = "flawlens-demo", *, progress: bool = False) -> Inspection:
    plates = make_folder(make_folder(out) / "plates")
    for name, plate in _PLATES.items():
        write_bytes(plates / name, encode_jpeg(draw_plate(*plate).pixels, quality=95))
    write_bytes(rules := plates / "rules.yaml", _RULES)
    asset, photos = "Demo on drawn steel plates, not photos", [plates / name for name in _PLATES]
    return inspect(photos, BUNDLED / "steel", out, mm_per_px=0.5, rules=rules, asset=asset, progress=progress)
