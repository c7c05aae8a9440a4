import io
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from flawlens.core.errors import UnreadablePictureError
from flawlens.datasets.synthetic import draw_plate
from flawlens.media.decoding import pages_of, read_image

PLATE = Image.fromarray(draw_plate(["scratches"], 4, columns=2).pixels)
OTHER, SMALL = ImageOps.invert(PLATE), PLATE.resize((100, 50))
PAIR = Path(__file__).with_name("pair.heic").read_bytes()  # red and then blue, of which blue is the primary picture
CLIP = b"\0\0\0\x18ftypmp42\0\0\0\0isommp42" + bytes(range(256))
FORMATS = {
    "jpeg": ("JPEG", {}),
    "progressive jpeg": ("JPEG", {"progressive": True}),
    "png": ("PNG", {}),
    "webp": ("WEBP", {}),
    "lossless webp": ("WEBP", {"lossless": True, "method": 0, "quality": 0}),
    "bmp": ("BMP", {}),
    "ppm": ("PPM", {}),
    "tiff": ("TIFF", {}),
    "bigtiff": ("TIFF", {"big_tiff": True}),
    "jpeg in tiff": ("TIFF", {"compression": "jpeg"}),
}


def encoded(picture, kind, append_images=(), **options):
    kind, usual = FORMATS.get(kind, (kind, {}))
    later = [each.copy() for each in append_images]  # Pillow leaves the last format's settings on a picture
    picture.copy().save(file := io.BytesIO(), kind, append_images=later, **usual, **options)
    return file.getvalue()


def camera_exif():
    (exif := Image.Exif())[271] = "A camera's maker"
    return exif


@pytest.fixture
def read(tmp_path):
    def every_page(content, name="a.png"):
        (path := tmp_path / name).write_bytes(content)
        return [read_image(path, page) for page in pages_of(path)]

    return every_page


@pytest.mark.parametrize("name", ["a.png", "a.mp4", "a"])
@pytest.mark.parametrize("kind", ["tiff", "bigtiff"])
def test_pages_are_found_under_any_name(read, name, kind):
    assert np.array_equal(read(encoded(PLATE, kind, save_all=True, append_images=[OTHER]), name), [PLATE, OTHER])


def test_pages_under_a_jpegs_name_are_refused(read):
    with pytest.raises(UnreadablePictureError, match="TIFF with several pages"):
        read(encoded(PLATE, "tiff", save_all=True, append_images=[OTHER]), "a.JPG")


@pytest.mark.parametrize(("second", "pages"), [(OTHER, 2), (SMALL, 1)])
def test_a_page_marked_as_reduced_is_a_thumbnail_only_if_it_is_small(read, second, pages):
    content = encoded(PLATE, "tiff", save_all=True, append_images=[second], tiffinfo={254: 1})
    assert (
        len(read(content.replace(struct.pack("<HHII", 254, 4, 1, 1), struct.pack("<HHII", 254, 4, 1, 0), 1))) == pages
    )


def with_sub_ifd(width, height):
    offset = len(encoded(PLATE, "tiff", tiffinfo={330: 0}))
    tags = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in [(254, 1), (256, width), (257, height)])
    return encoded(PLATE, "tiff", tiffinfo={330: offset}) + struct.pack("<H", 3) + tags + bytes(4)


def test_a_sub_ifd_may_hold_only_a_thumbnail(read):
    assert np.array_equal(read(with_sub_ifd(*SMALL.size)), [PLATE])
    with pytest.raises(UnreadablePictureError, match="not among its pages"):
        read(with_sub_ifd(*PLATE.size))


def test_each_picture_of_a_heic_is_read_whichever_is_primary(read):
    assert [pixels[0, 0].argmax() for pixels in read(PAIR)] == [0, 2]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(PAIR + b"\0\0\0\x08moov", "sequence"), (PAIR * 2, "several"), (PAIR[:-100] + bytes(100), "zeros")],
    ids=["sequence", "joined", "zeros"],
)
def test_a_heic_with_more_or_less_is_refused(read, content, cause):
    with pytest.raises(UnreadablePictureError, match=cause):
        read(content)


@pytest.mark.parametrize("between", [b"", b"\r\n", bytes(300)], ids=["nothing", "line break", "padding"])
@pytest.mark.parametrize("kind", FORMATS)
def test_pictures_joined_end_to_end_are_refused(read, kind, between):
    with pytest.raises(UnreadablePictureError, match="several pictures"):
        read(encoded(PLATE, kind) + between + encoded(OTHER, kind))


