import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import flawlens
from flawlens.core.errors import FlawlensError
from flawlens.core.output_folders import read_inspection
from flawlens.core.review.log import ReviewLog
from flawlens.core.schemas.review import Comment, Confirm, Draw, Finish, Merge, Reject, Relabel, Reset, Resize, Undo
from flawlens.datasets.formats import read_dataset
from flawlens.datasets.synthetic import draw_plate
from flawlens.workflows.review import ReviewSession
from tests.reviews import decide
from tests.scenes import write_video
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
    assert reviewed(ReviewSession(out).results.whole()) == everything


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
    assert do(out, Reset, "A/2.png", "dent").inputs[1].status == "clear"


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


def test_resetting_a_merged_finding_restores_the_other_box_and_deleting_the_review_restores_all(out):
    before = read_inspection(out)
    box = (scratch := finding(out, "A/1.png", "scratches")).sightings[0].box
    do(out, Merge, "A/1.png", "patches", into=scratch.id)
    do(out, Reset, "A/1.png", "patches")
    assert finding(out, "A/1.png", "scratches").sightings[0].box == box
    do(out, Reject, "B/1.png", "scratches")
    (out / "review.jsonl").unlink()
    assert ReviewSession(out).results.whole() == before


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


def test_a_torn_last_line_loses_nothing_else_and_the_log_only_grows(out):
    do(out, Confirm, "B/1.png", "scratches")
    first = (log := out / "review.jsonl").read_bytes()
    do(out, Comment, "B/1.png", "scratches", text="très profond")
    both = log.read_bytes()
    assert both.startswith(first)
    for end in range(len(first) - 1, len(both) - 1, 3):
        for filling in b"", b"\0" * 900:  # a power cut may leave zeros
            log.write_bytes(both[:end] + filling)
            assert len(ReviewLog(out).review.entries) == 1
    assert reviewed(do(out, Reject, "B/2.png", "inclusion")) == [
        ("inclusion", "rejected", None),
        ("scratches", "confirmed", None),
    ]
    assert log.read_bytes().startswith(first) and len(list(map(json.loads, log.read_bytes().splitlines()))) == 3


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"confirm"', '"conf', "Line 2 of"),
        ('"undo"', '"und', "Line 3 of"),
        ('"format":2', '"format":3', "newer"),
        ('"of":"', '"of":"x', "cannot be read"),
    ],
)
def test_a_log_that_is_damaged_elsewhere_is_refused_and_kept(out, flight, old, new, message):
    decide(out, read_inspection(out).id, confirm := Confirm("B/1.png", finding(out, "B/1.png", "scratches").id))
    decide(out, read_inspection(out).id, Undo(confirm.id))
    damaged = write(out / "review.jsonl", (out / "review.jsonl").read_text().replace(old, new)).read_bytes()
    for work in lambda: flawlens.inspect(flight, "steel", out), lambda: ReviewSession(out):
        with pytest.raises(FlawlensError, match=message):
            work()
    assert (out / "review.jsonl").read_bytes() == damaged


def test_a_log_that_notepad_has_saved_again_is_read_whole_or_refused(out):
    do(out, Confirm, "B/1.png", "scratches")
    do(out, Comment, "B/1.png", "scratches", text="très profond")
    text = (log := out / "review.jsonl").read_text("utf-8")
    log.write_text(text, "cp1252", newline="\r\n")
    with pytest.raises(FlawlensError, match=r"Line 3 of .* Save it as UTF-8"):
        ReviewLog(out)
    log.write_text(text, "utf-8-sig", newline="\r\n")
    after = reviewed(do(out, Reject, "B/2.png", "inclusion"))
    assert after == [("inclusion", "rejected", None), ("scratches", "confirmed", "très profond")]
    assert len(ReviewLog(out).review.entries) == 3


def test_writers_that_retry_never_collide(out):
    def draw_ten(row):
        session, waiting = ReviewSession(out), [Draw("A/2.png", "dent", (x, row, x + 5, row + 5)) for x in range(10)]
        while waiting:
            with suppress(FlawlensError):  # another has the lock
                assert not session.save(session.results.inspection.id, waiting[:2])  # so most are sent twice
                waiting.pop(0)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(draw_ten, range(3)))
    drawn = [each for each in ReviewSession(out).results.whole().findings if each.class_name == "dent"]
    assert len({each.id for each in drawn}) == len({each.sightings[0].box for each in drawn}) == len(drawn) == 30


