"""Inspecting photos and video: a status for each, the findings, and the report."""

import os
import secrets
import threading
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from flawlens.core.card import check_scale
from flawlens.core.errors import FlawlensError
from flawlens.core.files import PathLike, make_folder, printable
from flawlens.core.findings import Finding, Input, Inspection, ModelUsed
from flawlens.core.parallel import cores, map_in_order
from flawlens.core.results_folder import read_review
from flawlens.inspection.assessing import Assessor
from flawlens.inspection.inputs import Examiner, Outcome
from flawlens.inspection.region import Region
from flawlens.inspection.reviewed import recognise, with_review
from flawlens.inspection.rules import grade, read_rules
from flawlens.media.sources import find_inputs
from flawlens.media.video import LiveSource, VideoFile, is_live, is_video
from flawlens.reporting.pictures import Gallery
from flawlens.reporting.progress import Progress
from flawlens.reporting.results import write_results
from flawlens.runtime.detector import Detector
from flawlens.runtime.tiling import parse_tiling
from flawlens.workflows.load import load, model_name


def inspect(
    source: PathLike | int | Iterable[PathLike],
    model: PathLike,
    out: PathLike = "flawlens-out",
    *,
    threshold: float | None = None,
    tile: str | int = "auto",
    roi: str | Sequence[int] | None = None,
    verify: PathLike | None = None,
    mm_per_px: float | None = None,
    rules: PathLike | None = None,
    report: bool = True,
    asset: str | None = None,
    stop: threading.Event | None = None,
    progress: bool = False,
) -> Inspection:
    """Inspect files and folders, or one camera or stream until `stop` is set, and write the results in `out`."""
    sources = [source] if isinstance(source, str | int | os.PathLike) else list(source)
    live = None
    if any(map(is_live, sources)):
        if len(sources) > 1:
            raise FlawlensError("A camera or a stream is inspected on its own. Name no other source with it.")
        live = LiveSource(str(sources[0]), stop or threading.Event())
    root, paths, other_files = (Path(), [], 0) if live else find_inputs([Path(str(each)) for each in sources])
    tiling, region = parse_tiling(tile), None if roi is None else Region.parse(roi)
    check_scale(mm_per_px)
    detector = load(model, verify=verify, streams=1 if len(paths) == 1 and not is_video(paths[0]) else cores())
    used = _describe(detector, model, verify, threshold)
    grading = None if rules is None else read_rules(Path(rules), detector.card.classes)
    folder, inspection_id = make_folder(out), secrets.token_hex(8)
    read_review(folder)  # if it is damaged, that is said before the work is done

    keep = Gallery(folder, inspection_id).keep if report else lambda *_: None
    examiner = Examiner(Assessor(detector, threshold, tiling, region), mm_per_px, keep)
    inputs: list[Input] = []
    findings: list[Finding] = []
    for outcome in _outcomes(examiner, root, paths, live, Progress(progress)):
        inputs.append(outcome.input)
        findings += (grade(finding, grading or []) for finding in outcome.findings)
    findings.sort(key=lambda finding: finding.rank)

    inspection = Inspection(
        id=inspection_id,
        created=datetime.now().astimezone().isoformat(timespec="seconds"),
        asset=asset and printable(asset),
        root="" if live else printable(root),
        model=used,
        rules=grading,
        roi=None if region is None else str(region),
        other_files=other_files,
        inputs=inputs,
        findings=[replace(finding, id=f"F-{number:03}") for number, finding in enumerate(findings, 1)],
    )
    if (review := read_review(folder)).pictures:
        inspection = with_review(recognise(inspection, review), review)
    write_results(inspection, folder, report=report)
    return inspection


def _describe(detector: Detector, model: PathLike, verify: PathLike | None, threshold: float | None) -> ModelUsed:
    card = detector.card
    description = f"{card.architecture} at {card.input_size} px, {card.precision}, "
    description += f"trained on {card.training_pictures:,} pictures."
    if scores := card.scores:
        name, share = (
            ("Balanced accuracy", scores.balanced_accuracy) if card.classifies_patches else ("mAP50", scores.map50)
        )
        description += f" {name} {100 * (share or 0):.1f} on {scores.pictures:,} others."
    terms = [f"{title}: {text}" for title, text in (("Data", card.credit), ("Licence", card.licence)) if text]
    return ModelUsed(
        name=model_name(model),
        thresholds=dict(zip(card.classes, detector.thresholds(threshold).tolist(), strict=True)),
        not_reliably_checked=[score.name for score in card.unreliable_classes],
        verified_by=None if verify is None else model_name(verify),
        description=description,
        validation=scores.classes if scores else [],
        notes=[*card.limits, *terms],
    )


def _outcomes(
    examiner: Examiner, root: Path, paths: Sequence[Path], live: LiveSource | None, progress: Progress
) -> Iterator[Outcome]:
    """The photos, several at a time, and then the videos, one by one."""

    def name(path: Path) -> str:
        return printable(path.relative_to(root).as_posix())

    if photos := [path for path in paths if not is_video(path)]:
        # One thread more than the engine has streams, so that a decoded picture is always waiting for it.
        outcomes = map_in_order(lambda path: examiner.photo(path, name(path)), photos, cores() + 1)
        yield from progress.track("Inspecting", outcomes, len(photos))
    videos = [(live, live.name)] if live else [(VideoFile(path), name(path)) for path in filter(is_video, paths)]
    for video, title in videos:
        with progress.counter(title) as say:
            yield examiner.video(video, title, lambda seconds, count: say(f"{seconds:.0f} s, {count} findings"))
