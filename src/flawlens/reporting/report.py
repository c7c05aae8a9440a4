"""report.html: one file that opens with no network."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path

import jinja2

from flawlens.core.card import Card
from flawlens.core.files import replacing
from flawlens.core.findings import Finding, Inspection
from flawlens.reporting.pictures import Illustration


def write_report(inspection: Inspection, card: Card, illustrations: Mapping[str, Illustration], path: Path) -> None:
    """`illustrations` has one entry for each input with findings, by its path."""
    findings: dict[str, list[Finding]] = defaultdict(list)
    for finding in inspection.findings:
        findings[finding.sightings[0].path].append(finding)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("flawlens.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("report.html").stream(
        inspection=inspection,
        card=card,
        findings=findings,
        illustrations=illustrations,
        class_counts=Counter(finding.class_name for finding in inspection.findings).most_common(),
        class_scores={score.name: score for score in card.scores.classes} if card.scores else {},
    )
    with replacing(path) as draft:
        page.dump(str(draft), encoding="utf-8")
