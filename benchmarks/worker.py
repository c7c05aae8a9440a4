"""One side of a comparison in a process of its own, which keeps its models loaded and times what it is asked to."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any


def serve(*tasks: Callable[..., Any]) -> None:
    """The worker's side: a task's name and arguments on each line in, its result and seconds on each line out."""
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever the libraries print goes to the log
    by_name = {task.__name__: task for task in tasks}
    for line in sys.stdin:
        name, arguments = json.loads(line)
        started = time.perf_counter()
        result = by_name[name](*arguments)
        print(json.dumps([result, time.perf_counter() - started]), file=answers)


class Worker:
    def __init__(self, command: list[str | Path], variables: Mapping[str, str], work: Path) -> None:
        self._log, pipe = work / "workers.log", subprocess.PIPE
        with self._log.open("a") as log:
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=log, env=variables, cwd=work, text=True, bufsize=1
            )

    def ask(self, task: str, *arguments: object) -> tuple[Any, float]:
        assert self._process.stdin and self._process.stdout
        print(json.dumps([task, arguments], default=str), file=self._process.stdin)
        if not (answer := self._process.stdout.readline()):
            raise SystemExit(f"{task} failed on {arguments}. See {self._log}.")
        return tuple(json.loads(answer))

    def milliseconds(self, task: str, model: object, source: Path, count: int) -> float:
        """For each of the `count` pictures or frames."""
        done, seconds = self.ask(task, model, source)
        if done != count:
            raise SystemExit(f"{model} gave results for {done} of the {count} pictures of {source}.")
        return 1000 * seconds / count

    def close(self) -> None:
        self._process.communicate()
