"""The review page in Chromium, used as an inspector would: quickly, in two tabs, and while things go wrong."""

import random
import sys
import threading
import time
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

import flawlens
from flawlens.core.folder_lock import writing_in
from flawlens.core.output_folders import read_inspection
from flawlens.core.review.log import ReviewLog
from flawlens.datasets.formats import read_dataset
from flawlens.datasets.synthetic import draw_plate
from flawlens.inspection.review.apply import read_reviewed
from flawlens.serving.review_server import ReviewServer
from tests.reviews import CLASSES, cell, inspect_listed, inspect_many, saved, write_photos
from tests.scenes import write_video
from tests.support import assert_fits_phones, read_csv, write

MARKUP = "=1+1,\"'</script><img src=x onerror=alert(1)>"
# At the usual threshold: F-001 to F-003 in photo 0, and F-004 in photo 1. Photos 2 and 3 are clear.
CANDIDATES = [
    [(cell(0), "Dirt", 0.8), (cell(1), "Dirt", 0.75), (cell(6), "Oil", 0.7)],
    [(cell(5), "Pin Hole", 0.6)],
    [((58, 58, 70, 70), "Oil", 0.3)],  # where D and Enter draw
    [],
]
RULES = "rules: [{severity: 1}, {min_px: 30, severity: 4}]"


@pytest.fixture
def inspect(tmp_path):
    photos, rules = write_photos(tmp_path / "photos", 4), write(tmp_path / "rules.yaml", RULES)
    return lambda **options: inspect_listed(photos, CANDIDATES, tmp_path / "out", rules=rules, **options)


@pytest.fixture
def out(inspect, tmp_path):
    inspect()
    return tmp_path / "out"


@contextmanager
def serving(out):
    with ReviewServer(out) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def server(out, page):
    with serving(out) as started:
        page.goto(started.url)
        yield started


def press(page, *keys):
    """Each key is a name such as Enter, or several letters. Then waits until all is saved."""
    for key in keys:
        page.keyboard.press(key) if key[0].isupper() else page.keyboard.type(key)
    expect(page.locator("#saving b")).to_have_text("Saved.", timeout=20_000)


def verdicts(out):
    return [finding.review for finding in saved(out).values()]


def finished(out):
    return [entry.path for entry in read_reviewed(out).inputs if entry.fully_reviewed]


def on_screen(page, x, y):
    to_screen = "(svg, [x, y]) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM()).toJSON()"
    point = page.locator("#viewer svg").evaluate(to_screen, [x, y])
    return point["x"], point["y"]


def warns_on_leaving(page):
    return page.evaluate("!dispatchEvent(new Event('beforeunload', {cancelable: true}))")


@contextmanager
def unanswered(page, *, heard=False):
    """Meanwhile the page must know by itself what each key means. The server hears nothing, unless `heard`."""
    page.route("**/sync", lambda route: (heard and route.fetch(), route.abort()))
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.locator("#saving")).to_contain_text("The server has stopped")  # the first request may still get through
    yield
    page.unroute("**/sync")
    page.evaluate("dispatchEvent(new Event('focus'))")


def test_every_correction_by_its_key_and_the_data_set_that_results(page, server, out):
    page.click("#F-001")
    press(page, "2", "r", "Shift+ArrowRight", "Shift+ArrowRight", "Enter")
    assert (saved(out)["F-001"].class_name, saved(out)["F-001"].size.px) == ("Oil", (18, 16))
    press(page, "b")
    first = saved(out)["F-001"]
    assert (first.class_name, first.sightings[0].box, first.review) == ("Dirt", cell(0), None)
    press(page, "mm", "f")
    expect(page.locator("#message")).to_have_text("Confirm or reject F-003 first.")
    press(page, "xfnn", "d")
    page.mouse.move(*on_screen(page, 20, 30))
    page.mouse.down()
    page.mouse.move(*on_screen(page, 60, 50))
    page.mouse.up()
    press(page, "ldent", "Enter")
    expect(page.locator("#caption")).to_contain_text("marked by the inspector")
    press(page, "f", "Escape")
    expect(page.locator("h1")).to_have_text("3 findings to act on, in 3 of 4 inputs")
    close_up = page.locator("[data-class=dent] [role=img]").first.get_attribute("style").split("(")[1][:-1]
    assert page.request.get(server.url + close_up).body().startswith(b"\xff\xd8")

    dataset = read_dataset(out)
    merged, drawn = dataset.splits["all"]
    assert (dataset.classes, merged.labels.xyxy.tolist()) == ([*CLASSES, "dent"], [[8, 8, 56, 24]])
    assert drawn.labels.xyxy[0] == pytest.approx([20, 30, 60, 50], abs=1)
    assert_fits_phones(page)


