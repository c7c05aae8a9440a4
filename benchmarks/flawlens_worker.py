"""Flawlens, as a user runs it. Started by files_to_boxes.py."""

import json
import sys
from collections.abc import Callable
from typing import Any

from worker import serve

import flawlens


def prepare(setup: dict[str, Any]) -> Callable[[str], int]:
    def run(folder: str) -> int:
        """This also writes the JSON and CSV files; the peer writes nothing."""
        return len(flawlens.inspect(folder, model=setup["model"], out="flawlens-out", report=False).inputs)

    return run


if __name__ == "__main__":
    serve(prepare, json.loads(sys.argv[1]))
