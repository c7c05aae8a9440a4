"""Contrastive denoising (DINO, arXiv 2203.03605): the decoder is shown the labels with noise, and mends them."""

import torch

from flawlens.models.parts.box_refinement import to_centred
from flawlens.models.parts.dfine_decoder import Hints
from flawlens.training.batches import Batch

HINTS = 100  # to be mended, and as many again to be rejected. More only if one picture has more labels
WRONG_CLASS = 0.25  # the share whose class is drawn at random


def make_hints(batch: Batch, classes: int) -> Hints:
    """Groups of 2 M hints for M labels. In the first M each edge moves by up to half a side; in the rest, further."""
    pictures, labels = batch.class_id.shape
    groups = max(1, HINTS // labels)
    generator = torch.Generator().manual_seed(batch.seed)
    noise = torch.rand(batch.first + pictures, groups, 2, labels, 10, generator=generator)
    noise = noise[batch.first :].to(batch.boxes.device)
    distance, direction, relabel, new_class = noise.split([4, 4, 1, 1], dim=4)

    corners = batch.shares()[:, None, None]
    distance = distance + torch.arange(2, device=noise.device).view(2, 1, 1)
    half_sides = (corners[..., 2:] - corners[..., :2]).tile(2) / 2
    moved = (corners + torch.where(direction < 0.5, -distance, distance) * half_sides).clamp(0, 1)
    moved = moved.unflatten(4, (2, 2)).sort(dim=4).values.flatten(4)  # two edges may have crossed

    class_id = batch.class_id[:, None, None, :, None]
    class_id = torch.where((relabel < WRONG_CLASS) & (class_id >= 0), (new_class * classes).long(), class_id)
    group = torch.arange(groups, device=noise.device).repeat_interleave(2 * labels)
    return Hints(class_id.flatten(1), to_centred(moved).flatten(1, 3), group)


def hinted_labels(batch: Batch, hints: int) -> torch.Tensor:
    """For each hint [B, D], the label that it should become, or -1."""
    labels = batch.class_id.shape[1]
    own = torch.arange(labels, device=batch.class_id.device).where(batch.class_id >= 0, -1)
    return torch.cat([own, torch.full_like(own, -1)], dim=1).repeat(1, hints // (2 * labels))
