"""The `Inspector`: from photos and frames to findings. `inspect`, the service and a cluster's workers each have one."""

import secrets
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from flawlens.core.errors import UnreadablePictureError
from flawlens.core.files import PathLike, printable
from flawlens.core.model_card import check_scale
from flawlens.core.schemas.findings import Finding, Input, Inspection, ModelUsed, parse_gate, worst_first
from flawlens.inspection.association.camera_motion import frame_keypoints
from flawlens.inspection.read_photos import DecodedPhoto, Photo, decode_photos
from flawlens.inspection.rules import grade, read_rules
from flawlens.inspection.sightings import Outcome, make_finding, observations_in
from flawlens.inspection.thumbnails import make_thumbnails
from flawlens.inspection.video import InspectedFrame
from flawlens.media.out_of_memory import within_memory
from flawlens.media.video import Frame
from flawlens.runtime.model import Model
from flawlens.runtime.prediction import Prediction
from flawlens.runtime.roi import Region
from flawlens.runtime.scales import parse_tiling


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of an inspection, as `flawlens.inspect` takes them. A wrong one raises FlawlensError."""

    threshold: float | None = None
    tile: str | int = "auto"
    roi: str | Sequence[int] | None = None
    mm_per_px: float | None = None
    rules: PathLike | None = None
    fail_on: str | int | None = None
    thumbnails: bool = False  # whether each outcome carries the pictures for a report

    def __post_init__(self) -> None:
        parse_tiling(self.tile)
        if self.roi is not None:
            Region.parse(self.roi)
        check_scale(self.mm_per_px)
        if self.fail_on is not None:
            parse_gate(self.fail_on, self.rules is not None)


class Inspector:
    """A `model` with the `settings` of an inspection. Several threads may share one."""

    def __init__(self, model: Model, settings: Settings) -> None:
        self.model, self.settings = model, settings
        self.tile = parse_tiling(settings.tile)
        self.region = None if settings.roi is None else Region.parse(settings.roi)
        self._thresholds = model.thresholds(settings.threshold)
        self._min_confidence = float(self._thresholds.min())
        self._rules = None if settings.rules is None else read_rules(Path(settings.rules), model.card.classes)
        self._description = self._describe_model()

    def inspect_photos(self, photos: Sequence[Photo], cancel: threading.Event | None = None) -> list[Outcome]:
        """The outcome of each of a batch of `photos`, in order. Once `cancel` is set, it raises CancelledError."""
        outcomes: dict[Photo, Outcome] = {}
        while left := [photo for photo in photos if photo not in outcomes]:
            outcomes |= self._inspect_first(left, cancel)
        return [outcomes[photo] for photo in photos]

    def inspect_frame(self, frame: Frame) -> InspectedFrame:
        """Run one `frame` of a video. Frames may be run in any order; a `VideoInspection` then links them."""
        scales = [self.settings.mm_per_px]
        [prediction] = self.model.predict([frame.pixels], scales, self._min_confidence, self.tile, self.region)
        result = prediction.result(self.model.card, self._thresholds)
        return InspectedFrame(frame, result, frame_keypoints(frame.pixels, result.window))

    def conclude(
        self, outcomes: Iterable[Outcome], asset: str | None, root: str = "", other_files: int = 0
    ) -> Inspection:
        """Grade the findings of all `outcomes`, number them from the worst, and give the verdict.

        `asset`, `root` and `other_files` become those fields of the result.
        """
        inputs: list[Input] = []
        findings: list[Finding] = []
        for outcome in outcomes:
            inputs.append(outcome.input)
            findings += (grade(finding, self._rules or []) for finding in outcome.findings)
        findings = worst_first(findings, inputs)
        for place, finding in enumerate(findings):  # in place, since there may be very many
            findings[place] = replace(finding, id=f"F-{place + 1:03}")
        return Inspection(
            id=secrets.token_hex(8),
            created=datetime.now().astimezone().isoformat(timespec="seconds"),
            asset=asset and printable(asset),
            root=root,
            model=self._description,
            rules=self._rules,
            fail_on=None if self.settings.fail_on is None else str(self.settings.fail_on),
            roi=None if self.region is None else str(self.region),
            other_files=other_files,
            inputs=inputs,
            findings=findings,
        ).judged()

    def _inspect_first(self, photos: Sequence[Photo], cancel: threading.Event | None) -> dict[Photo, Outcome]:
        """The outcomes of as many of the `photos` as a thread may hold at once."""
        batch, unreadable = decode_photos(photos)
        pictures = [each.pixels for each in batch]
        scales = [self.settings.mm_per_px or each.metadata.mm_per_px for each in batch]
        outcomes = {}
        try:
            with within_memory(photos[0].path):
                predictions = self.model.predict(pictures, scales, self._min_confidence, self.tile, self.region, cancel)
                for each, scale, prediction in zip(batch, scales, predictions, strict=True):
                    outcomes[each.photo] = self._outcome(each, scale, prediction)
        except UnreadablePictureError as error:  # out of memory. The others are tried again without the largest
            unreadable[max(batch, key=lambda each: each.pixels.size).photo] = error.reason
        for photo, reason in unreadable.items():
            outcomes[photo] = Outcome(Input(photo.name, "not_assessable", reason, page=photo.page + 1))
        return outcomes

    def _outcome(self, decoded: DecodedPhoto, mm_per_px: float | None, prediction: Prediction) -> Outcome:
        photo, pixels, digest, metadata = decoded
        result = prediction.result(self.model.card, self._thresholds)
        entry = Input(
            photo.name,
            result.status,
            result.reason,
            width=pixels.shape[1],
            height=pixels.shape[0],
            score=result.score,
            conclusive=result.quality.conclusive,
            has_fault=bool(result.quality.fault),
            gaps=list(result.quality.gaps),
            page=photo.page + 1,
            digest=digest,
            taken=metadata.taken,
            position=metadata.position,
            mm_per_px=mm_per_px,
            scale_approximate=mm_per_px != self.settings.mm_per_px,
        )
        findings = [make_finding(entry, [each]) for each in observations_in(result)]
        if not self.settings.thumbnails:
            return Outcome(entry, findings)
        return Outcome(entry, findings, make_thumbnails(pixels, digest, [each.sightings[0] for each in findings]))

    def _describe_model(self) -> ModelUsed:
        card, verifier = self.model.card, self.model.verifier
        description = f"{card.architecture} at {card.input_size} px, {card.precision}, "
        trained_size = self.model.task.trained_size
        trained = "trained" if trained_size == card.input_size else f"trained and scored at {trained_size} px,"
        description += f"{trained} on {card.training_pictures:,} pictures."
        if card.scores:
            name, share = card.scores.headline
            description += f" {name} {100 * share:.1f} on {card.scores.pictures:,} others."
        terms = [f"{title}: {text}" for title, text in (("Data", card.credit), ("Licence", card.licence)) if text]
        return ModelUsed(
            name=self.model.name,
            thresholds=dict(zip(card.classes, self._thresholds.tolist(), strict=True)),
            not_reliably_checked=[score.name for score in card.unreliable_classes],
            blind=card.blindness,
            untested=card.untested,
            verified_by=verifier.name if verifier else None,
            description=description,
            validation=card.scores.classes if card.scores else [],
            notes=[*card.limits, *terms],
        )
