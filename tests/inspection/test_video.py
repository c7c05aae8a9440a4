import json
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import flawlens
from flawlens.datasets.synthetic import draw_plate
from flawlens.inspection.association import camera_motion as camera
from flawlens.inspection.thumbnails import make_thumbnails
from flawlens.media.image_ops import encode_jpeg
from flawlens.media.video import Frame, LiveSource, VideoFile
from flawlens.reporting.thumbnail_folder import Gallery
from tests.scenes import RED, TrueBoxes, filmed, scatter, surface, through, video_outcome, write_video

SIZE = (320, 240)
PATHS = {
    "pan": [(160, 150), (840, 150)],
    "return": [(160, 130), (840, 170), (160, 150), (600, 130)],
    "rows": [(160, 120), (840, 120), (840, 300), (160, 300), (160, 120)],
    "turn and zoom": [(200, 200, 0, 1), (800, 220, 35, 1.2), (200, 200, -20, 0.9)],
}


class Frames(list):
    """A source that is already decoded."""

    fault, dropped, digest = None, 0, str


def watch(frames, **settings):
    source = frames if isinstance(frames, VideoFile) else Frames(Frame(x, i / 25) for i, x in enumerate(frames))
    return video_outcome(TrueBoxes(320), source, **settings)


def scene(seed, width=1000, height=420):
    rng = np.random.default_rng(seed)
    pixels = surface(width, height, rng)
    return pixels, scatter(pixels, rng), rng


def seen_defects(pixels, boxes, path):
    """How many defects show in some frame by more than a sliver, and how many at all."""
    marks = np.zeros(pixels.shape[:2], np.uint8)
    for number, (left, top, right, bottom) in enumerate(boxes, 1):
        marks[top:bottom, left:right] = number
    most = np.zeros(256)
    for x, y, degrees, zoom in path:
        matrix = cv2.getRotationMatrix2D((x, y), degrees, zoom)
        matrix[:, 2] += np.array(SIZE) / 2 - (x, y)
        most = np.maximum(most, np.bincount(cv2.warpAffine(marks, matrix, SIZE, flags=0).ravel(), minlength=256))
    return most[1:]


