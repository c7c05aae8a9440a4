"""A run's configuration: from the user's options to a Plan and a Trainer, for a new, fine-tuned or resumed run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from msgspec.structs import replace

from flawlens.core.errors import FlawlensError
from flawlens.core.model_card import Options
from flawlens.datasets.dataset import Sample
from flawlens.datasets.fingerprints import merge_fingerprints
from flawlens.models.architectures import (
    ARCHITECTURES,
    build,
    default_options,
    network_class,
    parse_options,
    pretrained_warning,
)
from flawlens.models.network import seeded
from flawlens.training import distributed
from flawlens.training.by_task import TRAINING
from flawlens.training.checkpoints import load_checkpoint, load_weights, transfer_weights
from flawlens.training.input_size_choice import label_sides
from flawlens.training.pretraining import pretrain
from flawlens.training.recipes import DEFAULT_RECIPE, recipe_named
from flawlens.training.run_state import Plan, State
from flawlens.training.trainer import Trainer

DEFAULT_ARCHITECTURE = "flawnet"


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """The options of `flawlens.train`. None leaves the choice to the data, the starting weights or the checkpoint."""

    architecture: str | None
    options: Options
    recipe: str | None
    harden: tuple[str, ...]
    upright: bool
    weights: Path | None
    pretrained: bool | None
    input_size: int | None
    epochs: int | None
    minutes: float | None
    seed: int | None
    mm_per_px: float | None
    credit: str | None
    licence: str | None
    limits: list[str]


def architecture_for(config: TrainConfig, checkpoint: Path | None) -> str:
    """The name of the architecture that the `config` trains, or that the `checkpoint` resumes."""
    if checkpoint:
        return load_checkpoint(checkpoint)[0].plan.architecture
    if config.weights:
        source = load_weights(config.weights)[0].architecture
        if config.architecture not in (None, source):
            raise FlawlensError(f"The model to start from is a {source}, not a {config.architecture}.")
        return source
    # A paper's recipe has the name of its architecture, which it trains unless another is asked for.
    return config.architecture or (config.recipe if config.recipe in ARCHITECTURES else DEFAULT_ARCHITECTURE)


def start_run(
    config: TrainConfig,
    samples: Sequence[Sample],
    classes: list[str],
    data_fingerprint: str,
    trained_on: bytes,
    device: torch.device,
) -> tuple[Plan, Trainer]:
    """Plan a new run of the `config` on the training `samples`, and build its network on the `device`.

    `data_fingerprint` identifies the data for `resume_run`. `trained_on` identifies the photos, for the card.
    """
    architecture = architecture_for(config, None)
    limits, harden = config.limits, config.harden
    if config.weights:
        source, source_network = load_weights(config.weights)
        if not _options_agree(source.architecture, config.options, source.options):
            raise FlawlensError("The model to start from has other options. Leave out --option, and they are kept.")
        options, trained_on, harden = source.options, trained_on + source.trained_on, harden or source.hardened
        known = (config.credit, config.licence)
        if terms := [text for text in (source.credit, source.licence) if text is not None and text not in known]:
            limits = [*limits, f"Fine-tuned from a model with this credit and licence: {' '.join(terms)}"]
    else:
        options = parse_options(architecture, config.options)
        if config.pretrained and (warning := pretrained_warning(architecture)):
            limits = [*limits, warning]

    recipe = recipe_named(config.recipe or DEFAULT_RECIPE, architecture)
    recipe = replace(recipe, harden=harden, batch_size=recipe.batch_size * distributed.world_size())
    recipe = replace(recipe, quarter_turns=recipe.quarter_turns and not config.upright)
    kind = network_class(architecture)
    task = TRAINING[kind.task]
    if (recipe.mosaic or recipe.mixup) and not task.can_mix:
        raise FlawlensError(f"The recipe {recipe.name} mixes pictures, which a patch classifier cannot learn from.")
    layout = task.layout(samples, config.input_size or kind.patch_side or recipe.input_size)
    plan = Plan(
        architecture=architecture,
        options=options,
        classes=classes,
        layout=layout,
        recipe=recipe,
        epochs=config.epochs or (None if config.minutes else recipe.epochs),
        minutes=config.minutes,
        seed=config.seed or 0,
        data_fingerprint=data_fingerprint,
        trained_on=merge_fingerprints(trained_on),
        mm_per_px=config.mm_per_px,
        credit=config.credit,
        licence=config.licence,
        limits=limits,
    )
    with seeded(plan.seed):
        network = build(architecture, len(classes), options)
        network.fit_anchors(torch.from_numpy(label_sides(samples, layout)))  # starting weights bring their own
        if config.weights:
            transfer_weights(source_network, source.classes, network, classes)
        elif network.starts_pretrained if config.pretrained is None else config.pretrained:
            pretrain(network, samples, layout, plan.seed, device)
    return plan, Trainer(network, plan.recipe, device)


def resume_run(
    config: TrainConfig, checkpoint: Path, data_fingerprint: str, device: torch.device
) -> tuple[Plan, State, Trainer]:
    """Load the `checkpoint` onto the `device`. Refuse it if the `config` or the `data_fingerprint` has changed."""
    stored, tensors = load_checkpoint(checkpoint)
    plan = stored.plan
    if plan.data_fingerprint != data_fingerprint:
        raise FlawlensError(
            f"The pictures or labels are not those that {checkpoint.parent} was started on. "
            "Restore them, or start a new run."
        )
    settings = {
        "--arch": (config.architecture, plan.architecture),
        "--recipe": (config.recipe, plan.recipe.name),
        "--harden": (",".join(config.harden) or None, ",".join(plan.recipe.harden)),
        "--input-size": (config.input_size, plan.layout.input_size),
        "--epochs": (config.epochs, plan.epochs),
        "--minutes": (config.minutes, plan.minutes),
        "--seed": (config.seed, plan.seed),
        "--mm-per-px": (config.mm_per_px, plan.mm_per_px),
        "--credit": (config.credit, plan.credit),
        "--licence": (config.licence, plan.licence),
    }
    for option, (given, planned) in settings.items():
        if given not in (None, planned):
            raise FlawlensError(
                f"{checkpoint.parent} was not started with {option} {given}, and a resumed run keeps its settings. "
                "Leave the option out or, to train on from a finished run, use --from."
            )
    if config.upright and plan.recipe.quarter_turns:
        raise FlawlensError(f"{checkpoint.parent} was not started with --upright. Leave the option out.")
    if not _options_agree(plan.architecture, config.options, plan.options):
        raise FlawlensError(f"{checkpoint.parent} was started with other options. Leave out --option.")
    with seeded():
        network = build(plan.architecture, len(plan.classes), plan.options)
    trainer = Trainer(network, plan.recipe, device)
    trainer.load_state_dict(tensors)
    return plan, stored.state, trainer


def _options_agree(architecture: str, given: Options, stored: Options) -> bool:
    return parse_options(architecture, given).items() <= (default_options(architecture) | stored).items()
