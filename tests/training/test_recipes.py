import pytest
import torch

import flawlens
from flawlens.core.errors import FlawlensError
from flawlens.training.checkpoints import load_checkpoint
from flawlens.training.config import TrainConfig, start_run
from flawlens.training.recipes import recipe_named
from tests.support import make_sample


def test_the_default_warms_up_then_falls_to_a_hundredth():
    recipe = recipe_named("default")
    assert [recipe.learning_rate_at(at) for at in (0, 0.5, 1)] == pytest.approx([1e-4, 1.01e-3, 2e-5])


def test_dfeld_yolo_falls_in_a_line():
    assert [recipe_named("dfeld-yolo").learning_rate_at(at) for at in (0.25, 1)] == pytest.approx([0.007525, 1e-4])


def test_fdc_yolo_keeps_a_fifth_every_ten_epochs():
    rates = [recipe_named("fdc-yolo").learning_rate_at(epoch / 200) for epoch in (4, 12, 14, 24)]
    assert rates == pytest.approx([0.01, 0.01, 0.002, 0.0004])


def test_fdc_yolo_takes_the_steps_of_its_expanded_set_and_turns_its_pictures():
    recipe = recipe_named("fdc-yolo")
    assert recipe.epochs * 1530 == 200 * 6120  # NEU-DET's training pictures, before and after Section 4.2's expansion
    assert recipe.quarter_turns and recipe.flip_horizontal == recipe.flip_vertical == 0.5


def test_an_ablation_row_trains_by_its_papers_recipe_and_can_be_fine_tuned(drawn_data, photos, tmp_path):
    options = {"arch": "fdc-yolo", "options": {"hfm": "off"}, "recipe": "dfeld-yolo", "input_size": 64}
    run = flawlens.train(drawn_data, **options, epochs=8, out=tmp_path / "a")
    assert (run.card.architecture, run.card.options, run.card.recipe) == ("fdc-yolo", {"hfm": False}, "dfeld-yolo")
    stored, tensors = load_checkpoint(run.folder / "checkpoint.safetensors")
    assert "sgd/0/momentum_buffer" in tensors
    first, last = (stored.state.history[index].losses for index in (0, -1))
    assert set(last) == {"class", "box", "dfl", "domain"}
    assert sum(last.values()) < sum(first.values())
    assert {each.reason for each in flawlens.inspect(photos, run, tmp_path).inputs} == {
        run.card.blindness
    }  # all assessed

    with pytest.raises(FlawlensError, match="other options"):
        flawlens.train(drawn_data, start_from=run, options={"hfm": True}, out=tmp_path / "b")
    tuned = flawlens.train(drawn_data, start_from=run, input_size=64, epochs=1, out=tmp_path / "b")
    assert (tuned.card.architecture, tuned.card.options) == ("fdc-yolo", {"hfm": False})


def test_a_papers_recipe_trains_its_own_architecture_at_its_own_size():
    asked = dict.fromkeys(TrainConfig.__annotations__) | {"recipe": "gsdd-net", "options": {}, "limits": []}
    plan, _ = start_run(TrainConfig(**asked), [make_sample([[0, 0, 50, 50]])], ["a"], "", b"", torch.device("cpu"))
    assert (plan.architecture, plan.epochs, plan.layout.input_size) == ("gsdd-net", 200, 640)


def test_an_unknown_recipe_lists_the_known():
    with pytest.raises(FlawlensError, match="gsdd-net"):
        recipe_named("best")
