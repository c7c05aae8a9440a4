import base64
import io
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import cv2
import httpx
import numpy as np
import pytest
import uvicorn
from PIL import ExifTags, Image
from playwright.sync_api import expect

import flawlens
from flawlens.core.boxes import iou
from flawlens.core.cpu_threads import cores
from flawlens.datasets.synthetic import draw_plate
from flawlens.inspection.inspector import Inspector, Settings
from flawlens.media.image_ops import encode_jpeg
from flawlens.serving.inspect_service import Limits, Service
from tests.support import assert_fits_phones, run_flawlens, save, write

RULES = "rules:\n  - {class: scratches, severity: 4, action: Regrind}\n"


@contextmanager
def serving(scratch, *options):
    command = [sys.executable, "-m", "flawlens", "serve", "--model", "steel", "--port", "0", *map(str, options)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | {"TMPDIR": str(scratch)}
    ) as process:
        try:
            with httpx.Client(base_url=process.stdout.readline().split()[-1], timeout=60, trust_env=False) as client:
                client.process = process
                yield client
        finally:
            process.kill()


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("uploads")


@pytest.fixture(scope="module")
def rules(tmp_path_factory):
    return write(tmp_path_factory.mktemp("rules") / "rules.yaml", RULES)


@pytest.fixture(scope="module")
def client(scratch, rules):
    with serving(scratch, "--queue", 1, "--max-upload-mb", 1, "--mm-per-px", 0.5, "--rules", rules) as client:
        yield client


@pytest.fixture
def plate(tmp_path):
    return save(tmp_path / "plate.jpg", draw_plate(["scratches"], 1).pixels)


def half_sent(client, content):
    connection = socket.create_connection((client.base_url.host, client.base_url.port), timeout=60)
    heading = b"POST /inspect HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(content)
    connection.sendall(heading + content[:100])
    return connection


def wait_until_it_holds(client, count):
    for _ in range(600):
        if client.get("/health").json()["in_hand"] == count:
            return
        time.sleep(0.05)
    pytest.fail(f"the service never had {count} requests in hand")


def test_the_answer_is_what_inspect_writes(client, plate, rules, tmp_path):
    flawlens.inspect(plate, "steel", tmp_path / "out", mm_per_px=0.5, rules=rules, asset="Coil 7", report=False)
    own = {"id": "", "created": "", "root": ""}
    written = json.loads((tmp_path / "out" / "findings.json").read_bytes()) | own
    assert written["findings"][0]["severity"] == 4
    as_form = client.post("/inspect?asset=Coil 7", files={"file": (plate.name, plate.read_bytes())})
    as_body = client.post("/inspect?asset=Coil 7&name=plate.jpg", content=plate.read_bytes())
    assert as_form.json() | own == as_body.json() | own == written


def test_every_page_of_a_nameless_tiff_is_inspected(client, tmp_path):
    sound, scratched = (Image.fromarray(draw_plate(*each).pixels) for each in [([], 2), (["scratches"], 1)])
    sound.save(tmp_path / "a.tif", save_all=True, append_images=[scratched])
    inputs = client.post("/inspect", content=(tmp_path / "a.tif").read_bytes()).json()["inputs"]
    assert [(each["path"], each["status"]) for each in inputs] == [("picture", "clear"), ("picture#2", "findings")]


def test_a_black_picture_is_not_clear(client, tmp_path):
    black = save(tmp_path / "a.png", 0 * draw_plate([], 2).pixels)
    assert client.post("/inspect", content=black.read_bytes()).json()["inputs"][0]["status"] == "not_assessable"


