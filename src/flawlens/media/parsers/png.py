"""The chunks of a PNG. Pillow reads those after the pixels only as it decodes them."""

from collections.abc import Iterator

from flawlens.media.parsers.zero_runs import Content


def chunks(content: Content) -> Iterator[tuple[bytes, int, int]]:
    """The type of each chunk in `content`, and its data's start and end. A damaged type ends the list."""
    start, kind = 8, b"IHDR"
    while kind != b"IEND" and kind.isalpha() and start < len(content):
        size, kind = int.from_bytes(content[start : start + 4]), content[start + 4 : start + 8]
        yield kind, start + 8, start + 8 + size
        start += size + 12  # with the size, the type and the checksum
