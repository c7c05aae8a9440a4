"""The boxes of MP4, MOV and HEIF files (the ISO base media file format), for what their decoders skip."""

import io
import re
from collections.abc import Iterator

from flawlens.media.parsers.zero_runs import Content

# A box `alis` after its size; or a compressed header, which could hide one.
_ALIAS = re.compile(rb"\0(?!\0\0[\0\x0c])...alis|cmov....dcom", re.DOTALL)


def boxes(content: Content, start: int = 0, end: int | None = None) -> Iterator[tuple[bytes, int, int]]:
    """The type of each box in `content[start:end]`, and the offsets at which its body starts and ends."""
    end = len(content) if end is None else min(end, len(content))
    while start + 8 <= end:
        size, kind, body = int.from_bytes(content[start : start + 4]), content[start + 4 : start + 8], start + 8
        if size == 1:  # 64 bits of size follow
            size, body = int.from_bytes(content[body : body + 8]), body + 8
        start = start + size if size >= 8 else end
        yield kind, body, start


def is_joined(content: Content) -> bool:
    """Whether a second file follows the first in `content`. Each has one `ftyp` box."""
    return sum(kind == b"ftyp" for kind, _, _ in boxes(content)) > 1


def has_alias(content: Content) -> bool:
    """Whether the MOV `content` names another file for a track's data. An alias of 12 bytes means the file itself."""
    return any(_ALIAS.search(content, body, end) for kind, body, end in boxes(content) if kind != b"mdat")


def has_lost_fragments(content: Content) -> bool:
    """Whether the boxes break off in `content`, a fragmented MP4 with no index to say what should follow."""
    kinds = [kind for kind, _, _ in boxes(content)]
    return b"moof" in kinds and b"mfra" not in kinds and not kinds[-1].isalnum()


def coded_ranges(content: Content) -> Iterator[tuple[int, int]]:
    """The start and end offsets of each H.265 picture or tile in the HEIF `content`."""
    start, end = {kind: (body, end) for kind, body, end in boxes(content)}[b"meta"]
    meta = {kind: content[body:end] for kind, body, end in boxes(content, start + 4, end)}
    coded = set(_coded_items(meta[b"iinf"]))
    return ((start, end) for item, start, end in _extents(meta[b"iloc"]) if item in coded)


def _coded_items(iinf: bytes) -> Iterator[int]:
    for _, body, _ in boxes(iinf, 8 if iinf[0] else 6):
        after_id = body + (8 if iinf[body] == 3 else 6)
        if iinf[after_id + 2 : after_id + 6] == b"hvc1":
            yield int.from_bytes(iinf[body + 4 : after_id])


def _extents(iloc: bytes) -> Iterator[tuple[int, int, int]]:
    """An item's id, and the start and end of a piece of it in the file."""
    stream = io.BytesIO(iloc[4:])

    def number(size: int) -> int:
        return int.from_bytes(stream.read(size))

    version = iloc[0]
    (offset_size, length_size), (base_size, index_size) = divmod(number(1), 16), divmod(number(1), 16)
    id_size = 4 if version == 2 else 2
    for _ in range(min(number(id_size), len(iloc))):
        item, construction_method = number(id_size), number(2 if version else 0) % 16
        number(2)  # the data reference
        base = number(base_size)
        for _ in range(number(2)):
            number(index_size if version else 0)
            offset, length = number(offset_size), number(length_size)
            if construction_method == 0:  # the others place it within a box or another item
                yield item, base + offset, base + offset + length
