"""Comparing inspections of one asset, oldest first."""

from collections.abc import Sequence
from pathlib import Path

from flawlens.core.errors import FlawlensError
from flawlens.core.files import PathLike, common_folder, path_in, printable
from flawlens.core.folder_lock import writing_in
from flawlens.core.schemas.comparison import Compared, Comparison, Defect
from flawlens.core.schemas.findings import Inspection
from flawlens.inspection.association.defect_history import GROWTH_RATIO, follow_defects
from flawlens.inspection.association.inspection_order import out_of_order
from flawlens.inspection.review.apply import read_reviewed
from flawlens.media.image_ops import one_thread_each
from flawlens.reporting.comparison_report import COMPARISON_FILES, write_comparison


def compare(*results: PathLike, out: PathLike = "flawlens-comparison") -> Comparison:
    """Follow each defect through several inspections of one asset.

    Args:
        results: two or more folders that `inspect` wrote, the oldest first. Their photos must still be in place.
        out: the folder for comparison.html, comparison.csv and comparison.json.

    Returns:
        The content of comparison.json: each defect with its change and history, and the photos with no partner.
    """
    if len(results) < 2:
        raise FlawlensError("Name two or more folders that `flawlens inspect` wrote, the oldest first.")
    places = [Path(each).resolve() for each in results]
    inspections = [read_reviewed(Path(each)) for each in results]
    common = common_folder(place.parent for place in places)
    compared = [
        Compared(printable(path_in(common, place)), each.created, each.model.name)
        for place, each in zip(places, inspections, strict=True)
    ]
    if swapped := out_of_order(inspections):
        later, earlier = (compared[index].name for index in swapped)
        raise FlawlensError(
            f"By the dates of their photos, {later} is later than {earlier}, so these inspections are not in order. "
            "Name the oldest first."
        )
    with writing_in(out, COMPARISON_FILES) as folder, one_thread_each():
        defects, unpaired, pairs = follow_defects(inspections)
        notes = _notes(inspections, defects)
        comparison = Comparison(inspections=compared, pairs=pairs, notes=notes, unpaired=unpaired, defects=defects)
        write_comparison(comparison, inspections, folder)
    return comparison


def _notes(inspections: Sequence[Inspection], defects: Sequence[Defect]) -> list[str]:
    notes = []
    if any(each.model != inspections[0].model for each in inspections):
        notes.append("The inspections used different models or thresholds, which alone can make a finding come or go.")
    ratios = [each.area_ratio for each in defects if each.area_ratio]
    if 2 * sum(ratio <= 1 / GROWTH_RATIO for ratio in ratios) > len(ratios):
        notes.append("Most defects are smaller than they were. Check that the oldest inspection was named first.")
    return notes
