"""One writer for each folder, and files that another program holds open."""

import http.client
import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from urllib.parse import urlsplit

import pytest

import flawlens
from flawlens.core.errors import FlawlensError
from flawlens.core.folder_lock import writing_in
from flawlens.core.output_folders import read_inspection
from flawlens.core.schemas.review import Reject
from flawlens.serving.review_server import ReviewServer
from flawlens.workflows import review as reviewing
from tests import reviews
from tests.support import drawn_plates, read_csv, run_flawlens, write_yolo

BUSY = "Another Flawlens command is writing"
PAUSED = (
    "from flawlens.inspection.inspector import Inspector; Inspector.inspect_photos = lambda *_: input('working\\n')"
)


@pytest.fixture
def out(parts, tmp_path):
    flawlens.inspect(parts, "steel", tmp_path / "wyniki łopaty")
    return tmp_path / "wyniki łopaty"


@contextmanager
def running(*arguments, prelude=""):
    """The first line that the command prints. Then it is killed."""
    command = [sys.executable, "-c", f"{prelude}\nfrom flawlens.cli.app import main\nmain()", *map(str, arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


@contextmanager
def serving(out):
    with ReviewServer(out) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.url
        finally:
            server.shutdown()


def ask(url, path="", action=None):
    """The status and the text of the review server's answer."""
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=120)) as connection:
        connection.request("POST" if action else "GET", urlsplit(url).path + path, action and json.dumps(action))
        answer = connection.getresponse()
        return answer.status, answer.read().decode(errors="replace")


def decide(url, out, action, **more):
    actions = [{"action": action, "path": "bad/part.png"} | more]
    return ask(url, "sync", {"inspection": read_inspection(out).id, "length": 0, "actions": actions})


def test_a_second_inspection_is_refused_and_a_kill_frees_the_folder(parts, tmp_path):
    out = tmp_path / "out"
    with running("inspect", parts, "--model", "steel", "--out", out, prelude=PAUSED) as line:
        done = run_flawlens("inspect", parts / "good", "--model", "steel", "--out", out)
        assert (line, done.returncode, BUSY in done.stderr) == ("working", 2, True)
        assert not (out / "findings.json").exists()
    assert flawlens.inspect(parts / "good", "steel", out).verdict == "pass"
    assert list(out.glob(".*")) == []


def test_a_refused_inspection_leaves_no_pass_for_its_caller_to_read(parts, tmp_path):
    out = tmp_path / "out"
    assert flawlens.inspect(parts / "good", "steel", out).verdict == "pass"
    with writing_in(out), pytest.raises(FlawlensError, match=BUSY):
        flawlens.inspect(parts / "bad", "steel", out)
    assert read_inspection(out).verdict == "check"


def test_a_decision_does_not_bring_back_a_pass_that_was_withdrawn_meanwhile(parts, out, monkeypatch):
    def act_while_an_inspection_is_refused(*given, act=reviewing.entry_for):
        with pytest.raises(FlawlensError, match=BUSY):
            flawlens.inspect(parts, "steel", out)
        return act(*given)

    monkeypatch.setattr(reviewing, "entry_for", act_while_an_inspection_is_refused)
    reviews.decide(out, read_inspection(out).id, Reject("bad/part.png", "F-001"))
    assert (read_inspection(out).findings[0].review, read_inspection(out).verdict) == ("rejected", "check")


def test_every_command_takes_the_lock(out, tmp_path):
    data = write_yolo(tmp_path / "data", drawn_plates(train=2, val=2))
    for work in (
        lambda: flawlens.check_data(data, out),
        lambda: flawlens.compare(out, out, out=out),
        lambda: flawlens.demo(out),
        lambda: flawlens.evaluate(data, "steel", out=out),
        lambda: ReviewServer(out),
    ):
        with writing_in(out), pytest.raises(FlawlensError, match=BUSY):
            work()
    assert list(out.glob(".*")) == []


def test_writers_that_come_and_go_never_overlap(tmp_path):
    inside, counts = [], []

    def write(_):
        with suppress(FlawlensError), writing_in(tmp_path):
            inside.append(1)
            (tmp_path / "file").write_text("written")
            counts.append(len(inside))
            inside.pop()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(300)))
    assert set(counts) == {1}


