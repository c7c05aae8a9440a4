"""A first report, with nothing to download: drawn plates, inspected by the bundled `steel` model."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from flawlens.core.array_types import Pixels
from flawlens.core.errors import UnreadablePictureError
from flawlens.core.files import PathLike, make_folder, write_bytes
from flawlens.core.folder_lock import writing_in
from flawlens.core.output_folders import FINDINGS
from flawlens.core.overwrite_guard import foreign_file
from flawlens.core.schemas.findings import Inspection
from flawlens.datasets.synthetic import draw_plate
from flawlens.media.decoding import read_image
from flawlens.media.image_ops import encode_jpeg
from flawlens.reporting.inspection_files import refuse_foreign_results
from flawlens.workflows.inspect import inspect
from flawlens.workflows.load import BUNDLED

_PLATES = {  # the defects, a seed, and the plate's columns and rows
    "drawn-1.jpg": (["scratches"], 0, 1, 1),
    "drawn-2.jpg": (["patches"], 0, 1, 1),
    "drawn-3.jpg": (["inclusion"], 2, 1, 1),
    "drawn-4-good.jpg": ([], 3, 1, 1),
    "drawn-5-large.jpg": (["scratches", "inclusion", "patches"], 4, 4, 2),
}
_JPEG_ERROR = 16  # grey levels that are allowed; saving changes a plate by up to 4
_RULES = b"""# Made up for the demo, as is its scale of 0.5 mm to a pixel.
rules:
  - {severity: 1, action: Accept}
  - {class: inclusion, min_mm: 20, severity: 3, action: Downgrade the plate}
  - {class: scratches, min_mm: 50, severity: 4, action: Grind and inspect again}
"""


def demo(out: PathLike = "flawlens-demo", *, progress: bool = False) -> Inspection:
    """Draw five steel plates in `out`/plates, inspect them with `steel`, and write the results in `out`.

    `progress` shows progress on standard error. Returns the `Inspection`, as `flawlens.inspect` does.
    """
    plates = Path(out, "plates")
    photos = {plates / name: draw_plate(*plate).pixels for name, plate in _PLATES.items()}
    rules = plates / "rules.yaml"
    with writing_in(out, [FINDINGS]) as folder:
        refuse_foreign_results(folder, report=True)
        if rules.exists() and rules.read_bytes() != _RULES:
            raise foreign_file(rules)
        for path, pixels in photos.items():
            if path.exists() and not _is_plate(path, pixels):
                raise foreign_file(path)
        write_bytes(make_folder(plates) / rules.name, _RULES)
        for path, pixels in photos.items():
            write_bytes(path, encode_jpeg(pixels, quality=95))
    asset = "Demo on drawn steel plates, not photos"
    return inspect(photos, BUNDLED / "steel", out, mm_per_px=0.5, rules=rules, asset=asset, progress=progress)


def _is_plate(path: Path, pixels: Pixels) -> bool:
    """Whether the file is this plate. Its bytes would differ with the version of the JPEG library."""
    with suppress(UnreadablePictureError):
        stored = read_image(path)
        return stored.shape == pixels.shape and np.abs(stored.astype(int) - pixels).max() <= _JPEG_ERROR
    return False
