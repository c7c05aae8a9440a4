import json
import os
import platform
import shutil
from unittest.mock import Mock

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

import flawlens
from flawlens.core.boxes import iou
from flawlens.core.errors import FlawlensError
from flawlens.datasets.synthetic import draw_plate
from flawlens.runtime.engines import compile_cache
from flawlens.runtime.engines.onnxruntime_engine import CPU, CUDA, OnnxRuntimeEngine
from flawlens.runtime.engines.openvino_engine import OpenVinoEngine
from flawlens.workflows.load import BUNDLED
from tests.support import as_a_new_user, run_flawlens

ON_X86 = platform.machine() in ("x86_64", "AMD64")
ENGINES = ["onnxruntime", *["openvino"] * ON_X86]


@pytest.fixture(params=ENGINES)
def engine(request, monkeypatch):
    monkeypatch.setenv("FLAWLENS_ENGINE", request.param)


@pytest.mark.usefixtures("engine")
def test_each_engine_finds_a_drawn_scratch():
    plate = draw_plate(["scratches"], 1)
    found = flawlens.load("steel")(plate.pixels)
    assert found.names[found.class_id[0]] == "scratches"
    assert iou(found.xyxy[0], np.array(plate.labels[0][1])) > 0.4


@pytest.mark.usefixtures("engine")
def test_damaged_and_foreign_models_are_refused(tmp_path):
    path, model = tmp_path / "m.onnx", onnx.load(BUNDLED / "steel" / "model.onnx")
    for content in (b"", b"not a model", model.SerializeToString()[:100_000]):
        path.write_bytes(content)
        with pytest.raises(FlawlensError, match="damaged"):
            flawlens.load(path)
    del model.metadata_props[:]
    onnx.save(model, path)
    with pytest.raises(FlawlensError, match="no Flawlens card"):
        flawlens.load(path)


@pytest.mark.usefixtures("engine")
def test_inspecting_is_silent_and_needs_no_pytorch(photos, tmp_path):
    """No socket, child process or telemetry package, and nothing written in the home folder but the cache."""
    prelude = """
import atexit, os, sys
def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto", "os.fork", "subprocess.Popen"):
        os._exit(99)
sys.addaudithook(watch)
atexit.register(lambda: print("LOADED", *[name for name in sys.modules if "telemetry" in name or name == "torch"]))
"""
    (home := tmp_path / "home").mkdir()
    done = run_flawlens("inspect", photos, "--model", "steel", cwd=tmp_path, prelude=prelude, env=as_a_new_user(home))
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith("LOADED\n")
    assert list(home.rglob("*")) == []


def test_threads_that_start_together_do_not_deadlock():
    prelude = """
import threading, numpy, flawlens
detector, together = flawlens.load("steel", streams=2), threading.Barrier(8)
def work():
    together.wait()
    detector.engine(numpy.zeros((1, 64, 64, 3), numpy.uint8))
threads = [threading.Thread(target=work) for _ in range(8)]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
"""
    assert run_flawlens("--version", prelude=prelude).returncode == 0


@pytest.mark.parametrize("name", ["steel", "blade"])
def test_int8_weights_cannot_saturate_without_vnni(name):
    graph = onnx.load(BUNDLED / name / "model.onnx").graph
    kernels = [numpy_helper.to_array(each) for each in graph.initializer if each.data_type == onnx.TensorProto.INT8]
    assert kernels
    assert 2 * 255 * max(np.abs(kernel.astype(int)).max() for kernel in kernels) < 2**15


@pytest.mark.skipif(not ON_X86, reason="oneDNN's switch is for x86")
def test_findings_are_the_same_on_plain_avx2(photos, tmp_path):
    def findings(**variables):
        run_flawlens("inspect", photos, "--model", "steel", "--out", tmp_path, env=os.environ | variables)
        return json.loads((tmp_path / "findings.json").read_text())["findings"]

    native, plain = findings(), findings(ONEDNN_MAX_CPU_ISA="AVX2", FLAWLENS_CACHE=str(tmp_path))
    assert [each["class"] for each in plain] == [each["class"] for each in native] != []
    assert plain[0]["confidence"] == pytest.approx(native[0]["confidence"], abs=0.03)
    assert plain[0]["sightings"][0]["box"] == pytest.approx(native[0]["sightings"][0]["box"], abs=2)


