"""Grad-CAM (Selvaraju et al., arXiv 1610.02391) on the last convolutional maps of any architecture."""

import torch
from torch.nn import functional

from flawlens.core.array_types import Floats, Pixels
from flawlens.models.fdc_yolo import HighPass
from flawlens.models.network import Network, to_images


def grad_cam(network: Network, tile: Pixels, thresholds: Floats) -> Floats:
    """The `network`'s heat map [H, W] for a `tile` [H, W, 3]. A class whose threshold is above 1 is left out.

    It explains the logits of all candidates that reach their class's `thresholds` or, if none does, of the best.
    """
    prediction = network(to_images(torch.tensor(tile[None])))
    limits = torch.tensor(thresholds)
    scores = prediction.scores()[0].detach() * (limits <= 1)
    chosen = scores >= limits
    logits = prediction.logits[0, :, : len(thresholds)]
    target = logits[chosen if chosen.any() else scores == scores.max()].sum()
    gradients = torch.autograd.grad(target, prediction.maps, materialize_grads=True)
    heat = torch.zeros(tile.shape[:2])
    for level, gradient in zip(prediction.maps, gradients, strict=True):
        cam = (gradient.mean(dim=(2, 3), keepdim=True) * level.detach()).sum(dim=1, keepdim=True).relu()
        # A mean gradient shrinks with the number of cells, which would leave the fine levels dark.
        heat += cam[0, 0].numel() * functional.interpolate(cam, tile.shape[:2], mode="bilinear")[0, 0]
    return heat.numpy()


def high_frequencies(network: Network, tile: Pixels) -> Floats | None:
    """The map [H, W] that FDC-YOLO's HFM sees in the `tile`; None for a `network` without an HFM."""
    for layer in network.modules():
        if isinstance(layer, HighPass):
            with torch.no_grad():
                return layer(to_images(torch.tensor(tile[None])))[0, 0].numpy()
    return None
