"""report.html: one file that opens with no network."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import jinja2

from flawlens.core.card import Card
from flawlens.core.files import replacing
from flawlens.core.findings import Finding, Inspection
from flawlens.reporting.pictures import Illustration


def write_report(inspection: Inspection, card: Card, illustrations: Sequence[Illustration], path: Path) -> None:
    scenes: dict[tuple[str, float | None], list[tuple[Finding, Illustration]]] = defaultdict(list)
    for finding, illustration in zip(inspection.findings, illustrations, strict=True):
        scenes[finding.sightings[0].path, finding.sightings[0].time].append((finding, illustration))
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
        scenes=scenes,
        inputs={entry.path: entry for entry in inspection.inputs},
        class_counts=Counter(finding.class_name for finding in inspection.findings).most_common(),
        class_scores={score.name: score for score in card.scores.classes} if card.scores else {},
    )
    with replacing(path) as draft:
        page.dump(str(draft), encoding="utf-8")
