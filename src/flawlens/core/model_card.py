"""The model card: all that the runtime and the reader need to know about a model.onnx, stored inside it."""

import math
from collections.abc import Iterable
from typing import Annotated, Literal, Self

import msgspec

from flawlens.core.errors import FlawlensError
from flawlens.core.ood_statistics import OodStatistics
from flawlens.core.schemas.versions import decode_versioned

CARD_KEY = "flawlens"  # in the ONNX file's metadata
CARD_FORMAT = 2
STRIDE = 32  # the sides of a network's input are multiples of this
INPUT_LIMITS = (64, 2048)  # pixels
PADDING_GREY = 114  # fills what a picture leaves of the input, in training and in inspection
RELIABLE_RECALL = 0.5
BLIND_SHARE = 0.5  # a model that misses more than this share of its defective validation pictures never says clear

TaskName = Literal["boxes", "patch_class"]
OptionValue = bool | int | str
Options = dict[str, OptionValue]  # an architecture's keywords
Positive = Annotated[float, msgspec.Meta(gt=0)]

# The networks in cards, weights and checkpoints of format 1 are those that these options build.
_FORMAT_1_OPTIONS: dict[str, Options] = {
    "deim-n": {"activation": "relu", "anchors": "fixed", "nms": False},
    "pps-msdeim": {"inverted": False, "patches": "mixed", "activation": "relu", "anchors": "fixed", "nms": False},
}


def check_input_size(input_size: int | None) -> None:
    """Refuse an `input_size`, in pixels, that the networks cannot take."""
    if input_size is not None and (input_size % STRIDE or not INPUT_LIMITS[0] <= input_size <= INPUT_LIMITS[1]):
        raise FlawlensError(
            f"The input size must be a multiple of {STRIDE} from {INPUT_LIMITS[0]} to {INPUT_LIMITS[1]}, "
            f"not {input_size}."
        )


def check_scale(mm_per_px: float | None) -> None:
    """Raise FlawlensError unless `mm_per_px` is None or a number above 0."""
    if mm_per_px is not None and not 0 < mm_per_px < math.inf:
        raise FlawlensError(f"The millimetres to a pixel must be a number above 0, not {mm_per_px}.")


class Spread(msgspec.Struct, frozen=True):
    """The 5th, 50th and 95th percentiles of a length, in source pixels."""

    low: Positive
    median: Positive
    high: Positive


class ClassScore(msgspec.Struct, frozen=True):
    """One class on one split. The counts are at the threshold and IoU 0.5; AP is None without labels."""

    name: str
    threshold: float
    labelled: int
    found: int
    false_alarms: int
    precision: float | None
    recall: float | None
    ap50: float | None
    ap50_95: float | None


class Scores(msgspec.Struct, frozen=True):
    """The exported file on the validation split."""

    pictures: int
    clean_pictures: int
    map50: float
    map50_95: float
    classes: list[ClassScore]
    balanced_accuracy: float | None = None  # of a patch classifier
    defective_missed: int | None = None  # defective pictures with no finding at all; None on cards that lack the count

    @property
    def headline(self) -> tuple[str, float]:
        """The name and the value, from 0 to 1, of the one figure that describes the model."""
        return (
            ("mAP50", self.map50) if self.balanced_accuracy is None else ("Balanced accuracy", self.balanced_accuracy)
        )

    @property
    def defective_pictures(self) -> int:
        """How many of the pictures have labelled defects."""
        return self.pictures - self.clean_pictures

    @property
    def blindness(self) -> str | None:
        """Why the model never says clear, if so. Without the count of pictures, that of the defects stands for it."""
        if self.defective_missed is None:
            total = sum(each.labelled for each in self.classes)
            missed, what = total - sum(each.found for each in self.classes), "labelled defects"
        else:
            missed, total, what = self.defective_missed, self.defective_pictures, "defective pictures"
        if missed <= BLIND_SHARE * total:
            return None
        return f"In validation the model missed {missed} of {total} {what}, so it never says clear."


class _Format1(msgspec.Struct):
    """What the first format had in place of `task`."""

    classifies_patches: bool = False


