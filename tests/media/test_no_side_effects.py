"""Reading pictures and videos leaves the calling program as it was."""

import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from PIL import Image

from flawlens.media.decoding import pages_of, picture_size, read_image
from tests.scenes import write_video
from tests.support import save, write

GREY = np.full((64, 96, 3), 120, np.uint8)
READING = """
import locale, os, sys, warnings
from pathlib import Path
import cv2, PIL.Image, flawlens

def state():
    limits = PIL.Image.MAX_IMAGE_PIXELS, cv2.utils.logging.getLogLevel()
    return limits, dict(os.environ), list(warnings.filters), locale.setlocale(locale.LC_ALL)

before = state()
from flawlens.media.decoding import read_image
from flawlens.media.video import VideoFile
read_image(Path(sys.argv[1]))
list(VideoFile(Path(sys.argv[2])))
assert state() == before
"""
STREAMING = """
import sys, threading
from flawlens.media.video import LiveSource
list(LiveSource(sys.stdin.read(), threading.Event()))
"""


def test_no_setting_of_the_program_changes(tmp_path):
    files = save(tmp_path / "a.tif", GREY), write_video(tmp_path / "a.mp4", [GREY] * 2)
    assert subprocess.run([sys.executable, "-c", READING, *files]).returncode == 0


@pytest.mark.filterwarnings("error::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("limit", [100, 5000], ids=["refused", "warned of"])
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.bmp", "a.tif", "lzw.tif"])
def test_a_picture_over_pillows_limit_is_read_and_the_limit_stays(tmp_path, monkeypatch, name, limit):
    (exif := Image.Exif())[271] = "Maker"
    Image.fromarray(GREY).save(path := tmp_path / name, exif=exif, compression="tiff_lzw" if "lzw" in name else "raw")
    if name == "a.jpg":
        path.write_bytes(path.read_bytes() + b"a phone's trailer")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", limit)
    assert picture_size(path) == (96, 64) and np.abs(read_image(path).astype(int) - GREY).max() <= 1
    assert limit == Image.MAX_IMAGE_PIXELS


def test_a_later_page_over_pillows_limit_is_read(tmp_path, monkeypatch):
    small = Image.new("RGB", (8, 8))
    small.save(path := tmp_path / "a.tif", save_all=True, append_images=[Image.fromarray(GREY), small.copy()])
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert pages_of(path) == [0, 1, 2] and np.array_equal(read_image(path, 1), GREY)


def test_a_streams_password_is_not_printed(tmp_path, monkeypatch):
    """FFmpeg names the whole address of a piece that is missing."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("OPENCV_FFMPEG_LOGLEVEL", "48")
    write(tmp_path / "a.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\ngone.ts\n#EXT-X-ENDLIST\n")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://admin:s3cret@127.0.0.1:{server.server_port}/a.m3u8"
        run = subprocess.run([sys.executable, "-c", STREAMING], input=address, capture_output=True, text=True)
        server.shutdown()
    assert "Cannot open http://127.0.0.1" in run.stderr and "s3cret" not in run.stdout + run.stderr
