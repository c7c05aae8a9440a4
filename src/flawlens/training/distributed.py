"""Distributed data-parallel training (DDP) under `torchrun`. Without it, the one process is the main process.

Every process must call `all_reduce_sum`, `all_reduce_count`, `broadcast` and `barrier` in the same order.
"""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import TypeVar

import msgspec
import torch
from torch import Tensor, distributed, nn

Value = TypeVar("Value")

TIMEOUT = timedelta(hours=3)  # the others wait this long while the main process validates and exports
_ALONE = ContextVar("alone", default=False)


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    """Join the other processes, if there are any, while the block lasts. This one trains on the `device`."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "MASTER_ADDR" not in os.environ or distributed.is_initialized():
        yield
        return
    nccl = device.type == "cuda" and distributed.is_nccl_available()
    distributed.init_process_group("cpu:gloo,cuda:nccl" if nccl else "gloo", timeout=TIMEOUT)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Grad strides do not match")  # of 1x1 kernels, where both layouts agree
            yield
    finally:
        distributed.destroy_process_group()


@contextmanager
def alone() -> Iterator[None]:
    """In this block the process acts as the only one, so that it can compute a loss without the others."""
    token = _ALONE.set(True)
    try:
        yield
    finally:
        _ALONE.reset(token)


def world_size() -> int:
    """The number of processes."""
    if _ALONE.get():
        return 1
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def rank() -> int:
    """This process's number, from 0."""
    return distributed.get_rank() if world_size() > 1 else 0


def is_main_process() -> bool:
    """Whether this is the one process that keeps the time, validates and writes."""
    return rank() == 0


def shard(batch_size: int) -> slice:
    """This process's rows in a batch of `batch_size` samples."""
    return slice(batch_size * rank() // world_size(), batch_size * (rank() + 1) // world_size())


def all_reduce_sum(value: Tensor) -> Tensor:
    """The sum of `value` over all processes, without a gradient."""
    total = value.detach().clone()
    if world_size() > 1:
        distributed.all_reduce(total)
    return total


def all_reduce_count(number: int) -> int:
    """The sum of `number` over all processes."""
    return int(all_reduce_sum(torch.tensor(int(number))))


def broadcast(value: Value | None, kind: type[Value]) -> Value:
    """The main process's `value`, of the type `kind`. It travels as JSON; PyTorch's own way would pickle it."""
    if world_size() == 1 and value is not None:
        return value
    content = msgspec.json.encode(value) if is_main_process() else b""
    message = torch.zeros(all_reduce_count(len(content)), dtype=torch.uint8)
    message[: len(content)] = torch.tensor(list(content), dtype=torch.uint8)
    distributed.broadcast(message, 0)
    return msgspec.json.decode(message.numpy().tobytes(), type=kind)


def barrier() -> None:
    """Wait until every process has come this far."""
    all_reduce_count(0)


def wrap_ddp(network: nn.Module) -> nn.Module:
    """The `network` with its gradients averaged over the processes. BatchNorm sees each process's own samples."""
    return network if world_size() == 1 else nn.parallel.DistributedDataParallel(network)
