import numpy as np
import pytest

import flawlens
from flawlens.core.errors import FlawlensError
from flawlens.core.model_card import Spread
from flawlens.inspection.inspector import Inspector, Settings
from flawlens.runtime.model import Model
from flawlens.workflows.inspect import _journal_key
from tests.scenes import surface
from tests.support import ROOT, BlobEngine, make_card


def plain(side):
    return surface(side, side, np.random.default_rng(0)).clip(0, 190)


def blob_model(input_size, **changes):
    card = make_card(**{"input_size": 320, "picture_size": Spread(640, 640, 640)} | changes)
    return Model(BlobEngine(card), input_size=input_size)


@pytest.mark.parametrize("layout", [{}, {"crop_scale": 1.0, "whole_pictures": False}])
def test_the_same_tiles_are_resized_and_boxes_stay_in_the_pictures_pixels(layout):
    picture, own, smaller = plain(640), blob_model(None, **layout), blob_model(256, **layout)
    picture[100:140, 100:160] = 255
    for model in (own, smaller):
        np.testing.assert_allclose(model(picture).xyxy, [[100, 100, 160, 140]], atol=3)
    assert smaller.engine.shapes == [(256, 256)] * len(own.engine.shapes)


@pytest.mark.parametrize(("size", "clear"), [(224, False), (256, True), (320, True), (448, True), (480, False)])
@pytest.mark.parametrize("side", [640, 1300])
def test_a_picture_is_clear_only_near_the_size_that_was_learnt(size, clear, side):
    result = blob_model(size)(plain(side))
    assert result.status == ("clear" if clear else "not_assessable")
    assert clear or f"--input-size {size}" in result.reason


def test_the_shrinking_of_tile_and_of_input_size_adds_up():
    picture, layout = plain(640), {"crop_scale": 0.65}
    assert blob_model(None, **layout)(picture, tile="off").status == "clear"
    assert blob_model(256, **layout)(picture).status == "clear"
    assert blob_model(256, **layout)(picture, tile="off").status == "not_assessable"


def test_an_inspection_at_another_size_does_not_resume_from_the_journal():
    default, same, other = (_journal_key(Inspector(blob_model(size), Settings())) for size in (None, 320, 256))
    assert default == same != other


def test_the_verbs_take_it_and_refuse_what_cannot_work(photos, drawn_data, tmp_path):
    inspection = flawlens.inspect(photos, "steel-tiny", tmp_path / "out", input_size=64, report=False)
    assert "clear" not in {each.status for each in inspection.inputs}
    assert "at 64 px" in inspection.model.description
    with pytest.raises(FlawlensError, match="multiple of 32"):
        flawlens.benchmark("steel-tiny", photos, input_size=100)
    with pytest.raises(FlawlensError, match="its own input size"):
        flawlens.evaluate(drawn_data, "steel-tiny", input_size=64, write_model=tmp_path / "new.onnx")
    with pytest.raises(FlawlensError, match="is fixed at"):
        flawlens.load(ROOT / "tests" / "released" / "classifier", input_size=256)