@settings(max_examples=5)
@pytest.mark.parametrize("name", PATHS)
@given(seed=st.integers(0, 2**32 - 1), turns=st.integers(0, 3))
def test_each_defect_is_one_finding_however_the_camera_moves(name, seed, turns, tmp_path_factory):
    pixels, boxes, rng = scene(seed)
    path = through(PATHS[name], 12)
    times = np.arange(len(path)) * 0.02
    kept = np.sort(np.append(0, 1 + rng.choice(len(path) - 1, len(path) // 2, replace=False)))  # a variable rate
    path, times = path[kept], times[kept]
    shown = seen_defects(pixels, boxes, path)
    for (left, top, right, bottom), area in zip(boxes, shown, strict=False):
        if area < 60:  # a sliver may or may not survive the encoder
            pixels[top:bottom, left:right] = 120
    file = write_video(tmp_path_factory.mktemp("clip") / "a.mp4", filmed(pixels, path, SIZE), times, turns)
    outcome = watch(VideoFile(file))
    assert len(outcome.findings) == np.count_nonzero(shown >= 60)
    assert (outcome.input.status, outcome.input.width, outcome.input.frames) == ("findings", 320, len(path))
    assert {seen.time for each in outcome.findings for seen in each.sightings} <= set(times.round(3))


def test_after_a_blackout_and_a_jump_old_places_are_known_and_new_ones_are_new():
    pixels, boxes, _ = scene(1, height=240)
    other, more, _ = scene(2, 320, 240)
    out, back = (
        list(filmed(pixels, through(stops, 30), SIZE)) for stops in ([(160, 120), (840, 120)], [(300, 120), (500, 120)])
    )
    outcome = watch([*out, *[0 * other] * 30, other, other, *[0 * other] * 30, *back])
    assert len(outcome.findings) == len(boxes) + len(more)
    assert outcome.input.status == "partial"
    assert outcome.input.reason.startswith("60 of ") and "black" in outcome.input.reason


def test_a_part_that_moves_over_a_still_background_or_none_is_one_finding():
    for background in surface(*SIZE, np.random.default_rng(0)), None:
        frames = []
        for left in range(0, 300, 9):
            noise = np.random.default_rng(left).integers(115, 125, (240, 320, 1), np.uint8).repeat(3, 2)
            frames.append(noise if background is None else background.copy())
            frames[-1][100:130, left : left + 30] = RED
        assert len(watch(frames).findings) == 1


def test_a_crack_longer_than_the_frame_is_measured_whole_and_near_pits_stay_two():
    pixels = surface(1000, 240, np.random.default_rng(0))
    pixels[50:56, 100:900] = pixels[150:160, 500:510] = pixels[150:160, 515:525] = RED
    findings = watch(filmed(pixels, through([(160, 120), (840, 120), (160, 120)], 25), SIZE)).findings
    assert sorted(each.size.px[0] for each in findings) == pytest.approx([10, 10, 800], rel=0.02, abs=1.5)


def test_a_slanting_crack_is_measured_whole():
    pixels = cv2.line(surface(1000, 800, np.random.default_rng(0)), (100, 100), (900, 700), RED, 5)
    [finding] = watch(filmed(pixels, through([(160, 145), (840, 655)], 25), SIZE)).findings
    assert finding.size.px == pytest.approx((806, 606), rel=0.02)


def test_a_caption_does_not_hold_the_camera_still():
    pixels, boxes, _ = scene(3, height=240)
    frames = list(filmed(pixels, through([(160, 120), (840, 120), (160, 120)], 20), SIZE))
    for frame in frames:
        for line, text in enumerate(["2027-01-02 ENGINE 2 STAGE 4", "Blade 17 of 64, zoom 1.0x"]):
            cv2.putText(frame, text, (18, 204 + 18 * line), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 1)
    assert len(watch(frames).findings) == len(boxes)


def test_the_maps_on_either_side_of_a_blackout_are_joined_on_the_way_back():
    pixels, boxes, _ = scene(4, 1500, 240)
    frames = list(filmed(pixels, through([(160, 120), (1340, 120), (160, 120)], 20), SIZE))
    frames[20:38] = [0 * frames[0]] * 18
    assert len(watch(frames).findings) == len(boxes)


def test_parts_that_follow_each_other_in_a_fixture_have_their_own_findings():
    empty, frames = surface(*SIZE, np.random.default_rng(0)), []
    for side in 12, 50, 12:
        frames += [cv2.rectangle(empty.copy(), (100, 100), (99 + side, 99 + side), RED, -1)] * 5 + [empty] * 15
    assert [each.size.px[0] for each in watch(frames).findings] == [12, 50, 12]


@pytest.mark.parametrize(
    "address", ["rtsp://u:secret@host/v?token=a@secret", "rtsp://u:a/secret@host/v", "rtsp://u:secret#a@host"]
)
def test_no_secret_is_in_a_streams_name(address):
    assert "secret" not in LiveSource(address, threading.Event()).name


def test_the_sharpest_whole_view_is_kept(tmp_path):
    pixels = surface(600, 240, np.random.default_rng(0))
    pixels[100:140, 330:370] = RED
    frames = list(filmed(pixels, through([(180, 120), (440, 120)], 20), SIZE))
    frames = [frame if index in (0, 7) else cv2.blur(frame, (5, 3)) for index, frame in enumerate(frames)]
    [finding] = watch(frames, gallery=(gallery := Gallery(tmp_path))).findings
    assert [each.time for each in finding.sightings] == [7 / 25, 0, (len(frames) - 1) / 25]
    for name, content in make_thumbnails(frames[7], "", finding.sightings[:1]).items():
        assert (gallery.folder / name).read_bytes() == content


def test_memory_does_not_grow_with_the_length(monkeypatch):
    monkeypatch.setattr(camera, "MAX_KEYFRAMES", 10)
    pixels, sizes = surface(9000, 240, np.random.default_rng(0)), []

    class Endless(Frames):
        def __iter__(self):
            for index, frame in enumerate(filmed(pixels, through([(160, 120), (8800, 120)], 40), SIZE)):
                frame[10:30, 10:30] = RED  # dirt on the lens: one track that goes on and on
                sizes.append(tracemalloc.get_traced_memory()[0])
                yield Frame(frame, index / 25)

    tracemalloc.start()
    video_outcome(TrueBoxes(320), Endless())
    tracemalloc.stop()
    assert min(sizes[-50:-10]) < min(sizes[40:80]) + 800_000  # unbounded, the keyframes alone would add 2 MB


@pytest.mark.parametrize("name", ["cut.mp4", "cut.mkv", "hole.mp4", "hole.mkv", "headless.mp4"])
def test_a_damaged_video_is_never_clear(tmp_path, name):
    frames = filmed(surface(1000, 240, np.random.default_rng(0)), through([(160, 120), (840, 120)], 10), SIZE)
    file = write_video(tmp_path / name, frames, options={} if "headless" in name else {"movflags": "faststart"})
    assert watch(VideoFile(file)).input.status == "clear"
    content, half = file.read_bytes(), file.stat().st_size // 2
    file.write_bytes(content[:half] + (bytes(half // 2) + content[half + half // 2 :] if "hole" in name else b""))
    entry = watch(VideoFile(file)).input
    assert entry.status == ("not_assessable" if "headless" in name else "partial")
    assert "damaged" in entry.reason


def test_a_video_among_photos_reaches_the_files(photos, tmp_path):
    plate = draw_plate(["scratches"], 1).pixels
    write_video(photos / "clip %d.MOV", [np.roll(plate, shift, 1) for shift in range(8)])
    inspection = flawlens.inspect(photos, "steel", tmp_path / "out")
    [finding] = [each for each in inspection.findings if each.sightings[0].path == "clip %d.MOV"]
    assert finding.class_name == "scratches" and finding.sightings[-1].time == 7 / 25
    assert (inspection.inputs[-1].frames, inspection.inputs[-1].status) == (8, "findings")


@contextmanager
def camera_at(frame, count=10**9):
    """A camera on loopback that sends 100 JPEG frames a second."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=f\r\n\r\n")
            jpeg = encode_jpeg(frame, 95)
            for _ in range(count):
                try:
                    self.wfile.write(
                        b"--f\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(jpeg), jpeg)
                    )
                except OSError:
                    return
                sent.set()
                time.sleep(0.01)

    sent = threading.Event()
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}/video", sent
        server.shutdown()


def test_a_slow_model_drops_frames_and_says_how_many(monkeypatch):
    class Slow(TrueBoxes):
        def __call__(self, pixels):
            time.sleep(0.15)
            return super().__call__(pixels)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with camera_at(surface(*SIZE, np.random.default_rng(0)), count=150) as (address, _):
        entry = video_outcome(Slow(320), LiveSource(f"http://{address}", threading.Event())).input
    assert entry.dropped_frames > 0 and entry.frames + entry.dropped_frames == 150
    assert entry.status == "partial"
    assert f"{entry.dropped_frames} of 150 frames were dropped" in entry.reason and "stopped sending" in entry.reason


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a signal")
def test_ctrl_c_ends_a_stream_with_its_results_and_without_its_password(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with camera_at(draw_plate(["scratches"], 1).pixels) as (address, sent):
        source = f"http://admin:s3cret@{address}?token=s3cret"
        command = [sys.executable, "-m", "flawlens", "inspect", source, "--model", "steel", "--out", tmp_path]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        assert sent.wait(60)
        time.sleep(4)
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=60)[0]
    results = json.loads((tmp_path / "findings.json").read_text())
    assert process.returncode in (0, 3)
    assert [each["class"] for each in results["findings"]] == ["scratches"]
    assert results["inputs"][0]["path"] == f"http://{address}"
    assert b"s3cret" not in said + b"".join(path.read_bytes() for path in tmp_path.rglob("*.*"))
