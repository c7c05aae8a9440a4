"""Run a command, and print its exit code, seconds and peak MB. A child inherits its parent's peak, so this is small."""

import os
import subprocess
import sys
import time


def measure(command: list, stderr: int | None = subprocess.DEVNULL) -> tuple[int, float, float]:
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=stderr)
    _, status, usage = os.wait4(process.pid, 0)
    return os.waitstatus_to_exitcode(status), time.perf_counter() - started, usage.ru_maxrss / 1024


if __name__ == "__main__":
    print(*measure(sys.argv[1:]))
