from dataclasses import replace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import flawlens
from flawlens.core.errors import FlawlensError
from flawlens.datasets.dataset import IgnoredRegion
from flawlens.datasets.formats import read_dataset
from flawlens.evaluation.default_thresholds import fit_thresholds
from flawlens.evaluation.escape_reject_rates import gate_point
from flawlens.evaluation.metrics import match_classes, score
from flawlens.evaluation.operating_point import operating_point
from flawlens.runtime.nms import apply_thresholds
from tests.support import make_card, make_found, make_sample, predicted

A, B, C = [0, 0, 20, 20], [50, 50, 90, 90], [100, 0, 150, 30]
LEFT = IgnoredRegion(np.array([0, 0, 45, 200], np.float32))  # it holds A, and not B


def scored(samples, found, classes):
    """At thresholds of 0.5."""
    return score(samples, predicted(found), list(classes), make_card(classes=list(classes)), "val")


def random_case(seed):
    rng, samples, found = np.random.default_rng(seed), [], []
    for _ in range(30):
        corners = rng.uniform(0, 300, (rng.integers(0, 6), 2))
        boxes = np.hstack([corners, corners + np.exp(rng.uniform(2, 5.5, corners.shape))])
        class_id = rng.integers(0, 3, len(boxes))
        samples.append(make_sample(boxes, class_id, size=(600, 600)))
        rows = rng.integers(0, max(len(boxes), 1), 2 * len(boxes))
        guesses = boxes[rows] + rng.normal(0, 0.08, (len(rows), 4)) * np.tile(boxes[rows, 2:] - boxes[rows, :2], 2)
        guessed = np.where(rng.random(len(rows)) < 0.8, class_id[rows], rng.integers(0, 4, len(rows)))
        guess = make_found([*guesses, [5, 5, 50, 50]], rng.random(len(rows) + 1), [*guessed, 0], "abcd")
        found.append(apply_thresholds(guess, np.zeros(4)))
    return samples, found


def pycocotools_on(samples, found):
    def rows(picture, boxes, class_ids):
        for (left, top, right, bottom), class_id in zip(boxes.tolist(), class_ids.tolist(), strict=True):
            box = [left, top, right - left, bottom - top]
            yield {"image_id": picture, "category_id": class_id, "bbox": box, "area": box[2] * box[3], "iscrowd": 0}

    labels = [
        row for index, sample in enumerate(samples) for row in rows(index, sample.labels.xyxy, sample.labels.class_id)
    ]
    for index, sample in enumerate(samples):
        for region in sample.ignored:
            class_ids = np.flatnonzero([region.class_name in (None, name) for name in found[0].names])
            labels += [row | {"iscrowd": 1} for row in rows(index, np.tile(region.box, (len(class_ids), 1)), class_ids)]
    truth = COCO()
    truth.dataset = {
        "images": [{"id": index} for index in range(len(samples))],
        "categories": [{"id": index} for index in range(len(found[0].names))],
        "annotations": [row | {"id": index + 1} for index, row in enumerate(labels)],
    }
    truth.createIndex()
    results = [
        row | {"score": confidence}
        for index, each in enumerate(found)
        for row, confidence in zip(rows(index, each.xyxy, each.class_id), each.confidence.tolist(), strict=True)
    ]
    oracle = COCOeval(truth, truth.loadRes(results), "bbox")
    oracle.evaluate()
    oracle.accumulate()
    oracle.summarize()
    return oracle


@pytest.mark.parametrize("seed", range(4))
def test_average_precision_equals_pycocotools(seed):
    samples, found = random_case(seed)
    ours, oracle = (
        scored(samples, found, "abcd"),
        pycocotools_on(samples, found),
    )
    assert 0.1 < ours.map50 < 0.95
    assert [ours.map50_95, ours.map50] == pytest.approx(oracle.stats[:2], abs=1e-9)
    assert [each.map50_95 for each in ours.by_size.values()] == pytest.approx(oracle.stats[3:6], abs=1e-9)
    precision = oracle.eval["precision"][:, :, :3, 0, -1]
    assert [each.ap50 for each in ours.classes[:3]] == pytest.approx(precision[0].mean(axis=0), abs=1e-9)
    assert [each.ap50_95 for each in ours.classes[:3]] == pytest.approx(precision.mean(axis=(0, 1)), abs=1e-9)
    assert ours.classes[3].ap50 is None


def test_evaluate_equals_pycocotools_on_what_a_detector_returns(drawn_data):
    dataset, detector = read_dataset(drawn_data), flawlens.load("steel")
    samples, _ = match_classes(dataset.split("val"), dataset.classes, detector.card.classes)
    oracle = pycocotools_on(samples, [detector(sample.path, threshold=0) for sample in samples])
    ours = flawlens.evaluate(drawn_data, "steel")
    assert ours.map50 > 0.3
    assert [ours.map50_95, ours.map50] == pytest.approx(oracle.stats[:2], abs=1e-6)


