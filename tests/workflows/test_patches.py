import json
import re

import numpy as np
import pytest

import flawlens
from flawlens.core.boxes import area, intersect
from flawlens.datasets.formats import read_dataset
from flawlens.datasets.synthetic import draw_plate
from flawlens.evaluation.metrics import score_patches
from flawlens.media.decoding import read_image
from flawlens.runtime.engines.interface import Outputs
from flawlens.runtime.model import Model
from tests.support import (
    BlobEngine,
    drawn_plates,
    make_card,
    make_found,
    make_sample,
    predicted,
    run_flawlens,
    save,
    write_coco,
    write_labelme,
)


@pytest.fixture(scope="module")
def classifier(drawn_data, tmp_path_factory):
    out = tmp_path_factory.mktemp("ed-net")
    return flawlens.train(drawn_data, arch="ed-net", options={"depth": 2, "block": "ac"}, epochs=14, out=out)


def test_patches_are_grey_squares_that_stay_with_their_photo(tmp_path):
    plates = drawn_plates(train=20, val=0, columns=2)
    plates["train"]["plate_000"].labels[0] = ("../a:b", plates["train"]["plate_000"].labels[0][1])
    data = write_labelme(tmp_path / "data", plates)
    done = run_flawlens("data", "patches", data, "--out", tmp_path / "patches")
    assert done.returncode == 0, done.stderr
    written = read_dataset(tmp_path / "patches")
    assert written.classes == ["../a:b", "inclusion", "patches", "scratches"]
    photos = {}
    for split, samples in written.splits.items():
        for sample in samples:
            photo, *place = re.fullmatch(r"\d+-(.+)@(\d+),(\d+),(\d+)x\d+", sample.path.stem).groups()
            left, top, side = map(float, place)
            boxes = np.array([box for _, box in plates["train"][photo].labels]).reshape(-1, 4)
            covered = area(intersect(boxes, np.array([left, top, left + side, top + side]))).sum()
            assert covered == (area(boxes).sum() if len(sample.labels) else 0)
            assert photos.setdefault(photo, split) == split
            assert sample.read().shape == (56, 56, 3) and not np.ptp(sample.read(), axis=2).any()
    assert set(photos.values()) == {"train", "val"}
    assert sum(len(sample.labels) for samples in written.splits.values() for sample in samples) == 15
    for out, cause in (tmp_path / "patches", "already there"), (data / "patches", "never changes"):
        with pytest.raises(flawlens.FlawlensError, match=cause):
            flawlens.write_patches(data, out)


@pytest.mark.parametrize("layout", ["{name}", "{split}/{name}", "{name}/{split}", "data/{split}/images/{name}"])
def test_a_folder_for_each_class(tmp_path, layout):
    for name in "crack", "Good":
        for split in "train", "valid":
            save(tmp_path / layout.format(name=name, split=split) / f"{split}.png", np.zeros((30, 40), np.uint8))
    dataset = read_dataset(tmp_path)
    assert dataset.classes == ["crack"]
    assert set(dataset.splits) == ({"all"} if layout == "{name}" else {"train", "val"})
    boxes = [sample.labels.xyxy.tolist() for samples in dataset.splits.values() for sample in samples]
    assert sorted(boxes) == [[], [], [[0, 0, 40, 30]], [[0, 0, 40, 30]]]
    with pytest.raises(flawlens.FlawlensError, match="needs boxes"):
        flawlens.train(tmp_path, out=tmp_path / "run")


@pytest.mark.parametrize(
    ("folders", "cause"),
    [
        ("a/good a/crack b/good b/crack", "unclear"),
        ("train/crack val/Crack", "case"),
        ("train/img train/mask", "No labels"),
    ],
)
def test_folders_that_are_not_plainly_classes_are_refused(tmp_path, folders, cause):
    for folder in folders.split():
        save(tmp_path / folder / "a.png", np.zeros((30, 40), np.uint8))
    with pytest.raises(flawlens.FlawlensError, match=cause):
        read_dataset(tmp_path)


def test_other_data_is_scored_whole_and_a_clean_split_is_kept(classifier, tmp_path):
    unsplit = write_labelme(tmp_path / "unsplit", {"photos": drawn_plates(12, 0, columns=2)["train"]})
    scores = flawlens.evaluate(unsplit, classifier)
    assert (scores.split, scores.pictures.defective) == ("all", 9)
    plates = {"train": drawn_plates(4, 0)["train"], "val": {"sound": draw_plate([], 1)}}
    assert flawlens.write_patches(write_coco(tmp_path / "data", plates), tmp_path / "out")["val"] == {"normal": 3}


