"""One contender in a process of its own, which times a folder whenever it is asked to."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any


def serve(prepare: Callable[[dict[str, Any]], Callable[[str], int]], setup: dict[str, Any]) -> None:
    """The worker's side: a folder on each line in, its picture count and seconds on each line out."""
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever the libraries print goes to the log
    run = prepare(setup)
    for line in sys.stdin:
        started = time.perf_counter()
        pictures = run(json.loads(line))
        print(json.dumps([pictures, time.perf_counter() - started]), file=answers)


class Contender:
    def __init__(self, name: str, command: list[str], variables: Mapping[str, str], work: Path) -> None:
        self.name, self._log = name, work / "workers.log"
        with self._log.open("a") as log:
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=log, env=variables, cwd=work, text=True, bufsize=1
            )

    def milliseconds(self, folder: Path) -> float:
        """For one picture of this folder."""
        assert self._process.stdin and self._process.stdout
        print(json.dumps(str(folder)), file=self._process.stdin)
        if not (answer := self._process.stdout.readline()):
            raise SystemExit(f"{self.name} failed. See {self._log}.")
        pictures, seconds = json.loads(answer)
        if pictures != len(list(folder.iterdir())):
            raise SystemExit(f"{self.name} gave results for {pictures} pictures, not for all of {folder}.")
        return 1000 * seconds / pictures

    def close(self) -> None:
        self._process.communicate()
