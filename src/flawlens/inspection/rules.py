"""Rules that give a finding a severity and an action, from its class and its length."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from flawlens.core.errors import FlawlensError
from flawlens.core.findings import Finding, Severity
from flawlens.core.text import read_yaml, reading

Length = Annotated[float, msgspec.Meta(ge=0)]


class Rule(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """It covers lengths from the minimum, up to but without the maximum."""

    classes: str | list[str] | None = msgspec.field(name="class", default=None)  # None is every class
    min_mm: Length = 0
    max_mm: Length = math.inf
    min_px: Length = 0
    max_px: Length = math.inf
    severity: Severity
    action: str | None = None

    def __post_init__(self) -> None:
        if not (self.min_mm < self.max_mm and self.min_px < self.max_px):
            raise ValueError("A rule's minimum must be less than its maximum")

    @property
    def names(self) -> list[str]:
        return [self.classes] if isinstance(self.classes, str) else self.classes or []

    def covers(self, class_name: str, pixels: float, millimetres: float | None) -> bool | None:
        """None if that depends on millimetres, and they are unknown."""
        if (self.classes is not None and class_name not in self.names) or not self.min_px <= pixels < self.max_px:
            return False
        if millimetres is None:
            return True if (self.min_mm, self.max_mm) == (0, math.inf) else None
        return self.min_mm <= millimetres < self.max_mm


class _File(msgspec.Struct, forbid_unknown_fields=True):
    rules: Annotated[list[Rule], msgspec.Meta(min_length=1)]
    format: Literal[1] = 1


def read_rules(path: Path, classes: Sequence[str]) -> list[Rule]:
    """A class that the model lacks is refused: if it is a misspelling, its defects would get a milder rule."""
    with reading(path, msgspec.ValidationError):
        rules = msgspec.convert(read_yaml(path), _File, strict=False).rules
    if unknown := [name for rule in rules for name in rule.names if name not in classes]:
        raise FlawlensError(f"{path} has a rule for {unknown[0]!r}. The model's classes are: {', '.join(classes)}.")
    return rules


def grade(finding: Finding, rules: Sequence[Rule]) -> Finding:
    """The most severe rule that covers it decides. If a more severe one might, but needs a scale, none does."""
    lengths = max(finding.size.px), max(finding.size.mm) if finding.size.mm else None
    answers = [(rule, rule.covers(finding.class_name, *lengths)) for rule in rules]
    possible = [(rule, covers) for rule, covers in answers if covers is not False]
    rule, certain = max(possible, key=lambda each: (each[0].severity, bool(each[1])), default=(None, None))
    if rule and certain:
        return msgspec.structs.replace(finding, severity=rule.severity, action=rule.action)
    return finding
