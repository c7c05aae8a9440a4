import pytest
import torch

from flawlens.models.architectures import build
from flawlens.training.optimisers import Muon, make_optimisers
from flawlens.training.recipes import recipe_named


@pytest.mark.parametrize("shape", [(32, 96, 1, 1), (96, 32, 1, 1), (32, 16, 3, 3)])
def test_it_steps_as_pytorchs_does_on_the_flattened_kernel(shape):
    torch.manual_seed(0)
    start = torch.randn(shape).to(memory_format=torch.channels_last)
    kernel, matrix = (each.clone().requires_grad_() for each in (start, start.flatten(1)))
    ours = Muon([{"params": [kernel], "lr": 0.1, "weight_decay": 0.1}], torch.float32)
    theirs = torch.optim.Muon([matrix], lr=0.1, weight_decay=0.1, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        kernel.grad = torch.randn_like(kernel)
        matrix.grad = kernel.grad.flatten(1).clone()
        ours.step()
        theirs.step()
    assert (kernel.flatten(1) - matrix).norm() < 0.05 * (kernel - start).norm()


def test_every_parameter_has_one_optimiser_and_the_class_layers_are_adamws():
    network = build("flawnet-tiny", 20)
    moved = {
        name: [id(each) for group in optimiser.param_groups for each in group["params"]]
        for name, optimiser in make_optimisers(network, recipe_named("default", "flawnet-tiny"), torch.float32).items()
    }
    assert sorted(moved["muon"] + moved["adamw"]) == sorted(map(id, network.parameters()))
    assert moved["muon"] and all(id(layer.weight) in moved["adamw"] for layer in network.class_layers())
