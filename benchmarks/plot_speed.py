"""Draw docs/speed.png, accuracy against speed, from the timings in results/speed.json."""

import json
import statistics

from matplotlib.figure import Figure
from peer_environment import HERE
from speed import PEER_ON_BLADES, PEER_ON_STEEL

import flawlens

PANELS = (
    ("blades, 640 px", "640 px, ms a photo", PEER_ON_BLADES),
    ("steel, 224 px", "224 px, ms a photo", PEER_ON_STEEL),
)


def main() -> None:
    rows = json.loads((HERE / "results" / "speed.json").read_text())["rows"]
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    for axes, (title, row, quoted) in zip(figure.subplots(1, 2, sharey=True), PANELS, strict=True):
        rates = {name: 1000 / statistics.median(times) for name, times in rows[row].items()}
        peers = [rates.pop(name) for name in list(rates) if name.startswith("peer")]
        points = [(name, rate, 100 * flawlens.load(name).card.scores.map50, "#0072b2") for name, rate in rates.items()]
        for name, rate, map50, colour in [*points, ("Ultralytics", max(peers), quoted, "#d55e00")]:
            axes.plot(rate, map50, "o", color=colour)
            below = name.endswith("tiny")
            axes.annotate(name, (rate, map50), (0, -14 if below else 7), textcoords="offset points", ha="center")
        axes.set(title=title, xlabel="photos a second, from files to results", ylim=(45, 85))
        axes.set_xlim(0, 1.2 * max(rates.values()))
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("mAP50 on val")
    figure.savefig(HERE.parent / "docs" / "speed.png", dpi=110)


if __name__ == "__main__":
    main()
