import sys

import pytest

from flawlens.core.errors import FlawlensError
from flawlens.runtime.engines.select import engine_name


@pytest.mark.parametrize(("engine", "package"), [("onnxruntime", "onnxruntime"), ("cuda", "onnxruntime-gpu")])
def test_an_engine_that_is_not_installed_says_what_to_install(monkeypatch, engine, package):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.setenv("FLAWLENS_ENGINE", engine)
    with pytest.raises(FlawlensError, match=f"`pip install {package}`"):
        engine_name()
