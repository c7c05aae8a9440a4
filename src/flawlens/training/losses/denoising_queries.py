"""Contrastive denoising (DINO, arXiv 2203.03605): the decoder learns to correct labels with noise on them."""

import torch

from flawlens.models.parts.box_refinement import xyxy_to_cxcywh
from flawlens.models.parts.dfine_decoder import DenoisingQueries
from flawlens.training.batches import Batch

DENOISING_QUERIES = 100  # positive ones, and as many negative ones. More only if one picture has more labels
LABEL_NOISE = 0.25  # the share whose class is drawn at random


def make_denoising_queries(batch: Batch, classes: int) -> DenoisingQueries:
    """Noisy copies of the `batch`'s M labels, in groups of 2 M. A wrong class is drawn from `classes` classes.

    In the first M, the positives, each edge moves by up to half a side. In the negatives it moves further.
    """
    pictures, labels = batch.class_id.shape
    groups = max(1, DENOISING_QUERIES // labels)
    generator = torch.Generator().manual_seed(batch.seed)
    noise = torch.rand(batch.shard_start + pictures, groups, 2, labels, 10, generator=generator)
    noise = noise[batch.shard_start :].to(batch.boxes.device)
    distance, direction, relabel, new_class = noise.split([4, 4, 1, 1], dim=4)

    corners = batch.normalised_boxes()[:, None, None]
    distance = distance + torch.arange(2, device=noise.device).view(2, 1, 1)
    half_sides = (corners[..., 2:] - corners[..., :2]).tile(2) / 2
    moved = (corners + torch.where(direction < 0.5, -distance, distance) * half_sides).clamp(0, 1)
    moved = moved.unflatten(4, (2, 2)).sort(dim=4).values.flatten(4)  # two edges may have crossed

    class_id = batch.class_id[:, None, None, :, None]
    class_id = torch.where((relabel < LABEL_NOISE) & (class_id >= 0), (new_class * classes).long(), class_id)
    group = torch.arange(groups, device=noise.device).repeat_interleave(2 * labels)
    return DenoisingQueries(class_id.flatten(1), xyxy_to_cxcywh(moved).flatten(1, 3), group)


def denoising_targets(batch: Batch, queries: int) -> torch.Tensor:
    """For each of that many denoising `queries` [B, D], the index of its label in the `batch`, or -1."""
    labels = batch.class_id.shape[1]
    own = torch.arange(labels, device=batch.class_id.device).where(batch.class_id >= 0, -1)
    return torch.cat([own, torch.full_like(own, -1)], dim=1).repeat(1, queries // (2 * labels))
