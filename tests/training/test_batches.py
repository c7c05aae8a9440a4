import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from flawlens.training.augment import apply_params, random_params, warp_opencv, warp_pytorch
from flawlens.training.batches import CPU, Batches
from flawlens.training.picture_cache import Picture
from flawlens.training.recipes import Recipe, recipe_named
from tests.support import make_found

SAME_COLOURS = Recipe(brightness=0, contrast=0, saturation=0)


def white_box_on_black(width, height, box, class_id=0):
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[box[1] : box[3], box[0] : box[2]] = 255
    return Picture(pixels, make_found([box], [1], [class_id]))


@given(st.integers(0, 2**32 - 1), st.sampled_from([1, 4]))
def test_boxes_follow_their_pixels(seed, crops):
    sources = [white_box_on_black(160, 120, [30, 50, 70, 74])] * crops
    sample = random_params(sources, 160, 128, 1, SAME_COLOURS, np.random.default_rng(seed))
    white = apply_params(sample, CPU).numpy()[..., 0] > 200
    for box in sample.labels.xyxy:
        left, top, right, bottom = box.round().astype(int)
        assert white[top + 1 : bottom - 1, left + 1 : right - 1].all()
        white[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1] = False
    # What is left unlabelled is slivers: under a fifth of a box, at the largest zoom.
    assert white.sum() <= (crops - len(sample.labels)) * 0.2 * 40 * 24 * 1.4**2


@pytest.mark.parametrize("height", [128, 64])
def test_half_of_the_samples_are_turned_with_their_boxes(height):
    recipe = replace(SAME_COLOURS, quarter_turns=True, mosaic=0, batch_size=4)
    batches, upright = (
        Batches([white_box_on_black(128, height, [44, height // 2 - 5, 84, height // 2 + 5])], [], 128, recipe, 0),
        [],
    )
    for batch in (batches.at(step, 0) for step in range(100)):
        for pixels, [box] in zip(batch.pixels, batch.boxes.round().int().tolist(), strict=True):
            assert (pixels[box[1] + 1 : box[3] - 1, box[0] + 1 : box[2] - 1] > 200).all()
            upright.append(box[2] - box[0] > box[3] - box[1])
    assert 0.35 < np.mean(upright) < 0.65


def test_the_default_recipe_changes_the_white_balance_of_a_grey_picture():
    grey = Picture(np.full((64, 64, 3), 100, np.uint8), make_found([], []))
    batches = Batches([grey], [], 64, recipe_named("default", "flawnet"), 0)
    red, green, blue = torch.cat([batches.at(step, 1).pixels[:, 32, 32] for step in range(8)]).float().T
    for ratio in red / green, blue / green:
        assert 0.8 < ratio.min() < 0.9 and 1.1 < ratio.max() < 1.2


def test_a_batch_depends_on_seed_and_step_alone_and_is_no_larger_than_its_pictures():
    pictures = [white_box_on_black(128, 50, [10, 10, 30, 30], index) for index in range(20)]
    first, second, other = (Batches(pictures, [], 128, Recipe(), seed) for seed in (1, 1, 2))
    second.at(0, 0)
    assert first.at(5, 0).pixels.shape == (16, 64, 128, 3)
    assert torch.equal(first.at(5, 0).pixels, second.at(5, 0).pixels)
    assert not torch.equal(first.at(5, 0).pixels, other.at(5, 0).pixels)


def test_an_epoch_shows_every_picture_and_mosaic_ends():
    pictures = [white_box_on_black(64, 64, [24, 24, 40, 40], index) for index in range(32)]
    batches = Batches(pictures, [], 64, Recipe(), 0)
    shown = torch.cat([batches.at(step, 0.9).class_id for step in range(batches.per_epoch)])
    assert sorted(shown.flatten().tolist()) == list(range(32))
    assert batches.at(0, 0.1).class_id.shape[1] > 1


def test_crops_show_both_defects_and_background():
    batches = Batches([], [white_box_on_black(2000, 1000, [900, 500, 920, 520])], 128, Recipe(mosaic=0), 0)
    with_defect = torch.cat([batches.at(step, 0).class_id[:, 0] for step in range(8)]) >= 0
    assert 0.4 < with_defect.float().mean() < 0.8


@given(st.integers(0, 2**32 - 1), st.sampled_from([1, 4]), st.sampled_from([(90, 60), (700, 400)]))
def test_a_gpu_warps_what_a_processor_does(seed, crops, size):
    rng = np.random.default_rng(seed)
    pixels = cv2.resize(rng.integers(0, 256, (20, 30, 3), np.uint8), size)
    sources = [Picture(pixels, make_found([[5, 5, 30, 30]], [1]))] * crops
    for crop in random_params(sources, 160, 128, 0.5, Recipe(hue=0.1, white_balance=0.2), rng).crops:
        warped = warp_pytorch(crop, torch.device("cuda" if torch.cuda.is_available() else "cpu")).cpu()
        assert (warped.int() - warp_opencv(crop)).abs().max() <= 5
