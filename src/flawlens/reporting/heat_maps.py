"""A photo beside its heat maps."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.patches import Rectangle

from flawlens.core.array_types import Floats, Pixels
from flawlens.core.boxes import xywh
from flawlens.reporting.plots import figure_in

COLUMNS, INCHES = 3, 4.5


class Panel(NamedTuple):
    """One picture beside the photo."""

    title: str
    layer: Floats  # [H, W]
    boxes: Floats | None = None  # with them it is heat, laid over the photo; without, it is shown alone in grey


def plot_heat_maps(title: str, photo: Pixels, panels: Sequence[Panel], path: Path) -> None:
    """Plot the `photo` under its `title`, then the `panels`, as a PNG at `path`."""
    columns, rows = min(COLUMNS, 1 + len(panels)), math.ceil((1 + len(panels)) / COLUMNS)
    aspect = min(max(len(photo) / photo.shape[1], 0.3), 1.5)
    height = INCHES * aspect + 0.4
    with figure_in(path, INCHES * columns, height * rows) as figure:
        first, *others = figure.subplots(rows, columns, squeeze=False).flat
        for axes in (first, *others):
            axes.set_axis_off()
        first.imshow(photo)
        first.set_title(title if len(title) <= 48 else f"\N{HORIZONTAL ELLIPSIS}{title[-47:]}", fontsize=10)
        for axes, panel in zip(others, panels, strict=False):
            axes.set_title(panel.title, fontsize=10)
            if panel.boxes is None:
                axes.imshow(panel.layer, cmap="gray", vmin=0, vmax=np.percentile(panel.layer, 99.5))
                continue
            axes.imshow(photo.mean(axis=2), cmap="gray", vmin=0, vmax=255)
            axes.imshow(panel.layer, cmap="inferno", vmin=0, vmax=max(panel.layer.max(), 1e-9), alpha=0.6)
            for left, top, width, tall in xywh(panel.boxes).tolist():
                axes.add_patch(Rectangle((left - 0.5, top - 0.5), width, tall, fill=False, edgecolor="#56b4e9"))
