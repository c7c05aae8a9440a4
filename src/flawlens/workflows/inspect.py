"""Inspecting photos and video: a status for each, the findings, and the report."""

import math
import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path

from flawlens import __version__
from flawlens.core.errors import FlawlensError
from flawlens.core.files import PathLike, path_in, printable
from flawlens.core.folder_lock import writing_in
from flawlens.core.parallel import cores, limited_to, map_in_order
from flawlens.core.results_folder import FINDINGS, read_review, withdraw_verdict
from flawlens.core.schemas.findings import Inspection
from flawlens.core.steps import HANDFUL
from flawlens.inspection.inputs import Examiner, Outcome
from flawlens.inspection.inspector import Inspector, Settings
from flawlens.inspection.photos import Photo, grouped, photos_in
from flawlens.inspection.review.apply import with_review
from flawlens.media.find_inputs import find_inputs
from flawlens.media.image_ops import DEPTH_SETTING, one_thread_each
from flawlens.media.video import LiveSource, VideoFile, is_live, is_video
from flawlens.reporting.gallery import Gallery
from flawlens.reporting.progress import Progress
from flawlens.reporting.results import refuse_foreign_results, write_results
from flawlens.workflows.executors.resume_journal import Journal, keeping_journal
from flawlens.workflows.optional_dependencies import require_extra

Examine = Callable[[Sequence[Photo], Journal], Generator[list[Outcome], None, None]]  # in their order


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
    fail_on: str | int | None = None,
    threads: int | None = None,
    cluster: str | None = None,
    stop: threading.Event | None = None,
    progress: bool = False,
) -> Inspection:
    """Inspect files and folders, or one camera or stream until `stop` is set, and write the results in `out`.

    The keywords are the options of `flawlens inspect`. Pass a part only if the result's `verdict` is `pass`.
    """
    withdraw_verdict(Path(out))
    sources = [source] if isinstance(source, str | int | os.PathLike) else list(source)
    if cluster is not None:
        require_extra("cluster")
    live = None
    if any(map(is_live, sources)):
        if len(sources) > 1 or cluster is not None:
            raise FlawlensError("A camera or a stream is inspected on its own, with no other source and no cluster.")
        live = LiveSource(str(sources[0]), stop or threading.Event())
    root, paths, other_files = (Path(), [], 0) if live else find_inputs([Path(str(each)) for each in sources])
    settings = Settings(
        model=model,
        threshold=threshold,
        tile=tile,
        roi=roi,
        verify=verify,
        mm_per_px=mm_per_px,
        rules=rules,
        fail_on=fail_on,
    )
    with limited_to(threads):
        inspector = Inspector(settings)
        if paths and not any(map(is_video, paths)):  # too few photos to fill the cores share them out by tiles
            inspector.detector.workers = math.ceil(cores() / len(paths))
    folder, reporter = Path(out), Progress(progress)
    read_review(folder)  # if it is damaged, that is said before the work is done
    gallery = Gallery(folder) if report else None
    examiner = inspector.examiner(gallery.keep if gallery else None)
    examine: Examine = partial(_on_threads, examiner)
    if cluster is not None:
        from flawlens.workflows.executors.ray_cluster import examine_on_cluster

        examine = partial(examine_on_cluster, cluster, inspector.settings, gallery)

    with (
        _writing_results(folder, report),
        keeping_journal(folder, (printable(root), report, _bearing(inspector))) as journal,
        one_thread_each(),
        limited_to(threads),
    ):
        if journal.resumed:
            reporter.say(f"Going on from an inspection that was cut off; {journal.resumed} inputs are done.")

        names = ((path, printable(path_in(root, path).as_posix())) for path in paths)
        outcomes = (
            [_video(examiner, live, live.name, reporter)]
            if live
            else _files(names, examine, examiner, journal, reporter)
        )
        inspection = inspector.conclude(outcomes, asset, "" if live else printable(root), other_files)
        if (review := read_review(folder)).pictures:
            inspection = with_review(inspection, review)
        write_results(inspection, folder, report=report)
    return inspection


@contextmanager
def _writing_results(folder: Path, report: bool) -> Iterator[None]:
    """As the folder's only writer. Another may have written a pass since this run began, so that is withdrawn too."""
    try:
        with writing_in(folder, [FINDINGS]):
            withdraw_verdict(folder)
            refuse_foreign_results(folder, report=report)
            yield
    except BaseException:
        withdraw_verdict(folder)
        raise


def _bearing(inspector: Inspector) -> object:
    """All else that bears on what is found."""
    detector, assessor = inspector.detector, inspector.assessor
    cards = [engine.card for engine in (detector.engine, detector.verifier) if engine]
    chosen = assessor.threshold, assessor.tile, str(assessor.region), inspector.settings.mm_per_px
    return __version__, cards, chosen, os.environ.get(DEPTH_SETTING)


def _files(
    names: Iterable[tuple[Path, str]], examine: Examine, examiner: Examiner, journal: Journal, progress: Progress
) -> Iterator[Outcome]:
    """The photos, several at a time, and then the videos, one by one."""
    photos, videos = [], []
    for path, name in names:
        if is_video(path):
            videos.append((path, name))
        else:
            photos += photos_in(path, name)
    recalled = [journal.recall(photo.path, photo.name) for photo in photos]
    left = [photo for photo, outcome in zip(photos, recalled, strict=True) if not outcome]
    with closing(examine(left, journal)) as groups:  # it starts only if it is asked for a photo
        fresh = chain.from_iterable(groups)
        yield from progress.track("Inspecting", (outcome or next(fresh) for outcome in recalled), len(photos))
    for path, name in videos:
        yield from journal.record([journal.recall(path, name) or _video(examiner, VideoFile(path), name, progress)])


def _on_threads(examiner: Examiner, photos: Sequence[Photo], journal: Journal) -> Generator[list[Outcome], None, None]:
    # All at once: each look at a file's size would later take the GIL from the threads.
    handfuls = list(grouped(photos, min(HANDFUL, len(photos) // (8 * cores()))))
    yield from map_in_order(lambda handful: journal.record(examiner.photos(handful)), handfuls, cores())


def _video(examiner: Examiner, source: VideoFile | LiveSource, name: str, progress: Progress) -> Outcome:
    with progress.counter(name) as say:
        return examiner.video(source, name, lambda seconds, count: say(f"{seconds:.0f} s, {count} findings"))
