import shutil

import pytest

import flawlens
from flawlens.core.errors import FlawlensError
from flawlens.core.output_folders import read_inspection
from flawlens.datasets.synthetic import draw_plate
from flawlens.inspection.review.actions import Comment, Confirm, Draw, Finish, Merge, Reject, Relabel, Resize, Undo
from flawlens.workflows.review import decide, open_review
from tests.support import save, write


@pytest.fixture
def out(flight, tmp_path):
    rules = write(tmp_path / "rules.yaml", "rules: [{severity: 1}, {class: patches, min_px: 150, severity: 5}]")
    flawlens.inspect(flight, "steel", tmp_path / "out", threshold=0.4, rules=rules, report=False)
    return tmp_path / "out"


def finding(out, path, name):
    return next(
        each for each in read_inspection(out).findings if (each.sightings[0].path, each.class_name) == (path, name)
    )


def do(out, kind, path, name=None, **more):
    if name and kind is not Draw:
        more["finding"] = finding(out, path, name).id
    elif name:
        more["name"] = name
    return decide(out, read_inspection(out).id, kind(path=path, **more))


def reviewed(inspection):
    return sorted((each.class_name, each.review, each.comment) for each in inspection.findings if each.decision)


def test_a_correction_is_graded_again_and_a_rejection_passes_the_gate(out):
    do(out, Resize, "A/1.png", "patches", box=(-5, 10, 160, 50))
    assert (finding(out, "A/1.png", "patches").size.px, finding(out, "A/1.png", "patches").severity) == ((160, 40), 5)
    assert len(read_inspection(out).failing(5)) == 1
    assert do(out, Reject, "A/1.png", "patches").failing(5) == []


def test_no_decision_is_lost_to_any_later_inspection(out, flight, tmp_path):
    do(out, Confirm, "B/1.png", "scratches")
    do(out, Comment, "B/1.png", "scratches", text="deep")
    do(out, Reject, "B/2.png", "inclusion")
    decide(out, read_inspection(out).id, Relabel("A/1.png", finding(out, "A/1.png", "patches").id, "stain"))
    everything = reviewed(do(out, Draw, "A/2.png", "dent", box=(10, 10, 30, 30)))
    assert len(everything) == 4

    blind = flawlens.inspect(flight, "steel", out, threshold=1)
    assert reviewed(blind) == [each for each in everything if each[1] != "rejected"]
    assert [entry.status for entry in blind.inputs] == ["findings", "findings", "findings", "clear"]
    assert flawlens.inspect(flight / "B", "steel", out, threshold=0.4).decisions_elsewhere == 2
    moved = shutil.move(flight, tmp_path / "moved")
    again = flawlens.inspect(moved, "steel", out, threshold=0.4)
    assert (reviewed(again), len(again.findings)) == (everything, 5)
    assert reviewed(open_review(out)) == everything


def test_a_rejection_does_not_pass_to_another_photo_of_the_same_name(out, flight):
    do(out, Reject, "B/1.png", "scratches")
    save(flight / "B" / "1.png", draw_plate(["scratches"], 1).pixels + 1)
    inspection = flawlens.inspect(flight, "steel", out, threshold=0.4)
    assert (reviewed(inspection), inspection.decisions_elsewhere, inspection.inputs[2].status) == ([], 1, "findings")


def test_rejecting_what_another_was_merged_into_brings_that_one_back(out):
    do(out, Merge, "A/1.png", "patches", into=finding(out, "A/1.png", "scratches").id)
    do(out, Reject, "A/1.png", "scratches")
    assert finding(out, "A/1.png", "patches").stands
    do(out, Draw, "A/2.png", "dent", box=(10, 10, 30, 30))
    assert do(out, Undo, "A/2.png", "dent").inputs[1].status == "clear"


def test_a_rejection_stays_with_the_finding_that_it_was_made_on(out, flight):
    scratch = finding(out, "A/1.png", "scratches")
    decide(
        out, read_inspection(out).id, Relabel("A/1.png", patch := finding(out, "A/1.png", "patches").id, "scratches")
    )
    for action in Resize("A/1.png", patch, scratch.sightings[0].box), Reject("A/1.png", patch):
        decide(out, read_inspection(out).id, action)
    assert (
        flawlens.inspect(
            flight, "steel", out, roi="200,0,400,200" if scratch.sightings[0].box[0] > 200 else "0,0,200,200"
        )
        .inputs[0]
        .status
        == "findings"
    )


def test_undoing_a_merge_restores_the_other_box_and_deleting_the_review_restores_all(out):
    before = read_inspection(out)
    box = (scratch := finding(out, "A/1.png", "scratches")).sightings[0].box
    do(out, Merge, "A/1.png", "patches", into=scratch.id)
    do(out, Undo, "A/1.png", "patches")
    assert finding(out, "A/1.png", "scratches").sightings[0].box == box
    do(out, Reject, "B/1.png", "scratches")
    (out / "review.json").unlink()
    assert open_review(out) == before


def test_a_photo_that_was_replaced_is_neither_trained_on_nor_compared(out, flight, tmp_path):
    do(out, Confirm, "B/1.png", "scratches")
    do(out, Finish, "B/1.png")
    save(flight / "B" / "1.png", draw_plate([], 9).pixels)
    assert "has changed" in flawlens.check_data(out).problems[0].message
    assert "has changed" in flawlens.compare(out, out, out=tmp_path / "change").unpaired[0].reason


def test_a_damaged_review_is_never_overwritten(out, flight):
    write(out / "review.json", '{"format": 1, "pictures": [')
    with pytest.raises(FlawlensError, match=r"review\.json"):
        flawlens.inspect(flight, "steel", out)
    assert (out / "review.json").read_text().endswith("[")


def test_a_reviewed_folder_trains_a_model(drawn_data, tmp_path):
    out = tmp_path / "out"
    inspection = flawlens.inspect(drawn_data / "val" / "images", "steel", out, threshold=0.4, report=False)
    with pytest.raises(FlawlensError, match="fully reviewed"):
        flawlens.train(out, out=tmp_path / "run")
    for entry in inspection.inputs[:12]:
        for each in (each for each in inspection.findings if each.sightings[0].path == entry.path):
            decide(out, inspection.id, Confirm(entry.path, each.id))
        decide(out, inspection.id, Finish(entry.path))
    run = flawlens.train(out, start_from="steel", input_size=96, epochs=1, out=tmp_path / "run")
    assert run.card.training_pictures + run.card.scores.pictures == 12
    assert run.card.classes == flawlens.load("steel").card.classes
