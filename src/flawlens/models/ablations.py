"""The rows of a study: an architecture with some options, and those that its paper compares it with."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from flawlens.core.model_card import OptionValue, as_typed, pairs_of
from flawlens.models.architectures import default_options, parse_options


def _each_part(architecture: str, *parts: str) -> list[str]:
    """Each part alone, and each left out."""
    kept = [*([part] for part in parts), *([each for each in parts if each != part] for part in parts)]
    return [f"{architecture}:" + ",".join(f"{part}=off" for part in parts if part not in each) for each in kept]


# The baseline or the rival first, then the paper's table of parts.
ABLATIONS = {
    "dfeld-yolo": ["yolo11n", *_each_part("dfeld-yolo", "dfeldown", "ghostsec3", "c2cs")],
    "fdc-yolo": ["yolo11n", *_each_part("fdc-yolo", "hfm", "dsas", "cdh")],
    "gsdd-net": ["yolo11n", *_each_part("gsdd-net", "adown", "csp-edlan", "c2tssa", "lqe")],
    "pps-msdeim": ["deim-n", *_each_part("pps-msdeim", "mdsc", "ppsformer", "mfadpn")],
    "ed-net": [
        "mobilenet-v2",
        "shufflenet-v2",
        *(f"ed-net:depth={depth}" for depth in (2, 4, 5, 6, 7)),
        *(f"ed-net:block={block}" for block in ("ac", "eac-nonlinear")),
        *(f"ed-net:{option}" for option in ("attention=se", "attention=cam", "activation=relu")),
    ],
}


class Variant(NamedTuple):
    """An architecture with its options. Two spellings of one network are equal."""

    architecture: str
    options: tuple[str, ...]  # as KEY=VALUE, without those at their default

    @classmethod
    def of(cls, architecture: str, options: Mapping[str, OptionValue]) -> Self:
        """The `architecture` with these `options`, which are checked."""
        given, defaults = parse_options(architecture, options), default_options(architecture)
        changed = {key: given[key] for key, default in defaults.items() if given.get(key, default) != default}
        return cls(architecture, tuple(as_typed(changed)))

    @classmethod
    def named(cls, text: str) -> Self:
        """From the `text` NAME, or NAME:KEY=VALUE,KEY=VALUE."""
        architecture, _, options = text.partition(":")
        return cls.of(architecture.strip(), pairs_of(filter(str.strip, options.split(","))))

    @property
    def name(self) -> str:
        """The text that `named` reads."""
        return f"{self.architecture}:{','.join(self.options)}".rstrip(":")

    def ablations(self) -> list[Self]:
        """The variants that this architecture's paper compares it with."""
        return [self.named(text) for text in ABLATIONS.get(self.architecture, [])]


def baselines(rows: Sequence[Variant]) -> dict[Variant, Variant]:
    """What each of the `rows` is compared with: its paper's baseline if that is a row, or else the first row.

    No row is compared with itself, and no two rows with each other in both directions.
    """
    chosen = {row: next((each for each in row.ablations()[:1] if each in rows), rows[0]) for row in rows}
    return {row: baseline for row, baseline in chosen.items() if baseline != rows[0] or row != chosen[baseline]}
