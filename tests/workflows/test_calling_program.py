"""Used as a library, Flawlens leaves the program around it as it was, and still sends nothing."""

import json
import os
import platform
import subprocess
import sys
import threading
from importlib.util import find_spec

import matplotlib
import pytest
from huggingface_hub import constants

from flawlens.core.errors import FlawlensError
from flawlens.models.parts import pretrained
from flawlens.reporting.plots import figure_in
from tests.support import ROOT, as_a_new_user, drawn_plates, run_flawlens, write_yolo

# OpenVINO's converter uses a stub that sends nothing when this package is missing.
WITHOUT_OPENVINOS_TELEMETRY = "import sys; sys.modules['openvino_telemetry'] = None\n"
USE = "import flawlens, numpy; flawlens.load('steel')(numpy.zeros((64, 64, 3), 'uint8'))\n"
CONVERT = """
assert ('openvino.tools.ovc' in sys.modules) == {imported_by_the_program}
import openvino
from openvino import convert_model
from flawlens.workflows.load import find_model
assert convert_model is openvino.convert_model is openvino.tools.ovc.convert_model
assert convert_model(find_model('steel')).input().any_name == 'pixels'
assert not hasattr(openvino, 'no_such_name')
"""


def run_program(folder, *arguments, **variables):
    (home := folder / "home").mkdir()
    plain = {name: value for name, value in as_a_new_user(home).items() if not name.startswith("OPENCV_")}
    command = [sys.executable, "-P", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder, env=plain | variables, timeout=600)
    assert done.returncode == 0, done.stderr
    # A library's telemetry shows itself by the identifier that it stores. Only the font list is expected.
    assert [path for path in home.rglob("*") if path.is_file() and "font" not in str(path)] == []
    return done


def test_inspecting_and_training_leave_the_programs_state_unchanged(photos, tmp_path):
    data = write_yolo(tmp_path / "data", drawn_plates(train=8, val=4))
    done = run_program(tmp_path, ROOT / "tests" / "workflows" / "host_program.py", photos, data)
    uses = ["inspect", "overlapping inspections", "train", "resume", "explain"]
    assert json.loads(done.stdout) == {use: [] for use in uses}
    assert "pre-processing" not in done.stderr


@pytest.mark.skipif(not find_spec("openvino"), reason="OpenVINO is for x86")
@pytest.mark.parametrize("first", [False, True])
def test_the_program_can_convert_with_openvino_whoever_imported_it_first(first, tmp_path):
    code = (
        WITHOUT_OPENVINOS_TELEMETRY + "import openvino\n" * first + USE + CONVERT.format(imported_by_the_program=first)
    )
    run_program(tmp_path, "-c", code, FLAWLENS_ENGINE="openvino")


def test_onnx_runtimes_telemetry_is_off_for_its_import_alone(tmp_path):
    watch = """
import os, sys
def watch(event, arguments):
    if event == 'import' and arguments[0] == 'onnxruntime' and os.environ.get('ORT_DISABLE_TELEMETRY') != '1':
        sys.exit('it would start its uploader')
sys.addaudithook(watch)
"""
    after = "print('onnxruntime' in sys.modules, os.environ['ORT_DISABLE_TELEMETRY'])"
    done = run_program(tmp_path, "-c", watch + USE + after, FLAWLENS_ENGINE="onnxruntime", ORT_DISABLE_TELEMETRY="own")
    assert done.stdout == "True own\n"


def test_hugging_faces_telemetry_is_off_for_the_download_alone(monkeypatch):
    def switches():
        return constants.HF_HUB_DISABLE_TELEMETRY, os.environ.get("HF_HUB_DISABLE_TELEMETRY")

    def download(*_, **__):
        during.append(switches())
        raise ConnectionError

    during = []
    monkeypatch.delenv("HF_HUB_DISABLE_TELEMETRY", raising=False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr(pretrained, "hf_hub_download", download)
    with pytest.raises(FlawlensError, match="could not be fetched"):
        pretrained.pretrained_weights("not-in-the-cache")
    assert (during, switches()) == ([(True, "1")], (False, None))


def test_plots_that_overlap_leave_matplotlibs_settings_alone(tmp_path):
    def second():
        with figure_in(tmp_path / "second.png", 1, 1):
            second_in.set()
            first_out.wait()

    before, second_in, first_out = matplotlib.rcParams.copy(), threading.Event(), threading.Event()
    with figure_in(tmp_path / "first.png", 1, 1):
        (thread := threading.Thread(target=second)).start()
        second_in.wait(0.2)  # if it can
    first_out.set()
    thread.join()
    assert dict.items(matplotlib.rcParams) == dict.items(before)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's malloc is tuned")
def test_the_train_command_keeps_freed_memory_for_its_own_process():
    prelude = "import atexit, tests.workflows.host_program as host\n"
    prelude += "atexit.register(lambda: print(host.maps_large_blocks()))"
    assert run_flawlens("train", "nowhere", cwd=ROOT, prelude=prelude).stdout == "False\n"
