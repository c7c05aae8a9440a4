import os
import re
import shutil

import numpy as np
import pytest

import flawlens
from flawlens.core.errors import FlawlensError
from flawlens.media.distinct_frames import distinct_frames
from flawlens.media.video import Frame
from tests.scenes import surface, write_video
from tests.support import run_flawlens


def views(lefts):
    """A noisy frame of one surface from each of these positions."""
    rng = np.random.default_rng(0)
    scene = surface(800, 240, rng)
    noisy = (scene[:, left : left + 320] + rng.normal(0, 3, (240, 320, 1)) for left in lefts)
    return [each.clip(0, 255).astype(np.uint8) for each in noisy]


def chosen(frames, min_gap=0.5):
    return [number for number, _ in distinct_frames((Frame(each, n / 25) for n, each in enumerate(frames)), min_gap)]


def test_a_shaking_camera_gives_one_frame_and_a_moving_one_gives_one_for_each_gap():
    assert chosen(views([4, 0, 8, 5] * 8)) == [0]
    assert chosen(views(range(0, 300, 10))) == [0, 13, 26, 29]
    assert chosen(views(range(0, 50, 10)), min_gap=0) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(("shown", "expected"), [(range(20, 40), 20), ([20], 20), (range(5, 40), 13), ([39], 39)])
def test_a_small_defect_that_appears_in_a_still_view_is_written(tmp_path, shown, expected):
    frames = views([0] * 40)
    for number in shown:
        frames[number][100:105, 200:205] -= 50
    write_video(tmp_path / "clip.mp4", frames)
    [result] = flawlens.write_frames(tmp_path / "clip.mp4", tmp_path / "out")
    names = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert names[:2] == ["clip_f000000_0ms.jpg", f"clip_f{expected:06}_{40 * expected}ms.jpg"]
    assert (result.read, result.written, result.fault) == (40, len(names), None)
    assert len(names) == (3 if shown == [20] else 2)  # the view changes again when the defect goes


def test_videos_of_one_name_stay_apart_and_nothing_is_overwritten(tmp_path):
    videos = [tmp_path / "a_b.mp4", tmp_path / "A_B.avi"]
    for video in videos:
        write_video(video, views([0, 100]))
    flawlens.write_frames(videos, out := tmp_path / "out")
    assert sorted(re.match(r"(.+)_f\d+_", path.name)[1] for path in out.iterdir()) == ["A_B-2"] * 2 + ["a_b"] * 2
    with pytest.raises(FlawlensError, match="not an empty folder"):
        flawlens.write_frames(videos, out)
    with pytest.raises(FlawlensError, match="There is no file"):
        flawlens.write_frames(tmp_path / "none.mp4", tmp_path / "new")
    with pytest.raises(FlawlensError, match="is a folder"):
        flawlens.write_frames(tmp_path, tmp_path / "new")
    with pytest.raises(FlawlensError, match="--min-gap"):
        flawlens.write_frames(videos, tmp_path / "new", min_gap=float("nan"))


@pytest.mark.skipif(os.name == "nt", reason="a whole path is limited there")
def test_videos_with_the_longest_names_are_cut(tmp_path):
    write_video(short := tmp_path / "clip.mp4", views([0]))
    videos = [shutil.copy(short, tmp_path / f"{'鋼' * 82}{number}.mp4") for number in (1, 2)]
    flawlens.write_frames(videos, tmp_path / "out")
    assert len(list((tmp_path / "out").glob("鋼*_f000000_0ms.jpg"))) == 2


def test_a_damaged_video_is_reported_and_its_frames_are_kept(tmp_path):
    write_video(cut := tmp_path / "cut.avi", views(range(0, 300, 10)))
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    (tmp_path / "text.mp4").write_bytes(b"no video")
    done = run_flawlens("data", "frames", "text.mp4", "cut.avi", "--out", "out", cwd=tmp_path)
    assert done.returncode == 3
    assert re.search("text.mp4: .*not a video", done.stderr)
    assert re.search("cut.avi: .*cut short", done.stderr)
    assert (tmp_path / "out" / "cut_f000000_0ms.jpg").is_file()