def test_a_comment_or_an_undone_merge_does_not_become_a_finding(page, server, out, inspect):
    page.click("#F-001")
    press(page, "mmu", "jj", "tlook again", "Enter")
    strict = inspect(threshold=0.9, fail_on=3)
    assert (strict.findings, strict.verdict) == ([], "pass")
    assert [each.comment for each in inspect().findings] == [None, None, "look again", None]


def test_finished_photos_stay_training_data_and_new_suggestions_are_questions(page, server, out, inspect):
    page.click("#F-004")
    press(page, "cfnfnf")
    before = [(each.path, each.labels.xyxy.tolist()) for each in read_dataset(out).splits["all"]]
    assert inspect(threshold=0.2).inputs[2].status == "findings"
    assert [(each.path, each.labels.xyxy.tolist()) for each in read_dataset(out).splits["all"]] == before
    assert len(before) == 3

    expect(page.locator("#saving")).to_contain_text("Reload the page")
    page.reload()
    expect(page.locator("header")).to_contain_text("1 question on fully reviewed photos")
    page.select_option("[name=progress]", "question")
    expect(page.locator("#pictures li:visible")).to_have_text(["002.png findings fully reviewed 1 question"])
    page.select_option("[name=review]", "question")
    page.click(".finding:visible")
    press(page, "x")
    assert (read_reviewed(out).questions, len(finished(out))) == ([], 3)


def test_a_comment_on_a_box_that_is_not_saved_yet_is_a_comment(page, server, out):
    page.click("#input-3 button")
    with unanswered(page):
        for key in "d", "Enter", "3", "t", *"exit hole", "Enter":
            page.keyboard.press(key)
    press(page)
    drawn = saved(out)["R-001"]
    assert (drawn.class_name, drawn.review, drawn.comment) == ("Pin Hole", "confirmed", "exit hole")
    expect(page.locator("#caption")).to_contain_text("R-001 Pin Hole")


def test_a_comment_with_no_finding_chosen_decides_nothing(page, server, out):
    page.click("#input-3 button")
    press(page, "tfine, dry", "Enter")
    assert not (out / "review.jsonl").exists()


def test_undoing_merges_gives_back_what_was_before(page, server, out):
    before = saved(out)
    page.click("#F-002")
    press(page, "mm", "jj", "mm")
    assert (verdicts(out)[:3], saved(out)["F-001"].severity) == (["confirmed", "merged", "merged"], 4)
    press(page, "uu")
    assert saved(out) == before

    press(page, "kx")
    rejected = saved(out)
    press(page, "mm", "u")
    assert saved(out) == rejected and verdicts(out)[:2] == ["rejected", None]

    press(page, "u", "mm")  # the first into the second
    once = saved(out)
    press(page, "mm")  # and that into the third
    assert [each.merged_into for each in saved(out).values()][:2] == ["F-003", "F-003"]
    press(page, "u")
    assert saved(out) == once and once["F-001"].merged_into == "F-002"


def test_undo_and_redo_take_the_last_action_also_after_a_reload(page, server, out):
    page.click("#F-001")
    press(page, "c", "x", "u")
    assert verdicts(out) == ["confirmed", None, None, None]
    expect(page.locator("#caption")).to_contain_text("F-002")
    press(page, "tdeep", "Enter", "u")
    assert saved(out)["F-002"].comment is None
    page.reload()
    page.click("#F-004")
    press(page, "y")
    assert saved(out)["F-002"].comment == "deep"
    with unanswered(page):
        page.keyboard.type("uuxc")
    press(page)
    assert verdicts(out) == ["rejected", "confirmed", None, None]


