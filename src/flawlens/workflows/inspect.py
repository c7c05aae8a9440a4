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
from flawlens.core.cpu_threads import cores, limited_to
from flawlens.core.errors import FlawlensError
from flawlens.core.files import PathLike, path_in, printable
from flawlens.core.folder_lock import writing_in
from flawlens.core.output_folders import FINDINGS, REVIEW_LOCK, withdraw_verdict
from flawlens.core.review.log import ReviewLog
from flawlens.core.schemas.findings import Inspection
from flawlens.inspection.inspector import Inspector, Settings
from flawlens.inspection.read_photos import Photo, photos_in
from flawlens.inspection.review.apply import ReviewedResults
from flawlens.inspection.sightings import Outcome
from flawlens.media.find_inputs import find_inputs
from flawlens.media.image_ops import DEPTH_SETTING, one_thread_each
from flawlens.media.video import LiveSource, VideoFile, is_live, is_video
from flawlens.reporting.inspection_files import refuse_foreign_results, write_results
from flawlens.reporting.progress import Progress
from flawlens.reporting.thumbnail_folder import Gallery
from flawlens.workflows.executors.resume_journal import Journal, keeping_journal
from flawlens.workflows.executors.threads import Save, inspect_on_threads, inspect_video
from flawlens.workflows.load import load
from flawlens.workflows.optional_dependencies import require_extra

REVIEW_WAIT_SECONDS = 15  # for an open review, which may just be writing its files

Executor = Callable[[Sequence[Photo], Save], Generator[list[Outcome], None, None]]  # the outcomes, in order


def inspect(
    source: PathLike | int | Iterable[PathLike],
    model: PathLike,
    out: PathLike = "flawlens-out",
    *,
    threshold: float | None = None,
    tile: str | int = "auto",
    input_size: int | None = None,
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
    """Inspect photos and video, and write findings.json, the CSV files and report.html.

    Args:
        source: files and folders; or one camera's number, or one stream's address.
        model: a bundled model's name, a run folder or an .onnx file.
        out: the folder for the results.
        threshold: from 0 to 1, for all classes. By default each class has the model's own.
        tile: `auto`, `off`, or a tile's side in pixels.
        input_size: the long side of the network's input in pixels, a multiple of 32. By default as in training.
        roi: the region to inspect: left, top, right and bottom in pixels, or text such as `0%,25%,100%,75%`.
        verify: a patch classifier that scores each box again.
        mm_per_px: the scale of the pictures. By default it comes from each photo's metadata.
        rules: a YAML file that gives each finding a severity and an action.
        report: whether to write report.html.
        asset: what was inspected, for the report's title.
        fail_on: `any`, or the least severity from 1 to 5 that makes the verdict `fail`.
        threads: at most so many cores are used.
        cluster: the address of a Ray cluster to run the photos on, or `local`.
        stop: ends a camera or a stream once it is set.
        progress: whether to show progress on standard error.

    Returns:
        The content of findings.json. Pass a part only if its `verdict` is `pass`.

    Raises:
        FlawlensError: for a wrong option or a missing file. A damaged picture is `not_assessable`, and no error.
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
        threshold=threshold, tile=tile, roi=roi, mm_per_px=mm_per_px, rules=rules, fail_on=fail_on, thumbnails=report
    )
    with limited_to(threads):
        inspector = Inspector(load(model, verify=verify, input_size=input_size, streams=cores()), settings)
        if paths and not any(map(is_video, paths)):  # too few photos to fill the cores share them out by tiles
            inspector.model.workers = math.ceil(cores() / len(paths))
    folder, reporter = Path(out), Progress(progress)
    ReviewLog(folder)  # if it is damaged, that is said before the work is done
    gallery = Gallery(folder) if report else None
    executor: Executor = partial(inspect_on_threads, inspector)
    if cluster is not None:
        from flawlens.workflows.executors.ray_cluster import inspect_on_cluster

        executor = partial(inspect_on_cluster, cluster, model, verify, input_size, settings)

    with (
        _writing_results(folder, report),
        keeping_journal(folder, (printable(root), report, _journal_key(inspector))) as journal,
        one_thread_each(),
        limited_to(threads),
    ):
        if journal.resumed:
            reporter.say(f"Going on from an inspection that was cut off; {journal.resumed} inputs are done.")
        if live:
            outcomes: Iterable[Outcome] = [inspect_video(inspector, live, live.name, gallery, reporter)]
        else:
            names = ((path, printable(path_in(root, path).as_posix())) for path in paths)
            outcomes = _inspect_files(names, inspector, executor, gallery, journal, reporter)
        inspection = inspector.conclude(outcomes, asset, "" if live else printable(root), other_files)
        if (review := ReviewLog(folder).review).done:
            inspection = ReviewedResults(inspection, review).whole()
        write_results(inspection, folder, report=report)
    return inspection


@contextmanager
def _writing_results(folder: Path, report: bool) -> Iterator[None]:
    """As the folder's only writer. Another may have written a pass since this run began, so that is withdrawn too."""
    wait = REVIEW_WAIT_SECONDS if (folder / REVIEW_LOCK).exists() else 0
    try:
        with writing_in(folder, [FINDINGS], wait):
            withdraw_verdict(folder)
            refuse_foreign_results(folder, report=report)
            yield
    except BaseException:
        withdraw_verdict(folder)
        raise


def _journal_key(inspector: Inspector) -> object:
    """All else that changes what is found. A model's card has the input size that it runs at."""
    settings, cards = inspector.settings, [each.card for each in (inspector.model, inspector.model.verifier) if each]
    options = settings.threshold, inspector.tile, str(inspector.region), settings.mm_per_px
    return __version__, cards, options, os.environ.get(DEPTH_SETTING)


def _inspect_files(
    names: Iterable[tuple[Path, str]],
    inspector: Inspector,
    executor: Executor,
    gallery: Gallery | None,
    journal: Journal,
    progress: Progress,
) -> Iterator[Outcome]:
    """The photos, several at a time, and then the videos, one by one. What the journal has is not run again."""

    def save(outcomes: list[Outcome]) -> list[Outcome]:
        if gallery:
            gallery.add({name: content for each in outcomes for name, content in each.thumbnails.items()})
        return journal.record([Outcome(each.input, each.findings) for each in outcomes])

    photos, videos = [], []
    for path, name in names:
        if is_video(path):
            videos.append((path, name))
        else:
            photos += photos_in(path, name)
    recalled = [journal.recall(photo.path, photo.name) for photo in photos]
    left = [photo for photo, outcome in zip(photos, recalled, strict=True) if not outcome]
    with closing(executor(left, save)) as finished:  # it starts only if it is asked for a photo
        fresh = chain.from_iterable(finished)
        yield from progress.track("Inspecting", (outcome or next(fresh) for outcome in recalled), len(photos))
    for path, name in videos:
        yield from save(
            [journal.recall(path, name) or inspect_video(inspector, VideoFile(path), name, gallery, progress)]
        )
