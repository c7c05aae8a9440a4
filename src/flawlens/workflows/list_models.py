"""The architectures that can be trained, with their size and cost."""

import msgspec

from flawlens.core.model_card import Options
from flawlens.workflows.optional_dependencies import require_extra


class ArchitectureSummary(msgspec.Struct, frozen=True):
    """A row of `flawlens models`."""

    name: str
    parameters: int
    gflops: float
    choose_when: str
    options: Options  # with their defaults


def list_models() -> list[ArchitectureSummary]:
    """Every architecture that `train` takes, counted for 6 classes at 640 px, before folding."""
    require_extra("train")
    from flawlens.models.architectures import ARCHITECTURES, default_options
    from flawlens.models.counting import count

    summaries = []
    for name, architecture in ARCHITECTURES.items():
        size = count(name)
        gflops, options = round(size.gflops, 2), default_options(name)
        summaries.append(ArchitectureSummary(name, size.parameters, gflops, architecture.choose_when, options))
    return summaries
