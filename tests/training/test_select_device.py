"""CUDA is mocked here: these tests show what is asked of PyTorch, and run on no GPU."""

from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

import flawlens
from flawlens.core.cpu_threads import limited_to
from flawlens.core.errors import FlawlensError
from flawlens.training import select_device
from flawlens.training.augment import apply_params, random_params
from flawlens.training.batches import CPU
from flawlens.training.picture_cache import Picture
from flawlens.training.recipes import Recipe
from flawlens.training.trainer import Trainer
from tests.support import make_found

NO_KERNELS = "CUDA error: no kernel image is available for execution on the device\nCUDA kernel errors might be..."


@pytest.fixture
def gpus(monkeypatch):
    """GPU 0 is the current one and has no bf16; GPU 1 has. One that is in `errors` raises that."""
    state, ones = SimpleNamespace(current=0, errors={}), torch.ones

    def index_of(device):
        return state.current if (index := torch.device(device).index) is None else index

    def ones_on(size, device):
        if error := state.errors.get(index_of(device)):
            raise RuntimeError(error)
        return ones(size)

    @contextmanager
    def current(device):
        before, state.current = state.current, index_of(device)
        yield
        state.current = before

    monkeypatch.delenv("LOCAL_RANK", raising=False)
    monkeypatch.setattr(torch, "ones", ones_on)
    for name, mock in {
        "is_available": lambda: True,
        "device_count": lambda: 2,
        "device": current,
        "get_device_name": lambda _: "Tesla K80",
        "get_device_properties": lambda _: SimpleNamespace(total_memory=8 << 30),
        "is_bf16_supported": lambda including_emulation: state.current == 1,
    }.items():
        monkeypatch.setattr(torch.cuda, name, mock)
    return state


def test_a_gpu_without_kernels_is_passed_over_or_refused(gpus, monkeypatch):
    assert select_device.choose_device("auto") == torch.device("cuda")
    gpus.errors = {1: NO_KERNELS}
    assert select_device.choose_gpus("auto") == {"cuda:0": 8 << 30}
    gpus.errors = {0: NO_KERNELS}
    assert select_device.choose_device("auto") == CPU
    assert select_device.choose_device("cuda:1") == torch.device("cuda:1")
    with pytest.raises(FlawlensError, match="no kernels for cuda, a Tesla K80"):
        select_device.choose_device("cuda")
    monkeypatch.setenv("LOCAL_RANK", "0")
    with pytest.raises(FlawlensError, match="no kernels for cuda:0"):
        select_device.choose_device("auto")


def test_a_full_gpu_is_refused_with_the_cause(gpus):
    gpus.errors = {0: "CUDA error: out of memory\nCUDA kernel errors might be..."}
    with pytest.raises(FlawlensError, match=r"cannot use cuda \(CUDA error: out of memory\)"):
        select_device.choose_device("auto")


def test_bf16_is_asked_of_the_gpu_that_trains(gpus):
    assert [select_device.has_fast_bf16(torch.device(name)) for name in ("cuda:0", "cuda:1")] == [False, True]
    with select_device.using(torch.device("cuda:1")):  # autocast asks the current one
        assert gpus.current == 1
    assert gpus.current == 0


def test_pytorch_keeps_within_the_cores_and_gets_its_threads_back(request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    with limited_to(1), select_device.using(CPU):
        assert torch.get_num_threads() == 1
    assert torch.get_num_threads() == 2


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        MemoryError(),
    ],
)
def test_running_out_of_memory_is_refused_with_the_remedy(error):
    with pytest.raises(FlawlensError, match=r"out of memory.*--input-size"), select_device.using(CPU):
        raise error


def test_other_errors_are_not_taken_for_a_lack_of_memory():
    with pytest.raises(RuntimeError, match="size of tensor"), select_device.using(CPU):
        torch.zeros(2) + torch.zeros(3)


def test_a_run_that_is_out_of_memory_keeps_its_checkpoint(drawn_data, tmp_path, monkeypatch):
    monkeypatch.setattr(Trainer, "train_step", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(FlawlensError, match=r"on cpu ran out of memory.*--resume"):
        flawlens.train(drawn_data, input_size=64, pretrained=False, device="cpu", out=tmp_path)
    assert (tmp_path / "checkpoint.safetensors").exists()


def test_augmenting_a_mosaic_never_waits_for_the_gpu():
    copies = []

    class OnTheProcessor(TorchFunctionMode):
        """Notes of each copy to the GPU whether it would block, and leaves the tensor where it is."""

        def __torch_function__(self, function, types, args=(), kwargs=None):
            kwargs = dict(kwargs or {})
            if function is torch.Tensor.pin_memory:
                args[0].pinned = True
                return args[0]
            if function is torch.Tensor.to and args[1] is gpu:
                copies.append(getattr(args[0], "pinned", False) and kwargs.get("non_blocking", False))
                return args[0]
            if kwargs.pop("device", None) is gpu and function is not torch.empty:
                copies.append(False)
            return function(*args, **kwargs)

    gpu, rng = torch.device("cuda"), np.random.default_rng(0)
    picture = Picture(np.full((60, 90, 3), 90, np.uint8), make_found([[5, 5, 30, 30]], [1]))
    with OnTheProcessor():
        apply_params(random_params([picture] * 4, 160, 128, 0.5, Recipe(noise=4), rng), gpu)
    assert copies == [True] * (4 * 2 + 1)  # each crop's pixels and numbers, and the noise
