import json
import socket
import subprocess
import sys

import pytest
from PIL import Image

import flawlens
from flawlens.datasets.synthetic import DEFECTS, draw_plate
from tests.support import ROOT, as_a_new_user, run_flawlens, save, write

# Put before every Python process of a run: it notes each address off this machine, and lets nothing go there.
WATCHER = """
import os, sys

def watch(event, arguments):
    place = {"socket.connect": 1, "socket.sendto": 1, "socket.getaddrinfo": 0}.get(event)
    address = None if place is None else arguments[place]
    host = address[0] if isinstance(address, tuple) else address if event == "socket.getaddrinfo" else None
    if host not in (None, "", "127.0.0.1", "::1", "localhost"):
        with open(os.environ["REACHED"], "a") as file:
            print(event, host, file=file)
        raise OSError(host)

sys.addaudithook(watch)
open(os.environ["REACHED"], "a").close()
"""


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    """Plates of several sizes, a TIFF of two pages and a damaged file."""
    folder = tmp_path_factory.mktemp("campaign")
    for number in range(96):
        plate = draw_plate(list(DEFECTS)[number % 4 : number % 4 + 1], number, columns=1 + number % 3)
        save(folder / "AB"[number % 2] / f"{number} é.jpg", plate.pixels)
    first, second = (Image.fromarray(draw_plate(["scratches"], seed).pixels) for seed in (1, 2))
    first.save(folder / "pages.tif", save_all=True, append_images=[second])
    write(folder / "damaged.jpg", "not a picture")
    return folder


@pytest.fixture(scope="module")
def alone(campaign, tmp_path_factory):
    flawlens.inspect(campaign, "steel", out := tmp_path_factory.mktemp("alone"), mm_per_px=0.5)
    return files_in(out)


def files_in(folder):
    files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    findings = json.loads(files["findings.json"]) | {"id": "", "created": ""}
    assert len(findings["findings"]) > 50
    return files | {"findings.json": findings, "report.html": len(files["report.html"])}


def test_two_nodes_give_the_files_of_one_process_though_a_worker_is_killed(campaign, alone, tmp_path):
    command = [sys.executable, "-P", ROOT / "tests" / "workflows" / "cluster_of_two.py", campaign, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=300)
    assert done.returncode == 0, done.stderr
    assert files_in(tmp_path) == alone


def test_a_local_cluster_gives_the_same_files_and_reaches_for_nothing(campaign, alone, tmp_path):
    (home := tmp_path / "home").mkdir()
    write(tmp_path / "site" / "sitecustomize.py", WATCHER)
    variables = as_a_new_user(home) | {
        "TMPDIR": str(home),
        "PYTHONPATH": str(tmp_path / "site"),
        "REACHED": str(tmp_path / "reached"),
    }
    options = ["--model", "steel", "--mm-per-px", 0.5, "--cluster", "local", "--out", tmp_path / "out"]
    done = run_flawlens("inspect", campaign, *options, env=variables)
    assert done.returncode == 3, done.stderr
    assert files_in(tmp_path / "out") == alone
    assert (tmp_path / "reached").read_text() == ""
    assert [path for path in home.rglob("*") if path.is_file()] == []


def test_a_local_cluster_leaves_the_programs_logs_and_random_numbers_alone(photos, tmp_path):
    program = f"""
import faulthandler, logging, os, random, flawlens
from flawlens.workflows.executors.ray_session import kept_private
def state():
    levels = [logging.getLogger(name).level for name in ("ray", "ray.data")]
    return levels, random.getstate(), faulthandler.is_enabled(), dict(os.environ)
with kept_private():
    import ray.data
inspect, before = flawlens.inspect, state()
inspect({str(photos)!r}, "steel", "out", cluster="local")
assert state() == before
"""
    done = run_flawlens("--version", prelude=program, cwd=tmp_path)
    assert done.returncode == 0, done.stderr


def test_a_wrong_address_is_refused_at_once(photos, tmp_path):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        for address, message in [(f"127.0.0.1:{unheard.getsockname()[1]}", "No Ray cluster"), ("head", "HOST:PORT")]:
            with pytest.raises(flawlens.FlawlensError, match=message):
                flawlens.inspect(photos, "steel", tmp_path / "out", cluster=address)
