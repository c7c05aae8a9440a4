"""Damage that a video's decoder hides: it fills in the lost part of a frame, and stops quietly where a file was cut."""

import hashlib
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import cv2

from flawlens.media.parsers import mp4_heif, mpeg
from flawlens.media.parsers.jpeg import decode_strictly
from flawlens.media.parsers.zero_runs import SECTOR, Content, has_zero_run, zero_runs
from flawlens.media.video_container import Container

CUT_SHORT = "The video is cut short or damaged: the file ends in the middle of its data."
HOLE = "The video is damaged: a stretch of it is filled with zeros, as after an interrupted copy."

LARGEST_GOP = 2**28  # bytes from the last key frame on. If there are more, the last frame is not checked
PADDED_SHARE = 0.2  # if more packets than this have a run of zeros, the encoder pads them

# Containers and codecs have MediaInfo's names.
_TRANSPORT_STREAMS = {"MPEG-TS": 188, "BDAV": 192}  # bytes in a packet
_WITHOUT_FRAME_SIZES = (*_TRANSPORT_STREAMS, "MPEG-PS", "AVC", "HEVC", "MPEG Video", "JPEG")
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_H264_SLICE = re.compile(rb"\0\0\x01[\x01\x21\x41\x61\x25\x45\x65]")
_ENDINGS = [pattern * 2048 for pattern in (b"\xff\xff", b"\x55\x55", b"\x9d\x27", b"\x24\xb6")]  # any that differ
_START_CODE_CODECS = ("AVC", "HEVC", "MPEG Video", "MPEG-4 Visual", "VC-1")
_DENSE_CODECS = (*_START_CODE_CODECS, "VP8", "VP9", "AV1", "WMV1", "WMV2", "Theora", "Sorenson Spark")


