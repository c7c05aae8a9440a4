import itertools

import numpy as np
import pytest
import torch

import flawlens
from flawlens.models.architectures import build
from flawlens.models.parts.box_refinement import cxcywh_to_xyxy
from flawlens.training.batches import Batch, Batches
from flawlens.training.losses.denoising_queries import denoising_targets, make_denoising_queries
from flawlens.training.losses.hungarian_matcher import union_of_matchings
from flawlens.training.picture_cache import Picture
from flawlens.training.recipes import recipe_named
from flawlens.training.trainer import Trainer
from tests.support import drawn_plates, make_found, write_yolo

SWITCHES = ("mdsc", "ppsformer", "mfadpn")
ROWS = [dict(zip(SWITCHES, values, strict=True)) for values in itertools.product([True, False], repeat=3)]


def batch_of(boxes, seed=0):
    generator = torch.Generator().manual_seed(0)
    pixels = torch.randint(0, 256, (2, 96, 96, 3), generator=generator, dtype=torch.uint8)
    labels = torch.tensor(boxes, dtype=torch.float32).reshape(-1, 4) if boxes else torch.zeros(1, 4)
    class_id = torch.stack([torch.full((len(labels),), 1 if boxes else -1), torch.full((len(labels),), -1)])
    return Batch(pixels, torch.stack([labels, 0 * labels]), class_id, seed)


@pytest.mark.parametrize("options", [*ROWS, {"aggregation": "undilated"}, {"aggregation": "conv"}], ids=str)
def test_every_ablation_trains_every_parameter(options):
    torch.manual_seed(0)
    trainer = Trainer(build("pps-msdeim", 2, options), recipe_named("default", "pps-msdeim"), torch.device("cpu"))
    for step in range(2):  # some layers start at zero, and pass nothing back in the first
        trainer.train_step(batch_of([10, 10, 50, 40]), step, 0.1)
    gradients = {key: each.grad for key, each in trainer.network.named_parameters()}
    assert [key for key, each in gradients.items() if each is None] == []
    # A softmax cancels the keys' bias, and a later BatchNorm HGNetv2's scalar affines. Theirs is only rounding error.
    idle = [key for key, each in gradients.items() if not each.any()]
    assert [key for key in idle if not key.endswith(("key.bias", "lab.scale", "lab.bias"))] == []


@pytest.mark.parametrize("boxes", [[], [[x, y, x + 3, y + 3] for x in range(0, 96, 8) for y in range(0, 96, 8)]])
def test_no_labels_and_more_labels_than_queries_give_a_finite_loss(boxes):
    trainer = Trainer(build("deim-n", 2), recipe_named("deim-n"), torch.device("cpu"))
    terms = trainer.train_step(batch_of(boxes), 0, 0.1)
    assert np.isfinite(list(terms.values())).all() and terms["class"] > 0
    assert {group["lr"] for group in trainer.optimisers["adamw"].param_groups} == {8e-4, 4e-4}


def test_denoising_queries_are_near_or_far_and_follow_the_batchs_seed():
    batch = batch_of([40, 40, 56, 56])
    denoising = make_denoising_queries(batch, 5)
    moved = (cxcywh_to_xyxy(denoising.boxes[0]) * 96 - batch.boxes[0]).abs().amax(dim=1)
    mend = denoising_targets(batch, 200)[0] >= 0
    assert mend.sum() == 100 and moved[mend].max() <= 8.001 and moved[~mend].max() > 15
    assert 0.1 < (denoising.class_id[0] != 1).float().mean() < 0.3 and (denoising.class_id[1] == -1).all()
    assert torch.equal(denoising.boxes, make_denoising_queries(batch, 5).boxes)
    assert not torch.equal(denoising.boxes, make_denoising_queries(batch_of([40, 40, 56, 56], seed=1), 5).boxes)


def test_denoising_queries_tell_the_ordinary_queries_nothing():
    torch.manual_seed(0)
    network, batch = build("deim-n", 2), batch_of([10, 10, 50, 40])
    images = batch.pixels.permute(0, 3, 1, 2) / 255
    torch.testing.assert_close(network(images, make_denoising_queries(batch, 2)).logits, network(images).logits)


def test_the_union_gives_each_query_its_commonest_label():
    stages = torch.tensor([[[2, -1, -1, 1]], [[0, -1, -1, 0]], [[2, -1, 3, -1]]])
    assert union_of_matchings(stages).tolist() == [[2, -1, 3, 0]]


def test_dense_o2o_packs_more_labels_into_a_sample_and_then_stops():
    picture = Picture(np.zeros((64, 64, 3), np.uint8), make_found([[24, 24, 40, 40]], [1]))
    batches = Batches([picture] * 8, [], 64, recipe_named("deim-n"), 0)
    early, late = (
        np.mean([(batches.at(step, progress).class_id >= 0).sum(1).float().mean() for step in range(12)])
        for progress in (0.2, 0.9)
    )
    assert early > 3 and late == 1
    assert max(batches.at(step, 0.2).class_id.shape[1] for step in range(12)) == 8  # two mosaics of four


def test_a_transformer_goes_through_train_and_comes_out_as_a_model(tmp_path):
    data = write_yolo(tmp_path / "data", drawn_plates(train=8, val=4))
    run = flawlens.train(data, arch="deim-n", input_size=64, epochs=1, out=tmp_path / "run")
    assert (run.card.needs_nms, run.card.fixed_input) == (True, True)
    assert "could not" not in run.card.precision_reason
    assert len(flawlens.load(run)(data / "val" / "images" / "plate_008.png", threshold=0.001)) > 0
