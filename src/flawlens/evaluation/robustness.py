"""What a model still finds when the pictures are blurred, badly lit, noisy or compressed."""

from collections.abc import Callable

import numpy as np

from flawlens.evaluation.metrics import Evaluation, RobustnessRow
from flawlens.evaluation.predictions import Change
from flawlens.media.corruptions import CONDITIONS, GRADES, amount_of, corrupt

UNCHANGED = "none"
TRIALS = [(condition, grade) for condition in CONDITIONS for grade in GRADES]


def score_corrupted(evaluate: Callable[[Change], Evaluation], side: float, condition: str, grade: str) -> RobustnessRow:
    """The row for a `condition` and `grade`. `evaluate` scores the changed pictures, usually `side` pixels long."""
    strength = 1 + GRADES.index(grade)
    evaluation = evaluate(lambda pixels, number: corrupt(pixels, condition, strength, np.random.default_rng(number)))
    amount = CONDITIONS[condition].wording.format(round(amount_of(condition, strength, side)))
    return as_row(evaluation, condition, grade, amount)


def as_row(
    evaluation: Evaluation, condition: str = UNCHANGED, grade: str = UNCHANGED, amount: str = ""
) -> RobustnessRow:
    """The row of the robustness table for an `evaluation` under one `condition`, `grade` and `amount`."""
    return RobustnessRow(
        condition=condition,
        grade=grade,
        amount=amount,
        score=evaluation.headline[1],
        recall=evaluation.recall,
        precision=evaluation.precision,
        not_wholly_assessed=evaluation.pictures.not_wholly_assessed,
        defective_shown_clear=evaluation.pictures.defective_shown_clear,
    )