class _SafeSeekReader(io.BufferedIOBase):
    """OpenCV crashes if `seek` raises, and a damaged header can make FFmpeg seek to before the start."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def read(self, size: int | None = -1) -> bytes:
        return self._file.read(-1 if size is None else size)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        try:
            return self._file.seek(offset, whence)
        except (OSError, ValueError):
            return -1


@contextmanager
def open_capture(file: BinaryIO, *settings: int) -> Iterator[cv2.VideoCapture]:
    """An OpenCV capture of `file`, with `settings` as property, value and so on. FFmpeg would expand a file name."""
    file.seek(0)
    reader = _SafeSeekReader(file)
    capture = cv2.VideoCapture(reader, cv2.CAP_FFMPEG, list(settings))  # type: ignore[call-overload]
    try:
        yield capture
    finally:
        capture.release()


def find_damage(file: BinaryIO, content: Content, container: Container) -> str | None:
    """Why the video `file` is damaged or was not all read; else None. `content` has its bytes."""
    if _has_hole_between_packets(content, container) or _has_hole_in_a_packet(file, container.codec):
        return HOLE
    if container.broken or (container.format == "MPEG-PS" and not mpeg.is_intact_program_stream(content)):
        return "The video is cut short or damaged: its container is not whole."
    packet_size = _TRANSPORT_STREAMS.get(container.format)
    if packet_size and mpeg.ends_within_pes(content, packet_size):
        return CUT_SHORT
    if container.format in _WITHOUT_FRAME_SIZES and _ends_within_a_frame(file, container.codec):
        return CUT_SHORT
    if packet_size and mpeg.video_streams(content, packet_size) > container.video_tracks:
        return "Another video stream starts later in the file, and only the first was inspected. Save each alone."
    if container.format == "MPEG-4" and mp4_heif.is_joined(content):
        return "The file is several videos joined end to end, and only the first was inspected. Save each alone."
    return None


def _has_hole_between_packets(content: Content, container: Container) -> bool:
    """FFmpeg skips to the next header that it finds. Containers that reserve room with zeros cannot be judged so."""
    if container.format in (*_TRANSPORT_STREAMS, "Ogg"):
        return has_zero_run(content)
    if container.format == "MPEG-4":
        return mp4_heif.has_lost_fragments(content)
    if container.format == "MXF":
        return _has_lost_klv(content)
    if container.format == "Windows Media":  # its packets are padded with zeros, to a size that its header states
        properties = content.find(_ASF_FILE_PROPERTIES)
        packet_size = int.from_bytes(content[properties + 96 : properties + 100], "little")
        return has_zero_run(content, int.from_bytes(content[16:24], "little"), shortest=min(packet_size, 2**20) + 1)
    if container.has_pcm:
        return False
    if container.format == "Flash Video":
        return has_zero_run(content)
    ends_in_zeros = content[-SECTOR:] == bytes(SECTOR)
    return ends_in_zeros and container.format in (*_WITHOUT_FRAME_SIZES, "Matroska", "WebM")


def _has_lost_klv(content: Content) -> bool:
    """An MXF is a chain of key, length and value. Whether zeros stand where a key should."""
    start = 0
    while start + 17 <= len(content) and content[start : start + 4] == b"\x06\x0e\x2b\x34":
        length, start = content[start + 16], start + 17
        if length >= 128:  # it counts the bytes of the length
            length, start = int.from_bytes(content[start : start + length - 128]), start + length - 128
        start += length
    return content[start : start + 4] == bytes(4)


def _has_hole_in_a_packet(file: BinaryIO, codec: str) -> bool:
    if codec == "JPEG":
        return any(has_zero_run(packet) and _is_damaged_jpeg(packet) for packet, _ in _packets(file))
    if codec not in _DENSE_CODECS:  # lossless and editing codecs write zeros for plain areas, and as padding
        return False
    first, count, padded = b"", 0, 0
    for packet, _ in _packets(file):
        first, count = first or packet, count + 1
        runs = list(zero_runs(packet))
        for _, end in runs:
            if end < len(packet) and not (codec in _START_CODE_CODECS and packet[end] == 1):  # no start code follows
                return True
        if runs and codec == "MPEG Video" and mpeg.lacks_rows(packet, first):  # it pads at times, to keep its bit rate
            return True
        padded += bool(runs)
    return codec != "MPEG Video" and 0 < padded <= max(1, PADDED_SHARE * count)


def _is_damaged_jpeg(packet: bytes) -> bool:
    try:
        decode_strictly(packet)
    except ValueError:
        return True
    return False


def _ends_within_a_frame(file: BinaryIO, codec: str) -> bool:
    first, last_gop, last = b"", bytearray(), b""
    for last, is_key in _packets(file):
        first = first or last  # it has the parameters that a decoder needs
        if is_key:
            last_gop.clear()
        if len(last_gop) <= LARGEST_GOP:
            last_gop += last
    if codec == "MPEG Video":
        return mpeg.lacks_rows(last, first)
    if codec == "JPEG":
        return _is_damaged_jpeg(last)
    if codec not in ("AVC", "HEVC") or len(last_gop) > LARGEST_GOP:
        return False
    # A decoder stops at the end of a whole frame. One that is cut goes on into whatever follows, and looks different.
    stream = (_H264_SLICE.split(first)[0] if codec == "AVC" else first) + last_gop
    digests = {_decoded_digest(stream + ending) for ending in _ENDINGS}
    if len(digests) > 1:
        return True
    # Or the decoder gives up all of an H.264 slice that is cut, and then it makes no difference to cut more.
    unit = last[last.rfind(b"\0\0\1") :]
    is_large_slice = codec == "AVC" and len(unit) >= SECTOR and bool(_H264_SLICE.match(unit))
    is_padded = unit.endswith(b"\0\0\3")
    return is_large_slice and not is_padded and _decoded_digest(stream[: -len(unit) // 2]) in digests


def _decoded_digest(stream: bytes) -> bytes:
    digest = hashlib.sha256()
    with open_capture(io.BytesIO(stream), cv2.CAP_PROP_N_THREADS, 1) as capture:  # threads would make it vary
        while (frame := capture.read()[1]) is not None:
            digest.update(frame.tobytes())
    return digest.digest()


def _packets(file: BinaryIO) -> Iterator[tuple[bytes, bool]]:
    """The coded frames of the first video track, and whether each is a key frame."""
    with open_capture(file, cv2.CAP_PROP_FORMAT, -1) as capture:
        while capture.grab():
            if (packet := capture.retrieve()[1]) is not None:
                yield packet.tobytes(), bool(capture.get(cv2.CAP_PROP_LRF_HAS_KEY_FRAME))
