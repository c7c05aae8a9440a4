import cv2
import numpy as np
import pytest
from PIL import Image

from flawlens.core.errors import FlawlensError, UnreadablePictureError
from flawlens.media.decoding import picture_size, read_image
from flawlens.media.image_ops import as_rgb, resize
from tests.support import save

COLOURS = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)


def test_colours_are_rgb_at_8_and_16_bits(tmp_path):
    assert np.array_equal(read_image(save(tmp_path / "a.png", COLOURS)), COLOURS)
    for name in ("b.png", "b.tif"):
        assert np.array_equal(read_image(save(tmp_path / name, COLOURS.astype(np.uint16) * 257)), COLOURS)


def test_grey_becomes_three_channels(tmp_path):
    assert np.array_equal(read_image(save(tmp_path / "a.png", COLOURS[..., 0])), COLOURS[..., [0, 0, 0]])


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_pixels_and_header_agree_on_a_turned_picture(tmp_path, suffix):
    stored = np.zeros((40, 60, 3), np.uint8)
    stored[:16, :16] = 255
    exif = Image.Exif()
    exif[274] = 6  # turn clockwise to view
    Image.fromarray(stored).save(path := tmp_path / f"a.{suffix}", exif=exif)
    pixels = read_image(path)
    assert pixels.shape[1::-1] == picture_size(path) == (40, 60)
    assert pixels[5, -5, 0] > 200


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("share", [0, 0.01, 0.7])
def test_a_file_cut_short_is_unreadable(tmp_path, suffix, share):
    content = cv2.imencode(suffix, COLOURS)[1].tobytes()
    (path := tmp_path / f"a{suffix}").write_bytes(content[: int(share * len(content))])
    with pytest.raises(UnreadablePictureError, match=r"empty|cut short"):
        read_image(path)


@pytest.mark.parametrize(
    "array", [COLOURS / 255, COLOURS.transpose(2, 0, 1), COLOURS[:0], COLOURS[None], Image.new("P", (9, 9))]
)
def test_arrays_that_are_not_pictures_are_refused(array):
    with pytest.raises(FlawlensError, match=r"uint8|shape|NumPy"):
        as_rgb(array)


@pytest.mark.parametrize("column", range(100, 109))
def test_shrinking_keeps_a_hairline(column):
    pixels = np.zeros((900, 900, 3), np.uint8)
    pixels[:, column] = 255
    assert resize(pixels, 100, 100).max() >= 8
