import json
import threading

import numpy as np
import pytest

from flawlens.core.boxes import enclose, iou
from flawlens.core.cpu_threads import map_in_order
from flawlens.core.errors import FlawlensError
from flawlens.core.files import replacing
from flawlens.core.model_card import Card, ClassScore, Scores
from tests.support import make_card


def test_iou_of_equal_shifted_and_distant_boxes():
    boxes = np.array([[0, 0, 10, 10], [5, 0, 15, 10], [20, 20, 30, 30]], float)
    assert iou(boxes[0], boxes) == pytest.approx([1, 1 / 3, 0])
    assert enclose(boxes).tolist() == [0, 0, 30, 30]


def test_card_survives_json():
    card = make_card(crop_scale=0.5, credit="Ünïcode")
    assert Card.from_json(card.to_json(), "m") == card


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "no Flawlens card"),
        ('{"format": 3}', "newer Flawlens"),
        ("{", "damaged"),
        (json.dumps(json.loads(make_card().to_json()) | {"thresholds": {}}), "do not match"),
    ],
)
def test_bad_cards_are_refused(text, message):
    with pytest.raises(FlawlensError, match=message):
        Card.from_json(text, "m")


def test_mostly_missed_and_untested_classes_are_unreliable():
    recalls = {"good": 0.5, "missed": 0.49, "untested": None}
    scores = [ClassScore(name, 0.2, 9, 4, 0, None, recall, None, None) for name, recall in recalls.items()]
    card = make_card(classes=list(recalls), scores=Scores(9, 0, 0.5, 0.3, scores))
    assert [score.name for score in card.unreliable_classes] == ["missed", "untested"]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(OSError, match="full"), replacing(path) as draft:
        draft.write_text("ha")
        raise OSError("full")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_map_in_order_overlaps_work_and_reads_little_ahead():
    together, items = threading.Barrier(2, timeout=20), iter(range(10_000))

    def work(item):
        if item < 2:
            together.wait()
        return item * 2

    results = map_in_order(work, items, 2)
    assert [next(results) for _ in range(5)] == [0, 2, 4, 6, 8]
    assert next(items) < 50
