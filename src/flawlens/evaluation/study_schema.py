"""The schema of study.json: several models' scores, each over its seeds."""

import statistics
from collections.abc import Sequence
from typing import Self

import msgspec

STUDY_FORMAT = 1
_RATES = {"missed_detection_rate": "missed", "false_alarm_rate": "false alarms"}
DETECTOR_SCORES = {"map50": "mAP50", "map50_95": "mAP50-95", **_RATES}
PATCH_SCORES = {"accuracy": "accuracy", "balanced_accuracy": "balanced accuracy", **_RATES}
TITLES = DETECTOR_SCORES | PATCH_SCORES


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


class Study(msgspec.Struct, frozen=True, kw_only=True):
    """The content of study.json."""

    format: int = STUDY_FORMAT
    settings: Settings
    machine: str
    rows: list[Row]
