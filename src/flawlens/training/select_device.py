"""Choosing the CPU or GPU to train on, and keeping within its cores and memory."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

from flawlens.core.cpu_threads import cores
from flawlens.core.errors import FlawlensError

# In the errors of PyTorch's allocators for CUDA and the CPU, of CUDA itself, and of cuBLAS and cuDNN.
OUT_OF_MEMORY_MESSAGES = ("out of memory", "DefaultCPUAllocator", "_ALLOC_FAILED", "_ALLOCATION_FAILED")


def choose_device(name: str) -> torch.device:
    """The device for the `name` auto, cpu, cuda or cuda:N.

    Under `torchrun`, each process of a machine takes a GPU of its own, and none falls back to the CPU alone.
    """
    rank = os.environ.get("LOCAL_RANK")
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() and (rank is not None or _has_kernels("cuda")) else "cpu"
    if name == "cuda" and rank is not None:
        name = f"cuda:{rank}"
    kind, _, index = name.partition(":")
    if name != "cpu" and (kind != "cuda" or not (index or "0").isdecimal()):
        raise FlawlensError(f"The device must be auto, cpu, cuda or cuda:N, not {name!r}.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise FlawlensError(f"PyTorch finds no device {name} on this computer. Use `--device cpu`.")
    if kind == "cuda" and not _has_kernels(name):
        raise FlawlensError(
            f"PyTorch {torch.__version__} has no kernels for {name}, a {torch.cuda.get_device_name(name)}. "
            "Install a build of PyTorch for that GPU, or use `--device cpu`."
        )
    return torch.device(name)


def choose_gpus(name: str) -> dict[str, int]:
    """The usable GPUs that the device's `name` allows, with their memory in bytes."""
    device = choose_device(name)
    if device.type != "cuda":
        return {}
    indices = range(torch.cuda.device_count()) if device.index is None else [device.index]
    usable = filter(_has_kernels, (f"cuda:{index}" for index in indices))
    return {gpu: torch.cuda.get_device_properties(gpu).total_memory for gpu in usable}


def _has_kernels(gpu: str) -> bool:
    """PyTorch lists a GPU that is too old or too new for its build, and fails at the first sum."""
    try:
        torch.ones(1, device=gpu).sum().item()
    except RuntimeError as error:
        if "no kernel image" in str(error):
            return False
        cause = str(error).partition("\n")[0]
        raise FlawlensError(f"PyTorch cannot use {gpu} ({cause}). Choose another GPU, or `--device cpu`.") from error
    return True


def has_fast_bf16(device: torch.device) -> bool:
    """Whether the `device` does bf16 in hardware. Emulated, it is far slower than fp32."""
    if device.type == "cuda":
        with torch.cuda.device(device):  # the answer is for the current GPU
            return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


@contextmanager
def using(device: torch.device) -> Iterator[None]:
    """In this block, `device` is current, PyTorch has at most `cores()` threads, and lack of memory is explained."""
    threads = torch.get_num_threads()  # it knows nothing of a container's quota
    if too_many := threads > cores():
        torch.set_num_threads(cores())
    try:
        with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
            yield
    except (RuntimeError, MemoryError) as error:
        if not (isinstance(error, MemoryError) or any(words in str(error) for words in OUT_OF_MEMORY_MESSAGES)):
            raise
        raise FlawlensError(
            f"Training on {device} ran out of memory. Close other programs and add --resume, or start a new run with "
            f"a smaller --input-size{' or with `--device cpu`' if device.type == 'cuda' else ''}."
        ) from error
    finally:
        if too_many:
            torch.set_num_threads(threads)
