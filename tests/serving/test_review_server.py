"""`flawlens review`, as a process of its own."""

import http.client
import json
import signal
import sys
from urllib.parse import urlsplit

import httpx
import pytest
from playwright.sync_api import expect

import flawlens
from flawlens.core.output_folders import read_inspection
from flawlens.serving.review_server import ReviewServer
from flawlens.workflows import review
from tests.reviews import review_process
from tests.support import read_csv


@pytest.fixture
def results(flight, tmp_path):
    flawlens.inspect(flight, "steel", tmp_path / "out", threshold=0.4)
    return tmp_path / "out"


def card(page, name):
    return page.locator(f".finding[data-folder=B][data-class={name}]")


def decide(page, name, key):
    card(page, name).click()
    page.keyboard.press(key)
    expect(page.locator("#saving b")).to_have_text("Saved.", timeout=20_000)


def reviews(results):
    return sorted(row["review"] for row in read_csv(results / "findings.csv"))


def test_a_decision_outlasts_a_reload_a_kill_and_a_new_inspection(page, results, flight):
    with review_process(results) as (_, url):
        page.goto(url)
        decide(page, "inclusion", "x")
        page.reload()
        expect(card(page, "inclusion")).to_have_attribute("data-review", "rejected")
        decide(page, "scratches", "c")

    def check():
        assert reviews(results) == ["", "", "confirmed", "rejected"]
        assert (read_inspection(results).inputs[3].status, read_inspection(results).verdict) == ("clear", "fail")
        assert not (results / "OUT-OF-DATE.txt").exists()
        for address in (results / "report.html").as_uri(), url:
            page.goto(address)
            expect(card(page, "scratches")).to_have_attribute("data-review", "confirmed")
            assert page.inner_text("h1").startswith("3 findings")

    with review_process(results) as (_, url):
        check()
        flawlens.inspect(flight, "steel", results, threshold=0.35)
        check()


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a signal")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_stopping_it_or_closing_its_terminal_writes_the_files(results, name):
    reject = {"action": "reject", "path": read_inspection(results).findings[0].sightings[0].path, "finding": "F-001"}
    request = {"inspection": read_inspection(results).id, "length": 0, "actions": [reject]}
    with review_process(results) as (process, url):
        httpx.post(f"{url}sync", json=request, trust_env=False, timeout=60).raise_for_status()
        process.send_signal(signal.Signals[name])
        assert (process.wait(60), reviews(results)) == (0, ["", "", "", "rejected"])


def test_it_reads_the_findings_once_at_its_start(results, monkeypatch):
    reads = []
    monkeypatch.setattr(review, "read_inspection", lambda folder: reads.append(folder) or read_inspection(folder))
    ReviewServer(results).server_close()
    assert reads == [results]


def test_another_page_can_neither_read_nor_change_anything(page, results):
    inspection = read_inspection(results)
    action = {"action": "reject", "finding": "F-001", "path": inspection.findings[0].sightings[0].path}
    body = json.dumps({"inspection": inspection.id, "length": 0, "actions": [action]})

    def status(method, path, body=body, **headers):
        connection = http.client.HTTPConnection(address.netloc)
        connection.request(method, path, body if method == "POST" else None, headers)
        return connection.getresponse().status

    with review_process(results) as (_, url):
        address = urlsplit(url)
        sync, photo = f"{address.path}sync", f"photo/{inspection.id}/0"
        assert address.hostname == "127.0.0.1"
        outside = "/", f"/{photo}", f"{address.path}report_files/../findings.json"
        assert {status("GET", path) for path in outside} == {404}
        assert status("GET", address.path, Host="elsewhere.example") == 404
        assert status("POST", sync, Origin="http://elsewhere.example") == 404
        assert status("POST", sync, body.replace(inspection.id, "stale")) == 409
        assert status("POST", sync, body.replace("reject", "burn")) == 400

        # Even one that has learnt the address.
        page.goto("about:blank")
        attempt = """async ([url, body]) => [
            await fetch(url + "sync", {method: "POST", body, mode: "no-cors"}).then(() => "sent", () => "failed"),
            await fetch(url).then(() => "read", () => "refused")]"""
        assert page.evaluate(attempt, [url, body])[1] == "refused"
        assert not (results / "review.jsonl").exists()
        assert (status("POST", sync), status("GET", address.path + photo)) == (200, 200)