def test_the_scores_are_the_papers_means_with_normal_as_a_class():
    whole = [[0, 0, 200, 200]]
    labels, answers = [0, 0, 0, 1, None, None], [0, 0, 1, None, None, 0]
    samples = [make_sample([]) if each is None else make_sample(whole, [each]) for each in labels]
    found = [make_found(whole, [0.4 if each is None else 0.9], [each or 0]) for each in answers]
    scores = score_patches(samples, predicted(found), ["a", "b"], make_card(classes=["a", "b"]), "val")
    assert scores.confusion == [[2, 1, 0], [0, 0, 1], [1, 0, 1]]
    assert scores.accuracy == 0.5
    assert [scores.precision, scores.recall, scores.f1] == pytest.approx([(2 / 3 + 0 + 1 / 2) / 3] * 3)


def test_it_learns_from_boxes_and_scores_the_same_on_written_patches(classifier, drawn_data, tmp_path):
    assert classifier.evaluation.balanced_accuracy > 0.8
    assert (classifier.card.task == "patch_class") and classifier.card.input_size == 56
    flawlens.write_patches(drawn_data, tmp_path / "patches")
    hidden = "import sys; sys.modules['torch'] = None"
    done = run_flawlens("evaluate", tmp_path / "patches", "--model", classifier.folder, "--json", prelude=hidden)
    assert json.loads(done.stdout)["confusion"] == classifier.evaluation.confusion
    assert "balanced accuracy" in run_flawlens("evaluate", drawn_data, "--model", classifier.folder).stdout

    inspection = flawlens.inspect(tmp_path / "patches" / "val", classifier, tmp_path / "out")
    assert len(inspection.findings) == np.array(classifier.evaluation.confusion)[:, :-1].sum()
    assert {finding.sightings[0].box for finding in inspection.findings} == {(0, 0, 56, 56)}


def test_it_slides_over_a_larger_photo(classifier):
    plate = draw_plate(["patches"], 7, columns=4, rows=2)
    found, label = flawlens.load(classifier)(plate.pixels), np.array(plate.labels[0][1])
    assert found.names[found.class_id[0]] == "patches"
    assert area(intersect(found.xyxy[0], label)) > 0.9 * area(label)
    assert area(found.xyxy[0]) < 0.5 * 800 * 400


def test_a_second_opinion_scales_each_confidence_by_its_own_patch():
    class RedIsNormal:
        card = make_card(input_size=56, fixed_input=True, task="patch_class")

        def __call__(self, pixels):
            return Outputs(None, np.full((1, 1, 1), 1.0 if pixels[..., 2].any() else 0.1), None)

    pixels = np.zeros((128, 128, 3), np.uint8)
    pixels[5:15, 5:15], pixels[100:110, 100:110, 0] = 255, 255
    detector = Model(BlobEngine(make_card()), verifier=Model(RedIsNormal()))
    assert detector(pixels, 0.01).confidence.tolist() == pytest.approx([0.9, 0.09])
    assert detector(pixels).xyxy.tolist() == [[5, 5, 15, 15]]


def test_verify_reaches_inspect_and_evaluate(classifier, trained, drawn_data, photos, tmp_path):
    scratched = read_image(photos / "scratched.png")
    alone, verified = (flawlens.load(trained, verify=each)(scratched) for each in (None, classifier))
    assert 0.5 * alone.confidence[0] < verified.confidence[0] < alone.confidence[0]
    inspection = flawlens.inspect(photos, trained, tmp_path / "out", verify=classifier)
    assert inspection.findings[0].confidence == pytest.approx(verified.confidence[0], abs=1e-3)
    assert inspection.model.verified_by in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    strictest = [flawlens.evaluate(drawn_data, trained, verify=each, max_miss=0.2) for each in (None, classifier)]
    assert strictest[0].operating_point != strictest[1].operating_point
    for model, verifier, cause in (trained, trained, "patch classifier"), ("steel", classifier, "not learnt crazing"):
        with pytest.raises(flawlens.FlawlensError, match=cause):
            flawlens.load(model, verify=verifier)


@pytest.mark.parametrize(("options", "cause"), [({"input_size": 64}, "56 px"), ({"recipe": "deim-n"}, "mixes")])
def test_what_a_classifier_cannot_do_is_refused(drawn_data, tmp_path, options, cause):
    with pytest.raises(flawlens.FlawlensError, match=cause):
        flawlens.train(drawn_data, arch="ed-net", out=tmp_path, **options)