@pytest.mark.skipif(not ON_X86, reason="OpenVINO is for x86")
def test_the_cache_changes_no_result_whether_whole_damaged_or_unwritable(tmp_path, monkeypatch):
    def scores(cache):
        monkeypatch.setenv("FLAWLENS_CACHE", str(cache))
        return OpenVinoEngine(BUNDLED / "steel" / "model.onnx", 1)(pixels).scores

    pixels = draw_plate(["scratches"], 1).pixels[None, :192, :192].copy()
    compiled = scores(tmp_path)
    [stored] = tmp_path.iterdir()
    inode, whole = stored.stat().st_ino, stored.read_bytes()
    assert np.array_equal(scores(tmp_path), compiled) and stored.stat().st_ino == inode
    stored.write_bytes(whole[:200_000] + bytes(50_000) + whole[250_000:])
    assert np.array_equal(scores(tmp_path), compiled)
    assert np.array_equal(scores(stored), compiled)


def test_the_cache_keeps_few_and_removes_only_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("FLAWLENS_CACHE", str(tmp_path))
    (tmp_path / "notes.txt").touch()
    for key in range(2 * compile_cache.MOST_KEPT):
        compile_cache.store(key, b"x")
    assert len(list(tmp_path.iterdir())) == compile_cache.MOST_KEPT + 1 and (tmp_path / "notes.txt").exists()


def test_cuda_finds_the_same_or_is_refused_with_the_remedy(monkeypatch):
    pixels = draw_plate(["scratches"], 1).pixels
    expected = flawlens.load("steel")(pixels)
    monkeypatch.setenv("FLAWLENS_ENGINE", "cuda")
    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        assert flawlens.load("steel")(pixels).xyxy[0] == pytest.approx(expected.xyxy[0], abs=3)
    else:
        with pytest.raises(FlawlensError, match="onnxruntime-gpu"):
            flawlens.load("steel")


@pytest.fixture
def gpu_build(monkeypatch):
    """A mock of onnxruntime-gpu, which notes its calls."""
    mock = Mock()
    mock.preload_dlls.side_effect = lambda: print("Skip loading CUDA and cuDNN DLLs since torch is imported.")
    mock.InferenceSession.return_value.get_providers.return_value = [CUDA, CPU]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA, CPU])
    monkeypatch.setattr(onnxruntime, "preload_dlls", mock.preload_dlls)
    monkeypatch.setattr(onnxruntime, "InferenceSession", mock.InferenceSession)
    return mock


def test_cudas_libraries_are_loaded_before_the_session_and_only_for_cuda(gpu_build, capsys):
    OnnxRuntimeEngine(BUNDLED / "steel" / "model.onnx", 1)
    OnnxRuntimeEngine(BUNDLED / "steel" / "model.onnx", 1, CUDA)
    assert [call[0] for call in gpu_build.method_calls] == ["InferenceSession", "preload_dlls", "InferenceSession"]
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("cause", ["no kernel image is available", "Failed to allocate memory for requested buffer"])
def test_a_gpu_that_fails_is_refused_with_the_cause_and_gives_no_verdict(gpu_build, cause, photos, monkeypatch):
    monkeypatch.setenv("FLAWLENS_ENGINE", "cuda")
    model, out = shutil.copy(BUNDLED / "steel" / "model.onnx", photos.parent), photos.parent / "out"
    gpu_build.InferenceSession.return_value.run.side_effect = RuntimeError(cause)
    with pytest.raises(FlawlensError, match=f"on the GPU.*{cause}"):
        flawlens.inspect(photos, model, out)
    assert not (out / "findings.json").exists()
    gpu_build.InferenceSession.side_effect = RuntimeError(cause)
    with pytest.raises(FlawlensError, match=f"on the GPU.*{cause}"):
        OnnxRuntimeEngine(BUNDLED / "steel" / "model.onnx", 1, CUDA)


@pytest.mark.usefixtures("engine")
def test_a_read_only_array_leaves_the_one_before_it_alone():
    detector, first = flawlens.load("steel"), np.zeros((224, 224, 3), np.uint8)
    (second := np.full_like(first, 99)).flags.writeable = False
    for pixels in first, second:
        detector(pixels)
    assert not first.any()
