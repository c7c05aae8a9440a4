import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

import flawlens
from flawlens.core.errors import UnreadablePictureError
from flawlens.datasets.synthetic import draw_plate
from flawlens.media.decoding import picture_size, read_image
from flawlens.media.image_ops import encode_jpeg
from tests.support import save, write

PLATE = draw_plate(["scratches", "inclusion"], 4, columns=2).pixels
GREY = PLATE[..., 0]


def test_each_lossless_variant_gives_the_same_findings(tmp_path):
    folder, picture, wide = tmp_path / "photos", Image.fromarray(PLATE), GREY.astype(np.uint16)
    save(folder / "clean.png", PLATE)
    save(folder / "GREY.PNG", GREY)
    save(folder / "stretched.tif", PLATE.astype(np.uint16) * 257)
    save(folder / "shifted.png", wide << 8)
    Image.fromarray(wide << 4).save(folder / "twelve.tif", tiffinfo={281: 4095})
    (folder / "twelve.pgm").write_bytes(b"P5 400 200 4095\n" + (wide << 4).astype(">u2").tobytes())
    picture.convert("RGBA").save(folder / "alpha.png")
    picture.convert("LA").save(folder / "grey alpha.png")
    Image.fromarray(GREY).convert("P").save(folder / "palette.png")
    picture.convert("CMYK").save(folder / "cmyk.tif")
    picture.save(folder / "lossless.webp", lossless=True)
    picture.save(folder / "bitmap.BMP")
    picture.save(folder / "misnamed.jpg", "PNG")
    (exif := Image.Exif())[274] = 6
    for suffix in "png", "tif":
        picture.transpose(Image.Transpose.ROTATE_90).save(folder / f"turned.{suffix}", exif=exif)
    picture.save(folder / "pages.tif", save_all=True, append_images=[picture, picture])
    for name in "._clean.png", "Thumbs.db":
        write(folder / name, "x")

    inspection = flawlens.inspect(folder, "steel", tmp_path / "out", report=False)
    found = {entry.path: [] for entry in inspection.inputs}
    for finding in inspection.findings:
        found[finding.sightings[0].path].append((finding.class_name, finding.confidence, finding.sightings[0].box))
    assert len(found) == 18 and "pages.tif#3" in found and len(found["clean.png"]) >= 2
    assert [name for name, own in found.items() if own != found["clean.png"]] == []
    with pytest.raises(flawlens.FlawlensError, match="several pages"):
        flawlens.load("steel")(folder / "pages.tif")


