"""Set each tuned constant to other values, one at a time, and show what that changes on real data."""

import argparse
import importlib
import pkgutil
from pathlib import Path
from unittest import mock

STAGES = ("sweep_pictures", "sweep_association")  # each has CONSTANTS and `trials(data)`; see `sweep`


def sweep(constants: dict[str, dict[str, tuple]], trials: dict, only: str) -> None:
    """Print the scores at the defaults, and then those that differ at each other value.

    `constants` maps a module's name to {constant: (names of its trials, values to try...)}. `trials` maps each
    name to a function that returns {score: number}.
    """
    defaults = {}
    for module_name, rows in constants.items():
        module = pkgutil.resolve_name(f"flawlens.{module_name}")
        for name, (trial_names, *values) in rows.items():
            if only not in f"{module_name}.{name}":
                continue
            for trial in trial_names.split():
                if trial not in defaults:
                    defaults[trial] = trials[trial]()
                    print(f"default, {trial}: {defaults[trial]}", flush=True)
            for value in values:
                with mock.patch.object(module, name, value):
                    scores = {trial: trials[trial]() for trial in trial_names.split()}
                changes = [
                    f"{trial} {key} {score - defaults[trial][key]:+.4g}"
                    for trial, own in scores.items()
                    for key, score in own.items()
                    if score != defaults[trial][key]
                ]
                print(
                    f"{module_name}.{name} {getattr(module, name)} -> {value}: {', '.join(changes) or 'no change'}",
                    flush=True,
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the public data sets")
    parser.add_argument("--only", default="", help="only the constants with this in their names, such as runtime.merge")
    arguments = parser.parse_args()
    for stage in map(importlib.import_module, STAGES):
        if any(arguments.only in f"{module}.{name}" for module, rows in stage.CONSTANTS.items() for name in rows):
            sweep(stage.CONSTANTS, stage.trials(arguments.data), arguments.only)


if __name__ == "__main__":
    main()
