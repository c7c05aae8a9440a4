"""Each convolutional architecture overfits one batch of drawn plates, from random weights and by its default recipe."""

import pytest
import torch
from torch import nn
from torchvision.ops import box_iou

from flawlens.datasets.synthetic import CELL, DEFECTS, draw_plate
from flawlens.media.image_ops import rescale
from flawlens.models.architectures import ARCHITECTURES, build, network_class
from flawlens.models.network import seeded, to_images
from flawlens.training.batches import Batch
from flawlens.training.recipes import recipe_named
from flawlens.training.trainer import Trainer

DETECTORS = [name for name in ARCHITECTURES if network_class(name).loss == "dense"]
CLASSIFIERS = [name for name in ARCHITECTURES if network_class(name).loss == "patch_class"]


def drawn_batch(side):
    """A plate for each class, and then a clean one."""
    plates = [draw_plate([name], seed) for seed, name in enumerate(DEFECTS)]
    boxes = torch.tensor([*([plate.labels[0][1]] for plate in plates), [[0, 0, 0, 0]]]) * side / CELL
    pixels = torch.stack([torch.tensor(rescale(each.pixels, side / CELL)) for each in [*plates, draw_plate([], 9)]])
    return Batch(pixels, boxes, torch.tensor([[0], [1], [2], [-1]]))


def overfit(name, batch, steps):
    """The trained network's prediction of the batch, in evaluation mode."""
    with seeded():
        network = build(name, len(DEFECTS))
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0  # the running statistics would need more steps than the weights
    trainer = Trainer(network, recipe_named("default", name), torch.device("cpu"))
    for step in range(steps):
        trainer.train_step(batch, step, step / steps)
    with torch.no_grad():
        return network.eval()(to_images(batch.pixels))


@pytest.mark.parametrize("name", DETECTORS)
def test_a_detector_learns_each_defects_class_and_box(name):
    batch = drawn_batch(64)
    prediction = overfit(name, batch, steps=60)
    scores, classes = prediction.scores().max(dim=2)
    confidence, best = scores.max(dim=1)
    defective = torch.arange(3), best[:3]
    assert classes[defective].tolist() == [0, 1, 2]
    assert box_iou(prediction.boxes[defective], batch.boxes[:3, 0]).diagonal().min() > 0.5
    assert confidence[:3].min() > 2 * confidence[3]


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_patch_classifier_learns_each_defect_and_normal(name):
    probabilities = overfit(name, drawn_batch(56), steps=15).logits[:, 0].softmax(dim=1)
    assert probabilities.diagonal().min() > 0.5
