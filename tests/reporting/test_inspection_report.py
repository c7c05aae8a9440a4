"""The report in Chromium."""

import shutil

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

import flawlens
from flawlens.cli.print_summaries import print_inspection
from flawlens.core.output_folders import read_inspection
from flawlens.reporting import inspection_report
from flawlens.reporting.inspection_report import Report
from tests.support import assert_fits_phones, write

RULES = "rules: [{class: scratches, severity: 2}, {class: patches, severity: 4, action: Scrap it}]"


@pytest.fixture
def results(flight, tmp_path):
    rules = write(tmp_path / "rules.yaml", RULES)
    write(flight / "B" / "empty.jpg", "")
    flawlens.inspect(flight, "steel", tmp_path / "out", threshold=0.4, rules=rules, asset="Coil 7")
    return tmp_path / "out"


def shown(page):
    return page.locator(".finding:visible").evaluate_all("all => all.map(each => each.dataset.class)")


def rows(page, table):
    return [row.locator("td").all_inner_texts() for row in page.locator(f"{table} tr:has(td)").all()]


def view(page):
    return list(map(float, page.get_attribute("#viewer svg", "viewBox").split()))


def test_it_can_be_sent_alone_and_asks_for_nothing(page, results, tmp_path):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    alone = shutil.copy(results / "report.html", tmp_path / "alone.html")
    page.goto(alone.as_uri())
    assert page.inner_text("h1") == "4 findings to act on, in 3 of 5 inputs"
    header = page.inner_text("header")
    assert all(text in header for text in ("Coil 7", "model steel", "Scrap it", "no rule", "The file is empty."))
    page.locator(".finding").last.scroll_into_view_if_needed()
    expect(page.locator(".finding img").last).not_to_have_js_property("naturalWidth", 0)
    assert [url for url in requests if not url.startswith("data:")] == [alone.as_uri()]


def test_filter_and_sort(page, results):
    page.goto((results / "report.html").as_uri())
    assert shown(page) == ["inclusion", "patches", "scratches", "scratches"]  # from B, A, and both: across folders
    page.select_option("[name=order]", "length")
    assert shown(page)[0] == "scratches"
    page.select_option("[name=class]", "scratches")
    assert shown(page) == ["scratches"] * 2
    page.fill("[name=text]", "a/1.PNG")
    assert page.inner_text("#count") == "1 of 4 shown"
    page.fill("[name=text]", "")
    page.select_option("[name=class]", "")
    page.select_option("[name=severity]", "4")
    assert shown(page) == ["patches", "inclusion"]  # still the largest first
    for severity, expected in ("=2", ["scratches"] * 2), ("=4", ["patches"]), ("none", ["inclusion"]), ("scale", []):
        page.select_option("[name=severity]", severity)
        assert shown(page) == expected


def test_each_folder_has_its_worst_severity_and_leads_to_its_findings(page, results):
    page.goto((results / "report.html").as_uri())
    assert rows(page, "table:has([data-show-folder])") == [
        ["B", "no rule", "2", "0", "1"],
        ["A", "severity 4", "1", "1", "0"],
    ]
    page.click("[data-show-folder=A]")
    assert shown(page) == ["patches", "scratches"]


def test_without_a_scale_it_says_the_least_severity(page, flight, tmp_path, capsys):
    rules = """rules: [{class: scratches, severity: 3, action: Accept}, {class: scratches, min_mm: 9, severity: 4},
                       {class: patches, min_mm: 9, severity: 2}, {class: inclusion, severity: 5}]"""
    inspection = flawlens.inspect(flight, "steel", tmp_path, threshold=0.4, rules=write(tmp_path / "r.yaml", rules))
    page.goto((tmp_path / "report.html").as_uri())
    assert rows(page, "#to-do") == [
        ["needs a scale", "Measure it: it may be severity 2", "patches", "1"],
        ["severity 5", "", "inclusion", "1"],
        ["at least severity 3, needs a scale", "Measure it: it may be severity 4", "scratches", "2"],
    ]
    page.select_option("[name=severity]", "scale")
    assert shown(page) == ["patches", "scratches", "scratches"]
    print_inspection(inspection, tmp_path, report=True)
    assert "at least severity 3, needs a scale: 2" in capsys.readouterr().out
    assert len(inspection.failing(5)) == 4


def test_doubtful_findings_in_unassessed_inputs_are_not_to_act_on_and_pass_nothing(page, results, capsys):
    inspection = read_inspection(results)
    statuses = {"A/1.png": "partial", "B/2.png": "not_assessable"}
    inputs = [replace(each, status=statuses.get(each.path, each.status)) for each in inspection.inputs]
    findings = [replace(each, doubtful=each.class_name != "scratches") for each in inspection.findings]
    inspection = replace(inspection, inputs=inputs, findings=findings, fail_on="4").judged()
    assert inspection.verdict == "fail"
    Report(inspection, results).write()
    page.goto((results / "report.html").as_uri())
    assert page.inner_text("h1") == "2 findings to act on, in 2 of 5 inputs"
    tiles = [each.text_content() for each in page.locator(".tally li").all()]
    assert tiles == ["2 with findings", "1 clear", "3 not wholly assessed, 1 of them with findings"]
    assert "2 doubtful findings in inputs that were not wholly assessed" in page.inner_text("header")
    assert "Scrap it" not in page.text_content("body")
    assert shown(page) == ["scratches", "scratches", "inclusion", "patches"]
    print_inspection(inspection, results, report=True)
    assert "Findings: 2. Inputs: 2 with findings, 1 clear, 3 not wholly" in capsys.readouterr().out

    confirmed = [replace(each, review="confirmed") for each in findings]
    Report(replace(inspection, findings=confirmed), results).write()
    page.reload()
    assert page.inner_text("h1") == "4 findings to act on, in 3 of 5 inputs"