def test_a_second_review_is_refused_and_a_kill_frees_the_folder(out):
    with running("review", out) as line:
        with pytest.raises(FlawlensError, match="Another `flawlens review`"):
            ReviewServer(out)
        assert decide(line.split()[-1], out, "reject", finding="F-001")[0] == 200
    with serving(out) as url:
        assert 'data-review="rejected"' in ask(url)[1] and ask(url, f"photo/{read_inspection(out).id}/0")[0] == 200
    assert list(out.glob(".*")) == []


def test_an_open_review_lets_an_inspection_run_but_saves_nothing_meanwhile(parts, out):
    with serving(out) as url:
        with writing_in(out):
            status, text = decide(url, out, "reject", finding="F-001")
        assert (status, BUSY in text, (out / "review.jsonl").exists()) == (409, True, False)
        flawlens.inspect(parts, "steel", out, asset="Łopata 2")
        assert "Łopata 2" in ask(url)[1]


def test_an_inspection_waits_while_an_open_review_writes_its_files(parts, out):
    def write_slowly():
        with writing_in(out):
            started.set()
            time.sleep(1)

    started = threading.Event()
    with serving(out), ThreadPoolExecutor(1) as pool:
        pool.submit(write_slowly)
        started.wait(60)
        assert flawlens.inspect(parts / "good", "steel", out).verdict == "pass"


def test_a_port_that_is_taken_is_refused_and_frees_the_folder(parts, out, tmp_path):
    flawlens.inspect(parts, "steel", other := tmp_path / "other")
    with ReviewServer(other) as server, pytest.raises(FlawlensError, match="cannot be used"):
        ReviewServer(out, server.server_port)
    assert list(out.glob(".*")) == []


def test_a_table_that_is_open_costs_a_review_only_that_file(out, held_open):
    with serving(out) as url:
        with held_open(out / "findings.csv"):
            assert decide(url, out, "reject", finding="F-001")[0] == 200
            ask(url)
        files = json.loads(ask(url, "sync", {"inspection": read_inspection(out).id, "length": 1})[1])["files"]
        assert files["outOfDate"] and files["fault"].startswith("findings.csv.")
        assert read_inspection(out).findings[0].review == "rejected"
        assert 'data-review="rejected"' in (out / "report.html").read_text("utf-8")
        ask(url)
        assert read_csv(out / "findings.csv")[0]["review"] == "rejected"


@pytest.mark.parametrize("name", ["findings.csv", "inputs.csv", "report.html"])
def test_a_file_that_is_open_costs_an_inspection_only_that_file(parts, out, held_open, caplog, name):
    before = {path.name: path.read_bytes() for path in out.glob("*.*")}
    with held_open(out / name):
        assert flawlens.inspect(parts / "good", "steel", out).verdict == read_inspection(out).verdict == "pass"
    assert [each for each, content in before.items() if (out / each).read_bytes() == content] == [name]
    assert f"{out / name} could not be replaced" in caplog.text


def test_findings_that_cannot_be_replaced_are_no_pass(parts, tmp_path, held_open):
    flawlens.inspect(parts / "good", "steel", out := tmp_path / "out")
    with held_open(out / "findings.json"), pytest.raises(FlawlensError, match=r"findings\.json could not be replaced"):
        flawlens.inspect(parts / "bad", "steel", out)
    assert read_inspection(out).verdict == "check"


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows locks a file that is open")
@pytest.mark.parametrize("readable", [True, False])
def test_the_gate_holds_while_excel_has_the_findings(parts, tmp_path, readable):
    import _winapi as api

    flawlens.inspect(parts / "good", "steel", out := tmp_path / "out")
    access = api.GENERIC_READ | api.GENERIC_WRITE
    handle = api.CreateFile(str(out / "findings.csv"), access, int(readable), 0, api.OPEN_EXISTING, 0, 0)
    try:
        done = run_flawlens("inspect", parts / "bad", "--model", "steel", "--out", out, "--fail-on", "any")
    finally:
        api.CloseHandle(handle)
    assert (done.returncode, read_inspection(out).verdict) == (1, "fail")
    assert "findings.csv could not be replaced" in done.stderr
    assert "F-001" in (out / "report.html").read_text("utf-8")
