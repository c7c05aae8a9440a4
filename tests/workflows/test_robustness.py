import json

import numpy as np

import flawlens
from flawlens.datasets.formats import read_dataset
from flawlens.media.corruptions import corrupt
from tests.support import run_flawlens


def test_robustness_counts_what_inspect_would_say(trained, drawn_data, tmp_path):
    done = run_flawlens("evaluate", drawn_data, "--model", trained.folder, "--robustness", "--out", tmp_path)
    assert "13 px long" in done.stdout and (tmp_path / "robustness.png").exists()
    scores = json.loads((tmp_path / "evaluation.json").read_text())
    trials = {(each["condition"], each["grade"]): each for each in scores["robustness"]}
    assert len(trials) == 19 and trials["none", "none"]["score"] == scores["map50"]
    assert trials["over-exposure", "severe"]["score"] < scores["map50"] - 0.2 < trials["jpeg", "mild"]["score"]

    assess, val = flawlens.load(trained), read_dataset(drawn_data).splits["val"]
    for condition in "defocus", "noise":
        seen = [assess(corrupt(each.read(), condition, 2, np.random.default_rng(n))) for n, each in enumerate(val)]
        trial = trials[condition, "moderate"]
        assert trial["not_wholly_assessed"] == sum(each.status not in ("clear", "findings") for each in seen)
        wrong = sum(each.status == "clear" and len(sample.labels) > 0 for each, sample in zip(seen, val, strict=True))
        assert trial["defective_shown_clear"] == wrong


def test_a_hardened_model_assesses_and_finds_in_the_dark(trained, drawn_data, tmp_path):
    hardened = flawlens.train(
        drawn_data, start_from=trained, harden="low-light", input_size=96, epochs=30, out=tmp_path
    )
    assert hardened.card.hardened == ("low-light",)
    val = [each for each in read_dataset(drawn_data).splits["val"] if len(each.labels)]
    dark = [corrupt(each.read(), "low-light", 2, np.random.default_rng(0)) for each in val]
    before, after = (
        sum(flawlens.load(model)(each).status == "findings" for each in dark) for model in (trained, hardened)
    )
    assert before < len(dark) / 2 < after
