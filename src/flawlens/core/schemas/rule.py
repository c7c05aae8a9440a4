"""A rule that gives a severity and an action to findings of some classes and lengths."""

from typing import Annotated

import msgspec

Severity = Annotated[int, msgspec.Meta(ge=1, le=5)]  # 5 is the worst
Length = Annotated[float, msgspec.Meta(ge=0)]


class Rule(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """It covers lengths from the minimum, up to but without the maximum."""

    classes: str | list[str] | None = msgspec.field(name="class", default=None)  # None is every class
    min_mm: Length = 0
    max_mm: Length | None = None
    min_px: Length = 0
    max_px: Length | None = None
    severity: Severity
    action: str | None = None

    def __post_init__(self) -> None:
        if not (_below(self.min_mm, self.max_mm) and _below(self.min_px, self.max_px)):
            raise ValueError("A rule's minimum must be less than its maximum")

    @property
    def names(self) -> list[str]:
        """The classes that it names; none if it is for every class."""
        return [self.classes] if isinstance(self.classes, str) else self.classes or []

    def covers(self, class_name: str, pixels: float, millimetres: float | None) -> bool | None:
        """Whether it covers a defect of this class and length. None if that needs `millimetres`, and there are none."""
        if (self.classes is not None and class_name not in self.names) or not (
            self.min_px <= pixels and _below(pixels, self.max_px)
        ):
            return False
        if millimetres is None:
            return True if (self.min_mm, self.max_mm) == (0, None) else None
        return self.min_mm <= millimetres and _below(millimetres, self.max_mm)


def _below(length: float, maximum: float | None) -> bool:
    return maximum is None or length < maximum