class Card(msgspec.Struct, frozen=True, kw_only=True):
    """What is known of a model: its classes, thresholds, input, training data and scores. model.onnx holds it."""

    format: int = CARD_FORMAT
    architecture: str
    options: Options = {}  # those that were given
    recipe: str = "default"
    hardened: tuple[str, ...] = ()  # against these conditions
    classes: list[str]
    thresholds: dict[str, float]
    input_size: Annotated[int, msgspec.Meta(gt=0)]  # the long side of the network's input, in pixels
    fixed_input: bool = False  # True: exactly input_size square. False: any multiples of STRIDE
    needs_nms: bool = True
    task: TaskName = "boxes"  # see runtime/tasks/
    precision: Literal["fp32", "int8"] = "fp32"
    precision_reason: str = ""
    picture_size: Spread  # long sides of the training pictures
    defect_size: Spread  # square roots of the areas of the training boxes; or the patches' sides in their photos
    whole_pictures: bool = True  # trained on whole pictures, resized to input_size
    crop_scale: Positive | None = None  # trained on crops, at this many input pixels to a source pixel
    mm_per_px: Positive | None = None  # of the training pictures
    trained_on: bytes = b""  # six bytes of each training picture's SHA-256, so that `evaluate` leaves it out
    training_pictures: int = 0
    clean_training_pictures: int = 0
    epochs: float = 0
    scores: Scores | None = None
    credit: str | None = None
    licence: str | None = None
    limits: list[str] = []
    network_digest: str = ""  # SHA-256 of the file's graph, since damaged weights would still run
    ood: OodStatistics | None = msgspec.field(name="familiar", default=None)

    def __post_init__(self) -> None:
        if set(self.thresholds) != set(self.classes):
            raise ValueError("the thresholds do not match the classes")

    @property
    def unreliable_classes(self) -> list[ClassScore]:
        """Classes that validation mostly missed, or could not test."""
        scored = self.scores.classes if self.scores else []
        return [score for score in scored if (score.recall or 0) < RELIABLE_RECALL]

    @property
    def blindness(self) -> str | None:
        """Why the model never says clear, if it missed most defective pictures in validation; otherwise None."""
        return self.scores.blindness if self.scores else None

    @property
    def untested(self) -> bool:
        """Whether validation had no defective picture, so that nothing shows that `clear` is right."""
        return not (self.scores and self.scores.defective_pictures)

    def at_input_size(self, input_size: int) -> Self:
        """The card for an input of `input_size` pixels: the same pictures and tiles, each resized to that."""
        crop_scale = self.crop_scale and self.crop_scale * (input_size / self.input_size)
        return msgspec.structs.replace(self, input_size=input_size, crop_scale=crop_scale)

    def to_json(self) -> str:
        """The card as JSON text."""
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_json(cls, text: str | None, source: object) -> Self:
        """The card in `text`, migrated to the present format. Raises a FlawlensError that names `source`."""
        if text is None:
            raise FlawlensError(f"{source} has no Flawlens card. Use a model.onnx written by `flawlens train`.")
        try:
            card = decode_versioned(text, cls, CARD_FORMAT, source)
            if card.format == 1:
                patches = msgspec.json.decode(text, type=_Format1).classifies_patches
                card = msgspec.structs.replace(card, format=CARD_FORMAT, task="patch_class" if patches else "boxes")
                card = msgspec.structs.replace(card, options=migrate_options(card.architecture, card.options))
            return card
        except (msgspec.DecodeError, RecursionError) as error:
            raise FlawlensError(f"The card in {source} is damaged: {error}") from error


def migrate_options(architecture: str, options: Options) -> Options:
    """The options that build the network which a file of format 1 describes by this `architecture` and `options`."""
    return _FORMAT_1_OPTIONS.get(architecture, {}) | options


def pairs_of(options: Iterable[str]) -> Options:
    """An architecture's `options`, from text such as `hfm=off`. The values stay text."""
    pairs = [text.partition("=") for text in options]
    if malformed := [key for key, sign, _ in pairs if not sign]:
        raise FlawlensError(f"An option is KEY=VALUE, such as hfm=off, not {malformed[0]!r}.")
    return {key: value for key, _, value in pairs}


def as_typed(options: Options) -> list[str]:
    """An architecture's `options` as they are typed, such as `hfm=off`."""
    return [
        f"{key.replace('_', '-')}={('on' if value else 'off') if isinstance(value, bool) else value}"
        for key, value in options.items()
    ]