def test_counts_and_confusion_include_clean_pictures():
    samples = [make_sample([A, B], [0, 1]), make_sample([A]), make_sample([]), make_sample([])]
    found = [
        make_found([A, B, [0, 0, 20, 15]], [0.9, 0.8, 0.7]),  # right, the wrong class, and a repeat
        make_found([A], [0.2]),  # below the threshold
        make_found([C], [0.6], [1]),
        make_found([], []),
    ]
    result = scored(samples, found, "ab")
    assert result.confusion == [[1, 0, 1], [1, 0, 0], [1, 1, 1]]
    assert (result.precision, result.recall) == pytest.approx((1 / 4, 1 / 3))
    assert (result.false_alarm_rate, result.missed_detection_rate, result.f1) == pytest.approx((3 / 4, 2 / 3, 2 / 7))
    means = result.class_means
    assert (means.false_alarm_rate, means.missed_detection_rate, means.f1) == pytest.approx((5 / 6, 3 / 4, 1 / 5))
    pictures = result.pictures
    assert (pictures.defective, pictures.defective_shown_clear, pictures.clean, pictures.clean_flagged) == (2, 1, 2, 1)


def test_finding_nothing_scores_zero():
    result = scored([make_sample([A])], [make_found([], [])], "a")
    assert (result.map50, result.recall, result.precision) == (0, 0, None)


def test_classes_are_matched_by_name():
    [sample], classes = match_classes([make_sample([A, B], [0, 2])], ["b", "unused", "new"], ["a", "b"])
    assert (classes, sample.labels.class_id.tolist()) == (["a", "b", "new"], [1, 2])
    result = score([sample], predicted([make_found([A], [0.9], [1])]), classes, make_card(classes=["a", "b"]), "val")
    assert (result.unknown_to_model, result.map50) == (["new"], pytest.approx(0.5))
    with pytest.raises(FlawlensError, match="share no class"):
        match_classes([make_sample([A])], ["x"], ["a"])


def test_thresholds_accept_false_alarms_for_recall_but_not_any_number():
    samples = [make_sample([A, B])] * 10
    found = [make_found([A, C, B, *[C] * 8], [0.9, 0.4, 0.3, *[0.195] * 8])] * 10
    assert fit_thresholds(samples, found, ["a", "b"]) == {"a": 0.2, "b": 0.1}


def with_regions(samples, seed):
    rng = np.random.default_rng(seed)

    def region():
        corner = rng.uniform(0, 150, 2)
        return IgnoredRegion(np.float32([*corner, *(corner + rng.uniform(80, 350, 2))]), rng.choice([None, *"abc"]))

    return [replace(sample, ignored=[region() for _ in range(rng.integers(0, 3))]) for sample in samples]


@pytest.mark.parametrize("seed", range(4))
def test_with_ignored_regions_average_precision_and_counts_equal_pycocotools(seed):
    plain, found = random_case(seed)
    samples = with_regions(plain, seed)
    ours, oracle = scored(samples, found, "abcd"), pycocotools_on(samples, found)
    assert ours.map50 > scored(plain, found, "abcd").map50
    assert [ours.map50_95, ours.map50] == pytest.approx(oracle.stats[:2], abs=1e-9)
    assert [each.map50_95 for each in ours.by_size.values()] == pytest.approx(oracle.stats[3:6], abs=1e-9)
    counts = np.zeros((4, 3), int)
    for each in (each for each in oracle.evalImgs if each and each["aRng"] == oracle.params.areaRng[0]):
        counted, hit = (np.array(each["dtScores"]) >= 0.5) & ~each["dtIgnore"][0], each["dtMatches"][0] > 0
        counts[each["category_id"]] += (each["gtIgnore"] == 0).sum(), (counted & hit).sum(), (counted & ~hit).sum()
    assert [[each.labelled, each.found, each.false_alarms] for each in ours.classes] == counts.tolist()


def test_detections_in_an_ignored_region_do_not_raise_the_threshold():
    sample, found = make_sample([B, B]), [make_found([B, *[A] * 30, B], [0.9, *[0.405] * 30, 0.3])]
    assert fit_thresholds([sample], found, ["a"]) == {"a": 0.41}
    assert fit_thresholds([replace(sample, ignored=[LEFT])], found, ["a"]) == {"a": 0.05}


def test_a_picture_with_only_an_ignored_region_is_neither_good_nor_defective():
    samples = [make_sample([B]), make_sample([]), *[replace(make_sample([]), ignored=[LEFT])] * 2]
    found = [make_found([B], [0.9]), make_found([], []), make_found([A], [0.8]), make_found([], [])]
    result = scored(samples, found, "ab")
    assert [each.defective for each in result.inputs] == [True, False, None, None]
    assert (result.pictures.defective, result.pictures.clean, result.pictures.clean_flagged) == (1, 1, 0)
    assert result.confusion == [[1, 0, 0], [0, 0, 0], [0, 0, 1]]
    gate = gate_point(samples, predicted(found), None, 0.1)
    point = operating_point(samples, predicted(found), ["a", "b"], np.array([0.5, 0.5]), 0.1)
    assert gate.threshold == 0.01
    assert [(each.defective_passed.total, each.clean_rejected.total) for each in (gate, point)] == [(1, 1)] * 2
