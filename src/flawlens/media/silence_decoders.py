"""Turning off the logs of OpenCV, FFmpeg and Pillow. They would repeat Flawlens's reason, and name no file."""

import os
import warnings

QUIET_ENVIRONMENT = {"OPENCV_LOG_LEVEL": "SILENT", "OPENCV_FFMPEG_LOGLEVEL": "-8"}


def silence_decoders() -> None:
    """Silence them for the whole process. Call this before OpenCV is imported."""
    for name, value in QUIET_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    warnings.filterwarnings("ignore", module=r"PIL\.")
