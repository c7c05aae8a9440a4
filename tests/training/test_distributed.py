import os
import re
import socket
import subprocess
import sys

import pytest
from safetensors.torch import load_file

import flawlens
from flawlens.training import select_device
from flawlens.training.checkpoints import load_checkpoint
from tests.support import ROOT
from tests.training.gradients import ARCHITECTURES, gradients


def torchrun(*arguments, cwd=ROOT, may_be_blind=False):
    with socket.create_server(("127.0.0.1", 0)) as free:
        place = ["--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *place, "-m", *map(str, arguments)]
    variables = os.environ | ({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {})
    done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=variables, check=False, timeout=300)
    assert done.returncode == 0 or (may_be_blind and re.search(r"exitcode *: 3", done.stderr)), done.stderr
    return done


@pytest.fixture(scope="module")
def of_two(tmp_path_factory):
    torchrun("tests.training.gradients", folder := tmp_path_factory.mktemp("gradients"))
    return [load_file(folder / f"{rank}.safetensors") for rank in range(2)]


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_two_processes_have_the_gradients_of_one_with_the_doubled_batch(of_two, name, monkeypatch):
    monkeypatch.setattr(select_device, "has_fast_bf16", lambda _: False)
    for key, alone in gradients(name).items():
        assert of_two[0][key].equal(of_two[1][key])
        assert (of_two[0][key] - alone).norm() < 1e-4 * alone.norm()


def test_two_processes_write_one_model_within_their_minutes(drawn_data, tmp_path):
    options = ["--from", "steel", "--minutes", "0.1", "--input-size", "64", "--device", "cpu"]
    done = torchrun("flawlens", "train", drawn_data, *options, cwd=tmp_path, may_be_blind=True)  # after seconds
    [model] = tmp_path.rglob("*.onnx")
    assert bool(done.returncode) == bool(flawlens.load(model).card.blindness)
    assert [*(tmp_path / "runs").iterdir()] == [model.parent]
    assert done.stdout.count("Model: ") == done.stderr.count("with 2 processes") == 1
    assert flawlens.load(model).card.scores.map50 > 0
    assert load_checkpoint(model.with_name("checkpoint.safetensors"))[0].plan.recipe.batch_size == 32
