"""Each architecture learns four drawn pictures, from random weights and by its default recipe."""

import numpy as np
import pytest
import torch
from torchvision.ops import box_iou

from flawlens.models.architectures import ARCHITECTURES, build, network_class
from flawlens.models.network import seeded, to_images
from flawlens.training.batches import Batch
from flawlens.training.recipes import recipe_named
from flawlens.training.trainer import Trainer

BOXES, CLASS_ID = [[2, 4, 32, 30], [26, 6, 54, 42], [8, 26, 46, 54], [0, 0, 0, 0]], [0, 1, 0, -1]


def named(task):
    return [name for name in ARCHITECTURES if network_class(name).task == task]


def drawn_batch(side):
    """A dark, a bright and another dark rectangle on grey noise, and then a good picture."""
    pixels = np.random.default_rng(0).integers(110, 140, (4, side, side, 3), np.uint8)
    for picture, (left, top, right, bottom), kind in zip(pixels, BOXES, CLASS_ID, strict=True):
        picture[top:bottom, left:right] = 235 if kind else 20
    return Batch(torch.from_numpy(pixels), torch.tensor(BOXES).float()[:, None], torch.tensor(CLASS_ID)[:, None])


def prediction_after(steps, name, batch):
    with seeded():
        network = build(name, 2)
    network.fit_anchors(torch.tensor([0.45, 0.5]))
    trainer = Trainer(network, recipe_named("default", name), torch.device("cpu"))
    for step in range(steps):
        batch.seed = step
        trainer.train_step(batch, step, step / steps)
    with torch.no_grad():
        return network(to_images(batch.pixels))  # in training mode: BatchNorm's running statistics need more steps


@pytest.mark.parametrize("name", named("boxes"))
def test_a_detector_learns_each_defects_class_and_box(name):
    batch = drawn_batch(64)
    prediction = prediction_after(30, name, batch)
    scores, classes = prediction.scores().max(dim=2)
    confidence, best = scores.max(dim=1)
    defective = torch.arange(3), best[:3]
    assert classes[defective].tolist() == CLASS_ID[:3]
    assert box_iou(prediction.boxes[defective], batch.boxes[:3, 0]).diagonal().min() > 0.5
    assert confidence[:3].min() > 2 * confidence[3]


@pytest.mark.parametrize("name", named("patch_class"))
def test_a_patch_classifier_learns_each_defect_and_normal(name):
    probabilities = prediction_after(10, name, drawn_batch(56)).logits[:, 0].softmax(dim=1)
    assert probabilities[range(4), CLASS_ID].min() > 0.5
