"""A folder of results under review. It keeps no state of its own, so a kill loses nothing."""

from pathlib import Path

from flawlens.core.errors import FlawlensError
from flawlens.core.files import PathLike, make_folder, to_json, write_bytes
from flawlens.core.findings import Inspection
from flawlens.core.results_folder import REVIEW, read_inspection, read_review
from flawlens.core.review import PictureReview
from flawlens.inspection.deciding import Action, act
from flawlens.inspection.reviewed import place_of, reviews_of, with_review
from flawlens.reporting.results import write_results


def open_review(results: PathLike) -> Inspection:
    """The inspection with its decisions, once all its files show them."""
    folder = Path(results)
    inspection, review = read_inspection(folder), read_review(folder)
    photos = [entry for entry in inspection.inputs if entry.width and inspection.root]
    if photos and not any(inspection.file_of(entry).exists() for entry in photos):
        raise FlawlensError(
            f"The pictures are no longer in {inspection.root}. Put them back, or inspect them again with "
            f"--out {results}; the decisions so far are kept."
        )
    inspection = with_review(inspection, review)
    write_results(inspection, make_folder(folder), report=True)
    return inspection


def decide(results: PathLike, inspection_id: str, action: Action) -> Inspection:
    """Carry out an action on the inspection that the inspector is looking at, and rewrite the files."""
    folder = Path(results)
    inspection, review = read_inspection(folder), read_review(folder)
    if inspection.id != inspection_id:
        raise FlawlensError("This folder has been inspected again. Reload the page.")
    inspection = with_review(inspection, review)
    if (entry := next((entry for entry in inspection.inputs if entry.path == action.path), None)) is None:
        raise FlawlensError(f"{action.path} is not in this inspection.")
    if (picture := reviews_of(inspection, review).get(entry.path)) is None:
        review.pictures.append(picture := PictureReview(path="", digest=entry.digest))
    picture.path = place_of(inspection, entry)
    act(action, inspection, entry, picture, review)
    write_bytes(folder / REVIEW, to_json(review), durable=True)
    inspection = with_review(inspection, review)
    write_results(inspection, folder, report=True)
    return inspection
