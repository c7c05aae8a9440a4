"""Whether inspections were given oldest first, by the dates of their photos."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import combinations
from pathlib import PurePath

from flawlens.core.schemas.findings import Inspection

_DAY, _TIME = r"(0[1-9]|1[0-2])[-_.]?(0[1-9]|[12]\d|3[01])", r"([01]\d|2[0-3])[-_.]?[0-5]\d[-_.]?[0-5]\d"
# 2027-01-05, with or without a time, or 270105183000. A shorter number is too often no date.
_DATE = re.compile(rf"(?<!\d)((19|20)\d\d[-_.]?{_DAY}([-_ T]?{_TIME})?|\d\d{_DAY}{_TIME})(?!\d)")
_YEAR_LAST = "%d%m%y%H%M%S", "%m%d%y%H%M%S"  # other ways to read the second kind
_LONGEST_GAP = timedelta(days=3650)  # between two inspections. A reading that puts them further apart is not meant


def out_of_order(inspections: Sequence[Inspection]) -> tuple[int, int] | None:
    """The indices of two `inspections` of which the first has the later photos. None if no dates say so.

    The cameras' times decide. Without them, the dates in the paths do.
    """
    times = [max((entry.taken for entry in each.inputs if entry.taken), default="") for each in inspections]
    dates = [_dates_in_paths(each) for each in inspections]
    for first, second in combinations(range(len(inspections)), 2):
        if times[first] and times[second]:
            if times[first] > times[second]:
                return first, second
        elif _all_later(dates[first], dates[second]):
            return first, second
    return None


def _dates_in_paths(inspection: Inspection) -> list[str]:
    """The digits of each input's date, from its path or else from its folder's name. Empty if one has none."""
    folder = _DATE.search(PurePath(inspection.root).name)
    found = [_DATE.search(entry.path) or folder for entry in inspection.inputs]
    return [re.sub(r"\D", "", each[0]) for each in found if each] if all(found) else []


def _all_later(dates: list[str], others: list[str]) -> bool:
    """Only dates of one length are written in the same way."""
    if not (dates and others) or len({len(each) for each in dates + others}) > 1:
        return False
    return min(dates) > max(others) and not _in_order_if_year_is_last(min(dates), max(others))


def _in_order_if_year_is_last(first: str, second: str) -> bool:
    """311226183000 is later than 050127183000 only if the year comes first. It may also be 31 December 2026."""
    for layout in _YEAR_LAST:
        with suppress(ValueError):  # they are no dates in this layout
            if timedelta(0) < datetime.strptime(second, layout) - datetime.strptime(first, layout) < _LONGEST_GAP:
                return True
    return False
