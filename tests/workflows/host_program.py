"""A program with settings of its own that uses Flawlens. It prints, as JSON, which of them each use has changed."""

import ctypes
import gc
import json
import logging
import os
import platform
import random
import signal
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import cv2
import matplotlib
import numpy as np
import torch
from huggingface_hub import constants
from PIL import Image, ImageFile

# What these do as they are imported is their own doing, in any program. PyTorch's optimisers import the first.
LIBRARIES = ["torch._dynamo", "scipy.optimize", "onnxruntime.quantization"]


class Mallinfo(ctypes.Structure):
    _fields_ = (("before", ctypes.c_int * 3), ("mapped_blocks", ctypes.c_int), ("after", ctypes.c_int * 6))


def maps_large_blocks():
    """As glibc does by default, so that they go back to the system when they are freed."""
    if platform.libc_ver()[0] != "glibc":
        return None
    (mallinfo := ctypes.CDLL(None).mallinfo).restype = Mallinfo
    before, _block = mallinfo().mapped_blocks, np.empty(2**30, np.uint8)
    return mallinfo().mapped_blocks > before


def state():
    root = logging.getLogger()
    return {
        **{f"variable {name}": value for name, value in os.environ.items()},
        "warnings filters": list(warnings.filters),
        "root logger": (root.level, list(root.handlers), list(root.filters)),
        "logging.disable": root.manager.disable,
        "OpenCV's log level": cv2.utils.logging.getLogLevel(),
        "OpenCV's threads": cv2.getNumThreads(),
        "Pillow's limits": (Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES),
        "Matplotlib's settings": dict(dict.items(matplotlib.rcParams)),
        "Hugging Face's telemetry": constants.HF_HUB_DISABLE_TELEMETRY,
        "PyTorch's threads": torch.get_num_threads(),
        "PyTorch's modes": (torch.is_grad_enabled(), torch.get_default_dtype()),
        "PyTorch's random numbers": (torch.initial_seed(), torch.get_rng_state().tolist()),
        "NumPy's random numbers": repr(np.random.get_bit_generator().state),
        "Python's random numbers": random.getstate(),
        "allocator": maps_large_blocks(),
        "garbage collector": (gc.isenabled(), gc.get_threshold()),
        "signal handlers": [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)],
        "hidden modules": [name for name, module in sys.modules.items() if module is None],
        "import path": list(sys.path),
        "folder": Path.cwd(),
    }


def overlapping_inspections(photos):
    """The first to start is the first to end."""
    module = import_module("flawlens.workflows.inspect")
    write_results, both_in, first_in = module.write_results, threading.Barrier(2, timeout=120), threading.Event()

    def write_in_turn(inspection, folder, **options):
        first_in.set()
        both_in.wait()
        if folder.name == "second":
            first.result()
        return write_results(inspection, folder, **options)

    with patch.object(module, "write_results", write_in_turn), ThreadPoolExecutor(1) as pool:
        first = pool.submit(module.inspect, photos, "steel", "first")
        first_in.wait(120)
        module.inspect(photos, "steel", "second")


def main(photos, data):
    with patch.dict(os.environ, ORT_DISABLE_TELEMETRY="1"):
        import_module("onnxruntime")
    for name in LIBRARIES:
        import_module(name)
    cv2.setNumThreads(3)
    torch.set_num_threads(1)
    torch.manual_seed(123)
    logging.disable(logging.DEBUG)

    quick = {"input_size": 64, "epochs": 1, "device": "cpu"}
    uses = {
        "inspect": lambda flawlens: flawlens.inspect(photos, "steel", "out", threads=1),
        "overlapping inspections": lambda _: overlapping_inspections(photos),
        "train": lambda flawlens: flawlens.train(data, start_from="steel", out="run", **quick),
        "resume": lambda flawlens: flawlens.train(data, resume=True, out="run", **quick),
        "explain": lambda flawlens: flawlens.explain(photos, "run"),
    }
    changed = {}
    for name, use in uses.items():
        before = state()
        use(import_module("flawlens"))
        after = state()
        changed[name] = sorted(key for key in before | after if before.get(key) != after.get(key))
    print(json.dumps(changed))


if __name__ == "__main__":
    main(*sys.argv[1:])
