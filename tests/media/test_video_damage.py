import struct
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from flawlens.core.errors import UnreadablePictureError
from flawlens.media.video import VideoFile

FRAMES, RATE = 50, 25
SURFACE = np.random.default_rng(0).integers(0, 256, (FRAMES, 96, 128, 3), np.uint8)
RAMP = np.array([(60 + 15 * step, 120, 200 - 15 * step) for step in range(8)])
INTERLACED = {"flags": "+ildct+ilme"}
KINDS = {
    "a.ts": ("libx264", {}),
    "a.m2ts": ("mpeg2video", {}),
    "a.mpg": ("mpeg2video", {}),
    "a.flv": ("flv", {}),
    "a.mkv": ("mpeg4", {"live": "1"}),
    "a.webm": ("libvpx", {"live": "1"}),
    "a.mp4": ("libx264", {"movflags": "frag_keyframe+empty_moov"}),
    "a.h264": ("libx264", {}),
    "a.avi": ("mpeg4", {}),
    "a.wmv": ("wmv2", {}),
    "a.mxf": ("mpeg2video", {}),
}


def write(path, codec="mpeg4", options=None, *, tracks=1, rate=RATE, first=0, audio_seconds=0, pixel=None):
    """`first` is the first frame's number, and `audio_seconds` the length of the audio track."""
    with av.open(str(path), "w", options=options) as container:
        streams = [container.add_stream(codec, rate=rate, width=128, height=96) for _ in range(tracks)]
        audio = container.add_stream("aac", rate=8000, layout="mono") if audio_seconds else None
        for stream in streams:
            stream.codec_context.gop_size, stream.bit_rate, stream.thread_count = 10, 1_000_000, 1
            if pixel:
                stream.codec_context.sample_aspect_ratio = pixel
        for number, pixels in enumerate(SURFACE, first):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = number, Fraction(1, rate)
            for stream in streams:
                container.mux(stream.encode(frame))
        for stream in streams:
            container.mux(stream.encode())
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * audio_seconds), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux([*audio.encode(silence), *audio.encode()])
    return path


def played(path):
    video = VideoFile(path)
    return list(video), video.fault


@pytest.mark.parametrize("name", KINDS)
def test_a_half_copied_video_has_a_fault_and_a_whole_one_has_none(tmp_path, name):
    path = write(tmp_path / name, *KINDS[name])
    frames, fault = played(path)
    assert (len(frames), fault) == (FRAMES, None)
    whole = path.read_bytes()
    block = len(whole) * 6 // 10 // 4096 * 4096
    damaged = {
        "cut": whole[: block + 1001],
        "cut after a block": whole[:block],
        "tail": whole[:block].ljust(len(whole), b"\0"),
        "middle": whole[:block] + bytes(8192) + whole[block + 8192 :],
    }
    for damage, content in damaged.items():
        path.write_bytes(content)
        assert "damaged" in str(played(path)[1]), damage


