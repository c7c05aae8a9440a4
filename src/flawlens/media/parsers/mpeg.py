"""MPEG's transport streams, program streams and MPEG-2 frames. They state no length, so damage shows only inside."""

import re

from flawlens.media.parsers.zero_runs import SECTOR, Content

TS_PACKET = 188  # bytes
DISK_BLOCK = 4096  # bytes
LONGEST_PES = 2**17  # bytes of a transport stream, within which a PES packet that states its length has ended
VCD_SECTOR, VCD_PADDING = 2324, 20  # bytes. A Video CD has whole sectors of zeros, and pads those of its audio

_PACKET_START = re.compile(rb"\0\0\x01[\xb9-\xff]")
_VIDEO_PES = re.compile(rb"\0\0\x01[\xe0-\xef]")
_SYNC = 0x47
_MPEG2_SEQUENCE = re.compile(rb"\0\0\x01\xb3.(..).{5,140}?\0\0\x01\xb5", re.DOTALL)  # the height; an extension follows
_MOST_ROWS = 0xAF  # that have numbers of their own
_NULL_STREAM = 0x1FFF
_PROGRAM_END, _PACK = 0xB9, 0xBA


def ends_within_pes(content: Content, packet_size: int) -> bool:
    """Whether the last PES packet of the transport stream `content` is unfinished. `packet_size` is in bytes."""
    received: dict[int, int] = {}  # bytes of payload, by stream, from the end back to the start of its last packet
    for end in range(len(content), max(packet_size - 1, len(content) - LONGEST_PES), -packet_size):
        packet = content[end - TS_PACKET : end]
        stream, starts_pes, payload = _parts(packet)
        received[stream] = received.get(stream, 0) + len(payload)
        if starts_pes and payload.startswith(b"\0\0\1"):
            if length := int.from_bytes(payload[4:6]):
                return received[stream] < 6 + length
            # Video need not state a length, but nearly always ends in padding. And a copy stops after a whole block.
            return len(content) % DISK_BLOCK == 0 and not _ends_padded(content)
    return False


def video_streams(content: Content, packet_size: int) -> int:
    """The number of video streams in the transport stream `content`. MediaInfo misses one that starts late."""
    streams = set()
    for found in _VIDEO_PES.finditer(content):
        end = (found.start() // packet_size + 1) * packet_size
        packet = content[end - TS_PACKET : end]
        if len(packet) == TS_PACKET and packet[0] == _SYNC:
            stream, starts_pes, payload = _parts(packet)
            if starts_pes and _VIDEO_PES.match(payload):
                streams.add(stream)
    return len(streams)


def _parts(packet: bytes) -> tuple[int, bool, bytes]:
    """A transport packet's stream, whether it starts a PES packet, and its payload after the adaptation field."""
    payload = packet[5 + packet[4] :] if packet[3] & 0x20 else packet[4:]
    return int.from_bytes(packet[1:3]) & 0x1FFF, bool(packet[1] & 0x40), payload


def _ends_padded(content: Content) -> bool:
    last = content[-TS_PACKET:]
    return bool(last[3] & 0x20) or int.from_bytes(last[1:3]) & 0x1FFF == _NULL_STREAM


def is_intact_program_stream(content: Content) -> bool:
    """Whether each packet of `content` starts where the one before it ends, and the last ends within the file."""
    end = 0
    while found := _PACKET_START.search(content, end):
        start = found.start()
        if end and start - end >= SECTOR and (start - end) % VCD_SECTOR not in (0, VCD_PADDING):
            return False
        header = content[start : start + 14].ljust(14, b"\0")
        if header[3] == _PROGRAM_END:
            end = start + 4
        elif header[3] == _PACK:
            end = start + (14 + header[13] % 8 if header[4] >> 6 == 1 else 12)  # MPEG-2 or MPEG-1
        else:
            end = start + 6 + int.from_bytes(header[4:6])
    return end <= len(content)


def lacks_rows(frame: bytes, first_frame: bytes) -> bool:
    """Whether the coded `frame` lacks rows of macroblocks. The stream's `first_frame` says how many are due."""
    if header := _MPEG2_SEQUENCE.search(first_frame):
        return 16 * _rows(frame) < min(int.from_bytes(header[1]) % 2**12, 16 * _MOST_ROWS)
    return _rows(frame) < _rows(first_frame)  # a slice of MPEG-1 may span rows


def _rows(frame: bytes) -> int:
    coding_extension = re.search(rb"\0\0\x01\xb5[\x80-\x8f].(.)", frame, re.DOTALL)
    is_field = bool(coding_extension and coding_extension[1][0] & 3 != 3)  # by its picture structure
    return len(set(re.findall(rb"\0\0\x01[\x01-\xaf]", frame))) * (2 if is_field else 1)
