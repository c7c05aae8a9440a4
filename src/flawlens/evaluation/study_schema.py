"""The schema of study.json: several models' scores, each over its seeds."""

import statistics
from collections.abc import Sequence
from typing import Literal, Self

import msgspec

STUDY_FORMAT = 1
_RATES = {"missed_detection_rate": "missed", "false_alarm_rate": "false alarms"}
DETECTOR_MAIN = {"map50": "mAP50", "map50_95": "mAP50-95"}
PATCH_MAIN = {"accuracy": "accuracy", "balanced_accuracy": "balanced accuracy"}
DETECTOR_SCORES, PATCH_SCORES = DETECTOR_MAIN | _RATES, PATCH_MAIN | _RATES
TITLES = DETECTOR_SCORES | PATCH_SCORES
CLASS_AP50 = "ap50:"  # and a class's name: the key of its difference
FEWEST_GROUPS = 6  # of pictures, for an interval. With 5, one of two equal models wins them all in 6 % of studies


def title_of(key: str) -> str:
    """The name that a reader sees for the score with this `key`."""
    return TITLES.get(key) or f"AP50 {key.removeprefix(CLASS_AP50)}"


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """What every run of a study has in common."""

    format: int = STUDY_FORMAT
    data_fingerprint: str
    patches: bool
    epochs: int | None
    minutes: float | None
    hardware: str | None  # of each run, where the budget is in minutes
    input_size: int | None
    recipe: str | None
    harden: tuple[str, ...]
    pretrained: bool | None


class OverSeeds(msgspec.Struct, frozen=True):
    """One figure of a model's runs, one run for each seed."""

    mean: float | None  # None if no run has the figure
    spread: float | None  # the sample standard deviation; None with one run
    runs: list[float | None]

    @classmethod
    def of(cls, runs: Sequence[float | None]) -> Self:
        """From the figure of each of the `runs`."""
        known = [each for each in runs if each is not None]
        return cls(statistics.fmean(known) if known else None, statistics.stdev(known) if known[1:] else None, [*runs])


class Difference(msgspec.Struct, frozen=True):
    """A model's mean score minus its baseline's, from -1 to 1, with the 95 % interval."""

    mean: float
    low: float | None  # None if the score rests on fewer than FEWEST_GROUPS independent pictures
    high: float | None
    verdict: Literal["better", "no clear difference", "worse"]  # as the interval lies above, across or below zero
    covers_seeds: bool  # False if either model has only one run


class Row(msgspec.Struct, frozen=True, kw_only=True):
    """One architecture with its options, over all its seeds."""

    name: str
    seeds: list[int]
    epochs: float  # the mean of those done
    pretrained: bool
    precision: str  # that its runs were exported in
    scores: dict[str, OverSeeds]  # from 0 to 1, by their names in evaluation.json
    parameters: int
    gflops: float  # at the input size that it was trained at
    latency_ms: OverSeeds  # each run's median, from a decoded picture to its boxes
    baseline: str | None = None  # the name of the row that it is compared with
    differences: dict[str, Difference] = {}  # in the main scores, and in each class's AP50


class Study(msgspec.Struct, frozen=True, kw_only=True):
    """The content of study.json."""

    format: int = STUDY_FORMAT
    settings: Settings
    machine: str
    rows: list[Row]
