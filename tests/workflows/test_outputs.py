"""Own files and the lock, for the commands that need PyTorch. tests/platforms has the others."""

import shutil

import pytest

import flawlens
from flawlens.core.errors import FlawlensError
from flawlens.core.overwrite_guard import is_own
from flawlens.training import run_training
from tests.support import write

QUICK = {"arch": "flawnet-tiny", "epochs": 1, "input_size": 64, "pretrained": False}


def test_a_second_training_is_refused_even_before_the_first_has_written(drawn_data, tmp_path, monkeypatch):
    def load_after_a_second_has_tried(*given, load=run_training.load_pictures):
        with pytest.raises(FlawlensError, match="Another Flawlens command is writing"):
            flawlens.train(drawn_data, seed=1, out=tmp_path, **QUICK)
        return load(*given)

    monkeypatch.setattr(run_training, "load_pictures", load_after_a_second_has_tried)
    run = flawlens.train(drawn_data, out=tmp_path, **QUICK)
    others = {path.name for path in tmp_path.iterdir() if not is_own(path)}
    assert others == {"model.onnx", "checkpoint.safetensors"}  # which are known by being read whole

    write(run.model, "a model of the user's")
    with pytest.raises(FlawlensError, match=r"model\.onnx is in the way"):
        flawlens.train(drawn_data, out=tmp_path, resume=True)


@pytest.mark.parametrize("name", ["history.csv", "curves.png", "evaluation.json", "confusion.png"])
def test_training_refuses_a_users_file_before_it_starts(drawn_data, tmp_path, name):
    own = write(tmp_path / name, "mine")
    with pytest.raises(FlawlensError, match=f"{name} is in the way"):
        flawlens.train(drawn_data, out=tmp_path, **QUICK)
    assert (list(tmp_path.iterdir()), own.read_text()) == ([own], "mine")


def test_explain_replaces_its_own_heat_map_and_no_other_picture(photos, tmp_path):
    for _ in range(2):
        [written] = flawlens.explain(photos / "scratched.png", "steel-tiny", tmp_path / "out")
    shutil.copy(photos / "scratched.png", written)
    with pytest.raises(FlawlensError, match=r"heat\.png is in the way"):
        flawlens.explain(photos, "steel-tiny", tmp_path / "out")
    assert list(written.parent.iterdir()) == [written]
    assert written.read_bytes() == (photos / "scratched.png").read_bytes()
