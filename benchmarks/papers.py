"""The test of each paper's central claim: `run` trains what is missing, and `table` prints the table of the docs.

Each finished run leaves its scores in benchmarks/results/papers, so the work can be shared between days and computers.
Start `run` once for each core. It resumes an interrupted run.
"""

import argparse
import copy
import hashlib
import itertools
import json
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from filelock import FileLock, Timeout
from msgspec.structs import replace

import flawlens
from flawlens.core.cpu_threads import describe_machine
from flawlens.core.errors import FlawlensError
from flawlens.core.files import filling, write_bytes
from flawlens.core.output_folders import CHECKPOINT, MODEL, WEIGHTS
from flawlens.datasets.formats import read_dataset
from flawlens.evaluation.bootstrap import draw_weights, resample_scores
from flawlens.evaluation.differences import difference
from flawlens.evaluation.predictions import predict_samples
from flawlens.evaluation.study_schema import PATCH_MAIN
from flawlens.media.corruptions import corrupt
from flawlens.reporting.study_report import interval_text
from flawlens.runtime.model import Model
from flawlens.training.checkpoints import load_weights
from flawlens.training.select_device import has_fast_bf16
from flawlens.training.to_onnx import TorchEngine

HERE = Path(__file__).resolve().parent
SEEDS, FOLDS = 3, 3
UNIT = 10_000  # scores are stored as whole numbers of this many parts
BLURS = ("motion-blur", "over-exposure", "low-light")  # the three kinds in FDC-YOLO's own data
MODERATE = 2
# Pictures whose names give the same captured groups are not independent. In `screws` they show one spot: a position and
# an angle, or a section of a spindle, whose next photo may have the same pit. In `blades` they show one turbine.
RELATED = {
    "screws": re.compile(r"_(\d{6}_\d{3})_|(KGT\d)-\w-\d+-(A\d+)"),
    "blades": re.compile(r"^(?:replicated_)?(.+?)(?:Blade|_\d+_jpg)"),
    "steel": re.compile(r"(.+)"),
}
BLADE_SCORES = ("map50", "map50_95", "ap50:Pin Hole")
NO_NMS = "without NMS map50"
READINGS = {"better": "confirmed", "no clear difference": "not confirmed", "worse": "contradicted"}


class Experiment(NamedTuple):
    data: str
    architectures: tuple[str, ...]  # the paper's, and then its baselines
    scores: tuple[str, ...]
    epochs: int
    input_size: int
    harden: tuple[str, ...] = ()
    seeds: int = SEEDS
    pretrained: bool = False


EXPERIMENTS = {
    "deim-n": Experiment("steel", ("deim-n",), ("map50", "map50_95"), 15, 224, seeds=1, pretrained=True),
    "ed-net": Experiment("screws", ("ed-net", "mobilenet-v2", "shufflenet-v2"), tuple(PATCH_MAIN), 15, 56),
    "gsdd-net": Experiment("steel", ("gsdd-net", "yolo11n"), ("map50_95", "map50"), 25, 224),
    "fdc-yolo": Experiment("steel", ("fdc-yolo", "yolo11n"), ("map50", "blurred map50"), 25, 224, BLURS),
    "dfeld-yolo": Experiment("blades", ("dfeld-yolo", "yolo11n"), BLADE_SCORES, 25, 320),
    "pps-msdeim": Experiment("blades", ("pps-msdeim", "deim-n"), (*BLADE_SCORES, NO_NMS), 25, 320, pretrained=True),
}


def trained(experiment, architecture, seed, data, folder):
    """The model of an ordinary run. It is in fp32, since export chooses a precision on val."""
    if not (folder / MODEL).exists():
        settings = {key: getattr(experiment, key) for key in ("epochs", "input_size", "harden", "pretrained")}
        resume = (folder / CHECKPOINT).exists()
        flawlens.train(data, arch=architecture, seed=seed, out=folder, resume=resume, **settings)
    card = flawlens.load(folder).card
    if (card.epochs, card.input_size) != (experiment.epochs, experiment.input_size):
        raise FlawlensError(f"{folder} was trained with other epochs or another input size. Delete it.")
    return Model(TorchEngine(load_weights(folder / WEIGHTS)[1].eval(), card))


def group_of(experiment, path):
    return RELATED[experiment.data].search(path.name).groups()


def blurred(pixels, number):
    return corrupt(pixels, BLURS[number % len(BLURS)], MODERATE, np.random.default_rng(number))


def detector_scores(experiment, architecture, seed, data, folder):
    """The run's resampled scores on val, and the number of groups that were drawn from."""
    model, val = trained(experiment, architecture, seed, data, folder), read_dataset(data).splits["val"]
    ways, scores, groups = {"": (model, None)}, {}, [group_of(experiment, each.path) for each in val]
    if experiment.harden:
        ways["blurred "] = model, blurred
    if model.card.fixed_input:  # a transformer, whose paper has no NMS
        plain = copy.copy(model.engine)
        plain.card = replace(model.card, needs_nms=False)
        ways["without NMS "] = Model(plain), None
    for prefix, (each, change) in ways.items():
        predictions = list(predict_samples(each, val, change=change))
        resampled = resample_scores(val, predictions, each.card.classes, each.card, groups)
        scores |= {prefix + key: values for key, values in resampled.items()}
    return scores, len(set(groups))


