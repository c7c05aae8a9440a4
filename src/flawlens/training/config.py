"""From what the user asked for to a plan and a network: new, fine-tuned from another run, or resumed."""

import random
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from msgspec.structs import replace

from flawlens.core.errors import FlawlensError
from flawlens.core.model_card import Options
from flawlens.datasets.dataset import Sample
from flawlens.datasets.fingerprints import merge_fingerprints
from flawlens.models.architectures import ARCHITECTURES, build, default_options, parse_options, task_of
from flawlens.models.network import seeded
from flawlens.training import distributed
from flawlens.training.batches import Batches
from flawlens.training.checkpoints import carry_over, load_checkpoint, load_weights
from flawlens.training.input_layout import Framing, choose_framing, frame_patches
from flawlens.training.picture_cache import load_pictures
from flawlens.training.recipes import DEFAULT_RECIPE, Recipe, recipe_named
from flawlens.training.run_state import Plan, State
from flawlens.training.trainer import Learner, to_images

DEFAULT_ARCHITECTURE = "flawnet"
EXAMPLES, EXAMPLE_SIDE, EXAMPLE_PIXELS = 64, 256, 10**8  # the last bounds the photos that they are cut from


@dataclass(frozen=True, kw_only=True)
class Request:
    """None leaves the choice to the data, the starting weights or the checkpoint."""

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


def architecture_for(request: Request, checkpoint: Path | None) -> str:
    if checkpoint:
        return load_checkpoint(checkpoint)[0].plan.architecture
    if request.weights:
        source = load_weights(request.weights)[0].architecture
        if request.architecture not in (None, source):
            raise FlawlensError(f"The model to start from is a {source}, not a {request.architecture}.")
        return source
    # A paper's recipe has the name of its architecture, which it trains unless another is asked for.
    return request.architecture or (request.recipe if request.recipe in ARCHITECTURES else DEFAULT_ARCHITECTURE)


def begin(
    request: Request,
    samples: Sequence[Sample],
    classes: list[str],
    data_fingerprint: str,
    trained_on: bytes,
    device: torch.device,
) -> tuple[Plan, Learner]:
    architecture = architecture_for(request, None)
    limits, harden = request.limits, request.harden
    if request.weights:
        source, source_network = load_weights(request.weights)
        if not _agree(source.architecture, request.options, source.options):
            raise FlawlensError("The model to start from has other options. Leave out --option, and they are kept.")
        options, trained_on, harden = source.options, trained_on + source.trained_on, harden or source.hardened
        if terms := [
            text for text in (source.credit, source.licence) if text not in (None, request.credit, request.licence)
        ]:
            limits = [*limits, f"Fine-tuned from a model with this credit and licence: {' '.join(map(str, terms))}"]
    else:
        options = parse_options(architecture, request.options)

    recipe = recipe_named(request.recipe or DEFAULT_RECIPE, architecture)
    recipe = replace(recipe, harden=harden, batch_size=recipe.batch_size * distributed.size())
    recipe = replace(recipe, quarter_turns=recipe.quarter_turns and not request.upright)
    if task_of(architecture) != "patch_class":
        framing = choose_framing(samples, request.input_size or recipe.input_size)
    elif recipe.mosaic or recipe.mixup:
        raise FlawlensError(f"The recipe {recipe.name} mixes pictures, which a patch classifier cannot learn from.")
    else:
        framing = frame_patches(samples, request.input_size)
    plan = Plan(
        architecture=architecture,
        options=options,
        classes=classes,
        framing=framing,
        recipe=recipe,
        epochs=request.epochs or (None if request.minutes else recipe.epochs),
        minutes=request.minutes,
        seed=request.seed or 0,
        data_fingerprint=data_fingerprint,
        trained_on=merge_fingerprints(trained_on),
        mm_per_px=request.mm_per_px,
        credit=request.credit,
        licence=request.licence,
        limits=limits,
    )
    with seeded(plan.seed):
        network = build(architecture, len(classes), options)
        if request.weights:
            carry_over(source_network, source.classes, network, classes)
        elif network.starts_pretrained if request.pretrained is None else request.pretrained:
            network.load_pretrained(examples(samples, framing, plan.seed))
    return plan, Learner(network, plan.recipe, device)


def resume(
    request: Request, checkpoint: Path, data_fingerprint: str, device: torch.device
) -> tuple[Plan, State, Learner]:
    stored, tensors = load_checkpoint(checkpoint)
    plan = stored.plan
    if plan.data_fingerprint != data_fingerprint:
        raise FlawlensError(
            f"The pictures or labels are not those that {checkpoint.parent} was started on. "
            "Restore them, or start a new run."
        )
    settings = {
        "--arch": (request.architecture, plan.architecture),
        "--recipe": (request.recipe, plan.recipe.name),
        "--harden": (",".join(request.harden) or None, ",".join(plan.recipe.harden)),
        "--input-size": (request.input_size, plan.framing.input_size),
        "--epochs": (request.epochs, plan.epochs),
        "--minutes": (request.minutes, plan.minutes),
        "--seed": (request.seed, plan.seed),
        "--mm-per-px": (request.mm_per_px, plan.mm_per_px),
        "--credit": (request.credit, plan.credit),
        "--licence": (request.licence, plan.licence),
    }
    for option, (asked, planned) in settings.items():
        if asked not in (None, planned):
            raise FlawlensError(
                f"{checkpoint.parent} was not started with {option} {asked}, and a resumed run keeps its settings. "
                "Leave the option out or, to train on from a finished run, use --from."
            )
    if request.upright and plan.recipe.quarter_turns:
        raise FlawlensError(f"{checkpoint.parent} was not started with --upright. Leave the option out.")
    if not _agree(plan.architecture, request.options, plan.options):
        raise FlawlensError(f"{checkpoint.parent} was started with other options. Leave out --option.")
    with seeded():
        network = build(plan.architecture, len(plan.classes), plan.options)
    learner = Learner(network, plan.recipe, device)
    learner.restore(tensors)
    return plan, stored.state, learner


def examples(samples: Sequence[Sample], framing: Framing, seed: int) -> torch.Tensor:
    """One batch as training will show it, in windows small enough for any computer."""
    room = EXAMPLE_PIXELS // int(framing.picture_size.median**2) + 1
    chosen = random.Random(seed).sample(list(samples), min(len(samples), EXAMPLES, room))
    pictures = load_pictures(chosen, framing, Path(tempfile.gettempdir()))
    batches = Batches(*pictures, min(framing.input_size, EXAMPLE_SIDE), Recipe(batch_size=EXAMPLES), seed)
    return to_images(batches.at(0, progress=0).pixels)


def _agree(architecture: str, asked: Options, stored: Options) -> bool:
    return parse_options(architecture, asked).items() <= (default_options(architecture) | stored).items()