def test_unsaved_work_is_always_in_view_and_leaving_warns(page, out):
    with serving(out) as server:
        page.goto(server.url)
        page.click("#F-001")
        press(page, "c")
        assert not warns_on_leaving(page)
    page.keyboard.type("cccccccctcracked through\n")
    for _ in "in the viewer", "on the page":
        expect(page.locator("#saving")).to_contain_text("Not saved: 9. The server has stopped.")
        expect(page.locator("#saving")).to_be_in_viewport(ratio=0.99)
        expect(page.locator("#saving li").last).to_contain_text("cracked through")
        page.keyboard.press("Escape")
    assert warns_on_leaving(page)


def test_what_could_not_be_saved_is_saved_later_also_after_a_new_inspection(page, server, out, inspect):
    page.click("#F-004")
    with writing_in(out):
        page.keyboard.type("tdeep\nc")
        expect(page.locator("#saving")).to_contain_text("Not saved: 2. Another Flawlens command is writing")
        page.route("**/sync", lambda route: route.abort())
    with unanswered(page):
        inspect(threshold=0.9)
    press(page)
    assert [(each.class_name, each.review, each.comment) for each in saved(out).values()] == [
        ("Pin Hole", "confirmed", "deep")
    ]


def test_two_tabs_see_each_other_and_keep_both_comments(page, server, out):
    other = page.context.new_page()
    other.goto(server.url)
    for tab in page, other:
        tab.click("#F-001")
        tab.keyboard.press("t")
    press(page, "deep", "Enter")
    press(other, "near the edge", "Enter", "x")
    expect(page.locator("#F-001 q")).to_have_text("deep / near the edge")
    expect(page.locator("#F-001")).to_have_attribute("data-review", "rejected")

    with unanswered(page):  # so this tab does not know the other's last action
        press(other, "x")
        page.keyboard.press("u")
    expect(page.locator("#saving")).to_contain_text("no longer the last action")
    assert verdicts(out)[:2] == ["rejected", "rejected"]


def test_a_digit_while_drawing_is_the_class_of_the_new_box(page, server, out):
    page.click("#F-001")
    press(page, "d3", "Enter", "r2", "Escape")
    assert verdicts(out) == [None] * 4 + ["confirmed"]
    assert [saved(out)[name].class_name for name in ("F-001", "R-001")] == ["Dirt", "Pin Hole"]


def test_a_second_finish_takes_the_first_back(page, server, out):
    page.click("#input-2 button")
    press(page, "f")
    assert finished(out) == ["002.png"]
    press(page, "f")
    page.dblclick("[data-key=f]")
    press(page)
    assert (finished(out), len(ReviewLog(out).review.entries)) == ([], 4)


@pytest.mark.parametrize(("key", "expected"), [("x", ("Oil", "rejected")), ("1", ("Dirt", "confirmed"))])
def test_a_finding_that_took_over_a_drawn_box_is_one_finding(page, server, out, inspect, key, expected):
    page.click("#input-2 button")
    press(page, "d", "Enter", "2")
    inspect(threshold=0.2)
    page.reload()
    page.click("#F-005")
    press(page, key)
    for inspection in read_reviewed(out), inspect(threshold=0.25):
        assert [(each.class_name, each.review) for each in inspection.findings[4:]] == [expected]


def test_a_table_that_cannot_be_replaced_and_a_lost_answer_save_a_box_once(page, server, out):
    (out / "findings.csv").unlink()
    (out / "findings.csv").mkdir()
    page.click("#input-3 button")
    with unanswered(page, heard=True):
        with page.expect_event("requestfailed", lambda request: '"draw"' in request.post_data):
            page.keyboard.type("d\n1")
        expect(page.locator("#saving")).to_contain_text("Not saved: 1.")
        assert len(saved(out)) == 5
    expect(page.locator("#saving")).to_contain_text("Saved, but not in findings.csv", timeout=20_000)
    assert len(read_inspection(out).findings) == 5 and (out / "OUT-OF-DATE.txt").exists()
    (out / "findings.csv").rmdir()
    page.reload()
    assert len(read_csv(out / "findings.csv")) == 5 and not (out / "OUT-OF-DATE.txt").exists()