def mpo(second):
    return encoded(PLATE, "MPO", save_all=True, append_images=[second], exif=camera_exif())


WITH_EXIF = encoded(PLATE, "jpeg", exif=camera_exif())
DIRECTORY = b'<Container:Directory><Item Mime="image/jpeg"/><Item Mime="image/jpeg"/></Container:Directory>'
SEVERAL = {
    "stereo": mpo(OTHER),
    "after a preview": mpo(SMALL) + encoded(OTHER, "jpeg"),
    "with exif": WITH_EXIF * 2,
    "smaller": WITH_EXIF + encoded(SMALL, "jpeg"),
    "after a maker's data": WITH_EXIF + b"a maker's data" + WITH_EXIF,
    "multipart": encoded(PLATE, "jpeg") + b"\r\n--frame\r\n\r\n" + encoded(OTHER, "jpeg"),
    "png": WITH_EXIF + encoded(OTHER, "png"),
    "video": encoded(PLATE, "jpeg") + CLIP,
}
ONE = {
    "preview": mpo(SMALL),
    "motion photo": encoded(PLATE, "jpeg", xmp=b'GCamera:MotionPhoto="1"') + CLIP,
    "depth map": encoded(PLATE, "jpeg", xmp=DIRECTORY) + encoded(OTHER, "jpeg"),
    "a maker's data": WITH_EXIF + b"DualShot_DepthMap" + encoded(OTHER, "jpeg") + b"SEFT",
    "padding": WITH_EXIF + bytes(5000),
}


@pytest.mark.parametrize("name", SEVERAL)
def test_a_jpeg_with_a_later_picture_is_refused(read, name):
    with pytest.raises(UnreadablePictureError, match="several pictures"):
        read(SEVERAL[name], "a.jpg")


@pytest.mark.parametrize("name", ONE)
def test_what_a_camera_adds_to_a_photo_is_no_second_picture(read, name):
    assert np.array_equal(read(ONE[name], "a.jpg"), read(encoded(PLATE, "jpeg")))


@pytest.mark.parametrize("damage", ["cut", "tail", "middle"])
@pytest.mark.parametrize("kind", FORMATS)
def test_a_half_copied_picture_is_refused(read, kind, damage):
    content = encoded(PLATE, kind)
    start = len(content) * 6 // 10
    end = start + len(content) // 5 if damage == "middle" else len(content)
    with pytest.raises(UnreadablePictureError, match="damaged"):
        read(content[:start] + (b"" if damage == "cut" else bytes(end - start) + content[end:]))


@pytest.mark.parametrize("border", [(0, 60), 400], ids=["bars", "background"])
@pytest.mark.parametrize("kind", FORMATS)
def test_black_that_belongs_to_a_picture_is_no_damage(read, kind, border):
    picture = ImageOps.expand(PLATE, border)
    assert read(encoded(picture, kind))[0].shape[1::-1] == picture.size


JPEG_OPTIONS = [{}, {"progressive": True}, {"optimize": True}, {"restart_marker_rows": 1}, {"exif": camera_exif()}]


@pytest.mark.parametrize("options", JPEG_OPTIONS)
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_a_whole_jpeg_needs_no_end_marker(read, mode, options):
    whole = encoded(PLATE.convert(mode), "jpeg", **options)
    with_stray_bytes = whole.replace(b"\xff\xdb", b"\x01\x02\xff\xdb", 1)
    for content in whole[:-2], whole[:-1], whole[:-2] + bytes(100):
        assert np.array_equal(read(content), read(whole))
    assert np.array_equal(read(with_stray_bytes[:-2]), read(with_stray_bytes))


@pytest.mark.parametrize("options", JPEG_OPTIONS)
def test_a_jpeg_that_lacks_more_than_its_end_marker_is_damaged(read, options):
    whole = encoded(SMALL, "jpeg", **options)
    for length in range(whole.index(b"\xff\xda"), len(whole) - 2):
        for cut in whole[:length], whole[:length].ljust(len(whole), b"\0"):
            if cut[:-2] != whole[:-2]:
                with pytest.raises(UnreadablePictureError, match="damaged"):
                    read(cut)
