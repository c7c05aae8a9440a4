"""What a model still finds when the pictures are blurred, badly lit, noisy or compressed."""

from collections.abc import Callable, Sequence

import numpy as np

from flawlens.core.detections import Detections
from flawlens.core.parallel import cores, map_in_order
from flawlens.core.steps import finish
from flawlens.datasets.dataset import Sample
from flawlens.evaluation.scoring import MOST_FAINT, Degraded, Evaluation
from flawlens.media.degrading import CONDITIONS, GRADES, amount_of, degrade
from flawlens.runtime.detector import LOWEST_CONFIDENCE, Detector
from flawlens.runtime.suppression import decide, thin_out
from flawlens.runtime.tiling import choose_scales, parse_tiling

UNSPOILT = "none"
TRIALS = [(UNSPOILT, UNSPOILT), *((condition, grade) for condition in CONDITIONS for grade in GRADES)]


def score_degraded(
    detector: Detector,
    samples: Sequence[Sample],
    tile: str | int,
    score: Callable[[Sequence[Detections]], Evaluation],
    condition: str,
    grade: str,
) -> Degraded:
    """Every model is given the same spoilt pictures."""
    strength = [UNSPOILT, *GRADES].index(grade)
    tiling = "off" if detector.card.classifies_patches else parse_tiling(tile)

    def survey(number: int) -> tuple[Detections, bool]:
        pixels = samples[number].read()
        pixels = degrade(pixels, condition, strength, np.random.default_rng(number)) if strength else pixels
        scales = choose_scales(detector.card, samples[number].long_side, tiling)
        found, coverage = finish(detector.look_at(pixels, scales, LOWEST_CONFIDENCE))
        return thin_out(found, MOST_FAINT), not coverage.gaps

    found, assessed = zip(*map_in_order(survey, range(len(samples)), cores()), strict=True)
    evaluation, thresholds = score(found), detector.thresholds()
    side = float(np.median([sample.long_side for sample in samples]))
    return Degraded(
        condition=condition,
        grade=grade,
        amount=CONDITIONS[condition].wording.format(round(amount_of(condition, strength, side))) if strength else "",
        score=evaluation.headline[1],
        recall=evaluation.recall,
        precision=evaluation.precision,
        not_wholly_assessed=assessed.count(False),
        defective_shown_clear=sum(
            whole and len(sample.boxes) > 0 and not len(decide(each, thresholds))
            for sample, each, whole in zip(samples, found, assessed, strict=True)
        ),
    )
