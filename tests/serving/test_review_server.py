"""`flawlens review`, as a process of its own, in Chromium."""

import csv
import http.client
import json
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

import flawlens
from flawlens.datasets.formats import read_dataset

MARKUP = "=1+1,\"'</script><img src=x onerror=alert(1)>"


@pytest.fixture
def results(flight, tmp_path):
    flawlens.inspect(flight, "steel", tmp_path / "out", threshold=0.4)
    return tmp_path / "out"


@pytest.fixture
def serve(results):
    processes = []

    def start():
        command = [sys.executable, "-m", "flawlens", "review", results]
        processes.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        return processes[-1], processes[-1].stdout.readline().split()[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    expect(page.locator("#message")).to_have_text("Saved.", timeout=20_000)


def rows(results):
    with (results / "findings.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["id"]: row for row in csv.DictReader(file)}


def card(page, name, folder):
    return page.locator(f".finding[data-folder={folder}][data-class={name}]")


def test_a_decision_outlasts_a_reload_a_kill_and_a_new_inspection(page, serve, results, flight):
    process, url = serve()
    page.goto(url)
    card(page, "inclusion", "B").click()
    press(page, "x")
    page.reload()
    expect(card(page, "inclusion", "B")).to_have_attribute("data-review", "rejected")
    card(page, "scratches", "B").click()
    press(page, "c")
    process.kill()
    page.keyboard.press("x")
    expect(page.locator("#message")).to_contain_text("Not saved")

    def check():
        assert sorted(row["review"] for row in rows(results).values()) == ["", "", "confirmed", "rejected"]
        assert json.loads((results / "findings.json").read_text())["inputs"][3]["status"] == "clear"
        for address in (results / "report.html").as_uri(), url:
            page.goto(address)
            expect(card(page, "scratches", "B")).to_have_attribute("data-review", "confirmed")
            assert page.inner_text("h1").startswith("3 findings")

    url = serve()[1]
    check()
    flawlens.inspect(flight, "steel", results, threshold=0.35)
    check()


def test_the_page_names_a_table_that_could_not_be_replaced(page, serve, results):
    page.goto(serve()[1])
    (results / "findings.csv").write_text("id;class;my notes")
    card(page, "inclusion", "B").click()
    page.keyboard.press("x")
    expect(page.locator("#message")).to_contain_text("Saved, but not in findings.csv", timeout=20_000)
    (results / "findings.csv").unlink()
    press(page, "u")


def test_every_correction_by_its_key_and_the_data_set_that_results(page, serve, results):
    page.goto(serve()[1])
    scratch, patch = (card(page, name, "A").get_attribute("id") for name in ("scratches", "patches"))
    before = rows(results)
    page.click(f"#{patch}")
    press(page, "1")
    assert rows(results)[patch]["class"] == "crazing"
    press(page, "r", "Shift+ArrowRight", "Shift+ArrowRight", "Enter")
    assert int(rows(results)[patch]["width_px"]) > int(before[patch]["width_px"])
    press(page, "u")
    assert rows(results) == before
    press(page, "m", "m")
    assert (rows(results)[patch]["review"], rows(results)[patch]["merged_into"]) == ("merged", scratch)
    assert int(rows(results)[scratch]["width_px"]) > 100
    press(page, "f")

    expect(page.locator("#caption")).to_have_text("A/2.png")  # the next picture, which the model called clear
    page.keyboard.press("d")
    area = page.locator("#viewer svg").bounding_box()
    x, y, unit = area["x"] + area["width"] / 2, area["y"] + area["height"] / 2, area["height"] / 200
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 40 * unit, y + 20 * unit)
    page.mouse.up()
    page.keyboard.press("l")
    page.keyboard.type("dent")
    press(page, "Enter")
    expect(page.locator("#caption")).to_contain_text("marked by the inspector")
    press(page, "f")
    page.keyboard.press("f")
    expect(page.locator("#message")).to_contain_text("Confirm or reject")

    dataset = read_dataset(results)
    merged, drawn = dataset.splits["all"]
    assert [dataset.classes[each.labels.class_id.item()] for each in (merged, drawn)] == ["scratches", "dent"]
    assert drawn.labels.xyxy[0] == pytest.approx([100, 100, 140, 120], abs=2)
    assert len(dataset.classes) == 7


def test_keys_typed_ahead_go_to_the_next_picture(page, serve, results):
    page.goto(serve()[1])
    card(page, "scratches", "B").click()
    page.evaluate("""() => { for (const key of "cfx") press(key); }""")
    expect(card(page, "inclusion", "B")).to_have_attribute("data-review", "rejected")
    expect(card(page, "scratches", "B")).to_have_attribute("data-review", "confirmed")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems forbid these names")
def test_markup_stays_text(page, serve, results, flight):
    name = MARKUP.replace("/", "")
    (flight / "B" / "1.png").rename(flight / "B" / f"{name}.png")
    (flight / "B").rename(flight / name)
    flawlens.inspect(flight, "steel", results, threshold=0.4, asset=MARKUP)
    page.on("dialog", lambda dialog: pytest.fail("markup ran"))
    page.goto(serve()[1])
    page.locator(".finding", has_text=f"{name}.png").click()
    for keys in ["t"], ["l", "l"]:
        for key in keys:
            page.keyboard.press(key)
        page.keyboard.type(MARKUP)
        press(page, "Enter")
    for address in None, page.url, (results / "report.html").as_uri():
        if address:
            page.goto(address)
        assert page.locator(".finding", has_text=f"{name}.png").text_content().count(MARKUP) == 2
        assert page.locator("img[src=x]").count() == 0
    [row] = [row for row in rows(results).values() if row["comment"]]
    assert (row["comment"], row["class"], row["path"]) == (f"'{MARKUP}", f"'{MARKUP}", f"'{name}/{name}.png")


def test_another_page_can_neither_read_nor_change_anything(page, serve, results):
    url, inspection = serve()[1], json.loads((results / "findings.json").read_text())
    address, first = urlsplit(url), inspection["findings"][0]
    body = json.dumps({"action": "reject", "finding": first["id"], "path": first["sightings"][0]["path"]})

    def status(method, path, **headers):
        connection = http.client.HTTPConnection(address.netloc)
        connection.request(method, path, body if method == "POST" else None, headers)
        return connection.getresponse().status

    decide = f"{address.path}decide/{inspection['id']}"
    assert address.hostname == "127.0.0.1"
    assert {status("GET", path) for path in ("/", "/photo/0", f"{address.path}report_files/../findings.json")} == {404}
    assert status("GET", address.path, Host="elsewhere.example") == 404
    assert status("POST", decide, Origin="http://elsewhere.example") == 404
    assert status("POST", f"{address.path}decide/stale") == 400

    # Even one that has learnt the address.
    page.goto("about:blank")
    attempt = """async ([url, body]) => [
        await fetch(url, {method: "POST", body, mode: "no-cors"}).then(() => "sent", () => "failed"),
        await fetch(url.replace(/decide.*/, "")).then(() => "read", () => "refused")]"""
    assert page.evaluate(attempt, [f"http://{address.netloc}{decide}", body])[1] == "refused"
    assert not (results / "review.json").exists()
    assert status("POST", decide) == 200
