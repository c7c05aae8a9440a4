"""What a training run was asked to do, and how far it has come. Both are kept in its checkpoint."""

import msgspec

from flawlens.core.model_card import Card, Options
from flawlens.evaluation.default_thresholds import EVEN_ODDS
from flawlens.models.network import Network
from flawlens.training.input_size_choice import InputLayout
from flawlens.training.recipes import Recipe


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    """The settings of a run. They are fixed when it starts."""

    architecture: str
    options: Options = {}
    classes: list[str]
    layout: InputLayout = msgspec.field(name="framing")
    recipe: Recipe
    epochs: int | None  # the budget is this or `minutes`; with neither, the size of the data decides
    minutes: float | None
    seed: int
    data_fingerprint: str
    trained_on: bytes
    mm_per_px: float | None = None
    credit: str | None = None
    licence: str | None = None
    limits: list[str] = []

    def card(self, network: Network) -> Card:
        """The card of the plan's `network`, as far as it is known before training."""
        return Card(
            architecture=self.architecture,
            options=self.options,
            recipe=self.recipe.name,
            hardened=self.recipe.harden,
            classes=self.classes,
            thresholds=dict.fromkeys(self.classes, EVEN_ODDS),  # until export has fitted them
            needs_nms=network.needs_nms,
            fixed_input=network.fixed_input,
            task=network.task,
            trained_on=self.trained_on,
            mm_per_px=self.mm_per_px,
            credit=self.credit,
            licence=self.licence,
            limits=self.limits,
            **msgspec.structs.asdict(self.layout),
        )


class HistoryRow(msgspec.Struct):
    """A row of history.csv: the mean losses since the last row, and the validation's results if there was one."""

    epoch: float
    seconds: float
    losses: dict[str, float]
    scores: dict[str, float] = {}
    val_loss: float | None = None


class State(msgspec.Struct):
    """How far a run has come."""

    step: int = 0
    progress: float = 0  # from 0 to 1; the schedule follows this
    seconds: float = 0  # spent so far, over all resumptions
    validation_pictures: int = msgspec.field(default=0, name="watched")  # how many are scored during training
    validation_seconds: float = 0  # what scoring all of them would take
    history: list[HistoryRow] = []
