"""Names outside the code page, two drives, and folders that cannot be written."""

import errno
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

import flawlens
from flawlens.core.errors import FlawlensError
from flawlens.core.files import filling
from flawlens.core.output_folders import read_inspection
from flawlens.core.schemas.review import Draw
from flawlens.workflows.explain import _map_file
from tests.reviews import decide
from tests.support import ROOT, read_csv, run_flawlens, write

# On other systems, Windows's code page is imitated.
CODE_PAGE = None if sys.platform == "win32" else os.environ | {"PYTHONIOENCODING": "cp1252"}


@pytest.fixture
def other_drive(tmp_path):
    if ROOT.drive == tmp_path.drive:
        pytest.skip("the checkout and the temporary folder are not on two drives")
    with tempfile.TemporaryDirectory(dir=ROOT) as folder:
        yield Path(folder)


@pytest.mark.parametrize(("part", "code", "verdict"), [("good", 0, "pass"), ("bad", 1, "fail"), ("empty", 3, "check")])
def test_the_gates_exit_codes_hold_with_names_outside_the_code_page(parts, tmp_path, part, code, verdict):
    write(parts / "empty" / "part.png", "")
    photo, out = (parts / part / "part.png").rename(tmp_path / "część 叶片.png"), tmp_path / "łopata"
    done = run_flawlens("inspect", photo, "--model", "steel", "--out", out, "--fail-on", "any", env=CODE_PAGE)
    assert (done.returncode, read_inspection(out).verdict) == (code, verdict)
    assert f"Report: {out / 'report.html'}" in done.stdout
    assert read_csv(out / "inputs.csv")[0]["path"] == "część 叶片.png"


def test_a_refusal_spells_the_name_as_it_is(tmp_path):
    done = run_flawlens("inspect", "łopata.jpg", "--model", "steel", cwd=tmp_path, env=CODE_PAGE)
    assert (done.returncode, done.stderr) == (2, "flawlens: There is no file or folder łopata.jpg.\n")


def test_sources_and_results_may_lie_on_two_drives(parts, other_drive, tmp_path):
    photos = [parts / "good" / "part.png", Path(shutil.copy(parts / "bad" / "part.png", other_drive))]
    for out in tmp_path / "old", other_drive / "new":
        inspection = flawlens.inspect(photos, "steel", out)
    assert [(each.path, each.status) for each in inspection.inputs] == [
        (photos[0].as_posix(), "clear"),
        (photos[1].as_posix(), "findings"),
    ]
    assert list(map(inspection.file_of, inspection.inputs)) == photos
    assert flawlens.compare(tmp_path / "old", out, out=tmp_path / "change").pairs == 2
    assert decide(out, inspection.id, Draw(photos[0].as_posix(), "dent", (9, 9, 40, 40))).count("findings") == 2
    assert [_map_file(each).parts[0] for each in photos] == [each.drive[0] for each in photos]


def test_a_folder_without_write_permission_is_refused_at_the_first_try(parts, tmp_path, monkeypatch):
    """The error is imitated, since permissions do not stop an administrator."""
    out, tries, original = tmp_path / "out", [], os.open

    def denying(path, *more, **options):
        if out not in (Path(path), Path(path).parent):
            return original(path, *more, **options)
        tries.append(path)
        assert len(tries) == 1
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(os, "open", denying)
    with pytest.raises(FlawlensError, match=r"Cannot write in the folder .*Permission denied"):
        flawlens.inspect(parts, "steel", out)


def test_a_new_folder_is_not_made_inside_a_private_one(tmp_path, monkeypatch):
    """On Windows it would keep that one's permissions."""
    modes, mkdir = [], os.mkdir
    monkeypatch.setattr(os, "mkdir", lambda path, mode=0o777: modes.append(mode) or mkdir(path, mode))
    with filling(tmp_path / "copy", beside=tmp_path / "data") as draft:
        write(draft / "a.txt", "a")
    with pytest.raises(KeyError), filling(tmp_path / "failed", beside=tmp_path / "data"):
        raise KeyError
    assert set(modes) == {0o777}
    assert sorted(tmp_path.rglob("*")) == [tmp_path / "copy", tmp_path / "copy" / "a.txt"]
