"""Kills, a full disk, a loss that is not a number, and damaged models."""

import shutil
import signal
import sys

import pytest
import torch

import flawlens
from flawlens.core.errors import FlawlensError
from flawlens.core.output_folders import read_inspection
from flawlens.inspection.inspector import Inspector
from flawlens.runtime.model_file import with_card
from flawlens.training.checkpoints import load_weights
from flawlens.training.losses import LOSSES, Loss
from flawlens.workflows.load import find_model
from tests.support import make_card, run_flawlens

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="these use signals and limits")


def killed_at(module, method, call, before=""):
    """Python that kills its process at the nth call of a method."""
    owner, name = method.split(".")
    return f"""
import itertools, os, signal
from {module} import {owner} as owner
{before}
calls, original = itertools.count(1), owner.{name}
owner.{name} = lambda *given: os.kill(os.getpid(), signal.SIGKILL) if next(calls) == {call} else original(*given)
"""


def test_a_killed_inspection_goes_on_with_what_is_left_or_has_changed(drawn_data, tmp_path, monkeypatch):
    photos, out = shutil.copytree(drawn_data / "train" / "images", tmp_path / "photos"), tmp_path / "out"
    killer = killed_at("flawlens.inspection.inspector", "Inspector._outcome", 40)
    assert (
        run_flawlens("inspect", photos, "--model", "steel", "--out", out, prelude=killer).returncode == -signal.SIGKILL
    )
    with (out / ".flawlens-progress.jsonl").open("ab") as journal:
        journal.write(b'\n{"input": {"pa')
    shutil.copy(photos / "plate_002.png", photos / "plate_003.png")  # it was clear

    examined, usual = [], Inspector.inspect_photos
    monkeypatch.setattr(
        Inspector,
        "inspect_photos",
        lambda self, batch: examined.extend(each.name for each in batch) or usual(self, batch),
    )
    resumed = flawlens.inspect(photos, "steel", out)
    assert "plate_003.png" in examined and len(examined) < 30
    fresh = flawlens.inspect(photos, "steel", tmp_path / "fresh")
    assert (resumed.inputs, resumed.findings) == (fresh.inputs, fresh.findings)
    assert sorted(each.name for each in out.rglob("[!.]*")) == sorted(
        each.name for each in (tmp_path / "fresh").rglob("*")
    )
    assert not (out / ".flawlens-progress.jsonl").exists()


def test_a_full_disk_leaves_no_half_written_file(flight, tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))"
    done = run_flawlens("inspect", flight, "--model", "steel", "--out", tmp_path / "out", prelude=limit)
    assert (done.returncode, "no room to write" in done.stderr) == (2, True)
    assert len(read_inspection(tmp_path / "out").inputs) == 4
    assert [path.name for path in (tmp_path / "out").glob("*.html")] == []


def test_a_run_that_is_killed_ends_with_the_same_weights(drawn_data, tmp_path):
    """With deim-n, which draws the most at random."""
    every_step = "from flawlens.training import loop; loop.CHECKPOINT_SECONDS = 0"
    no_export = "from flawlens.training import run_training; import sys; run_training.finalise = lambda *_: sys.exit(0)"
    options = ["train", drawn_data, "--arch", "deim-n", "--input-size", 64, "--epochs", 1, "--device", "cpu"]
    killer = killed_at("flawlens.training.trainer", "Trainer.train_step", 3, every_step)
    assert run_flawlens(*options, "--out", tmp_path / "cut", prelude=killer).returncode == -signal.SIGKILL
    run_flawlens(*options, "--out", tmp_path / "cut", "--resume", prelude=no_export)
    run_flawlens(*options, "--out", tmp_path / "whole", prelude=no_export)
    assert (tmp_path / "cut/weights.safetensors").read_bytes() == (tmp_path / "whole/weights.safetensors").read_bytes()


def test_a_loss_that_is_not_a_number_stops_and_keeps_good_weights(drawn_data, tmp_path, monkeypatch):
    factors, loss = iter([1, 1, torch.nan]), LOSSES["dense"].terms

    def failing_loss(*given):  # validation computes it too, without a gradient
        return {"class": loss(*given)["class"] * (next(factors) if torch.is_grad_enabled() else 1)}

    monkeypatch.setitem(LOSSES, "dense", Loss(failing_loss))
    with pytest.raises(FlawlensError, match=r"diverged at step 2.*--from"):
        flawlens.train(drawn_data, input_size=64, epochs=2, pretrained=False, out=tmp_path)
    assert all(
        each.isfinite().all() for each in load_weights(tmp_path / "weights.safetensors")[1].state_dict().values()
    )


def test_a_model_with_one_wrong_byte_or_from_the_future_is_refused(tmp_path):
    content = find_model("steel").read_bytes()
    flipped = content[:900_000] + bytes([content[900_000] ^ 1]) + content[900_001:]
    for cause, damaged in ("damaged", flipped), ("newer Flawlens", with_card(content, make_card(format=99))):
        (tmp_path / "model.onnx").write_bytes(damaged)
        with pytest.raises(FlawlensError, match=cause):
            flawlens.load(tmp_path)
