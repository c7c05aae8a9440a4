import numpy as np
import pytest
import torch

import flawlens
from flawlens.datasets.synthetic import draw_plate
from flawlens.media.decoding import read_image
from flawlens.media.image_ops import rescale
from flawlens.models.architectures import ARCHITECTURES, build
from flawlens.training.checkpoints import load_weights
from flawlens.training.grad_cam import grad_cam, high_frequencies
from flawlens.workflows.load import find_weights


def test_the_heat_is_on_the_defect():
    plate = draw_plate(["patches"], 3)
    heat = grad_cam(load_weights(find_weights("steel"))[1].eval(), rescale(plate.pixels, 1.12), np.full(6, 0.3))
    left, top, right, bottom = (np.array(plate.labels[0][1]) * 1.12).astype(int)
    row, column = np.unravel_index(heat.argmax(), heat.shape)
    assert left <= column <= right and top <= row <= bottom
    assert heat[top:bottom, left:right].mean() > 1.5 * heat.mean()


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_every_architecture_gives_a_heat_map_and_only_fdc_yolo_high_frequencies(name):
    torch.manual_seed(0)
    network, side = build(name, 2), 56 if name == "ed-net" else 96
    tile = rescale(draw_plate(["scratches"], 1).pixels, side / 200)
    heat = grad_cam(network, tile, np.array([0.001, 2]))
    assert heat.shape == (side, side) and np.isfinite(heat).all() and np.ptp(heat) > 0
    assert (high_frequencies(network, tile) is not None) == (name == "fdc-yolo")


def test_models_stand_side_by_side(flight, trained, tmp_path):
    [alone] = flawlens.explain(flight / "A" / "1.png", "steel", tmp_path / "one")
    both = flawlens.explain(flight, ["steel", trained], tmp_path / "two", class_name="scratches")
    assert both[0] == tmp_path / "two" / "A" / "1.png.heat.png" and len(both) == 4
    assert read_image(both[0]).shape[1] == pytest.approx(1.5 * read_image(alone).shape[1], abs=1)
    with pytest.raises(flawlens.FlawlensError, match="no class 'dent'"):
        flawlens.explain(flight, "steel", tmp_path, class_name="dent")