def test_twelve_bits_are_known_by_evidence_or_a_setting_and_never_guessed(tmp_path, monkeypatch):
    twelve = GREY.astype(np.uint16) << 4
    with pytest.raises(UnreadablePictureError, match=r"very dark or has fewer bits.*FLAWLENS_BIT_DEPTH"):
        read_image(path := save(tmp_path / "a.png", twelve))
    assert read_image(save(tmp_path / "dark.png", (GREY // 16).astype(np.uint16) * 257)).max() < 16
    glinting = twelve.copy()
    glinting[:3, :3] = 4095
    assert np.array_equal(read_image(save(tmp_path / "glinting.png", glinting))[3:], PLATE[3:])
    monkeypatch.setenv("FLAWLENS_BIT_DEPTH", "12")
    assert np.array_equal(read_image(path), PLATE)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_a_jpeg_is_set_upright(tmp_path, orientation, mode):
    (exif := Image.Exif())[274] = orientation
    Image.fromarray(PLATE).convert(mode).save(path := tmp_path / "a.jpg", exif=exif, quality=98)
    with Image.open(path) as stored:
        expected = ImageOps.exif_transpose(stored).convert("RGB")
    assert picture_size(path) == expected.size
    assert np.abs(read_image(path).astype(int) - expected).max() <= 3


def test_heic_is_upright_and_in_colour():
    pixels = read_image(path := Path(__file__).with_name("turned.heic"))
    assert pixels.shape[1::-1] == picture_size(path) == (64, 96)
    assert (pixels[10, -10].argmax(), pixels[10, 10].argmax()) == (0, 2)


def test_a_hole_in_a_jpeg_is_damage_and_a_few_spare_bytes_are_not(tmp_path):
    content, path = encode_jpeg(PLATE, 95), tmp_path / "a.jpg"
    path.write_bytes(content[:5000] + bytes(512) + content[5512:])
    with pytest.raises(UnreadablePictureError, match="damaged"):
        read_image(path)
    for quirky in content[:-2] + bytes(20) + content[-2:], content + b"a phone's trailer":
        path.write_bytes(quirky)
        assert np.array_equal(read_image(path), cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB))


@pytest.mark.parametrize(("side", "refused"), [(15_000, False), (30_000, True)])
def test_the_limit_on_pixels_is_read_from_the_header(tmp_path, side, refused):
    content = bytearray(cv2.imencode(".png", GREY)[1])
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (path := tmp_path / "a.png").write_bytes(content)
    if refused:
        with pytest.raises(UnreadablePictureError, match="500 megapixels"):
            read_image(path)
    else:
        assert picture_size(path) == (side, side)


@pytest.mark.parametrize(("side", "refused"), [(20_000, False), (40_000, True)])
def test_a_tiff_has_the_same_limit(tmp_path, side, refused):
    Image.new("L", (77, 77)).save(path := tmp_path / "a.tif")
    path.write_bytes(path.read_bytes().replace(struct.pack("<I", 77), struct.pack("<I", side)))
    if refused:
        with pytest.raises(UnreadablePictureError, match="500 megapixels"):
            read_image(path)
    else:
        assert picture_size(path) == (side, side)


def test_the_preview_of_a_raw_file_is_not_taken_for_its_picture(tmp_path):
    Image.fromarray(PLATE).save(tmp_path / "a.tif", tiffinfo={254: 1})
    with pytest.raises(UnreadablePictureError, match="preview"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize("kind", ["CMYK", "stray bytes", "odd scan"])
def test_a_quirk_hides_no_damage(tmp_path, kind):
    Image.fromarray(PLATE).convert("CMYK" if kind == "CMYK" else "RGB").save(path := tmp_path / "a.jpg", quality=95)
    content = path.read_bytes()
    if kind == "stray bytes":
        content = content.replace(b"\xff\xdb", b"\x01\x02\xff\xdb", 1)
    if kind == "odd scan":
        content = content.replace(b"\x03\x11\x00\x3f\x00", b"\x03\x11\x00\x00\x00", 1)
    path.write_bytes(content)
    assert np.abs(read_image(path).astype(int) - PLATE).mean() < 2
    path.write_bytes(content[: len(content) * 3 // 4] + b"\xff\xd9")
    with pytest.raises(UnreadablePictureError, match="damaged"):
        read_image(path)


@pytest.mark.parametrize("compression", ["tiff_lzw", "tiff_adobe_deflate"])
@pytest.mark.parametrize("pixels", [PLATE, GREY.astype(np.uint16) * 257], ids=["8", "16"])
def test_a_hole_in_a_compressed_tiff_is_damage(tmp_path, compression, pixels):
    Image.fromarray(pixels).save(path := tmp_path / "a.tif", compression=compression)
    assert np.array_equal(read_image(path), PLATE)
    content = path.read_bytes()
    quarter = len(content) // 4
    path.write_bytes(content[:quarter] + bytes(quarter) + content[2 * quarter :])
    with pytest.raises(UnreadablePictureError, match="damaged"):
        read_image(path)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_transparency_is_ignored(tmp_path, suffix):
    Image.fromarray(np.dstack([PLATE, GREY // 2])).save(path := tmp_path / f"a.{suffix}")
    assert np.array_equal(read_image(path), PLATE)


@pytest.mark.parametrize("suffix", ["png", "webp"])
def test_an_animation_is_not_taken_for_its_first_frame(tmp_path, suffix):
    Image.fromarray(PLATE).save(
        path := tmp_path / f"a.{suffix}", save_all=True, append_images=[Image.fromarray(~PLATE)]
    )
    with pytest.raises(UnreadablePictureError, match="animation"):
        read_image(path)
