import os
import threading

import pytest
from typer.testing import CliRunner

import flawlens
from flawlens.cli.app import app
from flawlens.core import cpu_threads
from flawlens.runtime.engines import select as engine
from flawlens.serving import inspect_service


@pytest.fixture
def opened(monkeypatch):
    """On a machine of 8 cores: each engine's streams, its cores, and the threads that have called it."""
    engines = []

    class Recording(engine.OnnxRuntimeEngine):
        def __init__(self, path, streams):
            super().__init__(path, streams)
            self.streams, self.cores, self.callers = streams, cpu_threads.cores(), set()
            engines.append(self)

        def __call__(self, pixels):
            self.callers.add(threading.get_ident())
            return super().__call__(pixels)

    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    monkeypatch.setattr(cpu_threads, "cpu_quota", lambda: None)
    monkeypatch.setitem(engine.ENGINES, "recording", Recording)
    monkeypatch.setenv("FLAWLENS_ENGINE", "recording")
    engine._open.cache_clear()
    return engines


def test_threads_limit_one_call_and_change_no_finding(opened, flight, tmp_path):
    limited = flawlens.inspect(flight, "steel", tmp_path / "limited", threads=1)
    unlimited = flawlens.inspect(flight, "steel", tmp_path / "unlimited")
    assert [(each.streams, each.cores) for each in opened] == [(1, 1), (8, 8)]
    assert len(opened[0].callers) == 1
    assert limited.findings == unlimited.findings != []


def test_a_detector_does_not_get_the_engine_of_a_limited_call(opened, photos, tmp_path):
    flawlens.inspect(photos, "steel", tmp_path / "out", threads=1)
    assert flawlens.load("steel").engine.cores == 8


def test_inspect_takes_threads(opened, flight, tmp_path):
    arguments = ["inspect", str(flight), "--model", "steel", "--out", str(tmp_path / "out"), "--threads", "3"]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    assert [(each.streams, each.cores) for each in opened] == [(3, 3)]


def test_serve_takes_threads(opened, monkeypatch):
    monkeypatch.setattr(inspect_service.uvicorn.Server, "run", lambda *_: None)
    monkeypatch.setattr(inspect_service.signal, "signal", lambda *_: None)
    assert CliRunner().invoke(app, ["serve", "--model", "steel", "--port", "0", "--threads", "3"]).exit_code == 0
    assert [(each.streams, each.cores) for each in opened] == [(3, 3)]
