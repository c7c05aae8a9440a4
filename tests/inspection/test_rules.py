import csv
import json

import pytest

from flawlens.core.errors import FlawlensError
from flawlens.core.schemas.findings import Finding, Rule, Size
from flawlens.inspection.rules import grade, read_rules
from tests.support import ROOT, run_flawlens, write

GEARS = ["pitting", "scuffing", "broken tooth"]
BLADES = ["Dirt", "Oil LEAKAGE", "Pin Hole"]


def severity(example, classes, name, mm):
    finding = Finding(class_name=name, confidence=0.99, size=Size((30, 20), mm), sightings=[])
    return grade(finding, read_rules(ROOT / "examples" / "rules" / example, classes)).severity


@pytest.mark.parametrize(
    ("name", "mm", "expected"),
    [("pitting", (0.4, 0.1), 1), ("pitting", (0.1, 0.5), 3), ("scuffing", (2, 2), 4), ("broken tooth", None, 5)],
)
def test_class_and_longer_side_give_the_severity(name, mm, expected):
    assert severity("gears.yaml", GEARS, name, mm) == expected


def test_the_most_severe_rule_wins_and_without_a_scale_a_mild_one_is_not_believed():
    graded = [severity("blades.yaml", BLADES, "Pin Hole", mm) for mm in ((3, 3), (12, 3), None)]
    assert graded == [2, 3, None]
    assert severity("blades.yaml", BLADES, "Dirt", None) == 1


def test_without_a_scale_the_class_that_may_be_worst_gives_the_bounds_and_no_action():
    rules = read_rules(ROOT / "examples" / "rules" / "blades.yaml", BLADES)
    seen = Finding(
        class_name="Pin Hole", confidence=0.9, other_classes={"Oil LEAKAGE": 0.5}, size=Size((30, 20)), sightings=[]
    )
    graded = grade(seen, rules)
    assert (graded.class_name, graded.min_severity, graded.max_severity, graded.action) == ("Oil LEAKAGE", 3, 4, None)
    graded = grade(graded, [*rules, Rule(classes="Pin Hole", severity=5)])
    assert (graded.class_name, graded.severity, graded.max_severity) == ("Pin Hole", 5, None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("rules: [{class: Pitting, severity: 1}]", "classes are: pitting"),
        ("rules: [{severity: 6}]", "<= 5"),
        ("rules: [{severity: 1, min_size: 3}]", "min_size"),
        ("rules: [{severity: 1, min_mm: 3, max_mm: 2}]", "less than"),
        ("rules: [{severity: 1, severity: 5}]", "twice"),
        ("rules:\n- severity: 1\n  min_mm: 1,500", "min_mm"),
        ("", "cannot be read"),
    ],
)
def test_a_mistake_in_the_rules_is_named(tmp_path, text, cause):
    with pytest.raises(FlawlensError, match=cause):
        read_rules(write(tmp_path / "rules.yaml", text), GEARS)


def test_the_gate(photos, tmp_path):
    def gate(rule, *options):
        rules = write(tmp_path / "rules.yaml", f"rules: [{rule}]")
        return run_flawlens("inspect", photos, "--model", "steel", "--rules", rules, *options, cwd=tmp_path).returncode

    assert gate("{class: patches, severity: 1}", "--fail-on", "5") == 1  # no rule covers the scratch
    long = "{class: scratches, min_mm: 10, severity: 3, action: =Regrind}"
    assert [gate(long, "--mm-per-px", "0.2", "--fail-on", level) for level in ("3", "4")] == [1, 0]
    [finding] = json.loads((tmp_path / "flawlens-out" / "findings.json").read_text())["findings"]
    assert finding["size"]["mm"] == pytest.approx([0.2 * side for side in finding["size"]["px"]])
    assert (finding["severity"], finding["size"]["approximate"]) == (3, False)
    with (tmp_path / "flawlens-out" / "findings.csv").open(encoding="utf-8-sig") as file:
        assert [(row["severity"], row["action"]) for row in csv.DictReader(file)] == [("3", "'=Regrind")]
