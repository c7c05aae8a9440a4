"""Settings that last for the whole process. Only the command line changes them, never the library."""

import atexit
import ctypes
import gc
import io
import platform
import sys

from flawlens.media.silence_decoders import silence_decoders

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def set_up_process() -> None:
    """Make garbage collection rare, silence the decoders, and write redirected output as UTF-8."""
    gc.set_threshold(100_000)  # importing makes many objects and no garbage
    atexit.register(gc.freeze)
    silence_decoders()
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):  # on Windows, a redirected one would be in the ANSI code page
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")


def keep_freed_memory() -> None:
    """Stop glibc's malloc from returning large blocks, which every training step would pay to have zeroed again."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
        ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)
