import inspect
import weakref
from itertools import takewhile

import numpy as np

from flawlens.inspection.inspector import Inspector
from flawlens.inspection.read_photos import Photo
from flawlens.media.decoding import PictureFile
from tests.scenes import RED, TrueBoxes, inspector, scatter, surface
from tests.support import save


def test_the_engine_is_at_most_four_plain_calls_from_the_inspector(tmp_path):
    paths = []

    class Traced(TrueBoxes):
        def __call__(self, pixels):
            stack = [each.frame.f_code for each in inspect.stack()]
            paths.append(list(takewhile(lambda code: code is not Inspector.inspect_photos.__code__, stack)))
            return super().__call__(pixels)

    path = save(tmp_path / "a.png", surface(300, 200, np.random.default_rng(0)))
    inspector(Traced(128)).inspect_photos([Photo(path, "a")])
    assert len(paths) > 1
    assert all(len(each) <= 4 and not any(code.co_flags & inspect.CO_GENERATOR for code in each) for each in paths)


def test_a_photo_has_the_same_outcome_in_a_batch_as_alone(tmp_path):
    rng, photos = np.random.default_rng(0), [Photo(tmp_path / "missing.png", "missing")]
    for number, (size, bars) in enumerate([((128, 128), 0), ((700, 300), 0), ((20, 20), 0), ((300, 200), 40)] * 2):
        scatter(pixels := surface(*size, rng), rng)
        pixels = np.pad(pixels, [(bars, bars), (0, 0), (0, 0)]) // (1 if number < 7 else 40)
        photos.append(Photo(save(tmp_path / f"{number}.png", pixels), str(number)))
    own = inspector(TrueBoxes(128), thumbnails=True)
    together = own.inspect_photos(photos)
    assert together == [own.inspect_photos([photo])[0] for photo in photos]
    assert {each.input.status for each in together} >= {"findings", "not_assessable"}
    assert all(bool(each.thumbnails) == bool(each.findings) for each in together)


def test_large_photos_in_small_files_are_held_one_at_a_time(tmp_path, monkeypatch):
    pixels, decoded, held = np.full((1200, 1200, 3), 120, np.uint8), [], []
    pixels[:50, :50] = RED

    def counted(self, page, usual=PictureFile.pixels):
        held.append(sum(each() is not None for each in decoded))
        decoded.append(weakref.ref(result := usual(self, page)))
        return result

    monkeypatch.setattr(PictureFile, "pixels", counted)
    photos = [Photo(save(tmp_path / f"{number}.png", pixels), str(number)) for number in range(3)]
    inspector(TrueBoxes(128), tile="off").inspect_photos(photos)
    assert held == [0, 0, 0]
