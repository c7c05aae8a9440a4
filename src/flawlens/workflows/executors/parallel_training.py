"""Running several trainings at once, each in a process of its own, on its own share of the hardware."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from flawlens.core.cpu_threads import cores
from flawlens.core.files import make_folder

LOG = "train.log"
MEMORY_PER_RUN, GPU_MEMORY_PER_RUN = 4 << 30, 6 << 30
POLL_SECONDS = 0.2
FINISHED = (0, 3)  # exit codes. The second is that of a blind model, which is a result too


class Slot(NamedTuple):
    """The device and the numbers of the CPU cores that one run gets."""

    device: str
    cores: Sequence[int]


def max_jobs(gpus: Mapping[str, int], timed: bool) -> int:
    """How many runs fit at once, given the `gpus` with their memory in bytes. `timed` runs do not share a GPU."""
    on_gpus = sum(1 if timed else memory // GPU_MEMORY_PER_RUN for memory in gpus.values()) if gpus else cores()
    return max(1, min(cores(), psutil.virtual_memory().total // MEMORY_PER_RUN, on_gpus))


def make_slots(gpus: Sequence[str], jobs: int) -> list[Slot]:
    """A slot for each of that many `jobs`. They get equal shares of the cores, and take the `gpus` in turn."""
    own = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else range(cores())
    each, devices = max(1, cores() // jobs), gpus or ["cpu"]
    return [Slot(devices[job % len(devices)], own[job * each % len(own) :][:each]) for job in range(jobs)]


def train_all(runs: Mapping[Path, Sequence[str]], slots: Sequence[Slot]) -> Iterator[tuple[Path, str | None]]:
    """Run `flawlens train` for each folder in `runs`, with its arguments, each in a free one of the `slots`.

    Yields each folder as its run ends, with None or, if it failed, its exit code and the last line of its log.
    """
    waiting = list(runs)
    running: dict[int, tuple[Path, subprocess.Popen[bytes]]] = {}
    try:
        while waiting or running:
            for place, slot in enumerate(slots):
                if place not in running and waiting:
                    folder = waiting.pop(0)
                    running[place] = folder, _start(folder, runs[folder], slot)
                elif place in running and (code := running[place][1].poll()) is not None:
                    folder = running.pop(place)[0]
                    last_line = (folder / LOG).read_text("utf-8", "replace").splitlines()[-1:]
                    yield folder, " ".join([f"Exit code {code}.", *last_line]) if code not in FINISHED else None
            time.sleep(POLL_SECONDS)
    finally:
        for _, process in running.values():
            process.kill()
            process.wait()


def _start(folder: Path, arguments: Sequence[str], slot: Slot) -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-P", "-m", "flawlens", "train", f"--out={folder}", f"--device={slot.device}"]
    variables = os.environ | {"OMP_NUM_THREADS": str(len(slot.cores)), "PYTHONUTF8": "1"}
    with (make_folder(folder) / LOG).open("ab") as log:
        process = subprocess.Popen([*command, *arguments], stdout=log, stderr=log, env=variables)
    if hasattr(os, "sched_setaffinity"):
        with suppress(ProcessLookupError):
            os.sched_setaffinity(process.pid, slot.cores)
    return process
