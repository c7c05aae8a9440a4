"""The architectures that can be trained, with their size and cost."""

import msgspec

from flawlens.core.model_card import Options
from flawlens.workflows.optional_dependencies import require_extra


class ArchitectureSummary(msgspec.Struct, frozen=True):
    name: str
    parameters: int
    gflops: float
    choose_when: str
    options: Options  # with their defaults


def list_models() -> list[ArchitectureSummary]:
    """Each architecture is built and counted, for 6 classes at 640 px, before folding."""
    require_extra("train")
    from flawlens.models.architectures import ARCHITECTURES, default_options
    from flawlens.models.counting import count

    summaries = []
    for name, architecture in ARCHITECTURES.items():
        size = count(name)
        summaries.append(
            ArchitectureSummary(
                name, size.parameters, round(size.gflops, 2), architecture.choose_when, default_options(name)
            )
        )
    return summaries
