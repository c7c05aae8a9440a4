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

from flawlens.core.files import make_folder
from flawlens.core.parallel import cores

LOG = "train.log"
MEMORY_FOR_A_RUN, GPU_MEMORY_FOR_A_RUN = 4 << 30, 6 << 30
SECONDS_BETWEEN_LOOKS = 0.2
FINISHED = (0, 3)  # exit codes. The second is that of a blind model, which is a result too


class Slot(NamedTuple):
    device: str
    cores: Sequence[int]


def room_for(gpus: Mapping[str, int], timed: bool) -> int:
    """How many runs fit, given each GPU's memory. Runs against the clock do not share a GPU."""
    on_gpus = sum(1 if timed else memory // GPU_MEMORY_FOR_A_RUN for memory in gpus.values()) if gpus else cores()
    return max(1, min(cores(), psutil.virtual_memory().total // MEMORY_FOR_A_RUN, on_gpus))


def share_out(gpus: Sequence[str], jobs: int) -> list[Slot]:
    own = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else range(cores())
    each, devices = max(1, cores() // jobs), gpus or ["cpu"]
    return [Slot(devices[job % len(devices)], own[job * each % len(own) :][:each]) for job in range(jobs)]


def train_all(runs: Mapping[Path, Sequence[str]], slots: Sequence[Slot]) -> Iterator[tuple[Path, str | None]]:
    """Each folder as its `flawlens train` with these arguments ends, and the last words of one that failed."""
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
                    said = (folder / LOG).read_text("utf-8", "replace").splitlines()[-1:]
                    yield folder, " ".join([f"Exit code {code}.", *said]) if code not in FINISHED else None
            time.sleep(SECONDS_BETWEEN_LOOKS)
    finally:
        for _, process in running.values():
            process.kill()
            process.wait()


def _start(folder: Path, arguments: Sequence[str], slot: Slot) -> "subprocess.Popen[bytes]":
    command = [
        sys.executable,
        "-P",
        "-m",
        "flawlens",
        "train",
        f"--out={folder}",
        f"--device={slot.device}",
        *arguments,
    ]
    variables = os.environ | {"OMP_NUM_THREADS": str(len(slot.cores)), "PYTHONUTF8": "1"}
    with (make_folder(folder) / LOG).open("ab") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=variables)
    if hasattr(os, "sched_setaffinity"):
        with suppress(ProcessLookupError):
            os.sched_setaffinity(process.pid, slot.cores)
    return process