def write_folds(experiment, data, folder):
    """A data set of patches for each fold. Each spot is in the val of one fold, and the folds have similar sizes."""
    flawlens.write_patches(data, folder / "patches")
    by_spot = {}
    for patch in sorted((folder / "patches").glob("*/*/*.png")):
        by_spot.setdefault(group_of(experiment, patch), []).append(patch)
    folds = [[] for _ in range(FOLDS)]
    for patches in sorted(by_spot.values(), key=len, reverse=True):
        min(folds, key=len).extend(patches)
    for held_out, (number, patches) in itertools.product(range(FOLDS), enumerate(folds)):
        for patch in patches:
            target = folder / f"data-{held_out}" / ("val" if number == held_out else "train") / patch.parent.name
            target.mkdir(parents=True, exist_ok=True)
            shutil.copy(patch, target)


def classifier_scores(experiment, architecture, seed, data, folder):
    """The resampled scores of all folds together, and the number of spots. A spot's patches are drawn together."""
    if not (folds := folder / "folds").exists():
        with filling(folds, beside=data) as draft:
            write_folds(experiment, data, draft)
    samples, predictions = [], []
    for fold in range(FOLDS):
        model = trained(experiment, architecture, seed, folds / f"data-{fold}", folder / f"fold-{fold}")
        val = read_dataset(folds / f"data-{fold}").splits["val"]
        samples += val
        predictions += predict_samples(model, val)
    spots = [group_of(experiment, each.path) for each in samples]
    return resample_scores(samples, predictions, model.card.classes, model.card, spots), len(set(spots))


def source_commit():
    def git(*arguments):
        return subprocess.check_output(["git", *arguments], cwd=Path(flawlens.__file__).parent, text=True).strip()

    if git("status", "--porcelain", ".", __file__):
        raise SystemExit("The source has changes that are not committed, so no commit could be named.")
    return git("rev-parse", "--short=7", "HEAD")


def run(names, data, work, results):
    """A run that fails, as by diverging, does not hold up the others."""
    commit, failed = source_commit(), 0
    torch.set_num_threads(1)
    for name in names:
        experiment = EXPERIMENTS[name]
        measure = classifier_scores if name == "ed-net" else detector_scores
        for seed, architecture in itertools.product(range(experiment.seeds), experiment.architectures):
            stored, folder = (root / name / f"{architecture}-seed-{seed}" for root in (results, work))
            with suppress(Timeout), FileLock(folder.with_suffix(".lock"), blocking=False):
                if stored.with_suffix(".json").exists():
                    continue
                print(name, architecture, seed, flush=True)
                commits = note_commit(folder.with_suffix(".commits"), commit)
                try:
                    scores, groups = measure(experiment, architecture, seed, data / experiment.data, folder)
                    store(stored.with_suffix(".json"), experiment, scores, groups, commits)
                except FlawlensError as error:
                    failed += 1
                    print("failed:", error, flush=True)
    if failed:
        raise SystemExit(f"Runs that failed: {failed}.")


def note_commit(path, commit):
    """All commits that have worked on one run, as the file `path` lists them. Another may have started it."""
    commits = list(dict.fromkeys([*(path.read_text().split() if path.exists() else []), commit]))
    write_bytes(path, " ".join(commits).encode())
    return commits


def store(path, experiment, scores, groups, commits):
    """`resamples` identifies the draws, which another NumPy may change. Only runs with the same draws can be paired."""
    record = {
        "commit": ", ".join(commits),
        "machine": describe_machine(),
        "trained_in": "bf16" if has_fast_bf16(torch.device("cpu")) else "fp32",
        "epochs": experiment.epochs,
        "resamples": hashlib.sha256(draw_weights(groups).tobytes()).hexdigest()[:12],
        "all_scores": {key: round(float(each.values[0]), 4) for key, each in scores.items()},
        "groups": {key: scores[key].groups for key in experiment.scores},
        "scores": {key: [in_units(each) for each in scores[key].values] for key in experiment.scores},
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    write_bytes(path, json.dumps(record, separators=(",", ":")).encode() + b"\n")


def in_units(score):
    """None for a resample that has no label for this score."""
    return None if np.isnan(score) else round(UNIT * score)


def table(results):
    print("| paper | against | score | ours | baseline | difference | 95 % interval | reading | commit |")
    print("|---|---|---|---:|---:|---:|---|---|---|")
    for name, experiment in EXPERIMENTS.items():
        ours, *baselines = (
            [json.loads(path.read_text()) for path in sorted((results / name).glob(f"{architecture}-seed-*.json"))]
            for architecture in experiment.architectures
        )
        for (baseline, theirs), key in itertools.product(
            zip(experiment.architectures[1:], baselines, strict=True), experiment.scores
        ):
            print(f"| {name} | {baseline} | {key} |", compared(ours, theirs, key), "|")


def compared(ours, theirs, key):
    if min(len(ours), len(theirs)) < SEEDS:
        return f"{len(ours) + len(theirs)} of {2 * SEEDS} runs are done"
    if len({(each["resamples"], each["epochs"]) for each in ours + theirs}) > 1:
        return "the runs differ in their epochs or resamples"
    sides = [np.array([each["scores"][key] for each in side], float) / UNIT for side in (ours, theirs)]
    found = difference(*sides, ours[0]["groups"][key])
    means = [f"{100 * fmean(side[:, 0]):.1f}" for side in sides]
    commits = ", ".join(sorted({commit for each in ours + theirs for commit in each["commit"].split(", ")}))
    return " | ".join([*means, f"{100 * found.mean:+.1f}", interval_text(found), READINGS[found.verdict], commits])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["run", "table"])
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    parser.add_argument("--data", type=Path, default=HERE.parent.parent / "shared" / "data")
    parser.add_argument("--work", type=Path, default=HERE / ".work" / "papers")
    parser.add_argument("--results", type=Path, default=HERE / "results" / "papers")
    given = parser.parse_args()
    if given.action == "run":
        run(given.only, given.data, given.work, given.results)
    else:
        table(given.results)
