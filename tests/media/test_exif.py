import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps
from PIL.PngImagePlugin import PngInfo

from flawlens.media.decoding import picture_size, read_image

STORED = np.kron(np.arange(6, dtype=np.uint8).reshape(2, 3) * 50, np.ones((16, 16), np.uint8))


def exif_with(orientation):
    exif = Image.Exif()
    exif.update({271: "A camera's maker"} | ({274: orientation} if orientation else {}))
    return exif


def assert_turned(path, orientation):
    (expected := Image.fromarray(STORED)).getexif()[274] = orientation
    expected = ImageOps.exif_transpose(expected)
    pixels = read_image(path)[..., 0]
    assert picture_size(path) == pixels.shape[::-1] == expected.size
    assert np.abs(pixels.astype(int) - expected).max() <= 8


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_png_is_turned_by_exif_that_follows_its_pixels(tmp_path, orientation):
    Image.fromarray(STORED).save(path := tmp_path / "a.png")
    body = b"eXIf" + exif_with(orientation).tobytes().removeprefix(b"Exif\0\0")
    chunk = struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))
    path.write_bytes(path.read_bytes()[:-12] + chunk + path.read_bytes()[-12:])
    assert_turned(path, orientation)


@pytest.mark.parametrize("in_xmp", [3, 5, 6])
@pytest.mark.parametrize("in_exif", ["no EXIF", None, 1, 2, 7, 8])
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "16.png", "a.webp", "a.tif", "16.tif"])
def test_only_exif_turns_a_picture(tmp_path, name, in_exif, in_xmp):
    xmp = f'<x:xmpmeta><rdf:Description tiff:Orientation="{in_xmp}"/></x:xmpmeta>'.encode()
    exif = Image.Exif() if in_exif == "no EXIF" else exif_with(in_exif)
    (texts := PngInfo()).add_itxt("XML:com.adobe.xmp", xmp.decode())
    if name.endswith("tif"):
        exif[700] = xmp
    picture = Image.fromarray(STORED.astype(np.uint16) * 257 if "16" in name else STORED)
    picture.save(path := tmp_path / name, xmp=xmp, pnginfo=texts, lossless=True, **({"exif": exif} if exif else {}))
    assert_turned(path, in_exif if isinstance(in_exif, int) else 1)