def test_a_deleted_photo_gives_a_message_and_cannot_be_finished(page, server, out, tmp_path):
    (tmp_path / "photos" / "003.png").unlink()
    page.click("#input-3 button")
    expect(page.locator("#caption")).to_contain_text("The picture cannot be shown.")
    press(page, "f")
    assert finished(out) == [] and page.locator("#viewer svg > *").count() == 0


def test_a_video_opens_at_a_frame(page, tmp_path):
    for name, defects in ("bad", ["scratches"]), ("good", []):
        write_video(tmp_path / f"{name}.mp4", [draw_plate(defects, 1).pixels] * 3)
    flawlens.inspect([tmp_path / "bad.mp4", tmp_path / "good.mp4"], "steel", tmp_path / "out", report=False)
    brightness = """async (image) => {
        const picture = Object.assign(new Image(), { src: image.getAttribute("href") });
        await picture.decode();
        const context = new OffscreenCanvas(1, 1).getContext("2d");
        context.drawImage(picture, 0, 0, 1, 1);
        return context.getImageData(0, 0, 1, 1).data[0];
    }"""
    with serving(tmp_path / "out") as server:
        page.goto(server.url)
        for place, boxes in (0, 1), (1, 0):
            page.click(f"#input-{place} button")
            assert page.locator("#viewer image").last.evaluate(brightness) > 50
            assert page.locator("#viewer rect").count() == boxes
            page.keyboard.press("Escape")


def test_classes_have_one_spelling_a_number_and_a_button(page, server, out):
    page.click("#F-001")
    press(page, "llpin  hole", "Enter", "j")
    with unanswered(page):
        page.keyboard.type("lldent\nj4")
    press(page, "j", "l")
    expect(page.locator("#message")).to_contain_text("Which class?")
    expect(page.locator("#class-keys button")).to_have_text(["1 Dirt", "2 Oil", "3 Pin Hole", "4 dent"])
    page.click("#class-keys button:has-text('Oil')")
    press(page)
    assert [each.class_name for each in saved(out).values()] == ["Pin Hole", "dent", "dent", "Oil"]


def test_the_pictures_come_first_can_be_filtered_and_say_when_they_are_done(page, server, out):
    assert page.locator("#pictures").bounding_box()["y"] < page.locator("#cards").bounding_box()["y"]
    page.click("#input-0 button")
    expect(page.locator("#caption")).to_contain_text("F-001")
    press(page, "cccfncf", "Escape")
    page.select_option("[name=status]", "clear")
    expect(page.locator("#pictures button:visible")).to_have_text(["002.png", "003.png"])
    page.click("#input-2 button")
    press(page, "p")
    expect(page.locator("#message")).to_have_text("This is the first picture. 2 of 4 photos are fully reviewed.")
    press(page, "fnf")
    expect(page.locator("#message")).to_have_text("All photos are fully reviewed. This is the last picture.")


def test_on_a_phone_the_buttons_leave_room_for_the_picture(page, server):
    page.click("#F-001")
    press(page, f"t{'very deep, ' * 9}", "Enter")
    for width, height in (360, 680), (680, 360):
        page.set_viewport_size({"width": width, "height": height})
        assert page.locator("#viewer svg").bounding_box()["height"] > 0.4 * height
    page.click("#viewer nav > [data-key=Escape]")
    expect(page.locator("#viewer")).to_be_hidden()


def test_a_report_that_lacks_a_decision_says_so_until_it_is_written(page, server, out):
    server.writer.write_after_pause = lambda: None  # as if it were killed before that
    page.click("#F-001")
    press(page, "x")
    page.goto((out / "report.html").as_uri())
    expect(page.locator("#out-of-date")).to_be_in_viewport()
    server.writer.write_now()
    page.reload()
    expect(page.locator("#F-001")).to_have_attribute("data-review", "rejected")
    assert page.locator("#out-of-date").count() == 0


