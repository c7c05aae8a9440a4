"""Rules that give a finding a severity and an action, from its class and its length."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from flawlens.core.errors import FlawlensError
from flawlens.core.schemas.findings import Finding, Rule
from flawlens.core.text_files import read_yaml, reading


class _File(msgspec.Struct, forbid_unknown_fields=True):
    rules: Annotated[list[Rule], msgspec.Meta(min_length=1)]
    format: Literal[1] = 1


def read_rules(path: Path, classes: Sequence[str]) -> list[Rule]:
    """The rules in the YAML file `path`, for a model with these `classes`.

    Any other class is refused: if it is a misspelling, its defects would get a milder rule.
    """
    with reading(path):
        content = msgspec.convert(read_yaml(path), dict[str, Any])
        listed = msgspec.convert(content.get("rules", []), list[dict[str, Any]])
        content["rules"] = [_with_decimal_points(rule) for rule in listed]
        rules = msgspec.convert(content, _File, strict=False).rules
    if unknown := [name for rule in rules for name in rule.names if name not in classes]:
        raise FlawlensError(f"{path} has a rule for {unknown[0]!r}. The model's classes are: {', '.join(classes)}.")
    return rules


def _with_decimal_points(rule: dict[str, Any]) -> dict[str, Any]:
    """A decimal comma becomes a point, unless it may be one between thousands."""
    lengths = {key: str(value) for key, value in rule.items() if key.startswith(("min_", "max_"))}
    return rule | {key: re.sub(r"^(\d+),(\d\d?)$", r"\1.\2", value) for key, value in lengths.items()}


def grade(finding: Finding, rules: Sequence[Rule]) -> Finding:
    """The `finding` with its severity and action by the `rules`.

    If several classes claim it, it takes the most severe one, unless a person has decided on it.
    """
    if not rules:
        return finding
    options = [finding]
    if not finding.review:
        options += (_as_class(finding, name) for name in finding.other_classes)
    graded = (_with_rule(option, rules) for option in options)
    return max(graded, key=lambda each: each.severity_bounds)


def _as_class(finding: Finding, name: str) -> Finding:
    others = {finding.class_name: finding.confidence, **finding.other_classes}
    return replace(finding, class_name=name, confidence=others.pop(name), other_classes=others)


def _with_rule(finding: Finding, rules: Sequence[Rule]) -> Finding:
    """The most severe rule that covers it decides. If a more severe one might, but needs a scale, it gets bounds.

    It then gets no action either: the milder rule's may be to accept the part.
    """
    lengths = max(finding.size.px), max(finding.size.mm) if finding.size.mm else None
    answers = [(rule, rule.covers(finding.class_name, *lengths)) for rule in rules]
    certain = max((rule for rule, covers in answers if covers), key=lambda rule: rule.severity, default=None)
    most = max((rule.severity for rule, covers in answers if covers is not False), default=None)
    if certain and certain.severity == most:
        return replace(finding, severity=most, action=certain.action, min_severity=None, max_severity=None)
    least = certain.severity if certain else None
    return replace(finding, severity=None, action=None, min_severity=least, max_severity=most)
