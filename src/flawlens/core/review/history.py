"""A review in memory: its actions, which of them are undone, and the decisions that the others give."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePath

from flawlens.core.errors import FlawlensError
from flawlens.core.matching import greedy_match
from flawlens.core.review.decisions import PictureReview, replay
from flawlens.core.schemas.findings import Input, Inspection
from flawlens.core.schemas.review import LogEntry, Redo, Undo

PictureKey = tuple[str, str]


class Review:
    """The state after the `entries` of a log. It also covers pictures that the latest inspection lacks."""

    def __init__(self, entries: Iterable[LogEntry] = ()) -> None:
        self.entries: dict[str, LogEntry] = {}  # all of them, by the ids of their actions
        self.done: list[LogEntry] = []  # undo takes the last
        self.undone: list[LogEntry] = []  # redo takes the last
        self.pictures: dict[PictureKey, dict[int, PictureReview]] = defaultdict(dict)  # then by their numbers
        self.last_picture = self.last_decision = 0  # the highest numbers so far. None is given out twice
        self._done_by_picture: dict[int, list[LogEntry]] = defaultdict(list)
        for entry in {entry.picture: self._record(entry) for entry in entries}.values():
            self._replay_picture(entry)

    def add(self, entry: LogEntry) -> None:
        """Take in a new `entry`. Its picture gets a new `PictureReview`; no earlier one is ever changed."""
        self._replay_picture(self._record(entry))

    def target_of(self, action: Undo | Redo) -> LogEntry:
        """The entry that `action` undoes or redoes. Raises FlawlensError if another one is next in turn."""
        stack = self.done if isinstance(action, Undo) else self.undone
        if not stack or stack[-1].action.id != action.of:
            raise FlawlensError("That is no longer the last action. Is the review open in another tab?")
        return stack[-1]

    def of_inputs(self, inspection: Inspection, inputs: Sequence[Input]) -> dict[str, PictureReview]:
        """The review of each of these `inputs` of `inspection` that has one, by its path. It follows a moved file.

        If there are copies of a file, pass them all: each review goes to the copy whose path ends most like its own.
        """
        options = [
            (_shared_ending(full_path(inspection, entry), picture.file), row, picture)
            for row, entry in enumerate(inputs)
            for picture in self.pictures.get(picture_key(entry.path, entry.digest), {}).values()
        ]
        options.sort(key=lambda each: (-each[0], each[1], each[2].number))
        pictures = {picture.number: picture for _, _, picture in options}
        matches = greedy_match((row, picture.number) for _, row, picture in options)
        return {inputs[row].path: pictures[number] for row, number in matches.items()}

    def apart_from(self, pictures: Iterable[PictureReview]) -> list[PictureReview]:
        """The reviews of all pictures but these."""
        used = set(pictures)
        return [each for alike in self.pictures.values() for each in alike.values() if each not in used]

    def _record(self, entry: LogEntry) -> LogEntry:
        own = self._done_by_picture[entry.picture]
        if isinstance(entry.action, Undo):
            self.undone.append(self.target_of(entry.action))
            del self.done[-1], own[-1]
        elif isinstance(entry.action, Redo):
            self.done.append(self.target_of(entry.action))
            own.append(self.undone.pop())
        else:
            self.done.append(entry)
            own.append(entry)
            self.undone.clear()
        self.entries[entry.action.id] = entry
        self.last_picture = max(self.last_picture, entry.picture)
        self.last_decision = max([self.last_decision, *(each.decision for each in entry.subjects)])
        return entry

    def _replay_picture(self, entry: LogEntry) -> None:
        alike = self.pictures[picture_key(entry.file, entry.digest)]
        if own := self._done_by_picture[entry.picture]:
            alike[entry.picture] = replay(own)
        else:
            alike.pop(entry.picture, None)


def picture_key(path: str, digest: str) -> PictureKey:
    """What identifies a picture wherever it lies: its file's name and content."""
    return PurePath(path).name, digest


def full_path(inspection: Inspection, entry: Input) -> str:
    """The path of the input `entry` of an `inspection`, as the log stores it."""
    return f"{inspection.root}/{entry.path}"


def _shared_ending(first: str, second: str) -> int:
    """How many parts two paths share at their ends."""
    pairs = list(zip(reversed(PurePath(first).parts), reversed(PurePath(second).parts), strict=False))
    return next((count for count, (one, other) in enumerate(pairs) if one != other), len(pairs))
