"""The processor: which it is, how many of its cores to use, and spreading work over threads."""

import math
import os
import platform
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path, PurePosixPath
from typing import TypeVar

from flawlens.core.errors import FlawlensError

Item = TypeVar("Item")
Result = TypeVar("Result")

_INT8_FLAGS = ("avx2", "avx512_vnni", "avx_vnni", "amx_int8", "asimddp", "i8mm")  # what INT8 convolutions gain from
_THREAD_LIMIT: ContextVar[int | None] = ContextVar("thread_limit", default=None)


def cores() -> int:
    """How many cores to use: those of this process, within its container's quota and within `limited_to`."""
    own = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(own, cpu_quota() or own, _THREAD_LIMIT.get() or own)


@contextmanager
def limited_to(threads: int | None) -> Iterator[None]:
    """Lower `cores()` to `threads` in this block, for this thread and its `map_in_order`. None sets no limit."""
    if threads is not None and not (threads >= 1 and threads % 1 == 0):
        raise FlawlensError(f"--threads must be a whole number above 0, not {threads}.")
    token = _THREAD_LIMIT.set(threads and int(threads))
    try:
        yield
    finally:
        _THREAD_LIMIT.reset(token)


def is_first_process() -> bool:
    """Whether this is the first of the processes that `torchrun` has started, or the only process."""
    return os.environ.get("RANK", "0") == "0" or "MASTER_ADDR" not in os.environ


def map_in_order(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int, ahead: int = 0
) -> Iterator[Result]:
    """Like `map(work, items)`, on `workers` threads. Few results wait, or `ahead`, so memory stays bounded."""
    pool = ThreadPoolExecutor(workers, initializer=_THREAD_LIMIT.set, initargs=(_THREAD_LIMIT.get(),))
    waiting: deque[Future[Result]] = deque()
    try:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > (ahead or 8 * workers):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


@cache
def cpu_quota(root: Path = Path("/")) -> int | None:
    """The cores that Linux's control groups allow, as `docker run --cpus` sets them, rounded up. None if no limit."""
    quotas = []
    for folder in _groups(root):
        with suppress(OSError, ValueError):  # no limit is a missing file, "max" in v2, or -1 in v1
            files = ["cpu.max"] if (folder / "cpu.max").exists() else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
            quota, period = (int(word) for name in files for word in (folder / name).read_text().split())
            if quota > 0:
                quotas.append(math.ceil(quota / period))
    return min(quotas, default=None)


def _groups(root: Path) -> Iterator[Path]:
    """This process's group and all above it, since each limits it. A container may see its own as the topmost."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text(errors="surrogateescape").splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):  # v2 names none
                mount, group = root / "sys/fs/cgroup" / ("cpu" if controllers else ""), PurePosixPath(name.lstrip("/"))
                yield from (mount / each for each in (group, *group.parents))


def describe_machine() -> str:
    """The processor's name, its INT8 instructions and the number of cores, in one line."""
    details = Path("/proc/cpuinfo")
    lines = details.read_text().splitlines() if details.exists() else []
    fields = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    flags = fields.get("flags", fields.get("Features", "")).split()
    name = fields.get("model name") or platform.processor() or platform.machine()
    return ", ".join([name, *(flag for flag in _INT8_FLAGS if flag in flags), f"{cores()} core{'s' * (cores() > 1)}"])
