"""The style that all plots share, and the curves of a training run."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from flawlens.core.overwrite_guard import replacing_own, warning_if_kept

Curves = Mapping[str, Sequence[tuple[float, float]]]  # points by the name of their line

_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]  # Okabe and Ito's
_STYLE_LOCK = threading.RLock()  # Matplotlib's settings are global: plots that overlap would leave ours in place
_STYLE = {
    "axes.prop_cycle": cycler(linestyle=["-", "--", ":"]) * cycler(color=_COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # class names are text, dollar signs included
}


def plot_training(terms: Curves, totals: Curves, scores: Curves, path: Path) -> None:
    """Plot the loss's `terms` and `totals`, and the `scores` from 0 to 1, against the epoch, as a PNG at `path`."""
    panels = {"Terms of the training loss": terms, "Total loss": totals, "Validation of the averaged weights": scores}
    with figure_in(path, 13, 4) as figure:
        for axes, (title, curves) in zip(figure.subplots(1, 3, sharex=True), panels.items(), strict=True):
            for name, points in curves.items():
                axes.plot(*zip(*points, strict=True), marker=".", label=name)
            axes.set(title=title, xlabel="epoch", ylim=(0, 1 if curves is scores else None))
            axes.grid(alpha=0.3)
            if curves:
                axes.legend()


@contextmanager
def figure_in(path: Path, width: float, height: float) -> Iterator[Figure]:
    """A figure of `width` x `height` inches, in Flawlens's style. It is saved at `path` when the block ends."""
    with _STYLE_LOCK, matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure((width, height), dpi=110, layout="constrained")  # overwrite_guard.py knows a plot by its dpi
        yield figure
        with warning_if_kept(), replacing_own(path) as draft:
            figure.savefig(draft, dpi="figure")
