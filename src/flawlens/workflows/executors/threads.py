"""Inspecting photos and video on the threads of this process."""

from collections.abc import Callable, Generator, Sequence

from flawlens.core.batching import batches
from flawlens.core.cpu_threads import cores, map_in_order
from flawlens.core.errors import UnreadablePictureError
from flawlens.core.schemas.findings import Input
from flawlens.inspection.inspector import Inspector
from flawlens.inspection.read_photos import Photo
from flawlens.inspection.sightings import Outcome
from flawlens.inspection.thumbnails import make_thumbnails
from flawlens.inspection.video import VideoInspection
from flawlens.media.video import LiveSource, VideoFile
from flawlens.reporting.progress import Progress
from flawlens.reporting.thumbnail_folder import Gallery

Save = Callable[[list[Outcome]], list[Outcome]]  # stores finished outcomes, and returns them without their thumbnails


def inspect_on_threads(
    inspector: Inspector, photos: Sequence[Photo], save: Save
) -> Generator[list[Outcome], None, None]:
    """The outcomes of the `photos`, in their order, a batch at a time. The thread that ran a batch also saves it."""
    planned = list(batches(photos, cores(), Photo.file_size))  # at once: later, each `stat` would wait for the GIL
    yield from map_in_order(lambda batch: save(inspector.inspect_photos(batch)), planned, cores())


def inspect_video(
    inspector: Inspector, source: VideoFile | LiveSource, name: str, gallery: Gallery | None, progress: Progress
) -> Outcome:
    """The outcome of the video `source`, which the results call `name`. Its thumbnails go to `gallery` as it plays."""
    try:
        video = VideoInspection(source, name, inspector.settings.mm_per_px)
        with progress.counter(name) as say:
            # Few frames wait, since they are large and a live source must not fall behind.
            for inspected in map_in_order(inspector.inspect_frame, source, cores(), ahead=cores() + 1):
                best_sightings = video.add(inspected)
                if gallery:
                    gallery.add(make_thumbnails(inspected.frame.pixels, video.digest, best_sightings))
                say(f"{inspected.frame.time:.0f} s, {video.finding_count} findings")
    except UnreadablePictureError as error:
        return Outcome(Input(name, "not_assessable", error.reason))
    return video.finish()
