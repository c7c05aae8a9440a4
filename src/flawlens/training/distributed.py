"""The processes that `torchrun` starts for one run. A process on its own is a team of one, and leads it."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

import msgspec
import torch
from torch import Tensor, distributed, nn

from flawlens.training.select_device import using

Value = TypeVar("Value")

LONGEST_WAIT = timedelta(hours=3)  # for the leader, while it validates and exports


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    """Take this process's place in the team, on its device."""
    with using(device), _process_group(device):
        yield


@contextmanager
def _process_group(device: torch.device) -> Iterator[None]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "MASTER_ADDR" not in os.environ or distributed.is_initialized():
        yield
        return
    nccl = device.type == "cuda" and distributed.is_nccl_available()
    distributed.init_process_group("cpu:gloo,cuda:nccl" if nccl else "gloo", timeout=LONGEST_WAIT)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Grad strides do not match")  # of 1x1 kernels, where both layouts agree
            yield
    finally:
        distributed.destroy_process_group()


def size() -> int:
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if size() > 1 else 0


def leads() -> bool:
    """The leader alone keeps the time, validates and writes."""
    return rank() == 0


def own_part(batch_size: int) -> slice:
    return slice(batch_size * rank() // size(), batch_size * (rank() + 1) // size())


def total(value: Tensor) -> Tensor:
    """The sum over the team, without a gradient. Every member must ask, in the same order."""
    if size() == 1:
        return value.detach()
    distributed.all_reduce(value := value.detach().clone())
    return value


def count(number: int) -> int:
    return int(total(torch.tensor(int(number))))


def leaders(value: Value | None, kind: type[Value]) -> Value:
    """The leader's value. It travels as JSON; PyTorch's own way would pickle it."""
    if size() == 1 and value is not None:
        return value
    content = msgspec.json.encode(value) if leads() else b""
    message = torch.zeros(count(len(content)), dtype=torch.uint8)
    message[: len(content)] = torch.tensor(list(content), dtype=torch.uint8)
    distributed.broadcast(message, 0)
    return msgspec.json.decode(message.numpy().tobytes(), type=kind)


def wait() -> None:
    """Until every member has come this far."""
    count(0)


def sharing_gradients(network: nn.Module) -> nn.Module:
    """Its gradients are the mean over the team. BatchNorm sees each member's own samples."""
    if size() == 1:
        return network
    return nn.parallel.DistributedDataParallel(network)
