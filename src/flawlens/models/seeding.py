"""Drawing random weights without touching the calling program's random numbers."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_ONE_AT_A_TIME = threading.RLock()  # layers draw from one generator, which all threads share


@contextmanager
def seeded(seed: int = 0) -> Iterator[None]:
    """Layers that are made in here get their weights from this seed. Afterwards the generator is as it was."""
    with _ONE_AT_A_TIME, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)  # `torch.manual_seed` would reseed the GPUs too
        yield
