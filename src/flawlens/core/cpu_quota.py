"""The share of the processor that Linux's control groups allow, as set by `docker run --cpus` or Kubernetes."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath


@cache
def cpu_quota(root: Path = Path("/")) -> int | None:
    """In cores, rounded up. None if there is no limit."""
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
