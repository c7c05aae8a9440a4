"""Inspecting photos and video: a status for each, the findings, and the report."""

import os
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
from flawlens.inspection.assessing import Assessor
from flawlens.inspection.inputs import Examiner, Outcome
from flawlens.inspection.region import Region
from flawlens.inspection.rules import grade, read_rules
from flawlens.media.sources import find_inputs
from flawlens.media.video import LiveSource, VideoFile, is_live, is_video
from flawlens.reporting.pictures import Illustration, illustrate
from flawlens.reporting.progress import Progress
from flawlens.reporting.results import write_results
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
    card = detector.card
    used = ModelUsed(
        name=model_name(model),
        thresholds=dict(zip(card.classes, detector.thresholds(threshold).tolist(), strict=True)),
        not_reliably_checked=[score.name for score in card.unreliable_classes],
        verified_by=None if verify is None else model_name(verify),
    )
    grading = [] if rules is None else read_rules(Path(rules), card.classes)
    folder = make_folder(out)

    examiner = Examiner(Assessor(detector, threshold, tiling, region), mm_per_px, illustrate if report else _nothing)
    inputs: list[Input] = []
    findings: list[Finding] = []
    illustrations: list[Illustration] = []
    for outcome in _outcomes(examiner, root, paths, live, Progress(progress)):
        inputs.append(outcome.input)
        illustrations += outcome.pictures
        for finding in outcome.findings:
            findings.append(replace(grade(finding, grading), id=f"F-{len(findings) + 1:03}"))

    inspection = Inspection(
        created=datetime.now().astimezone().isoformat(timespec="seconds"),
        asset=asset and printable(asset),
        root="" if live else printable(root),
        model=used,
        rules=None if rules is None else printable(Path(rules).name),
        roi=None if region is None else str(region),
        other_files=other_files,
        inputs=inputs,
        findings=findings,
    )
    write_results(inspection, card, illustrations if report else None, folder)
    return inspection


def _nothing(*_: object) -> list[Illustration]:
    return []


def _outcomes(
    examiner: Examiner[Illustration], root: Path, paths: Sequence[Path], live: LiveSource | None, progress: Progress
) -> Iterator[Outcome[Illustration]]:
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
