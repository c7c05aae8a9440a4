"""Reviews of format 1 with what the one in tests/released lacks: several merges, and corrections before or after."""

import json

import pytest

from flawlens.core.review.log import ReviewLog
from flawlens.core.schemas.review import LogEntry, Reset, Subject
from tests.support import write


def stored(number, proposed, verdict, *, box=None, name="pit", **more):
    """A decision as format 1 has it. A box is given by its left and right edges."""

    def labelled(name, edges):
        return {"class": name, "box": [edges[0], 0, edges[1], 9]}

    fields = {"number": number, "proposed": proposed and labelled("pit", proposed), "verdict": verdict}
    return fields | {"mark": labelled(name, box or proposed)} | more


def migrated(folder, decisions):
    picture = {"path": "/photos/a.jpg", "digest": "d", "finished": True, "decisions": decisions}
    write(folder / "review.json", json.dumps({"format": 1, "pictures": [picture]}))
    return ReviewLog(folder).review


PARTS = [
    stored(2, (20, 30), "merged", merged_into=1, other_was=[0, 0, 10, 9], name="dent"),
    stored(3, None, "merged", box=(40, 50), merged_into=1, other_was=[0, 0, 30, 9], comment="same crack"),
]


@pytest.mark.parametrize(
    "decisions",
    [
        [stored(1, (0, 10), "confirmed", box=(0, 50)), *PARTS],
        [stored(1, (0, 10), "confirmed", box=(5, 45)), *PARTS],
        [stored(1, (0, 10), "confirmed", box=(0, 90), name="crack"), *PARTS],
        [stored(1, (0, 10), "confirmed", time=1.0), stored(2, (20, 30), "merged", merged_into=1, time=2.0)],
        [
            stored(1, (0, 10), "rejected", box=(0, 20), name="dent", comment="dirt"),
            stored(2, None, "rejected", box=(1, 2)),
        ],
    ],
    ids=["two merges", "then made smaller", "then made larger", "two frames", "corrected, then rejected"],
)
def test_each_decision_comes_back_as_it_was_stored(tmp_path, decisions):
    [picture] = migrated(tmp_path, decisions).apart_from([])
    assert picture.finished and len(picture.decisions) == len(decisions)
    for old in decisions:
        new = picture.decisions[old["number"]]
        assert {"class": new.mark.class_name, "box": list(new.box)} == old["mark"]
        assert (new.verdict, new.comment, new.time) == (old["verdict"], old.get("comment"), old.get("time"))
        assert (new.whole and new.whole.number, new.drawn) == (old.get("merged_into"), not old["proposed"])


def test_taking_stored_parts_out_gives_the_box_from_before_the_first_merge(tmp_path):
    review = migrated(tmp_path, [stored(1, (0, 10), "confirmed", box=(0, 50)), *PARTS])
    for number in 2, 3:
        subjects = [Subject(decision=number, finding="")]
        review.add(LogEntry(action=Reset("", ""), picture=1, file="/photos/a.jpg", digest="d", subjects=subjects))
    [picture] = review.apart_from([])
    assert [each.box for each in picture.decisions.values()] == [(0, 0, 10, 9), (20, 0, 30, 9)]
