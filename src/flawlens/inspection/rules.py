"""Rules that give a finding a severity and an action, from its class and its length."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from flawlens.core.errors import FlawlensError
from flawlens.core.findings import Finding
from flawlens.core.rule import Rule
from flawlens.core.text import read_yaml, reading


class _File(msgspec.Struct, forbid_unknown_fields=True):
    rules: Annotated[list[Rule], msgspec.Meta(min_length=1)]
    format: Literal[1] = 1


def read_rules(path: Path, classes: Sequence[str]) -> list[Rule]:
    """A class that the model lacks is refused: if it is a misspelling, its defects would get a milder rule."""
    with reading(path):
        content = msgspec.convert(read_yaml(path), dict[str, Any])
        listed = msgspec.convert(content.get("rules", []), list[dict[str, Any]])
        rules = msgspec.convert(content | {"rules": list(map(_with_points, listed))}, _File, strict=False).rules
    if unknown := [name for rule in rules for name in rule.names if name not in classes]:
        raise FlawlensError(f"{path} has a rule for {unknown[0]!r}. The model's classes are: {', '.join(classes)}.")
    return rules


def _with_points(rule: dict[str, Any]) -> dict[str, Any]:
    """A decimal comma becomes a point, unless it may be one between thousands."""
    lengths = {key: str(value) for key, value in rule.items() if key.startswith(("min_", "max_"))}
    return rule | {key: re.sub(r"^(\d+),(\d\d?)$", r"\1.\2", value) for key, value in lengths.items()}


def grade(finding: Finding, rules: Sequence[Rule]) -> Finding:
    """The most severe rule that covers it decides. If a more severe one might, but needs a scale, none does."""
    lengths = max(finding.size.px), max(finding.size.mm) if finding.size.mm else None
    answers = [(rule, rule.covers(finding.class_name, *lengths)) for rule in rules]
    possible = [(rule, covers) for rule, covers in answers if covers is not False]
    rule, certain = max(possible, key=lambda each: (each[0].severity, bool(each[1])), default=(None, None))
    if rule and certain:
        return msgspec.structs.replace(finding, severity=rule.severity, action=rule.action)
    return finding