def test_a_bad_upload_is_refused_with_its_cause_and_leaves_no_file(client, plate, scratch):
    jpeg = plate.read_bytes()
    for request, status, cause in [
        ({"content": b""}, 422, "empty"),
        ({"content": jpeg[: len(jpeg) // 2]}, 422, "cut short"),
        ({"files": {"file": ("a.DNG", jpeg)}}, 422, ".dng"),
        ({"content": bytes(10**6 + 1)}, 413, "--max-upload-mb 1"),
        ({"content": iter([bytes(600_000)] * 2)}, 413, "--max-upload-mb 1"),
        ({"files": [("file", jpeg), ("file", jpeg)]}, 400, "one whole file"),
        ({"content": jpeg, "params": {"threshold": 0.01}}, 400, "threshold"),
        ({"content": jpeg + jpeg}, 422, "Motion JPEG"),
        ({"content": b"x", "headers": {"Content-Type": "multipart/form-data; boundary=a"}}, 400, "form"),
    ]:
        answer = client.post("/inspect", **request)
        assert (answer.status_code, cause in answer.json()["detail"]) == (status, True), answer.text
    assert list(scratch.iterdir()) == []


def test_the_verdict_comes_first_and_follows_the_gate(client, plate, photos, rules, tmp_path):
    contents = plate.read_bytes(), (photos / "more" / "sound.PNG").read_bytes(), b"no picture", bytes(10**6 + 1)
    firsts = [next(iter(client.post("/inspect", content=each).json().items())) for each in contents]
    assert firsts == [("verdict", each) for each in ("fail", "pass", "check", "check")]
    with serving(tmp_path, "--rules", rules, "--fail-on", 5) as lenient:
        answer = lenient.post("/inspect", content=plate.read_bytes()).json()
        assert (answer["verdict"], len(answer["findings"])) == ("pass", 1)


def test_too_many_pixels_are_refused_from_the_header(client, tmp_path):
    Image.new("1", (22_000, 22_000)).save(tmp_path / "a.png")
    page = Image.new("1", (6000, 6000))
    page.save(tmp_path / "a.tif", save_all=True, append_images=[page], compression="group4")
    for content in (tmp_path / "a.png").read_bytes(), (tmp_path / "a.tif").read_bytes():
        answer = client.post("/inspect", content=content)
        assert (answer.status_code, "--max-megapixels 64" in answer.json()["detail"]) == (413, True)


def test_the_work_of_a_caller_that_has_gone_is_dropped(tmp_path):
    """Each tile waits for the test, so that it can count those that are run after the callers have left."""
    inspector, started, left, tiles = (
        Inspector(flawlens.load("steel"), Settings()),
        threading.Event(),
        threading.Event(),
        [],
    )
    engine = inspector.model.engine

    def waiting(pixels):
        started.set()
        tiles.append(left.wait(30))
        return engine(pixels)

    waiting.card, inspector.model.engine, inspector.model.workers = engine.card, waiting, 1
    server = uvicorn.Server(uvicorn.Config(Service(inspector, None, Limits(10**7, 10**8, 8)).app(), log_level="error"))
    content = save(tmp_path / "a.jpg", np.tile(draw_plate([], 0).pixels, (20, 20, 1))).read_bytes()
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as thread:
        thread.submit(server.run, [listener])
        try:
            with httpx.Client(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", trust_env=False) as client:
                with ExitStack() as callers:
                    for _ in range(cores() + 2):
                        callers.enter_context(half_sent(client, content)).sendall(content[100:])
                    wait_until_it_holds(client, cores() + 2)
                    assert started.wait(30)
                wait_until_it_holds(client, 0)
                left.set()
                assert client.post("/inspect", content=encode_jpeg(draw_plate([], 0).pixels)).status_code == 200
        finally:
            left.set()
            server.should_exit = True
    assert len(tiles) <= cores() + 1  # of more than 600 in each picture


def test_a_caller_that_sends_all_before_it_reads_gets_its_refusal(client):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError, match="413"):
        opener.open(f"{client.base_url}/inspect", bytes(30_000_000), timeout=60)


def test_a_full_queue_refuses_at_once_and_recovers_when_callers_leave(client, plate):
    with ExitStack() as stalled:
        for _ in range(cores() + 1):
            stalled.enter_context(half_sent(client, plate.read_bytes()))
        wait_until_it_holds(client, cores() + 1)
        answer = client.post("/inspect", content=plate.read_bytes())
        assert (answer.status_code, answer.headers["Retry-After"]) == (429, "1")
    wait_until_it_holds(client, 0)
    with ThreadPoolExecutor(16) as callers:
        answers = callers.map(lambda _: client.post("/inspect", content=plate.read_bytes()), range(100))
        assert {200} <= {each.status_code for each in answers} <= {200, 429}


@pytest.mark.parametrize("headers", [{"Host": "example.test"}, {"Origin": "http://example.test"}])
def test_without_a_token_other_sites_pages_are_refused(client, plate, headers):
    assert client.base_url.host == "127.0.0.1"
    assert client.post("/inspect", content=plate.read_bytes(), headers=headers).status_code == 403


def test_an_address_that_others_can_reach_needs_a_token():
    done = run_flawlens("serve", "--model", "steel", "--host", "0.0.0.0", "--token", " ")
    assert (done.returncode, "needs a token" in done.stderr) == (2, True)


def test_a_token_is_asked_for(tmp_path, plate):
    with serving(tmp_path, "--token", "open-sesame") as client:
        given = [{}, {"Authorization": "Bearer open"}, {"Authorization": "Bearer open-sesame", "Host": "line-4.test"}]
        assert [client.post("/inspect", content=plate.read_bytes(), headers=each).status_code for each in given] == [
            401,
            401,
            200,
        ]
        assert client.get("/health").json()["status"] == "ok"


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a signal")
def test_a_request_in_hand_is_answered_before_it_stops(tmp_path, plate):
    with serving(tmp_path) as client, half_sent(client, plate.read_bytes()) as connection:
        wait_until_it_holds(client, 1)
        client.process.send_signal(signal.SIGTERM)
        with pytest.raises(httpx.TransportError):
            wait_until_it_holds(client, 2)
        connection.sendall(plate.read_bytes()[100:])
        answer = connection.makefile("rb").read()
        assert answer.startswith(b"HTTP/1.1 200") and b"scratches" in answer
        assert client.process.wait(30) == 0


def test_the_page_loads_nothing_from_elsewhere_and_inspects(client, page, plate):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(f"{client.base_url}/docs")
    page.set_input_files("[type=file]", plate)
    page.click("button")
    assert '"class": "scratches"' in page.locator("pre:visible").inner_text()
    assert asked == [f"{client.base_url}/docs", f"{client.base_url}/inspect"]


def post_from(page, path):
    page.set_input_files("[type=file]", path)
    page.click("button")
    page.wait_for_selector("pre")


def test_the_page_tells_a_defect_a_pass_and_an_unassessed_photo_apart(client, page, plate, photos, tmp_path):
    blurred = cv2.GaussianBlur(draw_plate(["scratches"], 1).pixels, (0, 0), 3)
    cases = [
        (plate, "fail", "Regrind", 2),
        (photos / "more" / "sound.PNG", "pass", "no findings", 1),
        (save(tmp_path / "black.png", 0 * draw_plate([], 2).pixels), "check", "The picture is black", 1),
        (save(tmp_path / "blurred.png", blurred), "check", "doubtful", 2),
        (write(tmp_path / "a&amp;b.jpg", ""), "check", "a&amp;b.jpg: The file is empty.", 0),
        (write(tmp_path / "large.jpg", "x" * 10**6), "check", "--max-upload-mb", 0),
    ]
    page.goto(str(client.base_url))
    looks = set()
    for path, kind, words, pictures in cases:
        post_from(page, path)
        looks.add(page.locator(f".verdict.{kind}").evaluate("box => getComputedStyle(box).background"))
        expect(page.locator("#result")).to_contain_text(words)
        assert page.locator("#result img").count() == pictures
        assert ("Regrind" in page.inner_text("#result")) == (kind == "fail")
        assert_fits_phones(page)
    assert len(looks) == 3


@pytest.mark.parametrize("name", ["turned.jpg", "turned.tif"])
def test_the_page_shows_a_picture_upright_with_the_box_on_its_defect(client, page, tmp_path, name):
    drawn = draw_plate(["scratches"], 1, columns=2)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(drawn.pixels)).save(tmp_path / name, exif=exif)
    page.goto(str(client.base_url))
    post_from(page, tmp_path / name)
    expect(page.locator(".whole img")).to_have_js_property("naturalWidth", 400)
    jpeg = base64.b64decode(page.get_attribute(".whole img", "src").partition(",")[2])
    assert np.abs(np.array(Image.open(io.BytesIO(jpeg)), float) - drawn.pixels).mean() < 4
    whole, box = (page.locator(each).first.bounding_box() for each in (".whole", ".whole .outline"))
    corner = np.array([box["x"] - whole["x"], box["y"] - whole["y"]])
    shown = np.hstack([corner, corner + np.array([box["width"], box["height"]])]) * 400 / whole["width"]
    assert iou(shown, np.array(drawn.labels[0][1], float)) > 0.5


def test_the_page_shows_only_the_answer_to_the_last_request(client, page, plate, photos):
    sound, held = photos / "more" / "sound.PNG", []
    page.goto(str(client.base_url))
    post_from(page, sound)
    expect(page.locator(".verdict.pass")).to_be_visible()
    page.route("**/inspect", lambda route: held.append(route), times=1)
    page.click("button")
    expect(page.locator("#result")).to_have_text("Inspecting…sound.PNG")
    expect(page.locator("pre")).to_be_hidden()
    post_from(page, plate)
    expect(page.locator(".verdict.fail")).to_be_visible()
    late = client.post("/inspect", content=sound.read_bytes(), headers={"Prefer": "preview"})
    held[0].fulfill(body=late.content)
    page.evaluate("fetch('health')")  # by its answer, the late one has arrived
    expect(page.locator(".verdict.fail")).to_be_visible()
    page.set_input_files("[type=file]", sound)
    expect(page.locator("#result")).to_be_empty()
    page.route("**/inspect", lambda route: route.abort())
    page.click("button")
    expect(page.locator(".verdict.check")).to_contain_text("no answer")


def test_schemathesis_finds_no_server_error_and_no_answer_against_the_description(client, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = [f"{client.base_url}/openapi.json", "--checks", checks, "--max-examples", "60", "--seed", "0"]
    command = [sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()", "run", *options]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
