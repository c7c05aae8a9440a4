"""Silencing the decoders, for a process that is Flawlens's own. Their words would repeat a reason, and name no file."""

import os
import warnings

QUIET_ENVIRONMENT = {"OPENCV_LOG_LEVEL": "SILENT", "OPENCV_FFMPEG_LOGLEVEL": "-8"}


def silence_decoders() -> None:
    """It changes the whole process, and must come before OpenCV is imported."""
    for name, value in QUIET_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    warnings.filterwarnings("ignore", module=r"PIL\.")