def test_a_decision_that_makes_an_input_worse_reaches_the_tables_without_a_pause(page, server, out):
    def stored():
        deadline = time.monotonic() + 20
        while server.session.tables_understate and time.monotonic() < deadline:
            time.sleep(0.01)
        assert [row["status"] for row in read_csv(out / "inputs.csv")] == [
            entry.status for entry in read_inspection(out).inputs
        ]
        return [(row["id"], row["severity"], row["review"]) for row in read_csv(out / "findings.csv")][3:]

    server.writer.write_after_pause = lambda: None  # as if it were killed before that
    report = (out / "report.html").stat().st_ino
    page.click("#F-004")
    press(page, "x")
    assert stored() == [("F-004", "1", "")]  # which is on the safe side
    press(page, "nnd", "Enter", "1")
    assert stored() == [("F-004", "1", "rejected"), ("R-002", "1", "confirmed")]
    assert [entry.status for entry in read_inspection(out).inputs] == ["findings", "clear", "clear", "findings"]
    press(page, "r", *["Shift+ArrowRight"] * 20, "Enter")
    assert stored()[1] == ("R-002", "4", "confirmed")
    press(page, "uuu")
    assert stored() == [("F-004", "1", "")]
    assert (out / "report.html").stat().st_ino == report


@pytest.mark.skipif(sys.platform != "linux", reason="other systems forbid these names")
def test_markup_stays_text(page, out, tmp_path):
    name = MARKUP.replace("/", "")
    (tmp_path / "photos" / name).mkdir()
    (tmp_path / "photos" / "001.png").rename(tmp_path / "photos" / name / f"{name}.png")
    inspect_listed(tmp_path / "photos", CANDIDATES, out, asset=MARKUP)
    page.on("dialog", lambda dialog: pytest.fail("markup ran"))

    def check():
        assert page.text_content("#F-004").count(MARKUP) == 2
        assert page.locator("img[src=x]").count() == 0

    with serving(out) as server:
        page.goto(server.url)
        page.click("#F-004")
        press(page, f"t{MARKUP}", "Enter", f"ll{MARKUP}", "Enter")
        check()
        page.reload()
        check()
    page.goto((out / "report.html").as_uri())
    check()
    [row] = [row for row in read_csv(out / "findings.csv") if row["comment"]]
    assert (row["comment"], row["class"], row["path"]) == (f"'{MARKUP}", f"'{MARKUP}", f"'{name}/{name}.png")


def typing_script(count, each):
    """`count` keys, and the (class, verdict, comment) that they mean for each finding, by its number from 0."""
    rng, keys, meant = random.Random(18), [], {}
    while len(keys) < count:
        number = len(meant)
        name, comment, verdict = CLASSES[number % 3], None, rng.choice(["confirmed", "rejected"])
        extra = rng.choice(["", "", "relabel", "comment", "slip"])
        if extra == "comment":
            keys += ["t", *(comment := "exit"), "Enter"]
        if extra == "slip":
            keys += ["x" if verdict == "confirmed" else "c", "u"]
        if extra == "relabel":
            name = CLASSES[choice := rng.randrange(3)]
            keys.append(str(choice + 1))
        keys.append("c" if verdict == "confirmed" else "x")
        keys += ["f", "n"] if number % each == each - 1 else []
        meant[number] = name, verdict, comment
    return keys, meant


def test_200_keys_at_30_ms_among_5000_findings_are_applied_as_meant(page, tmp_path):
    assert len(inspect_many(tmp_path, photos=500, each=10).findings) == 5000
    keys, meant = typing_script(200, each=10)
    with serving(out := tmp_path / "out") as server:
        page.goto(server.url, timeout=120_000)
        page.click("#input-0 button")
        started = time.monotonic()
        for number, key in enumerate(keys):
            time.sleep(max(0, started + 0.03 * number - time.monotonic()))
            page.keyboard.press(key)
        press(page)
    findings = read_inspection(out).findings
    decided = {n: (each.class_name, each.review, each.comment) for n, each in enumerate(findings) if each.decision}
    assert (decided, len(findings), len(finished(out))) == (meant, 5000, len(meant) // 10)
