import pytest

from flawlens.core.errors import FlawlensError
from flawlens.media.find_inputs import find_inputs
from tests.support import needs_links, write


@needs_links
def test_folders_are_searched_and_each_file_comes_once(tmp_path):
    for name in ["a/1.JPG", "a/._1.JPG", "a/Thumbs.db", "a/deep/2.png", "a/clip.mp4", "b/notes.txt", "a/.git/3.jpg"]:
        write(tmp_path / name, "")
    (tmp_path / "a" / "deep" / "loop").symlink_to(tmp_path / "a")
    root, files, others = find_inputs([tmp_path / "a", tmp_path / "a/1.JPG", tmp_path / "b/notes.txt"])
    assert (root, others) == (tmp_path, 1)
    assert [file.relative_to(root).as_posix() for file in files] == [
        "a/1.JPG",
        "a/clip.mp4",
        "a/deep/2.png",
        "b/notes.txt",
    ]


@pytest.mark.parametrize(("name", "message"), [("", "no pictures"), ("typo", "no file or folder")])
def test_a_source_without_pictures_is_refused(tmp_path, name, message):
    with pytest.raises(FlawlensError, match=message):
        find_inputs([tmp_path / name])