def test_after_back_the_controls_are_applied_and_a_printout_names_them(page, results, tmp_path):
    page.goto((results / "report.html").as_uri())
    page.select_option("[name=severity]", "=2")
    page.select_option("[name=order]", "input")
    page.fill("[name=text]", "1.png")
    page.goto(write(tmp_path / "other.html", "Another page").as_uri())
    page.go_back()
    expect(page.locator("[name=severity]")).to_have_value("=2")
    expect(page.locator("#count")).to_have_text("2 of 4 shown")
    assert [each.get_attribute("data-folder") for each in page.locator(".finding:visible").all()] == ["A", "B"]
    page.emulate_media(media="print")
    assert "Search: 1.png · Severity: Severity 2 · Order: By picture" in page.inner_text("#tools")


@pytest.mark.parametrize("count", [20, 21])
def test_no_row_of_the_unassessed_is_hidden_unsaid(page, tmp_path, count):
    for number in range(count):
        write(tmp_path / "photos" / f"{number:02}.jpg", "")
    flawlens.inspect(tmp_path / "photos", "steel", tmp_path / "out")
    page.goto((tmp_path / "out" / "report.html").as_uri())
    last = page.get_by_text(f"{count - 1}.jpg")
    if count > 20:
        page.emulate_media(media="print")
        expect(last).to_be_visible()
        page.emulate_media(media="screen")
        expect(last).to_be_hidden()
        page.get_by_label("Show all 21 rows").check()
    page.evaluate("scrollTo(0, 400)")  # the page alone: no box inside it has to be scrolled
    expect(last).to_be_in_viewport(ratio=1)


def test_zoom_by_keyboard_and_mouse(page, results):
    page.goto((results / "report.html").as_uri())
    for key in "j", "j", "Enter":
        page.keyboard.press(key)
    assert "patches" in page.inner_text("#caption")
    page.keyboard.press("0")
    assert view(page) == [0, 0, 400, 200]
    page.keyboard.press("+")
    assert view(page)[2] == pytest.approx(400 / 1.5)
    page.mouse.move(600, 400)
    page.mouse.wheel(0, -100)
    page.mouse.down()
    before = view(page)
    page.mouse.move(500, 400)
    assert view(page)[2] < 400 / 1.5 and view(page)[0] > before[0]
    page.mouse.up()
    page.keyboard.press("j")
    assert "scratches" in page.inner_text("#caption")
    page.keyboard.press("Escape")
    expect(page.locator(".finding[data-class=scratches]").first).to_be_focused()


def test_it_fits_a_phone_and_prints(page, results):
    page.goto((results / "report.html").as_uri())
    assert_fits_phones(page)
    assert page.pdf().count(b"/Subtype /Image") >= 7  # four crops and three pictures


def test_past_the_size_it_is_a_folder_that_can_be_moved(page, flight, tmp_path, monkeypatch):
    monkeypatch.setattr(inspection_report, "MAX_EMBEDDED_BYTES", 1000)
    flawlens.inspect(flight, "steel", flight / "out", threshold=0.4)
    again = flawlens.inspect(flight, "steel", flight / "out", threshold=0.4)
    assert len(again.inputs) == 4  # its own crops are no inputs
    moved = shutil.move(flight / "out", tmp_path / "sent")
    assert len(list((moved / "report_files").iterdir())) == 7
    page.goto((moved / "report.html").as_uri())
    assert "data:image" not in page.content()
    page.locator(".finding").first.scroll_into_view_if_needed()
    expect(page.locator(".finding img").first).not_to_have_js_property("naturalWidth", 0)


def test_past_the_size_the_worst_pictures_are_still_in_it_and_that_is_said(page, results, monkeypatch, capsys):
    inspection = read_inspection(results)
    print_inspection(inspection, results, report=True)
    assert "report_files" not in capsys.readouterr().out + (results / "report.html").read_text("utf-8")
    size = sum(path.stat().st_size for path in (results / "report_files").iterdir())
    monkeypatch.setattr(inspection_report, "MAX_EMBEDDED_BYTES", size - 1)
    Report(inspection, results).write()
    print_inspection(inspection, results, report=True)
    assert "Send the folder report_files with it" in capsys.readouterr().out
    page.goto(shutil.copy(results / "report.html", results.parent / "alone.html").as_uri())
    expect(page.locator(".warning", has_text="report_files")).to_contain_text("the pictures of 1 finding")
    page.locator(".finding").first.scroll_into_view_if_needed()
    expect(page.locator(".finding img").first).not_to_have_js_property("naturalWidth", 0)
