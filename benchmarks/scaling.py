"""Two workers against one, each with a core of its own: a Ray cluster, and training under torchrun. Linux only."""

import argparse
import csv
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def run(cores: int, *arguments: object) -> float:
    own = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    command, started = ["taskset", "-c", own, sys.executable, "-m", *map(str, arguments)], time.perf_counter()
    subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": "1"}, capture_output=True, check=True)
    return time.perf_counter() - started


def inspecting(photos: list[Path], counts: list[int], scratch: Path) -> None:
    """The rate is from the difference between two counts, so the time to start is apart from it."""
    for count in counts:
        (scratch / str(count)).mkdir()
        for index in range(count):
            (scratch / str(count) / f"{index}.jpg").symlink_to(photos[index % len(photos)].resolve())
    for cores, cluster in [(1, []), (2, []), (1, ["--cluster=local"]), (2, ["--cluster=local"])]:
        options = ["--model=blade", "--no-report", f"--out={scratch / 'out'}", *cluster]
        few, many = (run(cores, "flawlens", "inspect", scratch / str(count), *options) for count in counts)
        rate = (counts[1] - counts[0]) / (many - few)
        print(f"inspect {cluster}, {cores} cores: {rate:.0f} photos a second, {few - counts[0] / rate:.1f} s to start")


def training(data: Path, scratch: Path) -> None:
    for cores in (1, 2):
        launch = ["torch.distributed.run", f"--nproc-per-node={cores}", "--master-addr=127.0.0.1", "-m", "flawlens"]
        run(
            cores,
            *launch,
            "train",
            data,
            "--from=steel",
            "--epochs=2",
            "--device=cpu",
            f"--out={scratch / f'run{cores}'}",
        )
        with (scratch / f"run{cores}" / "history.csv").open(encoding="utf-8-sig") as file:
            rows = list(csv.DictReader(file))
        spans = [(before, after) for before, after in itertools.pairwise(rows) if not before["mAP50"]]
        seconds, epochs = (sum(float(b[key]) - float(a[key]) for a, b in spans) for key in ("seconds", "epoch"))
        print(f"train, {cores} processes: {seconds / epochs:.1f} s an epoch, validation aside")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds blades and steel")
    parser.add_argument("--counts", type=int, nargs=2, default=[200, 4200])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        inspecting(sorted((arguments.data / "blades").rglob("*.jpg")), arguments.counts, Path(scratch))
        training(arguments.data / "steel", Path(scratch))


if __name__ == "__main__":
    main()
