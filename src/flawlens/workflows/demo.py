"""A first report, with nothing to download: drawn plates, inspected by the bundled `steel` model."""

from flawlens.core.files import PathLike, make_folder, write_bytes
from flawlens.core.findings import Inspection
from flawlens.datasets.drawn import draw_plate
from flawlens.media.images import encode_jpeg
from flawlens.workflows.inspect import inspect
from flawlens.workflows.load import BUNDLED

_PLATES = {  # the defects, and the plate's columns and rows
    "drawn-1.jpg": (["scratches"], 1, 1),
    "drawn-2.jpg": (["patches"], 1, 1),
    "drawn-3.jpg": (["inclusion"], 1, 1),
    "drawn-4-sound.jpg": ([], 1, 1),
    "drawn-5-large.jpg": (["scratches", "inclusion", "patches"], 4, 2),
}


def demo(out: PathLike = "flawlens-demo", *, progress: bool = False) -> Inspection:
    plates = make_folder(make_folder(out) / "plates")
    for seed, (name, (defects, columns, rows)) in enumerate(_PLATES.items()):
        write_bytes(plates / name, encode_jpeg(draw_plate(defects, seed, columns, rows).pixels, quality=95))
    asset = "Demo on drawn steel plates, not photos"
    return inspect([plates / name for name in _PLATES], BUNDLED / "steel", out, asset=asset, progress=progress)
