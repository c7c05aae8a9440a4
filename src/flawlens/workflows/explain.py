"""Grad-CAM heat maps, which show where in a photo each model looked."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from flawlens.core.array_types import Floats, Pixels
from flawlens.core.errors import FlawlensError, UnreadablePictureError
from flawlens.core.files import PathLike, make_folder, path_in, printable
from flawlens.core.folder_lock import writing_in
from flawlens.media.decoding import read_image
from flawlens.media.find_inputs import find_inputs, is_picture
from flawlens.media.image_ops import rescale
from flawlens.reporting.progress import Progress
from flawlens.runtime.model import Model
from flawlens.runtime.nms import apply_thresholds
from flawlens.runtime.tiling import TileResult, crop_tile
from flawlens.workflows.load import find_weights, load, model_name
from flawlens.workflows.optional_dependencies import require_extra

if TYPE_CHECKING:
    from flawlens.models.network import Network
    from flawlens.reporting.heat_maps import Panel

SHOWN_SIDE = 900  # pixels


def explain(
    source: PathLike | Iterable[PathLike],
    model: PathLike | Sequence[PathLike],
    out: PathLike = "flawlens-explained",
    *,
    class_name: str | None = None,
    progress: bool = False,
) -> list[Path]:
    """Write a PNG for each photo with each model's Grad-CAM heat map, as `flawlens explain` does. Returns the files.

    Args:
        source: photos, or folders of them.
        model: one or more bundled models or run folders.
        out: the folder for the PNG files.
        class_name: explain only this class.
        progress: show a progress bar.
    """
    require_extra("train")
    from flawlens.reporting.heat_maps import plot_heat_maps
    from flawlens.training.checkpoints import load_weights

    sources = [source] if isinstance(source, str | os.PathLike) else source
    root, paths, _ = find_inputs([Path(each) for each in sources])
    if not (photos := list(filter(is_picture, paths))):
        raise FlawlensError("explain takes photos, and there are none among these.")
    models = [
        (model_name(each), load(each), load_weights(find_weights(each))[1].eval())
        for each in ([model] if isinstance(model, str | os.PathLike) else model)
    ]
    for name, loaded, _ in models:
        if class_name is not None and class_name not in loaded.card.classes:
            raise FlawlensError(f"{name} has no class {class_name!r}. It has: {', '.join(loaded.card.classes)}.")
    names = {path: path_in(root, path) for path in photos}
    maps, written, unreadable = {path: _map_file(name) for path, name in names.items()}, [], []
    with writing_in(out, maps.values()) as folder:
        for path in Progress(progress).track("Explaining", photos, len(photos)):
            try:
                pixels = read_image(path)
            except UnreadablePictureError as error:
                unreadable.append(str(error))
                continue
            shown = rescale(pixels, min(1, SHOWN_SIDE / max(pixels.shape)))
            panels = [panel for each in models for panel in _panels(*each, pixels, shown, class_name)]
            written.append(make_folder(folder / maps[path].parent) / maps[path].name)
            plot_heat_maps(printable(names[path]), shown, panels, written[-1])
    if unreadable:
        raise FlawlensError(" ".join([f"{len(written)} of {len(photos)} photos were explained.", *unreadable[:5]]))
    return written


def _map_file(name: Path) -> Path:
    """Inside the output folder. Photos on several Windows drives get a folder for each drive."""
    drive = name.drive.strip("\\?").replace(":", "")
    return Path(drive, f"{name.relative_to(name.anchor)}.heat.png")


def _panels(
    name: str, model: Model, network: "Network", pixels: Pixels, shown: Pixels, class_name: str | None
) -> list["Panel"]:
    """The tiles are those of the scales at which `inspect` finds something, or else of the one that it trusts."""
    from flawlens.reporting.heat_maps import Panel
    from flawlens.training.grad_cam import grad_cam, high_frequencies

    card = model.card
    wanted = np.array([class_name in (None, each) for each in card.classes])
    thresholds = np.where(wanted, model.thresholds(), 2)  # no confidence reaches 2
    prediction = model.predict([pixels], min_confidence=0.01)[0].at(thresholds)
    coverage = prediction.coverage
    assert coverage is not None
    tiles = coverage.valid or coverage.levels[0]
    active = [tile for tile in tiles if len(tile.found.above(thresholds))]
    any_wanted = np.where(wanted, 0.0, 2.0)
    best_tile = max(tiles, key=lambda tile: tile.found.above(any_wanted).confidence.max(initial=0))
    zoom = shown.shape[1] / pixels.shape[1]
    heat, detail = np.zeros(shown.shape[:2], np.float32), None

    def paste(layer: Floats, onto: Floats, window: Floats) -> None:
        left, top, right, bottom = (window * zoom).round().astype(int).tolist()
        if (part := onto[top:bottom, left:right]).size:
            np.maximum(part, cv2.resize(layer, part.shape[::-1], interpolation=cv2.INTER_AREA), out=part)

    def input_of(tile: TileResult) -> tuple[Pixels, tuple[slice, slice]]:
        """The network's input, and the part of it that is not padding."""
        crop = crop_tile(pixels, tile.window.round().astype(int).tolist(), tile.scale, card.input_size)
        return model.task.pad(crop), np.s_[: crop.shape[0], : crop.shape[1]]

    for tile in active or [best_tile]:
        padded, own = input_of(tile)
        paste(grad_cam(network, padded, thresholds)[own], heat, tile.window)
    for tile in coverage.levels[0]:
        padded, own = input_of(tile)
        if (high := high_frequencies(network, padded)) is not None:
            detail = np.zeros_like(heat) if detail is None else detail
            paste(high[own], detail, tile.window)

    found = apply_thresholds(prediction.found, thresholds)
    remark = "" if coverage.valid else "; not assessable"
    title = f"{name}: {len(found)} found{remark}" if len(found) else f"{name}: none found, so its best guess{remark}"
    panels = [Panel(title, heat, found.xyxy * zoom)]
    return panels if detail is None else [*panels, Panel(f"{name}: high frequencies", detail)]
