"""A model with the settings of an inspection. `inspect`, a cluster's workers and the service each have one."""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from flawlens.core.files import PathLike, printable
from flawlens.core.model_card import check_scale
from flawlens.core.parallel import cores
from flawlens.core.schemas.findings import Finding, Input, Inspection, ModelUsed, parse_gate
from flawlens.inspection.assessing import Assessor
from flawlens.inspection.inputs import Examiner, Keep, Outcome
from flawlens.inspection.rules import grade, read_rules
from flawlens.runtime.model import Detector
from flawlens.runtime.roi import Region
from flawlens.runtime.tiling import parse_tiling
from flawlens.workflows.load import load, model_name


@dataclass(frozen=True, kw_only=True)
class Settings:
    """As the options of `flawlens inspect`."""

    model: PathLike
    threshold: float | None = None
    tile: str | int = "auto"
    roi: str | Sequence[int] | None = None
    verify: PathLike | None = None
    mm_per_px: float | None = None
    rules: PathLike | None = None
    fail_on: str | int | None = None


class Inspector:
    def __init__(self, settings: Settings, streams: int | None = None) -> None:
        """`streams` threads will use it; by default one for each core."""
        self.settings = settings
        tiling, region = parse_tiling(settings.tile), None if settings.roi is None else Region.parse(settings.roi)
        check_scale(settings.mm_per_px)
        if settings.fail_on is not None:
            parse_gate(settings.fail_on, settings.rules is not None)
        self.detector = load(settings.model, verify=settings.verify, streams=streams or cores())
        self.assessor = Assessor(self.detector, settings.threshold, tiling, region)
        self._used = _describe(self.detector, settings)
        self._rules = None if settings.rules is None else read_rules(Path(settings.rules), self.detector.card.classes)

    def examiner(self, keep: Keep | None = None) -> Examiner:
        return Examiner(self.assessor, self.settings.mm_per_px, keep or (lambda *_: None))

    def conclude(
        self, outcomes: Iterable[Outcome], asset: str | None, root: str = "", other_files: int = 0
    ) -> Inspection:
        """Grades the findings, numbers them from the worst, and gives the verdict."""
        inputs: list[Input] = []
        findings: list[Finding] = []
        for outcome in outcomes:
            inputs.append(outcome.input)
            findings += (grade(finding, self._rules or []) for finding in outcome.findings)
        findings.sort(key=lambda finding: finding.rank)
        for place, finding in enumerate(findings):  # in place, since there may be very many
            findings[place] = replace(finding, id=f"F-{place + 1:03}")
        return Inspection(
            id=secrets.token_hex(8),
            created=datetime.now().astimezone().isoformat(timespec="seconds"),
            asset=asset and printable(asset),
            root=root,
            model=self._used,
            rules=self._rules,
            fail_on=None if self.settings.fail_on is None else str(self.settings.fail_on),
            roi=None if self.assessor.region is None else str(self.assessor.region),
            other_files=other_files,
            inputs=inputs,
            findings=findings,
        ).judged()


def _describe(detector: Detector, settings: Settings) -> ModelUsed:
    card = detector.card
    description = f"{card.architecture} at {card.input_size} px, {card.precision}, "
    description += f"trained on {card.training_pictures:,} pictures."
    if scores := card.scores:
        name, share = (
            ("Balanced accuracy", scores.balanced_accuracy) if (card.task == "patch_class") else ("mAP50", scores.map50)
        )
        description += f" {name} {100 * (share or 0):.1f} on {scores.pictures:,} others."
    terms = [f"{title}: {text}" for title, text in (("Data", card.credit), ("Licence", card.licence)) if text]
    return ModelUsed(
        name=model_name(settings.model),
        thresholds=dict(zip(card.classes, detector.thresholds(settings.threshold).tolist(), strict=True)),
        not_reliably_checked=[score.name for score in card.unreliable_classes],
        blind=card.blindness,
        untested=card.untested,
        verified_by=None if settings.verify is None else model_name(settings.verify),
        description=description,
        validation=scores.classes if scores else [],
        notes=[*card.limits, *terms],
    )
