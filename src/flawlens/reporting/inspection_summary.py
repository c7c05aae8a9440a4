"""The counts at the top of a report, which `inspect` also prints."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from flawlens.core.schemas.findings import Finding, Input, worst_first


@dataclass(frozen=True)
class Summary:
    """Some inputs and their findings. Rejected and merged findings are left out."""

    inputs: Sequence[Input]
    to_act_on: list[Finding]  # the worst first
    unassessed_findings: list[Finding]  # doubtful ones in inputs that were not wholly assessed

    @property
    def with_findings(self) -> set[str]:
        """The paths of the inputs with a finding to act on. Some of them may be only partly assessed."""
        return {finding.sightings[0].path for finding in self.to_act_on}

    @property
    def clear(self) -> list[Input]:
        """The inputs that are clear."""
        return [entry for entry in self.inputs if entry.status == "clear"]

    @property
    def unassessed(self) -> list[Input]:
        """The inputs that were not wholly assessed."""
        return [entry for entry in self.inputs if not entry.assessed]

    @property
    def unassessed_with_findings(self) -> int:
        """How many inputs are both among `unassessed` and among `with_findings`."""
        return len(self.with_findings.intersection(entry.path for entry in self.unassessed))

    def by_folder(self) -> dict[str, "Summary"]:
        """A summary for each folder: that with the worst finding first, and those with none by their names."""
        inputs, findings = defaultdict(list), defaultdict(list)
        for entry in self.inputs:
            inputs[folder_of(entry.path)].append(entry)
        folders = {entry.path: name for name, members in inputs.items() for entry in members}
        for finding in self.to_act_on + self.unassessed_findings:
            findings[folders[finding.sightings[0].path]].append(finding)
        return {name: summarise(inputs[name], findings[name]) for name in dict.fromkeys([*findings, *sorted(inputs)])}


def summarise(inputs: Sequence[Input], findings: Sequence[Finding]) -> Summary:
    """The summary of `inputs` and of the `findings` in them."""
    by_path = {entry.path: entry for entry in inputs}
    summary = Summary(inputs, [], [])
    for finding in worst_first(findings, inputs):
        if finding.needs_action(by_path[finding.sightings[0].path]):
            summary.to_act_on.append(finding)
        elif finding.stands:
            summary.unassessed_findings.append(finding)
    return summary


def folder_of(path: str) -> str:
    """The folder of the input at `path`. It is "." for the top folder, and for a stream."""
    return "." if "://" in path else str(PurePosixPath(path).parent)


def severity_text(finding: Finding) -> str:
    """What the rules say of a `finding`: "severity 3", "at least severity 3, needs a scale" or "no rule"."""
    if finding.severity:
        return f"severity {finding.severity}"
    if finding.min_severity:
        return f"at least severity {finding.min_severity}, needs a scale"
    return "needs a scale" if finding.max_severity else "no rule"
