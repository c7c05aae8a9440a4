"""Pictures that exist only inside their LabelMe file, as `imageData`. The path of such a picture is that file's."""

import base64
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from flawlens.core.errors import UnreadablePictureError
from flawlens.core.text_files import read_text, reading
from flawlens.media.file_types import format_of


class _File(msgspec.Struct, rename="camel"):
    image_data: str


def is_embedded(path: Path) -> bool:
    """Whether the sample at `path` has its picture inside a LabelMe file."""
    return path.suffix.lower() == ".json"


@contextmanager
def picture_file(path: Path) -> Iterator[Path]:
    """The picture at `path` as an image file. An embedded one is unpacked until the block ends."""
    if not is_embedded(path):
        yield path
        return
    with reading(path):
        content = base64.b64decode(msgspec.json.decode(read_text(path), type=_File).image_data)
    suffix = {"JPEG": "jpg", "TIFF": "tif", "BMP": "bmp", "WebP": "webp"}.get(format_of(content) or "", "png")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        (file := Path(scratch, f"picture.{suffix}")).write_bytes(content)
        try:
            yield file
        except UnreadablePictureError as error:
            raise UnreadablePictureError(path, error.reason) from error