def test_a_decision_writes_no_file_again_but_leaves_no_pass_and_misleads_no_command(flight, tmp_path):
    inspection = flawlens.inspect(flight / "A" / "2.png", "steel", out := tmp_path / "good")
    shutil.copytree(out, tmp_path / "earlier")
    files = {path: path.stat().st_ino for path in out.glob("*.*")}
    session = ReviewSession(out)
    session.save(inspection.id, [Draw("2.png", "dent", (10, 10, 30, 30)), Finish("2.png")])
    assert {path: path.stat().st_ino for path in files} == files
    assert (inspection.verdict, read_inspection(out).verdict) == ("pass", "check")
    assert "flawlens review" in (out / "OUT-OF-DATE.txt").read_text()
    assert len(read_dataset(out).splits["all"][0].labels) == 1
    assert [each.change for each in flawlens.compare(tmp_path / "earlier", out, out=tmp_path / "c").defects] == ["new"]

    with pytest.raises(FlawlensError):  # a failed inspection's mark outlasts the review's
        flawlens.inspect(flight, "missing", out)
    session.write_files()
    assert (read_inspection(out).verdict, read_inspection(out).outdated_by) == ("check", "inspect")


def test_removing_a_comment_does_not_hand_its_finding_to_a_drawn_box(out, flight):
    scratch = finding(out, "B/1.png", "scratches")
    do(out, Comment, "B/1.png", "scratches", text="deep")
    do(out, Draw, "B/1.png", "scratches", box=scratch.sightings[0].box)
    flawlens.inspect(flight, "steel", out, threshold=0.4, report=False)
    after = do(out, Comment, "B/1.png", "scratches", text="", was="deep")
    assert [each.review for each in after.findings if each.sightings[0].path == "B/1.png"] == [None, "confirmed"]


def test_each_copy_of_a_photo_keeps_its_own_decisions_after_a_move(out, flight, tmp_path):
    shutil.copy(flight / "B" / "2.png", flight / "A" / "2.png")
    flawlens.inspect(flight, "steel", out, threshold=0.4, report=False)
    do(out, Reject, "B/2.png", "inclusion")
    moved = flawlens.inspect(shutil.move(flight, tmp_path / "moved"), "steel", out, threshold=0.4, report=False)
    assert [each.status for each in moved.inputs] == ["findings", "findings", "findings", "clear"]


def test_finished_photos_outside_the_inspection_are_named_in_the_data_set(out, flight):
    do(out, Finish, "A/2.png")
    do(out, Confirm, "B/1.png", "scratches")
    do(out, Finish, "B/1.png")
    flawlens.inspect(flight / "B", "steel", out, report=False)
    assert "that the last inspection lacks: 1" in read_dataset(out).problems[0].message


def test_the_data_set_says_that_open_questions_are_learnt_as_background(flight, tmp_path):
    flawlens.inspect(flight / "B" / "1.png", "steel", out := tmp_path / "strict", threshold=0.99, report=False)
    do(out, Finish, "1.png")
    flawlens.inspect(flight / "B" / "1.png", "steel", out, threshold=0.4, report=False)
    assert [(each.kind, each.fatal) for each in read_dataset(out).problems] == [("open_question", False)]
    do(out, Confirm, "1.png", "scratches")
    assert not read_dataset(out).problems


def test_a_refused_input_is_not_conclusive_and_no_decision_changes_its_status(flight, tmp_path):
    save(flight / "black.png", draw_plate([], 1).pixels * 0)
    write(flight / "empty.png", "")
    flawlens.inspect([flight / "black.png", flight / "empty.png"], "steel", out := tmp_path / "out", report=False)
    stored = json.loads((out / "findings.json").read_text())["inputs"]
    assert [(each["conclusive"], each["has_fault"]) for each in stored] == [(False, True)] * 2
    assert do(out, Draw, "black.png", "dent", box=(1, 1, 9, 9)).count("not_assessable") == 2


def test_undoing_a_resize_in_a_video_gives_the_report_back(tmp_path):
    write_video(tmp_path / "clip.mp4", [draw_plate(["inclusion"], 2).pixels] * 3)
    inspection = flawlens.inspect(tmp_path / "clip.mp4", "steel", out := tmp_path / "out")
    before = (out / "report.html").read_bytes()
    decide(out, inspection.id, resize := Resize("clip.mp4", "F-001", (1, 1, 9, 9)))
    decide(out, inspection.id, Undo(resize.id))
    assert (out / "report.html").read_bytes() == before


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
