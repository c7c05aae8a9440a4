"""Sets up .venv and runs a task in it: `python run.py demo`. It needs nothing but Python, on any system."""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
INSTALLS = {"base": ".", "all": ".[train,serve,cluster,dev]"}
TASKS = {  # the install that each needs, and its commands
    "demo": ("base", ["flawlens demo"]),
    "install": ("all", []),
    "test": ("all", ["pytest -q --numprocesses 2 --dist loadfile"]),
    "lint": ("all", ["ruff check .", "ruff format --check .", "mypy", "lint-imports"]),
    "benchmark": ("base", ["python benchmarks/speed.py"]),
}


def run(program: str, *arguments: str) -> None:
    if code := subprocess.call([PROGRAMS / program, *arguments], cwd=ROOT):
        sys.exit(code)


def install(name: str) -> None:
    """Unless that has been done since pyproject.toml last changed."""
    done = VENV / f"{name}-installed"
    if done.exists() and done.stat().st_mtime >= (ROOT / "pyproject.toml").stat().st_mtime:
        return
    if not any(PROGRAMS.glob("pip*")):
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    print(f"Installing Flawlens in {VENV}", flush=True)
    run("python", "-m", "pip", "install", "--quiet", "--editable", INSTALLS[name])
    for stamp in done, VENV / "base-installed":
        stamp.touch()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to the task's commands")
    given = parser.parse_args()
    needed, commands = TASKS[given.task]
    install(needed)
    if given.task == "test":
        os.environ["OMP_NUM_THREADS"] = "1"  # for each of the two processes
    for command in commands:
        run(*command.split(), *given.arguments)


if __name__ == "__main__":
    main()