@pytest.mark.parametrize(("name", "packet"), [("a.ts", 188), ("a.m2ts", 192)])
def test_a_transport_stream_cut_between_packets_has_a_fault(tmp_path, name, packet):
    whole = (path := write(tmp_path / name, *KINDS[name])).read_bytes()
    path.write_bytes(whole[: len(whole) // 2 // packet * packet])
    assert "cut short" in played(path)[1]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi"])
def test_a_second_video_track_is_a_fault(tmp_path, name):
    assert "first of its 2 video tracks" in played(write(tmp_path / name, tracks=2))[1]


def test_a_second_mp4_after_the_first_is_a_fault_and_a_cameras_data_is_not(tmp_path):
    whole = (path := write(tmp_path / "a.mp4")).read_bytes()
    path.write_bytes(whole + b"what a camera appends")
    assert played(path)[1] is None
    path.write_bytes(whole * 2)
    assert "several videos" in played(path)[1]


def test_a_trimmed_mp4_is_whole(tmp_path):
    frames, fault = played(write(tmp_path / "a.mp4", "libx264", first=-7))
    assert (len(frames), fault) == (FRAMES - 7, None)


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.flv"])
def test_a_video_with_longer_audio_is_whole(tmp_path, name):
    frames, fault = played(write(tmp_path / name, "libx264", audio_seconds=3))
    assert (len(frames), fault) == (FRAMES, None)


def write_ramp(path, codec, options):
    """Its frames have the colours of `RAMP`."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=RATE, width=128, height=96, options=options)
        for colour in RAMP:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((96, 128, 3), colour, np.uint8), "rgb24")))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", INTERLACED),
        ("a.m2ts", "libx264", INTERLACED),
        ("a.mpg", "mpeg2video", INTERLACED),
        ("a.mp4", "libsvtav1", {}),
        ("a.webm", "libsvtav1", {}),
    ],
)
def test_interlaced_video_and_av1_are_read(tmp_path, name, codec, options):
    with ThreadPoolExecutor() as pool:  # as root, the AV1 encoder gives its caller's thread real-time priority for good
        path = pool.submit(write_ramp, tmp_path / name, codec, options).result()
    frames, fault = played(path)
    assert fault is None
    assert np.array([frame.pixels.mean(axis=(0, 1)) for frame in frames]) == pytest.approx(RAMP, abs=6)


def test_colours_that_opencv_cannot_convert_are_refused(tmp_path):
    with pytest.raises(UnreadablePictureError, match="cannot decode this kind of AVC"):
        played(write_ramp(tmp_path / "a.mp4", "libx264", {"x264-params": "colormatrix=YCgCo"}))


@pytest.mark.parametrize("version", ["4.13.0", "5.0.0"])
def test_an_old_opencv_is_a_fault(tmp_path, monkeypatch, version):
    monkeypatch.setattr(cv2, "__version__", version)
    assert f"OpenCV {version} may decode" in played(write_ramp(tmp_path / "a.mp4", "libx264", INTERLACED))[1]


def test_raw_h264_has_times_from_its_frame_rate(tmp_path):
    frames, _ = played(write(tmp_path / "a.h264", "libx264", rate=10))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(FRAMES) / 10)


@pytest.mark.parametrize(("pixel", "width"), [(Fraction(4, 3), 171), (Fraction(3, 4), 96)])
def test_pixels_are_made_square(tmp_path, pixel, width):
    assert played(write(tmp_path / "a.mp4", "libx264", pixel=pixel))[0][0].pixels.shape == (96, width, 3)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"ffconcat version 1.0\nfile other.ts\n", "not a video"),
        (b"#EXTM3U\n#EXTINF:2,\nother.ts\n", "not a video"),
        (struct.pack(">I4sI4s", 180, b"moov", 172, b"alis") + bytes(164), "other files"),
        (bytes.fromhex("060e2b34025301010d01010101013200") + bytes(100), "other files"),
    ],
    ids=["concat", "hls", "mov", "mxf"],
)
def test_a_file_that_names_other_files_is_refused(tmp_path, monkeypatch, content, cause):
    monkeypatch.chdir(write(tmp_path / "other.ts").parent)
    (path := tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(UnreadablePictureError, match=cause):
        played(path)


def test_a_header_that_points_before_the_start_is_refused(tmp_path):
    content = bytearray((path := write(tmp_path / "a.avi")).read_bytes())
    content[content.index(b"strh") + 7] = 255  # the top byte of its size
    path.write_bytes(content[:5000])
    with pytest.raises(UnreadablePictureError, match="damaged"):
        played(path)


def test_a_video_stream_that_starts_late_is_a_fault(tmp_path):
    first, second = (
        write(tmp_path / "a.ts", "libx264"),
        write(tmp_path / "b.ts", "libx264", {"mpegts_start_pid": "300"}),
    )
    (tmp_path / "joined.ts").write_bytes(first.read_bytes() + second.read_bytes())
    assert len(list(video := VideoFile(tmp_path / "joined.ts"))) >= FRAMES
    assert video.fault
