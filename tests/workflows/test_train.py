import os
import shutil

import pytest
import torch

import flawlens
from flawlens.core.errors import FlawlensError
from flawlens.datasets.synthetic import draw_plate
from flawlens.models.architectures import build
from flawlens.training import loop
from flawlens.training.checkpoints import load_weights, transfer_weights
from flawlens.training.trainer import Trainer
from tests.support import CLASSES, drawn_plates, read_csv, run_flawlens, write, write_labelme


def test_training_learns_and_describes_the_model(trained):
    card = trained.card
    assert card.scores.map50 > 0.8
    assert (card.classes, card.input_size, card.credit) == (CLASSES, 96, "Drawn plates.")
    assert (card.training_pictures, card.clean_training_pictures, card.scores.clean_pictures) == (48, 12, 6)
    assert card.picture_size.median == 200
    assert "INT8" in card.precision_reason
    assert all(0.05 <= threshold <= 0.5 for threshold in card.thresholds.values())
    assert {"curves.png", "history.csv", "confusion.png", "precision-recall.png"} < {
        path.name for path in trained.folder.iterdir()
    }


def test_the_history_has_the_validation_loss_precision_and_recall(trained):
    first, *_, last = rows = [row for row in read_csv(trained.folder / "history.csv") if row["val_loss"]]
    assert len(rows) == loop.VALIDATIONS
    assert 0 < float(last["val_loss"]) < float(first["val_loss"])
    assert float(last["precision"]) > max(0.5, float(first["precision"]))
    assert float(last["recall"]) > 0.5


def test_evaluate_gives_the_scores_on_the_card(trained, drawn_data, tmp_path):
    evaluation = flawlens.evaluate(drawn_data, trained, out=tmp_path)
    assert evaluation.for_card() == trained.card.scores
    assert (tmp_path / "evaluation.json").read_bytes() == (trained.folder / "evaluation.json").read_bytes()


def test_inspect_reports_what_evaluate_counted(trained, drawn_data, tmp_path):
    inspection = flawlens.inspect(drawn_data / "val" / "images", trained, tmp_path)
    assert len(inspection.findings) == sum(each.found + each.false_alarms for each in trained.card.scores.classes)


def test_a_run_is_never_overwritten_or_resumed_differently(trained, drawn_data, tmp_path):
    with pytest.raises(FlawlensError, match="already holds a run"):
        flawlens.train(drawn_data, out=trained.folder)
    with pytest.raises(FlawlensError, match="--epochs 7"):
        flawlens.train(drawn_data, out=trained.folder, resume=True, epochs=7)
    edited = shutil.copytree(drawn_data, tmp_path / "edited")
    write(edited / "train" / "labels" / "plate_000.txt", "0 0.5 0.5 0.2 0.2")
    with pytest.raises(FlawlensError, match="not those that"):
        flawlens.train(edited, out=trained.folder, resume=True)


def test_an_interrupted_run_resumes_to_the_same_weights(drawn_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = {"input_size": 64, "epochs": 2, "pretrained": False, "device": "cpu"}
    whole = flawlens.train(drawn_data, **options)

    train_step = Trainer.train_step

    def interrupted(self, batch, step, progress):
        if step == 4:
            raise KeyboardInterrupt
        return train_step(self, batch, step, progress)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "train_step", interrupted)
        patch.setattr(loop, "CHECKPOINT_SECONDS", 0)
        flawlens.train(drawn_data, **options)
    with pytest.raises(FlawlensError, match="has not finished"):
        flawlens.load(f"{whole.folder}-2")
    resumed = flawlens.train(drawn_data, resume=True, device="cpu")
    assert resumed.folder.name == f"{whole.folder.name}-2"
    for name in "weights.safetensors", "model.onnx":
        assert (resumed.folder / name).read_bytes() == (whole.folder / name).read_bytes()


def test_large_photos_are_trained_in_crops_from_a_bundled_model(tmp_path):
    plates = drawn_plates(train=12, val=0, columns=24)  # no split, and 4800 px wide
    data = write_labelme(tmp_path / "data", {"photos": plates["train"]})
    run = flawlens.train(data, start_from="steel", input_size=128, epochs=25, out=tmp_path / "run")
    assert run.card.crop_scale < 1
    assert not run.card.whole_pictures
    assert "crops" in run.card.limits[0]
    assert "Northeastern University" in run.card.limits[-1]
    assert run.card.scores.pictures == 4
    assert flawlens.evaluate(data, run).for_card() == run.card.scores  # not on the training pictures
    found = flawlens.load(run)(draw_plate(["patches"], 7, columns=24).pixels)
    assert found.names[found.class_id[0]] == "patches"


def test_fine_tuning_carries_classes_over_by_name(trained):
    header, source = load_weights(trained.folder / "weights.safetensors")
    target = build("flawnet", 2)
    fresh = target.class_layers()[0].weight.clone()
    transfer_weights(source, header.classes, target, ["dent", "inclusion"])
    assert torch.equal(target.class_layers()[0].weight, torch.stack([fresh[0], source.class_layers()[0].weight[0]]))
    assert all(map(torch.equal, target.backbone.parameters(), source.backbone.parameters()))


def test_offline_the_error_says_how_to_go_on(drawn_data, tmp_path):
    variables = os.environ | {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    done = run_flawlens("train", drawn_data, cwd=tmp_path, env=variables)
    assert done.returncode == 2
    assert "--from steel" in done.stderr
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 1, "minutes": 1}, "not both"),
        ({"minutes": 0}, "above 0"),
        ({"arch": "yolo"}, "no architecture"),
        ({"device": "gpu"}, "device must be"),
        ({"device": "cuda:99"}, "no device"),
        ({"resume": True}, "no checkpoint"),
        ({"start_from": "nowhere"}, "no model"),
    ],
)
def test_bad_requests_are_refused(drawn_data, tmp_path, options, message):
    with pytest.raises(FlawlensError, match=message):
        flawlens.train(drawn_data, out=tmp_path, **options)


def test_training_on_no_labels_is_refused(drawn_data, tmp_path):
    data = shutil.copytree(drawn_data, tmp_path / "data")
    shutil.rmtree(data / "train" / "labels")
    with pytest.raises(FlawlensError, match="no labelled defects"):
        flawlens.train(data, out=tmp_path / "run")


def test_a_damaged_validation_picture_stops_the_run_before_it_trains(drawn_data, tmp_path):
    picture = shutil.copytree(drawn_data, tmp_path / "data") / "val" / "images" / "plate_070.png"
    picture.write_bytes(picture.read_bytes()[:-2000])
    with pytest.raises(FlawlensError, match="plate_070"):
        flawlens.train(tmp_path / "data", pretrained=False, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_training_on_cuda(drawn_data, tmp_path):
    run = flawlens.train(drawn_data, start_from="steel", epochs=30, device="cuda", out=tmp_path)
    assert run.card.scores.map50 > 0.8
