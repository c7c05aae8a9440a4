"""benchmarks/papers.py runs for hours, so its bookkeeping is tested here without training."""

import json
from pathlib import Path

import numpy as np
import pytest

from benchmarks import papers
from flawlens.core.errors import FlawlensError
from flawlens.evaluation.bootstrap import Resampled
from tests.support import ROOT

BLADES = papers.EXPERIMENTS["dfeld-yolo"]


def scores_of(*values):
    return dict.fromkeys(BLADES.scores, Resampled(np.array(values), 20))


@pytest.mark.parametrize(
    ("experiment", "one", "related", "other"),
    [
        ("dfeld-yolo", "AB1BladeA17_jpg.rf.1", "replicated_AB1BladeC18_0_jpg.rf.2", "AB12BladeA17_jpg.rf.3"),
        ("pps-msdeim", "WTG-5_06_jpg.rf.1", "WTG-5_34_jpg.rf.2", "WTG-3_06_jpg.rf.3"),
        ("ed-net", "01_200828110014_277500_315_crop_2", "01_200829075534_277500_315_crop_1", "01_2_332500_315_crop_2"),
        ("ed-net", "00001-KGT1-S-290-A08_crop_0", "00002-KGT1-S-291-A08_crop_0", "00003-KGT2-S-320-A08_crop_0"),
    ],
)
def test_pictures_of_one_turbine_or_spot_are_one_group(experiment, one, related, other):
    groups = [papers.group_of(papers.EXPERIMENTS[experiment], Path(name)) for name in (one, related, other)]
    assert groups[0] == groups[1] != groups[2]


def test_a_resample_without_labels_is_left_out(tmp_path):
    def stored(*values):
        papers.store(tmp_path / "run.json", BLADES, scores_of(*values), 20, ["abc"])
        return [json.loads((tmp_path / "run.json").read_text())] * papers.SEEDS

    line = papers.compared(stored(0.6, 0.7, np.nan), stored(0.5, 0.6, np.nan), "map50")
    assert line == "60.0 | 50.0 | +10.0 | +10.0 to +10.0 | confirmed | abc"


def test_a_failed_run_holds_up_no_other_and_names_each_commit_that_worked_on_it(tmp_path, monkeypatch):
    def diverging(experiment, architecture, seed, data, folder):
        if (architecture, seed) == ("dfeld-yolo", 0):
            raise FlawlensError("Training diverged.")
        return scores_of(0.5), 20

    def run(commit, measure):
        monkeypatch.setattr(papers, "source_commit", lambda: commit)
        monkeypatch.setattr(papers, "detector_scores", measure)
        papers.run(["dfeld-yolo"], tmp_path, tmp_path / "work", tmp_path / "results")

    monkeypatch.setattr(papers.torch, "set_num_threads", lambda _: None)
    with pytest.raises(SystemExit, match="failed: 1"):
        run("old", diverging)
    run("new", lambda *_: (scores_of(0.5), 20))
    commits = [json.loads(path.read_text())["commit"] for path in sorted(tmp_path.glob("results/*/*.json"))]
    assert commits == ["old, new"] + ["old"] * 5


def test_a_model_with_other_settings_is_not_taken_for_the_run():
    with pytest.raises(FlawlensError, match="other epochs"):
        papers.trained(BLADES, "flawnet", 0, None, ROOT / "tests" / "released" / "run")


def test_interrupted_folds_are_not_left_for_the_next_run(tmp_path, monkeypatch):
    def interrupted(experiment, data, folder):
        (folder / "patches").mkdir()
        raise KeyboardInterrupt

    monkeypatch.setattr(papers, "write_folds", interrupted)
    with pytest.raises(KeyboardInterrupt):
        papers.classifier_scores(papers.EXPERIMENTS["ed-net"], "ed-net", 0, tmp_path / "data", tmp_path / "run")
    assert not any((tmp_path / "run").iterdir())
