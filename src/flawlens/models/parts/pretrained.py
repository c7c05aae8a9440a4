"""Fetching a backbone's published weights: the only use that Flawlens makes of the network."""

from unittest.mock import patch

import torch
from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
from safetensors.torch import load_file
from torch import Tensor, nn

from flawlens.core.errors import FlawlensError
from flawlens.core.temporary_env import temporary_variable

IMAGENET_STD = (0.229, 0.224, 0.225)
NO_TELEMETRY = "HF_HUB_DISABLE_TELEMETRY"  # the hub copies it to a constant on import; hf_xet reads the variable


def pretrained_weights(name: str) -> dict[str, Tensor]:
    """The state dict of the timm model `name`, from the Hugging Face cache if it has been fetched before."""
    repository, file = f"timm/{name}", "model.safetensors"
    path = try_to_load_from_cache(repository, file)
    if not isinstance(path, str):
        try:
            with temporary_variable(NO_TELEMETRY, "1"), patch.object(constants, NO_TELEMETRY, True):
                path = hf_hub_download(repository, file, token=False, user_agent="flawlens")
        except Exception as error:  # offline, proxy, certificate and HTTP errors share no other base class
            raise FlawlensError(
                f"The pretrained backbone {repository} could not be fetched from huggingface.co "
                f"({type(error).__name__}). Connect once and it is kept. Offline, start from a bundled model with "
                "`--from steel` or `--from blade`, or from random weights with `--no-pretrained`."
            ) from error
    return load_file(path)


def load_timm(network: nn.Module, name: str, first_kernel: str) -> None:
    """Load the timm model `name` into a `network` with timm's names. Other layers keep their weights.

    `first_kernel` is the key of the convolution that sees the pixels.
    """
    published = pretrained_weights(name)
    published[first_kernel] = for_raw_pixels(published[first_kernel])
    network.load_state_dict({key: published.get(key, own) for key, own in network.state_dict().items()})


def for_raw_pixels(kernel: Tensor) -> Tensor:
    """A first convolution with ImageNet's normalisation moved into it, so that the graph starts on raw pixels.

    The standard deviation goes into the kernel. The BatchNorm after it re-estimates the mean in the first steps.
    """
    return kernel / torch.tensor(IMAGENET_STD).view(1, 3, 1, 1)
