"""Inspecting photos and video: a status for each, the findings, and the report."""

import math
import os
import secrets
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import chain, starmap
from pathlib import Path

from msgspec.structs import replace

from flawlens import __version__
from flawlens.core.card import check_scale
from flawlens.core.errors import FlawlensError
from flawlens.core.files import PathLike, make_folder, printable
from flawlens.core.findings import Finding, Input, Inspection, ModelUsed
from flawlens.core.parallel import cores, map_in_order
from flawlens.core.results_folder import read_review
from flawlens.core.steps import HANDFUL, Steps, finish, in_step
from flawlens.inspection.assessing import Assessor
from flawlens.inspection.inputs import Examiner, Outcome
from flawlens.inspection.region import Region
from flawlens.inspection.reviewed import with_review
from flawlens.inspection.rules import grade, read_rules
from flawlens.media.decoding import pages_of
from flawlens.media.images import DEPTH_SETTING, one_thread_each
from flawlens.media.sources import find_inputs
from flawlens.media.video import LiveSource, VideoFile, is_live, is_video
from flawlens.reporting.pictures import Gallery
from flawlens.reporting.progress import Progress
from flawlens.reporting.results import write_results
from flawlens.runtime.detector import Detector
from flawlens.runtime.tiling import parse_tiling
from flawlens.workflows.journal import Journal, keeping_journal
from flawlens.workflows.load import load, model_name

HANDFUL_BYTES = 400_000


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
    detector = load(model, verify=verify, streams=cores())
    if paths and not any(map(is_video, paths)):  # too few photos to fill the cores share them out by tiles
        detector.workers = math.ceil(cores() / len(paths))
    used = _describe(detector, model, verify, threshold)
    grading = None if rules is None else read_rules(Path(rules), detector.card.classes)
    folder, reporter = make_folder(out), Progress(progress)
    read_review(folder)  # if it is damaged, that is said before the work is done

    examiner = Examiner(
        Assessor(detector, threshold, tiling, region), mm_per_px, Gallery(folder).keep if report else lambda *_: None
    )
    cards = [engine.card for engine in (detector.engine, detector.verifier) if engine]
    settings = (
        __version__,
        printable(root),
        cards,
        threshold,
        tiling,
        str(region),
        mm_per_px,
        report,
        os.environ.get(DEPTH_SETTING),
    )
    with keeping_journal(folder, settings) as journal, one_thread_each():
        if journal.resumed:
            reporter.say(f"Going on from an inspection that was cut off; {journal.resumed} inputs are done.")
        inputs: list[Input] = []
        findings: list[Finding] = []
        for outcome in _outcomes(examiner, journal, root, paths, live, reporter):
            inputs.append(outcome.input)
            findings += (grade(finding, grading or []) for finding in outcome.findings)
        findings.sort(key=lambda finding: finding.rank)
        for place, finding in enumerate(findings):  # in place, since there may be very many
            findings[place] = replace(finding, id=f"F-{place + 1:03}")

        inspection = Inspection(
            id=secrets.token_hex(8),
            created=datetime.now().astimezone().isoformat(timespec="seconds"),
            asset=asset and printable(asset),
            root="" if live else printable(root),
            model=used,
            rules=grading,
            roi=None if region is None else str(region),
            other_files=other_files,
            inputs=inputs,
            findings=findings,
        )
        if (review := read_review(folder)).pictures:
            inspection = with_review(inspection, review)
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
    examiner: Examiner, journal: Journal, root: Path, paths: Sequence[Path], live: LiveSource | None, progress: Progress
) -> Iterator[Outcome]:
    """The photos, several at a time, and then the videos, one by one."""

    def name_of(path: Path, page: int = 0) -> str:
        return printable(path.relative_to(root).as_posix()) + f"#{page + 1}" * (page > 0)

    def photo(path: Path, page: int) -> Steps[Outcome]:
        return journal.recall(path, name := name_of(path, page)) or (yield from examiner.photo(path, name, page))

    def several(handful: list[tuple[Path, int]]) -> list[Outcome]:
        journal.record(outcomes := finish(in_step(starmap(photo, handful))))
        return outcomes

    def video(source: VideoFile | LiveSource, name: str) -> Outcome:
        with progress.counter(name) as say:
            return examiner.video(source, name, lambda seconds, count: say(f"{seconds:.0f} s, {count} findings"))

    if photos := [(path, page) for path in paths if not is_video(path) for page in pages_of(path)]:
        done = map_in_order(several, _handfuls(photos), cores())
        yield from progress.track("Inspecting", chain.from_iterable(done), len(photos))
    for path in filter(is_video, paths):
        journal.record([outcome := journal.recall(path, name_of(path)) or video(VideoFile(path), name_of(path))])
        yield outcome
    if live:
        yield video(live, live.name)


def _handfuls(photos: Sequence[tuple[Path, int]]) -> Iterator[list[tuple[Path, int]]]:
    """Small files go to a thread several at a time, and through each stage together."""
    handful, weight, most = [], 0, min(HANDFUL, len(photos) // (8 * cores()))
    for photo in photos:
        handful.append(photo)
        with suppress(OSError):
            weight += photo[0].stat().st_size
        if len(handful) >= most or weight >= HANDFUL_BYTES:
            yield handful
            handful, weight = [], 0
    yield handful
