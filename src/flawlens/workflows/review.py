"""A folder of results under review. It keeps no state of its own, so a kill loses nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from flawlens.core.errors import FlawlensError
from flawlens.core.files import PathLike, make_folder, to_json, write_bytes
from flawlens.core.folder_lock import holding, writing_in
from flawlens.core.output_folders import FINDINGS, REVIEW, read_inspection, read_review, stored_verdict
from flawlens.core.overwrite_guard import refuse_foreign
from flawlens.core.schemas.findings import GateVerdict, Inspection
from flawlens.core.schemas.review import PictureReview
from flawlens.inspection.review.actions import Action, record_action
from flawlens.inspection.review.apply import place_of, reviews_of, with_review
from flawlens.reporting.inspection_files import refuse_foreign_results, write_results

REVIEW_LOCK = ".flawlens-review-lock"


@contextmanager
def sole_review(results: PathLike) -> Iterator[None]:
    """Refuse a second review of the folder `results` meanwhile. An inspection may run: each write takes a lock."""
    read_inspection(folder := Path(results))  # so that no lock is made in a folder that holds none
    refuse_foreign([folder / FINDINGS])
    refuse_foreign_results(folder, report=True)
    busy = f"Another `flawlens review` has {folder} open. Use its page, or stop it first."
    with holding(make_folder(folder) / REVIEW_LOCK, busy):
        yield


def open_review(results: PathLike) -> Inspection:
    """The inspection in the folder `results`, with its decisions. Its files are rewritten to show them."""
    with writing_in(results) as folder:
        verdict, inspection, review = stored_verdict(folder), read_inspection(folder), read_review(folder)
        photos = [entry for entry in inspection.inputs if entry.width and inspection.root]
        if photos and not any(inspection.file_of(entry).exists() for entry in photos):
            raise FlawlensError(
                f"The pictures are no longer in {inspection.root}. Put them back, or inspect them again with "
                f"--out {results}; the decisions so far are kept."
            )
        return _rewrite(with_review(inspection, review), folder, verdict)


def decide(results: PathLike, inspection_id: str, action: Action) -> Inspection:
    """Save an `action` in the folder `results`, and return the inspection with it.

    `inspection_id` is the inspection that the reviewer sees. If the folder now holds another, the action is refused.
    """
    with writing_in(results) as folder:
        verdict, inspection, review = stored_verdict(folder), read_inspection(folder), read_review(folder)
        if inspection.id != inspection_id:
            raise FlawlensError("This folder has been inspected again. Reload the page.")
        inspection = with_review(inspection, review)
        if (entry := next((entry for entry in inspection.inputs if entry.path == action.path), None)) is None:
            raise FlawlensError(f"{action.path} is not in this inspection.")
        if (picture := reviews_of(inspection, review).get(entry.path)) is None:
            review.pictures.append(picture := PictureReview(path="", digest=entry.digest))
        picture.path = place_of(inspection, entry)
        record_action(action, inspection, entry, picture, review)
        write_bytes(folder / REVIEW, to_json(review), durable=True)
        return _rewrite(with_review(inspection, review), folder, verdict)


def _rewrite(inspection: Inspection, folder: Path, verdict_read: GateVerdict | None) -> Inspection:
    if stored_verdict(folder) != verdict_read:  # an inspection that the lock has refused meanwhile has withdrawn it
        inspection = replace(inspection, verdict="check")
    write_results(inspection, folder, report=True)
    return inspection
