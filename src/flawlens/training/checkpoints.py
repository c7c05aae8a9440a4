"""A run's two safetensors files: the checkpoint to resume from, and the weights to fine-tune from."""

from pathlib import Path
from typing import TypeVar

import msgspec
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from flawlens.core.errors import FlawlensError
from flawlens.core.files import write_bytes
from flawlens.core.model_card import Options, migrate_options
from flawlens.core.schemas.versions import refuse_newer
from flawlens.models.architectures import build
from flawlens.models.network import Network, seeded
from flawlens.training.run_state import Plan, State

FORMAT = 2
Header = TypeVar("Header")


class Checkpoint(msgspec.Struct):
    """The header of checkpoint.safetensors."""

    plan: Plan
    state: State


class Weights(msgspec.Struct):
    """The header of weights.safetensors: how to build the network, and what a fine-tuned card inherits."""

    architecture: str
    options: Options
    classes: list[str]
    credit: str | None
    licence: str | None
    trained_on: bytes
    hardened: tuple[str, ...] = ()


def save_checkpoint(path: Path, plan: Plan, state: State, tensors: dict[str, Tensor]) -> None:
    """Write a run's `plan` and `state`, and its Trainer's `tensors`, at `path`."""
    _write(path, Checkpoint(plan, state), tensors)


def load_checkpoint(path: Path) -> tuple[Checkpoint, dict[str, Tensor]]:
    """The header and the tensors of the checkpoint at `path`."""
    return _read(path, Checkpoint)


def save_weights(path: Path, plan: Plan, network: Network) -> None:
    """Write the `plan`'s `network` at `path`. Kernels are in fp16, which is enough for a starting point."""
    tensors = {
        name: x.half() if x.is_floating_point() and x.ndim > 1 else x for name, x in network.state_dict().items()
    }
    header = Weights(
        plan.architecture, plan.options, plan.classes, plan.credit, plan.licence, plan.trained_on, plan.recipe.harden
    )
    _write(path, header, tensors)


def load_weights(path: Path) -> tuple[Weights, Network]:
    """The header of the weights file at `path`, and its network, on the CPU and in training mode."""
    header, tensors = _read(path, Weights)
    with seeded():
        network = build(header.architecture, len(header.classes), header.options)
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        raise FlawlensError(f"{path} is damaged: its weights do not fit a {header.architecture}.") from error
    return header, network


def transfer_weights(source: Network, source_classes: list[str], target: Network, target_classes: list[str]) -> None:
    """Copy `source` into `target`, which differs only in its classes. A class that is new keeps its fresh weights."""
    weights = source.state_dict()
    per_class = set(target.class_layers())
    for layer_name, layer in target.named_modules():
        if layer in per_class:
            for name, fresh in layer.state_dict(prefix=f"{layer_name}.").items():
                rows = fresh.clone()
                for row, class_name in enumerate(target_classes):
                    if class_name in source_classes:
                        rows[row] = weights[name][source_classes.index(class_name)]
                weights[name] = rows
    target.load_state_dict(weights)


def _write(path: Path, header: msgspec.Struct, tensors: dict[str, Tensor]) -> None:
    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    # One entry, since safetensors writes several in no fixed order.
    stored = msgspec.json.encode({"format": FORMAT} | msgspec.structs.asdict(header))
    write_bytes(path, save(packed, {"flawlens": stored.decode()}), durable=True)


def _read(path: Path, kind: type[Header]) -> tuple[Header, dict[str, Tensor]]:
    try:
        with safe_open(path, "pt") as file:
            stored = msgspec.json.decode((file.metadata() or {})["flawlens"])
            refuse_newer(path, stored["format"], FORMAT)
            if stored["format"] == 1:
                network = stored["plan"] if kind is Checkpoint else stored
                network["options"] = migrate_options(network["architecture"], network["options"])
            return msgspec.convert(stored, kind), {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError, TypeError, msgspec.DecodeError) as error:
        raise FlawlensError(f"{path} is damaged, or was not written by Flawlens.") from error
